"""Any table survives any form, and no damage gives a traceback."""

import contextlib
import csv
import gzip
import io
import json
import os
import random

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ibcc.data.tables import write_table
from ibcc.errors import InputError
from ibcc.readers.reading import inspect_labels, read_gold, read_labels, read_table

HEADER = ("item", "worker", "label")
ROUNDS = int(os.environ.get("IBCC_FUZZ_ROUNDS", "12"))

# Text that is already clean: the readers are meant to change stray spaces, case and spellings of numbers.
awkward = st.sampled_from(
    ["007", "7", "NA", "None", "-1", "a+", "a-", "=1+1", "@x", 'say "hi"', "a,b", "a;b", "né"]
)
words = awkward | st.from_regex(r"[a-zé€][a-z0-9é,;\"'\\/#=.-]{0,6}( [a-z])?", fullmatch=True)
tables = st.dictionaries(st.tuples(words, words), words, min_size=1, max_size=12).map(
    lambda table: [(*pair, label) for pair, label in table.items()]
)


def saved(suffix):
    def write(kit, rows):
        write_table(pl.DataFrame(rows, schema=HEADER, orient="row"), path := kit.folder / f"table{suffix}")
        return path.read_bytes()

    return write


def workbook(kit, rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"strings_to_formulas": False, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([HEADER, *rows]):
            sheet.write_row(at, 0, row)
    return content.getvalue()


def wide(kit, rows):
    items, workers = (list(dict.fromkeys(row[at] for row in rows)) for at in (0, 1))
    cells = {row[:2]: row[2] for row in rows}
    body = ([item, *(cells.get((item, worker), "") for worker in workers)] for item in items)
    return kit.csv([["subject id", *(f"w {worker}" for worker in workers)], *body])


def label_studio(kit, rows):
    def task(item, worker, label):
        result = [{"from_name": "q", "type": "choices", "value": {"choices": [label]}}]
        return {
            "id": item,
            "data": {},
            "annotations": [{"completed_by": {"email": worker}, "result": result}],
        }

    return json.dumps([task(*row) for row in rows])


def export(kit, rows):
    # NA is a blank in an export's own columns, so such a subject is named by a field.
    settings = [{"user_name": worker + "!", "fields": {"name": item}} for item, worker, _ in rows]
    return kit.csv(kit.export_rows(*((at, at, row[2], settings[at]) for at, row in enumerate(rows))))


FORMS = {
    **{suffix: (saved(suffix), {}) for suffix in (".csv", ".tsv", ".parquet", ".jsonl")},
    "xlsx": (workbook, {}),
    "European": (
        lambda kit, rows: kit.csv([["Title"], [], HEADER, *rows], delimiter=";").encode("cp1252"),
        {},
    ),
    "Unicode text": (lambda kit, rows: kit.csv([HEADER, *rows], dialect="excel-tab").encode("utf-16"), {}),
    "R, gzip": (
        lambda kit, rows: gzip.compress(kit.csv([HEADER, *rows], quoting=csv.QUOTE_ALL).encode(), mtime=0),
        {},
    ),
    "wide": (wide, {"raters": "w *"}),
    "MTurk": (lambda kit, rows: kit.csv([("Input.x", "WorkerId", "Answer.y", "Approve"), *rows]), {}),
    "Toloka": (
        lambda kit, rows: kit.csv([("INPUT:x", "ASSIGNMENT:worker_id", "OUTPUT:y"), *rows], delimiter="\t"),
        {},
    ),
    "Label Studio": (label_studio, {}),
    "Zooniverse": (export, {"item": "name", "worker": "user_name"}),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=ROUNDS)
@given(rows=tables)
def test_writing_and_reading_changes_nothing(kit, form, rows):
    write, options = FORMS[form]
    spelt = {"Zooniverse": "{}!", "wide": "w {}"}.get(form, "{}")
    expected = [(item, spelt.format(worker), label) for item, worker, label in rows]
    assert sorted(kit.rows(write(kit, rows), **options)) == sorted(expected)


@settings(max_examples=ROUNDS)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(-1, 4)), min_size=1, max_size=20))
def test_pyibcc_lists_survive(kit, rows):
    text = kit.csv([["a", "b", "c"], *((worker, item, score) for item, worker, score in rows)])
    assert kit.rows(text, layout="pyibcc-list", repeats="all") == [tuple(map(str, row)) for row in rows]


def damaged(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 0, 1, 1, 5, 60, len(content)])
        content[start:end] = generator.choice(
            [b"", b'"', b",", b"\n", b"\0", b"\xff", b"[", b"{}", b"9", b"null"]
        )
    return bytes(content)


@pytest.mark.parametrize("form", FORMS)
def test_damaged_files_give_labels_or_a_message(kit, form):
    write, options = FORMS[form]
    whole = write(kit, [(f"i{at // 2}", f"w{at % 2}", "abé"[at % 3]) for at in range(6)])
    generator = random.Random(form)
    for _ in range(ROUNDS):
        path = kit.file(damaged(whole.encode() if isinstance(whole, str) else whole, generator), "damaged")
        for read, keywords in ((read_labels, options), (inspect_labels, {}), (read_gold, {})):
            try:
                assert repr(read(path, **keywords))
            except InputError as error:
                assert str(error)


@settings(max_examples=5 * ROUNDS)
@given(st.lists(st.lists(st.text('ab" ,', max_size=4), min_size=3, max_size=3), max_size=4), st.booleans())
def test_the_quick_parser_agrees_with_the_careful_one(kit, rows, is_quoted):
    body = kit.csv(rows) if is_quoted else "".join(",".join(row) + "\n" for row in rows)
    quickly = read_table(kit.file("item,worker,label\n" + body), skip_bad_rows=True)
    # A blank line is enough to send a block to the careful parser.
    carefully = read_table(kit.file("item,worker,label\n\n" + body), skip_bad_rows=True)
    assert quickly.rows() == carefully.rows()


KEYS = [
    "task",
    "value",
    "choice",
    "label",
    "select_label",
    "option",
    "choices",
    "retired",
    "retired_at",
    "id",
]
any_json = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, 10**30, "", "a", "T0", "\x1f", "unknown answer label"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=2 * ROUNDS)
@given(st.lists(any_json, min_size=1, max_size=3), st.booleans())
def test_answers_of_any_shape_are_used_or_counted(kit, values, one_choice):
    def annotation(value):
        return {
            "completed_by": value,
            "result": [{"from_name": "q", "type": "choices", "value": {"choices": value}}],
        }

    rows = [
        (at, 1, {"annotations": [{"task": "T0", "value": value}], "fields": {"retired": value, "x": value}})
        for at, value in enumerate(values)
    ]
    studio = [
        {"id": at, "data": {"x": value}, "annotations": [annotation(value)]}
        for at, value in enumerate(values)
    ]
    lines = "\n".join(
        json.dumps({"item": at, "worker": 1, "label": value, "x": value}) for at, value in enumerate(values)
    )
    forms = [
        ("WorkerId", "Input.x", "Answer.taskAnswers", "x"),
        *((1, at, json.dumps(value), "a") for at, value in enumerate(values)),
    ]
    for path in (kit.export(*rows), kit.file(json.dumps(studio)), kit.file(lines), kit.file(kit.csv(forms))):
        with contextlib.suppress(InputError):
            for task in inspect_labels(path, gold_field="x", item_fields="x", one_choice=one_choice).tasks:
                assert task.error or task.rows_used + sum(task.left_out.values()) == len(values)
