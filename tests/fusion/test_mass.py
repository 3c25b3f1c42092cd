from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ibcc.errors import InputError
from ibcc.fusion.evidence.mass import Frame, MassFunction

SUBSETS = [frozenset(subset) for size in (1, 2, 3, 4) for subset in combinations("abcd", size)]
FIRST = MassFunction({"L": 0.3, "R": 0.6, ("L", "R"): 0.1}, ["L", "R"])
SECOND = MassFunction({"L": 0.4, "R": 0.5}, ["L", "R"])

mass_functions = st.dictionaries(st.sampled_from(SUBSETS), st.integers(1, 20), min_size=1, max_size=4).map(
    lambda sizes: MassFunction({subset: size / sum(sizes.values()) for subset, size in sizes.items()}, "abcd")
)


def summary(mass):
    return [mass.conflict, mass.total_conflict * 1.0, *(mass[subset] for subset in SUBSETS)]


def test_the_worked_example():
    both = FIRST & SECOND
    assert both.conflict == pytest.approx(0.39)
    assert [both["L"], both["R"], both["L or R"]] == pytest.approx([19 / 61, 41 / 61, 1 / 61])
    assert (both.belief("L"), both.plausibility("L")) == pytest.approx((19 / 61, 20 / 61))
    assert both.pignistic()["L"] == pytest.approx(39 / 122)


def test_the_worked_example_with_discounting():
    both = FIRST.discount(0.9) & SECOND.discount(0.5)
    assert both.conflict == pytest.approx(0.1755)
    assert [both["L"], both["R"], both["don't know"]] == pytest.approx([481 / 1649, 959 / 1649, 209 / 1649])


@given(mass_functions, mass_functions, mass_functions)
def test_the_rule_commutes_and_associates(a, b, c):
    assert summary(a & b) == pytest.approx(summary(b & a))
    assert summary((a & b) & c) == pytest.approx(summary(a & (b & c)))


@given(mass_functions, mass_functions)
def test_ignorance_is_the_identity(a, b):
    assert summary(a & MassFunction({}, "abcd")) == pytest.approx(summary(a))
    assert summary(a & b.discount(0)) == pytest.approx(summary(a))


@given(mass_functions, st.sampled_from(SUBSETS))
def test_pignistic_probability_lies_between_belief_and_plausibility(mass, subset):
    assert (
        mass.belief(subset) - 1e-12
        <= mass.pignistic()[list(subset)].sum()
        <= mass.plausibility(subset) + 1e-12
    )
    assert mass.plausibility(subset) == pytest.approx(1 - mass.belief(set("abcd") - subset))


def test_masses_on_single_classes_multiply():
    both = MassFunction({"a": 0.2, "b": 0.8}, "ab") & MassFunction({"a": 0.7, "b": 0.3}, "ab")
    assert both["a"] == pytest.approx(0.14 / 0.38)


def test_total_conflict_knows_nothing():
    both = MassFunction({"a": 1}, "abc") & MassFunction({"b or c": 1}, "abc")
    assert both.total_conflict and both.conflict == 1 and "total conflict" in repr(both)
    assert (both.belief("a"), both.plausibility("a"), both.verdict("a")) == (0, 1, "abstain")


def test_a_long_chain_can_still_be_outweighed():
    for_a, for_b = MassFunction({"a": 0.9}, "ab"), MassFunction({"b": 0.9}, "ab")
    assert for_a.combine(*[for_a] * 999, *[for_b] * 1001)["b"] == pytest.approx(10 / 11)


def test_verdicts():
    mass = MassFunction({"a": 0.6, "b": 0.1}, "ab")
    assert [mass.verdict("a", cut) for cut in (0.6, 0.7, 0.9, 0.95)] == [
        "accept",
        "abstain",
        "abstain",
        "reject",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Cat OR dog", {"cat", "dog"}),
        ("either cat, dog, or 3", {"cat", "dog", 3}),
        (["cat", 3], {"cat", 3}),
        ("Don’t know", {"cat", "dog", 3, "star or artifact"}),
        ("star or artifact", {"star or artifact"}),
    ],
)
def test_answers_name_subsets(name, expected):
    assert Frame(["cat", "dog", 3, "star or artifact"]).subset(name) == expected


@pytest.mark.parametrize(
    ("masses", "message"),
    [
        ({"a": 0.7, "b": 0.7}, "at most 1"),
        ({"a": -0.1}, "negative"),
        ({(): 0.1}, "empty"),
        ({"z": 1}, "no subset"),
    ],
)
def test_bad_masses_are_refused(masses, message):
    with pytest.raises(InputError, match=message):
        MassFunction(masses, "ab")


def test_frames_must_agree():
    with pytest.raises(InputError, match="frames differ"):
        FIRST & MassFunction({}, "ab")
