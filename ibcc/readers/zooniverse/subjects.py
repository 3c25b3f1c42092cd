"""What an export's `subject_data` says of each subject."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from ibcc.data.spelling import tidy_ids
from ibcc.readers.json_text import JSON_ERRORS, as_text
from ibcc.readers.marks import PICTURE_ENDINGS
from ibcc.readers.questions import ITEM

decode_subjects = msgspec.json.Decoder(dict[str, dict[str, Any] | None]).decode
_MAY_BE_TRAINING = "#training_subject|#feedback_"
_FEEDBACK = re.compile(r"#feedback_\w+_(id|answer)")


class Subjects:
    """Keeps the `wanted` fields from the first row of each subject in each workflow.

    If `with_pictures` is set, it keeps every field, and the picture's size from the row's `metadata`.
    """

    def __init__(self, wanted: Sequence[str], with_pictures: bool = False) -> None:
        self.wanted, self.with_pictures = list(dict.fromkeys(wanted)), with_pictures
        self.names: dict[str, None] = {}
        """Every field that was seen."""
        self._whole: dict[tuple[str, str], dict[str, Any]] = {}
        self._rows: dict[tuple[str, str], tuple[Any, ...]] = {}

    def gather(self, rows: pl.DataFrame) -> pl.Series:
        """Take in a batch, and mark its rows whose cell is broken. Only cells that matter are decoded."""
        firsts = rows.lazy()
        if not (self.wanted or self.with_pictures):
            firsts = firsts.filter(pl.col("subject_data").str.contains(_MAY_BE_TRAINING))
        firsts = firsts.unique(["workflow", "item", "subject_data"], keep="first", maintain_order=True)
        width, height = (
            in_metadata(key).cast(pl.Float64, strict=False) if self.with_pictures else None
            for key in ("naturalWidth", "naturalHeight")
        )
        firsts = firsts.select("workflow", "item", "subject_data", width=width, height=height)
        broken = []
        for workflow, item, cell, *size in firsts.collect().iter_rows():
            if (workflow, item) not in self._rows:
                try:
                    self._add((workflow, item), cell or "{}", size)
                except JSON_ERRORS:
                    broken.append(cell)
        return rows["subject_data"].is_in(broken)

    def _add(self, key: tuple[str, str], cell: str, size: list[float | None]) -> None:
        # Of several subjects, the one with the lowest id speaks for the group.
        subjects = sorted(decode_subjects(cell).items(), key=lambda entry: natural(entry[0]), reverse=True)
        fields = {name.strip(): value for _, subject in subjects for name, value in (subject or {}).items()}
        self.names.update(dict.fromkeys(fields))
        is_training = bool(re.search(_MAY_BE_TRAINING, cell)) and _is_training(fields)
        if is_training or self.with_pictures:
            self._whole[key] = fields
        self._rows[key] = (is_training, *size, *(field_text(fields, name) for name in self.wanted))

    def table(self, item_field: str | None) -> pl.DataFrame:
        """`workflow, subject, item, is_training, image_width, image_height`, and each wanted `field NAME`."""
        schema = {"workflow": pl.String, "subject": pl.String, "is_training": pl.Boolean}
        schema |= {"image_width": pl.Float64, "image_height": pl.Float64}
        schema |= {f"field {name}": pl.String for name in self.wanted}
        table = pl.DataFrame([(*key, *values) for key, values in self._rows.items()], schema, orient="row")
        if item_field is None:
            return table.with_columns(item=tidy_ids(table["subject"]))
        return table.with_columns(item=f"field {item_field}").drop_nulls("item")

    def whole_fields(self, table: pl.DataFrame) -> list[dict[str, Any]]:
        """For rows of `table`, all the fields of training subjects or, `with_pictures`, of every subject."""
        return [self._whole.get(key, {}) for key in table.select("workflow", "subject").iter_rows()]

    def item_fields(self, table: pl.DataFrame, names: list[str]) -> pl.DataFrame | None:
        """For rows of `table`, the fields to carry into the results, as `Answers` holds them."""
        columns = {name: table[f"field {name}"] for name in names}
        if table["is_training"].any():
            columns["is_training"] = table["is_training"]
        if self.with_pictures:
            image = pl.Series("image", map(_picture_names, self.whole_fields(table)), pl.String)
            about = (image, table["image_width"], table["image_height"])
            columns = {one.name: one for one in about if one.count()} | columns
        return pl.DataFrame({ITEM: table["item"], **columns}) if columns else None


def field_text(fields: Mapping[str, Any], name: str) -> str | None:
    """A subject's field, or None where it is blank."""
    return (as_text(fields.get(name)) or "").strip() or None


def natural(key: str) -> tuple[int, str]:
    """Sorts 9 before 10, and T9 before T10."""
    return len(key), key


def _is_training(fields: dict[str, Any]) -> bool:
    if declared := field_text(fields, "#training_subject"):
        return declared.casefold() in ("true", "1", "yes")
    return any(_FEEDBACK.fullmatch(name) and field_text(fields, name) for name in fields)


def _picture_names(fields: Mapping[str, Any]) -> str | None:
    """The pictures that a subject's fields name, with | between them."""
    names = (value.strip() for value in fields.values() if isinstance(value, str))
    return "|".join(dict.fromkeys(name for name in names if name.lower().endswith(PICTURE_ENDINGS))) or None


def in_metadata(key: str) -> pl.Expr:
    """The first value under this key in the `metadata` cell."""
    return pl.col("metadata").str.extract(rf'"{key}"\s*:\s*"?([^",}}]*)')
