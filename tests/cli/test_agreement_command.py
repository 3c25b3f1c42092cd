"""`ibcc agreement`."""

import pandas as pd
import pytest

from ibcc.cli import main


def test_named_grades_and_groups_reach_the_table(tmp_path, capsys):
    rows = [
        "low low mid low",
        "mid mid high high",
        "high high high mid",
        "low mid low low",
        "high high mid high",
    ]
    table = pd.DataFrame([row.split() for row in rows], columns=["a", "b", "c", "d"]).reset_index(
        names="item"
    )
    table.melt("item", var_name="worker", value_name="label").to_csv(tmp_path / "labels.csv", index=False)
    words = ["agreement", tmp_path / "labels.csv", "--order", "low,mid,high", "--group", "seniors=a,b"]
    assert main([*words, "--out", tmp_path / "out"]) == 0
    assert "Group 'seniors': 2 workers, on 5 shared items" in capsys.readouterr().out
    measures = pd.read_csv(tmp_path / "out" / "agreement.csv").set_index(["group", "measure"])["value"]
    # They agree on 4 of 5 items, where chance gives (2 x 1 + 1 x 2 + 2 x 2) / 25.
    assert measures["seniors", "Cohen's kappa, mean of pairs"] == pytest.approx((0.8 - 0.32) / 0.68, abs=1e-5)
    assert (
        measures["(all)", "Krippendorff's alpha, ordinal"]
        > measures["(all)", "Krippendorff's alpha, nominal"]
    )
    assert len(pd.read_csv(tmp_path / "out" / "agreement_pairs.csv")) == 6
