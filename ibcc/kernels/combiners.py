"""Loops over classifiers x items x classes, for the combiners. NaN marks a missing score."""

import numpy as np

from ibcc.kernels.compile import kernel
from ibcc.kernels.grouping import TIE_TOLERANCE

# Up to this many classes, comparing every pair is quicker than sorting.
_FEW_CLASSES = 512


@kernel
def top_classes(scores: np.ndarray) -> np.ndarray:
    """1 for each vector's highest score and its ties, else 0. A vector of zeros names no class."""
    crisp = np.empty(scores.shape)
    for k in range(scores.shape[0]):
        for i in range(scores.shape[1]):
            best, speaks = -np.inf, False
            for j in range(scores.shape[2]):
                best = scores[k, i, j] if scores[k, i, j] > best else best
                speaks |= abs(scores[k, i, j]) > 0
            floor = best - TIE_TOLERANCE * abs(best) if speaks else np.inf
            for j in range(scores.shape[2]):
                crisp[k, i, j] = np.nan if np.isnan(scores[k, i, j]) else scores[k, i, j] >= floor
    return crisp


@kernel
def borda_points(scores: np.ndarray) -> np.ndarray:
    """From 0 for each vector's lowest score to classes - 1 for its highest, averaged over ties.

    Where a vector lacks some classes, the points of the others are stretched over the same range.
    """
    n_classes = scores.shape[2]
    points = np.empty(scores.shape)
    row = np.empty(n_classes)
    for k in range(scores.shape[0]):
        for i in range(scores.shape[1]):
            n = 0
            for j in range(n_classes):
                row[n] = scores[k, i, j]
                n += not np.isnan(scores[k, i, j])
            if n > _FEW_CLASSES:
                row[:n].sort()
            for j in range(n_classes):
                score, below, not_above = scores[k, i, j], 0, 0
                if n > _FEW_CLASSES:
                    below = int(np.searchsorted(row[:n], score))
                    not_above = int(np.searchsorted(row[:n], score, side="right"))
                else:
                    for other in range(n):
                        below += row[other] < score
                        not_above += row[other] <= score
                top = n_classes - 1
                beaten = (below + not_above - 1) * top / (2 * n - 2) if n > 1 else top / 2
                points[k, i, j] = np.nan if np.isnan(score) else beaten
    return points


@kernel
def commonest_vectors(crisp: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each item's most frequent whole vector of 0s and 1s; the earliest classifier's on a tie."""
    n_classifiers, n_items, n_classes = crisp.shape
    chosen = np.full((n_items, n_classes), np.nan)
    first, support = np.empty(n_classifiers, np.int64), np.empty(n_classifiers)
    for i in range(n_items):
        n_distinct = 0
        for k in range(n_classifiers):
            present = False
            for j in range(n_classes):
                present |= not np.isnan(crisp[k, i, j])
            if not present or weights[k] == 0:
                continue
            for slot in range(n_distinct + 1):
                if slot == n_distinct:
                    first[slot], support[slot] = k, 0.0
                    n_distinct += 1
                same = True
                for j in range(n_classes):
                    same &= (crisp[k, i, j] == 1) == (crisp[first[slot], i, j] == 1)
                if same:
                    support[slot] += weights[k]
                    break
        best = 0.0
        for slot in range(n_distinct):
            if support[slot] > best * (1 + TIE_TOLERANCE):
                best = support[slot]
                for j in range(n_classes):
                    chosen[i, j] = crisp[first[slot], i, j] == 1
    return chosen


@kernel
def cosine_sums(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each vector's weighted sum of cosines with all the vectors of its item, itself included.

    With unit vectors u the sum is u_k · Σ_m w_m u_m, which is linear in the classifiers. A missing class
    counts as 0, and a wholly missing vector gets NaN. Returns items x classifiers.
    """
    n_classifiers, n_items, n_classes = scores.shape
    sums = np.empty((n_items, n_classifiers))
    unit, total = np.empty((n_classifiers, n_classes)), np.empty(n_classes)
    for i in range(n_items):
        total[:] = 0.0
        for k in range(n_classifiers):
            largest = -1.0
            for j in range(n_classes):
                size = abs(scores[k, i, j])
                largest = size if size > largest else largest
            sums[i, k] = np.nan if largest < 0 or weights[k] == 0 else 0.0
            # Scaling by the largest entry keeps the squares of tiny or huge scores in range.
            scale, square = 1 / max(largest, 1e-300), 0.0
            for j in range(n_classes):
                unit[k, j] = 0.0 if np.isnan(scores[k, i, j]) else scores[k, i, j] * scale
                square += unit[k, j] * unit[k, j]
            scale = 1 / np.sqrt(square) if square > 0 else 0.0
            for j in range(n_classes):
                unit[k, j] *= scale
                total[j] += weights[k] * unit[k, j]
        for k in range(n_classifiers):
            dot = 0.0
            for j in range(n_classes):
                dot += unit[k, j] * total[j]
            sums[i, k] += dot
    return sums


@kernel
def follow_record(right: np.ndarray, start: np.ndarray, memory: float) -> np.ndarray:
    """The running mean of right[items, sources] as it stood before each item. NaN leaves it alone."""
    before, weight = np.empty(right.shape), start.copy()
    for i in range(right.shape[0]):
        for k in range(right.shape[1]):
            before[i, k] = weight[k]
            if not np.isnan(right[i, k]):
                weight[k] = memory * weight[k] + (1 - memory) * right[i, k]
    return before


@kernel
def chosen_classes(scores: np.ndarray) -> np.ndarray:
    """The first of each vector's `top_classes`, or -1 for none, as items x classifiers."""
    crisp = top_classes(scores)
    chosen = np.empty((scores.shape[1], scores.shape[0]), np.int32)
    for k in range(scores.shape[0]):
        for i in range(scores.shape[1]):
            first = -1
            for j in range(scores.shape[2] - 1, -1, -1):
                first = j if crisp[k, i, j] == 1 else first
            chosen[i, k] = first
    return chosen
