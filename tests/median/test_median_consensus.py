import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from benchmarks import median as benchmark
from ibcc import InputError
from ibcc.median import Consensus, read_answers
from ibcc.median.text.ballot import tally


def table(*items):
    rows = [
        (item, worker, label) for item, answers in enumerate(items) for worker, label in enumerate(answers)
    ]
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (
            ["The cat sat, then left.", "the cat sad then left.", "The bat sat, then left"],
            "The cat sat, then left.",
        ),
        (["今夫天气很好。", "今天天汽很好。", "今天天气很妤"], "今天天气很好。"),
        (["ฉันรักแมว", "ฉันรักแนว", "ฉนรักแมว"], "ฉันรักแมว"),
        (["Привет, мир", "привет, мор", "Привед, мир"], "Привет, мир"),
        (["नमस्ते दुनिया", "नमसते दुनिया", "नमस्ते दुनीया"], "नमस्ते दुनिया"),
        (["Quercvs alba", "Qvercus alba", "Quercus albo", "Quereus alba"], "Quercus alba"),
        (["Fen", "Fen, 2 miles E of Ely.", "Fen,2 miles Eof Ely."], "Fen, 2 miles E of Ely."),
        (["a mile of Ely", "a mile NE of Ely", "a mile N.E. of Ely", "a mile NE of Ely"], "a mile NE of Ely"),
        (["-5 degrees", "5 degrees", "−5 degrees", "-5 degrees"], "-5 degrees"),
        (["K7Z-104", "X72-104", "K12-1O4", "K72-184"], "K72-104"),
        (
            ["£3.50 & [unclear]tax[/unclear]", "£3.50 & [unclear]tax[/unclear]", "£3.60 & tax"],
            "£3.50 & [unclear]tax[/unclear]",
        ),
        (["cafe\u0301 noir", "café noir", "cafe noir"], "café noir"),
        (["line one\nline two", "line one\nline too", "line one line two"], "line one\nline two"),
        (["John", "Jon", "John xyz"], "John"),
        (["a b c", "a b c d e f g h i j", "a b c"], "a b c"),
        (["asdf", "x", "no", "we hold these truths", "we hold these truths"], "we hold these truths"),
        (["", "", "stray"], ""),
        (["", "kept"], "kept"),
        (["", "", "", "two agree", "two agree"], "two agree"),
        (["?", "?", ""], "?"),
        (["", " "], ""),
        (['"Only one," she said.'], '"Only one," she said.'),
    ],
)
def test_text(answers, expected):
    assert Consensus().fit_predict(table(answers))[0] == expected
    assert Consensus().fit_predict(table(["other"], answers, [""]))[1] == expected


WRITING = st.text(st.sampled_from("ab AB.,'-\n1好é$[]"), max_size=14)


@given(st.lists(st.tuples(WRITING, WRITING), min_size=1, max_size=4), st.sampled_from(["word", "character"]))
def test_two_identical_texts_outvote_a_third(cases, unit):
    found = Consensus(unit=unit, weighted=False).fit(table(*([other, text, text] for text, other in cases)))
    assert found.labels_.to_list() == [text.strip() for text, _ in cases]
    assert found.agreement_.between(0, 1).all()


@pytest.mark.parametrize(
    "answers",
    [
        ["Quercvs", "Qvercus", "Quereus"],
        ["Old Mill Quarry", "not stated."],
        ["Old Mill Quarry", "not stated.", "by the river bank"],
        ["41,207", "41, 207"],
        [
            "Heron Marsh near Ely, old quarry pit",
            "Heron Marsh near Ely, not stated",
            "Heron Marsh near Ely, by a river",
        ],
    ],
)
def test_answers_that_do_not_line_up_give_a_whole_one(answers):
    # The other items make some words familiar, which tempts the vote to pick them from different answers.
    found = Consensus().fit(table(answers, *[["not stated Quarry old river"]] * 3))
    assert found.labels_[0] in answers
    assert found.items_.loc[0, "support"] == "no match"


def test_a_word_that_two_of_three_have_is_kept_though_they_differ_on_it():
    found = Consensus().fit_predict(table(["2 miles of Ely", "2 miles N of Ely", "2 miles North of Ely"]))
    assert found[0] in ("2 miles N of Ely", "2 miles North of Ely")


