"""Known classes of items, in any of the forms that users hold them, and how those items were picked."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates, find_columns
from ibcc.data.ids import as_series, encode, match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify

# The values of `gold_sample`, and their codes. The last is given only to the rows of an audit sheet.
ORIGINS = ("random", "by-votes", "by-class", "training", "mistakes", "audit")
UNDECLARED, RANDOM, BY_VOTES, BY_CLASS, TRAINING, MISTAKES, AUDIT = range(-1, len(ORIGINS))
ORIGIN, KEY = "gold_sample", "audit_key"
# Gold without keys is taken for an audit sheet if this share of its new items were drawn for one.
_SHARE_ON_SHEET = 0.9


def as_gold(gold: Any) -> pd.Series:
    """A Series of classes indexed by item, from a Series, dict or frame. Blanks are dropped."""
    return _rows(gold)["truth"]


def _rows(gold: Any) -> pd.DataFrame:
    """By item: `truth`, and the origin and key where the gold has such columns. Blanks are dropped."""
    if isinstance(gold, Mapping):
        items, truths = list(gold), list(gold.values())
    elif isinstance(gold, pd.Series):
        items, truths = gold.index.to_flat_index(), gold
    elif hasattr(gold, "columns"):
        items, truths = _gold_columns(gold)
    else:
        raise InputError(
            f"Gold must say which item has which class, and a {type(gold).__name__} does not. "
            "Give a Series indexed by item, a dict, a frame or a file."
        )
    (item, item_ids), (truth, truth_values) = encode(items), encode(truths)
    blank = [code for code, value in enumerate(truth_values) if isinstance(value, str) and not value.strip()]
    known = (item >= 0) & ~np.isin(truth, [-1, *blank])
    rows = pd.DataFrame({"truth": truth_values[truth[known]]}, item_ids[item[known]].rename("item"))
    for name in {ORIGIN, KEY} & set(getattr(gold, "columns", ())):
        rows[name] = as_series(gold[name]).to_numpy(object, na_value=None)[known]
    return rows


def _gold_columns(frame: Any) -> tuple[Any, Any]:
    names = [name for name in frame.columns if name not in (ORIGIN, KEY)]
    if isinstance(frame, pd.DataFrame) and (len(names) == 1 or candidates([frame.index.name], "item")):
        column = names[0] if len(names) == 1 else find_columns(names, ["truth"])["truth"]
        return frame.index.to_flat_index(), frame[column]
    if len(names) == 2 and len(item := candidates(names, "item")) == 1:
        return frame[item[0]], frame[names[1 - names.index(item[0])]]
    columns = find_columns(
        names, ["item", "truth"], **{role: role for role in ("item", "truth") if role in names}
    )
    return frame[columns["item"]], frame[columns["truth"]]


def origin_codes(names: Any) -> np.ndarray:
    """int8: the position of each name in `ORIGINS`, and `UNDECLARED` for a blank."""
    codes, distinct = encode(names)
    spelt = [str(name).strip().lower().replace("_", "-") for name in distinct]
    if strangers := [name for name in spelt if name not in ("", *ORIGINS)]:
        raise InputError(f"{ORIGIN} is {listing(strangers)}. Choose from {listing(ORIGINS[:AUDIT])}.")
    return np.array([*pd.Index(ORIGINS).get_indexer(spelt), UNDECLARED], np.int8)[codes]


def origin_names(codes: np.ndarray) -> np.ndarray:
    """The reverse of `origin_codes`, with None for a blank."""
    return np.array([*ORIGINS, None], object)[codes]


def with_origins(gold: pd.Series | None, origins: pd.Series | None) -> Any:
    """The gold as a frame with `gold_sample`, if any origins are known."""
    if gold is None or origins is None:
        return gold
    origins = origins[~origins.index.duplicated()]
    names = np.append(origins.to_numpy(object), [None])[match(gold.index, origins.index)]
    return gold.rename("truth").rename_axis("item").to_frame().assign(**{ORIGIN: names})


def training_items(labels: Labels) -> np.ndarray:
    """bool (items,): the subjects that the platform marks as planted."""
    fields = labels.item_fields
    if fields is None or "is_training" not in fields:
        return np.zeros(len(labels.items), np.bool_)
    marked = fields["is_training"].astype(str).str.lower().isin(["true", "1"])
    return match(labels.items, fields.index[marked].unique()) >= 0


def audit_keys(items: pd.Index) -> pd.Index:
    """For each item, a word that no spreadsheet reformats. It says nothing but which item it stands for."""
    return pd.Index([f"k{value:016x}" for value in _hashes(items).tolist()], dtype=object)


def drawn_items(audit: pd.DataFrame) -> pd.Index:
    """The items of a round's sheet, from the top."""
    return audit["row"][audit["row"] >= 0].sort_values().index


def _hashes(items: pd.Index) -> np.ndarray:
    return pd.util.hash_array(items.astype(str).to_numpy(object), categorize=False)


def _find_keys(keys: pd.Series, items: pd.Index) -> np.ndarray:
    """The position of the item that each key stands for, or -1."""
    words = keys.astype(str).str.strip().str.lower().str.extract(r"^k([0-9a-f]{16})$")[0].fillna("0")
    return pd.Index(_hashes(items)).get_indexer(np.array([int(word, 16) for word in words], np.uint64))


