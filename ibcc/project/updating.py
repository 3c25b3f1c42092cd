"""How new labels and gold meet the tasks that a project holds, so that nothing is lost, doubled or mixed up."""

import itertools
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.data.merging import ALREADY_HELD, CORRECTED, merge_by_item, merge_labels, without_rows_of
from ibcc.data.question import Question
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.kinds.base import Key, Update
from ibcc.kinds.settings import OWN_SETTINGS
from ibcc.kinds.ticks import survey_as_ticks, ticks_as_survey
from ibcc.kinds.tree import without_gold
from ibcc.project.anonymise import NAMING, PREFIX, pseudonyms, recognise, redact_command, renamed
from ibcc.project.inputs import grouped, read, with_gold
from ibcc.project.task import (
    FITTING,
    OUTPUT,
    READING,
    WITHHELD,
    Task,
    among,
    anonymised,
    as_words,
    checked,
    remembered,
    require_taken,
    without,
)
from ibcc.readers.options import FOR_GOLD, named_tasks, texts

# The options that decide which rows count, and as what. The others say where a file keeps them.
FILTERS = (
    *("since", "until", "live_only", "before_retirement", "logged_out", "versions"),
    *("experts", "gold_rows", "missing", "map", "keep_case", "one_choice", "repeats"),
)
_UNLINKED = (
    "The project was fitted with --anonymise, so its workers can be recognised only in labels that repeat "
    "all the earlier ones, as the next full export does. These do not"
)


def chosen(tasks: Mapping[Key, Task], wanted: Sequence[str]) -> dict[Key, Task]:
    """The tasks that are `wanted`, or are fields of one that is."""
    starts = tuple(f"{name}.".casefold() for name in wanted) or ""
    return {key: task for key, task in tasks.items() if f"{key}.".casefold().startswith(starts)}


def require_chosen(tasks: Mapping[Key, Task], wanted: Sequence[str]) -> dict[Key, Task]:
    """The tasks that are `chosen`. Each of the names must choose some."""
    if unknown := [name for name in wanted if not chosen(tasks, [name])]:
        raise InputError(f"There is no task {listing(unknown)}. The tasks are {listing(tasks)}.")
    return chosen(tasks, wanted)


