"""The sections of a question with one answer an item: its classes, its crowd, its doubts and its convergence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.communities import Communities
from ibcc.crowd.view import CrowdView
from ibcc.metrics.checks import likely_positive
from ibcc.models.estimator import IBCC
from ibcc.models.voting import answer_scale
from ibcc.project.fitted import Fitted
from ibcc.project.questions import SETTLED
from ibcc.report.blocks import (
    Case,
    Column,
    Columns,
    Facts,
    Findings,
    Heading,
    Note,
    Picture,
    Section,
    Table,
    name_of,
)
from ibcc.report.findings import MODELS, choices, top_probability
from ibcc.report.plots.crowd import plot_prototypes
from ibcc.report.plots.diversity import plot_diversity_rank_score, plot_rank_score
from ibcc.report.plots.model import plot_bound, plot_certainty, plot_confusion, plot_traces
from ibcc.report.review import DISPUTED, OVERRULED, UNCERTAIN, items_to_review, rows_of
from ibcc.report.surveys import ticked_by
from ibcc.text import count, percent, shorten

MOST_MISTAKES, MOST_CASES, MOST_LABELS, MOST_FIELDS, MOST_PARAMETERS = 10, 10, 40, 8, 8
_CURVES, _PAIRED, _LEAST_LABELS = 6, 30, 10
_HEADINGS = {
    UNCERTAIN: "Least certain",
    OVERRULED: "Where the model overrules the vote",
    DISPUTED: "Gold that the crowd disputes",
}
_SUMMARIES = {
    UNCERTAIN: "{label} at {chance}, then {rival}",
    OVERRULED: "{label} at {chance}, though most votes went to {rival}",
    DISPUTED: "the gold says {rival}, but the crowd says {label} at {chance}",
}


def overview(fitted: Fitted) -> tuple[dict[str, str], Columns]:
    """Headline figures, and the classes beside how sure the model is."""
    figures, certainty = {}, []
    is_open = fitted.model.problem_.gold < 0
    if fitted.method in MODELS and is_open.any() and len(fitted.model.classes_) > 1:
        figures["settled"] = percent(float(np.mean(top_probability(fitted)[is_open] >= SETTLED)))
        caption = f"Items without gold. Those at {SETTLED:.0%} or more, in blue, count as settled."
        certainty = [Picture.of(caption, plot_certainty, fitted.model)]
    if fitted.comparison is not None and fitted.held_out_row and fitted.cut is None:
        figures["right on held-out gold"] = percent(
            fitted.comparison.metrics.loc[fitted.held_out_row, "accuracy"]
        )
    return figures, Columns([[class_table(fitted)], certainty])


def class_table(fitted: Fitted) -> Table:
    """How many items each class got, and how many of those are gold, or still unsettled."""
    problem = fitted.model.problem_
    decided, n_classes = problem.classes.get_indexer(fitted.decisions), len(problem.classes)
    frame = pd.DataFrame({"class": problem.classes, "n_items": np.bincount(decided, minlength=n_classes)})
    frame["share"] = frame["n_items"] / len(decided)
    if problem.has_gold:
        frame["gold"] = np.bincount(problem.gold[problem.gold >= 0], minlength=n_classes)
    if fitted.method in MODELS:
        frame["unsettled"] = np.bincount(decided[top_probability(fitted) < SETTLED], minlength=n_classes)
    columns = {
        "class": Column("Class"),
        "n_items": Column("Items", "count"),
        "share": Column("Share", "share"),
        "gold": Column("Gold", "count"),
        "unsettled": Column("Unsettled", "count"),
    }
    return Table.of("Classes", frame, columns)


def crowd_section(view: CrowdView, communities: Communities) -> Section:
    caption = "Each row is a true class, and shows how the answers on its items were spread."
    wrong = (1 - view.agreement) * (view.problem.answer_class >= 0)
    rates, counts = (
        pd.DataFrame(each * wrong, view.classes, view.labels.answers)
        for each in (view.pooled, view.pooled_counts)
    )
    mistakes = commonest_mistakes(rates, counts, "True class", "Answer")
    matrix = Columns([[Picture.of(caption, plot_confusion, view.model)], mistakes])
    return Section("crowd", "The crowd", [matrix, *_communities(communities), *_diversity(view)])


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


def _communities(communities: Communities) -> list[Any]:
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


def review_section(questions: Sequence[Fitted], suffix: str | None) -> Section | None:
    """The most striking items of one question, or of all a task's options together."""
    found = pd.concat([items_to_review(fitted).assign(question=at) for at, fitted in enumerate(questions)])
    blocks: list[Any] = []
    for reason, heading in _HEADINGS.items():
        rows = found[found["reason"] == reason]
        if len(rows):
            first = (rows.nsmallest if reason == UNCERTAIN else rows.nlargest)(MOST_CASES, "probability")
            shown = f"{len(first)} of {len(rows):,}" if len(rows) > len(first) else str(len(rows))
            blocks.append(Heading(f"{heading} ({shown})"))
            blocks += [_case(questions[row.question], row, questions) for row in first.itertuples()]
    if not blocks:
        return None
    rest = f" The full list is in review.{suffix}." if suffix else ""
    return Section("review", "Items to review", [Note("Open an item to see who said what." + rest), *blocks])


