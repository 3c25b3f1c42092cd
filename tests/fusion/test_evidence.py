from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ibcc.errors import InputError, Notice
from ibcc.fusion.evidence.combination import adaptive_weights, combine_evidence
from ibcc.fusion.evidence.mass import MassFunction
from ibcc.fusion.evidence.stream import EvidenceStream, drifting_sensors

SUBSETS = [subset for size in (1, 2, 3, 4) for subset in combinations("abcd", size)]


def random_masses(rng, shape):
    sizes = rng.random(shape) * (rng.random(shape) < 0.5)
    masses = sizes / np.maximum(sizes.sum(axis=2, keepdims=True), 0.5)
    return np.where(rng.random((*shape[:2], 1)) < 0.2, np.nan, masses)


def test_the_worked_examples():
    masses, subsets = [[[0.3, 0.6, 0.1]], [[0.4, 0.5, 0.1]]], ["L", "R", "L or R"]
    plain, weighted = (combine_evidence(masses, subsets, reliability=trust) for trust in (1, [0.9, 0.5]))
    assert plain.masses.loc[0, subsets].tolist() == pytest.approx(np.array([19, 41, 1]) / 61)
    assert weighted.masses.loc[0, subsets].tolist() == pytest.approx(np.array([481, 959, 209]) / 1649)
    assert (plain.conflict[0], weighted.conflict[0], plain.labels[0]) == pytest.approx((0.39, 0.1755, "R"))


@given(st.lists(st.sampled_from(SUBSETS), min_size=1, max_size=6, unique=True), st.integers(0, 999))
def test_a_batch_equals_the_rule_applied_pair_by_pair(subsets, seed):
    rng = np.random.default_rng(seed)
    masses, trust = random_masses(rng, (3, 5, len(subsets))), rng.choice([0, 0.4, 1, 1, 1], (5, 3))
    beliefs = combine_evidence(masses, subsets, "abcd", reliability=trust)
    for item in range(5):
        sources = (MassFunction(dict(zip(subsets, row, strict=True)), "abcd") for row in masses[:, item])
        one = MassFunction.combine(*map(MassFunction.discount, sources, trust[item]))
        assert beliefs.values[item] == pytest.approx([one[subset] for subset in beliefs.lattice.subsets])
        assert beliefs.pignistic().iloc[item].tolist() == pytest.approx(one.pignistic().tolist())
        assert beliefs.belief("a or b")[item] == pytest.approx(one.belief("a or b"))
        assert beliefs.plausibility("c")[item] == pytest.approx(one.plausibility("c"))
        assert beliefs.conflict[item] == pytest.approx(one.conflict)
        assert beliefs.total_conflict[item] == one.total_conflict
        assert beliefs.verdict("a", 0.37)[item] == one.verdict("a", 0.37)


@pytest.mark.parametrize("n_classes", [3, 300])
def test_probabilities_multiply(n_classes):
    masses = np.random.default_rng(0).dirichlet(np.ones(n_classes), (3, 8))
    product = masses.prod(axis=0)
    np.testing.assert_allclose(combine_evidence(masses).pignistic(), product / product.sum(axis=1)[:, None])


def test_total_conflict_and_silence_give_no_label_and_no_nan():
    table = pd.DataFrame({"a": [1, None, 0.9], "b": [0, None, 0.8]}, index=["clash", "silent", "fine"])
    with pytest.warns(Notice, match=r"total conflict on 1 .*'clash'"):
        beliefs = combine_evidence(table)
    assert beliefs.total_conflict.tolist() == [True, False, False]
    assert beliefs.pignistic()[1].tolist() == pytest.approx([0.5, 0.5, 0.72 / 0.74])
    assert beliefs.labels.isna().tolist() == [True, True, False]
    assert beliefs.verdict(1).tolist() == ["abstain", "abstain", "accept"]


def test_two_names_for_one_subset_add_up():
    beliefs = combine_evidence([[[0.2, 0.1, 0.3, 0.4]]], ["a", "b", "a or b", "don't know"])
    assert beliefs.masses.iloc[0].to_dict() == pytest.approx({"a": 0.2, "b": 0.1, "a or b": 0.7})


def test_thousands_of_sources_do_not_underflow():
    masses = np.repeat([[[0.9, 0.0]], [[0.0, 0.9]]], [2000, 2001], axis=0)
    assert combine_evidence(masses).belief(1)[0] == pytest.approx(10 / 11)


def test_weights_follow_the_record_and_never_see_their_own_item():
    table = [[0.9, 0.1], [0.9, 0.5], [0.9, 0.1], [0.9, 0.1]]
    weights = adaptive_weights(table, [1, 1, None, 0])
    np.testing.assert_allclose(weights, [[0.5, 0.5], [0.55, 0.45], [0.595, 0.45], [0.595, 0.45]])


def test_a_stream_equals_a_batch():
    rng = np.random.default_rng(0)
    subsets, masses = ["a", "b", "c", "a or b"], random_masses(rng, (3, 200, 4))
    truth = rng.choice(["a", "b", "c", None], 200)
    batch = combine_evidence(
        masses, subsets, reliability=adaptive_weights(masses, truth, subsets)
    ).pignistic()
    stream = EvidenceStream("abc")
    for step in range(200):
        fused = stream.fuse({k: dict(zip(subsets, masses[k, step], strict=True)) for k in range(3)})
        stream.learn(truth[step])
        assert fused.pignistic().tolist() == pytest.approx(batch.iloc[step].tolist())


def test_a_stream_takes_answers_and_late_truths():
    stream, reports = EvidenceStream("abc"), {"x": "a or b", "y": "c", "z": "don't know", "w": None}
    assert stream.fuse(reports).belief("c") == pytest.approx(1 / 3)
    stream.fuse({"x": "c"})
    stream.learn("a", reports)
    assert stream.weights == pytest.approx({"x": 0.55, "y": 0.45, "z": 0.5})
    stream.learn("c")
    with pytest.raises(InputError, match="no fused item"):
        stream.learn("c")


@pytest.mark.parametrize(
    ("noise", "drift", "expected"),
    [
        ((5, 10, 20), (0, 0, 0), [0.970, 0.968, 0.970, 0.972, 0.972]),
        ((5, 20, 20), (45, 0, 0), [0.791, 0.789, 0.717, 0.846, 0.862]),
        ((5, 10, 20), (30, 30, 30), [0.720, 0.800, 0.862, 0.805, 0.840]),
    ],
)
def test_drifting_sensor_means(noise, drift, expected):
    means = sum(drifting_sensors(noise, drift, seed=seed).hits().mean() for seed in range(20)) / 20
    assert [means.iloc[:3].max(), *means.iloc[3:]] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"masses": [[[0.8, 0.8]]]}, "add up to 1.6"),
        ({"masses": [[[0.8, -0.1]]]}, "between 0 and 1"),
        ({"subsets": ["a", "z"], "frame": "ab"}, "no subset"),
        ({"subsets": ["a"]}, "1 subsets are named"),
        ({"reliability": 2}, "between 0 and 1"),
        ({"reliability": np.ones((3, 3))}, "table of reliabilities"),
        ({"masses": np.zeros((1, 1, 40)), "subsets": list(combinations(range(40), 39))}, "limit"),
    ],
)
def test_bad_evidence_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        combine_evidence(**{"masses": [[[0.5, 0.5]]], **arguments})
