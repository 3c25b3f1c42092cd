"""Classification exports as questions: one for each task of each workflow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import pandas as pd
import polars as pl

from ibcc.data.export_writer import SIMULATED
from ibcc.errors import InputError, listing, notify
from ibcc.readers.assemble import DUPLICATE, filter_dates
from ibcc.readers.containers import open_table
from ibcc.readers.options import Options, texts
from ibcc.readers.questions import ITEM, MAJOR, WITH_OPTIONS, Answers, Dump, LazyQuestion
from ibcc.readers.table import BROKEN, LINE, Faults, Table
from ibcc.readers.zooniverse.annotations import Entry, Patterns
from ibcc.readers.zooniverse.rows import Subjects, read_rows
from ibcc.readers.zooniverse.tasks import WRONG_SHAPE, Task, Use
from ibcc.readers.zooniverse.workflows import parse_version, plain_text, read_workflows, show, version_test

_OTHER_WORKFLOW = "other workflow"
_FOUND = {
    "text": "text",
    "number": "a bare index or number",
    "indexes": "a list of indexes",
    "menu": "a menu",
}
_FOUND |= {"list": "a list", "empty": "an empty list", "survey": "a survey's choices", "marks": "a drawing"}


def read_exports(tables: Sequence[Table], options: Options) -> Dump:
    """Read one or more exports as one. Rows that they share count once."""
    export = _Export(tables, options)
    return Dump("Zooniverse classification export", export.questions(), export.versions, export.field_names)


class _Export:
    """The rows that pass the user's filters, and the tasks that they answer."""

    def __init__(self, tables: Sequence[Table], options: Options) -> None:
        self.tables, self.options, self.patterns = tables, options, Patterns()
        is_wanted = None if options.versions is None else version_test(options.versions)
        self.histories = (
            {} if options.workflows is None else read_workflows(open_table(options.workflows, Options()))
        )
        self.item_field = None if options.item in ("subject_ids", "subject_id") else options.item
        fields = [*texts(options.gold_field), *texts(options.item_fields), *texts(self.item_field)]
        subjects = Subjects(fields) if fields or options.before_retirement else None
        parts = [
            read_rows(table, self.patterns, subjects, options).with_columns(file=pl.lit(number, pl.UInt16))
            for number, table in enumerate(tables)
        ]
        # The fullest export goes first, so that it names the logged-out volunteers of the rows that are shared.
        rows = pl.concat(sorted(parts, key=len, reverse=True), how="diagonal_relaxed", rechunk=False)
        del parts
        self.all = Answers(rows, sum((table.faults.left_out for table in tables), Counter()))
        if not rows.select((pl.col("row_key") > pl.col("row_key").shift()).all()).item():
            self.all.leave_out(DUPLICATE, ~pl.struct("row_key", "item").is_first_distinct())
            if all(table.find("classification_id") for table in tables):
                self.all.rows = self.all.rows.sort("row_key", maintain_order=True)
        if self.all.rows.is_empty():
            raise InputError(f"{tables[0].name} holds no classifications that can be read.")
        self.versions = _versions_table(self.all.rows)
        self.subjects = (
            None
            if subjects is None
            else subjects.table().cast({"workflow": pl.Categorical, "item": pl.Categorical})
        )
        self._choose_workflow()
        if is_wanted is not None:
            present = self.all.rows["version"].unique()
            if not (kept := [text for text in present if is_wanted(parse_version(text))]):
                shown = listing([show(version) for version in sorted(map(parse_version, present))], 30)
                raise InputError(f"No row has version {options.versions}. The versions are {shown}.")
            self.all.leave_out("other version", ~pl.col("version").is_in(kept))
        self._filter()
        patterns = self.all.rows["pattern"]
        if (is_broken := patterns.is_in(list(self.patterns.faults))).any():
            self._reject(
                self.all, pl.lit(is_broken), self.patterns.faults[patterns.filter(is_broken)[0]], BROKEN
            )

    def _choose_workflow(self) -> None:
        if (wanted := self.options.workflow) is None:
            return
        names = dict(zip(self.versions["workflow"], self.versions["name"], strict=True))
        named = [key for key, name in names.items() if name.casefold() == str(wanted).strip().casefold()]
        found = [str(wanted)] if str(wanted) in names else named
        if len(found) != 1:
            shown = ", ".join(f"{key} {name!r}" for key, name in names.items())
            raise InputError(f"{len(found) or 'No'} workflows are called {wanted!r}. Give an id: {shown}.")
        self.all.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != found[0])

    def _filter(self) -> None:
        answers, options = self.all, self.options
        filter_dates(answers, options)
        if options.live_only:
            answers.leave_out("project not live", ~pl.col("is_live"))
        if options.logged_out == "drop":
            answers.leave_out("logged out", pl.col("is_logged_out"))
        if self.subjects is not None:
            answers.rows = answers.rows.join(
                self.subjects, ["workflow", "item"], "left", maintain_order="left"
            )
        if options.before_retirement:
            spelt = pl.col("retired_at").str.slice(0, 19).str.replace("T", " ")
            retired_at = spelt.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
            answers.leave_out("after retirement", pl.col("time") > retired_at)
        if self.item_field is not None:
            answers.rows = answers.rows.with_columns(item=answers.rows[f"field {self.item_field}"])
        if answers.rows.is_empty():
            reasons = ", ".join(f"{count:,} for {reason}" for reason, count in answers.left_out.items())
            raise InputError(f"The filters leave no rows. Left out: {reasons}.")

    def _reject(self, answers: Answers, is_bad: pl.Expr, fault: str, reason: str) -> None:
        bad = answers.rows.filter(is_bad)
        if len(bad):
            first = bad.row(0, named=True)
            table = self.tables[first["file"]]
            place = f"{table.unit} {first[LINE]}" + f" (classification {first['row_key']})" * bool(
                table.find("classification_id")
            )
            Faults(table.name, self.options.skip_bad_rows).add(place, fault, len(bad))
            answers.leave_out(reason, is_bad)

    def field_names(self) -> list[str]:
        """The subject fields in the first rows."""
        subjects, table = Subjects([]), self.tables[0]
        if column := table.find("subject_data"):
            cells = table.sample({"subject_data": column})
            subjects.gather(cells.with_columns(workflow=pl.lit(""), item="subject_data"))
        return [name for name in subjects.names if name != "retired"]

    def questions(self) -> list[LazyQuestion]:
        """A question for each task that someone answered."""
        has_indexes = any(table.find("workflow_version") is None for table in self.tables)
        counts = (
            self.all.rows.lazy()
            .group_by("workflow", "version", "pattern")
            .len()
            .collect(engine="streaming")
            .cast({"version": pl.String})
            .sort("pattern", "version")
        )
        pairs = {text: parse_version(text) for text in counts["version"].unique()}
        tasks: dict[str, dict[str, Task]] = defaultdict(dict)
        for workflow, version, pattern, n_rows in counts.iter_rows():
            by_task: dict[str, list[Entry]] = {}
            for entry in self.patterns.entries[pattern]:
                by_task.setdefault(entry.task, []).append(entry)
            for key, entries in by_task.items():
                if key not in tasks[workflow]:
                    tasks[workflow][key] = Task(key, self.histories.get((workflow, key), {}), has_indexes)
                tasks[workflow][key].uses.append(Use(pairs[version], pattern, entries, n_rows))
        if (
            self.options.workflows is not None
            and not {workflow for workflow, _ in self.histories} & tasks.keys()
        ):
            raise InputError(f"{self.options.workflows} does not describe workflow {listing(list(tasks))}.")
        questions = []
        for workflow in sorted(tasks, key=_natural):
            shortcuts = _find_shortcuts(list(tasks[workflow].values()))
            for key, task in sorted(tasks[workflow].items(), key=lambda entry: _natural(entry[0])):
                if task.answers or f"{key}.1" not in tasks[workflow]:
                    given = task.answers
                    ticks_several = task.kind in ("multiple", "survey") and any(value for _, value in given)
                    questions.append(
                        LazyQuestion(
                            partial(self._load, workflow, task, shortcuts),
                            key,
                            kind=task.kind,
                            prompt=task.prompt,
                            workflow=workflow,
                            n_answered=given.total(),
                            is_varied=len(given) > 1 or (ticks_several and task.kind == "survey"),
                        )
                    )
        return questions

    def _load(self, workflow: str, task: Task, shortcuts: dict[int, str]) -> Answers:
        if task.kind == "other":
            raise InputError(f"Task {task.key} has no answers of a kind that can be read as labels.")
        if task.kind == "drawing" and not self.options.free_text:
            notify(f"Task {task.key} is a drawing, so each label is a count of marks.")
        answers = Answers(self.all.rows, self.all.left_out.copy(), is_verbatim=True)
        answers.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != workflow)
        answers.simulated = answers.rows["workflow_name"][0] == SIMULATED
        self._add_subject_fields(answers)
        outcomes, names = task.outcomes(self.options)
        schema = {"version": pl.Categorical(), "pattern": pl.UInt32()}
        schema |= {"label": pl.String(), "reason": pl.Categorical(), "instead": pl.Categorical()}
        lookup = [
            (show(use.version), use.pattern, *outcome, shortcuts.get(use.pattern))
            for use, outcome in zip(task.uses, outcomes, strict=True)
        ]
        table = pl.DataFrame(lookup, schema, orient="row")
        majors = pl.Series(MAJOR, [use.version[0] for use in task.uses], pl.Int32)
        if task.kind in WITH_OPTIONS and majors.n_unique() > 1:
            table = table.with_columns(majors)
        rows = answers.rows.select("item", "worker", "time", "row_key", "account", "is_gold", *_PLACE)
        answers.rows = rows.join(table, ["version", "pattern"], "left", maintain_order="left")
        self._reject_wrong_shapes(answers, task, [outcome.reason == WRONG_SHAPE for outcome in outcomes])
        answers.leave_out("never reached", pl.col("label").is_null() & pl.col("reason").is_null())
        for reason in sorted({outcome.reason for outcome in outcomes if outcome.reason}):
            answers.leave_out(reason, pl.col("reason") == reason)
        answers.rows = answers.rows.drop("reason", *_PLACE)
        if answers.rows["time"].null_count() == len(answers.rows):
            answers.rows = answers.rows.drop("time")
        if answers.gold is not None:
            wording = task.gold_wording(answers.gold["label"].unique().to_list(), names, self.options)
            labels = pl.col("label").replace_strict(wording, default=None, return_dtype=pl.String)
            answers.gold = answers.gold.with_columns(labels).drop_nulls()
        return answers

    def _reject_wrong_shapes(self, answers: Answers, task: Task, is_wrong: list[bool]) -> None:
        if not (wrong := [use for use, marked in zip(task.uses, is_wrong, strict=True) if marked]):
            return
        is_bad = pl.col("reason") == WRONG_SHAPE
        first = answers.rows.filter(is_bad)["pattern"][0]
        shape = next(use for use in wrong if use.pattern == first).entries[0].shape
        found = _FOUND.get(shape, "something else")
        fault = f"task {task.key} is of the kind {task.kind!r}, but this answer is {found}"
        self._reject(answers, is_bad, fault, WRONG_SHAPE)

    def _add_subject_fields(self, answers: Answers) -> None:
        if self.subjects is None:
            return
        firsts = answers.rows.drop_nulls("item")
        if self.item_field is None:
            firsts = firsts.unique("item", keep="first").cast({"item": pl.String})
        if name := self.options.gold_field:
            answers.gold = pl.DataFrame({"item": firsts["item"], "label": firsts[f"field {name.strip()}"]})
            answers.gold = answers.gold.drop_nulls().unique()
        if names := texts(self.options.item_fields):
            answers.item_fields = pl.DataFrame(
                {ITEM: firsts["item"], **{n: firsts[f"field {n}"] for n in names}}
            )


