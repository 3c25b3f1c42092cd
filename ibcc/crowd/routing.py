"""Whom to ask about which item, by the information that the answer is expected to bring."""

import os
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from ibcc.crowd.retirement import probable_view, seen_by_all
from ibcc.crowd.view import CrowdView, entropy, information, normalised
from ibcc.data.columns import candidates
from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_LABELS, Labels
from ibcc.errors import InputError, listing, notify
from ibcc.kernels.grouping import pieces
from ibcc.kernels.routing import pair_gains, take_greedily, unanswered
from ibcc.models.base import best_class
from ibcc.progress import track
from ibcc.readers.reading import read_table

DEFAULT_CAP = 20
# Up to this many pairs all are weighed together. Past it workers go in pools, the most informative first.
PAIRS_AT_ONCE = 1 << 21
_POOL = 16
# An answer that brings less, in bits, is not worth a volunteer's time.
_LEAST_GAIN = 1e-6
Purpose = Literal["test", "train"]


def information_gain(proba: Any, matrices: Any) -> np.ndarray:
    """The bits, (items, workers), that each worker's answer is expected to tell about each item's class.

    `proba` is (items, classes) and `matrices` is (workers, classes, answers).
    """
    proba, matrices = np.array(proba, np.float64, ndmin=2), np.array(matrices, np.float64, ndmin=3)
    if proba.ndim != 2 or matrices.ndim != 3 or proba.shape[1] != matrices.shape[1]:
        raise InputError(f"Probabilities of shape {proba.shape} do not fit matrices of {matrices.shape}.")
    item, worker = np.indices((len(proba), len(matrices))).reshape(2, -1)
    return gains_of(proba, matrices, item, worker).reshape(len(proba), len(matrices))


