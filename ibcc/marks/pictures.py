"""Finding each item's pictures in a folder."""

import re
from itertools import takewhile
from pathlib import Path

import pandas as pd
from PIL import ExifTags, Image, ImageOps

from ibcc.errors import listing, notify
from ibcc.files import PathLike
from ibcc.readers.marks import PICTURE_ENDINGS

# Label Studio puts eight hexadecimal digits before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
UNREADABLE = (OSError, Image.DecompressionBombError)


def find_pictures(folder: PathLike, items: pd.Index, names: pd.Series | None) -> dict[object, list[Path]]:
    """For the items that have any, the pictures of their frames: those that `names` gives, or the item's own.

    Names come from the data, so they are looked up among the folder's files and never made into paths.
    """
    root = Path(folder).expanduser()
    files: dict[str, Path | None] = {}
    for path in (path for path in root.rglob("*") if path.suffix.lower() in PICTURE_ENDINGS):
        relative = path.relative_to(root).as_posix()
        for key in {path.stem.casefold(), path.name.casefold(), relative.casefold()}:
            files[key] = None if key in files else path

    def look_up(name: str) -> Path | None:
        name = name.replace("\\", "/").casefold()
        last = name.rpartition("/")[2]
        return files.get(name) or files.get(last) or files.get(_UPLOAD_PREFIX.sub("", last))

    fields = pd.Series(names, dtype=object).reindex(items).fillna("")
    named = {item: [look_up(name) for name in field.split("|")] for item, field in fields.items()}
    # A field whose pictures are never in the folder names something else, such as the originals.
    frames = sorted({at for paths in named.values() for at, path in enumerate(paths) if path})
    found: dict[object, list[Path]] = {}
    for item, paths in named.items():
        # Past a missing picture, the others would be taken for those of earlier frames.
        leading = list(takewhile(bool, (paths[at] for at in frames if at < len(paths))))
        if own := list(filter(None, leading or [look_up(str(item))])):
            found[item] = own
    if not found:
        notify(
            f"No picture in {folder} is named after an item, such as {listing(items, 2)}, or in one of its "
            "subject fields. The marks are drawn without pictures."
        )
    return found


def open_picture(path: PathLike) -> Image.Image:
    """A picture, turned as a browser shows it."""
    with Image.open(path) as picture:
        return ImageOps.exif_transpose(picture)


def size_of(path: PathLike) -> tuple[int, int] | tuple[None, None]:
    """A picture's width and height as a browser shows it, from its header alone."""
    try:
        with Image.open(path) as picture:
            is_on_its_side = picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (picture.height, picture.width) if is_on_its_side else picture.size
    except UNREADABLE:
        return None, None
