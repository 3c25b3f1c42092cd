"""Adding new labels and gold to earlier ones, so that nothing counts twice."""

from collections import Counter
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels, refuse_free_text
from ibcc.errors import InputError, notify
from ibcc.kernels.grouping import take

ALREADY_HELD = "already in the model"
CORRECTED = "replaced by a later answer"
_NO_KEY = np.uint64(2**64 - 1)

ByItem = TypeVar("ByItem", pd.Series, pd.DataFrame)


def merge_labels(
    old: Labels, new: Labels, max_answers: int | None = MAX_ANSWERS, note_held: bool = True
) -> Labels:
    """All of `old` and `new`, under the repeats rule of `old`.

    Rows with a `row_key` are replaced by their new versions, so a logged-out volunteer, who is renamed
    in every export, is neither doubled nor split. The rows read are those of `old` and all that `new` read.
    `max_answers=None` is for text, sets of ticks and the like, whose answers merge only if they are equal.
    """
    old.require_same_question(new)
    _refuse_reordered_ids(old, new)
    before, n_before = old, len(old)
    if old.row_key is not None and new.row_key is not None:
        old = without_rows_of(old, new)
    changes = _joined_codes(old, new, are_classes=max_answers is not None)
    if max_answers is not None:
        refuse_free_text(changes["answers"], max_answers)
    merged = replace(
        new,
        **changes,
        time=_joined_times(old, new),
        row_key=_joined_keys(old, new),
        version=None if old.version is None or new.version is None else np.append(old.version, new.version),
        worker_names=merge_by_item(old.worker_names, new.worker_names),
        worker_groups=merge_by_item(old.worker_groups, new.worker_groups),
        repeats=old.repeats,
        item_fields=merge_by_item(old.item_fields, new.item_fields),
        gold=merge_by_item(old.gold, new.gold),
        simulated=old.simulated or new.simulated,
        categories=old.categories,
    )
    if merged.repeats == "all" and (old.row_key is None or new.row_key is None):
        merged = merged.without({ALREADY_HELD: _copies(merged, len(old))})
    merged = merged.without_repeats()
    corrected = _overruled(before, merged) if merged.repeats == "last" else 0
    held = n_before + len(new) - len(merged) - corrected
    if corrected:
        notify(f"{corrected:,} of the {len(new):,} labels replace a worker's earlier answer.")
    is_keyed = old.row_key is not None and new.row_key is not None
    if held and merged.repeats == "first" and not is_keyed and (ignored := _overruled(new, merged)):
        notify(
            f"{ignored:,} of the {len(new):,} labels differ from the same worker's earlier answer, which stands. "
            "If they are corrections, pass --repeats last (repeats='last' in Python)."
        )
    if held and note_held:
        notify(f"{held:,} of the {len(new):,} labels were in the model already, or repeat one that was.")
    return replace(
        merged, left_out=dict(Counter(new.left_out) + Counter({ALREADY_HELD: held, CORRECTED: corrected}))
    )


def _joined_codes(old: Labels, new: Labels, are_classes: bool) -> dict[str, Any]:
    """The three indexes of both, and the codes of the old rows and then the new."""
    changes: dict[str, Any] = {}
    for name in ("item", "worker", "answer"):
        own, added = getattr(old, f"{name}s"), getattr(new, f"{name}s")
        if name == "answer" and not are_classes:
            codes, index = encode(own.append(added))
            old_code, new_code = codes[: len(own)], codes[len(own) :]
        else:
            index, old_code, new_code = _joined(own, added, name == "answer", old.categories)
        changes[f"{name}s"] = index
        changes[name] = np.append(_recoded(getattr(old, name), old_code), take(new_code, getattr(new, name)))
    return changes


def _refuse_reordered_ids(old: Labels, new: Labels) -> None:
    """Raise if ids were joined from the same columns in another order, which would make every item a new one."""
    before, now = (each.columns.get("item", "") for each in (old, new))
    if before != now and sorted(before.replace(",", " ").split()) == sorted(now.replace(",", " ").split()):
        raise InputError(
            f"The model's items are joined from {before}, and these from {now}. "
            "Put the columns in the earlier order, so that an item keeps its id."
        )


