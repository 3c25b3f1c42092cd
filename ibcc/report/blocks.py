"""The parts of which a page is made, and their HTML. templates/blocks.html has a macro for each."""

import base64
import hashlib
import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import jinja2
import pandas as pd
from markupsafe import Markup
from rich.cells import cell_len

from ibcc.files import PathLike
from ibcc.text import RIGHT_TO_LEFT_NAME, cell, percent, printable, short_names, shorten

Kind = Literal["text", "count", "share", "number"]
# No page needs more of a name, and the tables of results hold all of it.
LONGEST_NAME = 100
# A matrix with more rows or columns than this is shown as a list of the entries that hold about a label or more.
LARGEST_MATRIX = 12
# Messages name a command in backticks. Any others may be part of a user's text, and stay as they are.
_COMMAND = re.compile("`(ibcc [a-z]+)`")
_WORDINGS: dict[Kind, Callable[[Any], str]] = {"share": percent, "count": "{:,.0f}".format, "number": cell}


def name_of(value: Any) -> str:
    return shorten(value, LONGEST_NAME)


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a page may say of the run that wrote it."""

    command: str | None = None
    suffix: str | None = None
    """That of the tables beside the page. None if it stands alone."""
    out: str | None = None
    """The folder of results, as a later command would name it."""
    labels: Sequence[str] = ()
    """The words that make `ibcc fit` read the same labels with the same settings, apart from gold and method."""
    saved: Sequence[str] = ()
    """The same for `ibcc update`, where the labels came from saved results."""
    gold: Sequence[str] = ()
    """The words that give it the same gold."""
    task: Sequence[str] = ()
    """The words that choose the page's task among the project's."""
    in_project: bool = False
    """Whether the page is one task's, in a subfolder."""
    compared: bool = False
    """Whether the page is that of `ibcc compare`, whose tables must not replace those of a fit."""

    def file(self, table: str) -> str:
        """The name of a table's file, for a sentence."""
        if self.suffix is None:
            return f"the {table}.csv that ibcc fit writes"
        return f"{'compare_' * self.compared}{table}.{self.suffix}"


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

    def __bool__(self) -> bool:
        return bool(self.sentences)


@dataclass(frozen=True)
class Warnings:
    messages: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.messages)


@dataclass(frozen=True)
class Commands:
    """Each purpose, with the words that follow `ibcc` in its command."""

    steps: Mapping[str, Sequence[str]]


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
class Grid:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    rule_above: int | None = None
    folders: Sequence[str] = ()
    """For each row, the subfolder to whose page its first cell leads."""

    @classmethod
    def of(cls, title: str, frame: pd.DataFrame, columns: Mapping[Any, Column]) -> "Grid":
        """Those of these columns that the frame has, each formatted by its kind."""
        shown = {key: column for key, column in columns.items() if key in frame}
        cells = [formatted(frame[key], column.kind) for key, column in shown.items()]
        return cls(title, list(shown.values()), list(zip(*cells, strict=True)))

    def __bool__(self) -> bool:
        return bool(self.rows)


def formatted(values: pd.Series, kind: Kind) -> list[str]:
    """A column's cells. Every number in a table is rounded here, and so only once."""
    if kind == "text":
        codes, names = pd.factorize(values)
        texts = [*short_names(names, LONGEST_NAME), ""]
        return [texts[code] for code in codes]
    word, cells = _WORDINGS[kind], zip(values.tolist(), values.isna().tolist(), strict=True)
    return ["" if missing else value if isinstance(value, str) else word(value) for value, missing in cells]


@dataclass(frozen=True)
class Matrix:
    """Shares as shaded cells. Unlike a picture's, its names wrap, and stay in view on a phone."""

    shares: pd.DataFrame
    corner: str = "class ↓ answer →"

    @cached_property
    def is_large(self) -> bool:
        return self.shares.shape[1] > 5

    @cached_property
    def is_wide(self) -> bool:
        """Whether it needs the page's whole width, so that nothing can stand beside it."""
        longest = max(cell_len(str(name)) for name in (*self.shares.index, *self.shares.columns))
        return self.is_large or longest * (1 + self.shares.shape[1]) > 60

    def text(self, share: float) -> str:
        """What a cell says of a share. Small matrices have room for a decimal where it matters."""
        if math.isnan(share):
            return ""
        has_decimal = not self.is_large and not 0.01 <= share <= 0.99
        return f"{share:.1%}" if has_decimal else f"{share:.0%}"


