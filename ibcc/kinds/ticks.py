"""A question on which several options may be ticked, as a yes/no question for each."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.question import Question
from ibcc.data.sightings import NO_ANIMAL, means_empty, sightings_in, sightings_label
from ibcc.data.tables import to_polars
from ibcc.data.ticks import options_in, options_of, ticked, yes_or_no
from ibcc.errors import InputError, listing, notify
from ibcc.kinds.base import (
    NO_GOLD,
    SETTLED,
    Gold,
    QuestionModel,
    Tables,
    settled_sentence,
    size_phrase,
    statuses,
    unrated_sentence,
)
from ibcc.kinds.choice import BEATS, LEVEL, LOSES, MODELS, UNJUDGED, Choice, lone_sentence
from ibcc.kinds.tables import stack_options, with_fields
from ibcc.models.counts import Census
from ibcc.progress import track
from ibcc.readers.offered import Offers
from ibcc.text import count, quoted

YES, NO = "yes", "no"


class Ticks(QuestionModel):
    """`options` holds each option's `Choice`, and `model` its estimator by name."""

    options: list[Choice]
    _is_prediction = False

    def fit(self) -> Self:
        return self.restore({})

    def state(self) -> dict[str, Any]:
        return {"options": {each.labels.option: each.state() for each in self.options}}

    def restore(self, state: Mapping[str, Any]) -> Self:
        questions, self.options = self.as_choices(), []
        with track("Options fitted", len(questions)) as advance:
            for labels in questions:
                option = Choice(Question(labels), replace(self.context, gold=()))
                self.options.append(option.restore(state.get("options", {}).get(labels.option, {})))
                advance(1)
        self.model = {each.labels.option: each.model for each in self.options}
        return self

    def as_choices(self) -> list[Labels]:
        offered = options_of(self.labels)
        names = self.question.form.get("chosen") or offered
        known = ticked_gold(self.context.gold, offered, names) if self.context.gold else None
        labels = replace(self.labels, gold=merge_by_item(self.labels.gold, known), version=None)
        questions = [yes_or_no(labels, name) for name in names]
        if self.labels.version is not None:
            offers = Offers(self.labels)
            questions = [offers.restrict(one)[0] for one in questions]
            offers.note(labels.task)
        return questions

    def predict(self, question: Question) -> "Ticks":
        predicted = Ticks(question, self.context)
        predicted._is_prediction = True
        predicted.options = [
            each.predict(Question(yes_or_no(question.labels, str(each.labels.option))))
            for each in self.options
        ]
        if new := [name for name in options_of(question.labels) if name not in self.model]:
            notify(f"There is no model for {listing(new)}. Add one with `ibcc update`.")
        return predicted

    def _by_option(self, values_of: Callable[[Choice], Any], where_not_offered: Any) -> pd.DataFrame:
        items = self.labels.items.rename("item")
        columns = {
            each.labels.option: pd.Series(np.asarray(values_of(each)), each.proba.index).reindex(
                items, fill_value=where_not_offered
            )
            for each in self.options
        }
        return pd.DataFrame(columns, items)

    @cached_property
    def found(self) -> pd.DataFrame:
        """(items, options): whether each applies."""
        return self._by_option(lambda each: each.items()["result"] == YES, False)

    @cached_property
    def chance(self) -> pd.DataFrame:
        """(items, options): the probability that `found` is right."""
        return self._by_option(lambda each: each.items()["p"], 1.0)

    @cached_property
    def census(self) -> Census | None:
        # An option that some versions lacked says nothing of the whole population.
        whole = (each for each in self.options if len(each.proba) == len(self.labels.items))
        parts = {each.labels.option: each.census for each in whole if each.census is not None}
        return Census.of_options(parts, YES) if parts else None

    def as_results(self, answers: pd.Series) -> pd.Series:
        names = self.found.columns
        return answers.map(lambda label: "; ".join(names[names.isin(options_in(label))]) or NO_ANIMAL)

    def items(self) -> pd.DataFrame:
        return self._items

    @cached_property
    def _items(self) -> pd.DataFrame:
        labels, result = self.labels, _listed(self.found).replace("", NO_ANIMAL)
        said = self.as_results(labels.answers.to_series())
        codes = pd.factorize(pd.concat([said, result]))[0]
        agrees = codes[labels.answer] == codes[len(said) :][labels.item]
        n, p = np.diff(labels.by_item[0]), self.chance.prod(axis=1)
        is_gold = self._by_option(lambda each: each.is_gold, False).any(axis=1)
        columns = {
            "result": result,
            "status": statuses(is_gold, (p >= SETTLED) & (self.options[0].method in MODELS)),
            "p": p,
            "n": n,
            "votes": np.bincount(labels.item, agrees) / n,
        }
        return pd.DataFrame(columns)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """By worker: an `option`, and their `hits`, the times `missed` and the `false` ticks on checked items."""

        def counts(option: Choice) -> pd.DataFrame:
            labels = option.labels
            cell = 4 * labels.worker.astype(np.int64) + is_tick(labels)
            cell += 2 * (option.decisions == YES).to_numpy()[labels.item]
            cells = np.bincount(cell[is_checked(option)], minlength=4 * len(labels.workers)).reshape(-1, 4)
            table = pd.DataFrame(cells[:, 1:], labels.workers, ["false", "missed", "hits"])
            return table[table.any(axis=1)].assign(option=labels.option)

        return pd.concat(map(counts, self.options)).sort_values("hits", ascending=False, kind="stable")

    def workers(self) -> pd.DataFrame:
        total = self.agreement.groupby(level=0)[["hits", "missed", "false"]].sum()
        total = total.reindex(self.labels.workers.rename("worker"))
        columns = {
            "n_labels": np.diff(self.labels.by_worker[0]),
            "sensitivity": total["hits"] / (total["hits"] + total["missed"]),
            "upheld": total["hits"] / (total["hits"] + total["false"]),
        }
        return pd.DataFrame(columns)

    def tables(self) -> Tables:
        for parts in zip(*(each.tables() for each in self.options), strict=True):
            name, tables = parts[0][0], [to_polars(table) for _, table in parts]
            if name == "items" and len(tables) > 1:
                tables = list(map(_without_sure_absences, self.options, tables))
            yield name, stack_options(dict(zip(self.found, tables, strict=True)))
        yield "worker_totals", self.workers()
        lists = {"options": self.items()["result"], "n_options": self.found.sum(axis=1)}
        consensus = pd.DataFrame(lists | {"unsettled": _listed(self.chance < SETTLED)})
        yield "consensus", with_fields(to_polars(consensus), self.labels, consensus.index)

    def findings(self) -> list[str]:
        first, found = self.options[0], self.found.sum().sort_values(ascending=False, kind="stable")
        commonest = ", ".join(
            f"{quoted(name)} on {size:,}" for name, size in found[found > 0].head(5).items()
        )
        sentences = [
            f"From {size_phrase(self.labels)}, the model ({first.method}) judges {count(len(found), 'option')}, "
            f"each as yes or no, and finds {np.count_nonzero(found):,} of them"
            + (f". The commonest: {commonest}." if commonest else "."),
            settled_sentence(self.items()["status"], "item", " that every option is right")
            if first.method in MODELS
            else unrated_sentence(first.method, "item"),
            lone_sentence(self.labels),
            self._voting_sentence(),
        ]
        return [sentence for sentence in sentences if sentence]

    def _voting_sentence(self) -> str | None:
        if self._is_prediction:
            return None
        if not any(each.is_gold.any() for each in self.options):
            return NO_GOLD
        if self.options[0].method == "vote" or not any(each.comparison for each in self.options):
            return None
        results = Counter(each.outcome for each in self.options)
        wording = {BEATS: f"{BEATS} by more than noise", UNJUDGED: "has too little gold to be judged"}
        parts = [
            f"{wording.get(key, key)} on {count(results[key], 'option')}"
            for key in (BEATS, LOSES, LEVEL, UNJUDGED)
            if results[key]
        ]
        return f"By AUC on held-out gold, the model {', and '.join(parts)}."


