import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma

from ibcc import Labels
from ibcc.kernels.logit_filter import smooth_chain
from ibcc.kernels.rows import as_table, new_table
from ibcc.models.dynamic.drift import Discount, Filter, Timeline, path_dirichlet
from ibcc.models.priors import Prior

seeds = st.integers(0, 2**32 - 1)


def sequence(seed, n_labels, n_classes=3, n_answers=4):
    rng = np.random.default_rng(seed)
    answer = rng.permutation(np.arange(n_labels) % n_answers)
    return rng.dirichlet(np.ones(n_classes), n_labels), answer, rng.uniform(0.5, 3, (n_classes, n_answers))


def discounted(proba, answer, prior, keep, own=1.0):
    steps = np.arange(len(answer))
    weights = keep ** np.abs(steps[:, None] - steps) + (own - 1) * np.eye(len(steps))
    return prior + np.einsum("nm,mj,ml->njl", weights, proba, np.eye(prior.shape[1])[answer], optimize=True)


def ratios_of(make, proba, answer, prior):
    """The corrections by one worker who answered each item once, each row scaled to sum to 1."""
    steps = np.arange(len(answer))
    timeline = Timeline.of(Labels.from_arrays(steps, 0 * steps, answer, time=steps))
    table = new_table(*proba.shape)
    make(timeline, Prior.shared(np.ones(len(prior)), prior, 1)).weigh(as_table(proba), [table])
    return scaled(table[:, : len(prior)])


def scaled(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


@given(seeds, st.integers(1, 40), st.sampled_from([2.0, 50.0, np.inf]))
def test_discounted_counts_follow_their_definition(seed, n_labels, memory):
    proba, answer, prior = sequence(seed, n_labels)
    steps = np.arange(n_labels)[seed % 2 :: 1 + seed % 3].copy()
    expected = discounted(proba, answer, prior, 1 - 1 / memory)[steps]
    np.testing.assert_allclose(path_dirichlet(proba, answer, prior, memory, steps), expected)


@pytest.mark.parametrize(("n_labels", "memory"), [(5, 50.0), (60, 7.0), (800, 2.0)])
def test_corrections_leave_each_label_out(n_labels, memory):
    proba, answer, prior = sequence(1, n_labels)

    def make(timeline, prior):
        drift = Discount(timeline, prior, 1)
        drift.memory[:] = memory
        return drift

    local, static = (scaled(discounted(proba, answer, prior, keep, own=0)) for keep in (1 - 1 / memory, 1.0))
    expected = scaled((local / static)[np.arange(n_labels), :, answer])
    np.testing.assert_allclose(ratios_of(make, proba, answer, prior), expected)


def plain_smoother(proba, said, a, b, rate):
    mean, covariance, noise, kept = np.log(a / b), np.diag(1 / a + 1 / b), 0.0, []
    for h, y in zip(proba, said, strict=True):
        covariance = covariance + noise * np.eye(len(h))
        eta, r = h @ mean, h @ covariance @ h
        gain = covariance @ h / r
        a, b = (1 + np.exp(eta)) / r, (1 + np.exp(-eta)) / r
        a2, b2 = a + y, b + 1 - y
        mean = mean + gain * (np.log(a2 / b2) - eta)
        covariance = covariance - (r - 1 / a2 - 1 / b2) * np.outer(gain, gain)
        noise = rate * max(0, a2 * b2 / (a2 + b2) ** 2 - a * b / (a + b) ** 2)
        kept.append((mean, covariance, noise))
    smoothed = [(mean, np.diag(covariance))]
    for w, p, noise in reversed(kept[:-1]):
        predicted = p + noise * np.eye(len(w))
        gain = np.linalg.solve(predicted, p).T
        mean, covariance = w + gain @ (mean - w), p + gain @ (covariance - predicted) @ gain.T
        smoothed.append((mean, np.diag(covariance)))
    means, variances = np.array(smoothed[::-1]).transpose(1, 0, 2)
    return (1 + np.exp(means)) / variances, (1 + np.exp(-means)) / variances


@given(seeds, st.integers(1, 30))
def test_filter_matches_plain_matrix_algebra(seed, n_labels):
    proba, answer, prior = sequence(seed, n_labels)
    expected = plain_smoother(proba, answer == 1, prior[:, 1], prior.sum(axis=1) - prior[:, 1], 1.0)
    np.testing.assert_allclose(smooth_chain(proba, answer, 1, prior, 1.0), expected, rtol=1e-8)


def test_filter_without_noise_counts_known_classes():
    proba, answer, prior = sequence(0, 50)
    proba = np.eye(3)[proba.argmax(axis=1)]
    alpha = discounted(proba, answer, prior, 1.0)
    yes, no = smooth_chain(proba, answer, 2, prior, 0.0)
    np.testing.assert_allclose(yes, alpha[:, :, 2])
    np.testing.assert_allclose(yes + no, alpha.sum(axis=2))


@pytest.mark.parametrize("n_answers", [2, 3])
def test_filter_corrections_compare_expected_logs(n_answers):
    proba, answer, prior = sequence(2, 25, n_answers=n_answers)
    alpha, logs = discounted(proba, answer, prior, 1.0)[0], np.empty_like(proba)
    for said in range(n_answers):
        a, b = plain_smoother(proba, answer == said, prior[:, said], prior.sum(axis=1) - prior[:, said], 1.0)
        static = digamma(alpha[:, said]) - digamma(alpha.sum(axis=1))
        logs[answer == said] = (digamma(a) - digamma(a + b) - static)[answer == said]
    np.testing.assert_allclose(ratios_of(Filter, proba, answer, prior), scaled(np.exp(logs)), rtol=1e-7)
