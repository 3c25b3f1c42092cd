"""How new labels and gold meet the tasks that a project holds, so that nothing is lost, doubled or mixed up."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.data.merging import ALREADY_HELD, CORRECTED, merge_by_item, merge_labels, without_rows_of
from ibcc.data.problem import as_list
from ibcc.data.question import Question
from ibcc.data.ticks import options_of
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.kinds.base import Update, model_of
from ibcc.project.anonymise import NAMING, PREFIX, pseudonyms, recognise, redact, redact_command, renamed
from ibcc.project.task import (
    COUNTED,
    FITTING,
    READING,
    WITHHELD,
    Key,
    Task,
    among,
    anonymised,
    as_words,
    checked,
)
from ibcc.readers.marks import mark_columns
from ibcc.readers.options import FOR_GOLD, NoExperts, texts
from ibcc.readers.reading import read_gold_table, read_project, read_table

# The options that decide which rows count, and as what. The others say where a file keeps them.
FILTERS = (
    *("since", "until", "live_only", "before_retirement", "logged_out", "versions"),
    *("experts", "gold_rows", "missing", "map", "keep_case", "one_choice", "repeats"),
)
_UNLINKED = (
    "The project was fitted with --anonymise, so its workers can be recognised only in labels that repeat "
    "all the earlier ones, as the next full export does. These do not"
)


def paths_in(*sources: Any) -> list[Path]:
    """The files among these sources, each of which may be a list."""
    flat = [one for source in sources for one in (source if isinstance(source, list | tuple) else [source])]
    return [Path(one).expanduser() for one in flat if isinstance(one, str | os.PathLike)]


def named_tasks(option: Any) -> list[str]:
    """The tasks that a `task` option names. Naming none takes all."""
    return [name for name in texts(option) if name != "all"]


def chosen(tasks: Mapping[Key, Task], wanted: Sequence[str]) -> dict[Key, Task]:
    """The tasks that are `wanted`, or are fields of one that is."""
    starts = tuple(f"{name}.".casefold() for name in wanted) or ""
    return {key: task for key, task in tasks.items() if f"{key}.".casefold().startswith(starts)}


def workers_of(questions: Iterable[Question]) -> pd.Index:
    """All who answered any of these questions."""
    first, *others = (question.labels.workers for question in questions)
    return first.append(others).unique()


def updated(
    tasks: Mapping[Key, Task],
    labels: Any,
    gold: Any,
    given: Mapping[str, Any],
    wanted: Sequence[str],
    same_question: bool,
) -> dict[Key, Task]:
    """All the tasks, ready to be fitted, of which those `wanted` have taken the labels, gold and `given` options."""
    first = next(iter(tasks.values()))
    if labels is None and gold is None and not given:
        raise InputError("There is nothing to add. Give new labels, --gold, or both.")
    if labels is None and (
        idle := [
            name for name in among(given, READING) if name not in ("task", *FOR_GOLD * (gold is not None))
        ]
    ):
        raise InputError(f"--{idle[0].replace('_', '-')} changes how labels are read. Give the labels too.")
    if first.options.get("anonymise") and not given.get("anonymise", True):
        raise InputError(
            "The project is anonymous, and cannot get its names back. Run `ibcc fit` on the labels."
        )
    if first.state and first.state.get("cluster"):
        raise InputError(
            "This model was fitted on a cluster and does not hold its labels. Fit on all of them."
        )
    if "groups" in given:
        bare = [
            replace(task.question, labels=replace(task.labels, worker_groups=None)) for task in tasks.values()
        ]
        regrouped = _grouped(bare, given["groups"] if labels is None else None)
        tasks = {one.key: replace(tasks[one.key], question=one) for one in regrouped}
    changed = chosen(tasks, wanted)
    for group in [] if labels is None else _read_alike(changed or tasks):
        found, own = _with_labels(group, labels, given, same_question), [task.question.key for task in group]
        changed |= chosen(
            {key: task for key, task in found.items() if key in own or key not in tasks}, wanted
        )
    if not changed:
        raise InputError(f"There is no task {listing(wanted)}. The tasks are {listing(tasks)}.")
    changed = {
        key: replace(task, options=checked({**task.options, **given})) for key, task in changed.items()
    }
    if gold is None:
        changed = {key: task.with_declared(given.get("gold_sample")) for key, task in changed.items()}
    else:
        changed |= with_gold(gold, changed)
    every = {key: replace(task, state=None) for key, task in {**tasks, **changed}.items()}
    return anonymised(every) if given.get("anonymise") and not first.options.get("anonymise") else every


def to_predict(
    tasks: Mapping[Key, Task], source: Any, given: Mapping[str, Any], same_question: bool
) -> dict[Key, Question]:
    """The new labels of those tasks that have any, under the names by which their models know the workers."""
    new: dict[Key, Question] = {}
    for group in _read_alike(tasks):
        found = _read_for(group, source, {**group[0].options, **given}, same_question)
        new |= among(found, [task.question.key for task in group])
    is_anonymous = next(iter(tasks.values())).options.get("anonymise")
    return _under_pseudonyms(list(tasks.values()), new, new, required=False) if is_anonymous else new


def changes(task: Task, given: Mapping[str, Any], anonymous: bool) -> list[str]:
    """Sentences on the options that an update of this task kept, and on those that it replaced."""

    def spelt(options: Mapping[str, Any]) -> str:
        words = as_words({name: value for name, value in options.items() if name != "report"})
        return shlex.join(redact_command(words) if anonymous else words)

    before = READING | FITTING | dict(task.options)
    new = [name for name in given if spelt({name: given[name]}) != spelt({name: before[name]})]
    kept = spelt(among(task.options, [name for name in task.options if name not in new]))
    sentences = [f"Settings kept: {kept}."] * bool(kept)
    for name in new:
        now = spelt({name: given[name]}) or f"no --{name.replace('_', '-')}"
        sentences.append(f"Setting changed: {now} (it was {spelt({name: before[name]}) or 'not set'}).")
    unsaved = "This model was saved without its reading options and cut. Those given now are remembered."
    return sentences + [unsaved] * task.is_migrated


def _read_alike(tasks: Mapping[Key, Task]) -> list[list[Task]]:
    """The tasks, grouped by their reading options, so that a file is read once for each group."""
    groups: dict[str, list[Task]] = {}
    for task in tasks.values():
        groups.setdefault(shlex.join(as_words(among(task.options, READING))), []).append(task)
    return list(groups.values())


def read(source: Any, options: Mapping[str, Any], held: Sequence[Task] = ()) -> list[Question]:
    """Each task's question. Under `anonymise` no notice names a worker, though the labels still do."""
    if models := [path for path in paths_in(source) if path.suffix == ".ibcc"]:
        raise InputError(
            f"{models[0]} is a saved model, where labels were expected. See --help for the order."
        )
    if withheld := [name for name, value in options.items() if isinstance(value, str) and value == WITHHELD]:
        raise InputError(f"An anonymous project does not keep the names in --{withheld[0]}. Give them again.")
    if options.get("by") is not None:
        options = {
            **options,
            "item_fields": list(dict.fromkeys([*texts(options.get("item_fields")), options["by"]])),
        }
    reading = among(options, READING)
    with collect_notices(quiet=bool(options.get("anonymise"))) as notices:
        try:
            questions = [Question(source)] if isinstance(source, Labels) else read_project(source, **reading)
        except NoExperts:
            # The experts of the fit need not take part in every batch.
            if not any(texts(task.options.get("experts")) == texts(options["experts"]) for task in held):
                raise
            questions = read_project(source, **reading | {"experts": None})
    questions = _grouped(questions, options.get("groups"), [task.question for task in held])
    if not options.get("anonymise") or not notices:
        return questions
    names = {
        *texts(options.get("experts")),
        *texts(options.get("raters")),
        *workers_of(questions).astype(str),
    }
    redacted = {message: redact(message, names, questions[0].labels.sources) for message in notices}
    for message in redacted.values():
        notify(message)
    return [
        replace(
            one,
            labels=replace(
                one.labels, notices=tuple(redacted.get(each, each) for each in one.labels.notices)
            ),
        )
        for one in questions
    ]


