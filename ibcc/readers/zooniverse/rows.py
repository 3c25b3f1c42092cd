"""One export's rows: who classified which subject, when, and with which pattern of answers.

Addresses, sessions and browser details go no further than this file.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec
import polars as pl

from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, notify
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, as_text
from ibcc.readers.options import Options, flag
from ibcc.readers.questions import stable_keys
from ibcc.readers.table import LINE, Table
from ibcc.readers.zooniverse.annotations import GRID, Patterns, split_grid
from ibcc.readers.zooniverse.workflows import parse_version, show, with_lost_zeros

_decode = msgspec.json.Decoder(dict[str, dict[str, Any] | None]).decode
_HEADERS = {
    "id": "classification_id",
    "account": "user_name",
    "user": "user_id",
    "workflow": "workflow_id",
    "workflow_name": "workflow_name",
    "version": "workflow_version",
    "time": "created_at",
    "is_gold": "gold_standard",
    "annotations": "annotations",
    "item": "subject_ids",
}
_JSON = ("annotations", "metadata", "subject_data")
_RECURRING = ("workflow", "workflow_name", "version", "user", "account", "item")
_TIME = "%Y-%m-%d %H:%M:%S UTC"
_FEEDBACK = re.compile(r"#feedback_\w+_(id|answer)")
_MAY_BE_NA = ("id", "user", "workflow", "version", "time", "item")


class Subjects:
    """Keeps what is needed of the first row of each subject in each workflow."""

    def __init__(self, wanted: Sequence[str], has_drawings: bool = False) -> None:
        self.wanted, self.has_drawings = list(dict.fromkeys(wanted)), has_drawings
        self.names: dict[str, None] = {}
        """Every field that was seen."""
        self.whole: dict[tuple[str, str], dict[str, Any]] = {}
        """All the fields of training subjects and of those that may be drawn on, by workflow and subject."""
        self._rows: dict[tuple[str, str], tuple[Any, ...]] = {}

    def gather(self, rows: pl.DataFrame, every: bool = False) -> pl.Series:
        """Take in a batch, and mark its rows whose cell is broken. Only cells that matter are decoded."""
        firsts = rows.with_row_index("at")
        if not (every or self.wanted or self.has_drawings):
            firsts = firsts.filter(pl.col("subject_data").str.contains("#training_subject|#feedback_"))
        sizes = [
            _in_metadata(f"natural{side}").cast(pl.Float64, strict=False)
            if self.has_drawings
            else pl.lit(None)
            for side in ("Width", "Height")
        ]
        firsts = firsts.select("at", "workflow", "item", "subject_data", width=sizes[0], height=sizes[1])
        broken = []
        for at, workflow, item, cell, *size in firsts.iter_rows():
            if (workflow, item) not in self._rows:
                try:
                    self._add((workflow, item), cell or "{}", size)
                except JSON_ERRORS:
                    broken.append(at)
        return pl.int_range(len(rows), eager=True).is_in(broken)

    def _add(self, key: tuple[str, str], cell: str, size: list[float | None]) -> None:
        # Of several subjects, the one with the lowest id speaks for the group.
        subjects = sorted(_decode(cell).items(), key=lambda entry: natural(entry[0]), reverse=True)
        fields = {name.strip(): value for _, subject in subjects for name, value in (subject or {}).items()}
        self.names.update(dict.fromkeys(fields))
        is_training = ("#training_subject" in cell or "#feedback_" in cell) and _is_training(fields)
        if is_training or self.has_drawings:
            self.whole[key] = fields
        self._rows[key] = (is_training, *size, *(field_text(fields, name) for name in self.wanted))

    def table(self) -> pl.DataFrame:
        """`workflow, item, is_training, image_width, image_height`, and `field NAME` for each wanted field."""
        schema = {"workflow": pl.String, "item": pl.String, "is_training": pl.Boolean}
        schema |= {"image_width": pl.Float64, "image_height": pl.Float64}
        schema |= {f"field {name}": pl.String for name in self.wanted}
        return pl.DataFrame([(*key, *values) for key, values in self._rows.items()], schema, orient="row")


def field_text(fields: dict[str, Any], name: str) -> str | None:
    """A subject's field, or None where it is blank."""
    return (as_text(fields.get(name)) or "").strip() or None


