"""A slip in the gold is reported until it is corrected."""

import pandas as pd
import pytest

import ibcc


def test_a_corrected_species_is_not_reported_again(tmp_path):
    survey = ibcc.simulate_survey(n_items=60, n_workers=10)
    ibcc.write_zooniverse_export(survey.frame, tmp_path / "export.csv")
    project = ibcc.Project(report=False).fit(tmp_path / "export.csv")
    found = project.results_["T0"].sightings().drop_duplicates("item")
    gold = pd.Series(found["option"].to_numpy(object), found["item"].to_numpy())[:5]
    slipped = gold.mask(gold.index == gold.index[0], "dear")
    assert "'dear'" in " ".join(project.update(gold=slipped).results_["T0"].notices)
    assert "'dear'" not in " ".join(project.update(gold=gold).results_["T0"].notices)
    assert (project.subjects_["T0_status"] == "gold").sum() == 5


@pytest.fixture
def ticks():
    rows = [(item, worker, ["cat", "dog"][: 1 + item % 2]) for item in range(12) for worker in "abc"]
    return ibcc.Project(report=False).fit(pd.DataFrame(rows, columns=["item", "worker", "label"]))


def test_a_corrected_option_is_not_reported_again(ticks):
    assert "'dgo'" in " ".join(ticks.update(gold={0: "cat", 1: "cat; dgo"}).results_[None].notices)
    assert "'dgo'" not in " ".join(ticks.update(gold={1: "dog"}).results_[None].notices)
    assert ticks.subjects_.query("label_status == 'gold'")["label"].tolist() == ["cat", "dog"]


def test_gold_that_names_no_option_replaces_nothing(ticks):
    ticks.update(gold={0: "dog"})
    with pytest.raises(ibcc.InputError, match="none of the options"):
        ticks.update(gold={0: "horse"})
    assert ticks.subjects_["label"].iloc[0] == "dog"