@dataclass(frozen=True)
class Picture:
    drawing: Markup
    caption: str
    points: float
    """The width at which its text has its stated size."""

    @classmethod
    def of(cls, caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> "Picture":
        """Draw `plot(*arguments, **options)` as inline SVG."""
        # A notebook's summary draws nothing, and should not wait for matplotlib.
        from ibcc.report.plots.style import as_svg, off_screen

        with off_screen():
            drawing = as_svg(plot(*arguments, **options))
        opening, rest = drawing.split(">", 1)
        size = re.search(r'viewBox="0 0 ([\d.]+) [\d.]+"', opening)
        assert size is not None
        # Only the first tag is rewritten, as the rest holds users' text.
        return cls(Markup(f'<svg {size[0]} aria-hidden="true">' + rest), caption, float(size[1]))


@dataclass(frozen=True)
class Columns:
    """Groups of blocks side by side, or one above the other on a narrow screen."""

    groups: Sequence[Sequence["Block"]]

    def __bool__(self) -> bool:
        return any(map(any, self.groups))


@dataclass(frozen=True)
class More:
    """Blocks behind a toggle."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Case:
    """An item to review, which opens to show its labels."""

    item: str
    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Threshold:
    """The menus of the threshold control, which the script sets to work."""

    methods: Sequence[str]
    classes: Sequence[str]
    first_method: int
    first_class: int


@dataclass(frozen=True)
class Workers:
    """The table of workers, and a panel that the script fills for the chosen one."""

    columns: Sequence[Column]
    breakdown: Grid | None = None
    """The title and columns of a table about one worker."""
    crowd: Matrix | None = None


# None, and any block that is empty, is left out of the page.
Block: TypeAlias = (
    Heading | Note | Findings | Warnings | Commands | Tiles | Facts | Link | Grid | Matrix | Picture
    | Columns | More | Case | Threshold | Workers | None
)  # fmt: skip


@dataclass(frozen=True)
class Section:
    """`data` goes to the page's script as JSON, and `files` are tables to write beside the page."""

    anchor: str
    title: str
    blocks: Sequence[Block]
    data: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(self.blocks)


@dataclass(frozen=True)
class Page:
    """One file that needs no network."""

    title: str
    subtitle: str
    simulated: bool
    sections: Sequence[Section]
    in_project: bool = False

    def html(self) -> str:
        style, script = (
            Markup(files("ibcc.report").joinpath("templates", name).read_text("utf-8"))
            for name in ("page.css", "page.js")
        )
        data = {name: value for section in self.sections for name, value in section.data.items()}
        # The page's security policy lets only this script run.
        script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        template = _templates().get_template("page.html")
        return template.render(page=self, data=data, style=style, script=script, script_hash=script_hash)

    def write(self, path: PathLike) -> None:
        Path(path).write_text(self.html(), "utf-8")


def fragment(blocks: Sequence[Block]) -> str:
    """Blocks as HTML for a notebook's output cell."""
    return _templates().get_template("notebook.html").render(blocks=blocks)


def _sentence(text: str) -> Markup:
    """Text as HTML, with each right-to-left name set apart and each command as code."""
    parts = RIGHT_TO_LEFT_NAME.split(printable(text))
    html = Markup().join(
        Markup("<bdi>{}</bdi>").format(part) if at % 2 else part for at, part in enumerate(parts)
    )
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(html)))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ibcc.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "sentence": _sentence,
        "names": lambda names: short_names(names, 60),
        "command": lambda words: shlex.join(["ibcc", *words]),
    }
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    return environment
