"""Comparing methods on gold that none of them saw."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ibcc.data.positive import positive_code
from ibcc.data.problem import Problem
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.evaluation.comparison import Comparison, class_table, metrics_table, rank, verdict
from ibcc.evaluation.holdout import HeldOut, Holdout, Preparation
from ibcc.fusion.cfa.combination import combine_ranks, combine_scores
from ibcc.fusion.outside import OutsideScores, join_scores, outside_scores
from ibcc.kernels.recycling import recycling
from ibcc.kernels.threads import run_all, thread_count
from ibcc.models.base import Aggregator
from ibcc.models.methods import DEFAULT_METHOD, METHODS, make_method
from ibcc.progress import track
from ibcc.readers.frames import as_labels

_LEAST_TO_SUSPECT = 10
# Gibbs joins the default methods up to this many (labels + workers x answers) x classes.
GIBBS_LIMIT = 100_000
WITH_GOLD = "+gold"


def outside_row(name: str, system: OutsideScores, items: np.ndarray, truth: np.ndarray) -> HeldOut:
    """A system's scores on the gold items. Those it skipped get its mean, so all rows share items."""
    scores = system.scores[items]
    skipped = np.isnan(scores[:, 0])
    if skipped.all():
        raise InputError(f"{name!r} has no score for any gold item.")
    # Certain and right on all the gold, yet seldom certain elsewhere: the mark of a fit that was given it.
    certain = (scores[np.arange(len(items)), truth] == 1)[~skipped]
    if system.are_probabilities and len(certain) >= _LEAST_TO_SUSPECT and certain.all():
        others = np.delete(system.scores, items, axis=0).max(axis=1)
        if np.count_nonzero(others < 1) > np.count_nonzero(others == 1):
            raise InputError(
                f"{name!r} is certain and right on every gold item but not on the others, so it seems to have "
                "seen the gold. Give scores that were made without it."
            )
    if skipped.any():
        notify(
            f"{name!r} has no score for {skipped.sum():,} of {len(items):,} gold items, which get its mean."
        )
        scores[skipped] = scores[~skipped].mean(axis=0)
    return HeldOut(scores, system.are_probabilities, has_cut=system.has_cut)


def fused_rows(
    rows: Mapping[str, HeldOut], names: Sequence[str] | None, with_gold: str
) -> dict[str, HeldOut]:
    """Score and rank combination of the named rows, one class against the rest, weighted by diversity.

    By default the members are the rows that saw no gold or, if no method could do without, all rows.
    Fusing reads no truth. A fused row has the suffix `with_gold` if any member is cross-validated.
    """
    if names is None:
        names = [name for name, row in rows.items() if not row.used_gold or "vote" + with_gold in rows]
    names = names.split(",") if isinstance(names, str) else names
    if unknown := [name for name in names if name not in rows]:
        raise InputError(f"There is no row {listing(unknown)} to fuse. The rows are {listing(rows, 30)}.")
    members = [rows[name] for name in dict.fromkeys(names)]
    if len(members) < 2:
        raise InputError(f"Fusing needs two rows or more, but got {listing(names)}.")
    used_gold, (n_items, n_classes) = any(row.used_gold for row in members), members[0].scores.shape
    fused = {}
    for kind in ("score", "rank"):
        start, scores = time.perf_counter(), np.empty((n_items, n_classes))
        for code in range(n_classes):
            table = np.array([row.scores[:, code] for row in members]).T
            if kind == "score":
                scores[:, code] = combine_scores(table, "diversity")
            else:
                scores[:, code] = 1 - (combine_ranks(table, "diversity") - 0.5) / n_items
        seconds = time.perf_counter() - start + np.nansum([row.seconds for row in members])
        # Ranks among items forget how common each class is, so they name no class.
        row = HeldOut(scores.round(12), False, used_gold, has_cut=kind == "score", seconds=float(seconds))
        fused[f"fused-{kind}{with_gold * used_gold}"] = row
    return fused


