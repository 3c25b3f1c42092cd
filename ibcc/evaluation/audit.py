"""Audits of a fitted model: the sheet for the expert, and what its answers say of counts, errors and candidates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ibcc.data.gold import AUDIT, BY_CLASS, BY_VOTES, MISTAKES, RANDOM, TRAINING, UNDECLARED
from ibcc.errors import listing
from ibcc.evaluation.holdout import Holdout
from ibcc.metrics.intervals import Estimate
from ibcc.models.base import Aggregator
from ibcc.models.counts import Census
from ibcc.text import count, percent, quoted

_PICKED = {
    RANDOM: "picked at random",
    BY_VOTES: "picked by their votes",
    BY_CLASS: "picked by class",
    TRAINING: "training subjects",
    MISTAKES: "picked because the crowd got them wrong",
    AUDIT: "audited",
}
_MOST_NAMED, _MOST_OFFERED, _FAR_FROM_LABELS = 4, 60, 0.1


class Round(NamedTuple):
    """One audit."""

    sheet: pd.DataFrame
    record: pd.DataFrame
    """What must be remembered of the draw, in `Problem.audits`."""
    summary: str
    """What the answers should buy."""

    @classmethod
    def of(cls, census: Census, n: int, seed: int | None = 0) -> "Round":
        record = census.draw(n, seed)
        sizes = census.counts()["estimate"].to_numpy()
        rarest = int(np.where(sizes >= 1, sizes, np.inf).argmin())
        names = listing(census.classes, _MOST_OFFERED)
        answer = (
            f"one of {names}"
            if census.exclusive
            else f"all that apply of {names}, with ; between, or `nothing`"
        )
        sheet, width = census.sheet(record), round(census.forecast(record, rarest))
        gain = f"a 95% interval about {count(width, 'item')} wide" if width else "exactly"
        summary = (
            f"Checking {count(len(sheet), 'item')} should give the number of {quoted(census.classes[rarest])}, "
            f"now put at {sizes[rarest]:,.0f}, {gain}. Fill in `truth` from the top, with {answer}. "
            "Give a best guess rather than skip a row."
        )
        return cls(sheet, record, summary)


def audit(model: Aggregator, n: int = 100, seed: int | None = 0) -> pd.DataFrame:
    """The `n` items whose true classes would teach most, as a sheet for an expert.

    It has `item`, a blank `truth`, the item fields and `audit_key`, in random order and with no hint of the
    crowd's answer. Fill it in from the top, and give it to `partial_fit` as gold. The model remembers each
    item's chance of being drawn. `attrs["summary"]` says what width of interval the answers should buy.
    """
    drawn = Round.of(Census.of(model), n, seed)
    model.problem_ = replace(model.problem_, audits=with_round(model.problem_.audits, drawn.record))
    drawn.sheet.attrs["summary"] = drawn.summary
    return drawn.sheet


def with_round(audits: Sequence[pd.DataFrame], record: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    """The rounds with one more. A round that is drawn again counts once."""
    return (*(earlier for earlier in audits if not earlier.equals(record)), record)


def counts(model: Aggregator, by: str | None = None) -> pd.DataFrame:
    """The table of counts.csv for any fitted method: each class's number and share, in all or `by` an item field."""
    return Census.of(model).counts(by)


def candidates(census: Census, scores: np.ndarray, code: int) -> pd.DataFrame:
    """By item: its `rank` for a class, and the `purity` and `completeness` to expect of the list down to it.

    `scores` (items,) order the list. Gold counts as known, and training subjects have no rank.
    """
    rows, truth, real = np.flatnonzero(census.mass), census.truth(code), census.real(code)
    rows = rows[
        np.argsort(-np.where(np.isnan(truth), scores * census.mass, 3 * truth - 1)[rows], kind="stable")
    ]
    found, rank = real[rows].cumsum(), np.arange(1, len(rows) + 1)
    columns = {"rank": rank, "purity": found / rank, "completeness": found / max(real[rows].sum(), 1e-300)}
    table = pd.DataFrame(columns, rows).astype({"rank": "Int64"}).reindex(range(len(scores)))
    return table.set_axis(census.items.rename("item"))


def settled_error(
    model: Aggregator,
    census: Census,
    settled: float,
    seed: int | None = 0,
    held_out: np.ndarray | None = None,
) -> Estimate | None:
    """The share of wrong labels among the items that reach this probability, or None if no sampled item does.

    Each gold item is judged by the probabilities that it gets when its own gold is held out. `held_out` holds
    those, as a row of `Comparison.scores`, if they are at hand.
    """
    if np.count_nonzero(census.is_sampled) < 2:
        return None
    holdout, proba = (
        Holdout(census.set_apart(model.problem_), model, seed=seed),
        model.proba_.to_numpy(copy=True),
    )
    proba[holdout.items] = holdout.of_fitted(model) if held_out is None else held_out
    top, truth = proba.max(axis=1), np.full(len(proba), np.nan)
    truth[census.checked] = ~census.answers[
        np.arange(len(census.checked)), proba[census.checked].argmax(axis=1)
    ]
    rows = np.flatnonzero((top >= settled) & (census.mass > 0))
    if not census.is_sampled[rows].any():
        return None
    wrong = census.count(rows, 1 - top[rows], truth[rows], 1 - top[rows])
    return Estimate(*(float(each / census.mass[rows].sum()) for each in wrong))


