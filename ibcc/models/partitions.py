"""Labels in a Dask frame: partitioned by item, coded where they lie, and never gathered."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ibcc.data.gold import as_gold
from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels, NoLabels, Repeats, refuse_free_text
from ibcc.data.problem import Problem
from ibcc.kernels.blocks import Block, Pairs
from ibcc.kernels.cluster import ClusterBlocks, large_graphs, share
from ibcc.models.base import best_labels, item_frame, proba_frame
from ibcc.models.engine import Fit, lay_out, pair_keys
from ibcc.progress import track
from ibcc.readers.frames import load_gold
from ibcc.readers.partitions import clean_partitions

_ROW = "row"


class _Partition(NamedTuple):
    """What one partition holds, in a size that follows its workers and not its labels."""

    n_items: int
    n_labels: int
    workers: pd.Index
    answers: pd.Index
    pairs: Pairs
    gold_rows: pd.DataFrame


class Partitions:
    """A Dask frame of labels, shuffled so that each item's labels are in one partition.

    `options` are those of `clean_partitions`. `outline` holds every worker and answer,
    but only the labels of gold items: enough to settle the classes on one machine.
    """

    def __init__(
        self, frame: dd.DataFrame, gold: Any = None, repeats: Repeats = "first", **options: Any
    ) -> None:
        frame = clean_partitions(frame, **options)
        # Shuffling loses the order of rows, which decides between repeats.
        frame = frame.map_partitions(_numbered, meta=_numbered(frame._meta)).shuffle(
            "item", ignore_index=True
        )
        self.gold = None if gold is None else as_gold(load_gold(gold))
        gold_items = share(None if self.gold is None else self.gold.index)
        with track("Partitioning by item"), large_graphs():
            parts = dask.persist(*(dask.delayed(_coded)(part, repeats) for part in frame.to_delayed()))
            reports = dask.compute(*(dask.delayed(_survey)(part, gold_items) for part in parts))
        left_out = dict(sum((Counter(counts) for counts, _ in reports), Counter()))
        self._parts = [part for part, (_, held) in zip(parts, reports, strict=True) if held]
        contents = [held for _, held in reports if held]
        if not contents:
            raise NoLabels(left_out)
        self._sizes = [held.n_items for held in contents]
        self.n_items, self.n_labels = sum(self._sizes), sum(held.n_labels for held in contents)
        workers, answers = (
            _union([getattr(each, name) for each in contents]) for name in ("workers", "answers")
        )
        refuse_free_text(answers, MAX_ANSWERS)
        keys = [
            pair_keys(
                _codes(each.workers, workers)[each.pairs.worker],
                _codes(each.answers, answers)[each.pairs.answer],
                len(workers),
                len(answers),
            )
            for each in contents
        ]
        self._pairs = Pairs.from_keys(encode(np.concatenate(keys))[1].to_numpy(), len(workers), len(answers))
        rows = pd.concat([held.gold_rows for held in contents])
        item, items = encode(rows["item"])
        codes = item, _codes(rows["worker"], workers), _codes(rows["label"], answers)
        self.outline = Labels(*codes, items, workers, answers, repeats=repeats, left_out=left_out)

    def blocks(self, problem: Problem, n_jobs: int | None) -> ClusterBlocks:
        """All labels, in the codes of a problem that was posed on `outline`."""
        labels, old = problem.labels, self._pairs
        answer = _codes(self.outline.answers, labels.answers)[old.answer]
        keys = np.sort(pair_keys(old.worker, answer, old.n_workers, old.n_answers))
        pairs = Pairs.from_keys(keys, old.n_workers, old.n_answers)
        shared = share((labels.workers, labels.answers, pairs, labels.items, problem.gold))
        with large_graphs():
            self._blocks = dask.persist(*(dask.delayed(_block)(part, shared) for part in self._parts))
        gold = lay_out(problem, 1, including=pairs).whole
        return ClusterBlocks(self._blocks, self._sizes, self.n_labels, pairs, gold, n_jobs)

    def results(self, problem: Problem, fit: Fit) -> tuple[dd.DataFrame, dd.Series, dd.DataFrame]:
        """Dask frames, partitioned as the labels are: the probabilities, the best classes, and the item table."""
        known = problem.labels.items if problem.has_gold else None
        arrays = [array for array in (fit.proba, fit.difficulty) if array is not None]
        example = _results(
            self.outline.take(np.empty(0, np.intp)),
            (problem.classes, known),
            *(np.empty((0, *array.shape[1:])) for array in arrays),
        )
        shared, chunks = share((problem.classes, known)), [array.to_delayed().ravel() for array in arrays]
        parts = [
            dask.delayed(_results)(part, shared, *own)
            for part, *own in zip(self._parts, *chunks, strict=True)
        ]
        # Dask would otherwise turn ids of mixed types into text.
        with dask.config.set({"dataframe.convert-string": False}):
            proba, labels, table = (
                dd.from_delayed([part[at] for part in parts], meta, verify_meta=False)
                for at, meta in enumerate(example)
            )
        with large_graphs():
            # Left lazy, they would depend on blocks that the cluster forgets once the fit returns.
            return dask.persist(proba, labels, table)


def _results(
    labels: Labels,
    shared: tuple[pd.Index, pd.Index | None],
    values: np.ndarray,
    difficulty: np.ndarray | None = None,
) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    classes, gold_items = shared
    proba = proba_frame(values, labels.items, classes)
    best = best_labels(proba)
    is_gold = None if gold_items is None else labels.items.isin(gold_items).astype(np.int8)
    return proba, best, item_frame(labels, best, proba, difficulty=difficulty, is_gold=is_gold)


def _numbered(frame: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    first = (partition_info["number"] if partition_info else 0) << 40
    return frame.assign(**{_ROW: np.arange(first, first + len(frame))})


def _coded(frame: pd.DataFrame, repeats: Repeats) -> Labels | dict[str, int]:
    """A partition's labels or, if it has none to use, the counts of what it left out."""
    try:
        return Labels.from_frame(
            frame.take(np.argsort(frame[_ROW], kind="stable")), repeats=repeats, clean=False
        )
    except NoLabels as error:
        return error.left_out


