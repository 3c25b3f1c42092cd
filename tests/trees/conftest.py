import json

import pandas as pd
import pytest


@pytest.fixture
def export_of(tmp_path, monkeypatch):
    """Write a frame of item, worker and a column for each task as an export, in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(frame, retired=(), name="export.csv", workflow=77):
        rows = []
        for number, (item, worker, *answers) in enumerate(frame.itertuples(index=False)):
            annotations = [
                {"task": task, "value": value, "task_label": f"{task}?"}
                if task.startswith("text")
                else {"task": task, "task_label": f"{task}?", "value": value}
                for task, value in zip(frame.columns[2:], answers, strict=True)
                if isinstance(value, list) or pd.notna(value)
            ]
            status = {"retired_at": "2025-01-01T00:00:00Z", "retirement_reason": dict(retired).get(item)}
            status = status if item in retired else None
            rows.append(
                {
                    "classification_id": 1_000_000 * workflow + number,
                    "user_name": f"person{worker}",
                    "user_id": 100 + worker,
                    "workflow_id": workflow,
                    "workflow_name": "Galaxies",
                    "workflow_version": "1.1",
                    "created_at": f"{pd.Timestamp('2024-01-01') + pd.Timedelta(minutes=number)} UTC",
                    "metadata": "{}",
                    "annotations": json.dumps(annotations),
                    "subject_data": json.dumps({item: {"retired": status, "file": f"{item}.png"}}),
                    "subject_ids": item,
                }
            )
        pd.DataFrame(rows).to_csv(name, index=False)
        return name

    return write
