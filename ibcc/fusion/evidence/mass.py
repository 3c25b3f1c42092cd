"""The frame of discernment, and one Dempster-Shafer mass function at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ibcc.errors import InputError, listing
from ibcc.kernels.grouping import TIE_TOLERANCE

_IGNORANCE = re.compile(
    r"(i )?(don'?t know|do not know|can'?t tell|cannot tell|no idea)|(i'?m |i am )?(not sure|unsure)"
)
_COLLECTIONS = (set, frozenset, list, tuple)
Subset = frozenset[Any]
# Masses rounded for print may add up to this much; they are scaled back to 1.
MOST_TOTAL = 1.025
# A total this near 1 is 1, in single precision too, and leaves nothing for the whole frame.
ROUNDING = 1e-6


class Frame:
    """The classes, of which exactly one is true.

    A subset is named by a class, by a set, list or tuple of classes, by text such as "cat or dog" and
    "cat, dog or fox", or by "don't know" (also "not sure", "unsure", "can't tell", "no idea") for the
    whole frame. Case is ignored, and a class's own name always means that class.
    """

    def __init__(self, classes: Iterable[Any]) -> None:
        self.classes: tuple[Any, ...] = tuple(classes.classes if isinstance(classes, Frame) else classes)
        self._place = {name: place for place, name in enumerate(self.classes)}
        if not self.classes or len(self._place) < len(self.classes):
            raise InputError(f"A frame needs one or more distinct classes, not [{listing(self.classes)}].")
        self.whole = frozenset(self.classes)

    @classmethod
    def of(cls, names: Iterable[Any]) -> Self:
        """The frame that these subsets span. "A or B" is a class of its own unless A and B are named too."""
        members = (member for name in names for member in _in_order(name))
        every = cls(dict.fromkeys(members))
        return cls(name for name in every.classes if every.read_words(name) is None)

    def find(self, name: Any) -> Subset | None:
        """The subset of this name, or None."""
        if isinstance(name, _COLLECTIONS):
            parts = [self.find(member) for member in name]
            return None if None in parts else frozenset().union(*filter(None, parts))
        if name in self._place:
            return frozenset([name])
        spelt = self._spellings.get(spelling(name))
        return spelt or self.read_words(name)

    def subset(self, name: Any) -> Subset:
        """The subset of this name, which must exist."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{name!r} is no subset of the frame ({listing(self.classes)}). Check it, or add to the frame."
            )
        return found

    def read_words(self, name: Any) -> Subset | None:
        """The subset that "A or B" or "don't know" means, or None for any other name."""
        if _IGNORANCE.fullmatch(spelling(name).rstrip(".!")):
            return self.whole
        parts = self._alternatives(name)
        return frozenset().union(*filter(None, parts)) if parts and all(parts) else None

    def is_partly_known(self, name: Any) -> bool:
        """Whether this is "A or B" with some of its parts among the classes, and some not."""
        parts = self._alternatives(name)
        return any(parts) and not all(parts)

    def _alternatives(self, name: Any) -> list[Subset | None]:
        text = spelling(name).removeprefix("either ")
        return [self._spellings.get(part) for part in re.split(r",? or |, ?", text)] if " or " in text else []

    def membership(self, subsets: Iterable[Subset]) -> NDArray[np.bool_]:
        """Subsets x classes: true where the subset holds the class."""
        subsets = list(subsets)
        members = np.zeros((len(subsets), len(self.classes)), dtype=bool)
        for row, subset in zip(members, subsets, strict=True):
            row[[self._place[name] for name in subset]] = True
        return members

    def describe(self, subset: Subset) -> str:
        """A subset in words."""
        return " or ".join(str(name) for name in sorted(subset, key=self._place.__getitem__))

    @cached_property
    def _spellings(self) -> dict[str, Subset | None]:
        """Classes by their loose spelling. One that fits two classes finds neither."""
        spellings: dict[str, Subset | None] = {}
        for name in self.classes:
            spellings[spelling(name)] = None if spelling(name) in spellings else frozenset([name])
        return spellings


def spelling(name: Any) -> str:
    """A name as text, without the differences of case, spacing and apostrophes."""
    return " ".join(str(name).casefold().replace("’", "'").replace("_", " ").split())


def _in_order(name: Any) -> Iterable[Any]:
    if isinstance(name, set | frozenset):
        return sorted(name, key=str)
    return name if isinstance(name, _COLLECTIONS) else [name]


