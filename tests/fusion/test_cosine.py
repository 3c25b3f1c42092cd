import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ibcc.errors import InputError
from ibcc.fusion.combiners.cosine import combine_cosine, cosine_similarities


@pytest.mark.parametrize(
    ("vectors", "coverage", "sums", "fused"),
    [
        (
            [(0.7, 0.2, 0.1), (0.5, 0.4, 0.1), (0.1, 0.3, 0.6)],
            None,
            [1.3051, 1.4472, 0.9045],
            [0.5, 0.4, 0.1],
        ),
        ([(1, 1, 0), (1, 0, 0), (0, 1, 1)], None, [1.2071, 0.7071, 0.5], [1, 1, 0]),
        (
            [(0.8, 0.2), (0.6, 0.4), (0.2, 0.5, 0.3)],
            [[0, 1], [1, 2], [0, 1, 2]],
            [0.7133, 1.1466, 1.4563],
            [0.2, 0.5, 0.3],
        ),
        ([(0, 0, 0), (0, 0, 0), (0, 0, 1)], None, [0, 0, 0], [0, 0, 1]),
        ([(0, 0), (0, 0)], None, [0, 0], [0, 0]),
    ],
)
def test_worked_examples(vectors, coverage, sums, fused):
    outputs = [[vector] for vector in vectors]
    assert cosine_similarities(outputs, coverage).iloc[0].tolist() == pytest.approx(sums, abs=1e-4)
    assert combine_cosine(outputs, coverage).iloc[0].tolist() == fused


@given(st.integers(0, 999), st.sampled_from([1e-200, 1.0, 1e200]))
def test_the_linear_form_equals_all_pairs_at_any_scale(seed, scale):
    outputs = np.random.default_rng(seed).normal(size=(6, 20, 4))
    expected = [item[cdist(item, item, "cosine").sum(axis=1).argmin()] for item in outputs.swapaxes(0, 1)]
    assert (combine_cosine(outputs * scale).to_numpy() == np.array(expected) * scale).all()


def test_of_two_classifiers_the_first_always_wins():
    outputs = np.random.default_rng(0).random((2, 2000, 7))
    assert (combine_cosine(outputs).to_numpy() == outputs[0]).all()
    assert (combine_cosine(outputs, weights=[1, 2]).to_numpy() == outputs[1]).all()


def test_one_hot_input_is_a_plurality_vote():
    outputs = np.eye(3)[np.random.default_rng(0).integers(3, size=(7, 100))]
    votes = outputs.sum(axis=0)
    assert ((combine_cosine(outputs) * votes).sum(axis=1) == votes.max(axis=1)).all()


def test_missing_outputs_take_no_part():
    outputs = np.random.default_rng(0).random((5, 30, 3))
    gappy = np.insert(outputs, 0, np.nan, axis=0)
    gappy[:, -1] = np.nan
    fused = combine_cosine(gappy)
    assert fused.iloc[:-1].equals(combine_cosine(outputs).iloc[:-1]) and fused.iloc[-1].isna().all()


def test_a_table_gives_one_of_its_scores():
    assert combine_cosine(pd.DataFrame([[0.1, 0.7, 0.9]], index=["x"])).to_dict() == {"x": 0.7}


def test_coverage_may_use_names_and_leave_gaps():
    outputs = {"birds": [[0.9, 0.1], [np.nan, np.nan]], "pets": [[0.2, 0.8], [np.nan, np.nan]]}
    fused = combine_cosine(outputs, {"pets": ["cat", "owl"], "birds": ["owl", "wren"]})
    assert fused.iloc[0].to_dict() == {"cat": 0, "owl": 0.9, "wren": 0.1} and fused.iloc[1].isna().all()


@pytest.mark.parametrize("coverage", [[[0, 1]], [[0, 1], [1]], [[0, 1], [1, 1]]])
def test_coverage_must_fit_the_outputs(coverage):
    with pytest.raises(InputError, match="coverage"):
        combine_cosine(np.ones((2, 1, 2)), coverage)
