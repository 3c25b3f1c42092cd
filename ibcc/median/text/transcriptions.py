"""Transcriptions across a data set: vote on the words, then on their case, spelling and punctuation."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.errors import InputError
from ibcc.median.reliability import Kind, Rows
from ibcc.median.text import tokens
from ibcc.median.text.alignment import Ballot, tally, winners

MAX_TOKENS = 5000
# Where workers repeat each other's mistakes this often, a majority says little and reliability counts in full.
# Where they never do, two who agree are nearly always right, and reliability does little more than break ties.
_SHARED_MISTAKES, _LEAST_POWER = 0.05, 0.2
_JUDGING = 0.5


class Texts(Kind):
    """Answers as free text. Words are compared without their case or the punctuation around them."""

    def __init__(
        self, texts: Any, rows: Rows, items: Any, unit: str = "word", n_jobs: int | None = None
    ) -> None:
        self.rows, self.unit, self.n_jobs = rows, tokens.check_unit(unit), n_jobs
        # NUL marks the words' places later on, and a no-break space should not split the vote on a space.
        self.texts = tokens.clean(texts).str.replace_many(["\0", "\xa0"], ["", " "]).str.strip_chars()
        found = self.texts.str.extract_all(tokens.LOOSE[unit])
        length = found.list.len().to_numpy().astype(np.int64)
        if length.max() > MAX_TOKENS:
            raise InputError(
                f"An answer on item {items[rows.item[length.argmax()]]} has {length.max():,} {unit}s, and the "
                f"limit is {MAX_TOKENS:,}. Split the texts into pages or lines."
            )
        self.form, self.forms = _encode(found.filter(length > 0).explode().drop_nulls())
        word, vocabulary = _encode(tokens.fold(self.forms))
        self.ballot = Ballot(word[self.form], length, vocabulary, rows, n_jobs)
        self.ballot.vote(np.ones(len(length)))
        self.power = np.clip(self.ballot.shared_mistakes() / _SHARED_MISTAKES, _LEAST_POWER, 1)

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        self.reliability = reliability
        # Workers are judged by a more even vote, or the heavy ones would be marked against their own words.
        return self._vote(self.power * _JUDGING)

    def _vote(self, power: float) -> np.ndarray:
        return self.ballot.vote(self.rows.without_dictators(self.reliability**power))

    def columns(self) -> dict[str, Any]:
        ballot, rows = self.ballot, self.rows
        distances = self._vote(self.power)
        kept = np.flatnonzero(ballot.kept)
        item, support = ballot.column_item[kept], ballot.votes[ballot.winner[kept]]
        # Each token's place among all the results' words, or -1.
        place = np.where(ballot.kept, np.cumsum(ballot.kept) - 1, -1)[ballot.column]
        backs = (place >= 0) & (ballot.winner[ballot.column] == ballot.candidate)
        words = self.forms.gather(self._elect(place, self.form, backs, len(kept)))
        if self.unit == "word":
            words = self._respell(words, support, place, kept)
        before, ending = self._punctuation(words, place, item)

        agreement = (support / ballot.turnout[item]).round(5)
        position = np.arange(len(item)) - np.searchsorted(item, item)
        self.words = pl.DataFrame({"item": item, "position": position, "word": words, "agreement": agreement})
        doubtful = agreement <= 0.5
        joined = _join(before + words, item, "", len(rows.count)) + ending
        return {
            "label": joined.to_pandas().array,
            "agreement": rows.mean(1 - distances),
            "doubtful": _join(words.filter(doubtful), item[doubtful], " | ", len(rows.count))
            .to_pandas()
            .array,
        }

    def _elect(
        self, seat: np.ndarray, choice: np.ndarray, voice: np.ndarray, n_seats: int, answer: Any = None
    ) -> np.ndarray:
        """Each seat's choice with the most weight times `voice`, or -1. Rows are tokens, or else of `answer`."""
        voting = voice > 0
        weight = (
            self.ballot.weights[(self.ballot.answer if answer is None else answer)[voting]] * voice[voting]
        )
        seats, choices, pair = tally(seat[voting], choice[voting])
        best, elected = winners(seats, np.bincount(pair, weight)), np.full(n_seats, -1)
        elected[seats[best]] = choices[best]
        return elected

    def _respell(
        self, words: pl.Series, support: np.ndarray, place: np.ndarray, kept: np.ndarray
    ) -> pl.Series:
        """Vote letter by letter where three or more all spell an unfamiliar word differently."""
        ballot = self.ballot
        winner = ballot.winner[kept]
        unsettled = (
            (ballot.copies[winner] == 1) & ~ballot.familiar[winner] & (np.bincount(ballot.column)[kept] > 2)
        )
        if not unsettled.any():
            return words
        voters = np.flatnonzero((place >= 0) & unsettled[place])
        voters = voters[np.argsort(place[voters], kind="stable")]
        places, word = np.unique(place[voters], return_inverse=True)
        spellings = self.forms.gather(self.form[voters]).str.head(MAX_TOKENS)
        letters = Texts(spellings, Rows(word, word, len(places)), places, "character", self.n_jobs)
        letters.solve(ballot.weights[ballot.answer[voters]])
        result = letters.columns()
        spelt = pl.Series(pd.Series(result["label"]))
        # Unrelated words would blend into nonsense, so every letter needs a majority.
        clear = np.asarray(result["doubtful"] == "") & (result["agreement"] > 0.5)
        clear &= (tokens.fold(spelt) != tokens.fold(words.gather(places))).to_numpy()
        support[places[clear]] = 0
        return words.scatter(places[clear], spelt.filter(clear))

    def _punctuation(
        self, words: pl.Series, place: np.ndarray, item: np.ndarray
    ) -> tuple[pl.Series, pl.Series]:
        """What stands before each word of the results, and at the end of each result."""
        ballot, rows = self.ballot, self.rows
        between = self.texts.str.replace_all(tokens.LOOSE[self.unit], "\0").str.split("\0").explode()
        mark, marks = _encode(between)
        marks = marks.append(pl.Series([""]))  # For the seats that nobody votes on, which hold -1.
        token_start, every_answer = tokens.starts(ballot.length), np.arange(len(ballot.length))
        opens_result = np.diff(item, prepend=-1, append=-1) != 0
        opens_answer = np.diff(ballot.answer, prepend=-1) != 0
        # Those who have both neighbours decide. Others who have the word count only if there are none.
        follows = ~opens_answer & (np.roll(place, 1) == place - 1)
        voice = np.where(opens_result[place], opens_answer, follows + 1e-6 * ~opens_answer) * (place >= 0)
        before = marks.gather(
            self._elect(place, mark[np.arange(len(place)) + ballot.answer], voice, len(item))
        )
        if self.unit == "word":
            spaced = self._is_spaced(words)
            fused = (before == "").to_numpy() & spaced & np.roll(spaced, 1) & ~opens_result[:-1]
            before = before.scatter(np.flatnonzero(fused), " ")

        last = np.append(place, -1)[np.where(ballot.length > 0, token_start[1:] - 1, -1)]
        wordless = np.bincount(item, minlength=len(rows.count))[rows.item] == 0
        closes = np.where(wordless, ballot.length == 0, (last >= 0) & opens_result[last + 1])
        ending = self._elect(
            rows.item, mark[token_start[1:] + every_answer], closes, len(rows.count), every_answer
        )
        return before, marks.gather(ending)

    @staticmethod
    def _is_spaced(words: pl.Series) -> np.ndarray:
        return words.str.contains(f"^{tokens.SPACED_WORD}$").to_numpy()


def _encode(values: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each value's position among the sorted distinct values, and those."""
    coded = values.rechunk().to_arrow().dictionary_encode()
    distinct = pl.Series(coded.dictionary, dtype=pl.String)
    order = distinct.arg_sort().to_numpy()
    return np.argsort(order)[coded.indices.to_numpy()], distinct.gather(order)


def _join(pieces: pl.Series, item: np.ndarray, separator: str, n_items: int) -> pl.Series:
    """Each item's pieces as one text, empty where it has none."""
    table = pl.DataFrame({"item": item, "piece": pieces})
    joined = table.group_by("item").agg(pl.col("piece").str.join(separator))
    return pl.repeat("", n_items, eager=True).scatter(joined["item"], joined["piece"])
