"""Opening saved tasks, and migrating those of format 1."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.gold import ORIGIN, as_gold
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.problem import Problem
from ibcc.data.question import Question
from ibcc.data.ticks import options_in, ticked
from ibcc.errors import InputError
from ibcc.kinds.base import Gold, Key
from ibcc.kinds.settings import ModelSettings, Settings
from ibcc.models import storage
from ibcc.project.anonymise import is_anonymous
from ibcc.project.task import SAVED_AS_THEY_ARE, Attachment, Task, among


def load_tasks(files: Sequence[Path]) -> dict[Key, Task]:
    """The tasks in these saved models, of any format."""
    tasks: dict[Key, Task] = {}
    bare: dict[Key, list[dict[str, Any]]] = {}
    for path in files:
        state = storage.read(path)
        if (own := state.pop("task", None)) is None:
            bare.setdefault(state["problem"].labels.task, []).append(state)
            continue
        options = own["options"] | {name: Attachment(*file) for name, file in own["attached"].items()}
        gold = tuple(Gold(**source) for source in own["gold"])
        task = Task(options=options, gold=gold, state=state, **among(own, SAVED_AS_THEY_ARE))
        tasks[task.question.key] = task
    beside = {"format": "parquet"} if any(path.with_name("items.parquet").exists() for path in files) else {}
    shared = beside | ({"task": list(bare)} if None not in bare else {})
    tasks |= {key: _migrated(models, shared) for key, models in bare.items()}
    if len(tasks) + sum(len(models) - 1 for models in bare.values()) < len(files):
        raise InputError(f"{files[0].parent} holds several models of one task. Give one of them.")
    return tasks


def _migrated(models: list[dict[str, Any]], options: dict[str, Any]) -> Task:
    """The task of a bare model, as format 1 and `IBCC.save` have it, or of one for each option of a task."""
    problems: list[Problem] = [model["problem"] for model in models]
    first, labels = problems[0], problems[0].labels
    options = options | _options_of(models[0]["settings"], labels)
    if labels.option is None:
        if len(models) > 1:
            raise InputError("The folder holds several models of one question. Give one of them.")
        question, gold, state = Question(replace(labels, gold=None)), _all_gold(first), models[0]
    else:
        question = Question(_as_ticks([problem.labels for problem in problems]), "ticks")
        state = {"options": {model["problem"].labels.option: model for model in models}}
        if len(models) == 1:
            options["option"] = labels.option
            question, gold = replace(question, form={"chosen": [labels.option]}), _all_gold(first)
        else:
            gold = _gold_of_options(problems)
    # Format 1 does not say where its gold came from, so it is kept as the user's own, which no export overrules.
    sources = (Gold(gold, first.gold_table[ORIGIN].dropna()),) if len(gold) else ()
    return Task(question, options, sources, state=state, is_migrated=True, audits=first.audits)


def _options_of(settings: Mapping[str, Any], labels: Labels) -> dict[str, Any]:
    """The options that a bare model shows to have been given."""
    names, defaults = {one.name for one in fields(ModelSettings)}, Settings().estimator().get_params()
    options = {
        name: value
        for name, value in settings.items()
        if name in names and (np.ndim(value) or value != defaults[name])
    }
    return options | {"repeats": labels.repeats} | ({"anonymise": True} if is_anonymous(labels) else {})


def _all_gold(problem: Problem) -> Any:
    """A problem's gold, with that of items which have no labels yet."""
    unused = None if problem.unused_gold is None else as_gold(problem.unused_gold)
    return merge_by_item(problem.gold_series, unused)


def _gold_of_options(problems: Sequence[Problem]) -> pd.Series:
    """A row for each option that applies to a gold item, or `none`, from each option's yes or no."""
    applies = pd.DataFrame({problem.labels.option: _all_gold(problem) for problem in problems}) == "yes"
    listed = [list(applies.columns[row]) or ["none"] for row in applies.to_numpy()]
    return pd.Series(listed, applies.index, object).explode().astype(str)


def _as_ticks(options: Sequence[Labels]) -> Labels:
    """One row for each answer to a task, from the yes or no that it gave to each option."""
    tables = []
    for labels in options:
        rows = labels.to_frame()
        rows["turn"] = rows.groupby(["item", "worker"]).cumcount()
        rows["label"] = np.where(rows["label"] == "yes", ticked([str(labels.option)]), "")
        tables.append(rows if labels.row_key is None else rows.assign(row_key=labels.row_key))
    by_answer = pl.from_pandas(pd.concat(tables)).group_by("item", "worker", "turn", maintain_order=True)
    rows = by_answer.agg(pl.col("label").str.join(), pl.exclude("label").first()).drop("turn")
    spelt = {text: ticked(options_in(text)) for text in rows["label"].unique()}
    first = max(options, key=len)
    columns: dict[str, Any] = rows.with_columns(pl.col("label").replace(spelt)).to_dict()
    kept = ["repeats", "left_out", "item_fields", "task", "sources", "notices", "simulated"]
    return Labels.from_arrays(**columns, max_answers=None, **among(vars(first), kept))
