"""`ibcc next`, and the options that `ibcc replay` shares with it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import ibcc
from ibcc.cli.console import list_files, tell
from ibcc.cli.options import Positive, typed
from ibcc.errors import InputError, listing
from ibcc.project.folder import Folder


@Parameter(name="*", group=Group("Retirement", sort_key=1))
@dataclass(kw_only=True)
class RetirementOptions:
    """When to stop asking about an item."""

    error_rate: float | None = None
    "An item is settled once the chance that its label is wrong is at most this. By default 0.05."
    costs: Annotated[list[str] | None, Parameter(alias="--cost", allow_leading_hyphen=True)] = None
    "Instead, the cost of an error in labels: one number, or CLASS=COST of missing it, repeated for each class."
    min_labels: Positive = None
    "No item is settled on fewer labels. By default 2."
    max_labels: Positive = None
    "An item that is not settled after this many needs an expert. By default it follows the workers' skill."

    def keywords(self) -> dict[str, Any]:
        """Those that were given, as `plan_next` and `replay` take them."""
        return typed(**vars(self) | {"costs": _costs(self.costs) if self.costs else None})


def _costs(words: list[str]) -> float | dict[str, float]:
    pairs = [word.rpartition("=") for word in words]
    try:
        costs = {name: float(cost) for name, _, cost in pairs}
    except ValueError:
        costs = {}
    if len(costs) != len(words) or ("" in costs and len(costs) > 1):
        raise InputError(
            f"--costs takes one number, or CLASS=COST once for each class, but got {listing(words)}."
        )
    return costs.get("", costs)


def next(
    model: Path,
    /,
    *,
    out: Path | None = None,
    send: bool = False,
    rule: RetirementOptions | None = None,
    cap: Positive = None,
    per_item: Positive = None,
    workers: Path | None = None,
    new_items: Path | None = None,
    gold_for: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    gold_count: int = 10,
    format: Literal["csv", "parquet"] | None = None,
) -> None:
    """Say which items to retire, which need an expert, and whom to ask about the rest.

    Parameters
    ----------
    model
        A model.ibcc, or the folder that `ibcc fit` or `ibcc update` wrote.
    out
        The folder for the results. By default, that of the model.
    send
        Retire and reopen the subjects on Zooniverse, as PANOPTES_USERNAME with PANOPTES_PASSWORD.
    cap
        The most items for one worker. By default 20.
    per_item
        The most workers for one item. By default 1.
    workers
        A table whose `worker` column lists who can be asked. By default, all but the logged-out.
    new_items
        A table whose `item` column lists items that have no labels yet.
    gold_for
        A worker for whom to choose gold items, to test and to train. May be repeated.
    gold_count
        How many gold items to choose for each purpose.
    format
        The format of the tables. Parquet keeps exact values.
    """
    project = ibcc.Project.load(model, **typed(format=format))
    routing = typed(cap=cap, per_item=per_item, workers=workers, new_items=new_items, gold_for=gold_for)
    plan = project.next(**(rule or RetirementOptions()).keywords(), **routing, gold_count=gold_count)
    if send:
        plan.require_sendable()
    out = out or Folder.of(model).path
    written = project.write(out, "next", plan.files(), [workers, new_items])
    tell(plan.summary())
    list_files(out, written)
    if send:
        tell(plan.send())