def fold_gold(
    sources: Iterable[tuple[Any, str | None]], items: pd.Index, audits: Sequence[pd.DataFrame] = ()
) -> pd.DataFrame | None:
    """One frame of `truth` and `gold_sample` by item, from gold and its declared origin, oldest first.

    A later class replaces an earlier one, and so does a later origin if one is declared. The rows of an audit
    sheet are known by their keys or, failing that, by the items that were drawn in `audits`.
    """
    drawn = pd.Index([item for audit in audits for item in drawn_items(audit)]).unique()
    held = None
    for gold, declared in sources:
        if gold is not None:
            held = _folded_in(held, *_identified(_rows(gold), items, drawn), declared, drawn)
    return held


def _folded_in(
    held: pd.DataFrame | None, new: pd.Series, origin: np.ndarray, declared: str | None, drawn: pd.Index
) -> pd.DataFrame:
    """The `held` gold with the `new` truths. An origin is the row's own, an audit, the declared one or the earlier."""
    earlier, is_fresh = np.full(len(new), UNDECLARED, np.int8), np.ones(len(new), np.bool_)
    if held is not None:
        latest = held[~held.index.duplicated(keep="last")]
        position = match(new.index, latest.index)
        earlier, is_fresh = np.append(origin_codes(latest[ORIGIN]), UNDECLARED)[position], position < 0
        new = _spelt_as(new, held["truth"])
    on_sheet = (match(new.index, drawn) >= 0) & is_fresh
    is_sheet = on_sheet.sum() >= _SHARE_ON_SHEET * is_fresh.sum()
    audited = np.where((on_sheet & is_sheet) | (earlier == AUDIT), AUDIT, UNDECLARED)
    for fallback in (audited, origin_codes([declared]), earlier):
        origin = np.where(origin == UNDECLARED, fallback, origin)
    table = new.to_frame().assign(**{ORIGIN: origin_names(origin)})
    if held is None or held.empty:
        return table
    return pd.concat([held[match(held.index, encode(new.index)[1]) < 0], table]) if len(new) else held


def _identified(rows: pd.DataFrame, items: pd.Index, drawn: pd.Index) -> tuple[pd.Series, np.ndarray]:
    """The truths, with any ids that a spreadsheet changed put right, and the origins that the rows state."""
    origin = origin_codes(rows[ORIGIN]) if ORIGIN in rows else np.full(len(rows), UNDECLARED, np.int8)
    if KEY not in rows and not len(drawn):
        return rows["truth"], origin
    stated, numbers = match(rows.index, items), pd.to_numeric(rows.index.astype(str), errors="coerce")
    found = stated.copy()
    # A spreadsheet reads "007" as the number 7.
    as_numbers = pd.Series(match(drawn, items), pd.to_numeric(drawn.astype(str), errors="coerce"))
    as_numbers = as_numbers[~as_numbers.index.duplicated(keep=False) & as_numbers.index.notna()]
    found[stated < 0] = np.append(as_numbers, -1)[as_numbers.index.get_indexer(numbers[stated < 0])]
    if KEY in rows:
        keyed = _find_keys(rows[KEY], items)
        same_number = numbers == pd.to_numeric(items[keyed].astype(str), errors="coerce")
        # A key that stands beside another item's id was copied with its row.
        is_keyed = (keyed >= 0) & ((stated < 0) | (stated == keyed) | same_number)
        found[is_keyed], origin[is_keyed] = keyed[is_keyed], AUDIT
    ids = np.where(found >= 0, items[found].to_numpy(object), rows.index.to_numpy(object))
    return rows["truth"].set_axis(pd.Index(ids, name="item", tupleize_cols=False).infer_objects()), origin


def _spelt_as(new: pd.Series, old: pd.Series) -> pd.Series:
    """The new truths in the spelling of the old, so that 1 and "1" stay one class."""
    spellings = encode(old)[1]
    position = match(new, spellings, ignore_case=True)
    known = np.append(spellings.to_numpy(object), [None])[position]
    return pd.Series(
        np.where(position < 0, new.to_numpy(object), known), new.index, name="truth"
    ).infer_objects()


def place_gold(gold: pd.Series, items: pd.Index) -> pd.Series:
    """The gold of labelled items, indexed by item code."""
    codes = locate_gold(gold.index, items)
    return gold[codes >= 0].set_axis(codes[codes >= 0])


def locate_gold(known: pd.Index, items: pd.Index) -> np.ndarray:
    """The position of each gold item among the labelled ones, or -1. Some must have one."""
    if known.empty:
        raise InputError("The gold holds no known class. Check it, or leave it out.")
    codes = match(as_series(known), items)
    found = codes >= 0
    if not found.any():
        raise InputError(
            f"The gold matches no labelled item. Its items are {listing(known, 4)}, "
            f"and the labels' are {listing(items, 4)}. Rename them in the gold or, if the labels have "
            "a column or field of such ids, name it with --item (item= in Python)."
        )
    if not found.all():
        notify(
            f"{np.count_nonzero(~found):,} of {len(known):,} gold items have no labels, so they teach "
            f"the model nothing: {listing(known[~found], 4)}."
        )
    return codes
