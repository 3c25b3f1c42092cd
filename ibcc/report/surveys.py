"""What the options of a survey or multiple-answer task show when they are taken together."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.project.fitted import Fitted
from ibcc.project.questions import SETTLED, YES
from ibcc.report.review import rows_of


def is_tick(labels: Labels) -> np.ndarray:
    """For each label, whether the worker ticked the option."""
    return np.asarray(labels.answers == YES)[labels.answer]


def is_checked(fitted: Fitted) -> np.ndarray:
    """For each label, whether gold or another label bears on its item. A lone label agrees with itself."""
    labels = fitted.labels
    return ((np.diff(labels.by_item[0]) > 1) | (fitted.model.problem_.gold >= 0))[labels.item]


def option_table(options: Sequence[Fitted]) -> pd.DataFrame:
    """By option, commonest first: the items `found` and `unsettled`, the `ticks`, and how they agree.

    `sensitivity` is the share of labels that ticked it where the consensus has it, and `upheld` the share
    of its ticks that were on such items. Both count only labels that are `is_checked`.
    """
    rows = {}
    for fitted in options:
        found = (fitted.decisions == YES).to_numpy()
        checked = is_checked(fitted)
        ticks, present = is_tick(fitted.labels) & checked, found[fitted.labels.item] & checked
        hits = np.count_nonzero(ticks & present)
        rows[fitted.labels.option] = {
            "found": int(found.sum()),
            "unsettled": int((fitted.model.proba_.max(axis=1) < SETTLED).sum()),
            "ticks": int(is_tick(fitted.labels).sum()),
            "sensitivity": hits / present.sum() if present.any() else np.nan,
            "upheld": hits / ticks.sum() if ticks.any() else np.nan,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("option")
    return table.sort_values(["found", "ticks"], ascending=False, kind="stable")


def ticked_by(options: Sequence[Fitted], item: object) -> dict[object, list[str]]:
    """The options that each worker ticked on one item."""
    ticked: dict[object, list[str]] = {}
    for labels in (fitted.labels for fitted in options if item in fitted.labels.items):
        rows = rows_of(labels, item)
        for worker in labels.workers[labels.worker[rows[labels.answers[labels.answer[rows]] == YES]]]:
            ticked.setdefault(worker, []).append(str(labels.option))
    return ticked


def option_confusion(options: Sequence[Fitted]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Options by options: on items that hold the row's, the share and the number of labels that tick the column's.

    Off the diagonal, items that hold both are left out, as ticking either is then no mistake.
    """
    by_option = {fitted.labels.option: fitted for fitted in options}
    names = option_table(options).index

    def by_item(values_of: Callable[[Fitted], np.ndarray]) -> np.ndarray:
        columns = {
            name: pd.Series(values_of(by_option[name]), by_option[name].labels.items) for name in names
        }
        return pd.DataFrame(columns).to_numpy(np.float32, na_value=0)

    present = by_item(lambda fitted: (fitted.decisions == YES).to_numpy(np.float32))
    ticks = by_item(
        lambda fitted: np.bincount(fitted.labels.item, is_tick(fitted.labels) & is_checked(fitted))
    )
    seen = by_item(lambda fitted: np.bincount(fitted.labels.item, is_checked(fitted)))

    def total(values: np.ndarray) -> pd.DataFrame:
        sums = present.T @ (values * (1 - present))
        np.fill_diagonal(sums, (present * values).sum(axis=0, dtype=np.float64))
        return pd.DataFrame(sums.round().astype(np.int64), names, names)

    return total(ticks) / total(seen), total(ticks)
