"""Seeded, simulated crowds whose truth is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ibcc.errors import InputError, listing

if TYPE_CHECKING:
    import xarray

    from ibcc.data.labels import Labels

__all__ = ["SUPERNOVA_TYPES", "Simulation", "WorkerType", "simulate", "supernova_search"]

# Sampling by rejection keeps every worker below this share of the items, so that a redraw mostly succeeds.
_BUSIEST_SHARE = 0.5
_KEYS_AT_ONCE = 2_000_000
_START = np.datetime64("2024-01-01", "us")
_BETWEEN_LABELS = np.timedelta64(30, "s")
# The share of the items that are on offer at any one time.
_IN_CIRCULATION = 0.1


@dataclass(frozen=True)
class WorkerType:
    """A kind of simulated worker.

    `confusion` is a classes x answers matrix of answer probabilities, or one accuracy with the errors
    spread evenly. `share` is the relative number of such workers. `becomes` names the type that they turn
    into if they drift; by default that is any other type.
    """

    name: str
    confusion: ArrayLike
    share: float = 1.0
    becomes: str | None = None

    def matrix(self, n_classes: int) -> NDArray[np.float64]:
        """The confusion matrix, classes x answers, with rows that sum to 1."""
        given = np.asarray(self.confusion, dtype=float)
        if given.ndim == 0:
            given = np.where(np.eye(n_classes, dtype=bool), given, (1 - given) / (n_classes - 1))
        if given.ndim != 2 or len(given) != n_classes:
            raise InputError(
                f"The type {self.name!r} has a confusion matrix of shape {given.shape}. "
                f"Give one row for each of the {n_classes} classes, or a single accuracy."
            )
        if not (np.isfinite(given).all() and (given >= 0).all() and (given.sum(axis=1) > 0).all()):
            raise InputError(f"The type {self.name!r} needs probabilities between 0 and 1 in every row.")
        return given / given.sum(axis=1, keepdims=True)


def as_types(types: Mapping[str, Any] | Sequence[Any] | None, n_classes: int) -> list[WorkerType]:
    """Types from a list of them, or from matrices or accuracies, listed or by name."""
    if types is None:
        return _ordinary_crowd(n_classes)
    named = types.items() if isinstance(types, Mapping) else ((f"type {n}", t) for n, t in enumerate(types))
    kinds = [kind if isinstance(kind, WorkerType) else WorkerType(name, kind) for name, kind in named]
    names = [kind.name for kind in kinds]
    if not kinds or len(set(names)) < len(names):
        raise InputError(f"Give one or more worker types with different names, not [{listing(names)}].")
    if unknown := [kind.becomes for kind in kinds if kind.becomes not in [None, *names]]:
        raise InputError(f"A type becomes {listing(unknown)}, but the types are {listing(names)}.")
    return kinds


def _ordinary_crowd(n_classes: int) -> list[WorkerType]:
    right = np.eye(n_classes)
    guess = np.full_like(right, 1 / n_classes)
    first_answer = right[np.zeros(n_classes, dtype=int)]
    return [
        WorkerType("careful", 0.9 * right + 0.1 * guess, share=0.25),
        WorkerType("typical", 0.6 * right + 0.4 * guess, share=0.45),
        WorkerType("biased", 0.5 * right + 0.4 * first_answer + 0.1 * guess, share=0.2),
        WorkerType("guessing", guess, share=0.1),
    ]


def assign_workers(
    activity: NDArray[np.float64], n_items: int, per_item: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Distinct workers for each item, items x per_item, in random order. The active come up more often."""
    if len(activity) <= 8 * per_item:
        chosen = _race(activity, n_items, per_item, rng)
    else:
        chosen = _draw_until_distinct(activity, n_items, per_item, rng)
    return rng.permuted(chosen, axis=1, out=chosen)


