import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ibcc
from ibcc import IBCC, InputError, Labels
from ibcc.models import storage
from ibcc.models.estimator import ENGINES
from ibcc.models.storage import FORMAT_VERSION
from tests.models.reference import random_crowd

FRAME, TRUTH = random_crowd(0, n_items=30, n_workers=6)
SAVED = Path(__file__).parent / "saved"


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.proba_, theirs.proba_)
    pd.testing.assert_series_equal(ours.labels_, theirs.labels_)
    pd.testing.assert_frame_equal(ours.confusion_table(), theirs.confusion_table())
    pd.testing.assert_frame_equal(ours.problem_.labels.to_frame(), theirs.problem_.labels.to_frame())
    assert repr(ours) == repr(theirs)
    assert (ours.n_iter_, ours.choices_, ours.notices_) == (theirs.n_iter_, theirs.choices_, theirs.notices_)


def reopened(model, folder):
    model.save(folder / "model.ibcc")
    return ibcc.load(folder / "model.ibcc")


@pytest.mark.parametrize("method", ENGINES)
def test_a_model_comes_back_whole(method, tmp_path):
    timed = FRAME.assign(time=pd.date_range("2024-01-01", periods=len(FRAME)))
    model = IBCC(method, draws=40, class_prior={0: 1, 1: 2, 2: 1}).fit(timed, {0: TRUTH[0], 999: 1})
    loaded = reopened(model, tmp_path)
    assert_same(loaded, model)
    pd.testing.assert_frame_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    assert_same(*(each.partial_fit(gold={1: 0}) for each in (loaded, model)))


@pytest.mark.parametrize(
    "spell",
    [
        "{:03}".format,
        float,
        lambda code: (code, "a"),
        lambda code: code if code % 2 else str(code),
        lambda code: datetime.date(2020, 1, 1) + datetime.timedelta(code),
        lambda code: pd.Timestamp(code, unit="D"),
    ],
)
def test_ids_keep_their_types(spell, tmp_path):
    frame = FRAME.assign(
        item=[spell(int(code)) for code in FRAME["item"]], label=FRAME.label.astype("category")
    )
    model = IBCC("vb", confusion_prior={1: pd.DataFrame(1 + 9 * np.eye(3))}).fit(frame)
    assert_same(reopened(model, tmp_path), model)


def test_item_fields_are_kept_and_folders_are_not(tmp_path):
    fields = pd.DataFrame({"file": ["a.png", None]}, pd.Index([0, 1], name="item"))
    model = IBCC("vb").fit(Labels.from_frame(FRAME, item_fields=fields, sources=(tmp_path / "labels.csv",)))
    pd.testing.assert_frame_equal(reopened(model, tmp_path).problem_.labels.item_fields, fields)
    assert str(tmp_path).encode() not in (tmp_path / "model.ibcc").read_bytes()


def test_what_is_shared_is_written_and_read_once(tmp_path):
    values, day = np.arange(10_000.0), datetime.date(2024, 2, 29)
    storage.write({"one": values, "other": [values, values + 1, values + 2], "day": day}, tmp_path / "file")
    read = storage.read(tmp_path / "file")
    assert read["one"] is read["other"][0]
    assert ([each[0] for each in read["other"]], read["day"]) == ([0, 1, 2], day)
    assert (tmp_path / "file").stat().st_size < 3.1 * values.nbytes


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved"), IBCC("vb").fit(FRAME)
    model.save(folder / "model.ibcc")
    return folder, model


@given(position=st.floats(0, 0.9999), cut=st.booleans())
def test_damage_is_refused_or_harmless(saved, position, cut):
    folder, model = saved
    content = bytearray((folder / "model.ibcc").read_bytes())
    at = int(position * len(content))
    content[at] ^= 0x55
    (folder / "damaged.ibcc").write_bytes(content[:at] if cut else content)
    try:
        loaded = ibcc.load(folder / "damaged.ibcc")
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert_same(loaded, model)


def test_a_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.ibcc", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "ibcc-model", "version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        ibcc.load(tmp_path / "model.ibcc")


def test_a_crash_while_saving_leaves_the_old_model(saved, monkeypatch):
    folder, model = saved

    def crash(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", crash)
    with pytest.raises(OSError, match="No space"):
        IBCC("vb").fit(FRAME[:50]).save(folder / "model.ibcc")
    assert_same(ibcc.load(folder / "model.ibcc"), model)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.ibcc")), ids=lambda path: path.stem)
def test_files_of_every_released_format_open_whole(path):
    """Beside each file is what its model gave when it was written. Neither may ever be written again."""
    expected = json.loads(path.with_suffix(".json").read_text())
    model = ibcc.load(path)
    labels = model.problem_.labels
    assert (len(labels), model.problem_.gold_series.to_dict()) == (expected["labels"], expected["gold"])
    np.testing.assert_array_equal(model.proba_, expected["proba"])
    np.testing.assert_allclose(model.confusion_, expected["confusion"], atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(labels), expected["predicted"], atol=1e-9)
    more = pd.DataFrame({"item": ["new"], "worker": labels.workers[:1], "label": labels.answers[:1]})
    assert len(model.partial_fit(more).proba_) == len(expected["proba"]) + 1


def test_the_present_format_has_saved_files_of_every_method():
    assert {path.stem for path in SAVED.glob("*.ibcc")} >= {
        f"format-{FORMAT_VERSION}-{name}" for name in ENGINES
    }
