"""Boxes and outlines in the COCO format, on which object detectors are trained."""

import math
from typing import Any

import pandas as pd
import polars as pl
import shapely

from ibcc.errors import InputError, notify
from ibcc.marks.drawings import Drawings
from ibcc.marks.geometry import FAMILIES, outlines, places
from ibcc.text import count


def as_coco(found: pl.DataFrame, drawings: Drawings, images: pd.DataFrame | None) -> dict[str, Any]:
    """A COCO image for each item and frame, a category for each tool, and an annotation for each area found."""
    areas = found.filter(pl.col("shape").is_in(FAMILIES["area"])).with_columns(
        pl.col("tool").fill_null("object")
    )
    if len(areas) < len(found):
        notify(
            f"COCO holds only boxes and outlines, so it lacks {count(len(found) - len(areas), 'other object')}."
        )
    scenes = sorted(
        {(item, 0) for item in range(len(drawings.items))} | set(areas.select("item", "frame").rows())
    )
    image_ids = {scene: number for number, scene in enumerate(scenes, 1)}
    category_ids = {name: number for number, name in enumerate(areas["tool"].unique().sort(), 1)}
    shapes, known = outlines(areas), _about_images(drawings, images)
    if drawings.are_fractions:
        sizes = known[["image_width", "image_height"]].to_numpy(float)[areas["item"].to_numpy()]
        corners, owner = shapely.get_coordinates(shapes, return_index=True)
        shapes = shapely.set_coordinates(shapes, corners * sizes[owner])
    annotations = [
        {
            "id": number,
            "image_id": image_ids[row["item"], row["frame"]],
            "category_id": category_ids[row["tool"]],
            "bbox": [left, top, right - left, bottom - top],
            "area": shape.area,
            "segmentation": [shapely.get_coordinates(shape)[:-1].ravel().round(3).tolist()],
            "iscrowd": 0,
            "score": row["probability"],
        }
        for number, (row, shape, (left, top, right, bottom)) in enumerate(
            zip(areas.iter_rows(named=True), shapes, shapely.bounds(shapes).tolist(), strict=True), 1
        )
    ]
    about = known.to_dict("records")
    return {
        "info": {"description": "The consensus of a crowd's marks, by ibcc"},
        "images": [_image(number, about[item], frame) for (item, frame), number in image_ids.items()],
        "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
        "annotations": annotations,
    }


def _about_images(drawings: Drawings, images: pd.DataFrame | None) -> pd.DataFrame:
    """Each item's file names and size. Where the size is not known, it is that which holds all the marks."""
    place = places(drawings.marks)
    reach = (place[:, :2] + abs(place[:, 2:])).max(axis=0, initial=1)
    about = pd.DataFrame(images).reindex(drawings.items, columns=["image", "image_width", "image_height"])
    n_unsized = int(about["image_width"].isna().sum())
    if n_unsized and drawings.are_fractions:
        raise InputError(
            f"The marks run from 0 to 1 and COCO needs pixels, but the size of {count(n_unsized, 'image')} is not "
            "known. Give the pictures with --images."
        )
    if n_unsized:
        notify(
            f"The size of {count(n_unsized, 'image')} is not known, so the COCO file gives that which holds all "
            "the marks. Give the pictures with --images."
        )
    about["item"] = drawings.items.astype(str)
    return about.astype(object).fillna({"image": "", "image_width": reach[0], "image_height": reach[1]})


def _image(number: int, about: dict[Any, Any], frame: int) -> dict[str, Any]:
    names = about["image"].split("|")
    return {
        "id": number,
        "file_name": (names[frame] if 0 <= frame < len(names) else "") or about["item"],
        "width": math.ceil(float(about["image_width"])),
        "height": math.ceil(float(about["image_height"])),
        "item": about["item"],
        "frame": frame,
    }
