import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from ibcc import metrics
from ibcc.errors import InputError
from ibcc.metrics import CutRule, Ranking


def tied_scores(seed, n=60):
    rng = np.random.default_rng(seed)
    positive = np.r_[True, True, False, False, rng.random(n - 4) < 0.3]
    return np.round(rng.normal(positive), 1), positive


def placements(scores, positive):
    pairs = np.sign(scores[positive][:, None] - scores[~positive]) / 2 + 0.5
    return pairs.mean(axis=1), pairs.mean(axis=0)


def test_scores_of_a_worked_case():
    proba, truth = [[0.5, 0.5, 0], [0.2, 0.7, 0.1], [1, 0, 0]], [0, 1, 2]
    assert metrics.accuracy(proba, truth) == pytest.approx(1.5 / 3)
    assert metrics.log_loss(proba, truth) == pytest.approx(-np.log([0.5, 0.7, 1e-6]).mean())
    assert metrics.brier(proba, truth) == pytest.approx((0.5 + 0.14 + 2) / 3)
    assert metrics.accuracy([[0.1 + 0.2, 0.3], [-1.0, -2.0]], [1, 0]) == 0.75


@given(st.integers(0, 10**6))
def test_auc_equals_counted_pairs_and_the_trapezoid(seed):
    scores, positive = tied_scores(seed)
    curve = metrics.roc_curve(scores, positive)
    area = metrics.auc(scores, positive)
    assert area == pytest.approx(placements(scores, positive)[0].mean())
    assert area == pytest.approx(np.trapezoid(curve.sensitivity, curve.false_positive_rate))
    assert metrics.average_precision(scores, positive) == pytest.approx(
        reference.average_precision_score(positive, scores)
    )


def test_paired_interval_is_delongs():
    (first, positive), noise = tied_scores(0, 2000), np.random.default_rng(1).normal(size=2000)
    second = first + noise
    gaps = [a - b for a, b in zip(placements(first, positive), placements(second, positive), strict=True)]
    error = np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))
    difference = Ranking.of(first, positive).minus(Ranking.of(second, positive))
    assert difference.value == pytest.approx(gaps[0].mean())
    assert difference.high - difference.value == pytest.approx(1.96 * error, rel=2e-3)


def test_macro_auc_and_the_coverage_of_its_interval():
    from scipy.special import ndtr

    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 3], [10, 30, 60])
    covered = 0
    for _ in range(300):
        scores = rng.normal(np.eye(4)[truth])
        ranking, each = Ranking.macro(scores, truth)
        covered += ranking.interval().low < ndtr(0.5**0.5) < ranking.interval().high
    assert list(each) == [0, 1, 3]
    assert ranking.auc == pytest.approx(
        np.mean([reference.roc_auc_score(truth == c, scores[:, c]) for c in each])
    )
    assert 0.91 < covered / 300 < 0.99


@pytest.mark.parametrize(("gap", "widest"), [(1.5, 0.2), (4, 0.06)])
def test_classes_of_one_item_do_not_swamp_the_interval_of_the_mean_auc(gap, widest):
    from scipy.special import ndtr

    rng, truth = np.random.default_rng(0), np.repeat(np.arange(20), [20] * 10 + [1] * 10)
    found = [Ranking.macro(rng.normal(gap * np.eye(20)[truth]), truth)[0].interval() for _ in range(60)]
    assert np.mean([one.low < ndtr(gap / 2**0.5) < one.high for one in found]) > 0.9
    assert np.mean([one.high - one.low for one in found]) < widest


def test_a_perfect_auc_on_few_items_is_not_certain():
    assert Ranking.of([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1]).interval().low < 0.55


def test_on_few_positives_a_better_auc_never_has_a_lower_interval():
    positive = np.arange(443) >= 437
    lows = [
        Ranking.of(np.arange(443) - slip * (np.arange(443) == 437), positive).interval().low
        for slip in (0, 3, 40)
    ]
    assert 0.9 > lows[0] > lows[1] > lows[2] > 0.7