@dataclass(frozen=True)
class Change:
    """What an update asks for, besides its labels and gold."""

    given: dict[str, Any]
    """The options that replace the old. One that is forgotten has its default."""
    wanted: list[str]
    """The tasks that change. If there are none, all do."""

    @classmethod
    def of(
        cls, held: Mapping[str, Any], options: Mapping[str, Any], forget: Iterable[str], only: list[str]
    ) -> Self:
        """The change to a project that has the options `held`, and of which `only` some tasks may be open."""
        forgotten = remembered(dict.fromkeys(name.replace("-", "_") for name in texts(forget)))
        given = remembered(among(READING | FITTING, forgotten) | dict(options))
        is_task_given = "task" in given
        wanted = named_tasks(given.pop("task", None)) or only
        if is_task_given and (earlier := named_tasks(held.get("task"))):
            # Naming a task never drops the others.
            given["task"] = list(dict.fromkeys([*earlier, *wanted])) if wanted else None
        if "method" in given:
            # The settings that belong to one method go with it.
            given = dict.fromkeys(among(held, itertools.chain(*OWN_SETTINGS.values()))) | given
        return cls(given, wanted)

    @property
    def for_project(self) -> dict[str, Any]:
        """The options that hold for the project as a whole from now on."""
        return among(self.given, [*OUTPUT, "task"]) if self.wanted else self.given

    def applied(
        self, tasks: Mapping[Key, Task], labels: Any, gold: Any, same_question: bool
    ) -> dict[Key, Task]:
        """All the tasks, ready to be fitted, of which those wanted have taken the labels, gold and options."""
        given, first = self.given, next(iter(tasks.values()))
        self._refuse_impossible(first, labels is not None, gold is not None)
        if "groups" in given:
            tasks = _regrouped(tasks, given["groups"] if labels is None else None)
        changed = chosen(tasks, self.wanted)
        for group in [] if labels is None else _read_alike(changed or tasks):
            found = _with_labels(group, labels, given, same_question)
            others = tasks.keys() - {task.question.key for task in group}
            changed |= chosen({key: task for key, task in found.items() if key not in others}, self.wanted)
        require_chosen({**tasks, **changed}, self.wanted)
        is_shared = len({*tasks, *changed}) > 1 or first.is_shared
        changed = {
            key: replace(task, options=checked({**task.options, **given}), is_shared=is_shared)
            for key, task in changed.items()
        }
        if gold is None:
            changed = {key: task.with_declared(given.get("gold_sample")) for key, task in changed.items()}
        else:
            changed |= with_gold(gold, changed)
        require_taken(changed.values(), given)
        every = {key: replace(task, state=None) for key, task in {**tasks, **changed}.items()}
        return anonymised(every) if given.get("anonymise") and not first.options.get("anonymise") else every

    def _refuse_impossible(self, task: Task, has_labels: bool, has_gold: bool) -> None:
        if not (has_labels or has_gold or self.given):
            raise InputError("There is nothing to add. Give new labels, --gold, or both.")
        idle = [name for name in among(self.given, READING) if name not in ("task", *FOR_GOLD * has_gold)]
        if idle and not has_labels:
            flag = idle[0].replace("_", "-")
            raise InputError(f"--{flag} changes how labels are read. Give the labels too.")
        if task.options.get("anonymise") and not self.given.get("anonymise", True):
            raise InputError(
                "The project is anonymous, and cannot get its names back. Run `ibcc fit` on the labels."
            )
        if task.state and task.state.get("cluster"):
            raise InputError(
                "This model was fitted on a cluster and does not hold its labels. Fit on all of them."
            )

    def sentences(self, tasks: Mapping[Key, Task], anonymous: bool) -> list[str]:
        """Which options of these tasks, as they were, the update keeps, and which it replaces."""

        def spelt(options: Mapping[str, Any]) -> str:
            words = as_words(without(options, ["report"]))
            return shlex.join(redact_command(words) if anonymous else words)

        task, given = next(iter((chosen(tasks, self.wanted) or tasks).values())), self.given
        before = READING | FITTING | dict(task.options)
        new = [name for name in given if spelt({name: given[name]}) != spelt({name: before[name]})]
        kept = spelt(without(task.options, new))
        sentences = [f"Settings kept: {kept}."] * bool(kept)
        for name in new:
            now = spelt({name: given[name]}) or f"no --{name.replace('_', '-')}"
            sentences.append(f"Setting changed: {now} (it was {spelt({name: before[name]}) or 'not set'}).")
        unsaved = "This model was saved without its reading options and cut. Those given now are remembered."
        return sentences + [unsaved] * task.is_migrated


def _regrouped(tasks: Mapping[Key, Task], groups: Mapping[Any, Any] | None) -> dict[Key, Task]:
    """The tasks with these groups of workers in place of their own."""
    bare = [task.with_labels(replace(task.labels, worker_groups=None)).question for task in tasks.values()]
    return {one.key: replace(tasks[one.key], question=one) for one in grouped(bare, groups)}


def to_predict(
    tasks: Mapping[Key, Task], source: Any, given: Mapping[str, Any], same_question: bool
) -> dict[Key, Question]:
    """The new labels of those tasks that have any, under the names by which their models know the workers."""
    if fitting := [name for name in among(given, FITTING) if name not in OUTPUT]:
        raise InputError(f"{fitting[0]} is a setting of the fit. Give it to `update`, and then predict.")
    new: dict[Key, Question] = {}
    for group in _read_alike(tasks):
        found = _read_for(group, source, {**group[0].options, **given}, same_question)
        new |= among(found, [task.question.key for task in group])
    # A prediction is by the labels alone, whatever the kind.
    new = {key: without_gold(one) for key, one in new.items()}
    is_anonymous = next(iter(tasks.values())).options.get("anonymise")
    return _under_pseudonyms(list(tasks.values()), new, new, required=False) if is_anonymous else new


def _read_alike(tasks: Mapping[Key, Task]) -> list[list[Task]]:
    """The tasks, grouped by their reading options, so that a file is read once for each group."""
    groups: dict[str, list[Task]] = {}
    for task in tasks.values():
        groups.setdefault(shlex.join(as_words(among(task.options, READING))), []).append(task)
    return list(groups.values())


