"""One task of one workflow: its kind, and the label that each pattern of answers gives it."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from ibcc.data.sightings import joined_sightings, means_empty, sightings_in, sightings_label
from ibcc.data.spelling import respell
from ibcc.data.ticks import options_in, ticked
from ibcc.errors import listing, notify
from ibcc.readers.assemble import MAP_UNUSED
from ibcc.readers.marks import NOTHING, says_nothing_here
from ibcc.readers.options import Options, texts
from ibcc.readers.questions import SKIPPED, WITH_OPTIONS, TaskKind, looks_typed
from ibcc.readers.zooniverse.annotations import UNKNOWN, Entry, Shape
from ibcc.readers.zooniverse.drawings import with_tools
from ibcc.readers.zooniverse.versions import Version, show, span, version_used
from ibcc.readers.zooniverse.wording import (
    note_new_question,
    note_rewording,
    plain_text,
    with_case_changes_merged,
    with_vowels_back,
    without_markdown,
)
from ibcc.readers.zooniverse.workflows import History, TaskVersion, newest_wording, survey_form

WRONG_SHAPE = "answer of the wrong shape"
NOT_PRESSED = "(not pressed)"

_KIND_OF_SHAPE: dict[str, TaskKind] = {
    **{"text": "single", "number": "number", "list": "multiple", "indexes": "multiple"},
    **{"survey": "survey", "menu": "dropdown", "marks": "drawing", "odd": "other"},
    **{"typed": "text", "index": "single"},
}
_KIND_OF_TYPE: dict[str, TaskKind] = {
    "single": "single",
    "text": "text",
    "slider": "number",
    "shortcut": "shortcut",
}
_KIND_OF_EMPTY: dict[str, TaskKind] = {"survey": "survey", "drawing": "drawing", "multiple": "multiple"}
_SHAPES_OF_KIND = {
    **dict.fromkeys(["single", "text", "dropdown"], ("text", "typed", "menu")),
    **{"number": ("number",), "other": ()},
    **{"multiple": ("list", "empty"), "shortcut": ("list", "empty")},
    **{"survey": ("survey", "empty"), "drawing": ("marks", "empty")},
}
NUMBER = re.compile(r"-?[\d.]+")
WORDED = ("single", "multiple", "shortcut", "dropdown")


class Use(NamedTuple):
    """The rows of one version that share a pattern, and their entries for a task."""

    version: Version
    pattern: int
    entries: list[Entry]
    n_rows: int


class Outcome(NamedTuple):
    """A label, or the reason why there is none."""

    label: str | None = None
    reason: str | None = None
    whole: str | None = None
    """The JSON of the sightings or the marks."""


@dataclass
class ExportTask:
    """All that an export says about one task."""

    key: str
    history: History
    has_indexes: bool
    """Whether the export is so old that answers are indexes."""
    uses: list[Use] = field(default_factory=list)
    shortcuts: dict[int, str] = field(default_factory=dict)
    """By pattern, the wording of a shortcut that was pressed in place of answering."""

    @cached_property
    def design(self) -> TaskVersion | None:
        """The task in the newest version that was answered, if there is a workflows export."""
        return self.history[self._newest] if self.history else None

    @cached_property
    def newest_answers(self) -> dict[str, str]:
        """The answers of `design` in order, each with its wording in the newest version of all."""
        return newest_wording(self.history)[self._newest] if self.history else {}

    @cached_property
    def _newest(self) -> Version:
        return self._stored[max(self._stored)]

    @cached_property
    def _stored(self) -> dict[Version, Version]:
        """For each version that was answered, the one in `history` that describes it."""
        return {one: version_used(self.history, one) for one in {use.version for use in self.uses}}

    @cached_property
    def answers(self) -> Counter[tuple[str, object]]:
        """How often each (shape, value) was given."""
        given: Counter[tuple[str, object]] = Counter()
        for use in self.uses:
            if use.entries[0].shape != "null":
                given[use.entries[0].shape, use.entries[0].value] += use.n_rows
        return given

    @cached_property
    def kind(self) -> TaskKind:
        """The export names no task types, so the commonest shape of answer decides."""
        kinds: Counter[TaskKind] = Counter()
        for (shape, _), count in self.answers.items():
            if shape != "empty":
                kinds[_KIND_OF_SHAPE[shape]] += count
        kind: TaskKind = max(kinds, key=lambda one: (kinds[one], one == "single", one), default="other")
        if kind == "other" and self.design and not kinds:
            return _KIND_OF_EMPTY.get(self.design.type, kind)
        if kind in ("single", "text", "number", "multiple") and self.design:
            declared = self.design.type
            if (kind == "multiple") == (declared == "shortcut") and declared in _KIND_OF_TYPE:
                return _KIND_OF_TYPE[declared]
        # A slider that was not moved gives its default as text. Unlike a question, it has no `task_label`.
        is_slider = kind == "single" and kinds["number"] and not self.prompts
        if is_slider and all(NUMBER.fullmatch(str(value)) for _, value in self.answers):
            kind = "number"
        if kind == "single" and looks_typed(len(self.answers), self.answers.total()):
            return "text"
        return "single" if kind == "number" and self.has_indexes else kind

    @cached_property
    def prompts(self) -> dict[str, set[Version]]:
        """The versions in which each wording of the question was asked."""
        asked = defaultdict(set)
        for use in self.uses:
            if use.entries[0].prompt:
                asked[use.entries[0].prompt].add(use.version)
        return asked

    @property
    def prompt(self) -> str:
        """The first line of the newest question."""
        spec = self.design.spec if self.design else {}
        declared = str(spec.get("question") or spec.get("instruction") or "")
        newest = max(self.prompts, key=lambda prompt: max(self.prompts[prompt]), default=declared)
        return plain_text(newest.strip().partition("\n")[0])

    def form(self, options: Options) -> dict[str, Any]:
        """What the workflow says of the task, for `Question.form`."""
        form: dict[str, Any] = {"is_dropdown": True} if self.kind == "dropdown" else {}
        if self.design is None:
            return form
        if self.kind == "survey":
            return survey_form(self.design.spec)
        if self.kind == "drawing":
            return {"tools": self.design.spec.get("tools", [])}
        if self.design.answers:
            form["options"] = self.as_labels(self.design.answers, options)
        return form

    def as_labels(self, answers: Iterable[str], options: Options) -> list[str]:
        """The labels that these answers of `design` are read as."""
        newest = self.newest_answers
        plain = without_markdown(newest.values())
        renamed = texts(options.map)
        names = [newest[one] if newest[one] in renamed else plain[newest[one]] for one in answers]
        spelt = _mapped(names, options)
        return list(dict.fromkeys(filter(None, spelt.values())))

    def outcomes(self, options: Options) -> tuple[list[Outcome], dict[str, str]]:
        """An outcome for each of `uses`, and the name that each answer's own wording was given."""
        note_new_question(self.key, self.prompts)
        found = self._without_other_kinds([self._outcome(use, options) for use in self.uses])
        if self.kind not in (*WORDED, "survey") or options.free_text:
            return found, {}
        found = self._in_newest_wording(found) if self.history else found
        names = self._names(found, options)
        return [self._renamed(outcome, names) for outcome in found], names

    def _names(self, found: list[Outcome], options: Options) -> dict[str, str]:
        """The name for each answer: its plain text, shared with answers that differ only between versions."""
        uses: dict[str, Counter[Version]] = defaultdict(Counter)
        for use, outcome in zip(self.uses, found, strict=True):
            for answer in options_in(outcome.label or ""):
                uses[answer][use.version] += use.n_rows
        # A renamed answer needs no Markdown to keep it apart from the others.
        renamed = {" ".join(old.split()) for old in texts(options.map)}
        if self.kind == "survey":
            names = with_vowels_back(self.key, uses, renamed)
        else:
            names = without_markdown(answer for answer in uses if answer not in renamed)
            names = {answer: names.get(answer, answer) for answer in uses}
            if not options.keep_case:
                names = with_case_changes_merged(self.key, names, uses)
        by_name: dict[str, Counter[Version]] = defaultdict(Counter)
        for answer, versions in uses.items():
            by_name[names[answer]] += versions
        note_rewording(self.key, by_name, renamed)
        return names

    def _without_other_kinds(self, found: list[Outcome]) -> list[Outcome]:
        """Where no answer of a version fits, the key belonged to another task then, and its rows are not broken."""
        pairs = list(zip(self.uses, found, strict=True))
        foreign = {use.version for use, outcome in pairs if outcome.reason == WRONG_SHAPE}
        foreign -= {use.version for use, outcome in pairs if outcome.label is not None}
        foreign -= {use.version for use in self.uses if use.entries[0].shape in ("number", "indexes", "odd")}
        if foreign:
            notify(
                f"Task {self.key} was of another kind in version {span(foreign)}. Those rows are left out."
            )
        other = Outcome(reason="task of another kind in that version")
        return [
            other if use.version in foreign and outcome.reason == WRONG_SHAPE else outcome
            for use, outcome in pairs
        ]

    def whole_outcomes(self, options: Options) -> tuple[list[Outcome], dict[str, str]]:
        """As `outcomes`, with the sightings as the label, or for marks `IN_ROW`."""
        found, names = self.outcomes(replace(options, free_text=False))
        if self.kind == "survey":
            spelt = _mapped(names.values(), options)
            if unused := [old for old in texts(options.map) if old not in spelt]:
                notify(f"{MAP_UNUSED} {listing(unused)}, but the species are {listing(sorted(spelt))}.")
            names = {choice: spelt[name] or "" for choice, name in names.items()}
        is_renamed = any(choice != name for choice, name in names.items())

        def whole(outcome: Outcome) -> Outcome:
            if outcome.label is None or outcome.whole is None:
                return Outcome(reason=outcome.reason or WRONG_SHAPE)
            if is_renamed:
                given = sightings_in(outcome.whole).items()
                renamed = joined_sightings((new, one) for old, one in given if (new := names.get(old, old)))
                return Outcome(sightings_label(renamed))
            return Outcome(outcome.whole)

        return list(map(whole, found)), names

    def worded_marks(self, marks: pl.Series, versions: pl.Series) -> pl.Series:
        """Each row's marks, with what the workflow of its version says of the tools."""
        if not self.history:
            return marks
        tools = {
            show(version): self.history[stored].spec.get("tools", [])
            for version, stored in self._stored.items()
        }
        rows = zip(marks.to_list(), versions.to_list(), strict=True)
        return pl.Series(
            [text and with_tools(text, tools[version]) for text, version in rows], dtype=pl.String
        )

    def is_blank(self, use: Use) -> bool:
        """Whether the task was left as it was shown."""
        blank = ("null", "empty", "text") if self.kind == "number" else ("null", "empty")
        return all(entry.shape in blank or entry.value == "" for entry in use.entries)

    def _by_shortcut(self, wording: str) -> Outcome:
        """A shortcut is one more answer to a question or a survey. Elsewhere only "nothing here" is evidence."""
        if self.kind in ("single", "dropdown"):
            return Outcome(wording)
        if self.kind == "survey":
            is_empty = means_empty(wording) or says_nothing_here(wording)
            return Outcome(ticked([]), whole=sightings_label([] if is_empty else [wording]))
        if self.kind in ("drawing", "multiple") and says_nothing_here(wording):
            return Outcome("0", whole=NOTHING) if self.kind == "drawing" else Outcome(ticked([]))
        return Outcome(reason=f"shortcut {wording!r}")

    def _outcome(self, use: Use, options: Options) -> Outcome:
        kind = self.kind
        if use.pattern in self.shortcuts and self.is_blank(use):
            return self._by_shortcut(self.shortcuts[use.pattern])
        given: set[tuple[Shape, Any, str | None]] = {
            (entry.shape, entry.value, entry.whole) for entry in use.entries if entry.shape != "null"
        }
        if len(given) > 1 and kind == "survey" and {shape for shape, *_ in given} <= {"survey", "empty"}:
            # Each pass of a loop may name another animal.
            seen = joined_sightings(
                pair for entry in use.entries for pair in sightings_in(entry.whole or "{}").items()
            )
            given = {("survey", tuple(seen), sightings_label(seen))}
        if len(given) != 1:
            return Outcome(reason="task answered twice, differently" if given else SKIPPED)
        ((shape, value, whole),) = given
        shape, value = self._in_usual_shape(shape, value, use.version, options)
        if shape == "empty":
            whole = NOTHING if kind == "drawing" else sightings_label([])
        if shape not in _SHAPES_OF_KIND[kind]:
            return Outcome(reason=WRONG_SHAPE)
        if kind in WITH_OPTIONS:
            chosen = [" ".join(option.split()) for option in value or () if option.strip()]
            return Outcome(reason=UNKNOWN) if UNKNOWN in chosen else Outcome(ticked(chosen), whole=whole)
        text = "0" if shape == "empty" else value.strip() if kind == "text" else " ".join(value.split())
        if text == UNKNOWN or not (text or options.free_text or kind == "text"):
            return Outcome(reason=UNKNOWN if text else "empty answer")
        return Outcome(text, whole=whole)

    def _in_usual_shape(
        self, shape: Shape, value: Any, version: Version, options: Options
    ) -> tuple[Shape, Any]:
        """An answer as this kind of task usually has it: indexes as their wording, and numbers as numbers."""
        kind = self.kind
        if shape == "index" and kind in WORDED:
            return "text", self._wording(value, version, options) or value
        if (kind, shape) in (("single", "number"), ("multiple", "indexes"), ("shortcut", "indexes")):
            worded = [self._wording(index, version, options) for index in texts(value)]
            if None not in worded:
                return ("text", worded[0]) if kind == "single" else ("list", tuple(worded))
        if kind == "number" and shape in ("text", "typed") and NUMBER.fullmatch(value):
            return "number", value
        return "text" if (kind, shape) == ("text", "number") else shape, value

    def _wording(self, index: str, version: Version, options: Options) -> str | None:
        """The answer at an index, or the index itself where that is all there is to go by."""
        answers = self.history[self._stored[version]].answers if self.history else []
        if answers:
            return answers[int(index)] if index.isdigit() and int(index) < len(answers) else UNKNOWN
        has_text = any(shape in ("text", "list") for shape, _ in itertools.islice(self.answers, 1000))
        return index if self.has_indexes or not has_text or index in texts(options.map) else None

    def _renamed(self, outcome: Outcome, names: dict[str, str]) -> Outcome:
        if outcome.label is None:
            return outcome
        answers = [names.get(answer, answer) for answer in options_in(outcome.label)]
        return outcome._replace(label=ticked(answers) if self.kind in WITH_OPTIONS else " ".join(answers))

    def _in_newest_wording(self, found: list[Outcome]) -> list[Outcome]:
        newest = newest_wording(self.history)
        names = {version: newest[stored] for version, stored in self._stored.items()}
        changes = {f"{old} -> {new}" for one in names.values() for old, new in one.items() if old != new}
        if changes:
            notify(f"Task {self.key}: reworded answers were merged: {listing(sorted(changes))}.")
        return [
            self._renamed(outcome, names[use.version]) for use, outcome in zip(self.uses, found, strict=True)
        ]


