"""A table in each shape that teams keep reads back as the labels that were written, with no options."""

import json
import random

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.data.ticks import options_in
from ibcc.errors import InputError, collect_notices
from ibcc.readers.reading import convert_labels, read_gold, read_project

CLASSES = ["ash", "elm", "oak"]
SEEDS = range(3)


class Crowd:
    """Invented answers in `said[item][worker]`, with some gaps, by workers who mostly agree."""

    def __init__(self, seed, ticks=False):
        rng = random.Random(seed)
        self.workers = [f"r{number}" for number in range(rng.randint(3, 6))]
        self.said = {}
        for item in range(rng.randint(8, 20)):
            truth = rng.choice(CLASSES)
            present = [one for one in self.workers if item < 2 or rng.random() < 0.8] or self.workers[:1]
            given = {one: truth if rng.random() < 0.7 else rng.choice(CLASSES) for one in present}
            self.said[f"c{item}"] = {
                one: sorted({answer, rng.choice(CLASSES)}) if ticks else answer
                for one, answer in given.items()
            }
        self.rows = [(item, *pair) for item, given in self.said.items() for pair in given.items()]

    def grid(self):
        return [[item, *(given.get(one, "") for one in self.workers)] for item, given in self.said.items()]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def studio(tasks):
    """Label Studio's JSON from `(id, text, annotations)`, each annotation `(worker, {control: choices})`."""

    def annotation(number, worker, given, **more):
        result = [
            {"from_name": name, "type": "choices", "value": {"choices": one}} for name, one in given.items()
        ]
        return {"id": number, "completed_by": worker, "result": result, **more}

    return json.dumps(
        [
            {
                "id": key,
                "data": {"text": text},
                "annotations": [
                    annotation(f"{key}.{at}", *one[:2], **dict(*one[2:])) for at, one in enumerate(given)
                ],
            }
            for key, text, given in tasks
        ]
    )


def by_item(crowd, record):
    return lines({"id": item, "text": f"About {item}", **record(given)} for item, given in crowd.said.items())


def per_worker(crowd, write):
    return {
        worker: write([(item, label) for item, who, label in crowd.rows if who == worker])
        for worker in crowd.workers
    }


def by_rater(crowd):
    return [[worker, *(given.get(worker, "") for given in crowd.said.values())] for worker in crowd.workers]


def slots(given, width):
    return [cell for pair in [*given.items(), *[("", "")] * width][:width] for cell in pair]


