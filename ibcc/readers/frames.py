"""Labels and gold as a model is handed them: a frame of any library, an array or a path.

A plain frame is coded without polars, which takes long to load and does not survive a fork.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates, find_columns, is_weak, splitting_columns
from ibcc.data.labels import REPEAT, Labels, Repeats, reasons
from ibcc.data.spelling import id_spellings, note_blank_looking, respell
from ibcc.errors import InputError, collect_notices, listing, notify, require
from ibcc.readers.options import Options, flag, texts

_ROLES = ("item", "worker", "label", "time")


def is_partitioned(source: Any) -> bool:
    """Whether this is a Dask frame, without importing Dask."""
    return hasattr(type(source), "npartitions")


def as_labels(source: Any, repeats: Repeats | None = None) -> Labels:
    """`Labels` from anything that `read_labels` takes. Labels stay as they are."""
    if isinstance(source, Labels):
        return source
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):
        source = source.collect()
    if is_partitioned(source):
        raise InputError(
            "This runs on one machine: only IBCC's auto and vb methods fit a Dask frame. Give frame.compute()."
        )
    if (labels := _from_plain_frame(source, repeats)) is None:
        from ibcc.readers.reading import read_labels

        labels = read_labels(source, repeats=repeats)
    # Whoever passes a frame or a path never sees `left_out`, and a large loss suggests a wrong column.
    if 10 * len(labels) < 9 * labels.rows_read:
        notify(
            f"Only {len(labels):,} of {labels.rows_read:,} rows are used. Left out: {reasons(labels.left_out)}."
        )
    return labels


def _from_plain_frame(source: Any, repeats: Repeats | None) -> Labels | None:
    """The labels of a frame if nothing in it needs the full reader: its headers are plain, and borne out."""
    names = list(getattr(source, "columns", ()))
    try:
        found = find_columns(names, _ROLES)
        spare = [name for name in names if name not in found.values()]
        if splitting_columns(names, found) or candidates(spare, "group") or candidates(spare, "worker"):
            return None
        with collect_notices(quiet=True) as notices:
            labels = Labels.from_frame(source, repeats="all")
    except InputError:
        return None
    has_lists = any(isinstance(one, str) and re.search(r"^[\[{]|\n", one) for one in labels.answers)
    is_doubtful = bool(spare) or is_weak(found["label"], "label")
    if has_lists or (is_doubtful and _is_unanimous(labels)):
        return None
    kept = with_repeats_rule(labels, repeats or "first")
    if repeats is None and _many_repeats(kept):
        return None
    for notice in notices:
        notify(notice)
    return replace(kept, columns={role: f"column {found[role]!r}" for role in _ROLES[:3]})


def _is_unanimous(labels: Labels) -> bool:
    last = np.empty(len(labels.items), np.int32)
    last[labels.item] = labels.answer
    return bool((last[labels.item] == labels.answer).all())


def _many_repeats(kept: Labels) -> bool:
    return 2 * kept.left_out.get(REPEAT, 0) >= max(len(kept), 5)


def with_repeats_rule(
    labels: Labels, repeats: Repeats | None, finer_items: Callable[[], list[str]] = list
) -> Labels:
    """Apply a rule to labels that have all their repeats. Without one, so many that the item must be wrong stop it.

    That is half of the rows, or a third if another column would tell them apart. Mere copies of rows pass.
    """
    kept = replace(labels, repeats=repeats or "first").without_repeats()
    if repeats is not None or not _many_repeats(kept):
        return kept
    n_repeats = len(labels) - len(kept)
    triples = pd.DataFrame({"item": labels.item, "worker": labels.worker, "answer": labels.answer})
    if 10 * (len(triples.drop_duplicates()) - len(kept)) < n_repeats:
        return kept
    if not (others := finer_items()) and n_repeats < len(kept):
        return kept
    advice = f"Try --item {' or --item '.join(others[:3])}" if others else f"Name it with {flag('item')}"
    raise InputError(
        f"{n_repeats:,} of {len(labels):,} rows answer an item that their worker had already answered, often "
        f"differently, so the item ({labels.columns.get('item', 'its column')}) is probably wrong. {advice}. "
        f"If workers really did answer again, say which answers count with {flag('repeats', 'first')}, last or all."
    )


def load_gold(gold: Any) -> Any:
    """The frame in a gold file. Gold in any other form stays as it is."""
    if not isinstance(gold, str | os.PathLike):
        return gold
    from ibcc.readers.reading import read_gold_table

    return read_gold_table(gold)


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
    if others := given.keys() - {*_ROLES, "task", "option", "map", "missing", "keep_case", "decimal"}:
        raise InputError(
            f"Reading on a cluster does not take {listing(sorted(others))}. Use `ibcc convert` first."
        )
    options = Options(**given)
    found = find_columns(list(frame.columns), _ROLES[: 3 if options.time == "none" else 4], **options.columns)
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
