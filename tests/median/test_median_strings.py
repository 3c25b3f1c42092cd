import itertools

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from ibcc import InputError
from ibcc.median import EditCosts, edit_distance, string_median
from ibcc.median.text import strings


def random_case(seed, longest, alphabet):
    random = np.random.default_rng(seed)
    texts = [
        "".join(random.choice(list(alphabet), random.integers(longest + 1))) for _ in range(3 + seed % 2)
    ]
    weights = random.uniform(0.3, 2, len(texts))
    insertion, deletion, substitution = map(int, random.integers(1, 4, 3)) if seed % 3 else (1, 1, 1)

    def cost(candidate):
        prices = (insertion, deletion, substitution)
        return weights @ [Levenshtein.distance(candidate, text, weights=prices) for text in texts]

    return texts, weights, EditCosts(substitution, insertion, deletion), cost


@pytest.mark.parametrize("seed", range(40))
def test_the_exact_median_matches_enumeration(seed):
    texts, weights, costs, cost = random_case(seed, 4, "ab")
    found = string_median(texts, weights, costs=costs)
    best = min(cost("".join(word)) for length in range(9) for word in itertools.product("ab", repeat=length))
    assert found.exact
    assert found.cost == pytest.approx(best) == cost(found.value)


@pytest.mark.parametrize("seed", range(30))
def test_refinement_ends_where_no_single_edit_helps(seed, monkeypatch):
    texts, weights, costs, cost = random_case(seed, 14, "abc")
    best = string_median(texts, weights, costs=costs).cost
    monkeypatch.setattr(strings, "EXACT_WORK", 0)
    found = string_median(texts, weights, costs=costs)
    text = found.value
    edited = [
        text[:at] + new + text[at + old :]
        for at in range(len(text) + 1)
        for new in ("", *"abc")
        for old in (0, 1)
    ]
    assert not found.exact
    assert found.cost == pytest.approx(cost(text)) == min(map(cost, edited))
    assert (found.lower_bound or 0) - 1e-7 <= best <= found.cost + 1e-9 <= min(map(cost, texts)) + 2e-9


def test_worked_examples():
    assert edit_distance("INDUSTRY", "INTEREST") == 6
    found = string_median(["xbc", "axc", "abx"])
    assert (found.value, found.cost, found.lower_bound) == ("abc", 3, 3)
    assert found.agreement == pytest.approx([2 / 3] * 3)


def test_words_in_any_script():
    found = string_median(["the cat sat down", "a cat sat up", "the dog sat up"], unit="word")
    assert found.value == "the cat sat up"
    assert dict(zip(found.parts, found.agreement * 3, strict=True)) == pytest.approx(
        {"the": 2, "cat": 2, "sat": 3, "up": 2}
    )
    assert string_median(["今夫天气好", "今天天汽好", "今天天气妤"], unit="word").value == "今天天气好"
    assert edit_distance("caf\u00e9", "cafe\u0301") == 0
    assert string_median([[1, 2, 9], [1, 9, 3], [9, 2, 3]]).value == [1, 2, 3]


def test_costs_may_depend_on_the_symbols():
    costs = EditCosts(substitution=lambda ours, theirs: 0.1 if (ours, theirs) == ("s", "f") else 1)
    assert string_median(["fong", "fong", "song"], costs=costs).value == "song"


def test_edges():
    assert string_median([""]).value == string_median(["", "", "abc"]).value == ""
    assert string_median(["one  answer"], unit="word").value == "one  answer"
    with pytest.raises(InputError, match="limit is 5,000"):
        string_median(["a" * 5001, "b"])
    with pytest.raises(InputError, match="missing"):
        string_median(["a", None])
