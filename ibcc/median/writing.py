"""Writing a fitted `Consensus`: the items' table, and the other results under the same stem."""

import glob
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.data.tables import table_suffix, write_table
from ibcc.files import PathLike, staging
from ibcc.median.answers import PLAIN
from ibcc.median.shapes import graphs
from ibcc.progress import track

if TYPE_CHECKING:
    from ibcc.median.consensus import Consensus

Painter = Callable[[Any, Path], None]


def write_results(model: "Consensus", path: PathLike, painter: Painter | None = None) -> list[Path]:
    """Write all the files, or none. `painter(item, path)` saves an item's figure. Returns what was written."""
    path, suffix = Path(path), table_suffix(path)
    tables = {path.name: model.items_, f"{path.stem}_workers{suffix}": model.workers_}
    if model.words_ is not None:
        tables[f"{path.stem}_words{suffix}"] = model.words_
    arrays, plots = Path(f"{path.stem}_segmentations"), Path(f"{path.stem}_plots")
    names = _file_names(model.items_.index) if painter or model.kind == "segmentation" else {}
    # Only names that this function gives can be left from an earlier run.
    stale = [f"{glob.escape(str(folder))}/item-*{end}" for folder, end in ((arrays, ".npy"), (plots, ".png"))]
    with staging(path.parent, model.coded_.sources, stale) as fresh:
        if model.kind == "segmentation":
            (fresh / arrays).mkdir()
            for item, median in model.medians_.items():
                np.save(fresh / arrays / f"{names[item]}.npy", _compact(median.value))
            tables[path.name] = model.items_.assign(label=[f"{arrays}/{name}.npy" for name in names.values()])
        elif model.kind not in PLAIN:
            if suffix == ".jsonl":
                _write_lines(tables.pop(path.name), fresh / path.name)
            else:
                tables[path.name] = model.items_.assign(label=model.labels_.map(_as_json, na_action="ignore"))
        for name, table in tables.items():
            write_table(table, fresh / name)
        if painter:
            (fresh / plots).mkdir()
            with track("Drawing", len(model.medians_)) as advance:
                for item in model.medians_:
                    painter(item, fresh / plots / f"{names[item]}.png")
                    advance(1)
        written = sorted(path.parent / one.name for one in fresh.iterdir())
    return written


def _file_names(items: pd.Index) -> dict[Any, str]:
    """A safe name for each item's file, distinct even where case is ignored."""
    names = [re.sub(r"[^\w-]", "_", str(item))[:50] for item in items]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{number + 1}-{name}" for number, name in enumerate(names)]
    return {item: f"item-{name}" for item, name in zip(items, names, strict=True)}


def _compact(regions: np.ndarray) -> np.ndarray:
    """Labels from JSON are Python objects, which NumPy would pickle."""
    return np.array(regions.tolist()) if regions.dtype == object else regions


def _as_json(value: Any) -> str:
    def plain(one: Any) -> Any:
        return (
            graphs.to_json(one)
            if hasattr(one, "edges")
            else one.tolist()
            if hasattr(one, "tolist")
            else str(one)
        )

    return json.dumps(value, ensure_ascii=False, default=plain)


def _write_lines(table: pd.DataFrame, path: Path) -> None:
    """JSON Lines whose labels stay nested, though their shapes differ from item to item."""
    table = table.reset_index().astype(object)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_as_json(row) + "\n" for row in table.where(table.notna(), None).to_dict("records"))
