import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import ibcc
from ibcc import IBCC, crowd
from ibcc.data.simulate import WorkerType


def test_rates_match_draws_from_the_posterior():
    model = IBCC("vb").fit(ibcc.simulate(200, 8, class_shares=(5, 3, 2)).labels)
    row, alpha = crowd.worker_table(model, level=0.9).iloc[3], model.dirichlet([3])[0]
    shares, rng = model.proba_.mean().to_numpy(), np.random.default_rng(0)
    draws = np.stack([rng.dirichlet(counts, 40_000) for counts in alpha], axis=1)
    sampled = {
        "accuracy": np.einsum("njj,j->n", draws, shares),
        "specificity_0": 1 - draws[:, 1:, 0] @ shares[1:] / shares[1:].sum(),
    }
    for name, values in sampled.items():
        found = row[[name, f"{name}_low", f"{name}_high"]].tolist()
        assert found == pytest.approx([values.mean(), *np.quantile(values, [0.05, 0.95])], abs=0.004)
    exact = beta(alpha[1, 1], alpha[1].sum() - alpha[1, 1]).interval(0.9)
    assert (row.sensitivity_1_low, row.sensitivity_1_high) == pytest.approx(exact, abs=1e-4)
    joint = shares[:, None] * model.confusion_[3].to_numpy()
    assert row.information == pytest.approx(
        (joint * np.log2(joint / np.outer(shares, joint.sum(axis=0)))).sum()
    )
    assert row.bias == pytest.approx((joint.sum(axis=0) - shares).max())
    assert row.bias_towards == (joint.sum(axis=0) - shares).argmax()


@pytest.mark.parametrize(
    "settings", [{}, {"class_shares": (97, 3)}, {"n_classes": 6}, {"difficulty": 0.3, "labels_per_item": 3}]
)
def test_honest_steady_workers_are_rarely_flagged(settings):
    labels = ibcc.simulate(10_000, 1000, types=[0.7, 0.8, 0.95], **settings).labels
    table = crowd.worker_table(IBCC("dynamic").fit(labels))
    assert table[["flag", "trend"]].notna().mean().max() <= 0.01


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("method", ["auto", "vb", "dawid-skene"])
def test_planted_faults_are_named(n_classes, method):
    exchanged = np.eye(n_classes)[[1, 0, *range(2, n_classes)]] + 0.03
    faults = {
        "guessing": 1 / n_classes,
        "one answer": np.eye(n_classes)[[1] * n_classes],
        "swapped": exchanged,
    }
    types = [WorkerType("honest", 0.85, 17), *(WorkerType(*fault) for fault in faults.items())]
    planted = ibcc.simulate(2500, 40, n_classes, 9, types=types, activity=0, lapses=0)
    table = crowd.worker_table(ibcc.make_method(method).fit(planted.labels))
    assert table["flag"].astype(object).fillna("honest").tolist() == planted.worker_types.tolist()
    assert (table["flag"].isna() == table["flag_reason"].isna()).all()


def test_a_few_bad_answers_raise_no_flag():
    planted = ibcc.simulate(300, 10, types=[0.9])
    newcomer = pd.DataFrame({"item": range(8), "worker": 99, "label": 1 - planted.truth[:8]})
    table = crowd.worker_table(IBCC().fit(pd.concat([planted.frame.drop(columns="time"), newcomer])))
    assert table.loc[99, "n_labels"] == 8
    assert table["flag"].isna().all()


@pytest.mark.parametrize("method", ["auto", "dynamic", "gibbs", "vote"])
@pytest.mark.parametrize(
    "rows",
    [
        [("a", "w", "x")],
        [(item, worker, "x") for item in range(30) for worker in "vw"],
        [(item, "w", item % 2) for item in range(40)],
        [("a", worker, worker % 3) for worker in range(40)],
    ],
    ids=["one label", "one answer", "one worker", "one item"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_crowds(rows, method):
    model = ibcc.make_method(method).fit(pd.DataFrame(rows, columns=["item", "worker", "label"]))
    table = crowd.worker_table(model)
    assert table.filter(regex="^(accuracy$|information|sens|spec)").notna().all(axis=None)
    assert table["flag"].isna().all()
    assert len(crowd.find_communities(model)) <= 1
    assert len(crowd.find_communities(model, by="items")) <= 1
    assert len(crowd.plan_next(model).items) == len(model.labels_)


def test_a_trend_quotes_figures_from_its_trajectory_and_needs_times_that_differ():
    search = ibcc.supernova_search(n_items=900, n_workers=24, drift=0.5)
    model = IBCC("dynamic", answer_map=search.answer_map).fit(search.frame)
    trends = crowd.worker_table(model).dropna(subset="trend")
    assert len(trends) >= 3
    for row in trends.itertuples():
        drawn = crowd.trajectory(model, row.Index, points=40).table["accuracy"]
        low, high = sorted([row.accuracy_before, row.accuracy_after])
        assert drawn.min() <= low <= high - 0.1 <= drawn.max() - 0.1
    frame, worker = search.frame.sort_values("time"), trends.index[0]
    frame.loc[frame["worker"] == worker, "time"] = frame["time"].iloc[0]
    assert pd.isna(crowd.worker_table(model.fit(frame)).loc[worker, "trend"])