def _mapped(answers: Iterable[str], options: Options) -> dict[str, str | None]:
    """What `map` and `missing` make of each answer."""
    return respell(
        dict.fromkeys(answers, 1), renames=options.map, missing=texts(options.missing), keep_case=True
    )


def attach_shortcuts(tasks: dict[str, ExportTask], entries: list[tuple[Entry, ...]]) -> None:
    """Find the tasks that stand in for another's answer ("Nothing here"), and tell that host of them."""
    for task in tasks.values():
        if task.kind not in WITH_OPTIONS:
            continue
        pressed = [use for use in task.uses if use.entries[0].shape == "list"]
        if not pressed or not (hosts := _hosts(task, pressed, tasks, entries)):
            continue
        wording = {use.pattern: plain_text(", ".join(use.entries[0].value)) for use in pressed}
        for host in hosts:
            host.shortcuts |= wording
        task.kind = "shortcut"
        if not any(host.kind in ("single", "dropdown", "survey") for host in hosts):
            # No host can give the shortcut as its result, so it is a question of its own.
            task.kind, prompt = "single", pressed[0].entries[0].prompt
            task.uses = [
                use._replace(entries=[Entry(task.key, prompt, "text", wording.get(use.pattern, NOT_PRESSED))])
                for use in {(use.version, use.pattern): use for host in hosts for use in host.uses}.values()
            ]
            del task.answers


