"""What a method is asked to solve: labels, the classes, and any gold, all as integer codes."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.gold import (
    ORIGIN,
    TRAINING,
    UNDECLARED,
    fold_gold,
    locate_gold,
    origin_codes,
    origin_names,
    training_items,
)
from ibcc.data.ids import as_numbers, encode, match, plain_index
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.errors import InputError, listing, notify

_UNSURE = re.compile(
    r"unsure|uncertain|unknown|skip(ped)?|(i.?m )?not.sure|(i )?(don.?t|do not|can.?t|cannot).(know|tell)",
    re.IGNORECASE,
)


class UndefinedClasses(InputError):
    """The answers are not the classes, and nothing says how they relate."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Labels, with the classes to infer and what is known of them."""

    labels: Labels
    classes: pd.Index
    answer_class: np.ndarray
    """int32 (answers,): the class to which each answer points, or -1."""
    gold: np.ndarray
    """int32 (items,): each item's known class, or -1."""
    unused_gold: Any = None
    """Gold for items that have no labels yet, in a form that `fold_gold` takes."""
    item_weight: np.ndarray | None = None
    """float64 (items,), from 0 to 1: how much each item teaches about the workers and the class shares."""
    declared: np.ndarray | None = None
    """int8 (items,): the origin that was declared for each item's gold. Read it through `origins`."""
    audits: tuple[pd.DataFrame, ...] = ()
    """For each audit, by item: its `chance` of being drawn, and whether it was `drawn`."""

    @classmethod
    def build(
        cls,
        labels: Labels,
        gold: Any = None,
        *,
        classes: Any = None,
        abstain: Any = None,
        answer_map: Mapping[Any, Any] | None = None,
        likelihood: np.ndarray | None = None,
    ) -> "Problem":
        """Settle the classes and what each answer means.

        The classes are `classes`, or else those that `answer_map` points to, or else the answers less
        `abstain`; where gold shares no value with the answers, they are the gold's. Where answers are not
        classes, their meaning comes from `answer_map`, else from `likelihood` (a prior's classes x
        answers weights), else from the gold. `labels.gold` is not consulted.
        """
        known = unused = declared = None
        if (table := fold_gold([(gold, None)], labels.items)) is not None:
            codes = locate_gold(table.index, labels.items)
            found = table[codes >= 0].set_axis(codes[codes >= 0])
            known, unused = found["truth"], table[codes < 0] if (codes < 0).any() else None
            declared = np.full(len(labels.items), UNDECLARED, np.int8)
            declared[found.index] = origin_codes(found[ORIGIN])
        voting = _voting_answers(labels.answers, abstain)
        names = _class_names(labels.answers[voting], known, classes, answer_map)
        truth = gold_codes(labels.items, names, known)
        if classes is None and answer_map is None:
            _note_unsure(names, truth)
        problem = cls(labels, names, np.empty(0, np.int32), truth, unused, declared=declared)
        if answer_map is not None:
            meaning = _mapped_meaning(labels.answers, voting, names, answer_map)
        elif (by_name := _named_meaning(labels.answers, voting, names)) is not None:
            meaning = by_name
        else:
            meaning = _likeliest_class(problem._gold_answer_counts() if likelihood is None else likelihood)
            if likelihood is not None and len(likelihood) != len(names):
                raise InputError(f"The prior has {len(likelihood)} rows for the classes {listing(names)}.")
        return replace(problem, answer_class=np.where(voting, meaning, -1).astype(np.int32))

    @property
    def has_gold(self) -> bool:
        return bool(self.gold.max(initial=-1) >= 0)

    @property
    def gold_series(self) -> pd.Series:
        """The known classes by item, in the user's own values."""
        known = np.flatnonzero(self.gold >= 0)
        items = self.labels.items[known].rename("item")
        return pd.Series(self.classes[self.gold[known]], index=items, name="truth")

    @property
    def gold_table(self) -> pd.DataFrame:
        """`gold_series` as the column `truth`, beside the `gold_sample` that was declared."""
        return self.gold_series.to_frame().assign(**{ORIGIN: origin_names(self.origins[self.gold >= 0])})

    @cached_property
    def origins(self) -> np.ndarray:
        """int8 (items,): how each was picked for gold. An item that the platform marks as training needs no gold."""
        declared = UNDECLARED if self.declared is None else self.declared
        return np.where(training_items(self.labels), TRAINING, declared).astype(np.int8)

    @property
    def is_training(self) -> np.ndarray:
        return self.origins == TRAINING

    @property
    def agreement(self) -> np.ndarray:
        """float64 (classes, answers): 1 where the answer points to the class."""
        return (np.arange(len(self.classes))[:, None] == self.answer_class).astype(np.float64)

    def without_gold(self, items: Any = slice(None)) -> "Problem":
        """The same, with the gold of these items hidden, or of all."""
        gold = self.gold.copy()
        gold[items] = -1
        return replace(self, gold=gold, unused_gold=None)

    def assuming(self, origin: int) -> "Problem":
        """The same, with this origin for the gold of which none was declared."""
        is_undeclared = (self.gold >= 0) & (self.origins == UNDECLARED)
        return replace(self, declared=np.where(is_undeclared, origin, self.origins).astype(np.int8))

    def weighted(self, weights: Any) -> "Problem":
        """The same, with an `item_weight` from a Series or dict by item. Items that it lacks weigh 1."""
        if weights is None:
            return self
        weights = pd.Series(weights, dtype=np.float64)
        if not weights.between(0, 1).all():
            raise InputError(f"item_weight has {listing(weights[~weights.between(0, 1)])}. Give 0 to 1.")
        return replace(self, item_weight=np.append(weights, 1.0)[match(self.labels.items, weights.index)])

    def with_answers_in_class_order(self) -> "Problem":
        """Where the answers are the classes, recode them so that a confusion matrix's diagonal means "right"."""
        order = np.argsort(self.answer_class)
        if (
            (np.diff(self.answer_class) > 0).all()
            or not np.array_equal(
                self.answer_class, match(self.labels.answers, self.classes, ignore_case=True)
            )
            or self.answer_class.min() < 0
        ):
            return self
        answer = np.argsort(order).astype(np.int32)[self.labels.answer]
        labels = replace(self.labels, answer=answer, answers=self.labels.answers[order])
        return replace(self, labels=labels, answer_class=self.answer_class[order])

    def require_scale(self) -> None:
        """Raise unless classes that no one listed show their order: by category, number or letter."""
        categories = self.labels.categories
        if categories and categories.ordered and self.classes.isin(categories.categories).all():
            return
        if len(self.classes) > 2 and not _rise_plainly(self.classes):
            raise InputError(
                f"The classes are a scale, but the alphabet would put them in the order {listing(self.classes)}. "
                "List them from the lowest with --classes (classes= in Python)."
            )

    def means_the_same(self, other: "Problem") -> bool:
        """Whether both have the same classes and answers, under the same codes."""
        return (
            self.classes.equals(other.classes)
            and self.labels.answers.equals(other.labels.answers)
            and np.array_equal(self.answer_class, other.answer_class)
        )

    def _gold_answer_counts(self) -> np.ndarray:
        counts = np.zeros((len(self.classes), len(self.labels.answers)))
        rows = np.flatnonzero((self.gold >= 0)[self.labels.item])
        np.add.at(counts, (self.gold[self.labels.item[rows]], self.labels.answer[rows]), 1)
        if not counts.any(axis=1).all():
            raise UndefinedClasses(
                f"The answers ({listing(self.labels.answers)}) are not the classes ({listing(self.classes)}), "
                "and nothing says what they mean. Give gold for every class, an answer map "
                "(answer_map={answer: class}, --answer-map), or a confusion prior."
            )
        return counts


