"""Sets of ticked options as single answers, and as a yes/no question for each option."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ibcc.data.ids import encode
from ibcc.data.labels import Labels

# Ticked options travel as one text, each followed by this mark. Nothing ticked is the mark alone.
TICK = "\x1f"


def ticked(options: Iterable[str]) -> str:
    """The label for a set of ticked options."""
    return TICK.join(sorted({option.replace(TICK, " ") for option in options})) + TICK


def options_in(label: str) -> list[str]:
    """Undo `ticked`. A plain label is its own one option."""
    return [option for option in label.split(TICK) if option]


def options_of(labels: Labels) -> list[str]:
    """Every option that the crowd or the gold ticked, sorted."""
    sets = [*labels.answers, *(() if labels.gold is None else labels.gold.unique())]
    return list(encode(list({option for label in sets for option in options_in(label)}))[1])


def yes_or_no(labels: Labels, option: str) -> Labels:
    """Whether each row, and each gold item, ticked `option`."""
    answers, gold = pd.Index(["no", "yes"]), labels.gold
    is_ticked = np.array([option in options_in(label) for label in labels.answers], np.int32)
    if gold is not None:
        gold = gold.map({label: answers[int(option in options_in(label))] for label in gold.unique()})
    return replace(labels, answer=is_ticked[labels.answer], answers=answers, option=option, gold=gold)
