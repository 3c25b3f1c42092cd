"""Which candidates are real objects.

An image holds a Poisson number of places that draw marks, each with a salience v. Worker k marks such a place with
probability 1 - exp(-keenness_k * v), and also makes stray marks, anywhere, at a rate of their own. The distribution
of salience is learnt freely, on a scale where a typical object has 1. Expectation-maximisation fits all this.

Marks alone cannot tell a faint object from something that only looks like one. So a place is taken to be real if
its salience is over a line, which is soft, and which expert marks can move.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from ibcc.kernels.marks import weigh_candidates
from ibcc.kernels.threads import run_all
from ibcc.marks.drawings import Drawings
from ibcc.marks.grouping import Groups, shares_of

SALIENCE = 2.0 ** np.arange(-5, 2.1, 0.5)
MAX_ITERATIONS = 100
TOLERANCE = 5e-5

_FAINT, _CLEAR = (SALIENCE > 0.06) & (SALIENCE < 0.3), SALIENCE > 0.4
# Objects are taken to be much alike until the marks show otherwise, which two or three workers an image cannot.
_FIRST_SHARES = np.exp(-((np.log(SALIENCE) / 0.45) ** 2) / 2) + 0.02
_FIRST_SHARES /= _FIRST_SHARES.sum()
# Few marks cannot place a faint level finely, so those are blurred, by this many levels an iteration.
_SMOOTHING = 0.4
# The shapes of the gamma priors of workers' rates, whose means are the crowd's.
_KEENNESS_SHAPE, _STRAY_SHAPE = 6.0, 0.5
# Past this share, more agreement says nothing more of how keen the workers are.
_MOST_AGREEMENT = 0.95
_LONE_AND_REAL = 0.75
_LINE_SCALE, _LINE_RANGE, _LINE_STEEPNESS = 0.34, (0.07, 0.3), 4


@dataclass(frozen=True, eq=False)
class Detection:
    """What is believed of one family's candidates."""

    probability: np.ndarray
    """By candidate: the chance that it is real."""
    unseen: np.ndarray
    """By item: the expected number of objects that have no candidate."""


def detect(drawings: Drawings, groups: Groups, n_threads: int) -> Detection:
    """Fit the model, and weigh the candidates."""
    n_items, n_workers = len(drawings.items), len(drawings.workers)
    looks = csr_array((np.ones(len(drawings.item)), (drawings.item, drawings.worker)), (n_items, n_workers))
    n_looks, n_marked = np.maximum(looks.sum(axis=0), 1e-9), groups.n_marked
    n_others = drawings.n_saw[groups.item] - 1
    n_marks = np.bincount(groups.worker, minlength=n_workers)

    # At first, marks that coincide are objects, and so are most lone ones, unless their worker's are mostly lone.
    first_worker, is_unsupported = groups.worker[groups.start[:-1]], (n_marked == 1) & (n_others > 0)
    supported = 1 - np.bincount(first_worker, is_unsupported, n_workers) / (n_marks + 1)
    probability = np.where(n_marked > 1, 1.0, np.minimum(supported, _LONE_AND_REAL)[first_worker])
    agreement = _agreement(probability, n_marked, n_others)
    keenness = np.full(n_workers, -np.log1p(-agreement))
    stray_rate = pooled_rates(np.bincount(first_worker, 1 - probability, n_workers), n_looks, _STRAY_SHAPE)
    n_places, shares = np.bincount(groups.item, probability, n_items) + 0.1, _FIRST_SHARES

    for _ in range(MAX_ITERATIONS):
        hazard = np.minimum(np.outer(keenness, SALIENCE), 30)
        log_missed = -np.outer(looks @ keenness, SALIENCE)
        log_unmarked = np.log(np.outer(n_places, shares)) + log_missed
        is_real, before = _reality(shares, agreement), probability
        probability, marked, aimed = _weigh(groups, stray_rate, hazard, log_unmarked, is_real, n_threads)
        unmarked = np.exp(log_unmarked)
        if np.abs(probability - before).mean() < TOLERANCE:
            break

        places = marked + unmarked
        strays = np.maximum(n_marks - aimed.sum(axis=1), 0)
        stray_rate = pooled_rates(strays, n_looks, _STRAY_SHAPE)
        # A mark means that the place caught the worker's eye once or more.
        glimpses = (aimed * hazard / -np.expm1(-hazard)).sum(axis=1)
        keenness = pooled_rates(glimpses, looks.T @ (places @ SALIENCE), _KEENNESS_SHAPE)
        agreement = _agreement(probability, n_marked, n_others)
        keenness *= -np.log1p(-agreement) / np.average(keenness, weights=n_looks)
        shares = places.sum(axis=0) + _FIRST_SHARES
        shares[~_CLEAR] = gaussian_filter1d(shares[~_CLEAR], _SMOOTHING)
        shares /= shares.sum()
        n_places = pooled_rates(marked.sum(axis=1), -np.expm1(log_missed) @ shares + 1e-9)
    # Two objects that lie together pass for one, unless some workers mark both. Each such pair is counted twice.
    crowded = np.bincount(groups.item, probability * groups.crowding, n_items)
    hidden = crowded * (1 - agreement) / agreement / 2
    return Detection(probability, unmarked @ is_real + hidden)


