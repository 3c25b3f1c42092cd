"""Dempster-Shafer combination of reports as they arrive, and simulated sensors on which to try it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ibcc.errors import InputError
from ibcc.fusion.combiners.rules import combine, decide
from ibcc.fusion.evidence.combination import adaptive_weights, check_memory, combine_evidence
from ibcc.fusion.evidence.mass import Frame, MassFunction
from ibcc.fusion.profiles import Profiles, as_profiles

_DIRECTIONS = {"left": -45.0, "straight": 0.0, "right": 45.0}
_PAN_SPREAD = 10.0


class EvidenceStream:
    """Fuse one item's reports with `fuse`, then pass its truth to `learn` if and when that is known.

    `weights` holds each source's reliability; set an entry to give a source its own start. A new source
    begins at `start`. The weights move as in `adaptive_weights`, and `memory=1` holds them still. Time and
    memory for a step do not grow with the number of steps.
    """

    def __init__(self, frame: Iterable[Any], memory: float = 0.9, start: float = 0.5) -> None:
        check_memory(memory)
        if not 0 <= start <= 1:
            raise InputError(f"start is {start}. Give a reliability from 0 to 1.")
        self.frame, self.memory, self.start = Frame(frame), memory, start
        self.weights: dict[Any, float] = {}
        self._last: dict[Any, MassFunction] | None = None

    def fuse(self, reports: Mapping[Any, Any]) -> MassFunction:
        """Combine each source's report: a `MassFunction`, a dict of masses, a subset's name, or None."""
        read = self._read(reports)
        discounted = (mass.discount(self.weights.get(source, self.start)) for source, mass in read.items())
        fused = MassFunction({}, self.frame).combine(*discounted)
        for source in read:
            self.weights.setdefault(source, self.start)
        self._last = read
        return fused

    def learn(self, truth: Any, reports: Mapping[Any, Any] | None = None) -> None:
        """Update the weights from the true class of the last item or, if it comes late, of these reports.

        A missing truth changes nothing.
        """
        read = self._last if reports is None else self._read(reports)
        if read is None:
            raise InputError(
                "There is no fused item left to learn from. Call fuse first, or pass its reports."
            )
        if _is_missing(truth):
            return
        if len(true_class := self.frame.subset(truth)) != 1:
            raise InputError(f"The truth is {truth!r}. Give one class, or None if it is not known.")
        for source, mass in read.items():
            if len(favoured := mass.best_classes()) < len(self.frame.classes):
                right = not true_class.isdisjoint(favoured)
                weight = self.weights.get(source, self.start)
                self.weights[source] = self.memory * weight + (1 - self.memory) * right
        if reports is None:
            self._last = None

    def _read(self, reports: Mapping[Any, Any]) -> dict[Any, MassFunction]:
        return {
            source: self._as_mass(report) for source, report in reports.items() if not _is_missing(report)
        }

    def _as_mass(self, report: Any) -> MassFunction:
        if isinstance(report, MassFunction):
            return report
        if isinstance(report, Mapping | pd.Series):
            return MassFunction(report, self.frame)
        return MassFunction({self.frame.subset(report): 1.0}, self.frame)


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


@dataclass(frozen=True, eq=False, repr=False)
class SensorRun:
    """A simulated run: `masses` is sensors x steps x directions, and `drift` is steps x sensors, in degrees."""

    masses: Profiles
    truth: pd.Series
    drift: pd.DataFrame

    def hits(self, warm_up: int = 500, memory: float = 0.9) -> pd.DataFrame:
        """Whether each sensor, and each way of fusing them, was right at each step after the warm-up.

        The fixed weights are the sensors' accuracies during the warm-up. The adaptive ones learn each
        step's truth after that step.
        """
        if not 0 < warm_up < len(self.truth):
            raise InputError(f"warm_up is {warm_up}. Give from 1 to {len(self.truth) - 1} steps.")
        masses = self.masses
        guesses = {
            name: decide(pd.DataFrame(scores, columns=masses.classes))
            for name, scores in zip(masses.classifiers, masses.scores, strict=True)
        }
        fixed = {name: (guess == self.truth).iloc[:warm_up].mean() for name, guess in guesses.items()}
        adaptive = adaptive_weights(masses, self.truth, memory=memory)
        guesses["average"] = decide(combine(masses, "mean"))
        for name, reliability in (("plain", 1.0), ("fixed weights", fixed), ("adaptive", adaptive)):
            guesses[name] = combine_evidence(masses, reliability=reliability).labels
        return pd.DataFrame({name: guess == self.truth for name, guess in guesses.items()}).iloc[warm_up:]

    def __repr__(self) -> str:
        return "<SensorRun: {:,} simulated steps, {} sensors>".format(*self.drift.shape)


def drifting_sensors(
    noise: Sequence[float] = (5, 20, 20),
    drift: Sequence[float] = (45, 0, 0),
    periods: Sequence[float] = (1000, 700, 300),
    n_steps: int = 3000,
    seed: int | None = 0,
) -> SensorRun:
    """Simulate sensors that watch a head pan left (-45°), straight or right (45°), give or take 10°.

    At step n, a sensor reads the pan plus drift·sin(2πn / period) plus normal noise, all in degrees. Its
    masses are the posterior of the three directions, which allows for its noise but not for its drift.
    """
    if not len(noise) == len(drift) == len(periods) or min(noise, default=-1) < 0 or min(periods) <= 0:
        raise InputError("Give each sensor a noise of 0 or more, a drift, and a period above 0.")
    rng = np.random.default_rng(seed)
    centres, spread = np.array(list(_DIRECTIONS.values())), np.array(noise, dtype=float)
    truth = rng.integers(len(centres), size=n_steps)
    offset = np.multiply(drift, np.sin(2 * np.pi * np.arange(n_steps)[:, None] / np.array(periods)))
    readings = rng.normal(rng.normal(centres[truth], _PAN_SPREAD)[:, None] + offset, spread)
    logs = -((readings.T[:, :, None] - centres) ** 2) / (2 * (_PAN_SPREAD**2 + spread**2))[:, None, None]
    names = [f"sensor {number}" for number in range(1, len(spread) + 1)]
    posteriors = (pd.DataFrame(one, columns=list(_DIRECTIONS)) for one in softmax(logs, axis=2))
    return SensorRun(
        masses=as_profiles(dict(zip(names, posteriors, strict=True))),
        truth=pd.Series(pd.Index(list(_DIRECTIONS))[truth], name="truth"),
        drift=pd.DataFrame(offset, columns=names),
    )
