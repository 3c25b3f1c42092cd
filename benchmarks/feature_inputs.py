"""Simulated inputs for `benchmarks.features`. Each file is made when it is first needed."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ibcc
from ibcc.data.tables import write_table
from ibcc.median.shapes.graphs import from_json


@dataclass(frozen=True)
class Crowd:
    """A project at its usual size. Occasional workers grow in number with the items, and busy ones do not."""

    n_items: int
    n_classes: int
    per_item: int
    n_workers: int
    occasional: bool = False
    text_ids: bool = False

    def __str__(self) -> str:
        workers = f"{self.n_workers:,} {'occasional' if self.occasional else 'busy'}"
        ids = "text" if self.text_ids else "integer"
        return f"{self.n_items:,} x {self.per_item}, {self.n_classes} classes, {workers}, {ids}"


@dataclass(frozen=True)
class Answers:
    """Five answers an item of one kind, for the medians."""

    kind: str
    n_items: int

    def __str__(self) -> str:
        return f"{self.n_items:,} x 5"


@dataclass(frozen=True)
class Scores:
    """Several systems' scores for two classes."""

    n_items: int
    n_systems: int

    def __str__(self) -> str:
        return f"{self.n_items:,} x {self.n_systems} systems"


class Inputs:
    """The files of one recipe at one scale. A file that ends in .pickle holds an object for the library."""

    def __init__(self, recipe: Crowd | Answers | Scores, scale: float, root: Path) -> None:
        self.recipe, self.scale, self.n_items = recipe, scale, max(3, round(recipe.n_items * scale))
        self.folder = root / "-".join(map(str, [*vars(recipe).values(), scale]))

    def path(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".pickle":
                path.write_bytes(pickle.dumps(getattr(self, path.stem)))
            else:
                _WRITERS[name](self, path)
        return path

    @cached_property
    def _simulation(self) -> tuple[pd.DataFrame, pd.Series]:
        recipe, random = self.recipe, np.random.default_rng(0)
        if isinstance(recipe, Scores):
            truth = random.integers(2, size=self.n_items)
            noise = np.linspace(0.8, 2, recipe.n_systems)
            frame = pd.DataFrame(random.normal(truth[:, None], noise)).add_prefix("system_")
            return frame.rename_axis("item"), pd.Series(truth)
        n_workers = max(recipe.per_item, round(recipe.n_workers * (self.scale if recipe.occasional else 1)))
        crowd = ibcc.simulate(
            self.n_items, n_workers, recipe.n_classes, recipe.per_item, difficulty=0.2, drift=0.1, seed=7
        )
        frame, truth = crowd.frame, crowd.truth
        if recipe.text_ids:
            frame = frame.assign(item=_named("IMG_", frame["item"]), worker=_named("user-", frame["worker"]))
            truth = truth.set_axis(_named("IMG_", truth.index))
        return frame, truth

    @cached_property
    def frame(self) -> pd.DataFrame:
        if isinstance(self.recipe, Answers):
            return _answers(self.recipe.kind, self.n_items)
        return self._simulation[0]

    @property
    def truth(self) -> pd.Series:
        return self._simulation[1].rename("truth").rename_axis("item")

    @property
    def gold(self) -> pd.Series:
        return self.truth[::10]

    @cached_property
    def labels(self) -> "ibcc.Labels":
        return ibcc.Labels.from_frame(self.frame)

    @cached_property
    def model(self) -> "ibcc.IBCC":
        """The default model, fitted on all but the last tenth of the labels."""
        return ibcc.IBCC().fit(self.frame[: -len(self.frame) // 10], self.gold)

    @property
    def latest(self) -> pd.DataFrame:
        return self.frame[-len(self.frame) // 10 :]

    @property
    def dynamic(self) -> "ibcc.IBCC":
        return ibcc.IBCC("dynamic").fit(self.labels)

    @property
    def profiles(self) -> np.ndarray:
        """(systems, items, classes)."""
        positive = 1 / (1 + np.exp(0.5 - self.frame.to_numpy().T))
        return np.stack([1 - positive, positive], axis=2)


def _named(prefix: str, codes: Any) -> Any:
    return prefix + codes.astype(str)


def _answers(kind: str, n_items: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    if kind in ("text", "string"):
        from benchmarks.median import LATIN, transcribed

        return transcribed(LATIN, " ", 5, n_items)[0]
    item = np.arange(5 * n_items) // 5
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle, rows = np.c_[np.cos(angles), np.sin(angles)], np.arange(32)

    def graph() -> Any:
        return from_json(
            {"nodes": range(6), "edges": [[n, n + 1] for n in range(5) if random.random() < 0.8]}
        )

    def segmentation() -> list[list[int]]:
        down, across = random.integers(12, 20, 2)
        return (2 * (rows[:, None] > down) + (rows > across)).tolist()

    draw: dict[str, Callable[[], Any]] = {
        "number": lambda: round(random.normal(50, 5), 2),
        "point": lambda: random.normal(50, 2, 2).round(2).tolist(),
        "clustering": lambda: np.where(random.random(32) < 0.8, rows // 8, rows % 4).tolist(),
        "contour": lambda: (20 + random.integers(-1, 2, 60).cumsum().clip(-20)).tolist(),
        "outline": lambda: (50 + circle * random.normal(20, 1, (24, 1))).round(1).tolist(),
        "segmentation": segmentation,
        "graph": graph,
    }
    label = [draw[kind]() for _ in item]
    return pd.DataFrame({"item": item, "worker": (item * 7 + np.arange(len(item)) % 5) % 200, "label": label})


def _table(inputs: Inputs, path: Path, name: str = "frame", headers: dict[str, str] | None = None) -> None:
    table = getattr(inputs, name)
    table = table.reset_index(drop=table.index.name is None)
    write_table(table.rename(columns=headers or {}), path)


def _export(inputs: Inputs, path: Path) -> None:
    from ibcc.data.export_writer import write_zooniverse_export

    write_zooniverse_export(inputs.frame, path)


def _wide(inputs: Inputs, path: Path) -> None:
    table = inputs.frame.pivot(index="item", columns="worker", values="label").astype("Int64")
    write_table(table.add_prefix("rater_").reset_index(), path)


def _label_studio(inputs: Inputs, path: Path) -> None:
    tasks: dict[Any, list[Any]] = {}
    for row, (item, worker, label) in enumerate(
        inputs.frame[["item", "worker", "label"]].to_numpy().tolist()
    ):
        result = {"from_name": "kind", "type": "choices", "value": {"choices": [str(label)]}}
        tasks.setdefault(item, []).append({"id": row, "completed_by": worker, "result": [result]})
    path.write_text(json.dumps([{"id": i, "data": {"n": i}, "annotations": a} for i, a in tasks.items()]))


_MTURK = {"item": "Input.url", "worker": "WorkerId", "label": "Answer.kind", "time": "SubmitTime"}
_TOLOKA = {
    "item": "INPUT:image",
    "worker": "ASSIGNMENT:worker_id",
    "label": "OUTPUT:kind",
    "time": "ASSIGNMENT:submitted",
}
_WRITERS: dict[str, Callable[[Inputs, Path], Any]] = {
    **dict.fromkeys(["table.csv", "table.parquet", "table.jsonl"], _table),
    **{f"{name}.csv": partial(_table, name=name) for name in ("gold", "truth", "latest")},
    "export.csv": _export,
    "wide.csv": _wide,
    "mturk.csv": partial(_table, headers=_MTURK),
    "toloka.tsv": partial(_table, headers=_TOLOKA),
    "label-studio.json": _label_studio,
    "model.ibcc": lambda inputs, path: inputs.model.save(path),
}
