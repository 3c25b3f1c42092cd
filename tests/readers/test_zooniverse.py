import json

import pytest

from ibcc.data.export_writer import write_zooniverse_export
from ibcc.data.simulate import supernova_search
from ibcc.errors import InputError
from ibcc.readers.reading import inspect_labels, read_questions
from ibcc.readers.zooniverse.versions import version_test
from ibcc.readers.zooniverse.wording import without_markdown


def survey(*choices):
    return [{"choice": choice, "answers": {}, "filters": {}} for choice in choices]


def tasks(**values):
    return {"annotations": [{"task": task, "value": value} for task, value in values.items()]}


def version(text, **more):
    return {"workflow_version": text, **more}


def workflows(kit, versions):
    rows = [["workflow_id", "version", "tasks", "strings", "minor_version"]]
    for (major, minor), answers in versions.items():
        keys = {f"T0.answers.{at}.label": answer for at, answer in enumerate(answers)}
        design = {"T0": {"type": "single", "answers": [{"label": key} for key in keys]}}
        rows.append([7, major, json.dumps(design), json.dumps(keys), minor])
    return kit.file(kit.csv(rows))


def test_every_row_is_used_or_counted(kit):
    values = ["A+", "A-", "![](a.png) **B**\n", None, "", "unknown answer label"]
    rows = [(at, 1, value) for at, value in enumerate(values)]
    labels = kit.read(kit.export(*rows, (9, 1), (0, 1, "A-"), (0, 2, "Z", {"workflow_id": 8})), workflow=7)
    assert kit.triples(labels) == [("0", "1", "A+"), ("1", "1", "A-"), ("2", "1", "B")]
    reasons = ["skipped", "empty answer", "unknown answer label", "never reached", "other workflow"]
    assert labels.left_out == dict.fromkeys([*reasons, "repeat by the same worker"], 1)
    assert labels.row_key.tolist() == [100, 101, 102]


def test_markdown_never_merges_or_empties():
    given = [
        "![a](1.png) Ring",
        "![a](2.png) Ring",
        "![Star](s(1).png =50x)",
        "![](x.png)",
        "_a_ b_c_d",
        "2*3*4",
        "<5",
    ]
    assert list(without_markdown(given).values()) == [
        *given[:2],
        "Star",
        "![](x.png)",
        "a b_c_d",
        "2*3*4",
        "<5",
    ]


def test_nothing_ticked_skipped_and_never_reached_differ(kit):
    path = kit.export((1, 1, ["Dust", "Ring"]), (2, 1, []), (3, 1, None), (4, 1), (5, 1, ["Ring"]))
    dust, ring = read_questions(path)
    assert (dust.task, dust.option, ring.option) == ("T0", "Dust", "Ring")
    assert kit.triples(dust) == [("1", "1", "yes"), ("2", "1", "no"), ("5", "1", "no")]
    assert dust.left_out == ring.left_out == {"skipped": 1, "never reached": 1}
    with pytest.raises(InputError, match=r"'Dust', 'Ring'.*--option"):
        kit.read(path)


def test_survey_by_species_or_as_one_choice(kit):
    rows = [
        (1, 1, survey("FOX", "OWL")),
        (2, 1, survey("FOX")[0]),
        (3, 1, tasks(T0=[], T1=["Empty"])),
        (4, 1, []),
    ]
    path = kit.export(*rows, (2, 9, survey("ELK"), {"gold_standard": "true"}))
    elk, fox, _ = read_questions(path)
    assert [row[2] for row in kit.triples(fox)] == ["yes", "yes", "no", "no"]
    assert (elk.gold.to_dict(), fox.gold.to_dict()) == ({"2": "yes"}, {"2": "no"})
    labels = kit.read(path)
    assert [row[2] for row in kit.triples(labels)] == ["FOX", "Empty", "(nothing)"]
    assert labels.left_out == {"several choices": 1, "used as gold": 1}
    assert "ELK" in labels.answers


