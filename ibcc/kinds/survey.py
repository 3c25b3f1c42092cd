"""A survey, as of camera traps: the species on each subject, with their counts and behaviours."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from ibcc.data.gold import training_items
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.question import Question
from ibcc.data.sightings import NO_ANIMAL, means_empty, set_name, sightings_in, sightings_label
from ibcc.data.tables import to_polars
from ibcc.data.ticks import options_in, options_of
from ibcc.errors import listing, notify
from ibcc.kinds.base import (
    NO_GOLD,
    SETTLED,
    QuestionModel,
    Tables,
    settled_sentence,
    size_phrase,
    statuses,
    unrated_sentence,
)
from ibcc.kinds.choice import DISPUTE, DISPUTED, OVERRULED, UNCERTAIN, lone_sentence
from ibcc.kinds.tables import with_fields
from ibcc.kinds.ticks import NO, YES, Ticks, survey_as_ticks, ticked_gold
from ibcc.metrics.intervals import wilson
from ibcc.models import survey
from ibcc.models.counts import Census
from ibcc.models.survey_follow_ups import follow_up_table, ranges_in
from ibcc.text import count, percent, quoted

# A worker is flagged on no fewer telling subjects than this.
_LEAST_EVIDENCE = 10
# These settings need a yes/no model of each species.
_BY_SPECIES = ("cut", "scores", "groups", "confusion_prior", "class_prior")


class Survey(QuestionModel):
    """`model` is a `models.survey.SurveyModel`.

    With `--option`, a cut, priors, groups or another method, `fit` gives `Ticks`: a yes/no model for each species.
    """

    model: survey.SurveyModel
    _is_prediction = False

    def fit(self) -> Any:
        return self.restore({})

    def state(self) -> dict[str, Any]:
        return {"survey": self.model.contents(), "follow_ups": self._follow_ups}

    def restore(self, state: Mapping[str, Any]) -> Any:
        if self._is_by_species:
            if "chosen" not in self.question.form:
                notify(
                    "With these settings each species is a yes/no question of its own, and there is no sightings table."
                )
            return self._as_ticks().restore(state)
        labels = self._with_gold()
        self.model = survey.SurveyModel(self.settings.method, self.settings.n_jobs)
        if state:
            self.model.restore(state["survey"], labels)
            self._follow_ups = state["follow_ups"]
        else:
            self.model.fit(labels, self._applies, training_items(labels))
        return self

    def predict(self, question: Question) -> "Survey":
        predicted = Survey(question, self.context)
        predicted.model, predicted._is_prediction = self.model.predict(question.labels), True
        if len(new := predicted.model.votes_.species.difference(self.model.votes_.species)):
            notify(f"The model has not met {listing(new)}, and takes each for a rare species.")
        return predicted

    def as_choices(self) -> list[Labels]:
        return self._as_ticks().as_choices()

    def as_results(self, answers: pd.Series) -> pd.Series:
        return answers.map(lambda label: set_name(filterfalse(means_empty, sightings_in(label))))

    @property
    def _is_by_species(self) -> bool:
        is_set = any(getattr(self.settings, name) is not None for name in _BY_SPECIES)
        return is_set or self.settings.method not in ("auto", "vote") or "chosen" in self.question.form

    def _as_ticks(self) -> Ticks:
        question = survey_as_ticks(self.question)
        species = [name for name in options_of(question.labels) if not means_empty(name)]
        return Ticks(replace(question, form={"chosen": species, **question.form}), self.context)

    def _with_gold(self) -> Labels:
        """The labels with the gold of every source. A file may name a species by its id or its wording."""
        if not self.context.gold:
            return self.labels
        names = {name: name for name in (*self._ticked, *self.wording)}
        names |= {text: name for name, text in self.wording.items() if text not in names}
        known = ticked_gold(self.context.gold, list(names)).map(
            lambda ticks: sightings_label(names[name] for name in options_in(ticks))
        )
        return replace(self.labels, gold=merge_by_item(self.labels.gold, known))

    @cached_property
    def _ticked(self) -> list[str]:
        """Every choice that a worker made, sorted."""
        return sorted({name for label in self.labels.answers for name in sightings_in(label)})

    @property
    def wording(self) -> Mapping[str, str]:
        """Each species' name by its id, if there was a workflows export."""
        return self.question.form.get("wording", {})

    def worded(self, result: str) -> str:
        """A species or a result, in the workflow's words."""
        return "; ".join(self.wording.get(name, name) for name in result.split("; "))

    @property
    def is_gold(self) -> np.ndarray:
        return self.model.votes_.is_gold

    @property
    def _applies(self) -> np.ndarray | None:
        applies = self.context.applies
        return None if applies is None else applies.reindex(self.labels.items).fillna(1).to_numpy()

    @cached_property
    def census(self) -> Census | None:
        model, context = self.model, self.context
        if (proba := model.unaided_proba(training_items(self.labels))) is None or not proba.size:
            return None
        known = model.found_[self.is_gold].toarray()
        details = {"origins": context.origins, "audits": context.audits, "weight": self._applies}
        return Census.of_presence(
            self.labels, model.votes_.species, proba, known, is_gold=self.is_gold, **details
        )

    def items(self) -> pd.DataFrame:
        items = self.model.items_.copy()
        is_sure = (items["p"] >= SETTLED) & (self.model.method != "vote")
        items.insert(1, "status", statuses(self.is_gold, is_sure))
        if self.wording:
            items["name"] = items["result"].map(self.worded)
        return items

    @cached_property
    def _listed(self) -> pd.DataFrame:
        """The rows of the model's `presence_` that are found or in doubt."""
        presence = self.model.presence_
        return presence[presence["found"] | (presence["probability"] > 1 - SETTLED)].reset_index(drop=True)

    @cached_property
    def _follow_ups(self) -> pd.DataFrame:
        form = self.question.form.get("follow_ups", {})
        return follow_up_table(self.model, self._listed, form)

    def sightings(self) -> pd.DataFrame:
        """A row for each species that is found on a subject or in doubt, with its follow-ups."""
        table = self._listed.astype({"found": np.int8})
        table["n_classifications"] = self.model.votes_.n[table["item"].cat.codes]
        table["item"] = self.labels.items[table["item"].cat.codes]
        if self.wording:
            table.insert(2, "name", table["option"].map(self.worded))
        return table.join(self._follow_ups.rename(columns={name: f"{name}_answer" for name in table}))

    @cached_property
    def species(self) -> pd.DataFrame:
        """By species, commonest first: the subjects on which it is `found` and `in_doubt`, and its `ticks`.

        `named` is the share of classifications that tick it where it is found and they can be checked.
        Training subjects are in none of these.
        """
        presence, n = self.model.presence_, self.model.votes_.n
        item = presence["item"].cat.codes.to_numpy()
        is_checked = presence["found"] & self._is_checked[item]
        columns = {
            "found": presence["found"],
            "in_doubt": self._is_in_doubt,
            "ticks": presence["votes"],
            "named": presence["votes"] * is_checked,
            "chances": n[item] * is_checked,
        }
        is_real = ~training_items(self.labels)[item]
        table = pd.DataFrame(columns)[is_real].groupby(presence["option"], observed=False).sum()
        table["named"] /= table.pop("chances")
        table.index = table.index.astype(str)
        return table.sort_values(["found", "ticks"], ascending=False, kind="stable")

    @property
    def _is_in_doubt(self) -> np.ndarray:
        """For each row of the model's `presence_`."""
        return self.model.presence_["probability"].between(1 - SETTLED, SETTLED, "neither").to_numpy()

    @property
    def _is_checked(self) -> np.ndarray:
        """For each item, whether gold or another classification bears on it."""
        return (self.model.votes_.n > 1) | self.is_gold

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """`option, named, subjects, ticks, share`: where one species is found, how often another was ticked in vain.

        `share` is of the classifications of those subjects that can be checked. The commonest come first.
        """
        votes, presence = self.model.votes_, self.model.presence_
        found = self.model.found_.astype(np.int64).T @ sparse.diags_array(self._is_checked, dtype=np.int64)
        stray = votes.by_candidate((presence["votes"] * ~presence["found"]).to_numpy())
        subjects, ticks = ((found @ values).toarray() for values in (stray.sign(), stray))
        option, named = np.nonzero(ticks)
        columns = {
            "option": votes.species[option],
            "named": votes.species[named],
            "subjects": subjects[option, named],
            "ticks": ticks[option, named],
            "share": ticks[option, named] / (found @ votes.n)[option],
        }
        return pd.DataFrame(columns).sort_values(
            "subjects", ascending=False, kind="stable", ignore_index=True
        )

    def named_rates(self, most: int = 20) -> pd.DataFrame:
        """For the `most` commonest species, how often workers named each (columns) where each is found (rows)."""
        named = self.species["named"].dropna().head(most)
        wrong = self.confusion.pivot(index="option", columns="named", values="share")
        shares = wrong.reindex(index=named.index, columns=named.index).fillna(0).to_numpy(float) + np.diag(
            named
        )
        names = named.index.map(self.worded)
        return pd.DataFrame(shares, names, names)

    @cached_property
    def confused_pairs(self) -> pd.DataFrame:
        """`one, other, subjects`: the two directions of each confusion together, as it is often a toss-up."""
        pairs = np.sort(self.confusion[["option", "named"]].to_numpy(object), axis=1)
        table = pd.DataFrame(pairs, columns=["one", "other"]).assign(subjects=self.confusion["subjects"])
        table = table.groupby(["one", "other"], as_index=False).sum()
        return table.sort_values("subjects", ascending=False, kind="stable", ignore_index=True)

    def workers(self) -> pd.DataFrame:
        return self._workers

    @cached_property
    def _workers(self) -> pd.DataFrame:
        table = self.model.workers_
        stuck, guessing = self._stuck(), _guessing(table)
        is_flagged = [table.index.isin(reasons.index) for reasons in (stuck, guessing)]
        flag = pd.Categorical.from_codes(np.select(is_flagged, [1, 0], -1), ["guessing", "one answer"])
        return table.assign(flag=flag, flag_reason=stuck.combine_first(guessing))

    def _stuck(self) -> pd.Series:
        """The evidence against each worker who keeps to their usual answer where the subject is something else."""
        labels, said = self.labels, self.model.votes_.said
        answer, n_workers = said.codes[labels.answer], len(labels.workers)
        uses = sparse.csr_array(
            (np.ones_like(labels.worker), (labels.worker, answer)), (n_workers, len(said.categories))
        )
        usual, n_usual, n_labels = uses.argmax(axis=1), uses.max(axis=1).toarray().ravel(), uses.sum(axis=1)
        result = self.model.items_["result"].cat.set_categories(said.categories).cat.codes.to_numpy()
        is_telling = self._is_checked[labels.item] & (result[labels.item] != usual[labels.worker])
        is_usual = answer == usual[labels.worker]
        n_telling = np.bincount(labels.worker[is_telling], minlength=n_workers)
        n_anyway = np.bincount(labels.worker[is_telling & is_usual], minlength=n_workers)
        stuck = np.flatnonzero((n_telling >= _LEAST_EVIDENCE) & (n_anyway >= 0.9 * n_telling))
        reasons = [
            f"said {quoted(said.categories[usual[at]])} on {n_usual[at]:,} of {n_labels[at]:,} "
            f"subjects, although {n_anyway[at]:,} of those are something else"
            for at in stuck
        ]
        return pd.Series(reasons, labels.workers[stuck], "string")

    @cached_property
    def plurality(self) -> pd.Series:
        return survey.plurality(self.model.votes_)

    @cached_property
    def review(self) -> pd.DataFrame:
        """`item, reason, label, probability, rival`, as for a question with one answer."""
        items = self.model.items_
        is_open = ~self.is_gold & (items["p"] < SETTLED).to_numpy()
        vote = self.plurality.cat.set_categories(items["result"].cat.categories).cat.codes
        outvoted = items[~self.is_gold & (vote != items["result"].cat.codes) & (items["votes"] < 0.5)]
        crowd = items[:0] if self.model.held_out_ is None else self.model.held_out_
        gold = items["result"][crowd.index].astype(str)
        disputed = crowd[(crowd["result"].astype(str) != gold) & (crowd["p"] >= DISPUTE)]
        parts = [
            (UNCERTAIN, items[is_open].sort_values("p", kind="stable"), self._runners_up(is_open)),
            (OVERRULED, outvoted.sort_values("p", ascending=False, kind="stable"), self.plurality),
            (DISPUTED, disputed.sort_values("p", ascending=False, kind="stable"), gold),
        ]
        tables = (
            pd.DataFrame({"reason": reason, "label": rows["result"], "probability": rows["p"]}, rows.index)
            .assign(rival=rival.reindex(rows.index))
            .astype(dict.fromkeys(["reason", "label", "rival"], "string"))
            for reason, rows, rival in parts
        )
        return pd.concat(tables).reset_index()

    def _runners_up(self, is_open: np.ndarray) -> pd.Series:
        """For each of these items, the likeliest species that was not found, or no animal if that is likelier."""
        items, presence = self.model.items_, self.model.presence_
        others = presence[~presence["found"] & is_open[presence["item"].cat.codes]]
        others = others.sort_values("probability", ascending=False, kind="stable").drop_duplicates("item")
        others = others.astype({"option": str}).set_index(items.index[others["item"].cat.codes])
        unsure = items[is_open]
        others = others.reindex(unsure.index)
        is_empty_likelier = unsure["empty"] > others["probability"].fillna(1 - SETTLED)
        return others["option"].mask(is_empty_likelier & (unsure["result"] != NO_ANIMAL), NO_ANIMAL)

    def _by_species(self) -> pd.DataFrame:
        """A row for each species that was ticked on a subject, in the columns that `Ticks` gives an option."""
        presence = self.model.presence_
        item = presence["item"].cat.codes.to_numpy()
        columns = {
            "item": self.labels.items[item],
            "option": presence["option"],
            "label": pd.Categorical.from_codes(presence["found"].astype(np.int8), [NO, YES]),
            "n_labels": self.model.votes_.n[item],
            "p_no": 1 - presence["probability"],
            "p_yes": presence["probability"],
        }
        return pd.DataFrame(columns)

    def _consensus(self) -> pd.DataFrame:
        """Each subject's species, and those in doubt."""
        items, votes = self.model.items_, self.model.votes_
        doubtful = votes.by_candidate(self._is_in_doubt)
        columns = {
            "options": items["result"],
            "n_options": np.diff(self.model.found_.indptr),
            "unsettled": pd.Series(votes.names(doubtful), items.index).where(np.diff(doubtful.indptr) > 0),
        }
        return pd.DataFrame(columns).reset_index()

    def _with_fields(self, table: pd.DataFrame) -> pl.DataFrame:
        return with_fields(to_polars(table), self.labels, pd.Index(table["item"]))

    def tables(self) -> Tables:
        yield "sightings", self._with_fields(self.sightings())
        yield "items", self._with_fields(self._by_species())
        yield "consensus", self._with_fields(self._consensus())
        if self._is_prediction:
            return
        yield "species", self.species
        yield "workers", self.workers()
        yield "confusion", self.confusion
        yield "review", self.review

    def choices(self) -> list[str]:
        blanks = list(filter(means_empty, self._ticked))
        return [f"The choice {listing(blanks)} was read as an empty subject."] if blanks else []

    def findings(self) -> list[str]:
        items = self.model.items_[~training_items(self.labels)]
        found = self.species["found"][self.species["found"] > 0]
        commonest = ", ".join(f"{quoted(self.worded(name))} on {n:,}" for name, n in found.head(5).items())
        n_empty = int((items["result"] == NO_ANIMAL).sum())
        sentences = [
            f"From {size_phrase(self.labels)}, the model ({self.model.method}) finds {count(n_empty, 'subject')} "
            f"empty, and {len(found):,} species on the other {len(items) - n_empty:,}.",
            commonest and f"The commonest: {commonest}.",
            unrated_sentence("vote", "subject")
            if self.model.method == "vote"
            else settled_sentence(self.items()["status"], "subject"),
            lone_sentence(self.labels),
            *(
                f"The species most often confused are {quoted(self.worded(pair.one))} and "
                f"{quoted(self.worded(pair.other))}, on {count(pair.subjects, 'subject')}."
                for pair in self.confused_pairs.head(1).query("subjects > 1").itertuples()
            ),
            self._gold_sentence(),
        ]
        if n_flagged := self.workers()["flag"].count():
            sentences.append(
                f"{count(n_flagged, 'worker')} guessed or gave one answer throughout, which is allowed for."
            )
        if not self.wording and any(ranges_in(one) for one in self._count_bins if one.isdecimal()):
            sentences.append(
                "The numbers of animals are Zooniverse's ids, in which 35 may stand for 3-5. Pass --workflows for "
                "their wording."
            )
        return [sentence for sentence in sentences if sentence]

    @property
    def _count_bins(self) -> list[str]:
        worded = self._follow_ups.select_dtypes("category")
        return [one for _, column in worded.items() if column.cat.ordered for one in column.cat.categories]

    def _gold_sentence(self) -> str | None:
        crowd = self.model.held_out_
        if crowd is None:
            return None if self._is_prediction else NO_GOLD
        gold = self.model.items_["result"][crowd.index].astype(str)
        n_right, n_by_vote = (
            (said.astype(str) == gold).sum() for said in (crowd["result"], self.plurality[crowd.index])
        )
        return (
            f"Before it saw any gold, the model had exactly the right species on {n_right:,} of "
            f"{count(len(gold), 'gold subject')}, and the plurality on {n_by_vote:,}."
        )


def _guessing(workers: pd.DataFrame) -> pd.Series:
    """The evidence against each worker who surely names under half the crowd's share of animals rightly."""
    animals = workers["animals"].to_numpy()
    n_named = workers["named"].fillna(0).to_numpy() * animals
    crowd = n_named.sum() / max(animals.sum(), 1)
    is_poor = (animals >= _LEAST_EVIDENCE) & (wilson(n_named, animals.clip(1))[1] < crowd / 2)
    guessers = workers[is_poor & (workers["misnamed"] > workers["named"])]
    reasons = [
        f"named {percent(own.named, 0)} of {own.animals:,} animals rightly, against "
        f"{percent(crowd, 0)} for the crowd"
        for own in guessers.itertuples()
    ]
    return pd.Series(reasons, guessers.index, "string")
