"""The look that all figures share, and the one way they are saved.

Pass every name that came from a user through `plain` before it goes into a figure.
"""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len

from ibcc.errors import notify
from ibcc.files import PathLike
from ibcc.text import in_order, short_names, shorten

# Okabe and Ito's colours, which stay distinct under the common forms of colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, FAINT = "#1c2430", "#667085", "#e4e7ec"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
DASHES = ("solid", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))
_LATER_DASHES = ((0, (9, 2)), (0, (2.5, 2.5)), (0, (6, 1.5, 1, 1.5, 1, 1.5)))
SHADES = LinearSegmentedColormap.from_list("ibcc", ["#f7fafd", "#9ccbe8", BLUE, "#06355c"])
# The page's variable for each colour that a dark theme changes.
_THEMED = {
    INK: "ink",
    "#000000": "ink",
    GREY: "grey",
    FAINT: "line",
    "#ffffff": "paper",
    BLUE.lower(): "blue",
}
# Text on shaded cells and photographs keeps its colour in any theme.
ON_LIGHT, ON_DARK = "#1c2431", "#fffffe"
# At this size in inches, a figure's text can be read on a phone.
SIZE = (5.0, 4.0)
# In an SVG this sets only the fineness of the parts that are bitmaps.
_PNG_DPI, _SVG_DPI = 200, 100

# Tried in turn for each character that matplotlib's own font lacks.
_WIDER_FONTS = (
    *("Noto Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Noto Sans Arabic"),
    *("Arial Unicode MS", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)

_off_screen: ContextVar[bool] = ContextVar("off_screen", default=False)


def line_style(position: int) -> dict[str, Any]:
    """The colour and dashes of the nth line, so that lines differ in grey print too."""
    dashes = DASHES if position < len(PALETTE) else _LATER_DASHES
    return {"color": PALETTE[position % len(PALETTE)], "linestyle": dashes[position % len(dashes)]}


def plain(text: Any, most: int = 40) -> str:
    """A user's text as a label: one short line, with `$` as no maths and `_` hiding no legend entry."""
    label = in_order(shorten(text, most)).replace("$", r"\$")
    return "\u200b" + label if label.startswith("_") else label


def plain_names(names: Iterable[Any], most: int = 40) -> list[str]:
    """Labels for names that must be told apart."""
    return [plain(name, len(name)) for name in short_names(names, most)]


def label_width(names: Iterable[Any]) -> float:
    """The length in inches of the longest label. Chinese and Japanese characters count double."""
    return 0.075 * max(map(cell_len, plain_names(names)))


@contextmanager
def off_screen() -> Iterator[None]:
    """Keep new figures out of pyplot, so that they open no window and need no closing."""
    token = _off_screen.set(True)
    try:
        yield
    finally:
        _off_screen.reset(token)


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """An empty figure of this size in inches, which a notebook or `plt.show()` displays."""
    if _off_screen.get():
        return Figure(figsize=size, layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None = None, size: tuple[float, float] = SIZE, grid: bool = True) -> Axes:
    """The given axes, or new ones of this size in inches, in the shared look."""
    if ax is None:
        ax = new_figure(size).add_subplot()
    ax.set_prop_cycle(color=PALETTE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3, labelfontfamily=fonts())
    ax.set_axisbelow(True)
    if grid:
        ax.grid(color=FAINT, linewidth=0.7)
    ax.title.set_fontsize(11)
    return ax


def set_title(ax: Axes, title: str, simulated: bool = False, **options: Any) -> None:
    ax.set_title(f"{title} (simulated)" if simulated else title, loc="left", **options)


def thinned(length: int, most: int) -> np.ndarray:
    """At most `most` evenly spread positions, with both ends, where more could not be told apart."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


@cache
def fonts() -> list[str]:
    """Matplotlib's own font, then those installed that cover more scripts."""
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed)]


def save_figure(figure: Figure | Axes | np.ndarray, path: PathLike) -> None:
    """Write a figure, or the figure of some axes, in the format that the path's suffix names."""
    if _render(figure, path, _PNG_DPI):
        notify(
            "Matplotlib knows no font with some of the characters in the figures' labels. Install Noto Sans for "
            "that script, and delete the fontlist files in matplotlib.get_cachedir()."
        )


def as_svg(figure: Figure | Axes) -> str:
    """A figure as an <svg> element whose text stays text, for a browser to draw in its own fonts and theme."""
    buffer = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ibcc"}):
        _render(
            figure,
            buffer,
            _SVG_DPI,
            format="svg",
            metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
        )
    drawing = buffer.getvalue()
    return re.sub('(<[^<>]* style=")([^"]*)', _themed, drawing[drawing.index("<svg") :])


def _themed(tag: re.Match[str]) -> str:
    style = tag[2]
    for colour, variable in _THEMED.items():
        style = style.replace(colour, f"var(--{variable}, {colour})")
    return tag[1] + style


def _render(drawn: Any, target: Any, dpi: int, **options: Any) -> bool:
    """Save a figure, and say whether a character had no font."""
    figure = np.ravel(drawn)[0].figure
    for text in figure.findobj(Text):
        text.set_fontfamily(fonts())
    with warnings.catch_warnings(record=True, action="always") as caught:
        # Left to savefig, the layout costs a second drawing. No one uses an off-screen figure again.
        if _off_screen.get() and (layout := figure.get_layout_engine()):
            figure.set_dpi(dpi)
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(target, dpi=dpi, facecolor="white", **options)
    return any("missing from font" in str(warning.message) for warning in caught)
