"""Opening saved tasks, and migrating those of format 1."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.gold import ORIGIN, as_gold
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.question import Question
from ibcc.data.ticks import options_in, ticked
from ibcc.errors import InputError
from ibcc.kinds.base import Gold
from ibcc.kinds.settings import ModelSettings, Settings
from ibcc.models import storage
from ibcc.project.anonymise import is_anonymous
from ibcc.project.task import SAVED_AS_THEY_ARE, Attachment, Key, Task, among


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
    problems = [model["problem"] for model in models]
    labels, names = problems[0].labels, {one.name for one in fields(ModelSettings)}
    defaults = Settings().estimator().get_params()
    settings = {
        name: value
        for name, value in models[0]["settings"].items()
        if name in names and (np.ndim(value) or value != defaults[name])
    }
    options = (
        options
        | settings
        | {"repeats": labels.repeats}
        | ({"anonymise": True} if is_anonymous(labels) else {})
    )
    known: list[Any] = [
        merge_by_item(
            problem.gold_series, None if problem.unused_gold is None else as_gold(problem.unused_gold)
        )
        for problem in problems
    ]
    if labels.option is None:
        if len(models) > 1:
            raise InputError("The folder holds several models of one question. Give one of them.")
        question, gold, state = Question(replace(labels, gold=None)), known[0], models[0]
    else:
        chosen = {"chosen": [labels.option]} if len(models) == 1 else {}
        options |= {"option": labels.option} if chosen else {}
        question = Question(_as_ticks([problem.labels for problem in problems]), "ticks", form=chosen)
        applies = (
            pd.DataFrame({problem.labels.option: each for problem, each in zip(problems, known, strict=True)})
            == "yes"
        )
        listed = pd.Series(
            [list(applies.columns[row]) or ["none"] for row in applies.to_numpy()], applies.index, object
        )
        gold = known[0] if chosen else listed.explode().astype(str)
        state = {"options": {model["problem"].labels.option: model for model in models}}
    # Format 1 does not say where its gold came from, so it is kept as the user's own, which no export overrules.
    sources = (Gold(gold, problems[0].gold_table[ORIGIN].dropna()),) if len(gold) else ()
    return Task(question, options, sources, state=state, is_migrated=True, audits=problems[0].audits)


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
    return Labels.from_arrays(
        **columns,
        max_answers=None,
        **among(
            vars(first), ["repeats", "left_out", "item_fields", "task", "sources", "notices", "simulated"]
        ),
    )
