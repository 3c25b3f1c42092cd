"""The results of a project's questions, taken together: subjects.csv, the summary and the files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.data.tables import to_polars, write_table
from ibcc.errors import InputError, collect_notices, notify
from ibcc.files import PathLike
from ibcc.kinds.base import STATUS, Context, Key, QuestionModel, Tables, of_tasks, summaries
from ibcc.kinds.settings import Settings
from ibcc.kinds.tables import field_name, nullable
from ibcc.kinds.tree import Tree, narrowed
from ibcc.project.anonymise import redact, workers_of
from ibcc.project.folder import Folder, safe_names
from ibcc.project.task import Task, among
from ibcc.text import quoted, shorten

if TYPE_CHECKING:
    from ibcc.report.blocks import Run


@dataclass(eq=False)
class Results:
    """Each task's results, and why any task has none."""

    settings: Settings
    tree: Tree
    by_task: dict[Key, QuestionModel] = field(default_factory=dict)
    failures: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Mapping[Key, Task], settings: Settings, required: Collection[Key] = ()) -> Self:
        """Fit or restore each task. One that fails stops the rest only if it is `required`."""
        results, is_alone = cls(settings, Tree([task.question for task in tasks.values()])), len(tasks) == 1
        tasks_noting: dict[str, list[str]] = {}
        for key in results.tree.questions:
            try:
                with collect_notices(quiet=not is_alone) as notices:
                    results.by_task[key] = tasks[key].fitted(results.tree, dict(results.by_task))
            except InputError as error:
                if key in required:
                    raise InputError(error if is_alone else f"Task {key}: {error}") from error
                results.failures[key] = str(error)
                continue
            for message in () if is_alone else notices:
                tasks_noting.setdefault(message.removeprefix(f"Task {key}: "), []).append(str(key))
        for message, keys in tasks_noting.items():
            notify(of_tasks(message, keys, len(tasks)))
        return results._require_some()

    def predict(
        self, new: Mapping[Key, Question], settings: Settings, inputs: Sequence[PathLike]
    ) -> "Prediction":
        """The results for these questions' new items, each on those that the earlier predictions lead to."""
        tree = self.tree.with_labels(list(new.values()))
        predicted = Prediction(settings, tree, inputs=inputs)
        context = Context(earlier=predicted.by_task)
        with collect_notices(quiet=settings.anonymise) as notices:
            for key, question in among(new, tree.questions).items():
                try:
                    question = narrowed(question, context, tree.applies(question, context))[0]
                    predicted.by_task[key] = self.by_task[key].predict(question)
                except InputError as error:
                    predicted.failures[key] = str(error)
        for message in notices if settings.anonymise else ():
            notify(redact(message, workers_of(one.labels for one in new.values()).astype(str)))
        return predicted._require_some()

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """A row per subject: `n_classifications`, the item fields, and each task's columns."""
        asked = [question.labels for question in self.tree.questions.values()]
        parts = {key: _with_unlabelled_gold(result) for key, result in self.by_task.items()}
        items = _union([*(part.index for part in parts.values()), *(labels.items for labels in asked)])
        columns = {"n_classifications": _n_classifications(asked, items)}
        for key, part in parts.items():
            for suffix, column in self._on_every_subject(key, part, items).items():
                name = (key or "label") + ("" if suffix == "result" else f"_{suffix}")
                if name in ("item", *columns):
                    raise InputError(
                        f"The table of subjects would have two columns called {quoted(name)}. "
                        "Give the question of that name another one."
                    )
                columns[name] = column
        table = pd.DataFrame(columns, copy=False).rename_axis("item")
        for place, (name, cells) in enumerate(_item_fields(asked).items(), 1):
            table.insert(place, field_name(name, ["item", *table.columns]), cells.reindex(items))
        return table

    def _on_every_subject(self, key: Key, part: pd.DataFrame, items: pd.Index) -> pd.DataFrame:
        """A task's part of subjects.csv, with a row for each of these items."""
        if not part.index.equals(items):
            # A subject may have answers to a question that does not apply to it.
            answered = _n_classifications([self.tree.questions[key].labels], items)
            status = "open" if self.tree.is_conditional(key) else "unanswered"
            part = nullable(part).reindex(items).fillna({"n": answered, "status": status})
        return self.tree.restrict(key, part, self.by_task)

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
                write_files(self._tables(self.by_task[key]), folder / name, self.settings.format)

    def _tables(self, result: QuestionModel) -> Tables:
        names = result.labels.worker_names
        for name, table in result.tables():
            is_named = name == "workers" and names is not None
            yield name, _with_names(to_polars(table), names) if is_named else table
        yield from result.count_tables.items()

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

    def _require_some(self) -> Self:
        """Raise if every task failed, and otherwise give notice of any that did."""
        reasons = self._reasons()
        if not self.by_task:
            raise InputError("\n".join(reasons if len(reasons) > 1 else self.failures.values()))
        for reason in reasons:
            notify(reason)
        return self


@dataclass(eq=False)
class Prediction(Results):
    """The results for new items. Nothing was learnt of the workers, so none of its tables names one."""

    inputs: Sequence[PathLike] = ()

    def _tables(self, result: QuestionModel) -> Tables:
        return ((name, table) for name, table in result.tables() if not name.startswith("worker"))

    def save(self, folder: PathLike) -> list[str]:
        """Write the tables, and return their names."""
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
    if gold.empty or (truth := result.as_results(gold).dropna()).empty:
        return items
    known = pd.DataFrame({"result": truth, "status": "gold", "n": 0, "p": 1.0})
    return pd.concat([nullable(items), nullable(known.astype({"status": STATUS}))])


def _union(ids: Sequence[pd.Index]) -> pd.Index:
    others = [index for index in ids[1:] if not index.equals(ids[0])]
    return encode(ids[0].append(others))[1] if others else ids[0]


def _item_fields(questions: Iterable[Labels]) -> dict[str, pd.Series]:
    """The fields that came with any of the questions, by name."""
    fields: dict[str, pd.Series] = {}
    for own in (labels.item_fields for labels in questions if labels.item_fields is not None):
        fields |= {name: fields.get(name, cells).combine_first(cells) for name, cells in own.items()}
    return fields


def _with_names(workers: pl.DataFrame, names: pd.Series) -> pl.DataFrame:
    """A table of workers with their accounts' names beside their ids."""
    own = names.reindex(workers["worker"].to_numpy()).to_numpy(object, na_value=None)
    return workers.select("worker", pl.Series("name", own.tolist(), pl.String), pl.exclude("worker"))


def _n_classifications(questions: Sequence[Labels], items: pd.Index) -> pd.Series:
    """For each item, the number of times that a worker answered any of its tasks."""
    if len(questions) == 1:
        counts = np.zeros(len(items), np.int64)
        counts[match(questions[0].items, items)] = np.diff(questions[0].by_item[0])
        return pd.Series(counts, items)
    workers, visits = workers_of(questions), []
    for labels in questions:
        item = match(labels.items, items)[labels.item].astype(np.int64)
        worker = workers.get_indexer(labels.workers)[labels.worker]
        visits.append(pl.Series("visit", item * len(workers) + worker).value_counts())
    most = pl.concat(visits).group_by("visit").max()
    return pd.Series(np.bincount(most["visit"] // len(workers), most["count"], len(items)), items, np.int64)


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
