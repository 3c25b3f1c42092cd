"""Classification exports as questions: one for each task of each workflow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from ibcc.data.sightings import sightings_label
from ibcc.data.ticks import options_in
from ibcc.errors import InputError, listing, notify
from ibcc.readers.containers import open_table
from ibcc.readers.options import Options, texts
from ibcc.readers.questions import MAJOR, WITH_OPTIONS, Answers, Dump, LazyQuestion
from ibcc.readers.table import LINE, Table
from ibcc.readers.zooniverse.annotations import IN_ROW, Entry
from ibcc.readers.zooniverse.classifications import Classifications
from ibcc.readers.zooniverse.known import known_answers, known_positions
from ibcc.readers.zooniverse.subjects import natural
from ibcc.readers.zooniverse.tasks import WRONG_SHAPE, ExportTask, Outcome, Use, attach_shortcuts
from ibcc.readers.zooniverse.versions import parse_version, show, version_used
from ibcc.readers.zooniverse.workflows import History, Links, links, read_workflows

_PLACE = ("version", "pattern", "file", LINE)
_FOUND = {
    **{"text": "text", "typed": "text", "number": "a bare index or number", "indexes": "a list of indexes"},
    **{"menu": "a menu", "list": "a list", "empty": "an empty list", "survey": "a survey's choices"},
    "marks": "a drawing that cannot be read",
}


def read_exports(tables: Sequence[Table], options: Options) -> Dump:
    """Read one or more exports as one. Rows that they share count once."""
    histories = {}
    if options.workflows is not None:
        histories = read_workflows(
            open_table(options.workflows, Options(skip_bad_rows=options.skip_bad_rows))
        )
    export = Classifications(tables, options)
    tasks = _tasks(export, histories)
    if options.workflows is not None and not histories.keys() & tasks.keys():
        raise InputError(f"{options.workflows} does not describe workflow {listing(list(tasks))}.")
    questions = [
        question
        for workflow in sorted(tasks, key=natural)
        for question in _questions(export, workflow, tasks[workflow], histories.get(workflow, {}))
    ]
    return Dump("Zooniverse classification export", questions, export.versions, export.field_names)


def _tasks(
    export: Classifications, histories: dict[str, dict[str, History]]
) -> dict[str, dict[str, ExportTask]]:
    """By workflow and key, each task that someone was shown."""
    has_indexes = any(table.find("workflow_version") is None for table in export.tables)
    counts = export.kept.rows.lazy().group_by("workflow", "version", "pattern").len()
    uses = counts.collect(engine="streaming").cast({"version": pl.String}).sort("pattern", "version")
    versions = {text: parse_version(text) for text in uses["version"].unique()}
    tasks: dict[str, dict[str, ExportTask]] = defaultdict(dict)
    for workflow, version, pattern, n_rows in uses.iter_rows():
        by_task: dict[str, list[Entry]] = {}
        for entry in export.patterns.entries[pattern]:
            by_task.setdefault(entry.task, []).append(entry)
        for key, entries in by_task.items():
            if key not in tasks[workflow]:
                tasks[workflow][key] = ExportTask(key, histories.get(workflow, {}).get(key, {}), has_indexes)
            tasks[workflow][key].uses.append(Use(versions[version], pattern, entries, n_rows))
    return tasks


def _questions(
    export: Classifications, workflow: str, tasks: dict[str, ExportTask], histories: dict[str, History]
) -> Iterator[LazyQuestion]:
    """A question for each task of one workflow."""
    attach_shortcuts(tasks, export.patterns.entries)
    asked_after = _links(tasks, histories, export.options) if histories else {}
    retired, retirement = export.retired(workflow), export.retirement(workflow)
    for key in sorted(tasks, key=lambda key: list(map(natural, key.split(".")))):
        task, given = tasks[key], tasks[key].answers
        if not given and f"{key}.1" in tasks:
            continue  # Its menus are the questions.
        load = partial(_load, export, workflow, task)
        names_species = task.kind == "survey" and any(value for _, value in given)
        yield LazyQuestion(
            load,
            key,
            kind=task.kind,
            prompt=task.prompt,
            workflow=workflow,
            n_answered=given.total(),
            is_varied=len(given) + bool(task.shortcuts) > 1 or names_species,
            load_whole=partial(load, whole=True) if task.kind in ("survey", "drawing") else None,
            asked_after=asked_after.get(key),
            form=task.form(export.options) | retirement,
            retired=retired,
        )


def _links(tasks: dict[str, ExportTask], histories: dict[str, History], options: Options) -> dict[str, Links]:
    """What leads to each task in the newest version that was answered, in the words of the labels."""
    stored = {version: None for history in histories.values() for version in history}
    newest = version_used(sorted(stored), max(use.version for task in tasks.values() for use in task.uses))
    designs = {key: history[newest] for key, history in histories.items() if newest in history}
    found = links(designs)
    found |= {
        one.spec["unlinkedTask"]: found[key]
        for key, one in designs.items()
        if key in found and one.spec.get("unlinkedTask")
    }
    # Each menu of a dropdown is a question.
    found |= {key: found[parent] for key in tasks if (parent := key.partition(".")[0]) in found}
    return {
        key: {
            parent: answers and tuple(tasks[parent].as_labels(answers, options))
            for parent, answers in parents.items()
        }
        for key, parents in found.items()
        if all(parent in tasks and tasks[parent].design is designs.get(parent) for parent in parents)
    }


def _load(export: Classifications, workflow: str, task: ExportTask, whole: bool = False) -> Answers:
    """A task's rows. A survey's label is its choices and a drawing's its count, unless they come `whole`."""
    options, is_drawn = export.options, whole and task.kind == "drawing"
    if task.kind == "other":
        raise InputError(f"Task {task.key} has no answers of a kind that can be read as labels.")
    if task.kind == "drawing" and not (whole or options.free_text):
        notify(f"Task {task.key} is a drawing, so each label is a count of marks.")
    outcomes, names = (task.whole_outcomes if whole else task.outcomes)(options)
    answers = export.of_workflow(workflow)
    answers.rows = _with_outcomes(answers.rows, task, outcomes, whole)
    _leave_out_unlabelled(export, answers, task, outcomes)
    answers.details = _details(export, task)

    subjects = export.pictured if is_drawn else export.subjects
    fields = subjects.table(export.item_field).filter(workflow=workflow)
    answers.item_fields = subjects.item_fields(fields, texts(options.item_fields))
    if is_drawn:
        known = known_positions(subjects, fields, options)
    else:
        known = known_answers(subjects, fields, task, names, options)
    if known is not None:
        if whole and not is_drawn:
            sets = {label: sightings_label(options_in(label)) for label in known.drop_nulls().unique()}
            known = known.replace(sets)
        answers.gold = fields.select("item", label=known).drop_nulls().unique()
    return answers


