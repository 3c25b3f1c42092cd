"""The saved-model file: a zip of one JSON description, NumPy arrays and Parquet columns. Nothing is pickled."""

import dataclasses
import datetime
import importlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ibcc import __version__
from ibcc.errors import InputError
from ibcc.files import PathLike, replacing

FORMAT_VERSION = 2
_DESCRIPTION = "model.json"
# The only classes that a file can name, and where each lives today.
_RECORDS = {
    "Labels": "data.labels",
    "Problem": "data.problem",
    "Question": "data.question",
    "Pairs": "kernels.blocks",
    "Prior": "models.priors",
    "VariationalPosterior": "models.vb",
    "GibbsPosterior": "models.gibbs",
    "Draws": "models.diagnostics",
    "AutoPosterior": "models.auto.engine",
    "Blend": "models.auto.calibration",
    "Crowd": "models.auto.prior",
    "DynamicPosterior": "models.dynamic.engine",
}


class _Sink(NamedTuple):
    archive: zipfile.ZipFile
    written: dict[int, tuple[Any, Any]]
    """By `id`, each array and its description. Holding the array keeps its id from being used again."""


class _Source(NamedTuple):
    archive: zipfile.ZipFile
    version: int
    loaded: dict[str, Any]
    """By file, so that what was shared when saved is shared again."""


def write(contents: Mapping[str, Any], path: PathLike, inputs: tuple[Path, ...] = ()) -> None:
    """Write `contents` atomically: a failure leaves any earlier file whole."""
    with replacing(path, inputs) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        sink = _Sink(archive, {})
        described = {name: _pack(value, sink) for name, value in contents.items()}
        header = {"format": "ibcc-model", "version": FORMAT_VERSION, "written_by": __version__}
        with _member(archive, _DESCRIPTION) as file:
            file.write(json.dumps({**header, "contents": described}).encode())


