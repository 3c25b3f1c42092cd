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
from benchmarks.median import LATIN, transcribed
from ibcc.data.sightings import sightings_in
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


@dataclass(frozen=True)
class Workflow:
    """A Zooniverse workflow with tasks of the named kinds. Its volunteers grow in number with its subjects."""

    kinds: str
    n_items: int

    def __str__(self) -> str:
        return f"{self.kinds}, {self.n_items:,} x 5"


Recipe = Crowd | Answers | Scores | Workflow


class Inputs:
    """The files of one recipe at one scale. A file that ends in .pickle holds an object for the library."""

    def __init__(self, recipe: Recipe, scale: float, root: Path) -> None:
        self.recipe, self.scale, self.n_items = recipe, scale, max(3, round(recipe.n_items * scale))
        self.folder = root / "-".join(map(str, [*vars(recipe).values(), scale]))

    def path(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".pickle":
                path.write_bytes(pickle.dumps(getattr(self, path.stem)))
            else:
                WRITERS[name](self, path)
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
        if isinstance(self.recipe, Workflow):
            return _classifications(self.recipe.kinds.split(" + "), self.n_items)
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
    def audited(self) -> "ibcc.IBCC":
        model = ibcc.IBCC().fit(self.labels)
        sheet = ibcc.audit(model)
        return model.partial_fit(gold=sheet.assign(truth=self.truth[sheet["item"]].to_numpy()))

    @property
    def with_machines(self) -> pd.DataFrame:
        """The labels, and those of eight machines that nearly copy each item's first label."""
        first, random = self.frame.drop_duplicates("item"), np.random.default_rng(0)
        copies = [
            first.assign(worker=-n, label=first["label"].where(random.random(len(first)) > 0.05, 0))
            for n in range(1, 9)
        ]
        return pd.concat([self.frame, *copies])

    @property
    def marks(self) -> pd.DataFrame:
        return _MARKS[self.recipe.kinds](self.n_items).marks

    @property
    def expert(self) -> pd.DataFrame:
        return _MARKS[self.recipe.kinds](self.n_items).truth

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


def _volunteers(n_items: int) -> int:
    return max(n_items // 10, 20)


_MARKS: dict[str, Callable[[int], Any]] = {
    "points": lambda n: ibcc.simulate_marks(n, _volunteers(n), 5, hardness=0.5),
    "boxes": lambda n: ibcc.simulate_marks(n, _volunteers(n), 5, shape="rectangle", size_spread=0.4),
    "outlines": lambda n: ibcc.simulate_marks(n, _volunteers(n), 5, 2, shape="rectangle"),
    "points on one image": lambda n: ibcc.simulate_marks(1, 5, 5, n, image_size=50 * n**0.5),
    "boxes on one image": lambda n: ibcc.simulate_marks(
        1, 5, 5, n, shape="rectangle", image_size=99 * n**0.5
    ),
}


def _drawn(kind: str, n_items: int) -> pd.DataFrame:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)

    def outline(x: float, y: float, width: float, height: float) -> dict[str, Any]:
        corners = zip(x + width / 2 * np.cos(angles), y + height / 2 * np.sin(angles), strict=True)
        return {"closed": True, "points": [{"x": x, "y": y} for x, y in corners]}

    marks = _MARKS[kind](n_items).marks.set_index(["item", "worker"]).round(2)
    shapes = [
        []
        if np.isnan(one["x"])
        else [{"tool": 0, "frame": 0} | (outline(**one) if kind == "outlines" else one)]
        for one in marks.to_dict("records")
    ]
    return pd.Series(shapes, marks.index, name=kind).groupby(level=[0, 1]).sum().reset_index()


def _task(kind: str, n_items: int) -> pd.DataFrame:
    """`item, worker`, and a column for each question, with the values that an export holds."""
    n_workers = _volunteers(n_items)
    if kind in _MARKS:
        return _drawn(kind, n_items)
    if kind == "tree":
        return ibcc.simulate_tree(n_items, n_workers, 5, difficulty=0.1).frame
    if kind == "text":
        return transcribed(LATIN, " ", 5, n_items, n_workers)[0].rename(columns={"label": kind})
    if kind in ("survey", "ticks"):
        frame = ibcc.simulate_survey(n_items, n_workers, 40).frame
        frame = frame.assign(item=frame["item"] - 1, worker=frame["worker"].cat.codes)
        seen = map(sightings_in, frame.pop("sightings"))
        values = [
            [{"choice": name, "answers": said} if kind == "survey" else name for name, said in one.items()]
            for one in seen
        ]
        return frame.assign(**{kind: values})
    frame = ibcc.simulate(n_items, n_workers, 60, 5, difficulty=0.1, seed=7).frame
    label = frame["label"]
    if kind == "number":
        values = (label + np.random.default_rng(0).normal(size=len(label))).round(1)
    else:
        menus = [{"Country": f"Land {code // 10}", "Region": f"Shire {code}"} for code in label]
        values = [
            [
                {"select_label": menu, "option": True, "value": name, "label": name}
                for menu, name in one.items()
            ]
            for one in menus
        ]
    return frame[["item", "worker"]].assign(**{kind: values})


def _classifications(kinds: list[str], n_items: int) -> pd.DataFrame:
    """The tasks side by side. The first task's workers are taken to have answered the others."""
    tasks = [_task(kind, n_items) for kind in kinds]
    first, *others = (task.set_index(["item", task.groupby("item").cumcount()]) for task in tasks)
    whole = pd.concat([first, *(task.drop(columns="worker") for task in others)], axis=1, join="inner")
    return whole.reset_index("item").sample(frac=1, random_state=0).reset_index(drop=True)


def _table(inputs: Inputs, path: Path, name: str = "frame", headers: dict[str, str] | None = None) -> None:
    table = getattr(inputs, name)
    table = table.reset_index(drop=table.index.name is None)
    write_table(table.rename(columns=headers or {}), path)


def _export(inputs: Inputs, path: Path, share: float = 1.0) -> None:
    frame = inputs.frame[: round(share * len(inputs.frame))]
    if isinstance(inputs.recipe, Crowd):
        return ibcc.write_zooniverse_export(frame, path)
    annotations = [
        [
            {"task": f"T{n}", "task_label": question, "value": value}
            for n, (question, value) in enumerate(row.items())
            if isinstance(value, list) or pd.notna(value)
        ]
        for row in frame.drop(columns=["item", "worker"]).to_dict("records")
    ]
    columns = {
        "classification_id": frame.index + 1,
        "user_name": _named("volunteer", frame["worker"]),
        "user_id": frame["worker"] + 1,
        "workflow_id": 1,
        "workflow_version": "1.1",
        "created_at": pd.Timestamp("2024-03-01") + pd.to_timedelta(frame.index, "s"),
        "annotations": list(map(json.dumps, annotations)),
        "subject_ids": frame["item"] + 1,
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def _ticks(inputs: Inputs, path: Path, as_columns: bool) -> None:
    ticks = inputs.frame["ticks"]
    cells = ticks.str.join("|").str.get_dummies() if as_columns else ticks.map(json.dumps).rename("label")
    write_table(inputs.frame[["item", "worker"]].join(cells), path)


def _file_per_worker(inputs: Inputs, path: Path) -> None:
    path.mkdir()
    for worker, labels in inputs.frame.groupby("worker"):
        write_table(labels[["item", "label"]], path / f"rater{worker}.csv")


def _form(inputs: Inputs, path: Path) -> None:
    table = inputs.frame.pivot(index="worker", columns="item", values="label").astype("Int64")
    write_table(table.add_prefix("Picture ").reset_index(), path)


def _mace(inputs: Inputs, path: Path) -> None:
    table = inputs.frame.assign(label=_named("class", inputs.frame["label"]))
    table.pivot(index="item", columns="worker", values="label").to_csv(path, header=False, index=False)


def _records(inputs: Inputs, path: Path) -> None:
    lists = inputs.frame.groupby("item").agg(users=("worker", list), responses=("label", list))
    lists.reset_index(names="id").to_json(path, orient="records", lines=True)


def _nested(inputs: Inputs, path: Path) -> None:
    answers: dict[Any, dict[Any, Any]] = {}
    for item, worker, label in inputs.frame[["item", "worker", "label"]].itertuples(index=False):
        answers.setdefault(item, {})[worker] = label
    path.write_text(json.dumps(answers))


def _prodigy(inputs: Inputs, path: Path) -> None:
    frame = inputs.frame.rename(columns={"item": "_input_hash", "worker": "_annotator_id"})
    accepted = [[f"class{label}"] for label in frame.pop("label")]
    frame.drop(columns="time").assign(accept=accepted, answer="accept").to_json(
        path, orient="records", lines=True
    )


def _wide(inputs: Inputs, path: Path) -> None:
    table = inputs.frame.pivot(index="item", columns="worker", values="label").astype("Int64")
    write_table(table.add_prefix("rater_").reset_index(), path)


def _label_studio(inputs: Inputs, path: Path) -> None:
    def result(label: Any) -> list[dict[str, Any]]:
        if not isinstance(label, list):
            return [{"from_name": "kind", "type": "choices", "value": {"choices": [str(label)]}}]
        region = {"from_name": "box", "type": "rectangle", "original_width": 1000, "original_height": 1000}
        sides = ("x", "y", "width", "height")
        return [region | {"value": {side: box[side] / 10 for side in sides}} for box in label]

    tasks: dict[Any, list[Any]] = {}
    labels = inputs.frame.rename(columns={"boxes": "label"})[["item", "worker", "label"]]
    for row, item, worker, label in labels.itertuples():
        tasks.setdefault(item, []).append({"id": row, "completed_by": worker, "result": result(label)})
    path.write_text(json.dumps([{"id": i, "data": {"n": i}, "annotations": a} for i, a in tasks.items()]))


_MTURK = {"item": "Input.url", "worker": "WorkerId", "label": "Answer.kind", "time": "SubmitTime"}
_TOLOKA = {
    "item": "INPUT:image",
    "worker": "ASSIGNMENT:worker_id",
    "label": "OUTPUT:kind",
    "time": "ASSIGNMENT:submitted",
}
WRITERS: dict[str, Callable[[Inputs, Path], Any]] = {
    **dict.fromkeys(["table.csv", "table.parquet", "table.jsonl"], _table),
    **{
        f"{name}.csv": partial(_table, name=name)
        for name in ("gold", "truth", "latest", "marks", "expert", "with_machines")
    },
    "export.csv": _export,
    "earlier.csv": partial(_export, share=0.9),
    "wide.csv": _wide,
    "tick-lists.csv": partial(_ticks, as_columns=False),
    "tick-columns.csv": partial(_ticks, as_columns=True),
    "form.csv": _form,
    "raters": _file_per_worker,
    "mace.csv": _mace,
    "records.jsonl": _records,
    "nested.json": _nested,
    "prodigy.jsonl": _prodigy,
    "mturk.csv": partial(_table, headers=_MTURK),
    "toloka.tsv": partial(_table, headers=_TOLOKA),
    "label-studio.json": _label_studio,
    "model.ibcc": lambda inputs, path: inputs.model.save(path),
    "saved": lambda inputs, path: ibcc.Project(report=False).fit(inputs.path("earlier.csv")).save(path),
}
