import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import ibcc
from ibcc import IBCC, InputError, Notice, crowd
from ibcc.crowd.factorisation import factorise
from ibcc.data.simulate import WorkerType


def agreement(found, truth):
    main = found.community.dropna()
    return adjusted_rand_score(truth[main.index], main)


def test_factorisation_finds_blocks():
    blocks = np.kron(np.eye(3), np.ones((10, 10)))
    fit = factorise(blocks, np.random.default_rng(0))
    assert fit.w.shape == (30, 3)
    assert adjusted_rand_score(np.arange(30) // 10, fit.w.argmax(axis=1)) == 1
    np.testing.assert_allclose(fit.loadings(blocks), fit.w, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_five_planted_types(seed):
    search = ibcc.supernova_search(seed)
    found = crowd.find_communities(IBCC(answer_map=search.answer_map).fit(search.labels))
    assert len(found) == 5
    assert agreement(found, search.worker_types) >= 0.9


@pytest.mark.parametrize(("n_workers", "n_classes"), [(8, 2), (60, 2), (600, 2), (100, 5), (40, 20)])
def test_a_uniform_crowd_is_one_community(n_workers, n_classes):
    model = IBCC().fit(ibcc.simulate(4000, n_workers, n_classes, 6, types=[0.8]).labels)
    assert len(crowd.find_communities(model)) == 1
    assert len(crowd.find_communities(model, by="items")) == 1


def test_memberships_prototypes_and_descriptions():
    kinds = {
        "is usually right": [[0.9, 0.1], [0.1, 0.9]],
        'rarely says "1", and is right when it does': [[0.99, 0.01], [0.6, 0.4]],
        'readily says "1"': [[0.45, 0.55], [0.02, 0.98]],
        "answers with little regard": [[0.5, 0.5], [0.5, 0.5]],
        "swaps classes": [[0.1, 0.9], [0.9, 0.1]],
        'nearly always answers "0"': [[1, 0], [1, 0]],
    }
    types = [WorkerType(name, matrix, 4 if "usually" in name else 1) for name, matrix in kinds.items()]
    planted = ibcc.simulate(2000, 90, 2, 12, types=types, activity=0, lapses=0)
    newcomer = pd.DataFrame({"item": range(5), "worker": 999, "label": 0})
    found = crowd.find_communities(pd.concat([planted.frame.drop(columns="time"), newcomer]))
    assert found.workers.loc[999, "status"] == "too few labels"
    assert found.memberships.loc[999].isna().all()
    np.testing.assert_allclose(found.memberships.drop(999).sum(axis=1), 1)
    assert len(found) == len(kinds)
    for number, members in planted.worker_types.groupby(found.community):
        kind = members.mode()[0]
        assert found.descriptions[number].startswith(kind)
        np.testing.assert_allclose(found.prototypes.sel(community=number), kinds[kind], atol=0.06)


def test_a_large_crowd_needs_no_square_matrix():
    planted = ibcc.supernova_search(n_items=50_000, n_workers=6000, activity=0.3)
    model = IBCC("vb", answer_map=planted.answer_map).fit(planted.labels)
    crowd.worker_table(model)
    tracemalloc.start()
    found = crowd.find_communities(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert agreement(found, planted.worker_types) >= 0.9
    assert peak < 6000**2


def test_communities_by_shared_items():
    parts = [ibcc.simulate(400, 20, seed=part, activity=0.3).frame for part in range(3)]
    frames = [
        part.assign(item=part["item"] + 400 * n, worker=part["worker"] + 20 * n)
        for n, part in enumerate(parts)
    ]
    loner = parts[0].drop_duplicates("item")[:30].assign(item=lambda rows: rows["item"] + 5000, worker=99)
    found = crowd.find_communities(pd.concat([*frames, loner]), by="items")
    assert agreement(found, pd.Series(np.arange(60) // 20)) == 1
    assert found.workers.loc[99, "status"] == "shares no items"


@pytest.mark.parametrize("method", ["auto", "dynamic"])
def test_a_community_is_born_and_workers_move_to_it(method):
    types = [WorkerType("keen", 0.9, 1, "tired"), WorkerType("tired", [[0.98, 0.02], [0.8, 0.2]], 0)]
    planted = ibcc.simulate(5000, 50, types=types, drift=0.3, activity=0, labels_per_item=6)
    history = crowd.communities_over_time(IBCC(method).fit(planted.labels), periods=3)
    assert history.communities.query("event == 'born'")[["period", "community"]].to_numpy().tolist() == [
        [1, 1],
        [2, 2],
    ]
    assert set(history.moves()["worker"]) == set(
        planted.workers.index[planted.workers["later_type"] == "tired"]
    )
    assert set(
        crowd.communities_over_time(planted.labels, periods=2, by="items").communities["community"]
    ) == {1}


def test_too_few_labels_and_bad_settings():
    labels = ibcc.simulate(20, 30).labels
    with pytest.warns(Notice, match="too few"):
        found = crowd.find_communities(labels, min_labels=50)
    assert len(found) == 0
    assert found.community.isna().all()
    assert found.prototype_table().empty
    for settings in ({"by": "age"}, {"min_labels": 0}, {"periods": 1}, {"min_labels": 50}):
        with pytest.raises(InputError):
            crowd.communities_over_time(labels, **settings)


def test_sparse_counts_of_many_classes_invent_neither_communities_nor_drift():
    confusable = 0.75 * np.eye(30) + 0.15 * np.roll(np.eye(30), 1, axis=1) + 0.1 / 30
    model = IBCC("dynamic").fit(ibcc.simulate(2500, 60, 30, 4, types=[confusable]).labels)
    assert len(crowd.find_communities(model)) == 1
    assert crowd.worker_table(model)["memory"].count() <= 2
