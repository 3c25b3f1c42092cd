"""Accuracy and speed of the consensus of marks: python -m benchmarks.marks [real intervals tuned simulated peer scale]

The real data sets are read from $IBCC_DATA/marks. `peer` runs the panoptes_aggregation command that $PANOPTES names,
which is best installed in an environment of its own.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import ibcc
from benchmarks.harness import print_table, run_process
from ibcc.marks.comparison import dbscan
from ibcc.marks.experts import UNMATCHED, Expert, match_to_expert, read_expert

SETS = ["pedestrians", "cells_asthma", "cells_mitosis", "spots_synthetic", "iguanas"]
WITHIN = 6
CROWDS = {
    "8 workers an image": {"n_items": 400},
    "2 workers": {"n_items": 800, "workers_per_item": 2},
    "3 workers": {"n_items": 800, "workers_per_item": 3},
    "40 workers": {"n_items": 60, "n_workers": 80, "workers_per_item": 40, "hardness": 1, "false_marks": 2},
    "most images empty": {"n_items": 1500, "objects_per_item": 0.2},
    "dense, each marks a third": {"n_items": 10, "workers_per_item": 25, "objects_per_item": 300}
    | {"miss_rate": 0.67, "false_marks": 4, "hardness": 0.7, "image_size": 600},
    "boxes of many sizes": {"n_items": 300, "shape": "rectangle", "size_spread": 0.8},
    "a fifth scribble": {"n_items": 200, "n_scribblers": 6},
}


def load(name):
    folder = Path(os.environ["IBCC_DATA"]) / "marks" / name
    return pd.read_csv(folder / "marks.csv"), pd.read_csv(folder / "truth.csv")


def real():
    """F1 in percent, or the mean error of a count. No method sees the gold."""
    rows = []
    for name in SETS:
        metrics = ibcc.compare_marks(*load(name), within=WITHIN).metrics
        rows.append({"set": name, **(100 * metrics["f1"] if "f1" in metrics else metrics["count_error"])})
    rows.append({"set": "mean F1", **pd.DataFrame(rows[:-1]).mean(numeric_only=True)})
    print_table(
        [{name: value if name == "set" else f"{value:.2f}" for name, value in row.items()} for row in rows]
    )


def intervals():
    """The share of the expert's counts that the 95% intervals hold: with no gold, and with gold on other images."""
    rows = []
    for name in SETS:
        marks, truth = load(name)
        alone = ibcc.Marks().fit(marks).items_
        counts = (
            pd.Series(Expert.of([read_expert(truth)], alone.index).counts, alone.index).dropna().sort_index()
        )
        halves = counts.index[::2], counts.index[1::2]
        helped = pd.concat(
            ibcc.Marks().fit(marks, truth[truth["item"].isin(known)]).items_.loc[other]
            for known, other in (halves, halves[::-1])
        )
        fits = {"no gold": alone.loc[counts.index], "gold on half": helped.loc[counts.index]}
        rows.append(
            {"set": name} | {key: counts.between(fit["low"], fit["high"]).mean() for key, fit in fits.items()}
        )
    print_table(rows)


def tuned():
    """The best that DBSCAN does when it is tuned on each set's own gold."""
    rows = []
    for name in SETS:
        marks, truth = load(name)
        drawings = ibcc.Marks().fit(marks).drawings_
        expert = Expert.of([read_expert(truth)], drawings.items)
        reaches = (
            (0.3, 0.4, 0.5, 0.6, 0.7)
            if "width" in marks
            else (1.5, 2, 3, 4, 5)
            if "x" in truth
            else (5, 10, 15, 20, 30)
        )
        scores = []
        for least, reach in itertools.product(range(2, 9), reaches):
            found = dbscan(drawings, ~np.isnan(expert.counts), least, reach, reach)
            hits = match_to_expert(found, found["n_marked"].to_numpy(), expert.marks, WITHIN) != UNMATCHED
            error = np.abs(np.bincount(found["item"], minlength=len(drawings.items)) - expert.counts).mean()
            scores.append(200 * hits.sum() / (len(found) + len(expert.marks)) if "x" in truth else -error)
        rows.append({"set": name, "tuned DBSCAN": abs(max(scores))})
    print_table(rows)