def without_rows_of(old: Labels, other: Labels) -> Labels:
    """`old` without the rows that `other` holds too, whatever it says that their answers are."""
    if old.row_key is not None and other.row_key is not None:
        keys = other.row_key if other.repeat_keys is None else np.append(other.row_key, other.repeat_keys)
        return old.without({ALREADY_HELD: pd.Index(old.row_key).isin(keys[keys != _NO_KEY])})
    ours, theirs = [_pairs(old, old)], [_pairs(other, old)]
    if old.time is not None and other.time is not None:
        ours, theirs = [*ours, old.time], [*theirs, other.time]
    return old.without(
        {ALREADY_HELD: pd.MultiIndex.from_arrays(ours).isin(pd.MultiIndex.from_arrays(theirs))}
    )


def _pairs(labels: Labels, known: Labels) -> np.ndarray:
    """For each row, a number for its item and worker in the codes of `known`, or -1."""
    item, worker = (
        match(labels.items, known.items)[labels.item],
        match(labels.workers, known.workers)[labels.worker],
    )
    return np.where((item < 0) | (worker < 0), -1, item.astype(np.int64) * len(known.workers) + worker)


def _overruled(part: Labels, merged: Labels) -> int:
    """The number of labels in `part` for which the same worker has another answer in `merged`."""
    row = pd.Index(_pairs(merged, merged)).get_indexer(_pairs(part, merged))
    said = match(part.answers, merged.answers, ignore_case=True)[part.answer]
    return int(np.count_nonzero((row >= 0) & (merged.answer[row] != said)))


def merge_by_item(old: ByItem | None, new: ByItem | None) -> ByItem | None:
    """Two sets of gold, or of item fields, as one. Where they share an item, the new holds."""
    if old is None or new is None:
        return old if new is None else new
    return pd.concat([old[match(old.index, encode(new.index)[1]) < 0], new])


def _joined(
    old: pd.Index, new: pd.Index, are_answers: bool, categories: pd.CategoricalDtype | None
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The sorted union in the old spelling, and the position in it of each old and each new value."""
    position = match(new, old, ignore_case=are_answers)
    added = _in_type_of(old, new[position < 0])
    position[position < 0] = len(old) + np.arange(len(added))
    if not len(added):
        return old, np.arange(len(old), dtype=np.int32), position.astype(np.int32)
    union = old.append(added) if len(old) else added
    if are_answers and categories and union.isin(categories.categories).all():
        union = union.astype(categories)  # A new grade takes its place on the scale.
    codes, index = encode(union)
    return index, codes[: len(old)], codes[position]


def _recoded(codes: np.ndarray, position: np.ndarray) -> np.ndarray:
    # New ids usually sort after the old, which then keep their codes.
    return codes if np.array_equal(position, np.arange(len(position))) else take(position, codes)


def _in_type_of(old: pd.Index, added: pd.Index) -> pd.Index:
    """New ids as numbers or text, as the old ones are, where that loses nothing."""
    try:
        converted = added.astype(old.dtype)
    except (TypeError, ValueError, OverflowError):
        return added
    return converted if converted.astype(str).equals(added.astype(str)) else added


def _joined_times(old: Labels, new: Labels) -> np.ndarray | None:
    if old.time is not None and new.time is not None and old.time.dtype.kind == new.time.dtype.kind:
        return np.append(old.time, new.time)
    if old.time is not None or new.time is not None:
        notify(
            "The old and new labels do not both have times of one kind, so their row order stands for time."
        )
    return None


def _joined_keys(old: Labels, new: Labels) -> np.ndarray | None:
    if old.row_key is None and new.row_key is None:
        return None
    return np.concatenate(
        [np.full(len(each), _NO_KEY) if each.row_key is None else each.row_key for each in (old, new)]
    )


def _copies(merged: Labels, n_old: int) -> np.ndarray:
    """The new rows that equal an old one in every column, each old row excusing one."""
    rows = pd.DataFrame({"item": merged.item, "worker": merged.worker, "answer": merged.answer})
    if merged.time is not None:
        rows["time"] = merged.time
    is_new = np.arange(len(rows)) >= n_old
    rows["occurrence"] = rows.groupby([*rows.columns, is_new], dropna=False).cumcount()
    return rows.duplicated().to_numpy()
