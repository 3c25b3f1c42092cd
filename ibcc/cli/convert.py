"""`ibcc convert`."""

from pathlib import Path

from ibcc.cli.console import say
from ibcc.cli.reading import LabelFiles, ReaderOptions


def convert(
    labels: LabelFiles,
    /,
    *,
    out: Path,
    gold_out: Path | None = None,
    free_text: bool = False,
    reading: ReaderOptions | None = None,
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
    free_text
        Read as `ibcc median` does: any number of answers, with case and empty ones kept.
    """
    from ibcc.readers.inspection import row_sum
    from ibcc.readers.reading import convert_labels

    keywords = (reading or ReaderOptions()).keywords()
    questions = convert_labels(labels, out, gold_out, free_text=free_text, **keywords)
    for task, one in {one.task: one for one in questions}.items():
        say(f"Task {task}: " * (task is not None) + row_sum(len(one), one.left_out))
    n_options = sum(one.option is not None for one in questions)
    say(
        f"Wrote {sum(map(len, questions)):,} labels{f' on {n_options} yes/no options' * bool(n_options)} to {out}."
    )
