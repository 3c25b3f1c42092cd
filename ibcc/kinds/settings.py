"""The one declaration of the options of fitting and writing. The command line makes its flags from it.

Each class is a group in `--help`, and each field's docstring is its help. Nothing heavy may be imported here.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

from ibcc.errors import InputError, collect_notices
from ibcc.files import PathLike
from ibcc.models.methods import make_method

if TYPE_CHECKING:
    from ibcc.data.labels import Labels
    from ibcc.models.base import Aggregator

# Every IBCC method accepts these settings, and all but one would silently pass over them.
OWN_SETTINGS = {"gibbs": ("draws", "chains", "warmup"), "dynamic": ("dynamics", "memory")}
NAMING_ANSWERS = ("answer_map", "abstain", "classes", "positive")


@dataclass(frozen=True, kw_only=True)
class OutputSettings:
    """Output"""

    format: Literal["csv", "parquet"] = "csv"
    "The format of the tables. Parquet keeps exact values."
    anonymise: bool = False
    "Replace workers' names in every output."


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """Workers"""

    groups: Mapping[Any, Any] | None = None
    "NAME=a,b,c: workers who are not independent, such as models. May be repeated."


@dataclass(frozen=True, kw_only=True)
class ClassSettings:
    """Classes"""

    classes: Iterable[Any] | None = None
    "The true classes, as `a b c` or `a,b,c`. By default they are the answers."
    abstain: Iterable[Any] | None = None
    "Answers such as `unsure`, which are evidence but no class."
    answer_map: Mapping[Any, Any] | None = None
    "The class that each answer points to, where they differ: `1=bogus,3=real`, or one pair at a time."

    def meaning(self, labels: "Labels | None" = None) -> dict[str, Any]:
        """These three settings, as estimators take them."""
        classes, abstain = (
            split_list(names, () if labels is None else labels.answers)
            for names in (self.classes, self.abstain)
        )
        return {"classes": classes, "abstain": abstain, "answer_map": self.answer_map}


@dataclass(frozen=True, kw_only=True)
class ModelSettings(ClassSettings, WorkerSettings):
    """Model"""

    method: str = "auto"
    "auto, vb, gibbs, dynamic, dawid-skene, vote, or any other method that `ibcc compare` lists."
    confusion_prior: Any = None
    "Pseudo-counts: `4,1` for a class's own answers and the others, or a row per class, as `4,1,1;1,2,3`."
    class_prior: Any = None
    "Pseudo-counts of the class shares: one number, or one per class, as `9,1`."
    ordered: bool = False
    "The classes are grades, so that near misses are likelier than far ones."
    max_iter: int | None = None
    "The most iterations to run."
    tol: float | None = None
    "Stop when the fit changes by less than this. 0 runs every iteration."
    draws: int | None = None
    "Draws a chain, for gibbs."
    chains: int | None = None
    "Chains, for gibbs."
    warmup: int | None = None
    "Sweeps dropped before the draws, for gibbs. By default a quarter of the draws, and at least 100."
    dynamics: Literal["discount", "filter"] | None = None
    "How a worker's matrix changes, for dynamic. By default, discount."
    memory: float | None = None
    "How long a worker's record counts, for dynamic: labels, or a discount such as 0.98. By default it is learnt."
    seed: int = 0
    "Seed of the random numbers. Runs repeat exactly with or without it."
    n_jobs: int | None = None
    "Threads to use. By default, all cores."

    def estimator(self, labels: "Labels | None" = None) -> "Aggregator":
        """An unfitted model of the chosen method. Without `labels`, it only shows that the settings are sound."""
        for method, names in OWN_SETTINGS.items():
            for name in names:
                if getattr(self, name) is not None and self.method != method:
                    raise InputError(f"--{name} is for --method {method}, and the method is {self.method}.")
        # Groups come with the labels, so that they outlast pseudonyms.
        given = {
            one.name: getattr(self, one.name)
            for one in fields(ModelSettings)
            if one.name not in ("method", "groups")
        }
        given |= self.meaning(labels) | {
            "confusion_prior": self._confusion_prior(labels),
            "class_prior": _numbers(self.class_prior, "--class-prior"),
            "ordered": self.ordered or None,
        }
        return make_method(self.method, **{name: value for name, value in given.items() if value is not None})

    def _confusion_prior(self, labels: "Labels | None") -> Any:
        prior = _numbers(self.confusion_prior, "--confusion-prior")
        if not isinstance(self.confusion_prior, str) or isinstance(prior, list):
            return prior
        if not isinstance(prior, tuple) or len(prior) != 2:
            raise InputError("--confusion-prior takes two numbers, as 4,1, or a row per class, as '4,1;1,4'.")
        if labels is None:
            return None
        import pandas as pd

        from ibcc.data.problem import Problem

        with collect_notices(quiet=True):
            problem = Problem.build(labels, labels.gold, **self.meaning(labels))
        own, other = prior
        return pd.DataFrame(other + (own - other) * problem.agreement, problem.classes, labels.answers)


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings, OutputSettings):
    """Results"""

    cut: str | float | None = None
    "Set `label` by a cut: a probability, or with gold youden, costs=1:10, sensitivity=0.95 or precision=0.9."
    positive: Any = None
    "The class that cuts, ROC curves and lone outside scores are for."
    scores: Any = None
    "A table of outside scores by item, such as a machine classifier's, to count as one more worker."
    images: PathLike | None = None
    "For marks: a folder of the subjects' pictures, over which the report draws them."
    coco: bool = False
    "For marks: also write the boxes and outlines that were found as marks.coco.json, for training a detector."
    pool_frames: bool | None = None
    "For marks: whether a subject's frames show the same objects. By default the marks decide."
    gold_sample: Literal["random", "by-votes", "by-class", "training", "mistakes"] | None = None
    "How the items of this run's gold were picked. By default the evidence decides."
    by: str | None = None
    "An item field, such as a site or season, for each value of which the classes are counted."
    report: bool = True
    "Write report.html, which takes most of the time on small data."

    def for_answers(self, answers: Collection[Any]) -> "Settings":
        """The settings for one task among several: those that name none of its answers are for the others."""
        from ibcc.data.problem import as_list

        own = {str(answer).casefold() for answer in answers}

        def met(names: Any) -> list[Any]:
            names = [] if names is None else as_list(split_list(names, answers))
            return [name for name in names if str(name).casefold() in own]

        mapped = dict(self.answer_map or {})
        mapped = {answer: mapped[answer] for answer in met(list(mapped))}
        own |= {str(name).casefold() for name in mapped.values()}
        kept = replace(self, answer_map=mapped or None, abstain=met(self.abstain) or None)
        if (self.classes is not None and not met(self.classes)) or (self.answer_map and not mapped):
            classes = self.classes if met(self.classes) else None
            kept = replace(kept, classes=classes, class_prior=None, confusion_prior=None)
        if kept.classes is not None:
            own |= {str(name).casefold() for name in as_list(split_list(kept.classes, answers))}
        if self.positive is not None and not met([self.positive]):
            kept = replace(kept, positive=None, cut=None)
        return kept


def split_list(words: Any, known: Collection[Any] = ()) -> Any:
    """Read `a,b,c` as `a b c`, unless the comma is part of one of the `known` names."""
    text = words[0] if isinstance(words, list) and len(words) == 1 else words
    if isinstance(text, str) and "," in text and text not in map(str, known):
        return [word.strip() for word in text.split(",") if word.strip()]
    return words


def _numbers(text: Any, option: str) -> Any:
    """A text as a number, a tuple of numbers, or a list of rows. Anything else stays as it is."""
    if not isinstance(text, str):
        return text
    try:
        rows = [[float(number) for number in row.split(",")] for row in text.split(";")]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, but got {text!r}.") from None
    if len({len(row) for row in rows}) > 1:
        raise InputError(f"The rows of {option} differ in length: {text!r}. Give a number for each answer.")
    return rows if len(rows) > 1 else tuple(rows[0]) if len(rows[0]) > 1 else rows[0][0]
