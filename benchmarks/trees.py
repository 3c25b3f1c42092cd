"""Decision trees against voting: python -m benchmarks.trees [simulated abstracts scale]

The real tree is read from $IBCC_DATA/more_benchmarks.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import best_time, print_table
from ibcc import Project, metrics
from ibcc.data.simulate_tree import GALAXIES, simulate_tree


def paths(question="shape"):
    """Every way through the tree of galaxies, as answers by question."""
    for answer, child in GALAXIES[question].items():
        for rest in paths(child) if child else [{}]:
            yield {question: answer, **rest}


def product_of_shares(frame):
    """Galaxy Zoo's method: each item's path with the greatest product of vote shares."""
    items = pd.Index(frame["item"].unique())
    shares = {
        question: pd.crosstab(frame["item"], frame[question], normalize="index").reindex(items, fill_value=0)
        for question in GALAXIES
    }
    ways = list(paths())
    products = [
        np.prod([shares[question][answer] for question, answer in way.items()], axis=0) for way in ways
    ]
    return pd.DataFrame(ways).iloc[np.argmax(products, axis=0)].set_index(items)


def wrong_paths(found, truth):
    """The share of items on which any answer is wrong, missing or does not apply."""
    found = found.set_axis(found.index.astype(int)).loc[truth.index, truth.columns]
    return (found.astype(object).fillna("") != truth.fillna("")).any(axis=1).mean()


def leaf_errors(seed=0, **crowd):
    """The share of wrong paths by ibcc, and by the product of vote shares."""
    planted = simulate_tree(seed=seed, **crowd)
    found = Project(report=False).fit(planted.frame).subjects_
    return wrong_paths(found, planted.truth), wrong_paths(product_of_shares(planted.frame), planted.truth)


def simulated():
    crowds = {
        "5 classifications a subject": {"labels_per_item": 5},
        "10": {},
        "20": {"labels_per_item": 20},
        "10, by 1,000 workers": {"n_workers": 1000},
        "10, with subjects that mislead": {"difficulty": 0.1},
    }
    rows = []
    for name, crowd in crowds.items():
        ours, theirs = np.mean([leaf_errors(seed, n_items=2000, **crowd) for seed in range(5)], axis=0)
        rows.append(
            {"simulated": name, "ibcc, %": 100 * ours, "product, %": 100 * theirs, "ratio": ours / theirs}
        )
    print_table(rows)


def screening():
    """The gold, and each abstract's chance of passing all four questions by the tree and by the flat vote."""
    folder = Path(os.environ["IBCC_DATA"]) / "more_benchmarks" / "abstracts_protonbeam"
    answers = pd.read_csv(folder / "tree.csv", na_values="-")
    # The last question asks for the number of patients, and a study of fewer than ten is excluded.
    patients = pd.to_numeric(answers["q4"], errors="coerce")
    answers["q4"] = answers["q4"].where(patients.isna(), np.where(patients < 10, "few", "enough"))
    found = Project(report=False).fit(answers).paths_
    truth = pd.read_csv(folder / "truth.csv", index_col="item")["truth"]
    passes = (found["q4_enough_path"] + found["q4_NoInfo_path"]).rename(int)
    votes = pd.read_csv(folder / "label.csv").groupby("item")["label"].mean()
    return truth, {"tree": passes.reindex(truth.index), "flat vote": votes.reindex(truth.index)}


def abstracts():
    truth, scores = screening()
    print_table([{"abstracts": name, "AUC": metrics.auc(score, truth)} for name, score in scores.items()])


def scale():
    rows = []
    for n_items in (10_000, 100_000):
        frame, project = simulate_tree(n_items, n_items // 10).frame, Project(report=False)
        fit = best_time(partial(project.fit, frame), 2)
        rows.append({"classifications": len(frame), "fit, s": fit, "next, s": best_time(project.next, 2)})
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("simulated", "abstracts", "scale"):
        {"simulated": simulated, "abstracts": abstracts, "scale": scale}[part]()