def simulated():
    rows = []
    for name, settings in CROWDS.items():
        crowd = ibcc.simulate_marks(**settings)
        model = ibcc.Marks().fit(crowd.marks)
        expert = Expert.of([read_expert(crowd.truth)], model.drawings_.items)
        chance = model.candidates_.probability
        is_real = match_to_expert(model.candidates_.table, chance, expert.marks, 12) != UNMATCHED
        gaps = np.bincount((chance * 10).astype(int), chance - is_real)
        covered = (model.items_["low"] <= expert.counts) & (expert.counts <= model.items_["high"])
        rows.append(
            {
                "crowd": name,
                **{
                    f"F1 {method}": 100 * f1
                    for method, f1 in ibcc.compare_marks(model, crowd.truth, within=12).metrics["f1"].items()
                },
                "calibration error": np.abs(gaps).sum() / len(chance),
                "counts covered": covered.mean(),
                **{f"r {rate}": model.workers_[rate].corr(crowd.workers[rate]) for rate in crowd.workers},
            }
        )
    print_table(rows)


def write_export(path, n_marks):
    """About so many simulated points, by ten workers an image and 3.5 a classification, as a Zooniverse export."""
    crowd = ibcc.simulate_marks(n_marks // 35, max(n_marks // 1000, 30), 10, 4)
    mark = pl.struct(
        "x", "y", tool=0, frame=0, details=pl.lit([]), tool_label=pl.lit("Egg")
    ).struct.json_encode()
    looks = (
        pl.from_pandas(crowd.marks)
        .with_columns(mark=pl.when(pl.col("x").is_not_null()).then(mark))
        .group_by("item", "worker", maintain_order=True)
        .agg(pl.col("mark").str.join(","))
    )
    looks.select(
        classification_id=pl.int_range(pl.len()) + 1,
        user_name=pl.format("volunteer{}", "worker"),
        user_id=pl.col("worker") + 1,
        workflow_id=1,
        workflow_version=pl.lit("1.1"),
        created_at=pl.lit("2024-03-01 10:00:00 UTC"),
        metadata=pl.lit('{"subject_dimensions":[{"naturalWidth":1000,"naturalHeight":1000}]}'),
        annotations='[{"task":"T0","task_label":"Mark the eggs","value":[' + pl.col("mark") + "]}]",
        subject_data='{"' + (pl.col("item") + 1).cast(pl.String) + '":{"retired":null}}',
        subject_ids=pl.col("item") + 1,
    ).write_csv(path)
    return crowd.marks["x"].count()


def processor_seconds(commands, folder):
    before = os.times()
    for command in commands:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def peer(size=200_000):
    """Processor seconds of whole commands, from the export to the table of objects. A tiny export times start-up."""
    extractor = {"point_extractor_by_frame": [{"task": "T0", "tools": [0], "details": {}}]}
    configs = {
        "extract.yaml": {"workflow_id": 1, "workflow_version": "1.1", "extractor_config": extractor},
        "reduce.yaml": {"reducer_config": {"point_reducer_dbscan": {"eps": 5, "min_samples": 3}}},
    }
    steps = {"extract": "export.csv", "reduce": "point_extractor_by_frame_all.csv"}
    tools = {
        "ibcc": [[sys.executable, "-m", "ibcc", "fit", "export.csv", "--out", "results", "--no-report"]],
        "panoptes-aggregation": [
            [os.environ["PANOPTES"], step, source, f"{step}.yaml", "-o", "all", "-d", "."]
            for step, source in steps.items()
        ],
    }
    seconds = {}
    for wanted in (350, size):
        with tempfile.TemporaryDirectory() as name:
            n_marks = write_export(Path(name) / "export.csv", wanted)
            for file, config in configs.items():
                (Path(name) / file).write_text(json.dumps(config))
            seconds[f"{n_marks:,}"] = {
                tool: processor_seconds(commands, name) for tool, commands in tools.items()
            }
    table = pd.DataFrame.from_dict(seconds, "index")
    table.loc["less start-up"] = table.iloc[1] - table.iloc[0]
    table["ratio"] = table["panoptes-aggregation"] / table["ibcc"]
    print_table(table.reset_index(names="marks").to_dict("records"))


def scale(sizes=(100_000, 1_000_000, 10_000_000)):
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            n_marks = write_export(Path(name) / "export.csv", size)
            seconds, peak = run_process(
                "-m", "ibcc", "fit", f"{name}/export.csv", "--out", f"{name}/results", "--no-report"
            )
        rows.append({"marks": f"{n_marks:,}", "seconds": seconds, "peak MB": peak})
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["real", "simulated"]:
        {
            "real": real,
            "intervals": intervals,
            "tuned": tuned,
            "simulated": simulated,
            "peer": peer,
            "scale": scale,
        }[part]()
