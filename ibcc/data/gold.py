"""Known classes of items, in any of the forms that users hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates, find_columns
from ibcc.data.ids import as_series, encode, match
from ibcc.errors import InputError, listing, notify


def as_gold(gold: Any) -> pd.Series:
    """A Series of classes indexed by item, from a Series, dict or frame. Blanks are dropped."""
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
    return pd.Series(truth_values[truth[known]], index=item_ids[item[known]].rename("item"), name="truth")


def _gold_columns(frame: Any) -> tuple[Any, Any]:
    names = list(frame.columns)
    if isinstance(frame, pd.DataFrame) and (len(names) == 1 or candidates([frame.index.name], "item")):
        column = names[0] if len(names) == 1 else find_columns(names, ["truth"])["truth"]
        return frame.index.to_flat_index(), frame[column]
    if len(names) == 2 and len(item := candidates(names, "item")) == 1:
        return frame[item[0]], frame[names[1 - names.index(item[0])]]
    columns = find_columns(names, ["item", "truth"])
    return frame[columns["item"]], frame[columns["truth"]]


def place_gold(gold: pd.Series, items: pd.Index) -> pd.Series:
    """The gold of labelled items, indexed by item code."""
    return split_gold(gold, items)[0]


def split_gold(gold: pd.Series, items: pd.Index) -> tuple[pd.Series, pd.Series | None]:
    """What `place_gold` gives, and the gold of items that have no labels, if there is any."""
    if gold.empty:
        raise InputError("The gold holds no known class. Check it, or leave it out.")
    codes = match(as_series(gold.index), items)
    found = codes >= 0
    if not found.any():
        raise InputError(
            f"The gold matches no labelled item. Its items are {listing(gold.index, 4)}, "
            f"and the labels' are {listing(items, 4)}."
        )
    if not found.all():
        notify(
            f"{np.count_nonzero(~found):,} of {len(gold):,} gold items have no labels and are not used: "
            f"{listing(gold.index[~found], 4)}."
        )
    return gold[found].set_axis(codes[found]), None if found.all() else gold[~found]