def _survey(labels: Labels | dict[str, int], gold_items: pd.Index | None) -> tuple[Any, _Partition | None]:
    if not isinstance(labels, Labels):
        return labels, None
    shape = len(labels.workers), len(labels.answers)
    pairs = Pairs.from_keys(encode(pair_keys(labels.worker, labels.answer, *shape))[1].to_numpy(), *shape)
    is_gold = np.isin(labels.item, [] if gold_items is None else match(gold_items, labels.items))
    gold_rows = replace(labels, time=None).take(is_gold).to_frame()
    return labels.left_out, _Partition(
        len(labels.items), len(labels), labels.workers, labels.answers, pairs, gold_rows
    )


def _block(labels: Labels, shared: tuple[pd.Index, pd.Index, Pairs, pd.Index, np.ndarray]) -> Block:
    workers, answers, pairs, gold_items, gold = shared
    known = np.append(gold, np.int32(-1))[_codes(labels.items, gold_items)]
    local = lay_out(Problem(labels, answers, np.empty(0, np.int32), known), 1)
    worker, answer = _codes(labels.workers, workers), _codes(labels.answers, answers)
    position = pairs.find(worker[local.pairs.worker], answer[local.pairs.answer]).astype(np.uint32)
    return local.whole._replace(pair=position[local.whole.pair])


def _union(indexes: list[pd.Index]) -> pd.Index:
    return encode(indexes[0].append(indexes[1:]))[1]


def _codes(values: Any, index: pd.Index) -> np.ndarray:
    return index.get_indexer(values).astype(np.int32)
