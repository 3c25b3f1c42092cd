"""`Project`: what every command that reads labels or results calls."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ibcc.data.question import Question
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.evaluation.audit import Round, with_round
from ibcc.files import PathLike
from ibcc.kinds.base import Key, QuestionModel
from ibcc.kinds.settings import Settings
from ibcc.kinds.tree import Tree
from ibcc.models.base import NotFittedError
from ibcc.project.auditing import write_sheets
from ibcc.project.folder import MODEL, Folder, stamps
from ibcc.project.inputs import paths_in, read_tasks
from ibcc.project.loading import load_tasks
from ibcc.project.provenance import Provenance
from ibcc.project.results import Prediction, Results, write_files
from ibcc.project.task import OUTPUT, Task, among, as_words, checked, remembered, settings_in
from ibcc.project.updating import Change, chosen, require_chosen, to_predict
from ibcc.readers.options import named_tasks

if TYPE_CHECKING:
    from ibcc.crowd.agreement import Agreement
    from ibcc.crowd.plan import Plan
    from ibcc.evaluation.replay import Replay
    from ibcc.project.analysis import AnyComparison
    from ibcc.report.blocks import Run

_AS_IT_IS = "A saved model is used as it is. To refit, add gold or anonymise, give the labels or update it."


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
    questions_ : dict
        Each task's `Question`, with its labels.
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
        self._files = Provenance().with_options(options)
        # The task of a subfolder that was opened without the rest of its project.
        self._only: list[str] = []
        # What the last update did to the settings, in sentences.
        self._changes: list[str] = []

    def __repr__(self) -> str:
        tasks = "; ".join(
            f"{key or 'a question'} ({task.question.kind})" for key, task in self._tasks.items()
        )
        return f"<Project: {tasks or 'no labels yet'}>"

    @property
    def settings(self) -> Settings:
        """The options of fitting and writing, with their defaults filled in."""
        return settings_in(self.options)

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
        self._tasks, self._changes, self._only = read_tasks(labels, gold, self.options), [], []
        self._files = Provenance(labels=paths_in(labels), gold=paths_in(gold), attached=self._files.attached)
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
        grown = [key for key, task in before.items() if len(tasks[key].labels) > len(task.labels)]
        if grown and (self._only or len(chosen(tasks, change.wanted)) < len(tasks)):
            notify(
                f"The new labels went only to {listing(grown)}. If they answer other tasks too, update the "
                "whole project with them before you use its table of subjects."
            )
        self._files = self._files.after_update(labels, gold).with_options(options)
        return self

    def predict(self, labels: Any, *, same_question: bool = False, **options: Any) -> Prediction:
        """Judge new items by what was learnt, and learn nothing. The result has `subjects` and `save(folder)`.

        The labels are read as those of the fit were, but for any reading or output `options` given here.
        """
        given = remembered(options)
        tasks = require_chosen(among(self._held(), self.results_), named_tasks(given.pop("task", None)))
        new = to_predict(tasks, labels, given, same_question)
        settings = replace(self.settings, **among(given, OUTPUT))
        return self._results.predict(new, settings, [*paths_in(labels), *self._files.models])

    def audit(
        self, n: int = 100, *, task: Any = None, seed: int | None = 0, out: PathLike | None = None
    ) -> pd.DataFrame:
        """A sheet of `n` items of each task, as `ibcc.audit` gives, to be filled in and passed to `update`.

        The project remembers the draw. With `out`, the folder that it was saved to, so does that folder, and each
        task gets an audit.csv.
        """
        rounds = {key: Round.of(result.census, n, seed) for key, result in self._counted(task).items()}
        sheets = {key: each.sheet for key, each in rounds.items()}
        if len(self._tasks) > 1 or self._only:
            sheets = {key: sheet.assign(task=key) for key, sheet in sheets.items()}
        tasks = {
            key: replace(self._tasks[key], audits=with_round(self._tasks[key].audits, each.record))
            for key, each in rounds.items()
        }
        if out is not None:
            saved = write_sheets(sheets, tasks, self._results, Folder(out), self._files.models)
            self._files = self._files.with_models(saved, self.settings.anonymise)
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

    def compare(self, methods: Any = None, **options: Any) -> "AnyComparison":
        """Score methods on the gold, as `ibcc.compare` does. Any result has `metrics` and a `verdict`.

        A survey or a tree is scored whole, and marks are scored if theirs is the only task or the only gold.
        """
        from ibcc.project import analysis

        return analysis.compare(self._held(), lambda: self.results_, methods, self._own_settings, options)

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
        if len(paths) > 1 or gold is not None:
            raise InputError(_AS_IT_IS)
        wanted = named_tasks(options.pop("task", None))
        project = cls.load(paths[0], **options)
        opened = [paths[0], *as_words({"task": wanted})]
        project._files = replace(project._files, opened=opened)
        if wanted:
            project._tasks = require_chosen(project._tasks, wanted)
            # Saving these tasks over their folder would lose the others.
            project._files = replace(project._files, other_inputs=list(project._files.models))
        return project

    @classmethod
    def load(cls, source: PathLike, **options: Any) -> Self:
        """Open a folder of results, one task's subfolder or a model.ibcc, from this release or an earlier one.

        `options` may set the `format` and `report` of what is written next.
        """
        if options.keys() - {"format", "report", "seed", "n_jobs"}:
            raise InputError(_AS_IT_IS)
        folder = Folder(source)
        files = folder.models() if folder.path.is_dir() else [folder.path]
        if not files:
            raise InputError(
                f"{source} holds no model. Give a model.ibcc, or a folder that `ibcc fit` wrote."
            )
        # The stamps come first, so that a change during the reading shows.
        project, models = cls(), stamps(files)
        project._tasks = load_tasks(files)
        project.options = checked({**next(iter(project._tasks.values())).options, **remembered(options)})
        project._files = Provenance().with_models(models, project.settings.anonymise)
        if len(project._tasks) == 1 and Folder(files[0].parent).parent():
            project._only = list(map(str, project._tasks))
        return project

    def save(self, folder: PathLike, command: Sequence[str] | None = None) -> list[str]:
        """Write all that `ibcc fit` does, or nothing if that fails, and return the files' names.

        The page shows the words of `command`. A task that is saved to its subfolder updates the whole project there.
        """
        target, results, anonymous = Folder(folder), self._results, self.settings.anonymise
        self._files.refuse_losses(target, anonymous)
        if (parent := target.parent()) is not None:
            self._save_into(parent, target, command)
            return target.written_by("fit")
        with target.writing("fit", anonymous, self._files.inputs, self._files.models) as scratch:
            results.write_tables(scratch)
            for key, name in results.folders.items():
                self._tasks[key].save(scratch / name / MODEL, results.state(key))
            if self.settings.report:
                results.write_pages(scratch, self._run(target, command))
            saved = target.stamps_to_come(scratch)
        self._files = self._files.with_models(saved, anonymous)
        return target.written_by("fit")

    def check_folder(
        self,
        folder: PathLike,
        inputs: Iterable[Any] = (),
        tables: Iterable[str] = ("subjects", "items", "workers"),
    ) -> None:
        """Raise now, and not after a long fit, if these tables would replace an input or a file of the user's."""
        names = [f"{name}.{self.settings.format}" for name in tables]
        Folder(folder).check(names, [*inputs, *self._files.inputs])

    def write(
        self, folder: PathLike, command: str, files: Mapping[str, Any], inputs: Iterable[Any] = ()
    ) -> list[str]:
        """Write the files of another command as safely as `save` does, and return their names.

        A name such as "retire" comes with a table, and one such as "replay.png" with a function that draws.
        """
        target, inputs = Folder(folder), [*self._files.inputs, *self._files.models, *paths_in(*inputs)]
        with target.writing(command, self.settings.anonymise, inputs) as scratch:
            write_files(files.items(), scratch, self.settings.format)
        return target.written_by(command)

    def save_comparison(
        self, comparison: "AnyComparison", folder: PathLike, command: Sequence[str] | None = None
    ) -> list[str]:
        """Write what `ibcc compare` does, and return the files' names."""
        from ibcc.project import analysis

        target, settings = Folder(folder), self._own_settings
        run, inputs = self._run(target, command), [*self._files.inputs, *self._files.models]
        with target.writing("compare", settings.anonymise, inputs) as scratch:
            analysis.write_comparison(comparison, self._held(), lambda: self.results_, settings, scratch, run)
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

    @cached_property
    def _results(self) -> Results:
        return self._fit(self._held(), self.options)

    def _fit(
        self, tasks: Mapping[Key, Task], options: dict[str, Any], required: Collection[Key] = ()
    ) -> Results:
        """Take on these tasks and options, but only once they have been fitted."""
        tasks = {key: task.with_options(among(options, [*OUTPUT, "task"])) for key, task in tasks.items()}
        results = Results.of(tasks, settings_in(options), required)
        self._results, self.options = results, options
        self._tasks = {key: replace(task, failure=results.failures.get(key)) for key, task in tasks.items()}
        return results

    def _save_into(self, parent: Folder, target: Folder, command: Sequence[str] | None) -> None:
        """Put the only task in place of the one in its subfolder, so that the tasks after it and the index follow."""
        whole, there = Project.load(parent.path), Project.load(target.path)
        if there._tasks.keys() != self._tasks.keys() or whole.settings.anonymise != self.settings.anonymise:
            raise InputError(
                f"{target.path} is a task of the project in {parent.path}. Choose another --out."
            )
        tasks = {key: replace(task, state=None) for key, task in (whole._tasks | self._tasks).items()}
        models = whole._files.models | self._files.models
        whole._files = replace(whole._files, models=models, other_inputs=self._files.inputs)
        with collect_notices(quiet=True):
            options = {"task": None} | whole.options | among(self.options, OUTPUT)
            whole._fit(tasks, options, required=list(self._tasks))
        whole.save(parent.path, command)
        self._files = replace(self._files, models=stamps(target.models()))

    def _run(self, target: Folder, command: Sequence[str] | None) -> "Run":
        files = self._files
        if any(not task.takes_gold and task.labels.gold is not None for task in self._tasks.values()):
            # A command that leaves out --gold would take the export's gold, and so give other results.
            files = replace(files, labels=(), other_inputs=files.inputs)
        return files.run(self.options, target, command)
