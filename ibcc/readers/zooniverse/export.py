"""Classification exports as questions: one for each task of each workflow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.export_writer import SIMULATED
from ibcc.data.sightings import sightings_label
from ibcc.data.ticks import options_in
from ibcc.errors import InputError, listing, notify
from ibcc.readers.assemble import DUPLICATE, filter_dates
from ibcc.readers.containers import open_table
from ibcc.readers.json_text import JSON_ERRORS
from ibcc.readers.marks import known_marks, picture_names
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import ITEM, MAJOR, WITH_OPTIONS, Answers, Dump, LazyQuestion
from ibcc.readers.table import BROKEN, LINE, Faults, Table
from ibcc.readers.zooniverse.annotations import IN_ROW, Entry, Patterns
from ibcc.readers.zooniverse.rows import Subjects, field_text, has_drawings, natural, read_rows
from ibcc.readers.zooniverse.tasks import WRONG_SHAPE, ExportTask, Use, attach_shortcuts
from ibcc.readers.zooniverse.workflows import (
    Links,
    links,
    parse_version,
    read_workflows,
    show,
    version_test,
    version_used,
)

_OTHER_WORKFLOW = "other workflow"
_PLACE = ("version", "pattern", "file", LINE)
_FOUND = {
    **{"text": "text", "typed": "text", "number": "a bare index or number", "indexes": "a list of indexes"},
    **{"menu": "a menu", "list": "a list", "empty": "an empty list", "survey": "a survey's choices"},
    "marks": "a drawing that cannot be read",
}


def read_exports(tables: Sequence[Table], options: Options) -> Dump:
    """Read one or more exports as one. Rows that they share count once."""
    export = _Export(tables, options)
    return Dump("Zooniverse classification export", export.questions(), export.versions, export.field_names)


class _Export:
    """The rows that pass the user's filters, and the tasks that they answer."""

    def __init__(self, tables: Sequence[Table], options: Options) -> None:
        self.tables, self.options, self.patterns = tables, options, Patterns(texts(options.task))
        is_wanted = None if options.versions is None else version_test(options.versions)
        self.histories = (
            {} if options.workflows is None else read_workflows(open_table(options.workflows, Options()))
        )
        self.item_field = None if options.item in ("subject_ids", "subject_id") else options.item
        fields = [*texts(options.gold_field), *texts(options.item_fields), *texts(self.item_field)]
        self.subjects = Subjects(fields, any(map(has_drawings, tables)))
        parts = [
            read_rows(table, self.patterns, self.subjects, options).with_columns(
                file=pl.lit(number, pl.UInt16)
            )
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
        retired = self.all.rows.lazy().filter("is_retired").group_by("workflow", "item")
        self.partial = retired.agg(is_short=pl.len() < pl.col("n_counted").max()).filter("is_short").collect()
        """The retired subjects on which Zooniverse counted more classifications than the files hold."""
        self._require_fields()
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

    def _require_fields(self) -> None:
        names, gold = self.subjects.names, self.options.gold_field or ""
        # Known positions are in several fields: "X,Y", or all those that start with #feedback.
        is_positions = self.subjects.has_drawings and all(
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
        self.all.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != found[0])

    def _filter(self) -> None:
        answers, options = self.all, self.options
        filter_dates(answers, options)
        if options.live_only:
            answers.leave_out("project not live", ~pl.col("is_live"))
        if options.logged_out == "drop":
            answers.leave_out("logged out", pl.col("is_logged_out"))
        if options.before_retirement:
            answers.leave_out("after retirement", pl.col("time") > pl.col("retired_at"))
        self.fields = self.subjects.table().with_columns(subject="item")
        """A row for each subject that has a field of interest."""
        if self.item_field is not None:
            keys, name = ["workflow", "item"], f"field {self.item_field}"
            names = self.fields.select(pl.col(keys).cast(pl.Categorical), name)
            answers.rows = answers.rows.join(names, keys, "left", maintain_order="left").with_columns(
                item=name
            )
            self.fields = self.fields.with_columns(item=name).drop_nulls("item")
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
            subjects.gather(cells.with_columns(workflow=pl.lit(""), item="subject_data"), every=True)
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
        tasks: dict[str, dict[str, ExportTask]] = defaultdict(dict)
        for workflow, version, pattern, n_rows in counts.iter_rows():
            by_task: dict[str, list[Entry]] = {}
            for entry in self.patterns.entries[pattern]:
                by_task.setdefault(entry.task, []).append(entry)
            for key, entries in by_task.items():
                if key not in tasks[workflow]:
                    tasks[workflow][key] = ExportTask(
                        key, self.histories.get((workflow, key), {}), has_indexes
                    )
                tasks[workflow][key].uses.append(Use(pairs[version], pattern, entries, n_rows))
        if (
            self.options.workflows is not None
            and not {workflow for workflow, _ in self.histories} & tasks.keys()
        ):
            raise InputError(f"{self.options.workflows} does not describe workflow {listing(list(tasks))}.")
        questions = []
        for workflow in sorted(tasks, key=natural):
            own = tasks[workflow]
            attach_shortcuts(own, self.patterns.entries)
            asked_after = self._links(workflow, own)
            retired = _marked(self.all.rows, workflow, "is_retired")
            about = {} if self.item_field else self._about_subjects(workflow)
            questions += [
                self._question(workflow, own[key], asked_after.get(key), pd.Index(retired.to_pandas()), about)
                for key in sorted(own, key=lambda key: list(map(natural, key.split("."))))
                if own[key].answers or f"{key}.1" not in own
            ]
        return questions

    def _about_subjects(self, workflow: str) -> dict[str, Any]:
        """What retirement needs to know, for `Question.form`."""
        return {
            "subject_ids": True,
            "withdrawn": _marked(self.all.rows, workflow, "is_withdrawn").to_list(),
            "partial": _marked(self.partial, workflow, "is_short").to_list(),
        }

    def _question(
        self,
        workflow: str,
        task: ExportTask,
        asked_after: Links | None,
        retired: pd.Index,
        about: dict[str, Any],
    ) -> LazyQuestion:
        given, load = task.answers, partial(self._load, workflow, task)
        return LazyQuestion(
            load,
            task.key,
            kind=task.kind,
            prompt=task.prompt,
            workflow=workflow,
            n_answered=given.total(),
            is_varied=len(given) + bool(task.shortcuts) > 1
            or (task.kind == "survey" and any(value for _, value in given)),
            load_whole=partial(load, whole=True) if task.kind in ("survey", "drawing") else None,
            asked_after=asked_after,
            form=task.form(self.options) | about,
            retired=retired,
        )

    def _links(self, workflow: str, tasks: dict[str, ExportTask]) -> dict[str, Links]:
        """What leads to each task in the newest version that was answered, in the words of the labels."""
        histories = {key: history for (owner, key), history in self.histories.items() if owner == workflow}
        if not histories:
            return {}
        stored = {version: None for history in histories.values() for version in history}
        newest = version_used(
            sorted(stored), max(use.version for task in tasks.values() for use in task.uses)
        )
        designs = {key: history[newest] for key, history in histories.items() if newest in history}
        found = links(designs)
        found |= {
            one.spec["unlinkedTask"]: found[key]
            for key, one in designs.items()
            if key in found and one.spec.get("unlinkedTask")
        }
        # Each menu of a dropdown is a question.
        found |= {key: found[parent] for key in tasks if (parent := key.partition(".")[0]) in found}
        return {
            key: {
                parent: answers and tuple(tasks[parent].as_labels(answers, self.options))
                for parent, answers in parents.items()
            }
            for key, parents in found.items()
            if all(parent in tasks and tasks[parent].design is designs.get(parent) for parent in parents)
        }

    def _load(self, workflow: str, task: ExportTask, whole: bool = False) -> Answers:
        """A task's rows. A survey's label is its choices and a drawing's its count, unless they come `whole`."""
        if task.kind == "other":
            raise InputError(f"Task {task.key} has no answers of a kind that can be read as labels.")
        if task.kind == "drawing" and not (whole or self.options.free_text):
            notify(f"Task {task.key} is a drawing, so each label is a count of marks.")
        answers = Answers(self.all.rows, self.all.left_out.copy(), is_verbatim=True)
        answers.leave_out(_OTHER_WORKFLOW, pl.col("workflow") != workflow)
        answers.simulated = answers.rows["workflow_name"][0] == SIMULATED
        outcomes, names = (task.whole_outcomes if whole else task.outcomes)(self.options)
        schema = {"version": pl.Categorical(), "pattern": pl.UInt32(), "label": pl.String()}
        schema |= {"reason": pl.Categorical(), "instead": pl.Categorical(), MAJOR: pl.Int32()}
        lookup = [
            (show(use.version), use.pattern, *outcome[:2], task.shortcuts.get(use.pattern), use.version[0])
            for use, outcome in zip(task.uses, outcomes, strict=True)
        ]
        table = pl.DataFrame(lookup, schema, orient="row")
        if task.kind not in WITH_OPTIONS or table[MAJOR].n_unique() == 1:
            table = table.drop(MAJOR)
        is_drawn = whole and task.kind == "drawing"
        if whole and not is_drawn:
            table = table.cast({"label": pl.Categorical})
        rows = answers.rows.select("item", "worker", "time", "row_key", "account", "is_gold", *_PLACE)
        rows = rows.join(table, ["version", "pattern"], "left", maintain_order="left")
        if is_drawn and (column := f"marks {task.key}") in answers.rows.columns:
            marks = task.worded_marks(answers.rows[column], rows["version"])
            rows = rows.with_columns(label=pl.when(label=IN_ROW).then(marks).otherwise("label"))
        answers.rows = rows
        self._reject_wrong_shapes(answers, task, [outcome.reason == WRONG_SHAPE for outcome in outcomes])
        answers.leave_out("never reached", pl.col("label").is_null() & pl.col("reason").is_null())
        for reason in sorted({outcome.reason for outcome in outcomes if outcome.reason}):
            answers.leave_out(reason, pl.col("reason") == reason)
        answers.rows = answers.rows.drop("reason", *_PLACE)
        if answers.rows["time"].null_count() == len(answers.rows):
            answers.rows = answers.rows.drop("time")
        answers.details = self._details(task)
        fields = self.fields.filter(workflow=workflow)
        answers.item_fields = self._item_fields(fields, is_drawn)
        answers.gold = self._known_marks(fields) if is_drawn else self._known(fields, task, names)
        if whole and not is_drawn and answers.gold is not None:
            sets = {label: sightings_label(options_in(label)) for label in answers.gold["label"].unique()}
            answers.gold = answers.gold.with_columns(pl.col("label").replace(sets))
        return answers

    def _reject_wrong_shapes(self, answers: Answers, task: ExportTask, is_wrong: list[bool]) -> None:
        if not (wrong := [use for use, marked in zip(task.uses, is_wrong, strict=True) if marked]):
            return
        is_bad = pl.col("reason") == WRONG_SHAPE
        first = answers.rows.filter(is_bad)["pattern"][0]
        shape = next(use for use in wrong if use.pattern == first).entries[0].shape
        found = _FOUND.get(shape, "something else")
        fault = f"task {task.key} is of the kind {task.kind!r}, but this answer is {found}"
        self._reject(answers, is_bad, fault, WRONG_SHAPE)

    def _details(self, task: ExportTask) -> dict[str, Any]:
        by_name = self.options.worker == "user_name" or not self.tables[0].find("user_id")
        worker = "user_name" if by_name else "user_id"
        columns = {"item": self.item_field or "subject_ids", "worker": worker, "label": f"task {task.key}"}
        return {"columns": columns, "worker_names": None if by_name else self._worker_names}

    @cached_property
    def _worker_names(self) -> pd.Series | None:
        """Each account's latest name."""
        named = self.all.rows.lazy().drop_nulls("account").group_by("worker").agg(pl.col("account").last())
        names = named.cast(pl.String).sort("worker").collect().to_pandas()
        return names.set_index("worker")["account"].rename("name") if len(names) else None

    def _whole_fields(self, fields: pl.DataFrame) -> list[dict[str, Any]]:
        return [self.subjects.whole.get(key, {}) for key in fields.select("workflow", "subject").iter_rows()]

    def _item_fields(self, fields: pl.DataFrame, is_drawn: bool) -> pl.DataFrame | None:
        columns = {name: fields[f"field {name}"] for name in texts(self.options.item_fields)}
        if fields["is_training"].any():
            columns["is_training"] = fields["is_training"]
        if is_drawn:
            image = pl.Series("image", map(picture_names, self._whole_fields(fields)), pl.String)
            about = (image, fields["image_width"], fields["image_height"])
            columns = {one.name: one for one in about if one.count()} | columns
        return pl.DataFrame({ITEM: fields["item"], **columns}) if columns else None

    def _known(self, fields: pl.DataFrame, task: ExportTask, names: dict[str, str]) -> pl.DataFrame | None:
        """The answers in the gold field or, if none is named, those that feedback subjects give for this task."""
        options = self.options
        if options.gold_field:
            given = fields[f"field {options.gold_field.strip()}"]
        elif task.kind == "single" and fields["is_training"].any():
            options = replace(options, gold_field="#feedback_1_answer")
            given = pl.Series(
                [_feedback_answer(one, task) for one in self._whole_fields(fields)], dtype=pl.String
            )
            if task.design is None and any(name.endswith("_answer") for name in self.subjects.names):
                notify(f"To use the known answers of the feedback subjects, pass {flag('workflows')}.")
        else:
            return None
        wording = task.gold_wording(given.drop_nulls().unique().to_list(), names, options)
        labels = given.replace_strict(wording, default=None, return_dtype=pl.String)
        return pl.DataFrame({"item": fields["item"], "label": labels}).drop_nulls().unique()

    def _known_marks(self, fields: pl.DataFrame) -> pl.DataFrame | None:
        name = self.options.gold_field or "#feedback"
        try:
            labels = pl.Series(
                [known_marks(one, name) for one in self._whole_fields(fields)], dtype=pl.String
            )
        except (InputError, *JSON_ERRORS):
            notify(f"The field {name!r} holds no positions, and is not used for the drawing.")
            return None
        return pl.DataFrame({"item": fields["item"], "label": labels}).drop_nulls().unique()


def _marked(rows: pl.DataFrame, workflow: str, mark: str) -> pl.Series:
    """The items of a workflow's rows that have this mark."""
    marked = rows.lazy().filter(mark, workflow=workflow).select("item").unique()
    return marked.collect()["item"].drop_nulls().cast(pl.String).sort()


def _feedback_answer(fields: dict[str, Any], task: ExportTask) -> str | None:
    """The index of the right answer, from the subject's feedback whose id is that of one of the task's rules."""
    feedback = (task.design.spec.get("feedback") if task.design else None) or {}
    rules = {str(rule.get("id")): rule for rule in feedback.get("rules") or ()}
    for name in fields:
        if name.startswith("#feedback_") and name.endswith("_id") and field_text(fields, name) in rules:
            return field_text(fields, name.removesuffix("id") + "answer")
    return None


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
