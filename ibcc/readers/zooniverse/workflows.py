"""The workflows export: each task in each version, and what leads to it."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from ibcc.data.spelling import tidy_ids
from ibcc.errors import listing
from ibcc.readers.json_text import JSON_ERRORS
from ibcc.readers.table import Table
from ibcc.readers.zooniverse.versions import Version, parse_version, span
from ibcc.readers.zooniverse.wording import are_alike, plain_text

_COLUMNS = ("workflow_id", "version", "minor_version", "tasks", "strings")


class TaskVersion(NamedTuple):
    """A task in one version."""

    type: str
    answers: list[str]
    spec: dict[str, Any]
    """The task as the workflow describes it, with its wording filled in."""
    is_first: bool


History = dict[Version, TaskVersion]
Links = dict[str, tuple[str, ...] | None]


def read_workflows(table: Table) -> dict[str, dict[str, History]]:
    """By workflow, the history of each task, oldest version first."""
    histories: dict[str, dict[str, History]] = {}
    columns = {name: table.require(name) for name in _COLUMNS}
    rows = table.read_text(columns | {"first": table.find("first_task") or columns["tasks"]}).fill_null("")
    rows = rows.with_columns(tidy_ids(rows[name]) for name in ("workflow_id", "version", "minor_version"))
    for workflow, major, minor, tasks, strings, first, line in rows.iter_rows():
        try:
            wording = msgspec.json.decode(strings, type=dict[str, Any])
            specs = _worded(msgspec.json.decode(tasks, type=dict[str, dict[str, Any]]), wording)
            designs = {
                task: TaskVersion(spec.get("type", ""), _answers_of(spec), spec, task == first)
                for task, spec in specs.items()
            }
        except JSON_ERRORS:
            table.faults.add(f"{table.unit} {line}", "its tasks or strings are not a workflow's JSON")
            continue
        for task, design in designs.items():
            history = histories.setdefault(workflow, {}).setdefault(task, {})
            history[parse_version(f"{major}.{minor}")] = design
    return {
        workflow: {task: dict(sorted(history.items())) for task, history in tasks.items()}
        for workflow, tasks in histories.items()
    }


def _worded(part: Any, wording: Mapping[str, Any]) -> Any:
    """Put each text in place of the dotted path that stands for it."""
    if isinstance(part, dict):
        return {key: _worded(value, wording) for key, value in part.items()}
    if isinstance(part, list):
        return [_worded(value, wording) for value in part]
    text = wording.get(part) if isinstance(part, str) else None
    return text if text and isinstance(text, str) else part


class _Answer(msgspec.Struct):
    label: str = ""


class _Menu(msgspec.Struct):
    options: dict[str, list[_Answer]] = {}


def _answers_of(spec: dict[str, Any]) -> list[str]:
    """The answers that an index may stand for."""
    listed = msgspec.convert(spec.get("answers") or spec.get("options") or [], list[_Answer | str])
    if len(menus := msgspec.convert(spec.get("selects") or [], list[_Menu])) == 1:
        listed = [*menus[0].options.get("*", [])]
    return [" ".join((one if isinstance(one, str) else one.label).split()) for one in listed]


def links(designs: Mapping[str, TaskVersion]) -> dict[str, Links]:
    """For each task, those that lead straight to it, each with the answers that do or None for any.

    A link back to an earlier task is a loop, and is left out. So is a task that cannot be reached from the
    first: the newer front end orders tasks by steps, which are not exported.
    """

    def onward(task: str) -> Iterator[tuple[str, str | None, Any]]:
        """The question that is answered last in this task, each of its answers, and where that leads."""
        spec = designs[task].spec
        if designs[task].type == "single":
            for text, answer in zip(designs[task].answers, spec.get("answers", ()), strict=False):
                yield task, text, answer.get("next")
        else:
            yield next(iter(spec.get("tasks") or ()), task), None, spec.get("next")

    found: dict[str, dict[str, list[str | None]]] = {task: {} for task in designs if designs[task].is_first}

    def follow(task: str, path: set[str]) -> None:
        for parent, answer, after in onward(task):
            if after in designs and after not in path:
                is_new = after not in found
                found.setdefault(after, {}).setdefault(parent, []).append(answer)
                if is_new:
                    follow(after, path | {after})

    for first in list(found):
        follow(first, {first})
    if any(after and after not in designs for task in found for *_, after in onward(task)):
        return {}  # It names a step, so the other links may be stale.
    for task in list(found):
        found |= dict.fromkeys(designs[task].spec.get("tasks") or (), found[task])
    return {
        task: {
            parent: None if None in answers else tuple(map(str, answers))
            for parent, answers in parents.items()
        }
        for task, parents in found.items()
    }


def survey_form(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A survey's choices and follow-ups, in order, as dicts from id to wording."""

    def in_order(parent: Mapping[str, Any], name: str) -> dict[str, Any]:
        parts = parent.get(name) or {}
        return {key: parts[key] for key in (*parent.get(f"{name}Order", ()), *parts) if key in parts}

    def wording(parts: Mapping[str, Any]) -> dict[str, str]:
        return {key: plain_text(str(part.get("label") or key)) for key, part in parts.items()}

    questions = in_order(spec, "questions")
    follow_ups = {
        key: {"wording": text, "answers": wording(in_order(questions[key], "answers"))}
        for key, text in wording(questions).items()
    }
    choices = wording(in_order(spec, "choices"))
    return {"options": list(choices), "wording": choices, "follow_ups": follow_ups}


def newest_wording(history: History) -> dict[Version, dict[str, str]]:
    """For each version, what its answers are called in the newest.

    An answer is followed by its text wherever that survives, so reordering merges nothing. Otherwise it is
    followed by its place, as long as the structure is unchanged or the new text resembles the old.
    """
    versions = list(history)[::-1]
    names = {versions[0]: {text: text for text in history[versions[0]].answers}}
    for later, earlier in itertools.pairwise(versions):
        old, new = history[earlier].answers, history[later].answers
        same_structure = earlier[0] == later[0] and len(old) == len(new)
        heirs = {
            text: heir
            for text, heir in zip(old, new, strict=False)
            if text not in new and heir not in old and (same_structure or are_alike(text, heir))
        }
        names[earlier] = {text: names[later].get(heirs.get(text, text), text) for text in old}
    return names


def describe_workflows(table: Table) -> list[str]:
    """Lines that describe a workflows export: each task in its newest version."""
    lines = []
    for workflow, tasks in read_workflows(table).items():
        for task, history in tasks.items():
            newest = history[max(history)]
            line = f"Workflow {workflow}, versions {span(history)}, task {task} ({newest.type})"
            answers = listing(list(map(plain_text, newest.answers)), 30)
            lines.append(f"{line}: {answers}" if answers else line)
    return [*lines, "It holds no labels. Pass it with --workflows beside the classification export."]
