import gzip
import io
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from ibcc.errors import InputError, Notice
from ibcc.readers import delimited, source
from ibcc.readers.frames import as_labels
from ibcc.readers.reading import read_gold, read_questions, read_table

CLEAN = "item,worker,label\n007,NA,None\n007,Zoë,café\n7,NA,café\n"
ROWS = [("007", "NA", "None"), ("007", "Zoë", "café"), ("7", "NA", "café")]
HEAD = "item,worker,label\n"


def labelled(*labels, header=HEAD, separator=","):
    lines = "".join(
        f"i{number},w,{label}\n".replace(",", separator, 2) for number, label in enumerate(labels)
    )
    return header.replace(",", separator) + lines


def zipped(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("labels.csv", text)
    return content.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "titles and blanks": "Results; March,,\n\n# by us\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "spaces": CLEAN.replace(",", " , ").replace(" café", ' "café" '),
    "synonyms": CLEAN.replace("item,worker,label", "Subject ID,ANNOTATOR,Answer"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308").replace("é", "e\u0301", 1),
    "two files end to end": CLEAN.replace("\n7,", "\n\ufeff" + HEAD + "7,"),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig")),
    "zip": zipped(CLEAN),
    "R's write.table": '"item" "worker" "label"\n'
    + "".join(f'"{at}" "{item}" "{worker}" "{label}"\n' for at, (item, worker, label) in enumerate(ROWS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_files_read_as_the_clean_one(kit, form):
    labels = kit.read(FORMS[form])
    assert kit.triples(labels) == ROWS
    assert labels.rows_read == 3
    assert "'None' looks like a blank" in kit.notices


@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_na_is_blank_only_where_r_left_it_unquoted(kit, blank_line):
    labels = kit.read(
        f'"","item","worker","label"\n"1",1,"NA","NA"\n{blank_line}"2",2,"b",NA\n"3",3,"b","a,b"\n'
    )
    assert kit.triples(labels) == [("1", "NA", "NA"), ("3", "b", "a,b")]
    assert labels.left_out == {"missing label": 1}


def test_missing_applies_to_labels_alone(kit):
    assert kit.rows(HEAD + "0,0,0\n0,1,1\n1,0,NA\n", missing=["0", "NA"]) == [("0", "1", "1")]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["1", "1.0", "2.00", "007"], ["1", "1", "2", "007"]),
        (["0.5", "1.0"], ["0.5", "1.0"]),
        (["1,5", "2", "2,0", "1.200,5"], ["1.5", "2", "2", "1200.5"]),
        (["1,200.5", "3"], ["1200.5", "3"]),
        (["1\xa0200,5", "2,5"], ["1200.5", "2.5"]),
        (["3.000000000000000000e+00", "2.5E+00", "2E3"], ["3", "2.5", "2E3"]),
        (["1,2", "1,2,3"], ["1,2", "1,2,3"]),
        (["A+", "A-", "Cat", "cat", "CAT", "Cat"], ["A+", "A-", "Cat", "Cat", "Cat", "Cat"]),
    ],
)
def test_spellings_of_one_answer_merge(kit, given, expected):
    assert kit.answers(labelled(*given, separator=";")) == expected


def test_case_merging_is_announced_and_optional(kit):
    assert kit.answers(labelled("b", "B")) == ["b", "b"]
    assert "--keep-case" in kit.notices
    assert kit.answers(labelled("b", "B"), keep_case=True) == ["b", "B"]


def test_ids_lose_only_what_a_spreadsheet_added(kit):
    assert kit.rows(HEAD + '1.0,"1,000",a\n1,7,a\n') == [("1", "1000", "a"), ("1", "7", "a")]
    assert [row[0] for row in kit.rows(HEAD + "1.0,w,a\n1.1,w,a\n1.10,w,a\n")] == ["1.0", "1.1", "1.10"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-03-14 13:05:00", "2024-03-14T14:05:00+01:00", "2024-03-14 13:05:00 UTC", "14/03/2024 13:05"),
        *("3/14/24 1:05 PM", "14.03.2024 13:05:00", "2024/03/14 13:05", "14-Mar-2024 13:05", "45365.5451389"),
        *("Thu Mar 14 06:05:00 PDT 2024", '"March 14, 2024 1:05 pm"', "2024-03-14T13:05:00.000Z"),
    ],
)
def test_usual_dates(kit, spelling):
    labels = kit.read(f"item,worker,label,date\na,w,x,{spelling}\nb,w,x,\n")
    assert labels.time.tolist() == [datetime(2024, 3, 14, 13, 5), None]


