"""The consensus on every item of a data set, weighted by each worker's learnt reliability."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.data.tables import table_suffix
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.files import PathLike, refuse_inputs
from ibcc.median import kinds
from ibcc.median.distances import Distance, Median
from ibcc.median.kinds import PLAIN, Structures
from ibcc.median.reading import Objects, from_frame, is_path, read_answers, read_numbers
from ibcc.median.reliability import Rows, Solver, learn_reliability
from ibcc.median.text.strings import EditCosts
from ibcc.median.text.transcriptions import Texts
from ibcc.median.writing import write_results
from ibcc.models.base import Estimator

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class Consensus(Estimator):
    """Combine answers that are not categories, and learn whom to trust.

    Parameters
    ----------
    kind
        "text" (transcriptions), "string" (plain edit distance), "number", "point", "clustering", "contour",
        "outline", "segmentation" or "graph"; or a function of two answers, for the set median under it.
    weighted
        Whether to weight workers by their reliability.
    max_iter
        The most rounds of reweighting.
    unit
        For text (default "word") and string (default "character").
    skip_blanks
        For text: keep words that nobody confirms even where most answers are blank.
    average
        For number: "robust" (the default), "majority", "mean", "median", "geometric" or "harmonic".
    decimal
        For number: "comma" or "point", where "1,234" cannot be settled from the other answers.
    costs, n_clusters, linkage, closed, max_step, n_regions
        As in `string_median`, `clustering_median`, `contour_median` and `segmentation_median`.

    Attributes
    ----------
    labels_ : Series
        Each item's consensus.
    items_ : DataFrame
        By item: `label`, `n_labels`, `agreement` (0 to 1) and the kind's own columns.
    workers_ : DataFrame
        By worker: `n_labels` and `reliability` (1 is average; 2 is half as far from the consensus).
    words_ : DataFrame
        For text and string: `item, position, word, agreement`.
    medians_ : dict
        Each item's `Median`, for the kinds other than text, number and point.
    """

    kind: str | Distance = "text"
    weighted: bool = True
    max_iter: int = 5
    unit: Literal["word", "character"] | None = None
    costs: EditCosts | None = None
    average: str | None = None
    decimal: str | None = None
    n_clusters: int | Literal["gap"] | None = None
    linkage: str | None = None
    closed: bool | None = None
    max_step: int | None = None
    n_regions: int | None = None
    n_jobs: int | None = None
    skip_blanks: bool | None = None

    def fit(self, answers: Any, item_weight: pd.Series | None = None) -> Self:
        """Fit on a frame with the columns item, worker and label, on a path, or on what `read_answers` gives.

        `item_weight` says, by item and from 0 to 1, how much each teaches about the workers.
        """
        settings = self.settings()
        with collect_notices() as notices:
            self.answers_ = self._read(answers)
            labels = self.coded_
            # Sorting by worker within each item makes the result independent of the order of the rows.
            pair = labels.item.astype(np.int64) * len(labels.workers) + labels.worker
            values, order = self._values(np.argsort(pair, kind="stable"), settings.pop("decimal", None))
            answered = np.bincount(labels.item[order], minlength=len(labels.items)) > 0
            item = (np.cumsum(answered) - 1)[labels.item[order]]
            rows = Rows(item, labels.worker[order].astype(np.intp), len(labels.workers))
            items = labels.items[answered].rename("item")
            solver = kinds.set_up(self.kind, values, rows, items, self.n_jobs, **settings)
            weights = 1.0 if item_weight is None else item_weight.reindex(items, fill_value=1.0).to_numpy()
            rounds = self.max_iter if self.weighted else 0
            reliability, self.n_iter_ = learn_reliability(solver, rows, rounds, weights)
            self._publish(rows, items, solver.columns(), reliability)
            self._publish_parts(items, solver)
        self.notices_ = tuple(notices)
        return self

    def fit_predict(self, answers: Any) -> pd.Series:
        """Fit, and return `labels_`."""
        return self.fit(answers).labels_

    @property
    def coded_(self) -> Labels:
        """Who answered which item, with the files read and the rows left out."""
        return self.answers_.labels if isinstance(self.answers_, Objects) else self.answers_

    def answers_to(self, item: Any) -> pd.Series:
        """The answers that were given on one item, by worker."""
        answers, labels = self.answers_, self.coded_
        if item not in labels.items:
            raise InputError(f"There is no item {item!r}. The items are {listing(labels.items)}.")
        (start, order), code = labels.by_item, labels.items.get_loc(item)
        rows = order[start[code] : start[code + 1]]
        given = answers.of(rows) if isinstance(answers, Objects) else labels.answers[labels.answer[rows]]
        return pd.Series(_cells(given), labels.workers[labels.worker[rows]].rename("worker"), name="label")

    def plot_item(self, item: Any, ax: "Axes | None" = None) -> Any:
        """Draw an item's answers and their consensus, for contours, outlines and segmentations."""
        from ibcc.report.plots.shapes import plot_item

        return plot_item(self, item, ax)

    def summary(self) -> str:
        """What was combined, and how far the answers agree."""
        size = f"{self.items_['n_labels'].sum():,} answers on {len(self.items_):,} items"
        lines = [
            f"Combined {size} by {len(self.workers_):,} workers.",
            *(f"Left out {count:,}: {reason}." for reason, count in self.coded_.left_out.items()),
            f"Mean agreement is {self.agreement_.mean():.2f}.",
        ]
        return "\n".join(lines)

    def least_agreed(self, n: int = 5) -> pd.DataFrame:
        """The `n` items of least agreement, with their consensus if it fits in a cell."""
        columns = ["n_labels", "agreement", "label"] if self.kind in PLAIN else ["n_labels", "agreement"]
        return self.items_.nsmallest(n, "agreement")[columns]

    def check_output(self, path: PathLike, plots: bool = False, inputs: Sequence[PathLike] = ()) -> None:
        """Raise now, and not after a long fit on `inputs`, if a setting is wrong or `write` would fail."""
        self.settings()
        table_suffix(path)
        refuse_inputs([Path(path)], inputs)
        if plots:
            kinds.check_drawn(self.kind)
        if any(Path(one).resolve() in Path(path).resolve().parents for one in inputs):
            raise InputError(
                f"{path} is inside the folder of answers, where a later run would read the results. Choose another."
            )

    def write(self, path: PathLike, plots: bool = False) -> list[Path]:
        """Write the items' table to `path` and the other results beside it, all or none. Return the paths."""
        self.check_output(path, plots)
        return write_results(self, Path(path), plots)

    def settings(self) -> dict[str, Any]:
        """The settings of the kind that were given, after a check that no other was."""
        kinds.check_kind(self.kind)
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 0:
            raise InputError(f"max_iter is {self.max_iter!r}. Give a whole number, 0 or more.")
        given = {}
        for name, value in self.get_params().items():
            owners = [kind for kind, own in kinds.SETTINGS.items() if name in own]
            if owners and value is not None:
                if self.kind not in owners:
                    raise InputError(
                        f"{name} applies only to the kind {' or '.join(owners)}, not to {self.kind}."
                    )
                given[name] = value
        return given

    def _read(self, answers: Any) -> Labels | Objects:
        if is_path(answers):
            return read_answers(answers, self.kind, **({"decimal": self.decimal} if self.decimal else {}))
        if not isinstance(answers, Labels | Objects):
            answers = from_frame(answers, self.kind)
        if isinstance(answers, Objects) and self.kind in PLAIN:
            raise InputError(f"These answers were read as another kind. Read them with kind={self.kind!r}.")
        return answers

    def _values(self, order: np.ndarray, decimal: str | None) -> tuple[Any, np.ndarray]:
        """The answers in this order, and the order without any that cannot be used."""
        if isinstance(self.answers_, Objects):
            return self.answers_.of(order), order
        labels = self.answers_
        if self.kind != "number":
            answers = labels.answers.astype(str) if self.kind in PLAIN else labels.answers
            # One box of a form may well be empty throughout.
            if self.kind in PLAIN and labels.task is None and not any(map(str.strip, answers)):
                notify("Every answer is blank. Check the label column.")
            return answers[labels.answer[order]].to_series(), order
        values = read_numbers(labels, decimal)
        order = order[~np.isnan(values[order])]
        return values[order], order

    def _publish(self, rows: Rows, items: pd.Index, columns: dict[str, Any], reliability: np.ndarray) -> None:
        labels = self.coded_
        label = columns.pop("label")
        if isinstance(label, list) and self.kind != "string":
            label = _cells(label)
        table = pd.DataFrame({"label": label, "n_labels": rows.count, **columns}, index=items)
        if len(items) < len(labels.items):
            notify(f"No usable answer was given on {listing(labels.items.difference(items))}.")
            table = table.reindex(labels.items.rename("item"))
            table["n_labels"] = table["n_labels"].fillna(0).astype(int)
        if labels.item_fields is not None:
            table = table.join(labels.item_fields, rsuffix="_field")
        self.items_, self.labels_, self.agreement_ = table, table["label"], table["agreement"]
        n_labels = np.bincount(rows.worker, minlength=rows.n_workers)
        learnt = np.where(n_labels > 0, reliability, np.nan)
        self.workers_ = pd.DataFrame(
            {"n_labels": n_labels, "reliability": learnt}, labels.workers.rename("worker")
        )

    def _publish_parts(self, items: pd.Index, solver: Solver) -> None:
        self.medians_: dict[Any, Median] = {}
        self.words_: pd.DataFrame | None = None
        if isinstance(solver, Texts):
            words = solver.words.to_pandas()
            self.words_ = words.assign(item=items[words["item"]])
        elif isinstance(solver, Structures):
            self.medians_ = dict(zip(items[list(solver.medians)], solver.medians.values(), strict=True))
        if self.kind == "string":
            parts = [
                (item, position, *part)
                for item, median in self.medians_.items()
                for position, part in enumerate(zip(median.parts or (), median.agreement, strict=True))
            ]
            self.words_ = pd.DataFrame(parts, columns=["item", "position", "word", "agreement"])


def _cells(objects: Any) -> np.ndarray:
    """One object a cell, which NumPy would otherwise merge into a block."""
    return np.fromiter(objects, object, len(objects))
