"""Parquet files as a Dask frame, for labels that one machine cannot hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ibcc.data.columns import find_columns
from ibcc.errors import InputError, listing, require
from ibcc.readers.options import Options
from ibcc.readers.spelling import note_blank_looking, respell

_ROLES = ("item", "worker", "label", "time")


def parquet_files(patterns: Sequence[Path]) -> list[Path]:
    """The files that these paths, folders and glob patterns name."""
    files = []
    for pattern in (path.expanduser().absolute() for path in patterns):
        if pattern.is_dir():
            found = sorted(pattern.rglob("*.parquet"))
        elif pattern.exists():
            found = [pattern]
        else:
            found = sorted(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))))
        if not found:
            raise InputError(f"No Parquet file matches {pattern}.")
        files += found
    return list(dict.fromkeys(files))


def read_partitioned(files: Sequence[Path], **given: Any) -> Any:
    """A Dask frame of `item, worker, label[, time]`, with text labels spelt as the other readers spell them."""
    if others := given.keys() - {*_ROLES, "map", "missing", "keep_case", "decimal"}:
        raise InputError(
            f"Reading on a cluster does not take {listing(sorted(others))}. Use `ibcc convert` first."
        )
    options = Options(**given)
    try:
        frame = require("dask.dataframe", "dask").read_parquet(list(map(str, files)), index=False)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{listing([file.name for file in files], 3)} cannot be read as Parquet, the only format that a "
            "cluster takes. `ibcc convert LABELS --out FILE.parquet` writes it."
        ) from error
    roles = _ROLES[:3] if options.time == "none" else _ROLES
    found = find_columns(list(frame.columns), roles, **options.columns)
    frame = frame[list(found.values())].rename(columns={name: role for role, name in found.items()})
    if options.map or options.missing or frame["label"].dtype.kind == "O":
        text = frame["label"].astype("string")
        spelt = respell(text.value_counts().compute().to_dict(), options)
        note_blank_looking(set(filter(None, spelt.values())))
        frame["label"] = text.map_partitions(_respelt, spelt, meta=("label", "string"))
    return frame


def _respelt(labels: pd.Series, spelt: dict[str, str | None]) -> pd.Series:
    return labels.map(spelt).astype("string")