def test_combos_dropdowns_and_both_front_ends(kit):
    menu = {"select_label": "Region", "option": True, "value": "9c1e", "label": "North"}
    inner = [{"task": "T1", "task_label": "Colour?", "value": "Red"}, {"task": "T2", "value": [menu]}]
    new = [{"task": "T1", "value": "Blue"}, {"task": "T2", "value": {**menu, "value": 2, "label": "South"}}]
    typed, unanswered = (
        {"select_label": "Region", "option": False, "value": "Moon"},
        {"select_label": "Region"},
    )
    rows = [
        (1, 1, inner),
        (2, 1, {"annotations": new}),
        (3, 1, tasks(T2=[typed])),
        (4, 1, tasks(T2=[unanswered])),
    ]
    path = kit.export(*rows, (5, 1, tasks(T3=[menu, typed])))
    assert kit.answers(path, task="T1") == ["Red", "Blue"]
    assert kit.answers(path, task="T2") == ["North", "South", "Moon"]
    assert [labels.answers[0] for labels in read_questions(path, task="T3")] == ["North", "Moon"]
    with pytest.raises(
        InputError, match=r"(?s)--task all.*--task T1 +single, 2 answers +Colour\?.*--task T2"
    ):
        read_questions(path)
    assert [labels.task for labels in read_questions(path, task="all")] == ["T1", "T2"]


def test_text_sliders_and_marks_are_read_out_for_medians(kit):
    marks = tasks(T0="**Two** Birds", T1=0.5, T2=[{"x": 1, "tool": 0}] * 2)
    marks["annotations"] += [{"task": "T2.0.0", "value": at, "markIndex": at} for at in range(2)]
    path = kit.export((1, 1, marks), (1, 2, tasks(T0="", T1="7", T2=[])), (1, 3, tasks(T1=3)))
    read = [kit.answers(path, task=task, free_text=True) for task in ("T0", "T1", "T2")]
    assert read == [["**Two** Birds", ""], ["0.5", "7", "3"], ["2", "0"]]
    with pytest.raises(InputError, match="ibcc median"):
        kit.read(kit.export(*((at, 1, f"line {at}") for at in range(30))))


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("12.10", [10]), ("12.1", [1]), ("12.9-12.10", [9, 10]), ("12.10-", [10, 100]), (12, [1, 9, 10, 100])],
)
def test_versions_are_pairs_of_integers(kit, wanted, expected):
    rows = [(minor, 1, str(minor), version(f"12.{minor}")) for minor in (1, 9, 10, 100)]
    path = kit.export(*rows, (5, 1, "5", version("11.1")))
    assert kit.answers(path, versions=wanted) == list(map(str, expected))


@pytest.mark.parametrize("wanted", [12.1, "12.x", "-", "1.2.3"])
def test_unclear_versions_are_refused(wanted):
    with pytest.raises(InputError):
        version_test(wanted)


def test_rewording_is_noticed_and_can_be_merged(kit):
    path = kit.export(
        (1, 1, "Spirl"), (2, 1, "Star"), (3, 1, "Spiral", version("3.5")), (4, 1, 0, version("4.5"))
    )
    assert kit.answers(path, skip_bad_rows=True) == ["Spirl", "Star", "Spiral"]
    assert "'Spirl' (3.4) gives way to 'Spiral' (3.5)" in kit.notices
    assert kit.answers(path, map={"Spirl": "Spiral", 0: "Star"}) == ["Spiral", "Star", "Spiral", "Star"]
    assert "gives way" not in kit.notices
    history = workflows(
        kit, {(3, 4): ["Spirl", "Star"], (3, 5): ["Spiral", "Star"], (4, 5): ["Star", "Spiral"]}
    )
    assert kit.answers(path, workflows=history) == ["Spiral", "Star", "Spiral", "Star"]


def test_a_replaced_answer_is_not_taken_for_a_reworded_one(kit):
    path = kit.export((1, 1, "Cat"), (2, 1, "Dog", version("4.5")))
    assert kit.answers(path, workflows=workflows(kit, {(3, 4): ["Cat"], (4, 5): ["Dog"]})) == ["Cat", "Dog"]


