import numpy as np
import pytest

from ibcc.kernels.grouping import place_scores


@pytest.mark.parametrize("n_steps", [1, 2, 3, 8, 37])
def test_slots_match_a_plain_search(n_steps):
    random = np.random.default_rng(n_steps)
    scores = np.r_[random.integers(-5, 55, 700), -np.inf, np.inf]
    steps = np.sort(random.choice(np.unique(scores), n_steps, replace=False))
    slot, counts = np.empty(len(scores), np.intp), np.zeros(2 * n_steps + 1, np.intp)
    place_scores(steps, scores, slot, counts)
    expected = np.searchsorted(steps, scores) + np.searchsorted(steps, scores, "right")
    np.testing.assert_array_equal(slot, expected)
    np.testing.assert_array_equal(counts, np.bincount(expected, minlength=len(counts)))
