"""Reading the answers of any kind: tables and exports, JSON Lines, and image and array files."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import find_columns
from ibcc.data.ids import as_series
from ibcc.data.labels import Labels
from ibcc.data.spelling import parse_numbers
from ibcc.errors import InputError, listing, notify
from ibcc.median.distances import Distance
from ibcc.median.kinds import PLAIN, check_kind
from ibcc.median.shapes import graphs
from ibcc.readers.reading import read_labels

ROLES = ("item", "worker", "label", "time")
_DRAWN = ("point", "outline")
_MARKS = {"comma": ",", "point": "."}
_ARRAYS = (".npy", ".npz")
_IMAGES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm")
_LOSSY = (".jpg", ".jpeg")
SUFFIXES = (*_ARRAYS, *_IMAGES, *_LOSSY)


@dataclass(frozen=True, eq=False)
class Objects:
    """`Labels` whose answers are positions in `objects`, for answers that cannot be sorted or hashed."""

    labels: Labels
    objects: Sequence[Any]

    @classmethod
    def build(
        cls, item: Any, worker: Any, objects: Sequence[Any], time: Any = None, **options: Any
    ) -> "Objects":
        """From columns of equal length. Missing objects are left out. `options` are those of `Labels.from_arrays`."""
        position = [
            None if pd.api.types.is_scalar(one) and pd.isna(one) else at for at, one in enumerate(objects)
        ]
        return cls(Labels.from_arrays(item, worker, position, time, max_answers=None, **options), objects)

    def of(self, rows: np.ndarray) -> list[Any]:
        """The objects in these rows."""
        return [self.objects[at] for at in self.labels.answers[self.labels.answer[rows]]]


def is_path(source: Any) -> bool:
    """Whether this names one or more files."""
    paths = source if isinstance(source, list | tuple) else [source]
    return bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)


def from_frame(frame: Any, kind: str | Distance) -> Labels | Objects:
    """The answers in a pandas or polars frame: as `Labels` if they are text or numbers."""
    if not hasattr(frame, "columns"):
        raise InputError(
            f"Expected a frame with the columns item, worker and label, or a path, but got a {type(frame).__name__}. "
            "For the answers to one item, use functions such as string_median."
        )
    item, worker, label, *time = (frame[name] for name in find_columns(list(frame.columns), ROLES).values())
    if kind not in PLAIN:
        repeats = "all" if kind in _DRAWN else "first"
        return _one_each(Objects.build(item, worker, label.to_list(), *time, repeats=repeats), kind)
    values = as_series(label)
    if kind != "number" or values.dtype.kind != "f" or values.hasnans:
        return Labels.from_arrays(item, worker, values, *time, max_answers=None)
    # Measurements are nearly all different, so coding them by value would be a sort for nothing.
    labels = Labels.from_arrays(item, worker, np.arange(len(values)), *time, max_answers=None)
    return replace(labels, answers=pd.Index(values.to_numpy(np.float64)[labels.answers]))


def read_numbers(labels: Labels, decimal: str | None) -> np.ndarray:
    """Each row's value, or NaN where it is no number. Those are noted and, if they are the most, refused."""
    values = _numbers(labels, decimal)
    unread = np.isnan(values)
    words = labels.answers[labels.answer[unread]].astype(str).str.strip()
    words = words[words != ""]
    examples = listing(words.value_counts().index, 5) if len(words) else "all are blank"
    if len(words) > np.count_nonzero(~unread) or unread.all():
        raise InputError(
            f"Most answers are not numbers ({examples}). Remove any units, name another column or task, "
            "or use the kind text."
        )
    if len(words):
        notify(f"Left out {len(words):,} of {len(labels):,} answers that are not numbers: {examples}.")
    return values


