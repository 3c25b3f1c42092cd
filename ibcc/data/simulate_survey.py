"""A simulated camera-trap survey, with the truth that was planted in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import expit

from ibcc.data.labels import Labels
from ibcc.data.sightings import set_name, sightings_label

COUNT, BEHAVIOUR = "HOWMANY", "BEHAVIOUR"
BINS = ("1", "2", "3", "4", "5", "610", "1150", "51")
"""The ids that Zooniverse gives to the counts 1 to 5, 6-10, 11-50 and 51+."""
BEHAVIOURS = ("EATING", "MOVING", "RESTING")

_ANIMALS = (
    *("GAZELLE", "IMPALA", "DIKDIK", "WILDEBEEST", "BUFFALO", "ELAND"),
    *("HYENA", "JACKAL", "FOX", "LION", "CHEETAH", "LEOPARD"),
)
# Each kind of volunteer's share of a mixed crowd, and their log-odds of naming an animal that they have seen.
_KINDS = {
    "expert": (0.2, 3.5),
    "good": (0.35, 2.0),
    "weak": (0.3, 0.3),
    "guesser": (0.1, -9),
    "lazy": (0.05, 2.0),
}


@dataclass(frozen=True)
class SimulatedSurvey:
    """What `simulate_survey` made."""

    frame: pd.DataFrame
    """`item, worker, sightings`, as `write_zooniverse_export` takes it."""
    truth: pd.Series
    """By item, its species as a result words them."""
    sightings: pd.DataFrame
    """`item, option`, the true count's bin, and whether each behaviour is shown."""
    workers: pd.Series
    """By worker: expert, good, weak, guesser, or lazy (one who always says that nothing is there)."""

    @property
    def labels(self) -> Labels:
        return Labels.from_frame(self.frame, label="sightings", max_answers=None, simulated=True)


def simulate_survey(
    n_items: int = 2000,
    n_workers: int = 100,
    n_species: int = 12,
    labels_per_item: int = 5,
    *,
    empty: float = 0.4,
    two_species: float = 0.1,
    seed: int = 0,
) -> SimulatedSurvey:
    """A survey by a crowd of mixed skill, a few of whom do most of the work.

    Species get steadily rarer, and come in threes that look alike. Subjects vary in difficulty. `empty` is
    the share with no animal, and `two_species` the share of the others that hold two.
    """
    rng = np.random.default_rng(seed)
    names = np.array([*_ANIMALS, *(f"SPECIES{at + 1}" for at in range(len(_ANIMALS), n_species))][:n_species])
    shares, skills = zip(*_KINDS.values(), strict=True)
    kind = rng.choice(len(_KINDS), n_workers, p=shares)
    kinds = np.array(list(_KINDS))[kind]
    skill = np.array(skills)[kind] + rng.normal(0, 0.4, n_workers)

    def draw(weights: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
        return rng.choice(len(weights), size, p=weights / weights.sum()).astype(np.int32)

    species = draw(1 / np.arange(1, n_species + 1), (n_items, 2))
    species[(rng.random(n_items) > two_species) | (species[:, 0] == species[:, 1]), 1] = -1
    species[rng.random(n_items) < empty] = -1
    counts = (rng.geometric(rng.uniform(0.3, 0.9, n_species)[species]) - 1).clip(0, len(BINS) - 1)
    doing = rng.random((n_items, 2, len(BEHAVIOURS))) < 0.35
    hardness = rng.normal(0, 0.8, n_items)

    pairs = np.repeat(np.arange(n_items), labels_per_item) * n_workers
    pairs += draw(rng.lognormal(0, 1, n_workers), len(pairs))
    item, worker = np.divmod(rng.permutation(pd.unique(pairs)), n_workers)
    ease, n = skill[worker] - hardness[item], len(item)
    is_guesser, is_lazy = (kinds == "guesser")[worker], (kinds == "lazy")[worker]

    def happens(log_odds: np.ndarray) -> np.ndarray:
        return rng.random(n) < expit(log_odds)

    ticks = []
    for slot in range(2):
        true = species[item, slot]
        look_alike = np.minimum(true // 3 * 3 + (true + rng.integers(1, 3, n)) % 3, n_species - 1)
        named = np.where(happens(ease), true, look_alike)
        # A second species is much easier to overlook.
        named[(true < 0) | ~happens(ease + (1.5, 0)[slot])] = -1
        if slot == 0:
            is_wild = np.where(is_guesser, rng.random(n) < 0.7, happens(-ease - 2.5))
            named = np.where(is_wild, rng.integers(n_species, size=n), named)
        named[is_lazy] = -1
        slip = np.where(happens(ease), 0, rng.choice([-2, -1, -1, -1, 1, 1], n))
        count = np.where(is_guesser, rng.integers(len(BINS), size=n), counts[item, slot] + slip)
        seen = doing[item, slot] == np.column_stack([happens(ease.clip(0) + 0.5) for _ in BEHAVIOURS])
        shown = np.packbits(seen, axis=1, bitorder="little")[:, 0]
        ticks.append(
            np.where(named < 0, -1, (named * len(BINS) + count.clip(0, len(BINS) - 1)) * 256 + shown)
        )

    def label(codes: tuple[int, int]) -> str:
        sightings = {}
        for code in (code for code in reversed(codes) if code >= 0):
            shown = [one for at, one in enumerate(BEHAVIOURS) if code >> at & 1]
            name, count = divmod(code // 256, len(BINS))
            sightings[str(names[name])] = {COUNT: BINS[count]} | ({BEHAVIOUR: shown} if shown else {})
        return sightings_label(sightings)

    given = pl.DataFrame({"first": ticks[0], "second": ticks[1]})
    distinct = given.unique(maintain_order=True).with_row_index()
    answer = given.join(distinct, ["first", "second"], maintain_order="left")["index"].to_numpy()
    texts = pd.Categorical([label(row[1:]) for row in distinct.iter_rows()])
    workers = pd.Index([f"volunteer{at + 1}" for at in range(n_workers)], name="worker")
    frame = {
        "item": item + 1,
        "worker": pd.Categorical.from_codes(worker, workers),
        "sightings": texts[answer],
    }
    items = pd.RangeIndex(1, n_items + 1, name="item")
    truth = [set_name(names[one] for one in own if one >= 0) for own in species.tolist()]
    at, side = np.nonzero(species >= 0)
    sightings = {"item": at + 1, "option": names[species[at, side]], COUNT: np.array(BINS)[counts[at, side]]}
    sightings |= {f"{BEHAVIOUR}_{one}": doing[at, side, place] for place, one in enumerate(BEHAVIOURS)}
    return SimulatedSurvey(
        pd.DataFrame(frame),
        pd.Series(truth, items, name="truth"),
        pd.DataFrame(sightings),
        pd.Series(kinds, workers),
    )
