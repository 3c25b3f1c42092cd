"""What to retire in a whole project: a subject is settled when every question that applies to it is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.plan import Plan
from ibcc.crowd.retirement import (
    EXPERT,
    GOLD,
    LABEL_LIMITS,
    OPEN,
    SETTLED,
    STATUSES,
    RetirementRule,
    probable_view,
    status_table,
    warn_if_uncalibrated,
)
from ibcc.crowd.routing import DEFAULT_CAP, Roster, gold_for, unseen
from ibcc.data.gold import training_items
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.errors import InputError, listing, notify
from ibcc.kinds.base import ByTask, Key, QuestionModel
from ibcc.kinds.choice import Choice
from ibcc.kinds.links import classifications
from ibcc.kinds.tree import Tree

# A subject takes the status of its task that comes first here.
_PRECEDENCE = np.array([OPEN, EXPERT, GOLD, SETTLED])


def plan_project(
    tree: Tree,
    results: ByTask,
    *,
    cap: int = DEFAULT_CAP,
    per_item: int = 1,
    workers: Any = None,
    new_items: Any = None,
    gold_for: Iterable[Any] = (),
    gold_count: int = 10,
    **retirement: Any,
) -> Plan:
    """`plan_next` for fitted questions. `gold_for` names workers for whom to choose `gold_count` gold items."""
    rule = RetirementRule(**retirement)
    if missing := [key for key in tree.questions if key not in results]:
        notify(f"Task {listing(missing)} has no results, so subjects are settled without regard to it.")
    plans = []
    for workflow in dict.fromkeys(result.question.workflow for result in results.values()):
        own = {key: result for key, result in results.items() if result.question.workflow == workflow}
        questions = [tree.questions[key] for key in own]
        seen = questions[0].labels if len(questions) == 1 else classifications(questions)[0]
        roster = Roster(seen, workers, cap, per_item)
        # Anyone may come to a Zooniverse project, so it runs out of workers only if they are listed.
        is_closed = workers is not None or not any(one.form.get("subject_ids") for one in questions)
        items = judge_subjects(tree, own, rule, seen, roster.exhausted() & is_closed)
        items = items.assign(**_platform_columns(questions, seen.items))
        asked = _assignments(own, items, roster, unseen(new_items, seen.items))
        plans.append((items, asked if len(results) > 1 else asked.drop(columns="task")))
    choices = {key: result for key, result in results.items() if isinstance(result, Choice)}
    for choice in choices.values():
        warn_if_uncalibrated(choice.model)
    items, asked = map(pd.concat, zip(*plans, strict=True))
    is_simulated = any(result.labels.simulated for result in results.values())
    return Plan(
        items, asked.reset_index(drop=True), _gold_tasks(choices, list(gold_for), gold_count), is_simulated
    )


def _assignments(results: ByTask, items: pd.DataFrame, roster: Roster, new_items: pd.Index) -> pd.DataFrame:
    """Whom to ask about each open subject, judged on the task that keeps it open. New ones start at the first."""
    waiting = items[(items["status"] == "open") & ~items["is_retired"]]
    first, *others = results
    by_task = {key: waiting.index[waiting["task"] == key] for key in others}
    by_task = {first: waiting.index[~waiting["task"].isin(others)].append(new_items), **by_task}
    parts, n_left = [], len(waiting) + len(new_items)
    for key, own in by_task.items():
        roster.offer(len(own) / max(n_left, 1))
        result, n_left = results[key], n_left - len(own)
        asked = (
            roster.route(own, probable_view(result.model))
            if isinstance(result, Choice)
            else roster.share_out(own)
        )
        parts.append(asked.assign(task=key))
    return pd.concat(parts)


def judge_subjects(
    tree: Tree, results: ByTask, rule: RetirementRule, seen: Labels, exhausted: np.ndarray
) -> pd.DataFrame:
    """The table of `item_status` for the items of `seen`, with the `task` that keeps each from being settled."""
    is_one_choice = len(results) == 1 and all(isinstance(result, Choice) for result in results.values())
    if rule.costs is not None and not is_one_choice and not np.isscalar(rule.costs):
        raise InputError(
            "Costs by class are for one task with one answer. Give one number, or an error rate."
        )
    items, n_labels = seen.items.rename("item"), np.diff(seen.by_item[0])
    tables = {key: _task_table(result, rule).reindex(items) for key, result in results.items()}
    codes = np.array([_status_codes(tree, results, key, table, seen) for key, table in tables.items()])
    # A task with no bearing has the code -1, and so comes last.
    place = np.append(np.argsort(_PRECEDENCE), len(_PRECEDENCE))[codes]
    decisive = place.argmin(axis=0)
    status = np.maximum(codes[decisive, np.arange(len(items))], OPEN)
    # Few who classify a subject may reach its open task, so the limit holds for the subject too.
    limit = rule.max_labels or max(LABEL_LIMITS[1], rule.min_labels)
    status[(status == OPEN) & (exhausted | (n_labels >= limit))] = EXPERT
    for labels in (tree.questions[key].labels for key in results):
        status[items.isin(labels.items[training_items(labels)])] = GOLD

    applies = dict(zip(tables, codes >= 0, strict=True))
    errors = pd.DataFrame({key: table["error"].where(applies[key]) for key, table in tables.items()})
    first = next(iter(tables.values()))
    task = pd.Series(np.array(list(tables), object)[decisive], items).where(np.isin(status, [OPEN, EXPERT]))
    error = first["error"] if len(tables) == 1 else 1 - (1 - errors).prod(axis=1, min_count=1)
    scope = " on each task" if len(tables) > 1 else ""
    found_nothing = [table["is_empty"].eq(True) & applies[key] for key, table in tables.items()]
    columns = {
        "reason": rule.reasons(status, exhausted, scope, error.isna().to_numpy()),
        "status": pd.Categorical.from_codes(status, STATUSES),
        "label": first["label"] if len(tables) == 1 else _joined(tables, applies),
        "error": error,
        "n_labels": n_labels,
        "task": task,
        "is_empty": np.any(found_nothing, axis=0),
    }
    return pd.DataFrame(columns, items)


def _task_table(result: QuestionModel, rule: RetirementRule) -> pd.DataFrame:
    """By item, one task's status code, label and chance of an error, and whether it found nothing there."""
    if isinstance(result, Choice):
        table = status_table(probable_view(result.model), rule, False, result.chosen)
        return table.assign(status=table["status"].cat.codes, is_empty=False)
    items = result.items()
    # Marks are judged by the share of them that is wrong, since a picture of many is never exactly right.
    chance = (1 - items["error"] if "error" in items else items["p"]).to_numpy(float)
    is_settled = (items["status"] == "settled").to_numpy()
    status = np.where(
        items["status"] == "gold", GOLD, rule.decide_by_chance(chance, is_settled, items["n"].to_numpy())
    )
    is_empty = items["empty"] > 0.5 if "empty" in items else False
    return pd.DataFrame(
        {"status": status, "label": items["result"], "error": 1 - chance, "is_empty": is_empty}
    )


