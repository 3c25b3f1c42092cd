import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, softmax

from benchmarks.sparse_vb import SparseVB
from ibcc import IBCC, ConvergenceWarning, DawidSkene
from tests.models.reference import ORACLE, ORACLE_PRIOR, enumerate_posterior, random_crowd


@pytest.mark.parametrize(
    ("gold", "expected", "bound"),
    [
        (None, [0.061139, 0.973917, 0.101117, 0.936301], -13.313628),
        ({3: 0}, [0.014674, 0.898645, 0.063928, 0], -14.332261),
    ],
)
def test_worked_example(gold, expected, bound):
    model = IBCC("vb", classes=[0, 1], confusion_prior=ORACLE_PRIOR, tol=1e-13).fit(ORACLE, gold)
    np.testing.assert_allclose(model.proba_[1], expected, atol=1e-6)
    assert model.bound_history_[-1] == pytest.approx(bound, abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_matches_sparse_implementation(n_classes):
    frame, _ = random_crowd(n_classes, n_items=200, n_classes=n_classes)
    reference = SparseVB(frame)
    # The probabilities come from one more pass than the counts.
    model = IBCC("vb", max_iter=3, tol=0).fit(frame)
    np.testing.assert_allclose(model.proba_, reference.fit(4), atol=1e-11)
    assert model.n_iter_ == 3
    model = IBCC("vb", max_iter=600, tol=0).fit(frame)
    reference.fit(600)
    assert model.bound_history_[-1] == pytest.approx(reference.bound(), abs=1e-7)
    alpha = reference.posterior()[0].transpose(0, 2, 1)
    np.testing.assert_allclose(model.confusion_, alpha / alpha.sum(axis=2, keepdims=True), atol=1e-6)


@given(st.integers(0, 10**6), st.floats(-3, 1.5), st.booleans())
def test_bound_rises_and_stays_under_the_evidence(seed, log_scale, with_gold):
    frame, truth = random_crowd(seed, n_items=5, n_workers=3, per_item=3)
    random = np.random.default_rng(seed)
    prior, shares = 10**log_scale * random.uniform(0.2, 3, (3, 3, 3)), random.uniform(0.2, 3, 3)
    gold = {0: truth[0]} if with_gold else None
    history = (
        IBCC("vb", confusion_prior=prior, class_prior=shares, max_iter=30, tol=0)
        .fit(frame, gold)
        .bound_history_
    )
    assert (np.diff(history) >= -1e-9).all()
    assert history[-1] <= enumerate_posterior(frame, prior, shares, gold)[1] + 1e-9


def test_thousands_of_labels_on_an_item_do_not_underflow():
    # The first 3,000 labels alone would drive class 1 to exactly zero, and it wins in the end.
    label = np.r_[np.zeros(3000, int), np.ones(3001, int)]
    frame = pd.DataFrame({"item": 0, "worker": np.arange(len(label)), "label": label})
    model = IBCC("vb", confusion_prior=[[4e6, 1e6], [1e6, 4e6]], class_prior=1e6).fit(frame)
    alpha = model.dirichlet(frame.worker)
    logs = (digamma(alpha[frame.worker, :, label]) - digamma(alpha.sum(axis=2))).sum(axis=0)
    np.testing.assert_allclose(model.proba_.iloc[0], softmax(logs), atol=1e-5)
    assert model.proba_.iloc[0, 1] == pytest.approx(0.8, abs=0.01)
    assert np.isfinite(model.bound_history_).all()


def test_warns_when_iterations_run_out():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not IBCC("vb", max_iter=2).fit(random_crowd(0)[0]).converged_


def test_accuracy_matches_the_published_implementation(data_dir):
    peers = pd.read_csv(data_dir / "baselines.csv").query("method == 'ibcc'").set_index("set").accuracy
    gaps = []
    for folder in (data_dir / "benchmarks").iterdir():
        truth = pd.read_csv(folder / "truth.csv", index_col="item").truth
        labels = IBCC("vb").fit_predict(pd.read_csv(folder / "label.csv"))
        scored = truth.index.intersection(labels.index)
        gaps.append((labels[scored] == truth[scored]).mean() - peers[folder.name])
    assert len(gaps) == 17
    assert abs(np.mean(gaps)) < 0.002


def test_dawid_skene_is_plain_expectation_maximisation():
    frame, _ = random_crowd(1, n_items=150)
    given_answer = np.zeros((150, 9, 3))
    given_answer[frame.item, frame.worker, frame.label] = 1
    q = given_answer.sum(axis=1) / 4
    for _ in range(6):
        counts = np.einsum("ij,ikl->kjl", q, given_answer) + 0.01
        log_pi = np.log(counts / counts.sum(axis=2, keepdims=True))
        q = softmax(np.einsum("ikl,kjl->ij", given_answer, log_pi) + np.log(q.sum(axis=0) + 0.01), axis=1)
    model = DawidSkene(max_iter=5, tol=0).fit(frame)
    np.testing.assert_allclose(model.proba_, q, atol=1e-12)
    np.testing.assert_allclose(model.confusion_, np.exp(log_pi), atol=1e-12)
