"""The one container into which every input is read."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ibcc.data.columns import find_columns
from ibcc.data.ids import as_numbers, as_series, encode
from ibcc.data.spelling import answer_spellings, id_spellings
from ibcc.errors import InputError, listing
from ibcc.kernels.grouping import group, rank_densely, repeated_rows, take
from ibcc.kernels.threads import run_all, thread_count

Repeats = Literal["first", "last", "all"]

MAX_ANSWERS = 1000
MOST_SPELLINGS = 20 * MAX_ANSWERS
"""No cleaning brings more answers than this under the limit."""
MAX_LABELS = 2**31 - 1
REPEAT = "repeat by the same worker"


class NoLabels(InputError):
    """Every row was left out, or there were none."""

    def __init__(self, left_out: Mapping[str, int]) -> None:
        super().__init__(left_out)
        self.left_out = dict(left_out)

    def __str__(self) -> str:
        return "There are no labels to use." + f" Rows left out: {reasons(self.left_out)}." * bool(
            self.left_out
        )


def reasons(left_out: Mapping[str, int]) -> str:
    """Counts of rows left out, for a message."""
    return ", ".join(f"{count:,} for {reason}" for reason, count in left_out.items())


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Who gave which answer on which item: integer codes, and the user's own values that they index.

    Build one with `from_frame`, `from_arrays` or `ibcc.read_labels`. Row r says that
    `workers[worker[r]]` gave `answers[answer[r]]` on `items[item[r]]`. Rows keep their input
    order; the three indexes are sorted, and hold only values that occur.
    """

    item: np.ndarray
    worker: np.ndarray
    answer: np.ndarray
    items: pd.Index
    workers: pd.Index
    answers: pd.Index
    time: np.ndarray | None = None
    """Per row: datetime64 in UTC, or float64."""
    row_key: np.ndarray | None = None
    """Per row: a uint64 by which the same row is known in a later export."""
    version: np.ndarray | None = None
    """Per row: the workflow's major version, where versions may offer different options."""
    repeat_keys: np.ndarray | None = None
    """The `row_key` of each row that was left out as a repeat."""
    repeats: Repeats = "first"
    left_out: Mapping[str, int] = field(default_factory=dict)
    """The number of rows left out for each reason."""
    gold: pd.Series | None = None
    """Known classes, by item, that came in the same file."""
    worker_names: pd.Series | None = None
    """By worker, the account's name, where workers are known by an id."""
    item_fields: pd.DataFrame | None = None
    """Columns, by item, to carry into the results."""
    worker_groups: pd.Series | None = None
    """By worker, the group that the file puts them in. Those in no group are absent."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """What was taken as the item, the worker and the label, in words for a summary."""
    task: str | None = None
    option: str | None = None
    sources: tuple[Path, ...] = ()
    notices: tuple[str, ...] = ()
    simulated: bool = False
    categories: pd.CategoricalDtype | None = None
    """The dtype of labels that came as categories, in which results go back."""
    _grouped: dict[str, tuple[np.ndarray, Any]] = field(default_factory=dict)
    """The codes and result of each grouping so far. As a field, it survives a `replace` of other fields."""

    def __post_init__(self) -> None:
        valid = {name: entry for name, entry in self._grouped.items() if entry[0] is getattr(self, name)}
        object.__setattr__(self, "_grouped", valid)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        time: Hashable | None = None,
        **options: Any,
    ) -> "Labels":
        """Labels from a pandas or polars frame with a row per label.

        Columns are found by their usual names unless given. `options` are those of `from_arrays`.
        """
        chosen = {"item": item, "worker": worker, "label": label, "time": time}
        columns = find_columns(list(frame.columns), list(chosen), **chosen)
        return cls.from_arrays(*(frame[name] for name in columns.values()), **options)

    @classmethod
    def from_arrays(
        cls,
        item: Any,
        worker: Any,
        label: Any,
        time: Any = None,
        *,
        repeats: Repeats = "first",
        row_key: Any = None,
        left_out: Mapping[str, int] | None = None,
        max_answers: int | None = MAX_ANSWERS,
        keep_case: bool = False,
        clean: bool = True,
        **details: Any,
    ) -> "Labels":
        """Labels from columns of equal length. Rows that lack a value are left out and counted.

        `repeats` says which of a worker's answers on one item count: the "first" or "last" (by time
        where given, then by row), or "all". `max_answers=None` admits free text, empty text included.
        Text is cleaned as in a file, so that `Yes` and `yes ` are one answer, and `1` and `"1"` one id,
        unless `clean` is off. `details` are further fields of the class.
        """
        if repeats not in ("first", "last", "all"):
            raise InputError(f"repeats is {repeats!r}. Choose 'first', 'last' or 'all'.")
        given = {"item": item, "worker": worker, "label": label, "time": time, "row_key": row_key}
        columns = {role: as_series(values) for role, values in given.items() if values is not None}
        n_rows = _common_length(columns)
        roles = ("item", "worker", "label")
        encoded = run_all(encode, [columns[role] for role in roles], thread_count(None, n_rows))
        if clean:
            encoded[:2] = (_respelt(codes, ids, id_spellings(ids)) for codes, ids in encoded[:2])
        if clean and max_answers is not None and len(encoded[2][1]) <= MOST_SPELLINGS:
            encoded[2] = _respelt(*encoded[2], answer_spellings(*encoded[2], keep_case))
        codes, values = zip(*encoded, strict=True)
        if max_answers is not None:
            refuse_free_text(values[2], max_answers)
        if (
            isinstance(columns["label"].dtype, pd.CategoricalDtype)
            and values[2].isin(columns["label"].cat.categories).all()
        ):
            details.setdefault("categories", columns["label"].dtype)
        labels = cls(
            **dict(zip(("item", "worker", "answer"), codes, strict=True)),
            **dict(zip(("items", "workers", "answers"), values, strict=True)),
            time=None if time is None else _as_times(columns["time"]),
            row_key=None if row_key is None else columns["row_key"].to_numpy(np.uint64, copy=True),
            repeats=repeats,
            left_out={reason: count for reason, count in (left_out or {}).items() if count},
            **details,
        )
        labels = labels._without_missing(blank_is_answer=max_answers is None)
        if not len(labels):
            raise NoLabels(labels.left_out)
        return labels.without_repeats()

    def __len__(self) -> int:
        return len(self.item)

    def __repr__(self) -> str:
        left_out = "".join(f"; left out {count:,}: {reason}" for reason, count in self.left_out.items())
        return (
            f"<Labels: {len(self):,} {'simulated ' * self.simulated}labels on {len(self.items):,} items "
            f"by {len(self.workers):,} workers; answers {listing(self.answers)}{left_out}>"
        )

    @property
    def rows_read(self) -> int:
        """Rows used plus rows left out."""
        return len(self) + sum(self.left_out.values())

    @property
    def columns_taken(self) -> str:
        """A sentence on what was read as the item, the worker and the label. Empty if that is not known."""
        roles = [
            f"{role}s from {self.columns[role]}"
            for role in ("item", "worker", "label")
            if role in self.columns
        ]
        return f"Read {'; '.join(roles)}." if roles else ""

    @property
    def by_item(self) -> tuple[np.ndarray, np.ndarray]:
        """`(start, order)`: item i's rows are `order[start[i]:start[i + 1]]`, in input order."""
        return self._group("item", len(self.items))

    @property
    def by_worker(self) -> tuple[np.ndarray, np.ndarray]:
        """`(start, order)`: worker k's rows are `order[start[k]:start[k + 1]]`, in input order."""
        return self._group("worker", len(self.workers))

    @cached_property
    def answer_values(self) -> np.ndarray | None:
        """Each answer as a float, or None unless all are numbers."""
        return as_numbers(self.answers)

    def to_frame(self) -> pd.DataFrame:
        """The table `item, worker, label[, time]`, in the user's own values."""
        columns = {
            "item": self.items[self.item],
            "worker": self.workers[self.worker],
            "label": self.answers[self.answer],
        }
        return pd.DataFrame(columns if self.time is None else {**columns, "time": self.time})

    def take(self, rows: np.ndarray) -> "Labels":
        """The labels at these positions, or under this mask. Ids that no longer occur are dropped."""
        changes: dict[str, Any] = {}
        for name in ("item", "worker", "answer"):
            index = getattr(self, f"{name}s")
            changes[name], kept = rank_densely(getattr(self, name)[rows], len(index))
            changes[f"{name}s"] = index if len(kept) == len(index) else index[kept]
        for name in ("time", "row_key", "version"):
            changes[name] = None if getattr(self, name) is None else getattr(self, name)[rows]
        return replace(self, **changes)

    def relabelled(self, new_label: Callable[[Any], Any]) -> "Labels":
        """The same rows, with each answer and each gold label renamed. Those that get one name become one."""
        codes, answers = encode([new_label(answer) for answer in self.answers])
        gold = None if self.gold is None else self.gold.map(new_label)
        return replace(self, answer=codes[self.answer], answers=answers, gold=gold)

    def without(self, unwanted: Mapping[str, np.ndarray]) -> "Labels":
        """Leave out the rows under each mask, counting each row under the first reason that applies."""
        left_out, dropped = Counter(self.left_out), np.zeros(len(self), np.bool_)
        for reason, mask in unwanted.items():
            left_out += Counter({reason: int(np.count_nonzero(mask & ~dropped))})
            dropped |= mask
        return replace(self.take(~dropped), left_out=dict(left_out)) if dropped.any() else self

    def without_repeats(self) -> "Labels":
        """Apply the `repeats` rule."""
        if self.repeats == "all":
            return self
        repeated = repeated_rows(*self.by_item, self.worker, len(self.workers))
        if repeated.any() and (self.time is not None or self.repeats == "last"):
            has_repeat = np.zeros(len(self.items), np.bool_)
            has_repeat[self.item[repeated]] = True
            rows = np.flatnonzero(has_repeat[self.item]).astype(np.int32)
            if self.time is not None:
                rows = rows[np.argsort(self.time[rows], kind="stable")]
            if self.repeats == "last":
                rows = rows[::-1].copy()
            start, order = group(take(self.item, rows), len(self.items))
            repeated = repeated_rows(start, take(rows, order), self.worker, len(self.workers))
        kept = self.without({REPEAT: repeated})
        return (
            kept
            if kept is self or self.row_key is None
            else replace(kept, repeat_keys=self.row_key[repeated])
        )

    def require_same_question(self, other: "Labels") -> None:
        """Raise if both name their task, and they differ."""
        if self.task and other.task and (self.task, self.option) != (other.task, other.option):
            ours, theirs = (
                listing([name for name in (each.task, each.option) if name]) for each in (self, other)
            )
            raise InputError(f"The model is of the question {ours}, and these labels are of {theirs}.")

    def _group(self, name: str, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        if name not in self._grouped or len(self._grouped[name][1][0]) != n_groups + 1:
            self._grouped[name] = getattr(self, name), group(getattr(self, name), n_groups)
        return self._grouped[name][1]

    def _without_missing(self, blank_is_answer: bool) -> "Labels":
        unwanted = {}
        for role, codes, index in (
            ("label", self.answer, self.answers),
            ("item", self.item, self.items),
            ("worker", self.worker, self.workers),
        ):
            blanks = _blank_positions(index[:0] if role == "label" and blank_is_answer else index)
            if len(blanks) or codes.min(initial=0) < 0:
                unwanted[f"missing {role}"] = np.isin(codes, [-1, *blanks])
        return self.without(unwanted) if unwanted else self


def _respelt(codes: np.ndarray, values: pd.Index, changes: Mapping[Any, Any]) -> tuple[np.ndarray, pd.Index]:
    """Codes and values under their new spellings, of which None is a blank."""
    if not changes:
        return codes, values
    spelt = [changes.get(value, value) for value in values]
    # Ordered categories are the one case of values that are not sorted, and they keep their order.
    is_sorted = values.equals(encode(values)[1])
    scale = pd.Index(spelt).dropna().unique()
    recoded, values = encode(spelt if is_sorted else pd.Categorical(spelt, scale, ordered=True))
    return np.append(recoded, np.int32(-1))[codes], values


def _common_length(columns: Mapping[str, pd.Series]) -> int:
    lengths = {role: len(column) for role, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns must have one length, but they have {lengths}.")
    if lengths["item"] > MAX_LABELS:
        raise InputError(f"One machine takes at most {MAX_LABELS:,} labels. Fit larger sets with Dask.")
    return lengths["item"]


def refuse_free_text(answers: pd.Index, limit: int) -> None:
    """Raise if there are too many different answers for them to be classes."""
    if len(answers) > limit:
        raise InputError(
            f"The labels have {len(answers):,} different answers ({listing(answers, 3)}), and the limit is "
            f"{limit:,}. For free text pass --free-text to `ibcc fit`, or use `ibcc median`. "
            "Otherwise check the label column."
        )


def _blank_positions(index: pd.Index) -> np.ndarray:
    if index.inferred_type != "string":
        return np.empty(0, np.intp)
    return np.flatnonzero((index == "") | index.str.isspace())


def _as_times(values: pd.Series) -> np.ndarray:
    """Dates as naive datetime64 in UTC, and anything numeric as float64."""
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if values.dtype.kind != "M":
        try:
            return pd.to_numeric(values).to_numpy(np.float64, na_value=np.nan, copy=True)
        except (ValueError, TypeError):
            pass
    times = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    unread = values[times.isna() & values.notna()]
    if len(unread := unread[unread.astype(str).str.strip() != ""]):
        raise InputError(
            f"The time {unread.iloc[0]!r} is neither a number nor an ISO date such as 2024-03-31 14:05. "
            "Convert the column to datetimes, or drop it."
        )
    return times.dt.tz_localize(None).to_numpy(copy=True)