def test_first_repeat_goes_by_the_settled_date_order(kit):
    text = "item,worker,label,date\na,w,x,01/02/2024\na,w,y,02/01/2024\n"
    with pytest.raises(InputError, match=r"line 2: the date '01/02/2024'.*--dates day-first"):
        kit.read(text)
    assert kit.answers(text, dates="day-first") == ["y"]
    assert kit.answers(text, dates="month-first") == kit.answers(text, time="none") == ["x"]
    assert kit.answers(text, dates="day-first", since="2024-01-03", until="2024-02-01") == ["x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,user,annotator,label\na,b,c,d\n", "could be any of 'user', 'annotator'.*--worker"),
        ("item,worker,label,label\na,b,c,d\n", "label column could be any"),
        ("item,who,what\n" + "".join(f"{at // 2},{at % 2},{at % 3}\n" for at in range(12)), "cannot tell"),
        (labelled('"1,234"', "5"), "decimals or thousands.*--decimal"),
        (labelled(*(f"text {at}" for at in range(1001))), "ibcc median"),
        (HEAD + 'a,w,"two\nlines"\n\nb,w,x,y\n', "line 5: the row has 4 cells.*--skip-bad-rows"),
        (HEAD + "a,w,x\nb,w\n", "line 3: the row has 2 cells"),
        (HEAD + 'a,w,"x\nb,w,y\nc,w,"z\n', "line 2: a quotation mark"),
        ("item,worker,label,time\na,w,x,2024-01-01\nb,w,x,2024-13-01\n", "line 3: the time '2024-13-01'"),
        ('{"item":1,"worker":2,"label":3}\n{"item":\n', "line 2: this is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "--encoding"),
        ("", "is empty"),
        (HEAD, "no labels"),
    ],
    ids=lambda value: repr(value[:25]),
)
def test_bad_input_names_its_cause(kit, content, message):
    with pytest.raises(InputError, match=message):
        kit.read(content)


def test_skipped_rows_are_counted_and_take_no_others_with_them(kit):
    labels = kit.read(HEAD + 'a,w,"x\nb,w,y\nc,w\nd,w,\nb,w,z\ne,w,5" disk\n', skip_bad_rows=True)
    assert kit.triples(labels) == [("b", "w", "y"), ("e", "w", '5" disk')]
    assert labels.left_out == {"broken row": 2, "missing label": 1, "repeat by the same worker": 1}


def test_a_row_past_the_limit_is_refused(kit, monkeypatch):
    assert len(kit.answers(labelled("x" * 200_000))[0]) == 200_000
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 2**16)
    with pytest.raises(InputError, match="the limit for a row"):
        kit.read(labelled("x" * 600_000))


def test_rows_and_line_numbers_survive_block_boundaries(kit, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 32)
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 8)
    texts = [f"a\nb{at}\n\nc" if at % 7 == 0 else f"t{at}" for at in range(50)] + ["é"]
    text = labelled(*(f'"{text}"' for text in texts))
    for content in (text, text.replace("\n", "\r\n").encode("utf-16"), text.encode("cp1252")):
        assert kit.answers(content, free_text=True) == texts
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1}:"):
        kit.read(text + "1,2,3,4\n")


def test_free_text_keeps_case_and_empty_answers(kit):
    assert kit.answers(labelled("Two  birds", "two  birds", "", "1.0"), free_text=True) == [
        *("Two  birds", "two  birds", "", "1.0")
    ]


def test_typed_inputs_keep_their_types(kit):
    frame = pl.DataFrame({"task": [2**40, 3], "worker": [1, 2], "label": [1, None], "unused": [[1], [2]]})
    frame.write_parquet(path := kit.folder / "typed.parquet")
    for given in (path, frame, frame.lazy()):
        labels = kit.read(given)
        assert kit.triples(labels) == [(2**40, 1, 1)]
        assert {labels.items.dtype, labels.workers.dtype, labels.answers.dtype} == {np.dtype("int64")}
    assert kit.answers(pd.DataFrame({"item": [1, 2], "worker": 0, "label": [1, 2]}), map={2: 1}) == [1, 1]


