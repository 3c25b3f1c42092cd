"""The chance of each set of species on a subject, and the tallies from which `models.survey` learns.

Only species that someone ticked on a subject are its candidates. All the others together are one more
species, the last, which no one names. So the work grows with the ticks, and not with the list of species.
"""

import math
from typing import NamedTuple

import numpy as np

from ibcc.kernels.compile import inlined, kernel, tight_kernel

# What a worker makes of an animal; of an empty subject; and whether they then add a species that is not there.
RIGHT, MISSED, LOOK_ALIKE, GUESS, QUIET, FALSE_ALARM, STOP, EXTRA = range(8)
N_OUTCOMES = 8

# A set that is this many e-folds less likely than the best is dropped.
_NEGLIGIBLE = 10.0
# Tallies leave out sets that are less likely than this.
_LEAST_TALLIED = 1e-3
# Besides the best set's own species, so many candidates are tried in pairs. All are tried singly.
_PAIRED = 5


class Classifications(NamedTuple):
    """Classifications in order of subject, and each subject's candidates, the most ticked first."""

    start: np.ndarray
    """(subjects + 1,): where each subject's classifications start."""
    worker: np.ndarray
    answer: np.ndarray
    version: np.ndarray
    answer_start: np.ndarray
    """(answers + 1,): where each distinct answer's species start in `answer_species`."""
    answer_species: np.ndarray
    candidate_start: np.ndarray
    candidate: np.ndarray
    votes: np.ndarray
    is_offered: np.ndarray
    """(versions, species + 1)"""


class SurveyRates(NamedTuple):
    """The parameters. An outcome's weight is the product of a worker's, a species' and a situation's factors."""

    worker: np.ndarray
    """(workers, outcomes)"""
    species: np.ndarray
    """(species + 1, outcomes)"""
    situation: np.ndarray
    """(2 x levels, outcomes): at each level of difficulty, with at most one species and with more."""
    confusion: np.ndarray
    """(species + 1, species + 1): which look-alike is named for each species."""
    guesses: np.ndarray
    """(species + 1,): which species a guess names."""
    favourite: np.ndarray
    """(workers,): the species that each ticks most."""
    habit: np.ndarray
    """(workers,): the share of their guesses that go straight to their favourite."""
    share: np.ndarray
    """(species + 1,): a set's prior is its size's weight times the product of its species' shares."""
    log_size: np.ndarray
    log_level: np.ndarray


class Tally(NamedTuple):
    """Expected counts. The first three have the shapes of their `SurveyRates`, twice: as seen, then as predicted."""

    worker: np.ndarray
    species: np.ndarray
    situation: np.ndarray
    confusion: np.ndarray
    guesses: np.ndarray
    favourite: np.ndarray
    """(workers,): guesses that named the favourite."""
    share: np.ndarray
    size: np.ndarray
    level: np.ndarray


class SurveyBeliefs(NamedTuple):
    """By candidate, and then by subject."""

    probability: np.ndarray
    found: np.ndarray
    """Whether it is in the subject's result. On the way in, the gold of subjects that are held."""
    chance: np.ndarray
    """That the result is the whole truth."""
    empty: np.ndarray
    unnamed: np.ndarray
    """That it holds a species which no one ticked."""


class _Sets(NamedTuple):
    """The sets of species that are tried for one subject."""

    candidates: np.ndarray
    centre: np.ndarray
    """By candidate, whether it is in the set from which the others are changes."""
    changes: np.ndarray
    """(sets, 2): see `_neighbours`."""
    scores: np.ndarray
    """(sets, levels): log scores, and then chances."""


class _Look(NamedTuple):
    """One classification, weighed against a set of `size` species."""

    worker: int
    version: int
    situation: int
    size: int
    weight: float
    """What to add to the tally. With 0, only the chance is worked out."""


class _Scratch(NamedTuple):
    members: np.ndarray
    """The species of the set being weighed."""
    outcomes: np.ndarray
    """(members, outcomes): their chances for the worker at hand."""
    is_free: np.ndarray
    """By member, whether no tick accounts for it yet."""


