import numba
import numpy as np
import pytest
from scipy import special as reference

from ibcc.kernels import rows, special
from ibcc.kernels.grouping import first_best
from ibcc.kernels.special import beta_interval

RANDOM = np.random.default_rng(0)


def test_log_and_exp():
    x = np.r_[10 ** RANDOM.uniform(-300, 300, 500), RANDOM.uniform(0.5, 2, 500)]
    np.testing.assert_allclose([special.log(each) for each in x], np.log(x), rtol=1e-14)
    np.testing.assert_allclose([special.exp(each) for each in np.log(x)], np.exp(np.log(x)), rtol=1e-14)


def test_digamma_and_lgamma():
    x = 10 ** RANDOM.uniform(-12, 15, 2000)
    digamma, lgamma = np.transpose([special.digamma_and_lgamma(each) for each in x])
    np.testing.assert_allclose(digamma, reference.digamma(x), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(lgamma, reference.gammaln(x), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
@pytest.mark.parametrize("size", [200, 20_000])
def test_beta_intervals(level, size):
    a, b = 10 ** np.random.default_rng(1).uniform(-5, 7, (2, size))
    for found, tail in zip(beta_interval(a, b, level), [(1 - level) / 2, (1 + level) / 2], strict=True):
        np.testing.assert_allclose(found, reference.betaincinv(a, b, tail), rtol=0, atol=1e-7)


def test_beta_intervals_keep_their_shape_and_a_certain_rate():
    low, high = beta_interval(np.ones((5_000, 2), int), np.tile([0, 1], (5_000, 1)))
    np.testing.assert_allclose(low, np.tile([1, 0.025], (5_000, 1)), atol=1e-7)
    np.testing.assert_allclose(high, np.tile([1, 0.975], (5_000, 1)), atol=1e-7)


@numba.njit
def _arithmetic(table, width):
    first, second = rows.load(table, 0, width), rows.load(table, 1, width)
    mixed = rows.maximum(2 * first - second / 3, first * second + 0.1)
    rows.store(table, 2, mixed)
    return rows.lane_sum(mixed), rows.lane_max(mixed)


@pytest.mark.parametrize("n_classes", [2, 3, 11, 50, 130])
def test_rows_do_what_numpy_does(n_classes):
    table = rows.as_table(RANDOM.random((3, n_classes)))
    expected = np.maximum(2 * table[0] - table[1] / 3, table[0] * table[1] + 0.1)
    found = _arithmetic(table, rows.width_of(table))
    np.testing.assert_allclose(table[2], expected)
    np.testing.assert_allclose(found, [expected.sum(), expected.max()])


def test_rounding_does_not_break_a_tie():
    assert first_best(np.array([[0.3, 0.1 + 0.2, 0.1], [-2.0, -1.0, -1.0], [0.3, 0.3001, 0]])).tolist() == [
        0,
        1,
        1,
    ]
