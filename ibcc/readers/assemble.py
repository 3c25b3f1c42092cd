"""From a question's rows to `Labels`: the steps that are the same for every format."""

from collections import Counter
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
import polars as pl

from ibcc.data.ids import encode, plain_index
from ibcc.data.labels import MAX_ANSWERS, MOST_SPELLINGS, Labels
from ibcc.data.question import Kind, Question
from ibcc.data.sightings import NO_ANIMAL, sightings_in, sightings_label
from ibcc.data.spelling import fold, note_blank_looking, respell
from ibcc.data.ticks import TICK, options_in, options_of, ticked, yes_or_no
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    are_measurements,
    are_mostly_numbers,
    is_unshared,
    renamed_in_kind,
    varies_within,
)
from ibcc.readers.dates import bound
from ibcc.readers.frames import with_repeats_rule
from ibcc.readers.gold_rows import take_gold_rows, ticked_by_most, with_gold, with_whole_gold
from ibcc.readers.offered import Offers
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import (
    KIND_OF_QUESTION,
    MAJOR,
    WITH_OPTIONS,
    Answers,
    LazyQuestion,
    looks_typed,
)
from ibcc.readers.table import text_of

MAP_UNUSED = "--map names"
"""How the notice begins that no answer was renamed."""
_ROWS_SAMPLED = 100_000


def assemble(question: LazyQuestion, answers: Answers, options: Options) -> list[Labels]:
    """The question's `Labels`: one, or one for each option of a multiple-answer question."""
    labels, known, votes = _coded(question, answers, options)
    if question.kind in WITH_OPTIONS and not options.one_choice:
        return _split_options(labels, known, votes, options)
    return [with_gold(labels, known, votes)]


def assemble_whole(question: LazyQuestion, options: Options) -> Question:
    """The question with a row for each time that it was answered, whatever its kind."""
    if options.one_choice and question.kind in WITH_OPTIONS:
        question = replace(question, load_whole=None)
    answers, kind = _load(question, options)
    is_json = question.load_whole is not None
    options = replace(options, free_text=kind in ("text", "number", "marks"))
    labels, known, votes = _coded(question, answers, options, as_given=is_json)
    chosen = texts(options.option)
    if kind == "choice":
        chosen = []
        _note_if_typed(labels)
    elif kind in ("ticks", "survey") and not is_json:
        offered, known = _offered(labels, known, votes)
        chosen = _wanted_options(offered, options) if chosen else []
        votes = ticked_by_most(votes, options_in, ticked)
    elif kind == "survey":
        votes = ticked_by_most(votes, sightings_in, sightings_label)
    elif votes is not None:
        votes = votes.unique("item", keep="first", maintain_order=True)
    labels = (with_gold if kind == "choice" else with_whole_gold)(labels, known, votes)
    form = {**question.form, "chosen": chosen} if chosen else question.form
    return Question(
        labels, kind, question.prompt, question.workflow, question.asked_after, form, question.retired
    )


def _load(question: LazyQuestion, options: Options) -> tuple[Answers, Kind]:
    """The question's rows, and the kind that the options and the answers make it."""
    if question.kind not in KIND_OF_QUESTION:
        raise InputError("Its answers are of no kind that can be read.")
    answers, kind = (question.load_whole or question.load)(), KIND_OF_QUESTION[question.kind]
    if options.one_choice and question.kind in WITH_OPTIONS:
        return answers, "choice"
    if kind == "choice" and options.free_text:
        return answers, "text"
    if kind == "choice" and question.workflow is None and not (options.one_choice or options.map):
        return answers, _as_typed(answers) or kind
    return answers, kind


def _note_if_typed(labels: Labels) -> None:
    if looks_typed(len(labels.answers), len(labels)):
        notify(
            f"{len(labels.answers):,} different answers in {len(labels):,} labels were taken as classes. "
            f"If they were typed, pass {flag('free_text', True)}."
        )


def _as_typed(answers: Answers) -> Literal["number", "text"] | None:
    """The kind of a table's answers, if they were clearly typed. Its header cannot say, as an export's task does."""
    labels, items = answers.rows["label"], answers.rows["item"]
    if labels.n_unique() < 20:
        return None
    labels = text_of(labels)
    is_words = not are_mostly_numbers(labels)
    is_text = is_words and is_unshared(labels, items) and varies_within(labels, items)
    if not (is_text or are_measurements(labels, items)):
        return None
    answers.rows = answers.rows.with_columns(labels)
    answers.id_types.pop("answers", None)
    notify(
        f"The labels were read as {'typed text' if is_words else 'measurements'}. "
        f"If they are classes, pass {flag('one_choice', True)}."
    )
    return "text" if is_words else "number"


