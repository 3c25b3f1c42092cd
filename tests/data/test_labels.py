import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ibcc import InputError, Labels
from ibcc.data.ids import encode, match

ROWS = {
    "task": ["007", "007", "7", "7"],
    "worker": [10**12, 5, 5, 10**12],
    "label": [True, False, True, True],
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_values_come_back_in_their_types(make):
    frame = Labels.from_frame(make(ROWS)).to_frame()
    pd.testing.assert_frame_equal(frame, pd.DataFrame(ROWS).rename(columns={"task": "item"}))


@pytest.mark.parametrize(
    "label",
    [[1, None, 0], pd.array([1, None, 0], "Int64"), pl.Series([1, None, 0]), ["1", " ", "0"], [1, np.nan, 0]],
)
def test_missing_labels_are_left_out_and_counted(label):
    labels = Labels.from_arrays(["a", "b", "c"], [1, 2, 3], label)
    assert labels.left_out == {"missing label": 1}
    assert labels.rows_read == 3
    assert labels.items.tolist() == ["a", "c"]
    assert labels.answers.astype(str).tolist() == ["0", "1"]


rows = st.lists(st.tuples(*(st.integers(0, 3) for _ in range(4))), min_size=1, max_size=30)


@given(rows, st.sampled_from(["first", "last"]), st.booleans())
def test_repeats_match_pandas(rows, repeats, timed):
    frame = pd.DataFrame(rows, columns=["item", "worker", "label", "time"]).astype({"time": float})
    frame = frame if timed else frame.drop(columns="time")
    ordered = frame.sort_values("time", kind="stable") if timed else frame
    expected = ordered.drop_duplicates(["item", "worker"], keep=repeats).sort_index()
    labels = Labels.from_frame(frame, repeats=repeats)
    pd.testing.assert_frame_equal(labels.to_frame(), expected.reset_index(drop=True))
    assert labels.rows_read == len(frame)
    assert len(Labels.from_frame(frame, repeats="all")) == len(frame)


@given(
    st.one_of(
        *(
            st.lists(each, min_size=1)
            for each in (st.integers(-(2**63), 2**63 - 1), st.integers(-9, 9), st.text())
        )
    )
)
def test_codes_restore_the_values_whatever_their_order(values):
    codes, index = encode(pd.Series(values))
    assert index[codes].tolist() == values
    assert encode(pd.Series(values[::-1]))[1].equals(index)


def test_numbers_as_text_sort_as_numbers():
    assert encode(["10", "-1", "9"])[1].tolist() == ["-1", "9", "10"]


@pytest.mark.parametrize(
    ("wanted", "index", "expected"),
    [
        (["2", "2.0", " 3", "x"], [2, 3], [0, 0, 1, -1]),
        ([2, 3.0], ["3", "2"], [1, 0]),
        (["007"], ["7"], [-1]),
        (["TRUE", "0"], [False, True], [1, 0]),
        ([1], ["1", "1.0"], [-1]),
        ([str(2**62 + 1)], [2**62, 2**62 + 1], [1]),
    ],
)
def test_match(wanted, index, expected):
    assert match(wanted, pd.Index(index)).tolist() == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([1], [1, 2], [1]), "one length"),
        (([], [], []), "no labels"),
        (([1], [1], [None]), "1 for missing label"),
        (([1], [1], [[1, 2]]), "single values"),
        ((range(2000), range(2000), range(2000)), "ibcc median"),
        (([1], [1], [1], ["02/03/2024"]), "ISO date"),
    ],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        Labels.from_arrays(*columns)


def test_all_column_faults_come_in_one_message():
    with pytest.raises(
        InputError, match=r"item column could be any of 'image', 'subject'.*No column looks like the worker"
    ):
        Labels.from_frame(pd.DataFrame(columns=["image", "subject", "label"]))


@pytest.mark.parametrize(
    "pattern", ["{}", "id{}", "https://example.org/é/{}.png", "{}-0123456789-{}", "0{}\0"]
)
def test_many_text_ids_are_coded_as_numpy_codes_them(pattern):
    numbers = np.random.default_rng(0).integers(40_000, size=70_000)
    values = [pattern.format(number % 7 if "-" in pattern else number, number) for number in numbers]
    values += [] if pattern == "{}" else ["", "0"]
    for column in (pd.Series(["-", *values], dtype="string[pyarrow]")[1:], pl.Series(values)):
        codes, index = encode(column)
        assert index[codes].tolist() == values
        assert index.tolist() == sorted(set(values), key=int if pattern == "{}" else None)
