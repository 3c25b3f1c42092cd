"""The findings in plain sentences, for the terminal, the page and notebooks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.errors import listing
from ibcc.project.fitted import Fitted, Update
from ibcc.project.questions import SETTLED, YES
from ibcc.text import count, percent, shorten

# The methods whose results are probabilities of the true class, and not shares or scores.
MODELS = ("auto", "vb", "gibbs", "dynamic", "dawid-skene", "dempster-shafer")
BEATS, LOSES, LEVEL, UNJUDGED = (
    "beats voting",
    "loses to voting",
    "is within noise of voting",
    "too little gold",
)


def rows_sentence(labels: Labels, update: Update | None = None, n_labels: int | None = None) -> str:
    """Rows read = rows used + rows left out, by reason. After an update, it counts the new rows."""
    used, left_out = update or (n_labels or len(labels), labels.left_out)
    read = count(used + sum(left_out.values()), "simulated row" if labels.simulated else "row")
    reasons = "".join(f" + {rows:,} left out ({reason})" for reason, rows in left_out.items())
    earlier = "" if update is None else f" The model already held {count(len(labels) - used, 'label')}."
    return f"{read} read = {used:,} used{reasons or ' + 0 left out'}.{earlier}"


def size_phrase(labels: Labels) -> str:
    kind = "simulated label" if labels.simulated else "label"
    return f"{count(len(labels), kind)} by {count(len(labels.workers), 'worker')} on {count(len(labels.items), 'item')}"


def tally(decisions: pd.Series, most: int = 6) -> str:
    """Such as "2,900 as 'bogus', 1,100 as 'supernova'"."""
    sizes = decisions.value_counts()
    sizes = sizes[sizes > 0]
    named = ", ".join(f"{size:,} as {shorten(name)!r}" for name, size in sizes.head(most).items())
    rest = sizes.iloc[most:]
    return named + (
        f" and {rest.sum():,} in {count(len(rest), 'other class', 'other classes')}" if len(rest) else ""
    )


def top_probability(fitted: Fitted) -> np.ndarray:
    """Each item's probability of its likeliest class."""
    return fitted.model.proba_.to_numpy().max(axis=1)


def settled_sentence(fitted: Fitted) -> str:
    """How many of the items without gold need no more labels."""
    top = top_probability(fitted)[fitted.model.problem_.gold < 0]
    if fitted.method not in MODELS:
        kind = "vote shares" if fitted.method == "vote" else "scores"
        return f"The results of {fitted.method} are {kind}, which do not say how many items are settled."
    if len(fitted.model.classes_) == 1:
        return "Only one class occurs, so there was nothing to decide and nothing to judge the workers by."
    if not len(top):
        return "Every item has gold, and is held at its known class."
    items = count(len(top), "item") + (" without gold" if fitted.model.problem_.has_gold else "")
    settled = np.count_nonzero(top >= SETTLED)
    caveat = (
        ""
        if fitted.method in ("auto", "dynamic")
        else f" {fitted.method} tends to be overconfident; auto is calibrated."
    )
    return (
        f"{settled:,} of {items} ({percent(settled / len(top))}) are settled, with a probability of "
        f"{SETTLED:.0%} or more; {len(top) - settled:,} would gain from more labels or an expert.{caveat}"
    )


def lone_sentence(labels: Labels) -> str | None:
    """A caution where many items rest on one worker."""
    share = np.mean(np.diff(labels.by_item[0]) == 1)
    if share < 0.2:
        return None
    return (
        f"{percent(share, 0)} of the items have only one label, so their results rest on one worker's word."
    )


def outcome(fitted: Fitted) -> str:
    """How the model's AUC on held-out gold compares with that of voting."""
    from ibcc.evaluation.comparison import LEAST_GOLD

    comparison = fitted.comparison
    if comparison is None or len(comparison.truth) - np.bincount(comparison.truth).max() < LEAST_GOLD:
        return UNJUDGED
    row = comparison.metrics.loc[fitted.held_out_row]
    return BEATS if row["auc_vs_vote_low"] > 0 else LOSES if row["auc_vs_vote_high"] < 0 else LEVEL


def voting_sentence(fitted: Fitted) -> str | None:
    """Whether the model beat voting on gold that it had not seen, and how surely."""
    comparison = fitted.comparison
    if not fitted.model.problem_.has_gold:
        return "There is no gold, so the accuracy of these results has not been measured."
    if comparison is None or fitted.held_out_row is None or fitted.method == "vote":
        return None
    gold = count(len(comparison.truth), "gold item")
    if (result := outcome(fitted)) == UNJUDGED:
        return f"Too few of the {gold} lie outside the largest class to say whether the model beats voting."
    row = comparison.metrics.loc[fitted.held_out_row]
    scope = (
        "mean AUC over the classes"
        if comparison.positive is None
        else f"AUC for {shorten(comparison.positive)!r}"
    )
    labelled = "It labels" if fitted.cut is None else "Without the cut it labels"
    votes = comparison.metrics["accuracy"].filter(["vote", "vote+gold"])
    return (
        f"{'Cross-validated on' if row['cross_validated'] else 'On'} {gold}, the model "
        f"{result}{'' if result == LEVEL else ' by more than noise'} at ranking them: "
        f"its {scope} is {row['auc']:.3f} against "
        f"{row['auc'] - row['auc_vs_vote']:.3f}, a difference of {row['auc_vs_vote']:+z.3f} (95% interval "
        f"{row['auc_vs_vote_low']:+z.3f} to {row['auc_vs_vote_high']:+z.3f}). {labelled} {percent(row['accuracy'])} "
        f"of them correctly{f', and voting {percent(votes.iloc[0])}' if len(votes) else ''}."
    )