def gains_of(proba: np.ndarray, matrices: np.ndarray, item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """The gain of each pair of a row of `proba` and one of `matrices`."""
    proba, matrices = np.ascontiguousarray(proba), np.ascontiguousarray(matrices)
    entropies, gains = entropy(matrices), np.empty(len(item))
    item, worker = item.astype(np.int32), worker.astype(np.int32)
    for piece in pieces(len(item), max(1, (1 << 25) // matrices[0].size)):
        gains[piece] = pair_gains(proba, matrices, entropies, item[piece], worker[piece])
    return gains


def best_pairs(
    item: np.ndarray, worker: np.ndarray, gains: np.ndarray, wanted: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """Take pairs by falling gain while the item wants labels and the worker has room; both counts fall.

    Gains are compared to within 2^-26 bits, and the earlier pair wins a tie. Returns the pairs' positions.
    """
    # With the position in its low half, a plain sort is stable, and several times faster than an argsort.
    keys = (-np.rint(gains * 2.0**26).astype(np.int64) << 32) + np.arange(len(gains))
    order = np.sort(keys) & 0xFFFFFFFF
    return take_greedily(order, item.astype(np.int32), worker.astype(np.int32), wanted, capacity)


def assign(
    model: Any, items: Any = None, *, workers: Any = None, cap: int = DEFAULT_CAP, per_item: int = 1
) -> pd.DataFrame:
    """Choose whom to ask: rows of `item`, `worker` and `gain` (bits), by falling gain.

    The best pair is taken first. A worker gets at most `cap` items and none that they have answered; an item
    goes to at most `per_item` workers. `items` (by default all without gold) and `workers` (by default all
    but the logged-out) may include new ids, which count as typical ones.
    """
    view = probable_view(model)
    items = view.labels.items[view.problem.gold < 0] if items is None else distinct_ids(items, "item")
    return Roster(view.labels, workers, cap, per_item).route(items, view)


def distinct_ids(ids: Any, role: str) -> pd.Index:
    """One id, several, or those in the `role` column of the table at a `Path`, without blanks and repeats."""
    if isinstance(ids, os.PathLike):
        table = read_table(ids)
        if len(names := candidates(table.columns, role)) != 1:
            raise InputError(
                f"{ids} needs one column headed '{role}', but its first row is {listing(table.columns)}."
            )
        ids = table[str(names[0])].to_list()
    return encode(list(ids) if pd.api.types.is_list_like(ids) else [ids])[1]


class Roster:
    """The workers who can be asked, and the room that each has left. `seen` says who has had which item."""

    def __init__(self, seen: Labels, workers: Any, cap: int, per_item: int) -> None:
        if not (cap >= 1 and per_item >= 1):
            raise InputError(f"cap is {cap} and per_item is {per_item}. Each must be 1 or more.")
        self.seen, self.cap, self.per_item = seen, min(cap, MAX_LABELS), per_item
        if workers is None:
            # Our readers' and Zooniverse's own names for a visitor, who cannot be sent anything.
            self.codes = np.flatnonzero(
                ~seen.workers.astype(str).str.startswith(("logged-out-", "not-logged-in"))
            )
            self.names = seen.workers[self.codes]
        else:
            self.names, self.codes = _located(distinct_ids(workers, "worker"), seen.workers)
        self.has_newcomers = bool((self.codes < 0).any())
        if self.has_newcomers:
            notify(
                f"The model has no labels by {listing(self.names[self.codes < 0])}. They count as typical workers."
            )
        self.room = np.full(len(self.names), self.cap, np.int64)
        self._held_back = np.zeros(len(self.names), np.int64)

    def offer(self, share: float) -> None:
        """Hold back all but this share of the room that is left, for items that come later."""
        left: np.ndarray = self.room + self._held_back
        # Rounding each running total shares out even the workers who have room for one item only.
        self.room = np.diff(np.round(np.cumsum(left) * share).astype(np.int64), prepend=0)
        self._held_back = left - self.room

    def exhausted(self) -> np.ndarray:
        """For each item of `seen`, whether there is nobody left to ask."""
        return seen_by_all(self.seen) & (not self.has_newcomers)

    def route(self, items: pd.Index, view: CrowdView) -> pd.DataFrame:
        """Rows of `item, worker, gain`, by what each answer would tell this model."""
        items, rows = _located(items, view.labels.items)
        codes = match(self.names, view.labels.workers) if len(self.names) else self.codes

        def matrices(pool: np.ndarray) -> np.ndarray:
            found = normalised(view.present_dirichlet(np.maximum(codes[pool], 0)))
            found[codes[pool] < 0] = view.pooled
            return found

        def merit() -> np.ndarray:
            batches = view.batches(np.arange(len(codes)))
            return np.concatenate([information(view.shares, matrices(batch)) for batch in batches]).round(12)

        proba = np.where(rows[:, None] >= 0, view.proba[rows], view.shares)
        pools = self._pools(max(len(items), view.agreement.size), merit)
        return self._fill(items, proba, pools, matrices)

    def share_out(self, items: pd.Index) -> pd.DataFrame:
        """The same where no model says what an answer would tell. The busiest workers are asked first."""
        busy = np.append(np.diff(self.seen.by_worker[0]), 0)[self.codes]
        pools = [
            pool[np.argsort(-busy[pool], kind="stable")] for pool in self._pools(len(items), lambda: busy)
        ]
        # Any stand-ins will do that give every pair the same gain: the order of each pool then decides.
        coins = np.full((len(items), 2), 0.5)
        alike = self._fill(items, coins, pools, lambda pool: np.tile(0.25 + np.eye(2) / 2, (len(pool), 1, 1)))
        return alike.assign(gain=np.nan)

    def _pools(self, cells: int, merit: Callable[[], np.ndarray]) -> list[np.ndarray]:
        """The workers who have room: all in one pool if that is affordable, and otherwise ranked in small ones."""
        free = np.flatnonzero(self.room)
        if len(free) * cells <= PAIRS_AT_ONCE:
            return [free] if len(free) else []
        ranked = free[np.argsort(-merit()[free], kind="stable")]
        return [ranked[piece] for piece in pieces(len(ranked), _POOL)]

    def _fill(
        self,
        items: pd.Index,
        proba: np.ndarray,
        pools: list[np.ndarray],
        matrices_of: Callable[[np.ndarray], np.ndarray],
    ) -> pd.DataFrame:
        """Offer the items to each pool in turn. `matrices_of` gives the confusion matrices of a pool."""
        seen = self.seen
        item_codes = _located(items, seen.items)[1]
        # The least certain items have the most to gain.
        waiting = np.argsort(-entropy(proba).round(12), kind="stable")
        wanted = np.full(len(items), min(self.per_item, len(self.names)), np.int64)
        place = np.full(len(seen.workers), -1, np.int32)
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        # A pool that has answered some of its items still has others to choose from.
        window = len(items) if len(pools) == 1 else 2 * _POOL * self.cap
        with track("Choosing whom to ask", len(pools)) as advance:
            for pool in pools:
                if not len(waiting):
                    break
                matrices, codes, capacity = matrices_of(pool), self.codes[pool], self.room[pool]
                place[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
                for piece in pieces(len(waiting), max(1, min(window, PAIRS_AT_ONCE // len(pool)))):
                    batch = waiting[piece]
                    free = unanswered(*seen.by_item, seen.worker, item_codes[batch], place, len(pool))
                    row, column = np.nonzero(free & (capacity > 0))
                    gains = gains_of(proba[batch], matrices, row, column)
                    useful = gains >= _LEAST_GAIN
                    item, column, gains = batch[row[useful]], column[useful], gains[useful]
                    taken = best_pairs(item, column, gains, wanted, capacity)
                    found.append((item[taken], pool[column[taken]], gains[taken]))
                    # Workers who can tell nothing about these items can tell less about surer ones.
                    if not capacity.any() or (len(row) and not useful.any()):
                        break
                place[codes[codes >= 0]], self.room[pool] = -1, capacity
                waiting = _still_waiting(waiting, piece.stop, wanted)
                advance(1)
        item, worker, gains = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-gains.round(8), kind="stable")
        return pd.DataFrame(
            {"item": items[item[order]], "worker": self.names[worker[order]], "gain": gains[order]}
        )


def unseen(ids: Any, known: pd.Index) -> pd.Index:
    """Those of the ids, if any were given, that are not among `known`."""
    ids, codes = _located(distinct_ids([] if ids is None else ids, "item"), known)
    return ids[codes < 0] if (codes < 0).any() else known[:0]


def _still_waiting(waiting: np.ndarray, offered: int, wanted: np.ndarray) -> np.ndarray:
    """Drop the served items, which are among the first `offered`, without copying the long tail."""
    kept = waiting[:offered][wanted[waiting[:offered]] > 0]
    waiting[offered - len(kept) : offered] = kept
    return waiting[offered - len(kept) :]


def _located(ids: pd.Index, known: pd.Index) -> tuple[pd.Index, np.ndarray]:
    """The ids, without those that spell an earlier one again, and their codes (-1 for a new id)."""
    codes = match(ids, known) if len(ids) else np.empty(0, np.intp)
    fresh = (codes < 0) | ~pd.Index(codes).duplicated()
    return ids[fresh], codes[fresh]


def gold_for(model: Any, worker: Any, n: int = 10, purpose: Purpose = "test") -> pd.DataFrame:
    """Up to `n` gold items that the worker has not answered, best first: `item`, `true_class` and `value`.

    To "test", the value is the bits that the answer is expected to tell about the worker's matrix, given
    the tests before it. To "train", it is the chance that the worker gets that class wrong, and classes come
    in proportion to it. Within a class, the items on which the crowd is most often right come first:
    a miss there is the worker's, and the example is clear.
    """
    view = probable_view(model)
    if purpose not in ("test", "train"):
        raise InputError(f"purpose is {purpose!r}. Choose 'test' or 'train'.")
    if not n >= 1:
        raise InputError(f"Asked for {n} gold items. Ask for 1 or more.")
    if not view.problem.has_gold:
        raise InputError("The model has no gold items to choose from. Fit or update it with gold (--gold).")
    code = view.code_of(worker)
    queues = _unseen_gold(view, code)
    alpha = view.present_dirichlet(np.array([code]))[0]
    means = normalised(alpha)
    miss = 1 - (means * view.agreement).sum(axis=1)
    sizes, taken = np.array([len(queue) for queue in queues]), np.zeros(len(queues), np.int64)
    items, values = [], []
    for _ in range(min(n, sizes.sum())):
        value = _test_gain(alpha + taken[:, None] * means) if purpose == "test" else miss
        priority = value if purpose == "test" else miss / (2 * taken + 1)
        chosen = best_class(np.where(taken < sizes, priority, -1)[None])[0]
        items.append(queues[chosen][taken[chosen]])
        values.append(value[chosen])
        taken[chosen] += 1
    if not items:
        notify(f"The worker {worker} has answered every gold item.")
    codes = np.array(items, np.intp)
    classes = view.classes[view.problem.gold[codes]]
    return pd.DataFrame({"item": view.labels.items[codes], "true_class": classes, "value": np.array(values)})


def _test_gain(alpha: np.ndarray) -> np.ndarray:
    """For each Dirichlet row, the mutual information of one answer and the row: H(E π) - E H(π)."""
    from scipy.special import digamma

    means = normalised(alpha)
    nats = digamma(alpha.sum(axis=1) + 1) - (means * digamma(alpha + 1)).sum(axis=1)
    return entropy(means) - nats / np.log(2)


def _unseen_gold(view: CrowdView, worker: int) -> list[np.ndarray]:
    """For each class, the gold items that the worker has not answered, clearest first."""
    labels, gold = view.labels, view.problem.gold
    right = view.problem.answer_class[labels.answer] == gold[labels.item]
    clarity = (np.bincount(labels.item, right) + 1) / (np.diff(labels.by_item[0]) + 2)
    is_fresh = gold >= 0
    is_fresh[labels.item[labels.worker == worker]] = False
    items = np.flatnonzero(is_fresh)
    items = items[np.argsort(-clarity[items], kind="stable")]
    return [items[gold[items] == code] for code in range(len(view.classes))]
