"""The survey's model against a plain enumeration, planted truth, and crowds that could fool it."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ibcc.data.labels import Labels
from ibcc.data.sightings import sightings_label
from ibcc.data.simulate_survey import BINS, COUNT, simulate_survey
from ibcc.models.survey import _POWER, SurveyModel, plurality
from ibcc.models.survey_follow_ups import follow_up_table


def labels_of(rows, **details):
    """Each row is an item, a worker, and the species as a dict or as words."""
    said = [sightings_label(one if isinstance(one, dict) else one.split()) for *_, one in rows]
    frame = pd.DataFrame(rows, columns=["item", "worker", "label"]).assign(label=said)
    return Labels.from_frame(frame, max_answers=None, **details)


def with_rows(survey, rows):
    extra = pd.DataFrame(
        [(*row[:2], sightings_label(row[2].split())) for row in rows], columns=survey.frame.columns
    )
    return replace(
        survey, frame=pd.concat([survey.frame.astype({"worker": str, "sightings": str}), extra])
    ).labels


def is_wrong(results, survey):
    return results.astype(str) != survey.truth[results.index]


@pytest.fixture(scope="module")
def survey():
    return simulate_survey(1500, 60, seed=1)


@pytest.fixture(scope="module")
def model(survey):
    return SurveyModel().fit(survey.labels)


def test_it_has_two_thirds_of_the_pluralitys_errors_and_knows_its_own(survey, model):
    wrong, items = is_wrong(model.items_["result"], survey), model.items_
    assert wrong.sum() <= 2 / 3 * is_wrong(plurality(model.votes_), survey).sum()
    assert wrong[items["p"] >= 0.95].mean() < 0.03
    assert abs(wrong.mean() - (1 - items["p"].mean())) < 0.01


def test_animals_that_no_one_named_are_counted_too():
    survey = simulate_survey(3000, 60, labels_per_item=3, seed=1)
    model, n_true = SurveyModel().fit(survey.labels), len(survey.sightings)
    assert model.presence_["probability"].sum() < 0.95 * n_true
    assert model.unaided_proba().sum() == pytest.approx(n_true, rel=0.03)


def test_missed_animals_are_not_all_taken_for_the_species_of_a_test_set():
    test_set = [(at, worker, "GIRAFFE" * ((at + worker) % 4 > 0)) for at in range(40) for worker in range(6)]
    live = [(at, at % 6, "ZEBRA" * (at % 2)) for at in range(40, 1040)]
    model = SurveyModel().fit(labels_of(test_set + live))
    on_empty = pd.Series(model.unaided_proba()[40::2].sum(axis=0), model.votes_.species)
    assert on_empty["ZEBRA"] > 5 * on_empty["GIRAFFE"] > 0


def test_one_label_settles_nothing_where_no_one_was_checked():
    items = SurveyModel().fit(simulate_survey(300, 20, labels_per_item=1).labels).items_
    assert (items["votes"] == 1).all() and items["p"].max() < 0.95


def test_neither_of_two_look_alikes_takes_all_the_hard_subjects():
    rng = np.random.default_rng(0)
    truth, ease = np.arange(600) % 2, rng.beta(1.2, 0.6, 600) * 0.7 + 0.3
    said = np.where(rng.random((600, 10)) < ease[:, None], truth[:, None], 1 - truth[:, None])
    rows = [(at, (at + k) % 40, "AB"[one]) for (at, k), one in np.ndenumerate(said)]
    assert (SurveyModel().fit(labels_of(rows)).items_["result"] == "A").mean() == pytest.approx(0.5, abs=0.05)


def test_workers_rates_follow_their_planted_kind(survey, model):
    rates = model.workers_.groupby(survey.workers).mean()
    assert rates["named"][["expert", "good", "weak", "guesser"]].is_monotonic_decreasing
    assert rates.at["lazy", "missed"] > 0.99
    assert rates.at["guesser", "false_alarms"] == pytest.approx(0.7, abs=0.05)


def test_the_posterior_is_that_of_the_story_told_in_full():
    """Every way in which a worker can come to an answer is listed, for sets of at most one species."""
    model = SurveyModel().fit(simulate_survey(200, 8, 3, seed=2).labels)
    rates = model.rates_
    rates.log_size[2:] = -np.inf
    rates.situation[:, 7] = 1e-12  # No one adds a species.
    rows = [(1, 0, "GAZELLE"), (1, 1, "IMPALA"), (1, 2, ""), (1, 3, "DIKDIK"), (1, 4, "GAZELLE")]
    workers, species = model.votes_.labels.workers, list(model.votes_.species)

    def answers(worker, true, level):
        weights = rates.worker[worker] * rates.situation[2 * level]
        guess = (1 - rates.habit[worker]) * rates.guesses
        guess[rates.favourite[worker]] += rates.habit[worker]
        if true is None:
            quiet, alarm = weights[4:6] / weights[4:6].sum()
            return {"": quiet} | dict(zip(species, alarm * guess, strict=False))
        weights = (weights * rates.species[true])[:4]
        right, missed, alike, guessed = weights / weights.sum()
        named = right * (np.arange(4) == true) + alike * rates.confusion[true] + guessed * guess
        return {"": missed} | dict(zip(species, named, strict=False))

    joint = Counter()
    for true, level in itertools.product([None, 0, 1, 2, 3], range(3)):
        prior = np.exp(rates.log_size[int(true is not None)] + rates.log_level[level])
        prior *= 1 if true is None else rates.share[true]
        joint[true] += prior * np.prod([answers(worker, true, level)[said] for _, worker, said in rows])
    joint = Counter({true: odds**_POWER for true, odds in joint.items()})
    new = model.predict(labels_of([(item, workers[worker], said) for item, worker, said in rows]))
    found = new.presence_.set_index("option")["probability"]
    assert found[species].tolist() == pytest.approx([joint[at] / joint.total() for at in range(3)], abs=1e-4)
    assert new.items_["empty"].item() == pytest.approx(joint[None] / joint.total(), abs=1e-4)


def test_lone_labels_change_no_other_subject_and_a_species_that_no_one_checked_is_found(survey, model):
    lone = [(10_000 + at, "newcomer", "LIVESTOCK" if at < 24 else "GAZELLE") for at in range(3000)]
    items = SurveyModel().fit(with_rows(survey, lone)).items_
    assert (items["result"][:1500].astype(str) != model.items_["result"].astype(str)).mean() <= 0.002
    assert set(items["result"][1500:1524]) == {"LIVESTOCK"} and items["p"][1500:].max() < 0.95


def test_workers_who_always_give_one_answer_cost_little(survey, model):
    bots = [(item, f"bot {said}", said) for item in survey.truth.index for said in ("", "LION", "GAZELLE")]
    results = SurveyModel().fit(with_rows(survey, bots)).items_["result"]
    assert is_wrong(results, survey).mean() <= is_wrong(model.items_["result"], survey).mean() + 0.02


@pytest.mark.parametrize("n_species", [1, 5, 300])
def test_a_crowd_that_never_disagrees_settles_everything(n_species):
    sets = [f"S{at % n_species}" if at % 4 else "" for at in range(420)] + ["A B C D E F G H"]
    items = (
        SurveyModel()
        .fit(labels_of([(at, (at + k) % 9, one) for at, one in enumerate(sets) for k in range(3)]))
        .items_
    )
    assert (items["votes"] == 1).all() and items["p"].min() >= 0.95


def test_a_split_vote_is_an_animal_of_doubtful_species():
    rows = [(at, (at + k) % 6, ["", "", "", "RACCOON"][at % 4]) for at in range(200) for k in range(2)]
    split = SurveyModel().fit(labels_of([*rows, (999, 0, "FOX"), (999, 1, "COYOTE")])).items_.loc[999]
    assert split["result"] in ("FOX", "COYOTE") and split["p"] < 0.7 and split["empty"] < 0.05


def test_nothing_here_is_no_species():
    model = SurveyModel().fit(labels_of([(1, "a", "NTHNGHR FOX"), (2, "a", "NTHNGHR"), (3, "a", "")]))
    assert model.items_["result"].tolist() == ["FOX", "(nothing)", "(nothing)"]


def test_a_version_that_lacks_a_species_is_no_evidence_against_it():
    rows = [(at, k, "APE" if at % 2 else "LION") for at in range(60) for k in "ab"]
    rows += [(at, k, "LION") for at in range(100, 200) for k in "cd"] + [(1, k, "") for k in "cdef"]
    labels = labels_of(rows)
    with pytest.warns(UserWarning, match=r"APE \(2\)"):
        model = SurveyModel().fit(replace(labels, version=np.where(labels.worker < 2, 2, 1)))
    assert model.items_.at[1, "result"] == "APE" and model.items_.at[1, "p"] > 0.95


def test_gold_is_held_and_the_score_on_it_comes_from_before(survey, model):
    gold = pd.Series(sightings_label(["YETI"]), [3, 4])
    held = SurveyModel().fit(replace(survey.labels, gold=gold))
    assert held.items_["result"][[3, 4]].tolist() == ["YETI"] * 2
    assert held.held_out_["result"].tolist() == model.items_["result"][[3, 4]].tolist()


def test_the_plurality_takes_the_median_number_of_species():
    rows = [(1, "a", "A B"), (1, "b", "A B"), (1, "c", "C"), (2, "a", ""), (2, "b", ""), (2, "c", "A")]
    assert SurveyModel("vote").fit(labels_of(rows)).items_["result"].tolist() == ["A; B", "(nothing)"]


def test_counts_beat_the_median_and_lie_in_their_range():
    survey = simulate_survey(1500, 60, labels_per_item=8, seed=1)
    model = SurveyModel().fit(survey.labels)
    truth = model.presence_.astype({"item": int, "option": str}).merge(survey.sightings, how="left")[COUNT]
    ours, median = (
        follow_up_table(model.set_params(method=method), model.presence_, {})[
            truth.notna() & model.presence_["found"]
        ]
        for method in ("auto", "vote")
    )
    truth = truth[ours.index].astype(pd.CategoricalDtype(BINS, ordered=True))
    assert (ours[COUNT] != truth).sum() <= 2 / 3 * (median[COUNT] != truth).sum()
    assert truth.between(ours[f"{COUNT}_low"], ours[f"{COUNT}_high"]).mean() >= 0.9


def follow_ups_of(answers, form=()):
    model = SurveyModel().fit(labels_of([(at, "a", {"FOX": one}) for at, one in enumerate(answers)]))
    return follow_up_table(model, model.presence_, dict(form))


@pytest.mark.parametrize(
    "bins",
    [
        "1 2 35 610 MANY",
        "1 2 9 10 1150 51",
        "1 2 3 11 12 13 25 100",
        "12 35 610 1120 2150 51100 101",
        "1 10PLUS",
    ],
)
def test_the_ids_of_counts_are_put_in_order(bins):
    counts = follow_ups_of([{"N": one} for one in sorted(bins.split())])["N"]
    assert counts.cat.ordered and list(counts.cat.categories) == bins.split()
    assert counts.tolist() == sorted(bins.split())


def test_follow_ups_are_worded_and_join_across_versions():
    form = {"HOWMANY": {"answers": {"1": "1", "35": "3-5"}}}
    table = follow_ups_of([{"HWMN": "35", "YOUNG": "NO"}, {"HOWMANY": "1", "DO": ["EAT"]}, {}], form)
    assert list(table) == ["HOWMANY", "HOWMANY_low", "HOWMANY_high", "DO_EAT", "YOUNG"]
    assert table["HOWMANY"].tolist()[:2] == ["3-5", "1"] and table["HOWMANY"].isna()[2]
    assert (table["DO_EAT"] > 0.5).tolist() == [False, True, False]
