"""Real exports against a plain reading with `csv` and `json`."""

import csv
import io
import json

import pytest

from ibcc.readers.reading import inspect_labels, read_questions

USABLE = {
    "andromeda": ["3149 T1"],
    "cats": [],
    "chicago": ["3054 T0"],
    "kenya": ["2030 T0", "2030 T1", "2030 T3"],
    "michigan": ["2276 T2", "2276 T3"],
    "nepal_2015": ["945 T1", "945 T2", "945 init"],
    "small": ["10 T0", "10 T1"],
    "small_workflows": [],
}

OFFERED = {("kenya", "IMPALA"): (306, 307), ("kenya", "ZEBRA"): (304, 307), ("kenya", "NTHNGHR"): (0, 63)}
KENYA_IDS = {"GRFF": "GIRAFFE", "HMN": "HUMAN", "LPHNT": "ELEPHANT", "LVSTCK": "LIVESTOCK"}


def records(path, **dialect):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"), newline=""), **dialect))


def plain_reading(rows, workflow, task, kind):
    """(subject, volunteer, answer or set of options, major version) for each volunteer's first crowd answer."""
    first, renamed = {}, KENYA_IDS if workflow == "2030" else {}
    for row in sorted(rows, key=lambda row: row["created_at"]):
        values = [one["value"] for one in json.loads(row["annotations"]) if one["task"] == task]
        if (
            row["workflow_id"] != workflow
            or row["gold_standard"] == "true"
            or not values
            or values[0] is None
        ):
            continue
        if isinstance(value := values[0], list) != (kind != "single"):
            continue
        if kind in ("single", "drawing"):
            answer = str(value if kind == "single" else len(value))
        else:
            answer = frozenset(
                renamed.get(one["choice"], one["choice"]) if kind == "survey" else one for one in value
            )
        volunteer = row["user_id"] if row["user_id"] not in ("", "NA") else "at " + row["user_ip"]
        first.setdefault(
            (next(iter(json.loads(row["subject_data"]))), volunteer),
            (answer, int(row.get("workflow_version", "0").split(".")[0])),
        )
    return [(*key, *rest) for key, rest in first.items()]


def by_volunteer(triples):
    """Each volunteer's answers. Those who were logged out are known only by their answers."""
    groups = {}
    for item, worker, answer in triples:
        groups.setdefault(worker, []).append((item, answer))
    return sorted((worker * worker.isdigit(), sorted(answers)) for worker, answers in groups.items())


def test_every_real_export_is_covered(data_dir):
    expected = {f"zooniverse_{name}" for name in USABLE} | {"toloka_science_questions"}
    assert {path.stem for path in (data_dir / "exports").iterdir()} == expected


@pytest.mark.parametrize("name", USABLE)
def test_zooniverse_exports_match_a_plain_reading(data_dir, kit, name):
    path = data_dir / "exports" / f"zooniverse_{name}.csv"
    rows, tasks = records(path), inspect_labels(path).tasks
    assert [f"{task.workflow} {task.task}" for task in tasks if task.usable] == USABLE[name]
    for task in tasks:
        assert task.error is None and task.rows_used + sum(task.left_out.values()) == len(rows)
        expected = plain_reading(rows, task.workflow, task.task, task.kind)
        questions = read_questions(path, workflow=task.workflow, task=task.task)
        if questions[0].option is not None:
            assert {labels.option for labels in questions} >= frozenset().union(*(row[2] for row in expected))
        for labels in questions:
            option = labels.option
            low, high = OFFERED.get((name, option), (0, 10**9))
            wanted = [
                (*row[:2], row[2] if option is None else ["no", "yes"][option in row[2]])
                for row in expected
                if low <= row[3] <= high
            ]
            assert by_volunteer(kit.triples(labels)) == by_volunteer(wanted)


def test_toloka_matches_a_plain_reading(data_dir, kit):
    path = data_dir / "exports" / "toloka_science_questions.tsv"
    names = ("ASSIGNMENT:task_id", "ASSIGNMENT:worker_id", "OUTPUT:answer", "GOLDEN:answer")
    rows = [tuple(row[name] for name in names) for row in records(path, delimiter="\t")]
    labels = kit.read(path)
    assert kit.triples(labels) == [row[:3] for row in rows]
    assert labels.gold.to_dict() == {row[0]: row[3] for row in rows if row[3]}
    assert inspect_labels(path).tasks[0].rows_used == len(rows)
