from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import ibcc
from ibcc.data.positive import likely_positive
from ibcc.errors import InputError, Notice
from ibcc.evaluation.cut import choose_cut
from ibcc.fusion import fit_with_scores
from ibcc.models.base import Aggregator
from ibcc.models.methods import METHODS, make_method

QUICK = ["vb", "vote", "weighted-vote", "cfa-score", "cfa-rank"]


def crowd(skills=(0.95, 0.9, 0.6, 0.5, 0.5), n_items=400, names=("no", "yes"), answers=None, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(len(names), size=n_items)
    wrong = rng.integers(1, len(names), (n_items, len(skills))) * (
        rng.random((n_items, len(skills))) > skills
    )
    item, worker = np.indices(wrong.shape).reshape(2, -1)
    said = np.array(answers or names)[(truth[:, None] + wrong).ravel() % len(names)]
    return pd.DataFrame({"item": item, "worker": worker, "label": said}), pd.Series(np.array(names)[truth])


class Cheat(Aggregator):
    """Repeats any gold that it can reach, and otherwise has no opinion."""

    learns_from_gold = True

    def _fit(self, problem):
        proba = np.full((len(problem.gold), 2), 0.5)
        proba[problem.gold >= 0] = np.eye(2)[problem.gold[problem.gold >= 0]]
        if problem.labels.gold is not None:
            proba[problem.labels.gold.index] = np.eye(2)[problem.classes.get_indexer(problem.labels.gold)]
        return proba


@pytest.mark.parametrize("answers", [None, ("A", "B")])
@pytest.mark.parametrize("gold_in_file", [False, True])
def test_no_row_is_scored_on_gold_that_it_saw(answers, gold_in_file):
    frame, gold = crowd(answers=answers)
    labels = replace(ibcc.Labels.from_frame(frame), gold=gold if gold_in_file else None)
    assert (Cheat().fit_predict(labels, gold) == gold).all()
    result = ibcc.compare(labels, None if gold_in_file else gold, {"cheat": Cheat()})
    assert list(result.scores) == (["cheat+gold"] if answers else ["cheat", "cheat+gold"])
    assert all((scores == 0.5).all() for scores in result.scores.values())


def test_an_items_own_gold_cannot_move_its_score_in_any_row(monkeypatch):
    monkeypatch.setattr(
        "ibcc.evaluation.holdout.stratified_folds", lambda truth, *_: np.arange(len(truth)) % 2
    )
    frame, gold = crowd(n_items=60)
    flipped = gold.where(gold.index % 2 == 1, gold.map({"no": "yes", "yes": "no"}))
    methods = {name: make_method(name) for name in METHODS} | {
        "gibbs": make_method("gibbs", draws=20, chains=2)
    }
    frame["time"] = frame["item"]
    first, second = (ibcc.compare(frame, truth, methods, folds=2, fuse=True) for truth in (gold, flipped))
    for name, scores in first.scores.items():
        assert (scores[::2] == second.scores[name][::2]).all(), name
        assert (scores[1::2] == second.scores[name][1::2]).all() != name.endswith("+gold"), name


def test_the_meaning_of_answers_is_learnt_without_the_held_out_gold():
    # Each answer occurs once, so only its own item's gold could say what it means.
    frame = pd.DataFrame({"item": range(20), "worker": 0, "label": [f"answer {n}" for n in range(20)]})
    result = ibcc.compare(frame, pd.Series(["no", "yes"] * 10), ["vote"])
    assert result.metrics.loc["vote+gold", ["auc", "accuracy"]].tolist() == [0.5, 0.5]


def test_default_rows_match_a_direct_fit():
    frame, gold = crowd()
    result = ibcc.compare(frame, gold)
    plain = "auto vb gibbs dawid-skene vote mean-score weighted-vote weighted-sum cfa-score cfa-rank".split()  # noqa: SIM905
    taught = [f"{name}+gold" for name in (*plain[:4], *plain[6:8])]
    assert result.metrics.index.tolist() == plain + taught
    proba, row = ibcc.IBCC("vb").fit_predict_proba(frame), result.metrics.loc["vb"]
    assert row["auc"] == pytest.approx(roc_auc_score(gold, proba["yes"]))
    assert row["log_loss"] == pytest.approx(log_loss(gold, proba), abs=1e-4)
    assert row["auc_vs_vote"] == pytest.approx(row["auc"] - result.metrics.loc["vote", "auc"])
    assert result.metrics["log_loss"].isna()[plain].tolist() == [False] * 5 + [True] * 5
    assert result.verdict.startswith("Fitted without gold, auto beats voting and CFA by more than noise")


def test_equal_workers_leave_nothing_to_beat():
    result = ibcc.compare(*crowd([0.75] * 5), QUICK)
    assert "vb is within noise of voting and CFA" in result.verdict


def test_the_verdict_admits_a_loss_and_too_little_gold():
    frame, gold = crowd()
    assert "cheat loses to voting by more than noise" in ibcc.compare(frame, gold, {"cheat": Cheat()}).verdict
    assert "too few" in ibcc.compare(frame, gold[:6], QUICK).verdict
    one_class = ibcc.compare(frame, gold[gold == "yes"], QUICK)
    assert "only one class" in one_class.verdict
    assert one_class.metrics["auc"].isna().all()
    assert one_class.metrics.loc["vb", "accuracy"] > 0.8


def test_answers_that_are_not_classes():
    frame, gold = crowd(names=("bogus", "real"), answers=(-1, 3))
    frame.loc[(frame["label"] == 3) & (frame["worker"] == 2), "label"] = 1
    mapped = ibcc.compare(frame, gold, QUICK, answer_map={-1: "bogus", 1: "real", 3: "real"})
    assert mapped.verdict.startswith("Fitted without gold, vb beats")
    with pytest.warns(Notice, match="every row is cross-validated"):
        learnt = ibcc.compare(frame, gold, QUICK, classes=["bogus", "real"])
    assert learnt.metrics.index.tolist() == [f"{name}+gold" for name in QUICK]
    assert learnt.verdict.startswith("Cross-validated, vb+gold beats")
    assert learnt.metrics.loc["vote+gold", "auc"] == mapped.metrics.loc["vote", "auc"]


@pytest.mark.parametrize("answers", [None, ("w", "x", "y", "z")])
def test_rare_classes_and_abstentions(answers):
    frame, gold = crowd(names=("a", "b", "c", "d"), answers=answers)
    frame.loc[::7, "label"] = "unsure"
    gold = gold[gold.isin(["a", "b"]) | (gold.groupby(gold).cumcount() < gold.map({"c": 1, "d": 2}))]
    result = ibcc.compare(frame, gold, QUICK, abstain="unsure")
    row = result.metrics.index[0]
    assert result.by_class.loc[row].index.tolist() == (["a", "b", "d"] if answers else ["a", "b", "c", "d"])
    assert result.metrics.loc[row, "auc"] == pytest.approx(result.by_class.loc[row, "auc"].mean())
    assert result.positive is None
    assert np.isfinite(result.metrics[["auc", "auc_low", "auc_vs_vote_high", "accuracy"]]).all(axis=None)


@pytest.mark.parametrize(
    ("classes", "counts", "expected"),
    [
        (["No", "Yes"], [1, 9], "Yes"),
        (["galaxy", "not a galaxy"], [9, 1], "galaxy"),
        (["bogus", "supernova"], [1, 9], "supernova"),
        ([1, -1], [9, 1], 1),
        ([False, True], [1, 9], True),
        (["cat", "dog"], [1, 9], "cat"),
        (["nova", "star"], [1, 9], "nova"),
    ],
)
def test_the_positive_class(classes, counts, expected):
    assert classes[likely_positive(classes, counts)] == expected


def machine_scores(gold, sharpness=1.5):
    logit = np.random.default_rng(1).normal(sharpness * np.where(gold == "yes", 1, -1), 1.5)
    return pd.Series(1 / (1 + np.exp(-logit)), gold.index)


def test_outside_scores_in_every_form(tmp_path):
    frame, gold = crowd()
    score = machine_scores(gold)
    by_class = pd.DataFrame({"item": gold.index, "p_yes": score, "p_no": 1 - score, "label": "yes"})
    by_class[::-1].to_csv(tmp_path / "net.csv", index=False)
    forms = {
        "series": score,
        "frame": by_class,
        "file": tmp_path / "net.csv",
        "raw": 100 * score,
        "no": by_class["p_no"],
    }
    metrics = ibcc.compare(frame, gold, ["vote"], scores=forms).metrics.drop("vote")
    assert metrics["auc"].tolist() == pytest.approx([roc_auc_score(gold, score)] * 5)
    assert metrics["log_loss"].drop("raw").tolist() == pytest.approx([log_loss(gold, score)] * 4)
    assert metrics.loc["raw", ["accuracy", "log_loss"]].isna().all()


def test_outside_scores_that_were_given_the_gold_are_refused():
    frame, gold = crowd()
    with pytest.raises(InputError, match="seems to have seen the gold"):
        ibcc.compare(frame, gold[:100], ["vote"], scores=ibcc.IBCC("vb").fit_predict_proba(frame, gold[:100]))


def test_models_of_ones_own_are_fitted_as_they_would_be_alone():
    frame, gold = crowd()
    settings = {"classes": ["yes", "no"]}
    model = ibcc.IBCC("vb", confusion_prior=np.tile([[9.0, 1], [2, 3]], (5, 1, 1)), **settings)
    result = ibcc.compare(frame, gold, {"mine": model}, **settings)
    assert result.scores["mine"] == pytest.approx(model.fit_predict_proba(frame).to_numpy())


def test_outside_scores_join_the_crowd_and_fuse():
    frame, gold = crowd([0.7] * 3, 1000)
    score = machine_scores(gold).rename("net")
    auc = ibcc.compare(frame, gold, ["vb"], scores=score, join=True, fuse=["vb", "net"]).metrics["auc"]
    assert min(auc[["vb+scores", "fused-score", "fused-rank"]]) > auc["vb"] + 0.05
    models = [fit_with_scores(ibcc.IBCC("vb"), frame, score, grades=grades) for grades in (1, 3)]
    plain, graded = (roc_auc_score(gold, model.proba_["yes"]) for model in models)
    assert auc["vb+scores"] == pytest.approx(plain)
    assert graded > plain
    assert models[0].confusion_["worker"].values.tolist() == [0, 1, 2, "net"]
    assert (fit_with_scores(ibcc.IBCC("vb"), frame, 50 + 10 * score).labels_ == gold).mean() > 0.83


def test_a_cut_chosen_on_some_gold_holds_on_the_rest():
    frame, gold = crowd([0.8, 0.75, 0.7, 0.7, 0.65, 0.6, 0.6], 4000)
    model = ibcc.IBCC("vb").fit(frame, gold[:1500])
    chosen = choose_cut(model, "sensitivity=0.97")
    unseen = gold[1500:] == "yes"
    assert chosen.value < 0.3
    assert (chosen.labels[1500:][unseen] == "yes").mean() == pytest.approx(0.97, abs=0.015)
    assert (chosen.labels[:1500] == gold[:1500]).all()
    assert "On held-out gold that rule gives sensitivity 9" in chosen.summary


def test_a_fixed_cut_on_one_of_many_classes():
    model = ibcc.IBCC("vb").fit(crowd(names=("a", "b", "c"))[0])
    labels, proba = choose_cut(model, "0.99", "b").labels, model.proba_
    assert (labels == proba[["a", "c"]].idxmax(axis=1).mask(proba["b"] >= 0.99, "b")).all()
    with pytest.raises(InputError, match="Name it with --positive"):
        choose_cut(model, 0.5)
    with pytest.raises(InputError, match="needs gold"):
        choose_cut(model, "youden", "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gold": None}, "no gold to judge by"),
        ({"methods": ["vot"]}, "no method 'vot'"),
        ({"positive": "maybe"}, "the classes are 'no', 'yes'"),
        ({"scores": pd.Series({"x": 1.0})}, "match no labelled item"),
        ({"scores": pd.Series({0: 1.0}, name="vote")}, "both called 'vote'"),
        ({"fuse": ["vote", "vb"]}, "no row 'vb' to fuse"),
        ({"methods": [Cheat()]}, "in a dict by row name"),
        ({"join": True}, "no outside scores"),
    ],
)
def test_mistakes_are_named(options, message):
    frame, gold = crowd(n_items=20)
    with pytest.raises(InputError, match=message):
        ibcc.compare(frame, **{"gold": gold, "methods": ["vote"]} | options)


