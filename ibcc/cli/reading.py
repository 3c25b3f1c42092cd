"""`ibcc inspect` and `ibcc convert`."""

from pathlib import Path

from ibcc.cli.console import say
from ibcc.cli.options import LabelFiles, ReaderFlags, given
from ibcc.text import row_sum


def inspect(labels: LabelFiles, /, *, reader: ReaderFlags | None = None) -> None:
    """Show what a file holds: format, workflows, tasks, answers, counts, and what a fit would leave out.

    Parameters
    ----------
    labels
        One or more files of labels, or - for standard input.
    """
    from ibcc.readers.reading import inspect_labels

    say("\n".join(inspect_labels(labels, **given(reader)).lines()))


def convert(
    labels: LabelFiles, /, *, out: Path, gold_out: Path | None = None, reader: ReaderFlags | None = None
) -> None:
    """Write the table that a fit would use: item, worker, label and time.

    Parameters
    ----------
    labels
        One or more files of labels, or - for standard input.
    out
        The file to write: .csv, .tsv, .parquet or .jsonl.
    gold_out
        Also write the gold that was found among the labels, as item and truth.
    """
    from ibcc.readers.reading import convert_labels

    questions = convert_labels(labels, out, gold_out, **given(reader))
    for task, one in {one.task: one for one in questions}.items():
        say(f"Task {task}: " * (task is not None) + row_sum(len(one), one.left_out))
    n_options = sum(one.option is not None for one in questions)
    say(
        f"Wrote {sum(map(len, questions)):,} labels{f' on {n_options} yes/no options' * bool(n_options)} to {out}."
    )
