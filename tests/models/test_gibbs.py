import numpy as np
import pytest

from ibcc import IBCC, ConvergenceWarning
from ibcc.models.diagnostics import Draws, judge_mixing
from ibcc.models.gibbs import Record, align
from tests.models.reference import ORACLE, ORACLE_PRIOR, enumerate_posterior, random_crowd


def test_enumeration_gives_the_worked_values():
    proba, evidence, *_ = enumerate_posterior(ORACLE, ORACLE_PRIOR, np.ones(2))
    np.testing.assert_allclose(proba[:, 1], [0.208389, 0.850119, 0.268010, 0.730006], atol=1e-6)
    assert evidence == pytest.approx(-12.550110, abs=1e-6)


@pytest.mark.parametrize("draw_memory", [0, 128])
@pytest.mark.parametrize(("gold", "scale"), [(None, 1), ({3: 0}, 1), ({3: 0, 1: 1}, 0.2)])
def test_matches_exact_enumeration(gold, scale, draw_memory):
    prior = ORACLE_PRIOR * scale
    proba, _, mean, variance = enumerate_posterior(ORACLE, prior, np.ones(2), gold)
    model = IBCC("gibbs", classes=[0, 1], confusion_prior=prior, draws=20_000, draw_memory=draw_memory)
    model.fit(ORACLE, gold)
    np.testing.assert_allclose(model.proba_, proba, atol=0.01)
    np.testing.assert_allclose(model.confusion_, mean, atol=0.005)
    total = model.dirichlet(np.arange(3)).sum(axis=2)
    np.testing.assert_allclose((mean * (1 - mean)).sum(axis=2) / (total + 1), variance.sum(axis=2), rtol=0.03)
    if draw_memory:
        np.testing.assert_allclose(model.posterior_.confusion.mean(["chain", "draw"]), mean, atol=0.01)


def test_tiny_pseudo_counts_stay_finite():
    model = IBCC("gibbs", confusion_prior=1e-4 * (1 + 3 * np.eye(3)), class_prior=1e-3, draws=50)
    model.fit(random_crowd(0, n_items=8)[0])
    np.testing.assert_allclose(model.proba_.sum(axis=1), 1)
    np.testing.assert_allclose(model.posterior_.confusion.sum("answer"), 1, atol=1e-5)


def test_arviz_takes_the_posterior():
    import arviz

    model = IBCC("gibbs", draws=300).fit(random_crowd(0)[0].astype({"worker": str}))
    assert model.posterior_.confusion.dims == ("chain", "draw", "worker", "true_class", "answer")
    ess = arviz.ess(model.posterior_)
    assert len(arviz.summary(model.posterior_, var_names=["class_shares"])) == 3
    assert float(arviz.rhat(model.posterior_)["confusion"].max()) < 1.1
    assert model.diagnostics_.ess["log_likelihood"] == pytest.approx(float(ess["log_likelihood"]))
    assert model.diagnostics_.ess.min() <= 1.2 * float(ess["confusion"].min())


def test_stored_draws_keep_to_their_budget_and_go_to_the_busiest():
    frame, _ = random_crowd(0)
    draws = IBCC("gibbs", draws=100, draw_memory=0.05).fit(frame).posterior_.confusion
    busy = frame.worker.value_counts()
    assert draws.nbytes <= 50_000
    assert sorted(busy[draws.worker.to_numpy()]) == sorted(busy.iloc[:3])


def test_switched_chains_are_aligned():
    random = np.random.default_rng(0)
    beliefs, counts = np.eye(3)[random.integers(3, size=30)], 5 * np.eye(3)
    arrays = [beliefs, np.stack([counts, counts]), *(random.random((4, 5, 3)) for _ in range(3))]
    true = Record(*arrays, np.zeros(4))
    switched = Record(*(values[..., [1, 2, 0]] for values in arrays), np.zeros(4))
    for record in align([switched, true], counts):
        for ours, theirs in zip(record, true, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_one_stuck_entry_among_many_is_noticed():
    random = np.random.default_rng(0)
    confusion = random.random((4, 200, 50, 2, 2)).astype(np.float32)
    confusion[0, :, 31, 1, 0] += 1
    draws = Draws(random.random((4, 200, 2)), random.random((4, 200)), confusion, np.arange(50))
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        mixing, mixed = judge_mixing(draws)
    assert not mixed
    assert mixing["entry"][mixing["r_hat"][3:].argmax()].tolist() == [31, 1, 0]