@kernel
def infer(
    ticks: Classifications,
    rates: SurveyRates,
    subjects: np.ndarray,
    is_held: np.ndarray,
    teaches: np.ndarray,
    counts: np.ndarray,
    power: float,
    posterior: SurveyBeliefs,
    tally: Tally,
) -> None:
    """Fill in the `posterior` of these subjects, and add them to the `tally`.

    `teaches` weighs what a subject says of the workers, and `counts` what it says of the population. The odds
    are raised to `power`.
    """
    n_species, n_levels = len(rates.share), len(rates.log_level)
    scratch = _Scratch(
        np.empty(n_species, np.int32), np.empty((n_species, N_OUTCOMES)), np.empty(n_species, np.bool_)
    )
    changes, scores = np.empty((0, 2), np.int32), np.empty((0, n_levels))
    for subject in subjects:
        first, last = ticks.candidate_start[subject], ticks.candidate_start[subject + 1]
        most_sets = (last - first + 3) ** 2
        if len(changes) < most_sets:
            changes, scores = np.empty((most_sets, 2), np.int32), np.empty((most_sets, n_levels))
        sets = _Sets(ticks.candidate[first:last], posterior.found[first:last], changes, scores)
        if not is_held[subject]:
            n_workers = ticks.start[subject + 1] - ticks.start[subject]
            for place in range(last - first):
                sets.centre[place] = 2 * ticks.votes[first + place] > n_workers
        n_sets, top = _search(ticks, rates, subject, is_held[subject], sets, scratch, tally)
        _to_chances(scores[:n_sets], top, power)
        _tally_sets(ticks, rates, subject, sets, n_sets, teaches[subject], counts[subject], scratch, tally)
        _conclude(subject, sets, n_sets, posterior.probability[first:last], posterior)


@inlined
def _search(
    ticks: Classifications,
    rates: SurveyRates,
    subject: int,
    is_held: bool,
    sets: _Sets,
    scratch: _Scratch,
    tally: Tally,
) -> tuple[int, float]:
    """Score the empty set and those within two changes of the centre, which moves to any better swap or pair.

    It returns the number of sets around the last centre, and the best log score among them.
    """
    candidates, centre, changes, scores = sets
    n = len(candidates)
    for moves_left in range(n, -1, -1):
        n_sets = _neighbours(centre, is_held, changes)
        top, best = -np.inf, 0
        for at in range(n_sets):
            size = _gather(candidates, centre, changes[at], len(rates.share) - 1, scratch.members)
            prior = _log_prior(rates, candidates, scratch.members[:size])
            scores[at] = -np.inf
            for level in range(len(rates.log_level) - 1, -1, -1):
                own = prior + rates.log_level[level]
                own += _log_chance(
                    ticks, rates, subject, size, level, top - _NEGLIGIBLE - own, scratch, tally
                )
                scores[at, level] = own
                if own > top:
                    top, best = own, at
                if own == -np.inf and at:
                    break  # A rival that fails on a hard subject does worse on an easier one.
        if not moves_left or not 0 <= changes[best, 1] < n:
            break
        centre[changes[best, 0]] ^= True
        centre[changes[best, 1]] ^= True
    return n_sets, top


@inlined
def _to_chances(scores: np.ndarray, top: float, power: float) -> None:
    """Turn (sets, levels) of log scores into chances, with each set's odds raised to `power`."""
    n_sets, n_levels = scores.shape
    total = 0.0
    for at in range(n_sets):
        odds = 0.0
        for level in range(n_levels):
            scores[at, level] = math.exp(scores[at, level] - top)
            odds += scores[at, level]
        if odds:
            scale = odds ** (power - 1)
            for level in range(n_levels):
                scores[at, level] *= scale
            total += odds * scale
    for at in range(n_sets):
        for level in range(n_levels):
            scores[at, level] /= total