def _coded(
    question: LazyQuestion, answers: Answers, options: Options, as_given: bool = False
) -> tuple[Labels, pl.DataFrame | None, pl.DataFrame | None]:
    """The crowd's labels without gold, the gold from a field, and the experts' answers."""
    answers = replace(answers, left_out=answers.left_out.copy())
    by_option = question.kind in WITH_OPTIONS
    filter_dates(answers, options)
    if by_option and options.one_choice:
        _keep_one_choice(answers)
        by_option = False
    if not as_given:
        _respell(answers, options, by_option)
    if not by_option and question.option is None:
        options.refuse(["option"], "the question has one answer a row")
    votes = take_gold_rows(answers, options)
    rows = answers.rows.drop("time", strict=False) if options.time == "none" else answers.rows
    labels = Labels.from_arrays(
        *(rows[name] for name in ("item", "worker", "label", "time") if name in rows.columns),
        row_key=rows.get_column("row_key", default=None),
        version=rows[MAJOR].to_numpy() if by_option and MAJOR in rows.columns else None,
        repeats="all",
        left_out=answers.left_out,
        max_answers=None if options.free_text or by_option else MAX_ANSWERS,
        clean=False,
        task=question.task,
        option=question.option,
        simulated=answers.simulated,
        **answers.details,
    )
    # A Zooniverse subject is certainly the item.
    is_certain = question.workflow is not None and options.item is None
    labels = with_repeats_rule(
        labels, options.repeats or ("first" if is_certain else None), answers.finer_items
    )
    _note_alike(labels.workers, "workers", "people")
    _note_alike(labels.items, "items", "items")
    if not (options.free_text or by_option or as_given):
        _note_own_answers(labels)
    widened: dict[str, Any] = {
        name: index.astype(kind)
        for name, kind in answers.id_types.items()
        if (index := getattr(labels, name)).dtype.kind in "iu"
    }
    return replace(labels, item_fields=_fields(answers.item_fields, labels), **widened), answers.gold, votes


def _note_alike(ids: pd.Index, what: str, counted_as: str) -> None:
    if ids.inferred_type != "string" or (lower := ids.str.lower()).equals(ids) or lower.is_unique:
        return
    is_alike = lower.duplicated(keep=False)
    alike = ids[is_alike][lower[is_alike].argsort()]
    notify(f"The {what} {listing(alike)} differ only in case, and count as different {counted_as}.")


def _note_own_answers(labels: Labels) -> None:
    """Point out a worker who shares no answer with the others, such as one who wrote codes for their words."""
    step = len(labels) // _ROWS_SAMPLED + 1
    rows = pl.DataFrame({"worker": labels.worker[::step], "answer": labels.answer[::step]})
    is_own = pl.col("worker").min().over("answer") == pl.col("worker").max().over("answer")
    apart = rows.with_columns(is_own=is_own).filter(
        (pl.col("is_own").all() & (pl.len() >= 10)).over("worker")
    )
    if len(apart) and len(labels.workers) > 1:
        own = apart.filter(worker=apart["worker"][0])["answer"].unique().sort().to_numpy()
        notify(
            f"One worker gave only {listing(labels.answers[own])}, which no one else gave. "
            f"If these are other names for the same answers, merge them with {flag('map')}."
        )


def filter_dates(answers: Answers, options: Options) -> None:
    """Apply `since` and `until`."""
    time = answers.rows.get_column("time", default=None)
    if time is None or not time.dtype.is_temporal():
        options.refuse(["since", "until"], "the labels have no dates")
        return
    moment = pl.col("time").cast(pl.Datetime("us"))
    if options.since is not None:
        answers.leave_out("before --since", moment < bound("since", options.since))
    if options.until is not None:
        answers.leave_out("after --until", moment > bound("until", options.until))
    if options.since is not None or options.until is not None:
        answers.leave_out("no date", moment.is_null())


def _respell(answers: Answers, options: Options, by_option: bool) -> None:
    """Clean the distinct labels and gold values, and put them back."""
    labels = answers.rows["label"]
    if labels.dtype != pl.String:
        answers.rows = answers.rows.with_columns(renamed_in_kind(labels, options))
        if answers.gold is not None:
            answers.gold = answers.gold.with_columns(renamed_in_kind(answers.gold["label"], options))
        return
    counted = labels.drop_nulls().value_counts()
    if len(counted) > MOST_SPELLINGS and not (options.free_text or by_option):
        return  # `Labels` refuses them.
    counts: Counter[str] = Counter()
    for label, count in counted.iter_rows():
        for answer in options_in(label) if by_option else [label]:
            counts[answer] += count
    known: Any = [] if answers.gold is None else answers.gold["label"].drop_nulls().cast(pl.String).unique()
    unseen = {answer: 0 for label in known for answer in options_in(label) if answer not in counts}
    spelt = respell(
        {**counts, **unseen}, **replace(options, keep_case=options.keep_case or answers.is_verbatim).spelling
    )
    if options.map and not {str(old).strip() for old in options.map} & {*spelt, *spelt.values()}:
        notify(f"{MAP_UNUSED} {listing(options.map)}, but the answers are {listing(sorted(counts))}.")
    if not (answers.is_verbatim or options.free_text):
        note_blank_looking({answer for answer in spelt.values() if answer})

    def clean(label: str) -> str | None:
        if by_option:
            return ticked(filter(None, map(spelt.get, options_in(label))))
        return "" if options.free_text and not label.strip() else spelt.get(label)

    answers.rows = _relabelled(answers.rows, {label: clean(label) for label in counted["label"]})
    if answers.gold is not None:
        gold = answers.gold.with_columns(pl.col("label").cast(pl.String))
        answers.gold = _relabelled(gold, {label: clean(label) for label in known})


