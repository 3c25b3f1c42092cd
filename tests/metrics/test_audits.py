"""The design of an audit and its intervals, on bare arrays."""

import numpy as np
import pytest

from ibcc.metrics.audits import audit_chances, audit_priority, audited_count, draw_audit, expected_width

RNG = np.random.default_rng(0)
YES = RNG.beta(0.1, 0.9, 2000)
PROBA = np.column_stack([1 - YES, YES])
CHANCES = audit_chances(audit_priority(PROBA), 100)


def checked(truth, drawn):
    return np.where(np.isin(np.arange(len(truth)), drawn), truth, np.nan)


def test_chances_are_proportional_until_they_reach_one():
    np.testing.assert_allclose(audit_chances(np.array([100.0, 1, 3, 0]), 2), [1, 0.25, 0.75, 0])
    assert audit_chances(np.array([1.0, 0, 2]), 5).tolist() == [1, 0, 1]


def test_items_are_drawn_as_often_as_their_chances_say():
    proba = PROBA[:60]
    chances = audit_chances(audit_priority(proba), 20)
    draws = [draw_audit(proba, chances, seed) for seed in range(2000)]
    assert {len(drawn) for drawn in draws} == {20}
    np.testing.assert_allclose(np.bincount(np.concatenate(draws)) / 2000, chances, atol=0.04)


@pytest.mark.parametrize(
    "real_chance",
    [YES, YES**3, np.maximum(YES, 0.04), 1 - YES, np.full(2000, 0.3)],
    ids=["right", "too eager", "blind to some", "backwards", "useless"],
)
def test_the_interval_holds_even_if_the_model_is_wrong(real_chance):
    truth = np.random.default_rng(1).random(2000) < real_chance
    counts = [
        audited_count(YES, checked(truth, draw_audit(PROBA, CHANCES, seed)), CHANCES) for seed in range(200)
    ]
    assert np.mean([low <= truth.sum() <= high for _, low, high in counts]) >= 0.9
    assert all(low <= value <= high for value, low, high in counts)


def test_the_forecast_is_near_the_real_width():
    truth = np.random.default_rng(1).random(2000) < YES
    counts = [
        audited_count(YES, checked(truth, draw_audit(PROBA, CHANCES, seed)), CHANCES) for seed in range(30)
    ]
    forecast = expected_width(YES, np.full(2000, np.nan), CHANCES, CHANCES)
    assert forecast == pytest.approx(np.mean([high - low for _, low, high in counts]), rel=0.15)


def test_only_sampled_checks_give_an_interval_and_a_full_check_is_exact():
    truth = (YES > 0.5).astype(float)
    assert np.isnan(audited_count(YES, checked(truth, range(100)), np.zeros(2000)).low)
    assert audited_count(YES, truth, CHANCES) == (truth.sum(),) * 3