def pooled_rates(events: np.ndarray, exposure: np.ndarray, shape: float | None = None) -> np.ndarray:
    """Posterior means of Poisson rates under a gamma prior with their common mean, and by default their spread."""
    mean = (events.sum() + 0.5) / (exposure.sum() + 1e-9)
    if shape is None:
        expected = mean * exposure
        excess = ((events - expected) ** 2 - expected).sum() / (expected**2).sum()
        shape = 1 / np.clip(excess + 1 / len(events), 0.03, 5)
    return (events + shape) / (exposure + shape / mean)


def _agreement(probability: np.ndarray, n_marked: np.ndarray, n_others: np.ndarray) -> float:
    """The chance that a second worker marks an object that one has marked."""
    marks = probability * n_marked * (n_others > 0)
    agreeing = (marks * (n_marked - 1) / np.maximum(n_others, 1)).sum()
    return min((agreeing + 1.6) / (marks.sum() + 2), _MOST_AGREEMENT)


def _reality(shares: np.ndarray, agreement: float) -> np.ndarray:
    """The chance that a place of each salience is a real object.

    Look-alikes grow commoner towards the faint end, and real objects rarer. The two cross at a line that is higher
    the more marks go to faint places, and lower for a crowd that overlooks much even of what is clear.
    """
    faint = shares[_FAINT] @ SALIENCE[_FAINT] / shares[_CLEAR].sum()
    line = np.clip(_LINE_SCALE * np.sqrt(faint / (1 - agreement)), *_LINE_RANGE)
    return 1 / (1 + (line / SALIENCE) ** _LINE_STEEPNESS)


def _weigh(
    groups: Groups,
    stray_rate: np.ndarray,
    hazard: np.ndarray,
    log_unmarked: np.ndarray,
    is_real: np.ndarray,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The expectation step: `probability`, the marked places (items, levels) and their marks (workers, levels)."""
    probability, marked = np.empty(len(groups.item)), np.zeros(log_unmarked.shape)
    model = np.log(stray_rate), np.log(np.expm1(hazard)), log_unmarked, is_real

    def weigh(ends: np.ndarray) -> np.ndarray:
        start, own = groups.start[ends[0] : ends[1] + 1], slice(*ends)
        candidates = groups.item[own], groups.worker, groups.log_chance[own]
        aimed = np.zeros(hazard.shape)
        weigh_candidates(start, *candidates, *model, probability[own], marked, aimed, np.empty(len(is_real)))
        return aimed

    # No two threads share an item, as each adds to its row of `marked`.
    first_of_item = np.searchsorted(groups.item, np.arange(len(marked) + 1))
    ranges = first_of_item[shares_of(groups.start[first_of_item], n_threads)]
    return probability, marked, np.sum(run_all(weigh, ranges, n_threads), axis=0)
