"""The sections of a question with one answer an item: its classes, its crowd, its doubts and its convergence."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.communities import Communities, find_communities
from ibcc.crowd.view import CrowdView
from ibcc.data.positive import likely_positive
from ibcc.kinds.base import SETTLED
from ibcc.kinds.choice import MODELS, Choice
from ibcc.models.estimator import IBCC
from ibcc.models.voting import answer_scale
from ibcc.report.blocks import (
    Block,
    Column,
    Columns,
    Facts,
    Findings,
    Grid,
    Heading,
    Matrix,
    More,
    Note,
    Picture,
    Run,
    Section,
)
from ibcc.report.plots.diversity import plot_diversity_rank_score, plot_rank_score
from ibcc.report.plots.model import confusion_figure, plot_bound, plot_certainty, plot_confusion, plot_traces
from ibcc.report.sections import methods
from ibcc.report.sections.review import review_section
from ibcc.report.sections.workers import matrices_section
from ibcc.text import count, quoted

# A matrix with more rows or columns than this is a picture.
LARGEST_TABLE = 20
MOST_MISTAKES, MOST_PARAMETERS, MOST_PAIRS = 10, 8, 20
# Diversity is shown for the busiest workers that have enough labels: curves for a few, and pairs for more.
_CURVES, _PAIRED, _LEAST_LABELS = 6, 30, 10


def sections(result: Choice, run: Run) -> list[Section | None]:
    view, comparison = CrowdView(result.model), result.comparison
    communities = find_communities(result.model, seed=result.settings.seed)
    featured = None if run.compared else result.held_out_row
    return [
        _classes_section(result),
        None if comparison is None else methods.methods_section(comparison, run, featured),
        matrices_section(result, view, communities, run),
        _crowd_section(view, communities, run) if len(view.classes) > 1 else None,
        _agreement_section(result, run),
        review_section([result], run),
        _convergence_section(result),
    ]


def figures(result: Choice) -> dict[str, Callable[[], Any]]:
    curves = {} if result.comparison is None else methods.figures(result.comparison)
    return {"confusion.png": partial(confusion_figure, result.model), **curves}


def _classes_section(result: Choice) -> Section:
    """How many items each class got, how many of those are gold or unsettled, and how sure the model is."""
    classes, is_real, certainty = result.proba.columns, ~result.is_training, None
    counted = {"n_items": is_real}
    if (is_gold := result.is_gold & is_real).any():
        counted["gold"] = is_gold
    if result.method in MODELS:
        counted["unsettled"] = is_real & ~result.is_gold & (result.chance < SETTLED)
        if not result.is_gold.all() and len(classes) > 1:
            caption = f"Items without gold. Those at {SETTLED:.0%} or more, in blue, count as settled."
            certainty = Picture.of(caption, plot_certainty, result.model)
    sizes = {name: np.bincount(result.chosen[own], minlength=len(classes)) for name, own in counted.items()}
    columns = {
        "name": Column("Class"),
        "n_items": Column("Labelled", "count"),
        "gold": Column("Gold", "count"),
        "unsettled": Column("Unsettled", "count"),
    }
    table = Grid.of("Classes", pd.DataFrame(sizes).assign(name=classes), columns)
    note = None if is_real.all() else Note("Training subjects are left out.")
    return Section("classes", "Classes", [Columns([[table, note], [certainty]])])


def _crowd_section(view: CrowdView, communities: Communities, run: Run) -> Section:
    caption = "Each row is a true class, and shows how the answers on its items were spread."
    wrong = (1 - view.agreement) * (view.problem.answer_class >= 0)
    rates, counts = (
        pd.DataFrame(each * wrong, view.classes, view.labels.answers)
        for each in (view.pooled, view.pooled_counts)
    )
    note = f"These are sums over the workers in {run.file('confusion')}."
    mistakes = commonest_mistakes(rates, counts, "True class", "Answer", note)
    blocks: list[Block]
    if max(rates.shape) > LARGEST_TABLE:
        blocks = [Picture.of(caption, plot_confusion, view.model), *mistakes]
    else:
        matrix = Matrix(pd.DataFrame(view.pooled, rates.index, rates.columns))
        blocks = [Columns([[Heading("Confusion matrix"), matrix, Note(caption)], mistakes])]
    return Section("crowd", "The crowd", [*blocks, *_communities(communities), _diversity(view)])


def commonest_mistakes(
    rates: pd.DataFrame, labels: pd.DataFrame, truth: str, answer: str, note: str
) -> list[Block]:
    """The largest entries of `labels`, a matrix of mistakes, with their `rates`. The rest are the table's words."""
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
    return (
        [Heading("Most confused"), Grid.of("Most confused", frame, columns), Note(note)] if len(frame) else []
    )


def _communities(communities: Communities) -> list[Block]:
    if len(communities) < 2:
        alike = f"The workers with {communities.min_labels} labels or more form one community: no kinds stand apart."
        return [Note(alike)] if len(communities) else []
    described = {}
    matrices: list[list[Block]] = []
    for row, shares in zip(communities.summary().itertuples(), communities.matrices, strict=True):
        name = f"Community {row.Index}"
        described[name] = f"{count(row.workers, 'worker')}, {count(row.labels, 'label')}: {row.description}"
        matrices.append(
            [Heading(name), Matrix(pd.DataFrame(shares, communities.classes, communities.answers))]
        )
    if left := int(communities.community.isna().sum()):
        described["In none"] = f"{count(left, 'worker')} with fewer than {communities.min_labels} labels"
    can_be_read = max(communities.matrices.shape[1:]) <= LARGEST_TABLE
    typical = More("The typical matrix of each", [Columns(matrices)]) if can_be_read else None
    return [Heading("Communities of workers who answer alike"), Facts(described), typical]


