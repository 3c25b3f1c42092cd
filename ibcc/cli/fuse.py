"""`ibcc fuse`: one score and rank for each item, from several systems' scores."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from ibcc.cli.console import say, show_table
from ibcc.cli.options import Several, typed
from ibcc.kinds.settings import split_list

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
    from ibcc.fusion.table import fuse_file

    choices = typed(normalise=normalise, positive=positive, seed=seed, max_exhaustive=max_exhaustive)
    columns = typed(systems=split_list(systems), item=item)
    sentence, search = fuse_file(scores, out, method, _weights(weights), gold=gold, **columns, **choices)
    if search:
        say(f"{search.summary}\n")
        show_table(search.table[_SHOWN], most=10)
        say()
    say(sentence)


def _weights(text: str | None) -> Any:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        return text
