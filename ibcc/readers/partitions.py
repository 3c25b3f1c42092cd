"""Parquet files and Dask frames, read and cleaned for a cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ibcc.data.columns import find_columns, splitting_columns
from ibcc.data.spelling import id_spellings, note_blank_looking, respell
from ibcc.errors import InputError, listing, require
from ibcc.readers.frames import ROLES
from ibcc.readers.options import Options, flag, texts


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


def read_partitioned(files: Sequence[Path]) -> Any:
    """Parquet files as a Dask frame."""
    dd = require("dask.dataframe", "dask")
    try:
        return dd.read_parquet(list(map(str, files)), index=False)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{listing([file.name for file in files], 3)} cannot be read as Parquet, the only format that a "
            "cluster takes. `ibcc convert LABELS --out FILE.parquet` writes it."
        ) from error


def clean_partitions(frame: Any, **given: Any) -> Any:
    """One question of a Dask frame as `item, worker, label[, time]`, spelt as the other readers spell it."""
    if others := given.keys() - {*ROLES, "task", "option", "map", "missing", "keep_case", "decimal"}:
        raise InputError(
            f"Reading on a cluster does not take {listing(sorted(others))}. Use `ibcc convert` first."
        )
    options = Options(**given)
    found = find_columns(list(frame.columns), ROLES[: 3 if options.time == "none" else 4], **options.columns)
    parts = splitting_columns(list(frame.columns), found)
    options.refuse({"task", "option"} - parts.keys(), "the labels have no such column")
    for role, column in parts.items():
        frame = _one_question(frame, found["item"], column, role, texts(getattr(options, role)))
    frame = frame[list(found.values())].rename(columns={name: role for role, name in found.items()})
    for role in ("item", "worker"):
        if frame[role].dtype.kind == "O":
            frame[role] = frame[role].map_partitions(_tidied, meta=(role, frame[role].dtype))
    if options.map or options.missing or frame["label"].dtype.kind == "O":
        text = frame["label"].astype("string")
        spelt = respell(text.value_counts().compute().to_dict(), **options.spelling)
        note_blank_looking(filter(None, spelt.values()))
        if any(old != new for old, new in spelt.items()):
            frame["label"] = text.map_partitions(_respelt, spelt, meta=("label", "string"))
    return frame


def _one_question(frame: Any, item: Any, column: Any, role: str, wanted: list[str]) -> Any:
    """The rows of the wanted task or option. Without a choice, no item may have been asked several."""
    names = frame[column].astype("string")
    present = sorted(names.dropna().unique().compute())
    if len(wanted) == 1 and wanted[0] in present:
        return frame[names == wanted[0]]
    asked = frame[[item, column]].drop_duplicates()
    if wanted or (len(present) > 1 and len(asked) > asked[item].nunique().compute()):
        raise InputError(
            f"A cluster fits one {role} at a time. Choose among {listing(present)} with {flag(role)}."
        )
    return frame


def _tidied(ids: pd.Series) -> pd.Series:
    changes = id_spellings(pd.Index(ids.dropna().unique()))
    return ids.mask(ids.isin(list(changes)), ids.map(changes)) if changes else ids


def _respelt(labels: pd.Series, spelt: dict[str, str | None]) -> pd.Series:
    return labels.map(spelt).astype("string")