def _race(
    activity: NDArray[np.float64], n_items: int, per_item: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Each worker arrives after an exponential wait, and the first ones take the item."""
    chosen = np.empty((n_items, per_item), dtype=np.int32)
    step = max(1, _KEYS_AT_ONCE // len(activity))
    for start in range(0, n_items, step):
        waits = rng.standard_exponential((min(step, n_items - start), len(activity))) / activity
        chosen[start : start + step] = np.sort(np.argpartition(waits, per_item - 1)[:, :per_item])
    return chosen


def _draw_until_distinct(
    activity: NDArray[np.float64], n_items: int, per_item: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    capped = activity
    while capped.max() > 1.01 * (ceiling := _BUSIEST_SHARE / per_item * capped.sum()):
        capped = np.minimum(capped, ceiling)
    # Drawing a ticket is one look-up, where a search of cumulative weights would be twenty.
    n_tickets = np.ceil(capped / capped.mean() * 16).astype(np.int64)
    tickets = np.repeat(np.arange(len(capped), dtype=np.int32), n_tickets)
    chosen = rng.choice(tickets, (n_items, per_item))
    pending = np.arange(n_items)
    while len(pending):
        rows = np.sort(chosen[pending])
        repeated = rows[:, 1:] == rows[:, :-1]
        rows[:, 1:][repeated] = rng.choice(tickets, np.count_nonzero(repeated))
        chosen[pending] = rows
        pending = pending[repeated.any(axis=1)]
    return chosen


# Rows: bogus, supernova. Columns: the scores -1 (not one), 1 (possibly) and 3 (very likely).
SUPERNOVA_TYPES = (
    WorkerType("sensible", [[0.88, 0.10, 0.02], [0.08, 0.42, 0.50]], 0.28, becomes="optimistic"),
    WorkerType("decisive", [[0.84, 0.01, 0.15], [0.16, 0.02, 0.82]], 0.18, becomes="pessimistic"),
    WorkerType("optimistic", [[0.22, 0.36, 0.42], [0.02, 0.12, 0.86]], 0.18, becomes="sensible"),
    WorkerType("pessimistic", [[0.97, 0.02, 0.01], [0.62, 0.32, 0.06]], 0.18, becomes="sensible"),
    WorkerType("hesitant", [[0.30, 0.68, 0.02], [0.04, 0.90, 0.06]], 0.18, becomes="sensible"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """Simulated labels, and everything that was planted in them.

    `frame` has the columns item, worker, label and time, in order of time. `truth` and `difficulty` are
    indexed by item. `workers` has a row for each worker who gave a label: `type`, `lapse` (the share of
    answers given at random), `later_type`, and `changes_at` (the time of their first label of that type;
    missing if they do not drift). `type_confusion` is types x classes x answers.
    """

    frame: pd.DataFrame
    truth: pd.Series
    difficulty: pd.Series
    workers: pd.DataFrame
    type_confusion: NDArray[np.float64]
    classes: list[Any]
    answers: list[Any]
    answer_map: dict[Any, Any] | None

    @cached_property
    def labels(self) -> "Labels":
        """The labels, marked as simulated and holding no gold."""
        from ibcc.data.labels import Labels

        columns = (self.frame[name] for name in ("item", "worker", "label", "time"))
        return Labels.from_arrays(*columns, simulated=True)

    @property
    def worker_types(self) -> pd.Series:
        """The name of each worker's type, before any drift."""
        return self.workers["type"].astype(str)

    @cached_property
    def confusion(self) -> "xarray.DataArray":
        """Each worker's matrix (worker, true_class, answer), before any drift, on items of no difficulty."""
        import xarray

        lapse = self.workers["lapse"].to_numpy()[:, None, None]
        values = (1 - lapse) * self.type_confusion[self.workers["type"].cat.codes] + lapse / len(self.answers)
        coords = {"worker": self.workers.index, "true_class": self.classes, "answer": self.answers}
        return xarray.DataArray(values, dims=list(coords), coords=coords)

    def gold(self, share: float = 0.2, seed: int = 0) -> pd.Series:
        """The truth of a random share of the items, as experts would have checked it."""
        _check_share("share", share)
        return self.truth.sample(frac=share, random_state=seed).sort_index()

    def __repr__(self) -> str:
        return (
            f"<Simulation: {len(self.frame):,} simulated labels, {len(self.truth):,} items, "
            f"{len(self.workers):,} workers, {len(self.classes)} classes>"
        )


def simulate(
    n_items: int = 1000,
    n_workers: int = 100,
    n_classes: int | None = None,
    labels_per_item: int | tuple[int, int] = 5,
    *,
    class_shares: ArrayLike | None = None,
    types: Mapping[str, Any] | Sequence[Any] | None = None,
    difficulty: float = 0.0,
    drift: float = 0.0,
    activity: float = 1.0,
    lapses: float = 0.05,
    seed: int | None = 0,
) -> Simulation:
    """Simulate a crowd. Items, workers, classes and answers are numbered from 0.

    - `n_classes`: by default the length of `class_shares`, or 2.
    - `labels_per_item`: a number, or the least and the most. No worker sees an item twice.
    - `class_shares`: relative sizes of the classes; equal by default.
    - `types`: `WorkerType`s, or confusion matrices or accuracies, listed or by name. By default there
      are careful, typical, biased and guessing workers.
    - `difficulty`: the mean hardness of items, from 0 to 1. Each item has one look-alike class, for which
      a worker takes it with probability hardness / 2, so workers err together.
    - `drift`: the share of workers who turn into another type halfway through their own labels.
    - `activity`: the spread of the workers' log-normal activity; 0 makes them equally busy.
    - `lapses`: the mean share of answers given at random. It varies by worker, from 0 to twice this.
    """
    if n_classes is None:
        n_classes = 2 if class_shares is None else np.size(class_shares)
    least, most = np.broadcast_to(labels_per_item, 2).tolist()
    if n_items < 1 or n_classes < 2 or not 1 <= least <= most <= n_workers:
        raise InputError(
            f"Cannot simulate {n_items} items, {n_classes} classes and {labels_per_item} labels each from "
            f"{n_workers} workers. It takes 1 item, 2 classes, and from 1 label an item to one per worker."
        )
    _check_share("difficulty", difficulty)
    _check_share("drift", drift)
    _check_share("lapses", lapses, most=0.5)
    _check_share("activity", activity, most=10)
    kinds = as_types(types, n_classes)
    matrices = [kind.matrix(n_classes) for kind in kinds]
    if len({matrix.shape for matrix in matrices}) > 1:
        raise InputError("The types' confusion matrices differ in their number of answers. Make them alike.")
    type_confusion = np.stack(matrices)
    n_answers = type_confusion.shape[2]
    shares = _shares("class_shares", np.ones(n_classes) if class_shares is None else class_shares, n_classes)

    # Separate streams keep the items and who saw them the same when only the workers' behaviour changes.
    item_rng, visit_rng, worker_rng, answer_rng = np.random.default_rng(seed).spawn(4)
    truth = item_rng.choice(n_classes, n_items, p=shares)
    look_alike = (truth + item_rng.integers(1, n_classes, n_items)) % n_classes
    hardness = np.full(n_items, float(difficulty))
    if 0 < difficulty < 1:
        hardness = item_rng.beta(2 * difficulty, 2 * (1 - difficulty), n_items)
    item, worker = _visits(n_items, visit_rng.lognormal(0, activity, n_workers), least, most, visit_rng)
    first_type, later_type = _draw_types(kinds, n_workers, drift, worker_rng)
    lapse = worker_rng.uniform(0, 2 * lapses, n_workers)
    change_row = _halfway_rows(worker, first_type != later_type)

    rows = np.arange(len(item))
    seen_as = truth[item]
    if difficulty:
        misled = answer_rng.random(len(item)) < hardness[item] / 2
        seen_as[misled] = look_alike[item[misled]]
    acting_as = np.where(rows >= change_row[worker], later_type[worker], first_type[worker])
    answer = _draw_answers(type_confusion.reshape(-1, n_answers), acting_as * n_classes + seen_as, answer_rng)
    lapsed = answer_rng.random(len(item)) < lapse[worker]
    answer[lapsed] = answer_rng.integers(n_answers, size=np.count_nonzero(lapsed))

    names = [kind.name for kind in kinds]
    workers = pd.DataFrame(
        {
            "type": pd.Categorical.from_codes(first_type, names),
            "lapse": lapse,
            "later_type": pd.Categorical.from_codes(later_type, names),
            "changes_at": pd.Series(_START + change_row * _BETWEEN_LABELS).where(change_row < len(item)),
        }
    ).rename_axis("worker")
    columns = {"item": item, "worker": worker, "label": answer, "time": _START + rows * _BETWEEN_LABELS}
    return Simulation(
        frame=pd.DataFrame(columns, copy=False),
        truth=pd.Series(truth, name="truth").rename_axis("item"),
        difficulty=pd.Series(hardness, name="difficulty").rename_axis("item"),
        workers=workers[np.bincount(worker, minlength=n_workers) > 0],
        type_confusion=type_confusion,
        classes=list(range(n_classes)),
        answers=list(range(n_answers)),
        answer_map={n: n for n in range(n_classes)} if n_answers == n_classes else None,
    )


def supernova_search(seed: int | None = 0, **settings: Any) -> Simulation:
    """A simulated search for supernovae, by the five kinds of volunteer in `SUPERNOVA_TYPES`.

    Candidates are "bogus" or a "supernova", and volunteers score them -1, 1 or 3. `settings` go to
    `simulate`; by default 200 volunteers give 5 to 11 scores to each of 4,000 candidates, of which a
    quarter are supernovae.
    """
    defaults: dict[str, Any] = {
        "n_items": 4000,
        "n_workers": 200,
        "labels_per_item": (5, 11),
        "class_shares": (0.75, 0.25),
        "types": SUPERNOVA_TYPES,
        "difficulty": 0.1,
        "lapses": 0.02,
    }
    plain = simulate(n_classes=2, seed=seed, **(defaults | settings))
    if len(plain.answers) != 3:
        raise InputError("The supernova search has three answers. Give types with 2 x 3 confusion matrices.")
    classes, answers = ["bogus", "supernova"], [-1, 1, 3]
    items = _numbered("candidate", len(plain.truth)).rename("item")
    workers = _numbered("volunteer", plain.workers.index.max() + 1).rename("worker")
    frame = plain.frame
    return replace(
        plain,
        frame=frame.assign(
            item=items[frame["item"]], worker=workers[frame["worker"]], label=np.take(answers, frame["label"])
        ),
        truth=pd.Series(pd.Index(classes)[plain.truth], index=items, name="truth"),
        difficulty=plain.difficulty.set_axis(items),
        workers=plain.workers.set_axis(workers[plain.workers.index]),
        classes=classes,
        answers=answers,
        answer_map={-1: "bogus", 1: "supernova", 3: "supernova"},
    )


def _numbered(noun: str, count: int) -> pd.Index:
    width = len(str(count))
    return pd.Index([f"{noun}_{number:0{width}}" for number in range(1, count + 1)])


def _check_share(name: str, value: float, most: float = 1) -> None:
    if not 0 <= value <= most:
        raise InputError(f"{name} is {value}. Give a number from 0 to {most}.")


def _shares(name: str, sizes: ArrayLike, count: int) -> NDArray[np.float64]:
    values = np.asarray(sizes, dtype=float)
    if values.shape != (count,) or not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise InputError(
            f"{name} is {values.tolist()}. Give {count} numbers, none negative and not all zero."
        )
    return values / values.sum()


def _visits(
    n_items: int, activity: NDArray[np.float64], least: int, most: int, rng: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The item and the worker of each label, in order of time."""
    counts = rng.integers(least, most + 1, n_items)
    worker = assign_workers(activity, n_items, most, rng)[np.arange(most) < counts[:, None]]
    item = np.repeat(np.arange(n_items, dtype=np.int32), counts)
    order = np.argsort(item + rng.uniform(0, 1 + _IN_CIRCULATION * n_items, len(item)))
    return item[order], worker[order]


def _draw_types(
    kinds: list[WorkerType], n_workers: int, drift: float, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each worker's first and later type. Types come in their exact shares, so small crowds have them all."""
    shares = _shares("The types' share", [kind.share for kind in kinds], len(kinds))
    first = rng.permutation(np.searchsorted(np.cumsum(shares), (np.arange(n_workers) + 0.5) / n_workers))
    if not drift:
        return first, first
    if len(kinds) == 1:
        raise InputError("Workers drift from one type to another, so drift needs two types or more.")
    names = [kind.name for kind in kinds]
    planned = np.array([-1 if kind.becomes is None else names.index(kind.becomes) for kind in kinds])[first]
    any_other = (first + rng.integers(1, len(kinds), n_workers)) % len(kinds)
    drifts = rng.permutation(n_workers) < round(drift * n_workers)
    return first, np.where(drifts, np.where(planned < 0, any_other, planned), first)


def _halfway_rows(worker: NDArray[np.int32], drifts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The row of each drifting worker's middle label. For the others it is one past the last row."""
    halfway = np.full(len(drifts), len(worker))
    rows = np.flatnonzero(drifts[worker])
    rows = rows[np.argsort(worker[rows], kind="stable")]
    counts = np.bincount(worker[rows], minlength=len(drifts))
    halfway[counts > 0] = rows[(np.cumsum(counts) - counts + counts // 2)[counts > 0]]
    return halfway


def _draw_answers(
    probabilities: NDArray[np.float64], row: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """One draw from each named row of a table, by a single search of the rows laid end to end."""
    n_answers = probabilities.shape[1]
    edges = np.minimum(probabilities.cumsum(axis=1), 1) + np.arange(len(probabilities))[:, None]
    found = np.searchsorted(edges.ravel(), row + rng.random(len(row)), side="right")
    return np.minimum(found - row * n_answers, n_answers - 1)