def _read_for(
    tasks: Sequence[Task], source: Any, options: Mapping[str, Any], same_question: bool
) -> dict[Key, Question]:
    """The questions in `source`, under the keys of the tasks that they continue. Any others keep their own."""
    questions = _read_workflow(tasks, source, options)
    found = {question.key: question for question in questions}
    if len(tasks) == len(found) == 1 and None in (tasks[0].question.key, questions[0].key):
        found = {tasks[0].question.key: questions[0]}
    if not (continued := [task for task in tasks if task.question.key in found]):
        raise InputError(
            f"The project has {'; '.join(_described(task.question) for task in tasks[:4])}, and the labels are of "
            f"{'; '.join(map(_described, questions[:4]))}. Check the file, and --task."
        )
    for task in continued:
        if not same_question:
            _refuse_another(task.question, found[task.question.key], options)
    return {key: replace(one, labels=replace(one.labels, task=key)) for key, one in found.items()}


def _read_workflow(tasks: Sequence[Task], source: Any, options: Mapping[str, Any]) -> list[Question]:
    """The questions of the tasks' own workflow, since a later export may have gained others."""
    workflow, held = options.get("workflow"), {task.question.workflow for task in tasks}
    if workflow is None and len(held) == 1:
        (workflow,) = held
    try:
        return read(source, {**options, "workflow": workflow}, tasks)
    except InputError as error:
        if workflow is None:
            raise
        # If the file is of another workflow, the refusal can then say which question it asks.
        with suppress(InputError):
            return read(source, {**options, "workflow": None}, tasks)
        raise error from None


def _refuse_another(old: Question, new: Question, options: Mapping[str, Any]) -> None:
    """Raise unless both are the same question, since an update cannot be undone."""
    wordings = {" ".join(one.wording.casefold().split()) for one in (old, new)} - {""}
    if len({old.workflow, new.workflow} - {None}) > 1 or len(wordings) > 1:
        raise InputError(
            f"The project has {_described(old)}, and the labels are of {_described(new)}. "
            "If that is the same question, reworded or copied, pass --same-question."
        )
    answers, known = new.labels.answers, _respelt(old.labels, options).answers
    if (
        old.kind == new.kind == "choice"
        and len(answers) > 1
        and (match(answers, known, ignore_case=True) < 0).all()
    ):
        raise InputError(
            f"The labels' answers ({listing(answers)}) have none in common with the model's ({listing(known)}). "
            "Check the file and --task, or rename reworded answers with --map."
        )


def _described(question: Question) -> str:
    workflow = "" if question.workflow is None else f" of workflow {question.workflow}"
    wording = f" ({listing([question.wording])})" if question.wording else ""
    return f"{'a question' if question.key is None else f'task {question.key}'}{workflow}{wording}"


def _with_labels(
    tasks: Sequence[Task], source: Any, given: Mapping[str, Any], same_question: bool
) -> dict[Key, Task]:
    """These tasks, which are all read alike, with the labels in `source`, and any tasks that are new."""
    before = dict(tasks[0].options)
    before |= among(given, [name for name in NAMING if before.get(name) == WITHHELD])
    options = {**before, **given}
    new = held = _read_for(tasks, source, options, same_question)
    old_filters = {name: before.get(name, READING[name]) for name in FILTERS}
    changed = {name for name, old in old_filters.items() if options.get(name, old) != old}
    if changed:
        # What the old filters took from this source must give way to what the new ones take.
        held = {}
        with collect_notices(quiet=True), suppress(InputError):
            held = _read_for(tasks, source, options | among(old_filters, changed), same_question=True)
    if before.get("anonymise"):
        new = _under_pseudonyms(tasks, new, held, required=True)
    updated = {key: Task(question, options) for key, question in new.items()}
    for task in tasks:
        key = task.question.key
        if key not in new:
            notify(f"The labels have no answers to task {key}, which keeps its own.")
            continue
        kept = replace(task.question, labels=_still_counting(task, held.get(key), changed))
        with collect_notices() as notices:
            question, update = _merged(kept, new[key], options, len(task.labels))
        labels = replace(question.labels, notices=(*question.labels.notices, *notices))
        updated[key] = replace(
            task, question=replace(question, labels=labels), update=update, is_migrated=False
        )
    return updated


def _still_counting(task: Task, reread: Question | None, changed: set[str]) -> Labels:
    """The task's labels that new ones do not replace. `reread` is the new file under the filters that `changed`."""
    old, filters = task.labels, changed - {"repeats"}
    if task.options.get("anonymise"):
        # The new labels repeat all the old.
        return old.take(np.zeros(len(old), np.bool_))
    if filters and reread is not None:
        old = without_rows_of(old, reread.labels)
    if task.question.kind == "choice":
        filters -= {"map"}  # See `_respelt`.
    if len(old) and filters:
        notify(
            f"{len(old):,} earlier labels are not in this file, so the changed options do not apply to them."
        )
    return old


