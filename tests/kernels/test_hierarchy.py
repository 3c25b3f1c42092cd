"""The default model's kernels, against dense NumPy and against leaving things out one at a time."""

import numpy as np
import pytest
from scipy.special import gammaln

from ibcc.kernels.blocks import Block, Pairs
from ibcc.kernels.checks import Residuals, against_others, error_products, held_out_score, item_votes
from ibcc.kernels.hierarchy import log_rising
from ibcc.kernels.rows import as_table
from ibcc.models.auto.calibration import Blend
from ibcc.models.auto.members import Member
from ibcc.models.auto.prior import Crowd, likeliest_strength

N_WORKERS, N_ITEMS, N_ANSWERS = 6, 9, 4


def small_fit(seed):
    """Three classes and an abstaining answer: a member, its block, and every item's belief."""
    rng = np.random.default_rng(seed)
    workers = np.array([rng.choice(N_WORKERS, 3, replace=False) for _ in range(N_ITEMS)])
    keys, pair = np.unique(
        workers * N_ANSWERS + rng.integers(N_ANSWERS, size=workers.shape), return_inverse=True
    )
    pairs, pair = Pairs.from_keys(keys, N_WORKERS, N_ANSWERS), pair.reshape(N_ITEMS, 3)
    means = rng.dirichlet(np.full(N_ANSWERS, 3), 3).T
    crowd = Crowd(
        means[None],
        np.full((1, 3), 5.0),
        np.eye(N_ANSWERS, 3),
        np.array([0.5, 0.3, 0.2]),
        N_ANSWERS,
        10.0,
        3.0,
    )
    beliefs = rng.dirichlet(np.ones(3), N_ITEMS)
    for _ in range(200):
        counts = np.zeros((len(pairs), 3))
        np.add.at(counts, pair, beliefs[:, None])
        member = Member(
            pairs,
            np.zeros(N_WORKERS, np.int32),
            np.ones(N_WORKERS),
            np.zeros(N_WORKERS, bool),
            crowd,
            as_table(counts),
            3,
        )
        beliefs = crowd.shares * member.table[pair, :3].prod(axis=1)
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    block = Block(np.arange(N_ITEMS + 1) * 3, pair.ravel().astype(np.uint32), np.full(N_ITEMS, -1, np.int32))
    return member, block, beliefs


def dense_prior(crowd, counts):
    """One worker's pseudo-counts, from their (answers, classes) counts."""
    means, totals, given = crowd.means[0], counts.sum(axis=0), counts.sum(axis=1)
    typical = crowd.accuracy[0] @ crowd.shares

    def odds(n_right):
        return (n_right + 10 * typical) / (totals.sum() - n_right + 10 * (1 - typical))

    skilled = means * (odds((counts * crowd.right).sum()) / odds(totals @ crowd.accuracy[0])) ** crowd.right
    skilled /= skilled.sum(axis=0)
    expected, unused = skilled @ totals, given == 0
    habit = (given + 3) / (expected + 3)
    if unused.any():
        habit[unused] = 3 / (expected[unused].mean() + 3)
    prior = skilled * habit[:, None]
    return 5 * prior / prior.sum(axis=0)


@pytest.mark.parametrize("seed", range(4))
def test_sparse_priors_and_table_match_dense_ones(seed):
    member = small_fit(seed)[0]
    prior, accuracy = member.priors()
    for worker in range(N_WORKERS):
        own = np.flatnonzero(member.pairs.worker == worker)
        answers, counts = member.pairs.answer[own], np.zeros((N_ANSWERS, 3))
        counts[answers] = member.counts[own, :3]
        wanted = dense_prior(member.crowd, counts)
        alpha, one_label = wanted + counts, counts[answers] / counts[answers].sum(axis=1, keepdims=True)
        np.testing.assert_allclose(prior[own, :3], wanted[answers])
        np.testing.assert_allclose(accuracy[worker, :3], np.diag(alpha) / alpha.sum(axis=0))
        np.testing.assert_allclose(
            member.table[own, :3], (alpha[answers] - one_label) / (alpha.sum(axis=0) - one_label)
        )