def test_wilson_matches_scipy():
    from scipy.stats import binomtest

    for hits in (0, 3, 20):
        assert metrics.wilson(hits, 20) == pytest.approx(
            tuple(binomtest(hits, 20).proportion_ci(method="wilson"))
        )


def test_folds_spread_every_class():
    truth = np.repeat([0, 1, 2], [53, 7, 2])
    folds = metrics.stratified_folds(truth)
    for members in (truth == 0, truth == 1, truth == 2, truth >= 0):
        assert np.ptp(np.bincount(folds[members], minlength=5)) <= 1


def test_calibration_finds_overconfidence():
    rng = np.random.default_rng(0)
    chance = rng.random(20_000)
    truth = (rng.random(20_000) < chance).astype(int)
    assert metrics.calibration_error(np.c_[1 - chance, chance], truth, positive=1) < 0.015
    assert metrics.calibration_error(np.c_[chance <= 0.5, chance > 0.5], truth) == pytest.approx(
        0.25, abs=0.01
    )


@given(st.integers(0, 10**6))
def test_each_rule_finds_what_trying_every_cut_finds(seed):
    scores, positive = tied_scores(seed)
    curve = metrics.roc_curve(scores, positive)

    def counts(cut):
        return ((scores >= cut) & positive).sum(), ((scores >= cut) & ~positive).sum()

    n, m = positive.sum(), (~positive).sum()
    merits = {
        "youden": lambda tp, fp: tp * m - fp * n,
        "costs=1:4": lambda tp, fp: -fp - 4 * (n - tp),
        "sensitivity=0.8": lambda tp, fp: (5 * tp >= 4 * n, -fp, tp),
        "precision=0.6": lambda tp, fp: (5 * tp >= 3 * (tp + fp), tp, -fp),
    }
    for rule, merit in merits.items():
        best = max(merit(*counts(cut)) for cut in [np.inf, *scores])
        assert merit(*counts(CutRule.parse(rule).choose(curve))) == best


def test_cut_table_counts():
    table = metrics.cut_table([0.9, 0.8, 0.8, 0.1], [True, True, False, False])
    assert table["cut"].tolist() == [0.9, 0.8, 0.1]
    assert table["sensitivity"].tolist() == [0.5, 1, 1]
    assert table["specificity"].tolist() == [1, 0.5, 0]
    assert table["precision"].tolist() == pytest.approx([1, 2 / 3, 0.5])


def test_cut_interval_holds_the_true_optimum():
    rng = np.random.default_rng(0)
    positive = rng.random(20_000) < 0.5
    cut = metrics.best_cut(rng.normal(2 * positive), positive)
    assert cut.low < 1 < cut.high < cut.low + 0.4
    assert cut.held_out.sensitivity.value == pytest.approx(0.84, abs=0.04)


def test_held_out_rates_do_not_flatter_a_useless_score():
    rng, positive = np.random.default_rng(0), np.arange(40) < 20
    cuts = [metrics.best_cut(rng.random(40), positive) for _ in range(20)]
    assert np.mean([cut.fitted.sensitivity.value + cut.fitted.specificity.value for cut in cuts]) > 1.12
    assert np.mean([cut.held_out.sensitivity.value + cut.held_out.specificity.value for cut in cuts]) < 1.07


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.auc([1, 2], [1, 1]), "All 2 items are positive"),
        (lambda: metrics.auc([1, np.nan], [0, 1]), "row 1 is missing"),
        (lambda: metrics.auc([1, 2], ["no", "yes"]), "Give True for positive"),
        (lambda: metrics.accuracy([[1, 0]], [-1]), "from 0 to 1"),
        (lambda: CutRule.parse("sensitivity=95"), "fraction up to 1"),
        (lambda: CutRule.parse("best"), "not a rule"),
        (lambda: metrics.best_cut([4, 3, 2, 1], [0, 1, 0, 1], "precision=0.9"), "the best is 0.500"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
