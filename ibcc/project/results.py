"""The results of a project's questions, taken together: subjects.csv, the summary and the files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.data.sightings import NO_ANIMAL, sightings_in
from ibcc.data.tables import to_polars, write_table
from ibcc.data.ticks import options_in
from ibcc.errors import InputError, notify
from ibcc.files import PathLike
from ibcc.kinds.base import STATUS, QuestionModel, Tables, summaries
from ibcc.kinds.settings import Settings
from ibcc.kinds.tree import Tree
from ibcc.project.folder import Folder, safe_names
from ibcc.project.task import Key
from ibcc.text import shorten

if TYPE_CHECKING:
    from ibcc.report.blocks import Run

_NULLABLE = {"i": "Int64", "u": "UInt64", "b": "boolean"}


@dataclass(eq=False)
class Results:
    """Each task's results, and why any task has none."""

    by_task: dict[Key, QuestionModel]
    failures: dict[Key, str]
    settings: Settings
    tree: Tree
    inputs: Sequence[PathLike] = ()

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """A row per subject: `n_classifications`, the item fields, and each task's columns."""
        asked = {key: question.labels for key, question in self.tree.questions.items()}
        parts = {key: _with_unlabelled_gold(result) for key, result in self.by_task.items()}
        first, *others = (
            *(part.index for part in parts.values()),
            *(labels.items for labels in asked.values()),
        )
        others = [index for index in others if not index.equals(first)]
        items = encode(first.append(others))[1] if others else first
        columns = {"n_classifications": pd.Series(_classifications(list(asked.values()), items), items)}
        for key, part in parts.items():
            if not part.index.equals(items):
                # A subject may have answers to a question that does not apply to it.
                answered = pd.Series(_classifications([asked[key]], items), items)
                status = "open" if self.tree.is_conditional(key) else "unanswered"
                part = _nullable(part).reindex(items).fillna({"n": answered, "status": status})
            for suffix, own in self.tree.restrict(key, part, self.by_task).items():
                columns[(key or "label") + f"_{suffix}" * (suffix != "result")] = own
        table = pd.DataFrame(columns, copy=False).rename_axis("item")
        fields: dict[str, pd.Series] = {}
        for own in (labels.item_fields for labels in asked.values() if labels.item_fields is not None):
            fields |= {name: fields.get(name, cells).combine_first(cells) for name, cells in own.items()}
        for place, (name, cells) in enumerate(fields.items(), 1):
            while name in table.columns or name == "item":
                name = f"field_{name}"
            table.insert(place, name, cells.reindex(items))
        return table

    @property
    def paths(self) -> pd.DataFrame:
        """A row per subject, with each answer's probability if its question applies, and along the whole path."""
        return self.tree.probabilities(self.subjects.index, self.by_task)

    @property
    def folders(self) -> dict[Key, str]:
        """The subfolder of each task. A lone task has none."""
        keys = [*self.by_task, *self.failures]
        return dict(zip(keys, safe_names(keys) if len(keys) > 1 else [""], strict=True))

    def summary(self) -> str:
        """The findings, task by task, with a sentence on each line."""
        own, shared = summaries(list(self.by_task.values()))
        lines = [*self.tree.lines(), ""]
        for (key, result), sentences in zip(self.by_task.items(), own, strict=True):
            if len(self.folders) > 1:
                lines += [f"Task {key}: {shorten(result.question.wording, 80)}".rstrip(": "), *sentences, ""]
            elif chosen := result.choices():
                lines += [*sentences, "", "What the model chose:", *(f"- {each}" for each in chosen)]
            else:
                lines += sentences
        return "\n".join([*lines, *shared, *self._reasons()]).strip()

    def _reasons(self) -> list[str]:
        return [f"Task {key} has no results. {why}" for key, why in self.failures.items()]

    def write_tables(self, folder: Path) -> None:
        """Fill a folder that exists with subjects.csv, and each task's subfolder with its tables."""
        write_files([("subjects", self.subjects)], folder, self.settings.format)
        if self.tree.branches:
            write_files([("paths", self.paths)], folder, self.settings.format)
        for key, name in self.folders.items():
            (folder / name).mkdir(exist_ok=True)
            if key in self.by_task:
                write_files(_tables(self.by_task[key]), folder / name, self.settings.format)

    def state(self, key: Key) -> dict[str, Any]:
        """What is saved of a task's model."""
        result = self.by_task.get(key)
        return {} if result is None else {**result.state(), "applies": result.context.applies}

    def write_pages(self, folder: Path, run: "Run") -> None:
        """Add each task's page and figures to its tables, and for several tasks a page that leads to them."""
        from ibcc.report.page import write_index, write_question

        by_folder = {self.folders[key]: result for key, result in self.by_task.items()}
        for name, result in by_folder.items():
            write_question(result, folder / name, replace(run, in_project=bool(name)))
        if len(self.folders) > 1:
            write_index(by_folder, folder, run, self.failures, self.tree, self.subjects)

    def require_some(self) -> Self:
        """Raise if every task failed, and otherwise give notice of any that did."""
        reasons = self._reasons()
        if not self.by_task:
            raise InputError("\n".join(reasons if len(reasons) > 1 else self.failures.values()))
        for reason in reasons:
            notify(reason)
        return self

    def save(self, folder: PathLike) -> list[str]:
        """Write the tables of a prediction, and return their names."""
        with Folder(folder).writing("predict", self.settings.anonymise, self.inputs) as scratch:
            self.write_tables(scratch)
        return Folder(folder).written_by("predict")


