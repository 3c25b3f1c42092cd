"""The vote on each column of the lined-up transcriptions."""

import numpy as np
import pandas as pd
import polars as pl
from pandas.util import hash_array
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from ibcc.kernels.blocks import expand_ranges
from ibcc.kernels.compile import kernel
from ibcc.median.reliability import Rows
from ibcc.median.text.alignment import align, signatures
from ibcc.median.text.tokens import letters, starts

# In votes of an item's average answer. docs/transcriptions.md says how each was chosen.
OMISSION = 0.8  # People leave words out more often than they invent them.
NEAR_MISS = 0.5  # What a like word lends, times the square of the likeness.
UNFAMILIAR = 0.25  # Taken from a word that the other items do not bear out.
_FAR_COMMONER = 10
_MOST_COMPARED = 64


def winners(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The position of each group's best score. `group` is sorted. Within 1e-12, the first wins."""
    if not len(group):
        return group
    opens = np.r_[True, group[1:] != group[:-1]]
    best = np.maximum.reduceat(score, np.flatnonzero(opens))
    tied = np.flatnonzero(score >= best[np.cumsum(opens) - 1] - 1e-12)
    return tied[np.r_[True, np.diff(group[tied]) > 0]]


def tally(group: np.ndarray, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (group, choice) pairs, by group and then as first seen, as two arrays; and each row's pair."""
    group, choice = (np.require(codes, np.int64, ["C", "W"]) for codes in (group, choice))
    pair, first = np.empty((2, len(group)), np.int64)
    latest = np.full(choice.max(initial=0) + 1, -1)
    first = first[: _number_pairs(group, choice, starts(np.bincount(group)), latest, pair, first)]
    return group[first], choice[first], pair


@kernel
def _number_pairs(
    group: np.ndarray,
    choice: np.ndarray,
    start: np.ndarray,
    latest: np.ndarray,
    pair: np.ndarray,
    first: np.ndarray,
) -> int:
    """Fill in each row's `pair` and each pair's `first` row, and count the pairs. `latest` is a choice's last pair."""
    # The rows are sorted by group into `first`, whose pairs then overwrite only rows that have been read.
    for row in range(len(group)):
        first[start[group[row]]] = row
        start[group[row]] += 1
    n_pairs = 0
    for at in range(len(group)):
        row = first[at]
        known = latest[choice[row]]
        if known < 0 or group[first[known]] != group[row]:
            known = latest[choice[row]] = n_pairs
            first[known] = row
            n_pairs += 1
        pair[row] = known
    return n_pairs


class Ballot:
    """Every item's answers in columns, where each distinct word of a column is a candidate.

    Answer a has `length[a]` tokens, and token t is `vocabulary[word[t]]`. After `vote`, `winner` holds each
    column's candidate, and `kept` says whether it beat leaving the column out.
    """

    def __init__(
        self, word: np.ndarray, length: np.ndarray, vocabulary: pl.Series, rows: Rows, n_jobs: int | None
    ) -> None:
        self.rows, self.length = rows, length
        self.answer = np.repeat(np.arange(len(length)), length)
        # Each word of each item, as `item_word`, and the answers that use it.
        self.word_item, word_of, self.item_word = tally(rows.item[self.answer], word)
        self.used, self.user, _ = tally(self.item_word, self.answer)
        self.users = np.bincount(self.used)
        # The typical answers have most of the words that others use, and fewest that others do not.
        oddness = self.by_answer(rows.count[rows.item[self.answer]] - 2 * self.users[self.item_word])
        order = np.lexsort((oddness, rows.item))
        column, width = align(
            word, starts(length), rows.start, order, signatures(*letters(vocabulary)), n_jobs
        )
        self.column = column + starts(width)[rows.item[self.answer]]
        self.column_item = np.repeat(np.arange(len(width)), width)
        self.candidate_column, self.candidate_word, self.candidate = tally(self.column, word)
        self.copies = np.bincount(self.candidate)

        items_using = np.bincount(word_of)[self.candidate_word]
        self.lender, self.borrower = _rivals(np.bincount(self.candidate_column))
        rivals = (
            vocabulary.gather(self.candidate_word[side]).to_list() for side in (self.lender, self.borrower)
        )
        self.likeness = cpdist(*rivals, scorer=Levenshtein.normalized_similarity, dtype=np.float64)
        # A word is unfamiliar if no other item has it, or if it looks like a slip for a far commoner rival.
        self.familiar = items_using > 1
        commoner = items_using[self.lender] >= _FAR_COMMONER * items_using[self.borrower]
        self.familiar[self.borrower[commoner & (self.likeness > 0.5)]] = False

        # A short answer that shares few words with the rest is junk, and its omissions mean little.
        self.echoed = self.copies > 1
        self.echoed[self.borrower[self.likeness > 0.5]] = True
        self.echo = self.by_answer(self.echoed[self.candidate]) / np.maximum(length, 1)
        coverage = length / np.maximum(np.maximum.reduceat(length, rows.start[:-1]), 1)[rows.item]
        self.credit = np.minimum(np.maximum(2 * self.echo, coverage), 1)

    def vote(self, weights: np.ndarray, skip_blanks: bool = False) -> np.ndarray:
        """Decide every column. Return the share of each answer's words that differ from the result."""
        rows, written = self.rows, self.length > 0
        # Exact ties go to one answer throughout, so that the result is no patchwork.
        place = np.arange(len(weights)) - rows.start[rows.item]
        weights = weights / rows.mean(weights)[rows.item] + 1e-6 * self.echo + 1e-9 / (1 + place)
        self.weights, self.turnout = weights, rows.total(weights * written)
        self.votes = np.bincount(self.candidate, weights[self.answer])
        lent = np.bincount(self.borrower, self.likeness**2 * self.votes[self.lender], len(self.votes))
        score = self.score = self.votes + NEAR_MISS * lent - UNFAMILIAR * ~self.familiar
        self.winner = winners(self.candidate_column, score)

        omitting = weights * self.credit
        omitted = rows.total(omitting)[self.column_item] - np.bincount(self.column, omitting[self.answer])
        # Blanks count as skips, unless they are the majority and nobody confirms anybody's words.
        blank = (rows.total(~written) > rows.count / 2) & (rows.total(self.echo) == 0) & (not skip_blanks)
        # Two in three who have a word in a place show that there is one, even if they differ on what it is.
        attested = 3 * np.bincount(self.column) >= 2 * rows.total(written)[self.column_item]
        self.kept = ((score[self.winner] > OMISSION * omitted) | attested) & ~blank[self.column_item]
        return self.distances()

    def distances(self) -> np.ndarray:
        """The share of each answer's words that differ from the result."""
        in_result = self.kept[self.column]
        size = self._by_item(self.kept)[self.rows.item] + self.by_answer(~in_result)
        matching = self.by_answer(in_result & (self.winner[self.column] == self.candidate))
        return (size - matching) / np.maximum(size, 1)

    def mend_patchwork(self) -> None:
        """Take each stretch of words that nobody confirms from one answer, and not a word from each."""
        confirmed = self.kept & self.echoed[self.winner]
        stretch = np.cumsum(confirmed | (np.diff(self.column_item, prepend=-1) != 0))
        loose = self.kept & ~confirmed
        patchy = ~confirmed & (np.bincount(stretch, loose)[stretch] > 1)
        tokens = np.flatnonzero(patchy[self.column])
        column = self.column[tokens]
        stretches, _, version = tally(stretch[column], self.answer[tokens])
        merit = np.where(self.kept[column], self.score[self.candidate[tokens]], -OMISSION)
        self._adopt(patchy, tokens[np.isin(version, winners(stretches, np.bincount(version, merit)))])

    def prefer_whole_answers(self, style: np.ndarray) -> np.ndarray:
        """Make one answer an item's result, unless the answers line up and the vote improves on them all.

        `style` decides among answers with the same words. Returns each item's answer, or -1 where the vote stands.
        """
        rows, written = self.rows, self.length > 0
        n_written, n_kept = rows.total(written), self._by_item(self.kept)
        # Twins are known by the sum of a hash of each word and its place.
        place = np.arange(len(self.answer)) - starts(self.length)[self.answer]
        wording = self.by_answer(hash_array(place * len(self.users) + self.item_word + 1) >> 24)
        twins = tally(rows.item, pd.factorize(wording)[0])[2]
        is_majority = written & (np.bincount(twins)[twins] > np.maximum(n_written / 2, 1)[rows.item])
        lacking, is_lost = self._shared_words_lacking(n_written)
        distance = np.where(is_majority, -1, self.distances() + is_lost[rows.item] * lacking)
        merit = -distance.round(9) + 1e-10 * style / rows.total(style)[rows.item].clip(min=1)
        # A blank is as far as can be from any words, and must not win a tie with them.
        nearest = winners(rows.item, 1e6 * merit - (~written & (n_kept > 0)[rows.item]))
        lined_up = (n_written > 2) & (2 * self._by_item(self.kept & self.echoed[self.winner]) > n_kept)
        whole = np.where(lined_up & (distance[nearest] > 0) & ~is_lost, -1, nearest)
        self._adopt(
            (whole >= 0)[self.column_item], np.flatnonzero(whole[rows.item[self.answer]] == self.answer)
        )
        return whole

    def _shared_words_lacking(self, n_written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of the words that two in three use each answer lacks, and whether each result lacks any.

        The vote loses such a word when people put it in different places.
        """
        item, word, used, user = self.word_item, self.item_word, self.used, self.user
        is_shared = 3 * self.users >= 2 * np.maximum(n_written, 2)[item]
        in_result = (
            np.bincount(word, self.kept[self.column] & (self.winner[self.column] == self.candidate)) > 0
        )
        n_shared, n_lost = (
            np.bincount(item, words, len(n_written)) for words in (is_shared, is_shared & ~in_result)
        )
        return n_shared[self.rows.item] - np.bincount(user, is_shared[used], len(self.length)), n_lost > 0

    def _adopt(self, columns: np.ndarray, tokens: np.ndarray) -> None:
        """Let these tokens be the result in the marked columns."""
        self.kept[columns] = False
        self.kept[self.column[tokens]] = True
        self.winner[self.column[tokens]] = self.candidate[tokens]

    def is_confirmed(self) -> np.ndarray:
        """By item, whether most who wrote, and two at least, are with the result on each word that it has or omits."""
        n_written = self.rows.total(self.length > 0)
        needed = np.maximum(n_written / 2, 1)[self.column_item]
        omitting = n_written[self.column_item] - np.bincount(self.column)
        backing = np.where(self.kept, self.copies[self.winner], omitting)
        return (self._by_item(backing <= needed) == 0) & (self._by_item(self.kept) > 0)

    def shared_mistakes(self) -> float:
        """The chance that a given other answer repeats a word that lost the vote."""
        copies, column = np.delete(self.copies, self.winner), np.delete(self.candidate_column, self.winner)
        chances = copies @ (self.rows.count[self.column_item[column]] - 1)
        return float(copies @ (copies - 1) / (chances + 100))  # The 100 steadies small data sets.

    def _by_item(self, per_column: np.ndarray) -> np.ndarray:
        return np.bincount(self.column_item, per_column, len(self.rows.count))

    def by_answer(self, per_token: np.ndarray) -> np.ndarray:
        """The sum of a value over each answer's tokens."""
        return np.bincount(self.answer, per_token, len(self.length))


def _rivals(n_candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every ordered pair of candidates that share a column."""
    column = np.repeat(np.arange(len(n_candidates)), n_candidates)
    compared = np.flatnonzero(n_candidates[column] <= _MOST_COMPARED)
    owner, second = expand_ranges(starts(n_candidates), column[compared])
    first = compared[owner]
    return first[first != second], second[first != second]
