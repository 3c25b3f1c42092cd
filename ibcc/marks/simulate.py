"""Simulated marks, with the objects and the workers' rates that made them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ibcc.errors import InputError

SCRIBBLES = 100
"""The marks that a scribbler makes on an image."""


@dataclass(frozen=True)
class SimulatedMarks:
    """A simulated crowd's marks, and what was planted."""

    marks: pd.DataFrame
    """`item, worker, x, y[, width, height]`, with a blank row where a worker marked nothing."""
    truth: pd.DataFrame
    """The objects, in the same form, with a blank row for an image that has none."""
    workers: pd.DataFrame
    """By worker: `miss_rate` (on an object of middling hardness), `false_marks` and `scatter`."""


def simulate_marks(
    n_items: int = 100,
    n_workers: int = 30,
    workers_per_item: int = 8,
    objects_per_item: float = 5.0,
    *,
    shape: Literal["point", "rectangle"] = "point",
    miss_rate: float = 0.25,
    false_marks: float = 0.5,
    scatter: float = 3.0,
    hardness: float = 0.0,
    size_spread: float = 0.0,
    n_scribblers: int = 0,
    image_size: float = 1000.0,
    seed: int | None = 0,
) -> SimulatedMarks:
    """Simulate workers who mark objects in square images.

    Workers vary about the crowd's `miss_rate`, `false_marks` per image and `scatter` in pixels. `hardness` is the
    deviation of the objects' log-odds of being missed, and `size_spread` that of their log sizes, with which the
    scatter grows. The first `n_scribblers` workers ignore the objects, and mark anywhere.
    """
    if not 1 <= workers_per_item <= n_workers or n_items < 1 or not 0 <= miss_rate <= 1:
        raise InputError(
            "Give one item or more, workers_per_item from 1 to n_workers, and a miss_rate from 0 to 1."
        )
    if shape not in ("point", "rectangle"):
        raise InputError(f"shape is {shape!r}. Choose 'point' or 'rectangle'.")
    random = np.random.default_rng(seed)
    is_scribbler = np.arange(n_workers) < n_scribblers
    missing = np.where(is_scribbler, 1.0, expit(logit(miss_rate) + random.normal(0, 0.6, n_workers)))
    false = np.where(is_scribbler, SCRIBBLES, false_marks * random.gamma(2, 0.5, n_workers))
    wobble = scatter * random.lognormal(0, 0.3, n_workers)

    def scattered(n: int) -> tuple[np.ndarray, np.ndarray]:
        """(n, 4) boxes as their left, top, right and bottom, and each one's size against the usual."""
        size, centre = random.lognormal(0, size_spread, (n, 1)), random.uniform(0, image_size, (n, 2))
        half = 8 * scatter * size * random.lognormal(0, 0.15, (n, 2)) * (shape == "rectangle")
        return np.c_[centre - half, centre + half], size

    n_objects = random.poisson(objects_per_item, n_items)
    objects, size = scattered(n_objects.sum())
    hard = random.normal(0, hardness, len(objects))
    look_item = np.repeat(np.arange(n_items), workers_per_item)
    look_worker = np.concatenate(
        [random.choice(n_workers, workers_per_item, replace=False) for _ in range(n_items)]
    )

    look = np.repeat(np.arange(len(look_item)), n_objects[look_item])
    shown = np.arange(len(look)) + (np.cumsum(n_objects)[look_item] - np.cumsum(n_objects[look_item]))[look]
    is_marked = random.random(len(look)) >= expit(logit(missing)[look_worker[look]] + hard[shown])
    look, shown = look[is_marked], shown[is_marked]
    # Two edges set a box's centre, so each errs by more than the centre does.
    errors = random.normal(0, np.sqrt(2) if shape == "rectangle" else 1, (len(look), 4))
    aimed = objects[shown] + errors * wobble[look_worker[look], None] * size[shown]
    stray_look = np.repeat(np.arange(len(look_item)), random.poisson(false[look_worker]))

    boxes, looks = np.r_[aimed, scattered(len(stray_look))[0]], {"item": look_item, "worker": look_worker}
    rates = {"miss_rate": missing, "false_marks": false, "scatter": wobble}
    return SimulatedMarks(
        _table(looks, np.r_[look, stray_look], boxes, shape),
        _table({"item": np.arange(n_items)}, np.repeat(np.arange(n_items), n_objects), objects, shape),
        pd.DataFrame(rates).rename_axis("worker"),
    )


def _table(looks: dict[str, np.ndarray], look: np.ndarray, boxes: np.ndarray, shape: str) -> pd.DataFrame:
    blank = np.flatnonzero(np.bincount(look, minlength=len(looks["item"])) == 0)
    look, boxes = np.r_[look, blank], np.r_[boxes, np.full((len(blank), 4), np.nan)]
    order = np.argsort(look, kind="stable")
    left, top, right, bottom = boxes[order].T
    sizes = {"width": right - left, "height": bottom - top} if shape == "rectangle" else {}
    return pd.DataFrame(
        {**{name: ids[look[order]] for name, ids in looks.items()}, "x": left, "y": top, **sizes}
    )
