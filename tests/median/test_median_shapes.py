import itertools

import numpy as np
import pytest
from matplotlib.path import Path
from scipy import ndimage
from sklearn.metrics import normalized_mutual_info_score

from ibcc import InputError
from ibcc.median import contour_median, nmi, outline_median, segmentation_median
from ibcc.median.shapes.segmentations import Walker

PATHS = np.array(list(itertools.product(range(5), repeat=5)))


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("max_step", [0, 1, 2])
def test_contours_match_enumeration(closed, max_step):
    random = np.random.default_rng(max_step)
    steps = np.abs(np.diff(np.c_[PATHS, PATHS[:, 0]] if closed else PATHS)).max(axis=1)
    allowed = PATHS[steps <= max_step]
    for case in range(60):
        contours = random.uniform(0, 4, (random.integers(1, 5), 5)).round(case % 2)
        weights = random.integers(1, 4, len(contours))
        found = contour_median(contours, weights, closed=closed, max_step=max_step)
        assert (allowed == found.value).all(axis=1).any()
        assert found.cost == pytest.approx((np.abs(allowed[:, None] - contours).sum(axis=2) @ weights).min())


def ring(radius, centre=(50, 40), n=60):
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def test_the_median_of_circles_is_the_middle_one_however_they_are_drawn():
    found = outline_median([ring(9)[::-1], np.roll(ring(10), 7, axis=0), ring(300)])
    assert np.linalg.norm(found.value - (50, 40), axis=1) == pytest.approx(10, abs=0.05)


def test_a_shape_is_seen_from_its_kernel_where_its_centroid_fails():
    corner = np.array([(0, 0), (10, 0), (10, 2), (2, 2), (2, 10), (0, 10)])
    grid = np.mgrid[-1:11:0.1, -1:11:0.1].reshape(2, -1).T + 0.05
    ours, theirs = (
        Path(shape).contains_points(grid) for shape in (outline_median([corner] * 2).value, corner)
    )
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.97


@pytest.mark.parametrize(
    "odd",
    [np.r_[ring(10)[5:-5], ring(7)[5:-5][::-1]], ring(3, (90, 90)), [(0, 0), (1, 1)]],
    ids=["C", "elsewhere", "line"],
)
def test_shapes_without_a_polar_form_are_refused(odd):
    with pytest.raises(InputError, match=r"Polygon 3 of 3.*star-shaped"):
        outline_median([ring(10), ring(11), odd])


def test_nmi():
    assert nmi([0, 0, 1, 1, 2, 2], [0, 0, 0, 1, 1, 1]) == pytest.approx(0.529541, abs=1e-6)
    assert (nmi([1, 1], [2, 2]), nmi([1, 1], [1, 2])) == (1, 0)
    a, b = np.random.default_rng(0).integers(5, size=(2, 200))
    assert nmi(a, b) == pytest.approx(normalized_mutual_info_score(a, b, average_method="geometric"))


def test_a_walk_on_a_uniform_path_is_linear():
    walker = Walker(np.array([0, -1, -1, -1, 1]), np.arange(4), np.arange(1, 5), np.ones(4))
    chances = walker.probabilities(np.arange(2), np.arange(2))
    assert chances == pytest.approx(np.array([[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]]))


@pytest.mark.parametrize("seed", range(5))
def test_the_walker_matches_powers_of_the_transition_matrix(seed):
    random, pixels = np.random.default_rng(seed), np.arange(20).reshape(4, 5)
    first, second = (
        np.r_[pixels[:, :-1].ravel(), pixels[:-1].ravel()],
        np.r_[pixels[:, 1:].ravel(), pixels[1:].ravel()],
    )
    weight, seeded, seeds = (
        random.uniform(0.05, 1, len(first)),
        random.choice(20, 3, replace=False),
        np.full(20, -1),
    )
    seeds[seeded] = range(3)
    step = np.zeros((20, 20))
    step[first, second] = step[second, first] = weight
    step[seeded] = np.eye(20)[seeded]
    ends = np.linalg.matrix_power(step / step.sum(axis=1, keepdims=True), 2**14)[np.ix_(seeds < 0, seeded)]
    walker = Walker(seeds, first, second, weight)
    assert walker.probabilities(np.arange(3), np.arange(3)) == pytest.approx(ends)
    assert (walker.likeliest(np.arange(3)) == ends.argmax(axis=1)).all()


def warped_copies(seed):
    random, (y, x) = np.random.default_rng(seed), np.mgrid[:48, :48]
    truth = np.where((x - 24) ** 2 + (y - 24) ** 2 < 144, 2, x > 20)
    copies = []
    for number in range(9):
        shift = ndimage.gaussian_filter(random.normal(size=(2, 48, 48)), (0, 4, 4)) * 25
        copy = ndimage.map_coordinates(truth, np.array([y, x]) + shift, order=0, mode="nearest")
        copies.append(random.permutation(6)[copy + 3 * ((copy == number) & (y > 24))])
    return truth, copies


@pytest.mark.parametrize("seed", range(5))
def test_planted_regions_are_recovered_better_than_by_any_input(seed):
    truth, copies = warped_copies(seed)
    found = segmentation_median(copies)
    assert len(np.unique(found.value)) == 3
    assert nmi(found.value, truth) > max(nmi(copy, truth) for copy in copies)
    assert found.distances == pytest.approx([1 - nmi(found.value, copy) for copy in copies])
    given = [segmentation_median(copies, n_regions=count) for count in range(1, 7)]
    assert [len(np.unique(one.value)) for one in given] == [1, 2, 3, 4, 5, 6]
    assert found.cost == pytest.approx(min(one.cost for one in given))


def test_masks_keep_their_values_and_their_smallest_objects():
    mask = np.zeros((12, 12), np.uint8)
    mask[0:5, 0:6], mask[9, 9] = 255, 7
    for inputs in ([mask], [mask, mask, mask], [mask * 0]):
        assert (segmentation_median(inputs).value == inputs[0]).all()
    assert not segmentation_median([mask * 0, mask * 0, mask]).value.any()


def test_without_seeds_the_central_input_is_used():
    with pytest.warns(UserWarning, match="most central"):
        found = segmentation_median([[[0, 1], [0, 1]], [[0, 0], [1, 1]], [[5, 5], [6, 6]]])
    assert nmi(found.value, [[0, 0], [1, 1]]) == 1


def test_mismatched_sizes_are_named():
    with pytest.raises(InputError, match=r"\(2, 2\).*number 2 has \(2, 3\)"):
        segmentation_median([np.zeros((2, 2)), np.zeros((2, 3))])
    with pytest.raises(InputError, match="one size"):
        contour_median([[1, 2], [1, 2, 3]])


def test_bsds_combination_beats_the_average_person(data_dir):
    for path in sorted((data_dir / "structured" / "bsds500").glob("*.npz"))[::3]:
        people, gain = np.load(path)["segmentations"], 0
        for held_out, target in enumerate(people):
            rest = np.delete(people, held_out, axis=0)
            gain += nmi(segmentation_median(rest).value, target) - np.mean([nmi(one, target) for one in rest])
        assert gain > 0, path.name
