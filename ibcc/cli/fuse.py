"""`ibcc fuse`: one score and rank for each item, from several systems' scores."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from ibcc.cli.console import say, show_table
from ibcc.cli.options import Several, split_list
from ibcc.errors import InputError, notify

_SHOWN = ["systems", "method", "weights", "performance", "best_member", "gain", "beyond_noise"]


def fuse(
    scores: Path,
    /,
    *,
    out: Path,
    method: str = "score",
    weights: str | None = None,
    normalise: Annotated[Literal["min-max", "none"], Parameter(alias="--normalize")] = "min-max",
    gold: Path | None = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    systems: Several = None,
    item: str | None = None,
    max_exhaustive: int | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
) -> None:
    """Fuse several systems' scores into one score and rank for each item.

    Parameters
    ----------
    scores
        A table with an item column and a column for each system. Higher is better; blanks are allowed.
    out
        The file for item,score,rank. Rank 1 is best, and tied items take their average rank.
    method
        score, rank, sum, mean, product, geometric-mean, min, max, median, borda, micro-majority,
        macro-majority, cosine or dempster-shafer. With --gold also weighted-vote, naive-bayes,
        decision-templates, bks, stacking, or best, which is the search's choice.
    weights
        equal, diversity, inverse-diversity, performance (needs --gold), or a number for each system: 2,1,1.
    normalise
        How each system's scores are scaled first.
    gold
        Known classes. Searches the subsets of systems, and writes what it found beside --out.
    positive
        The gold class that high scores stand for.
    systems
        The columns to fuse. By default, all.
    item
        The item column.
    max_exhaustive
        The most systems for which every subset is tried; by default up to 10. Past it the search is greedy.
    seed
        Seed of the split of the gold.
    """
    from ibcc import fusion
    from ibcc.data.gold import as_gold
    from ibcc.data.tables import table_suffix, write_table
    from ibcc.files import refuse_inputs, staging
    from ibcc.fusion.cfa.search import TooLittleToSearch
    from ibcc.readers.frames import load_gold

    table_suffix(out)
    inputs, search_file = [scores, *filter(None, [gold])], out.with_stem(f"{out.stem}_search")
    refuse_inputs([out, search_file] if gold else [out], inputs)
    if method == "best" and gold is None:
        raise InputError("--method best is the choice of the search, which needs --gold.")
    table = fusion.as_profiles(fusion.read_scores(scores, split_list(systems), item))
    known = None if gold is None else as_gold(load_gold(gold))
    shared: dict[str, Any] = {"gold": known, "positive": positive, "normalise": normalise, "seed": seed}
    # A named method goes first, so that a mistake in it is found before a long search.
    fused = None if method == "best" else fusion.fuse(table, method, _weights(weights), **shared)
    search = None
    if known is not None:
        try:
            search = fusion.search_subsets(table, max_exhaustive=max_exhaustive, **shared)
        except TooLittleToSearch as error:
            if fused is None:
                raise
            notify(f"There was no search. {error}")
    if fused is None:
        fused = fusion.fuse(table, search or method, _weights(weights), **shared)
    with staging(out.parent, inputs) as folder:
        write_table(fused, folder / out.name)
        if search:
            write_table(search.table, folder / search_file.name)
    if search:
        say(f"{search.summary}\n")
        show_table(search.table[_SHOWN], most=10)
        say(f"\nWrote every combination to {search_file}.")
    used = search.best["method"] if search and method == "best" else method
    members = search.best["systems"] if search and method == "best" else f"{len(table.classifiers):,} systems"
    caution = " Its score is the mean rank, so lower is better." if used == "rank" else ""
    say(f"Wrote {len(fused):,} items to {out}, fused from {members} by {used}.{caution}")


def _weights(text: str | None) -> Any:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        return text
