"""What a little gold gains, and how well audits count, on the real sets with 400 or more gold items.

python -m benchmarks.audits [picking] [plenty] [intervals] [machines]

Each set is fitted once without gold. Gold is then drawn from its known items, and the other known items are
scored. The sets that `ibcc.datasets` cannot download need IBCC_DATA.
"""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

import ibcc
from benchmarks.harness import print_table
from ibcc import datasets
from ibcc.data.gold import AUDIT, BY_CLASS, BY_VOTES, MISTAKES, RANDOM, UNDECLARED
from ibcc.data.problem import Problem
from ibcc.metrics.audits import audit_chances, audit_priority, audited_count, draw_audit
from ibcc.metrics.intervals import wilson
from ibcc.metrics.scores import accuracy, log_loss

LEAST_GOLD = 400
DRAWS = 6


class Case(NamedTuple):
    """A fit without gold, and its items of known class."""

    model: ibcc.IBCC
    items: np.ndarray
    truth: np.ndarray
    proba: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, truth: pd.Series, **settings: object) -> "Case":
        model = ibcc.IBCC(classes=sorted(truth.unique()), **settings).fit(frame)
        items = model.proba_.index.get_indexer(truth.index)
        return cls(model, items, model.classes_.get_indexer(truth), model.proba_.to_numpy()[items])

    @property
    def rarest(self) -> int:
        return int(np.bincount(self.truth).argmin())

    def posed(self, given: np.ndarray, origin: int) -> Problem:
        gold = self.model.problem_.gold.copy()
        gold[self.items[given]] = self.truth[given]
        return replace(self.model.problem_, gold=gold, declared=np.where(gold < 0, UNDECLARED, origin))

    def scores(self, given: np.ndarray, origin: int) -> dict[str, float]:
        rest = np.setdiff1d(np.arange(len(self.items)), given)
        proba, truth = self.model.proba_given(self.posed(given, origin), self.items[rest]), self.truth[rest]
        return {
            "accuracy": 100 * accuracy(proba, truth),
            "gain": 100 * (accuracy(proba, truth) - accuracy(self.proba[rest], truth)),
            "log-loss": log_loss(proba, truth),
            "share error": 100 * abs(proba[:, self.rarest].mean() - np.mean(truth == self.rarest)),
        }


