"""One export's rows: who classified which subject, when, and with which pattern of answers.

Addresses, sessions and browser details go no further than this step.
"""

from dataclasses import replace
from typing import Literal

import polars as pl

from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, collect_notices, notify
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, as_text
from ibcc.readers.options import Options, flag
from ibcc.readers.questions import stable_keys
from ibcc.readers.table import LINE, Table
from ibcc.readers.zooniverse.annotations import GRID, Patterns, split_grid
from ibcc.readers.zooniverse.subjects import Subjects, decode_subjects, in_metadata
from ibcc.readers.zooniverse.versions import parse_version, show, with_lost_zeros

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
_MAY_BE_NA = ("id", "user", "workflow", "version", "time", "item")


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


def read_subjects(table: Table, subjects: Subjects, options: Options) -> None:
    """Pass over the rows once more, for their subjects alone."""
    headers = {name: _HEADERS.get(name, name) for name in ("workflow", "item", "subject_data", "metadata")}
    wanted = {name: found for name, header in headers.items() if (found := table.find(header))}
    keys = [name for name in wanted if name != "metadata"]
    with collect_notices(quiet=True):
        for batch in table.uncounted().batches(wanted, raw=_JSON):
            firsts = batch.unique(keys, keep="first", maintain_order=True)
            subjects.gather(_with_usual_columns(firsts, options))


def _wanted_columns(table: Table, subjects: Subjects, options: Options) -> dict[str, str]:
    """The columns to parse. The largest, `metadata`, is skipped unless an option or the export needs it."""
    if options.worker not in (None, "user_id", "user_name"):
        raise InputError(f"In a Zooniverse export, {flag('worker')} is user_id or user_name.")
    wanted = {name: found for name, header in _HEADERS.items() if (found := table.find(header))}
    if "user" not in wanted and "account" not in wanted:
        table.require("user_name")
    if options.live_only or options.logged_out == "by-session":
        wanted["metadata"] = table.require("metadata")
    if not {"id", "version"} <= wanted.keys() and (found := table.find("metadata")):
        wanted["metadata"] = found
    if subjects.wanted or options.before_retirement or table.find("subject_data"):
        wanted["subject_data"] = table.require("subject_data")
    if "account" not in wanted and (found := table.find("user_ip")):
        wanted["address"] = found
    return wanted


def _with_grids_split(batch: pl.DataFrame) -> pl.DataFrame:
    """Give each subject of a grid a row of its own, with the answers about its cell."""
    is_grid = batch["annotations"].cast(pl.String).str.contains(GRID, literal=True).fill_null(False)
    if not is_grid.any() or not {"id", "item"} <= set(batch.columns):
        return batch
    batch, split = batch.with_columns(pl.exclude(LINE).cast(pl.String)), []
    for row in batch.filter(is_grid).iter_rows(named=True):
        try:
            shares = split_grid(row["annotations"], (row["item"] or "").split(";"))
            fields = decode_subjects(row.get("subject_data") or "{}")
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
    version = in_metadata("workflow_version") if "version" in blank else pl.col("version")
    derived = {
        "item": _item(batch),
        "workflow": pl.col("workflow").fill_null(""),
        "version": version.fill_null(""),
        "is_gold": pl.col("is_gold").is_in(["true", "TRUE", "True", "1", "1.0"]).fill_null(False),
        "is_retyped": pl.col("is_gold").is_in(["NA", "TRUE", "True"]),
        "row_key": pl.col("id").cast(pl.UInt64, strict=False),
        "parsed": pl.col("time").str.to_datetime(_TIME, time_unit="us", strict=False, cache=False),
    }
    if "id" in blank:
        derived["moment"] = pl.coalesce(in_metadata("started_at") + in_metadata("finished_at"), "time")
    if options.live_only:
        derived["is_live"] = in_metadata("live_project").ne_missing("false")
    # Text is kept only where it could not be read, since millions of rows must stay small.
    plan = plan.with_columns(**derived, **_who(options), **_retirement(options)).with_columns(
        pl.col(_RECURRING).cast(pl.Categorical),
        id=pl.when(pl.col("row_key").is_null()).then("id").cast(pl.Categorical),
        odd_time=pl.when(pl.col("parsed").is_null()).then("time").cast(pl.Categorical),
        time="parsed",
    )
    return plan.drop("parsed").collect(engine="in-memory")


def _item(batch: pl.DataFrame) -> pl.Expr:
    if "item" not in batch.columns:
        return pl.col("subject_data").str.extract(r'^\s*\{\s*"([^"]+)"')
    if not batch["item"].cast(pl.String).str.contains(";", literal=True).any():
        return pl.col("item")
    # A group of subjects is the same item in whatever order they were shown.
    in_order = pl.element().sort_by(pl.element().str.len_bytes(), pl.element())
    return pl.col("item").str.split(";").list.eval(in_order).list.join(";")


def _who(options: Options) -> dict[str, pl.Expr]:
    """The `account` of someone who was logged in, and a number for the `origin` of someone who was not."""
    is_unnamed = pl.col("account").str.starts_with("not-logged-in").fill_null(True)
    is_logged_out = pl.col("user").is_null() & (is_unnamed | (pl.col("account") == "NA"))
    origin = pl.coalesce("account", "address", pl.col(LINE).cast(pl.String))
    if options.logged_out == "by-session":
        origin += in_metadata("session").fill_null("")
    return {
        "origin": pl.when(is_logged_out).then(origin.hash()),
        "account": pl.when(~is_logged_out).then("account"),
    }


def _retirement(options: Options) -> dict[str, pl.Expr]:
    cell = pl.col("subject_data").str
    columns = {
        "is_retired": cell.contains(r'"retired_at"\s*:\s*"').fill_null(False),
        "n_counted": cell.extract(r'"classifications_count"\s*:\s*(\d+)').cast(pl.UInt16, strict=False),
        "is_withdrawn": cell.contains(r'"retirement_reason"\s*:\s*"(flagged|human)"'),
    }
    if options.before_retirement:
        spelt = cell.extract(r'"retired_at"\s*:\s*"([^"]{19})').str.replace("T", " ")
        columns["retired_at"] = spelt.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    return columns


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
    finished, iso = in_metadata("finished_at"), r"^\d{4}-0?(\d+)-0?(\d+).*"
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
