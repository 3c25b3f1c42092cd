"""Running a finished data set through the retirement and routing policy, as if it were live."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.retirement import OPEN, SETTLED, STATUSES, RetirementRule, probable_view
from ibcc.crowd.routing import best_pairs, gains_of
from ibcc.crowd.view import CrowdView, normalised
from ibcc.data.problem import Problem, UndefinedClasses
from ibcc.errors import InputError, collect_notices, listing
from ibcc.kernels.blocks import expand_ranges
from ibcc.kernels.grouping import group, pieces, tally
from ibcc.kernels.routing import score_stopping
from ibcc.metrics.scores import accuracy
from ibcc.models.base import Aggregator
from ibcc.models.estimator import IBCC
from ibcc.models.voting import vote_shares
from ibcc.progress import track
from ibcc.readers.frames import as_labels, load_gold

POLICY, FIXED, MARGIN = "ibcc", "fixed-count", "vote-margin"
ALL_BY_VOTE, ALL_BY_MODEL = "all-labels-vote", "all-labels-ibcc"
# The simple rules are scored up to this count or margin, on this many random orders of the labels.
_MOST_SETTINGS, _ORDERS = 50, 5


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """What a policy would have spent and achieved.

    `metrics` has a row for each policy: `labels_used`, `accuracy`, `share_used` and `setting`; the policy's
    own also has `settled`, `expert`, `reopened`, `error_asked` and `error_among_settled` (on the gold). The simple
    rules are shown at their first setting that spends as much as the policy did. `curve` has every round
    and setting. `items` gives each item's `status`, `label`, `n_labels` and whether it was
    `reopened`, and `asked` the positions of the labels that were revealed.
    """

    metrics: pd.DataFrame
    curve: pd.DataFrame
    items: pd.DataFrame
    asked: np.ndarray
    simulated: bool = False

    def summary(self) -> str:
        """The result in a few sentences."""
        own, vote = self.metrics.loc[POLICY], self.metrics.loc[ALL_BY_VOTE]
        # Rounded as the table is, since a share can lie half way.
        ours, theirs = (round(float(row.accuracy), 3) for row in (own, vote))
        text = (
            f"With {own.labels_used:,.0f} of the {vote.labels_used:,.0f} {'simulated ' * self.simulated}labels "
            f"({own.share_used:.0%}), the policy is right on {ours:.1%} of the gold items. "
            f"Majority vote on all labels is right on {theirs:.1%}.\n"
            f"Items settled: {own.settled:,.0f}. Reopened on the way: {own.reopened:,.0f}. "
            f"Left for an expert, but scored on the model's label: {own.expert:,.0f}."
        )
        if pd.isna(own.error_among_settled):
            return text
        asked = "" if pd.isna(own.error_asked) else f"; at most {100 * own.error_asked:g}% was asked for"
        return f"{text}\nOf the settled gold items, {own.error_among_settled:.1%} were wrong{asked}."

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy against labels used, and return the axes."""
        from ibcc.report.plots.crowd import plot_replay

        return plot_replay(self, ax)

    def __repr__(self) -> str:
        return f"<Replay: {self.summary()}>"


