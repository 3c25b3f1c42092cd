"""Answers that are known from subjects' fields: a gold field, or Zooniverse's feedback."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from ibcc.data.spelling import fold
from ibcc.data.ticks import ticked
from ibcc.errors import InputError, listing, notify
from ibcc.readers.json_text import JSON_ERRORS
from ibcc.readers.mark_tables import marks_in_cell
from ibcc.readers.marks import marks_label
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import WITH_OPTIONS
from ibcc.readers.zooniverse.subjects import Subjects, field_text
from ibcc.readers.zooniverse.tasks import NUMBER, WORDED, ExportTask
from ibcc.readers.zooniverse.wording import plain_text


def known_answers(
    subjects: Subjects, fields: pl.DataFrame, task: ExportTask, names: dict[str, str], options: Options
) -> pl.Series | None:
    """For each row of `fields`, the label in the gold field or, if none is named, in its feedback on this task.

    `names` is the name that each answer's own wording was given.
    """
    if options.gold_field:
        given = fields[f"field {options.gold_field.strip()}"]
    elif task.kind == "single" and fields["is_training"].any():
        options = replace(options, gold_field="#feedback_1_answer")
        answers = [_feedback_answer(one, task) for one in subjects.whole_fields(fields)]
        given = pl.Series(answers, dtype=pl.String)
        if task.design is None and any(name.endswith("_answer") for name in subjects.names):
            notify(f"To use the known answers of the feedback subjects, pass {flag('workflows')}.")
    else:
        return None
    wording = _wording(task, given.drop_nulls().unique().to_list(), names, options)
    return given.replace_strict(wording, default=None, return_dtype=pl.String)


def _feedback_answer(fields: dict[str, Any], task: ExportTask) -> str | None:
    """The index of the right answer, from the subject's feedback whose id is that of one of the task's rules."""
    feedback = (task.design.spec.get("feedback") if task.design else None) or {}
    rules = {str(rule.get("id")): rule for rule in feedback.get("rules") or ()}
    for name in fields:
        if name.startswith("#feedback_") and name.endswith("_id") and field_text(fields, name) in rules:
            return field_text(fields, name.removesuffix("id") + "answer")
    return None


def _wording(
    task: ExportTask, values: list[str], names: dict[str, str], options: Options
) -> dict[str, str | None]:
    """The label that each value of the gold field stands for. The field may hold wording or an index."""
    by_spelling = {fold(text): name for answer, name in names.items() for text in (answer, name)}
    exact = {name: name for name in names.values()} | names
    is_feedback = re.fullmatch(r"#feedback_\d+_answer", str(options.gold_field))
    unmapped = set(values) - {"-1", *texts(options.map), *texts(options.missing)}
    are_words = not all(NUMBER.fullmatch(name) for name in names.values())
    are_indexes = all(value.isascii() and value.isdigit() for value in unmapped) and (
        bool(is_feedback) or (are_words and not unmapped <= exact.keys())
    )
    if are_indexes and unmapped and task.kind in WORDED and (task.history or not task.has_indexes):
        exact |= _by_index(task, sorted(unmapped), names, options)
    wording: dict[str, str | None] = {}
    for value in values:
        is_one = task.kind not in WITH_OPTIONS or value in exact or fold(value) in by_spelling
        parts = [value] if is_one else [part.strip() for part in re.split("[;|,]", value)]
        parts = [exact.get(part, by_spelling.get(fold(part), part)) for part in parts]
        wording[value] = ticked(parts) if task.kind in WITH_OPTIONS else parts[0]
    if is_feedback or (are_words and "-1" not in exact and "-1" not in texts(options.map)):
        wording["-1"] = None  # No answer is right.
    return wording


def _by_index(
    task: ExportTask, indexes: list[str], names: dict[str, str], options: Options
) -> dict[str, str]:
    answers = list(task.newest_answers.values())
    if beyond := [index for index in indexes if len(index) > 9 or int(index) >= len(answers)]:
        lacking = (
            f"task {task.key} has {len(answers)} answers" if answers else "the answers' order is not known"
        )
        raise InputError(
            f"The field {options.gold_field!r} holds answers' indexes, such as {beyond[0]}, but {lacking}. "
            f"Give the workflows export with {flag('workflows')}, or say what each index means, as in "
            f"--map 0=ANSWER. The answers are {listing(sorted(names.values()))}."
        )
    meaning = {index: names.get(answers[int(index)], plain_text(answers[int(index)])) for index in indexes}
    shown = ", ".join(f"{index} as {name!r}" for index, name in meaning.items())
    notify(f"The field {options.gold_field!r} was read as answers' indexes: {shown}.")
    return meaning


def known_positions(subjects: Subjects, fields: pl.DataFrame, options: Options) -> pl.Series | None:
    """For each row of `fields`, the marks in the gold field or, if none is named, in its feedback."""
    name = options.gold_field or "#feedback"
    try:
        return pl.Series([known_marks(one, name) for one in subjects.whole_fields(fields)], dtype=pl.String)
    except (InputError, *JSON_ERRORS):
        notify(f"The field {name!r} holds no positions, and is not used for the drawing.")
        return None


def known_marks(fields: Mapping[str, Any], name: str) -> str | None:
    """The positions that a subject's fields give, or None if they give none.

    `name` is two fields as "X,Y"; "#feedback", for Zooniverse's #feedback_1_x and so on; or one field of JSON.
    """
    if name in fields:
        return marks_label(marks_in_cell(fields[name])) if field_text(fields, name) else None
    if name.startswith("#feedback"):
        pairs = [(key, key[:-1] + "y") for key in fields if re.fullmatch(r"#feedback_\w+_x", key)]
    else:
        x, _, y = name.partition(",")
        pairs = [(x.strip(), y.strip())]
    filled = [[fields[x], fields[y]] for x, y in pairs if field_text(fields, x) and field_text(fields, y)]
    return marks_label([mark for pair in filled for mark in marks_in_cell(pair)]) if filled else None