def _grouped(
    questions: list[Question], groups: Mapping[Any, Any] | None, held: Sequence[Question] = ()
) -> list[Question]:
    """The questions with these groups of workers. A member need only occur in one of them, or in one that is `held`."""
    if not groups:
        return questions
    workers = workers_of([*questions, *held])
    members = pd.Series({name: as_list(own) for name, own in groups.items()}).explode().dropna()
    code = match(members.tolist(), workers)
    if (code < 0).any():
        raise InputError(
            f"The group names {listing(members[code < 0])}, but the workers are {listing(workers)}."
        )
    declared = pd.Series(members.index.astype(str), workers[code])
    if declared.index.has_duplicates:
        raise InputError(
            f"{listing(declared.index[declared.index.duplicated()])} is named twice in the groups."
        )
    return [
        replace(
            one, labels=replace(one.labels, worker_groups=merge_by_item(one.labels.worker_groups, declared))
        )
        for one in questions
    ]


def _read_for(
    tasks: Sequence[Task], source: Any, options: Mapping[str, Any], same_question: bool
) -> dict[Key, Question]:
    """The questions in `source`, under the keys of the tasks that they continue. Any others keep their own."""
    workflows = {task.question.workflow for task in tasks}
    attempts = [options, {**options, "workflow": None}]
    if options.get("workflow") is None:
        # A later export may have gained other workflows.
        attempts = (
            [{**options, "workflow": next(iter(workflows))}, options] if len(workflows) == 1 else [options]
        )
    try:
        questions = read(source, attempts[0], tasks)
    except InputError as error:
        if attempts[0].get("workflow") is None:
            raise
        # If the file is of another workflow, the refusal can then say which question it asks.
        try:
            questions = read(source, attempts[1], tasks)
        except InputError:
            raise error from None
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
    if filters := [
        name for name in FILTERS if options.get(name, READING[name]) != before.get(name, READING[name])
    ]:
        # What the old filters took from this source must give way to what the new ones take.
        held, reverted = {}, {name: before.get(name, READING[name]) for name in filters}
        with collect_notices(quiet=True), suppress(InputError):
            held = _read_for(tasks, source, options | reverted, same_question=True)
    if before.get("anonymise"):
        new = _under_pseudonyms(tasks, new, held, required=True)
    updated = {key: Task(question, options) for key, question in new.items()}
    for task in tasks:
        key, old = task.question.key, task.labels
        if key not in new:
            notify(f"The labels have no answers to task {key}, which keeps its own.")
            continue
        if before.get("anonymise"):
            # The new labels repeat all the old.
            old = old.take(old.item < 0)
        elif set(filters) - {"repeats"} and key in held:
            old = without_rows_of(old, held[key].labels)
        if len(old) and set(filters) - {"repeats", *["map"] * (task.question.kind == "choice")}:
            notify(
                f"{len(old):,} earlier labels are not in this file, so the changed options do not apply to them."
            )
        with collect_notices() as notices:
            question, update = _merged(
                replace(task.question, labels=old), new[key], options, len(task.labels)
            )
        labels = replace(question.labels, notices=(*question.labels.notices, *notices))
        updated[key] = replace(
            task, question=replace(question, labels=labels), update=update, is_migrated=False
        )
    return updated


