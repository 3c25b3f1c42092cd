"""report.html: what every page has, around the sections of its kind of question.

A kind's part is the module of its name in `sections`, which gives `sections(result, run)` and `figures(result)`.
"""

import importlib
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc import __version__
from ibcc.data.labels import Labels
from ibcc.data.tables import write_table
from ibcc.errors import InputError, collect_notices
from ibcc.files import PathLike, replacing
from ibcc.kinds.base import QuestionModel, rows_sentence, summaries
from ibcc.kinds.choice import Choice
from ibcc.kinds.choice import items_to_review as items_to_review
from ibcc.kinds.tree import Tree
from ibcc.models.base import Aggregator, Estimator
from ibcc.progress import track
from ibcc.report.blocks import (
    Block,
    Column,
    Commands,
    Facts,
    Findings,
    Grid,
    Heading,
    Link,
    Note,
    Page,
    Run,
    Section,
    Tiles,
    Warnings,
    name_of,
)
from ibcc.report.plots.style import off_screen, save_figure
from ibcc.report.sections import methods
from ibcc.report.sections.counts import counts_section
from ibcc.report.sections.tree import tree_section
from ibcc.text import percent, shorten

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison
    from ibcc.kinds.scoring import WholeComparison

PAGE = "report.html"
_TITLE = "Crowd label report"
_LONGEST_WORDING = 120
_SAMPLER_SETTINGS = ("draws", "chains", "warmup", "draw_memory")
_LIBRARIES = ("numpy", "numba", "pandas", "polars", "scipy", "matplotlib")


def write_report(
    path: PathLike, model: Aggregator | None = None, comparison: "Comparison | None" = None
) -> None:
    """Write the page for a fitted model, a comparison of methods on the same labels, or both.

    A model that has gold and comes without a comparison is cross-validated against voting.
    """
    if model is not None:
        result = Choice.of(model, comparison)
        page, labels = question_page(result, Run(compared=comparison is not None)), result.labels
    elif comparison is not None:
        page, labels = _comparison_page(comparison, Run()), comparison.problem.labels
    else:
        raise InputError("A report needs a fitted model, a comparison, or both.")
    with replacing(path, labels.sources) as temporary:
        page.write(temporary)


def write_question(result: QuestionModel, folder: Path, run: Run) -> None:
    """One question's page, the tables that only the page needs, and its figures."""
    if run.in_project:
        run = replace(run, task=["--task", str(result.question.key)])
    page = question_page(result, run)
    page.write(folder / PAGE)
    files = {name: table for section in page.sections for name, table in section.files.items()}
    if run.compared:
        # A comparison writes no results of its own for the page to refer to.
        tables = ((name, table) for name, table in result.tables() if not isinstance(table, str))
        files |= {name: table for name, table in tables if name != "items"} | result.count_tables
    else:
        _save_figures(_part(result).figures(result), folder)
    for name, table in files.items():
        write_table(table, folder / run.file(name))


def write_comparison(comparison: "Comparison", folder: Path, run: Run) -> None:
    """A comparison's tables and ROC figures."""
    for name, table in methods.tables(comparison, "metrics").items():
        write_table(table, folder / f"{name}.{run.suffix}")
    _save_figures(methods.figures(comparison), folder)


def write_whole_comparison(comparison: "WholeComparison", labels: Labels, folder: Path, run: Run) -> None:
    """The page of methods scored on whole subjects. `labels` are those of any task."""
    sections = [
        Section("findings", "Findings", [Findings([comparison.verdict])]),
        methods.whole_section(comparison, run),
        _record(labels, None, run),
    ]
    _page(_TITLE, labels, sections, run).write(folder / PAGE)


def write_index(
    results: Mapping[str, QuestionModel],
    folder: Path,
    run: Run,
    failures: Mapping[Any, str],
    tree: Tree,
    subjects: pd.DataFrame,
) -> None:
    """The page of a whole project, from each task's result by its subfolder and the reason for each that failed."""
    first, *others = results.values()
    shared = [each for each in first.notices if all(each in result.notices for result in others)]
    unfitted = [f"Task {key} was not fitted. {reason}" for key, reason in failures.items()]
    sentences, common = summaries(list(results.values()))
    by_task: list[Block] = [Findings(common)]
    for (name, result), findings in zip(results.items(), sentences, strict=True):
        own = [each for each in result.notices if each not in shared]
        by_task += [Link(_title(result), name), Findings(findings), Warnings(own)]
    note = Note(
        f"These are counts of subjects. {run.file('subjects')} has a row for each, with every task's result."
    )
    sizes = {"subjects": f"{len(subjects):,}", "classifications": f"{subjects['n_classifications'].sum():,}"}
    overview: list[Block] = [
        Tiles(sizes),
        _task_table(results, subjects),
        note,
        Warnings([*unfitted, *shared]),
    ]
    sections = [
        Section("tasks", "Tasks", overview),
        tree_section(tree, {result.question.key: result for result in results.values()}),
        Section("findings", "Findings", [*by_task, *_next_steps(list(results.values()), run)]),
        _record(first.labels, None, run),
    ]
    _page("Crowd label report: all tasks", first.labels, sections, run).write(folder / PAGE)