def test_standard_input_and_several_files(kit, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    other = kit.file(
        '{"subject": 8, "user": "b", "answer": "CAFÉ"}\n{"subject": 9, "user": "b", "answer": NaN}\n'
    )
    labels = kit.read(["-", other])
    assert kit.triples(labels) == [*ROWS, ("8", "b", "café")]
    assert (labels.sources, labels.rows_read) == ((other,), 5)


def test_workbook_sheets(kit):
    book = xlsxwriter.Workbook(path := kit.folder / "book.xlsx")
    book.add_worksheet("Notes").write_row(0, 0, ["Read", "me"])
    for name, rows in (("One", ROWS), ("Two", [(1, 2.0, "x")])):
        sheet = book.add_worksheet(name)
        for at, row in enumerate([("A title",), (), ("item", "worker", "label"), *rows]):
            sheet.write_row(at + 1, 1, row)
    book.close()
    with pytest.raises(InputError, match=r"'One', 'Two'.*--sheet"):
        kit.read(path)
    assert kit.rows(path, sheet="One") == ROWS
    assert kit.rows(path, sheet="Two") == [("1", "2", "x")]


def test_a_task_column_keeps_questions_apart(kit):
    path = kit.file("item,worker,task,label,truth,url\na,w,size,big,big,u\na,w,colour,red,blue,u\n")
    with pytest.raises(InputError, match="--task size"):
        read_questions(path)
    size, colour = read_questions(path, task="all", gold_field="truth", item_fields="url")
    assert (size.task, kit.triples(size), colour.gold["a"]) == ("size", [("a", "w", "big")], "blue")
    assert size.item_fields.to_dict() == {"url": {"a": "u"}}


def test_an_option_that_cannot_apply_is_refused(kit):
    for name, value in {"live_only": True, "workflow": 3, "since": "2020-01-01", "option": "a"}.items():
        with pytest.raises(InputError, match="does not apply"):
            kit.read(CLEAN, **{name: value})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Gold\n\nSubject ID;Expert label\r\n007; Cat\r\n8.0;cat\r\n9;\r\n", {"007": "cat", "8": "cat"}),
        ("truth,item\n1.0,a\n-1,b\n0,c\n", {"a": "1", "b": "-1", "c": "0"}),
        ("picture,species\na,x\nb,y\n", {"a": "x", "b": "y"}),
        ("a,x\nb,y\nc,x\n", {"a": "x", "b": "y", "c": "x"}),
        (",item,truth,note\n0,a,x,\n", {"a": "x"}),
        ("0,1\n1,-1\n2,0\n", {"0": "1", "2": "0"}),
        ("1\n-1\n0\n", {"0": "1", "2": "0"}),
    ],
)
def test_gold_files(kit, content, expected):
    assert read_gold(kit.file(content.encode("utf-16"))).to_dict() == expected


def test_read_table_gives_clean_text(kit):
    table = read_table(kit.file("Scores\nitem;^a.*$;b\n 007 ;'=1;\n"))
    assert table.rows(named=True) == [{"item": "007", "^a.*$": "=1", "b": None}]


@pytest.mark.parametrize("merged", ["photo", "observer"])
def test_ids_in_merged_cells_apply_to_all_their_rows(kit, merged):
    rows = [(f"p{i}", f"w{j}", "ab"[i * j % 3 % 2], "NS"[i % 2]) for i in range(6) for j in range(4)]
    clean = pd.DataFrame(rows, columns=["photo", "observer", "species", "site"]).sort_values(merged)
    saved = clean.assign(**{merged: clean[merged].drop_duplicates()})
    assert kit.rows(saved.to_csv(index=False)) == kit.rows(clean.to_csv(index=False))
    frame = saved.iloc[:, :3].set_axis(["item", "worker", "label"], axis=1)
    with pytest.warns(Notice, match="merged cells"):
        assert len(as_labels(frame)) == len(rows)


def test_blank_ids_among_ids_that_recur_are_missing(kit):
    labels = kit.read(HEAD + "".join(f"i{n // 2},w{n},a\n,v,b\n" for n in range(8)))
    assert labels.left_out == {"missing item": 8}


def test_items_that_differ_only_in_case_are_pointed_out(kit):
    kit.read(HEAD + "a.JPG,v,x\nb.jpg,v,y\na.jpg,w,y\n")
    assert "The items 'a.JPG', 'a.jpg' differ only in case" in kit.notices


@pytest.mark.parametrize("own", ["CD", ("cat", "D")])
def test_a_worker_with_answers_of_their_own_is_pointed_out(kit, own):
    said = {"a": ("cat", "dog"), "b": ("cat", "dog"), "c": own}
    kit.read(HEAD + "".join(f"{n},{who},{words[n % 2]}\n" for n in range(12) for who, words in said.items()))
    assert ("gave only 'C', 'D', which no one else gave" in kit.notices) == (own == "CD")
    assert ("no one else" in kit.notices) == (own == "CD")


def test_the_option_for_each_blank_looking_label_can_be_pasted_into_a_shell(kit):
    kit.read(labelled("#N/A", "?", "cat"))
    assert "--missing '#N/A'" in kit.notices
    assert "--missing '?'" in kit.notices


def test_an_item_without_labels_keeps_its_fields(kit):
    labels = kit.read("item,worker,label,site\n1,a,,N\n2,a,x,S\n2,b,y,S\n", item_fields="site")
    assert list(labels.item_fields["site"].items()) == [("2", "S"), ("1", "N")]
