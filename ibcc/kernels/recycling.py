"""Making a fit's large tables from the memory of those that it has dropped.

Fresh memory from the system can take longer than the sweep that fills it.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

# The C library reuses smaller arrays by itself.
_LEAST_FLOATS = 1 << 21
# Threads share both lists, and change them only by single calls, which need no lock.
_users: list[object] = []
_spare: list[np.ndarray] = []


@contextmanager
def recycling() -> Iterator[None]:
    """Keep the memory that `zeros` lent, for its next calls, until the last such block ends."""
    _users.append(None)
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            _spare.clear()


def zeros(n_floats: int) -> np.ndarray:
    """A flat float64 array."""
    if n_floats < _LEAST_FLOATS or not _users:
        return np.zeros(n_floats)
    memory = _cleared_spare(n_floats)
    # Every view of the loan keeps it alive, as NumPy follows a view's base no further than a memoryview.
    loan = np.asarray(memory.data)
    weakref.finalize(loan, _take_back, memory)
    return loan


def _cleared_spare(n_floats: int) -> np.ndarray:
    # Spares of another size are dropped, so that they never add to the peak.
    with suppress(IndexError):
        while len(memory := _spare.pop()) != n_floats:
            continue
        memory.fill(0)
        return memory
    return np.zeros(n_floats)


def _take_back(memory: np.ndarray) -> None:
    if _users:
        _spare.append(memory)
