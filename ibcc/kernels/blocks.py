"""Labels laid out for kernels: runs of items, each label the index of its (worker, answer) pair."""

import copy
import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from ibcc.kernels.compile import kernel
from ibcc.kernels.grouping import group, pieces, take
from ibcc.kernels.rows import padded
from ibcc.kernels.threads import run_all, thread_count

# Labels times lanes in one kernel call: well under a second, so that Ctrl-C is heard.
_MOST_WORK = 1 << 27
# Floats of a table in one kernel call: enough to be worth a thread, and few enough for Ctrl-C.
_LEAST_FLOATS, _MOST_FLOATS = 1 << 17, 1 << 24
_CACHED_FLOATS = 1 << 16
# Floats that a step collects at once. Short runs need no second copy of all the results.
_COLLECTED = 1 << 19
# Past this many floats in a table, and in each of its rows, it pays to sweep like items together.
_UNCACHED_TABLE, _WIDE_ROW = 1 << 21, 16
UNWEIGHTED = np.empty(0)


@dataclass(frozen=True, eq=False)
class Pairs:
    """The (worker, answer) pairs that occur, sorted by worker and then answer. Tables have a row for each."""

    worker: np.ndarray
    """int32 (pairs,)"""
    answer: np.ndarray
    """int32 (pairs,)"""
    n_workers: int
    n_answers: int

    @classmethod
    def from_keys(cls, keys: np.ndarray, n_workers: int, n_answers: int) -> "Pairs":
        """From sorted distinct values of worker * n_answers + answer."""
        worker, answer = np.divmod(keys, n_answers)
        return cls(worker.astype(np.int32), answer.astype(np.int32), n_workers, n_answers)

    def __len__(self) -> int:
        return len(self.worker)

    @cached_property
    def keys(self) -> np.ndarray:
        return self.worker.astype(np.int64) * self.n_answers + self.answer

    @cached_property
    def start(self) -> np.ndarray:
        """int64 (workers + 1,): worker k's pairs are `start[k]:start[k + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.worker, minlength=self.n_workers)))

    def find(self, worker: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """The positions of pairs, or -1 for those that do not occur."""
        keys = worker.astype(np.int64) * self.n_answers + answer
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self) - 1)
        return np.where(self.keys[positions] == keys, positions, -1)

    def of_workers(self, workers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all pairs of these workers: which entry of `workers` each belongs to, and its position."""
        return expand_ranges(self.start, workers)

    def by_runs_of_workers(
        self, function: Callable[[int, int], Any], n_floats: int, n_threads: int
    ) -> list[Any]:
        """Call `function(first, stop)` on runs of workers that share a table's `n_floats` evenly, side by side."""
        n_runs = _count_runs(n_floats, n_threads)
        inner = np.searchsorted(self.start, np.arange(1, n_runs) * len(self) // n_runs)
        runs = itertools.pairwise([0, *inner.tolist(), self.n_workers])
        return run_all(lambda run: function(*run), runs, n_threads)

    def sum_by_worker(self, values: np.ndarray) -> np.ndarray:
        """Sum (pairs, columns) into (workers, columns)."""
        return _sum_rows(values, np.ones(len(self)), self.worker, self.n_workers)

    def sum_by_answer(self, values: np.ndarray, worker_weight: np.ndarray | None = None) -> np.ndarray:
        """Sum (pairs, columns) into (answers, columns)."""
        weight = np.ones(len(self)) if worker_weight is None else worker_weight[self.worker]
        return _sum_rows(values, weight, self.answer, self.n_answers)


def by_runs_of_rows(function: Callable[[slice], Any], table: np.ndarray, n_threads: int) -> list[Any]:
    """Call `function` on slices that cover a table's rows, side by side."""
    size = 1 + len(table) // _count_runs(table.size, n_threads)
    return run_all(function, pieces(len(table), size), n_threads)


def _count_runs(n_floats: int, n_threads: int) -> int:
    return max(1, min(n_threads, n_floats // _LEAST_FLOATS), n_floats // _MOST_FLOATS)


@kernel
def _sum_rows(values: np.ndarray, weight: np.ndarray, codes: np.ndarray, n_codes: int) -> np.ndarray:
    sums = np.zeros((n_codes, values.shape[1]))
    for row in range(len(codes)):
        code, factor = np.uint32(codes[row]), weight[row]
        for column in range(values.shape[1]):
            sums[code, column] += factor * values[row, column]
    return sums


def expand_ranges(start: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position in `start[g]:start[g + 1]` for each of `groups`, after the entry that it belongs to."""
    sizes = start[groups + 1] - start[groups]
    owner = np.repeat(np.arange(len(groups)), sizes)
    return owner, np.arange(len(owner)) + (start[groups] - (np.cumsum(sizes) - sizes))[owner]


class Block(NamedTuple):
    """A run of items. Item i's labels are `pair[start[i]:start[i + 1]]`."""

    start: np.ndarray
    """int64 (items + 1,); it need not begin at 0."""
    pair: np.ndarray
    """uint32 (labels,)"""
    gold: np.ndarray
    """int32 (items,): the known class, or -1."""
    weight: np.ndarray = UNWEIGHTED
    """float64 (items,), from 0 to 1: how much each item adds to the counts. Empty if all count in full."""

    @property
    def sizes(self) -> np.ndarray:
        """(items,): how many labels each has."""
        return np.diff(self.start)

    @property
    def weights(self) -> np.ndarray:
        """(items,), even if all count in full."""
        return self.weight if len(self.weight) else np.ones(len(self.gold))

    def parts(self, floats_per_item: int) -> list[tuple[slice, "Block"]]:
        """Runs of items, short enough that their temporary arrays stay in the cache."""
        spans = pieces(len(self.gold), 1 + _CACHED_FLOATS // floats_per_item)
        return [(span, self.run(span.start, span.stop)) for span in spans]

    def run(self, first: int, stop: int) -> "Block":
        """A view of consecutive items."""
        return Block(self.start[first : stop + 1], self.pair, self.gold[first:stop], self.weight[first:stop])

    def trimmed(self) -> "Block":
        """A view whose `pair` holds only these items' labels."""
        return self._replace(start=self.start - self.start[0], pair=self.pair[self.start[0] : self.start[-1]])

    def recoded(self, row_of: np.ndarray) -> "Block":
        """The same items, with each label as the row `row_of[pair]` of another table. `row_of` is int32."""
        own = self.trimmed()
        return own._replace(pair=take(row_of, own.pair.view(np.int32)).view(np.uint32))

    def without_gold(self) -> "Block":
        return self._replace(gold=np.full_like(self.gold, -1))

    def select(self, items: np.ndarray) -> "Block":
        """A compact copy with only these items."""
        start = np.append(0, np.cumsum(self.start[items + 1] - self.start[items]))
        pair = _copy_runs(self.pair, self.start[items], start)
        return Block(start, pair, self.gold[items], self.weight[items] if len(self.weight) else UNWEIGHTED)


@kernel
def _copy_runs(values: np.ndarray, old_start: np.ndarray, start: np.ndarray) -> np.ndarray:
    copied = np.empty(start[-1], values.dtype)
    for run in range(len(old_start)):
        for at in range(start[run + 1] - start[run]):
            copied[np.uint64(start[run] + at)] = values[np.uint64(old_start[run] + at)]
    return copied


class Blocks(Protocol):
    """All items, on this machine or on a cluster.

    A `step` is a module-level function `step(block, *arguments)` that keeps no state and alters no
    argument, so that it can run anywhere, and run again if a machine is lost.
    """

    pairs: Pairs
    n_items: int
    n_labels: int
    n_threads: int
    """Threads worth using on this machine, for work on the tables."""

    def total(self, step: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """The sums, over blocks, of the new arrays and numbers that `step` returns."""

    def collect(self, step: Callable[..., np.ndarray], *arguments: Any) -> Any:
        """The per-item arrays that `step` returns, joined in item order. A cluster gives a lazy Dask array."""

    def gold_items(self) -> Block:
        """The items of known class, on this machine."""

    def changed(self, change: Callable[..., Block], *arguments: Any) -> "Blocks":
        """The same items and labels, with the gold or the weights that the step `change` gives each block."""


class LocalBlocks:
    """Items in this process's memory, swept by threads."""

    def __init__(self, whole: Block, pairs: Pairs, n_classes: int, n_jobs: int | None = None) -> None:
        self.whole, self.pairs, self._width = whole, pairs, padded(n_classes)
        self.n_items, self.n_labels = len(whole.gold), int(whole.start[-1] - whole.start[0])
        self.n_threads = thread_count(n_jobs, self.n_labels)
        # Each thread fills a table of counts of its own, which must not outweigh its share of the labels.
        self._at_once = min(self.n_threads, max(2, self.n_labels // max(len(pairs), 1)))

    def total(self, step: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        waves = (self._for_sums[wave] for wave in pieces(len(self._for_sums), self._at_once))
        results = (run_all(lambda block: step(block, *arguments), wave, self._at_once) for wave in waves)
        add = functools.partial(add_into, n_threads=self.n_threads)
        return functools.reduce(add, itertools.chain.from_iterable(results))

    def collect(self, step: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        spans = list(pieces(self.n_items, 1 + min(_COLLECTED // self._width, self.n_items // self.n_threads)))
        if len(spans) <= 1:
            return step(self.whole, *arguments)
        no_items = step(self.whole.run(0, 0), *arguments)
        joined = np.empty((self.n_items, *no_items.shape[1:]), no_items.dtype)

        def fill(span: slice) -> None:
            joined[span] = step(self.whole.run(span.start, span.stop), *arguments)

        run_all(fill, spans, self.n_threads)
        return joined

    def gold_items(self) -> Block:
        return self.whole.select(np.flatnonzero(self.whole.gold >= 0))

    def changed(self, change: Callable[..., Block], *arguments: Any) -> "LocalBlocks":
        other = copy.copy(self)
        other.whole = change(self.whole, *arguments)
        other.__dict__.pop("_for_sums", None)
        return other

    @cached_property
    def _for_sums(self) -> list[Block]:
        """Runs of the items. Where that pays, like items come together, as they use the same rows."""
        items, pairs = self.whole, self.pairs
        if self._width >= _WIDE_ROW and len(pairs) * self._width >= _UNCACHED_TABLE:
            usual = _usual_answers(items.start, items.pair, pairs.answer, pairs.n_answers)
            items = items.select(group(usual, pairs.n_answers)[1])
        waves = 1 + self.n_labels * self._width // (_MOST_WORK * self._at_once)
        shares = np.linspace(items.start[0], items.start[-1], waves * self._at_once + 1)
        edges = np.unique([0, *np.searchsorted(items.start, shares[1:-1]), self.n_items])
        return list(itertools.starmap(items.run, itertools.pairwise(edges))) or [items]


@kernel
def _usual_answers(start: np.ndarray, pair: np.ndarray, answer: np.ndarray, n_answers: int) -> np.ndarray:
    usual, given = np.zeros(len(start) - 1, np.int32), np.zeros(n_answers, np.int32)
    for item in range(len(usual)):
        for at in range(start[item], start[item + 1]):
            given[answer[pair[at]]] += 1
            if given[answer[pair[at]]] > given[usual[item]]:
                usual[item] = answer[pair[at]]
        for at in range(start[item], start[item + 1]):
            given[answer[pair[at]]] = 0
    return usual


def add_into(sums: tuple[Any, ...], parts: tuple[Any, ...], n_threads: int = 1) -> tuple[Any, ...]:
    """Add the results of one step to those of another, in place where they are arrays."""

    def add(total: Any, part: Any) -> Any:
        if np.ndim(total) == 0:
            return total + part
        by_runs_of_rows(lambda rows: operator.iadd(total[rows], part[rows]), total, n_threads)
        return total

    return tuple(map(add, sums, parts))
