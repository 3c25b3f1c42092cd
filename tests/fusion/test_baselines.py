import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ibcc import metrics
from ibcc.fusion.cfa.crowd import GRID, CFARank, CFAScore
from ibcc.models.methods import make_method
from ibcc.models.voting import MeanScore, Vote, WeightedSum, WeightedVote

BASELINES = ["vote", "mean-score", "weighted-vote", "weighted-sum", "cfa-score", "cfa-rank"]
SUPERNOVA = {-1: "bogus", 1: "real", 3: "real"}


def frame(rows):
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


def random_labels(seed, answers):
    rng = np.random.default_rng(seed)
    cells = [(item, worker) for item in range(25) for worker in range(7) if rng.random() < 0.2 + worker / 10]
    said = [*answers, *rng.choice(answers, len(cells) - len(answers))]
    return frame([(*cell, label) for cell, label in zip(cells, said, strict=True)])


def crowd_with_one_expert(n_items=400):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=n_items)
    skills = [0.98, 0.6, 0.6, 0.6, 0.6]
    rows = [(i, k, truth[i] ^ (rng.random() > a)) for i in range(n_items) for k, a in enumerate(skills)]
    return frame(rows), pd.Series(truth)


def test_vote_shares_leave_out_abstentions():
    labels = frame([(1, "a", "x"), (1, "b", "x"), (1, "c", "y"), (1, "d", "?"), (2, "a", "?")])
    assert Vote(abstain="?").fit_predict_proba(labels).to_numpy().tolist() == [[2 / 3, 1 / 3], [0.5, 0.5]]


def test_mean_score_follows_the_numbers_and_cuts_between_the_classes():
    labels = frame(
        [(1, "a", -1), (1, "b", -1), (1, "c", 3), (2, "a", -1), (2, "b", -1), (2, "c", 1), (3, "a", 1)]
    )
    model = MeanScore(answer_map=SUPERNOVA).fit(labels)
    means = labels.groupby("item")["label"].mean()
    assert model.proba_["real"].to_numpy() == pytest.approx(0.5 + means / 6)
    assert model.labels_.tolist() == ["real", "bogus", "real"]
    assert Vote(answer_map=SUPERNOVA).fit_predict(labels).tolist() == ["bogus", "bogus", "real"]


@pytest.mark.parametrize("method", [WeightedVote, WeightedSum])
def test_gold_finds_the_expert(method):
    labels, truth = crowd_with_one_expert()
    model = method().fit(labels, truth[:200])
    assert model.weights_.idxmax() == 0
    assert (model.labels_[:200] == truth[:200]).all()
    assert (model.labels_ == truth)[200:].mean() > (Vote().fit_predict(labels) == truth)[200:].mean() + 0.1


def test_sequential_weights_follow_the_published_rule():
    labels, truth = crowd_with_one_expert(150)
    said, losses = labels["label"].to_numpy().reshape(150, 5), [np.zeros(5)]
    for scores, actual in zip(said, truth, strict=True):
        weights = 0.5 ** np.sum(losses[-100:], axis=0)
        losses.append(abs(actual - scores) * abs(actual - np.average(scores, weights=weights)))
    total = np.sum(losses[-100:], axis=0)
    model = WeightedSum(beta=0.5, sequential=True).fit(labels, truth)
    assert model.weights_.to_numpy() == pytest.approx(0.5 ** (total - total.min()))
    assert (WeightedSum(sequential=True).fit(labels).weights_ == 1).all()


def plain_cfa(labels, score, by_rank):
    """Every pair of workers' curves, written out."""
    grid = (np.arange(GRID) + 0.5) / GRID
    by_worker = score.groupby(labels["worker"])
    curves = {k: np.sort(own)[::-1][(grid * len(own) + 1e-9).astype(int)] for k, own in by_worker}
    strength = {}
    for k in curves:
        others = by_worker.size().drop(k)
        squares = [np.mean((curves[k] - curves[j]) ** 2) for j in others.index]
        strength[k] = np.sqrt(np.average(squares, weights=others))
    weight = labels["worker"].map(strength)
    value = 1 - (by_worker.rank(ascending=False) - 0.5) / by_worker.transform("size") if by_rank else score
    fused = (weight * value).groupby(labels["item"]).sum() / weight.groupby(labels["item"]).sum()
    return ((2 * fused + score.mean()) / 3 if by_rank else fused).to_numpy()


@given(st.integers(0, 10**6), st.sampled_from([CFAScore, CFARank]))
def test_cfa_equals_the_pairwise_definition(seed, method):
    labels = random_labels(seed, [0, 1, 2])
    expected = plain_cfa(labels, (labels["label"] == 2) * 1.0, method is CFARank)
    assert method().fit_predict_proba(labels)[2].to_numpy() == pytest.approx(expected)
    graded = random_labels(seed, [-1, 1, 3])
    expected = plain_cfa(graded, 0.5 + graded["label"] / 6, method is CFARank)
    assert method(answer_map=SUPERNOVA).fit_predict_proba(graded)["real"].to_numpy() == pytest.approx(
        expected
    )


def test_someone_who_only_said_yes_still_says_yes():
    labels = frame([(1, "keen", "yes"), (2, "keen", "yes"), (3, "other", "no")])
    assert CFAScore().fit_predict_proba(labels)["yes"].tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", BASELINES)
def test_row_order_changes_nothing(name):
    labels = random_labels(3, ["a", "b", "c", "?"])
    first, second = (
        make_method(name, abstain="?").fit_predict_proba(rows)
        for rows in (labels, labels.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize(
    "rows", [[(1, "a", "x")], [(1, "a", "x"), (2, "a", "y"), (1, "b", "x"), (2, "b", "y")]]
)
def test_a_unanimous_crowd_is_believed(name, rows):
    model = make_method(name).fit(frame(rows))
    assert model.labels_.to_dict() == {item: label for item, _, label in rows}
    assert np.isfinite(model.proba_.to_numpy()).all()


def test_cfa_rank_is_strong_on_rte(data_dir):
    labels, truth = (pd.read_csv(data_dir / "benchmarks/rte" / name) for name in ("label.csv", "truth.csv"))
    scores = CFARank().fit_predict_proba(labels).loc[truth["item"], 1]
    assert metrics.auc(scores, truth["truth"]) == pytest.approx(0.97, abs=0.012)