@inlined
def _tally_sets(
    ticks: Classifications,
    rates: SurveyRates,
    subject: int,
    sets: _Sets,
    n_sets: int,
    teaches: float,
    counts: float,
    scratch: _Scratch,
    tally: Tally,
) -> None:
    """Tally what happened on a subject under each of its sets, by the chance of that set."""
    candidates, centre, changes, chances = sets
    for at in range(n_sets):
        weight = _chance_of_set(chances, at)
        if not weight:
            continue
        size = _gather(candidates, centre, changes[at], len(rates.share) - 1, scratch.members)
        for level in range(len(rates.log_level)):
            taught = chances[at, level] * teaches
            if taught > _LEAST_TALLIED:
                tally.level[level] += taught
                for row in range(ticks.start[subject], ticks.start[subject + 1]):
                    _chance(ticks, rates, row, size, level, scratch, tally, taught)
        tally.size[size] += weight * counts
        for place in range(len(candidates)):
            if _is_member(centre, changes[at], place):
                tally.share[candidates[place]] += weight * counts


@inlined
def _conclude(
    subject: int, sets: _Sets, n_sets: int, probability: np.ndarray, posterior: SurveyBeliefs
) -> None:
    """Sum the sets' chances into each candidate's `probability`, and leave the result in the centre."""
    _, centre, changes, chances = sets
    n = len(centre)
    probability[:] = 0
    empty, named, unnamed, best, chance = 0.0, 0.0, 0.0, 0, 0.0
    for at in range(n_sets):
        weight = _chance_of_set(chances, at)
        if not weight:
            continue
        n_named, has_unnamed = 0, changes[at, 0] == n or changes[at, 1] == n
        for place in range(n):
            if _is_member(centre, changes[at], place):
                probability[place] += weight
                n_named += 1
        unnamed += weight * has_unnamed
        empty += weight * (not n_named and not has_unnamed)
        named += weight * (n_named > 0)
        if n_named and not has_unnamed and weight > chance:
            best, chance = at, weight
    # Two species that split the vote must not lose to "empty", so animal or not is decided first.
    for place in range(n):
        centre[place] = named > empty and _is_member(centre, changes[best], place)
    posterior.chance[subject] = chance if named > empty else empty
    posterior.empty[subject], posterior.unnamed[subject] = empty, unnamed


@inlined
def _chance_of_set(chances: np.ndarray, at: int) -> float:
    total = 0.0
    for level in range(chances.shape[1]):
        total += chances[at, level]
    return total


# A change is the place of a candidate to add or remove, that after the last for the unnamed species, or:
_NO_CHANGE, _REMOVE_ALL = -1, -2


@tight_kernel
def _neighbours(centre: np.ndarray, is_held: bool, changes: np.ndarray) -> int:
    """List the sets to try, each as two changes to the centre, and return their number."""
    changes[0, 0] = changes[0, 1] = _NO_CHANGE
    if is_held:
        return 1
    n, n_sets, size = len(centre), 1, 0
    for one in range(n):
        size += centre[one]
    for one in range(n + 1):
        changes[n_sets, 0], changes[n_sets, 1] = one, _NO_CHANGE
        n_sets += 1
    for one in range(n):
        for other in range(one + 1, n + 1):
            is_swap = other < n and centre[one] != centre[other]
            if is_swap or (one < size + _PAIRED and (other < size + _PAIRED or other == n)):
                changes[n_sets, 0], changes[n_sets, 1] = one, other
                n_sets += 1
    changes[n_sets, 0], changes[n_sets, 1] = _REMOVE_ALL, _NO_CHANGE
    return n_sets + (size > 2)


@inlined
def _is_member(centre: np.ndarray, change: np.ndarray, place: int) -> bool:
    return change[0] != _REMOVE_ALL and centre[place] != (change[0] == place or change[1] == place)


@inlined
def _gather(
    candidates: np.ndarray, centre: np.ndarray, change: np.ndarray, unnamed: int, members: np.ndarray
) -> int:
    """Write a set's species into `members`, and return their number."""
    size, n = 0, len(candidates)
    for place in range(n):
        if _is_member(centre, change, place):
            members[size] = candidates[place]
            size += 1
    members[size] = unnamed
    return size + (change[0] == n or change[1] == n)


