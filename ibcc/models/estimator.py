"""The IBCC estimator: settings in, an engine's results out."""

import copy
import importlib
import numbers
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ibcc.data.gold import MISTAKES, ORIGINS, fold_gold, locate_gold, origin_codes
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_labels
from ibcc.data.problem import Problem
from ibcc.errors import InputError, collect_notices, listing, notify, require
from ibcc.files import PathLike
from ibcc.kernels.blocks import Blocks, LocalBlocks
from ibcc.kernels.grouping import take
from ibcc.kernels.recycling import recycling
from ibcc.kernels.rows import padded
from ibcc.memory import require_memory
from ibcc.models import storage
from ibcc.models.auto.engine import table_floats
from ibcc.models.base import Aggregator, best_class, best_labels, proba_frame
from ibcc.models.counts import Census
from ibcc.models.engine import HELD_OUT_TOLERANCE, Design, EngineSettings, Fit, Posterior, lay_out
from ibcc.models.gold.correction import Correction, learn_correction
from ibcc.models.groups import weigh_groups
from ibcc.models.inspection import Inspection
from ibcc.models.priors import make_prior, read_meaning
from ibcc.readers.frames import as_labels, is_partitioned, load_gold

ENGINES = {"auto": "auto.engine", "vb": "vb", "gibbs": "gibbs", "dynamic": "dynamic.engine"}
# These treat gold as a correction to what the labels alone say. The others are the published model.
CORRECTED = ("auto", "dynamic")
_LEAST = {"max_iter": 1, "draws": 8, "chains": 1, "warmup": 0, "seed": 0, "tol": 0.0, "draw_memory": 0.0}


def require_room(method: str, chains: int, blocks: Blocks, n_local_items: int, n_classes: int) -> None:
    """Raise unless this machine has room for the method's tables, by pair and by item."""
    n_pairs, width = len(blocks.pairs), padded(n_classes)
    if method == "gibbs":
        floats = n_classes * n_pairs * (4 * chains + 6) + width * n_local_items * (chains + 3)
    else:
        floats = width * n_pairs * (2 + min(blocks.n_threads, 2)) + 2 * n_classes * n_local_items
    if method in ("auto", "dynamic"):
        floats += table_floats(blocks, n_classes)
    require_memory(
        8 * floats,
        f"Fitting {n_classes:,} classes on {blocks.n_items:,} items and {n_pairs:,} (worker, answer) pairs",
        "Merge rare classes, use method='vb', or spread the items over a Dask cluster.",
    )


def predict(
    state: Posterior,
    fitted: Problem,
    labels: Labels,
    n_jobs: int | None,
    correction: Correction | None = None,
) -> np.ndarray:
    """(items, classes) probabilities for `labels`, by the posterior that was fitted on `fitted`."""
    known = fitted.labels
    known.require_same_question(labels)
    answer = match(labels.answers, known.answers, ignore_case=True)
    if (answer < 0).any():
        raise InputError(
            f"The model has never seen the answer {listing(labels.answers[answer < 0])}; it knows "
            f"{listing(known.answers)}. Add the labels with `ibcc update` (partial_fit), or merge answers with --map."
        )
    worker = match(labels.workers, known.workers)
    unseen = worker < 0
    if unseen.all():
        notify(
            f"The model has seen none of these workers ({listing(labels.workers, 4)}), so all count alike."
        )
    worker[unseen] = len(known.workers) + np.arange(np.count_nonzero(unseen))
    recoded = replace(
        labels,
        worker=take(worker.astype(np.int32), labels.worker),
        answer=take(answer.astype(np.int32), labels.answer),
        workers=known.workers.append(labels.workers[unseen]) if unseen.any() else known.workers,
        answers=known.answers,
    )
    problem = Problem(recoded, fitted.classes, fitted.answer_class, np.full(len(labels.items), -1, np.int32))
    blocks = lay_out(problem, n_jobs, including=state.pairs)
    state = state.moved(blocks.pairs, np.arange(len(known.workers)))
    design = Design(
        blocks, problem.answer_class, state.prior, problem=problem, worker_weight=state.worker_weight
    )
    proba = state.predict(design)
    return proba if correction is None else correction.apply(proba, design)


