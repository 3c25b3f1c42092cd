"""Running the same steps on Dask partitions, which exchange only tables and summed counts."""

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
import dask.array
import distributed

from ibcc.kernels.blocks import Block, Pairs, add_into
from ibcc.kernels.threads import thread_count

_FAN_IN = 4


class ClusterBlocks:
    """Blocks that stay on a cluster. `blocks` are persisted Dask objects, of `sizes` items each.

    Dask knows how each block was made, so it remakes those of a machine that is lost.
    """

    def __init__(
        self,
        blocks: Sequence[Any],
        sizes: Sequence[int],
        n_labels: int,
        pairs: Pairs,
        gold: Block,
        n_jobs: int | None,
    ) -> None:
        self._blocks, self._sizes, self._gold = blocks, sizes, gold
        self.pairs, self.n_items, self.n_labels = pairs, sum(sizes), n_labels
        self.n_threads = thread_count(n_jobs, n_labels)

    def total(self, step: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        shared = share(arguments)
        sums = [dask.delayed(_total)(step, shared, *group) for group in self._groups()]
        while len(sums) > 1:
            sums = [dask.delayed(_sum)(*sums[at : at + _FAN_IN]) for at in range(0, len(sums), _FAN_IN)]
        with large_graphs():
            return sums[0].compute()

    def collect(self, step: Callable[..., Any], *arguments: Any) -> dask.array.Array:
        shared = share(arguments)
        no_items = step(self._gold.select(self._gold.start[:0]), *arguments)
        parts = (dask.delayed(_apply)(step, shared, block) for block in self._blocks)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(part, (size, *no_items.shape[1:]), no_items.dtype)
                for part, size in zip(parts, self._sizes, strict=True)
            ]
        )

    def gold_items(self) -> Block:
        return self._gold.select((self._gold.gold >= 0).nonzero()[0])

    def changed(self, change: Callable[..., Block], *arguments: Any) -> "ClusterBlocks":
        other, shared = copy.copy(self), share(arguments)
        with large_graphs():
            other._blocks = dask.persist(
                *(dask.delayed(_apply)(change, shared, each) for each in self._blocks)
            )
        other._gold = change(self._gold, *arguments)
        return other

    def _groups(self) -> list[Sequence[Any]]:
        """The blocks in one group per thread of the machine that holds them. Each group sends one sum."""
        if not distributed.futures_of(self._blocks):
            return [
                self._blocks[at :: self.n_threads] for at in range(min(self.n_threads, len(self._blocks)))
            ]
        client = distributed.get_client()
        holders, threads = client.who_has(self._blocks), client.nthreads()
        held = defaultdict(list)
        for block in self._blocks:
            held[next(iter(holders.get(block.key, ())), None)].append(block)
        counts = {
            holder: min(threads.get(holder, len(blocks)), len(blocks)) for holder, blocks in held.items()
        }
        return [held[holder][at::count] for holder, count in counts.items() for at in range(count)]


def share(value: Any) -> Any:
    """A value that many tasks use. As part of the graph, unlike a scattered one, it outlives any machine."""
    return dask.delayed(_Opaque(value), traverse=False).value


class _Opaque:
    """Keeps Dask from taking a value apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


@contextmanager
def large_graphs() -> Iterator[None]:
    """Dask's advice against tables in the graph does not apply: they change at every iteration."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _apply(step: Callable[..., Any], arguments: tuple[Any, ...], block: Block) -> Any:
    return step(block, *arguments)


def _total(step: Callable[..., Any], arguments: tuple[Any, ...], *blocks: Block) -> tuple[Any, ...]:
    return functools.reduce(add_into, (step(block, *arguments) for block in blocks))


def _sum(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    # Dask may give the same part to a repeated task, so nothing is added in place.
    return tuple(sum(column[1:], column[0]) for column in zip(*parts, strict=True))