ONE_CHOICE = {
    "text beside the label": lambda c: [
        ["annotation_id", "annotator", "id", "lead_time", "text", "tree"],
        *(
            [at, worker, item, at % 3, f"About {item}", label]
            for at, (item, worker, label) in enumerate(c.rows)
        ),
    ],
    "gold called label": lambda c: [
        ["item", "worker", "label", "said", "confidence"],
        *([item, worker, "oak", label, at % 5] for at, (item, worker, label) in enumerate(c.rows)),
    ],
    "row ids": lambda c: [
        ["id", "sentence", "coder", "label"],
        *([at, *row] for at, row in enumerate(c.rows)),
    ],
    "a column per answer": lambda c: [
        ["subject_id", "user_id", "task", *(f"data.{name}" for name in CLASSES), "data.aggregation_version"],
        *(
            [item, worker, "T0", *("1.0" * (name == label) for name in CLASSES), "4.1"]
            for item, worker, label in c.rows
        ),
    ],
    "wide, with much else": lambda c: [
        ["case_id", *c.workers, "gold", "majority_vote", "n_oak", "topic", "sentence"],
        *([*row, "oak", row[1], row.count("oak"), "trees", f"About {row[0]}"] for row in c.grid()),
    ],
    "numbered pairs": lambda c: [
        ["item", *(f"{role}_{n}" for n in range(6) for role in ("annotator", "label"))],
        *([item, *slots(given, 6)] for item, given in c.said.items()),
    ],
    "a form": lambda c: [
        ["Timestamp", "Name", *c.said],
        *(["2024-05-21 10:00", *row] for row in by_rater(c)),
    ],
    "nested": lambda c: json.dumps(c.said, indent=1),
    "LeWiDi 2023": lambda c: json.dumps(
        {
            item: {
                "text": "a, b",
                "annotators": ",".join(given),
                "annotations": ",".join(given.values()),
                "hard_label": "oak",
                "soft_label": {"oak": 1},
            }
            for item, given in c.said.items()
        }
    ),
    "LeWiDi 2025": lambda c: json.dumps(
        {
            item: {"text": {"post": "a"}, "annotators": ",".join(given), "annotations": given}
            for item, given in c.said.items()
        }
    ),
    "Argilla, flat": lambda c: by_item(
        c, lambda given: {"tree.responses": list(given.values()), "tree.responses.users": list(given)}
    ),
    "Argilla, nested": lambda c: by_item(
        c,
        lambda given: {
            "responses": {"tree": [{"value": label, "user_id": who} for who, label in given.items()]}
        },
    ),
    "lists in a CSV": lambda c: [
        ["id", "annotator_ids", "trees"],
        *([item, list(given), list(given.values())] for item, given in c.said.items()),
    ],
    "lists in a frame": lambda c: pd.DataFrame(
        [(item, list(given), list(given.values())) for item, given in c.said.items()],
        columns=["id", "users", "answers"],
    ),
    "Prodigy": lambda c: lines(
        {
            "text": item,
            "_input_hash": int(item[1:]),
            "accept": [label],
            "answer": "accept",
            "_session_id": worker,
        }
        for item, worker, label in c.rows
    ),
    "a pivoted frame": lambda c: pd.DataFrame.from_dict(c.said, orient="index"),
    "a doccano file each": lambda c: per_worker(
        c, lambda rows: lines({"id": item, "text": f"About {item}", "label": [label]} for item, label in rows)
    ),
    "a sheet each": lambda c: per_worker(c, lambda rows: [["image", "species"], *rows]),
    "a Label Studio each": lambda c: per_worker(
        c, lambda rows: studio((at, item, [(1, {"tree": [label]})]) for at, (item, label) in enumerate(rows))
    ),
}


def in_a_cell(spell, header=("item", "worker", "trees")):
    return lambda c: [header, *((item, worker, spell(ticks)) for item, worker, ticks in c.rows)]


MTURK, TOLOKA = ("Input.x", "WorkerId"), ("INPUT:x", "ASSIGNMENT:worker_id", "OUTPUT:y")
TICKS = {
    "JSON lists": in_a_cell(lambda ticks: json.dumps(ticks[::-1])),
    "Python lists": in_a_cell(repr),
    "lines": in_a_cell("\n".join),
    "Label Studio's CSV": in_a_cell(lambda ticks: json.dumps({"choices": ticks}) if ticks[1:] else ticks[0]),
    "Toloka's arrays": in_a_cell(json.dumps, TOLOKA),
    "Toloka's boxes": in_a_cell(lambda ticks: json.dumps(dict.fromkeys(ticks, True)), TOLOKA),
    "MTurk's labels": in_a_cell(json.dumps, (*MTURK, "Answer.y.labels")),
    "MTurk's bars": in_a_cell("|".join, (*MTURK, "Answer.y")),
    "GoEmotions": lambda c: [
        ["text", "id", "rater_id", "example_very_unclear", *CLASSES],
        *(
            [f"About {item}", item, worker, at % 7 == 0, *(int(name in ticks) for name in CLASSES)]
            for at, (item, worker, ticks) in enumerate(c.rows)
        ),
    ],
    "a frame of lists": lambda c: pd.DataFrame(c.rows, columns=["item", "worker", "label"]),
}


def project(kit, content, **options):
    def source(content, name=None):
        is_text = isinstance(content, str | list)
        return (
            kit.file(kit.csv(content) if isinstance(content, list) else content, name) if is_text else content
        )

    given = (
        [source(one, f"{name}.txt") for name, one in content.items()]
        if isinstance(content, dict)
        else source(content)
    )
    with collect_notices(quiet=True):
        return read_project(given, **options)