def replay(
    labels: Any,
    gold: Any = None,
    *,
    model: Aggregator | None = None,
    error_rate: float | None = None,
    costs: Any = None,
    min_labels: int = RetirementRule.min_labels,
    max_labels: int | None = None,
    cap: int | None = None,
    seed: int | None = 0,
) -> Replay:
    """Replay finished labels, revealing each only when the policy asks for it.

    In each round a copy of `model` (by default `IBCC()`) is fitted on the revealed labels alone, every item
    is judged afresh by the `RetirementRule` of the next four settings, as `plan_next` does, and each open one
    is put to the best of the workers who did answer it, at most `cap` items a worker and round.
    Gold only scores.
    """
    rule = RetirementRule(error_rate, costs, min_labels, max_labels)
    if cap is not None and not cap >= 1:
        raise InputError(f"cap is {cap}. Give a number of items, 1 or more.")
    model = IBCC() if model is None else model.unfitted()
    problem, truth = _blind(as_labels(labels), gold, model)
    rule.losses(problem.classes)
    scored, rng = np.flatnonzero(truth >= 0), np.random.default_rng(seed)

    def score(fitted: Aggregator) -> float:
        return accuracy(fitted.proba_.to_numpy()[scored], truth[scored])

    whole = score(model.fit_problem(problem))
    project, rounds = _Project(problem, model, rule, cap, rng), []
    with track("Replaying") as advance:
        while (project.status == OPEN).any():
            project.play_round()
            rounds.append((POLICY, project.round, np.count_nonzero(project.asked), score(model)))
            advance(1)

    simple, by_vote = _simple_rules(problem, truth, rng)
    total, is_wrong = len(problem.labels), np.where(truth >= 0, project.decision != truth, np.nan)
    curve = [*rounds, *simple, (ALL_BY_VOTE, None, total, by_vote), (ALL_BY_MODEL, None, total, whole)]
    return summarised(
        curve, project.table(), is_wrong, rule, np.flatnonzero(project.asked), problem.labels.simulated
    )


def summarised(
    points: list[tuple[str, Any, Any, float]],
    items: pd.DataFrame,
    is_wrong: np.ndarray,
    rule: RetirementRule,
    asked: np.ndarray,
    simulated: bool,
) -> Replay:
    """A replay from its points of policy, setting, labels used and accuracy. `is_wrong` is NaN without gold."""
    table = pd.DataFrame(points, columns=["policy", "setting", "labels_used", "accuracy"]).astype(
        {"setting": "Int64"}
    )
    by_policy = dict(list(table.groupby("policy", sort=False)))
    spent = by_policy[POLICY]["labels_used"].iloc[-1]
    # Each other policy is shown at its first setting that spends as much.
    shown = [
        own.index[min(own["labels_used"].searchsorted(spent), len(own) - 1)] for own in by_policy.values()
    ]
    metrics = table.loc[shown].set_index("policy")[["labels_used", "accuracy", "setting"]]
    metrics.insert(2, "share_used", metrics["labels_used"] / table["labels_used"].max())
    metrics.loc[POLICY, "setting"] = pd.NA
    counts = items["status"].value_counts()
    own = {
        "settled": pd.array([counts["settled"]], "Int64"),
        "expert": pd.array([counts["expert"]], "Int64"),
        "reopened": pd.array([items["reopened"].sum()], "Int64"),
        "error_asked": rule.asked_error or np.nan,
        "error_among_settled": pd.Series(is_wrong[items["status"] == "settled"]).mean(),
    }
    curve = table.dropna(subset="setting").astype({"setting": int})
    return Replay(metrics.join(pd.DataFrame(own, [POLICY])), curve, items, asked, simulated)


def _blind(labels: Any, gold: Any, model: Aggregator) -> tuple[Problem, np.ndarray]:
    """The problem without its gold, and each item's true class or -1."""
    gold = labels.gold if gold is None else gold
    if gold is None:
        raise InputError(
            "A replay is scored on gold, and none was given. Give it with --gold (gold= in Python)."
        )
    meaning = {"abstain": model.abstain, "answer_map": model.answer_map}
    scoring = Problem.build(labels, load_gold(gold), classes=model.classes, **meaning)
    try:
        blind = Problem.build(replace(labels, gold=None), classes=scoring.classes, **meaning)
    except UndefinedClasses:
        raise UndefinedClasses(
            f"The answers ({listing(labels.answers)}) are not the classes ({listing(scoring.classes)}), and a "
            "replay may not learn their meaning from the gold. Give it with --answer-map ANSWER=CLASS "
            "(model=IBCC(answer_map=...) in Python)."
        ) from None
    return blind.with_answers_in_class_order(), scoring.gold


