"""Writing a consensus: its tables, and an array or a figure for each item."""

import glob
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.data.tables import table_suffix, write_table
from ibcc.files import staging
from ibcc.median.kinds import PLAIN
from ibcc.median.shapes import graphs
from ibcc.progress import track

if TYPE_CHECKING:
    from ibcc.median.consensus import Consensus


def write_results(model: "Consensus", path: Path, plots: bool) -> list[Path]:
    """The work of `Consensus.write`."""
    suffix = table_suffix(path)
    tables = {path.name: model.items_, f"{path.stem}_workers{suffix}": model.workers_}
    if model.words_ is not None:
        tables[f"{path.stem}_words{suffix}"] = model.words_
    arrays, figures = f"{path.stem}_segmentations", f"{path.stem}_plots"
    # Only names that this function gives can be left from an earlier run.
    stale = [f"{glob.escape(arrays)}/item-*.npy", f"{glob.escape(figures)}/item-*.png"]
    with staging(path.parent, model.coded_.sources, stale) as fresh:
        if model.kind == "segmentation":
            tables[path.name] = model.items_.assign(label=_write_arrays(model, fresh / arrays))
        elif model.kind not in PLAIN and suffix == ".jsonl":
            _write_lines(tables.pop(path.name), fresh / path.name)
        elif model.kind not in PLAIN:
            tables[path.name] = model.items_.assign(label=model.labels_.map(_as_json, na_action="ignore"))
        for name, table in tables.items():
            write_table(table, fresh / name)
        if plots:
            _write_plots(model, fresh / figures)
        return sorted(path.parent / one.name for one in fresh.iterdir())


def _write_arrays(model: "Consensus", folder: Path) -> list[str]:
    folder.mkdir()
    names = _file_names(model.items_.index)
    for item, median in model.medians_.items():
        # Labels from JSON are Python objects, which NumPy would pickle.
        regions = np.array(median.value.tolist()) if median.value.dtype == object else median.value
        np.save(folder / f"{names[item]}.npy", regions)
    return [f"{folder.name}/{name}.npy" for name in names.values()]


def _write_plots(model: "Consensus", folder: Path) -> None:
    from ibcc.report.plots.style import off_screen, save_figure

    folder.mkdir()
    names = _file_names(model.items_.index)
    with track("Drawing", len(model.medians_)) as advance, off_screen():
        for item in model.medians_:
            save_figure(np.ravel(model.plot_item(item))[0].figure.figure, folder / f"{names[item]}.png")
            advance(1)


def _file_names(items: pd.Index) -> dict[Any, str]:
    """A safe name for each item's file, distinct even where case is ignored."""
    names = [re.sub(r"[^\w-]", "_", str(item))[:50] for item in items]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{number + 1}-{name}" for number, name in enumerate(names)]
    return {item: f"item-{name}" for item, name in zip(items, names, strict=True)}


def _as_json(value: Any) -> str:
    def plain(one: Any) -> Any:
        if hasattr(one, "edges"):
            return graphs.to_json(one)
        return one.tolist() if hasattr(one, "tolist") else str(one)

    return json.dumps(value, ensure_ascii=False, default=plain)


def _write_lines(table: pd.DataFrame, path: Path) -> None:
    """JSON Lines whose labels stay nested, though their shapes differ from item to item."""
    table = table.reset_index().astype(object)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_as_json(row) + "\n" for row in table.where(table.notna(), None).to_dict("records"))
