"""The median of strings under edit distance."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ibcc.errors import InputError
from ibcc.kernels.compile import kernel
from ibcc.median.distances import TOLERANCE, Median, finite_array, first_least, is_metric, weights_for
from ibcc.median.text import tokens

# The exact method runs while 2^n × Π(length + 1) × symbols, over the n different strings, is within this.
EXACT_WORK = 20_000_000
MAX_SYMBOLS = 5000
_EDITS_APART = 8


@kernel
def _prefix_table(median: np.ndarray, answer: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The distance from each prefix of `median` to each prefix of `answer`."""
    table = np.zeros((len(median) + 1, len(answer) + 1))
    for j in range(len(answer)):
        table[0, j + 1] = table[0, j] + cost[0, answer[j]]
    for i in range(len(median)):
        row = cost[median[i]]
        table[i + 1, 0] = table[i, 0] + row[0]
        for j in range(len(answer)):
            from_above = min(table[i, j] + row[answer[j]], table[i, j + 1] + row[0])
            table[i + 1, j + 1] = min(from_above, table[i + 1, j] + cost[0, answer[j]])
    return table


@kernel
def _kept_symbols(median: np.ndarray, answer: np.ndarray, cost: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Which of the median's symbols a cheapest series of edits leaves as they are."""
    kept = np.zeros(len(median), np.bool_)
    i, j = len(median), len(answer)
    while i > 0 and j > 0:
        paired = table[i - 1, j - 1] + cost[median[i - 1], answer[j - 1]] <= table[i, j]
        if paired and median[i - 1] == answer[j - 1]:
            kept[i - 1] = True
        elif table[i - 1, j] + cost[median[i - 1], 0] <= table[i, j]:
            i -= 1
            continue
        elif not paired or table[i, j - 1] + cost[0, answer[j - 1]] <= table[i, j]:
            j -= 1
            continue
        i, j = i - 1, j - 1
    return kept


@kernel
def _add_edit_costs(
    prefixes: np.ndarray,
    suffixes: np.ndarray,
    answer: np.ndarray,
    cost: np.ndarray,
    weight: float,
    total: np.ndarray,
) -> None:
    """Add this answer's distance from the median after each possible single edit.

    `total[2i, a]` is for inserting a before position i, and `total[2i + 1, a]` for putting a at i (0 deletes).
    `suffixes` is the prefix table of both strings reversed.
    """
    length, end = len(prefixes) - 1, len(answer)
    dearest_deletion = 0.0
    for symbol in range(len(cost)):
        dearest_deletion = max(dearest_deletion, cost[symbol, 0])
    best = np.zeros(len(cost))
    for slot in range(2 * length + 1):
        before, after = prefixes[slot // 2], suffixes[length - (slot + 1) // 2]
        without = np.inf
        for j in range(end + 1):
            without = min(without, before[j] + after[end - j])
        for symbol in range(len(cost)):
            best[symbol] = without + cost[symbol, 0]
        for j in range(end):
            around = before[j] + after[end - j - 1]
            if around < without + dearest_deletion:  # True of a few j only.
                for symbol in range(1, len(cost)):
                    best[symbol] = min(best[symbol], around + cost[symbol, answer[j]])
        for symbol in range(len(cost)):
            total[slot, symbol] += weight * best[symbol]


@kernel
def _exact_median(
    answers: np.ndarray, lengths: np.ndarray, weights: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """The best string, by dynamic programming over all the answers' prefixes at once. `answers` is padded."""
    n, n_symbols = len(lengths), len(cost)
    stride = np.ones(n + 1, np.int64)
    for i in range(n):
        stride[i + 1] = stride[i] * (lengths[i] + 1)
    least, origin, emitted = np.zeros(stride[n]), np.zeros(stride[n], np.int64), np.zeros(stride[n], np.int64)
    # Per subset of the answers that advance: the cost of each symbol, and the step back (-1 if impossible).
    column, back = np.zeros((1 << n, n_symbols)), np.zeros(1 << n, np.int64)
    for symbol in range(n_symbols):
        column[0, symbol] = weights.sum() * cost[symbol, 0]
    for cell in range(1, stride[n]):
        least[cell] = np.inf
        for i in range(n):
            prefix = cell // stride[i] % (lengths[i] + 1)
            for rest in range(1 << i):
                subset = rest | 1 << i
                back[subset] = back[rest] + stride[i] if prefix > 0 and back[rest] >= 0 else -1
                if back[subset] < 0:
                    continue
                for symbol in range(n_symbols):
                    change = cost[symbol, answers[i, prefix - 1]] - cost[symbol, 0]
                    column[subset, symbol] = column[rest, symbol] + weights[i] * change
                    reached = least[cell - back[subset]] + column[subset, symbol]
                    if reached < least[cell]:
                        least[cell], origin[cell], emitted[cell] = reached, cell - back[subset], symbol
    median = np.zeros(lengths.sum(), np.int64)
    cell, first = stride[n] - 1, len(median)
    while cell > 0:
        if emitted[cell]:
            first -= 1
            median[first] = emitted[cell]
        cell = origin[cell]
    return median[first:]


@dataclass(frozen=True)
class EditCosts:
    """What it costs to turn the median into an answer.

    Each is a number or a function: `substitution(ours, theirs)`, `insertion(theirs)`, `deletion(ours)`.
    """

    substitution: float | Callable[[Any, Any], float] = 1.0
    insertion: float | Callable[[Any], float] = 1.0
    deletion: float | Callable[[Any], float] = 1.0

    def table(self, alphabet: Sequence[Hashable]) -> np.ndarray:
        """(symbols + 1, symbols + 1), with the gap first."""
        table = np.zeros((len(alphabet) + 1, len(alphabet) + 1))
        swap, insert, delete = self.substitution, self.insertion, self.deletion
        for row, ours in zip(table[1:], alphabet, strict=True):
            row[1:] = [swap(ours, theirs) for theirs in alphabet] if callable(swap) else swap
        table[0, 1:] = list(map(insert, alphabet)) if callable(insert) else insert
        table[1:, 0] = list(map(delete, alphabet)) if callable(delete) else delete
        np.fill_diagonal(table, 0)
        if finite_array(table, "edit costs").min() < 0:
            raise InputError("Edit costs must be zero or more.")
        return table


def edit_distance(
    first: Any, second: Any, *, unit: tokens.Unit = "character", costs: EditCosts | None = None
) -> float:
    """The least cost of the substitutions, insertions and deletions that turn `first` into `second`."""
    coded, alphabet = _encode([first, second], unit)
    return float(_prefix_table(*coded, (costs or EditCosts()).table(alphabet))[-1, -1])


def string_median(
    strings: Sequence[Any],
    weights: Any = None,
    *,
    unit: tokens.Unit = "character",
    costs: EditCosts | None = None,
) -> Median:
    """The string, over the inputs' symbols, with the least weighted sum of edit distances to them.

    The inputs are texts, cut by `unit`, or lists of any symbols. Case and punctuation count. The result is
    exact for a few short strings (see `EXACT_WORK`); otherwise no single edit improves it. Where an input ties
    with it, that input is returned. `agreement` is the share of the weight that keeps each of its `parts`.
    """
    weights, strings, costs = weights_for(strings, weights), list(strings), costs or EditCosts()
    coded, alphabet = _encode(strings, unit)
    cost = costs.table(alphabet)
    _, firsts, twin = np.unique(
        [one.tobytes().hex() for one in coded], return_index=True, return_inverse=True
    )
    distinct, merged = [coded[first] for first in firsts], np.bincount(twin, weights)
    matrix = _pairwise(distinct, cost)[np.ix_(twin, twin)]
    nearest = first_least(matrix @ weights)

    work = len(cost) * math.prod(2 * (len(one) + 1) for one in distinct)
    exact = len(distinct) == 1 or work <= EXACT_WORK
    if len(distinct) == 1:
        median = coded[0]
    else:
        median = _exact(distinct, merged, cost) if exact else _refine(coded[nearest], distinct, merged, cost)
    if _total(median, distinct, merged, cost) >= matrix[nearest] @ weights * (1 - TOLERANCE):
        median = coded[nearest]

    distances, support = np.zeros(len(distinct)), np.zeros(len(median))
    for position, answer in enumerate(distinct):
        table = _prefix_table(median, answer, cost)
        distances[position] = table[-1, -1]
        support += merged[position] * _kept_symbols(median, answer, cost, table)
    parts = [alphabet[code - 1] for code in median]
    if median is coded[nearest]:
        value = strings[nearest]
    else:
        value = tokens.join(parts, unit) if isinstance(strings[0], str) else parts
    pairwise = partial(np.asarray, matrix) if not exact and _gives_metric(costs, cost) else None
    return Median(value, distances[twin], weights, exact, support / weights.sum(), parts, pairwise)


def _encode(strings: Sequence[Any], unit: str) -> tuple[list[np.ndarray], list[Any]]:
    if all(isinstance(one, str) for one in strings):
        strings = tokens.split(strings, unit)
    elif not all(isinstance(one, list | tuple | np.ndarray) for one in strings):
        raise InputError(
            "The strings must all be text, or all be lists of symbols. Remove any missing value."
        )
    alphabet = list(dict.fromkeys(itertools.chain.from_iterable(strings)))
    if (size := max(len(alphabet), *map(len, strings))) > MAX_SYMBOLS:
        raise InputError(
            f"The strings run to {size:,} symbols, and the limit is {MAX_SYMBOLS:,}. "
            "Compare them by word, or split them into lines."
        )
    code = {symbol: position + 1 for position, symbol in enumerate(alphabet)}
    return [np.array([code[symbol] for symbol in one], np.int64) for one in strings], alphabet


def _pairwise(strings: list[np.ndarray], cost: np.ndarray) -> np.ndarray:
    if np.count_nonzero(cost != cost[0, -1]) > len(cost) or not cost[0, -1]:
        return np.array([[_prefix_table(a, b, cost)[-1, -1] for b in strings] for a in strings])
    # All edits cost the same, where a bit-parallel method applies.
    lists = [one.tolist() for one in strings]
    return cost[0, -1] * cdist(lists, lists, scorer=Levenshtein.distance)


def _gives_metric(costs: EditCosts, cost: np.ndarray) -> bool:
    if any(map(callable, (costs.substitution, costs.insertion, costs.deletion))):
        return len(cost) <= 300 and is_metric(cost)
    return costs.insertion == costs.deletion


def _total(median: np.ndarray, answers: list[np.ndarray], weights: np.ndarray, cost: np.ndarray) -> float:
    return float(weights @ [_prefix_table(median, answer, cost)[-1, -1] for answer in answers])


def _exact(answers: list[np.ndarray], weights: np.ndarray, cost: np.ndarray) -> np.ndarray:
    lengths = np.array([len(answer) for answer in answers])
    padded = np.zeros((len(answers), lengths.max()), np.int64)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(answers)
    return _exact_median(padded, lengths, weights, cost)


def _refine(
    median: np.ndarray, answers: list[np.ndarray], weights: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Apply the best single edits until none lowers the sum."""
    while True:
        after_edit = np.zeros((2 * len(median) + 1, len(cost)))
        for answer, weight in zip(answers, weights, strict=True):
            suffixes = _prefix_table(median[::-1].copy(), answer[::-1].copy(), cost)
            _add_edit_costs(_prefix_table(median, answer, cost), suffixes, answer, cost, weight, after_edit)
        current, reached = after_edit[0, 0], after_edit.min(axis=1)  # Inserting a gap changes nothing.
        slots: list[int] = []
        n_helpful = np.count_nonzero(reached < current * (1 - TOLERANCE))
        for slot in np.argsort(reached, kind="stable")[:n_helpful]:
            if all(abs(slot - other) >= _EDITS_APART for other in slots):
                slots.append(slot)
        if not slots:
            return median
        # Edits far apart seldom interfere, so try them together before settling for the best alone.
        for chosen in (slots, slots[:1]):
            spread = np.zeros(len(after_edit), np.int64)
            spread[1::2] = median
            spread[chosen] = [first_least(after_edit[slot]) for slot in chosen]
            edited = spread[spread > 0]
            if len(chosen) == 1 or _total(edited, answers, weights, cost) <= reached[slots[0]]:
                break
        median = edited
