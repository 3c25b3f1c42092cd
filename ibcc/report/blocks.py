"""The parts of which a page is made, and their HTML. The template has a macro for each, under the class's name."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from ibcc.files import PathLike
from ibcc.text import cell, printable, shorten

Kind = Literal["text", "count", "share", "number"]
# No page needs more of a name, and the tables of results hold all of it.
LONGEST_NAME = 100


def name_of(value: Any) -> str:
    return shorten(value, LONGEST_NAME)


class Column(NamedTuple):
    title: str
    kind: Kind = "text"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Findings:
    sentences: Sequence[str]


@dataclass(frozen=True)
class Warnings:
    messages: Sequence[str]


@dataclass(frozen=True)
class Tiles:
    """Headline figures, by their captions."""

    figures: Mapping[str, str]


@dataclass(frozen=True)
class Facts:
    values: Mapping[str, str]


@dataclass(frozen=True)
class Link:
    text: str
    folder: str


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    rule_above: int | None = None

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame, columns: Mapping[Any, Column]) -> "Table":
        """Those of these columns that the frame has, each formatted by its kind."""
        shown = {key: column for key, column in columns.items() if key in frame}
        cells = [[_formatted(value, column.kind) for value in frame[key]] for key, column in shown.items()]
        return cls(title, list(shown.values()), list(zip(*cells, strict=True)))


def _formatted(value: Any, kind: Kind) -> str:
    if pd.isna(value):
        return ""
    if kind == "text":
        return name_of(value)
    if isinstance(value, str):
        return value
    return f"{value:.1%}" if kind == "share" else f"{value:,.0f}" if kind == "count" else cell(value)


@dataclass(frozen=True)
class Picture:
    drawing: Markup
    caption: str
    is_wide: bool

    @classmethod
    def of(cls, caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> "Picture":
        """Draw `plot(*arguments, **options)` as inline SVG."""
        from ibcc.report.plots.style import as_svg, off_screen

        with off_screen():
            drawing = as_svg(plot(*arguments, **options))
        opening, rest = drawing.split(">", 1)
        size = re.search(r'viewBox="0 0 ([\d.]+) [\d.]+"', opening)
        assert size is not None
        points = float(size[1])
        # Only the first tag is rewritten, as the rest holds users' text.
        opening = f'<svg {size[0]} width="{1.4 * points:.0f}" aria-hidden="true">'
        return cls(Markup(opening + rest), caption, points > 500)


@dataclass(frozen=True)
class Columns:
    """Groups of blocks side by side, or one above the other on a narrow screen."""

    groups: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Case:
    """An item to review, which opens to show its labels."""

    item: str
    summary: str
    blocks: Sequence[Any]


@dataclass(frozen=True)
class Threshold:
    methods: Sequence[str]
    classes: Sequence[str]
    first_method: int
    first_class: int
    steps: int


@dataclass(frozen=True)
class Workers:
    columns: Sequence[Column]
    option_columns: Sequence[Column] = ()


@dataclass(frozen=True)
class Section:
    """`data` goes to the page's script as JSON."""

    anchor: str
    title: str
    blocks: Sequence[Any]
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    """One file that needs no network."""

    title: str
    subtitle: str
    simulated: bool
    sections: Sequence[Section]

    def html(self) -> str:
        style, script = (
            Markup(files("ibcc.report").joinpath("templates", name).read_text("utf-8"))
            for name in ("page.css", "page.js")
        )
        return (
            _templates()
            .get_template("page.html")
            .render(
                page=self,
                data={name: value for section in self.sections for name, value in section.data.items()},
                style=style,
                script=script,
                # The page's security policy lets only this script run.
                script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            )
        )

    def write(self, path: PathLike) -> None:
        Path(path).write_text(self.html(), "utf-8")


def fragment(blocks: Sequence[Any]) -> str:
    """Blocks as HTML for a notebook's output cell."""
    return _templates().get_template("notebook.html").render(blocks=blocks)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ibcc.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    return environment
