"""The combination of segmentations by a random walker (Wattuya, Rothaus, Praßni and Jiang)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

from ibcc.errors import InputError, notify, require
from ibcc.median.distances import TOLERANCE, Median, first_least, set_median, stack, weights_for
from ibcc.median.shapes.clusterings import (
    MAX_GROUPS,
    Dendrogram,
    identical_columns,
    joint_codes,
    label_codes,
    share_apart,
)

_VALUES_PER_SOLVE = 4_000_000
BETA = 30.0
MIN_SEED_PIXELS = 5
MAX_UNSEEDED = 500_000
_COUNTS_TRIED, _COUNTS_WALKED = 100, 5


class Walker:
    """Where walks from the unseeded pixels end. One factorisation serves every grouping of the seeds.

    `seed` holds each pixel's seed, or -1. Edge e joins pixels `first[e]` and `second[e]`; edges between two
    seeded pixels may be left out.
    """

    def __init__(self, seed: np.ndarray, first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> None:
        self.free = np.flatnonzero(seed < 0)
        row = np.cumsum(seed < 0) - 1
        tail, head, weight = np.r_[first, second], np.r_[second, first], np.r_[weight, weight]
        leaves = seed[tail] < 0
        tail, head, weight = row[tail[leaves]], head[leaves], weight[leaves]
        inner, n = seed[head] < 0, len(self.free)
        among = sparse.csc_array((weight[inner], (tail[inner], row[head[inner]])), shape=(n, n))
        laplacian = sparse.diags_array(np.bincount(tail, weight, n), format="csc", dtype=np.float64) - among
        self.exits = sparse.csr_array(
            (weight[~inner], (tail[~inner], seed[head[~inner]])), shape=(n, seed.max() + 1)
        )
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        self.factors = splu(laplacian, **options) if n else None

    def probabilities(self, region: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(unseeded pixels, wanted): the chance of ending in each wanted region, given each seed's `region`."""
        arrivals = (self.exits @ sparse.csr_array(region[:, None] == wanted, dtype=np.float64)).toarray()
        return arrivals if self.factors is None else self.factors.solve(arrivals)

    def likeliest(self, region: np.ndarray) -> np.ndarray:
        """Each unseeded pixel's likeliest region. Chances equal to 9 places tie, and the first wins."""
        best, chance = np.zeros(len(self.free), np.intp), np.full(len(self.free), -1.0)
        n_regions = region.max() + 1
        n_solves = min(n_regions, n_regions * len(best) // _VALUES_PER_SOLVE + 1)
        for wanted in np.array_split(np.arange(n_regions), n_solves):
            found = self.probabilities(region, wanted).round(9)
            better = found.max(axis=1) > chance
            best[better], chance[better] = wanted[found[better].argmax(axis=1)], found[better].max(axis=1)
        return best


def nmi(first: Any, second: Any) -> float:
    """Normalised mutual information, I / √(H H): 1 if both have one region, and 0 if only one has."""
    a, b = label_codes(first, "segmentations"), label_codes(second, "segmentations")
    if a.shape != b.shape or not a.size:
        raise InputError(f"Segmentations must have one size, but these have shapes {a.shape} and {b.shape}.")
    return _nmi(a.ravel(), b.ravel(), np.ones(a.size))


def segmentation_median(
    segmentations: Sequence[Any], weights: Any = None, *, n_regions: int | None = None
) -> Median:
    """One segmentation from several (n, height, width), whose labels need not correspond.

    Without `n_regions`, the count of highest average `nmi` is chosen, up to that of the finest input and
    never splitting what most of the weight keeps together. The distance is 1 − NMI.
    Regions keep the inputs' commonest label where that tells them apart, as with masks,
    and are otherwise numbered from 0. `agreement` (height, width) is the share of the weight whose region at
    that pixel corresponds to the result's.
    """
    weights, segmentations = weights_for(segmentations, weights), list(segmentations)
    if n_regions is not None and (not isinstance(n_regions, int | np.integer) or n_regions < 1):
        raise InputError(f"n_regions is {n_regions!r}. Give a whole number, 1 or more.")
    codes = stack(segmentations, "segmentations", 2, label_codes)
    shape = codes.shape[1:]
    # An atom is a set of pixels that no input divides.
    atom, labels = identical_columns(codes.reshape(len(codes), -1))
    first, second = _edges_between(atom.reshape(shape))
    together = weights @ (labels[:, atom[first]] == labels[:, atom[second]]) / weights.sum()
    seed, seeded_atoms = _seeds(atom.reshape(shape), np.r_[first[together > 0], second[together > 0]])

    if len(seeded_atoms) < 2 and (n_regions or 1) <= 1 + labels.max():
        sizes = np.bincount(atom)
        region = set_median(list(labels), lambda a, b: 1 - _nmi(a, b, sizes), weights).value[atom]
        if labels.any():
            notify("The segmentations share too few regions to be combined, so the most central one is used.")
        if n_regions not in (None, region.max() + 1):
            raise InputError(f"The segmentations share too few regions to be combined into {n_regions}.")
    else:
        region = _walk(seed, seeded_atoms, atom.reshape(shape), labels, weights, n_regions)
    median = _describe(region, atom, labels, weights)
    value = _named(region, segmentations, weights).reshape(shape)
    return replace(median, value=value, agreement=median.agreement.reshape(shape))


def _entropy(codes: np.ndarray, sizes: np.ndarray) -> float:
    shares = np.bincount(codes, sizes)
    shares = shares[shares > 0] / shares.sum()
    return float(-shares @ np.log(shares))


def _nmi(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> float:
    ours, theirs = _entropy(a, sizes), _entropy(b, sizes)
    if not ours or not theirs:
        return float(ours == theirs)
    shared = ours + theirs - _entropy(joint_codes(a, b), sizes)
    return round(float(np.clip(shared / np.sqrt(ours * theirs), 0, 1)), 12)


def _edges_between(piece: np.ndarray, also: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The neighbouring pixels that lie in different pieces, or of which the first is marked in `also`."""
    also = np.zeros(piece.shape, np.bool_) if also is None else also
    across = np.zeros(piece.shape, np.bool_)
    across[:, :-1] = (piece[:, :-1] != piece[:, 1:]) | also[:, :-1]
    right, down = np.flatnonzero(across), np.flatnonzero((piece[:-1] != piece[1:]) | also[:-1])
    return np.r_[right, down], np.r_[right + 1, down + piece.shape[1]]


def _seeds(atom: np.ndarray, disputed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's seed or -1, and each seed's atom. `disputed` pixels lie on a border that not all draw."""
    patch = require("skimage.measure", "median").label(atom, background=-1, connectivity=1).ravel()
    area = np.bincount(patch)
    # A small patch that everyone outlines is a region too.
    is_seed = (area >= MIN_SEED_PIXELS) | (np.bincount(patch[disputed], minlength=len(area)) == 0)
    seeded_area = np.bincount(atom.ravel(), is_seed[patch])
    atoms = np.argsort(-seeded_area, kind="stable")[: min(MAX_GROUPS, np.count_nonzero(seeded_area))]
    seed_of_atom = np.full(len(seeded_area), -1)
    seed_of_atom[atoms] = np.arange(len(atoms))
    return np.where(is_seed[patch], seed_of_atom[atom.ravel()], -1), atoms


def _walk(
    seed: np.ndarray,
    seeded_atoms: np.ndarray,
    atom: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_regions: int | None,
) -> np.ndarray:
    """Group the seeds into regions and give every other pixel the region that a walk from it reaches."""
    if (n_regions or 0) > len(seeded_atoms):
        raise InputError(
            f"n_regions is {n_regions}, but the inputs outline only {len(seeded_atoms)} regions."
        )
    if (n_free := np.count_nonzero(seed < 0)) > MAX_UNSEEDED:
        raise InputError(
            f"The segmentations disagree on {n_free:,} scattered pixels, and the limit is {MAX_UNSEEDED:,}. "
            "Check that they hold labels and not intensities, or scale them down."
        )
    first, second = _edges_between(seed.reshape(atom.shape), (seed < 0).reshape(atom.shape))
    atom = atom.ravel()
    apart = weights @ (labels[:, atom[first]] != labels[:, atom[second]]) / weights.sum()
    walker = Walker(seed, first, second, np.exp(-BETA * apart) + 1e-10)
    of_seeds, sizes = labels[:, seeded_atoms], np.bincount(seed[seed >= 0])
    tree = Dendrogram(share_apart(of_seeds, weights), sizes)

    def disagreement(region: np.ndarray, inputs: np.ndarray, sizes: np.ndarray) -> float:
        return -float(weights @ [_nmi(region, row, sizes) for row in inputs])

    if n_regions is None:
        # Seeds hold nearly all the pixels, so they alone shortlist the counts that are worth a walk.
        own = np.minimum(labels.max(axis=1) + 1, 1 + np.count_nonzero(tree.heights >= 0.5 - TOLERANCE))
        counts = np.unique(np.r_[np.linspace(1, own.max(), _COUNTS_TRIED).round().astype(int), own])
        costs = [disagreement(tree.cut(count), of_seeds, sizes) for count in counts]
        counts = np.sort(counts[np.argsort(costs, kind="stable")[:_COUNTS_WALKED]])
    else:
        counts = np.array([n_regions])
    options = [np.r_[cut, walker.likeliest(cut)] for cut in map(tree.cut, counts)]
    inputs, sizes = np.c_[of_seeds, labels[:, atom[walker.free]]], np.r_[sizes, np.ones(n_free)]
    best = options[first_least(np.array([disagreement(option, inputs, sizes) for option in options]))]
    region = best[seed]
    region[walker.free] = best[len(seeded_atoms) :]
    return region


def _describe(region: np.ndarray, atom: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Median:
    """The distances and each pixel's agreement, worked out on the pieces that neither region nor atom divides."""
    piece, (ours, piece_atom) = identical_columns(np.stack([region, atom]))
    sizes = np.bincount(piece)
    distances, support = np.zeros(len(labels)), np.zeros(len(sizes))
    for position, theirs in enumerate(labels[:, piece_atom]):
        distances[position] = 1 - _nmi(ours, theirs, sizes)
        joint = joint_codes(ours, theirs)
        shared = np.bincount(joint, sizes)[joint]
        # Two regions correspond if they share most of the smaller.
        smaller = np.minimum(np.bincount(ours, sizes)[ours], np.bincount(theirs, sizes)[theirs])
        support += weights[position] * (2 * shared > smaller)
    return Median(region, distances, weights, not distances.any(), (support / weights.sum())[piece])


def _named(region: np.ndarray, segmentations: list[Any], weights: np.ndarray) -> np.ndarray:
    """The regions under the inputs' own labels, if most of the weight agrees on a different label for each."""
    arrays = [np.asarray(one).ravel() for one in segmentations]
    if len({array.dtype.kind in "biuf" for array in arrays}) > 1:
        return region
    # A few hundred pixels of each region, evenly spread, settle it.
    sizes, order = np.bincount(region), np.argsort(region, kind="stable")
    pixels = order[np.arange(len(order)) % (sizes // 500 + 1)[region[order]] == 0]
    values = np.concatenate([array[pixels] for array in arrays])
    codes, names = pd.factorize(values)
    cell, (ours, theirs) = identical_columns(np.stack([np.tile(region[pixels], len(arrays)), codes]))
    votes = np.bincount(cell, np.repeat(weights, len(pixels)))
    won = votes > 0.5 * np.bincount(ours, votes)[ours]
    if not len(np.unique(theirs[won])) == won.sum() == len(sizes):
        return region
    return names[theirs[won][np.argsort(ours[won])]][region]