def test_gold_from_rows_and_accounts(kit):
    gold = {"gold_standard": "true"}
    path = kit.export((1, 1, "a"), (2, 1, "a"), (1, 2, "b", gold), (2, 3, "b"), (2, 4, "a"), (2, 5, "b"))
    labels = kit.read(path, experts=["name3"])
    assert (labels.gold.to_dict(), list(labels.workers)) == ({"1": "b", "2": "b"}, ["1", "4", "5"])
    assert kit.read(path, experts=[3, 4]).gold.to_dict() == {"1": "b"}
    assert "evenly split on '2'" in kit.notices
    labels = kit.read(path, gold_rows=False)
    assert (labels.gold, len(labels)) == (None, 6)
    with pytest.raises(InputError, match="'nobody'"):
        kit.read(path, experts="nobody")


def test_gold_and_item_fields_from_subjects(kit):
    fields = [
        {"#truth": "yes", "#feedback_1_answer": "1", "file": "a.png"},
        {"#feedback_1_answer": "-1", "file": "b"},
    ]
    path = kit.export((1, 1, "**Yes**", {"fields": fields[0]}), (2, 1, "No", {"fields": fields[1]}))
    labels = kit.read(path, gold_field="#truth", item_fields=["file"])
    assert (labels.gold.to_dict(), labels.item_fields["file"].tolist()) == ({"1": "Yes"}, ["a.png", "b"])
    assert list(kit.read(path, item="file").items) == ["a.png", "b"]
    for how in ({"workflows": workflows(kit, {(3, 4): ["No", "**Yes**"]})}, {"map": {"1": "Yes"}}):
        assert kit.read(path, gold_field="#feedback_1_answer", **how).gold.to_dict() == {"1": "Yes"}
    with pytest.raises(InputError, match=r"indexes.*--workflows"):
        kit.read(path, gold_field="#feedback_1_answer")
    with pytest.raises(InputError, match=r"No subject has the field '#true'.*'#truth'"):
        kit.read(path, gold_field="#true")


def test_logged_out_volunteers_stay_apart_and_unnamed(kit):
    first = kit.export((1, "aaaa", "x"), (1, "bbbb", "y"), (2, "aaaa", "x"))
    later = kit.export((1, "cccc", "x"), (1, "dddd", "y"), (2, "cccc", "x"), (3, "aaaa", "y"))
    other = kit.export((1, "aaaa", "x", {"classification_id": 900}))
    labels = kit.read([first, later, other])
    assert [row[1][11:] for row in kit.triples(labels)] == ["100", "101", "100", "103", "900"]
    assert labels.left_out == {"same row read twice": 3}
    assert kit.rows(first) == kit.rows(later)[:3]
    shown = repr(inspect_labels(first)) + kit.read(first, worker="user_name").to_frame().to_csv()
    assert not any(secret in shown for secret in ("aaaa", "bbbb", "Browser"))
    with pytest.raises(InputError, match="user_id or user_name"):
        kit.read(first, worker="user_ip")


def test_a_renamed_account_is_one_worker(kit):
    path = kit.export((1, 5, "x"), (2, 5, "y", {"user_name": "deleted-5"}))
    assert list(kit.read(path).workers) == ["5"]


def test_filters(kit):
    retired = {"fields": {"retired": {"retired_at": "2021-03-14T05:00:01.500Z"}}}
    rows = [(1, user, "x", retired) for user in (1, 2, 3)] + [
        (2, 1, "y", {"metadata": {"live_project": False}})
    ]
    path = kit.export(*rows, *((3, "aa", "y", {"metadata": {"session": session}}) for session in "st"))
    repeat = {"repeat by the same worker": 1}
    assert kit.read(path).left_out == repeat
    assert kit.read(path, before_retirement=True).left_out == {"after retirement": 1, **repeat}
    assert kit.read(path, live_only=True, logged_out="drop").left_out == {
        "project not live": 1,
        "logged out": 2,
    }
    assert kit.read(path, logged_out="by-session").left_out == {}
    assert len(kit.read(path, since="2021-03-14 05:00:02", until="2021-03-14")) == 3


