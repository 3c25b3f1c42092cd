"""Pseudonyms for workers, from which their names cannot be worked out."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.ids import match
from ibcc.data.labels import Labels

PREFIX = "anonymous-"
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
NAMING = ("experts", "groups", "raters")
"""The options that name people."""
_NAMING_FLAGS = ("--experts", "--expert", "--groups", "--group", "--raters")


def anonymise(labels: Labels) -> Labels:
    """The same labels, with the workers called anonymous-000001, anonymous-000002 and so on."""
    return renamed(labels, pseudonyms([labels]))


def pseudonyms(questions: Sequence[Labels], known: pd.Series | None = None, taken: int = 0) -> pd.Series:
    """By name, one pseudonym for each worker of these questions. The `known` stand, and the rest follow `taken`.

    Workers are numbered by when they began, and then by what they said. So the numbers owe nothing to
    the names, not even their alphabetical order, and the same labels always get the same pseudonyms.
    """
    first, *others = map(_in_neutral_order, questions)
    names = first.append(others).unique()
    names = names if known is None else names[~names.isin(known.index)]
    new = pd.Series(PREFIX + pd.Index(taken + 1 + np.arange(len(names))).astype(str).str.zfill(6), names)
    return new if known is None else pd.concat([known, new])


def renamed(labels: Labels, names: pd.Series) -> Labels:
    """The labels under the workers' new names, with nothing left that would give the old ones away."""
    code, workers = pd.factorize(names.reindex(labels.workers), sort=True)
    groups = labels.worker_groups
    return replace(
        labels,
        worker=code.astype(np.int32)[labels.worker],
        workers=workers,
        worker_groups=None
        if groups is None
        else groups[groups.index.isin(names.index)].rename(names).sort_index(),
        # A row's key may be a hash of its worker's name, against which guesses could be checked.
        row_key=None,
        repeat_keys=None,
        # In a wide table the columns are the workers.
        columns={},
        worker_names=None,
        # A file may be named after its annotator.
        sources=(),
        notices=tuple(redact(message, names.index, labels.sources) for message in labels.notices),
    )


def is_anonymous(labels: Labels) -> bool:
    """Whether these workers go by pseudonyms."""
    return labels.workers.inferred_type == "string" and labels.workers.str.fullmatch(PREFIX + r"\d{6,}").any()


def recognise(pairs: Sequence[tuple[Labels, Labels]]) -> pd.Series | None:
    """By name, the pseudonyms that workers already have, from each question's anonymous and newer labels.

    A worker is known by having given all the labels of a pseudonym. It is None unless each one is found.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    hidden, names = workers_of([old for old, _ in pairs]), workers_of([new for _, new in pairs])
    deeds = [_deeds(*pair, task, hidden, names) for task, pair in enumerate(pairs)]
    old, new = map(pl.concat, zip(*deeds, strict=True))
    # Each pseudonym's rarest label leaves few candidates, of whom the rest are then required.
    rarest = old.join(new.group_by("deed").len(), "deed").sort("len").unique("old", keep="first")
    tried = rarest.join(new, "deed").select("old", "new").join(old, "old")
    failed = tried.join(new, ["new", "deed"], "anti")
    fits = tried.select("old", "new").unique().join(failed, ["old", "new"], "anti").sort("old", "new")
    graph = csr_array((np.ones(len(fits)), (fits["old"], fits["new"])), (len(hidden), len(names)))
    found = maximum_bipartite_matching(graph, "column")
    return None if (found < 0).any() else pd.Series(hidden, names[found])


def workers_of(questions: Iterable[Labels]) -> pd.Index:
    """All who answered any of these questions."""
    first, *others = (labels.workers for labels in questions)
    return first.append(others).unique()


def _deeds(old: Labels, new: Labels, task: int, hidden: pd.Index, names: pd.Index) -> list[pl.DataFrame]:
    """For each side, a row per label: its worker, and a hash of what was said of which item and when."""
    item = match(old.items, new.items)[old.item]
    answer = match(old.answers, new.answers, ignore_case=True)[old.answer]
    sides = {"old": (old, hidden, item, answer), "new": (new, names, new.item, new.answer)}
    tables = []
    for side, (labels, workers, item, answer) in sides.items():
        rows = pl.DataFrame({"item": item, "answer": answer}).cast(pl.Int64).with_columns(task=task)
        if old.time is not None and new.time is not None:
            rows = rows.with_columns(time=pl.Series(labels.time).cast(pl.Datetime("us"), strict=False))
        worker = workers.get_indexer(labels.workers).astype(np.int32)[labels.worker]
        tables.append(pl.DataFrame({side: worker, "deed": rows.hash_rows()}).unique())
    return tables


def redact(message: str, names: Collection[object], paths: Iterable[Path] = ()) -> str:
    """A notice without those of the `names` that it quotes, or the names of its files."""

    def hide(quoted: re.Match[str]) -> str:
        text = quoted[0][1:-1]
        # A text that was cut short or escaped cannot be looked up.
        is_altered = text.endswith("...") or "…" in text or "\\" in text
        return "(a name)" if text in names or is_altered else quoted[0]

    for path in (path for path in paths if path.name != "-"):
        message = re.sub(
            rf"(?<!\w)({re.escape(str(path))}|{re.escape(path.name)})(?!\w)", "(a file)", message
        )
    return _QUOTED.sub(hide, message)


def redact_command(words: Sequence[str], files: Iterable[Path] = ()) -> list[str]:
    """A command without workers' accounts, the names of these input files, or any folders. All may name people."""
    redacted, stand_ins = [], {path.name: f"FILE{path.suffix}" for path in files}
    for before, word in zip(["", *words], words, strict=False):
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        is_naming = (flag or before) in _NAMING_FLAGS and value
        hidden = "NAMES" if is_naming else PureWindowsPath(value).name or value
        redacted.append(flag + equals + stand_ins.get(hidden, hidden))
    return redacted


def _in_neutral_order(labels: Labels) -> pd.Index:
    began = np.zeros(len(labels.workers))
    counted = np.ones(len(labels), np.bool_)
    if labels.time is not None:
        began = pd.Series(labels.time).groupby(labels.worker).min().to_numpy()
        # Only first labels break ties, so that a later export of the same project keeps the numbers.
        counted = (labels.time == began[labels.worker]) | pd.isna(began)[labels.worker]
    said = np.zeros(len(labels.workers), np.uint64)
    marks = (
        _hashes(labels.items)[labels.item[counted]] * (_hashes(labels.answers) | 1)[labels.answer[counted]]
    )
    np.add.at(said, labels.worker[counted], marks)
    return labels.workers[np.lexsort((said, began))]


def _hashes(values: pd.Index) -> np.ndarray:
    return pd.util.hash_array(values.to_numpy(), categorize=False)
