"""From a question's rows to `Labels`: the steps that are the same for every format."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
import polars as pl
import polars.selectors as cs

from ibcc.data.ids import as_series, encode, match, plain_index
from ibcc.data.labels import MAX_ANSWERS, MOST_SPELLINGS, Labels
from ibcc.data.question import Question
from ibcc.data.sightings import NO_ANIMAL, sightings_in, sightings_label
from ibcc.data.spelling import fold, note_blank_looking, respell
from ibcc.data.ticks import TICK, options_in, options_of, ticked, yes_or_no
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import are_measurements, is_unshared, varies_within
from ibcc.readers.dates import bound
from ibcc.readers.frames import with_repeats_rule
from ibcc.readers.offered import Offers
from ibcc.readers.options import BY_FILE, NoExperts, Options, flag, texts
from ibcc.readers.questions import (
    KIND_OF_QUESTION,
    MAJOR,
    WITH_OPTIONS,
    Answers,
    LazyQuestion,
    looks_typed,
    stable_keys,
)
from ibcc.readers.table import text_of

MAP_UNUSED = "--map names"
"""How the notice begins that no answer was renamed."""
DUPLICATE = "same row read twice"


def join(parts: Sequence[Answers], names: Sequence[str], options: Options) -> Answers:
    """The same question's rows from several files, which have these `names`. A row that two share counts once."""
    if options.worker != BY_FILE and len(parts) == 1:
        return parts[0]
    frames = [part.rows for part in parts]
    details = _joined_details(parts)
    if options.worker == BY_FILE or (options.repeats is None and _workers_clash(frames)):
        if options.worker != BY_FILE:
            notify("The files use the same ids for different workers, so each file's workers bear its name.")
        frames = [_with_workers_of(name, rows, options) for name, rows in zip(names, frames, strict=True)]
        details = {"columns": {**details.get("columns", {}), "worker": "the files"}}
    answers = Answers(
        _stack(frames),
        sum((part.left_out for part in parts), Counter()),
        is_verbatim=all(part.is_verbatim for part in parts),
        id_types={role: kind for part in parts for role, kind in part.id_types.items()},
        finer_items=parts[0].finer_items,
        details=details,
    )
    for name in ("gold", "item_fields"):
        if found := [frame for part in parts if (frame := getattr(part, name)) is not None]:
            setattr(answers, name, _stack(found))
    if "row_key" in answers.rows.columns and answers.rows["row_key"].has_nulls():
        answers.rows = answers.rows.drop("row_key")
    if "row_key" in answers.rows.columns:
        answers.leave_out(DUPLICATE, ~pl.struct("row_key", "item", "worker", "label").is_first_distinct())
    if len(parts) > 1 and answers.rows["item"].is_unique().all():
        notify(
            f"The files share no item. If their ids differ, join them by another column with {flag('item')}."
        )
    return answers


def _joined_details(parts: Sequence[Answers]) -> dict[str, Any]:
    details = {name: value for part in reversed(parts) for name, value in part.details.items()}
    for name in details.keys() & {"worker_groups", "worker_names"}:
        by_worker = pd.concat([part.details[name] for part in parts if part.details.get(name) is not None])
        details[name] = by_worker[~by_worker.index.duplicated()]
    return details


def _workers_clash(frames: Sequence[pl.DataFrame]) -> bool:
    """Whether one id is different people in different files, as when each ran a tool on their own machine."""
    has_keys = all({"row_key", "time"} <= set(rows.columns) for rows in frames)
    if has_keys:
        known = _stack([rows.select("row_key", "worker", "time") for rows in frames]).unique()
        if 2 * known.select("row_key", "worker").is_duplicated().sum() > len(known):
            return True
    if any(rows["worker"].n_unique() > 1 for rows in frames):
        return False
    given = _stack([rows.select("item", "worker", "label").unique(["item", "worker"]) for rows in frames])
    return given.n_unique() > given.n_unique(["item", "worker"])


