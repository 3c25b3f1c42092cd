"""Agreement for a paper, against plain references."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import ibcc
from ibcc.crowd.agreement import COHEN, agreement

GRADES = ["none", "mild", "moderate", "severe"]


def graded(n_items, seed, n_workers=4, seen=0.8):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=(n_items, 1))
    said = (truth + rng.choice([-1, 0, 0, 0, 1], (n_items, n_workers))).clip(0, 3)
    item, worker = np.nonzero(rng.random(said.shape) < seen)
    return pd.DataFrame({"item": item, "worker": worker, "label": said[item, worker]})


def plain_alpha(frame, distance):
    units = [list(unit) for _, unit in frame.groupby("item")["label"] if len(unit) > 1]
    every = [value for unit in units for value in unit]
    within = sum(
        distance(a, b) / (len(unit) - 1) for unit in units for a, b in itertools.permutations(unit, 2)
    )
    return 1 - within * (len(every) - 1) / sum(distance(a, b) for a, b in itertools.permutations(every, 2))


def values(result, group="(all)"):
    return result.table[result.table["group"] == group].set_index("measure")


@pytest.mark.parametrize("seed", range(3))
def test_every_measure_equals_its_definition(seed):
    frame = graded(40, seed)
    counts = frame[frame.duplicated("item", keep=False)]["label"].value_counts().sort_index().to_numpy()
    distances = {
        "nominal": lambda a, b: a != b,
        "interval": lambda a, b: (a - b) ** 2,
        "ordinal": lambda a, b: (counts[min(a, b) : max(a, b) + 1].sum() - (counts[a] + counts[b]) / 2) ** 2,
    }
    result = agreement(frame)
    for level, distance in distances.items():
        assert values(result)["value"][f"Krippendorff's alpha, {level}"] == pytest.approx(
            plain_alpha(frame, distance)
        )
    wide = frame.pivot(index="item", columns="worker", values="label")
    assert len(result.pairs) == 6
    for pair in result.pairs.itertuples():
        both = wide[[pair.worker, pair.other]].dropna().to_numpy()
        assert (pair.n_items, pair.kappa) == (len(both), pytest.approx(cohen_kappa_score(*both.T)))
    mean = np.average(result.pairs["kappa"], weights=result.pairs["n_items"])
    assert values(result)["value"][COHEN] == pytest.approx(mean)


def test_named_grades_are_ordered_as_listed_and_not_by_the_alphabet():
    frame = graded(200, 0)
    named = frame.assign(label=np.array(GRADES)[frame["label"]])
    ordinal = "Krippendorff's alpha, ordinal"
    assert ordinal not in values(agreement(named)).index
    assert values(agreement(named, order=GRADES))["value"][ordinal] == pytest.approx(
        values(agreement(frame))["value"][ordinal]
    )
    with pytest.raises(ibcc.InputError, match="no place for 'severe'"):
        agreement(named, order=GRADES[:3])


def test_a_group_is_measured_on_its_own_labels():
    frame = graded(200, 1)
    result = agreement(frame, groups={"students": [0, 1]})
    alone = agreement(frame[frame["worker"] < 2])
    pd.testing.assert_frame_equal(values(result, "students").iloc[:, 1:], values(alone).iloc[:, 1:])
    assert "Group 'students': 2 workers" in result.summary


@pytest.mark.parametrize("n_items", [100, 3000])
def test_intervals_cover_the_value_of_a_large_sample(n_items):
    truth = values(agreement(graded(200_000, 99, 3)))["value"]
    tables = [values(agreement(graded(n_items, seed, 3))) for seed in range(20)]
    covered = np.mean([(table["low"] <= truth) & (truth <= table["high"]) for table in tables])
    assert covered >= 0.85
    spread = np.std([table["value"] for table in tables], axis=0)
    width = np.mean([table["high"] - table["low"] for table in tables], axis=0)
    assert (width < 6 * spread).all()


def test_one_answer_alone_is_undefined():
    result = agreement(graded(10, 0).assign(label="yes"))
    assert result.table["value"].isna().all()
    assert "undefined" in result.summary