def _case(fitted: Fitted, row: Any, questions: Sequence[Fitted]) -> Case:
    labels = fitted.labels
    rows, has_options = rows_of(labels, row.item), len(questions) > 1
    chance = percent(row.probability, 0) if fitted.method in MODELS else f"a score of {row.probability:.2f}"
    words = _SUMMARIES[row.reason].format(
        label=repr(shorten(row.label)), rival=repr(shorten(row.rival)), chance=chance
    )
    summary = f"{shorten(labels.option)}: " * has_options + f"{words}; {count(len(rows), 'label')}"
    blocks: list[Any] = []
    if labels.item_fields is not None:
        fields = labels.item_fields.reindex([row.item]).iloc[0].dropna().head(MOST_FIELDS)
        blocks.append(Facts({name_of(name): shorten(value, 300) for name, value in fields.items()}))
    columns = {"worker": Column("Worker"), "label": Column("Said"), "favours": Column("Which points to")}
    if isinstance(fitted.model, IBCC):
        said = fitted.model.explain(row.item)
        sides = (repr(shorten(said.attrs[side])) for side in ("class", "against"))
        blocks.append(
            Note(
                "A weight is the log-odds that a label adds for {} against {}, before the class shares and any "
                "calibration. Each 0.7 doubles the odds.".format(*sides)
            )
        )
        said = said.loc[said["weight"].abs().nlargest(MOST_LABELS).index.sort_values()]
        said, columns["weight"] = (
            said.assign(weight=said["weight"].map("{:+.2f}".format)),
            Column("Weight", "number"),
        )
    else:
        first = rows[:MOST_LABELS]
        said = pd.DataFrame(
            {"worker": labels.workers[labels.worker[first]], "label": labels.answers[labels.answer[first]]}
        )
    if has_options:
        ticked = ticked_by(questions, row.item)
        said["ticked"] = [", ".join(ticked.get(worker, ["nothing"])) for worker in said["worker"]]
        columns["ticked"] = Column("All that they ticked")
    blocks.append(Table.of("Labels", said, columns))
    if len(rows) > len(said):
        blocks.append(Note(f"{count(len(rows) - len(said), 'more label')} not shown."))
    return Case(name_of(row.item), summary, blocks)


def convergence_section(fitted: Fitted) -> Section | None:
    if not isinstance(model := fitted.model, IBCC):
        return None
    if fitted.method == "gibbs":
        return Section("convergence", "Convergence", _mixing(model))
    state = "converged after" if model.converged_ else "had not converged when it stopped after"
    pictures, chosen = [], choices(fitted)
    if len(model.bound_history_) > 1:
        part = "" if len(model.bound_history_) == model.n_iter_ else " It shows one of the fit's stages."
        pictures = [Picture.of(f"The curve levels off as the fit converges.{part}", plot_bound, model)]
    explained = [Heading(f"What {fitted.method} chose, and why"), Findings(chosen)] if chosen else []
    note = Note(f"The fit {state} {count(model.n_iter_, 'iteration')}.")
    return Section("convergence", "Convergence", [note, Columns([pictures, explained])])


def _mixing(model: Any) -> list[Any]:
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
    worst = Table.of(
        "Parameters that mixed worst", figures.nlargest(MOST_PARAMETERS, "r_hat").reset_index(), columns
    )
    traces = Picture.of("Chains that have mixed overlap in one level band.", plot_traces, model)
    return [note, Columns([[traces], [worst]])]
