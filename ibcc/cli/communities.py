"""`ibcc communities`."""

from pathlib import Path
from typing import Any, Literal

from ibcc.cli import fitting
from ibcc.cli.console import say, show_table
from ibcc.cli.options import ModelOptions, OutputOptions, Positive
from ibcc.cli.reading import LabelFiles, ReaderOptions
from ibcc.errors import InputError
from ibcc.text import count


def communities(
    labels: LabelFiles,
    /,
    *,
    output: OutputOptions,
    gold: Path | None = None,
    by: Literal["skill", "items"] = "skill",
    min_labels: Positive = None,
    periods: Positive = None,
    model: ModelOptions | None = None,
    reader: ReaderOptions | None = None,
) -> None:
    """Find the kinds of worker, and how they change. With --method dynamic, also each one's trajectory.

    Parameters
    ----------
    labels
        Tables or exports of labels, a saved model.ibcc, or a folder that `ibcc fit` wrote.
    gold
        A table of items whose class is known.
    by
        Group workers who answer alike (skill), or who answered the same items.
    min_labels
        Workers with fewer labels are marked, not grouped. By default 20, or 3 for each class; 11 by items.
    periods
        Also follow the communities through this many periods.
    """
    from ibcc import crowd, load
    from ibcc.crowd.view import CrowdView
    from ibcc.data.tables import write_table
    from ibcc.project.folder import results_folder, written_by
    from ibcc.project.saved import one_model_file
    from ibcc.report.plots.style import off_screen, save_figure

    model, reader = model or ModelOptions(), reader or ReaderOptions()
    inputs = fitting.protect([*labels, gold, reader.workflows], output, ["communities", "prototypes"])
    if labels[0].suffix != ".ibcc" and not written_by(inputs[0], "fit"):
        question = fitting.one_question(labels, gold, reader, output.anonymise)
        fitted = model.build(question).fit(question)
    elif (
        len(labels) > 1
        or gold
        or output.anonymise
        or reader.keywords()
        or model.settings()
        or model.method != "auto"
    ):
        raise InputError(
            "A saved model is used as it is. Give the labels to refit them, add gold or anonymise."
        )
    else:
        fitted = load(one_model_file(inputs[0]))

    settings: dict[str, Any] = {"by": by, "min_labels": min_labels, "seed": model.seed or 0}
    found = crowd.find_communities(fitted, **settings)
    tables = {
        "communities": found.table(),
        "prototypes": found.prototype_table(),
        "descriptions": found.summary(),
    }
    if periods is not None:
        history = crowd.communities_over_time(fitted, periods=periods, **settings)
        tables |= {
            "periods": history.communities,
            "memberships": history.memberships,
            "moves": history.moves(),
        }
    if CrowdView(fitted).is_dynamic:
        tables["trajectories"] = crowd.trajectory_table(fitted)
    with results_folder(output.out, "communities", inputs) as folder, off_screen():
        for name, table in tables.items():
            write_table(table, folder / output.table(name))
        save_figure(found.plot_prototypes(), folder / "prototypes.png")

    for row in found.summary().itertuples():
        fitting.tell([f"Community {row.Index}, {count(row.workers, 'worker')}: {row.description}."])
    for status, n_workers in found.workers["status"].value_counts().drop("grouped").items():
        if n_workers:
            say(f"Not grouped ({status}): {count(n_workers, 'worker')}.")
    if periods is not None:
        say(
            f"\nWorkers changed community {count(len(tables['moves']), 'time')}. Members at the end of each period:"
        )
        sizes = history.communities.pivot(index="period", columns="community", values="workers")
        show_table(sizes.fillna(0).astype(int).add_prefix("community "))
    fitting.list_files(output.out, "communities")
