"""Gold that comes with the labels: in a field, in rows given in gold mode, or from named experts."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd
import polars as pl
import polars.selectors as cs

from ibcc.data.ids import as_series, encode, plain_index
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify
from ibcc.readers.options import NoExperts, Options, flag, texts
from ibcc.readers.questions import (
    MAJOR,
    Answers,
)


def take_gold_rows(answers: Answers, options: Options) -> pl.DataFrame | None:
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


def with_gold(labels: Labels, known: pl.DataFrame | None, votes: pl.DataFrame | None) -> Labels:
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


def with_whole_gold(labels: Labels, known: pl.DataFrame | None, votes: pl.DataFrame | None) -> Labels:
    """As `with_gold`, for answers that are not classes."""
    found = [gold for gold in (_settled(known, labels), _settled(votes, labels)) if gold is not None]
    return replace(labels, gold=pd.concat(found).groupby(level=0).first()) if found else labels


def ticked_by_most(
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