@pytest.mark.parametrize("seed", range(4))
def test_held_out_passes_match_leaving_each_label_out(seed):
    member, block, beliefs = small_fit(seed)
    fit, score = member.holdings(np.full(len(member.pairs), True)), 0.0
    for labels, own in zip(block.pair.reshape(-1, 3), beliefs, strict=True):
        chances = ((fit.counts + fit.prior)[labels, :3] - own) / (fit.totals[fit.worker[labels], :3] - own)
        joint = member.crowd.shares * chances.prod(axis=0)
        for left_out in range(3):
            score += np.log(
                joint.sum() / (member.crowd.shares @ np.delete(chances, left_out, 0).prod(axis=0))
            )
    assert held_out_score(block, fit) == pytest.approx((score, 3 * N_ITEMS))


def test_votes_and_comparisons_match_loops_over_labels():
    member, block, _ = small_fit(0)
    rng, n_pairs = np.random.default_rng(0), len(member.pairs)
    power, weight = rng.uniform(0.1, 1, n_pairs), rng.random(N_ITEMS)
    pair_class = np.array([0, 1, 2, -1], np.int32)[member.pairs.answer]
    ballots = np.eye(4)[member.pairs.answer] * power[:, None]
    votes, wanted = ballots[block.pair.reshape(-1, 3)].sum(axis=1), np.zeros((n_pairs, 5))
    for item, pair in zip(np.repeat(np.arange(N_ITEMS), 3), block.pair, strict=True):
        others = votes[item] - ballots[pair]
        shares = others[:3] / others.sum()
        wanted[pair] += weight[item] * min(others.sum(), 1) * np.array([*shares, 1, shares @ shares])
    np.testing.assert_allclose(item_votes(block, pair_class, power, 3), votes.T)
    shares, sums = against_others(block._replace(weight=weight), pair_class, power, 3)
    np.testing.assert_allclose(np.hstack([shares[:, :3], sums])[:-1], wanted, atol=1e-12)
    total = votes.sum(axis=1)
    np.testing.assert_allclose(shares[-1, :3], weight * np.minimum(total, 1) / total @ votes[:, :3])


def test_error_products_sum_over_every_two_labels():
    member, block, beliefs = small_fit(0)
    rng, pairs = np.random.default_rng(0), member.pairs
    right, (accuracy, deviation) = member.crowd.right, rng.random((2, N_WORKERS, 3))
    power = rng.random(len(pairs))
    tables = (
        np.array([right[pairs.answer] - accuracy[pairs.worker], deviation[pairs.worker]]) * power[:, None]
    )
    errors = Residuals(
        pairs.worker, pairs.answer, *map(as_table, (right, accuracy, deviation)), power, np.zeros(N_WORKERS)
    )
    rows = tables[:, block.pair.reshape(-1, 3)]
    wanted = (
        sum(rows[:, :, a] * rows[:, :, b] * beliefs for a, b in [(0, 1), (0, 2), (1, 2)]).sum(axis=(1, 2)) / 2
    )
    np.testing.assert_allclose(error_products(block, member.table, member.opening, errors), wanted)


def test_log_rising_matches_scipy():
    base, steps = np.random.default_rng(0).gamma(0.5, 20, (2, 50))
    assert log_rising(base, steps) == pytest.approx((gammaln(base + steps) - gammaln(base)).sum())


@pytest.mark.parametrize("strength", [4, 32])
def test_the_planted_strength_is_recovered(strength):
    rng, means = np.random.default_rng(0), 0.1 + 0.7 * np.eye(3)
    counts = np.stack([rng.multinomial(60, rng.dirichlet(strength * row, 300)) for row in means], axis=2)
    crowd = Crowd(means[None], np.ones((1, 3)), np.eye(3), np.full(3, 1 / 3), 3)
    found = likeliest_strength(
        Pairs.from_keys(np.arange(900), 300, 3), np.full(900, True), crowd, as_table(counts.reshape(-1, 3))
    )
    assert found == pytest.approx(strength, rel=0.2)


def test_tempering_divides_the_log_odds_by_the_design_effect():
    log_odds = np.array([[0, np.log(81), -np.inf]] * 3)
    blend, n_labels = Blend(0.5, 0.25, 0.0, 0.0, np.log([1, 4, 1]), np.arange(0)), np.array([1, 3, 7])
    proba = blend.tempered(log_odds + blend.base, n_labels)
    np.testing.assert_allclose(blend.untempered(proba, n_labels), [[1 / 325, 324 / 325, 0]] * 3)
    np.testing.assert_allclose(proba[:, 1] / proba[:, 0], [4 * 81**0.8, 4 * 9, 4 * 3])
    assert not proba[:, 2].any()