def _with_unlabelled_gold(result: QuestionModel) -> pd.DataFrame:
    """A task's part of subjects.csv, with the subjects that only an expert classified."""
    items, gold = result.items(), result.labels.gold
    if gold is None:
        return items
    gold = gold[match(gold.index, items.index) < 0].dropna()
    for source in result.context.gold:
        if isinstance(source.known, pd.Series):
            gold = gold[match(gold.index, source.known.index.unique()) < 0]
    if gold.empty:
        return items
    known = pd.DataFrame(
        {"result": _as_results(gold, result.question.kind), "status": "gold", "n": 0, "p": 1.0}
    )
    return pd.concat([_nullable(items), _nullable(known.astype({"status": STATUS}))])


def _as_results(answers: pd.Series, kind: str) -> pd.Series:
    """Answers as subjects.csv gives results."""
    if kind == "marks":
        from ibcc.marks.drawings import Drawings

        drawn = Drawings.from_answers(answers)
        marked = drawn.item[drawn.marks["look"].to_numpy()]
        return pd.Series(np.bincount(marked, minlength=len(drawn.items)), drawn.items)
    if kind in ("ticks", "survey"):
        named = answers.map(options_in if kind == "ticks" else sightings_in)
        return named.map(lambda own: "; ".join(sorted(own)) or NO_ANIMAL)
    return pd.to_numeric(answers, errors="coerce") if kind == "number" else answers


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with columns whose whole numbers and truth values stay what they are beside missing ones."""
    return table.astype(
        {name: _NULLABLE[kind] for name in table if (kind := table[name].dtype.kind) in _NULLABLE}
    )


def _tables(result: QuestionModel) -> Tables:
    """A task's tables, with the accounts' names beside the workers' ids."""
    names = result.labels.worker_names
    for name, table in result.tables():
        if name == "workers" and names is not None:
            table = to_polars(table)
            own = pl.Series(
                "name",
                names.reindex(table["worker"].to_numpy()).to_numpy(object, na_value=None).tolist(),
                pl.String,
            )
            table = table.select(pl.first(), own, pl.exclude("worker"))
        yield name, table
    yield from result.count_tables.items()


def _classifications(questions: Sequence[Labels], items: pd.Index) -> np.ndarray:
    """For each item, the number of times that a worker answered any of its tasks."""
    first, *others = questions
    if not others:
        counts = np.zeros(len(items), np.int64)
        counts[match(first.items, items)] = np.diff(first.by_item[0])
        return counts
    workers = first.workers.append([labels.workers for labels in others]).unique()
    visits = []
    for labels in questions:
        item, worker = (
            match(labels.items, items)[labels.item],
            workers.get_indexer(labels.workers)[labels.worker],
        )
        visits.append(pl.Series("visit", item.astype(np.int64) * len(workers) + worker).value_counts())
    most = pl.concat(visits).group_by("visit").max()
    return np.bincount(most["visit"] // len(workers), most["count"], len(items)).astype(np.int64)


def write_files(files: Iterable[tuple[str, Any]], folder: Path, table_format: str) -> None:
    """Write each table under its name, and each text or figure under its name and suffix."""
    for name, contents in files:
        if isinstance(contents, str):
            (folder / name).write_text(contents, encoding="utf-8")
        elif name.endswith(".png"):
            from ibcc.report.plots.style import off_screen, save_figure

            with off_screen():
                save_figure(contents(), folder / name)
        else:
            write_table(contents, folder / f"{name}.{table_format}")
