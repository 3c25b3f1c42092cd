"""`ibcc replay`."""

from pathlib import Path

from ibcc.cli import fitting
from ibcc.cli.console import say, show_table
from ibcc.cli.next import RetirementOptions
from ibcc.cli.options import ModelOptions, OutputOptions, Positive
from ibcc.cli.reading import LabelFiles, ReaderOptions


def replay(
    labels: LabelFiles,
    /,
    *,
    output: OutputOptions,
    gold: Path | None = None,
    rule: RetirementOptions | None = None,
    cap: Positive = None,
    model: ModelOptions | None = None,
    reader: ReaderOptions | None = None,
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
    from ibcc.data.tables import write_table
    from ibcc.evaluation.replay import replay as run
    from ibcc.project.folder import results_folder
    from ibcc.report.plots.style import off_screen, save_figure

    model, reader = model or ModelOptions(), reader or ReaderOptions()
    inputs = fitting.protect([*labels, gold, reader.workflows], output, ["replay", "replay_curve"])
    retirement = (rule or RetirementOptions()).keywords()
    question = fitting.one_question(labels, gold, reader, output.anonymise)
    result = run(question, model=model.build(question), cap=cap, seed=model.seed or 0, **retirement)
    with results_folder(output.out, "replay", inputs) as folder, off_screen():
        write_table(result.metrics, folder / output.table("replay"))
        write_table(result.curve, folder / output.table("replay_curve"))
        save_figure(result.plot(), folder / "replay.png")
    fitting.tell(result.summary().splitlines())
    say()
    show_table(result.metrics[["labels_used", "accuracy", "share_used", "setting"]])
    say()
    fitting.list_files(output.out, "replay")
