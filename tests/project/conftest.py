import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ibcc.cli import main

WEATHER = ["Clear", "Flooded", "Raining"]


def export_rows(n_subjects=40, workflow=1, wording="Is there an animal?", seed=0):
    """A simulated export of two questions and a survey. Volunteer 0 is logged out, and subjects have a #truth."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(n_subjects):
        truth = ["No", "Yes"][subject % 2]
        for user in rng.choice(8, 4, replace=False):
            slips = rng.random(3) < 0.15
            species = [
                {"choice": ["DEER", "FOX"][(subject // 2 + slips[2]) % 2], "answers": {}, "filters": {}}
            ]
            annotations = [
                {"task": "T0", "task_label": wording, "value": ["No", "Yes"][(subject + slips[0]) % 2]},
                {"task": "T1", "task_label": "Weather?", "value": WEATHER[(subject + slips[1]) % 3]},
                {"task": "T2", "value": species},
            ]
            rows.append(
                {
                    "classification_id": 1000 * workflow + len(rows),
                    "user_name": f"person-{user}" if user else "not-logged-in-abc",
                    "user_id": 70 + user if user else "",
                    "workflow_id": workflow,
                    "workflow_name": "Traps",
                    "workflow_version": "1.1",
                    "created_at": f"{pd.Timestamp('2024-01-01') + pd.Timedelta(hours=len(rows))} UTC",
                    "metadata": "{}",
                    "annotations": json.dumps(annotations),
                    "subject_data": json.dumps({subject: {"#truth": truth} if subject < 10 else {}}),
                    "subject_ids": subject,
                }
            )
    return pd.DataFrame(rows)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """all.csv and its parts early.csv and late.csv in the working folder, and the function that made their rows."""
    monkeypatch.chdir(tmp_path)
    rows = export_rows()
    for name, part in {"all": rows, "early": rows[:120], "late": rows[120:]}.items():
        part.to_csv(f"{name}.csv", index=False)
    return export_rows


@pytest.fixture
def run(capsys):
    """Run a command, require its exit status, and give all that it printed on one line."""

    def run(words, status=0):
        ended = main(shlex.split(words))
        printed = " ".join(" ".join(capsys.readouterr()).split())
        assert ended == status, printed
        return printed

    return run


@pytest.fixture
def contents():
    """Every file in a folder, by name."""
    return lambda folder: {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }
