"""Time and peak memory of every feature, at a usual size and with ten times the items. All data is simulated.

python -m benchmarks.features [WORD ...] [--times 4] [--keep FOLDER] [--profile] [--cpu]

Words choose the rows whose names or inputs hold them. Rows that start with `ibcc` are whole commands, start-up
included. The others time one library call, in a process that has run it on a tenth of the usual size. Memory is
the process's peak, inputs included; "idle MB" is what it held after that first call.
The input is items x labels an item, then the classes, the workers and the kind of id. On one image, the items
are the objects in it.
"""

import argparse
import cProfile
import functools
import inspect
import json
import os
import pickle
import pstats
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import ibcc
from benchmarks.feature_inputs import WRITERS, Answers, Crowd, Inputs, Recipe, Scores, Workflow
from benchmarks.harness import print_table, run_process
from ibcc.kinds.choice import Choice
from ibcc.models.methods import METHODS

MOST_TIME, MOST_MEMORY = 15, 11
PEAK_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024
# A quick call is repeated, up to three times, until it has had this long.
ENOUGH_SECONDS = 0.5

BUSY = Crowd(10_000, 2, 10, 50)
CASUAL = Crowd(30_000, 3, 3, 20_000, occasional=True, text_ids=True)
DEEP = Crowd(2_000, 10, 50, 1_000, occasional=True)
MANY = Crowd(4_000, 100, 5, 40, text_ids=True)
SMALL = Crowd(2_000, 3, 10, 100)
SYSTEMS = Scores(50_000, 6)
TEAM = Crowd(10_000, 4, 5, 12)
SEVERAL = Workflow("tree + ticks + text + number + points", 1_000)
SURVEY, TICKS, TREE = (Workflow(kind, 5_000) for kind in ("survey", "ticks", "tree"))
POINTS, BOXES = Workflow("points", 2_000), Workflow("boxes", 2_000)
CROWDED = [Workflow(f"{shape} on one image", 1_500) for shape in ("points", "boxes")]
WORKFLOWS = [
    *(SEVERAL, SURVEY, TICKS, TREE, POINTS, BOXES, *CROWDED),
    *(Workflow("text", 1_000), Workflow("dropdown", 3_000), Workflow("number", 5_000)),
    Workflow("outlines", 100),
]
MEDIANS = {
    "text": 1_000,
    "string": 20,
    "number": 20_000,
    "point": 2_000,
    "clustering": 40,
    "contour": 40,
    "outline": 20,
    "segmentation": 10,
    "graph": 20,
}


class Feature(NamedTuple):
    """A library call, whose parameters name its inputs, or a command, whose file names do.

    A parameter is an object of `Inputs`, or a path if `files` names one for it.
    """

    name: str
    recipe: Recipe
    run: Callable[..., Any] | str
    files: Mapping[str, str] = {}


def write_results(model: Any, out: Path) -> None:
    from ibcc.project.results import write_files

    write_files(Choice.of(model, check=False).tables(), out, "csv")
    model.save(out / "model.ibcc")


def read(name: str, recipe: Recipe, file: str, **options: Any) -> Feature:
    def run(file: str) -> None:
        ibcc.Project(**options).read(sorted(Path(file).glob("*.csv")) or file)

    return Feature(f"read {name}", recipe, run, {"file": file})


def project(name: str, recipe: Workflow, run: Callable[..., Any]) -> Feature:
    return Feature(f"project {name}", recipe, run, {"export": "export.csv", "saved": "saved"})


def fit(method: str, crowd: Crowd, **settings: Any) -> Feature:
    name = ", ".join([f"fit {method}", *settings.values()])
    return Feature(name, crowd, lambda labels: ibcc.make_method(method, **settings).fit(labels))


def median(kind: str) -> Feature:
    answers = Answers(kind, MEDIANS[kind])
    return Feature(f"median {kind}", answers, lambda frame: ibcc.median.Consensus(kind).fit(frame))


def command(recipe: Recipe, words: str) -> Feature:
    return Feature(f"ibcc {words}", recipe, words)


