"""A drawing task: the objects in each image, and how many there are."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.errors import collect_notices, listing, notify
from ibcc.kinds.base import STATUS, QuestionModel, Tables
from ibcc.kinds.links import classifications
from ibcc.marks.comparison import MarksComparison, compare_marks
from ibcc.marks.drawings import Drawings
from ibcc.marks.estimator import Marks
from ibcc.marks.experts import read_expert
from ibcc.marks.geometry import places
from ibcc.marks.pictures import find_pictures, size_of
from ibcc.readers.marks import says_nothing_here
from ibcc.text import count, percent

# "No" to a question of this sort says that the image cannot be judged, and not that it is empty.
_ABOUT_QUALITY = re.compile(
    r"usable|load|quality|blur|focus|sharp|legible|readable|\b(clear|good|ok|okay)\b", re.IGNORECASE
)
# An answer keeps workers from the task if no more than this share of those who give it go on to mark.
_MOST_GOING_ON = 0.1
# Fewer marks or objects than this say too little of a worker for a flag.
_ENOUGH_TO_FLAG = 20
# Pictures have been shrunk if, on the first so many, more than this share of the marks lie outside.
_PICTURES_CHECKED, _MOST_OUTSIDE = 200, 0.1


class Marking(QuestionModel):
    """An image's result is the number of objects found in it."""

    model: Marks

    def fit(self) -> Self:
        return self.restore({"passed_by": self._said_nothing_earlier()})

    def state(self) -> dict[str, Any]:
        return {"passed_by": self.passed_by}

    def restore(self, state: Mapping[str, Any]) -> Self:
        self.passed_by = state["passed_by"]
        self.model = self._fitted(self._drawings())
        if self.pictures:
            self._check_pictures()
        self.coco = self.model.to_coco(self._images()) if self.settings.coco else None
        return self

    def predict(self, question: Question) -> QuestionModel:
        # The earlier marks are fitted beside the new, since they are what is known of the workers.
        new = Marking(question, replace(self.context, gold=(), applies=None))
        new.passed_by, new.coco = self.passed_by[:0], None
        with collect_notices(quiet=True):
            new.model = self._fitted(self.model.as_drawn_.with_looks(new._drawings()))
        return new

    def _drawings(self) -> Drawings:
        drawings = Drawings.from_labels(self.labels)
        if self.passed_by.empty:
            return drawings
        return drawings.with_looks(Drawings.from_frame(self.passed_by.assign(x=np.nan, y=np.nan)))

    def _fitted(self, drawings: Drawings) -> Marks:
        gold = [self.labels.gold, *(source.known for source in self.context.gold)]
        return Marks(self.settings.pool_frames, self.settings.n_jobs).fit_drawings(drawings, gold)

    def _said_nothing_earlier(self) -> pd.DataFrame:
        """The `item` and `worker` of each classification that an answer such as "No" kept from this task."""
        parts = [pd.DataFrame({"item": self.labels.items[:0], "worker": self.labels.workers[:0]})]
        for earlier in (result.question for result in self.context.earlier.values()):
            if earlier.kind == "choice" and earlier.workflow == self.question.workflow:
                rows = _kept_away(earlier, self.question)
                if len(rows):
                    notify(
                        f"Those who answered {listing(rows.answers)} to task {earlier.key} count as having "
                        f"marked nothing in task {self.question.key}: {count(len(rows), 'classification')}."
                    )
                    parts.append(rows.to_frame()[["item", "worker"]])
        return pd.concat(parts).drop_duplicates(ignore_index=True)

    @cached_property
    def pictures(self) -> dict[Any, list[Path]]:
        """The files of each item's frames, where the folder of pictures has any."""
        if self.settings.images is None:
            return {}
        return find_pictures(
            self.settings.images, self.labels.items, pd.DataFrame(self.labels.item_fields).get("image")
        )

    def _check_pictures(self) -> None:
        drawings, n_items = self.model.drawings_, len(self.labels.items)
        if len(self.pictures) < n_items:
            notify(f"The folder has pictures of {len(self.pictures):,} of the {n_items:,} images.")
        sizes = {item: size_of(paths[0]) for item, paths in islice(self.pictures.items(), _PICTURES_CHECKED)}
        size = pd.DataFrame.from_dict(sizes, "index", float).reindex(drawings.items).to_numpy()
        item = drawings.item[drawings.marks["look"].to_numpy()]
        is_sized = ~np.isnan(size[item, 0])
        is_outside = (places(drawings.marks.filter(is_sized))[:, :2] > size[item[is_sized]]).any(axis=1)
        if is_outside.sum() > _MOST_OUTSIDE * len(is_outside):
            notify(
                f"{percent(is_outside.mean(), 0)} of the marks lie outside their pictures. Give the pictures at "
                "the size at which they were marked, or the drawings and any COCO file will be wrong."
            )

    def _images(self) -> pd.DataFrame:
        """Each item's file names and size: from its pictures, or else from its fields."""
        folder = Path(self.settings.images or "").expanduser()
        own = {
            item: ("|".join(path.relative_to(folder).as_posix() for path in paths), *size_of(paths[0]))
            for item, paths in self.pictures.items()
        }
        table = pd.DataFrame.from_dict(own, "index", object, ["image", "image_width", "image_height"])
        return table.combine_first(pd.DataFrame(self.labels.item_fields).filter(table.columns).astype(object))

    @cached_property
    def comparison(self) -> MarksComparison | None:
        """How the crowd alone does against the expert, if there is one."""
        return compare_marks(self.model) if (self.items()["status"] == "gold").any() else None

    def as_results(self, answers: pd.Series) -> pd.Series:
        drawings = Drawings.from_answers(answers)
        item = drawings.item[drawings.marks["look"].to_numpy()]
        return pd.Series(np.bincount(item, minlength=len(drawings.items)), drawings.items)

    def items(self) -> pd.DataFrame:
        return self._items

    @cached_property
    def _items(self) -> pd.DataFrame:
        found, drawings = self.model.items_, self.model.drawings_
        n_marks = np.bincount(drawings.marks["look"].to_numpy(), minlength=len(drawings.item))
        agree = n_marks == found["count"].to_numpy()[drawings.item]
        columns = {
            "result": found["count"],
            "status": found["status"].astype(STATUS),
            "p": found["p"],
            "n": found["n_saw"],
            "votes": np.bincount(drawings.item, agree) / found["n_saw"],
            "low": found["low"],
            "high": found["high"],
            "error": (found["expected_errors"] / found["count"].clip(lower=1)).clip(upper=1),
            "empty": found["p"].where(found["count"] == 0, 0.0),
        }
        return pd.DataFrame(columns).reindex(self.labels.items.rename("item"))

    def marks(self) -> pd.DataFrame:
        """The candidate objects."""
        return self.model.marks_[self.model.marks_["item"].isin(self.labels.items)]

    def workers(self) -> pd.DataFrame:
        table = self.model.workers_
        usual = table[["false_marks", "miss_rate"]].median()
        n_false = table["false_marks"] * table["n_labels"]
        scribbles = n_false > np.maximum(table["n_marks"] / 2, _ENOUGH_TO_FLAG)
        scribbles &= table["false_marks"] > 5 * usual["false_marks"]
        overlooks = 1 - table["miss_rate"] < (1 - usual["miss_rate"]) / 4
        overlooks &= table["n_objects"] >= _ENOUGH_TO_FLAG
        flag = pd.Series(index=table.index, dtype="str")
        flag[overlooks], flag[scribbles] = "overlooks", "scribbles"
        reasons = {
            "scribbles": "most of their marks are false, at over five times the usual rate",
            "overlooks": "they find under a quarter of what the usual worker does",
        }
        return table.assign(flag=flag, flag_reason=flag.map(reasons))

    def review(self) -> pd.DataFrame:
        """The open images, those with the most errors expected first."""
        found = self.model.items_.reindex(self.items().index)
        doubtful = found[found["status"] == "open"].drop(columns="status")
        return doubtful.sort_values("expected_errors", ascending=False, kind="stable")

    def tables(self) -> Tables:
        marks = self.marks()
        if "points" in marks:
            as_text = marks["points"].map(
                lambda corners: msgspec.json.encode(corners).decode(), na_action="ignore"
            )
            marks = marks.assign(points=as_text.astype("str"))
        yield "marks", marks.reset_index(drop=True)
        yield "workers", self.workers()
        yield "review", self.review()
        if self.coco is not None:
            yield "marks.coco.json", msgspec.json.encode(self.coco).decode()

    def findings(self) -> list[str]:
        marks, items, workers = self.marks(), self.items(), self.workers()
        found, status = marks[marks["found"] == 1], items["status"].value_counts()
        n_marks = count(int(marks["n_marked"].sum()), "simulated mark" if self.labels.simulated else "mark")
        sentences = [
            f"From {n_marks} on {count(len(items), 'image')}, {count(len(found), 'object was', 'objects were')} "
            f"found, and {count(len(marks) - len(found), 'other candidate')} rejected.",
            f"{count(status['settled'], 'image is', 'images are')} settled, and {status['open']:,} open.",
        ]
        if len(found):
            usual = workers[["miss_rate", "false_marks"]].median()
            sentences.append(
                f"The usual worker misses {percent(usual['miss_rate'], 0)} of the objects, and makes "
                f"{usual['false_marks']:.2f} false marks an image."
            )
        if n_flagged := workers["flag"].count():
            sentences.append(
                f"{count(n_flagged, 'worker is', 'workers are')} flagged, and given little weight."
            )
        return sentences + ([self.comparison.verdict] if self.comparison else [])

    @staticmethod
    def read_gold(source: Any, **options: Any) -> Any:
        return read_expert(source)


def _kept_away(earlier: Question, drawing: Question) -> Labels:
    """The rows of an earlier choice that said that there was nothing to mark, and so never reached the drawing."""
    labels = earlier.labels
    said, drew = classifications([earlier, drawing])[1]
    went_on = np.isin(said, drew)
    share = np.bincount(labels.answer, went_on) / np.bincount(labels.answer)
    is_nothing = np.array([says_nothing_here(str(answer)) for answer in labels.answers])
    is_nothing &= (share <= _MOST_GOING_ON) & (share.max() > _MOST_GOING_ON)
    if _ABOUT_QUALITY.search(earlier.wording):
        is_nothing &= labels.answers.astype(str).str.contains(r"\w\s+\w|nothing|empty|blank", case=False)
    is_shown = match(labels.items, drawing.labels.items) >= 0
    return labels.take(is_nothing[labels.answer] & ~went_on & is_shown[labels.item])