def natural(key: str) -> tuple[int, str]:
    """Sorts 9 before 10, and T9 before T10."""
    return len(key), key


def _is_training(fields: dict[str, Any]) -> bool:
    if declared := field_text(fields, "#training_subject"):
        return declared.casefold() in ("true", "1", "yes")
    return any(_FEEDBACK.fullmatch(name) and field_text(fields, name) for name in fields)


def has_drawings(table: Table) -> bool:
    """Whether any of the first rows has a mark. Only then are pictures' names and sizes worth reading."""
    cells = table.sample({"annotations": table.require("annotations")})["annotations"]
    return bool(cells.str.contains(r'"tool(Index)?"\s*:').any())


def read_rows(table: Table, patterns: Patterns, subjects: Subjects, options: Options) -> pl.DataFrame:
    """The rows, in order of classification."""
    batches = []
    for batch in table.batches(_wanted_columns(table, subjects, options), raw=_JSON):
        batch = _with_usual_columns(_with_grids_split(batch), options)
        batch = table.reject(batch, subjects.gather(batch), LINE, "the subject_data is not a JSON object")
        batch = batch.hstack(patterns.number(batch["annotations"]))
        batches.append(batch.drop(*_JSON, "address", strict=False))
    rows = pl.concat(batches, how="diagonal", rechunk=False)
    del batches
    is_resaved = table.first_is_unnamed or rows["odd_time"].count() > 0 or bool(rows["is_retyped"].any())
    rows = _with_all_times(table, rows.drop("is_retyped"), options)
    rows = _with_row_keys(table, _with_clean_subjects(table, rows))
    return _with_workers(_with_clean_versions(rows, table.short_name, is_resaved), options)


def _wanted_columns(table: Table, subjects: Subjects, options: Options) -> dict[str, str]:
    """The columns to parse. The largest, `metadata`, is skipped unless an option or the export needs it."""
    if options.worker not in (None, "user_id", "user_name"):
        raise InputError(f"In a Zooniverse export, {flag('worker')} is user_id or user_name.")
    wanted = {name: found for name, header in _HEADERS.items() if (found := table.find(header))}
    if "user" not in wanted and "account" not in wanted:
        table.require("user_name")
    if options.live_only or options.logged_out == "by-session":
        wanted["metadata"] = table.require("metadata")
    if (subjects.has_drawings or not {"id", "version"} <= wanted.keys()) and (
        found := table.find("metadata")
    ):
        wanted["metadata"] = found
    if subjects.wanted or options.before_retirement or table.find("subject_data"):
        wanted["subject_data"] = table.require("subject_data")
    if "account" not in wanted and (found := table.find("user_ip")):
        wanted["address"] = found
    return wanted


def _in_metadata(key: str) -> pl.Expr:
    return pl.col("metadata").str.extract(rf'"{key}"\s*:\s*"?([^",}}]*)')


def _with_grids_split(batch: pl.DataFrame) -> pl.DataFrame:
    """Give each subject of a grid a row of its own, with the answers about its cell."""
    is_grid = batch["annotations"].cast(pl.String).str.contains(GRID, literal=True).fill_null(False)
    if not is_grid.any() or not {"id", "item"} <= set(batch.columns):
        return batch
    batch, split = batch.with_columns(pl.exclude(LINE).cast(pl.String)), []
    for row in batch.filter(is_grid).iter_rows(named=True):
        try:
            shares = split_grid(row["annotations"], (row["item"] or "").split(";"))
            fields = _decode(row.get("subject_data") or "{}")
        except JSON_ERRORS:
            split.append(row)  # It is reported as any broken row is.
            continue
        for subject, cell in shares.items():
            own = {"item": subject, "subject_data": as_text({subject: fields.get(subject)})}
            split.append(row | {"annotations": cell} | (own if subject else {}))
    return pl.concat([batch.filter(~is_grid), pl.DataFrame(split, batch.schema)]).sort(
        LINE, maintain_order=True
    )


