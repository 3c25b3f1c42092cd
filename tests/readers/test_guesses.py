"""Where headers say too little, the cells decide what a table holds. All answers here are simulated."""

import json

import numpy as np
import pandas as pd
import pytest

from ibcc.data.ids import match
from ibcc.data.ticks import options_in
from ibcc.errors import InputError, collect_notices
from ibcc.readers.reading import read_project

NAMES = ["ann", "bo", "cy", "di"]
CLASSES = np.array(["ash", "elm", "oak"])
ITEMS = [f"c{at}" for at in range(80)]


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def codes(rng):
    truth = rng.integers(3, size=(80, 1))
    said = np.where(rng.random((80, 4)) < 0.7, truth, rng.integers(3, size=(80, 4)))
    return pd.DataFrame(said, pd.Index(ITEMS, name="id"), NAMES)


@pytest.fixture
def read(kit):
    def read(*contents, **options):
        files = [kit.file(one if isinstance(one, str) else one.to_csv()) for one in contents]
        with collect_notices(quiet=True):
            (question,) = read_project(files, **options)
        return question.kind, sorted(kit.triples(question.labels))

    return read


def written(wide):
    return "choice", sorted((*key, str(label)) for key, label in wide.stack().items())


def long(wide):
    return wide.rename_axis(columns="worker").stack().rename("label")


def test_columns_worked_out_from_the_raters_are_no_raters(read, codes):
    most, all_alike = codes.mode(axis=1)[0].astype(int), (codes.nunique(axis=1) == 1).astype(int)
    assert read(codes.assign(ours=most, easy=all_alike, sd=codes.std(axis=1), n=4)) == written(codes)
    assert read(codes.assign(mood=most)[["mood", *NAMES]]) == written(codes)
    assert read(pd.concat([codes, codes.sum().to_frame("Total").T]).rename_axis("id")) == written(codes)


def test_beside_numbered_raters_a_column_must_follow_their_answers(read, codes):
    raters = codes.set_axis(["r1", "r2", "r3", "gpt"], axis=1)
    assert read(raters.assign(block=np.arange(80) % 3)) == written(raters)


@pytest.mark.parametrize("headers", ["style1 sense1 style2 sense2", "ann_style ann_sense bo_style bo_sense"])
def test_two_questions_on_one_scale_are_not_mixed(read, codes, headers):
    table = codes.set_axis(headers.split(), axis=1)
    with pytest.raises(InputError, match="several questions"):
        read(table)
    assert read(table, raters="*style*") == written(table.filter(like="style"))


def test_two_kinds_of_numbered_rater_are_one_question(read, codes):
    table = codes.set_axis(["expert1", "expert2", "model1", "model2"], axis=1)
    assert read(table) == written(table)


def test_counts_are_refused_under_any_header_and_total(read, codes, rng):
    even = pd.DataFrame({f"class_{code}": (codes == code).sum(axis=1) for code in range(3)})
    uneven = [rng.multinomial(rng.integers(3, 60), np.roll([0.7, 0.2, 0.1], at)) for at in range(80)]
    for counts in (even, pd.DataFrame(uneven, codes.index, CLASSES)):
        with pytest.raises(InputError, match="counts have no workers"):
            read(counts)


def test_workers_may_be_the_rows_or_the_outer_keys(read, codes):
    assert read(codes.T.rename_axis("who")) == written(codes)
    assert read(codes.to_json()) == written(codes)
    assert read(codes.to_json(), item="item") == written(codes.T)


def test_lists_without_workers_are_read_by_place(read, codes):
    words = codes.map(lambda code: str(CLASSES[code])).set_axis(list("1234"), axis=1)
    records = [{"pairID": key, "annotator_labels": list(row)} for key, row in words.iterrows()]
    assert read("\n".join(map(json.dumps, records))) == written(words)


def test_the_answer_beside_a_worker_may_have_any_name(read, codes):
    records = [
        {"id": key, "annotations": [{"rater": who, "grade": one, "time": 2} for who, one in row.items()]}
        for key, row in codes.to_dict("index").items()
    ]
    assert read(json.dumps(records)) == written(codes)
    pairs = pd.DataFrame({"coder_a": "ann", "grade_a": codes["ann"], "coder_b": "bo", "grade_b": codes["bo"]})
    assert read(pairs) == written(codes[["ann", "bo"]])


@pytest.mark.parametrize("mark", [";", ", ", "|"])
def test_options_joined_by_a_mark_are_ticks(read, codes, rng, mark):
    cells = long(codes).map(lambda code: mark.join(dict.fromkeys([CLASSES[code], rng.choice(CLASSES)])))
    kind, rows = read(cells)
    assert kind == "ticks"
    assert [options_in(row[2]) for row in rows] == [sorted(cell.split(mark)) for cell in cells.sort_index()]
    assert read(cells, one_choice=True) == written(cells.unstack())


def test_an_answer_may_hold_a_comma(read, codes):
    words = codes.map(["Yes", "Yes, a little", "No, not at all"].__getitem__)
    assert read(long(words)) == written(words)


def test_crosses_are_ticks_and_a_workers_own_box_is_no_option(read, codes):
    boxes = pd.DataFrame({name: long(codes).eq(at).map({True: "x"}) for at, name in enumerate(CLASSES)})
    boxes["senior"] = (boxes.index.get_level_values("worker") == "ann").astype(int)
    assert read(boxes) == written(codes.map(CLASSES.__getitem__))


def test_beside_crosses_a_blank_is_no(read, codes):
    assert read(codes.map(["x", "", ""].__getitem__)) == written(codes.map(["yes", "no", "no"].__getitem__))


def test_gold_finds_its_class_with_or_without_a_full_stop():
    assert list(match(["Oak.", "ｅｌｍ", "fir"], pd.Index(CLASSES), ignore_case=True)) == [2, 1, -1]


def test_typed_answers_and_measurements_are_no_classes(read, codes, rng):
    places = pd.Series(
        [f"Farm {item}" + "s" * code for (item, _), code in long(codes).items()], long(codes).index
    )
    sliders = 30 * codes[["ann"]].to_numpy() + codes.map(lambda _: rng.integers(30))
    species = codes.apply(lambda row: pd.Series(rng.permutation(50)[row], NAMES), axis=1)
    tables = (places.rename("label"), long(sliders), long(species))
    assert [read(table)[0] for table in tables] == ["text", "number", "choice"]
    assert read(long(sliders), one_choice=True) == written(sliders)


def test_what_a_language_model_adds_is_no_answer(read):
    rows = read("```csv\noak,oak,oak.\nelm,Elm.,elm\noak,elm,oak\n```\n")[1]
    assert [row[2] for row in rows] == ["oak"] * 3 + ["elm"] * 3 + ["oak", "elm", "oak"]


def test_batches_may_order_their_inputs_differently(read):
    first = "HITId,WorkerId,Input.b,Input.a,Answer.q\nH1,W1,x,y,oak\n"
    second = "HITId,WorkerId,Input.a,Input.b,Answer.q\nH2,W2,y,x,elm\n"
    assert read(first, second)[1] == [("x | y", "W1", "oak"), ("x | y", "W2", "elm")]


def test_a_column_that_was_passed_over_is_named(kit, codes):
    table = long(codes).to_frame("score").assign(stance=long(codes).map(CLASSES.__getitem__))
    assert "not from 'stance'" in kit.read(table.to_csv()).notices[0]
