"""Writing simulated labels as a Zooniverse classification export, to try a pipeline before real data comes."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import polars as pl
import polars.selectors as cs

from ibcc.data.gold import as_gold
from ibcc.data.sightings import sightings_in
from ibcc.data.tables import to_polars
from ibcc.files import PathLike, replacing

GOLD_FIELD = "#truth"
SIMULATED = "Simulated by ibcc"
"""The workflow name by which a simulated export is known."""

_BATCH_ROWS = 50_000
_FIRST_ID = 100_000_001
_BROWSER = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Simulated/1.0 Safari/537.36"
)


def write_zooniverse_export(
    labels_frame: Any,
    path: PathLike,
    gold: Any = None,
    *,
    question: str = "What does this subject show?",
    wording: Mapping[str, str] | None = None,
    metadata: bool = True,
) -> None:
    """Write a frame of `item, worker, label[, time]` as an export with the single-answer task T0.

    Items become subject ids and workers user ids, so that reading gives the same labels back, marked as
    simulated. `gold` goes into the subject field "#truth". A name that ends in .gz is compressed.

    With a `task` column, a worker's rows on an item are one classification, as in a decision tree, and
    `wording` gives each task's question. A row with `sightings` (see `simulate_survey`) in place of a
    `label` answers a survey. `metadata=False` leaves out the browser's details, which are most of a file.
    """
    frame = to_polars(labels_frame.to_frame() if hasattr(labels_frame, "answers") else labels_frame)
    frame = frame.with_columns(pl.col("item", "worker").cast(pl.String))
    frame = _classifications(frame, question, wording or {}).with_row_index("row")
    if "time" not in frame.columns or not frame["time"].dtype.is_temporal():
        order = pl.col("time").rank("ordinal") if "time" in frame.columns else pl.col("row")
        frame = frame.with_columns(time=pl.datetime(2024, 1, 1) + pl.duration(seconds=order))
    truth = pl.lit(None, pl.String)
    if gold is not None:
        known = to_polars(as_gold(gold).to_frame()).cast(pl.String).unique("item")
        truth = pl.col("item").replace_strict(known["item"], known["truth"], default=None)
    frame = frame.with_columns(pl.col("time").cast(pl.Datetime("us")), truth=truth)
    opener: Any = gzip.open if Path(path).suffix == ".gz" else open
    with replacing(path) as temporary, opener(temporary, "wb") as file:
        for start in range(0, max(len(frame), 1), _BATCH_ROWS):
            file.write(
                _export_rows(frame[start : start + _BATCH_ROWS], metadata)
                .write_csv(include_header=not start)
                .encode()
            )


def _classifications(frame: pl.DataFrame, question: str, wording: Mapping[str, str]) -> pl.DataFrame:
    """A row for each classification, with the JSON of its `answers`."""
    task = pl.col("task").cast(pl.String) if "task" in frame.columns else pl.lit("T0")
    answers = []
    if "sightings" in frame.columns:
        labels = frame["sightings"].cast(pl.String)
        values = {label: _survey_value(label) for label in labels.drop_nulls().unique()}
        opening = pl.struct(task=task).struct.json_encode().str.strip_suffix("}")
        answers.append(opening + ',"value":' + pl.lit(labels.replace_strict(values, default=None)) + "}")
    if "label" in frame.columns:
        prompt = task.replace_strict(dict(wording), default=question, return_dtype=pl.String)
        annotation = pl.struct(task=task, task_label=prompt, value=pl.col("label").cast(pl.String))
        answers.append(annotation.struct.json_encode())
    frame = frame.with_columns(answers=pl.coalesce(answers))
    if "task" not in frame.columns:
        return frame
    joined = (pl.col("answers").str.join(","), cs.by_name("time", require_all=False).first())
    return frame.group_by("item", "worker", maintain_order=True).agg(joined)


def _survey_value(label: str) -> str:
    sightings = sightings_in(label).items()
    return msgspec.json.encode(
        [{"choice": one, "answers": given, "filters": {}} for one, given in sightings]
    ).decode()


def _export_rows(rows: pl.DataFrame, with_metadata: bool) -> pl.DataFrame:
    addresses = pl.Series(pd.util.hash_array(rows["worker"].to_numpy()))
    rows = rows.with_columns(digits=addresses.cast(pl.String).str.zfill(20))
    finished = pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    size = pl.struct(clientWidth=600, clientHeight=450, naturalWidth=1200, naturalHeight=900)
    metadata = pl.struct(
        source=pl.lit("api"),
        session=pl.concat_str(["digits"] * 4).str.slice(0, 64),
        viewport=pl.struct(width=1440, height=900),
        started_at=(pl.col("time") - pl.duration(seconds=8)).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
        user_agent=pl.lit(_BROWSER),
        utc_offset=pl.lit("0"),
        finished_at=finished,
        live_project=True,
        user_language=pl.lit("en"),
        subject_dimensions=pl.concat_list(size, size),
        subject_selection_state=pl.struct(retired=False, selected_at=finished, already_seen=False),
    )
    fields = pl.struct(
        pl.col("truth").alias(GOLD_FIELD), retired=pl.lit(None), filename=pl.col("item") + ".png"
    )
    key = pl.struct(key="item").struct.json_encode().str.strip_prefix('{"key":').str.strip_suffix("}")
    return rows.select(
        classification_id=pl.col("row").cast(pl.UInt64) + _FIRST_ID,
        user_name="worker",
        user_id="worker",
        user_ip="digits",
        workflow_id=1,
        workflow_name=pl.lit(SIMULATED),
        workflow_version=pl.lit("1.1"),
        created_at=pl.col("time").dt.to_string("%Y-%m-%d %H:%M:%S UTC"),
        gold_standard=pl.lit(None, pl.String),
        expert=pl.lit(None, pl.String),
        metadata=metadata.struct.json_encode() if with_metadata else pl.lit("{}"),
        annotations="[" + pl.col("answers") + "]",
        subject_data="{" + key + ":" + fields.struct.json_encode() + "}",
        subject_ids="item",
    )
