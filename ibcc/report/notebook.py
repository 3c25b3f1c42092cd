"""What models and comparisons show in a notebook. It is quick: nothing is fitted or drawn."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ibcc.report.blocks import (
    LARGEST_MATRIX,
    Column,
    Findings,
    Grid,
    Heading,
    Note,
    Warnings,
    fragment,
    name_of,
)
from ibcc.report.sections.methods import metrics_table
from ibcc.text import count

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison


def model_html(model: Any) -> str:
    """A fitted IBCC model's size, choices and classes, with its pooled confusion matrix if that is small."""
    steps = count(model.n_iter_, "sweep" if model.method == "gibbs" else "iteration")
    labels, pooled = model.problem_.labels, model.pooled_confusion_
    table = pooled.set_axis(range(pooled.shape[1]), axis=1).assign(
        name=pooled.index, n_items=np.bincount(pooled.index.get_indexer(model.labels_), minlength=len(pooled))
    )
    columns: dict[Any, Column] = {"name": Column("Class"), "n_items": Column("Items", "count")}
    if max(pooled.shape) <= LARGEST_MATRIX:
        columns |= {
            at: Column(f"The crowd says {name_of(answer)}", "share") for at, answer in enumerate(pooled)
        }
    return fragment(
        [
            Heading(
                f"IBCC ({model.method}): {'converged' if model.converged_ else 'not converged'} after {steps}"
            ),
            Findings([repr(labels).strip("<>"), *model.choices_.values()]),
            Warnings([*labels.notices, *model.notices_]),
            Grid.of("Classes", table, columns),
            Note("See labels_, proba_, confusion_ and explain(item)."),
        ]
    )


def comparison_html(comparison: "Comparison") -> str:
    """The verdict and the table of metrics."""
    gold = count(
        len(comparison.truth), "simulated gold item" if comparison.problem.labels.simulated else "gold item"
    )
    return fragment(
        [
            Heading(f"Methods compared on {gold}"),
            Findings([comparison.verdict]),
            Warnings(comparison.notices),
            metrics_table(comparison),
            Note("A plain name saw no gold; +gold is cross-validated. See metrics, by_class and plot_roc()."),
        ]
    )