def _merged(old: Question, new: Question, options: Mapping[str, Any], n_held: int) -> tuple[Question, Update]:
    rows_read = new.labels.rows_read
    if not len(old.labels):
        repeated = min(n_held, len(new.labels))
        left_out = {**new.labels.left_out, **({ALREADY_HELD: repeated} if repeated else {})}
        groups = merge_by_item(old.labels.worker_groups, new.labels.worker_groups)
        new = replace(new, labels=replace(new.labels, worker_groups=groups))
        return new, Update(len(new.labels) - repeated, left_out, n_held)
    if old.kind == "ticks" and new.kind == "survey":
        old = ticks_as_survey(old)
    if old.kind != new.kind:
        raise InputError(
            f"The project has {_described(old)} as {old.kind}, and these labels read as {new.kind}. "
            "Pass the reading options of the fit, such as --one-choice."
        )
    is_choice = old.kind == "choice"
    known = _respelt(old.labels, options) if is_choice else old.labels
    known, most = replace(known, repeats=new.labels.repeats), MAX_ANSWERS if is_choice else None
    # The summary says how many labels were held already.
    merged = merge_labels(known, new.labels, most, note_held=False)
    if is_choice and len(added := merged.answers[match(merged.answers, known.answers) < 0]):
        notify(f"The answer {listing(added)} is new. If it is an old one reworded, use --map.")
    retired = old.retired if new.retired is None else new.retired
    if old.retired is not None and new.retired is not None:
        retired = old.retired[~old.retired.isin(new.labels.items)].union(new.retired)
    question = replace(
        new,
        labels=merged,
        wording=new.wording or old.wording,
        workflow=new.workflow or old.workflow,
        form=_merged_form(old, new),
        retired=retired,
    )
    left_out = {reason: rows for reason, rows in merged.left_out.items() if reason != CORRECTED}
    return question, Update(rows_read - sum(left_out.values()), left_out, n_held)


def _merged_form(old: Question, new: Question) -> dict[str, Any]:
    """What the platform says of the task now. Its lists of subjects keep those that the new labels do not cover."""
    partial = pd.Index(old.form.get("partial", ()), dtype=object)
    kept = {
        "withdrawn": old.form.get("withdrawn", ()),
        "partial": partial[match(partial, new.labels.items) < 0],
    }
    form = {**old.form, **new.form}
    for name, own in kept.items():
        form.pop(name, None)
        if subjects := list(dict.fromkeys([*own, *new.form.get(name, ())])):
            form[name] = subjects
    return form


def _respelt(labels: Labels, options: Mapping[str, Any]) -> Labels:
    """Earlier labels under a `map` that came after them. An answer that it leads to has been mapped already."""
    renames = {str(old): new for old, new in (options.get("map") or {}).items() if new is not None}
    renames = {old: new for old, new in renames.items() if old not in map(str, renames.values())}
    if not labels.answers.astype(str).isin(renames).any():
        return labels
    return labels.relabelled(lambda answer: str(renames.get(str(answer), answer)))


def _under_pseudonyms(
    tasks: Sequence[Task], new: Mapping[Key, Question], held: Mapping[Key, Question], required: bool
) -> dict[Key, Question]:
    """The `new` questions under the names by which anonymous tasks know their workers, found from `held`.

    Where those cannot be found, all workers count as new or, if they are `required`, it is an error.
    """
    pairs = []
    for task in (task for task in tasks if task.question.key in held):
        newer = held[task.question.key]
        if (task.question.kind, newer.kind) == ("ticks", "survey"):  # Format 1 kept a survey as ticks.
            newer = survey_as_ticks(newer)
        pairs.append((task.labels, newer.labels))
    known = recognise(pairs) if pairs else None
    if known is None and required:
        raise InputError(f"{_UNLINKED}. Run `ibcc fit` on all the labels.")
    if known is None:
        notify(f"{_UNLINKED}, so all their workers count as new.")
    taken = max(
        int(task.labels.workers.str.extract(PREFIX + r"(\d+)")[0].astype(float).max()) for task in tasks
    )
    names = pseudonyms([question.labels for question in new.values()], known, taken)
    return {key: replace(question, labels=renamed(question.labels, names)) for key, question in new.items()}
