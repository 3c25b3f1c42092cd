"""A question with one answer from a list: its model, any cut, and its check against voting."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import polars as pl

from ibcc.crowd.skills import worker_table
from ibcc.crowd.view import CrowdView
from ibcc.data.gold import TRAINING, place_gold, with_origins
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.positive import positive_code
from ibcc.data.problem import as_list
from ibcc.data.question import Question
from ibcc.data.tables import to_polars
from ibcc.errors import InputError, collect_notices, notify
from ibcc.evaluation.audit import candidates, settled_error
from ibcc.kinds.base import (
    NO_GOLD,
    SETTLED,
    Context,
    QuestionModel,
    Tables,
    settled_sentence,
    size_phrase,
    statuses,
    unrated_sentence,
)
from ibcc.kinds.settings import Settings
from ibcc.kinds.tables import confusion_table, with_fields
from ibcc.metrics.intervals import Estimate
from ibcc.models.base import Aggregator, best_class, best_labels, item_frame
from ibcc.models.counts import Census
from ibcc.models.estimator import IBCC
from ibcc.models.groups import describe
from ibcc.models.methods import METHODS, make_method
from ibcc.models.voting import vote_shares
from ibcc.text import count, percent, quoted, short_names, signed_interval

if TYPE_CHECKING:
    from ibcc.crowd.agreement import Agreement
    from ibcc.evaluation.comparison import Comparison
    from ibcc.evaluation.cut import ChosenCut

# The methods whose results are probabilities of the true class, and not shares or scores.
MODELS = ("auto", "vb", "gibbs", "dynamic", "dawid-skene", "dempster-shafer")
BEATS, LOSES, LEVEL = "beats voting", "loses to voting", "is within noise of voting"
UNJUDGED = "too little gold"
UNCERTAIN, OVERRULED, DISPUTED = "uncertain", "overrules the vote", "disputed gold"
# Gold is disputed when the labels alone give another class at least this probability.
DISPUTE = 0.9
# The findings name no more classes than this.
_MOST_NAMED = 6


class Choice(QuestionModel):
    """Any method of the table of methods, fitted on one question. `decisions` holds each item's class."""

    cut: "ChosenCut | None" = None
    positive: Any = None
    proba: pd.DataFrame
    decisions: pd.Series

    @classmethod
    def of(cls, model: Aggregator, comparison: "Comparison | None" = None, check: bool = True) -> Self:
        """The results of a fitted estimator. With `check`, one that has gold is compared with voting."""
        choice = cls(Question(model.problem_.labels), Context(Settings(report=check)))._adopt(model)
        if comparison is not None:
            choice.comparison = comparison
        return choice

    def as_choices(self) -> list[Labels]:
        sources = [self.as_results(source.known) for source in self.context.gold]
        if sources:
            with collect_notices(quiet=True):
                # Among the others, a file of gold that matches no item would go unnoticed.
                place_gold(sources[-1], self.labels.items)
        own = None if self.labels.gold is None else self.as_results(self.labels.gold)
        gold = reduce(merge_by_item, sources, own if own is None or len(own) else None)
        return [replace(self.labels, gold=with_origins(gold, self.context.origins))]

    def as_results(self, answers: pd.Series) -> pd.Series:
        # An expert gives the same answers as the crowd, which may abstain or only point to a class.
        meaning = self.settings.meaning(self.labels)
        if meaning["abstain"] is not None:
            answers = answers[match(answers, pd.Index(as_list(meaning["abstain"])), ignore_case=True) < 0]
        if not meaning["answer_map"]:
            return answers
        classes = pd.Series(meaning["answer_map"])
        place = match(answers, classes.index, ignore_case=True)
        is_class = match(answers, pd.Index(classes.unique()), ignore_case=True) >= 0
        return answers.astype(object).where(is_class | (place < 0), classes.to_numpy()[place]).infer_objects()

    def fit(self) -> Self:
        (labels,) = self.as_choices()
        model = self.settings.estimator(labels)
        if self.settings.scores is not None:
            from ibcc.fusion.outside import fit_with_scores

            fit_with_scores(model, labels, self.settings.scores, positive=self.settings.positive)
        elif self.context.applies is not None and isinstance(model, IBCC):
            model.fit(labels, item_weight=self.context.applies)
        else:
            model.fit(labels)
        return self._adopt(model)

    def state(self) -> dict[str, Any]:
        # These keys make the file one that `ibcc.load` opens too.
        return self.model.contents() if isinstance(self.model, IBCC) else {}

    def restore(self, state: Mapping[str, Any]) -> Self:
        if not state:
            return self.fit()
        model = IBCC.from_contents(state)
        if self.labels.option is not None:
            # Only an option's own model knows which rows offered it, where the versions were not saved.
            self.question = replace(self.question, labels=model.problem_.labels)
        return self._adopt(model)

    def _adopt(self, model: Aggregator) -> Self:
        self.model = model
        if self.context.audits:
            model.problem_ = replace(model.problem_, audits=self.context.audits)
        self.notices += model.notices_
        if getattr(model, "cluster_", None):
            return self
        self.proba, self.decisions, positive = model.proba_, model.labels_, self.settings.positive
        if positive is not None:
            self.positive = model.classes_[positive_code(model.classes_, np.empty(0), positive)]
        if self.settings.cut is not None:
            from ibcc.evaluation.cut import choose_cut

            self.cut = choose_cut(model, self.settings.cut, self.positive, seed=self.settings.seed)
            self.decisions, self.positive = self.cut.labels, self.cut.positive
        return self

    @cached_property
    def method(self) -> str:
        """The model's name in the table of methods, or else that of its class."""
        kind, settings = type(self.model).__name__, self.model.get_params()
        alike = {name: entry for name, entry in METHODS.items() if entry.class_name == kind}
        return next(
            (name for name, entry in alike.items() if entry.settings.items() <= settings.items()), kind
        )

    @cached_property
    def comparison(self) -> "Comparison | None":
        """The model against voting on held-out gold. It takes six more fits, so only a report asks for it."""
        model, problem = self.model, self.model.problem_
        if not (self.settings.report and problem.has_gold):
            return None
        from ibcc.evaluation.compare import compare

        problem = problem if self.census is None else self.census.set_apart(problem)
        methods = {self.method: model, "vote": make_method("vote")}
        meaning = {"classes": problem.classes, "abstain": model.abstain, "answer_map": model.answer_map}
        shared = {"positive": self.positive, "seed": self.settings.seed}
        try:
            # The fit itself has already said what these repeats of it would.
            with collect_notices(quiet=True):
                return compare(problem.labels, problem.gold_table, methods, **shared, **meaning)
        except InputError as error:
            # Gold that is too thin to judge by is no reason to lose the fit.
            self.notices.append(f"The model was not checked against voting. {error}")
            notify(self.notices[-1])
            return None

    @property
    def held_out_row(self) -> str | None:
        """The row of the comparison that stands for this model: the cross-validated one if there is one."""
        rows = () if self.comparison is None else self.comparison.scores
        return next((row for row in (f"{self.method}+gold", self.method) if row in rows), None)

    @cached_property
    def census(self) -> Census | None:
        return None if getattr(self.model, "cluster_", None) else Census.of(self.model)

    @cached_property
    def is_training(self) -> np.ndarray:
        return np.zeros(len(self.proba), np.bool_) if self.census is None else self.census.origins == TRAINING

    @cached_property
    def listed_class(self) -> int | None:
        """The position of the class whose candidates are ranked: the positive one, if there is one."""
        if self.method not in MODELS or len(self.proba.columns) < 2:
            return None
        return positive_code(self.proba.columns, self.counts["estimate"].to_numpy(), self.positive)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """By item: `rank`, `purity` and `completeness`. It has no columns unless there is a `listed_class`."""
        if self.census is None or self.listed_class is None:
            return pd.DataFrame()
        return candidates(self.census, self.proba.iloc[:, self.listed_class].to_numpy(), self.listed_class)

    @property
    def is_gold(self) -> np.ndarray:
        """For each item, whether it is held at a known class."""
        return self.model.problem_.gold >= 0

    @cached_property
    def chosen(self) -> np.ndarray:
        """Each item's class, as a column of `proba`."""
        if self.cut is None:
            return best_class(self.proba.to_numpy())
        return self.proba.columns.get_indexer(self.decisions)

    @cached_property
    def chance(self) -> np.ndarray:
        """Each item's probability of its class."""
        return np.take_along_axis(self.proba.to_numpy(), self.chosen[:, None], axis=1)[:, 0]

    def items(self) -> pd.DataFrame:
        return self._items

    @cached_property
    def _items(self) -> pd.DataFrame:
        labels, problem = self.labels, self.model.problem_
        meaning = problem.answer_class[match(labels.answers, problem.labels.answers, ignore_case=True)]
        rows = match(labels.items, self.proba.index)
        # Voting and its like pay no heed to gold, but a subject whose class is known is published as that.
        chosen = np.where(self.is_gold, problem.gold, self.chosen) if self.is_gold.any() else self.chosen
        agrees = meaning[labels.answer] == chosen[rows][labels.item]
        n, n_agreeing = np.zeros((2, len(self.proba)), np.int64)
        n[rows], n_agreeing[rows] = np.diff(labels.by_item[0]), np.bincount(labels.item, agrees)
        # Where only one answer occurs its probability is 1, so it takes a second label to settle an item.
        is_sure = (self.chance >= SETTLED) & (self.method in MODELS) & ((n > 1) | (self.proba.shape[1] > 1))
        columns = {
            "result": self.proba.columns[chosen].astype(self.decisions.dtype).array,
            "status": statuses(self.is_gold, is_sure),
            "p": np.where(self.is_gold, 1.0, self.chance),
            "n": n,
            "votes": n_agreeing / np.where(n, n, np.nan),
        }
        if self.question.form.get("is_dropdown"):
            support = _support(labels, n_agreeing[rows])
            columns["support"] = support.set_axis(self.proba.index[rows])
        return pd.DataFrame(columns, self.proba.index, copy=False)

    def _item_table(self, labels: Labels, **more: Any) -> pl.DataFrame:
        """`item, label, n_labels, p_<class>...`, then the columns in `more` that are not None, then item fields."""
        table = to_polars(item_frame(labels, self.decisions, self.proba, **more))
        return with_fields(table, labels, labels.items)

    def workers(self) -> pd.DataFrame:
        return self._workers

    @cached_property
    def _workers(self) -> pd.DataFrame:
        table = worker_table(self.model)
        if self._groups is not None and len(self._groups):
            table = table.join(self._groups[["group", "weight"]]).fillna({"weight": 1.0})
        return table

    @property
    def _groups(self) -> pd.DataFrame | None:
        return getattr(self.model, "groups_", None)

    @cached_property
    def agreement(self) -> "Agreement | None":
        """How far the workers agree, where that can be measured."""
        from ibcc.crowd.agreement import agreement

        classes = self.proba.columns
        # An answer that abstains or only points to a class has no place among the grades.
        is_graded = self.settings.ordered and (match(self.labels.answers, classes) >= 0).all()
        with suppress(InputError), collect_notices(quiet=True):
            return agreement(self.labels, order=classes if is_graded else None, seed=self.settings.seed)
        return None

    def tables(self) -> Tables:
        is_gold = self.is_gold.astype(np.int8) if self.is_gold.any() else None
        more = {"difficulty": getattr(self.model, "difficulty_", None), "is_gold": is_gold}
        if self.is_training.any() and "is_training" not in getattr(self.labels.item_fields, "columns", ()):
            more["is_training"] = self.is_training.astype(np.int8)
        yield "items", self._item_table(self.model.problem_.labels, **more, **self.candidates)
        yield "workers", self.workers()
        yield "confusion", confusion_table(CrowdView(self.model))
        if self.settings.report:
            yield "review", self.review()
            if self.agreement is not None:
                yield "agreement", self.agreement.table

    def review(self) -> pd.DataFrame:
        """See `items_to_review`."""
        return self._review

    @cached_property
    def _review(self) -> pd.DataFrame:
        problem, proba = self.model.problem_, self.proba.to_numpy()
        votes, every, best = vote_shares(problem), np.arange(len(proba)), best_class(proba)
        top = proba[every, best]

        def rows(reason: str, items: np.ndarray, label: Any, chance: Any, rival: Any) -> pd.DataFrame:
            order = np.argsort(chance if reason == UNCERTAIN else -chance, kind="stable")
            columns = {
                "item": problem.labels.items[items[order]],
                "reason": pd.Categorical([reason], [UNCERTAIN, OVERRULED, DISPUTED]).repeat(len(order)),
                "label": problem.classes[label[order]],
                "probability": chance[order],
                "rival": problem.classes[rival[order]],
            }
            return pd.DataFrame(columns)

        unsure = np.flatnonzero(~self.is_gold & (top < SETTLED))
        others = proba[unsure]
        others[np.arange(len(unsure)), best[unsure]] = -1
        outvoted = np.flatnonzero(~self.is_gold & (votes[every, best] < votes.max(axis=1) - 1e-9))
        known, crowd = self._crowd_on_gold(votes)
        doubted = (best_class(crowd) != problem.gold[known]) & (crowd.max(axis=1) >= DISPUTE)
        known, crowd = known[doubted], crowd[doubted]
        parts = [
            rows(UNCERTAIN, unsure, best[unsure], top[unsure], best_class(others)),
            rows(OVERRULED, outvoted, best[outvoted], top[outvoted], best_class(votes[outvoted])),
            rows(DISPUTED, known, best_class(crowd), crowd.max(axis=1), problem.gold[known]),
        ]
        return pd.concat(parts, ignore_index=True)

    def _crowd_on_gold(self, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gold items, and their probabilities by the labels alone, lest bad gold should vouch for itself."""
        labels, known = self.model.problem_.labels, np.flatnonzero(self.is_gold)
        if isinstance(self.model, IBCC) and self.model.unaided_ is not None:
            return known, self.model.unaided_.proba[known]
        if self.comparison is not None and self.held_out_row and self.model.gives_probabilities:
            row = self.method if self.method in self.comparison.scores else self.held_out_row
            return match(self.comparison.items, labels.items), self.comparison.scores[row]
        if not len(known) or not isinstance(self.model, IBCC):
            return known, votes[known]
        with collect_notices(quiet=True):
            return known, self.model.predict_proba(labels.take(self.is_gold[labels.item])).to_numpy()

    def predict(self, question: Question) -> "Choice":
        if not isinstance(self.model, IBCC):
            raise InputError(f"The method {self.method} cannot predict. Fit with auto, vb, gibbs or dynamic.")
        return _Prediction(question, self)

    def choices(self) -> list[str]:
        return list(self.model.choices_.values()) if isinstance(self.model, IBCC) else []

    def findings(self) -> list[str]:
        gold = f" ({self.is_gold.sum():,} with gold)" if self.is_gold.any() else ""
        apart = ", training subjects apart" if self.is_training.any() else ""
        sentences = [
            f"From {size_phrase(self.labels)}{gold}, the model ({self.method}) labels "
            f"{_tally(self.decisions[~self.is_training])}{apart}.",
            self.cut and self.cut.summary,
            self._settled_sentence(),
            self._error_sentence,
            lone_sentence(self.labels),
            *describe(self._groups),
            self.voting_sentence(),
        ]
        return [sentence for sentence in sentences if sentence]

    def _settled_sentence(self) -> str:
        if self.method not in MODELS:
            return unrated_sentence(self.method, "item")
        if len(self.model.classes_) == 1:
            return (
                "Only one class occurs, so there was nothing to decide and nothing to judge the workers by."
            )
        status = self.items()["status"][self.is_gold | ~self.is_training]
        ending = f"; {(status == 'open').sum():,} would gain from more labels or an expert"
        if self.method not in ("auto", "dynamic"):
            ending += f". {self.method} tends to be overconfident; auto is calibrated"
        return settled_sentence(status, "item", ending)

    @cached_property
    def settled_error(self) -> Estimate | None:
        """The share of the settled labels that are wrong, by the sampled gold."""
        if self.census is not None and self.method in MODELS:
            row = self.held_out_row
            held = self.comparison.scores[row] if self.comparison is not None and row else None
            with suppress(InputError), collect_notices(quiet=True):
                return settled_error(self.model, self.census, SETTLED, self.settings.seed, held)
        return None

    @property
    def _error_sentence(self) -> str | None:
        if (error := self.settled_error) is None:
            return None
        return (
            f"By the checked items, {percent(error.value)} of the settled labels are wrong "
            f"(95% interval {percent(error.low)} to {percent(error.high)})."
        )

    @property
    def outcome(self) -> str:
        """How the model's AUC on held-out gold compares with that of voting."""
        from ibcc.evaluation.comparison import LEAST_GOLD

        comparison = self.comparison
        if comparison is None or len(comparison.truth) - np.bincount(comparison.truth).max() < LEAST_GOLD:
            return UNJUDGED
        row = comparison.metrics.loc[self.held_out_row]
        return against_voting(row["auc_vs_vote_low"], row["auc_vs_vote_high"])

    def voting_sentence(self) -> str | None:
        """Whether the model beat voting on gold that it had not seen, and how surely."""
        comparison = self.comparison
        if not self.is_gold.any():
            return NO_GOLD
        if comparison is None or self.held_out_row is None or self.method == "vote":
            return None
        gold = count(len(comparison.truth), "gold item")
        if (result := self.outcome) == UNJUDGED:
            return (
                f"Too few of the {gold} lie outside the largest class to say whether the model beats voting."
            )
        row, positive = comparison.metrics.loc[self.held_out_row], comparison.positive
        scope = "mean AUC over the classes" if positive is None else f"AUC for {quoted(positive)}"
        interval = signed_interval(row["auc_vs_vote_low"], row["auc_vs_vote_high"])
        labelled = "It labels" if self.cut is None else "Without the cut it labels"
        votes = comparison.metrics["accuracy"].filter(["vote", "vote+gold"])
        return (
            f"{'Cross-validated on' if row['cross_validated'] else 'On'} {gold}, the model "
            f"{result}{'' if result == LEVEL else ' by more than noise'} at ranking them: its {scope} is "
            f"{row['auc']:.3f} against {row['auc'] - row['auc_vs_vote']:.3f}, a difference of "
            f"{row['auc_vs_vote']:+z.3f} (95% interval {interval}). "
            f"{labelled} {percent(row['accuracy'])} of them correctly"
            f"{f', and voting {percent(votes.iloc[0])}' if len(votes) else ''}."
        )


class _Prediction(Choice):
    """New items, judged by a fitted model and its cut."""

    census = None

    def __init__(self, question: Question, fitted: Choice) -> None:
        super().__init__(question, fitted.context)
        self.model, self.cut = fitted.model, fitted.cut
        self.proba = scores = self.model.predict_proba(self.labels)
        if self.cut is not None:
            scores = scores.copy()
            scores[self.cut.positive] = np.where(scores[self.cut.positive] >= self.cut.value, 2.0, -1.0)
        self.decisions = best_labels(scores, self.model.problem_.labels.categories)

    @property
    def is_gold(self) -> np.ndarray:
        return np.zeros(len(self.proba), np.bool_)

    def tables(self) -> Tables:
        yield "items", self._item_table(self.labels)

    def findings(self) -> list[str]:
        n_new = int((match(self.labels.workers, self.model.problem_.labels.workers) < 0).sum())
        return [
            f"From {size_phrase(self.labels)}, the model labels {_tally(self.decisions)}.",
            self._settled_sentence(),
            *[f"New to the model, and judged by its prior: {count(n_new, 'worker')}."] * bool(n_new),
        ]


def items_to_review(model: Aggregator) -> pd.DataFrame:
    """A fitted model's rows of `item, reason, label, probability, rival`, by reason, the most striking first.

    - "uncertain": no class reaches 95%. `rival` is the runner-up.
    - "overrules the vote": `rival` got more votes than the likeliest class.
    - "disputed gold": the crowd gives `label` 90% or more, and the gold says `rival`.

    `label` is always the likeliest class, whatever cut was set.
    """
    return Choice.of(model, check=False).review()


def against_voting(low: float, high: float) -> str:
    """What the 95% interval of a lead over voting shows."""
    return BEATS if low > 0 else LOSES if high < 0 else LEVEL


def _support(labels: Labels, n_agreeing: np.ndarray) -> pd.Series:
    """For each item, how many gave its result, in the words that are used for typed text."""
    n = np.diff(labels.by_item[0])
    pairs = pd.unique(labels.item.astype(np.int64) * len(labels.answers) + labels.answer)
    all_differ = np.bincount(pairs // len(labels.answers)) == n
    support = pd.Series(n_agreeing).astype(str) + " of " + pd.Series(n).astype(str)
    return support.mask(all_differ, "no match").mask(n == 1, "one answer")


def _tally(decisions: pd.Series) -> str:
    """Such as "2,900 as 'bogus', 1,100 as 'supernova'"."""
    sizes = decisions.value_counts()
    sizes = sizes[sizes > 0]
    first, rest = sizes.iloc[:_MOST_NAMED], sizes.iloc[_MOST_NAMED:]
    named = ", ".join(
        f"{size:,} as {quoted(name)}" for name, size in zip(short_names(first.index), first, strict=True)
    )
    if rest.empty:
        return named
    return f"{named} and {rest.sum():,} in {count(len(rest), 'other class', 'other classes')}"


def lone_sentence(labels: Labels) -> str | None:
    """A caution where many items rest on one worker."""
    share = np.mean(np.diff(labels.by_item[0]) == 1)
    caution = (
        f"{percent(share, 0)} of the items have only one label, so their results rest on one worker's word."
    )
    return caution if share >= 0.2 else None
