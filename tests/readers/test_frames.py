"""Frames, arrays, Dask frames and files obey the same rules."""

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

import ibcc
from ibcc.errors import InputError
from ibcc.readers.frames import as_labels
from ibcc.readers.partitions import clean_partitions

UNTIDY = pd.DataFrame(
    {
        "item": ["1", "1.0", " 1", "\uff12", "2"],
        "worker": ["a", "b", "c", "a ", "b"],
        "label": ["Yes", "yes ", "yes", "no", "No"],
    }
)
TIDY = [("1", "a", "yes"), ("1", "b", "yes"), ("1", "c", "yes"), ("2", "a", "no"), ("2", "b", "no")]
TWO_TASKS = pd.concat([UNTIDY.assign(task="T0"), UNTIDY.assign(task="T1", label="x")], ignore_index=True)


def test_every_way_in_cleans_alike(kit):
    on_dask = clean_partitions(dd.from_pandas(UNTIDY, npartitions=2)).compute()
    ways = [
        *map(as_labels, (UNTIDY, UNTIDY.astype("category"), pl.from_pandas(UNTIDY))),
        *map(kit.read, (UNTIDY, UNTIDY.to_csv(index=False))),
        ibcc.Labels.from_arrays(*UNTIDY.to_numpy().T),
        ibcc.Labels.from_frame(on_dask, clean=False),
    ]
    assert [kit.triples(labels) for labels in ways] == [TIDY] * len(ways)
    assert list(ibcc.Labels.from_frame(UNTIDY, keep_case=True).answers) == ["No", "Yes", "no", "yes"]


def test_a_number_and_its_text_are_one_id(kit):
    labels = ibcc.Labels.from_arrays([1, "1", "x"], ["7", "a", 7], [0, "0.0", "1"])
    assert kit.triples(labels) == [(1, 7, 0), (1, "a", 0), ("x", 7, "1")]


def test_cleaned_grades_keep_their_order():
    grades = pd.Categorical(["low", "high", "high "], ["low", "high", "high "], ordered=True)
    assert list(ibcc.Labels.from_arrays([1, 2, 3], [0, 0, 0], grades).answers) == ["low", "high"]


def test_two_tasks_are_never_one_question():
    partitioned = dd.from_pandas(TWO_TASKS, npartitions=2)
    for frame in (TWO_TASKS, partitioned):
        with pytest.raises(InputError, match="--task"):
            ibcc.IBCC().fit(frame)
    assert clean_partitions(partitioned, task="T1").compute()["label"].tolist() == ["x"] * 5
