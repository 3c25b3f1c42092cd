"""`Project`: what every command that reads labels or results calls."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ibcc.data.question import Question
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.evaluation.audit import Round, with_round
from ibcc.files import PathLike
from ibcc.kinds.base import Context, QuestionModel, of_tasks
from ibcc.kinds.choice import Choice
from ibcc.kinds.settings import Settings
from ibcc.kinds.tree import Tree, narrowed
from ibcc.models.base import NotFittedError
from ibcc.models.methods import METHODS
from ibcc.project.anonymise import redact, redact_command
from ibcc.project.auditing import write_sheets
from ibcc.project.folder import MODEL, Folder, Stamps, stamps
from ibcc.project.inputs import paths_in, read, with_gold, workers_of
from ibcc.project.loading import load_tasks
from ibcc.project.results import Results, write_files
from ibcc.project.task import (
    FITTING,
    OUTPUT,
    Key,
    Task,
    among,
    anonymised,
    as_words,
    checked,
    remembered,
    require_taken,
)
from ibcc.project.updating import Change, chosen, named_tasks, require_chosen, to_predict

if TYPE_CHECKING:
    from ibcc.crowd.agreement import Agreement
    from ibcc.crowd.plan import Plan
    from ibcc.evaluation.comparison import Comparison
    from ibcc.evaluation.replay import Replay
    from ibcc.report.blocks import Run


class Project:
    """The questions of a crowd project, every setting of reading and fitting, the gold, and a model for each.

    It takes the options of `ibcc fit` under their Python names, such as `workflow=2276`, `logged_out="drop"`,
    `method="vb"` and `report=False`. They are saved with the results, and hold for every update.

    Attributes
    ----------
    subjects_ : DataFrame
        A row per subject, with each task's result, status, probability, number of answers and vote share.
    models_ : dict
        Each task's estimator, such as an `IBCC`. The only question of a plain table has the key None.
    results_ : dict
        Each task's `QuestionModel`, with its tables and findings.
    tree_ : Tree
        Which answers lead to which questions.
    paths_ : DataFrame
        A row per subject, with each answer's probability if its question applies, and along the whole path.
    failures_ : dict
        Why each of the other tasks has no results.

    Examples
    --------
    >>> project = Project(workflow=2276).fit("export.csv")
    >>> project.save("results")
    >>> Project.load("results").update("next-export.csv").subjects_
    """

    def __init__(self, **options: Any) -> None:
        self.options = checked(remembered(options))
        self._tasks: dict[Key, Task] = {}
        self._label_files: list[Path] = []
        self._gold_files: list[Path] = []
        self._other_files = paths_in(options.get("workflows"), options.get("scores"))
        self._seen: Stamps = {}
        self._seen_named: set[Path] = set()
        self._is_updated = False
        self._only: list[str] = []
        self._changes: list[str] = []

    def __repr__(self) -> str:
        tasks = "; ".join(
            f"{key or 'a question'} ({task.question.kind})" for key, task in self._tasks.items()
        )
        return f"<Project: {tasks or 'no labels yet'}>"

    @property
    def settings(self) -> Settings:
        """The options of fitting and writing, with their defaults filled in."""
        return Settings(**among(self.options, FITTING))

    @property
    def questions_(self) -> dict[Key, Question]:
        return {key: task.question for key, task in self._held().items()}

    @property
    def results_(self) -> dict[Key, QuestionModel]:
        return self._results.by_task

    @property
    def models_(self) -> dict[Key, Any]:
        return {key: result.model for key, result in self.results_.items()}

    @property
    def failures_(self) -> dict[Key, str]:
        return self._results.failures

    @property
    def subjects_(self) -> pd.DataFrame:
        return self._results.subjects

    @property
    def counts_(self) -> pd.DataFrame:
        """The rows of counts.csv. With several tasks, the task is the first level of the index."""
        tables = {key: result.count_tables["counts"] for key, result in self._counted(None).items()}
        return pd.concat(tables, names=["task"]) if len(self._tasks) > 1 else next(iter(tables.values()))

    @property
    def tree_(self) -> Tree:
        return self._results.tree

    @property
    def paths_(self) -> pd.DataFrame:
        return self._results.paths

    def summary(self) -> str:
        """The findings in plain sentences, as `ibcc fit` prints them."""
        return "\n".join([*self._changes, self._results.summary()])

    def read(self, labels: Any, gold: Any = None) -> Self:
        """Take these labels and gold in place of any earlier ones. Nothing is fitted until a result is asked for."""
        questions = read(labels, self.options)
        tasks = {one.key: Task(one, self.options, is_shared=len(questions) > 1) for one in questions}
        if self.settings.anonymise:
            tasks = anonymised(tasks)
        if gold is not None:
            for key, task in with_gold(gold, tasks).items():
                if tasks[key].labels.gold is not None:
                    notify("The gold file is used in place of the gold that came with the labels.")
                tasks[key] = replace(task, takes_gold=False)
        if self.settings.scores is not None and len(tasks) > 1:
            raise InputError(f"--scores is for one question. Choose one of {listing(tasks)} with --task.")
        require_taken(tasks.values(), self.options)
        self._tasks, self._changes, self._seen, self._only = tasks, [], {}, []
        self._label_files, self._gold_files = paths_in(labels), paths_in(gold)
        self._is_updated = False
        self.__dict__.pop("_results", None)
        return self

    def fit(self, labels: Any, gold: Any = None) -> Self:
        """Fit every task, each by its kind. One that cannot be fitted is named in `failures_`.

        `labels` is a path, a list of paths, a frame or `Labels`. `gold` is a path, frame, Series or dict.
        """
        self.read(labels, gold)._fit(self._tasks, self.options)
        return self

    def update(
        self,
        labels: Any = None,
        gold: Any = None,
        *,
        same_question: bool = False,
        forget: Iterable[str] = (),
        **options: Any,
    ) -> Self:
        """Add labels, gold or both, and fit again. If that fails, the project is as it was.

        Labels that it holds count once, so the next full export can be given as it is. An option replaces the
        one of the same name, and `forget` names options that go back to their defaults. `task` chooses the
        tasks that change. Labels of another workflow or wording are refused, unless they are the `same_question`.
        """
        before, change = self._held(), Change.of(self.options, options, forget, self._only)
        tasks = change.applied(before, labels, gold, same_question)
        required = [key for key, task in before.items() if task.failure is None]
        self._fit(tasks, self.options | change.for_project, required)
        self._changes = change.sentences(before, self.settings.anonymise)
        self._is_updated = True
        self._label_files += paths_in(labels)
        self._gold_files += paths_in(gold)
        self._other_files += paths_in(options.get("workflows"), options.get("scores"))
        return self

    def predict(self, labels: Any, *, same_question: bool = False, **options: Any) -> Results:
        """Judge new items by what was learnt, and learn nothing. The result has `subjects` and `save(folder)`.

        The labels are read as those of the fit were, but for any reading or output `options` given here.
        """
        given = remembered(options)
        tasks = require_chosen(among(self._held(), self.results_), named_tasks(given.pop("task", None)))
        new = to_predict(tasks, labels, given, same_question)
        settings = replace(self.settings, **among(given, OUTPUT))
        tree = self.tree_.with_labels(list(new.values()))
        predicted = Results({}, {}, settings, tree, [*paths_in(labels), *self._seen])
        with collect_notices(quiet=settings.anonymise) as notices:
            for key, question in among(new, tree.questions).items():
                try:
                    context = Context(earlier=predicted.by_task)
                    question = narrowed(question, context, tree.applies(question, context))[0]
                    predicted.by_task[key] = self.results_[key].predict(question)
                except InputError as error:
                    predicted.failures[key] = str(error)
        for message in notices if settings.anonymise else ():
            notify(redact(message, workers_of(new.values()).astype(str)))
        return predicted.require_some()

    def audit(
        self, n: int = 100, *, task: Any = None, seed: int | None = 0, out: PathLike | None = None
    ) -> pd.DataFrame:
        """A sheet of `n` items of each task, as `ibcc.audit` gives, to be filled in and passed to `update`.

        The project remembers the draw. With `out`, the folder that it was saved to, so does that folder, and each
        task gets an audit.csv.
        """
        rounds = {key: Round.of(result.census, n, seed) for key, result in self._counted(task).items()}
        sheets = {key: each.sheet for key, each in rounds.items()}
        for key, sheet in sheets.items() if len(self._tasks) > 1 or self._only else ():
            sheet["task"] = key
        tasks = {
            key: replace(self._tasks[key], audits=with_round(self._tasks[key].audits, each.record))
            for key, each in rounds.items()
        }
        if out is not None:
            self._seen |= write_sheets(sheets, tasks, self._results, Folder(out), self._seen)
        self._tasks |= tasks
        whole = pd.concat(sheets.values(), ignore_index=True)
        whole.attrs["summary"] = "\n".join(
            f"Task {key}: " * (len(self._tasks) > 1) + each.summary for key, each in rounds.items()
        )
        return whole

    def _counted(self, task: Any) -> dict[Key, Any]:
        """The results of those of the named tasks, or of all, that have classes to count."""
        named = among(self.results_, chosen(self._held(), named_tasks(task)))
        if not (counted := {key: result for key, result in named.items() if result.census is not None}):
            kinds = [f"{key or 'one question'} ({each.question.kind})" for key, each in self._tasks.items()]
            raise InputError(
                f"This takes a task of choices, ticks or species. The tasks are {listing(kinds)}."
            )
        return counted

    def compare(self, methods: Any = None, **options: Any) -> Any:
        """Score methods on the gold, as `ibcc.compare` does. Any result has `metrics` and a `verdict`.

        A survey or a tree is scored whole, and marks are scored if theirs is the only task or the only gold.
        """
        from ibcc.project import analysis

        return analysis.compare(self._held(), lambda: self.models_, methods, self._own_settings, options)

    def agreement(self, order: Any = None) -> "Agreement":
        """How far the workers agree on each question that has choices or numbers. See `ibcc.agreement`."""
        from ibcc.project import analysis

        return analysis.agreement(self._held(), order, self.settings.seed)

    def replay(self, **options: Any) -> "Replay":
        """How many of the labels the policy of `next` would have needed. The options are those of `ibcc.replay`."""
        from ibcc.project import analysis

        return analysis.replay(self._held(), self._own_settings, options)

    def next(self, **options: Any) -> "Plan":
        """What to retire, and whom to ask about the rest. The options are those of `ibcc next`."""
        from ibcc.kinds.retirement import plan_project

        plan = plan_project(self.tree_, self.results_, **options)
        if self._only:
            notify(
                f"Subjects are judged on task {self._only[0]} alone. Give the folder above it to judge them on "
                "every task."
            )
        if self.settings.anonymise:
            notify(
                "The model was fitted with --anonymise, so the assignments name pseudonyms and no accounts."
            )
        return plan

    def communities(self, periods: int | None = None, **options: Any) -> dict[str, Any]:
        """The files of `ibcc communities`, by name. The options are those of `ibcc.find_communities`."""
        from ibcc.project import analysis

        analysis.one_question(self._held())
        return analysis.communities(self.results_, periods, {"seed": self.settings.seed} | options)

    @classmethod
    def open(cls, source: Any, gold: Any = None, **options: Any) -> Self:
        """Load `source` if it is saved results, of which `task` chooses some, and otherwise read it as labels."""
        paths = paths_in(source)
        if not any(path.suffix == ".ibcc" or Folder(path).written_by("fit") for path in paths):
            return cls(**options).read(source, gold)
        if (
            len(paths) > 1
            or gold is not None
            or options.keys() - {"task", "format", "report", "seed", "n_jobs"}
        ):
            raise InputError(
                "A saved model is used as it is. Give the labels to refit them, add gold or anonymise."
            )
        wanted = named_tasks(options.pop("task", None))
        project = cls.load(paths[0], **options)
        project._tasks = require_chosen(project._tasks, wanted)
        return project

    @classmethod
    def load(cls, source: PathLike, **options: Any) -> Self:
        """Open a folder of results, one task's subfolder or a model.ibcc, from this release or an earlier one.

        `options` may set the `format` and `report` of what is written next.
        """
        folder = Folder(source)
        files = folder.models() if folder.path.is_dir() else [folder.path]
        if not files:
            raise InputError(
                f"{source} holds no model. Give a model.ibcc, or a folder that `ibcc fit` wrote."
            )
        project = cls()
        project._seen = stamps(files)
        project._tasks = load_tasks(files)
        project.options = checked({**next(iter(project._tasks.values())).options, **remembered(options)})
        project._seen_named = set() if project.settings.anonymise else set(project._seen)
        if len(project._tasks) == 1 and Folder(files[0].parent).parent():
            project._only = list(map(str, project._tasks))
        return project

    def save(self, folder: PathLike, command: Sequence[str] | None = None) -> list[str]:
        """Write all that `ibcc fit` does, or nothing if that fails, and return the files' names.

        The page shows the words of `command`. A task that is saved to its subfolder updates the whole project there.
        """
        target, results = Folder(folder), self._results
        self._refuse_losses(target)
        if (parent := target.parent()) is not None:
            self._save_into(parent, target, command)
            return target.written_by("fit")
        with target.writing("fit", self.settings.anonymise, self._inputs, self._seen) as scratch:
            results.write_tables(scratch)
            for key, name in results.folders.items():
                self._tasks[key].save(scratch / name / MODEL, results.state(key))
            if self.settings.report:
                results.write_pages(scratch, self._run(target, command))
            # A file keeps its stamp when it is moved into place.
            written = stamps(scratch.rglob(MODEL)).items()
            saved = {
                target.path.resolve() / path.relative_to(scratch.resolve()): stamp for path, stamp in written
            }
        self._seen = {path: stamp for path, stamp in self._seen.items() if path.exists()} | saved
        self._seen_named |= set() if self.settings.anonymise else set(saved)
        return target.written_by("fit")

    def check_folder(
        self,
        folder: PathLike,
        inputs: Iterable[Any] = (),
        tables: Iterable[str] = ("subjects", "items", "workers"),
    ) -> None:
        """Raise now, and not after a long fit, if these tables would replace an input or a file of the user's."""
        Folder(folder).check([f"{name}.{self.settings.format}" for name in tables], [*inputs, *self._inputs])

    def write(
        self, folder: PathLike, command: str, files: Mapping[str, Any], inputs: Iterable[Any] = ()
    ) -> list[str]:
        """Write the files of another command as safely as `save` does, and return their names.

        A name such as "retire" comes with a table, and one such as "replay.png" with a function that draws.
        """
        target, inputs = Folder(folder), [*self._inputs, *self._seen, *paths_in(*inputs)]
        with target.writing(command, self.settings.anonymise, inputs) as scratch:
            write_files(files.items(), scratch, self.settings.format)
        return target.written_by(command)

    def save_comparison(
        self, comparison: "Comparison", folder: PathLike, command: Sequence[str] | None = None
    ) -> list[str]:
        """Write what `ibcc compare` does, and return the files' names."""
        from ibcc.project.analysis import one_question
        from ibcc.report.page import write_comparison, write_question

        target = Folder(folder)
        run = replace(self._run(target, command), compared=True)
        if any("+scores" in row for row in comparison.scores):
            run = replace(run, labels=())
        with target.writing("compare", self.settings.anonymise, self._inputs) as scratch:
            write_comparison(comparison, scratch, run)
            if self.settings.report:
                first = next(
                    name for row in comparison.scores if (name := row.removesuffix("+gold")) in METHODS
                )
                labels = one_question(self._held())
                with collect_notices(quiet=True):
                    model = replace(self._own_settings, method=first).estimator(labels).fit(labels)
                write_question(Choice.of(model, comparison), scratch, run)
        return target.written_by("compare")

    def fit_on_cluster(self, files: Any, gold: Any = None, *, scheduler: str, out: PathLike) -> str:
        """Fit Parquet files through a Dask scheduler, or a "local" one, write the results, and return the summary."""
        from ibcc.project.cluster import fit_on_cluster

        return "\n".join(fit_on_cluster(paths_in(files), gold, scheduler, Folder(out), self.options))

    def _held(self) -> dict[Key, Task]:
        if not self._tasks:
            raise NotFittedError("The project has no labels yet. Call fit(labels) first.")
        return self._tasks

    @property
    def _own_settings(self) -> Settings:
        """The settings, without those that a lone task has only because the rest of its project needs them."""
        first, *others = self._held().values()
        return self.settings if others else replace(first, options=self.options).settings

    @property
    def _inputs(self) -> list[Path]:
        return [*self._label_files, *self._gold_files, *self._other_files]

    @cached_property
    def _results(self) -> Results:
        return self._fit(self._held(), self.options)

    def _fit(
        self, tasks: Mapping[Key, Task], options: dict[str, Any], required: Sequence[Key] = ()
    ) -> Results:
        """Fit or restore each task, and only then take them on. One that fails stops the rest if it is `required`."""
        tasks = {key: task.with_options(among(options, [*OUTPUT, "task"])) for key, task in tasks.items()}
        tree = Tree([task.question for task in tasks.values()])
        results = Results({}, {}, Settings(**among(options, FITTING)), tree)
        noted: dict[str, list[str]] = {}
        for key in tree.questions:
            try:
                with collect_notices(quiet=len(tasks) > 1) as notices:
                    results.by_task[key] = tasks[key].fitted(tree, dict(results.by_task))
                for message in notices if len(tasks) > 1 else ():
                    noted.setdefault(message, []).append(str(key))
            except InputError as error:
                if key in required:
                    raise InputError(f"Task {key}: " * (len(tasks) > 1) + str(error)) from error
                results.failures[key] = str(error)
        for message, keys in noted.items():
            notify(of_tasks(message, keys, len(tasks)))
        self._results, self.options = results.require_some(), options
        self._tasks = {key: replace(task, failure=results.failures.get(key)) for key, task in tasks.items()}
        return results

    def _refuse_losses(self, target: Folder) -> None:
        """Writing over a project's own folder must lose neither its other models nor the workers' names."""
        if self.settings.anonymise:
            target.refuse_names_within()
        there = {path.resolve() for path in target.models()}
        if there & self._seen.keys() and there - self._seen.keys():
            raise InputError(
                f"{target.path} holds other models too, which would be lost. Give that folder as the model."
            )
        if there & self._seen_named and self.settings.anonymise:
            raise InputError(
                "With --anonymise, the model that knows the workers' names would be replaced by one that does not. "
                "Choose another --out."
            )

    def _save_into(self, parent: Folder, target: Folder, command: Sequence[str] | None) -> None:
        """Put the only task in place of the one in its subfolder, so that the tasks after it and the index follow."""
        whole, there = Project.load(parent.path), Project.load(target.path)
        if there._tasks.keys() != self._tasks.keys() or whole.settings.anonymise != self.settings.anonymise:
            raise InputError(
                f"{target.path} is a task of the project in {parent.path}. Choose another --out."
            )
        tasks = {key: replace(task, state=None) for key, task in (whole._tasks | self._tasks).items()}
        whole._seen, whole._other_files = whole._seen | self._seen, self._inputs
        with collect_notices(quiet=True):
            options = {"task": None} | whole.options | among(self.options, OUTPUT)
            whole._fit(tasks, options, required=list(self._tasks))
        whole.save(parent.path, command)
        self._seen = stamps(target.models())

    def _run(self, target: Folder, command: Sequence[str] | None) -> "Run":
        """What the page says of this run, and builds its commands from."""
        from ibcc.report.blocks import Run

        shown = partial(redact_command, files=self._inputs) if self.settings.anonymise else list
        kept = [name for name in self.options if name not in ("method", "cut", "positive", "report")]
        # `ibcc fit` on these files gives the same results only if they are all that was read.
        is_whole = self._label_files and not self._is_updated
        is_whole = is_whole and all(
            task.takes_gold or task.labels.gold is None for task in self._tasks.values()
        )
        words = [*map(str, self._label_files), *as_words(among(self.options, kept))]
        return Run(
            command=None if command is None else shlex.join(["ibcc", *shown(command)]),
            suffix=self.settings.format,
            out=shown([str(target.path)])[0],
            labels=shown(words if is_whole else []),
            gold=shown([word for path in self._gold_files[-1:] for word in ("--gold", str(path))]),
        )