_BASELINES = [name for name, method in METHODS.items() if method.class_name != "IBCC"]
FEATURES = [
    read("CSV", CASUAL, "table.csv"),
    read("Parquet", DEEP, "table.parquet"),
    read("JSON Lines", SMALL, "table.jsonl"),
    read("a column per worker", BUSY, "wide.csv", layout="wide"),
    read("Zooniverse", SMALL, "export.csv"),
    read("MTurk", MANY, "mturk.csv"),
    read("Toloka", MANY, "toloka.tsv"),
    read("Label Studio", SMALL, "label-studio.json"),
    read("Label Studio regions", BOXES, "label-studio.json"),
    read("Prodigy", SMALL, "prodigy.jsonl"),
    read("a column per question", TREE, "table.csv"),
    read("ticks in a cell", TICKS, "tick-lists.csv"),
    read("a column per answer", TICKS, "tick-columns.csv"),
    read("a row per worker", Crowd(300, 3, 20, 20), "form.csv", worker="worker"),
    read("a file per worker", TEAM, "raters"),
    read("MACE", TEAM, "mace.csv"),
    read("nested JSON", CASUAL, "nested.json"),
    read("answers in a record", CASUAL, "records.jsonl"),
    read("a table of marks", BOXES, "marks.csv"),
    Feature("read a frame", CASUAL, lambda frame: ibcc.Labels.from_frame(frame)),
    *(fit(method, crowd) for method in ("auto", "vb") for crowd in (BUSY, CASUAL, DEEP, MANY)),
    fit("gibbs", SMALL),
    fit("dynamic", SMALL),
    fit("dynamic", SMALL, dynamics="filter"),
    *(fit(method, (CASUAL, DEEP, MANY, BUSY)[n % 4]) for n, method in enumerate(_BASELINES)),
    *(Feature("compare", crowd, lambda labels, truth: ibcc.compare(labels, truth)) for crowd in (BUSY, MANY)),
    Feature("update", DEEP, lambda model, latest: model.partial_fit(latest)),
    Feature("predict", CASUAL, lambda model, frame: model.predict_proba(frame)),
    *(
        Feature("worker table", crowd, lambda model: ibcc.crowd.worker_table(model))
        for crowd in (CASUAL, DEEP)
    ),
    Feature("communities", DEEP, lambda model: ibcc.crowd.find_communities(model)),
    Feature("communities by items", DEEP, lambda model: ibcc.crowd.find_communities(model, by="items")),
    Feature("communities over time", SMALL, lambda model: ibcc.crowd.communities_over_time(model, periods=4)),
    Feature("trajectories", SMALL, lambda dynamic: ibcc.crowd.trajectory_table(dynamic)),
    *(
        Feature("retire and route", crowd, lambda model: ibcc.crowd.plan_next(model))
        for crowd in (CASUAL, MANY)
    ),
    Feature("replay", SMALL, lambda labels, truth: ibcc.replay(labels, truth)),
    Feature("fuse ranks", SYSTEMS, lambda frame: ibcc.fusion.fuse(frame, "rank", weights="diversity")),
    Feature("fuse by search", SYSTEMS, lambda frame, gold: ibcc.fusion.search_subsets(frame, gold)),
    Feature("fuse by stacking", SYSTEMS, lambda frame, gold: ibcc.fusion.fuse(frame, "stacking", gold=gold)),
    Feature("fuse evidence", SYSTEMS, lambda profiles: ibcc.fusion.combine_evidence(profiles)),
    *map(median, MEDIANS),
    Feature("save", CASUAL, lambda model, out: model.save(out / "model.ibcc")),
    Feature("load", CASUAL, lambda file: ibcc.load(file), {"file": "model.ibcc"}),
    *(Feature("write results", crowd, write_results) for crowd in (CASUAL, MANY)),
    Feature("report", DEEP, lambda model, out: ibcc.report.write_report(out / "report.html", model)),
    *(project("fit", one, lambda export: ibcc.Project().fit(export).subjects_) for one in WORKFLOWS),
    project("load", SEVERAL, lambda saved: ibcc.Project.load(saved).subjects_),
    project("load and update", SEVERAL, lambda saved, export: ibcc.Project.load(saved).update(export)),
    project("load and save", SEVERAL, lambda saved, out: ibcc.Project.load(saved, report=False).save(out)),
    *(Feature("marks", one, lambda marks: ibcc.Marks().fit(marks).marks_) for one in (POINTS, *CROWDED)),
    *(
        Feature("compare marks", one, lambda marks, expert: ibcc.compare_marks(marks, expert))
        for one in (BOXES, *CROWDED)
    ),
    *(Feature("audit", crowd, lambda model: ibcc.audit(model)) for crowd in (CASUAL, MANY)),
    *(Feature("counts", crowd, lambda audited: ibcc.counts(audited)) for crowd in (CASUAL, MANY)),
    Feature(
        "candidates, among the tables", BUSY, lambda audited: dict(Choice.of(audited, check=False).tables())
    ),
    Feature("groups, found", TEAM, lambda with_machines: ibcc.IBCC().fit(with_machines)),
    Feature(
        "groups, declared",
        TEAM,
        lambda with_machines: ibcc.IBCC(groups={"machines": range(-8, 0)}).fit(with_machines),
    ),
    *(Feature("agreement", crowd, lambda labels: ibcc.agreement(labels)) for crowd in (TEAM, CASUAL, MANY)),
    command(SMALL, "inspect export.csv"),
    command(CASUAL, "convert table.csv --out labels.parquet"),
    command(SMALL, "fit export.csv --gold gold.csv --out results"),
    command(CASUAL, "fit table.csv --no-report --out results"),
    command(DEEP, "fit table.parquet --method vb --no-report --out results"),
    command(BUSY, "compare table.csv --gold gold.csv --out results"),
    command(BUSY, "update model.ibcc latest.csv --no-report --out results"),
    command(MANY, "predict model.ibcc table.csv --out results"),
    command(DEEP, "communities model.ibcc --out results"),
    command(BUSY, "next model.ibcc --out results"),
    command(SMALL, "replay table.csv --gold truth.csv --out results"),
    command(SYSTEMS, "fuse table.csv --gold gold.csv --out fused.csv"),
    command(Answers("text", MEDIANS["text"]), "median table.csv --kind text --out medians.csv"),
    *(command(one, "fit export.csv --out results") for one in WORKFLOWS),
    command(SEVERAL, "update saved export.csv --out results"),
    *(command(one, "next saved --out results") for one in (SURVEY, TREE)),
    command(POINTS, "fit marks.csv --gold expert.csv --out results"),
    command(TEAM, "fit with_machines.csv --out results"),
    command(BUSY, "audit saved"),
    command(TEAM, "agreement table.csv --out results"),
]


