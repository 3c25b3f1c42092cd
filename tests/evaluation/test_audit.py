"""Audits from sheet to count, in Python and on the command line."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc import IBCC, InputError, Project
from ibcc.cli import main
from ibcc.evaluation.cut import choose_cut
from ibcc.models.counts import Census

CROWD = ibcc.simulate(1500, 30, labels_per_item=5, class_shares=[9, 1], difficulty=0.2, seed=0)
IDS = np.array([f"{number:06}" for number in range(1500)], object)
NAMES = np.array(["no", "yes"], object)
TRUTH = pd.Series(NAMES[CROWD.truth], IDS, name="truth").rename_axis("item")
FRAME = CROWD.frame.assign(
    item=IDS[CROWD.frame["item"]],
    label=NAMES[CROWD.frame["label"]],
    site=np.where(CROWD.frame["item"] < 500, "north", "south"),
)


@pytest.fixture(scope="module")
def fitted():
    return IBCC().fit(FRAME)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def filled(sheet):
    return sheet.assign(truth=TRUTH[sheet["item"]].to_numpy())


def holds(counts, truth=TRUTH):
    return counts.loc["yes", "low"] <= (truth == "yes").sum() <= counts.loc["yes", "high"]


def test_a_sheet_gives_no_hint(model):
    sheet = ibcc.audit(model, 300)
    assert list(sheet) == ["item", "truth", "audit_key"] and sheet["truth"].isna().all()
    assert sheet["item"].nunique() == 300
    crowd = model.proba_.loc[sheet["item"], "yes"].to_numpy()
    for order in (np.arange(300), sheet["audit_key"].rank()):
        assert abs(np.corrcoef(order, crowd)[0, 1]) < 0.2


def test_rounds_add_up(model):
    assert model.counts_["low"].isna().all() and model.counts_["estimate"].sum() == pytest.approx(1500)
    widths = []
    for n_gold in (100, 200, 300):
        model.partial_fit(gold=filled(ibcc.audit(model, 100)))
        assert (model.problem_.gold >= 0).sum() == n_gold and holds(model.counts_)
        widths.append(model.counts_.loc["yes", "high"] - model.counts_.loc["yes", "low"])
    assert widths[2] < 0.7 * widths[0]


SPREADSHEETS = {
    "sorted": lambda sheet: sheet.sort_values("truth"),
    "ids as numbers": lambda sheet: sheet.assign(item=sheet["item"].astype(int)),
    "ids ruined": lambda sheet: sheet.assign(item="1.23E+11"),
    "no keys": lambda sheet: sheet[["truth", "item"]],
    "no keys, ids as numbers": lambda sheet: sheet[["item", "truth"]].astype({"item": int}),
    "untidy, with notes": lambda sheet: sheet.assign(truth=sheet["truth"].str.title() + " ", notes="ok"),
}


@pytest.mark.parametrize("change", SPREADSHEETS.values(), ids=SPREADSHEETS)
def test_a_part_filled_sheet_survives_a_spreadsheet(model, change, tmp_path):
    sheet = filled(ibcc.audit(model, 100))
    clean = copy.deepcopy(model).partial_fit(gold=sheet[:60])
    change(sheet.assign(truth=sheet["truth"][:60])).to_csv(tmp_path / "audit.csv", index=False)
    pd.testing.assert_frame_equal(model.partial_fit(gold=tmp_path / "audit.csv").counts_, clean.counts_)
    assert set(model.problem_.gold_table["gold_sample"]) == {"audit"}


def test_a_sheet_serves_a_model_that_did_not_draw_it(model):
    sheet = filled(ibcc.audit(model, 100))
    np.testing.assert_allclose(
        IBCC().fit(FRAME, sheet).counts_, model.partial_fit(gold=sheet).counts_, atol=1
    )


def test_other_gold_is_not_taken_for_a_waiting_sheet(model):
    ibcc.audit(model, 200)
    model.partial_fit(gold=TRUTH[model.proba_["yes"].nlargest(100).index])
    assert model.problem_.gold_table["gold_sample"].isna().all() and model.counts_["low"].isna().all()


@pytest.mark.parametrize("method", ["vb", "vote"])
def test_any_method_can_be_audited(method):
    sheet = filled(ibcc.audit(ibcc.make_method(method).fit(FRAME), 150))
    assert holds(ibcc.counts(ibcc.make_method(method).fit(FRAME, sheet)))


def test_a_cut_for_precision_is_met_among_all_items_or_refused(model):
    planted = IBCC(gold_sample="by-class").fit(FRAME, TRUTH.groupby(TRUTH).head(40))
    with pytest.raises(InputError, match="cannot tell"):
        choose_cut(planted, "precision=0.9")
    chosen = choose_cut(model.partial_fit(gold=filled(ibcc.audit(model, 200))), "precision=0.9")
    listed = (chosen.labels == "yes") & (model.problem_.gold < 0)
    assert listed.sum() > 20 and (TRUTH[listed] == "yes").mean() > 0.8
    assert f"at a score of {chosen.value} or more" in chosen.summary
    assert choose_cut(model, str(chosen.value)).labels.equals(chosen.labels)


def test_a_cut_from_compare_gives_the_same_counts_in_a_fit():
    gold = TRUTH[:400]
    row = ibcc.compare(FRAME, gold, ["auto"]).scores["auto+gold"][:, 1]
    hits, misses = (int(((row >= 0.3) & (gold == name)).sum()) for name in ("yes", "no"))
    summary = choose_cut(IBCC().fit(FRAME, gold), 0.3).summary
    assert (
        f"takes {hits} of the" in summary and f"and {misses} of the" in summary and "expect about" in summary
    )


def test_counts_by_a_field_and_the_ranks_agree_with_the_total(tmp_path):
    project = Project(by="site", report=False).fit(FRAME)
    sheet = project.audit(200)
    assert set(sheet["site"]) == {"north", "south"}
    project.update(gold=filled(sheet)).save(tmp_path)
    assert holds(project.counts_.loc["north"], TRUTH[:500]) and holds(
        project.counts_.loc["south"], TRUTH[500:]
    )
    np.testing.assert_allclose(project.counts_["estimate"].groupby("site").sum(), [500, 1000])
    np.testing.assert_allclose(
        project.counts_.xs("yes", level="class")["low"],
        [500, 1000] - project.counts_.xs("no", level="class")["high"],
    )
    total = pd.read_csv(tmp_path / "counts_total.csv", index_col="class").loc["yes", "estimate"]
    assert project.counts_.xs("yes", level="class")["estimate"].sum() == pytest.approx(total)
    items = pd.read_csv(tmp_path / "items.csv").sort_values("rank")
    assert items["rank"].tolist() == list(range(1, 1501)) and items["completeness"].is_monotonic_increasing
    assert 1500 * items["purity"].iloc[-1] == pytest.approx(total, rel=0.05)
    with pytest.raises(InputError, match="no item field 'season'"):
        project.update(by="season")


def test_the_commands_keep_origins_apart_and_never_overwrite_answers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("labels.csv", index=False)
    (planted := TRUTH.groupby(TRUTH).head(20)).to_csv("planted.csv")

    def run(words):
        return main(words.split())

    assert run("fit labels.csv --gold planted.csv --gold-sample training --no-report --out out") == 0
    assert "unchecked" in capsys.readouterr().out
    assert run("audit out --n 80") == 0 and "items wide" in " ".join(capsys.readouterr().out.split())
    sheet = filled(pd.read_csv("out/audit.csv", dtype=str))[["item", "truth"]]
    assert len(sheet) == 80 and not sheet["item"].isin(planted.index).any()
    sheet.to_csv("out/audit.csv", index=False)
    before = Path("out/audit.csv").read_bytes()
    assert run("audit out") == 2 and Path("out/audit.csv").read_bytes() == before
    assert run("update out --gold out/audit.csv --no-report") == 0
    assert "40 training subjects, 80 audited" in " ".join(capsys.readouterr().out.split())
    counts = pd.read_csv("out/counts.csv", index_col="class")
    assert counts["estimate"].sum() == pytest.approx(1460) and holds(counts, TRUTH.drop(planted.index))
    assert (
        run("audit out") == 0
        and not pd.read_csv("out/audit.csv", dtype=str)["item"].isin(sheet["item"]).any()
    )


@pytest.mark.parametrize("n", [100, 300])
def test_the_lens_search(data_dir, n):
    labels, training, truth = (
        data_dir / f"faults/lens_{name}.csv" for name in ("labels", "training", "truth")
    )
    model, truth = IBCC().fit(labels, training), ibcc.read_gold(truth)
    assert model.counts_["estimate"].sum() == pytest.approx(5000)
    sheet = ibcc.audit(model, n)
    model.partial_fit(gold=sheet.assign(truth=truth[sheet["item"]].to_numpy()))
    assert model.counts_.loc["Yes", "low"] <= 48 <= model.counts_.loc["Yes", "high"]
    listed = choose_cut(model, "precision=0.9").labels[:5000] == "Yes"
    assert (truth[listed.index[listed]] == "Yes").mean() >= 0.8


def test_a_fit_of_training_subjects_alone_counts_nothing(tmp_path):
    project = Project(gold_sample="training").fit(FRAME[FRAME["item"] < "000040"], TRUTH[:40])
    project.save(tmp_path)
    assert project.counts_["estimate"].tolist() == [0, 0] and "leaves out 40 training" in project.summary()


def test_keys_stay_the_same_from_release_to_release():
    assert ibcc.data.gold.audit_keys(pd.Index([1309]))[0] == "k143dab765284d3d8"


def test_items_that_came_after_the_audit_are_named():
    project = Project(report=False).fit(FRAME[FRAME["item"] < "001000"])
    sheet = filled(project.audit(100))
    assert "500 items added since" in project.update(FRAME, sheet[["item", "truth"]]).summary()


SKIPPING = {
    "the hard rows": lambda sheet, crowd: (
        (sheet["truth"] == np.where(crowd > 0.5, "yes", "no")) & (np.abs(crowd - 0.5) > 0.45)
    ),
    "all but the finds": lambda sheet, crowd: sheet["truth"] == "yes",
}


@pytest.mark.parametrize("keep", SKIPPING.values(), ids=SKIPPING)
def test_the_interval_allows_for_rows_that_were_skipped(fitted, keep):
    project = Project(report=False).fit(FRAME)
    sheet = filled(project.audit(150))
    crowd = fitted.proba_.loc[sheet["item"], "yes"].to_numpy()
    project.update(gold=sheet.assign(truth=sheet["truth"].where(keep(sheet, crowd))))
    assert holds(project.counts_) and "allow any answer" in project.summary()
    with pytest.raises(InputError, match="blank rows"):
        project.update(cut="precision=0.9").summary()


def test_no_row_is_taken_for_skipped_on_a_sorted_or_an_abandoned_sheet(model):
    sheet = filled(ibcc.audit(model, 300))
    ibcc.audit(model, 300, seed=1)
    whole = Census.of(copy.deepcopy(model).partial_fit(gold=sheet)).sample
    assert not whole.is_blank.any() and whole.chances.sum() == pytest.approx(300)
    half = Census.of(model.partial_fit(gold=sheet.sort_values("audit_key")[:150])).sample
    assert half.is_blank.any() and not half.is_skipped.any()


def test_a_slip_in_the_sheet_is_refused(model):
    sheet = filled(ibcc.audit(model, 20))
    sheet.loc[3, "truth"] = "yse"
    with pytest.raises(InputError, match=r"'yse'.*slip"):
        model.partial_fit(gold=sheet)


def test_the_summary_says_when_unchecked_gold_moved_a_count(fitted):
    wrong = TRUTH[(fitted.labels_ == "no") & (TRUTH == "no")].sample(20, random_state=0)
    wrong[:10] = "yes"
    summary = Project(report=False, gold_sample="by-votes").fit(FRAME, wrong).summary()
    assert "put 'no' well below what the labels alone suggest, and 'yes' above" in summary