def test_words_that_two_of_three_put_in_different_places_are_kept():
    answers = ["Lake Co. north shore", "north shore Lake Co.", "Lake Co."]
    assert Consensus().fit_predict(table(answers))[0] in answers[:2]


def test_no_word_is_made_from_the_halves_of_others():
    random, words = np.random.default_rng(0), ["a", "b", "ab", "E", "of", "Eof", "1"]
    cases = [[" ".join(random.choice(words, random.integers(1, 5))) for _ in range(5)] for _ in range(2000)]
    for answers, found in zip(cases, Consensus().fit_predict(table(*cases)), strict=True):
        assert set(found.split()) <= set(" ".join(answers).split())


@given(st.lists(st.lists(WRITING, min_size=1, max_size=5), min_size=1, max_size=3))
def test_every_word_was_typed_and_a_counted_result_is_an_answer(cases):
    found = Consensus().fit(table(*cases))
    for item, answers in enumerate(cases):
        typed = " ".join(answers).lower()
        assert all(word.lower() in typed for word in found.words_["word"][found.words_["item"] == item])
        if found.items_.loc[item, "support"] != "word by word":
            assert found.labels_[item] in [answer.strip() for answer in answers]


@pytest.mark.parametrize(
    ("answers", "support"),
    [
        (["Ely", "Ely", "Ely"], "3 of 3"),
        (["Ely", "Ely", ""], "2 of 3"),
        (["Ely  Fen", "ely fen", "Wells"], "2 of 3 after case and spacing"),
        (["Ely, Fen.", "Ely Fen"], "2 of 2 after case, spacing and punctuation"),
        (["Ely", ""], "one answer"),
        (["", ""], "2 of 2 blank"),
        (["-5", "5"], "no match"),
        ([".5 m", "5 m"], "no match"),
        (["1 2", "12"], "no match"),
        (["1/2 mile", "1-2 mile"], "no match"),
        (["born in Lewes 1843", "born at Leeds 1843", "born in Leeds 1848"], "word by word"),
        (["born in Leeds", "born at Leeds", "born in Lewes"], "word by word"),
        (["5' tall", '5" tall', "5 tall"], "no match"),
        (["30°15'20\"N", "30° 15′ 20″ N", "30° 15’ 20'' N"], "3 of 3 after case, spacing and punctuation"),
        (["the 1950's", "the 1950’s"], "2 of 2 after case, spacing and punctuation"),
        (["?", "-", "..."], "no match"),
    ],
)
def test_support(answers, support):
    found = Consensus().fit(table(answers)).items_.loc[0]
    assert found["support"] == support
    assert found["agreement"] < 1 or support != "no match"


@pytest.mark.parametrize(
    ("answers", "is_agreed"),
    [
        (["born in Leeds", "born at Leeds", "born in Lewes"], True),
        (["Ely", "Ely", "", "", ""], True),
        (["", ""], True),
        (["not in flower", "in flower"] * 2, False),
        (["in flower", "not in flower"], False),
        (["not in flwer now", "not in flower nw", "on flower now", "in flower naw"], False),
        (["Ely", "?", "-"], False),
        (["?", "-", "..."], False),
    ],
)
def test_a_result_is_agreed_when_most_back_each_word_that_it_has_or_omits(answers, is_agreed):
    assert Consensus().fit(table(answers)).items_.loc[0, "is_agreed"] == is_agreed


def test_tally_matches_a_sort():
    group, choice = np.random.default_rng(0).integers(0, [[40], [9]], (2, 500))
    groups, choices, pair = tally(group, choice)
    assert (groups[pair] == group).all() and (choices[pair] == choice).all() and (np.diff(groups) >= 0).all()
    assert len(groups) == len(set(zip(group, choice, strict=True)))


def test_the_majority_average_gives_the_number_that_most_gave():
    answers = table([0, 0, 0, 0, 1.5], [20, 20, 21], [3, 4, 5, 6])
    robust, majority = (
        Consensus("number", average=name).fit_predict(answers) for name in ("robust", "majority")
    )
    assert majority.to_list() == [0, 20, robust[2]]
    estimates = table([5, 5, 6], [3, 4, 6], [7, 9, 8])
    assert Consensus("number", average="majority").fit_predict(estimates)[0] > 5


