"""Which species are on each subject of a survey. docs/surveys.md states the model.

A subject holds a set of species, perhaps none, and is easy, middling or hard. For each animal a worker names
it, misses it, names a look-alike, or guesses. The odds of these are the product of the worker's, the species'
and the difficulty's factors. Look-alikes are pooled over the crowd. Everything is learnt by EM from the
subjects on which one classification can be checked against another or against gold.

Most workers and species appear seldom, so a subject's own labels would sway the rates by which it is judged.
The subjects are therefore dealt into folds, and each fold is judged by what the others teach.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ibcc.data.gold import place_gold
from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.data.sightings import means_empty, set_name, sightings_in
from ibcc.errors import InputError
from ibcc.kernels.survey import (
    EXTRA,
    FALSE_ALARM,
    GUESS,
    LOOK_ALIKE,
    MISSED,
    N_OUTCOMES,
    RIGHT,
    Classifications,
    SurveyBeliefs,
    SurveyRates,
    Tally,
    infer,
)
from ibcc.kernels.threads import run_all, thread_count
from ibcc.models.base import Estimator
from ibcc.readers.offered import Offers

# The prior mean of each outcome's weight: a typical volunteer names nine animals in ten.
_TYPICAL = np.array([0.8, 0.1, 0.07, 0.03, 0.95, 0.05, 0.995, 0.005])
# The prior odds of every mistake at each level of difficulty, against the typical.
_LEVELS = np.array([0.25, 1.0, 4.0])
# Priors are worth so many events: for a worker's factors, and for those that the crowd shares.
_WORKER_PRIOR, _SHARED_PRIOR = 1.0, 10.0
# A species' prior is also worth this many times its own events. Without it, one of two look-alikes takes all
# the subjects that are hard to tell, as that makes it seem harder and so draws in yet more.
_SPECIES_PULL = 0.5
# Beyond this many classifications, the shared rates are first learnt on a sample.
_SAMPLE = 300_000
_MOST_PASSES, _PASSES_AFTER_SAMPLE = 40, 2
_FOLDS = 10
# A mistake that workers share does not show in their disagreement, so the rates learnt from it are too good.
# The odds of the results are raised to this power, which calibrates simulated crowds of 3 to 10 a subject.
_POWER = 0.75
# EM stops when the probabilities change by less than this on average.
_TOLERANCE = 1e-4


class TickedSpecies(NamedTuple):
    """The species that were ticked on each item or are in its gold: by item, and then the most ticked first."""

    item: np.ndarray
    species: np.ndarray
    votes: np.ndarray
    is_gold: np.ndarray


class Votes:
    """A survey's labels as sparse matrices with a column for each species."""

    def __init__(self, labels: Labels, known: pd.Index | None = None) -> None:
        """Species that are already `known` keep their places, before any others."""
        self.labels = labels
        gold = pd.Series([], dtype=object) if labels.gold is None else place_gold(labels.gold, labels.items)
        said, true = ([list(sightings_in(one)) for one in texts] for texts in (labels.answers, gold))
        names = {name for species in (*said, *true) for name in species}
        self.species = encode([name for name in names if not means_empty(name)])[1].astype(str)
        if known is not None:
            self.species = known.append(self.species.difference(known))
        if len(self.species) > MAX_ANSWERS:
            raise InputError(
                f"The survey has {len(self.species):,} choices, and the limit is {MAX_ANSWERS:,}."
            )
        self.by_answer = self._matrix(said)
        """(distinct answers, species): 1 for a tick."""
        self.n = np.diff(labels.by_item[0])
        self.is_gold = np.zeros(len(self.n), np.bool_)
        self.is_gold[gold.index.to_numpy(np.intp)] = True
        known_sets = one_hot(gold.index.to_numpy(np.intp), len(self.n)) @ self._matrix(true)
        both = (2 * self.summed(labels.item, len(self.n)) + known_sets).tocoo()
        ranked = np.lexsort((both.col, -(both.data // 2), both.row))
        n_ticks, is_gold = np.divmod(both.data[ranked], 2)
        self.candidates = TickedSpecies(both.row[ranked], both.col[ranked], n_ticks, is_gold > 0)

    def by_candidate(self, values: np.ndarray) -> sparse.csr_array:
        """(items, species), from a value for each candidate."""
        item, species = (codes[values != 0] for codes in self.candidates[:2])
        return sparse.csr_array((values[values != 0], (item, species)), (len(self.n), len(self.species)))

    def _matrix(self, sets: list[list[str]]) -> sparse.csr_array:
        code = {name: at for at, name in enumerate(self.species)}
        codes = [sorted(code[name] for name in names if name in code) for names in sets]
        columns = np.array([at for own in codes for at in own], np.int32)
        start = np.cumsum([0, *map(len, codes)], dtype=np.int32)
        return sparse.csr_array((np.ones_like(columns), columns, start), (len(sets), len(code)))

    def summed(self, group: np.ndarray, n_groups: int) -> sparse.csr_array:
        """(groups, species): the ticks of each group of rows."""
        labels = self.labels
        uses = sparse.csr_array(
            (np.ones_like(group), (group, labels.answer)), (n_groups, len(labels.answers))
        )
        return uses @ self.by_answer

    def names(self, sets: sparse.csr_array) -> pd.Categorical:
        """Each row's species, as a result words them."""
        # Few sets occur, so each is spelt once. A sum of random numbers tells them apart.
        keys = np.random.default_rng(0).integers(2**53, size=len(self.species))
        _, first, codes = np.unique(sets.astype(np.int64) @ keys, return_index=True, return_inverse=True)
        species, distinct = self.species.to_numpy(), sets[first]
        spelt = [set_name(species[own]) for own in np.split(distinct.indices, distinct.indptr[1:-1])]
        return pd.Categorical(spelt)[codes]

    @cached_property
    def said(self) -> pd.Categorical:
        """Each distinct answer's species."""
        return self.names(self.by_answer)

    def ticks(self) -> Classifications:
        """The kernel's form."""
        labels, (start, order) = self.labels, self.labels.by_item
        version, is_offered = np.zeros(len(labels), np.int32), np.ones((1, len(self.species) + 1), np.bool_)
        if labels.version is not None:
            offers, by_species = Offers(labels), self.by_answer.T.tocsr()
            version = np.searchsorted(offers.majors, labels.version[order]).astype(np.int32)
            is_offered = is_offered.repeat(len(offers.majors), axis=0)
            for at, name in enumerate(self.species):
                low, high = offers.span(name, (by_species[[at]].toarray()[0] > 0)[labels.answer])
                is_offered[:, at] = (low <= offers.majors) & (offers.majors <= high)
            offers.note(labels.task)
        codes = {
            "start": start,
            "worker": labels.worker[order],
            "answer": labels.answer[order],
            "version": version,
            "answer_start": self.by_answer.indptr,
            "answer_species": self.by_answer.indices,
            "candidate_start": np.searchsorted(self.candidates.item, np.arange(len(start))),
            "candidate": self.candidates.species,
            "votes": self.candidates.votes,
        }
        arrays = {name: np.ascontiguousarray(one, np.int32) for name, one in codes.items()}
        return Classifications(**arrays, is_offered=is_offered)


def one_hot(codes: np.ndarray, n_codes: int) -> sparse.csr_array:
    """(n_codes, len(codes)): the matrix that sums rows by their code."""
    ones = np.ones(len(codes), np.int32)
    return sparse.csr_array((ones, (codes, np.arange(len(codes)))), (n_codes, len(codes)))


def plurality(votes: Votes) -> pd.Series:
    """By item, the result of Snapshot Serengeti's rule.

    The number of species is the median of the numbers that were ticked, rounded up, and they are the most ticked.
    """
    found = _by_vote(votes, np.zeros_like(votes.is_gold)).found
    return pd.Series(votes.names(votes.by_candidate(found)), votes.labels.items.rename("item"), name="result")


def _by_vote(votes: Votes, is_held: np.ndarray) -> SurveyBeliefs:
    labels, (item, _, n_ticks, is_gold) = votes.labels, votes.candidates
    sizes, start = np.diff(votes.by_answer.indptr)[labels.answer], labels.by_item[0][:-1]
    empty = np.bincount(labels.item[sizes == 0], minlength=len(start)) / votes.n
    # One sort puts the sizes in order within each item.
    sizes = np.sort(labels.item.astype(np.int64) * (MAX_ANSWERS + 1) + sizes) % (MAX_ANSWERS + 1)
    median = (sizes[start + (votes.n - 1) // 2] + sizes[start + votes.n // 2] + 1) // 2
    found = np.where(
        is_held[item], is_gold, np.arange(len(item)) - np.searchsorted(item, item) < median[item]
    )
    shares = np.where(is_held[item], is_gold, n_ticks / votes.n[item])
    return SurveyBeliefs(shares, found, empty, empty, np.zeros_like(empty))


class _Weights(NamedTuple):
    """See `infer`."""

    is_held: np.ndarray
    teaches: np.ndarray
    counts: np.ndarray
    power: float = 1.0


class _Unaided(NamedTuple):
    """The probabilities from before the model had seen any gold."""

    item: np.ndarray
    species: np.ndarray
    probability: np.ndarray
    unnamed: np.ndarray
    """(items,)"""


class SurveyModel(Estimator):
    """The species on each subject, from labels that are `sightings_label`s. Gold is `labels.gold`.

    After `fit`:

    - `items_`: by item, the `result`, the chance `p` that it is the whole truth, the chance that the subject is
      `empty`, the number `n` of classifications, and the share of them, `votes`, that gave the result.
    - `presence_`: `item, option, probability, found, votes`, for each species that was ticked on a subject.
    - `workers_`: by worker, the numbers of `animals` and `empties` on which they were checked, and the shares
      `named`, `missed`, `misnamed` and `false_alarms`.
    - `held_out_`: the `items_` of the gold items from before the model had seen any gold, or None.
    """

    _unaided: _Unaided | None
    held_out_: pd.DataFrame | None

    def __init__(self, method: str = "auto", n_jobs: int | None = None) -> None:
        """The `method` "vote" gives the plurality, with vote shares in place of probabilities."""
        self.method, self.n_jobs = method, n_jobs

    def fit(self, labels: Labels, item_weight: Any = None, is_training: Any = False) -> Self:
        """Learn from the labels. `item_weight`, from 0 to 1, is how much each of `labels.items` teaches.

        Items that are `is_training` teach about the workers, and not about which species are common.
        """
        votes = Votes(labels)
        self.held_out_, weight = None, 1.0 if item_weight is None else np.asarray(item_weight)
        # A lone classification would only confirm itself. Gold is often picked for being rare or doubtful.
        counts = weight * (votes.n > 1) * ~np.asarray(is_training)
        crowd = Votes(replace(labels, gold=None), votes.species) if votes.is_gold.any() else votes
        posterior = self._learn(_Folds(crowd, self.n_jobs), weight, counts)
        unaided = _Unaided(*crowd.candidates[:2], posterior.probability, posterior.unnamed)
        self._unaided = unaided if self.method == "auto" else None
        if crowd is not votes:
            self.held_out_ = self._adopt(crowd, posterior).items_[votes.is_gold].astype({"result": str})
            posterior = self._learn(_Folds(votes, self.n_jobs, self.rates_), weight, counts)
        return self._adopt(votes, posterior)

    def _learn(self, folds: "_Folds", weight: Any, counts: np.ndarray) -> SurveyBeliefs:
        votes = folds.votes
        if self.method == "auto":
            folds.learn(_Weights(votes.is_gold, weight * ((votes.n > 1) | votes.is_gold), counts))
        self.rates_, self._seen = folds.rates[-1], folds.seen
        return folds.judged() if self.method == "auto" else _by_vote(votes, votes.is_gold)

    def predict(self, labels: Labels) -> "SurveyModel":
        """A model with the results for these labels, by the rates learnt here. New workers count as typical."""
        labels, model = replace(labels, gold=None), SurveyModel(**self.get_params())
        if self.method == "vote":
            return model.fit(labels)
        votes, worker = Votes(labels, self.votes_.species), match(labels.workers, self.votes_.labels.workers)
        model.rates_ = _widened(self.rates_, worker, len(votes.species))
        model._seen = np.vstack([self._seen, np.zeros(N_OUTCOMES)])[worker]
        model.held_out_ = model._unaided = None
        return model._adopt(votes, _Folds(votes, self.n_jobs, model.rates_).judged())

    def contents(self) -> dict[str, Any]:
        """What was learnt, for `restore`."""
        unaided = self._unaided and self._unaided._asdict()
        parts = {"rates": self.rates_._asdict(), "posterior": self._posterior._asdict()}
        return parts | {"seen": self._seen, "held_out": self.held_out_, "unaided": unaided}

    def restore(self, contents: Mapping[str, Any], labels: Labels) -> Self:
        """Become the model that was fitted on these labels and gave these `contents`."""
        self.rates_ = SurveyRates(**{name: np.array(values) for name, values in contents["rates"].items()})
        self._seen, self.held_out_, unaided = contents["seen"], contents["held_out"], contents["unaided"]
        self._unaided = unaided and _Unaided(**unaided)
        return self._adopt(Votes(labels), SurveyBeliefs(**contents["posterior"]))

    def unaided_proba(self, is_training: Any = False) -> np.ndarray | None:
        """(items, species): each one's chance before the model had seen any gold. Votes and predictions have none.

        An animal that no one named is shared among the unticked species, or they would all be counted short.
        The shares are those of all items but the planted. The rates' own shares come from the items with several
        classifications, which early in a project may be a test set of one species.
        """
        if self._unaided is None:
            return None
        item, species, probability, unnamed = self._unaided
        is_real = ~np.broadcast_to(is_training, len(unnamed))[item]
        # The last place is that of a species that no one has ticked.
        share = _shares(np.bincount(species, probability * is_real, len(self.rates_.share)) + 1)
        unticked = 1 - np.bincount(item, share[species], len(unnamed))
        proba = np.outer(unnamed / unticked, share[:-1])
        proba[item, species] = probability
        return proba.clip(0, 1, out=proba)

    def _adopt(self, votes: Votes, posterior: SurveyBeliefs) -> Self:
        labels, candidates = votes.labels, votes.candidates
        self.votes_, self._posterior, self.found_ = votes, posterior, votes.by_candidate(posterior.found)
        result = votes.names(self.found_)
        agrees = result.categories.get_indexer(votes.said)[labels.answer] == result.codes[labels.item]
        shares = np.bincount(labels.item[agrees], minlength=len(votes.n)) / votes.n
        columns = {
            "result": result,
            "p": np.maximum(shares, votes.is_gold) if self.method == "vote" else posterior.chance.clip(0, 1),
            "n": votes.n,
            "votes": shares,
            "empty": posterior.empty.clip(0, 1),
        }
        self.items_ = pd.DataFrame(columns, labels.items.rename("item"))
        columns = {
            "item": pd.Categorical.from_codes(candidates.item, labels.items),
            "option": pd.Categorical.from_codes(candidates.species, votes.species),
            "probability": posterior.probability.clip(0, 1),
            "found": posterior.found,
            "votes": candidates.votes,
        }
        self.presence_ = pd.DataFrame(columns)
        return self

    @property
    def skill_(self) -> np.ndarray:
        """(workers,): of the animals that each ticks a species for, the share that they name rightly."""
        weights = self.rates_.worker * self.rates_.situation.mean(axis=0)
        return weights[:, RIGHT] / weights[:, [RIGHT, LOOK_ALIKE, GUESS]].sum(axis=1)

    @property
    def workers_(self) -> pd.DataFrame:
        seen = self._seen
        animals, empties = seen[:, : GUESS + 1].sum(axis=1), seen[:, GUESS + 1 : FALSE_ALARM + 1].sum(axis=1)

        def share(events: np.ndarray, total: np.ndarray) -> np.ndarray:
            return np.divide(events, total, out=np.full(len(total), np.nan), where=total >= 0.5).clip(0, 1)

        columns = {
            "n_labels": np.bincount(self.votes_.labels.worker),
            "animals": animals.round().astype(np.int64),
            "named": share(seen[:, RIGHT], animals),
            "missed": share(seen[:, MISSED], animals),
            "misnamed": share(seen[:, LOOK_ALIKE] + seen[:, GUESS], animals),
            "empties": empties.round().astype(np.int64),
            "false_alarms": share(seen[:, FALSE_ALARM], empties),
        }
        return pd.DataFrame(columns, self.votes_.labels.workers.rename("worker"))


class _Folds:
    """EM by folds. `rates` has those of each fold, and last those of subjects that teach nothing."""

    def __init__(self, votes: Votes, n_jobs: int | None, rates: SurveyRates | None = None) -> None:
        self.votes, self.ticks = votes, votes.ticks()
        self.n_threads = thread_count(n_jobs, 10 * len(votes.labels))
        self.rates = [_first_rates(votes) if rates is None else rates] * (_FOLDS + 1)
        self.fold = np.full(len(votes.n), _FOLDS)
        self.seen = np.zeros_like(self.rates[0].worker)
        """(workers, outcomes): how often each happened."""

    def learn(self, weights: _Weights) -> None:
        checked = np.flatnonzero(weights.teaches)
        # Dealt by id, so that no subject changes fold when others are added.
        ids = self.votes.labels.items[checked].to_numpy()
        self.fold[checked] = pd.util.hash_array(ids, categorize=False) % _FOLDS
        stride = max(1, int(self.votes.n[checked].sum()) // _SAMPLE)
        stages = [(checked[::stride], _MOST_PASSES)]
        if stride > 1:
            stages.append((checked, _PASSES_AFTER_SAMPLE))
        posterior = self._blank()
        for subjects, most in stages:
            n_candidates = np.diff(self.ticks.candidate_start)[subjects].sum()
            for _ in range(most):
                before = posterior.probability.copy()
                tallies = self._infer(subjects, weights, posterior)
                total = Tally(*(reduce(np.add, parts) for parts in zip(*tallies, strict=True)))
                others = (Tally(*map(np.subtract, total, own)) for own in tallies)
                self.rates = [_updated(self.rates[-1], tally) for tally in others]
                self.seen = total.worker[0].clip(0)
                if np.abs(posterior.probability - before).sum() <= _TOLERANCE * n_candidates:
                    break

    def judged(self) -> SurveyBeliefs:
        posterior, idle = self._blank(), np.zeros(len(self.fold))
        self._infer(np.arange(len(idle)), _Weights(self.votes.is_gold, idle, idle, _POWER), posterior)
        return posterior

    def _blank(self) -> SurveyBeliefs:
        n_items, is_gold = len(self.fold), self.votes.candidates.is_gold
        return SurveyBeliefs(np.zeros(len(is_gold)), is_gold.copy(), *np.zeros((3, n_items)))

    def _infer(self, subjects: np.ndarray, weights: _Weights, posterior: SurveyBeliefs) -> list[Tally]:
        def run(fold: int) -> Tally:
            rates = self.rates[fold]
            tally = _empty_tally(rates)
            infer(self.ticks, rates, subjects[self.fold[subjects] == fold], *weights, posterior, tally)
            # Folds can be added up once their predictions are those of the same factors.
            for counts, own, shared in zip(tally[:3], rates, self.rates[-1], strict=False):
                counts[1] *= shared / own
            return tally

        return run_all(run, range(len(self.rates)), self.n_threads)


def _empty_tally(rates: SurveyRates) -> Tally:
    seen_and_predicted = (np.zeros((2, *one.shape)) for one in (rates.worker, rates.species, rates.situation))
    others = (rates.confusion, rates.guesses, rates.habit, rates.share, rates.log_size, rates.log_level)
    return Tally(*seen_and_predicted, *map(np.zeros_like, others))


def _prior_situations() -> np.ndarray:
    is_mistake = np.isin(np.arange(N_OUTCOMES), [MISSED, LOOK_ALIKE, GUESS, FALSE_ALARM, EXTRA])
    return np.where(is_mistake, _LEVELS.repeat(2)[:, None], 1.0) * _TYPICAL


def _first_rates(votes: Votes) -> SurveyRates:
    labels, n_species = votes.labels, len(votes.species)
    by_worker = votes.summed(labels.worker, len(labels.workers))
    favourite = (by_worker.argmax(axis=1) if n_species else np.zeros(len(labels.workers))).astype(np.int32)
    even = np.full(n_species + 1, 1 / (n_species + 1))
    return SurveyRates(
        worker=np.ones((len(favourite), N_OUTCOMES)),
        species=np.ones((n_species + 1, N_OUTCOMES)),
        situation=_prior_situations(),
        confusion=_confusion(np.zeros((n_species + 1, n_species + 1)), even, even),
        guesses=even,
        favourite=favourite,
        habit=np.zeros(len(favourite)),
        share=even,
        log_size=_log_size(np.zeros(n_species + 2), even),
        log_level=np.log(_shares(np.ones(len(_LEVELS)))),
    )


def _updated(rates: SurveyRates, tally: Tally) -> SurveyRates:
    """The M step. Each factor gets its mean under a gamma prior, given the others (iterative scaling).

    Workers, species and situations all see the same overall error. It is given to the situations alone, which
    also take up the mean of the others.
    """
    seen, predicted = tally.situation.clip(0)
    typical = _prior_situations()
    level = (rates.situation / typical).mean(axis=0)
    overall = (seen.sum(axis=0) + 1) / (predicted.sum(axis=0) + level)

    def rescaled(factors: np.ndarray, counts: np.ndarray, prior: Any, mean: Any = 1.0) -> np.ndarray:
        return (counts[0].clip(0) + prior) / (counts[1] * overall / factors + prior / mean)

    worker = rescaled(rates.worker, tally.worker, _WORKER_PRIOR)
    # An unnamed animal is of some species, so they share what happened to it, and it is like them.
    spread = tally.species + rates.share[:, None] * tally.species[:, -1:]
    species = rescaled(
        rates.species, spread, _SHARED_PRIOR + _SPECIES_PULL * spread[1] * overall / rates.species
    )
    species[-1] = rates.share @ np.vstack([species[:-1], np.ones(N_OUTCOMES)])
    situation = rescaled(rates.situation, tally.situation, _SHARED_PRIOR, typical * level) * overall

    # A species that no one checked gets one tick, which is as likely to be true as any other.
    n_true, n_false = tally.species[0, :, RIGHT].sum(), tally.guesses.sum() + tally.confusion.sum()
    precision = (n_true + _SHARED_PRIOR * _TYPICAL[RIGHT]) / (n_true + n_false + _SHARED_PRIOR)
    share = _shares(tally.share.clip(0) + precision)
    guesses = _shares(tally.guesses.clip(0) + (1 - precision) + len(share) * share)
    n_guesses = tally.worker[0][:, [GUESS, FALSE_ALARM, EXTRA]].sum(axis=1).clip(0)
    excess = (tally.favourite - guesses[rates.favourite] * n_guesses).clip(0)
    return rates._replace(
        worker=worker,
        species=species,
        situation=situation,
        confusion=_confusion(tally.confusion, guesses, share),
        guesses=guesses,
        habit=excess / (n_guesses * (1 - guesses[rates.favourite]) + _SHARED_PRIOR),
        share=share,
        log_size=_log_size(tally.size, share),
        log_level=np.log(_shares(tally.level + _SHARED_PRIOR)),
    )


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _confusion(counts: np.ndarray, guesses: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Each species' look-alikes, leaning on the guesses. The unnamed species has those of all together."""
    counts = counts.clip(0) + _SHARED_PRIOR * guesses
    np.fill_diagonal(counts[:-1], 0)
    confusion = _shares(counts)
    confusion[-1] = share @ confusion
    return confusion


def _log_size(counts: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The log of each size's share of subjects, over the sum across sets of that size of their shares' product."""
    sums = np.append(0.0, np.full(len(share), -np.inf))
    for log_share in np.log(share):
        sums[1:] = np.logaddexp(sums[1:], sums[:-1] + log_share)
    # A set of two that no one checked is likelier to be true than half made up. Larger ones get steadily rarer.
    prior = 0.3 ** (np.arange(len(counts)) - 2).clip(0, 12)
    return np.log(_shares(counts.clip(0) + prior)) - sums


def _widened(rates: SurveyRates, worker: np.ndarray, n_species: int) -> SurveyRates:
    """The rates for the workers at these places (-1 if new). New species are as rare as the unnamed one."""
    old = np.arange(n_species + 1).clip(0, len(rates.share) - 1)
    return rates._replace(
        worker=np.vstack([rates.worker, np.ones(N_OUTCOMES)])[worker],
        species=rates.species[old],
        confusion=np.ascontiguousarray(rates.confusion[old][:, old]),
        guesses=rates.guesses[old],
        favourite=np.append(rates.favourite, 0).astype(np.int32)[worker],
        habit=np.append(rates.habit, 0.0)[worker],
        share=_shares(rates.share[old]),
        log_size=np.pad(rates.log_size, (0, len(old) - len(rates.share)), "edge"),
    )