def _numbers(labels: Labels, decimal: str | None) -> np.ndarray:
    """Each row's value, or NaN where it is no number.

    Without `decimal`, "1,234" takes the reading that is within a factor of 3 of the item's other answers, and
    failing that follows the decimal mark of the data set. "1.234" is a decimal unless the data say otherwise.
    """
    answers, answer, item = labels.answers, labels.answer, labels.item
    if decimal not in (None, "auto", *_MARKS):
        raise InputError(f"decimal is {decimal!r}. Choose 'auto', 'comma' or 'point'.")
    if answers.dtype.kind in "iuf":
        values = answers.to_numpy(np.float64)
        return np.where(np.isfinite(values), values, np.nan)[answer]
    values, mark, ambiguous = parse_numbers(pl.Series(answers.astype(str).to_numpy(object), dtype=pl.String))
    if answers.inferred_type != "string":
        ambiguous &= [isinstance(one, str) for one in answers]
    # A mark is known to be the decimal one from forms such as "1,5".
    used = {one for one in ".," if (mark[~ambiguous] == one).any()}
    values, mark, ambiguous = values[answer], mark[answer], ambiguous[answer]
    if decimal in _MARKS:
        return np.where(ambiguous & (mark != _MARKS[decimal]), (values * 1000).round(), values)
    if used == {"."}:
        ambiguous &= mark != "."
    if not ambiguous.any():
        return values

    small, large, marks = values[ambiguous], (values[ambiguous] * 1000).round(), mark[ambiguous]
    peers = np.abs(pd.Series(values).mask(ambiguous).groupby(item).transform("median").to_numpy()[ambiguous])
    readings = [(np.abs(reading) < 3 * peers) & (peers < 3 * np.abs(reading)) for reading in (small, large)]
    if len(used) == 1:
        readings += [marks == min(used), marks != min(used)]
    else:
        readings += [(marks == ".") & (not used), np.zeros(len(marks), np.bool_)]
    values[ambiguous] = np.select(readings, [small, large, small, large], np.nan)
    if len(unread := np.flatnonzero(ambiguous & np.isnan(values))):
        raise InputError(
            f"The answer {answers[answer[unread[0]]]!r} on item {listing([labels.items[item[unread[0]]]])} could "
            "have a decimal mark or a thousands separator. Say which the decimal mark is: "
            "--decimal comma or --decimal point (decimal= in Python)."
        )
    return values


def _holds_arrays(source: Any) -> bool:
    """Whether this is a folder, or an image or array file."""
    return isinstance(source, str | os.PathLike) and (
        Path(source).is_dir() or Path(source).suffix.lower() in SUFFIXES
    )


def _read_files(sources: list[Path], ndim: int) -> Objects:
    """Answers of `ndim` axes each, from files and the folders under them.

    A file with one answer is ITEM/WORKER.ext. A file with several is ITEM.ext: its arrays' names are the
    workers, and the answers in a stack count as given by people who did no other item.
    """
    found = [path for source in sources for path in (_files_under(source) if source.is_dir() else [source])]
    files = [path for path in dict.fromkeys(found) if path.suffix.lower() in SUFFIXES]
    if any(path.suffix.lower() not in _LOSSY for path in files):
        files = [path for path in files if path.suffix.lower() not in _LOSSY]  # The photographs themselves.
    if not files:
        raise InputError(
            f"There is no file ending in {', '.join(_ARRAYS + _IMAGES)} in {listing(list(map(str, sources)))}."
        )
    if skipped := sorted(path.name for path in set(found) - set(files)):
        notify(f"These files were not read as answers: {listing(skipped)}.")
    homes: dict[str, Path] = {}
    rows: dict[tuple[str, str], np.ndarray] = {}
    for path in files:
        for home, item, worker, array in _answers_in(path, ndim):
            if homes.setdefault(item, home) != home or (item, worker) in rows:
                raise InputError(
                    f"{path} repeats the name of another file or folder of item {item!r}. Rename it."
                )
            rows[item, worker] = array
    if not rows:
        raise InputError("The files hold no answers.")
    items, workers = zip(*rows, strict=True)
    return Objects.build(items, workers, list(rows.values()), sources=tuple(files))


def _files_under(folder: Path) -> list[Path]:
    """All but hidden files and those in hidden folders."""
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    return [path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)]


def _answers_in(path: Path, ndim: int) -> Iterator[tuple[Path, str, str, np.ndarray]]:
    """The item's file or folder, its name, the worker and the answer."""
    arrays, folder = _load(path), path.absolute().parent
    for name, array in arrays.items():
        if array.ndim == ndim + 1 and len(arrays) == 1:
            yield from (
                (path, path.stem, f"{path.stem}#{number}", one) for number, one in enumerate(array, 1)
            )
        elif array.ndim != ndim:
            raise InputError(
                f"{path} holds an array of shape {array.shape}. Expected {ndim}-D answers, or one stack of them."
            )
        elif len(arrays) > 1:
            # np.savez calls unnamed arrays arr_0, arr_1 and so on in every file.
            yield path, path.stem, f"{path.stem}#{name}" if name.startswith("arr_") else name, array
        else:
            yield folder, folder.resolve().name, path.stem, array


def _read_one(path: Path) -> np.ndarray:
    """The one array in a file."""
    arrays = _load(path)
    if len(arrays) != 1:
        raise InputError(f"{path} holds {len(arrays)} arrays, where one answer was expected.")
    return arrays.popitem()[1]