def test_every_one_of_many_answers_votes():
    # The most typical answers, which make the columns, all say Leeds.
    answers = ["born in Leeds"] * 60 + [f"born in Lewes x{number}" for number in range(90)]
    found = Consensus(weighted=False).fit(table(answers))
    assert found.labels_[0] == "born in Lewes"
    assert found.words_["agreement"].to_list() == pytest.approx([1, 1, 0.6])


def test_a_recurring_slip_loses_to_the_far_commoner_word():
    found = Consensus().fit_predict(
        table(*[["Quercus"]] * 30, ["Quercis"], ["Quercis", "Quercus"], ["Quercis"] * 2 + ["Quercus"])
    )
    assert found.to_list()[-3:] == ["Quercis", "Quercus", "Quercis"]


def test_doubtful_words_show():
    found = Consensus(weighted=False).fit(
        table(["born in Leeds", "born in Leeds", "born in Lewes", "born at Leek"])
    )
    assert found.items_.loc[0, "doubtful"] == "Leeds"
    assert found.words_["agreement"].to_list() == pytest.approx([1, 0.75, 0.5])


def test_reliability_follows_planted_care_whatever_the_row_order():
    labels, truth = benchmark.transcribed(benchmark.LATIN, " ", 5, n_items=150, n_workers=20, junk=0.2)
    before, found = labels.copy(), Consensus().fit(labels)
    assert labels.equals(before)
    assert set(found.workers_["reliability"].nsmallest(4).index) == {0, 1, 2, 3}
    assert benchmark.error_rate(found.labels_, truth) < 5
    shuffled = clone(found).fit(pl.from_pandas(labels.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(shuffled.items_, pickle.loads(pickle.dumps(found)).items_)


def test_long_texts_are_aligned_in_steps():
    words = [f"w{number}" for number in np.random.default_rng(0).integers(500, size=2500)]
    copies = [
        " ".join(word for place, word in enumerate(words) if place % 50 != skipped) for skipped in (3, 20, 40)
    ]
    assert Consensus().fit_predict(table(["a"], copies, ["b"])).to_list() == ["a", " ".join(words), "b"]


@pytest.mark.parametrize("kind", ["number", "point", "contour"])
def test_weighting_beats_equal_votes(kind):
    random = np.random.default_rng(0)
    noise = np.array([1, 1, 1, 8, 8, 8])
    truth = random.normal(100, 30, (80, 1, 1)) + np.zeros({"number": 1, "point": 2, "contour": 6}[kind])
    answers = truth + noise[:, None] * random.normal(size=(80, 6, truth.shape[2]))
    frame = table(*(answers[..., 0] if kind == "number" else answers))
    weighted, plain = Consensus(kind).fit(frame), Consensus(kind, weighted=False).fit(frame)
    errors = [np.abs(np.vstack(one.labels_.to_list()) - truth[:, 0]).mean() for one in (weighted, plain)]
    assert errors[0] < 0.9 * errors[1]
    assert weighted.workers_["reliability"][:3].min() > 2 * weighted.workers_["reliability"][3:].max()


def test_numbers_shrug_off_slips():
    found = Consensus("number").fit_predict(
        table([10, 11, 12, 1000], [0.1] * 3, [7], [3, 3, 3, 30], [0, 0, 0])
    )
    assert found.to_list() == [pytest.approx(11, abs=0.3), 0.1, 7, 3, 0]


@pytest.mark.parametrize(
    ("average", "expected"), [("mean", 7 / 3), ("median", 2), ("geometric", 2), ("harmonic", 12 / 7)]
)
def test_named_averages(average, expected):
    assert Consensus("number", weighted=False, average=average).fit_predict(table([1, 2, 4]))[
        0
    ] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[
            (" 12 ", 12),
            ("12,5", 12.5),
            ("0,125", 0.125),
            (",5", 0.5),
            ("5.", 5),
            ("−3", -3),
            ("- 3", -3),
            ("+4", 4),
        ],
        *[
            ("1 234,5", 1234.5),
            ("1\u202f234", 1234),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("1,234,567", 1234567),
        ],
        *[
            ("1'234", 1234),
            ("1,23,456", 123456),
            ("1,5e3", 1500),
            ("１２", 12),
            ("١٢٫٥", 12.5),
            ("1.234", 1.234),
        ],
    ],
)
def test_typed_numbers(typed, value):
    assert Consensus("number").fit_predict(table([typed]))[0] == value


