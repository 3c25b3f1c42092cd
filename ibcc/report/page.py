"""report.html: which sections each kind of result gets."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc import __version__
from ibcc.crowd.communities import find_communities
from ibcc.crowd.skills import worker_table
from ibcc.crowd.view import CrowdView
from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing
from ibcc.files import PathLike, replacing
from ibcc.models.base import Aggregator
from ibcc.progress import track
from ibcc.project.fitted import Fitted, assess
from ibcc.report import findings
from ibcc.report.blocks import Facts, Findings, Link, Page, Section, Tiles, Warnings, name_of
from ibcc.report.sections import choice
from ibcc.report.sections.methods import methods_section
from ibcc.report.sections.options import confusion_section, option_workers_section, options_section
from ibcc.report.sections.workers import workers_section
from ibcc.text import shorten

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison

_SAMPLER_SETTINGS = ("draws", "chains", "warmup", "draw_memory")
_LIBRARIES = ("numpy", "numba", "pandas", "polars", "scipy", "matplotlib")


def write_report(
    path: PathLike, model: Aggregator | None = None, comparison: "Comparison | None" = None
) -> None:
    """Write the page for a fitted model, a comparison of methods on the same labels, or both.

    A model that has gold and comes without a comparison is cross-validated against voting.
    """
    if model is not None:
        fitted = (
            assess(Fitted(model), check=True) if comparison is None else Fitted(model, comparison=comparison)
        )
        page, labels = question_page(fitted, compared=comparison is not None), fitted.labels
    elif comparison is not None:
        page, labels = comparison_page(comparison), comparison.problem.labels
    else:
        raise InputError("A report needs a fitted model, a comparison, or both.")
    with replacing(path, labels.sources) as temporary:
        page.write(temporary)


def question_page(
    fitted: Fitted,
    command: str | None = None,
    workers: pd.DataFrame | None = None,
    suffix: str | None = None,
    compared: bool = False,
) -> Page:
    """The page of one question. `suffix` is that of the tables beside it, and `compared` adds the verdict."""
    model, comparison = fitted.model, fitted.comparison
    sentences, notices = findings.question_findings(fitted), fitted.notices
    if compared and comparison is not None:
        sentences, notices = [*sentences, comparison.verdict], [*notices, *comparison.notices]
    with track("Writing the report"), collect_notices(quiet=True):
        view, communities = CrowdView(model), find_communities(model)
        figures, classes = choice.overview(fitted)
        sections = [
            findings_section(sentences, notices, Tiles(size_tiles(fitted.labels) | figures), classes),
            None if comparison is None else methods_section(comparison, fitted.held_out_row),
            workers_section(view, worker_table(model) if workers is None else workers, communities, suffix),
            choice.crowd_section(view, communities),
            choice.review_section([fitted], suffix),
            choice.convergence_section(fitted),
            record_section(fitted.labels, model, command),
        ]
    return _page(fitted.labels, sections)


def comparison_page(comparison: "Comparison", command: str | None = None) -> Page:
    """The page of a comparison alone."""
    labels = comparison.problem.labels
    sentences, notices = (
        [findings.rows_sentence(labels), comparison.verdict],
        [*labels.notices, *comparison.notices],
    )
    sections = [
        findings_section(sentences, notices, Tiles(size_tiles(labels))),
        methods_section(comparison),
        record_section(labels, None, command),
    ]
    return _page(labels, sections)


def options_page(options: Sequence[Fitted], command: str | None = None, suffix: str | None = None) -> Page:
    """The page of a survey or multiple-answer task."""
    labels = options[0].labels
    tiles = Tiles(size_tiles(labels) | {"options": f"{len(options):,}"})
    with track("Writing the report"):
        sections = [
            findings_section(findings.options_findings(options), _notices(options), tiles),
            options_section(options, suffix),
            option_workers_section(options, suffix),
            confusion_section(options),
            choice.review_section(options, suffix),
            record_section(labels, options[0].model, command),
        ]
    return _page(replace(labels, option=None), sections)


def tasks_page(by_folder: Mapping[str, Sequence[Fitted]], command: str | None = None) -> Page:
    """Each task's findings, with a link to its own page."""
    blocks: list[Any] = []
    for folder, task in by_folder.items():
        link = Link(f"Task {name_of(task[0].labels.task)}", folder)
        blocks += [link, Findings(findings.task_findings(task)), Warnings(_notices(task))]
    first = next(iter(by_folder.values()))[0]
    sections = [
        Section("findings", "Findings", blocks),
        record_section(first.labels, first.model, command),
    ]
    return _page(replace(first.labels, task=None, option=None), sections)


def _notices(options: Sequence[Fitted]) -> list[str]:
    """Each notice once, with the options that it concerns unless it concerns all."""
    concerned: dict[str, list[Any]] = {}
    for fitted in options:
        for message in fitted.notices:
            concerned.setdefault(message, []).append(fitted.labels.option)
    return [
        message if len(names) == len(options) else f"{listing(names, 4)}: {message}"
        for message, names in concerned.items()
    ]


def _page(labels: Labels, sections: Sequence[Section | None]) -> Page:
    sources = [name_of(source.name) for source in labels.sources]
    parts = [
        ", ".join(sources[:3]) + (f" and {len(sources) - 3:,} more" if len(sources) > 3 else ""),
        labels.task and f"task {name_of(labels.task)}",
        labels.option and f"option {name_of(labels.option)}",
    ]
    subtitle = " · ".join(filter(None, parts))
    return Page(
        "Crowd label report", subtitle, labels.simulated, [section for section in sections if section]
    )


def findings_section(sentences: Sequence[str], notices: Sequence[str], *details: Any) -> Section:
    return Section("findings", "Findings", [Findings(sentences), Warnings(notices), *details])


def size_tiles(labels: Labels) -> dict[str, str]:
    sizes = {"labels used": len(labels), "items": len(labels.items), "workers": len(labels.workers)}
    return {caption: f"{size:,}" for caption, size in sizes.items()}


def record_section(labels: Labels, model: Any, command: str | None) -> Section:
    """The command, settings and versions."""
    settings = {} if model is None else model.get_params()
    if settings.get("method") != "gibbs":
        settings = {name: value for name, value in settings.items() if name not in _SAMPLER_SETTINGS}
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    facts = {
        "Command": command,
        "Labels": ", ".join(source.name for source in labels.sources),
        "Model": None if model is None else type(model).__name__,
        "Settings": ", ".join(
            f"{name}={_setting(value)}" for name, value in settings.items() if value is not None
        ),
        "Versions": f"ibcc {__version__}, Python {platform.python_version()}, {libraries}",
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }
    return Section("record", "Settings", [Facts({name: text for name, text in facts.items() if text})])


def _setting(value: Any) -> str:
    is_array = isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame)
    return shorten(repr(np.asarray(value).tolist() if is_array else value), 200)