def _status_codes(tree: Tree, results: ByTask, key: Key, table: pd.DataFrame, seen: Labels) -> np.ndarray:
    """A task's status code for each subject, or -1 where it has no bearing."""
    result = results[key]
    if len(results) > 1 and isinstance(result, Choice) and len(result.model.classes_) == 1:
        # A lone button, such as "Wow!", leaves nothing to settle.
        return np.full(len(table), -1)
    codes = table["status"].fillna(OPEN).to_numpy(np.int64, copy=True)
    # A task that all passed by is optional or has been removed, unless it is newer than their classifications.
    counts = table["status"].notna().to_numpy() | _seen_only_before(tree, key, seen.items)
    codes[~(counts & tree.reach(key, seen.items, results)[1]) & (codes != GOLD)] = -1
    return codes


def _seen_only_before(tree: Tree, key: Key, items: pd.Index) -> np.ndarray:
    """Whether each item's last classification came before anyone had answered this task."""
    time, is_old = tree.questions[key].labels.time, np.full(len(items), len(tree.questions) > 1)
    for labels in (question.labels for question in tree.questions.values()):
        if time is None or labels.time is None:
            return np.zeros(len(items), bool)
        is_recent = np.bincount(labels.item, labels.time >= np.nanmin(time), len(labels.items)) > 0
        is_old &= ~items.isin(labels.items[is_recent])
    return is_old


def _joined(tables: Mapping[Key, pd.DataFrame], applies: Mapping[Key, np.ndarray]) -> pd.Series:
    """Each subject's results in one cell, such as "T0: Smooth | T1: Round"."""
    parts = [
        (f" | {key}: " + table["label"].convert_dtypes().astype("string")).where(applies[key]).fillna("")
        for key, table in tables.items()
    ]
    return sum(parts[1:], parts[0]).str.removeprefix(" | ")


def _platform_columns(questions: list[Question], items: pd.Index) -> dict[str, Any]:
    """What the platform knows of each item: the last columns of `Plan.items`."""

    def among(lists: Iterable[Any]) -> np.ndarray:
        found = [match(items, pd.Index(ids)) >= 0 for ids in lists if ids is not None and len(ids)]
        return np.any([np.zeros(len(items), bool), *found], axis=0)

    ids = pd.Series(items.astype(str), items)
    are_subjects = ids.str.fullmatch("[0-9]{1,18}") & all(one.form.get("subject_ids") for one in questions)
    workflow = str(questions[0].workflow)
    return {
        "is_retired": among(question.retired for question in questions),
        "is_withdrawn": among(question.form.get("withdrawn") for question in questions),
        "is_partial": among(question.form.get("partial") for question in questions),
        "workflow_id": pd.Series(int(workflow) if workflow.isdecimal() else None, items, "Int64"),
        "subject_id": ids.where(are_subjects).astype("Int64"),
    }


def _gold_tasks(choices: Mapping[Key, Choice], workers: list[Any], n: int) -> pd.DataFrame | None:
    """Gold items with which to test and to train each worker, on the first task that has gold."""
    if not workers:
        return None
    if not choices:
        raise InputError("Gold can be chosen for a worker only on a task with one answer from a list.")
    choice = max(choices.values(), key=lambda one: one.is_gold.any())
    chosen = {
        (worker, purpose): gold_for(choice.model, worker, n, purpose)
        for worker in workers
        for purpose in ("test", "train")
    }
    return pd.concat(chosen, names=["worker", "purpose", None]).droplevel(2).reset_index()
