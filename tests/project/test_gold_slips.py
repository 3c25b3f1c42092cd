"""A slip in the gold is reported until it is corrected."""

import pandas as pd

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
