"""What models and comparisons show in a notebook. It is quick: nothing is fitted or drawn."""

from typing import TYPE_CHECKING, Any

from ibcc.project.fitted import Fitted
from ibcc.report.blocks import Column, Findings, Heading, Note, Table, Warnings, fragment, name_of
from ibcc.report.findings import choices, question_findings, size_phrase
from ibcc.report.sections.methods import metrics_table
from ibcc.text import count

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison

_LARGEST_MATRIX = 12


def model_html(model: Any) -> str:
    """A fitted IBCC model's findings, choices and pooled confusion matrix."""
    fitted = Fitted(model)
    steps = count(model.n_iter_, "sweep" if fitted.method == "gibbs" else "iteration")
    blocks = [
        Heading(
            f"IBCC ({fitted.method}): {'converged' if model.converged_ else 'not converged'} after {steps}"
        ),
        Findings([*question_findings(fitted), *choices(fitted)]),
        Warnings(fitted.notices),
    ]
    pooled = model.pooled_confusion_
    if max(pooled.shape) <= _LARGEST_MATRIX:
        columns = [Column("True class"), *(Column(f"says {name_of(answer)}", "share") for answer in pooled)]
        rows = [[name_of(name), *(f"{value:.1%}" for value in row)] for name, row in pooled.iterrows()]
        blocks += [
            Heading("The crowd's confusion matrix"),
            Table("The crowd's confusion matrix", columns, rows),
        ]
    return fragment([*blocks, Note("See labels_, proba_, confusion_ and explain(item).")])


def comparison_html(comparison: "Comparison") -> str:
    """The verdict and the table of metrics."""
    return fragment(
        [
            Heading(f"Methods compared: {size_phrase(comparison.problem.labels)}"),
            Findings([comparison.verdict]),
            Warnings(comparison.notices),
            metrics_table(comparison),
            Note("A plain name saw no gold; +gold is cross-validated. See metrics, by_class and plot_roc()."),
        ]
    )