def test_an_export_of_2015_has_stable_row_keys(kit):
    def old(address, n_rows):
        rows = [
            ["user_id", "user_ip", "workflow_id", "created_at", "metadata", "annotations", "subject_data"]
        ]
        for at in range(n_rows):
            metadata = json.dumps({"started_at": "s", "finished_at": "f", "workflow_version": "10.20"})
            answer = json.dumps([{"task": "init", "value": at % 2}])
            rows.append(
                ["", address, 9, "2015-05-01 10:41:59 UTC", metadata, answer, f'{{"{at // 2}":{{}}}}']
            )
        return kit.read(kit.csv(rows), repeats="all", versions="10.20")

    first, later = old("192.0.2.1", 3), old("192.0.2.9", 4)
    assert [row[::2] for row in kit.triples(first)] == [("0", "0"), ("0", "1"), ("1", "0")]
    assert len(set(later.row_key)) == 4 and list(first.row_key) == list(later.row_key[:3])
    assert list(first.workers) == list(later.workers) and "192" not in first.workers[0]


def test_an_export_saved_again_from_r_or_a_spreadsheet(kit):
    rows = [
        (1, 1, "NA", version("3.9")),
        (1, "aa", "é", version("4.10")),
        (1, 2, "é", {"gold_standard": "true"}),
    ]
    clean = kit.read(kit.export(*rows))
    resaved = []
    for at, row in enumerate(reversed(kit.export_rows(*rows))):
        spelt = {"": "NA", "true": "TRUE", "4.10": "4.1", 1: "1.0"}
        cells = [
            spelt.get(cell, str(cell).replace("2021-03-14 05", "3/14/21 5").removesuffix(" UTC"))
            for cell in row
        ]
        resaved.append(["" if at == 3 else at, *cells])
    labels = kit.read(
        kit.csv([resaved[-1], *resaved[:-1]], delimiter=";").encode("cp1252"), versions="3,4.10"
    )
    assert labels.to_frame().equals(clean.to_frame()) and labels.gold.equals(clean.gold)


@pytest.mark.parametrize(
    ("row", "message", "reason"),
    [
        ((3, 1, ["a"]), "but this answer is a list", "answer of the wrong shape"),
        ((3, 1, 1), "bare index", "answer of the wrong shape"),
        ((3, 1, {"annotations": '[{"task":"T0","val'}), "not a JSON list", "broken row"),
        ((3, 1, {"annotations": '[{"task":"T0","value":' + "[" * 50_000}), "nested too deeply", "broken row"),
    ],
)
def test_bad_answers_name_their_classification(kit, row, message, reason):
    path = kit.export((1, 1, "a"), (2, 1, "b"), row)
    with pytest.raises(InputError, match=rf"line 4 \(classification 102\).*{message}"):
        kit.read(path)
    assert (
        kit.read(path, skip_bad_rows=True).left_out == inspect_labels(path).tasks[0].left_out == {reason: 1}
    )


def test_a_simulated_export_reads_back(kit):
    search = supernova_search(seed=1)
    frame = search.frame.head(500).astype({"item": str, "worker": str, "label": str})
    write_zooniverse_export(frame, path := kit.folder / "simulated.csv.gz", search.truth)
    labels = kit.read(path, gold_field="#truth")
    assert labels.simulated and labels.to_frame().values.tolist() == frame.values.tolist()
    assert labels.gold.to_dict() == search.truth[labels.items].to_dict()


@pytest.mark.parametrize("spelling", ["2/1/2021 5:00", "01/02/21 05:00"])
def test_the_metadata_settles_a_spreadsheets_dates(kit, spelling):
    settings = {"created_at": spelling, "metadata": {"finished_at": "2021-02-01T05:00:00.000Z"}}
    assert str(kit.read(kit.export((1, 1, "a", settings))).time[0]).startswith("2021-02-01T05:00")


def test_a_gold_field_goes_only_to_the_task_that_it_answers(kit):
    path = kit.export(
        (1, 1, {**tasks(T0="a", T1="x"), "fields": {"#truth": "a"}}), (2, 1, tasks(T0="b", T1="y"))
    )
    first, second = read_questions(path, task="all", gold_field="#truth")
    assert (first.gold.to_dict(), second.gold) == ({"1": "a"}, None)


def test_json_is_read_to_the_stated_depth(kit):
    nested = "[" * 490 + "]" * 490
    annotations = f'[{{"task":"T0","value":"a"}},{{"task":"T1","value":{nested}}}]'
    assert kit.answers(kit.export((1, 1, {"annotations": annotations}))) == ["a"]