@inlined
def _log_prior(rates: SurveyRates, candidates: np.ndarray, members: np.ndarray) -> float:
    unticked, log_prior = 1.0, rates.log_size[len(members)]
    for species in candidates:
        unticked -= rates.share[species]
    for species in members:
        log_prior += math.log(unticked if species == len(rates.share) - 1 else rates.share[species])
    return log_prior


@inlined
def _log_chance(
    ticks: Classifications,
    rates: SurveyRates,
    subject: int,
    size: int,
    level: int,
    least: float,
    scratch: _Scratch,
    tally: Tally,
) -> float:
    """The log of the chance of all of a subject's classifications, or -inf once it falls below `least`."""
    log_chance, chance, floor = 0.0, 1.0, math.exp(least)
    for row in range(ticks.start[subject], ticks.start[subject + 1]):
        chance *= max(_chance(ticks, rates, row, size, level, scratch, tally, 0.0), 1e-200)
        if chance < floor:
            return -np.inf
        if chance < 1e-100:
            log_chance, chance = log_chance + math.log(chance), 1.0
            floor = math.exp(least - log_chance)
    return log_chance + math.log(chance)


@inlined
def _chance(
    ticks: Classifications,
    rates: SurveyRates,
    row: int,
    size: int,
    level: int,
    scratch: _Scratch,
    tally: Tally,
    weight: float,
) -> float:
    """The chance of one classification if the set in `scratch` is true. A `weight` tallies what then happened.

    A tick of a species in the set is taken to be of that animal. Any other stands for an animal that has no
    tick yet, or is extra. That is exact for one such tick. With more, each uses up its likeliest animal.
    """
    worker, answer = ticks.worker[row], ticks.answer[row]
    said = ticks.answer_species[ticks.answer_start[answer] : ticks.answer_start[answer + 1]]
    situation = 2 * level + (size > 1)
    chance, n_false = 1.0, 0.0
    if not size:
        alarm = _second_of_two(rates, worker, situation, QUIET)
        if weight:
            is_quiet = len(said) == 0
            _tally_two(tally, worker, situation, QUIET, alarm, weight * is_quiet, weight * (not is_quiet))
        if not len(said):
            return 1 - alarm
        if weight:
            _tally_guess(tally, rates, worker, said[0], weight)
        chance, n_false, said = alarm * _guess(rates, worker, said[0]), 1.0, said[1:]
    look = _Look(worker, ticks.version[row], situation, size, weight)
    chance = _times_animals(chance, look, said, ticks.is_offered, rates, scratch, tally)
    return _times_strays(chance, n_false, look, said, rates, scratch, tally)


@inlined
def _times_animals(
    chance: float,
    look: _Look,
    said: np.ndarray,
    is_offered: np.ndarray,
    rates: SurveyRates,
    scratch: _Scratch,
    tally: Tally,
) -> float:
    """Multiply in the chance that each animal of the set was named or, for now, missed."""
    (worker, version, situation, size, weight), (members, outcomes, is_free) = look, scratch
    for at in range(size):
        species, total = members[at], 0.0
        for outcome in range(QUIET):
            own = rates.worker[worker, outcome] * rates.species[species, outcome]
            own *= rates.situation[situation, outcome]
            outcomes[at, outcome] = own * (outcome != RIGHT or is_offered[version, species])
            total += outcomes[at, outcome]
        scale = 1 / total
        for outcome in range(QUIET):
            outcomes[at, outcome] *= scale
            if weight:
                _add(tally, 1, worker, species, situation, outcome, weight * outcomes[at, outcome])
        is_free[at] = True
        for place in range(len(said)):
            is_free[at] &= said[place] != species
        if is_free[at]:
            chance *= outcomes[at, MISSED]
            if weight:
                _add(tally, 0, worker, species, situation, MISSED, weight)
        else:
            lucky = outcomes[at, GUESS] * _guess(rates, worker, species)
            chance *= outcomes[at, RIGHT] + lucky
            if weight:
                luck = weight * lucky / (outcomes[at, RIGHT] + lucky)
                _add(tally, 0, worker, species, situation, RIGHT, weight - luck)
                _add(tally, 0, worker, species, situation, GUESS, luck)
                _tally_guess(tally, rates, worker, species, luck)
    return chance


