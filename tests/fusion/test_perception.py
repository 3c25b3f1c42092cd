import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, rankdata

from ibcc.datasets import perception_trials
from ibcc.errors import InputError
from ibcc.fusion.cfa.diversity import diversity_rank_score
from ibcc.fusion.perception import fuse_trials, mean_point, trial_spaces, visual_space

TRIALS = perception_trials()
POINTS, RADII = np.array([[126, 243], [114, 287]]), np.array([12, 6])


def test_the_means_of_trial_1():
    means = [mean_point(POINTS, RADII, order) for order in (0, 1, 2, 5000, np.inf)]
    np.testing.assert_allclose(
        means, [(120, 265), (118, 272.333), (116.4, 278.2), *[(114, 287)] * 2], atol=1e-3
    )


@pytest.mark.parametrize(("order", "wins", "error"), [(0, 7, 41.796), (1, 8, 40.673), (2, 8, 40.807)])
def test_the_means_against_the_better_observer(order, wins, error):
    fused = fuse_trials(TRIALS, order)
    assert (fused["mean_error"] <= fused[["P_error", "Q_error"]].min(axis=1)).sum() == wins
    assert fused[["mean_error", "P_error", "Q_error"]].mean().tolist() == pytest.approx(
        [error, 50.231, 46.493], abs=1e-3
    )


@pytest.mark.parametrize(
    ("sigma", "extension", "expected"),
    [
        (0.5, 0.3, [0.183653, 0.172255, 0.161415]),
        (1, 0.3, [0.212753, 0.175537, 0.181278]),
        (1, 0.7, [0.238052, 0.217684, 0.200395]),
    ],
)
def test_the_diversity_of_trial_1(sigma, extension, expected):
    found = [
        visual_space(POINTS, RADII, order, sigma=sigma, extension=extension).diversity() for order in range(3)
    ]
    assert found == pytest.approx(expected, abs=1e-6)


def test_the_m0_order_of_table_4_with_sigma_equal_to_the_radius():
    spaces = trial_spaces(TRIALS, 0, sigma=1, extension=0.3)
    table = diversity_rank_score(pairs={trial: space.scores for trial, space in spaces.items()})
    assert table.index.tolist() == [1, 8, 3, 4, 6, 2, 13, 11, 10, 14, 12, 7, 5, 15, 9, 16]
    assert table["diversity"].iloc[-2:].tolist() == [0, 0]


def test_scores_and_ranks_equal_a_plain_construction():
    space = visual_space(POINTS, RADII, 2)
    centre, line = np.array([116.4, 278.2]), (POINTS[1] - POINTS[0]) / np.linalg.norm(POINTS[1] - POINTS[0])
    edges = np.linspace(-1, 1, 64) * 1.3 * np.linalg.norm(POINTS[0] - centre)
    cells = centre + np.outer((edges[1:] + edges[:-1]) / 2, line)
    distance = np.linalg.norm(cells[:, None] - POINTS, axis=2)
    density = norm.pdf(distance, scale=RADII / 2)
    combined = ((density - density.min(axis=0)) / np.ptp(density, axis=0)).mean(axis=1)
    np.testing.assert_allclose(space.cells, cells)
    np.testing.assert_allclose(space.score_combination, combined, atol=1e-7)
    np.testing.assert_allclose(space.score_point, cells[combined.argmax()])
    np.testing.assert_allclose(space.rank_combination, rankdata(distance, axis=0).mean(axis=1))


def test_the_tie_rule():
    # Far apart and equally sure, so each observer's own cell ties under both combinations.
    spaces = {ties: visual_space([0, 1000], [1, 1], ties=ties) for ties in ("centre", "first", "mean")}
    assert [space.score_point[0] for space in spaces.values()] == pytest.approx([0, 0, 500], abs=11)
    assert [space.rank_point[0] for space in spaces.values()] == pytest.approx([0, 0, 500], abs=11)
    assert visual_space([1000, 0], [1, 1]).score_point[0] == pytest.approx(1000, abs=11)


@given(st.integers(0, 999), st.integers(2, 5), st.floats(0, 6))
def test_results_move_with_the_points(seed, n_observers, angle):
    rng = np.random.default_rng(seed)
    points, radii = rng.normal(0, 10, (n_observers, 2)), rng.uniform(5, 20, n_observers)
    turn = 3 * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    space, moved = (
        visual_space(p, r, 1, intervals=15) for p, r in [(points, radii), (points @ turn + 7, 3 * radii)]
    )
    np.testing.assert_allclose(space.score_point @ turn + 7, moved.score_point, atol=1e-6)
    np.testing.assert_allclose(space.rank_point @ turn + 7, moved.rank_point, atol=1e-6)
    assert space.diversity() == pytest.approx(moved.diversity(), abs=1e-7)


def test_observers_who_agree_outscore_a_stray_one():
    space = visual_space([[0, 0], [4, 0], [2, 3], [80, 60]], [10] * 4)
    assert len(space.axes) == 2 and np.linalg.norm(space.centre - [2, 1]) > 20
    assert np.linalg.norm(space.score_point - [2, 1]) < 3 < np.linalg.norm(space.rank_point - [2, 1]) < 20


@pytest.mark.parametrize("other", [[3, 4], [np.nan, 9]])
def test_one_point_is_its_own_result(other):
    space = visual_space([[3, 4], other], [1, 2], 1)
    np.testing.assert_allclose([space.score_point, space.rank_point], [[3, 4]] * 2)
    assert space.diversity() == 0


def test_trials_may_have_more_observers_with_gaps():
    three = TRIALS.iloc[:2].assign(R_x=[np.nan, 80], R_y=[np.nan, 340], R_radius=5)
    fused = fuse_trials(three.reset_index())
    assert fused.loc[1].drop("R_error").equals(fuse_trials(TRIALS).loc[1])
    assert fused.loc[2, "mean_y"] == pytest.approx((362 + 358 + 340) / 3)


@pytest.mark.parametrize(
    ("trials", "settings", "message"),
    [
        (TRIALS.assign(P_radius=0), {}, "Trial 1: .*above 0"),
        (TRIALS.drop(columns="Q_y"), {}, "'Q_y'"),
        (TRIALS[["actual_x"]], {}, "NAME_radius"),
        (TRIALS, {"order": -1}, "order"),
        (TRIALS, {"intervals": 10**9}, "limit"),
    ],
)
def test_bad_trials_are_explained(trials, settings, message):
    with pytest.raises(InputError, match=message):
        fuse_trials(trials, **settings)