def question_page(result: QuestionModel, run: Run) -> Page:
    """The findings, then the sections of the question's kind."""
    with track("Writing the report"), collect_notices(quiet=True):
        sentences, notices = result.summary(), result.notices
        if run.compared and isinstance(result, Choice) and result.comparison is not None:
            sentences = [*sentences, result.comparison.verdict]
            notices = [*notices, *result.comparison.notices]
        status = result.items()["status"].value_counts()
        figures = _sizes(result.labels)
        # Voting and its like settle nothing, and 0% would read as a finding.
        if status["settled"]:
            figures["settled"] = percent(status["settled"] / (status["settled"] + status["open"]))
        opening = [Tiles(figures), Findings(sentences), Warnings(notices), *_next_steps([result], run)]
        sections = [
            Section("findings", "Findings", opening),
            counts_section(result, run),
            *_part(result).sections(result, run),
            _record(result.labels, result.model, run),
        ]
    title = _title(result) if run.in_project or result.question.wording else _TITLE
    return _page(title, result.labels, sections, run)


def _comparison_page(comparison: "Comparison", run: Run) -> Page:
    """The page of a comparison alone."""
    labels = comparison.problem.labels
    opening: list[Block] = [
        Tiles(_sizes(labels)),
        Findings([rows_sentence(labels), comparison.verdict]),
        Warnings([*labels.notices, *comparison.notices]),
    ]
    sections = [
        Section("findings", "Findings", opening),
        methods.methods_section(comparison, run),
        _record(labels, None, run),
    ]
    return _page(_TITLE, labels, sections, run)


def _part(result: QuestionModel) -> ModuleType:
    return importlib.import_module(f"ibcc.report.sections.{result.question.kind}")


def _save_figures(figures: Mapping[str, Callable[[], Any]], folder: Path) -> None:
    with off_screen():
        for name, draw in figures.items():
            save_figure(draw(), folder / name)


def _page(title: str, labels: Labels, sections: Sequence[Section | None], run: Run) -> Page:
    names = [name_of(source.name) for source in labels.sources]
    subtitle = ", ".join(names[:3])
    if len(names) > 3:
        subtitle += f" and {len(names) - 3:,} more"
    return Page(title, subtitle, labels.simulated, list(filter(None, sections)), run.in_project)


def _title(result: QuestionModel) -> str:
    key, wording = result.question.key, result.question.wording
    if key is None:
        return _TITLE
    if wording in ("", key):
        return f"Task {name_of(key)}"
    if len(wording) > _LONGEST_WORDING:
        wording = wording[:_LONGEST_WORDING] + "…"
    return f"{name_of(key)}: {wording}"


def _sizes(labels: Labels) -> dict[str, str]:
    sizes = {"labels used": len(labels), "items": len(labels.items), "workers": len(labels.workers)}
    return {caption: f"{size:,}" for caption, size in sizes.items()}


def _task_table(results: Mapping[str, QuestionModel], subjects: pd.DataFrame) -> Grid:
    """The subjects of each status, task by task."""
    rows = []
    for key in (result.question.key for result in results.values()):
        status = subjects[f"{key}_status"]
        is_unseen = (status == "open") & (subjects[f"{key}_n"] == 0)
        rows.append({**status[~is_unseen].value_counts(sort=False), "open, with no answer": is_unseen.sum()})
    counts = pd.DataFrame(rows)
    frame = counts.assign(
        task=list(map(_title, results.values())), kind=[each.question.kind for each in results.values()]
    )
    columns = {"task": Column("Task"), "kind": Column("Kind")}
    columns |= {status: Column(status.capitalize(), "count") for status in counts if counts[status].any()}
    return replace(Grid.of("Tasks", frame, columns), folders=list(results))


def _next_steps(results: Sequence[QuestionModel], run: Run) -> list[Block]:
    """The commands that follow from the findings. A page without a folder of results has none."""
    if run.out is None or (run.compared and not run.labels):
        return []
    steps: dict[str, list[str]] = {}
    if run.compared and isinstance(result := results[0], Choice):
        method = ["--method", result.method]
        steps["Label every item:"] = ["fit", *run.labels, *run.gold, *method, "--out", run.out]
    if any((result.items()["status"] == "open").any() for result in results):
        steps["See which items can be retired, and which need more labels:"] = ["next", run.out]
    if any(result.census is not None and result.counts["low"].isna().any() for result in results):
        purpose = "Pick 100 items for an expert to check, which measures the accuracy and gives each count an interval:"
        steps[purpose] = ["audit", run.out, *run.task, "--n", "100"]
    steps["Add a later export or batch, with the same settings:"] = ["update", run.out, "NEW_LABELS.csv"]
    return [Heading("What to do next"), Commands(steps)]


def _record(labels: Labels, model: Any, run: Run) -> Section:
    """The command, settings and versions."""
    settings = model.get_params() if isinstance(model, Estimator) else {}
    if settings.get("method") != "gibbs":
        settings = {name: value for name, value in settings.items() if name not in _SAMPLER_SETTINGS}
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    facts = {
        "Command": run.command,
        "Labels": ", ".join(source.name for source in labels.sources),
        "Model": type(model).__name__ if settings else None,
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