def as_list(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    return [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]


def _voting_answers(answers: pd.Index, abstain: Any) -> np.ndarray:
    voting = np.ones(len(answers), np.bool_)
    if wanted := as_list(abstain):
        found = match(wanted, answers, ignore_case=True)
        if (found < 0).all():
            notify(
                f"No one gave the abstaining answer {listing(wanted)}. The answers are {listing(answers)}."
            )
        voting[found[found >= 0]] = False
    return voting


def _class_names(
    answers: pd.Index, known: pd.Series | None, classes: Any, answer_map: Mapping[Any, Any] | None
) -> pd.Index:
    if classes is not None:
        if not pd.api.types.is_list_like(classes):
            raise InputError(f"classes is {classes!r}. Give their names in a list, such as ['no', 'yes'].")
        names = plain_index(as_list(classes))
        if names.hasnans or names.has_duplicates:
            raise InputError(f"The classes must be distinct and not blank, but they are {listing(names)}.")
    elif answer_map is not None:
        names = encode(list(answer_map.values()))[1]
    elif known is None:
        names = answers
    else:
        truths = encode(known)[1]
        given = match(truths, answers, ignore_case=True) >= 0
        if given.any() and not given.all():
            raise InputError(
                f"The gold has {listing(truths[~given])}, which no one gave: the answers are {listing(answers)}. "
                "If that is a slip, correct it, or leave the cell blank. If it is a class, name all the classes "
                "with --classes (classes= in Python)."
            )
        names = answers if given.all() else truths
        if len(names) == 1 < len(answers):
            raise InputError(
                f"The gold has only {listing(truths)}, which is none of the answers ({listing(answers)}). "
                "Spell it as the answers do, or give gold for every class."
            )
    if not 1 <= len(names) <= MAX_ANSWERS:
        raise InputError(f"There are {len(names):,} classes, and there must be from 1 to {MAX_ANSWERS:,}.")
    return names


def _rise_plainly(grades: pd.Index) -> bool:
    """Whether they are numbers, hold rising numbers, or are letters that follow each other."""
    names = grades.astype(str)
    numbers = names.str.extract(r"(-?\d+\.?\d*)", expand=False).astype(float)
    are_letters = (names.str.len() == 1).all() and "".join(names).lower() in string.ascii_lowercase
    return bool(as_numbers(grades) is not None or (np.diff(numbers) > 0).all() or are_letters)


def _note_unsure(classes: pd.Index, gold: np.ndarray) -> None:
    """Point out a class that reads as "I cannot tell", unless the gold uses it."""
    for code, name in enumerate(classes if len(classes) > 2 else ()):
        if _UNSURE.fullmatch(str(name)) and code not in gold:
            notify(
                f"The answer {name!r} was taken as a class, and takes a share of every count. If it means that "
                "the worker could not tell, name it with --abstain (abstain= in Python)."
            )


def gold_codes(
    items: pd.Index,
    classes: pd.Index,
    known: pd.Series | None,
    remedy: str = "Add it to the classes, or leave those items out of the gold.",
) -> np.ndarray:
    """Each item's position in `classes`, or -1, from the `known` classes indexed by position in `items`."""
    gold = np.full(len(items), -1, np.int32)
    if known is None:
        return gold
    codes = match(known, classes, ignore_case=True)
    if (codes < 0).any():
        raise InputError(
            f"The gold has {listing(known[codes < 0].unique())}, which is not among the classes "
            f"({listing(classes)}). {remedy}"
        )
    gold[known.index] = codes
    if len(disputed := known.index[gold[known.index] != codes].unique()):
        raise InputError(
            f"The gold gives more than one class for {listing(items[disputed])}. Keep one for each."
        )
    return gold


def _mapped_meaning(
    answers: pd.Index, voting: np.ndarray, classes: pd.Index, answer_map: Mapping[Any, Any]
) -> np.ndarray:
    """Each answer's class by the map; an answer outside the map may still name a class."""
    targets = list(answer_map.values())
    target_class = match(targets, classes, ignore_case=True)
    if strangers := [
        value for value, code in zip(targets, target_class, strict=True) if code < 0 and value is not None
    ]:
        raise InputError(
            f"The answer map points to {listing(strangers)}, but the classes are {listing(classes)}."
        )
    entry = match(answers, plain_index(list(answer_map)), ignore_case=True)
    meaning = np.where(entry >= 0, target_class[entry], match(answers, classes, ignore_case=True))
    if (unmapped := voting & (entry < 0) & (meaning < 0)).any():
        raise InputError(
            f"The answer map does not say what {listing(answers[unmapped])} means. "
            "Map it to a class, or name it with --abstain (abstain= in Python)."
        )
    return meaning


def _named_meaning(answers: pd.Index, voting: np.ndarray, classes: pd.Index) -> np.ndarray | None:
    """Each answer's class where answers name classes, and None where they are a scale of their own."""
    meaning = match(answers, classes, ignore_case=True)
    named = meaning[voting] >= 0
    nested = named.all() or len(np.unique(meaning[voting][named])) == len(classes)
    # Scores -1, 1, 3 meet classes 0, 1 only by chance; shared words are no chance.
    return meaning if nested or (named.any() and as_numbers(answers[voting]) is None) else None


def _likeliest_class(weights: np.ndarray) -> np.ndarray:
    """For each answer, the one class under which it is likeliest, or -1 on a tie."""
    rates = weights / weights.sum(axis=1, keepdims=True)
    best = np.isclose(rates, rates.max(axis=0), rtol=1e-12, atol=0)
    return np.where(best.sum(axis=0) == 1, best.argmax(axis=0), -1)
