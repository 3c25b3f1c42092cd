"""Transcriptions across a data set: a vote on each word where the answers line up, or else a whole answer."""

from typing import Any

import numpy as np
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
# Stands between the halves of a word that another answer has as two.
_FUSED = "\0"


class Texts(Kind):
    """Answers as free text. Words are compared without their case or the punctuation around them."""

    def __init__(
        self,
        texts: Any,
        rows: Rows,
        items: Any,
        unit: str = "word",
        skip_blanks: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.rows, self.unit, self.skip_blanks = rows, tokens.check_unit(unit), skip_blanks
        # NUL marks the words' places later on, and a no-break space should not split the vote on a space.
        self.texts = tokens.clean(texts).str.replace_many(["\0", "\xa0"], ["", " "]).str.strip_chars()
        found = self.texts.str.extract_all(tokens.LOOSE[unit])
        length = found.list.len().to_numpy().astype(np.int64)
        if length.max() > MAX_TOKENS:
            raise InputError(
                f"An answer on item {items[rows.item[length.argmax()]]} has {length.max():,} {unit}s, and the "
                f"limit is {MAX_TOKENS:,}. Split the texts into pages or lines."
            )
        between = self.texts.str.replace_all(tokens.LOOSE[unit], "\0").str.split("\0")
        is_ending = np.zeros(length.sum() + len(length), bool)
        is_ending[np.cumsum(length + 1) - 1] = True
        answer = np.repeat(np.arange(len(length)), length)
        typed = pl.DataFrame(
            {
                "answer": answer,
                "item": rows.item[answer],
                "form": found.filter(length > 0).explode().drop_nulls(),
                "before": between.explode().filter(~is_ending),
            }
        )
        if unit == "word":
            typed = _with_fused_words_split(typed)
        self.form, self.forms = _encode(typed["form"])
        self.mark, self.marks = _encode(typed["before"])
        self.ending, self.endings = _encode(between.list.last())
        word, vocabulary = _encode(tokens.fold(self.forms))
        length = np.bincount(typed["answer"], minlength=len(length))
        self.ballot = Ballot(word[self.form], length, vocabulary, rows, n_jobs)
        self.ballot.vote(np.ones(len(length)))
        self.power = np.clip(self.ballot.shared_mistakes() / _SHARED_MISTAKES, _LEAST_POWER, 1)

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
        distances = ballot.distances()
        n_matching, support = self._support(label, distances, whole)
        return {
            "label": label.to_pandas().array,
            "agreement": rows.mean(1 - distances),
            "doubtful": _join(doubtful["word"], doubtful["item"], " | ", n_items).to_pandas().array,
            "n_matching": n_matching,
            "support": support.to_pandas().array,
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
        if self.unit == "word":
            spaced = word.str.contains(f"^{tokens.SPACED_WORD}$").to_numpy()
            touching = (before == "").to_numpy() & spaced & np.roll(spaced, 1) & ~opens_result[:-1]
            before = before.scatter(np.flatnonzero(touching & (whole[item] < 0)), " ")

        last = np.append(place, -1)[np.where(ballot.length > 0, np.cumsum(ballot.length) - 1, -1)]
        closes = (whole[rows.item] >= 0) | ((last >= 0) & opens_result[last + 1])
        agreement = (ballot.votes[ballot.winner[kept]] / ballot.turnout[item]).round(5)
        words = pl.DataFrame({"item": item, "before": before, "word": word, "agreement": agreement})
        if (is_half := before == _FUSED).any():
            words = words.group_by((~is_half).cum_sum().alias("whole"), maintain_order=True).agg(
                pl.col("item", "before").first(), pl.col("word").str.join(""), pl.col("agreement").min()
            )
        return words, _elect(rows.item, self.ending, say * closes, self.endings, len(rows.count))

    def _support(
        self, label: pl.Series, distances: np.ndarray, whole: np.ndarray
    ) -> tuple[np.ndarray, pl.Series]:
        """How many answers match each result, and that in words."""
        rows, result = self.rows, label.gather(self.rows.item)
        # An answer without words, such as "?", matches only itself.
        exact = (self.texts == result).to_numpy()
        same_words = (distances == 0) & (self.ballot.length > 0)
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
        table = pl.DataFrame(counts).cast(pl.Int64).with_columns(label=label, whole=whole)
        matches, share = pl.col("matches"), pl.format("{} of {}", "matches", "n")
        support = (
            pl.when(pl.col("whole") < 0)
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
        return table["matches"].to_numpy(), table.select(support).to_series()


def _with_fused_words_split(typed: pl.DataFrame) -> pl.DataFrame:
    """The tokens, with "Eof" as two where another answer on the item has "E of", so that they line up."""
    form, lower = pl.col("form"), pl.col("lower")
    typed = typed.with_row_index().with_columns(lower=form.str.to_lowercase())
    pairs = typed.with_columns(second=lower.shift(-1), cut=form.str.len_chars()).filter(
        pl.col("answer") == pl.col("answer").shift(-1),
        pl.col("before").shift(-1) != "",
        (lower + lower.shift(-1)).is_in(lower.unique().implode()),
    )
    # "1 2" is not "12".
    pairs = pairs.filter(~(lower.str.contains(r"\d$") & pl.col("second").str.contains(r"^\d")))
    cuts = pairs.group_by("item", lower + pl.col("second")).agg(pl.col("cut").min())
    fused = typed.join(cuts, on=["item", "lower"], maintain_order="left")
    rows = np.sort(np.r_[np.arange(len(typed)), fused["index"]], kind="stable")
    first = fused["index"].to_numpy() + np.arange(len(fused))
    halves = fused.select(first=form.str.slice(0, "cut"), second=form.str.slice("cut"))
    typed = typed.select("answer", "form", "before")[rows]
    return typed.with_columns(
        typed["form"].scatter(first, halves["first"]).scatter(first + 1, halves["second"]),
        typed["before"].scatter(first + 1, _FUSED),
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
    """Each value's position among the sorted distinct values, and those."""
    coded = values.rechunk().to_arrow().dictionary_encode()
    distinct = pl.Series(coded.dictionary, dtype=pl.String)
    order = distinct.arg_sort().to_numpy()
    return np.argsort(order)[coded.indices.to_numpy()], distinct.gather(order)


def _join(pieces: pl.Series, item: Any, separator: str, n_items: int) -> pl.Series:
    """Each item's pieces as one text, empty where it has none."""
    table = pl.DataFrame({"item": item, "piece": pieces})
    joined = table.group_by("item").agg(pl.col("piece").str.join(separator))
    return pl.repeat("", n_items, eager=True).scatter(joined["item"], joined["piece"])