def _origin_sentences(census: Census) -> list[str]:
    """What kinds of gold there are, what was assumed, and what is left out of the counts."""
    sentences = []
    if census.assumed != UNDECLARED:
        sentences.append(
            f"Gold of unknown origin was taken to be {_PICKED[census.assumed]}, which explains it best. "
            "If you know how it was picked, say so with --gold-sample."
        )
    elif UNDECLARED in census.origins[census.checked] and not census.is_checked.all():
        sentences.append(
            "Gold of unknown origin may not be a fair sample, so no interval rests on it. "
            "If it was picked at random, say --gold-sample random."
        )
    sizes = {origin: np.count_nonzero(census.origins[census.checked] == origin) for origin in _PICKED}
    if np.count_nonzero([*sizes.values()]) > 1:
        kinds = ", ".join(f"{size:,} {_PICKED[origin]}" for origin, size in sizes.items() if size)
        sentences.append(f"The gold items are: {kinds}.")
    if n_training := np.count_nonzero(census.origins == TRAINING):
        sentences.append(
            f"Every count, share and list leaves out {count(int(n_training), 'training subject')}."
        )
    return sentences


def _assumptions(census: Census) -> list[str]:
    """What the intervals make of the items that the audits did not reach."""
    sentences, (chances, is_blank, is_skipped) = [], census.sample
    if is_skipped.any():
        sentences.append(
            f"The audit has {count(int(is_skipped.sum()), 'blank row')}, unlike those that were answered, so the "
            "intervals allow any answer there and the estimates may lean. Fill them in, by a best guess if need be."
        )
    elif is_blank.any():
        sentences.append(
            f"The audit has {count(int(is_blank.sum()), 'blank row')} among those that were answered. "
            "The intervals assume that none was skipped for being hard."
        )
    if n_late := np.count_nonzero((chances == 0) & (census.mass > 0) & ~census.is_checked):
        sentences.append(
            f"The intervals assume that the {count(int(n_late), 'item')} added since the last audit are like the "
            "others. Another audit would check that."
        )
    return sentences


def _moved_by_gold(census: Census, table: pd.DataFrame) -> list[str]:
    """A warning if gold that gives no interval has moved the estimates far from those of the labels alone."""
    moves = table["estimate"].to_numpy() - census.mass @ census.proba
    if not census.exclusive or np.abs(moves).sum() <= _FAR_FROM_LABELS * census.mass.sum():
        return []
    return [
        f"The gold has put {quoted(census.classes[moves.argmin()])} well below what the labels alone suggest, and "
        f"{quoted(census.classes[moves.argmax()])} above. That is right only if the gold is a fair guide to the rest."
    ]


def count_sentences(census: Census, table: pd.DataFrame) -> list[str]:
    """The numbers in `table`, which is `census.counts()`, and how far they have been checked."""
    if not census.mass.any() or (census.exclusive and len(table) == 1):
        return _origin_sentences(census)
    shown = table.sort_values("estimate", ascending=False, kind="stable").head(_MOST_NAMED)
    is_checked = table["low"].notna().all()
    figures = "; ".join(
        f"{row.estimate:,.0f} {quoted(name)} ({percent(row.share)}"
        + (f", 95% interval {row.low:,.0f} to {row.high:,.0f})" if is_checked else ")")
        for name, row in zip(shown.index, shown.itertuples(), strict=True)
    )
    rest = f", and {count(len(table) - len(shown), 'rarer one')}" * (len(table) > len(shown))
    among = count(round(census.mass.sum()), "item")
    if census.weight is not None and (census.mass % 1).any():
        among = f"the {among} expected to reach the question"
    sentences = [f"Among {among} there are an estimated {figures}{rest}."]
    labelled = np.bincount(census.expected.argmax(axis=1), census.mass, len(table))
    if census.exclusive and np.abs(labelled - table["estimate"]).sum() > _FAR_FROM_LABELS * labelled.sum():
        sentences.append(
            "These numbers share each doubtful item among its classes, unlike a tally of the labels."
        )
    if not is_checked:
        sentences[0] += " That is unchecked: `ibcc audit` gives an interval."
    sentences += _assumptions(census) if is_checked else _moved_by_gold(census, table)
    return [*_origin_sentences(census), *sentences]
