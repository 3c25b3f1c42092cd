"""Finding which combinations of systems beat their best member, on gold that did not choose them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ibcc.data.ids import encode
from ibcc.data.positive import positive_code
from ibcc.errors import InputError, listing
from ibcc.fusion.cfa.diversity import cognitive_diversity, mean_gaps, normalised, ranked
from ibcc.fusion.combiners.rules import weighted_mean
from ibcc.fusion.profiles import Floats, Profiles, as_profiles, class_codes, known_classes
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.metrics.intervals import Estimate, mean_interval, stratified_folds
from ibcc.metrics.ranking import Ranking, auc
from ibcc.metrics.scores import credit
from ibcc.models.base import best_class
from ibcc.progress import track

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Every subset is tried for up to this many systems, while subsets x gold scores stay within the second.
MAX_EXHAUSTIVE = 10
MAX_EXHAUSTIVE_SCORES = 5_000_000
LEAST_GOLD = 4
# After the greedy search's first step, only this many of the most helpful systems stay in the running.
SHORTLIST = 20
Members = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Judge:
    """Gold items by position, and their `truth`: true or false for a table, and otherwise a class's column.

    The methods take scores for these items, (items, classes), with one class for a table. An item
    without a score counts as middling, so that all systems are judged on the same items.
    """

    items: np.ndarray
    truth: np.ndarray
    positive: Any = None

    @classmethod
    def of(cls, profiles: Profiles, gold: Any, positive: Any = None) -> "Judge":
        """`gold` is as in `known_classes`. A table's scores are for the class `positive`."""
        known = known_classes(gold, profiles.items)
        classes = encode(known)[1] if profiles.is_table else profiles.classes
        codes = class_codes(known, profiles.items, classes)
        items = np.flatnonzero(codes >= 0)
        if not profiles.is_table:
            return cls(items, codes[items])
        code = positive_code(classes, np.bincount(codes[items]), positive)
        if code is None or len(classes) < 2:
            raise InputError(
                f"One score an item sets a class against the rest, but the gold has {listing(classes)}. "
                "Give gold of two classes, or name the scores' class with --positive (positive= in Python)."
            )
        return cls(items, codes[items] == code, classes.tolist()[code])

    @property
    def measure(self) -> str:
        return "AUC" if self.truth.dtype == bool else "accuracy"

    def part(self, chosen: np.ndarray) -> "Judge":
        """The judge of only some of these items."""
        return replace(self, items=self.items[chosen], truth=self.truth[chosen])

    def performance(self, scores: Floats) -> float:
        if self.measure == "AUC":
            return auc(_filled(scores)[:, 0], self.truth)
        return float(credit(_filled(scores), self.truth).mean())

    def record(self, scores: Floats) -> Any:
        """What `gain` needs to know of a system, item by item."""
        if self.measure == "AUC":
            return Ranking.of(_filled(scores)[:, 0], self.truth)
        return credit(_filled(scores), self.truth)

    def gain(self, record: Any, other: Any) -> Estimate:
        """The paired difference in performance, with its 95% interval."""
        return record.minus(other) if self.measure == "AUC" else mean_interval(record - other)


def _filled(scores: Floats) -> Floats:
    missing = np.isnan(scores)
    if not missing.any():
        return scores
    middling = 0.0 if missing.all() else np.median(scores[~missing])
    # A class without a score must not beat one that has a score.
    return np.where(missing, middling if scores.shape[1] == 1 else -np.inf, scores)


class TooLittleToSearch(InputError):
    """There are too few systems or gold items for a search."""


