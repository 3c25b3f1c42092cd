"""Lining up an item's transcriptions in columns, a word under its like."""

import itertools

import numpy as np

from ibcc.kernels.blocks import expand_ranges
from ibcc.kernels.compile import inlined, kernel
from ibcc.kernels.threads import run_all, thread_count
from ibcc.median.text.tokens import starts

# Against a gap's cost of 1. Unlike words cost more than like ones, so a misspelling finds its word.
_NEAREST, _FARTHEST = 0.5, 1.5
_PASSES = 2
# Only an item's most typical answers make its columns, so that time grows with the answers and not their square.
_CORE = 50
# Table cells in one kernel call, which keeps Ctrl-C prompt.
_CELLS_PER_CALL = 20_000_000
_MATCH, _SKIP, _INSERT = 0, 1, 2
_Call = tuple[int, int, int, int]
"""A range of items, and a range of the steps that align each."""
_Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each column's distinct words, as a linked list of the first token of each. By column: the head of its list, and
its number of tokens. By token: the next in its list, and the copies of its word in the column."""


def align(
    word: np.ndarray,
    token_start: np.ndarray,
    answer_start: np.ndarray,
    order: np.ndarray,
    signature: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's column within its item, and each item's number of columns.

    Answer a holds `word[token_start[a]:token_start[a + 1]]`, and item i the answers from `answer_start[i]`.
    Answers join the alignment one by one, in `order`, each at the least sum of costs to those
    already there. A second pass takes each out and puts it back. Those past `_CORE` are then laid beside it.
    """
    tokens = expand_ranges(token_start, order)[1]
    word, token_start = word[tokens], starts(np.diff(token_start)[order])
    column = np.full(len(word), -1, np.int32)
    width = np.zeros(len(answer_start) - 1, np.int64)

    def run(call: _Call) -> None:
        _align_items(word, token_start, answer_start, signature, column, width, *call)

    n_threads = thread_count(n_jobs, len(word))
    for turn in itertools.zip_longest(*_batches(token_start, answer_start)):
        run_all(run, filter(None, turn), n_threads)

    # A word for which the core had no column gets one of its own, after the others.
    strays = np.flatnonzero(column < 0)
    item = np.searchsorted(token_start[answer_start], strays, side="right") - 1
    column[strays] = width[item] + np.arange(len(item)) - np.searchsorted(item, item)
    column[tokens] = column.copy()
    return column, width + np.bincount(item, minlength=len(width))


