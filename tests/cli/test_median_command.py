import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ibcc.cli import main
from ibcc.median import Consensus, nmi


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(source, kind, *options, out="out/items.csv"):
        if main(["median", source, "--kind", kind, "--out", out, *options]):
            return capsys.readouterr().err
        if out.endswith(".jsonl"):
            return [json.loads(line) for line in (tmp_path / out).read_text(encoding="utf-8").splitlines()]
        return pd.read_csv(out, keep_default_na=False)

    return command


def save(labels, name="answers.csv", **options):
    frame = pd.DataFrame({"item": "a", "worker": [f"w{n}" for n in range(len(labels))], "label": labels})
    if name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        frame.to_csv(name, index=False, **options)
    return name


def test_text_writes_items_workers_and_words(run):
    items = run(save(["=Hello, world", "=Hello, word", "Hullo, world", ""]), "text", "--anonymise")
    assert list(items.columns) == [
        "item",
        "label",
        "n_labels",
        "agreement",
        "doubtful",
        "n_matching",
        "support",
        "is_agreed",
    ]
    assert items["label"][0] == "'=Hello, world"
    workers = pd.read_csv("out/items_workers.csv")
    assert list(workers.columns) == ["worker", "n_labels", "reliability"]
    assert workers["worker"].str.startswith("anonymous").all()
    assert pd.read_csv("out/items_words.csv")["word"].to_list()[1:] == ["Hello", "world"]


def test_string_takes_costs(run):
    source = save(["ab", "ab", "abc"])
    assert run(source, "string")["label"][0] == "ab"
    assert run(source, "string", "--unweighted", "--costs", "1", "5", "1")["label"][0] == "abc"


@pytest.mark.parametrize(
    ("typed", "options", "value"),
    [
        (["1,5", " 2,5 ", "3.5", "dunno", ""], [], 2.5),
        (["1,250", "1,350"], ["--decimal", "comma"], 1.3),
        (["1,250", "1,350", "?"], ["--decimal", "comma"], 1.3),
        (["1,250", "1,350"], ["--decimal", "point"], 1300),
        (["1.250", "1.350"], ["--decimal", "comma"], 1300),
        (["1.250", "1.350"], [], 1.3),
        (["1.000", "1000"], [], 1000),
        (["1,000", "1100", "1200"], [], 1100),
        (["1 250", "1350", "1,300"], [], 1300),
    ],
)
def test_numbers_as_typed(run, typed, options, value):
    assert run(save(typed, sep=";"), "number", "--unweighted", *options)["label"][0] == pytest.approx(value)


def test_zooniverse_tasks(run):
    rows = [
        {
            **{
                "classification_id": n,
                "user_name": f"u{n}",
                "user_id": n,
                "workflow_id": 1,
                "workflow_version": "1.1",
            },
            **{
                "created_at": "2024-01-01 00:00:00 UTC",
                "metadata": "{}",
                "subject_data": '{"5":{}}',
                "subject_ids": 5,
            },
            "annotations": json.dumps(
                [
                    {"task": "T0", "task_label": "Transcribe", "value": text},
                    {"task": "T1", "task_label": "Count", "value": count},
                    {"task": "T2", "task_label": "Mark", "value": [{"x": n, "y": 7, "frame": 0, "tool": 0}]},
                ]
            ),
        }
        for n, (text, count) in enumerate([("Two birds", "2"), ("Two bards", "2"), ("Too birds", "20")], 1)
    ]
    pd.DataFrame(rows).to_csv("export.csv", index=False)
    assert run("export.csv", "text", "--task", "T0")["label"][0] == "Two birds"
    assert run("export.csv", "number", "--task", "T1")["label"][0] == 2
    assert run("export.csv", "number", "--task", "T2")["label"][0] == 1


