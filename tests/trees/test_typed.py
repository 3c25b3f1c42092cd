from pathlib import Path

import pandas as pd
import pytest

from ibcc import Project
from ibcc.cli import main

LOCALITIES = [
    ["Heron Marsh", "Heron Marsh", "Heron Marsh"],
    ["Old  Mill", "old mill", "Old Mills"],
    ["Quarry <b>pit</b>", "not stated", "by the river"],
    ["Fen edge", "", ""],
    ["", "", ""],
]


@pytest.fixture
def export(export_of):
    rows = [
        (item, worker, typed, "1843", 10.0 * item + worker / 4)
        for item, answers in enumerate(LOCALITIES)
        for worker, typed in enumerate(answers)
    ]
    return export_of(pd.DataFrame(rows, columns=["item", "worker", "text1", "text2", "slider"]))


def test_fields_are_reconciled_and_the_doubtful_go_to_review(export):
    assert main(["fit", export, "--out", "out"]) == 0
    found = pd.read_csv("out/subjects.csv", dtype=str, keep_default_na=False)
    assert found["text1_support"].to_list() == [
        "3 of 3",
        "2 of 3 after case and spacing",
        "no match",
        "one answer",
        "3 of 3 blank",
    ]
    assert found["text1_status"].to_list() == ["settled", "settled", "open", "open", "settled"]
    assert all(result in typed for result, typed in zip(found["text1"], LOCALITIES, strict=True))
    assert found["text1_votes"].astype(float).to_list() == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3, 1])
    assert set(found["text2"] + " " + found["text2_support"]) == {"1843 3 of 3"}
    assert found["slider"].astype(float).to_list() == pytest.approx(
        [0.25, 10.25, 20.25, 30.25, 40.25], abs=0.05
    )

    review = pd.read_csv("out/text1/review.csv", index_col="item", keep_default_na=False)
    assert review.filter(like="answer_").T.to_dict("list") == {2: LOCALITIES[2], 3: LOCALITIES[3]}
    assert "Quarry &lt;b&gt;pit" in Path("out/text1/report.html").read_text("utf-8")


def test_an_experts_text_stands_as_typed(export, tmp_path):
    (tmp_path / "gold.csv").write_text("item,text1,slider\n2,Quarry Pit,7.50\n3,quarry pit,\n")
    Project(report=False).fit(export).update(gold="gold.csv").save("out")
    found = Project.load("out").subjects_.iloc[2:4]
    assert found["text1"].to_list() == ["Quarry Pit", "quarry pit"]
    assert found["text1_status"].to_list() == ["gold", "gold"]
    assert found["slider"].iloc[0] == 7.5
