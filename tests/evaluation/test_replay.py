import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ibcc
from benchmarks.crowd import REPLAY_SETS
from ibcc import IBCC, InputError, datasets
from ibcc.kernels.routing import score_stopping


@pytest.fixture(scope="module")
def planted():
    return ibcc.simulate(400, 40, labels_per_item=(6, 14))


@pytest.fixture(scope="module")
def result(planted):
    return ibcc.replay(planted.frame, planted.truth)


def test_the_policy_sees_neither_unasked_labels_nor_gold(planted, result):
    hidden = ~planted.frame.index.isin(result.asked)
    altered = planted.frame.assign(label=planted.frame["label"].to_numpy() ^ hidden)
    again = ibcc.replay(altered, 1 - planted.truth[::3])
    assert hidden.mean() > 0.4
    np.testing.assert_array_equal(again.asked, result.asked)
    pd.testing.assert_frame_equal(again.items, result.items)


def test_the_figures_follow_from_the_items(planted, result):
    own, items = result.metrics.loc["ibcc"], result.items
    right = items["label"] == planted.truth
    assert own.labels_used == len(result.asked) == items["n_labels"].sum()
    assert own.accuracy == pytest.approx(right.mean())
    assert own.error_among_settled == pytest.approx(1 - right[items["status"] == "settled"].mean())
    assert own.settled + own.expert == 400
    assert own.error_among_settled <= own.error_asked
    for rule in ("fixed-count", "vote-margin"):
        assert result.metrics.labels_used[rule] >= own.labels_used
        last = result.curve[result.curve["policy"] == rule].iloc[-1]
        assert last.accuracy == pytest.approx(result.metrics.accuracy["all-labels-vote"])


@given(st.lists(st.integers(-1, 2), min_size=1, max_size=12), st.integers(0, 2))
def test_simple_rules_match_counting_by_hand(votes, truth):
    used, right = np.zeros((2, 6), np.int64), np.zeros((2, 6))
    score_stopping(
        np.array([0, len(votes)]), np.array(votes, np.int32), np.array([truth], np.int32), 3, used, right
    )
    tallies = np.cumsum(np.array(votes)[:, None] == np.arange(3), axis=0)
    leads = np.diff(np.sort(tallies)[:, -2:]).ravel()
    for setting in range(6):
        by_margin = next((n for n, lead in enumerate(leads) if lead > setting), len(votes) - 1)
        for rule, last in enumerate((min(setting, len(votes) - 1), by_margin)):
            leaders = tallies[last] == tallies[last].max()
            assert (used[rule, setting], right[rule, setting]) == (last + 1, leaders[truth] / leaders.sum())


@pytest.mark.parametrize("method", ["vb", "dynamic"])
def test_other_models_and_limits(planted, method):
    model = IBCC(method)
    result = ibcc.replay(
        planted.labels, planted.truth, model=model, costs=50, min_labels=3, max_labels=5, cap=9
    )
    assert result.items["n_labels"].between(3, 5).all()
    assert np.diff(result.curve.query("policy == 'ibcc'")["labels_used"]).max() <= 9 * 40
    assert not hasattr(model, "proba_")


def test_gold_is_needed_but_may_not_explain_the_answers():
    search = ibcc.supernova_search(n_items=150, n_workers=30)
    with pytest.raises(InputError, match="gold"):
        ibcc.replay(search.labels)
    with pytest.raises(InputError, match="--answer-map"):
        ibcc.replay(search.labels, search.truth)
    assert (
        "simulated"
        in ibcc.replay(search.labels, search.truth, model=IBCC(answer_map=search.answer_map)).summary()
    )


def test_a_third_of_the_real_labels_match_voting_on_all(data_dir):
    means = (
        pd.concat(ibcc.replay(*datasets.load(name)).metrics for name in REPLAY_SETS).groupby("policy").mean()
    )
    assert means.accuracy["ibcc"] >= means.accuracy["all-labels-vote"]
    assert means.share_used["ibcc"] <= 0.35
