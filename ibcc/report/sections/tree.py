"""The decision tree, drawn and listed."""

from textwrap import wrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ibcc.kinds.base import ByTask, Key
from ibcc.kinds.tree import Tree
from ibcc.report.blocks import Column, Grid, Note, Picture, Section
from ibcc.report.plots.style import BLUE, GREY, INK, new_figure, plain
from ibcc.text import count, shorten

# In inches: the room for one question.
_WIDTH, _HEIGHT = 1.9, 1.25


def tree_section(tree: Tree, results: ByTask) -> Section | None:
    """Which answers lead to which questions, if any do."""
    if not tree.branches:
        return None
    caption = (
        "An arrow names the answers that lead on. A box counts the subjects that have a result for its task."
    )
    table = pd.DataFrame(
        [(key, question.wording, tree.condition(key)) for key, question in tree.questions.items()],
        columns=["task", "wording", "asked"],
    )
    columns = {"task": Column("Task"), "wording": Column("Question"), "asked": Column("Asked")}
    source, picture = Note(f"The links are {tree.source}."), Picture.of(caption, plot_tree, tree, results)
    return Section("tree", "Decision tree", [source, picture, Grid.of("Links", table, columns)])


def plot_tree(tree: Tree, results: ByTask) -> Axes:
    """The linked questions as boxes, each below all that lead to it."""
    place = _places(tree)
    xs, depth = [x for x, _ in place.values()], max(y for _, y in place.values())
    left, right = min(xs) - 0.6, max(xs) + 0.6
    ax = new_figure((_WIDTH * (right - left), _HEIGHT * (depth + 0.7))).add_subplot()
    ax.set(xlim=(left, right), ylim=(depth + 0.35, -0.35))
    ax.set_axis_off()
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9}
    boxes = {}
    for key, (x, y) in place.items():
        wording = tree.questions[key].wording
        size = count(tree.n_results(key, results), "subject") if key in results else "not fitted"
        title = _lines(f"{key}: {wording}" if wording else str(key), 22)
        frame = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": BLUE}
        boxes[key] = ax.text(x, y, f"{title}\n{size}", color=INK, bbox=frame, zorder=3, **style)
    for key, (x, y) in place.items():
        for parent, answers in tree.links[key].items():
            from_x, from_y = place[parent]
            arrow = {
                "arrowstyle": "->",
                "color": GREY,
                "patchA": boxes[parent].get_bbox_patch(),
                "patchB": boxes[key].get_bbox_patch(),
            }
            ax.annotate("", (x, y), (from_x, from_y), arrowprops=arrow, zorder=4)
            if answers is not None:
                # A long arrow is named further down, where it has parted from the short ones.
                drop = 0.52 + (y - from_y > 1)
                spot = (from_x + (x - from_x) * drop / (y - from_y), from_y + drop)
                words = _lines(", ".join(map(str, answers)), 18)
                paper = {"fc": "white", "ec": "none", "pad": 1}
                ax.text(*spot, words, color=INK, bbox=paper, zorder=5, **style)
    return ax


def _lines(text: str, width: int) -> str:
    """A user's text on two short lines at most."""
    return "\n".join(
        plain(line, width) for line in wrap(shorten(text, 200), width, max_lines=2, placeholder="…")
    )


def _places(tree: Tree) -> dict[Key, tuple[float, int]]:
    """Each linked question's column and row."""
    parents = {parent for links in tree.links.values() for parent in links}
    row: dict[Key, int] = {}
    for key, links in tree.links.items():
        if links or key in parents:
            row[key] = 1 + max((row[parent] for parent in links), default=-1)
    place: dict[Key, tuple[float, int]] = {}
    # A question holds a column from its first parent down, so that the arrow from there passes no box.
    held: dict[Key, float] = {key: 0.0 for key in row if row[key] == 0}
    for y in range(max(row.values()) + 1):
        packed: dict[Key, float] = {}
        for key in sorted(held, key=held.__getitem__):
            packed[key] = max(held[key], max(packed.values(), default=float("-inf")) + 1)
        shift = (sum(packed.values()) - sum(held.values())) / len(packed)
        place |= {key: (x - shift, y) for key, x in packed.items() if row[key] == y}
        held = {key: x - shift for key, x in packed.items() if row[key] > y}
        for key in row:
            above = [place[parent][0] for parent in tree.links[key] if row[parent] == y]
            if above and key not in held:
                held[key] = sum(above) / len(above)
    return place
