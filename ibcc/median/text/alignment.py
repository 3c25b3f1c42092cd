"""Lining up an item's transcriptions in columns, and the vote on each column."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
from pandas.util import hash_array
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from ibcc.kernels.blocks import expand_ranges
from ibcc.kernels.compile import inlined, kernel
from ibcc.kernels.threads import run_all, thread_count
from ibcc.median.reliability import Rows
from ibcc.median.text.tokens import letters, starts

# Against a gap's cost of 1. Unlike words cost more than like ones, so a misspelling finds its word.
_NEAREST, _FARTHEST = 0.5, 1.5
_PASSES = 2
# Only an item's most typical answers make its columns, so that time grows with the answers and not their square.
_CORE = 50
# Table cells in one kernel call, which keeps Ctrl-C prompt.
_CELLS_PER_CALL = 20_000_000
_MATCH, _SKIP, _INSERT = 0, 1, 2
# In votes of an item's average answer. docs/transcriptions.md says how each was chosen.
OMISSION = 0.8  # People leave words out more often than they invent them.
NEAR_MISS = 0.5  # What a like word lends, times the square of the likeness.
UNFAMILIAR = 0.25  # Taken from a word that the other items do not bear out.
_FAR_COMMONER = 10
_MOST_COMPARED = 64


def align(
    word: np.ndarray,
    token_start: np.ndarray,
    answer_start: np.ndarray,
    order: np.ndarray,
    signature: np.ndarray,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each token's column within its item, and each item's number of columns.

    Answer a holds `word[token_start[a]:token_start[a + 1]]`, and item i the answers from `answer_start[i]`.
    Answers join the alignment one by one, in `order`, each at the least sum of costs to those
    already there. A second pass takes each out and puts it back. Those past `_CORE` are then laid beside it.
    """
    tokens = expand_ranges(token_start, order)[1]
    word, token_start = word[tokens], starts(np.diff(token_start)[order])
    column = np.full(len(word), -1, np.int32)
    width = np.zeros(len(answer_start) - 1, np.int64)
    n_answers = np.diff(answer_start)
    n_core = np.minimum(n_answers, _CORE)
    longest = np.maximum.reduceat(np.diff(token_start), answer_start[:-1])
    cells_per_step = longest**2 + 4 * longest * n_core + 1
    steps = n_answers + (_PASSES - 1) * n_core
    batch = np.cumsum(cells_per_step * steps) // _CELLS_PER_CALL
    # An item too large for one call forms a batch of its own, and is aligned a few steps at a time.
    large = np.flatnonzero(cells_per_step * steps > _CELLS_PER_CALL)
    edges = np.unique(np.r_[0, np.flatnonzero(np.diff(batch)) + 1, large, large + 1, len(width)])

    def run(call: tuple[int, int, int, int]) -> None:
        _align_items(word, token_start, answer_start, signature, column, width, *call)

    calls = []
    for first, last in itertools.pairwise(edges):
        n_steps = steps[first:last].max()
        stride = n_steps if last > first + 1 else max(1, _CELLS_PER_CALL // cells_per_step[first])
        calls.append([(first, last, step, step + stride) for step in range(0, n_steps, stride)])
    n_threads = thread_count(n_jobs, len(word))
    for turn in range(max(map(len, calls))):
        run_all(run, [batch_calls[turn] for batch_calls in calls if turn < len(batch_calls)], n_threads)

    # A word for which the core had no column gets one of its own, after the others.
    strays = np.flatnonzero(column < 0)
    item = np.searchsorted(token_start[answer_start], strays, side="right") - 1
    column[strays] = width[item] + np.arange(len(item)) - np.searchsorted(item, item)
    column[tokens] = column.copy()
    return column, width + np.bincount(item, minlength=len(width))


@kernel
def signatures(letters: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A set of 64 bits for each word, marking its letters and pairs of letters. Like words share many."""
    bits = np.zeros(len(start) - 1, np.uint64)
    for word in range(len(bits)):
        previous = 0
        for position in range(start[word], start[word + 1]):
            letter = letters[position]
            pair = ((previous * 1_000_003 + letter) * 2_654_435_761 >> 16) & 31
            bits[word] |= np.uint64(1) << np.uint64(letter & 31) | np.uint64(1) << np.uint64(32 + pair)
            previous = letter
    return bits


@inlined
def _count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@kernel
def _align_items(
    word: np.ndarray,
    token_start: np.ndarray,
    answer_start: np.ndarray,
    signature: np.ndarray,
    column: np.ndarray,
    width: np.ndarray,
    first_item: int,
    last_item: int,
    first_step: int,
    last_step: int,
) -> None:
    """Take these steps for these items. Each step places one answer, or places it anew."""
    for item in range(first_item, last_item):
        first, n_answers = answer_start[item], answer_start[item + 1] - answer_start[item]
        n_core = min(n_answers, _CORE)
        low, high = token_start[first], token_start[first + n_core]
        for step in range(first_step, min(last_step, n_answers + (_PASSES - 1) * n_core)):
            in_core = step < _PASSES * n_core
            answer = first + (step % n_core if in_core else step - (_PASSES - 1) * n_core)
            n_others = 0
            for other in range(first, first + min(step, n_core)):
                n_others += other != answer and token_start[other + 1] > token_start[other]
            own = slice(token_start[answer], token_start[answer + 1])
            column[own] = -1
            width[item] = _place(
                word[own],
                column[own],
                word[low:high],
                column[low:high],
                width[item],
                n_others,
                signature,
                in_core,
            )


@kernel
def _place(
    own_word: np.ndarray,
    own_column: np.ndarray,
    word: np.ndarray,
    column: np.ndarray,
    width: int,
    n_others: int,
    signature: np.ndarray,
    may_widen: bool,
) -> int:
    """Align an answer's words to the columns of the placed tokens, and return the new width.

    If it `may_widen` them, all are renumbered. Otherwise a word that matches no column stays at -1.
    """
    length = len(own_word)
    # Each column's distinct words, as a list linked through the first token of each.
    head, filled = np.full(width, -1, np.int64), np.zeros(width, np.int64)
    following, copies = np.zeros(len(word), np.int64), np.zeros(len(word), np.int64)
    for token in range(len(word)):
        at = column[token]
        if at >= 0:
            twin, last = head[at], -1
            while twin >= 0 and word[twin] != word[token]:
                twin, last = following[twin], twin
            if twin < 0:
                # New words go last, so that the common ones are found first.
                twin, following[token] = token, -1
                if last < 0:
                    head[at] = token
                else:
                    following[last] = token
            copies[twin] += 1
            filled[at] += 1

    move = np.empty((width + 1, length + 1), np.int8)
    cost, match = np.zeros(length + 1), np.zeros(length + 1)
    for j in range(length + 1):
        cost[j], move[0, j] = j * n_others, _INSERT
    for at in range(width):
        for j in range(length):
            match[j] = n_others - filled[at]
        member = head[at]
        while member >= 0:
            theirs = signature[word[member]]
            for j in range(length):
                if own_word[j] != word[member]:
                    ours = signature[own_word[j]]
                    shared = _count_bits(ours & theirs) / _count_bits(ours | theirs)
                    match[j] += copies[member] * (_FARTHEST - (_FARTHEST - _NEAREST) * shared)
            member = following[member]
        diagonal = cost[0]
        cost[0] += filled[at]
        move[at + 1, 0] = _SKIP
        for j in range(length):
            best, choice = cost[j + 1] + filled[at], _SKIP
            if diagonal + match[j] < best - 1e-9:
                best, choice = diagonal + match[j], _MATCH
            if cost[j] + n_others < best - 1e-9:
                best, choice = cost[j] + n_others, _INSERT
            diagonal = cost[j + 1]
            cost[j + 1], move[at + 1, j + 1] = best, choice

    # Walking back numbers the columns from the end; those left empty get no number.
    from_end, own = np.zeros(width, np.int64), np.zeros(length, np.int64)
    at, j, n_columns = width, length, 0
    while at > 0 or j > 0:
        choice = move[at, j]
        if choice != _INSERT:
            at -= 1
            from_end[at] = n_columns
        if choice != _SKIP:
            j -= 1
            own[j] = n_columns if may_widen or choice == _MATCH else -1
        n_columns += (choice != _SKIP and may_widen) or (choice != _INSERT and filled[at] > 0)
    for token in range(len(word)):
        if column[token] >= 0:
            column[token] = n_columns - 1 - from_end[column[token]]
    for j in range(length):
        if own[j] >= 0:
            own_column[j] = n_columns - 1 - own[j]
    return n_columns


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
    partners = np.repeat(np.where(n_candidates <= _MOST_COMPARED, n_candidates, 0), n_candidates)
    first = np.repeat(np.arange(len(partners)), partners)
    second = (
        np.arange(len(first))
        + (np.repeat(starts(n_candidates)[:-1], n_candidates) - starts(partners)[:-1])[first]
    )
    return first[first != second], second[first != second]