def survey_as_ticks(question: Question) -> Question:
    """The choices of a survey without their follow-ups."""
    labels = question.labels.relabelled(lambda label: ticked(sightings_in(label)))
    return replace(question, labels=labels, kind="ticks")


def ticks_as_survey(question: Question) -> Question:
    """The survey of a question that holds only the species, as results saved in format 1 do."""
    labels = question.labels.relabelled(lambda label: sightings_label(options_in(label)))
    return replace(question, labels=labels, kind="survey")


def is_tick(labels: Labels) -> np.ndarray:
    """For each of an option's labels, whether the worker ticked it."""
    return np.asarray(labels.answers == YES)[labels.answer]


def is_checked(option: Choice) -> np.ndarray:
    """For each label, whether gold or another label bears on its item. A lone label agrees with itself."""
    return ((np.diff(option.labels.by_item[0]) > 1) | option.is_gold)[option.labels.item]


def _without_sure_absences(option: Choice, items: pl.DataFrame) -> pl.DataFrame:
    """The rows of the items on which an option was ticked, is found, or is in doubt."""
    is_ticked = np.bincount(option.labels.item, is_tick(option.labels)) > 0
    return items.filter(is_ticked | np.asarray((option.decisions == YES) | (option.chance < SETTLED)))


def ticked_gold(sources: Sequence[Gold], offered: list[str], fitted: Sequence[str] = ()) -> pd.Series:
    """The gold of these sources as sets of ticks. Rows that a later source replaces are not looked at.

    Gold names an item's options, a row for each or with `;` between them, or says `none`. Where only one
    option is `fitted`, it may say yes or no instead.
    """
    options = pd.Index([*offered, *fitted]).unique()
    by_source = [_options_named(source.known, options, fitted) for source in sources]
    newest = by_source[-1]
    if (match(newest, options, ignore_case=True) < 0).all() and not newest.map(means_empty).all():
        raise InputError(
            f"The gold ({listing(newest.unique())}) names none of the options ({listing(options)}). "
            "Give the options that apply to each item, or rename them with --map."
        )
    names = reduce(merge_by_item, by_source)
    code = match(names, options, ignore_case=True)
    strange = names[(code < 0) & ~names.map(means_empty).to_numpy(bool)]
    if len(strange):
        notify(
            f"The gold names {listing(strange.unique())}, which no one ticked, so that of "
            f"{listing(strange.index.unique(), 4)} is not used. Rename an option with --map, or write 'none'."
        )
    present = pd.Series(np.where(code < 0, "", options[code]), names.index).drop(strange.index)
    return present.groupby(level=0).agg(lambda own: ticked(filter(None, own)))


def _options_named(gold: pd.Series, options: pd.Index, fitted: Sequence[str]) -> pd.Series:
    """The gold with a row for each option that it names."""
    if len(fitted) == 1 and ((said := match(gold, pd.Index([NO, YES]), ignore_case=True)) >= 0).all():
        return pd.Series(np.where(said, fitted[0], NO_ANIMAL), gold.index)
    is_whole = match(gold, options, ignore_case=True) >= 0
    parts = [
        [text] if is_option else re.split(r"\s*[;|,]\s*", text)
        for text, is_option in zip(gold.astype(str), is_whole, strict=True)
    ]
    return pd.Series(parts, gold.index, object).explode()


def _listed(marks: pd.DataFrame) -> pd.Series:
    """The names of each row's true columns. Few patterns occur, so each is spelt once."""
    packed = np.ascontiguousarray(np.packbits(marks.to_numpy(), axis=1))
    _, first, pattern = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    spelt = pd.Index(["; ".join(marks.columns[row]) for row in marks.to_numpy()[first]])
    return pd.Series(spelt[pattern], marks.index)
