"""`ibcc inspect`."""

from ibcc.cli.console import say
from ibcc.cli.reading import LabelFiles, ReaderOptions


def inspect(labels: LabelFiles, /, *, reading: ReaderOptions | None = None) -> None:
    """Show what a file holds: format, workflows, tasks, answers, counts, and what a fit would leave out.

    Parameters
    ----------
    labels
        One or more files of labels, or - for standard input.
    """
    from ibcc.readers.reading import inspect_labels

    for line in inspect_labels(labels, **(reading or ReaderOptions()).keywords()).lines():
        say(line)