def only(kit, content, **options):
    (question,) = project(kit, content, **options)
    return sorted(kit.triples(question.labels))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", ONE_CHOICE)
def test_each_shape_gives_the_labels_that_were_written(kit, shape, seed):
    crowd = Crowd(seed)
    assert only(kit, ONE_CHOICE[shape](crowd)) == sorted(crowd.rows)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", TICKS)
def test_each_spelling_of_ticks_gives_the_sets_that_were_written(kit, shape, seed):
    crowd = Crowd(seed, ticks=True)
    assert [(*row[:2], options_in(row[2])) for row in only(kit, TICKS[shape](crowd))] == sorted(crowd.rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_matrix_numbers_its_items_and_workers(kit, seed):
    crowd = Crowd(seed)
    grid = [[], *(row[1:] for row in crowd.grid())]
    expected = sorted((int(item[1:]) + 1, worker[1:], label) for item, worker, label in crowd.rows)
    assert only(kit, grid) == sorted((str(item), *rest) for item, *rest in expected)
    array = np.array([[CLASSES.index(cell) if cell else np.nan for cell in row] for row in grid[1:]])
    labels = ibcc.IBCC("vb").fit(array).problem_.labels
    assert (
        sorted((item + 1, worker, CLASSES[label]) for item, worker, label in kit.triples(labels)) == expected
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_qualtrics_has_a_row_per_rater_under_three_headers(kit, seed):
    crowd = Crowd(seed)
    header = ["StartDate", "Progress", "Finished", "ResponseId", *crowd.said]
    table = [
        header,
        ["Start Date", "Progress", "Finished", "Response ID", *(f"Which is {one}?" for one in crowd.said)],
    ]
    table.append([json.dumps({"ImportId": name}) for name in header])
    table += [["2024-05-21 10:00", 100, True, f"R_{who}", *said] for who, *said in by_rater(crowd)]
    assert only(kit, table) == sorted((item, f"R_{who}", label) for item, who, label in crowd.rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_item_in_two_columns_is_found_or_asked_for(kit, seed):
    crowd = Crowd(seed)
    rows = [(*divmod(int(item[1:]), 4), worker, label) for item, worker, label in crowd.rows]
    expected = sorted((f"{page} | {line}", *rest) for page, line, *rest in rows)
    assert only(kit, [["page", "line", "worker", "label"], *rows]) == expected
    table = [["doc_id", "line", "worker", "label"], *rows]
    for given in (table, pd.DataFrame(rows, columns=table[0])):
        with pytest.raises(InputError, match=r"probably wrong\. Try --item doc_id,line\."):
            ibcc.IBCC("vb").fit(kit.file(kit.csv(given)) if given is table else given)
    assert only(kit, table, item="doc_id,line") == expected
    assert len(only(kit, table, repeats="first")) == len({(row[0], row[2]) for row in rows})


@pytest.mark.parametrize("seed", SEEDS)
def test_vote_counts_are_refused_and_grades_are_not(kit, seed):
    rng = np.random.default_rng(seed)
    counts = [rng.multinomial(rng.integers(9, 12), rng.dirichlet([0.3] * 3)) for _ in range(30)]
    for layout in ("auto", "wide"):
        with pytest.raises(InputError, match="counts have no workers"):
            project(
                kit, [["item", *CLASSES], *([f"c{at}", *row] for at, row in enumerate(counts))], layout=layout
            )
    grades = (rng.integers(0, 4, (30, 1)) + rng.integers(0, 2, (30, 3))).tolist()
    assert (
        len(only(kit, [["item", "ann", "bo", "cy"], *([f"c{at}", *row] for at, row in enumerate(grades))]))
        == 90
    )


def test_a_rater_who_always_disagrees_is_one(kit):
    matrix = "oak,,,oak,fir\nelm,elm,,elm,\nash,,ash,,yew\n,elm,,elm,yew\noak,,,oak,fir\n"
    assert len(only(kit, matrix)) == 15
    table = "item,topic,r1,r2,r3\na,t,x,x,p\nb,t,y,y,p\nc,t,x,y,q\n"
    assert {row[1] for row in only(kit, table, layout="wide")} == {"r1", "r2", "r3"}
    assert {row[1] for row in only(kit, table, raters="topic,r1")} == {"topic", "r1"}


def test_item_text_is_never_the_label(kit):
    rows = [(item, worker, f"About {item}") for item in "abc" for worker in "xy"]
    with pytest.raises(InputError, match=r"'text' describes the item.*--label"):
        project(kit, [("id", "annotator", "text"), *rows])


def test_a_column_per_question_has_no_row_where_it_was_not_asked(kit):
    rows = [
        ("a", "x", "No", "-"),
        ("a", "y", "Yes", "big"),
        ("b", "x", "Yes", "big"),
        ("b", "y", "Yes", "small"),
    ]
    first, second = project(kit, [("item", "worker", "any", "size"), *rows])
    assert (first.key, len(first.labels), second.key, second.labels.left_out) == (
        "any",
        4,
        "size",
        {"not asked": 1},
    )
    assert second.labels.columns_taken == (
        "Read items from column 'item'; workers from column 'worker'; labels from column 'size'."
    )


def test_a_group_column_names_workers_groups_and_not_items(kit):
    header = "item,worker,label,group\n"
    assert kit.read(header + "a,m,x,llm\na,p,y,\nb,m,x,llm\n").worker_groups.to_dict() == {"m": "llm"}
    assert kit.read(header + "a,m,x,train\na,p,y,train\nb,m,x,test\n").worker_groups is None


def test_converted_ticks_are_one_question_again(kit):
    crowd = Crowd(0, ticks=True)
    convert_labels(
        source := kit.file(kit.csv(TICKS["JSON lists"](crowd))), out := kit.folder / "converted.csv"
    )
    assert only(kit, out) == only(kit, source)


def test_a_quote_swallows_no_rows(kit):
    text = 'item\tworker\tlabel\n"5 disk\tw\tx\nb\tw\ty\n3 disk"\tw\tx\n'
    assert [row[0] for row in kit.rows(text)] == ['"5 disk', "b", '3 disk"']
    with pytest.raises(InputError, match="line 2: a quotation mark"):
        kit.read(text.replace("\t", ","))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("oak\n\n\nelm\n", {"0": "oak", "3": "elm"}),
        ("\n1\n\n0\n", {"1": "1", "3": "0"}),
        ("1.000000\nnan\n0.000000\n", {"0": "1", "2": "0"}),
        ("0,1,2\n1,0,0\n2,-1,1\n", {"0": "1", "1": "0"}),
    ],
)
def test_gold_as_mace_and_pyibcc_keep_it(kit, content, expected):
    with collect_notices(quiet=True):
        assert read_gold(kit.file(content)).to_dict() == expected


def test_pyibcc_list_as_numpy_saves_it(kit):
    text = "agents,data_points,scores\n0.000000,10.000000,1.000000\n1.000000,10.000000,nan\n"
    assert kit.rows(text) == [("10", "0", "1")]


def hits(columns, *rows):
    return [("HITId", "WorkerId", *columns), *rows]


def test_mturk_bundles_share_plain_inputs_and_skip_unused_slots(kit):
    columns = ["Input.find", "Input.url1", "Input.url2", "Input.url3", "Answer.is1", "Answer.is2"]
    table = hits(
        columns, ("H1", "W", "cat", "a", "b", "", "y", "n"), ("H2", "W", "dog", "a", "", "", "n", "y")
    )
    assert only(kit, table) == [("cat | a", "W", "y"), ("cat | b", "W", "n"), ("dog | a", "W", "n")]
    assert [question.key for question in project(kit, table, pairing=False)] == ["is1", "is2"]


def test_mturk_numbers_pair_only_what_shares_answers(kit):
    rows = [(f"H{at}", "W", f"a{at}", f"b{at}", ["same", "other"][at % 2], "fluent") for at in range(4)]
    questions = project(kit, hits(["Input.s1", "Input.s2", "Answer.q1", "Answer.q2"], *rows))
    assert [(one.key, len(one.labels.items)) for one in questions] == [("q1", 4), ("q2", 4)]


def test_mturk_hits_with_one_input_stay_apart(kit):
    rows = [(f"H{hit}", who, "spring", "{}" if hit == 2 else "good") for hit in range(3) for who in "VW"]
    assert [row[0] for row in only(kit, hits(["Input.batch", "Answer.mood"], *rows))] == [
        "H0",
        "H0",
        "H1",
        "H1",
    ]


@pytest.mark.parametrize("names", [("a.yes", "b.no"), ("yes.on", "no.on"), ("q.yes.on", "q.no.on")])
def test_mturk_radio_buttons_are_one_question(kit, names):
    columns = ["Input.x", *(f"Answer.{name}" for name in names)]
    table = hits(columns, ("H1", "W", "a", "true", "false"), ("H2", "W", "b", "false", "true"))
    assert only(kit, table) == [("a", "W", "yes"), ("b", "W", "no")]


def test_a_box_that_was_not_sent_was_not_ticked(kit):
    assert only(kit, [TOLOKA, ("a", "w", "true"), ("b", "w", "")]) == [
        ("a", "w", "true"),
        ("b", "w", "false"),
    ]
    bars = [(*MTURK, "Answer.y"), ("a", "w", "x|y"), ("b", "w", "x"), ("c", "w", "")]
    assert [options_in(row[2]) for row in only(kit, bars)] == [["x", "y"], ["x"], []]


def test_label_studio_counts_only_what_was_asked_and_accepted(kit):
    given = [
        (1, {"any": ["no"]}),
        (2, {"any": ["yes"], "which": ["owl", "oak"]}),
        (3, {"any": ["no"]}, {"reviews": [{"accepted": False}]}),
    ]
    parent, child = project(kit, studio((key, "t", given) for key in range(3)))
    assert (list(parent.labels.workers), parent.labels.left_out) == (["1", "2"], {"rejected": 3})
    assert (list(child.labels.workers), child.asked_after) == (["2"], {"any": ("yes",)})


def test_label_studio_regions_are_marks_and_their_choices_are_not_the_images(kit):
    place, size = (
        {"x": 10, "y": 50, "width": 10, "height": 10},
        {"original_width": 200, "original_height": 100},
    )
    result = [
        {"id": "b", "from_name": "box", "type": "rectangle", "value": place, **size},
        {"id": "b", "from_name": "age", "type": "choices", "value": place | {"choices": ["chick"]}, **size},
    ]
    annotations = [{"completed_by": 1, "result": result}, {"completed_by": 2, "result": []}]
    (question,) = project(
        kit, json.dumps([{"id": 1, "data": {"image": "a.png"}, "annotations": annotations}])
    )
    drawn, nothing = (json.loads(row[2]) for row in kit.triples(question.labels))
    assert (question.kind, drawn[0]["x"], drawn[0]["y"], nothing) == ("marks", 20, 50, [])
    assert question.labels.item_fields.loc["1", "image"] == "a.png"


def test_positions_are_marks_unless_they_are_the_items_own(kit):
    header = ("item", "worker", "x", "y", "label")
    assert project(kit, [header, ("a", "v", 1, 2, "p"), ("a", "w", 1, 2, "q")])[0].kind == "choice"
    assert project(kit, [header, ("a", "v", 1, 2, "p"), ("a", "v", 9, 2, "q")])[0].kind == "marks"


def test_an_object_by_class_is_no_object_by_worker(kit):
    with pytest.raises(InputError, match="counts have no workers"):
        project(kit, json.dumps({f"c{at}": {"yes": at, "no": 5 - at} for at in range(6)}))


def test_experts_need_not_have_answered_every_task(kit):
    table = [
        ("item", "worker", "task", "label"),
        ("a", "v", "p", "x"),
        ("a", "e", "p", "y"),
        ("a", "v", "q", "x"),
    ]
    first, second = project(kit, table, experts="e")
    assert (first.labels.gold["a"], second.labels.gold) == ("y", None)
    with pytest.raises(InputError, match="No answer comes from 'f'"):
        project(kit, table, experts="f")


def test_one_odd_cell_does_not_change_a_tables_shape(kit):
    crowd = Crowd(0, ticks=True)
    table = TICKS["GoEmotions"](crowd)
    clean = only(kit, table)
    table[1][0] += " (edited)"
    table[2][-1] = f"{table[2][-1]:.1E}"
    assert only(kit, [*table, ["Total", "", "", "", 9, 9, 9]]) == clean
    table[3][-1] = "#REF!"
    with pytest.raises(InputError, match="line 4: '#REF!' is neither 0 nor 1"):
        project(kit, table)
    assert (
        project(kit, [("item", "worker", "label"), ("a", "v", "x"), ("a", "w", "x\nsure")])[0].kind
        == "choice"
    )


def test_two_sets_of_raters_and_an_array_of_triples_are_not_guessed_at(kit):
    table = [
        ("id", "a_tree", "b_tree", "a_size", "b_size"),
        *[(1, "oak", "oak", 1, 2), (2, "elm", "oak", 2, 2)],
    ]
    with pytest.raises(InputError, match=r"share one set of answers.*--raters"):
        project(kit, table)
    assert len(only(kit, table, raters="*_tree")) == 4
    triples = np.array([(item, worker, item % 2) for item in range(12) for worker in range(3)])
    with pytest.raises(InputError, match="--layout"):
        project(kit, triples)
    assert only(kit, triples, layout="long") == sorted(map(tuple, triples.tolist()))


@pytest.mark.parametrize(
    "content",
    [
        "image,annotator,text,mood\n1,ann,Nice soup,good\n1,bo,Nice soup,bad\n",
        "id,rater_id,good,bad\n1,ann,1,0\n1,bo,0,1\n",
        "Timestamp,Name,1,2,Anything else\n5/21/2024,ann,good,bad,That was a lot of fun\n5/22/2024,bo,bad,good,\n",
    ],
)
def test_two_rows_are_enough(kit, content):
    assert [row for row in only(kit, content) if row[0] != "2"] == [("1", "ann", "good"), ("1", "bo", "bad")]


def test_a_row_of_totals_leaves_one_choice_one_choice(kit):
    crowd = Crowd(0)
    table = ONE_CHOICE["a column per answer"](crowd)
    assert only(kit, [*table, ["Total", "", "", 9, 9, 9, ""]]) == sorted(crowd.rows)


def test_a_renaming_is_for_whichever_task_has_the_answer(kit):
    table = [("item", "worker", "task", "label"), ("a", "v", "p", "fog"), ("a", "v", "q", "x")]
    assert not any(one.labels.notices for one in project(kit, table, map={"fog": "rain"}))
    assert "--map names 'mist'" in project(kit, table, map={"mist": "rain"})[0].labels.notices[0]


@pytest.mark.parametrize(("second", "workers"), [(range(6), ["ann", "bo"]), (range(6, 12), ["bar", "ring"])])
def test_files_with_the_same_items_are_workers_and_others_are_batches(kit, second, workers):
    def sheet(items, name):
        rows = [(at, "yes" if at % 2 else "no", "yes" if (at + len(name)) % 3 else "no") for at in items]
        return kit.file(kit.csv([("item", "bar", "ring"), *rows]), f"{name}.csv")

    with collect_notices(quiet=True):
        questions = read_project([sheet(range(6), "ann"), sheet(second, "bo")])
    assert {tuple(question.labels.workers) for question in questions} == {tuple(workers)}
