"""The follow-up questions of a survey: how many of each species, and what they are doing.

Each is one small model over all the sightings, so that a worker's reliability is learnt across species.
The odds of answering y when the truth is c are M[c, y] times the worker's factor for that sort of answer:
right or wrong, and for counts and ticks which way wrong. Workers who are about as good at naming species
share an M, and so do the answers that came with a wrong species.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from ibcc.data.problem import as_list
from ibcc.data.sightings import sightings_in, without_vowels
from ibcc.models.survey import SurveyModel, Votes, one_hot

RANGE = 0.9
"""The chance that the true bin lies from `low` to `high`."""

# Priors are worth so many answers. Workers differ far more in counting than in other questions.
_COUNTER_PRIOR, _WORKER_PRIOR, _SPECIES_PRIOR, _BAND_PRIOR, _CROWD_PRIOR = 1.0, 10.0, 3.0, 40.0, 100.0
# Workers who see the same picture err alike, so n answers are worth n / (1 + (n - 1) x this) independent ones.
_CORRELATION = 0.1
# Workers are banded at these quantiles of their skill at naming species.
_BANDS = (0.25, 0.6)
_MOST_PASSES, _TOLERANCE = 30, 1e-3


class FollowUp(NamedTuple):
    """A question with one answer, or one of the ticks of a question with several."""

    column: str
    answers: Sequence[str] | None
    """Their wording, in order. None for a tick."""
    is_ordered: bool
    given: np.ndarray
    """The place of the answer in each entry of `Votes.by_answer`, or -1."""


def follow_ups(votes: Votes, form: Mapping[str, Any]) -> Iterator[FollowUp]:
    """Those that anyone answered. `form` has their order and wording, if there was a workflows export."""
    entries, matrix = _answers_by_question(votes), votes.by_answer
    for key in (key for key in dict.fromkeys([*form, *sorted(entries)]) if key in entries):
        answered, wording = entries[key], form.get(key, {}).get("answers", {})
        places, given = list(answered), np.full(matrix.nnz, -1, np.int16)
        if any(isinstance(answer, list) for answer in answered.values()):
            lists = list(map(as_list, answered.values()))
            ticks = sorted({tick for own in lists for tick in own})
            # An export cannot tell no tick from no question. A species that never got one was not asked about.
            is_asked = np.isin(matrix.indices, matrix.indices[places])
            for tick in (tick for tick in dict.fromkeys([*wording, *ticks]) if tick in ticks):
                given = np.where(is_asked, 0, -1).astype(np.int16)
                given[places] = [tick in own for own in lists]
                yield FollowUp(f"{key}_{tick}", None, False, given)
            continue
        ids, is_ordered = _in_order(sorted(set(answered.values())), wording)
        given[places] = pd.Index(ids).get_indexer(list(answered.values()))
        yield FollowUp(key, [wording.get(one, one) for one in ids], is_ordered, given)


def _answers_by_question(votes: Votes) -> dict[str, dict[int, Any]]:
    """By question and entry of `Votes.by_answer`, what was answered, under the newest ids."""
    entries: dict[str, dict[int, Any]] = defaultdict(dict)
    species, matrix = votes.species.tolist(), votes.by_answer
    start, codes = matrix.indptr.tolist(), matrix.indices.tolist()
    for at, sightings in enumerate(map(sightings_in, votes.labels.answers)):
        for entry in range(start[at], start[at + 1]):
            for key, answer in sightings[species[codes[entry]]].items():
                entries[key][entry] = answer
    for old, new in _heirs(entries).items():
        known = {one for answer in entries[new].values() for one in as_list(answer)}
        fuller = {without_vowels(one): one for one in known} | {one: one for one in known}
        for entry, answer in entries.pop(old).items():
            renamed = [fuller.get(one, one) for one in as_list(answer)]
            entries[new][entry] = renamed if isinstance(answer, list) else renamed[0]
    return entries


def _heirs(entries: Mapping[str, Mapping[int, Any]]) -> dict[str, str]:
    """The questions whose ids gained their vowels between versions, so that no classification has both."""
    pairs = ((without_vowels(new), new) for new in entries)
    return {old: new for old, new in pairs if old in entries and entries[old].keys().isdisjoint(entries[new])}


def _in_order(ids: list[str], wording: Mapping[str, str]) -> tuple[list[str], bool]:
    """A question's answers, and whether they are counts. Words such as "many" come after the numbers."""
    listed = list(wording) if wording.keys() >= set(ids) else ids
    are_counts = 2 * sum(bool(re.search(r"\d", wording.get(one, one))) for one in listed) >= len(listed)
    if listed is not ids or not are_counts:
        return listed, are_counts
    plain = [int(one) for one in ids if one.isdecimal() and not ranges_in(one)]

    def least(one: str) -> tuple[float, str]:
        digits = re.search(r"\d+", one)
        if digits is None:
            return np.inf, one
        fitting = (
            low for low, high in ranges_in(digits[0]) if not any(low <= other <= high for other in plain)
        )
        return max(fitting, default=int(digits[0])), one

    return sorted(ids, key=least), True


