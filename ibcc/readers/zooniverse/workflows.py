"""A workflow's versions: their numbers, the workflows export, and wording from one version to the next."""

import html
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import msgspec

from ibcc.data.sightings import without_vowels
from ibcc.data.spelling import fold
from ibcc.errors import InputError, listing, notify
from ibcc.readers.json_text import JSON_ERRORS
from ibcc.readers.options import flag, texts
from ibcc.readers.table import Table

Version = tuple[int, int]
"""Major and minor. As pairs of integers, 12.9 comes before 12.10."""
NO_VERSION = (-1, -1)

_COLUMNS = ("workflow_id", "version", "minor_version", "tasks", "strings")
_END = r"(?:(\d{1,9})(?:\.(\d{1,9}))?)?"
_RANGE = re.compile(rf"{_END}\s*(-|\.\.|:)?\s*{_END}")
_ADDRESS = r"\((?:[^()]|\([^()]*\))*\)"
_IMAGE = re.compile(rf"!\[([^\[\]]*)\]{_ADDRESS}")
_LINK = re.compile(rf"\[([^\[\]]*)\]{_ADDRESS}")
_TAG = re.compile(r"</?(?:a|b|br|center|div|em|font|h\d|i|img|p|small|span|strong|sub|sup|u)\b[^<>]*>")
_EMPHASIS = re.compile(r"(?<!\w)(\*{1,3}|_{1,3}|`|~~)(?=[^\s*_])(.+?)(?<=[^\s*_])\1(?!\w)|\*\*(\w+)\*\*")
_HEADING = re.compile(r"^#{1,6} +")
_LONGEST_MARKDOWN = 2000
_MOST_COMPARED = 200
# An answer's absence from some versions counts as evidence once this many uses were to be expected there.
_EXPECTED_USES = 8


def parse_version(text: str | None) -> Version:
    """The pair in a cell, or `NO_VERSION`."""
    found = re.fullmatch(r"(\d{1,9})(?:[.,](\d{1,9}))?", text or "")
    return (int(found[1]), int(found[2] or 0)) if found else NO_VERSION


def show(version: Version) -> str:
    """A version as the export spells it."""
    return "unknown" if version == NO_VERSION else f"{version[0]}.{version[1]}"


def span(versions: Collection[Version]) -> str:
    """The range that covers these versions."""
    return "-".join(dict.fromkeys([show(min(versions)), show(max(versions))]))


def version_test(wanted: Any) -> Callable[[Version], bool]:
    """Whether a version is among "12" (any 12.x), "12.3", "12.3-14", "12-", "-14", or several with commas."""
    if any(isinstance(one, float) for one in (wanted if isinstance(wanted, list | tuple) else [wanted])):
        raise InputError(
            f"Give versions as text, such as '{wanted}': as numbers, 12.1 and 12.10 are the same."
        )
    ranges = []
    for words in ",".join(texts(wanted)).split(","):
        found = _RANGE.fullmatch(words.strip())
        if not found or not (found[1] or found[4]) or (found[4] and not found[3]):
            raise InputError(f"{flag('versions')} takes 12, 12.3, 12.3-14.1, 12- or -14, but got {words!r}.")
        major, minor = (found[4], found[5]) if found[3] else (found[1], found[2])
        lowest = (int(found[1] or 0), int(found[2] or 0))
        ranges.append((lowest, (float(major or math.inf), float(minor or math.inf))))
    return lambda version: any(lowest <= version <= highest for lowest, highest in ranges)


def with_lost_zeros(versions: Collection[Version]) -> dict[Version, Version]:
    """Mend one workflow's versions that were saved as decimals, where 83.70 became 83.7.

    The minor number is never reset, so one that falls below an earlier major version's has lost zeros.
    """
    if any(minor and minor % 10 == 0 for _, minor in versions):
        return {}
    mended: dict[Version, Version] = {}
    floor = 0
    for major in sorted({major for major, _ in versions}):
        minors = {minor: minor for other, minor in versions if other == major}
        for minor in minors:
            while 0 < minors[minor] < floor:
                minors[minor] *= 10
        mended |= {(major, old): (major, new) for old, new in minors.items() if new != old}
        floor = max(floor, *minors.values())
    return mended


class TaskVersion(NamedTuple):
    """A task in one version."""

    type: str
    answers: list[str]
    spec: dict[str, Any]
    """The task as the workflow describes it, with its wording filled in."""
    is_first: bool


History = dict[Version, TaskVersion]
Links = dict[str, tuple[str, ...] | None]


def read_workflows(table: Table) -> dict[tuple[str, str], History]:
    """The history of each (workflow, task), oldest version first."""
    histories: dict[tuple[str, str], History] = defaultdict(dict)
    columns = {name: table.require(name) for name in _COLUMNS}
    rows = table.read_text(columns | {"first": table.find("first_task") or columns["tasks"]}).fill_null("")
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
            histories[workflow, task][parse_version(f"{major}.{minor}")] = design
    return {key: dict(sorted(history.items())) for key, history in histories.items()}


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


