"""`ibcc communities`."""

from pathlib import Path
from typing import Literal

import ibcc
from ibcc.cli.console import list_files, say, show_table, tell
from ibcc.cli.options import (
    LabelFiles,
    ModelFlags,
    Out,
    Positive,
    ReaderFlags,
    given,
)
from ibcc.text import count


def communities(
    labels: LabelFiles,
    /,
    *,
    out: Out,
    gold: Path | None = None,
    by: Literal["skill", "items"] = "skill",
    min_labels: Positive = None,
    periods: Positive = None,
    settings: ModelFlags | None = None,
    reader: ReaderFlags | None = None,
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
    project = ibcc.Project.open(labels, gold, **given(settings, reader))
    files = project.communities(by=by, min_labels=min_labels, periods=periods)
    written = project.write(out, "communities", files)
    for row in files["descriptions"].itertuples():
        tell(f"Community {row.Index}, {count(row.workers, 'worker')}: {row.description}.")
    for status, n_workers in files["communities"]["status"].value_counts().drop("grouped").items():
        if n_workers:
            say(f"Not grouped ({status}): {count(n_workers, 'worker')}.")
    if periods is not None:
        say(
            f"\nWorkers changed community {count(len(files['moves']), 'time')}. Members at the end of each period:"
        )
        sizes = files["periods"].pivot(index="period", columns="community", values="workers")
        show_table(sizes.fillna(0).astype(int).add_prefix("community "))
    list_files(out, written)