def _load(path: Path) -> dict[str, np.ndarray]:
    suffix = path.suffix.lower()
    if suffix in _LOSSY:
        raise InputError(f"{path} is a JPEG, whose compression blurs labels. Save the labels as PNG.")
    with path.open("rb") as file:
        try:
            if suffix in _IMAGES:
                return {"": _image(file)}
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {name: np.asarray(loaded[name]) for name in loaded}
        except (OSError, ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
            cause = str(error).partition(" <")[0].partition(". ")[0]
            raise InputError(f"{path} is damaged, or is no plain {suffix} file ({cause}).") from None


def _image(file: BinaryIO) -> np.ndarray:
    """Labels by pixel, stacked if there are several pages. Each colour is a label."""
    from PIL import Image, ImageSequence

    try:
        image = Image.open(file)
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from None
    pages = []
    for page in ImageSequence.Iterator(image):
        pixels = np.array(page)
        if pixels.ndim == 3:
            red, green, blue, alpha = np.array(page.convert("RGBA"), np.int64).transpose(2, 0, 1)
            pixels = red if (red == green).all() and (red == blue).all() else red << 16 | green << 8 | blue
            # Paint on a clear layer: what is clear is one label, whatever colour lies under it.
            pixels = pixels if alpha.all() else np.where(alpha > 0, pixels, -1)
        pages.append(pixels)
    return pages[0] if len(pages) == 1 else np.stack(pages)


def read_answers(source: Any, kind: str | Distance = "text", **options: Any) -> Labels | Objects:
    """Read answers for `Consensus(kind)` from one or more paths. `options` are those of `ibcc.read_labels`.

    Text and numbers come from anything that `read_labels` reads. For the other kinds each label is JSON, or
    the name of an image or array file; or the source is such files, or a folder of them.
    """
    check_kind(kind)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if kind not in PLAIN and all(map(_holds_arrays, sources)):
        if options:
            raise InputError(f"Image and array files take no reader options, but got {listing(options)}.")
        return _read_files([Path(one) for one in sources], 2 if kind in ("segmentation", "outline") else 1)
    if kind in _DRAWN:
        options.setdefault("repeats", "all")
    labels = read_labels(source, free_text=True, **options)
    return labels if kind in PLAIN else _one_each(_decoded(labels, kind), kind)


def _one_each(answers: Objects, kind: str | Distance) -> Objects:
    """Drawn answers without exact repeats. Different ones by one worker may be of different objects."""
    labels = answers.labels
    if kind not in _DRAWN or labels.repeats != "all":
        return answers
    rows = pd.DataFrame({"item": labels.item, "worker": labels.worker})
    again = rows[rows.duplicated(keep=False)]
    drawn = again.assign(
        shape=[repr(np.array(one, object).tolist()) for one in answers.of(again.index.to_numpy())]
    )
    several = drawn.drop_duplicates().duplicated(["item", "worker"])
    if several.any():
        item = labels.items[rows["item"][several.idxmax()]]
        raise InputError(
            f"A worker gives several {kind}s on item {listing([item])}, and this combines one from each. To find "
            "several objects on an item, use `ibcc fit` on a table of x and y, or ibcc.Marks. If they are second "
            "tries at one object, keep one a worker, with --repeats first or --repeats last."
        )
    return replace(answers, labels=replace(labels, repeats="first").without_repeats())


def _decoded(labels: Labels, kind: str | Distance) -> Objects:
    blank = labels.answers.astype(str).isin(["", "[]", "null"])[labels.answer]
    if blank.all():
        raise InputError("Every answer is empty.")
    labels = labels.without({"empty answer": blank})
    folders, files, objects = [path.parent for path in labels.sources] or [Path()], [], []
    for code, text in enumerate(labels.answers.astype(str)):
        try:
            if text.startswith(("[", "{")) and not text.lower().endswith(SUFFIXES):
                objects.append(_from_json(text, kind))
            elif text.lower().endswith(SUFFIXES):
                files.append(_find(text.replace("\\", "/"), folders))
                objects.append(_read_one(files[-1]))
            else:
                raise InputError(
                    f"{listing([text])} is neither a JSON list or object nor a file ending in "
                    f"{', '.join(SUFFIXES)}. See docs/medians.md for each kind's form."
                )
        except InputError as error:
            row = np.argmax(labels.answer == code)
            item, worker = labels.items[labels.item[row]], labels.workers[labels.worker[row]]
            raise InputError(f"Item {listing([item])}, worker {listing([worker])}: {error}") from None
    return Objects(
        replace(labels, answers=pd.RangeIndex(len(objects)), sources=(*labels.sources, *files)), objects
    )


def _find(name: str, folders: list[Path]) -> Path:
    found = {(folder / name).resolve() for folder in folders if (folder / name).is_file()}
    if len(found) != 1:
        raise InputError(f"{name!r} must name one file, from the table's own folder, but names {len(found)}.")
    return found.pop()


def _from_json(text: str, kind: str | Distance) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The label is not valid JSON ({error}).") from None
    return graphs.from_json(value) if kind == "graph" else value
