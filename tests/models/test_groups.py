"""Workers who share their errors, on simulated crowds whose groups are planted."""

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.metrics import log_loss
from ibcc.models.groups import describe, weigh_groups

MACHINES = [f"m{number}" for number in range(6)]


def team(seed, skills=(0.85, 0.85, 0.85), own_mind=0.1, n_classes=2, n_items=1000, n_machines=6):
    """People who err alone, and machines that follow one 70% model but for a share `own_mind` of the items."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_items)

    def judge(skill):
        return (truth + (rng.random(n_items) > skill) * rng.integers(1, n_classes, n_items)) % n_classes

    shared = judge(0.7)
    said = {f"p{number}": judge(skill) for number, skill in enumerate(skills)}
    said |= {
        name: np.where(rng.random(n_items) < own_mind, judge(0.7), shared) for name in MACHINES[:n_machines]
    }
    return pd.DataFrame(said).reset_index(names="item").melt(
        "item", var_name="worker", value_name="label"
    ), truth


def weigh(frame, declared=None):
    return weigh_groups(ibcc.Labels.from_frame(frame), declared)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("own_mind", [0.0, 0.05, 0.15])
@pytest.mark.parametrize("declared", [None, {"machines": MACHINES}])
def test_a_group_counts_for_the_planted_correlation(n_classes, own_mind, declared):
    table = weigh(team(0, own_mind=own_mind, n_classes=n_classes, n_items=3000)[0], declared).table
    assert table.index.tolist() == MACHINES
    assert table["group"].nunique() == 1
    correlation = (1 - own_mind) ** 2
    assert table["weight"].sum() == pytest.approx(6 / (1 + 5 * (1 - (1 - correlation) ** 2)), rel=0.05)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "skills", [[0.99, 0.99, 0.98, 0.7, 0.7, 0.6], [0.95] * 3 + [0.5] * 6, [0.9] * 12, [1.0] * 5]
)
def test_independent_workers_are_no_group_however_well_they_agree(seed, skills):
    assert weigh(team(seed, skills, n_machines=0, n_items=200 * (1 + seed))[0]).weight is None


@pytest.mark.parametrize("declared", [None, {"machines": MACHINES}])
def test_machines_do_not_take_over_from_people(declared):
    frame, truth = team(1)
    alone = ibcc.IBCC().fit(frame[~frame["worker"].isin(MACHINES)])
    model = ibcc.IBCC(groups=declared).fit(frame)
    assert (model.labels_ == truth).mean() > (alone.labels_ == truth).mean() - 0.015
    assert log_loss(model.proba_.to_numpy(), truth) < log_loss(alone.proba_.to_numpy(), truth) + 0.02
    accuracy = ibcc.worker_table(model)["accuracy"]
    assert accuracy.drop(MACHINES).min() > accuracy[MACHINES].max()
    assert model.groups_.index.tolist() == MACHINES


def test_a_group_is_discounted_only_where_its_members_meet():
    frame = team(2)[0]
    apart = frame[
        (frame["worker"] == "m" + (frame["item"] % 6).astype(str)) | ~frame["worker"].isin(MACHINES)
    ]
    assert weigh(apart, {"machines": MACHINES}).table["weight"].tolist() == [1] * 6


def test_a_misspelt_or_twice_named_member_is_refused():
    frame = team(0, n_items=50)[0]
    with pytest.raises(ibcc.InputError, match="'m9', who gave no label"):
        weigh(frame, {"machines": ["m0", "m9"]})
    with pytest.raises(ibcc.InputError, match="'m1' cannot be in two groups"):
        weigh(frame, {"a": ["m0", "m1"], "b": ["m1", "m2"]})


@pytest.mark.parametrize("seed", range(3))
def test_a_few_experts_in_a_crowd_with_one_misconception_are_no_group(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(1000) < 0.5
    belief = truth ^ (rng.random(1000) < 0.15)
    said = [truth ^ (rng.random(1000) < 0.06) for _ in range(4)] + [
        belief ^ (rng.random(1000) < 0.25) for _ in range(12)
    ]
    frame = pd.DataFrame(said).T.reset_index(names="item").melt("item", var_name="worker", value_name="label")
    assert weigh(frame).weight is None


def test_exact_copies_are_found_even_as_a_minority():
    assert weigh(team(0, [0.85] * 12, own_mind=0, n_machines=3)[0]).table.index.tolist() == MACHINES[:3]


@pytest.mark.parametrize("n_items", [60, 1000])
def test_a_column_that_names_everyones_kind_costs_independent_people_nothing(n_items):
    declared = {"people": ["p0", "p1", "p2"], "machines": MACHINES}
    worth = weigh(team(3, n_items=n_items)[0], declared).table.groupby("group")["weight"].sum()
    assert worth["people"] == 3
    assert worth["machines"] < 2


def test_a_worth_that_cannot_be_measured_is_called_assumed():
    table = weigh(team(0, skills=[0.85])[0], {"machines": MACHINES}).table
    assert "is assumed to count as 1.2 independent workers" in describe(table)[0]
