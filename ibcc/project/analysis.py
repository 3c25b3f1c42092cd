"""The questions that can be asked of a project's tasks besides a fit: methods, agreement, replays and communities."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ibcc import crowd
from ibcc.crowd.agreement import Agreement, agreement_by_question
from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing
from ibcc.evaluation.compare import compare as compare_methods
from ibcc.evaluation.comparison import Comparison
from ibcc.evaluation.replay import Replay
from ibcc.evaluation.replay import replay as replay_policy
from ibcc.kinds.base import ByTask, Key, model_of
from ibcc.kinds.choice import Choice
from ibcc.kinds.scoring import Asked, WholeComparison, compare_whole, replay_whole
from ibcc.kinds.settings import Settings
from ibcc.kinds.ticks import Ticks
from ibcc.models.methods import METHODS
from ibcc.project.results import write_files
from ibcc.project.task import COUNTED, Task, among

if TYPE_CHECKING:
    from ibcc.marks.comparison import MarksComparison
    from ibcc.report.blocks import Run

Tasks = Mapping[Key, Task]
AnyComparison: TypeAlias = "Comparison | WholeComparison | MarksComparison"


def compare(
    tasks: Tasks, results: Callable[[], ByTask], methods: Any, settings: Settings, options: dict[str, Any]
) -> AnyComparison:
    """See `Project.compare`. Only marks need the fitted `results`."""
    if drawn := _lone_drawing(tasks):
        from ibcc.marks.comparison import compare_marks

        _refuse_any(options | {"methods": methods})
        return compare_marks(results()[drawn.question.key].model)
    if whole := _whole(tasks):
        _refuse_any(options)
        return compare_whole(whole, methods)
    labels = one_question(tasks)
    shared = among(vars(settings), ["positive", "scores", "seed", "n_jobs"]) | settings.meaning(labels)
    given = {name: value for name, value in options.items() if value is not None}
    return compare_methods(labels, None, methods, **(shared | given))


def write_comparison(
    comparison: AnyComparison,
    tasks: Tasks,
    results: Callable[[], ByTask],
    settings: Settings,
    folder: Path,
    run: "Run",
) -> None:
    """Fill a folder with the tables, figures and page of what `compare` returned for these tasks."""
    from ibcc.report import page

    # With no `labels` or `saved` the page offers no command, as is right where `ibcc fit` would not repeat the rows.
    run, without_commands = replace(run, compared=True), replace(run, compared=True, labels=(), saved=())
    if isinstance(comparison, Comparison):
        page.write_comparison(comparison, folder, run)
        if settings.report:
            is_joined = any("+scores" in row for row in comparison.scores)
            first = _first_method(comparison, tasks, settings)
            page.write_question(first, folder, without_commands if is_joined else run)
        return
    write_files(comparison.files().items(), folder, settings.format)
    if settings.report and isinstance(comparison, WholeComparison):
        page.write_whole_comparison(comparison, next(iter(tasks.values())).labels, folder, without_commands)
    elif settings.report and (drawn := _lone_drawing(tasks)):
        page.write_question(results()[drawn.question.key], folder, without_commands)


def _first_method(comparison: Comparison, tasks: Tasks, settings: Settings) -> Choice:
    """The results of the first of the compared methods, which the page describes."""
    method = next(name for row in comparison.scores if (name := row.removesuffix("+gold")) in METHODS)
    labels = one_question(tasks)
    with collect_notices(quiet=True):
        model = replace(settings, method=method).estimator(labels).fit(labels)
    return Choice.of(model, comparison)


def _lone_drawing(tasks: Tasks) -> Task | None:
    """The task of marks, if it is the only task or the only one with gold."""
    first, *others = [task for task in tasks.values() if task.has_gold] or tasks.values()
    return first if not others and first.question.kind == "marks" else None


def _refuse_any(options: Mapping[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None and value is not False]:
        raise InputError(f"--{given[0]} is for one question of choices. Choose one with --task or --option.")


def agreement(tasks: Tasks, order: Any, seed: int) -> Agreement:
    """See `Project.agreement`."""
    questions = [labels for own in _choices(tasks).values() for labels in own]
    questions += [task.labels for task in tasks.values() if task.question.kind == "number"]
    if not questions:
        raise InputError("Agreement is measured on choices, ticks and numbers, and there are none.")
    return agreement_by_question(questions, order=order, seed=seed)


def replay(tasks: Tasks, settings: Settings, options: Mapping[str, Any]) -> Replay:
    """See `Project.replay`."""
    if whole := _whole(tasks):
        return replay_whole(whole, seed=settings.seed, **options)
    labels = one_question(tasks)
    return replay_policy(labels, model=settings.estimator(labels), seed=settings.seed, **options)


def communities(results: ByTask, periods: int | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """See `Project.communities`. The results must hold `one_question`."""
    parts = [result.options[0] if isinstance(result, Ticks) else result for result in results.values()]
    if (choice := next((part for part in parts if isinstance(part, Choice)), None)) is None:
        raise InputError("Communities are found on one question of choices, and none was fitted.")
    found = crowd.find_communities(choice.model, **options)
    files = {
        "communities": found.table(),
        "prototypes": found.prototype_table(),
        "descriptions": found.summary(),
    }
    if periods is not None:
        history = crowd.communities_over_time(choice.model, periods=periods, **options)
        files |= {
            "periods": history.communities,
            "memberships": history.memberships,
            "moves": history.moves(),
        }
    if choice.method == "dynamic":
        files["trajectories"] = crowd.trajectory_table(choice.model)
    return files | {"prototypes.png": found.plot_prototypes}


def one_question(tasks: Tasks) -> Labels:
    """The labels of the only one-answer question, holding its gold."""
    found = _choices(tasks)
    if len(found) != 1:
        raise InputError(
            f"This takes one task of choices. Choose from {listing(found or tasks)} with --task."
        )
    (questions,) = found.values()
    if len(questions) != 1:
        raise InputError(
            "This takes one question, and the task is a yes/no question for each option. Choose one with "
            "--option, or pass --one-choice to read one choice for each item."
        )
    return questions[0]


def _choices(tasks: Tasks) -> dict[Key, list[Labels]]:
    """The one-answer questions within each task that has any."""
    found = {
        key: model_of(task.question.kind)(task.asked, task.context).as_choices()
        for key, task in tasks.items()
    }
    return {key: questions for key, questions in found.items() if questions}


def _whole(tasks: Tasks) -> Asked:
    """Every task, or none if their choices come down to one question with one answer."""
    listed = [task.question for task in tasks.values() if task.question.kind in COUNTED]
    is_one = len(listed) == 1 and (listed[0].kind == "choice" or len(listed[0].form.get("chosen", ())) == 1)
    return [] if is_one else [(task.asked, task.context) for task in tasks.values()]
