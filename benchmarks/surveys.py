"""Simulated surveys: errors beside Snapshot Serengeti's plurality and median count, and the cost of a large one.

python -m benchmarks.surveys [--classifications 10000000]

With a size, `ibcc fit` and the reading alone are each timed in a fresh process. The export has no browser
metadata, so it is a quarter of the usual size, and quick to read.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import print_table, run_process
from ibcc.data.export_writer import write_zooniverse_export
from ibcc.data.question import Question
from ibcc.data.simulate_survey import COUNT, simulate_survey
from ibcc.kinds.base import Context
from ibcc.kinds.settings import Settings
from ibcc.kinds.survey import Survey

SEEDS = range(10, 15)
CROWDS: dict[str, dict[str, Any]] = {
    "3 classifications a subject": {"labels_per_item": 3},
    "5": {"labels_per_item": 5},
    "10": {"labels_per_item": 10},
    "10, with 50 species and 1,000 volunteers": {"labels_per_item": 10, "n_species": 50, "n_workers": 1000},
}


def errors(settings: dict[str, Any], seed: int) -> pd.DataFrame:
    """By method. Counts are scored on the true sightings that both methods found."""
    survey, found, rows = simulate_survey(**settings, seed=seed), {}, {}
    for method in ("auto", "vote"):
        result = Survey(Question(survey.labels, "survey"), Context(Settings(method=method))).fit()
        items, sightings = result.items(), result.sightings().astype({"option": str, COUNT: str})
        found[method] = sightings[sightings["found"] == 1].set_index(["item", "option"])[COUNT]
        wrong, is_settled = items["result"].astype(str) != survey.truth, items["status"] == "settled"
        rows[method] = {
            "species": wrong.mean(),
            "settled": is_settled.mean(),
            "of those": wrong[is_settled].mean(),
        }
    truth = survey.sightings.set_index(["item", "option"])[COUNT]
    counts = pd.concat({"truth": truth, **found}, axis=1, join="inner")
    for method, row in rows.items():
        row["counts"] = (counts[method] != counts["truth"]).mean()
    return pd.DataFrame(rows)


def accuracy() -> None:
    rows = []
    for crowd, settings in CROWDS.items():
        mean = 100 * pd.concat(errors(settings, seed) for seed in SEEDS).groupby(level=0).mean()
        row: dict[str, Any] = {"crowd": crowd}
        for name in ("species", "counts"):
            ours, vote = mean.loc[name]
            row |= {f"wrong {name} %": ours, f"by vote ({name})": vote, f"ratio ({name})": ours / vote}
        rows.append(row | {"settled %": mean.at["settled", "auto"], "wrong %": mean.at["of those", "auto"]})
    print_table(rows)


def scale(n_rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export, out = Path(folder, "export.csv"), Path(folder, "results")
        frame = simulate_survey(n_rows // 10, max(n_rows // 300, 50), 50, 10).frame
        write_zooniverse_export(frame, export, metadata=False)
        reading = "import sys; from ibcc.readers.reading import read_project; read_project(sys.argv[1])"
        read_seconds, read_peak = run_process("-c", reading, export)
        seconds, peak = run_process("-m", "ibcc", "fit", export, "--out", out)
        sizes = {
            "export MB": export.stat().st_size / 1e6,
            "results MB": sum(one.stat().st_size for one in out.iterdir()) / 1e6,
        }
    costs = {
        "read s": read_seconds,
        "fit s": seconds,
        "ratio": seconds / read_seconds,
        "read MB": read_peak,
        "fit MB": peak,
    }
    print_table([{"classifications": f"{len(frame):,}", **costs, **sizes}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classifications", type=int)
    size = parser.parse_args().classifications
    scale(size) if size else accuracy()