def _merged(old: Question, new: Question, options: Mapping[str, Any], n_held: int) -> tuple[Question, Update]:
    rows_read = new.labels.rows_read
    if not len(old.labels):
        repeated = min(n_held, len(new.labels))
        left_out = {**new.labels.left_out, **({ALREADY_HELD: repeated} if repeated else {})}
        groups = merge_by_item(old.labels.worker_groups, new.labels.worker_groups)
        new = replace(new, labels=replace(new.labels, worker_groups=groups))
        return new, Update(len(new.labels) - repeated, left_out, n_held)
    if old.kind == "ticks" and new.kind == "survey":
        old = model_of("survey").from_ticks(old)  # type: ignore[attr-defined]
    if old.kind != new.kind:
        raise InputError(
            f"The project has {_described(old)} as {old.kind}, and these labels read as {new.kind}. "
            "Pass the reading options of the fit, such as --one-choice."
        )
    is_choice = old.kind == "choice"
    known = _respelt(old.labels, options) if is_choice else old.labels
    merged = merge_labels(
        replace(known, repeats=new.labels.repeats), new.labels, MAX_ANSWERS if is_choice else None
    )
    if is_choice and len(added := merged.answers[match(merged.answers, known.answers) < 0]):
        notify(f"The answer {listing(added)} is new. If it is an old one reworded, use --map.")
    withdrawn = list(dict.fromkeys([*old.form.get("withdrawn", ()), *new.form.get("withdrawn", ())]))
    retired = old.retired if new.retired is None else new.retired
    if old.retired is not None and new.retired is not None:
        retired = old.retired[~old.retired.isin(new.labels.items)].union(new.retired)
    question = replace(
        new,
        labels=merged,
        wording=new.wording or old.wording,
        workflow=new.workflow or old.workflow,
        form={**old.form, **new.form} | ({"withdrawn": withdrawn} if withdrawn else {}),
        retired=retired,
    )
    left_out = {reason: rows for reason, rows in merged.left_out.items() if reason != CORRECTED}
    return question, Update(rows_read - sum(left_out.values()), left_out, n_held)


