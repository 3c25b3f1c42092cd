"""Transcriptions across a data set: a vote on each word where the answers line up, or else a whole answer."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandas.util import hash_array

from ibcc.errors import InputError
from ibcc.kernels.blocks import expand_ranges
from ibcc.median.reliability import Rows, Solver
from ibcc.median.text import tokens
from ibcc.median.text.ballot import Ballot, tally, winners

MAX_TOKENS = 5000
# Where workers repeat each other's mistakes this often, a majority says little and reliability counts in full.
# Where they never do, two who agree are nearly always right, and reliability does little more than break ties.
_SHARED_MISTAKES, _LEAST_POWER = 0.05, 0.2
_JUDGING = 0.5
# Stands between the halves of a word that another answer has as two.
_FUSED = "\0"


class Texts(Solver):
    """Answers as free text. Words are compared without their case or the punctuation around them."""

    def __init__(
        self,
        texts: pd.Series,
        rows: Rows,
        items: pd.Index,
        unit: str = "word",
        skip_blanks: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.rows, self.unit, self.skip_blanks = rows, tokens.check_unit(unit), skip_blanks
        # Each distinct text is cut up once.
        text, distinct = _encode(pl.Series(texts, dtype=pl.String))
        # NUL marks the words' places later on, and a no-break space should not split the vote on a space.
        distinct = tokens.clean(distinct).str.replace_many(["\0", "\xa0"], ["", " "]).str.strip_chars()
        self.texts = distinct.gather(text)
        found = distinct.str.extract_all(tokens.LOOSE[unit])
        sizes = found.list.len().to_numpy().astype(np.int64)
        length = sizes[text]
        if length.max() > MAX_TOKENS:
            raise InputError(
                f"An answer on item {items[rows.item[length.argmax()]]} has {length.max():,} {unit}s, and the "
                f"limit is {MAX_TOKENS:,}. Split the texts into pages or lines."
            )
        # A text is a mark before each word, and one more at its end.
        mark, self.marks = _encode(
            distinct.str.replace_all(tokens.LOOSE[unit], "\0")
            .str.split("\0")
            .explode()
            .append(pl.Series([_FUSED]))
        )
        form, self.forms = _encode(found.filter(sizes > 0).explode().drop_nulls())
        answer, token = expand_ranges(tokens.starts(sizes), text)
        self.form, self.mark = form[token], mark[token + text[answer]]
        self.ending = mark[np.cumsum(sizes + 1) - 1][text]
        if unit == "word":
            length += np.bincount(self._split_fused_words(answer), minlength=len(length))
        word, vocabulary = _encode(tokens.fold(self.forms))
        self.ballot = Ballot(word[self.form], length, vocabulary, rows, n_jobs)
        self.ballot.vote(np.ones(len(length)))
        self.power = np.clip(self.ballot.shared_mistakes() / _SHARED_MISTAKES, _LEAST_POWER, 1)

    def _split_fused_words(self, answer: np.ndarray) -> np.ndarray:
        """Make "Eof" two tokens where another answer on the item has "E of". Return the answer of each such word."""
        lower, form = self.forms.str.to_lowercase(), self.form
        # A sum over the letters rules out nearly all neighbours, without joining their text.
        points, start = tokens.letters(lower)
        weight = np.diff(np.r_[np.uint64(0), np.cumsum(hash_array(points))][start])[form]
        may_fuse = pl.Series(weight[:-1] + weight[1:]).is_in(pl.Series(weight).unique().implode()).to_numpy()
        is_apart = (self.marks != "").to_numpy()[self.mark[1:]] & (answer[:-1] == answer[1:])
        at = np.flatnonzero(may_fuse & is_apart)
        first, second = lower.gather(form[at]), lower.gather(form[at + 1])
        cut = self.forms.gather(form[at]).str.len_chars()
        pairs = pl.DataFrame({"item": self.rows.item[answer[at]], "word": first + second, "cut": cut})
        # "1 2" is not "12".
        pairs = pairs.filter(~(first.str.contains(r"\d$") & second.str.contains(r"^\d")))
        at = np.flatnonzero(lower.is_in(pairs["word"].implode()).to_numpy()[form])
        fused = pl.DataFrame(
            {"at": at, "item": self.rows.item[answer[at]], "word": lower.gather(form[at])}
        ).join(pairs.group_by("item", "word").min(), on=["item", "word"], maintain_order="left")
        at = fused["at"].to_numpy()
        whole = pl.lit(self.forms.gather(form[at]))
        halves = fused.select(pl.concat([whole.str.slice(0, "cut"), whole.str.slice("cut")])).to_series()
        code, forms = _encode(pl.concat([self.forms, halves]))
        heads, tails = code[len(self.forms) :].reshape(2, -1)
        form = code[form]
        form[at] = heads
        self.form, self.forms = np.insert(form, at + 1, tails), forms
        self.mark = np.insert(self.mark, at + 1, (self.marks == _FUSED).arg_true()[0])
        return answer[at]

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        self.reliability = reliability
        # Workers are judged by a more even vote, or the heavy ones would be marked against their own words.
        return self._vote(self.power * _JUDGING)

    def _vote(self, power: float) -> np.ndarray:
        return self.ballot.vote(self.rows.without_dictators(self.reliability**power), self.skip_blanks)

    def columns(self) -> dict[str, Any]:
        ballot, rows, n_items = self.ballot, self.rows, len(self.rows.count)
        self._vote(self.power)
        ballot.mend_patchwork()
        whole = ballot.prefer_whole_answers(self._style())
        words, ending = self._compose(whole)
        label = _join(words["before"] + words["word"], words["item"], "", n_items) + ending
        position = pl.int_range(pl.len()).over("item").alias("position")
        self.words = words.select("item", position, "word", "agreement")
        doubtful = words.filter(pl.col("agreement") <= 0.5)
        result = label.gather(rows.item)
        # An answer without words, such as "?", matches only itself.
        distances = np.where(ballot.length > 0, ballot.distances(), (self.texts != result).to_numpy())
        support = self._support(label, distances == 0, whole)
        return {
            "label": label.to_pandas().array,
            "agreement": rows.mean(1 - distances),
            "doubtful": _join(doubtful["word"], doubtful["item"], " | ", n_items).to_pandas().array,
            **{name: column.array for name, column in support.to_pandas().items()},
        }

    def _style(self) -> np.ndarray:
        """How much of the weight shares each answer's capitals and punctuation."""
        ballot = self.ballot

        def shared(seat: np.ndarray, choice: np.ndarray, weights: np.ndarray) -> np.ndarray:
            pair = tally(seat, choice)[2]
            return np.bincount(pair, weights)[pair]

        weights = ballot.weights[ballot.answer]
        inside = shared(ballot.column, self.form, weights)
        inside += shared(ballot.column, self.mark, weights * self._clarity())
        return ballot.by_answer(inside) + shared(self.rows.item, self.ending, ballot.weights)

    def _clarity(self) -> np.ndarray:
        """By token, what its spacing counts for. A space is more often lost than added, so it wins a tie."""
        return np.where((self.marks == _FUSED).to_numpy()[self.mark], 0.999, 1.0)

    def _compose(self, whole: np.ndarray) -> tuple[pl.DataFrame, pl.Series]:
        """The results' words, with their item, agreement and what stands before them; and each result's ending."""
        ballot, rows = self.ballot, self.rows
        kept = np.flatnonzero(ballot.kept)
        item = ballot.column_item[kept]
        # Where an answer is taken whole, it alone has a say.
        say = ballot.weights * ((whole[rows.item] < 0) | (whole[rows.item] == np.arange(len(rows.item))))
        # Each token's place among all the results' words, or -1.
        place = np.where(ballot.kept, np.cumsum(ballot.kept) - 1, -1)[ballot.column]
        voice = say[ballot.answer] * (place >= 0)
        backs = ballot.winner[ballot.column] == ballot.candidate
        word = _elect(place, self.form, voice * backs, self.forms, len(kept))

        opens_result = np.diff(item, prepend=-1, append=-1) != 0
        opens_answer = np.diff(ballot.answer, prepend=-1) != 0
        # Those who have both neighbours decide. Others who have the word count only if there are none.
        follows = ~opens_answer & (np.roll(place, 1) == place - 1)
        # A word is joined to the one before it only by someone who typed both so.
        may_vote = (self.marks != _FUSED).to_numpy()[self.mark] | (follows & backs & np.roll(backs, 1))
        inside = (follows * self._clarity() + 1e-6 * ~opens_answer) * may_vote
        voice *= np.where(opens_result[place], opens_answer, inside)
        before = _elect(place, self.mark, voice, self.marks, len(kept))
        touching = np.flatnonzero((before == "").to_numpy() & ~opens_result[:-1] & (whole[item] < 0))
        if self.unit == "word" and len(touching):
            spaced = word.gather(np.r_[touching - 1, touching]).str.contains(f"^{tokens.SPACED_WORD}$")
            before = before.scatter(touching[spaced.to_numpy().reshape(2, -1).all(axis=0)], " ")

        last = np.append(place, -1)[np.where(ballot.length > 0, np.cumsum(ballot.length) - 1, -1)]
        closes = (whole[rows.item] >= 0) | ((last >= 0) & opens_result[last + 1])
        agreement = (ballot.votes[ballot.winner[kept]] / ballot.turnout[item]).round(5)
        words = pl.DataFrame({"item": item, "before": before, "word": word, "agreement": agreement})
        if (is_half := before == _FUSED).any():
            words = words.group_by((~is_half).cum_sum().alias("whole"), maintain_order=True).agg(
                pl.col("item", "before").first(), pl.col("word").str.join(""), pl.col("agreement").min()
            )
        return words, _elect(rows.item, self.ending, say * closes, self.marks, len(rows.count))

    def _support(self, label: pl.Series, same_words: np.ndarray, whole: np.ndarray) -> pl.DataFrame:
        """How many answers match each result, that in words, and whether most who wrote bear it out."""
        rows, result = self.rows, label.gather(self.rows.item)
        exact = (self.texts == result).to_numpy()
        spaced = exact.copy()
        alike = same_words & ~exact
        ours, theirs = (
            texts.filter(alike).str.to_lowercase().str.replace_all(r"\s+", "")
            for texts in (result, self.texts)
        )
        spaced[alike] = ours == theirs
        counts = {
            "exact": rows.total(exact),
            "spaced": rows.total(spaced),
            "matches": rows.total(exact | same_words),
            "written": rows.total((self.texts != "").to_numpy()),
            "n": rows.count,
        }
        table = pl.DataFrame(counts).cast(pl.Int64)
        table = table.with_columns(label=label, whole=whole, is_confirmed=self.ballot.is_confirmed())
        matches, share = pl.col("matches"), pl.format("{} of {}", "matches", "n")
        support = (
            pl.when((pl.col("whole") < 0) | (pl.col("is_confirmed") & (matches == 1)))
            .then(pl.lit("word by word"))
            .when(matches == 1)
            .then(pl.when(pl.col("written") > 1).then(pl.lit("no match")).otherwise(pl.lit("one answer")))
            .when(pl.col("label") == "")
            .then(share + " blank")
            .when(matches == pl.col("exact"))
            .then(share)
            .when(matches == pl.col("spaced"))
            .then(share + " after case and spacing")
            .otherwise(share + " after case, spacing and punctuation")
        )
        is_majority = (2 * matches > pl.col("written")) & (matches > 1)
        return table.select(
            n_matching=matches, support=support, is_agreed=is_majority | pl.col("is_confirmed")
        )


def _elect(
    seat: np.ndarray, choice: np.ndarray, voice: np.ndarray, texts: pl.Series, n_seats: int
) -> pl.Series:
    """For each seat, the one of `texts` that is chosen with the most voice. It is empty where nobody has any."""
    voting = voice > 0
    seats, choices, pair = tally(seat[voting], choice[voting])
    best = winners(seats, np.bincount(pair, voice[voting]))
    return pl.repeat("", n_seats, eager=True).scatter(seats[best], texts.gather(choices[best]))


def _encode(values: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each value's position among the distinct values, and those."""
    coded = values.rechunk().to_arrow().dictionary_encode()
    return coded.indices.to_numpy().astype(np.int64), pl.Series(coded.dictionary, dtype=pl.String)


def _join(pieces: pl.Series, item: pl.Series, separator: str, n_items: int) -> pl.Series:
    """Each item's pieces as one text, empty where it has none."""
    table = pl.DataFrame({"item": item, "piece": pieces})
    joined = table.group_by("item").agg(pl.col("piece").str.join(separator))
    return pl.repeat("", n_items, eager=True).scatter(joined["item"], joined["piece"])