class _Project:
    """A project that knows who can be asked about each item, but no answer until it asks."""

    def __init__(
        self,
        problem: Problem,
        model: Aggregator,
        rule: RetirementRule,
        cap: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.model, self.rule, self.rng = problem, model, rule, rng
        self.labels = problem.labels
        self.cap = min(cap or len(self.labels), len(self.labels))
        self.asked = np.zeros(len(self.labels), bool)
        n_items = len(self.labels.items)
        self.status, self.decision = np.full(n_items, OPEN), np.zeros(n_items, np.int64)
        self.reopened, self.round = np.zeros(n_items, bool), 0
        self.view: CrowdView | None = None

    def play_round(self) -> None:
        """Ask for labels, refit, and retire."""
        self.round += 1
        self.asked[self._choose()] = True
        # Codes stay those of the whole set, so that workers who were never asked count as typical ones.
        columns = ("item", "worker", "answer", "time", "row_key")
        revealed = {
            name: values[self.asked] for name in columns if (values := getattr(self.labels, name)) is not None
        }
        with collect_notices(quiet=True):
            self.model.fit_problem(replace(self.problem, labels=replace(self.labels, **revealed)))
        self.view = probable_view(self.model)
        exhausted = np.diff(self.view.labels.by_item[0]) == np.diff(self.labels.by_item[0])
        was_settled = self.status == SETTLED
        self.status, self.decision = self.rule.decide(self.view, exhausted)
        self.reopened |= was_settled & (self.status != SETTLED)

    def _choose(self) -> np.ndarray:
        labels = self.labels
        # Shuffled, so that neither ties nor the first round favour the order of the file.
        rows = self.rng.permutation(np.flatnonzero(~self.asked & (self.status == OPEN)[labels.item]))
        item, worker = labels.item[rows], labels.worker[rows]
        if self.view is None:
            # Nothing is known of anyone yet, and workers can be judged only against each other.
            gains, per_item, cap = (
                np.zeros(len(rows)),
                min(max(self.rule.min_labels, 2), self.rule.max_labels or len(rows)),
                len(rows),
            )
        else:
            gains, per_item, cap = _gains(self.view, item, worker), 1, self.cap
        wanted, capacity = np.full(len(labels.items), per_item), np.full(len(labels.workers), cap)
        return rows[best_pairs(item, worker, gains, wanted, capacity)]

    def table(self) -> pd.DataFrame:
        columns = {
            "status": pd.Categorical.from_codes(self.status, STATUSES),
            "label": self.problem.classes[self.decision],
            "n_labels": tally(self.labels.item[self.asked], len(self.status)),
            "reopened": self.reopened,
        }
        return pd.DataFrame(columns, self.labels.items.rename("item"))


def _gains(view: CrowdView, item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    gains = np.empty(len(item))
    start, order = group(worker, len(view.n_labels))
    for workers in view.batches(np.flatnonzero(np.diff(start))):
        owner, places = expand_ranges(start, workers)
        pairs = order[places]
        gains[pairs] = gains_of(view.proba, normalised(view.present_dirichlet(workers)), item[pairs], owner)
    return gains


def _simple_rules(
    problem: Problem, truth: np.ndarray, rng: np.random.Generator
) -> tuple[list[tuple[str, int, Any, float]], float]:
    """The curves of a fixed count and of a vote margin, and the accuracy of voting on all labels."""
    labels, n_scored = problem.labels, np.count_nonzero(truth >= 0)
    start = labels.by_item[0]
    most = min(int(np.diff(start).max()), _MOST_SETTINGS)
    used, right = np.zeros((2, most), np.int64), np.zeros((2, most))
    for _ in range(_ORDERS):
        shuffled = rng.permutation(len(labels))
        votes = problem.answer_class[labels.answer[shuffled[group(labels.item[shuffled], len(truth))[1]]]]
        for piece in pieces(len(truth), 1 << 20):
            score_stopping(
                start[piece.start : piece.stop + 1], votes, truth[piece], len(problem.classes), used, right
            )
    rows = [
        (name, setting + 1, round(used[rule, setting] / _ORDERS), right[rule, setting] / _ORDERS / n_scored)
        for rule, name in enumerate((FIXED, MARGIN))
        for setting in range(most)
        if setting == 0 or used[rule, setting] > used[rule, setting - 1]
    ]
    return rows, accuracy(vote_shares(problem)[truth >= 0], truth[truth >= 0])
