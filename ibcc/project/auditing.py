"""Audit sheets in a folder of results, where the expert's answers must never be overwritten."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from ibcc.data.gold import as_gold, fold_gold
from ibcc.data.tables import write_table
from ibcc.errors import InputError, collect_notices
from ibcc.kinds.base import Key
from ibcc.project.folder import MODEL, Folder, Stamps, stamps
from ibcc.project.results import Results
from ibcc.project.task import Task
from ibcc.readers.reading import read_table

SHEET = "audit.csv"


def write_sheets(
    sheets: Mapping[Key, pd.DataFrame],
    tasks: Mapping[Key, Task],
    results: Results,
    folder: Folder,
    seen: Stamps,
) -> Stamps:
    """Put each task's sheet beside its saved model, save the draw in that model, and return the models' stamps."""
    models = {key: (folder.path / results.folders[key] / MODEL).resolve() for key in sheets}
    if len(seen) == len(results.folders) == 1:
        models = dict.fromkeys(sheets, next(iter(seen)))
    if any(path not in seen or not path.is_relative_to(folder.path.resolve()) for path in models.values()):
        raise InputError(
            f"{folder.path} does not hold this project as it is saved today. Run `ibcc update` on it, "
            "or save the project there."
        )
    with ExitStack() as stack:
        for key, path in models.items():
            scratch = stack.enter_context(Folder(path.parent).writing("audit", True, seen={path: seen[path]}))
            Folder(path.parent).check([SHEET])
            _refuse_unread_answers(path.with_name(SHEET), tasks[key])
            write_table(sheets[key], scratch / SHEET)
        for key, path in models.items():
            tasks[key].save(path, results.state(key))
    return stamps(models.values())


def _refuse_unread_answers(sheet: Path, task: Task) -> None:
    """Raise if an earlier sheet holds answers that are not yet among the task's gold."""
    if not sheet.exists():
        return
    with collect_notices(quiet=True):
        table = read_table(sheet)
    if {"item", "truth"} <= set(table.columns):
        known = [(source.known, None) for source in task.gold]
        held, both = (
            fold_gold(each, task.labels.items, task.audits) for each in (known, [*known, (table, None)])
        )
        if not len(as_gold(table)) or _answers(held) == _answers(both):
            return
    raise InputError(
        f"{sheet} holds answers that the results do not have yet. Add them with `ibcc update --gold`, "
        "or move the file away."
    )


def _answers(gold: pd.DataFrame | None) -> set[tuple[str, str]]:
    return set() if gold is None else {(str(item), str(truth)) for item, truth in gold["truth"].items()}