def input_files(feature: Feature, inputs: Inputs) -> dict[str, str]:
    """The file behind each parameter of a library call."""
    names = [name for name in inspect.signature(feature.run).parameters if name != "out"]
    return {name: str(inputs.path(feature.files.get(name, f"{name}.pickle"))) for name in names}


def timed_call(
    feature: Feature, out: Path, clock: Callable[[], float], files: dict[str, str], run: Any = None
) -> float:
    """One call's seconds. Inputs are loaded afresh, so that nothing cached on them carries over."""
    given: dict[str, Any] = {
        name: path if feature.files else pickle.loads(Path(path).read_bytes()) for name, path in files.items()
    }
    if "out" in inspect.signature(feature.run).parameters:
        given["out"] = out
    start = clock()
    (run or feature.run)(**given)
    return clock() - start


def serve(job: Path) -> None:
    """In the child: warm up on the first size, then measure the others, smallest first."""
    warnings.simplefilter("ignore", ibcc.Notice)
    position, (warm_up, *sizes), profile, cpu = json.loads(job.read_text())
    feature, clock = FEATURES[position], time.process_time if cpu else time.perf_counter
    call = functools.partial(timed_call, feature, job.parent, clock)
    call(warm_up)
    figures = [psutil.Process().memory_info().rss / 1e6]
    for files in sizes:
        times = [call(files)]
        figures.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / PEAK_PER_MB)
        while len(times) < 3 and sum(times) < ENOUGH_SECONDS:
            times.append(call(files))
        figures.append(min(times))
    if profile:
        profiler = cProfile.Profile()
        call(sizes[-1], functools.partial(profiler.runcall, feature.run))
        profiler.dump_stats(job.with_name("profile"))
    job.write_text(json.dumps(figures))


