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
    entries: dict[str, dict[int, Any]] = defaultdict(dict)
    species, matrix = votes.species.tolist(), votes.by_answer
    start, codes = matrix.indptr.tolist(), matrix.indices.tolist()
    for at, sightings in enumerate(map(sightings_in, votes.labels.answers)):
        for entry in range(start[at], start[at + 1]):
            for key, answer in sightings[species[codes[entry]]].items():
                entries[key][entry] = answer
    for old, new in _heirs(entries).items():
        known = {one for answer in entries[new].values() for one in _as_list(answer)}
        fuller = {without_vowels(one): one for one in known} | {one: one for one in known}
        for entry, answer in entries.pop(old).items():
            renamed = [fuller.get(one, one) for one in _as_list(answer)]
            entries[new][entry] = renamed if isinstance(answer, list) else renamed[0]
    for key in (key for key in dict.fromkeys([*form, *sorted(entries)]) if key in entries):
        answered, wording = entries[key], form.get(key, {}).get("answers", {})
        places, given = list(answered), np.full(matrix.nnz, -1, np.int16)
        if any(isinstance(answer, list) for answer in answered.values()):
            lists = list(map(_as_list, answered.values()))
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


def _as_list(answer: str | list[str]) -> list[str]:
    return answer if isinstance(answer, list) else [answer]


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
    gap = np.arange(n_answers) - np.arange(n_answers)[:, None]
    if is_ordered:
        sort, prior = gap.clip(-2, 2) + 2, 0.15 ** np.sqrt(np.abs(gap)) / np.abs(gap).clip(1) ** 2
    else:
        sort = np.where(gap, 1 + np.arange(n_answers) * (n_answers == 2), 0)
        prior = np.where(gap, 0.15 / max(n_answers - 1, 1), 1)
    prior /= prior.sum(axis=1, keepdims=True)
    worker_prior = _COUNTER_PRIOR if is_ordered else _WORKER_PRIOR
    is_sort = sort[..., None] == np.arange(sort.max() + 1)

    # Only the pairs of a worker and an answer that occur get a column.
    pair, pairs = pd.factorize(worker.astype(np.int64) * n_answers + answer)
    (who, workers), what = pd.factorize(pairs // n_answers), pairs % n_answers
    said = sparse.csr_array((np.ones(len(pair)), (sighting, pair)), (len(species), len(pairs)))
    n = said.sum(axis=1)
    checked, kind = said[n > 1], species[n > 1]
    n_species, pair_sort = species.max(initial=0) + 1, sort.T[what]
    band, n_bands = band[workers], len(_BANDS) + 2
    by_worker, by_band, by_answer = (
        one_hot(who, len(workers)),
        one_hot(band, n_bands),
        one_hot(band[who] * n_answers + what, n_bands * n_answers),
    )

    def weights_by_sort() -> np.ndarray:
        """(workers, sorts, true answers)"""
        return np.einsum("bcy,cys->bsc", matrices, is_sort)[band]

    def totals() -> np.ndarray:
        """(workers, true answers)"""
        return np.einsum("ks,ksc->kc", factors, weights_by_sort())

    def log_chances() -> np.ndarray:
        """(pairs, true answers)"""
        return np.log(matrices[band[who], :, what] * factors[who[:, None], pair_sort] / totals()[who])

    matrices, factors = np.tile(prior, (n_bands, 1, 1)), np.ones((len(workers), is_sort.shape[-1]))
    log_shares, proba = np.zeros((n_species, n_answers)), np.zeros((len(kind), n_answers))
    for _ in range(_MOST_PASSES):
        before, proba = proba, softmax(checked @ log_chances() + log_shares[kind], axis=1)
        if np.abs(proba - before).sum() <= _TOLERANCE * len(proba):
            break
        counts = checked.T @ proba
        by_truth = by_worker @ counts
        seen = (by_answer @ counts).reshape(matrices.shape).transpose(0, 2, 1)
        exposure = by_band @ ((by_truth / totals())[:, :, None] * factors[:, None]).reshape(len(workers), -1)
        exposure = np.take_along_axis(exposure.reshape(n_bands, n_answers, -1), sort[None], axis=2)
        crowd = _crowd_matrix(seen[:-1].sum(axis=0), exposure[:-1].sum(axis=0), prior, sort)
        matrices = (seen + _BAND_PRIOR * crowd) / (exposure + _BAND_PRIOR)
        matrices /= matrices.sum(axis=2, keepdims=True)
        seen = np.bincount(
            (who[:, None] * factors.shape[1] + pair_sort).ravel(), counts.ravel(), factors.size
        )
        exposure = np.einsum("kc,ksc->ks", by_truth / totals(), weights_by_sort())
        factors = (seen.reshape(factors.shape) + worker_prior) / (exposure + worker_prior)
        pooled = proba.sum(axis=0) + _SPECIES_PRIOR
        own, pooled = one_hot(kind, n_species) @ proba, pooled / pooled.sum()
        log_shares = np.log(
            pooled * (own + _SPECIES_PRIOR) / (np.outer(own.sum(axis=1), pooled) + _SPECIES_PRIOR)
        )
    worth = 1 / (1 + (n - 1).clip(0) * _CORRELATION)
    return softmax(worth[:, None] * (said @ log_chances() + log_shares[species]), axis=1)


def _crowd_matrix(seen: np.ndarray, exposure: np.ndarray, prior: np.ndarray, sort: np.ndarray) -> np.ndarray:
    """The whole crowd's M. Most of its cells are rare, so each leans on all the mistakes of its sort."""
    n_seen, n_expected = (np.bincount(sort.ravel(), one.ravel()) + 1 for one in (seen, exposure * prior))
    return (seen + _CROWD_PRIOR * prior * (n_seen / n_expected)[sort]) / (exposure + _CROWD_PRIOR)
