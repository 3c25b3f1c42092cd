"""The crowd as a whole: its pooled matrix, its commonest mistakes, its communities and its diversity."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.crowd.view import CrowdView
from ibcc.metrics.checks import likely_positive
from ibcc.models.voting import answer_scale
from ibcc.report.blocks import Column, Columns, Facts, Heading, Note, Picture, Section, Table, name_of
from ibcc.report.plots.crowd import plot_prototypes
from ibcc.report.plots.diversity import plot_diversity_rank_score, plot_rank_score
from ibcc.report.plots.model import plot_confusion, pooled_matrix
from ibcc.text import count

if TYPE_CHECKING:
    from ibcc.crowd.communities import Communities

MOST_MISTAKES = 10
_CURVES, _PAIRED, _LEAST_LABELS = 6, 30, 10


def crowd_section(view: CrowdView, communities: "Communities") -> Section:
    caption = "Each row is a true class, and shows how the answers on its items were spread."
    matrix = pooled_matrix(view)
    on_class = np.bincount(view.labels.item) @ view.proba
    wrong = (1 - view.agreement) * (view.problem.answer_class >= 0)
    rates = pd.DataFrame(matrix * wrong, view.classes, view.labels.answers)
    blocks: list[Any] = [
        Columns(
            [
                [Picture.of(caption, plot_confusion, view.model)],
                commonest_mistakes(rates, rates.mul(on_class, axis=0), "True class", "Answer"),
            ]
        ),
        *_communities(communities),
        *_diversity(view),
    ]
    return Section("crowd", "The crowd", blocks)


def commonest_mistakes(rates: pd.DataFrame, labels: pd.DataFrame, truth: str, answer: str) -> list[Any]:
    """The largest entries of `labels`, a matrix of mistakes, with their share of the row's labels."""
    order = np.argsort(-labels.to_numpy(), axis=None, kind="stable")[:MOST_MISTAKES]
    row, column = np.unravel_index(order[labels.to_numpy().ravel()[order] >= 0.5], labels.shape)
    frame = pd.DataFrame(
        {
            "truth": rates.index[row],
            "answer": rates.columns[column],
            "labels": labels.to_numpy()[row, column],
            "share": rates.to_numpy()[row, column],
        }
    )
    columns = {
        "truth": Column(truth),
        "answer": Column(answer),
        "labels": Column("Labels", "count"),
        "share": Column("Share of the row", "share"),
    }
    return [Heading("Most confused"), Table.of("Most confused", frame, columns)] if len(frame) else []


def _communities(communities: "Communities") -> list[Any]:
    if len(communities) < 2:
        alike = f"The workers with {communities.min_labels} labels or more form one community: no kinds stand apart."
        return [Note(alike)] if len(communities) else []
    described = {
        f"Community {row.Index}": f"{count(row.workers, 'worker')}, {count(row.labels, 'label')}: {row.description}"
        for row in communities.summary().itertuples()
    }
    left = int(communities.community.isna().sum())
    caption = "The typical matrix of each community." + (
        f" Left ungrouped: {count(left, 'worker')} with fewer than {communities.min_labels} labels."
        if left
        else ""
    )
    return [
        Heading("Communities of workers who answer alike"),
        Facts(described),
        Picture.of(caption, plot_prototypes, communities),
    ]


def _diversity(view: CrowdView) -> list[Any]:
    busiest = np.argsort(-view.n_labels, kind="stable")[:_PAIRED]
    busiest = busiest[view.n_labels[busiest] >= _LEAST_LABELS]
    if len(busiest) < 3 or len(view.classes) < 2:
        return []
    code = likely_positive(view.classes, view.shares) if len(view.classes) == 2 else int(view.shares.argmax())
    scale, (start, order) = answer_scale(view.problem)[:, code], view.labels.by_worker
    # A rank-score function ignores which item got which score, so 1,000 quantiles stand for a worker's scores.
    quantiles = np.linspace(0.0005, 0.9995, 1000)
    scores = pd.DataFrame(
        {
            view.labels.workers[worker]: np.quantile(
                scale[view.labels.answer[order[start[worker] : start[worker + 1]]]],
                quantiles,
                method="nearest",
            )
            for worker in busiest
        }
    )
    curves = (
        f"The scores that the busiest workers give {name_of(view.classes[code])!r}, from the highest down, "
        "each spread over 1,000 ranks. Curves that lie apart mean that workers use the answers differently."
    )
    pairs = (
        f"That gap for each pair of the {len(busiest)} busiest workers. Fusion gains most from diverse pairs."
    )
    pictures = [
        [Picture.of(curves, plot_rank_score, scores.iloc[:, :_CURVES], normalise=None)],
        [Picture.of(pairs, plot_diversity_rank_score, scores, normalise=None)],
    ]
    return [Heading("Diversity"), Columns(pictures)]