class Combination(NamedTuple):
    """Systems by position, "score" or "rank", and "equal", "diversity" or "performance" weights."""

    members: Members
    method: str
    weights: str


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """Every combination that was tried, and the one that half of the gold chose."""

    table: pd.DataFrame
    """A row for each combination, in order of `choosing`: its performance on the half of the gold that chose.
    From the other half come `performance`, `best_member` and its `member_performance`, and `gain`, the paired
    difference, with its 95% interval. `beats_member` is whether the gain is above 0, and `beyond_noise`
    whether its whole interval is. `diversity` is the members' mean cognitive diversity."""
    systems: pd.DataFrame
    """Each system alone: choosing, performance, and its diversity strength."""
    measure: str
    """AUC for a table of items x systems, and otherwise accuracy."""
    positive: Any
    exhaustive: bool
    n_held_out: int
    best_weights: pd.Series
    """The weight of each member of the first row."""

    @property
    def summary(self) -> str:
        """What was chosen and how it did, in words."""
        best, table = self.best, self.table
        measure = self.measure if self.positive is None else f"{self.measure} for {self.positive!r}"
        outcome = "a gain" if best["beyond_noise"] else "a loss" if best["gain_high"] < 0 else "within noise"
        tried = f"all {len(table):,} combinations" if self.exhaustive else f"{len(table):,} tried greedily"
        members = best["systems"] if best["n_systems"] <= 5 else f"{best['n_systems']} systems"
        return (
            f"Half of the gold chose the {best['method']} combination of {members}, with "
            f"{best['weights']} weights. On the other {self.n_held_out:,} items its {measure} is "
            f"{best['performance']:.3f}, against {best['member_performance']:.3f} for its best member, "
            f"{best['best_member']}: {outcome} ({best['gain_low']:+.3f} to {best['gain_high']:+.3f}). "
            f"Of {tried}, {table['beats_member'].sum():,} beat their best member, "
            f"{table['beyond_noise'].sum():,} by more than noise."
        )

    @property
    def best(self) -> pd.Series:
        """The first row. Ties go to fewer systems, then to score combination, then to plainer weights."""
        return self.table.iloc[0]

    def plot_gain(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each combination's gain against its diversity, and return the axes."""
        from ibcc.report.plots.diversity import plot_fusion_gain

        return plot_fusion_gain(self, ax=ax)

    def __repr__(self) -> str:
        return self.summary


def search_subsets(
    scores: Any,
    gold: Any,
    *,
    positive: Any = None,
    normalise: str | None = "min-max",
    max_exhaustive: int | None = None,
    seed: int | None = 0,
) -> Search:
    """Try subsets of two systems or more, by score and by rank, under each kind of weight.

    The gold is split in half by class. One half sets the performance weights, steers the search and
    chooses the best; the other only judges. With more than `max_exhaustive` systems the search is greedy:
    it starts from the best system and adds whichever helps most. By default that number is 10, and
    less where subsets x gold scores would pass 5 million. A table's scores are for the class `positive`.
    """
    profiles = as_profiles(scores)
    n_systems, judge = len(profiles.classifiers), Judge.of(profiles, gold, positive)
    if n_systems < 2:
        raise TooLittleToSearch("There is one system, and a search needs two or more.")
    fewest = np.bincount(judge.truth, minlength=2).min() if profiles.is_table else len(judge.truth)
    if fewest < LEAST_GOLD:
        needed = f"{LEAST_GOLD} gold items of each class" if profiles.is_table else f"{LEAST_GOLD} gold items"
        raise TooLittleToSearch(
            f"The search splits the gold in two, so it needs {needed}, and has only {fewest}."
        )
    if max_exhaustive is None:
        affordable = MAX_EXHAUSTIVE_SCORES / (len(judge.items) * len(profiles.classes))
        max_exhaustive = min(MAX_EXHAUSTIVE, max(3, int(np.log2(affordable))))
    trials = _Trials(profiles, judge, normalise, seed)
    if exhaustive := n_systems <= max_exhaustive:
        with track("Searching subsets", 2**n_systems - n_systems - 1) as advance:
            for size in range(2, n_systems + 1):
                for subset in itertools.combinations(range(n_systems), size):
                    trials.run(subset)
                    advance(1)
    else:
        _grow_greedily(trials, n_systems)
    return trials.result(exhaustive)


def _grow_greedily(trials: "_Trials", n_systems: int) -> None:
    """Add the most helpful system, the first on a tie, until three in a row have brought nothing."""
    chosen: Members = (_first_best(trials.alone),)
    history, waiting = [-np.inf], np.delete(np.arange(n_systems), chosen)
    with track("Searching subsets", min(n_systems - 1, SHORTLIST + 1)) as advance:
        while len(waiting) and len(history) - _first_best(history) <= 3:
            larger = [tuple(sorted((*chosen, new))) for new in waiting.tolist()]
            merits = [trials.run(subset) for subset in larger]
            chosen = larger[best := _first_best(merits)]
            by_merit = np.argsort(np.negative(merits), kind="stable")
            waiting = waiting[np.sort(by_merit[by_merit != best][:SHORTLIST])]
            history.append(max(merits))
            advance(1)
    if len(chosen) < n_systems:
        trials.run(tuple(range(n_systems)))


def _first_best(merits: Floats | list[float]) -> int:
    return int(best_class(np.array([merits]))[0])


class _Half:
    """Half of the gold, with the systems' scores and ranks on it."""

    def __init__(self, judge: Judge, scaled: Profiles, ranks: Profiles) -> None:
        self.judge = judge
        self.values = {"score": scaled.scores[:, judge.items], "rank": -ranks.scores[:, judge.items]}

    def alone(self) -> Floats:
        return np.array([self.judge.performance(system) for system in self.values["score"]])

    def fused(self, combination: Combination, weights: Floats) -> Floats:
        mean = weighted_mean(self.values[combination.method][list(combination.members)], weights)
        # Rounding to 40 bits takes away the noise of summing, which would otherwise break ties.
        fraction, exponent = np.frexp(mean)
        return np.ldexp(np.rint(fraction * 2.0**40), exponent - 40)


class _Trials:
    """Tries combinations and keeps their rows."""

    def __init__(self, profiles: Profiles, judge: Judge, normalise: str | None, seed: int | None) -> None:
        scaled, ranks = normalised(profiles, normalise), ranked(profiles)
        fold = stratified_folds(judge.truth, 2, seed)
        self.choosing, self.judging = (_Half(judge.part(fold == half), scaled, ranks) for half in (0, 1))
        self.names, self.gaps = profiles.classifiers, cognitive_diversity(scaled, normalise=None).to_numpy()
        self.alone, self.held_out = self.choosing.alone(), self.judging.alone()
        self.records = [self.judging.judge.record(system) for system in self.judging.values["score"]]
        self.rows: dict[Combination, dict[str, Any]] = {}

    def run(self, subset: Members) -> float:
        """Try every way of combining a subset, and return the best performance on the choosing half."""
        strength = mean_gaps(self.gaps[np.ix_(subset, subset)])
        member, judge = subset[_first_best(self.held_out[list(subset)])], self.judging.judge
        merits = []
        for combination in self._combinations(subset):
            weights = self._weights(combination)
            merits.append(self.choosing.judge.performance(self.choosing.fused(combination, weights)))
            gain = judge.gain(judge.record(self.judging.fused(combination, weights)), self.records[member])
            self.rows[combination] = {
                "systems": " + ".join(str(self.names[at]) for at in subset),
                "n_systems": len(subset),
                "method": combination.method,
                "weights": combination.weights,
                "choosing": merits[-1],
                "performance": self.held_out[member] + gain.value,
                "best_member": self.names[member],
                "member_performance": self.held_out[member],
                "gain": gain.value,
                "gain_low": gain.low,
                "gain_high": gain.high,
                "beats_member": gain.value > TIE_TOLERANCE,
                "beyond_noise": gain.low > TIE_TOLERANCE,
                "diversity": strength.mean(),
            }
        return max(merits)

    def result(self, exhaustive: bool) -> Search:
        order = sorted(self.rows, key=lambda combination: -round(self.rows[combination]["choosing"], 12))
        judge, weights = self.judging.judge, self._weights(order[0])
        alone = {"choosing": self.alone, "performance": self.held_out, "strength": mean_gaps(self.gaps)}
        return Search(
            table=pd.DataFrame([self.rows[combination] for combination in order]),
            systems=pd.DataFrame(alone, index=self.names.rename("system")),
            measure=judge.measure,
            positive=judge.positive,
            exhaustive=exhaustive,
            n_held_out=len(judge.items),
            best_weights=pd.Series(
                weights / weights.sum(), self.names[list(order[0].members)], name="weight"
            ),
        )

    def _combinations(self, subset: Members) -> Iterator[Combination]:
        # The two members of a pair are always equally diverse.
        kinds = ("equal", "diversity", "performance") if len(subset) > 2 else ("equal", "performance")
        return (Combination(subset, method, kind) for method in ("score", "rank") for kind in kinds)

    def _weights(self, combination: Combination) -> Floats:
        members = list(combination.members)
        if combination.weights == "equal":
            return np.ones(len(members))
        by_diversity = combination.weights == "diversity"
        weights = mean_gaps(self.gaps[np.ix_(members, members)]) if by_diversity else self.alone[members]
        return weights if weights.any() else np.ones(len(members))