def compare(
    labels: Any,
    gold: Any = None,
    methods: str | Sequence[str] | Mapping[str, Aggregator | str] | None = None,
    *,
    classes: Any = None,
    abstain: Any = None,
    answer_map: Any = None,
    positive: Any = None,
    scores: Any = None,
    join: bool = False,
    fuse: bool | Sequence[str] = False,
    folds: int | None = None,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit each method and score it on the gold items.

    A row under a method's plain name saw no gold. A method that learns from gold also gets the
    cross-validated row `NAME+gold`. Where only gold says what the answers mean, all rows are of that kind.

    Parameters
    ----------
    labels, gold, classes, abstain, answer_map
        As for fitting. `gold` defaults to any that came with the labels.
    methods
        Names from `METHODS`, or unfitted models by row name. The verdict is on the default method if
        it is among them, and otherwise on the first that is neither voting nor CFA.
    positive
        The class that AUC and average precision are for. Of two classes, by default the larger number or
        the one that reads as a yes, and failing that the rarer. For more, by default the mean over all.
    scores
        Outside scores, such as a machine classifier's, to judge as further rows (see `outside_scores`).
    join
        Also fit the first method with the outside scores as further workers, as `NAME+scores`.
    fuse
        Add the rows `fused-score` and `fused-rank`, which combine the named rows, or all like rows.
    folds
        The number of stratified folds. By default 5, or 2 with over 20 million labels x classes and at
        least 1,000 gold items.
    seed
        The seed of the folds and of the methods.
    """
    with collect_notices() as notices:
        labels = as_labels(labels)
        poser = Aggregator(classes, abstain, answer_map)
        posed = poser.pose(labels, labels.gold if gold is None else gold).with_answers_in_class_order()
        holdout = Holdout(posed, poser, folds, seed)
        problem, truth = holdout.problem, holdout.truth
        code = positive_code(problem.classes, np.bincount(truth, minlength=len(problem.classes)), positive)
        outside = {} if scores is None else outside_scores(scores, labels.items, problem.classes, code)
        models = _models(methods, problem, seed, n_jobs)
        plan: list[tuple[str, Aggregator, Preparation | None]] = [(*pair, None) for pair in models.items()]
        if join:
            if not outside:
                raise InputError(
                    "There are no outside scores to join the crowd. Give them with --scores (scores=)."
                )
            plan.append((f"{plan[0][0]}+scores", plan[0][1], partial(_join_all, outside)))
        if "vote" not in models:
            plan.append(("vote", make_method("vote"), None))
        if taken := outside.keys() & {name + suffix for name, *_ in plan for suffix in ("", WITH_GOLD)}:
            raise InputError(
                f"The outside scores and a method are both called {listing(taken)}. Rename them."
            )
        suffix = WITH_GOLD if holdout.needs_gold else ""
        given = {name: outside_row(name, system, holdout.items, truth) for name, system in outside.items()}
        rows = _fit_all(plan, holdout) | given
        vote = rows["vote" + suffix] if "vote" in models else rows.pop("vote" + suffix)
        if fuse:
            rows |= fused_rows(rows, None if fuse is True else fuse, WITH_GOLD)
        rows = dict(sorted(rows.items(), key=lambda pair: pair[1].used_gold))
        result = _measure(rows, vote, holdout, code, list(models), n_jobs)
    return replace(result, notices=tuple(notices))


def _models(methods: Any, problem: Problem, seed: int | None, n_jobs: int | None) -> dict[str, Aggregator]:
    if methods is None:
        labels = problem.labels
        size = (len(labels) + len(labels.workers) * len(labels.answers)) * len(problem.classes)
        methods = [name for name, entry in METHODS.items() if entry.compared]
        if size > GIBBS_LIMIT:
            methods.remove("gibbs")
            notify(
                "gibbs is left out, as it is slow on this many labels. Name it among the methods to run it."
            )
    if not isinstance(methods, Mapping):
        words = methods.split(",") if isinstance(methods, str) else methods
        if not isinstance(words, Iterable) or not all(isinstance(word, str) for word in words):
            raise InputError("Give the methods as names, or models in a dict by row name: {'mine': model}.")
        names = [word.strip().removesuffix(WITH_GOLD) for word in words]
        methods = {name: name for name in sorted(names, key=lambda name: name != DEFAULT_METHOD)}
    if not methods:
        raise InputError(f"There are no methods to compare. Choose from {', '.join(METHODS)}.")
    return {
        str(row): method if isinstance(method, Aggregator) else make_method(method, seed=seed, n_jobs=n_jobs)
        for row, method in methods.items()
    }


def _join_all(outside: Mapping[str, OutsideScores], problem: Problem) -> Problem:
    for name, system in outside.items():
        problem = join_scores(problem, name, system)
    return problem


@recycling()
def _fit_all(
    plan: Sequence[tuple[str, Aggregator, Preparation | None]], holdout: Holdout
) -> dict[str, HeldOut]:
    blind = [] if holdout.needs_gold else plan
    taught = [step for step in plan if holdout.needs_gold or step[1].learns_from_gold]
    if holdout.needs_gold:
        notify(
            "Only the gold says what the answers mean, so every row is cross-validated. "
            "For rows fitted without gold, say what they mean with --answer-map (answer_map= in Python)."
        )
    rows = {}
    with track("Comparing methods", len(blind) + len(taught) * holdout.n_folds) as advance:
        for _, model, _ in plan:
            holdout.warm_up(model)
        for step in plan:
            name, model, prepare = step
            if step in blind:
                rows[name] = holdout.blind(model, advance, prepare)
            if step in taught:
                rows[name + WITH_GOLD] = holdout.cross_validated(model, advance, prepare)
    for name, row in rows.items():
        for message in row.notices:
            notify(f"{name}: {message}")
    return rows


def _measure(
    rows: dict[str, HeldOut],
    vote: HeldOut,
    holdout: Holdout,
    code: int | None,
    methods: list[str],
    n_jobs: int | None,
) -> Comparison:
    classes, truth = holdout.problem.classes, holdout.truth
    suffix = WITH_GOLD if holdout.needs_gold else ""
    positive = None if code is None else classes.tolist()[code]
    present = np.unique(truth)
    rankings, each = {}, {}
    if len(present) > 1:
        if code is not None and code not in present:
            raise InputError(f"No gold item is of the positive class {positive!r}. Choose another.")
        if len(present) < len(classes):
            notify(f"There is no gold, and so no AUC, for {listing(classes.delete(present))}.")
        judged = {**rows, "vote" + suffix: vote}
        with track("Scoring", len(judged)) as advance:
            names, n_threads = list(judged), thread_count(n_jobs, vote.scores.size)
            for first in range(0, len(names), n_threads):
                batch = names[first : first + n_threads]
                results = run_all(lambda name: rank(judged[name].scores, truth, code), batch, n_threads)
                for name, result in zip(batch, results, strict=True):
                    rankings[name], each[name] = result
                advance(len(batch))
    scope = f"mean AUC over {len(present)} classes" if code is None else f"AUC for {positive!r}"
    return Comparison(
        metrics=metrics_table(rows, truth, rankings, rankings.get("vote" + suffix)),
        by_class=class_table({name: each[name] for name in rows if name in each}, truth, classes),
        verdict=verdict(rankings, methods, suffix, scope),
        positive=positive,
        classes=classes,
        items=holdout.problem.labels.items[holdout.items].rename("item"),
        truth=truth,
        scores={name: row.scores for name, row in rows.items()},
        problem=holdout.problem,
        n_folds=holdout.n_folds,
    )