def _batches(token_start: np.ndarray, answer_start: np.ndarray) -> list[list[_Call]]:
    """The work cut into kernel calls. Those of a batch must be made in order, and batches are independent."""
    n_answers = np.diff(answer_start)
    n_core = np.minimum(n_answers, _CORE)
    longest = np.maximum.reduceat(np.diff(token_start), answer_start[:-1])
    cells_per_step = longest**2 + 4 * longest * n_core + 1
    steps = n_answers + (_PASSES - 1) * n_core
    batch = np.cumsum(cells_per_step * steps) // _CELLS_PER_CALL
    # An item too large for one call forms a batch of its own, and is aligned a few steps at a time.
    large = np.flatnonzero(cells_per_step * steps > _CELLS_PER_CALL)
    edges = np.unique(np.r_[0, np.flatnonzero(np.diff(batch)) + 1, large, large + 1, len(n_answers)])
    calls = []
    for first, last in itertools.pairwise(edges):
        n_steps = steps[first:last].max()
        stride = n_steps if last > first + 1 else max(1, _CELLS_PER_CALL // cells_per_step[first])
        calls.append([(first, last, step, step + stride) for step in range(0, n_steps, stride)])
    return calls


@kernel
def signatures(letters: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A set of 64 bits for each word, marking its letters and pairs of letters. Like words share many."""
    bits = np.zeros(len(start) - 1, np.uint64)
    for word in range(len(bits)):
        previous = 0
        for position in range(start[word], start[word + 1]):
            letter = letters[position]
            pair = ((previous * 1_000_003 + letter) * 2_654_435_761 >> 16) & 31
            bits[word] |= np.uint64(1) << np.uint64(letter & 31) | np.uint64(1) << np.uint64(32 + pair)
            previous = letter
    return bits


@inlined
def _count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@kernel
def _align_items(
    word: np.ndarray,
    token_start: np.ndarray,
    answer_start: np.ndarray,
    signature: np.ndarray,
    column: np.ndarray,
    width: np.ndarray,
    first_item: int,
    last_item: int,
    first_step: int,
    last_step: int,
) -> None:
    """Take these steps for these items. Each step places one answer, or places it anew."""
    for item in range(first_item, last_item):
        first, n_answers = answer_start[item], answer_start[item + 1] - answer_start[item]
        n_core = min(n_answers, _CORE)
        low, high = token_start[first], token_start[first + n_core]
        for step in range(first_step, min(last_step, n_answers + (_PASSES - 1) * n_core)):
            in_core = step < _PASSES * n_core
            answer = first + (step % n_core if in_core else step - (_PASSES - 1) * n_core)
            n_others = 0
            for other in range(first, first + min(step, n_core)):
                n_others += other != answer and token_start[other + 1] > token_start[other]
            own = slice(token_start[answer], token_start[answer + 1])
            column[own] = -1
            width[item] = _place(
                word[own],
                column[own],
                word[low:high],
                column[low:high],
                width[item],
                n_others,
                signature,
                in_core,
            )


@kernel
def _place(
    own_word: np.ndarray,
    own_column: np.ndarray,
    word: np.ndarray,
    column: np.ndarray,
    width: int,
    n_others: int,
    signature: np.ndarray,
    may_widen: bool,
) -> int:
    """Align an answer's words to the columns of the placed tokens, and return the new width.

    If it `may_widen` them, all are renumbered. Otherwise a word that matches no column stays at -1.
    """
    columns = _list_columns(word, column, width)
    move = _cheapest_moves(own_word, word, columns, n_others, signature)
    return _renumber(move, columns[1], own_column, column, may_widen)


@kernel
def _list_columns(word: np.ndarray, column: np.ndarray, width: int) -> _Columns:
    head, filled = np.full(width, -1, np.int64), np.zeros(width, np.int64)
    following, copies = np.zeros(len(word), np.int64), np.zeros(len(word), np.int64)
    for token in range(len(word)):
        at = column[token]
        if at >= 0:
            twin, last = head[at], -1
            while twin >= 0 and word[twin] != word[token]:
                twin, last = following[twin], twin
            if twin < 0:
                # New words go last, so that the common ones are found first.
                twin, following[token] = token, -1
                if last < 0:
                    head[at] = token
                else:
                    following[last] = token
            copies[twin] += 1
            filled[at] += 1
    return head, filled, following, copies


@kernel
def _cheapest_moves(
    own_word: np.ndarray, word: np.ndarray, columns: _Columns, n_others: int, signature: np.ndarray
) -> np.ndarray:
    """(columns + 1, words + 1): the last move of the cheapest alignment of so many of each."""
    head, filled, following, copies = columns
    width, length = len(head), len(own_word)
    move = np.empty((width + 1, length + 1), np.int8)
    cost, match = np.zeros(length + 1), np.zeros(length + 1)
    for j in range(length + 1):
        cost[j], move[0, j] = j * n_others, _INSERT
    for at in range(width):
        for j in range(length):
            match[j] = n_others - filled[at]
        member = head[at]
        while member >= 0:
            theirs = signature[word[member]]
            for j in range(length):
                if own_word[j] != word[member]:
                    ours = signature[own_word[j]]
                    shared = _count_bits(ours & theirs) / _count_bits(ours | theirs)
                    match[j] += copies[member] * (_FARTHEST - (_FARTHEST - _NEAREST) * shared)
            member = following[member]
        diagonal = cost[0]
        cost[0] += filled[at]
        move[at + 1, 0] = _SKIP
        for j in range(length):
            best, choice = cost[j + 1] + filled[at], _SKIP
            if diagonal + match[j] < best - 1e-9:
                best, choice = diagonal + match[j], _MATCH
            if cost[j] + n_others < best - 1e-9:
                best, choice = cost[j] + n_others, _INSERT
            diagonal = cost[j + 1]
            cost[j + 1], move[at + 1, j + 1] = best, choice
    return move


@kernel
def _renumber(
    move: np.ndarray, filled: np.ndarray, own_column: np.ndarray, column: np.ndarray, may_widen: bool
) -> int:
    """Follow the moves, put the answer's words and the others in their new columns, and count those."""
    width, length = len(filled), len(own_column)
    # Walking back numbers the columns from the end; those left empty get no number.
    from_end, own = np.zeros(width, np.int64), np.zeros(length, np.int64)
    at, j, n_columns = width, length, 0
    while at > 0 or j > 0:
        choice = move[at, j]
        if choice != _INSERT:
            at -= 1
            from_end[at] = n_columns
        if choice != _SKIP:
            j -= 1
            own[j] = n_columns if may_widen or choice == _MATCH else -1
        n_columns += (choice != _SKIP and may_widen) or (choice != _INSERT and filled[at] > 0)
    for token in range(len(column)):
        if column[token] >= 0:
            column[token] = n_columns - 1 - from_end[column[token]]
    for j in range(length):
        if own[j] >= 0:
            own_column[j] = n_columns - 1 - own[j]
    return n_columns
