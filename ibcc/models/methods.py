"""The table of methods that `fit`, `compare` and the benchmarks all read."""

import importlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ibcc.errors import InputError, listing

if TYPE_CHECKING:
    from ibcc.models.base import Aggregator

DEFAULT_METHOD = "auto"


@dataclass(frozen=True)
class Method:
    """Where a method's class lives, the settings that make it this method, and whether `compare` runs it."""

    module: str
    class_name: str
    settings: dict[str, Any] = field(default_factory=dict)
    compared: bool = True

    def load(self) -> "type[Aggregator]":
        """Import the class. Nothing is imported sooner, so a fit pays only for its own method."""
        return getattr(importlib.import_module(f"ibcc.{self.module}"), self.class_name)


METHODS = {
    "auto": Method("models.estimator", "IBCC", {"method": "auto"}),
    "vb": Method("models.estimator", "IBCC", {"method": "vb"}),
    "gibbs": Method("models.estimator", "IBCC", {"method": "gibbs"}),
    "dynamic": Method("models.estimator", "IBCC", {"method": "dynamic"}, compared=False),
    "dawid-skene": Method("models.dawid_skene", "DawidSkene"),
    "vote": Method("models.voting", "Vote"),
    "mean-score": Method("models.voting", "MeanScore"),
    "weighted-vote": Method("models.voting", "WeightedVote"),
    "weighted-sum": Method("models.voting", "WeightedSum"),
    "cfa-score": Method("fusion.cfa.crowd", "CFAScore"),
    "cfa-rank": Method("fusion.cfa.crowd", "CFARank"),
    "dempster-shafer": Method("fusion.evidence.crowd", "DempsterShafer", compared=False),
    "cosine": Method("fusion.combiners.cosine", "Cosine", compared=False),
}


def find_method(name: str) -> Method:
    """The table's entry, or an error that lists the names."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def make_method(name: str, **settings: Any) -> "Aggregator":
    """An unfitted model, by its name in `METHODS`.

    Every method takes `seed` and `n_jobs`, which those that draw nothing or use one thread pass over.
    Any other setting that the method lacks is an error.
    """
    method = find_method(name)
    model = method.load()(**method.settings)
    known = [setting for setting in model.get_params() if setting not in method.settings]
    if unknown := [setting for setting in settings if setting not in (*known, "seed", "n_jobs")]:
        raise InputError(f"The method {name} has no setting {listing(unknown)}. It has {listing(known, 30)}.")
    return model.set_params(**{setting: value for setting, value in settings.items() if setting in known})
