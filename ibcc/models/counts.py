"""A fitted question's items as a population: how many are of each class, and which ones to check next."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ibcc.data.gold import (
    AUDIT,
    KEY,
    RANDOM,
    TRAINING,
    UNDECLARED,
    audit_keys,
    drawn_items,
    origin_codes,
    training_items,
)
from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.data.problem import Problem
from ibcc.errors import InputError, collect_notices, listing
from ibcc.metrics.audits import (
    audit_chances,
    audit_priority,
    audited_count,
    draw_audit,
    expected_width,
    looks_picked,
)
from ibcc.metrics.intervals import Estimate
from ibcc.models.base import Aggregator
from ibcc.models.engine import Design, lay_out
from ibcc.models.gold.correction import learn_correction
from ibcc.models.priors import make_prior

# Fewer gold items than this look random however they were picked.
_LEAST_TO_SEEM_RANDOM = 30
_RAKINGS = 30


class Sample(NamedTuple):
    """How the random gold and all audits together sampled the items. The arrays are (items,)."""

    chances: np.ndarray
    """Each one's chance of being sampled and reached by the expert."""
    is_blank: np.ndarray
    """Left blank on a sheet, above a row that was answered."""
    is_skipped: np.ndarray
    """Those of the blank that are unlike the answered, which therefore cannot stand for them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Census:
    """What the crowd and the gold say of each item's classes. Training items are in none of its results."""

    items: pd.Index
    classes: pd.Index
    proba: np.ndarray
    """(items, classes), by the labels alone."""
    expected: np.ndarray
    """The same, corrected by the gold, in which no item is held at its class."""
    checked: np.ndarray
    """The positions of the items with gold."""
    answers: np.ndarray
    """bool (checked, classes)"""
    origins: np.ndarray
    """(items,): codes of `data.gold.ORIGINS`, declared or assumed."""
    assumed: int = UNDECLARED
    """The origin that was assumed for gold of which none was declared."""
    audits: tuple[pd.DataFrame, ...] = ()
    """What `draw` gave for each round so far."""
    weight: np.ndarray | None = None
    """(items,): the chance that the question applies."""
    fields: pd.DataFrame | None = None
    exclusive: bool = True
    """Whether each item is of exactly one class, unlike the species of a survey."""

    @classmethod
    def of(cls, model: Aggregator) -> Self:
        """The census of any fitted method."""
        problem, assumed = model.problem_, UNDECLARED
        if getattr(model, "cluster_", None):
            raise InputError("Counts and audits need a model that was fitted on one machine.")
        if not problem.has_gold:
            proba = expected = _as_shares(model)
        else:
            unaided, correction = getattr(model, "unaided_", None), getattr(model, "correction_", None)
            design = Design(lay_out(problem, None), problem.answer_class, make_prior(None, None, problem))
            if unaided is None or correction is None:
                proba = _as_shares(_without_gold(model))
                correction = learn_correction(problem, design, proba)
            else:
                proba, design = unaided.proba, replace(design, worker_weight=unaided.posterior.worker_weight)
            expected, assumed = correction.apply(proba, design), correction.assumed
        checked = np.flatnonzero(problem.gold >= 0)
        if (
            assumed == RANDOM
            and np.count_nonzero(problem.origins[checked] == UNDECLARED) < _LEAST_TO_SEEM_RANDOM
        ):
            assumed = UNDECLARED
        return cls(
            items=problem.labels.items,
            classes=problem.classes,
            proba=proba,
            expected=expected,
            checked=checked,
            answers=problem.gold[checked, None] == np.arange(len(problem.classes)),
            origins=problem.assuming(assumed).origins,
            assumed=assumed,
            audits=problem.audits,
            weight=problem.item_weight,
            fields=problem.labels.item_fields,
        )

    @classmethod
    def of_options(cls, options: Mapping[Any, "Census"], yes: Any) -> "Census":
        """The census of options of which several may apply, from that of the class `yes` of each."""
        columns: dict[str, Any] = {
            name: np.column_stack(
                [getattr(each, name)[:, each.classes.get_loc(yes)] for each in options.values()]
            )
            for name in ("proba", "expected", "answers")
        }
        # Gold is a random sample only if it looks like one for every option.
        sceptic = max(options.values(), key=lambda each: each.assumed != RANDOM)
        return replace(sceptic, classes=pd.Index(options), exclusive=False, **columns)

    @classmethod
    def of_presence(
        cls,
        labels: Labels,
        species: pd.Index,
        proba: np.ndarray,
        answers: np.ndarray,
        *,
        is_gold: np.ndarray,
        origins: pd.Series | None = None,
        **details: Any,
    ) -> Self:
        """The census of a survey. Its gold gives intervals only if `origins`, by item, say that it is a sample."""
        codes = np.full(len(labels.items), UNDECLARED, np.int8)
        if origins is not None:
            place = match(origins.index, labels.items)
            codes[place[place >= 0]] = origin_codes(origins)[place >= 0]
        codes[training_items(labels)] = TRAINING
        known: dict[str, Any] = {"checked": np.flatnonzero(is_gold), "answers": answers, "origins": codes}
        crowd: dict[str, Any] = {
            "items": labels.items,
            "fields": labels.item_fields,
            "proba": proba,
            "expected": proba,
        }
        return cls(classes=species, exclusive=False, **known, **crowd, **details)

    @cached_property
    def mass(self) -> np.ndarray:
        """(items,): how much of an item each counts for."""
        mass = np.ones(len(self.items)) if self.weight is None else self.weight.copy()
        mass[self.checked] = 1
        return mass * (self.origins != TRAINING)

    @cached_property
    def is_checked(self) -> np.ndarray:
        return np.bincount(self.checked, minlength=len(self.items)) > 0

    @cached_property
    def is_sampled(self) -> np.ndarray:
        """bool (items,): the gold that stands for other items, as it was drawn with known chances."""
        return self.is_checked & np.isin(self.origins, (RANDOM, AUDIT))

    @cached_property
    def sample(self) -> Sample:
        n_random = np.count_nonzero(self.is_sampled & (self.origins == RANDOM))
        chances = (self.mass > 0) * n_random / max(int(np.count_nonzero(self.mass)), 1)
        is_blank, is_skipped = np.zeros((2, len(self.items)), np.bool_)
        unplaced = self.is_sampled & (self.origins == AUDIT)
        sheets = [match(drawn_items(audit), self.items) for audit in self.audits]
        rounds = [(rows[rows >= 0], audit) for rows, audit in zip(sheets, self.audits, strict=True)]
        # Rounds share items, and some were never answered, so the fullest claims its answers first.
        rounds.sort(key=lambda each: unplaced[each[0]].sum() ** 2 / max(len(each[0]), 1))
        for rows, audit in reversed(rounds):
            if not unplaced[rows].any():
                continue
            reached = rows[: np.flatnonzero(unplaced[rows])[-1] + 1]
            blank = reached[~self.is_checked[reached] & (self.mass[reached] > 0)]
            is_blank[blank] = True
            # A sheet is in random order, so a part of it is a smaller audit, unless the expert chose that part.
            n_taken = unplaced[rows].sum()
            if looks_picked(self.proba[reached], unplaced[reached]):
                is_skipped[blank], n_taken = True, len(reached)
            chances += np.append(audit["chance"], 0)[match(self.items, audit.index)] * n_taken / len(rows)
            unplaced[rows] = False
        if unplaced.any():
            # These were drawn for another model. The same labels give the same chances.
            chances += audit_chances(self._priority, unplaced.sum())
        return Sample(chances, is_blank, is_skipped)

    def set_apart(self, problem: Problem) -> Problem:
        """The problem with any gold that was taken for training declared so, which keeps it out of scores."""
        return problem.assuming(TRAINING) if self.assumed == TRAINING else problem

    def truth(self, code: int) -> np.ndarray:
        """(items,): 1 or 0 for whether a checked item is of this class, and NaN for the others."""
        truth = np.full(len(self.items), np.nan)
        truth[self.checked] = self.answers[:, code]
        return truth

    def real(self, code: int) -> np.ndarray:
        """(items,): how much of a member of the class each is expected to be. They add up to its count."""
        rows, truth, open_mass = np.flatnonzero(self.mass), self.truth(code), self.mass * ~self.is_checked
        expected, known = self.expected[:, code] * open_mass, np.nan_to_num(truth) * self.mass
        surplus = self._count(code, rows, truth).value - known.sum() - expected.sum()
        # Members that only the checks reveal may be anywhere, and false alarms are where members were expected.
        room = open_mass - expected if surplus > 0 else expected
        return known + expected + surplus * room / max(room.sum(), 1e-300)

    def count_unchecked(self, code: int, among: np.ndarray) -> Estimate:
        """How many of the items under a mask are of a class, leaving out those with gold."""
        rows, truth = np.flatnonzero(among & (self.mass > 0)), self.truth(code)
        return Estimate(*np.subtract(self._count(code, rows, truth), np.nansum(truth[rows])).tolist())

    def count(self, rows: np.ndarray, proba: np.ndarray, truth: np.ndarray, expected: np.ndarray) -> Estimate:
        """`audited_count` for the items at `rows`, of which the other arrays speak.

        The interval allows any answer on the rows that the expert skipped.
        """
        is_skipped = self.sample.is_skipped[rows]
        chances = self.sample.chances[rows] * (self.is_sampled[rows] | is_skipped)

        def supposing(answers: Any) -> Estimate:
            answers = np.where(is_skipped, answers, truth)
            return audited_count(proba, answers, chances, expected=expected, weight=self.mass[rows])

        likely = supposing(expected)
        return Estimate(likely.value, supposing(0).low, supposing(1).high) if is_skipped.any() else likely

    def counts(self, by: str | None = None) -> pd.DataFrame:
        """By class, and first by the values of an item field if one is named.

        The columns are `estimate`, `low` and `high` in items, the same three as shares, and `n_checked`: the
        sampled items of the class.
        """
        codes, values = self._groups(by)
        rows = np.flatnonzero(self.mass)
        present, place = np.unique(codes[rows], return_inverse=True) if by else ([0], codes[rows])
        member = sparse.csr_array((np.ones(len(rows)), (place, rows)), (len(present), len(self.items)))
        totals, of_checked = (member @ self.mass)[:, None], member[:, self.checked]
        known, open_mass = of_checked @ self.answers, member.multiply(self.mass * ~self.is_checked)
        estimate = known + open_mass @ self.expected
        n_checked = of_checked @ (self.answers & self.is_sampled[self.checked, None])
        low, high = np.full((2, *estimate.shape), np.nan)
        has_interval = (member @ self.is_sampled > 0) | (member @ ~self.is_checked == 0)
        for code in range(len(self.classes) * has_interval.any()):
            truth = self.truth(code)
            for at in np.flatnonzero(has_interval):
                group = member.indices[member.indptr[at] : member.indptr[at + 1]]
                estimate[at, code], low[at, code], high[at, code] = self._count(code, group, truth)
        overall = None if by is None else self.counts()["estimate"].to_numpy() - known.sum(axis=0)
        room = open_mass.sum(axis=1)[:, None]
        estimate = known + self._raked((estimate - known).clip(0), room, overall)
        totals[totals == 0] = np.nan
        in_items = {
            "estimate": estimate,
            "low": np.minimum(low, estimate),
            "high": np.maximum(high, estimate),
        }
        shares = dict(
            zip(("share", "share_low", "share_high"), np.divide([*in_items.values()], totals), strict=True)
        )
        index = self.classes.rename("class")
        if by is not None:
            index = pd.MultiIndex.from_product([values[present].rename(by), index])
        columns = in_items | shares | {"n_checked": n_checked.astype(int)}
        return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)

    def draw(self, n: int, seed: int | None = 0) -> pd.DataFrame:
        """A round of `n` items without gold, for `audits`: by item, its `chance` and its `row`, or -1."""
        if not isinstance(n, numbers.Integral) or n < 1:
            raise InputError(f"n is {n!r}. Give the number of items to check, 1 or more.")
        priority = self._priority
        chances = audit_chances(priority * ~self.is_checked, n)
        if not chances.any():
            raise InputError("Every item has gold or is a training subject, so none is left to check.")
        drawn, row = draw_audit(self.proba, chances, seed), np.full(len(chances), -1, np.int32)
        row[np.random.default_rng(seed).permutation(np.sort(drawn))] = np.arange(len(drawn))
        # An item of an earlier round has the chance that it would have had, so that rounds weigh alike.
        scale = (chances[chances > 0] / priority[chances > 0]).max()
        return pd.DataFrame(
            {"chance": np.minimum(priority * scale, 1), "row": row}, self.items.rename("item")
        )

    def sheet(self, audit: pd.DataFrame) -> pd.DataFrame:
        """A round's items in random order: `item`, a blank `truth`, the item fields and `audit_key`."""
        items = drawn_items(audit)
        sheet = pd.DataFrame({"item": items, "truth": pd.Series([None] * len(items), dtype=object)})
        for name, column in self._fields_of(items).items():
            if name not in ("item", "truth", KEY, "gold_sample", "is_training"):
                sheet[name] = column.array
        return sheet.assign(**{KEY: audit_keys(items)})

    def forecast(self, audit: pd.DataFrame, code: int) -> float:
        """The width, in items, to expect of a class's interval once this round has been answered."""
        rows, chances = np.flatnonzero(self.mass), audit["chance"].to_numpy()
        together = (self.sample.chances + chances) * (self.is_sampled | ~self.is_checked)
        arrays = self.proba[:, code], self.truth(code), together, chances * ~self.is_checked
        return expected_width(
            *(each[rows] for each in arrays), expected=self.expected[rows, code], weight=self.mass[rows]
        )

    @cached_property
    def _priority(self) -> np.ndarray:
        priority, rows = np.zeros(len(self.items)), np.flatnonzero(self.mass)
        if len(rows):
            priority[rows] = audit_priority(self.proba[rows]) * self.mass[rows]
        return priority

    def _count(self, code: int, rows: np.ndarray, truth: np.ndarray) -> Estimate:
        if self.exclusive and len(self.classes) == 2 and code != self._rarer:
            # Two classes have one count between them.
            other, total = self._count(self._rarer, rows, 1 - truth), float(self.mass[rows].sum())
            return Estimate(total - other.value, total - other.high, total - other.low)
        return self.count(rows, self.proba[rows, code], truth[rows], self.expected[rows, code])

    @cached_property
    def _rarer(self) -> int:
        return int((self.mass @ self.proba).argmin())

    def _raked(self, counts: np.ndarray, room: np.ndarray, overall: np.ndarray | None) -> np.ndarray:
        """(groups, classes) counts, scaled to fill each group's `room` and to add up to each class's `overall`."""
        for _ in range(_RAKINGS):
            if overall is not None:
                counts = counts * overall / counts.sum(axis=0).clip(1e-300)
            if self.exclusive:
                counts = counts * room / counts.sum(axis=1, keepdims=True).clip(1e-300)
            counts = np.minimum(counts, room)
        return counts

    def _fields_of(self, items: pd.Index) -> pd.DataFrame:
        fields = pd.DataFrame() if self.fields is None else self.fields[~self.fields.index.duplicated()]
        return fields.reset_index(drop=True).reindex(match(items, fields.index))

    def _groups(self, by: str | None) -> tuple[np.ndarray, pd.Index]:
        """Each item's position among the field's values, of which the last is blank."""
        if by is None:
            return np.zeros(len(self.items), np.intp), pd.Index([None])
        fields = self._fields_of(self.items)
        if by not in fields:
            raise InputError(
                f"There is no item field {by!r} to count by. Give the labels again with it, or choose among "
                f"those that were read: {listing(fields.columns, 20) or 'none'}."
            )
        codes, values = encode(fields[by])
        return np.where(codes < 0, len(values), codes), values.astype(object).append(pd.Index([None]))


def _without_gold(model: Aggregator) -> Aggregator:
    with collect_notices(quiet=True):
        return model.unfitted().fit_problem(model.problem_.without_gold())


def _as_shares(model: Aggregator) -> np.ndarray:
    """Probabilities as they are, and a method's scores scaled to sum to 1 on each item."""
    scores = model.proba_.to_numpy()
    return (
        scores
        if model.gives_probabilities
        else (scores + 1e-12) / (scores + 1e-12).sum(axis=1, keepdims=True)
    )
