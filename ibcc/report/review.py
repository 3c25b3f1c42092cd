"""The items that an expert should look at first."""

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import collect_notices
from ibcc.models.base import Aggregator, best_class
from ibcc.models.voting import vote_shares
from ibcc.project.fitted import Fitted
from ibcc.project.questions import SETTLED

UNCERTAIN, OVERRULED, DISPUTED = "uncertain", "overrules the vote", "disputed gold"
# Gold is disputed when the labels alone give another class at least this probability.
DISPUTE = 0.9


def items_to_review(fitted: Fitted | Aggregator) -> pd.DataFrame:
    """Rows of `item, reason, label, probability, rival`, by reason, the most striking first.

    - "uncertain": no class reaches 95%. `rival` is the runner-up.
    - "overrules the vote": `rival` got more votes than the likeliest class.
    - "disputed gold": the crowd gives `label` 90% or more, and the gold says `rival`.

    It takes a fitted model. `label` is always the likeliest class, whatever cut was set.
    """
    fitted = fitted if isinstance(fitted, Fitted) else Fitted(fitted)
    problem, proba = fitted.model.problem_, fitted.model.proba_.to_numpy()
    votes, every = vote_shares(problem), np.arange(len(proba))
    best = best_class(proba)
    top, is_open = proba[every, best], problem.gold < 0

    def rows(
        reason: str, items: np.ndarray, label: np.ndarray, chance: np.ndarray, rival: np.ndarray
    ) -> pd.DataFrame:
        order = np.argsort(chance if reason == UNCERTAIN else -chance, kind="stable")
        columns = {
            "item": problem.labels.items[items[order]],
            "reason": pd.Categorical([reason], [UNCERTAIN, OVERRULED, DISPUTED]).repeat(len(order)),
            "label": problem.classes[label[order]],
            "probability": chance[order],
            "rival": problem.classes[rival[order]],
        }
        return pd.DataFrame(columns)

    unsure = np.flatnonzero(is_open & (top < SETTLED))
    others = proba[unsure]
    others[np.arange(len(unsure)), best[unsure]] = -1
    outvoted = np.flatnonzero(is_open & (votes[every, best] < votes.max(axis=1) - 1e-9))
    known, crowd = _crowd_on_gold(fitted, votes)
    doubted = (best_class(crowd) != problem.gold[known]) & (crowd.max(axis=1) >= DISPUTE)
    known, crowd = known[doubted], crowd[doubted]
    parts = [
        rows(UNCERTAIN, unsure, best[unsure], top[unsure], best_class(others)),
        rows(OVERRULED, outvoted, best[outvoted], top[outvoted], best_class(votes[outvoted])),
        rows(DISPUTED, known, best_class(crowd), crowd.max(axis=1), problem.gold[known]),
    ]
    return pd.concat(parts, ignore_index=True)


def rows_of(labels: Labels, item: object) -> np.ndarray:
    """The positions of one item's labels."""
    code, (start, order) = labels.items.get_loc(item), labels.by_item
    return order[start[code] : start[code + 1]]


def _crowd_on_gold(fitted: Fitted, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gold items, and their probabilities when they are not held at their class."""
    problem, comparison = fitted.model.problem_, fitted.comparison
    if comparison is not None and fitted.held_out_row and fitted.model.gives_probabilities:
        return match(comparison.items, problem.labels.items), comparison.scores[fitted.held_out_row]
    known = np.flatnonzero(problem.gold >= 0)
    if not len(known) or not hasattr(fitted.model, "predict_proba"):
        return known, votes[known]
    with collect_notices(quiet=True):
        return known, fitted.model.predict_proba(
            problem.labels.take(problem.gold[problem.labels.item] >= 0)
        ).to_numpy()