def _with_usual_columns(batch: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Give a batch of any vintage the same columns."""
    given = set(batch.columns)
    blank = {name: pl.lit(None, pl.String) for name in (*_HEADERS, *_JSON, "address") if name not in given}
    plan = batch.lazy().with_columns(pl.exclude(LINE).cast(pl.String), **blank)
    plan = plan.with_columns(pl.when(pl.col(name) != "NA").then(name) for name in _MAY_BE_NA)
    plan = plan.with_columns(pl.col("id", "user", "workflow", "item").str.strip_suffix(".0"))
    is_unnamed = pl.col("account").str.starts_with("not-logged-in").fill_null(True)
    is_logged_out = pl.col("user").is_null() & (is_unnamed | (pl.col("account") == "NA"))
    origin = pl.coalesce("account", "address", pl.col(LINE).cast(pl.String))
    if options.logged_out == "by-session":
        origin += _in_metadata("session").fill_null("")
    derived = {
        "origin": pl.when(is_logged_out).then(origin.hash()),
        "account": pl.when(~is_logged_out).then("account"),
        "workflow": pl.col("workflow").fill_null(""),
    }
    if "item" not in given:
        derived["item"] = pl.col("subject_data").str.extract(r'^\s*\{\s*"([^"]+)"')
    elif batch["item"].cast(pl.String).str.contains(";", literal=True).any():
        # A group of subjects is the same item in whatever order they were shown.
        ids = (
            pl.col("item")
            .str.split(";")
            .list.eval(pl.element().sort_by(pl.element().str.len_bytes(), pl.element()))
        )
        derived["item"] = ids.list.join(";")
    if options.before_retirement:
        spelt = pl.col("subject_data").str.extract(r'"retired_at"\s*:\s*"([^"]{19})').str.replace("T", " ")
        derived["retired_at"] = spelt.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    if "version" not in given:
        derived["version"] = _in_metadata("workflow_version")
    derived["version"] = derived.get("version", pl.col("version")).fill_null("")
    if "id" not in given:
        derived["moment"] = (_in_metadata("started_at") + _in_metadata("finished_at")).fill_null(
            pl.col("time")
        )
    if options.live_only:
        derived["is_live"] = _in_metadata("live_project").ne_missing("false")
    derived |= {
        "is_gold": pl.col("is_gold").is_in(["true", "TRUE", "True", "1", "1.0"]).fill_null(False),
        "is_retired": pl.col("subject_data").str.contains(r'"retired_at"\s*:\s*"').fill_null(False),
        "n_counted": pl.col("subject_data")
        .str.extract(r'"classifications_count"\s*:\s*(\d+)')
        .cast(pl.UInt16, strict=False),
        "is_withdrawn": pl.col("subject_data").str.contains(r'"retirement_reason"\s*:\s*"(flagged|human)"'),
        "is_retyped": pl.col("is_gold").is_in(["NA", "TRUE", "True"]),
        "row_key": pl.col("id").cast(pl.UInt64, strict=False),
        "parsed": pl.col("time").str.to_datetime(_TIME, time_unit="us", strict=False, cache=False),
    }
    # Text is kept only where it could not be read, since millions of rows must stay small.
    plan = plan.with_columns(**derived).with_columns(
        pl.col(_RECURRING).cast(pl.Categorical),
        id=pl.when(pl.col("row_key").is_null()).then("id").cast(pl.Categorical),
        odd_time=pl.when(pl.col("parsed").is_null()).then("time").cast(pl.Categorical),
        time="parsed",
    )
    return plan.drop("parsed").collect(engine="in-memory")


def _with_all_times(table: Table, rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Read the times that are not spelt as Zooniverse spells them."""
    if rows["odd_time"].count():
        text = pl.coalesce(pl.col("odd_time").cast(pl.String), pl.col("time").dt.to_string(_TIME))
        settled = replace(options, dates=_date_order(table)) if options.dates == "auto" else options
        rows = with_times(table, rows.with_columns(time=text), settled)
        if "time" not in rows.columns or not rows["time"].dtype.is_temporal():
            rows = rows.with_columns(time=pl.lit(None, pl.Datetime("us")))
    return rows.drop("odd_time")


def _with_clean_subjects(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    ids = rows["item"].unique().drop_nulls().cast(pl.String)
    if len(rounded := ids.filter(ids.str.contains("E+", literal=True))):
        is_rounded = rows["item"].cast(pl.String).is_in(rounded.to_list())
        rows = table.reject(rows, is_rounded, "item", "a spreadsheet has rounded the subject id to {}")
    if tidy_ids(ids).equals(ids):
        return rows
    return rows.with_columns(tidy_ids(rows["item"].cast(pl.String)).cast(pl.Categorical))


def _date_order(table: Table) -> Literal["auto", "day-first", "month-first"]:
    """How a spreadsheet wrote 01/02/2024, judging by the dates in the metadata, which it left alone."""
    if not table.find("metadata"):
        return "auto"
    rows = table.sample({"time": table.require("created_at"), "metadata": table.require("metadata")})
    spelt = pl.col("time").str.replace(r"^0?(\d+)[/.-]0?(\d+)[/.-].*", "${1} ${2}")
    finished, iso = _in_metadata("finished_at"), r"^\d{4}-0?(\d+)-0?(\d+).*"
    day_first, month_first = rows.select(
        day=(spelt == finished.str.replace(iso, "${2} ${1}")).sum(),
        month=(spelt == finished.str.replace(iso, "${1} ${2}")).sum(),
    ).row(0)
    return "auto" if day_first == month_first else "day-first" if day_first > month_first else "month-first"


def _with_row_keys(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """A row is known by its classification id or, in an export that has none, by its content."""
    if "moment" in rows.columns:
        content = stable_keys(rows["user"], rows["workflow"], rows["item"], rows["moment"])
        occurrence = pl.DataFrame({"key": content}).select(pl.int_range(pl.len()).over("key")).to_series()
        return rows.with_columns(row_key=stable_keys(content, occurrence)).drop("moment", "id")
    rows = table.reject(
        rows, rows["row_key"].is_null(), "id", "the classification_id {} is not a whole number"
    )
    return (rows if rows["row_key"].is_sorted() else rows.sort("row_key", maintain_order=True)).drop("id")


def _with_workers(rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Name a logged-out volunteer after their first row.

    An export's digits for an address mean nothing in another export, whereas a row belongs to one person.
    """
    firsts = rows.select("origin", "row_key").drop_nulls().unique("origin", keep="first")
    names = ("logged-out-" + firsts["row_key"].cast(pl.String)).cast(pl.Categorical)
    stand_in = pl.col("origin").replace_strict(firsts["origin"], names, default=None) if len(firsts) else None
    order = ("account", "user") if options.worker == "user_name" else ("user", "account")
    rows = rows.with_columns(
        worker=pl.coalesce(*order, stand_in), is_logged_out=pl.col("origin").is_not_null()
    )
    return rows.drop("origin", "user")


def _with_clean_versions(rows: pl.DataFrame, name: str, is_resaved: bool) -> pl.DataFrame:
    found = rows.select("workflow", "version").unique().rows()
    pairs = {key: parse_version(key[1]) for key in found}
    for workflow in sorted({workflow for workflow, _ in found}) if is_resaved else ():
        own = {key: pair for key, pair in pairs.items() if key[0] == workflow}
        if mended := with_lost_zeros(set(own.values())):
            pairs |= {key: mended.get(pair, pair) for key, pair in own.items()}
            changes = ", ".join(f"{show(old)} as {show(new)}" for old, new in mended.items())
            notify(f"{name} was re-saved with versions as decimals, which drops zeros. Read {changes}.")
    changed = [(*key, show(pair)) for key, pair in pairs.items() if show(pair) != key[1]]
    if not changed:
        return rows
    clean = pl.DataFrame(changed, schema=["workflow", "version", "clean"], orient="row").cast(pl.Categorical)
    rows = rows.join(clean, on=["workflow", "version"], how="left", maintain_order="left")
    return rows.with_columns(version=pl.coalesce("clean", "version")).drop("clean")