def _with_outcomes(
    rows: pl.DataFrame, task: ExportTask, outcomes: list[Outcome], whole: bool
) -> pl.DataFrame:
    """The columns of `Answers`, with each row's `label` or the `reason` why it has none, and its `_PLACE`."""
    lookup = [
        (
            show(use.version),
            use.pattern,
            one.label,
            one.reason,
            task.shortcuts.get(use.pattern),
            use.version[0],
        )
        for use, one in zip(task.uses, outcomes, strict=True)
    ]
    label = pl.Categorical if whole and task.kind == "survey" else pl.String  # Sightings are long, and recur.
    schema: dict[str, Any] = {"version": pl.Categorical, "pattern": pl.UInt32, "label": label}
    schema |= {"reason": pl.Categorical, "instead": pl.Categorical, MAJOR: pl.Int32}
    table = pl.DataFrame(lookup, schema, orient="row")
    if task.kind not in WITH_OPTIONS or table[MAJOR].n_unique() == 1:
        table = table.drop(MAJOR)
    labelled = rows.select("item", "worker", "time", "row_key", "account", "is_gold", *_PLACE)
    labelled = labelled.join(table, ["version", "pattern"], "left", maintain_order="left")
    if whole and task.kind == "drawing" and (column := f"marks {task.key}") in rows.columns:
        marks = task.worded_marks(rows[column], rows["version"])
        return labelled.with_columns(label=pl.when(label=IN_ROW).then(marks).otherwise("label"))
    return labelled


def _leave_out_unlabelled(
    export: Classifications, answers: Answers, task: ExportTask, outcomes: list[Outcome]
) -> None:
    reasons = {outcome.reason for outcome in outcomes if outcome.reason}
    if WRONG_SHAPE in reasons:
        is_bad = pl.col("reason") == WRONG_SHAPE
        first = answers.rows.filter(is_bad)["pattern"][0]
        shape = next(use for use in task.uses if use.pattern == first).entries[0].shape
        found = _FOUND.get(shape, "something else")
        fault = f"task {task.key} is of the kind {task.kind!r}, but this answer is {found}"
        export.reject(answers, is_bad, fault, WRONG_SHAPE)
    answers.leave_out("never reached", pl.col("label").is_null() & pl.col("reason").is_null())
    for reason in sorted(reasons):
        answers.leave_out(reason, pl.col("reason") == reason)
    answers.rows = answers.rows.drop("reason", *_PLACE)
    if not answers.rows["time"].count():
        answers.rows = answers.rows.drop("time")


def _details(export: Classifications, task: ExportTask) -> dict[str, Any]:
    by_name = export.options.worker == "user_name" or not export.tables[0].find("user_id")
    worker = "user_name" if by_name else "user_id"
    columns = {"item": export.item_field or "subject_ids", "worker": worker, "label": f"task {task.key}"}
    return {"columns": columns, "worker_names": None if by_name else export.worker_names}