def _corrected(
    unaided: Fit, problem: Problem, design: Design, groups: pd.DataFrame | None
) -> tuple[Any, Correction]:
    """The probabilities, NumPy or Dask, once gold has corrected the fit that did not see it."""
    blocks, on_gold = design.blocks, None
    if design.problem is None:
        gold_items = LocalBlocks(blocks.gold_items(), blocks.pairs, design.n_classes)
        on_gold = unaided.posterior.predict(replace(design, blocks=gold_items).without_gold())
    correction = learn_correction(problem, design, unaided.proba, on_gold, groups)
    if correction.assumed == MISTAKES:
        notify(
            "The crowd is wrong on so much of the gold that it was taken for a list of corrections, which "
            "changes no other item. If it is a fair sample, say so with --gold-sample (gold_sample= in Python)."
        )
    gold = blocks.collect(attrgetter("gold"))[:, None]
    proba = np.where(gold < 0, correction.apply(unaided.proba, design), gold == np.arange(design.n_classes))
    return proba, correction


class _Outcome(NamedTuple):
    """What a fit learns, as the estimator's attributes of these names hold it."""

    fit: Fit
    groups: pd.DataFrame | None = None
    unaided: Fit | None = None
    correction: Correction | None = None


class IBCC(Inspection, Aggregator):
    """Independent Bayesian Classifier Combination: each item's class, and each worker's confusion matrix.

    Parameters
    ----------
    method
        "auto" learns its prior from the crowd and calibrates its probabilities. "vb" and "gibbs" are the
        published model, by variational Bayes and by sampling. "dynamic" lets workers change over time.
    classes, abstain, answer_map
        What the classes are and what the answers mean; see `Aggregator`.
    gold_sample
        How the gold was picked: "random", "by-votes", "by-class", "training" or "mistakes". A `gold_sample`
        column in the gold, or an audit sheet, outranks it. If it is None, the evidence decides.
    groups
        Workers who are not independent, such as {"machines": ["m1", "m2"]}. "auto" and "dynamic" also find
        those who copy each other. `groups_` says what each counts for.
    confusion_prior
        Pseudo-counts, classes by answers: one matrix, or one per worker (an array in sorted worker order,
        a dict by worker, or a DataArray). For "vb" and "gibbs" the default is 4 for the answers that point
        to a class and 1 for the others.
    class_prior
        Pseudo-counts of the classes: a number, or one per class. The default is 1.
    ordered
        Whether the classes are a scale, in the order of `classes_`. Grades that are words need `classes`.
        Only "auto" uses this.
    max_iter, tol
        When to stop. `tol=0` runs all `max_iter` iterations. None leaves the choice to the method.
    draws, chains, warmup, draw_memory
        For "gibbs": the draws kept from each chain, the sweeps dropped before them (a quarter of `draws`, and at
        least 100), and the megabytes for stored matrices, which go to the busiest workers.
    dynamics, memory
        For "dynamic": "discount" or "filter", and how long a worker's record counts: a number of labels, or
        a discount per label such as 0.98. It is learnt if None.
    seed, n_jobs
        A seed gives the same result on any number of threads. `n_jobs=None` uses all cores.

    Examples
    --------
    >>> model = IBCC().fit("labels.csv", gold="gold.csv")
    >>> model.proba_, model.confusion_.sel(worker="w17")

    References
    ----------
    Kim and Ghahramani (2012), Bayesian classifier combination. Simpson, Roberts, Psorakis and Smith (2013),
    Dynamic Bayesian combination of multiple imperfect classifiers.
    """

    learns_from_gold = True

    items_: Any
    difficulty_: pd.Series | None
    """Each item's difficulty, from methods that estimate it."""
    groups_: pd.DataFrame | None
    unaided_: Fit | None
    """The fit without gold, where gold has corrected it."""
    correction_: Correction | None

    def __init__(
        self,
        method: str = "auto",
        *,
        classes: Any = None,
        abstain: Any = None,
        answer_map: Any = None,
        gold_sample: str | None = None,
        groups: Any = None,
        confusion_prior: Any = None,
        class_prior: Any = None,
        ordered: bool = False,
        max_iter: int | None = None,
        tol: float | None = None,
        draws: int = EngineSettings.draws,
        chains: int = EngineSettings.chains,
        warmup: int | None = None,
        draw_memory: float = EngineSettings.draw_memory,
        dynamics: str | None = None,
        memory: float | None = None,
        seed: int | None = EngineSettings.seed,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(classes, abstain, answer_map)
        self.method = method
        self.gold_sample = gold_sample
        self.groups = groups
        self.confusion_prior = confusion_prior
        self.class_prior = class_prior
        self.ordered = ordered
        self.max_iter = max_iter
        self.tol = tol
        self.draws = draws
        self.chains = chains
        self.warmup = warmup
        self.draw_memory = draw_memory
        self.dynamics = dynamics
        self.memory = memory
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, labels: Any, gold: Any = None, item_weight: Any = None) -> Self:
        """Fit on `Labels`, a path, or a pandas, polars or Dask frame. `gold` defaults to any that came with them.

        `item_weight` says, by item and from 0 to 1, how much each teaches about the workers and the shares.
        """
        if is_partitioned(labels) and item_weight is None:
            return self.fit_partitions(labels, gold)
        with collect_notices() as notices:
            labels = as_labels(labels)
            problem = self.pose(labels, labels.gold if gold is None else gold).weighted(item_weight)
            proba = self._fit(problem)
        self._publish(problem, proba, tuple(notices))
        return self

    def fit_problem(self, problem: Problem) -> Self:
        return super().fit_problem(self._declaring(problem))

    def fit_partitions(self, frame: Any, gold: Any = None, **options: Any) -> Self:
        """Fit on a Dask frame without gathering it. `options` are `repeats` and the columns' names.

        `proba_` and `labels_` are then Dask objects, as is `items_`, the table that `ibcc fit` writes.
        """
        self._settings()
        require_cluster_method(self.method)
        if self.groups is not None:
            raise InputError("Groups of workers are weighed on one machine. Give frame.compute().")
        require("distributed", "dask")
        from ibcc.models.partitions import Partitions

        with collect_notices() as notices:
            partitions = Partitions(frame, gold, **options)
            problem = self.pose(partitions.outline, partitions.gold)
            fit, _, unaided, correction = self._run(problem, partitions.blocks(problem, self.n_jobs))
        # The items' own results stay on the cluster.
        unaided = unaided and Fit(unaided.posterior, None)
        self._adopt(problem, _Outcome(Fit(fit.posterior, None), None, unaided, correction))
        self.problem_, self.classes_, self.notices_ = problem, problem.classes, tuple(notices)
        self.cluster_ = {"items": partitions.n_items, "labels": partitions.n_labels}
        self.proba_, self.labels_, self.items_ = partitions.results(problem, fit)
        return self

    def partial_fit(self, labels: Any = None, gold: Any = None) -> Self:
        """Add labels, gold or both to all that the model holds, and continue from what it has learnt.

        Labels that it already holds count once, so the next full export can be given as it is. New gold
        for an item replaces the old. If the update fails, the model is unchanged.
        """
        if "problem_" not in self.__dict__:
            return self.fit(labels, gold)
        self.require_labels()
        before = self.problem_
        with collect_notices() as notices:
            merged = before.labels
            if labels is not None:
                new = as_labels(labels, repeats=merged.repeats)
                merged, gold = merge_labels(merged, new), new.gold if gold is None else gold
            sources: list[tuple[Any, str | None]] = [(before.gold_table if before.has_gold else None, None)]
            sources += [(before.unused_gold, None), (load_gold(gold), self.gold_sample)]
            # Among the earlier gold, new gold that matches no item would go unnoticed.
            if (added := fold_gold(sources[-1:], merged.items, before.audits)) is not None:
                locate_gold(added.index, merged.items)
            problem = self._posed(merged, fold_gold(sources, merged.items, before.audits))
            problem = replace(problem, audits=before.audits)
            if before.item_weight is not None:
                problem = problem.weighted(pd.Series(before.item_weight, before.labels.items))
            proba = self._fit(problem, before)
        self._publish(problem, proba, tuple(notices))
        return self

    def predict_proba(self, labels: Any) -> pd.DataFrame:
        """Class probabilities of the items in `labels`, from those labels alone. The model learns nothing.

        A worker whom the model has not seen is judged by the prior.
        """
        labels = as_labels(labels, repeats=self.problem_.labels.repeats)
        proba = predict(self._unaided_state, self.problem_, labels, self.n_jobs, self.correction_)
        return proba_frame(proba, labels.items, self.classes_)

    def predict(self, labels: Any) -> pd.Series:
        """The likeliest class of each item in `labels`."""
        return best_labels(self.predict_proba(labels), self.problem_.labels.categories)

    def proba_given(self, problem: Problem, items: np.ndarray) -> np.ndarray:
        """What a fit of `problem` would give the items at these positions, were they not gold.

        The problem must differ from the fitted one only in its gold. Where gold only corrects the probabilities
        it takes no new fit, and otherwise the fit goes on from this one, so cross-validation is quick.
        """
        if self.method not in CORRECTED:
            quick = copy.copy(self).set_params(tol=HELD_OUT_TOLERANCE if self.tol is None else self.tol)
            return quick._run(problem, lay_out(problem, self.n_jobs), self.problem_).fit.proba[items]
        proba = self.proba_.to_numpy() if self.unaided_ is None else self.unaided_.proba
        if not problem.has_gold:
            return proba[items]
        blocks, state = lay_out(problem, self.n_jobs), self._unaided_state
        design = Design(blocks, problem.answer_class, state.prior, worker_weight=state.worker_weight)
        correction = learn_correction(self._declaring(problem), design, proba, groups=self.groups_)
        wanted = LocalBlocks(blocks.whole.select(items), blocks.pairs, design.n_classes)
        return correction.apply(proba[items], replace(design, blocks=wanted))

    def save(self, path: PathLike) -> None:
        """Write the model, with its labels and gold, to one file that `ibcc.load` opens. The write is atomic."""
        storage.write(self.contents(), path, inputs=self.problem_.labels.sources)

    def contents(self) -> dict[str, Any]:
        """All that a saved model holds."""
        return {
            "settings": self.get_params(),
            "problem": self.problem_,
            "state": self.state_,
            "cluster": self.cluster_,
            "proba": None if self.cluster_ else self.proba_.to_numpy(),
            "difficulty": None if self.difficulty_ is None else self.difficulty_.to_numpy(),
            "notices": self.notices_,
            "groups": self.groups_,
            "unaided": self.unaided_ and self.unaided_[:2],
            "correction": self.correction_ and vars(self.correction_),
        }

    @classmethod
    def from_contents(cls, contents: Mapping[str, Any]) -> Self:
        """The model whose `contents` these are."""
        if "settings" not in contents:
            raise InputError("The file holds no IBCC model. Open its folder with ibcc.Project.load.")
        model, problem = cls(**contents["settings"]), contents["problem"]
        unaided, correction = contents.get("unaided"), contents.get("correction")
        fit = Fit(contents["state"], contents["proba"], contents["difficulty"])
        learnt = unaided and Fit(*unaided), correction and Correction(**correction)
        model._adopt(problem, _Outcome(fit, contents.get("groups"), *learnt))
        model.cluster_ = contents["cluster"]
        if model.cluster_:
            model.problem_, model.classes_, model.notices_ = problem, problem.classes, contents["notices"]
        else:
            model._publish(problem, contents["proba"], contents["notices"])
        return model

    @cached_property
    def counts_(self) -> pd.DataFrame:
        """By class: the `estimate` of its number of items, and the 95% interval from `low` to `high`.

        Training items are not counted. Without audited or random gold, `low` and `high` are NaN.
        """
        return Census.of(self).counts()[["estimate", "low", "high"]]

    @property
    def class_shares_(self) -> pd.Series:
        """Each class's share of the items, training items apart."""
        shares = self.state_.class_shares
        if not self.cluster_ and (self.correction_ or self.problem_.is_training.any()):
            shares = self.counts_["estimate"].to_numpy() / self.counts_["estimate"].sum()
        return pd.Series(shares, self.classes_.rename("class"), name="share")

    def _repr_html_(self) -> str | None:
        from ibcc.report.notebook import model_html

        return model_html(self) if "problem_" in self.__dict__ and not self.cluster_ else None

    def pose(self, labels: Labels, gold: Any) -> Problem:
        self._settings()
        return self._posed(labels, fold_gold([(load_gold(gold), self.gold_sample)], labels.items))

    def _posed(self, labels: Labels, gold: pd.DataFrame | None) -> Problem:
        classes, likelihood = self.classes, None
        if self.confusion_prior is not None and self.answer_map is None:
            classes, likelihood = read_meaning(
                self.confusion_prior, classes, labels.answers, gold is not None
            )
        meaning = {"abstain": self.abstain, "answer_map": self.answer_map, "likelihood": likelihood}
        problem = Problem.build(labels, gold, classes=classes, **meaning)
        if self.ordered and self.method in CORRECTED and classes is None:
            problem.require_scale()
        return problem.with_answers_in_class_order()

    def _declaring(self, problem: Problem) -> Problem:
        return problem.assuming(origin_codes([self.gold_sample])[0])

    def _fit(self, problem: Problem, before: Problem | None = None) -> np.ndarray:
        outcome = self._run(problem, lay_out(problem, self.n_jobs), before)
        self._adopt(problem, outcome)
        return outcome.fit.proba

    @recycling()
    def _run(self, problem: Problem, blocks: Blocks, before: Problem | None = None) -> _Outcome:
        """Run the engine, from the present state if that was fitted on `before` and still applies."""
        labels, settings = problem.labels, self._settings()
        require_room(self.method, self.chains, blocks, len(labels.items), len(problem.classes))
        design, groups = self._design(problem, blocks, before)
        engine = importlib.import_module(f"ibcc.models.{ENGINES[self.method]}")
        start = None
        if before and before.means_the_same(problem) and type(self.state_).__module__ == engine.__name__:
            start = self._unaided_state.moved(blocks.pairs, match(before.labels.workers, labels.workers))
        if self.method not in CORRECTED or not problem.has_gold:
            return _Outcome(engine.fit(design, settings, start), groups)
        unaided = engine.fit(design.without_gold(), settings, start)
        proba, correction = _corrected(unaided, problem, design, groups)
        # The workers' matrices are those of a fit that knows the gold.
        start = unaided.posterior
        if design.problem is not None and np.mean(best_class(proba) != best_class(unaided.proba)) > 0.5:
            # The crowd was mostly wrong, and left to itself that fit would side with it again.
            overturned = replace(problem, gold=best_class(proba))
            design, start = replace(design, blocks=lay_out(overturned, self.n_jobs), problem=overturned), None
        return _Outcome(
            engine.fit(design, settings, start)._replace(proba=proba), groups, unaided, correction
        )

    def _design(
        self, problem: Problem, blocks: Blocks, before: Problem | None
    ) -> tuple[Design, pd.DataFrame | None]:
        """What the engine is given, and the table of the workers' groups."""
        labels, confusion = problem.labels, self.confusion_prior
        if before is not None and isinstance(confusion, np.ndarray | list) and np.ndim(confusion) == 3:
            # Positions lose their meaning once workers are added.
            confusion = self.confusion_prior = dict(zip(before.labels.workers, confusion, strict=True))
        prior = make_prior(confusion, self.class_prior, problem)
        design = Design(blocks, problem.answer_class, prior, confusion is not None, answers=labels.answers)
        if not isinstance(blocks, LocalBlocks):
            return design, None
        groups, weight = weigh_groups(labels, self.groups, search=self.method in CORRECTED)
        if weight is not None and self.method == "gibbs":
            raise InputError("gibbs takes all workers to be independent. For groups, use auto or vb.")
        return replace(design, problem=problem, worker_weight=weight), groups

    @property
    def _unaided_state(self) -> Posterior:
        return self.state_ if self.unaided_ is None else self.unaided_.posterior

    def _adopt(self, problem: Problem, outcome: _Outcome) -> None:
        for outdated in ("confusion_", "posterior_", "items_", "counts_"):
            self.__dict__.pop(outdated, None)
        fit, self.groups_, self.unaided_, self.correction_ = outcome
        self.state_, self.cluster_, self.difficulty_ = fit.posterior, None, None
        if fit.difficulty is not None:
            self.difficulty_ = pd.Series(
                fit.difficulty, problem.labels.items.rename("item"), name="difficulty"
            )

    def _settings(self) -> EngineSettings:
        faults = []
        if self.method not in ENGINES:
            faults.append(f"method is {self.method!r}; choose from {listing(ENGINES)}.")
        if self.gold_sample not in (None, *ORIGINS):
            faults.append(f"gold_sample is {self.gold_sample!r}; choose from {listing(ORIGINS[:-1])}.")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            kind, noun = (
                (numbers.Integral, "a whole number") if isinstance(least, int) else (numbers.Real, "a number")
            )
            left_open = value is None and (name == "seed" or getattr(EngineSettings, name) is None)
            if not left_open and not (isinstance(value, kind) and float(value) >= least):
                faults.append(f"{name} is {value!r}; it must be {noun}, {least:g} or more.")
        if faults:
            raise InputError(" ".join(faults))
        return EngineSettings(**{each.name: getattr(self, each.name) for each in fields(EngineSettings)})


def require_cluster_method(method: str) -> None:
    """Raise unless this method can fit a Dask frame."""
    if method not in ("auto", "vb"):
        raise InputError(f"The {method} method runs on one machine. On a cluster, use auto or vb.")


def load(path: PathLike) -> IBCC:
    """Open a model that `IBCC.save` wrote. A damaged file, or one from a newer release, raises `InputError`."""
    return IBCC.from_contents(storage.read(path))
