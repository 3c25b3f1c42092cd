"""`ibcc replay`."""

from pathlib import Path

import ibcc
from ibcc.cli.console import list_files, say, show_table, tell
from ibcc.cli.next import RetirementOptions
from ibcc.cli.options import LabelFiles, ModelFlags, Out, Positive, ReaderFlags, given


def replay(
    labels: LabelFiles,
    /,
    *,
    out: Out,
    gold: Path | None = None,
    rule: RetirementOptions | None = None,
    cap: Positive = None,
    settings: ModelFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Show how many labels of a finished project the policy of `ibcc next` would have needed.

    Parameters
    ----------
    labels
        Tables or exports of labels, or - for standard input.
    gold
        A table of items whose class is known. It is used only to score.
    cap
        The most items for one worker in a round. By default, all that they did answer.
    """
    project = ibcc.Project(**given(settings, reader))
    project.check_folder(out, [*labels, gold], ["replay", "replay_curve"])
    result = project.read(labels, gold).replay(cap=cap, **(rule or RetirementOptions()).keywords())
    files = {"replay": result.metrics, "replay_curve": result.curve, "replay.png": result.plot}
    written = project.write(out, "replay", files)
    tell(result.summary())
    say()
    show_table(result.metrics[["labels_used", "accuracy", "share_used", "setting"]])
    list_files(out, written)