def version_used(history: Collection[Version], version: Version) -> Version:
    """The stored version whose wording an export gives to a row: its own, or the next, or the newest."""
    return next((stored for stored in history if stored >= version), max(history))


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
    for (workflow, task), history in read_workflows(table).items():
        newest = history[max(history)]
        answers = f": {listing([plain_text(answer) for answer in newest.answers], 30)}" * bool(newest.answers)
        lines.append(f"Workflow {workflow}, versions {span(history)}, task {task} ({newest.type}){answers}")
    return [*lines, "It holds no labels. Pass it with --workflows beside the classification export."]


def plain_text(markdown: str) -> str:
    """The text without images, links, emphasis and line breaks. An image alone leaves its description."""
    tidy = " ".join(markdown.split())
    if len(tidy) > _LONGEST_MARKDOWN:
        return tidy
    for picture in (" ", r"\1"):
        text = _TAG.sub(" ", _LINK.sub(r"\1", _IMAGE.sub(picture, tidy)))
        for _ in range(2):
            text = _EMPHASIS.sub(lambda found: found[2] or found[3], text)
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), _HEADING.sub("", text.strip()))
        if text := " ".join(text.split()):
            return text
    return tidy


def without_markdown(answers: Iterable[str]) -> dict[str, str]:
    """Each answer's plain text. Answers that only their Markdown tells apart keep it."""
    tidy = {answer: " ".join(answer.split()) for answer in answers}
    plain = {text: plain_text(text) for text in tidy.values()}
    sharing = defaultdict(set)
    for text, stripped in plain.items():
        sharing[fold(stripped)].add(fold(text))
    return {
        answer: plain[text] if len(sharing[fold(plain[text])]) == 1 else text for answer, text in tidy.items()
    }


def are_alike(old: str, new: str) -> bool:
    """Whether one text could be a correction of the other."""
    first, second = (fold(plain_text(text))[:200] for text in (old, new))
    has_same_digits = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    return has_same_digits and SequenceMatcher(None, first, second).ratio() >= 0.75


def with_vowels_back(
    task: str, uses: Mapping[str, Counter[Version]], settled: Collection[str]
) -> dict[str, str]:
    """Each survey id's newest form. Older ids have no vowels, so GRFF becomes GIRAFFE if that followed it."""
    fuller = defaultdict(list)
    for choice in uses:
        fuller[without_vowels(choice)].append(choice)
    heirs = {
        old: new[0]
        for old in sorted(uses.keys() & fuller.keys() - set(settled))
        if len(new := [one for one in fuller[old] if one != old]) == 1 and max(uses[old]) < min(uses[new[0]])
    }
    if heirs:
        pairs = listing([f"{old} -> {new}" for old, new in heirs.items()])
        notify(
            f"Task {task}: choices whose ids gained their vowels between versions were merged: {pairs}. "
            "To keep one apart, pass --map OLD=OLD."
        )
    return {choice: heirs.get(choice, choice) for choice in uses}


def note_rewording(task: str, uses: Mapping[str, Counter[Version]], settled: Collection[str]) -> None:
    """Warn of answers that stop where another starts, unless the user has `settled` them with a map."""
    rows = sum(uses.values(), Counter[Version]())
    if len(rows) < 2 or len(uses) > _MOST_COMPARED:
        return

    def is_missed(answer: str, elsewhere: Counter[Version]) -> bool:
        share = uses[answer].total() / sum(rows[version] for version in uses[answer])
        return share * sum(rows[version] for version in elsewhere) >= _EXPECTED_USES

    changes = []
    for old, before in sorted(uses.items()):
        later = [
            new for new, after in sorted(uses.items()) if max(before) < min(after) and new not in settled
        ]
        alike = [new for new in later if are_alike(old, new)]
        sure = [new for new in later if is_missed(old, uses[new]) and is_missed(new, before)]
        if old not in settled and (successors := alike or sure):
            changes.append(
                f"{old!r} ({span(before)}) gives way to {successors[0]!r} ({span(uses[successors[0]])})"
            )
    if changes:
        notify(
            f"Task {task}: answers change between versions: {'; '.join(changes[:6])}. If they mean the same, "
            f"merge them with --map OLD=NEW or {flag('workflows')}; if not, choose --versions."
        )


def note_new_question(task: str, prompts: Mapping[str, set[Version]]) -> None:
    """Warn where one task key has asked different things."""
    asked = sorted(prompts, key=lambda prompt: min(prompts[prompt]))[:_MOST_COMPARED]
    if any(not are_alike(asked[0], prompt) for prompt in asked[1:]):
        shown = "; ".join(f"{plain_text(prompt)[:60]!r} ({span(prompts[prompt])})" for prompt in asked[:5])
        notify(
            f"Task {task}: the question changes between versions: {shown}. "
            f"If these are different questions, choose one with {flag('versions')}."
        )