@inlined
def _times_strays(
    chance: float,
    n_false: float,
    look: _Look,
    said: np.ndarray,
    rates: SurveyRates,
    scratch: _Scratch,
    tally: Tally,
) -> float:
    """Multiply in the ticks of species outside the set, each of which is extra or stands for a missed animal."""
    (worker, _, situation, size, weight), (members, outcomes, is_free) = look, scratch
    extra, n_extra = _second_of_two(rates, worker, situation, STOP), 0.0
    for place in range(len(said)):
        tick, is_stray = said[place], True
        for at in range(size):
            is_stray &= members[at] != tick
        if not is_stray:
            continue
        guess = _guess(rates, worker, tick)
        # False ticks make the same answer in any order.
        as_extra = total = extra * guess * (n_false + n_extra + 1)
        likeliest, most = -1, as_extra
        for at in range(size):
            if is_free[at]:
                wrong = (
                    outcomes[at, LOOK_ALIKE] * rates.confusion[members[at], tick]
                    + outcomes[at, GUESS] * guess
                )
                total += wrong / outcomes[at, MISSED]
                if wrong > most * outcomes[at, MISSED]:
                    likeliest, most = at, wrong / outcomes[at, MISSED]
        chance *= total
        n_extra += as_extra / total
        if weight:
            _tally_guess(tally, rates, worker, tick, weight * as_extra / total)
            for at in range(size):
                part = weight * is_free[at] / (outcomes[at, MISSED] * total)
                alike = part * outcomes[at, LOOK_ALIKE] * rates.confusion[members[at], tick]
                guessed = part * outcomes[at, GUESS] * guess
                _add(tally, 0, worker, members[at], situation, LOOK_ALIKE, alike)
                _add(tally, 0, worker, members[at], situation, GUESS, guessed)
                _add(tally, 0, worker, members[at], situation, MISSED, -alike - guessed)
                _tally_guess(tally, rates, worker, tick, guessed)
                tally.confusion[members[at], tick] += alike
        if likeliest >= 0:
            is_free[likeliest] = False
    if weight:
        _tally_two(tally, worker, situation, STOP, extra, weight, weight * n_extra)
    return chance * (1 - extra)


@inlined
def _guess(rates: SurveyRates, worker: int, species: int) -> float:
    habit = rates.habit[worker]
    return (1 - habit) * rates.guesses[species] + habit * (species == rates.favourite[worker])


@inlined
def _second_of_two(rates: SurveyRates, worker: int, situation: int, first: int) -> float:
    """The chance of the outcome after `first`, where it is the only other."""
    one = rates.worker[worker, first] * rates.situation[situation, first]
    other = rates.worker[worker, first + 1] * rates.situation[situation, first + 1]
    return other / (one + other)


@inlined
def _add(
    tally: Tally, side: int, worker: int, species: int, situation: int, outcome: int, amount: float
) -> None:
    tally.worker[side, worker, outcome] += amount
    tally.species[side, species, outcome] += amount
    tally.situation[side, situation, outcome] += amount


@inlined
def _tally_two(
    tally: Tally, worker: int, situation: int, first: int, chance: float, n_first: float, n_second: float
) -> None:
    for outcome, seen, predicted in ((first, n_first, 1 - chance), (first + 1, n_second, chance)):
        _add(tally, 0, worker, -1, situation, outcome, seen)
        _add(tally, 1, worker, -1, situation, outcome, predicted * (n_first + n_second))


@inlined
def _tally_guess(tally: Tally, rates: SurveyRates, worker: int, species: int, amount: float) -> None:
    by_habit = rates.habit[worker] * (species == rates.favourite[worker]) / _guess(rates, worker, species)
    tally.guesses[species] += amount * (1 - by_habit)
    tally.favourite[worker] += amount * (species == rates.favourite[worker])
