"""Reading a simulated Zooniverse export, beside a `csv` + `json` loop and panoptes-aggregation.

python -m benchmarks.reading [--gigabytes 2] [--export FILE] [--panoptes PATH/TO/panoptes_aggregation]

panoptes-aggregation pins its own dependencies, so install it in another environment. Each reader runs in a
fresh process. panoptes-aggregation is timed on two slices, so that its start-up can
be taken out before its rate is carried to the whole file.
"""

import argparse
import itertools
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness import best_process, print_table

BYTES_PER_ROW = 990
LABELS_PER_ITEM = 15
SLICES = (500, 4_500)

OURS = """
import sys, time, ibcc
ibcc.Labels.from_arrays([1, 1], [1, 1], [1, 2])  # Loads the libraries and the compiled kernels.
read = ibcc.read_labels
start = time.perf_counter()
assert len(read(sys.argv[1])) == int(sys.argv[2])
print(time.perf_counter() - start, file=open(sys.argv[3], "a"))
"""
# As little as a script can do: it decodes only the annotations, and cleans and counts nothing.
PLAIN = """
import csv, json, sys
with open(sys.argv[1], newline="", encoding="utf-8") as file:
    reader = csv.reader(file)
    at = {name: position for position, name in enumerate(next(reader))}
    item, worker, annotations = at["subject_ids"], at["user_name"], at["annotations"]
    labels = [
        (row[item], row[worker], one["value"])
        for row in reader for one in json.loads(row[annotations]) if one["task"] == "T0"
    ]
assert len(labels) == int(sys.argv[2])
"""
# The script that gives the same table as we do: times parsed, gold rows and repeats left out.
SAME_RESULT = """
import csv, datetime, json, sys
first = {}
with open(sys.argv[1], newline="", encoding="utf-8") as file:
    for row in csv.DictReader(file):
        if row["workflow_id"] == "1" and row["gold_standard"] != "true":
            time = datetime.datetime.fromisoformat(row["created_at"].removesuffix(" UTC"))
            for one in json.loads(row["annotations"]):
                if one["task"] == "T0" and one["value"] is not None:
                    first.setdefault((row["subject_ids"], row["user_id"] or row["user_name"]), (one["value"], time))
assert len(first) == int(sys.argv[2])
"""
EXTRACTOR = """workflow_id: 1
workflow_version: '1.1'
extractor_config:
  question_extractor:
  - task: T0
"""


def write_export(path: Path, gigabytes: float) -> None:
    from ibcc.data.export_writer import write_zooniverse_export
    from ibcc.data.simulate import simulate

    n_items = round(gigabytes * 1e9 / BYTES_PER_ROW / LABELS_PER_ITEM)
    crowd = simulate(n_items=n_items, n_workers=20_000, n_classes=5, labels_per_item=LABELS_PER_ITEM, seed=0)
    write_zooniverse_export(crowd.frame, path)


def panoptes_seconds_per_row(program: str, export: Path, folder: Path) -> float:
    (folder / "extractor.yaml").write_text(EXTRACTOR)
    seconds = []
    for n_rows in SLICES:
        with export.open("rb") as file:
            (folder / "slice.csv").write_bytes(b"".join(itertools.islice(file, n_rows + 1)))
        start = time.perf_counter()
        command = [program, "extract", "slice.csv", "extractor.yaml", "-o", "out", "-c", "2"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
        assert len((folder / "question_extractor_out.csv").read_text().splitlines()) == n_rows + 1
    return (seconds[1] - seconds[0]) / (SLICES[1] - SLICES[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--export", type=Path, help="keep the simulated export here, and use it again")
    parser.add_argument("--panoptes", help="the panoptes_aggregation program")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        export = arguments.export or Path(scratch) / "export.csv"
        if not export.exists():
            write_export(export, arguments.gigabytes)
        with export.open("rb") as file:
            n_rows = sum(1 for _ in file) - 1
        print(f"{export.stat().st_size / 1e9:.2f} GB, {n_rows:,} simulated classifications\n")
        timings = Path(scratch) / "timings.txt"
        whole, peak = best_process("-c", OURS, export, n_rows, timings)
        ours = min(map(float, timings.read_text().split()))
        results = {
            "ibcc.read_labels": (ours, peak),
            "ibcc.read_labels, with start-up": (whole, peak),
            "csv + json loop, same table": best_process("-c", SAME_RESULT, export, n_rows),
            "csv + json loop, bare": best_process("-c", PLAIN, export, n_rows),
        }
        if arguments.panoptes:
            rate = panoptes_seconds_per_row(arguments.panoptes, export, Path(scratch))
            results["panoptes-aggregation extract (from slices)"] = (rate * n_rows, "")
    print_table(
        [
            {
                "reader": name,
                "seconds": seconds,
                "peak MB": peak,
                "x ours": seconds / ours,
                "x with start-up": seconds / whole,
            }
            for name, (seconds, peak) in results.items()
        ]
    )


if __name__ == "__main__":
    main()
