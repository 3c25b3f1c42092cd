"""Surveys whose choices change between versions, and what notices say about a file."""

import pytest

import ibcc
from ibcc.errors import InputError, collect_notices


def row(subject, user, version, *choices, **more):
    value = [{"choice": choice, "answers": {}, "filters": {}} for choice in choices]
    settings = {"annotations": [{"task": "T0", "value": value}], "fields": {"file": f"{subject}.jpg"}}
    return subject, user, settings | {"workflow_version": version} | more


def by_option(path, **options):
    with collect_notices(quiet=True) as notices:
        questions = ibcc.read_questions(path, **options)
    return {labels.option: labels for labels in questions}, " ".join(notices)


def test_an_id_that_gained_its_vowels_is_one_option(kit):
    path = kit.export(row(1, 1, "1.1", "GRFF"), row(1, 2, "2.1", "GIRAFFE"), row(2, 2, "2.1", "LION"))
    options, notices = by_option(path)
    assert options["GIRAFFE"].to_frame()["label"].tolist() == ["yes", "yes", "no"]
    assert set(options) == {"GIRAFFE", "LION"} and "GRFF -> GIRAFFE" in notices
    assert "GRFF" in by_option(path, map={"GRFF": "GRFF"})[0]


@pytest.mark.parametrize("later", [[("1.1", "CAT")], [("2.1", "CAT"), ("2.1", "COYOTE")]])
def test_an_id_with_no_sole_later_heir_stays_apart(kit, later):
    path = kit.export(row(1, 1, "1.1", "CT"), *(row(n + 2, 1, *each) for n, each in enumerate(later)))
    assert "CT" in by_option(path)[0]


def test_another_renaming_gets_a_notice(kit):
    rows = [row(n, 1, *(("1.1", "GNU") if n < 20 else ("2.1", "WILDEBEEST"))) for n in range(40)]
    assert "'GNU' (1.1) gives way to 'WILDEBEEST'" in by_option(kit.export(*rows))[1]
    options, notices = by_option(kit.export(*rows), map={"GNU": "WILDEBEEST"})
    assert len(options["WILDEBEEST"]) == 40 and not notices


@pytest.fixture
def rows():
    """Version 2 adds APE, which is on the even subjects. Ten people see the one owl."""
    early = [row(n, 1, "1.1", *["LION"] * (n % 2)) for n in range(60)]
    early.append(row(20, 9, "1.1", gold_standard="true"))
    late = [row(n, 2, "2.1", "LION" if n % 2 else "APE") for n in range(20, 80)]
    return early + late + [row(99, user, "2.1", "OWL") for user in range(10, 30)]


def test_a_version_without_an_option_is_no_no_to_it(kit, rows):
    options, notices = by_option(kit.export(*rows), item_fields="file")
    ape = options["APE"]
    assert "1" not in ape.workers and ape.left_out["option not offered in that version"] == 60
    assert ape.rows_read == len(rows) and ape.gold is None and "APE (2)" in notices
    assert ape.item_fields["file"].tolist() == [f"{item}.jpg" for item in ape.items]
    assert list(options) == ["LION", "OWL", "APE"] and len(options["OWL"]) == len(rows) - 1


def test_an_update_withdraws_the_rows_of_such_a_version(kit, rows):
    early, full = (by_option(kit.export(*part))[0]["APE"] for part in (rows[:63], rows))
    assert "1" in early.workers
    model = ibcc.IBCC("vb").fit(early).partial_fit(full)
    assert kit.triples(model.problem_.labels) == kit.triples(full)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("item,worker,label\n1,a,caf\xe9\n".encode("cp1252"), {}),
        ("item,worker,label\n1,a,x\n2,a,x,y,z\n3,a,y\n", {"skip_bad_rows": True}),
        ("item,ann,bob\n1,x,y\n2,x,x\n", {}),
    ],
)
def test_notices_name_a_file_without_its_folders(kit, content, options):
    path = kit.file(content)
    kit.read(path, **options)
    assert path.name in kit.notices and str(path.parent) not in kit.notices


def test_the_menu_offers_all_tasks_only_where_they_can_be_taken(kit):
    answers = [{"task": "T0", "value": "a"}, {"task": "T1", "value": "b"}]
    path = kit.export((1, 1, {"annotations": answers}))
    with pytest.raises(InputError, match="--task all"):
        ibcc.read_questions(path)
    with pytest.raises(InputError, match="--task T1") as error:
        ibcc.median.read_answers(path)
    assert "--task all" not in str(error.value)