def test_a_setting_that_a_method_lacks_is_refused():
    assert make_method("vote", seed=1, n_jobs=2, abstain="?").abstain == "?"
    with pytest.raises(InputError, match="vote has no setting 'draws'"):
        make_method("vote", draws=5)


def test_real_sets_reproduce_the_published_vote(data_dir):
    published = pd.read_csv(data_dir / "baselines.csv").query("method == 'vote'").set_index("set")
    folders = sorted(
        path.parent for path in data_dir.glob("*/*/truth.csv") if path.parent.name in published.index
    )
    assert len(folders) == 37
    for folder in folders:
        classes = (
            sorted(set(pd.read_csv(folder / "truth.csv")["truth"])) if folder.name == "reefdiver" else None
        )
        result = ibcc.compare(folder / "label.csv", folder / "truth.csv", QUICK[1:], classes=classes)
        assert result.metrics["auc"].between(0.5, 1).all()
        if not classes:
            expected = published.loc[folder.name, ["accuracy", "brier"]].astype(float).dropna()
            assert result.metrics.loc["vote", expected.index].tolist() == pytest.approx(
                expected.tolist(), abs=0.005
            )


@pytest.mark.parametrize("method", ["vb", "dawid-skene"])
def test_folds_that_go_on_from_the_fit_without_gold_match_fresh_ones(method, monkeypatch):
    made = ibcc.simulate(900, 15, 3, labels_per_item=6, seed=2)

    def held_out():
        return ibcc.compare(made.labels, made.truth[:300], [method]).scores[f"{method}+gold"]

    fresh = held_out()
    monkeypatch.setattr("ibcc.evaluation.holdout.LARGE_FIT", 0)
    continued = held_out()
    assert 0 < np.abs(continued - fresh).mean() < 0.005
