"""A seeded, simulated crowd that walks a decision tree whose true paths are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.simulate import as_types, assign_workers
from ibcc.errors import InputError, listing

Branches = Mapping[str, Mapping[str, str | None]]
GALAXIES: Branches = {
    "shape": {"smooth": "roundness", "features": "edge_on", "artifact": None},
    "roundness": {"round": None, "between": None, "cigar": None},
    "edge_on": {"yes": "bulge", "no": "bar"},
    "bar": {"bar": "bulge", "no bar": "bulge"},
    "bulge": {"no bulge": None, "small": None, "large": None},
}


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedTree:
    """Simulated classifications, and the paths that were planted in them.

    `frame` has a row for each classification: item, worker, and a column for each question, missing where it
    was not asked. `truth` has the same questions by item, missing where they do not apply.
    """

    frame: pd.DataFrame
    truth: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<SimulatedTree: {len(self.frame):,} simulated classifications of {len(self.truth):,} items; "
            f"questions {listing(self.truth.columns)}>"
        )


def simulate_tree(
    n_items: int = 1000,
    n_workers: int = 100,
    labels_per_item: int = 10,
    *,
    tree: Branches = GALAXIES,
    types: Mapping[str, Any] | Sequence[Any] | None = None,
    difficulty: float = 0.0,
    activity: float = 1.0,
    seed: int | None = 0,
) -> SimulatedTree:
    """Simulate a crowd on a decision tree. By default it is a small one about galaxies.

    `tree` gives each question's answers, and for each answer the next question or None. True answers are
    equally likely. Workers follow their own answers, and guess at a question that does not apply. They keep
    their type from one question to the next. The other settings are those of `simulate`.
    """
    if n_items < 1 or not 1 <= labels_per_item <= n_workers or not 0 <= difficulty <= 1:
        raise InputError(
            "It takes 1 item, from 1 label an item to one per worker, and a difficulty from 0 to 1."
        )
    rng = np.random.default_rng(seed)
    worker = assign_workers(rng.lognormal(0, activity, n_workers), n_items, labels_per_item, rng).ravel()
    item = np.repeat(np.arange(n_items), labels_per_item)
    shares = np.array([kind.share for kind in as_types(types, 2)])
    worker_type = rng.choice(len(shares), n_workers, p=shares / shares.sum())

    frame, truth = (
        pd.DataFrame({"item": item, "worker": worker}),
        pd.DataFrame(index=pd.RangeIndex(n_items, name="item")),
    )
    for question in _in_order(tree):
        answers = np.array(list(tree[question]), object)
        matrices = np.stack([kind.matrix(len(answers)) for kind in as_types(types, len(answers))])
        true, applies = rng.integers(len(answers), size=n_items), _reaches(truth, question, tree)
        look_alike = (true + rng.integers(1, len(answers), n_items)) % len(answers)
        hardness = rng.beta(2 * difficulty + 1e-9, 2 * (1 - difficulty) + 1e-9, n_items)
        seen_as = np.where(rng.random(len(item)) < hardness[item] / 2, look_alike[item], true[item])
        seen_as = np.where(applies[item], seen_as, rng.integers(len(answers), size=len(item)))
        said = rng.multinomial(1, matrices[worker_type[worker], seen_as]).argmax(axis=1)
        frame[question] = pd.Series(answers[said]).where(_reaches(frame, question, tree))
        truth[question] = pd.Series(answers[true]).where(applies)
    return SimulatedTree(frame, truth)


def _links(question: str, tree: Branches) -> list[tuple[str, str]]:
    """The questions and answers that lead to this question."""
    return [
        (parent, answer) for parent in tree for answer, child in tree[parent].items() if child == question
    ]


def _in_order(tree: Branches) -> list[str]:
    if unknown := {child for answers in tree.values() for child in answers.values()} - {None, *tree}:
        raise InputError(f"An answer leads to {listing(unknown)}, but the questions are {listing(tree)}.")
    if any(len(answers) < 2 for answers in tree.values()):
        raise InputError("Every question needs two answers or more.")
    parents = {question: [parent for parent, _ in _links(question, tree)] for question in tree}
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(f"The questions {listing(error.args[1][1:])} form a loop.") from None


def _reaches(paths: pd.DataFrame, question: str, tree: Branches) -> np.ndarray:
    """Whether each row's answers so far lead to the question."""
    ways = [(paths[parent] == answer).to_numpy() for parent, answer in _links(question, tree)]
    return np.any(ways, axis=0) if ways else np.ones(len(paths), bool)
