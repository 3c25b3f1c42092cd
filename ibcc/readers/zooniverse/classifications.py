"""The rows of one or more exports as one table, less those that the user's filters leave out."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.export_writer import SIMULATED
from ibcc.data.labels import reasons
from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, listing
from ibcc.readers.assemble import filter_dates
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import DUPLICATE, Answers
from ibcc.readers.table import BROKEN, LINE, Faults, Table
from ibcc.readers.zooniverse.annotations import Patterns
from ibcc.readers.zooniverse.rows import read_rows, read_subjects
from ibcc.readers.zooniverse.subjects import Subjects, natural
from ibcc.readers.zooniverse.versions import Version, parse_version, show, version_test

_OTHER_WORKFLOW = "other workflow"


class Classifications:
    """The rows that pass the user's filters, with their patterns of answers and their subjects."""

    def __init__(self, tables: Sequence[Table], options: Options) -> None:
        self.tables, self.options, self.patterns = tables, options, Patterns(options.named_tasks)
        is_wanted = None if options.versions is None else version_test(options.versions)
        self.item_field = _item_field(options)
        fields = [*texts(options.gold_field), *texts(options.item_fields), *texts(self.item_field)]
        self.subjects = Subjects(fields)
        self.kept = self._read()
        self.versions = _versions_table(self.kept.rows)
        retired = self.kept.rows.lazy().filter("is_retired").group_by("workflow", "item")
        self._counted = retired.agg(is_short=pl.len() < pl.col("n_counted").max()).collect()
        self._require_fields()
        self._choose_workflow()
        if is_wanted is not None:
            self._choose_versions(is_wanted)
        self._filter()
        patterns, faults = self.kept.rows["pattern"], self.patterns.faults
        if (is_broken := patterns.is_in(list(faults))).any():
            self.reject(self.kept, pl.lit(is_broken), faults[patterns.filter(is_broken)[0]], BROKEN)

    def _read(self) -> Answers:
        parts = [
            read_rows(table, self.patterns, self.subjects, self.options).with_columns(
                file=pl.lit(number, pl.UInt16)
            )
            for number, table in enumerate(self.tables)
        ]
        # The fullest export goes first, so that it names the logged-out volunteers of the rows that are shared.
        rows = pl.concat(sorted(parts, key=len, reverse=True), how="diagonal_relaxed", rechunk=False)
        del parts
        answers = Answers(rows, sum((table.faults.left_out for table in self.tables), Counter()))
        if not rows.select((pl.col("row_key") > pl.col("row_key").shift()).all()).item():
            answers.leave_out(DUPLICATE, ~pl.struct("row_key", "item").is_first_distinct())
            if all(table.find("classification_id") for table in self.tables):
                answers.rows = answers.rows.sort("row_key", maintain_order=True)
        if answers.rows.is_empty():
            raise InputError(f"{self.tables[0].name} holds no classifications that can be read.")
        return answers

    def _require_fields(self) -> None:
        names, gold = self.subjects.names, self.options.gold_field or ""
        # Known positions are in several fields: "X,Y", or all those that start with #feedback.
        is_positions = any(column.startswith("marks ") for column in self.kept.rows.columns) and all(
            any(name.startswith(part) for name in names) for part in texts(gold.split(","))
        )
        absent = [
            name for name in self.subjects.wanted if name not in names and not (is_positions and name == gold)
        ]
        if absent:
            raise InputError(f"No subject has the field {listing(absent)}. They have {listing(names, 30)}.")

    def _choose_workflow(self) -> None:
        if (wanted := self.options.workflow) is None:
            return
        names = dict(zip(self.versions["workflow"], self.versions["name"], strict=True))
        named = [key for key, name in names.items() if name.casefold() == str(wanted).strip().casefold()]
        found = [str(wanted)] if str(wanted) in names else named
        if len(found) != 1:
            shown = ", ".join(f"{key} {name!r}" for key, name in names.items())
            raise InputError(f"{len(found) or 'No'} workflows are called {wanted!r}. Give an id: {shown}.")
        self.kept.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != found[0])

    def _choose_versions(self, is_wanted: Callable[[Version], bool]) -> None:
        present = self.kept.rows["version"].unique()
        if not (chosen := [text for text in present if is_wanted(parse_version(text))]):
            shown = listing([show(version) for version in sorted(map(parse_version, present))], 30)
            raise InputError(f"No row has version {self.options.versions}. The versions are {shown}.")
        self.kept.leave_out("other version", ~pl.col("version").is_in(chosen))

    def _filter(self) -> None:
        answers, options = self.kept, self.options
        filter_dates(answers, options)
        if options.live_only:
            answers.leave_out("project not live", ~pl.col("is_live"))
        if options.logged_out == "drop":
            answers.leave_out("logged out", pl.col("is_logged_out"))
        if options.before_retirement:
            answers.leave_out("after retirement", pl.col("time") > pl.col("retired_at"))
        if self.item_field is not None:
            fields = self.subjects.table(self.item_field)
            names = fields.select("workflow", item=tidy_ids(fields["subject"]), name="item").unique(
                ["workflow", "item"]
            )
            names = names.cast({"workflow": pl.Categorical, "item": pl.Categorical})
            rows = answers.rows.join(names, ["workflow", "item"], "left", maintain_order="left")
            answers.rows = rows.with_columns(item="name").drop("name")
        if answers.rows.is_empty():
            raise InputError(f"The filters leave no rows. Left out: {reasons(answers.left_out)}.")

    def reject(self, answers: Answers, is_bad: pl.Expr, fault: str, reason: str) -> None:
        """Stop at the first of these rows, of which there are some, or leave them out if the user asked to."""
        bad = answers.rows.filter(is_bad)
        first = bad.row(0, named=True)
        table = self.tables[first["file"]]
        place = f"{table.unit} {first[LINE]}"
        if table.find("classification_id"):
            place += f" (classification {first['row_key']})"
        Faults(table.name, self.options.skip_bad_rows).add(place, fault, len(bad))
        answers.leave_out(reason, is_bad)

    def of_workflow(self, workflow: str) -> Answers:
        """A workflow's rows, for one of its tasks to label."""
        answers = Answers(self.kept.rows, self.kept.left_out.copy(), is_verbatim=True)
        answers.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != workflow)
        answers.simulated = answers.rows["workflow_name"][0] == SIMULATED
        return answers

    def retired(self, workflow: str) -> pd.Index:
        """The items that a workflow no longer shows."""
        return pd.Index(_marked(self.kept.rows, workflow, "is_retired").to_pandas())

    def retirement(self, workflow: str) -> dict[str, Any]:
        """For `Question.form`: the subjects that a person retired, and those of which the files lack some rows."""
        if self.item_field:
            return {}
        return {
            "subject_ids": True,
            "withdrawn": _marked(self.kept.rows, workflow, "is_withdrawn").to_list(),
            "partial": _marked(self._counted, workflow, "is_short").to_list(),
        }

    @cached_property
    def pictured(self) -> Subjects:
        """The subjects with their pictures. Those are in the largest columns, so only a drawing asks for them."""
        subjects = Subjects(self.subjects.wanted, with_pictures=True)
        for table in self.tables:
            read_subjects(table, subjects, self.options)
        return subjects

    @cached_property
    def worker_names(self) -> pd.Series | None:
        """Each account's latest name."""
        named = self.kept.rows.lazy().drop_nulls("account").group_by("worker").agg(pl.col("account").last())
        names = named.cast(pl.String).sort("worker").collect().to_pandas()
        return names.set_index("worker")["account"].rename("name") if len(names) else None

    def field_names(self) -> list[str]:
        """The subject fields in the first rows."""
        subjects, table = Subjects([], with_pictures=True), self.tables[0]
        if column := table.find("subject_data"):
            cells = table.sample({"subject_data": column})
            subjects.gather(cells.with_columns(workflow=pl.lit(""), item="subject_data", metadata=pl.lit("")))
        return [name for name in subjects.names if name != "retired"]


def _item_field(options: Options) -> str | None:
    """The subject field that the user made the item."""
    names = [name for name in texts(options.item) if name not in ("subject_ids", "subject_id")]
    if len(names) > 1:
        raise InputError(f"In a Zooniverse export, {flag('item')} takes one subject field.")
    return names[0] if names else None


def _marked(rows: pl.DataFrame, workflow: str, mark: str) -> pl.Series:
    """The items of a workflow's rows that have this mark."""
    marked = rows.lazy().filter(mark, workflow=workflow).select("item").unique()
    return marked.collect()["item"].drop_nulls().cast(pl.String).sort()


def _versions_table(rows: pl.DataFrame) -> pd.DataFrame:
    name = pl.col("workflow_name").last().cast(pl.String).fill_null("")
    summary = (
        rows.lazy()
        .group_by("workflow", "version")
        .agg(name=name, rows=pl.len(), first=pl.col("time").min(), last=pl.col("time").max())
    )
    ordered = sorted(
        summary.collect(engine="streaming").rows(named=True),
        key=lambda row: (natural(row["workflow"]), parse_version(row["version"])),
    )
    return pd.DataFrame(ordered, columns=["workflow", "name", "version", "rows", "first", "last"])