class MassFunction:
    """Evidence about which class of `frame` is true, as masses on subsets.

    `masses` maps subsets, named in any way that `Frame` reads, to numbers that add up to at most 1.
    What is left goes to the whole frame, so `MassFunction({}, frame)` knows nothing. `a & b` applies
    Dempster's rule. Masses are kept as logarithms, so a long chain of evidence loses no subset.
    """

    def __init__(self, masses: Mapping[Any, float] | pd.Series, frame: Iterable[Any] | Frame) -> None:
        self.frame = frame if isinstance(frame, Frame) else Frame(frame)
        given = [(self.frame.subset(name), mass) for name, mass in masses.items() if not pd.isna(mass)]
        total = math.fsum(mass for _, mass in given)
        if total > MOST_TOTAL or any(mass < 0 for _, mass in given):
            raise InputError(
                f"The masses are {listing([mass for _, mass in given])}. "
                "None may be negative, and they must add up to at most 1."
            )
        if any(mass and not subset for subset, mass in given):
            raise InputError("The empty set has a mass. Give mass only to subsets that hold a class.")
        if total < 1 - ROUNDING:
            given.append((self.frame.whole, 1 - total))
        self._logs, _ = _normalised((subset, math.log(mass)) for subset, mass in given if mass > 0)
        self._log_agreement = 0.0

    @property
    def masses(self) -> dict[Subset, float]:
        """The mass of each focal set."""
        return {subset: math.exp(log) for subset, log in self._logs.items()}

    @property
    def conflict(self) -> float:
        """The mass that fell on the empty set in all the combinations that made this function."""
        return max(0.0, -math.expm1(self._log_agreement))

    @property
    def total_conflict(self) -> bool:
        """Whether the sources ruled out every class between them. All mass is then on the whole frame."""
        return self._log_agreement == -math.inf

    def __getitem__(self, subset: Any) -> float:
        """The mass on exactly this subset."""
        return math.exp(self._logs.get(self.frame.subset(subset), -math.inf))

    def belief(self, subset: Any) -> float:
        """The mass that implies the subset."""
        wanted = self.frame.subset(subset)
        return min(1.0, math.fsum(mass for focal, mass in self.masses.items() if focal <= wanted))

    def plausibility(self, subset: Any) -> float:
        """The mass that does not rule the subset out."""
        wanted = self.frame.subset(subset)
        return min(1.0, math.fsum(mass for focal, mass in self.masses.items() if focal & wanted))

    def pignistic(self) -> pd.Series:
        """Each class's probability when every mass is shared evenly within its subset."""
        return pd.Series(self._shares(), name="pignistic")

    def best_classes(self) -> list[Any]:
        """The classes of highest pignistic probability, in the frame's order: several on a tie."""
        shares = self._shares()
        enough = max(shares.values()) * (1 - TIE_TOLERANCE)
        return [name for name, share in shares.items() if share >= enough]

    def verdict(self, subset: Any, cut: float = 0.5) -> str:
        """Accept the subset if its belief reaches `cut`, reject it if its plausibility is below, or abstain."""
        return str(verdicts(self.belief(subset), self.plausibility(subset), cut))

    def discount(self, reliability: float) -> "MassFunction":
        """Shafer's discounting: keep this share of each mass, and move the rest to the whole frame."""
        if not 0 <= reliability <= 1:
            raise InputError(f"The reliability is {reliability}. Give a number from 0 to 1.")
        if reliability == 1:
            return self._with(self._logs, 0.0)
        kept = [(subset, log + math.log(reliability)) for subset, log in self._logs.items() if reliability]
        return self._with(_normalised([*kept, (self.frame.whole, math.log1p(-reliability))])[0], 0.0)

    def combine(self, *others: "MassFunction") -> "MassFunction":
        """Dempster's rule. On total conflict the result knows nothing, and stays so if combined further."""
        logs, log_agreement = self._logs, self._log_agreement
        for other in others:
            if other.frame.whole != self.frame.whole:
                raise InputError(
                    f"The frames differ: ({listing(self.frame.classes)}) and ({listing(other.frame.classes)}). "
                    "Build both mass functions on one frame."
                )
            pairs = ((a & b, x + y) for a, x in logs.items() for b, y in other._logs.items())
            logs, log_surviving = _normalised(pair for pair in pairs if pair[0])
            log_agreement += other._log_agreement + log_surviving
        return self._with({self.frame.whole: 0.0} if log_agreement == -math.inf else logs, log_agreement)

    __and__ = combine

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{self.frame.describe(subset)}: {mass:.4g}" for subset, mass in self.masses.items()
        )
        note = "; total conflict" if self.total_conflict else f"; conflict {self.conflict:.4g}"
        return f"<MassFunction {shown}{note if self.conflict > ROUNDING else ''}>"

    def _shares(self) -> dict[Any, float]:
        shares = dict.fromkeys(self.frame.classes, 0.0)
        for subset, mass in self.masses.items():
            for name in subset:
                shares[name] += mass / len(subset)
        return shares

    def _with(self, logs: dict[Subset, float], log_agreement: float) -> "MassFunction":
        made = object.__new__(MassFunction)
        made.frame, made._logs, made._log_agreement = self.frame, logs, log_agreement
        return made


def verdicts(belief: Any, plausibility: Any, cut: float) -> Any:
    """Accept, reject or abstain, for numbers or arrays. A value within rounding of `cut` reaches it."""
    if not 0 <= cut <= 1:
        raise InputError(f"The cut is {cut}. Give a number from 0 to 1.")
    enough = cut * (1 - TIE_TOLERANCE)
    return np.select([belief >= enough, plausibility < enough], ["accept", "reject"], "abstain")


def _normalised(terms: Iterable[tuple[Subset, float]]) -> tuple[dict[Subset, float], float]:
    """Log masses summed by subset and scaled to a total of 1, and the log of the total before."""
    grouped = defaultdict(list)
    for subset, log in terms:
        grouped[subset].append(log)
    sums = {subset: _log_sum(logs) for subset, logs in grouped.items()}
    log_total = _log_sum(list(sums.values())) if sums else -math.inf
    return {subset: log - log_total for subset, log in sums.items()}, log_total


def _log_sum(logs: list[float]) -> float:
    top = max(logs)
    return top + math.log(math.fsum(math.exp(log - top) for log in logs))