def test_text_needs_no_extra_and_graphs_name_theirs(run):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["networkx", "skimage"]))
from ibcc.cli import main
command = ["median", {save(['{"nodes": []}'])!r}, "--out", "o.csv", "--kind"]
assert [main([*command, kind]) for kind in ("text", "string", "graph")] == [0, 0, 2]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert 'pip install ".[median]"' in done.stderr


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [
        ("point", [[0, 0], [1, 1], [9, 9], None], [1, 1]),
        ("clustering", [[0, 0, 1], ["x", "x", "y"], [0, 1, 1]], [0, 0, 1]),
        ("clustering", [{"p": 1, "q": 2}], {"p": 0, "q": 1}),
        ("contour", [[3, 4, 5], [3, 4, 4], [9, 9, 9]], [3, 4, 5]),
    ],
)
def test_json_lines_in_and_out(run, kind, labels, expected):
    source = save(labels, "answers.jsonl")
    assert run(source, kind, out="out.jsonl")[0]["label"] == expected
    assert json.loads(run(source, kind)["label"][0]) == expected


def test_graphs(run):
    graphs = [
        {"edges": [["a", "b"], ["b", "c"]]},
        {"nodes": list("cba"), "edges": [["c", "b"], ["a", "b"]]},
        {"nodes": ["a"]},
    ]
    (row,) = run(save(graphs, "answers.jsonl"), "graph", out="out.jsonl")
    found = nx.node_link_graph(row["label"], edges="edges")
    assert row["exact"]
    assert {found.nodes[node]["label"]: degree for node, degree in found.degree} == {"a": 1, "b": 2, "c": 1}
    assert "not among the nodes" in run(save([{"nodes": ["a"], "edges": [["a", "z"]]}], "bad.jsonl"), "graph")


def test_segmentations_from_images_stacks_and_tables(run, tmp_path):
    masks = np.array([np.arange(16) > edge + np.zeros((10, 1)) for edge in (6, 7, 8)], np.uint8) * 255
    (tmp_path / "in" / "cell").mkdir(parents=True)
    for number, (mask, mode) in enumerate(zip(masks, ("L", "RGB", "P"), strict=True)):
        Image.fromarray(mask).convert(mode).save(f"in/cell/w{number}.png")
    np.savez("in/stack.npz", masks)
    sources = [
        "in",
        "in/cell",
        "in/stack.npz",
        save([f"in/cell/w{n}.png" for n in range(3)]),
        save(masks.tolist(), "a.jsonl"),
    ]
    for source in sources:
        items = run(source, "segmentation")
        assert len(items) == len(list(tmp_path.glob("out/*/*.npy"))) == 1 + (source == "in")
        for name in items["label"]:
            assert (np.load(tmp_path / "out" / name) == masks[1]).all()
    assert nmi(Consensus("segmentation", n_regions=1).fit_predict("in")["cell"], masks[0] * 0) == 1

    Image.fromarray(masks[0, :5]).save("in/cell/w3.png")
    assert "Item 'cell': The segmentations must have one size" in run("in", "segmentation")
    (tmp_path / "in/cell/w3.png").write_bytes(b"broken")
    assert "w3.png is damaged" in run("in", "segmentation")


@pytest.mark.parametrize(
    ("kind", "label"),
    [("outline", [[0, 0], [4, 0], [0, 4]]), ("contour", [1, 2, 2]), ("segmentation", [[0, 0, 1], [0, 1, 1]])],
)
def test_plots_stay_in_their_folder(run, tmp_path, kind, label):
    (tmp_path / "a.jsonl").write_text(json.dumps({"item": "../$x^{$", "worker": "w", "label": label}))
    run("a.jsonl", kind, "--plots")
    (picture,) = tmp_path.rglob("*.png")
    assert picture.parent == tmp_path / "out" / "items_plots"
    assert np.array(Image.open(picture)).std() > 5


def test_inputs_are_never_replaced(run, tmp_path):
    source = save(["a", "b"], "x_workers.csv")
    assert "would replace the input" in run(source, "text", out="x.csv")
    assert [path.name for path in tmp_path.iterdir()] == [source]
