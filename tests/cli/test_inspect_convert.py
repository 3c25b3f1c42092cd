import io

import pandas as pd

from ibcc.cli import main
from ibcc.data.export_writer import write_zooniverse_export


def test_an_export_is_inspected_and_converted(tmp_path, capsys):
    frame = pd.DataFrame({"item": [1, 1, 2, 2], "worker": [5, 6, 5, 5], "label": ["-1", "=x", "-1", "3"]})
    write_zooniverse_export(frame, export := tmp_path / "export.csv", gold={1: "=x"})
    assert main(["inspect", export]) == 0
    assert "4 rows read = 3 used + 1 repeat by the same worker" in capsys.readouterr().out
    out, gold = tmp_path / "labels.csv", tmp_path / "gold.csv"
    options = [
        "--map",
        "-1=no",
        "--gold-field",
        "#truth",
        "--repeats",
        "last",
        "--time",
        "none",
        "--versions",
        "-2",
    ]
    assert main(["convert", export, "--out", out, "--gold-out", gold, *options]) == 0
    assert out.read_text() == "item,worker,label\n1,5,no\n1,6,'=x\n2,5,3\n"
    assert gold.read_text() == "item,truth\n1,'=x\n"


def test_several_questions_convert_to_a_table_that_reads_back(tmp_path):
    given, first, second = (tmp_path / name for name in ("given.jsonl", "first.csv", "second.csv"))
    given.write_text('{"item":1,"worker":2,"label":["a","b"]}\n{"item":1,"worker":3,"label":["b"]}\n')
    assert main(["convert", given, "--out", first]) == main(["convert", first, "--out", second]) == 0
    expected = "item,worker,label,option\n1,2,yes,a\n1,3,no,a\n1,2,yes,b\n1,3,yes,b\n"
    assert first.read_text() == second.read_text() == expected


def test_convert_never_replaces_its_input(tmp_path, capsys):
    (path := tmp_path / "labels.csv").write_text(text := "subject,user,answer\na,b,c\n")
    assert main(["convert", path, "--out", path]) == 2
    assert "would replace the input" in capsys.readouterr().err and path.read_text() == text


def test_standard_input_and_a_misspelt_option(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("item,worker,label\na,b,c\n"))
    assert main(["inspect", "-"]) == 0
    assert "1 used" in capsys.readouterr().out
    assert main(["inspect", "-", "--tsk", "T0"]) == 2
    assert "Unknown option" in capsys.readouterr().err