def _hosts(
    task: ExportTask, pressed: list[Use], tasks: dict[str, ExportTask], entries: list[tuple[Entry, ...]]
) -> list[ExportTask]:
    """The tasks beside which `task` is a shortcut: as the workflow says, or else as the rows show."""
    declared = [
        one for one in tasks.values() if one.design and one.design.spec.get("unlinkedTask") == task.key
    ]
    if declared or (task.design and task.design.type != "shortcut"):
        return declared
    # A shortcut's annotation follows its host's, which is blank. Where the host is answered, it is absent.
    before: Counter[str] = Counter()
    for use in pressed:
        keys = [entry.task for entry in entries[use.pattern]]
        at = keys.index(task.key)
        before[keys[at - 1]] += use.n_rows
    patterns = {use.pattern for use in pressed}
    hosts = []
    for host in (tasks[key] for key in before if key != task.key):
        rows = Counter[tuple[bool, bool]]()
        for use in host.uses:
            rows[use.pattern in patterns, host.is_blank(use)] += use.n_rows
        is_wordless = not task.prompts and task.answers["empty", None] == 0
        takes_its_place = rows[True, True] >= (1 if is_wordless else 19) * rows[True, False]
        is_rare_otherwise = rows[False, False] > rows[True, False] or is_wordless or host.kind == "survey"
        if takes_its_place and is_rare_otherwise:
            hosts.append(host)
    return hosts