def test_a_thousand_or_a_decimal_is_settled_or_refused():
    def first(*items, **settings):
        return Consensus("number", weighted=False, average="mean", **settings).fit_predict(table(*items))[0]

    assert first(["1,200", "1300"]) == first(["1.200", "1300"]) == first(["1,250"], decimal="point") == 1250
    assert first(["1,200", "1.3"]) == first(["1,250"], ["2,5"]) == first(["1,250"], decimal="comma") == 1.25
    with pytest.raises(InputError, match=r"'1,250' on item 0.*--decimal"):
        first(["1,250"])


def test_answers_that_are_no_numbers_are_counted():
    with pytest.warns(UserWarning) as caught:
        found = Consensus("number").fit(table(["3", "3", "3", "lots", ""], ["3-4", "inf"], ["5", "1 2", "5"]))
    assert "Left out 4 of 10" in str(caught[0].message)
    assert found.items_["n_labels"].to_list() == [3, 0, 2]
    assert found.labels_.to_list() == pytest.approx([3, np.nan, 5], nan_ok=True)
    with pytest.raises(InputError, match=r"Most answers are not numbers \('3 cm'"):
        Consensus("number").fit(table(["3 cm", "3 cm", "4"]))


@pytest.mark.parametrize("contour", [[0, 10, 20, 50], [0.5, 7.25, 3]])
def test_identical_contours_give_that_contour(contour):
    found = Consensus("contour").fit(table([contour] * 3, [[0, 10, 20, 50], [0, 10, 20, 50], [9, 9, 9, 9]]))
    assert [list(one) for one in found.labels_] == [contour, [0, 10, 20, 50]]


def test_several_points_by_one_worker_are_refused(tmp_path):
    frame = pd.concat([table([[10, 10]] * 3), table([[200, 200]] * 3)])
    frame.to_csv(tmp_path / "two.csv", index=False)
    with pytest.raises(InputError, match=r"several points on item 0.*ibcc.Marks"):
        Consensus("point").fit(frame)
    for options in ({}, {"repeats": "all"}):
        with pytest.raises(InputError, match="several points"):
            read_answers(tmp_path / "two.csv", "point", **options)
    last = read_answers(tmp_path / "two.csv", "point", repeats="last")
    assert list(Consensus("point").fit_predict(last).iloc[0]) == [200, 200]
    assert Consensus("point").fit(pd.concat([frame[:3]] * 2)).items_["n_labels"].to_list() == [3]


def test_any_distance_gives_the_set_median():
    found = Consensus(lambda a, b: len(a ^ b)).fit_predict(table([{1}, {1, 2}, {1, 2, 3}]))
    assert found[0] == {1, 2}


def test_a_stray_outline_is_left_out_and_a_hopeless_item_is_named():
    square = np.array([(0, 0), (4, 0), (4, 4), (0, 4)])
    found = Consensus("outline").fit(table([square, square, square + 50], [square, square + 50]))
    assert np.abs(found.labels_[0] - 2).max(axis=1) == pytest.approx(2, abs=0.02)
    assert found.labels_[1] is None
    assert len(found.notices_) == 2


def test_errors_name_the_item_or_the_setting():
    with pytest.raises(InputError, match="Item 1: The contours must have one size"):
        Consensus("contour").fit(table([[1, 2]], [[1, 2], [1]]))
    with pytest.raises(InputError, match="Item 1: The points must have one size"):
        Consensus("point").fit(table([[1, 2]], [[1]]))
    with pytest.raises(InputError, match="n_regions applies only to the kind segmentation"):
        Consensus("text", n_regions=2).fit(table(["a"]))


def test_crowdspeech(data_dir):
    labels, truth = benchmark.load("crowdspeech")
    for texts in (labels["label"], benchmark.normalised(labels["label"])):
        found = Consensus().fit_predict(labels.assign(label=texts))
        assert benchmark.error_rate(benchmark.normalised(found), truth) <= 6.5


def test_valence(data_dir):
    labels, truth = benchmark.load("valence")
    ours, plain = Consensus("number").fit_predict(labels) - truth, labels.groupby("item")["label"]
    for theirs in (plain.mean() - truth, plain.median() - truth):
        assert ours.abs().mean() <= theirs.abs().mean()
        assert (ours**2).mean() <= (theirs**2).mean()
