"""Options that several commands share. Each class is one flattened, keyword-only parameter of a command."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from ibcc.errors import InputError, collect_notices

if TYPE_CHECKING:
    from ibcc.data.labels import Labels
    from ibcc.models.base import Aggregator

CLASSES = Group("Classes", sort_key=1)
MODEL = Group("Model", sort_key=2)
OUTPUT = Group("Output", sort_key=0)

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=0))]
Seed = Count
Positive = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]

# Every IBCC method accepts these settings, and all but one would silently pass over them.
_OWN_OPTIONS = {"gibbs": ("draws", "chains", "warmup"), "dynamic": ("dynamics", "memory")}


def split_list(words: list[str] | None, known: Collection[Any] = ()) -> list[str] | None:
    """Read `a,b,c` as `a b c`, unless the comma is part of one of the `known` names."""
    if words and len(words) == 1 and words[0] not in map(str, known):
        return [word.strip() for word in words[0].split(",") if word.strip()]
    return words


@Parameter(name="*", group=CLASSES)
@dataclass(kw_only=True)
class ClassOptions:
    """What the classes are, and what the answers say about them."""

    classes: Several = None
    "The true classes, as `a b c` or `a,b,c`. By default they are the answers."
    abstain: Several = None
    "Answers such as `unsure`, which are evidence but no class."
    answer_map: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    "The class that each answer points to, where they differ: `1=bogus,3=real`, or one pair at a time."

    def keywords(self, labels: "Labels | None" = None) -> dict[str, Any]:
        """Those of `classes`, `abstain` and `answer_map` that were given."""
        words = self.answer_map or []
        if len(words) == 1 and words[0].count("=") > 1:
            words = split_list(words) or []
        pairs = [word.rpartition("=") for word in words]
        for answer, _, name in pairs:
            if not answer or not name:
                raise InputError(
                    f"--answer-map takes ANSWER=CLASS, such as 3=supernova, but got {name or answer!r}."
                )
        given = {
            "classes": split_list(self.classes),
            "abstain": split_list(self.abstain, () if labels is None else labels.answers),
            "answer_map": {answer: name for answer, _, name in pairs},
        }
        return {name: value for name, value in given.items() if value}


@Parameter(name="*", group=MODEL)
@dataclass(kw_only=True)
class ModelOptions(ClassOptions):
    """The method and its settings."""

    method: str = "auto"
    "auto, vb, gibbs, dynamic, dawid-skene, vote, or any other method that `ibcc compare` lists."
    confusion_prior: str | None = None
    "Pseudo-counts: `4,1` for a class's own answers and the others, or a row per class, as `4,1,1;1,2,3`."
    class_prior: str | None = None
    "Pseudo-counts of the class shares: one number, or one per class, as `9,1`."
    ordered: bool = False
    "The classes are grades, so that near misses are likelier than far ones."
    max_iter: Positive = None
    "The most iterations to run."
    tol: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None
    "Stop when the fit changes by less than this. 0 runs every iteration."
    draws: Positive = None
    "Draws a chain, for gibbs."
    chains: Positive = None
    "Chains, for gibbs."
    warmup: Count = None
    "Sweeps dropped before the draws, for gibbs. By default a quarter of the draws, and at least 100."
    dynamics: Literal["discount", "filter"] | None = None
    "How a worker's matrix changes, for dynamic. By default, discount."
    memory: float | None = None
    "How long a worker's record counts, for dynamic: labels, or a discount such as 0.98. By default it is learnt."
    seed: Seed = None
    "Seed of the random numbers. Runs repeat exactly with or without it."
    jobs: Annotated[Positive, Parameter(alias="--n-jobs")] = None
    "Threads to use. By default, all cores."

    def settings(self, labels: "Labels | None" = None) -> dict[str, Any]:
        """The settings that were given, under the library's names."""
        for method, names in _OWN_OPTIONS.items():
            for name in names:
                if getattr(self, name) is not None and self.method != method:
                    raise InputError(f"--{name} is for --method {method}, and the method is {self.method}.")
        given = {
            "confusion_prior": self._confusion_prior(labels),
            "class_prior": _numbers(self.class_prior, "--class-prior"),
            "ordered": self.ordered or None,
            "max_iter": self.max_iter,
            "tol": self.tol,
            "draws": self.draws,
            "chains": self.chains,
            "warmup": self.warmup,
            "dynamics": self.dynamics,
            "memory": self.memory,
            "seed": self.seed,
            "n_jobs": self.jobs,
        }
        return self.keywords(labels) | {name: value for name, value in given.items() if value is not None}

    def _confusion_prior(self, labels: "Labels | None") -> Any:
        prior = _numbers(self.confusion_prior, "--confusion-prior")
        if prior is None or isinstance(prior, list):
            return prior
        if labels is None or not isinstance(prior, tuple) or len(prior) != 2:
            raise InputError("--confusion-prior takes two numbers, as 4,1, or a row per class, as '4,1;1,4'.")
        import pandas as pd

        from ibcc.data.problem import Problem

        with collect_notices(quiet=True):
            problem = Problem.build(labels, labels.gold, **self.keywords(labels))
        own, other = prior
        return pd.DataFrame(other + (own - other) * problem.agreement, problem.classes, labels.answers)

    def build(self, labels: "Labels | None" = None) -> "Aggregator":
        """The unfitted model."""
        from ibcc.models.methods import make_method

        return make_method(self.method, **self.settings(labels))


def _numbers(text: str | None, option: str) -> Any:
    """A number, a tuple of numbers, or a list of rows."""
    if text is None:
        return None
    try:
        rows = [[float(number) for number in row.split(",")] for row in text.split(";")]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, but got {text!r}.") from None
    if len({len(row) for row in rows}) > 1:
        raise InputError(f"The rows of {option} differ in length: {text!r}. Give a number for each answer.")
    return rows if len(rows) > 1 else tuple(rows[0]) if len(rows[0]) > 1 else rows[0][0]


@Parameter(name="*", group=OUTPUT)
@dataclass(kw_only=True)
class OutputOptions:
    """Where and how a command writes its folder of results."""

    out: Path
    "The folder for the results."
    format: Literal["csv", "parquet"] = "csv"
    "The format of the tables. Parquet keeps exact values."
    anonymise: Annotated[bool, Parameter(alias="--anonymize")] = False
    "Replace workers' names in every output."

    def table(self, name: str) -> str:
        """The file name of a table, such as `items.csv`."""
        return f"{name}.{self.format}"

    def disguise(self, labels: "Labels") -> "Labels":
        """The labels, under pseudonyms if --anonymise was given. Call it before fitting."""
        from ibcc.project.anonymise import anonymise

        return anonymise(labels) if self.anonymise else labels


@Parameter(name="*", group=OUTPUT)
@dataclass(kw_only=True)
class ReportOptions(OutputOptions):
    """The same, for commands that write a page."""

    no_report: bool = False
    "Skip report.html, which takes most of the time on small data."