def command_words(words: str, inputs: Inputs, out: Path) -> list[Any]:
    *given, target = words.split()
    if given[-1] != "--out":
        given, target = [*given, target], ""
    resolved = [inputs.path(word) if word in WRITERS else word for word in given]
    return ["-m", "ibcc", *resolved, *([out / target] if target else [])]


def timed_command(words: list[Any], cpu: bool) -> tuple[float, float]:
    """A command's seconds and peak memory."""
    before = os.times()
    seconds, peak = run_process(*words)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return used if cpu else seconds, peak


def measure(position: int, sizes: list[Inputs], out: Path, profile: bool, cpu: bool) -> dict[str, Any]:
    feature = FEATURES[position]
    if isinstance(feature.run, str):
        usual, large = (command_words(feature.run, inputs, out) for inputs in sizes[1:])
        # The first of the two runs may have to compile.
        idle, (seconds, peak) = "", min(timed_command(usual, cpu) for _ in range(2))
        large_seconds, large_peak = timed_command(large, cpu)
        if profile:
            run_process("-m", "cProfile", "-o", out / "profile", *large)
    else:
        job = out / "job.json"
        job.write_text(
            json.dumps([position, [input_files(feature, inputs) for inputs in sizes], profile, cpu])
        )
        run_process("-m", __spec__.name, "--serve", job)
        idle, peak, seconds, large_peak, large_seconds = json.loads(job.read_text())
    if profile:
        pstats.Stats(str(out / "profile"), stream=sys.stderr).sort_stats("tottime").print_stats(12)
    return {
        "feature": feature.name.partition(" --out")[0],
        "input": feature.recipe,
        "s": seconds,
        "s at 10x": large_seconds,
        "time ratio": large_seconds / seconds,
        "idle MB": idle,
        "MB": peak,
        "MB at 10x": large_peak,
        "memory ratio": large_peak / peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--times", type=float, default=1.0, help="multiply every input's items by this")
    parser.add_argument("--keep", type=Path, help="keep the inputs here, and use them again")
    parser.add_argument("--profile", action="store_true", help="also profile each row at the larger size")
    parser.add_argument("--cpu", action="store_true", help="count processor seconds, on a busy machine")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.serve)
    words = arguments.words or [""]
    titles = [f"{feature.name} ({feature.recipe})" for feature in FEATURES]
    chosen = [n for n, title in enumerate(titles) if any(word in title for word in words)]
    if not chosen:
        parser.error(f"No row's name or input holds any of {words}.")
    warnings.simplefilter("ignore", ibcc.Notice)
    rows, failed, inputs = [], [], functools.cache(Inputs)
    with tempfile.TemporaryDirectory() as scratch:
        for position in chosen:
            recipe, root = FEATURES[position].recipe, arguments.keep or Path(scratch)
            sizes = [inputs(recipe, arguments.times * scale, root) for scale in (0.1, 1, 10)]
            with tempfile.TemporaryDirectory() as out:
                try:
                    row = measure(position, sizes, Path(out), arguments.profile, arguments.cpu)
                except RuntimeError as error:  # The other rows are still worth their minutes.
                    failed.append(str(error))
                    continue
            rows.append(row)
            print(titles[position] + ": {s:.3f} s, then {s at 10x:.3f} s".format_map(row), file=sys.stderr)
    print_table(rows)
    over = [
        "{feature} ({input})".format_map(row)
        for row in rows
        if row["time ratio"] > MOST_TIME or row["memory ratio"] > MOST_MEMORY
    ]
    print(f"Over {MOST_TIME}x the time or {MOST_MEMORY}x the memory: {'; '.join(over) or 'none'}.")
    if failed:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()
