"""The loops that group drawn marks into candidate objects, and weigh the candidates.

Marks are sorted by scene (one frame of one image) and within it by view (what one worker drew there). A mark's
`place` is its centre and up to two numbers for its extent. Even columns run across the image and odd ones down it.
"""

import numpy as np

from ibcc.kernels.compile import inlined, kernel, tight_kernel

# The degrees of freedom of a mark's error, which is Student's t because hands slip. It is even, for whole powers.
TAILS = 4
N_NEIGHBOURS = 3
# A group of one mark may be no object at all, so it draws others less than its size would say.
_DISCOUNT = 0.5
UNGROUPED = -1

# The columns of a group's sums: its marks, their precision on each axis, and their weighted places.
_COUNT, _PRECISION, _PLACE = 0, 1, 3
_END = -1
# A term this far below the largest, in logs, is not worth its exponential.
_NEGLIGIBLE = 14


@kernel
def own_neighbours(view_start: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The squared distance from each mark to the third nearest of its view, whose marks are sorted by x."""
    found, nearest = np.empty(len(place)), np.empty(N_NEIGHBOURS)
    for view in range(len(view_start) - 1):
        first, stop = view_start[view], view_start[view + 1]
        for mark in range(first, stop):
            nearest[:] = np.inf
            for step in (-1, 1):
                other = mark + step
                while first <= other < stop and (place[other, 0] - place[mark, 0]) ** 2 < nearest[-1]:
                    square = (place[other, 0] - place[mark, 0]) ** 2 + (place[other, 1] - place[mark, 1]) ** 2
                    for rank in range(N_NEIGHBOURS):
                        if square < nearest[rank]:
                            square, nearest[rank] = nearest[rank], square
                    other += step
            found[mark] = nearest[-1]
    return found


@inlined
def _add(sums: np.ndarray, place: np.ndarray, variance: np.ndarray, weight: float) -> None:
    """Add a mark to its group's sums or, with the weight negated, take it out."""
    sums[_COUNT] += 1 if weight > 0 else -1
    for axis in range(2):
        sums[_PRECISION + axis] += weight / variance[axis]
    for column in range(len(place)):
        sums[_PLACE + column] += weight / variance[column % 2] * place[column]


@inlined
def _bucket(column: int, row: int, n_buckets: int) -> int:
    return (column * 73856093 + row * 19349663) & (n_buckets - 1)


@inlined
def _file(group: int, sums: np.ndarray, grid: tuple[float, np.ndarray, np.ndarray]) -> None:
    """Put a group in the hashed grid, each of whose buckets is a linked list."""
    cell, head, following = grid
    x, y = sums[_PLACE] / sums[_PRECISION], sums[_PLACE + 1] / sums[_PRECISION + 1]
    bucket = _bucket(int(np.floor(x / cell)), int(np.floor(y / cell)), len(head))
    following[group], head[bucket] = head[bucket], group


@inlined
def _affinity(sums: np.ndarray, place: np.ndarray, variance: np.ndarray, n_saw: int) -> tuple[float, float]:
    """How strongly a group draws a mark, and the weight that the mark would have in it.

    The first is the odds that one more worker marks the group, as in the Indian buffet process, times the
    density of the mark about the group's centre, as a share of the most that it could be.
    """
    square, sharpness = 0.0, 1.0
    for column in range(len(place)):
        blur = 1 / sums[_PRECISION + column % 2]
        precision = 1 / (variance[column % 2] + blur)
        square += (place[column] - sums[_PLACE + column] * blur) ** 2 * precision
        sharpness *= variance[column % 2] * precision
    nearness = TAILS / (TAILS + square)
    density = np.sqrt(sharpness) * nearness ** (TAILS // 2 + 1) * (nearness if len(place) > 2 else 1)
    odds = (sums[_COUNT] - _DISCOUNT) / (n_saw - sums[_COUNT])
    return odds * density, nearness * (TAILS + len(place)) / TAILS


@inlined
def _best_group(
    place: np.ndarray,
    variance: np.ndarray,
    lead: float,
    reach: float,
    n_saw: int,
    sums: np.ndarray,
    claim: np.ndarray,
    grid: tuple[float, np.ndarray, np.ndarray],
) -> tuple[int, float, float]:
    """The group that a mark would best join, of those on which it has the best claim; its odds; and its weight."""
    cell, head, following = grid
    left, right = int(np.floor((place[0] - reach) / cell)), int(np.floor((place[0] + reach) / cell))
    top, bottom = int(np.floor((place[1] - reach) / cell)), int(np.floor((place[1] + reach) / cell))
    if (right - left + 1.0) * (bottom - top + 1.0) > len(head):
        # One row of as many cells as there are buckets visits each of them once.
        left, right, bottom = 0, len(head) - 1, top
    best, best_odds, best_weight = UNGROUPED, 1.0, 1.0
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            group = head[_bucket(column, row, len(head))]
            while group != _END:
                if sums[group, _COUNT] > 0:
                    pull, weight = _affinity(sums[group], place, variance, n_saw)
                    if lead * pull > max(best_odds, claim[group]):
                        best, best_odds, best_weight = group, lead * pull, weight
                group = following[group]
    return best, best_odds, best_weight


@tight_kernel
def _rematch(
    view_start: np.ndarray,
    n_saw: int,
    marks: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    group: np.ndarray,
    weight: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray, np.ndarray],
    grid: tuple[float, np.ndarray, np.ndarray],
) -> None:
    """One sweep over the views of one scene."""
    (place, variance, lead, reach), (sums, claim, claimant) = marks, groups
    first, stop = view_start[0], view_start[-1]
    # The groups that exist take the first half of the slots, and those that marks will found the second.
    n_marks = stop - first
    for mark in range(first, stop):
        if group[mark] != UNGROUPED:
            _add(sums[group[mark] - first], place[mark], variance[mark], weight[mark])
    for slot in range(n_marks):
        if sums[slot, _COUNT] > 0:
            _file(slot, sums[slot], grid)

    for view in range(len(view_start) - 1):
        for mark in range(view_start[view], view_start[view + 1]):
            if group[mark] != UNGROUPED:
                _add(sums[group[mark] - first], place[mark], variance[mark], -weight[mark])
        # Stable matching: a mark that a stronger claim displaces looks again.
        for mark in range(view_start[view], view_start[view + 1]):
            while mark != UNGROUPED:
                slot, odds, weight[mark] = _best_group(
                    place[mark], variance[mark], lead[mark], reach[mark], n_saw, sums, claim, grid
                )
                if slot == UNGROUPED:
                    slot = n_marks + mark - first
                group[mark], claim[slot] = first + slot, odds
                mark, claimant[slot] = claimant[slot], mark
        for mark in range(view_start[view], view_start[view + 1]):
            slot = group[mark] - first
            claim[slot], claimant[slot] = 0.0, UNGROUPED
            _add(sums[slot], place[mark], variance[mark], weight[mark])
            if slot == n_marks + mark - first:
                _file(slot, sums[slot], grid)

    founder = claimant
    for mark in range(first, stop):
        slot = group[mark] - first
        if founder[slot] == UNGROUPED:
            founder[slot] = mark
        group[mark] = founder[slot]


@kernel
def regroup(
    scene_start: np.ndarray,
    view_start: np.ndarray,
    n_saw: np.ndarray,
    marks: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    group: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Take each view's marks out of their groups and match them anew, one to a group, updating in place.

    `scene_start` (scenes + 1) counts views, and `view_start` marks. Of `marks` are given the place; the variance
    (marks, 2); the lead, which is the odds of belonging to a group on which the mark lies exactly, against being
    alone; and the reach, beyond which it would join none. A `group` is known by its first mark. `weight` is what
    a mark counts for in its group's centre, which is less the further out it lies.
    """
    place, reach = marks[0], marks[3]
    for scene in range(len(scene_start) - 1):
        views = view_start[scene_start[scene] : scene_start[scene + 1] + 1]
        n_slots, n_buckets, fineness = 2 * (views[-1] - views[0]), 1, 0.0
        while 2 * n_buckets < n_slots:
            n_buckets *= 2
        for mark in range(views[0], views[-1]):
            fineness += 1 / reach[mark]
        groups = np.zeros((n_slots, _PLACE + place.shape[1])), np.zeros(n_slots), np.full(n_slots, UNGROUPED)
        grid = 2 * n_slots / fineness, np.full(n_buckets, _END), np.full(n_slots, _END)
        _rematch(views, n_saw[scene], marks, group, weight, groups, grid)


@inlined
def _add_to(sums: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at] += values[at]


@tight_kernel
def weigh_candidates(
    start: np.ndarray,
    item: np.ndarray,
    worker: np.ndarray,
    log_chance: np.ndarray,
    log_stray_rate: np.ndarray,
    log_odds: np.ndarray,
    log_unmarked: np.ndarray,
    is_real: np.ndarray,
    probability: np.ndarray,
    by_item: np.ndarray,
    aimed: np.ndarray,
    share: np.ndarray,
) -> None:
    """Weigh each candidate as a place at each level of salience, or as stray marks that met by chance.

    Candidate c, on `item[c]`, has the marks `start[c]:start[c + 1]`, and stray marks would lie so close with
    `log_chance[c]`. `log_odds` (workers, levels) is that of marking a place, and `log_unmarked` (items, levels)
    is the log of the expected number of places that no one marks.

    Fills `probability`, given the chance that a place of each level `is_real`. Adds the expected places to
    `by_item` (items, levels), and their marks to `aimed` (workers, levels). `share` (levels) is scratch.
    """
    for candidate in range(len(start) - 1):
        log_stray = log_chance[candidate]
        share[:] = 0.0
        _add_to(share, log_unmarked[item[candidate]])
        for mark in range(start[candidate], start[candidate + 1]):
            log_stray += log_stray_rate[worker[mark]]
            _add_to(share, log_odds[worker[mark]])
        top = log_stray
        for level in range(len(share)):
            top = max(top, share[level])
        total, real = np.exp(log_stray - top), 0.0
        for level in range(len(share)):
            share[level] = np.exp(share[level] - top) if share[level] > top - _NEGLIGIBLE else 0.0
            total, real = total + share[level], real + share[level] * is_real[level]
        probability[candidate] = real / total
        for level in range(len(share)):
            share[level] /= total
        _add_to(by_item[item[candidate]], share)
        for mark in range(start[candidate], start[candidate + 1]):
            _add_to(aimed[worker[mark]], share)


@kernel
def count_intervals(
    start: np.ndarray, probability: np.ndarray, unseen: np.ndarray, count: np.ndarray, tail: float
) -> np.ndarray:
    """(items, 3): the ends of an interval for the number of objects, and the chance that it is `count`.

    The number is a sum of a coin for each of the item's candidates and a Poisson number, with mean `unseen`.
    """
    found = np.zeros((len(count), 3))
    for item in range(len(count)):
        n_candidates = start[item + 1] - start[item]
        # Many coins that seldom land heads stand in for the Poisson number.
        n_small_coins = 1 + int(min(50 * unseen[item], 500 + 5 * unseen[item]))
        mass = np.zeros(n_candidates + n_small_coins + 1)
        mass[0], low, high = 1.0, 0, 0
        for coin in range(n_candidates + n_small_coins):
            heads = probability[start[item] + coin] if coin < n_candidates else unseen[item] / n_small_coins
            high += 1
            mass[high] = 0.0
            for number in range(high, low, -1):
                mass[number] += heads * (mass[number - 1] - mass[number])
            mass[low] *= 1 - heads
            # Dropping the far tails keeps an image of thousands of objects quick.
            while mass[low] < 1e-12:
                low += 1
            while mass[high] < 1e-12:
                high -= 1
        found[item, 2] = mass[count[item]] if low <= count[item] <= high else 0.0
        below, above = mass[low], mass[high]
        while below < tail:
            low += 1
            below += mass[low]
        while above < tail:
            high -= 1
            above += mass[high]
        found[item, 0], found[item, 1] = min(low, count[item]), max(high, count[item])
    return found
