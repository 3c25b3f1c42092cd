"""What the default model promises of any ordinary crowd, on simulated crowds and on real ones."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from ibcc import IBCC, datasets
from ibcc.data.simulate import simulate
from ibcc.models.auto.members import TOLERANCE

SIMULATED = {
    "three labels": {"n_classes": 2, "labels_per_item": 3, "class_shares": [0.85, 0.15], "types": [0.9]},
    "hard items": {"n_classes": 3, "labels_per_item": 7, "difficulty": 0.3},
}


@pytest.fixture(scope="module", params=[*SIMULATED, "product", "sonyc_dog", "sonyc_engine"])
def crowd(request):
    """The labels under integer codes, the truth, and the fit to them."""
    if request.param in SIMULATED:
        simulated = simulate(2000, 60, seed=3, **SIMULATED[request.param])
        labels, truth = simulated.labels, simulated.truth
    else:
        request.getfixturevalue("data_dir")
        labels, truth = datasets.load(request.param)
    frame = pd.DataFrame({"item": labels.item, "worker": labels.worker, "label": labels.answer}, dtype=int)
    truth = pd.Series(labels.answers.get_indexer(truth.reindex(labels.items)))
    return frame, truth[truth >= 0], IBCC().fit(frame)


def accuracy(model, truth):
    return 100 * (model.labels_[truth.index] == truth).mean()


def n_settled(proba):
    return (proba.max(axis=1) >= 0.95).sum()


def table(*items):
    """Each item is a dict from worker to label."""
    rows = [(item, *vote) for item, votes in enumerate(items) for vote in votes.items()]
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


@pytest.mark.parametrize("source", ["one worker", "anyone"])
def test_items_with_one_label_change_no_others(crowd, source):
    frame, _, before = crowd
    rng, n_items = np.random.default_rng(0), len(before.proba_)
    lone = pd.DataFrame({"item": n_items + np.arange(3 * n_items), "worker": -1, "label": 1})
    if source == "anyone":
        lone = lone.assign(
            **{name: rng.choice(frame[name].unique(), len(lone)) for name in ("worker", "label")}
        )
    after = IBCC().fit(pd.concat([frame, lone]))
    np.testing.assert_allclose(after.proba_[:n_items], before.proba_, atol=1e-6)


@pytest.mark.parametrize("kind", ["the same", "all different", "by the busiest worker"])
def test_typos_win_nothing_and_are_named(crowd, kind):
    frame, _, before = crowd
    unanimous = frame.groupby("item")["label"].transform("nunique") == 1
    busiest = frame["worker"] == frame["worker"].mode()[0]
    rows = frame[unanimous & (frame.groupby("item")["label"].transform("size") > 2)]
    rows = (rows[busiest[rows.index]] if "busiest" in kind else rows).sample(frac=1, random_state=0)
    chosen = rows.drop_duplicates("item").index[:5]
    typos = 90 + np.arange(len(chosen)) * (kind == "all different")
    after = IBCC().fit(frame.assign(label=pd.Series(typos, chosen).combine_first(frame["label"]).astype(int)))
    assert after.labels_.max() < 90
    assert n_settled(after.proba_) == pytest.approx(n_settled(before.proba_), rel=0.1, abs=10)
    assert any("90" in notice and "--map" in notice for notice in after.notices_)


def test_a_rare_class_on_which_workers_agree_wins():
    frame = simulate(2000, 30, 2, 5, seed=0).frame
    frame.loc[frame[frame["item"] < 2].groupby("item").head(4).index, "label"] = 2
    model = IBCC().fit(frame)
    assert list(model.labels_.index[model.labels_ == 2]) == [0, 1]
    assert not model.notices_


@pytest.mark.parametrize(
    ("n_classes", "n_items", "n_labels"), [(2, 4, 3), (2, 3000, 3), (5, 40, 6), (60, 315, 3), (500, 600, 3)]
)
def test_a_crowd_that_never_disagrees_settles_everything(n_classes, n_items, n_labels):
    rng = np.random.default_rng(0)
    truth = np.append(np.arange(n_classes), rng.zipf(2, n_items - n_classes) % n_classes)
    sizes = np.append(3, np.full(n_items - 1, n_labels))
    votes = (
        dict.fromkeys(rng.choice(12, size, False), label) for label, size in zip(truth, sizes, strict=True)
    )
    model = IBCC().fit(table(*votes))
    np.testing.assert_array_equal(model.labels_, truth)
    assert n_settled(model.proba_) == n_items
    assert model.state_.blend.vote_weight < 0.01


@pytest.mark.parametrize(
    ("n_items", "share", "n_deniers", "n_ordinary"),
    [(100, 0.05, 3, 0), (2000, 0.05, 3, 0), (1000, 0.4, 3, 0), (2000, 0.05, 0, 4), (2000, 0.05, 3, 2)],
)
def test_workers_who_only_report_what_they_see_are_believed(n_items, share, n_deniers, n_ordinary):
    rng = np.random.default_rng(0)
    truth = rng.random(n_items) < share

    def reports(answer, if_yes, if_no):
        return np.where(rng.random(n_items) < np.where(truth, if_yes, if_no), answer, np.nan)

    said = [reports(1, 0.8, 0.01) for _ in range(3)] + [reports(0, 0.1, 0.8) for _ in range(n_deniers)]
    said += [reports(truth ^ (rng.random(n_items) < 0.1), 0.5, 0.5) for _ in range(n_ordinary)]
    frame = pd.DataFrame(said).stack().dropna().rename_axis(["worker", "item"]).reset_index(name="label")
    found, vote = IBCC().fit(frame).labels_ == 1, frame.groupby("item")["label"].mean() > 0.5
    truth = truth[found.index]
    assert found[truth].mean() > 0.9
    assert (found != truth).mean() < (vote != truth).mean() + 0.02


def test_the_shared_one_sided_sources_are_believed(data_dir):
    labels = IBCC().fit(data_dir / "faults" / "01-one-sided-sources.csv").labels_
    assert sorted(labels.index[labels == "yes"].astype(int)) == [0, 1, 2, 3]


def test_a_report_that_no_one_checked_stands():
    blanks = [{item % 9: "no", (item + 1) % 9: "no"} for item in range(5000)]
    model = IBCC().fit(table(*[{0: "yes"}] * 24, {99: "yes"}, *blanks))
    assert (model.labels_[:25] == "yes").all()


def test_blanks_stay_blank_where_only_sightings_get_a_second_look():
    crowd = simulate(2000, 600, 2, 3, class_shares=[0.7, 0.3], types=[0.95], seed=0)
    frame = crowd.frame
    frame = frame[(frame.groupby("item")["label"].transform("first") == 1) | ~frame["item"].duplicated()]
    model, blanks = IBCC().fit(frame), frame.drop_duplicates("item", keep=False).query("label == 0")
    assert (model.labels_[blanks["item"]] == 0).mean() > 0.99
    np.testing.assert_allclose(model.predict_proba(frame), model.proba_, atol=1e-9)


def test_reporters_do_not_overturn_the_one_worker_who_saw_everything():
    rng = np.random.default_rng(0)
    truth = rng.random(1000) < 0.05
    votes = ({"all": int(each ^ (rng.random() < 0.1))} for each in truth)
    reports = ({name: 1 for name in "abc" if rng.random() < (0.7 if each else 0.005)} for each in truth)
    found = IBCC().fit(table(*(vote | report for vote, report in zip(votes, reports, strict=True)))).labels_
    assert (found == truth).mean() > 0.85


def test_a_newcomer_is_not_ruled_out_by_the_faults_of_others():
    frame = simulate(5000, 30, 2, 5, class_shares=[0.999, 0.001], types=[0.9], seed=0).frame
    proba = IBCC().fit(frame).predict_proba(table({99: 1}, {frame["worker"].mode()[0]: 1}))
    assert proba[1][0] > 0.1 > 0.05 > proba[1][1]


def test_a_very_rare_class_with_two_labels_an_item_has_few_false_positives():
    crowd = simulate(20_000, 50, 2, 2, class_shares=[0.999, 0.001], types=[0.99], lapses=0, seed=0)
    found = IBCC().fit(crowd.labels).labels_ == 1
    assert (found & (crowd.truth == 0)).sum() <= 5
    assert found[crowd.truth == 1].mean() > 0.8


@pytest.mark.parametrize("longer", [True, False])
def test_the_result_does_not_depend_on_when_the_fit_stops(crowd, longer):
    frame, truth, usual = crowd
    other = IBCC(tol=0, max_iter=10 * usual.n_iter_) if longer else IBCC(tol=4 * TOLERANCE)
    assert accuracy(other.fit(frame), truth) == pytest.approx(accuracy(usual, truth), abs=0.5)


@pytest.mark.parametrize("answer", [0, 1, "random"])
@pytest.mark.parametrize("where", ["everywhere", "on a third", "on items of their own"])
def test_three_workers_who_do_not_look_cost_little(crowd, answer, where, request):
    if request.node.callspec.id == "sonyc_engine-on a third-random":
        pytest.xfail("Real workers agree too little there to expose a guesser in 900 labels.")
    frame, truth, before = crowd
    rng, items = np.random.default_rng(0), before.labels_.index.to_numpy()
    items = {"everywhere": items, "on a third": items[::3]}.get(where, items + len(items))
    labels = rng.choice(before.classes_, 3 * len(items)) if answer == "random" else answer
    blind = pd.DataFrame(
        {"item": np.tile(items, 3), "worker": np.repeat([-1, -2, -3], len(items)), "label": labels}
    )
    assert accuracy(IBCC().fit(pd.concat([frame, blind])), truth) > accuracy(before, truth) - 2


def test_a_worker_who_swaps_the_classes_is_heeded():
    frame = simulate(1000, 10, 2, 4, types=[0.9], activity=0, seed=0).frame
    frame.loc[frame["worker"] == 0, "label"] ^= 1
    frame.loc[frame["worker"] == 1, "label"] = 1
    np.testing.assert_allclose(IBCC().fit(frame).state_.attention, [1, 0, *[1] * 8], atol=1e-6)


def survey(n_twice, seed=0):
    """Faultless workers with cameras of their own, where 0.5% to 30% of items are "yes". Few are seen twice."""
    rng = np.random.default_rng(seed)
    worker = rng.integers(20, size=2000)
    truth = pd.Series(rng.random(2000) < np.geomspace(0.005, 0.3, 20)[worker]).astype(int)
    once = pd.DataFrame({"item": truth.index, "worker": worker, "label": truth})
    return pd.concat([once, once[:n_twice].assign(worker=(worker[:n_twice] + 1) % 20)]), truth


@pytest.mark.parametrize(
    ("n_workers", "n_labels", "settings"),
    [(1500, 10, {}), (1500, 20, {}), (30, 3, {}), (100, 5, {"types": [0.85, 0.5]})],
)
def test_noise_does_not_pass_for_a_rare_class(n_workers, n_labels, settings):
    crowd = simulate(3000, n_workers, 2, n_labels, class_shares=[0.99, 0.01], seed=0, **settings)
    model = IBCC().fit(crowd.labels)
    assert model.class_shares_[1] < 0.06
    assert (model.labels_ == crowd.truth).mean() > 0.98


@pytest.mark.parametrize("n_twice", [0, 20, 400])
def test_an_uncontradicted_label_stands_but_is_not_certain(n_twice):
    frame, truth = survey(n_twice)
    model = IBCC().fit(frame)
    assert (model.labels_ == truth).all()
    assert model.proba_.min(axis=None) >= 5e-5
    assert model.class_shares_[1] == pytest.approx(truth.mean(), abs=0.005)


def test_lone_labels_are_counted_but_vouch_for_nobody():
    frame, _ = survey(0)
    model = IBCC().fit(frame)
    counted = model.confusion_table().groupby("worker")["count"].sum()
    np.testing.assert_allclose(counted, frame.groupby("worker").size())
    np.testing.assert_allclose(model.dirichlet(np.arange(20)), model.dirichlet(np.zeros(20, int)))
    bounds = model.confusion_interval(0.95)
    assert (bounds["high"] - bounds["low"]).sel(true_class=1).min() > 0.3


def test_the_lone_label_of_a_worker_who_is_always_contradicted_is_overruled():
    frame = simulate(600, 10, 2, 4, class_shares=[0.9, 0.1], types=[0.95], seed=0).frame.drop(columns="time")
    eager = pd.DataFrame({"item": [*range(200), 9999], "worker": 99, "label": 1})
    assert IBCC().fit(pd.concat([frame, eager])).labels_[9999] == 0


def test_mostly_lone_labels_keep_the_classes_and_do_not_depend_on_threads():
    crowd = simulate(60_000, 3000, 4, 4, class_shares=[6, 2, 1, 1], difficulty=0.3, seed=0)
    frame = crowd.frame[(crowd.frame["item"] % 10 == 0) | ~crowd.frame["item"].duplicated()]
    one, other = IBCC(n_jobs=1).fit(frame), IBCC(n_jobs=2).fit(frame[::-1])
    np.testing.assert_allclose(other.proba_, one.proba_, atol=1e-9)
    first_labels = frame.groupby("item")["label"].first()
    assert (one.labels_ == crowd.truth).mean() > (first_labels == crowd.truth).mean()


def test_lone_labels_give_the_same_result_on_dask():
    frame, _ = survey(400)
    spread, local = IBCC().fit(dd.from_pandas(frame.reset_index(drop=True), 3)), IBCC().fit(frame)
    np.testing.assert_allclose(spread.proba_.compute().sort_index(), local.proba_, atol=1e-9)
    assert "(1,600) are no test" in spread.choices_["screening"]


def test_a_few_checked_items_do_not_unsettle_all_others():
    frame, truth = survey(0)
    again = frame[truth == 1][:2].assign(worker=99)
    assert IBCC().fit(pd.concat([frame, again])).state_.blend.correlation < 0.5
