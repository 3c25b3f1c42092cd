"""Coding, grouping and ranking in linear time."""

from collections.abc import Iterator

import numpy as np

from ibcc.kernels.compile import kernel
from ibcc.kernels.threads import run_all, thread_count

# Python hears Ctrl-C only between kernel calls, so long arrays go in pieces.
_PIECE = 1 << 23
_BLOCK = 256
TIE_TOLERANCE = 1e-12
"""Scores that differ by less than this part of their size tie, so that rounding decides nothing."""


def pieces(length: int, size: int = _PIECE) -> Iterator[slice]:
    """Consecutive slices that cover `length` elements."""
    return (slice(first, min(first + size, length)) for first in range(0, length, size))


def take(values: np.ndarray, positions: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """`values[positions]` for int32 arrays, without the 64-bit copy of `positions` that NumPy makes."""
    out = np.empty(len(positions), np.int32)
    spans = pieces(len(positions), min(_PIECE, 1 + len(positions) // n_threads))
    run_all(lambda span: _take(values, positions[span], out[span]), spans, n_threads)
    return out


def rank_densely(values: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct int32 values, all in [0, span), in rising order. Returns codes and those values."""
    present = tally(values, span) > 0
    if present.all():
        return values, np.arange(span)
    return take(np.cumsum(present, dtype=np.int32) - np.int32(1), values), np.flatnonzero(present)


def tally(codes: np.ndarray, n_codes: int) -> np.ndarray:
    """How often each int32 code occurs."""
    counts = np.zeros(n_codes, np.int32)
    for piece in pieces(len(codes)):
        _tally(codes[piece], counts)
    return counts


def group(codes: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Stable counting sort: `order[start[g]:start[g + 1]]` are the rows with code g."""
    # Each share of the rows has cursors of its own, which must not outweigh it.
    n_threads = min(thread_count(None, len(codes)), 1 + len(codes) // (2 * n_groups + 1))
    shares = list(pieces(len(codes), 1 + len(codes) // n_threads))
    cursors = run_all(lambda share: tally(codes[share], n_groups), shares, n_threads)
    start, order = np.zeros(n_groups + 1, np.int64), np.empty(len(codes), np.int32)
    np.cumsum(sum(cursors, np.zeros(n_groups, np.int32)), out=start[1:])
    following = start[:-1].astype(np.int32)
    for cursor in cursors:
        cursor[:], following = following, following + cursor

    def place(at: int) -> None:
        own, first = codes[shares[at]], shares[at].start
        for piece in pieces(len(own)):
            _place(own[piece], first + piece.start, cursors[at], order)

    run_all(place, range(len(shares)), n_threads)
    return start, order


def repeated_rows(start: np.ndarray, order: np.ndarray, member: np.ndarray, n_members: int) -> np.ndarray:
    """Mark each row whose `member` code came earlier in its group."""
    repeated = np.zeros(len(member), np.bool_)
    last_group = np.full(n_members, -1, np.int32)
    grouped = take(member, order, thread_count(None, len(order)))
    for piece in pieces(len(start) - 1, _PIECE // 8):
        _mark_repeats(start, order, grouped, piece.start, piece.stop, last_group, repeated)
    return repeated


# Unsigned indexes spare numba the check for negative ones.


@kernel
def _take(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(positions)):
        out[row] = values[np.uint32(positions[row])]


@kernel
def _tally(codes: np.ndarray, counts: np.ndarray) -> None:
    for code in codes:
        counts[np.uint32(code)] += 1


@kernel
def _place(codes: np.ndarray, first_row: int, cursor: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        order[np.uint32(cursor[code])] = first_row + row
        cursor[code] += 1


@kernel
def _mark_repeats(
    start: np.ndarray,
    order: np.ndarray,
    grouped: np.ndarray,
    first: int,
    stop: int,
    last_group: np.ndarray,
    repeated: np.ndarray,
) -> None:
    for code in range(first, stop):
        for place in range(np.uint64(start[code]), np.uint64(start[code + 1])):
            member = np.uint32(grouped[place])
            if last_group[member] == code:
                repeated[order[place]] = True
            last_group[member] = code


@kernel
def place_scores(steps: np.ndarray, scores: np.ndarray, slot: np.ndarray, counts: np.ndarray) -> None:
    """Fill in each score's slot, and add it to `counts`: 2j just below `steps[j]`, and 2j + 1 equal to it.

    A block's binary searches advance together and without branches, so none waits for another.
    """
    for first in range(0, len(scores), _BLOCK):
        values, at = scores[first : first + _BLOCK], slot[first : first + _BLOCK]
        for n in range(len(values)):
            at[n] = 0
        span = len(steps)
        while span > 1:
            half = span // 2
            for n in range(len(values)):
                at[n] += half * (steps[np.uint64(at[n] + half)] <= values[n])
            span -= half
        for n in range(len(values)):
            step = steps[np.uint64(at[n])]
            at[n] = 2 * at[n] + (values[n] >= step) + (values[n] > step)
            counts[np.uint64(at[n])] += 1


@kernel
def first_best(scores: np.ndarray) -> np.ndarray:
    """For each row of (rows, columns), the first column within TIE_TOLERANCE (relative) of its greatest."""
    best = np.zeros(len(scores), np.int32)
    for row in range(len(scores)):
        top = -np.inf
        for column in range(scores.shape[1]):
            top = max(top, scores[row, column])
        enough = top - TIE_TOLERANCE * abs(top) if np.isfinite(top) else top
        chosen = 0
        for column in range(scores.shape[1] - 1, -1, -1):
            chosen = column if scores[row, column] >= enough else chosen
        best[row] = chosen
    return best
