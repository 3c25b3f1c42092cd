"""Labels and gold as a model is handed them: a frame of any library, an array or a path.

A plain frame is coded without polars, which takes long to load and does not survive a fork.
"""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates, find_columns, is_weak, splitting_columns
from ibcc.data.labels import REPEAT, Labels, Repeats, reasons
from ibcc.errors import InputError, collect_notices, notify
from ibcc.readers.options import flag

ROLES = ("item", "worker", "label", "time")
_FURTHER_ROLES = ("worker", "group", "tainted")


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
        found = find_columns(names, ROLES)
        spare = [name for name in names if name not in found.values()]
        if splitting_columns(names, found) or any(candidates(spare, role) for role in _FURTHER_ROLES):
            return None
        with collect_notices(quiet=True) as notices:
            labels = Labels.from_frame(source, repeats="all")
    except InputError:
        return None
    has_lists = any(isinstance(one, str) and re.search(r"^[\[{]|\n", one) for one in labels.answers)
    is_doubtful = bool(spare) or is_weak(found["label"], "label")
    lacks_ids = "missing item" in labels.left_out or "missing worker" in labels.left_out
    may_be_merged = lacks_ids and 3 * len(labels) <= 2 * labels.rows_read
    if has_lists or may_be_merged or (is_doubtful and _is_unanimous(labels)):
        return None
    kept = with_repeats_rule(labels, repeats or "first")
    if repeats is None and _many_repeats(kept):
        return None
    for notice in notices:
        notify(notice)
    return replace(kept, columns={role: f"column {found[role]!r}" for role in ROLES[:3]})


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