_PLACE = ("version", "pattern", "file", LINE)


def _natural(key: str) -> tuple[int, str]:
    return len(key), key


def _find_shortcuts(tasks: list[Task]) -> dict[int, str]:
    """Mark the tasks that stand in for a survey's answer ("Nothing here"). Returns their text by pattern."""
    surveys = [use for task in tasks if task.kind == "survey" for use in task.uses]
    unfilled = {use.pattern for use in surveys if use.entries[0].shape == "empty"}
    wording: dict[int, str] = {}
    for task in tasks:
        pressed = [use for use in task.uses if use.entries[0].shape == "list"]
        n_alone = sum(use.n_rows for use in pressed if use.pattern in unfilled)
        if task.kind == "multiple" and n_alone >= 0.95 * sum(use.n_rows for use in pressed) > 0:
            task.kind = "shortcut"
        if task.kind == "shortcut":
            wording |= {use.pattern: plain_text(", ".join(use.entries[0].value)) for use in pressed}
    return wording


def _versions_table(rows: pl.DataFrame) -> pd.DataFrame:
    name = pl.col("workflow_name").last().cast(pl.String).fill_null("")
    summary = (
        rows.lazy()
        .group_by("workflow", "version")
        .agg(name=name, rows=pl.len(), first=pl.col("time").min(), last=pl.col("time").max())
    )
    ordered = sorted(
        summary.collect(engine="streaming").rows(named=True),
        key=lambda row: (_natural(row["workflow"]), parse_version(row["version"])),
    )
    return pd.DataFrame(ordered, columns=["workflow", "name", "version", "rows", "first", "last"])
