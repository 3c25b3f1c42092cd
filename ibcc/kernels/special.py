"""Special functions without branches or library calls, and credible intervals of Beta distributions."""

import functools
from typing import Any

import numpy as np
from numba import types

from ibcc.kernels.compile import inlined, instruction, kernel
from ibcc.kernels.grouping import pieces

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
# Adding 1.5 * 2**52 leaves a small integer in the low bits of a float.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_HALF_LN_2PI = 0.9189385332046728
# At most half a second's work, so that Ctrl-C is heard.
_AT_ONCE = 1 << 17
# Fewer intervals than this do not repay making the table.
_LEAST_FOR_TABLE = 5_000
# The table's nodes, in ln a and ln b.
_FIRST, _STEP, _NODES = -10.0, 1 / 10, 230
# Where both parameters are less, the mass sits at 0 and 1 and a quantile jumps between them.
_LEAST_SMOOTH = 0.8
# Further out in the tails, the table is too coarse.
_MOST_LEVEL = 0.9999


@instruction
def _reinterpret(typing: Any, value: Any) -> Any:
    """A float64's bits as an int64, or the reverse."""
    other = types.int64 if value == types.float64 else types.float64

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), build


@inlined
def log(x: float) -> float:
    """ln x, for a positive normal float."""
    bits = _reinterpret(x)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = _reinterpret(bits - (exponent << 52))
    power = _reinterpret(exponent + _ROUNDER_BITS) - _ROUNDER
    s = (mantissa - 1) / (mantissa + 1)  # ln m = 2 atanh s
    z = s * s
    tail = 2 / 11 + z * (2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19))))
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * tail))))
    return power * _LN2_HIGH + (s * series + power * _LN2_LOW)


@inlined
def exp(x: float) -> float:
    """e to the x, for x from -700 to 700."""
    rounded = x * 1.4426950408889634 + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LN2_HIGH - power * _LN2_LOW
    tail = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * tail)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * tail)))
    return _reinterpret(_reinterpret(series) + (_reinterpret(rounded) << 52))


@inlined
def digamma_and_lgamma(x: float) -> tuple[float, float]:
    """ψ(x) and ln Γ(x) for x from 1e-300 to 1e30: Stirling's series at x + 8, then eight steps down."""
    t = x * (x + 7)
    outer, inner = t * (t + 12), (t + 6) * (t + 10)
    product = outer * inner  # x (x + 1) ... (x + 7)
    slope = (2 * x + 7) * ((2 * t + 12) * inner + (2 * t + 16) * outer)
    s = x + 8
    both = 1 / (s * product)
    inverse, log_s = both * product, log(s)
    z = inverse * inverse
    psi_tail = 1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z * (1 / 132 - z * (691 / 32760)))))
    gamma_tail = 1 / 12 - z * (
        1 / 360 - z * (1 / 1260 - z * (1 / 1680 - z * (1 / 1188 - z * (691 / 360360))))
    )
    digamma = log_s - 0.5 * inverse - z * psi_tail - slope * s * both
    return digamma, (s - 0.5) * log_s - s + _HALF_LN_2PI + inverse * gamma_tail - log(product)


def beta_interval(a: np.ndarray, b: np.ndarray, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
    """The equal-tailed interval of each Beta(a, b), to 1e-7, for arrays of one shape.

    Where b is 0, it is the point 1.
    """
    from scipy.special import betaincinv

    tails = np.array([[1 - level], [1 + level]]) / 2
    flat_a, flat_b = np.ravel(a).astype(np.float64), np.maximum(np.ravel(b), 1e-300, dtype=np.float64)
    bounds = np.full((2, len(flat_a)), np.nan)
    for piece in pieces(len(flat_a), _AT_ONCE):
        some_a, some_b, (low, high) = flat_a[piece], flat_b[piece], bounds[:, piece]
        if len(flat_a) >= _LEAST_FOR_TABLE and level <= _MOST_LEVEL:
            _interpolate(_log_odds_table(level), some_a, some_b, low, high)
        rest = np.flatnonzero(np.isnan(low))
        low[rest], high[rest] = betaincinv(some_a[rest], some_b[rest], tails)
    return bounds[0].reshape(np.shape(a)), bounds[1].reshape(np.shape(a))


@functools.lru_cache(maxsize=8)
def _log_odds_table(level: float) -> np.ndarray:
    """(a, b): the log-odds of the lower bound. Those of the upper are the negative of the transpose."""
    from scipy.special import betaincinv, logit

    nodes = np.exp(_FIRST + _STEP * np.arange(_NODES))
    a, b = np.meshgrid(nodes, nodes, indexing="ij")
    table = logit(betaincinv(a, b, (1 - level) / 2))
    # Near 1 a bound has few digits left, and its distance from 1 has them all.
    near_one = table > 5
    table[near_one] = -logit(betaincinv(b[near_one], a[near_one], (1 + level) / 2))
    return table.clip(-700, 700)


@kernel
def _interpolate(table: np.ndarray, a: np.ndarray, b: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Fill in the bounds that the table covers, from the 6 x 6 nodes around each."""
    for n in range(len(a)):
        u, v = (np.log(a[n]) - _FIRST) / _STEP - 2, (np.log(b[n]) - _FIRST) / _STEP - 2
        if not (0 <= u < _NODES - 5 and 0 <= v < _NODES - 5 and max(a[n], b[n]) >= _LEAST_SMOOTH):
            continue
        row, column = np.uint32(u), np.uint32(v)
        down, across = _lagrange_weights(u - row), _lagrange_weights(v - column)
        lower = upper = 0.0
        for i in range(6):
            lower_part = upper_part = 0.0
            for j in range(6):
                lower_part += across[j] * table[row + np.uint32(i), column + np.uint32(j)]
                upper_part += down[j] * table[column + np.uint32(i), row + np.uint32(j)]
            lower += down[i] * lower_part
            upper += across[i] * upper_part
        low[n], high[n] = 1 / (1 + np.exp(-lower)), 1 / (1 + np.exp(upper))


@inlined
def _lagrange_weights(t: float) -> tuple[float, float, float, float, float, float]:
    """The weights of the nodes -2 to 3 in the polynomial through them, at t."""
    outer, middle, inner = (t + 2) * (t - 3), (t + 1) * (t - 2), t * (t - 1)
    ends, sides, centre = middle * inner * (1 / 120), outer * inner * (1 / 24), outer * middle * (1 / 12)
    return ends * (3 - t), sides * (t - 2), centre * (1 - t), centre * t, -sides * (t + 1), ends * (t + 2)