def _relabelled(rows: pl.DataFrame, new: dict[str, str | None]) -> pl.DataFrame:
    changed = {old: label for old, label in new.items() if label != old}
    replacements = pl.Series(list(changed.values()), dtype=pl.String)
    return rows.with_columns(pl.col("label").replace(list(changed), replacements)) if changed else rows


def _keep_one_choice(answers: Answers) -> None:
    answers.leave_out("several choices", pl.col("label").str.count_matches(TICK, literal=True) > 1)
    one = pl.col("label").str.strip_suffix(TICK)
    nothing = (
        pl.col("instead").cast(pl.String) if "instead" in answers.rows.columns else pl.lit(None, pl.String)
    )
    label = pl.when(one == "").then(nothing.fill_null(NO_ANIMAL)).otherwise(one)
    answers.rows = answers.rows.with_columns(label=label)
    if answers.gold is not None:
        answers.gold = answers.gold.with_columns(one).filter(~pl.col("label").str.contains(TICK))


def _offered(
    labels: Labels, known: pl.DataFrame | None, votes: pl.DataFrame | None
) -> tuple[set[str], pl.DataFrame | None]:
    """The options that the crowd or the experts ticked, and the `known` gold that keeps to them."""
    offered = set(options_of(labels)).union(
        *(() if votes is None else map(options_in, votes["label"].unique()))
    )
    if not offered:
        raise InputError(f"No one ticked any option of task {labels.task}.")
    if len(offered) > MAX_ANSWERS:
        raise InputError(
            f"The task has {len(offered):,} options, and the limit is {MAX_ANSWERS:,}. "
            "For free text pass --free-text to `ibcc fit`, or use `ibcc median`."
        )
    if known is not None:
        values = known["label"].drop_nulls().unique()
        if strange := [value for value in values if not offered.issuperset(options_in(value))]:
            notify(
                f"The gold {listing(sorted(', '.join(options_in(one)) for one in strange))} is not among the "
                f"options ({listing(sorted(offered))}), and was not used. Rename it with {flag('map')}."
            )
            known = known.filter(~pl.col("label").is_in(strange))
    return offered, known


def _split_options(
    labels: Labels, known: pl.DataFrame | None, votes: pl.DataFrame | None, options: Options
) -> list[Labels]:
    """One yes/no question for each option. Those with the most rows come first, and stand for the task."""
    offered, known = _offered(labels, known, votes)
    offers = None if labels.version is None else Offers(labels)

    def on_option(frame: pl.DataFrame | None, option: str) -> pl.DataFrame | None:
        has = (TICK + pl.col("label")).str.contains(TICK + option + TICK, literal=True)
        answer = pl.when(has).then(pl.lit("yes")).when(~has).then(pl.lit("no"))
        return None if frame is None or not len(frame) else frame.with_columns(label=answer)

    split = []
    for option in _wanted_options(offered, options):
        one, own_votes = yes_or_no(labels, option), on_option(votes, option)
        if offers is not None:
            one, own_votes = offers.restrict(one, own_votes)
        split.append(with_gold(replace(one, version=None), on_option(known, option), own_votes))
    if offers is not None:
        offers.note(labels.task)
    return sorted(split, key=len, reverse=True)


def _wanted_options(offered: set[str], options: Options) -> list[str]:
    by_spelling = {fold(option): option for option in offered}
    wanted = [
        name if name in offered else by_spelling.get(fold(name), name) for name in texts(options.option)
    ]
    if unknown := [name for name in wanted if name not in offered]:
        raise InputError(f"No one ticked {listing(unknown)}. The options are {listing(sorted(offered), 60)}.")
    return list(dict.fromkeys(wanted) or encode(list(offered))[1])


def _fields(fields: pl.DataFrame | None, labels: Labels) -> pd.DataFrame | None:
    """Each item's first value of each field. Items with no label come last: gold or other tasks may list them."""
    if fields is None:
        return None
    frame = fields.to_pandas()
    by_item = frame.iloc[:, 1:].groupby(frame.iloc[:, 0], observed=True).first()
    others = plain_index(by_item.index[~by_item.index.isin(labels.items)])
    return by_item.reindex(labels.items.append(others) if len(others) else labels.items).rename_axis("item")
