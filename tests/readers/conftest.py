import csv
import io
import itertools
import json

import pytest

from ibcc.errors import collect_notices
from ibcc.readers.reading import read_labels

EXPORT_HEADER = [
    *(
        "classification_id",
        "user_name",
        "user_id",
        "user_ip",
        "workflow_id",
        "workflow_name",
        "workflow_version",
    ),
    *("created_at", "gold_standard", "expert", "metadata", "annotations", "subject_data", "subject_ids"),
]


def _csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def _export_row(number, subject, user, value=..., **given):
    """An invented classification. An integer `user` is logged in, and text is a logged-out address."""
    is_known = isinstance(user, int)
    annotations = given.pop("annotations", None)
    if annotations is None:
        annotations = [] if value is ... else [{"task": "T0", "task_label": "What is it?", "value": value}]
    row = {
        "classification_id": 100 + number,
        "user_name": f"name{user}" if is_known else f"not-logged-in-{user}",
        "user_id": user if is_known else "",
        "user_ip": "feedface" if is_known else user,
        "workflow_id": 7,
        "workflow_name": "Pets",
        "workflow_version": "3.4",
        "created_at": f"2021-03-14 05:{number // 60 % 60:02}:{number % 60:02} UTC",
        "metadata": json.dumps(
            {"live_project": True, "user_agent": "Browser/9", **given.pop("metadata", {})}
        ),
        "annotations": annotations if isinstance(annotations, str) else json.dumps(annotations),
        "subject_data": json.dumps({str(subject): {"retired": None, **given.pop("fields", {})}}),
        "subject_ids": subject,
        **given,
    }
    return [row.get(name, "") for name in EXPORT_HEADER]


class Kit:
    """Writes invented files, and reads them as lists that are easy to compare."""

    csv = staticmethod(_csv)

    def __init__(self, folder):
        self.folder, self.numbers, self.notices = folder, itertools.count(), ""

    def file(self, content, name=None):
        path = self.folder / (name or f"file{next(self.numbers)}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @staticmethod
    def export_rows(*rows):
        """Each row is (subject, user[, value][, settings])."""
        built = [EXPORT_HEADER]
        for number, row in enumerate(rows):
            has_settings = isinstance(row[-1], dict) and not {"choice", "select_label"} & row[-1].keys()
            built.append(
                _export_row(number, *row[:-1], **row[-1]) if has_settings else _export_row(number, *row)
            )
        return built

    def export(self, *rows):
        return self.file(_csv(self.export_rows(*rows)))

    def read(self, source, **options):
        with collect_notices(quiet=True) as notices:
            labels = read_labels(self.file(source) if isinstance(source, str | bytes) else source, **options)
        self.notices = " ".join(notices)
        return labels

    def rows(self, source, **options):
        return self.triples(self.read(source, **options))

    def answers(self, source, **options):
        return [row[2] for row in self.rows(source, **options)]

    @staticmethod
    def triples(labels):
        return list(labels.to_frame()[["item", "worker", "label"]].itertuples(index=False, name=None))


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    return Kit(tmp_path_factory.mktemp("inputs"))