def question_findings(fitted: Fitted) -> list[str]:
    """What was read, what was found, and how far to trust it."""
    n_gold = np.count_nonzero(fitted.model.problem_.gold >= 0)
    gold = f" ({n_gold:,} with gold)" if n_gold else ""
    option = "" if fitted.labels.option is None else f" for {shorten(fitted.labels.option)!r}"
    sentences = [
        rows_sentence(fitted.labels, fitted.update),
        f"From {size_phrase(fitted.labels)}{gold}, the model ({fitted.method}) "
        f"labels {tally(fitted.decisions)}{option}.",
        None if fitted.cut is None else fitted.cut.summary,
        settled_sentence(fitted),
        lone_sentence(fitted.labels),
        voting_sentence(fitted),
    ]
    return [sentence for sentence in sentences if sentence]


def options_findings(options: Sequence[Fitted]) -> list[str]:
    """The same for the options of a survey or multiple-answer task."""
    first = options[0]
    applies = pd.DataFrame({each.labels.option: each.decisions == YES for each in options}).eq(True)
    found = applies.sum().sort_values(ascending=False, kind="stable")
    commonest = ", ".join(
        f"{shorten(option)!r} on {size:,}" for option, size in found[found > 0].head(5).items()
    )
    sentences = [
        rows_sentence(first.labels, first.update),
        f"From {size_phrase(first.labels)}, the model ({first.method}) fits {len(options):,} options, "
        f"each as yes or no, and finds {np.count_nonzero(found):,} of them"
        + (f". The commonest: {commonest}." if commonest else "."),
    ]
    if first.method in MODELS:
        doubtful = pd.DataFrame(
            {at: each.model.proba_.max(axis=1) < SETTLED for at, each in enumerate(options)}
        )
        settled = len(doubtful) - doubtful.eq(True).any(axis=1).sum()
        sentences.append(
            f"{settled:,} of {count(len(doubtful), 'item')} ({percent(settled / len(doubtful))}) are settled on "
            f"every option, with a probability of {SETTLED:.0%} or more."
        )
    if caution := lone_sentence(first.labels):
        sentences.append(caution)
    if not any(each.model.problem_.has_gold for each in options):
        sentences.append(str(voting_sentence(first)))
    elif first.method != "vote" and any(each.comparison for each in options):
        results = Counter(map(outcome, options))
        wording = {
            BEATS: f"{BEATS} by more than noise",
            LOSES: LOSES,
            LEVEL: LEVEL,
            UNJUDGED: "cannot be judged",
        }
        parts = [
            f"{words} on {count(results[key], 'option')}" for key, words in wording.items() if results[key]
        ]
        thin = ", for want of gold" * bool(results[UNJUDGED])
        sentences.append(f"By AUC on held-out gold, the model {', and '.join(parts)}{thin}.")
    return sentences


def cluster_findings(model: Any) -> list[str]:
    """What a fit on a Dask frame read and chose."""
    labels, size = model.problem_.labels, model.cluster_
    return [
        rows_sentence(labels, None, size["labels"]),
        f"The model ({model.method}) was fitted on {count(size['items'], 'item')} and "
        f"{count(len(labels.workers), 'worker')}, in {count(model.items_.npartitions, 'partition')}. "
        "A fit on a cluster has no report.",
        *model.choices_.values(),
    ]


def task_findings(task: Sequence[Fitted]) -> list[str]:
    """The findings of one question, or of a task's options."""
    return question_findings(task[0]) if len(task) == 1 else options_findings(task)


def prediction_findings(
    answers: Sequence[tuple[Labels, pd.Series, pd.DataFrame]],
    n_new_workers: int,
    new_options: Sequence[object],
) -> list[str]:
    """What a saved model made of new labels, from each question's labels, classes and probabilities."""
    labels, decisions, _ = answers[0]
    settled = np.logical_and.reduce(
        [proba.max(axis=1).reindex(labels.items) >= SETTLED for *_, proba in answers]
    )
    found = f"labels {tally(decisions)}" if len(answers) == 1 else f"judges {len(answers):,} options"
    sentences = [
        rows_sentence(labels),
        f"From {size_phrase(labels)}, the model {found}.",
        f"Settled, with a probability of {SETTLED:.0%} or more: {count(int(settled.sum()), 'item')}.",
        n_new_workers and f"New to the model, and judged by its prior: {count(n_new_workers, 'worker')}.",
        new_options and f"There is no model for {listing(new_options)}. Add one with `ibcc update`.",
    ]
    return [sentence for sentence in sentences if isinstance(sentence, str)]


def choices(fitted: Fitted) -> list[str]:
    """What the method chose by itself, and why."""
    return list(getattr(fitted.model, "choices_", {}).values())