def _with_workers_of(name: str, rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    is_one = options.worker == BY_FILE or rows["worker"].n_unique() == 1
    rows = rows.with_columns(worker=pl.lit(name) if is_one else name + " " + pl.col("worker").cast(pl.String))
    return (
        rows.with_columns(row_key=stable_keys(rows["row_key"], rows["worker"]))
        if "row_key" in rows.columns
        else rows
    )


def _stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if len({frame["time"].dtype.is_numeric() for frame in frames if "time" in frame.columns}) > 1:
        raise InputError("Some files give times as dates and others as numbers. Read them separately.")
    return pl.concat(frames, how="diagonal_relaxed")


def assemble(question: LazyQuestion, answers: Answers, options: Options) -> list[Labels]:
    """The question's `Labels`: one, or one for each option of a multiple-answer question."""
    labels, answers, votes = _coded(question, answers, options)
    if question.kind in WITH_OPTIONS and not options.one_choice:
        offers = None if labels.version is None else Offers(labels)
        return _split_options(labels, answers.gold, votes, offers, options)
    return [_with_gold(labels, answers.gold, votes)]


def assemble_whole(question: LazyQuestion, options: Options) -> Question:
    """The question with a row for each time that it was answered, whatever its kind."""
    if question.kind not in KIND_OF_QUESTION:
        raise InputError("Its answers are of no kind that can be read.")
    kind, chosen = KIND_OF_QUESTION[question.kind], texts(options.option)
    if options.one_choice and question.kind in WITH_OPTIONS:
        kind, question = "choice", replace(question, load_whole=None)
    elif options.free_text and kind == "choice":
        kind = "text"
    answers = (question.load_whole or question.load)()
    if kind == "choice" and question.workflow is None and not (options.one_choice or options.map):
        kind = _as_typed(answers) or kind
    if question.load_whole:
        options = replace(options, map=None, missing=None)
    options = replace(options, free_text=kind in ("text", "number", "marks"))
    labels, answers, votes = _coded(question, answers, options, as_given=question.load_whole is not None)
    if kind == "choice":
        labels = _with_gold(labels, answers.gold, votes)
        if looks_typed(len(labels.answers), len(labels)):
            notify(
                f"{len(labels.answers):,} different answers in {len(labels):,} labels were taken as classes. "
                f"If they were typed, pass {flag('free_text')}."
            )
    else:
        known = answers.gold
        if kind in ("ticks", "survey") and not question.load_whole:
            offered, known = _offered(labels, known, votes)
            chosen, votes = (
                chosen and _wanted_options(offered, options),
                _ticked_by_most(votes, options_in, ticked),
            )
        elif kind == "survey":
            votes = _ticked_by_most(votes, sightings_in, sightings_label)
        elif votes is not None:
            votes = votes.unique("item", keep="first", maintain_order=True)
        gold = [one for one in (_settled(known, labels), _settled(votes, labels)) if one is not None]
        if gold:
            labels = replace(labels, gold=pd.concat(gold).groupby(level=0).first())
    form = {**question.form, "chosen": chosen} if chosen and kind != "choice" else question.form
    return Question(
        labels, kind, question.prompt, question.workflow, question.asked_after, form, question.retired
    )


def _as_typed(answers: Answers) -> Literal["number", "text"] | None:
    """The kind of a table's answers, if they were clearly typed. Its header cannot say, as an export's task does."""
    labels, items = answers.rows["label"], answers.rows["item"]
    if labels.n_unique() < 20:
        return None
    labels = text_of(labels)
    is_words = 2 * labels.cast(pl.Float64, strict=False).count() < labels.count()
    if not (
        is_unshared(labels, items) and varies_within(labels, items)
        if is_words
        else are_measurements(labels, items)
    ):
        return None
    answers.rows = answers.rows.with_columns(labels)
    answers.id_types.pop("answers", None)
    notify(
        f"The labels were read as {'typed text' if is_words else 'measurements'}. "
        f"If they are classes, pass --one-choice (one_choice=True in Python)."
    )
    return "text" if is_words else "number"


def _coded(
    question: LazyQuestion, answers: Answers, options: Options, as_given: bool = False
) -> tuple[Labels, Answers, pl.DataFrame | None]:
    """The crowd's labels without gold, the cleaned rows that they came from, and the experts' answers."""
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
    votes = _take_gold_rows(answers, options)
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
    if labels.workers.inferred_type == "string" and (lower := labels.workers.str.lower()).has_duplicates:
        alike = labels.workers[lower.duplicated(keep=False)]
        notify(f"The workers {listing(alike)} differ only in case, and count as different people.")
    widened: dict[str, Any] = {
        name: index.astype(kind)
        for name, kind in answers.id_types.items()
        if (index := getattr(labels, name)).dtype.kind in "iu"
    }
    return replace(labels, item_fields=_fields(answers.item_fields, labels), **widened), answers, votes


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
    if labels.dtype != pl.String and not (options.map or options.missing):
        return
    if labels.dtype != pl.String:
        answers.rows = answers.rows.with_columns(_renamed_in_kind(labels, options))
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


def _renamed_in_kind(labels: pl.Series, options: Options) -> pl.Series:
    """Apply `map` and `missing` to labels that are not text, keeping their type if the new names have it."""
    old = labels.drop_nulls().unique()
    renames = {**dict.fromkeys(texts(options.missing)), **(options.map or {})}
    entries = match(old, plain_index(texts(renames)), ignore_case=True)
    names = list(renames.values())
    new = [value if entry < 0 else names[entry] for value, entry in zip(old, entries, strict=True)]
    return labels.replace_strict(old, pl.Series(new, strict=False), default=None)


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


def _take_gold_rows(answers: Answers, options: Options) -> pl.DataFrame | None:
    """Remove the rows given in gold mode or by named experts, and return each expert's answer."""
    rows = answers.rows
    marks = [pl.col("is_gold")] if options.gold_rows and "is_gold" in rows.columns else []
    if experts := texts(options.experts):
        names = [rows[name].cast(pl.String) for name in ("worker", "account") if name in rows.columns]
        if absent := [expert for expert in experts if not any((name == expert).any() for name in names)]:
            message = f"No answer comes from {listing(absent)}, named by {flag('experts')}."
            if len(absent) == len(experts):
                raise NoExperts(message)
            notify(message)
        marks += [pl.lit(name.is_in(experts)) for name in names]
    if not marks:
        return None
    is_gold = pl.any_horizontal(marks) & pl.col("label").is_not_null()
    gold = rows.filter(is_gold)
    if len(gold) == len(rows) > 0:
        raise InputError(
            "Every row is gold, so no crowd is left. Pass --no-gold-rows, or name fewer experts."
        )
    answers.leave_out("used as gold", is_gold)
    if "time" in gold.columns:
        gold = gold.sort("time", maintain_order=True, nulls_last=True)
    if options.repeats != "all":
        gold = gold.unique(["item", "worker"], keep=options.repeats or "first", maintain_order=True)
    return gold.select("item", "label", cs.by_name(MAJOR, require_all=False)).cast(
        {cs.categorical(): pl.String}
    )


def _settled(votes: pl.DataFrame | None, labels: Labels) -> pd.Series | None:
    """By item, the answer that most experts gave. A tie gives none."""
    if votes is None or not len(votes := votes.drop_nulls()):
        return None
    counts = votes.group_by("item", "label").len().filter(pl.col("len") == pl.col("len").max().over("item"))
    tied = counts["item"].is_duplicated()
    if tied.any():
        disputed = counts["item"].filter(tied).unique().sort()
        notify(f"The gold is evenly split on {listing(disputed)}, which therefore count as unknown.")
    counts = counts.filter(~tied).sort("item")
    items, truths = (plain_index(as_series(counts[name])) for name in ("item", "label"))
    if not items.isin(labels.items).any():
        if len(items):
            notify(f"The crowd labelled none of the {len(items):,} items with gold, so the gold is not used.")
        return None
    return pd.Series(truths, items.rename("item"), name="truth")


def _with_gold(labels: Labels, known: pl.DataFrame | None, votes: pl.DataFrame | None) -> Labels:
    """Attach the gold. A field outranks the experts."""
    from_field, from_experts = _settled(known, labels), _settled(votes, labels)
    if from_field is not None and from_experts is not None:
        from_experts = from_experts.drop(from_field.index, errors="ignore")
        if not from_field.isin(labels.answers).any():
            notify("The gold field names classes that are not answers, so the experts' rows are not used.")
            from_experts = None
    relevant = [] if from_experts is None else from_experts[from_experts.index.isin(labels.items)].unique()
    if not pd.Index(relevant).isin(labels.answers).all():
        # An expert chose from the same list as the crowd, so this is an answer that the crowd never used.
        codes, answers = encode(labels.answers.append(pd.Index(relevant)))
        labels = replace(labels, answer=codes[labels.answer], answers=answers)
    found = [gold for gold in (from_field, from_experts) if gold is not None]
    return replace(labels, gold=pd.concat(found)) if found else labels


def _ticked_by_most(
    votes: pl.DataFrame | None, unpack: Callable[[str], Iterable[str]], pack: Callable[[list[str]], str]
) -> pl.DataFrame | None:
    """By item, the options that most experts ticked. A tie on any option gives no row."""
    if votes is None:
        return None
    agreed = []
    for item, sets in votes.group_by("item").agg("label").iter_rows():
        counts = Counter(option for label in sets for option in unpack(label))
        if len(set(sets)) == 1:
            agreed.append((item, sets[0]))
        elif len(sets) / 2 not in counts.values():
            agreed.append((item, pack([option for option, n in counts.items() if 2 * n > len(sets)])))
    return pl.DataFrame(agreed, votes.select("item", "label").schema, orient="row")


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
    labels: Labels,
    known: pl.DataFrame | None,
    votes: pl.DataFrame | None,
    offers: Offers | None,
    options: Options,
) -> list[Labels]:
    """One yes/no question for each option. Those with the most rows come first, and stand for the task."""
    offered, known = _offered(labels, known, votes)

    def on_option(frame: pl.DataFrame | None, option: str) -> pl.DataFrame | None:
        has = (TICK + pl.col("label")).str.contains(TICK + option + TICK, literal=True)
        answer = pl.when(has).then(pl.lit("yes")).when(~has).then(pl.lit("no"))
        return None if frame is None or not len(frame) else frame.with_columns(label=answer)

    split = []
    for option in _wanted_options(offered, options):
        one, own_votes = yes_or_no(labels, option), on_option(votes, option)
        if offers is not None:
            one, own_votes = offers.restrict(one, own_votes)
        split.append(_with_gold(replace(one, version=None), on_option(known, option), own_votes))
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
    """Each item's first value of each field."""
    if fields is None:
        return None
    frame = fields.to_pandas()
    by_item = frame.iloc[:, 1:].groupby(frame.iloc[:, 0], observed=True).first()
    return by_item.reindex(labels.items).rename_axis("item")