def ranges_in(digits: str) -> list[tuple[int, int]]:
    """The ranges that would have this id. An id keeps only the digits of its wording, so 35 may be "3-5"."""
    pairs = ((int(digits[:at]), int(digits[at:])) for at in range(1, len(digits)) if digits[at] != "0")
    return [(low, high) for low, high in pairs if low < high]


def follow_up_table(model: SurveyModel, sightings: pd.DataFrame, form: Mapping[str, Any]) -> pd.DataFrame:
    """The follow-ups' columns for these rows of the model's `presence_`.

    The method "vote" gives the median count, the commonest answer and the share who made a tick, among those
    who named the species.
    """
    votes, by_vote = model.votes_, model.method == "vote"
    item, species = (sightings[name].cat.codes.to_numpy() for name in ("item", "option"))
    sighting, worker, entry = _answers_about(
        votes, item, species, sightings["found"].to_numpy() & (not by_vote)
    )
    skill, n_workers = model.skill_, len(votes.labels.workers)
    edges = np.quantile(skill[votes.labels.worker[:: 1 + len(votes.labels) // 100_000]], _BANDS)
    band = np.append(np.searchsorted(edges, skill), np.full(n_workers, len(_BANDS) + 1))
    columns: dict[str, Any] = {}
    for column, answers, is_ordered, given in follow_ups(votes, form):
        answer, n_answers = given[entry], 2 if answers is None else len(answers)
        rows = sighting[answer >= 0], worker[answer >= 0], answer[answer >= 0]
        counts = sparse.coo_array((np.ones(len(rows[0])), rows[::2]), (len(item), n_answers)).toarray()
        n = counts.sum(axis=1)
        proba = (
            counts / n.clip(1)[:, None] if by_vote else _infer(*rows, species, band, n_answers, is_ordered)
        )
        if answers is None:
            columns[column] = np.where(n > 0, proba[:, 1], np.nan)
            continue
        below = proba.cumsum(axis=1)
        best = (below < 0.5).sum(axis=1) if by_vote and is_ordered else proba.argmax(axis=1)
        places = {column: best}
        if is_ordered:
            low, high = ((below < share).sum(axis=1) for share in ((1 - RANGE) / 2, (1 + RANGE) / 2))
            places |= {f"{column}_low": np.minimum(low, best), f"{column}_high": np.maximum(high, best)}
        worded = pd.Categorical(answers, dict.fromkeys(answers), ordered=is_ordered)
        columns |= {
            name: worded.take(np.where(n > 0, at, -1), allow_fill=True) for name, at in places.items()
        }
    return pd.DataFrame(columns, pd.RangeIndex(len(item)))


def _answers_about(
    votes: Votes, item: np.ndarray, species: np.ndarray, is_found: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sighting, worker and entry of `Votes.by_answer` of each tick that bears on one of these sightings.

    Where one species is found, a worker who named only another has still counted the same animals. As that
    answer may be worth less, it goes under a second number, the worker's own plus the number of workers.
    """
    labels, matrix, n_species = votes.labels, votes.by_answer, len(votes.species)
    numbers = np.arange(1, matrix.nnz + 1, dtype=np.int32)
    ticks = sparse.csr_array((numbers, matrix.indices, matrix.indptr), matrix.shape)[labels.answer].tocoo()
    tick_item, listed = labels.item[ticks.row], pd.Index(item.astype(np.int64) * n_species + species)
    own = listed.get_indexer(tick_item.astype(np.int64) * n_species + ticks.col).astype(np.int32)
    only = np.full(len(labels.items), -1, np.int32)
    only[item[is_found]] = np.flatnonzero(is_found)
    only[np.bincount(item[is_found], minlength=len(only)) > 1] = -1
    is_alone = np.diff(matrix.indptr)[labels.answer[ticks.row]] == 1
    other = np.where(is_alone & (own != only[tick_item]), only[tick_item], -1)
    sighting = np.concatenate([own[own >= 0], other[other >= 0]])
    used = np.concatenate([np.flatnonzero(own >= 0), np.flatnonzero(other >= 0)])
    worker = labels.worker[ticks.row[used]]
    worker[np.count_nonzero(own >= 0) :] += len(labels.workers)
    return sighting, worker, ticks.data[used] - 1


def _infer(
    sighting: np.ndarray,
    worker: np.ndarray,
    answer: np.ndarray,
    species: np.ndarray,
    band: np.ndarray,
    n_answers: int,
    is_ordered: bool,
) -> np.ndarray:
    """(sightings, answers): the chance that each is true, by EM on the sightings that several workers answered."""
    # Only the pairs of a worker and an answer that occur get a column.
    pair, pairs = pd.factorize(worker.astype(np.int64) * n_answers + answer)
    said = sparse.csr_array((np.ones(len(pair)), (sighting, pair)), (len(species), len(pairs)))
    answering = _Answering(pairs // n_answers, pairs % n_answers, band, n_answers, is_ordered)
    n = said.sum(axis=1)
    checked, kind = said[n > 1], species[n > 1]
    by_species = one_hot(kind, species.max(initial=0) + 1)
    log_shares, proba = np.zeros((by_species.shape[0], n_answers)), np.zeros((len(kind), n_answers))
    for _ in range(_MOST_PASSES):
        before, proba = proba, softmax(checked @ answering.log_chances() + log_shares[kind], axis=1)
        if np.abs(proba - before).sum() <= _TOLERANCE * len(proba):
            break
        answering.learn(checked.T @ proba)
        log_shares = _log_shares(by_species @ proba, proba.sum(axis=0))
    worth = 1 / (1 + (n - 1).clip(0) * _CORRELATION)
    return softmax(worth[:, None] * (said @ answering.log_chances() + log_shares[species]), axis=1)


def _log_shares(own: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """(species, answers): how common each true answer is, from its counts, leaning on those of all species."""
    pooled = overall + _SPECIES_PRIOR
    pooled /= pooled.sum()
    return np.log(pooled * (own + _SPECIES_PRIOR) / (np.outer(own.sum(axis=1), pooled) + _SPECIES_PRIOR))


class _Answering:
    """How workers answer one follow-up: an M for each band, and each worker's factor for each sort of answer.

    It is built from the `worker` and `answer` of each pair that occurs, and every worker's `band`.
    """

    def __init__(
        self, worker: np.ndarray, answer: np.ndarray, band: np.ndarray, n_answers: int, is_ordered: bool
    ) -> None:
        (self.worker, workers), self.answer = pd.factorize(worker), answer
        self.band, n_bands = band[workers], len(_BANDS) + 2
        self.sort, self.prior = _sorts_and_prior(n_answers, is_ordered)
        self.is_sort = self.sort[..., None] == np.arange(self.sort.max() + 1)
        self.pair_sort = self.sort.T[answer]
        self.worker_prior = _COUNTER_PRIOR if is_ordered else _WORKER_PRIOR
        self.by_worker, self.by_band = one_hot(self.worker, len(workers)), one_hot(self.band, n_bands)
        self.by_cell = one_hot(self.band[self.worker] * n_answers + answer, n_bands * n_answers)
        self.matrices = np.tile(self.prior, (n_bands, 1, 1))
        self.factors = np.ones((len(workers), self.is_sort.shape[-1]))

    def log_chances(self) -> np.ndarray:
        """(pairs, true answers)"""
        worker = self.worker
        odds = (
            self.matrices[self.band[worker], :, self.answer] * self.factors[worker[:, None], self.pair_sort]
        )
        return np.log(odds / self._totals()[worker])

    def learn(self, counts: np.ndarray) -> None:
        """The M step, from (pairs, true answers) of expected counts: the matrices, and then the factors."""
        by_truth, (n_bands, n_answers, _) = self.by_worker @ counts, self.matrices.shape
        seen = (self.by_cell @ counts).reshape(self.matrices.shape).transpose(0, 2, 1)
        exposure = (by_truth / self._totals())[:, :, None] * self.factors[:, None]
        exposure = (self.by_band @ exposure.reshape(len(by_truth), -1)).reshape(n_bands, n_answers, -1)
        exposure = np.take_along_axis(exposure, self.sort[None], axis=2)
        # The last band holds the answers that came with a wrong species.
        crowd = _crowd_matrix(seen[:-1].sum(axis=0), exposure[:-1].sum(axis=0), self.prior, self.sort)
        self.matrices = (seen + _BAND_PRIOR * crowd) / (exposure + _BAND_PRIOR)
        self.matrices /= self.matrices.sum(axis=2, keepdims=True)

        cell = self.worker[:, None] * self.factors.shape[1] + self.pair_sort
        seen = np.bincount(cell.ravel(), counts.ravel(), self.factors.size).reshape(self.factors.shape)
        exposure = np.einsum("kc,ksc->ks", by_truth / self._totals(), self._weights_by_sort())
        self.factors = (seen + self.worker_prior) / (exposure + self.worker_prior)

    def _weights_by_sort(self) -> np.ndarray:
        """(workers, sorts, true answers)"""
        return np.einsum("bcy,cys->bsc", self.matrices, self.is_sort)[self.band]

    def _totals(self) -> np.ndarray:
        """(workers, true answers): the sum of the odds of all answers."""
        return np.einsum("ks,ksc->kc", self.factors, self._weights_by_sort())


def _sorts_and_prior(n_answers: int, is_ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """(true answers, answers): the sort of each, and the M that is expected before any data."""
    gap = np.arange(n_answers) - np.arange(n_answers)[:, None]
    if is_ordered:
        sort, prior = gap.clip(-2, 2) + 2, 0.15 ** np.sqrt(np.abs(gap)) / np.abs(gap).clip(1) ** 2
    else:
        sort = np.where(gap, 1 + np.arange(n_answers) * (n_answers == 2), 0)
        prior = np.where(gap, 0.15 / max(n_answers - 1, 1), 1)
    return sort, prior / prior.sum(axis=1, keepdims=True)


def _crowd_matrix(seen: np.ndarray, exposure: np.ndarray, prior: np.ndarray, sort: np.ndarray) -> np.ndarray:
    """The whole crowd's M. Most of its cells are rare, so each leans on all the mistakes of its sort."""
    n_seen, n_expected = (np.bincount(sort.ravel(), one.ravel()) + 1 for one in (seen, exposure * prior))
    return (seen + _CROWD_PRIOR * prior * (n_seen / n_expected)[sort]) / (exposure + _CROWD_PRIOR)
