import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from ibcc.errors import InputError, Notice
from ibcc.fusion.combiners.rules import RULES, combine, decide
from ibcc.fusion.profiles import as_profiles

# Table 1a of Schweikert, Mulia, Sanchez and Hsu (2016): four classifiers' scores for one item.
TABLE_1A = as_profiles(
    np.array([[0.74, 0.14, 0.12], [0.05, 0.48, 0.47], [0.55, 0.25, 0.20], [0.31, 0.33, 0.36]])[:, None],
    classes=["A", "B", "C"],
)


def gappy(seed, shape=(5, 12, 4)):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.4, np.nan, rng.integers(0, 5, shape) / 4)


@pytest.mark.parametrize(
    ("rule", "scores", "label"),
    [
        ("sum", [1.65, 1.2, 1.15], "A"),
        ("mean", [0.4125, 0.30, 0.2875], "A"),
        ("product", [0.0063085, 0.005544, 0.0040608], "A"),
        ("min", [0.05, 0.14, 0.12], "B"),
        ("max", [0.74, 0.48, 0.47], "A"),
        ("median", [0.43, 0.29, 0.28], "A"),
        ("borda", [4, 5, 3], "B"),
        ("micro-majority", [0.5, 0.25, 0.25], "A"),
        ("macro-majority", [1, 0, 0], "A"),
    ],
)
def test_table_1a(rule, scores, label):
    fused = combine(TABLE_1A, rule)
    assert fused.iloc[0].tolist() == pytest.approx(scores, abs=1e-7)
    assert decide(fused).tolist() == [label]


@given(st.integers(0, 999))
def test_missing_scores_are_left_out(seed):
    scores = gappy(seed)
    with warnings.catch_warnings(action="ignore"):
        expected = {
            rule: getattr(np, f"nan{rule}")(scores, axis=0) for rule in ("mean", "min", "max", "median")
        }
        expected["sum"] = expected["mean"] * 5
        expected["product"] = np.exp(np.nanmean(np.log(scores), axis=0)) ** 5
    for rule, values in expected.items():
        np.testing.assert_allclose(combine(scores, rule), values)


@pytest.mark.parametrize("n_classes", [3, 600])
def test_borda_points_are_average_ranks(n_classes):
    scores = np.random.default_rng(0).integers(0, 9, (4, 20, n_classes))
    np.testing.assert_allclose(combine(scores, "borda"), (rankdata(scores, axis=2) - 1).sum(axis=0))
    np.testing.assert_allclose(combine(scores[0].T, "borda"), (rankdata(scores[0], axis=1) - 1).sum(axis=0))


def test_borda_stretches_a_partial_ranking():
    assert combine([[[0.9, np.nan, 0.1]], [[np.nan, 0.4, np.nan]]], "borda").iloc[0].tolist() == [4, 2, 0]


@given(st.integers(0, 999))
def test_borda_ignores_monotone_rescaling(seed):
    scores = gappy(seed)
    assert combine(np.exp(scores * np.arange(1, 6)[:, None, None]), "borda").equals(combine(scores, "borda"))


@pytest.mark.parametrize("rule", ["mean", "geometric-mean", "micro-majority", "macro-majority"])
def test_a_weight_counts_as_that_many_copies(rule):
    scores = gappy(1)
    copies = np.repeat(scores, [2, 0, 1, 3, 1], axis=0)
    np.testing.assert_allclose(combine(scores, rule, [2, 0, 1, 3, 1]), combine(copies, rule))


def test_majorities_on_several_labels():
    crisp = np.random.default_rng(0).integers(0, 2, (6, 200, 3))
    commonest = [Counter(map(tuple, item)).most_common(1)[0][0] for item in crisp.swapaxes(0, 1)]
    for scores, multilabel in ((crisp, False), (0.2 + 0.6 * crisp, True)):
        assert (combine(scores, "macro-majority", multilabel=multilabel).to_numpy() == commonest).all()
        shares = combine(scores, "micro-majority", multilabel=multilabel)
        assert (decide(shares, multilabel=True).to_numpy() == (crisp.sum(axis=0) > 3)).all()


@pytest.mark.parametrize("rule", RULES)
def test_blocks_and_threads_change_nothing_and_unscored_items_get_no_label(rule):
    scores = gappy(0, (5, 60_000, 4))
    scores[:, -1] = np.nan
    fused = combine(scores, rule, n_jobs=2)
    np.testing.assert_allclose(fused.iloc[-50:], combine(scores[:, -50:], rule, n_jobs=1))
    assert fused.iloc[-1].isna().all() and pd.isna(decide(fused).iloc[-1])


def test_a_long_product_keeps_its_order():
    with pytest.warns(Notice, match="geometric means"):
        fused = combine(np.tile([0.1, 0.2], (2000, 1, 1)), "product")
    assert fused.iloc[0].tolist() == pytest.approx([0.1, 0.2])


def test_rounding_does_not_break_a_tie():
    assert decide(pd.DataFrame({"a": [0.3], "b": [0.1 + 0.2]})).tolist() == ["a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mode",), "no rule"),
        (("product",), "not negative"),
        (("micro-majority",), "between 0 and 1"),
        (("min", [1, 2]), "no weights"),
        (("sum", [1, 2, 3]), "3 weights for 2"),
        (("sum", [1, -2]), "not negative"),
        (("sum", {"a": 1}), "no entry for 'b'"),
    ],
)
def test_bad_requests_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        combine(pd.DataFrame({"a": [1.0], "b": [-1.0]}), *arguments)