def read(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    truth = pd.read_csv(folder / "truth.csv").drop_duplicates("item").set_index("item")["truth"]
    return pd.read_csv(folder / "label.csv")[["item", "worker", "label"]], truth


def local(pattern: str) -> list[Path]:
    return sorted(Path(os.environ["IBCC_DATA"]).glob(pattern)) if "IBCC_DATA" in os.environ else []


def real_sets() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    found = {
        name: (each.labels.to_frame(), each.gold)
        for name in datasets.names()
        for each in [datasets.load(name)]
    }
    found |= {folder.name: read(folder) for folder in local("more_benchmarks/*/") + local("*/reefdiver")}
    for name, (frame, truth) in found.items():
        if len(truth := truth[truth.index.isin(frame["item"])]) >= LEAST_GOLD:
            yield name, frame, truth


@functools.cache
def cases() -> dict[str, Case]:
    return {name: Case.of(frame, truth) for name, frame, truth in real_sets()}


@functools.cache
def thinned_cases() -> dict[str, Case]:
    """Each two-class standard set, with either class cut to 5% of its gold items."""
    thinned = {}
    for name, frame, truth in real_sets():
        is_standard = name in datasets.names() and not name.startswith("sonyc")
        for rare in np.unique(truth) if is_standard and truth.nunique() == 2 else ():
            common = truth[truth != rare]
            kept = pd.concat([common, truth[truth == rare].sample(len(common) // 19, random_state=0)])
            if len(kept) >= LEAST_GOLD:
                thinned[f"{name} {rare}"] = Case.of(frame[frame["item"].isin(kept.index)], kept)
    return thinned


Picker = Callable[[Case, np.random.Generator], np.ndarray]


def at_random(case: Case, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(case.items), 40, replace=False)


def by_audit(case: Case, rng: np.random.Generator) -> np.ndarray:
    return draw_audit(case.proba, audit_chances(audit_priority(case.proba), 40), rng)


def top_candidates(case: Case, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(np.argsort(-case.proba[:, case.rarest])[:60], 40, replace=False)


def most_doubtful(case: Case, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(np.argsort(case.proba.max(axis=1))[:80], 40, replace=False)


def equal_numbers(case: Case, rng: np.random.Generator) -> np.ndarray:
    members = [rng.permutation(np.flatnonzero(case.truth == code)) for code in np.unique(case.truth)]
    return np.concatenate([each[: min(40 // len(members), len(each) // 2)] for each in members])


def favouring_a_class(case: Case, rng: np.random.Generator) -> np.ndarray:
    odds = np.where(case.truth == rng.choice(np.unique(case.truth)), 5.0, 1.0)
    return rng.choice(len(odds), 40, replace=False, p=odds / odds.sum())


def one_class(case: Case, rng: np.random.Generator) -> np.ndarray:
    members = rng.permutation(np.flatnonzero(case.truth == rng.choice(np.unique(case.truth))))
    return members[: min(40, len(members) // 2)]


def mistakes(case: Case, rng: np.random.Generator) -> np.ndarray:
    wrong = rng.permutation(np.flatnonzero(case.proba.argmax(axis=1) != case.truth))
    return wrong[: min(40, 1 + len(wrong) // 2)]


def a_tenth(case: Case, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(case.items), len(case.items) // 10, replace=False)


WAYS: dict[str, tuple[Picker, int]] = {
    "at random": (at_random, RANDOM),
    "by audit": (by_audit, AUDIT),
    "top candidates": (top_candidates, BY_VOTES),
    "most doubtful": (most_doubtful, BY_VOTES),
    "equal numbers": (equal_numbers, BY_CLASS),
    "one class 5 to 1": (favouring_a_class, BY_CLASS),
    "one class only": (one_class, BY_CLASS),
    "the crowd's mistakes": (mistakes, MISTAKES),
}


def by_set(sets: dict[str, Case], pick: Picker, origin: int, draws: int = DRAWS) -> pd.DataFrame:
    rows = {
        (name, seed): case.scores(pick(case, np.random.default_rng(seed)), origin)
        for name, case in sets.items()
        for seed in range(draws)
    }
    return pd.DataFrame(rows).T.groupby(level=0).mean()


def picking() -> None:
    """Points of accuracy that 40 gold items gain, with their origin declared and not."""
    rows = []
    for way, (pick, origin) in WAYS.items():
        declared, undeclared = (by_set(cases(), pick, each)["gain"] for each in (origin, UNDECLARED))
        gains = {"declared": f"{declared.mean():+.2f}", "undeclared": f"{undeclared.mean():+.2f}"}
        rows.append({"picked": way, **gains, "worst set": f"{declared.min():+.1f} ({declared.idxmin()})"})
    print_table(rows)
    origins = {"declared": RANDOM, "undeclared": UNDECLARED}
    print_table(
        [
            {
                "a class cut to 5%, random gold": name,
                **by_set(thinned_cases(), at_random, origin).mean().round(3),
            }
            for name, origin in origins.items()
        ]
    )


def plenty() -> None:
    """A random tenth of the gold, undeclared."""
    table = by_set(cases(), a_tenth, UNDECLARED, draws=3)
    table.loc["mean"] = table.mean()
    print_table(table.round(3).rename_axis("set").reset_index().to_dict("records"))


def intervals(n: int = 100) -> None:
    """The rarest class's interval after an audit of 100, beside Wilson's from 100 random items."""
    rows = {}
    for name, case in cases().items():
        is_rare, chances = case.truth == case.rarest, audit_chances(audit_priority(case.proba), n)
        low, high = wilson(np.arange(n + 1), n)
        usual_width = len(is_rare) * (high - low) @ binom.pmf(np.arange(n + 1), n, is_rare.mean())
        for seed in range(100):
            drawn, truth = draw_audit(case.proba, chances, seed), np.full(len(is_rare), np.nan)
            truth[drawn] = is_rare[drawn]
            count = audited_count(case.proba[:, case.rarest], truth, chances)
            rows[name, seed] = (
                count.low <= is_rare.sum() <= count.high,
                (count.high - count.low) / usual_width,
            )
    table = pd.DataFrame(rows, ["covered", "width"]).T.astype(float).groupby(level=0).mean()
    worst = f"{table['covered'].min():.3f} ({table['covered'].idxmin()})"
    print_table([{"sets": len(table), **table.mean().round(3), "worst cover": worst}])


def machines() -> None:
    """Accuracy of three radiologists, and of them with eight correlated models, given 40 random gold items."""
    rows = []
    for folder in local("more_benchmarks/chexpert_*"):
        (people, truth), models = read(folder), pd.read_csv(folder / "machines.csv")
        both, group = pd.concat([people, models]), {"machines": models["worker"].unique()}
        crowds = {
            "people": Case.of(people, truth),
            "both": Case.of(both, truth),
            "both, with a group": Case.of(both, truth, groups=group),
        }
        rows.append({"set": folder.name, **by_set(crowds, at_random, RANDOM, draws=10)["accuracy"].round(2)})
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (picking, plenty, intervals, machines)}
    for chosen in sys.argv[1:] or parts:
        print(f"## {chosen}: {parts[chosen].__doc__}\n")
        parts[chosen]()