def read(path: PathLike) -> dict[str, Any]:
    """What `write` was given, with the records of an older format brought up to date. Checksums reveal any damage."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                description = json.loads(archive.read(_DESCRIPTION))
                if description["version"] > FORMAT_VERSION:
                    raise InputError(
                        f"{path} is in model format {description['version']}, from a newer ibcc. This one reads "
                        f"formats up to {FORMAT_VERSION}. Upgrade ibcc."
                    )
                source = _Source(archive, description["version"], {})
                return {name: _unpack(value, source) for name, value in description["contents"].items()}
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Damage can surface in the zip, JSON, NumPy or Parquet layer.
            raise InputError(f"{path} is damaged, or is not an ibcc model ({error}).") from error


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)


def _pack(value: Any, sink: _Sink) -> Any:
    """JSON for a value, with its bulk written to the archive once, however often it occurs."""
    if not isinstance(value, np.ndarray | pd.Index):
        return _describe(value, sink)
    if id(value) not in sink.written:
        sink.written[id(value)] = value, _describe(value, sink)
    return sink.written[id(value)][1]


def _describe(value: Any, sink: _Sink) -> Any:
    def tagged(kind: str, *parts: Any) -> dict[str, Any]:
        return {"kind": kind, "parts": [_pack(part, sink) for part in parts]}

    archive, name = sink.archive, str(len(sink.archive.filelist))
    match value:
        case np.datetime64() | datetime.datetime():
            return tagged("timestamp", pd.Timestamp(value).isoformat())
        case datetime.date():
            return tagged("date", value.isoformat())
        case np.generic():
            return _pack(value.item(), sink)
        case None | bool() | int() | float() | str():
            return value
        case PurePath():
            # Folders say more about the machine, and its user, than about the model.
            return tagged("path", value.name)
        case np.ndarray() if value.dtype != object:
            with _member(archive, f"{name}.npy") as file:
                np.save(file, value, allow_pickle=False)
            return {"kind": "array", "file": f"{name}.npy"}
        case pd.CategoricalDtype():
            return tagged("categories", value.categories, value.ordered)
        case pd.Index() if (column := _as_column(value)) is not None:
            buffer = pa.BufferOutputStream()
            pq.write_table(pa.table({"values": column}), buffer, use_dictionary=False)
            with _member(archive, f"{name}.parquet") as file:
                file.write(buffer.getvalue())
            return {"kind": "column", "file": f"{name}.parquet", "name": _pack(value.name, sink)}
        case pd.Index():
            return tagged("index", value.tolist(), value.name)
        case pd.Series():
            return tagged("series", pd.Index(value, tupleize_cols=False), value.index)
        case pd.DataFrame():
            columns = [pd.Index(column, tupleize_cols=False) for _, column in value.items()]
            return tagged("frame", columns, value.index, value.columns)
        case Mapping():
            return tagged("dict", *value.items())
        case tuple():
            return tagged("tuple", *value)
        case list() | set() | frozenset() | range() | np.ndarray():
            return tagged("list", *value)
        case _ if hasattr(value, "dims") and hasattr(value, "indexes"):
            return tagged("labelled array", value.to_numpy(), dict(value.indexes), value.dims)
        case _ if type(value).__name__ in _RECORDS and dataclasses.is_dataclass(value):
            names = [each.name for each in dataclasses.fields(value) if not each.name.startswith("_")]
            fields = {name: _pack(getattr(value, name), sink) for name in names}
            return {"kind": "record", "class": type(value).__name__, "fields": fields}
    raise InputError(
        f"A {type(value).__name__} ({value!r}) cannot be saved. Use text or numbers as ids and labels."
    )


def _as_column(index: pd.Index) -> pa.Array | None:
    """The values for Parquet, or None if they would not come back from it as they are."""
    if index.dtype == object and index.inferred_type not in ("string", "date", "bytes", "decimal"):
        return None
    return pa.array(index)


def _unpack(value: Any, source: _Source) -> Any:
    if not isinstance(value, dict):
        return value
    if "file" not in value:
        return _build(value, source)
    if value["file"] not in source.loaded:
        source.loaded[value["file"]] = _build(value, source)
    return source.loaded[value["file"]]


def _build(value: dict[str, Any], source: _Source) -> Any:
    archive, parts = source.archive, [_unpack(part, source) for part in value.get("parts", ())]
    match value["kind"]:
        case "timestamp":
            return pd.Timestamp(*parts)
        case "date":
            return datetime.date.fromisoformat(*parts)
        case "path":
            return Path(*parts)
        case "array":
            with archive.open(value["file"]) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                file.read()  # The checksum is tested on reaching the end.
            return array
        case "categories":
            return pd.CategoricalDtype(*parts)
        case "column":
            column = pq.ParquetFile(pa.BufferReader(archive.read(value["file"]))).read(use_threads=False)[0]
            return pd.Index(column.to_pandas()).rename(_unpack(value["name"], source))
        case "index":
            return pd.Index(parts[0], dtype=object, name=parts[1], tupleize_cols=False)
        case "series":
            return parts[0].to_series(index=parts[1])
        case "frame":
            columns = {at: column.array for at, column in enumerate(parts[0])}
            return pd.DataFrame(columns, index=parts[1]).set_axis(parts[2], axis=1)
        case "dict":
            return dict(parts)
        case "tuple":
            return tuple(parts)
        case "list":
            return parts
        case "labelled array":
            import xarray as xr

            return xr.DataArray(*parts)
        case "record":
            record = getattr(importlib.import_module(f"ibcc.{_RECORDS[value['class']]}"), value["class"])
            fields = {name: _unpack(each, source) for name, each in value["fields"].items()}
            return record(**(_from_format_1(value["class"], fields) if source.version == 1 else fields))
    raise ValueError(f"unknown kind {value['kind']!r}")


def _from_format_1(record: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A format-1 record's fields as they are today. A field that was added with a default needs nothing here."""
    match record:
        case "Crowd":
            return fields | {"n_options": len(fields["right"])}
        case "Blend":
            base = np.zeros_like(fields["offsets"])
            return fields | {"vote_weight": 0.0, "base": base, "stray": np.arange(0), "word": 0.0}
        case "AutoPosterior":
            kept = {name: fields[name] for name in fields.keys() - {"votes", "learnt_from_gold"}}
            # With no labels behind its choices, the first update fits afresh. The history was no bound.
            heeded = np.ones(fields["pairs"].n_workers)
            return kept | {
                "attention": heeded,
                "one_sided": heeded == 0,
                "chosen_with": 0.0,
                "history": np.empty(0),
            }
    return fields