def _respelt(labels: Labels, options: Mapping[str, Any]) -> Labels:
    """Earlier labels under a `map` that came after them. An answer that it leads to has been mapped already."""
    renames = {str(old): new for old, new in (options.get("map") or {}).items() if new is not None}
    renames = {old: new for old, new in renames.items() if old not in map(str, renames.values())}
    if not labels.answers.astype(str).isin(renames).any():
        return labels
    codes, answers = encode([str(renames.get(text, text)) for text in labels.answers.astype(str)])
    gold = None if labels.gold is None else labels.gold.astype(str).replace(renames)
    return replace(labels, answer=codes[labels.answer], answers=answers, gold=gold)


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
            newer = model_of("survey").to_ticks(newer)  # type: ignore[attr-defined]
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


def with_gold(source: Any, tasks: Mapping[Key, Task]) -> dict[Key, Task]:
    """The tasks that the gold in `source` is for, each with its part.

    With several tasks, it says which in a `task` column or by a column for each, or its answers leave no doubt.
    """
    parts: dict[Key, Any] = dict.fromkeys(tasks, source)
    options = next(iter(tasks.values())).options
    if len(tasks) > 1:
        parts = _split(source, tasks) or {_sole_task(source, tasks, options): source}
    name = next((path.name for path in paths_in(source)), "gold")
    found = {}
    for key, part in parts.items():
        kind, reading = tasks[key].question.kind, among(options, FOR_GOLD)
        with collect_notices() as notices:
            if kind not in COUNTED:
                part = model_of(kind).read_gold(part, **reading)
            elif paths_in(part):
                part = read_gold_table(part, **reading)
        labels, noted = tasks[key].labels, (redact(each, (), paths_in(source)) for each in notices)
        task = tasks[key].with_labels(replace(labels, notices=(*labels.notices, *noted)))
        found[key] = task.with_gold(part, name)
    return found


def _split(source: Any, tasks: Mapping[Key, Task]) -> dict[Key, Any]:
    if isinstance(source, pd.Series | Mapping):
        return {}
    table = read_table(source)
    drawn = [key for key, task in tasks.items() if task.question.kind == "marks"]
    if "task" in table.columns:
        parts: dict[Key, Any] = {
            str(key): rows.drop("task") for (key,), rows in table.drop_nulls("task").group_by("task")
        }
        if unknown := parts.keys() - tasks.keys():
            raise InputError(
                f"The gold is for {listing(sorted(unknown))}, and the tasks are {listing(tasks)}."
            )
    elif len(drawn) == 1 and (mark_columns(table.columns) or "count" in table.columns):
        parts = {drawn[0]: table}
    else:
        named = [key for key in table.columns[1:] if key in tasks]
        parts = {key: table.select(item=pl.first(), truth=key) for key in named}
    return {key: rows for key, rows in parts.items() if "truth" not in rows.columns or rows["truth"].count()}


def _sole_task(source: Any, tasks: Mapping[Key, Task], options: Mapping[str, Any]) -> Key:
    with collect_notices(quiet=True):
        said = model_of("ticks").read_gold(source, **among(options, FOR_GOLD))
    offered = {key: task.labels.answers for key, task in tasks.items() if task.question.kind == "choice"}
    offered |= {
        key: pd.Index(options_of(task.labels)) for key, task in tasks.items() if task.question.kind == "ticks"
    }
    fitting = [key for key, answers in offered.items() if (match(said, answers, ignore_case=True) >= 0).all()]
    if len(fitting) != 1:
        raise InputError(
            f"The gold does not say which of the tasks {listing(fitting or tasks)} it is for. "
            "Give it a `task` column, or choose one with --task."
        )
    notify(f"The gold is taken to be for task {fitting[0]}, the only one that has its answers.")
    return fitting[0]
