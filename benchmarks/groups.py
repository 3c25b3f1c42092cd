"""People beside machines on the chest X-ray sets, and what the search for groups costs the other sets.

Run as `python -m benchmarks.groups`, with IBCC_DATA set. No fit sees gold.
"""

import os
import warnings
from pathlib import Path

import pandas as pd

import ibcc
from benchmarks.accuracy import MORE, SONYC, STANDARD, load, scores
from benchmarks.harness import print_table
from ibcc.models.groups import weigh_groups


def people_and_machines() -> None:
    measured = {}
    for folder in sorted(Path(os.environ["IBCC_DATA"]).glob("more_benchmarks/chexpert_*")):
        people, machines = (
            pd.read_csv(folder / name, dtype={"worker": str}) for name in ("label.csv", "machines.csv")
        )
        truth, both = (
            pd.read_csv(folder / "truth.csv", index_col="item")["truth"],
            pd.concat([people, machines]),
        )
        models = {
            "three radiologists": ibcc.IBCC().fit(people),
            "with eight models, by vote": ibcc.fusion.Vote().fit(both),
            "with eight models, found as a group": ibcc.IBCC().fit(both),
            "with eight models, declared": ibcc.IBCC(groups={"models": machines["worker"].unique()}).fit(
                both
            ),
        }
        measured |= {(name, folder.name): scores(model.proba_, truth) for name, model in models.items()}
    means = pd.DataFrame(measured).T.groupby(level=0, sort=False)[["accuracy", "log_loss"]].mean()
    print_table(means.reset_index(names="labels").to_dict("records"))


def other_sets() -> None:
    names = STANDARD + SONYC + MORE
    grouped = [name for name in names if weigh_groups(load(name).labels).weight is not None]
    print(f"Of {len(names)} sets labelled by people alone, groups are found in {len(grouped)}: {grouped}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ibcc.Notice)
    people_and_machines()
    other_sets()