def _diversity(view: CrowdView) -> More | None:
    busiest = np.argsort(-view.n_labels, kind="stable")[:_PAIRED]
    busiest = busiest[view.n_labels[busiest] >= _LEAST_LABELS]
    if len(busiest) < 3:
        return None
    code = likely_positive(view.classes, view.shares) if len(view.classes) == 2 else int(view.shares.argmax())
    scores = _score_quantiles(view, busiest, code)
    curves = (
        f"The scores that the busiest workers give {quoted(view.classes[code])}, from the highest down, "
        "each spread over 1,000 ranks. Curves that lie apart mean that workers use the answers differently."
    )
    pairs = (
        f"That gap for each pair of the {len(busiest)} busiest workers. Fusion gains most from diverse pairs."
    )
    pictures = [
        [Picture.of(curves, plot_rank_score, scores.iloc[:, :_CURVES], normalise=None)],
        [Picture.of(pairs, plot_diversity_rank_score, scores, normalise=None)],
    ]
    return More("Diversity of the busiest workers", [Columns(pictures)])


def _score_quantiles(view: CrowdView, workers: np.ndarray, code: int) -> pd.DataFrame:
    """1,000 quantiles of each worker's scores for a class: a rank-score function ignores which item got which."""
    labels, quantiles = view.labels, np.linspace(0.0005, 0.9995, 1000)
    scale, (start, order) = answer_scale(view.problem)[:, code], labels.by_worker
    columns = {}
    for worker in workers:
        scores = scale[labels.answer[order[start[worker] : start[worker + 1]]]]
        columns[labels.workers[worker]] = np.quantile(scores, quantiles, method="nearest")
    return pd.DataFrame(columns)


def _agreement_section(result: Choice, run: Run) -> Section | None:
    if result.agreement is None or result.agreement.table["value"].isna().all():
        return None
    table, pairs = result.agreement.table.dropna(subset="value"), result.agreement.pairs
    interval = {"low": Column("95% interval, from", "number"), "high": Column("to", "number")}
    sizes = {"n_items": Column("Shared items", "count")}
    by_group = {"group": Column("Group"), "measure": Column("Measure"), "value": Column("Value", "number")}
    by_pair = {"worker": Column("Worker"), "other": Column("And"), "kappa": Column("Cohen's kappa", "number")}
    if table["group"].nunique() == 1:
        table = table.drop(columns="group")
    note = Note("How far the workers agree with each other: 1 is always, and 0 is as often as by chance.")
    busiest = [
        Grid.of(
            "Pairs",
            pairs.sort_values("n_items", ascending=False).head(MOST_PAIRS),
            by_pair | interval | sizes | {"same": Column("Same answer", "share")},
        ),
        Note(f"More are in {run.file('agreement_pairs')}.") if len(pairs) > MOST_PAIRS else None,
    ]
    blocks: list[Block] = [
        note,
        Grid.of("Agreement", table, by_group | interval | sizes | {"n_workers": Column("Workers", "count")}),
        More("The pairs who share the most items", busiest) if len(pairs) else None,
    ]
    return Section("agreement", "Agreement", blocks, files={"agreement_pairs": pairs} if len(pairs) else {})


def _convergence_section(result: Choice) -> Section | None:
    if not isinstance(model := result.model, IBCC):
        return None
    if result.method == "gibbs":
        return Section("convergence", "Convergence", _mixing(model))
    state = "converged after" if model.converged_ else "had not converged when it stopped after"
    bound, chosen = None, result.choices()
    if len(model.bound_history_) > 1:
        bound = Picture.of("The curve levels off as the fit converges.", plot_bound, model)
    explained: list[Block] = (
        [Heading(f"What {result.method} chose, and why"), Findings(chosen)] if chosen else []
    )
    note = Note(f"The fit {state} {count(model.n_iter_, 'iteration')}.")
    return Section("convergence", "Convergence", [note, Columns([[bound], explained])])


def _mixing(model: IBCC) -> list[Block]:
    figures, quality = model.diagnostics_, "well" if model.converged_ else "poorly"
    note = Note(
        f"The {count(model.chains, 'chain')} of {model.draws:,} draws mixed {quality}: "
        f"the worst R-hat is {figures['r_hat'].max():.3f}, where 1 is ideal, and the least effective sample "
        f"size (ESS) is {figures['ess'].min():,.0f}."
    )
    columns = {
        "parameter": Column("Parameter"),
        "r_hat": Column("R-hat", "number"),
        "ess": Column("ESS", "count"),
    }
    worst = Grid.of(
        "Parameters that mixed worst", figures.nlargest(MOST_PARAMETERS, "r_hat").reset_index(), columns
    )
    traces = Picture.of("Chains that have mixed overlap in one level band.", plot_traces, model)
    return [note, Columns([[traces], [worst]])]
