"""Dempster-Shafer combination of many items at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from ibcc.errors import InputError, listing, notify
from ibcc.fusion.combiners.rules import decide
from ibcc.fusion.evidence.mass import MOST_TOTAL, ROUNDING, Frame, Subset, verdicts
from ibcc.fusion.profiles import Floats, Profiles, as_profiles, class_codes, known_classes, per_classifier
from ibcc.kernels.combiners import follow_record, top_classes

MAX_SUBSETS = 2048
# Past this many subsets, the matrices are mostly zeros and multiply faster as sparse ones.
_DENSE_SUBSETS = 200


class Lattice:
    """Some focal sets and the whole frame, with every non-empty intersection of them.

    `subsets` runs from small to large, so the whole frame is last. `members` is subsets x classes, and
    `implied` is focal sets x subsets: 1 where the subset lies within the focal set.
    """

    def __init__(self, frame: Frame, focal_sets: Sequence[Subset]) -> None:
        if not all(focal_sets):
            raise InputError("The empty set is among the subsets. Give only subsets that hold a class.")
        closure = {frame.whole}
        for focal in dict.fromkeys(focal_sets):
            closure |= {common for known in closure if (common := known & focal)}
            if len(closure) > MAX_SUBSETS:
                raise InputError(
                    f"These subsets have more than {MAX_SUBSETS:,} different intersections, which is the limit "
                    "for a batch. Use fewer subsets, or combine MassFunction objects one item at a time."
                )
        place = {name: at for at, name in enumerate(frame.classes)}
        self.frame, self.focal_sets = frame, focal_sets
        self.subsets = sorted(
            closure, key=lambda subset: (len(subset), sorted(map(place.__getitem__, subset)))
        )
        self.members = frame.membership(self.subsets)
        indicator = self.members.astype(float)
        holds = (indicator @ indicator.T == indicator.sum(axis=1)).astype(float)
        row = {subset: at for at, subset in enumerate(self.subsets)}
        self.implied = _for_products(holds[[row[focal] for focal in focal_sets]])
        self._moebius = _for_products(np.linalg.inv(holds).round())
        self._shares = _for_products(indicator / indicator.sum(axis=1, keepdims=True))

    def masses(self, log_commonality: Floats) -> tuple[Floats, Floats]:
        """Normalised masses, items x subsets, and the log of the mass that survived (-inf if none did)."""
        top = log_commonality.max(axis=1, keepdims=True)
        total_conflict = np.isneginf(top[:, 0])
        top[total_conflict] = 0
        # The inversion subtracts, so rounding can leave a mass just below 0.
        masses = np.maximum(np.exp(log_commonality - top) @ self._moebius, 0)
        masses[total_conflict, -1] = 1
        surviving = masses.sum(axis=1, keepdims=True)
        return masses / surviving, np.where(total_conflict, -np.inf, (top + np.log(surviving))[:, 0])

    def pignistic(self, masses: Floats) -> Floats:
        """Probabilities, items x classes, from masses, items x subsets."""
        return masses @ self._shares


def _for_products(matrix: Floats) -> Floats | csc_array:
    if matrix.shape[1] <= _DENSE_SUBSETS or np.count_nonzero(matrix) > matrix.size / 20:
        return matrix
    return csc_array(matrix)


@dataclass(frozen=True, repr=False, eq=False)
class Beliefs:
    """One mass function for each item.

    `values` is items x `lattice.subsets`. Where the sources ruled out every class between them,
    `total_conflict` is true, all mass is on the whole frame, and the label is missing.
    """

    lattice: Lattice
    items: pd.Index
    values: Floats
    log_agreement: Floats

    @property
    def masses(self) -> pd.DataFrame:
        """Items x subsets, named in words."""
        names = [self.lattice.frame.describe(subset) for subset in self.lattice.subsets]
        return pd.DataFrame(self.values, index=self.items, columns=names)

    @property
    def conflict(self) -> pd.Series:
        """The mass that fell on the empty set."""
        return self._by_item(np.maximum(-np.expm1(self.log_agreement), 0) + 0.0, "conflict")

    @property
    def total_conflict(self) -> pd.Series:
        """Whether no class survived."""
        return self._by_item(np.isneginf(self.log_agreement), "total_conflict")

    @property
    def labels(self) -> pd.Series:
        """The class of highest pignistic probability, and the first of any that tie; missing without evidence."""
        shares = self.pignistic()
        if len(self.lattice.frame.classes) > 1:
            shares.iloc[~self.values[:, :-1].any(axis=1)] = np.nan
        return decide(shares)

    def belief(self, subset: Any) -> pd.Series:
        """The mass that implies the subset."""
        wanted = self.lattice.frame.subset(subset)
        return self._mass_on([focal <= wanted for focal in self.lattice.subsets], "belief")

    def plausibility(self, subset: Any) -> pd.Series:
        """The mass that does not rule the subset out."""
        wanted = self.lattice.frame.subset(subset)
        return self._mass_on([bool(focal & wanted) for focal in self.lattice.subsets], "plausibility")

    def pignistic(self) -> pd.DataFrame:
        """Probabilities, items x classes, with every mass shared evenly within its subset."""
        classes = list(self.lattice.frame.classes)
        return pd.DataFrame(
            self.lattice.pignistic(self.values), index=self.items, columns=classes, copy=False
        )

    def verdict(self, subset: Any, cut: float = 0.5) -> pd.Series:
        """Accept the subset if its belief reaches `cut`, reject it if its plausibility is below, or abstain."""
        return self._by_item(verdicts(self.belief(subset), self.plausibility(subset), cut), "verdict")

    def __repr__(self) -> str:
        return f"<Beliefs: {len(self.items):,} items, classes {listing(self.lattice.frame.classes)}>"

    def _mass_on(self, chosen: list[bool], name: str) -> pd.Series:
        return self._by_item(np.minimum(self.values @ np.array(chosen, dtype=float), 1), name)

    def _by_item(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, index=self.items, name=name)


def combine_evidence(
    masses: Any,
    subsets: Sequence[Any] | None = None,
    frame: Iterable[Any] | None = None,
    *,
    reliability: Any = 1.0,
    n_jobs: int | None = None,
) -> Beliefs:
    """Apply Dempster's rule to every item of `masses`, sources x items x subsets.

    - `masses` is anything that `as_profiles` reads. Class probabilities are masses on single classes; a
      table's score s is the masses (1 - s, s). What is missing, or short of 1, goes to the whole frame.
    - `subsets` names the last axis, in any way that `Frame` reads; by default its own names do.
    - `frame` lists the classes; by default, all that the subsets name.
    - `reliability`, from 0 to 1, discounts the sources: one number, one for each source, or a table of
      items x sources such as `adaptive_weights` gives.
    """
    profiles, lattice = _read_masses(masses, subsets, frame)
    trust = _trust(reliability, profiles)

    def fuse(block: Floats, trust: Floats) -> Floats:
        kept, left = _kept_masses(block, trust)
        commonality = (kept.reshape(-1, block.shape[2]) @ lattice.implied).reshape(*block.shape[:2], -1)
        commonality += left
        return np.column_stack(lattice.masses(np.log(commonality, out=commonality).sum(axis=0)))

    fused = profiles.map_blocks(fuse, n_jobs, trust, width=len(lattice.subsets))
    beliefs = Beliefs(lattice, profiles.items, fused[:, :-1], fused[:, -1])
    if len(stuck := profiles.items[beliefs.total_conflict]):
        notify(
            f"The sources are in total conflict on {len(stuck):,} of the items ({listing(stuck, 4)}), which get "
            "no label. A reliability below 1 keeps any one source from ruling a class out."
        )
    return beliefs


def adaptive_weights(
    masses: Any,
    truth: Any,
    subsets: Sequence[Any] | None = None,
    frame: Iterable[Any] | None = None,
    *,
    memory: float = 0.9,
    start: Any = 0.5,
) -> pd.DataFrame:
    """Each source's reliability, items x sources, as it stood just before each item, in the items' order.

    After an item whose `truth` is known, w becomes memory·w + (1 - memory)·[right], so no item's truth
    affects its own weights. A source is right if the truth is among its classes of highest pignistic
    probability. One that favours no class keeps its weight. Other arguments are as in `combine_evidence`.
    """
    check_memory(memory)
    profiles, lattice = _read_masses(masses, subsets, frame)
    members = lattice.frame.membership(lattice.focal_sets)
    shares = members / members.sum(axis=1, keepdims=True)
    codes = class_codes(known_classes(truth, profiles.items), profiles.items, pd.Index(lattice.frame.classes))

    def judge(block: Floats, codes: np.ndarray) -> Floats:
        favoured = top_classes(np.nan_to_num(block) @ shares)
        count = favoured.sum(axis=2)
        right = np.take_along_axis(favoured, codes[:, :, None], axis=2)[:, :, 0]
        return np.where((codes >= 0) & (count > 0) & (count < shares.shape[1]), right, np.nan).T

    right = np.ascontiguousarray(profiles.map_blocks(judge, None, codes[None]))
    weights = follow_record(right, per_classifier(start, profiles.classifiers, "starts", 1), float(memory))
    return pd.DataFrame(weights, index=profiles.items, columns=profiles.classifiers, copy=False)


def check_memory(memory: float) -> None:
    """Refuse a memory that is no share."""
    if not 0 <= memory <= 1:
        raise InputError(f"memory is {memory}. Give a number from 0 (the last item only) to 1 (never adapt).")


def _read_masses(
    masses: Any, subsets: Sequence[Any] | None, frame: Iterable[Any] | None
) -> tuple[Profiles, Lattice]:
    profiles = as_profiles(masses).with_classes()
    names = list(profiles.classes if subsets is None else subsets)
    known = Frame.of(names) if frame is None else Frame(frame)
    focal_sets = [known.subset(name) for name in names]
    if len(names) != len(profiles.classes):
        raise InputError(f"{len(names)} subsets are named, but there are masses on {len(profiles.classes)}.")
    profiles.require_between(0, MOST_TOTAL, "A mass must be between 0 and 1.")
    excess = profiles.map_blocks(lambda block: _totals(_zero_filled(block))[:, :, 0].T > MOST_TOTAL)
    if excess.any():
        item, source = np.argwhere(excess)[0]
        raise InputError(
            f"Source {listing([profiles.classifiers[source]])} gives item {listing([profiles.items[item]])} "
            f"masses that add up to {np.nansum(profiles.scores[source, item]):g}. Scale them to at most 1."
        )
    return profiles, Lattice(known, focal_sets)


def _trust(reliability: Any, profiles: Profiles) -> Floats:
    """Reliabilities as sources x items."""
    shape = profiles.scores.shape[:2]
    if np.ndim(reliability) < 2:
        return np.broadcast_to(
            per_classifier(reliability, profiles.classifiers, "reliabilities", 1)[:, None], shape
        )
    if isinstance(reliability, pd.DataFrame):
        reliability = reliability.reindex(index=profiles.items, columns=profiles.classifiers)
    table = np.asarray(reliability, dtype=float)
    if table.shape != shape[::-1] or not ((table >= 0) & (table <= 1)).all():
        raise InputError(
            f"A table of reliabilities needs a number from 0 to 1 for each of the {shape[1]:,} items (rows) "
            f"and {shape[0]:,} sources (columns). This one has shape {table.shape}, or a gap or other number."
        )
    return table.T


def _zero_filled(block: Floats) -> Floats:
    return np.fmax(block, 0)


def _totals(block: Floats) -> Floats:
    return block @ np.ones((block.shape[2], 1))


def _kept_masses(block: Floats, trust: Floats) -> tuple[Floats, Floats]:
    """The discounted masses, and what they leave to the whole frame."""
    block = _zero_filled(block)
    total, trust = _totals(block), trust[:, :, None]
    complete = total >= 1 - ROUNDING
    block *= np.where(complete, trust / total, trust)
    return block, 1 - trust * np.where(complete, 1, total)
