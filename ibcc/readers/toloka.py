"""Toloka's TSV results. Control tasks give the gold, and the crowd's answers to them remain labels."""

from ibcc.readers.dates import with_times
from ibcc.readers.options import Options
from ibcc.readers.plain import extra_columns, ticked_lists
from ibcc.readers.platforms import item_from_inputs, platform_answers
from ibcc.readers.questions import Dump, question_about
from ibcc.readers.table import Table


def read_toloka(table: Table, options: Options) -> Dump:
    """A question for each OUTPUT column."""
    inputs, outputs, golden = (table.prefixed(prefix) for prefix in ("INPUT:", "OUTPUT:", "GOLDEN:"))
    if options.label is not None:
        label = table.require(options.label)
        outputs = {name: column for name, column in outputs.items() if column == label} or {label: label}
    usual = {
        "item": table.find("ASSIGNMENT:task_id"),
        "time": table.find("ASSIGNMENT:submitted") or table.find("ASSIGNMENT:started"),
        "assignment": table.find("ASSIGNMENT:assignment_id"),
        "status": table.find("ASSIGNMENT:status"),
    }
    wanted = {name: column for name, column in usual.items() if column} | extra_columns(table, options)
    wanted |= {role: table.require(name) for role, name in options.columns.items()}
    wanted["worker"] = table.require(options.worker or "ASSIGNMENT:worker_id")
    shown = {} if "item" in wanted else inputs or {"": table.require("ASSIGNMENT:task_id")}
    for prefix, columns in (("input", shown), ("output", outputs), ("golden", golden)):
        wanted |= {f"{prefix} {name}": column for name, column in columns.items()}
    rows = with_times(table, table.read_text(wanted), options)
    if shown:
        rows = rows.with_columns(item=item_from_inputs({name: rows[f"input {name}"] for name in shown}))
    questions = []
    for name in outputs:
        own = rows.with_columns(label=rows[f"output {name}"])
        if name in golden and options.gold_field is None:
            own = own.with_columns(gold=rows[f"golden {name}"])
        if not options.free_text and own["label"].count() and own["label"].str.contains(r'^\[("|\])').all():
            own = own.with_columns(
                ticked_lists(own[name]) for name in ("label", "gold") if name in own.columns
            )
        questions.append(question_about(name, platform_answers(own, table, options)))
    return Dump("Toloka results", questions)
