"""The next step of a live project: what to retire, and whom to ask about the rest."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.retirement import RetirementRule, probable_view, status_table, warn_if_uncalibrated
from ibcc.crowd.routing import DEFAULT_CAP, Roster, unseen
from ibcc.errors import InputError, require
from ibcc.text import count, percent

_LOGIN = ("PANOPTES_USERNAME", "PANOPTES_PASSWORD")
# What a plan for one model does not know.
_UNKNOWN = dict.fromkeys(["task", "workflow_id", "subject_id"])
_UNKNOWN |= dict.fromkeys(["is_empty", "is_retired", "is_withdrawn", "is_partial"], False)
_JUDGED = ["reason", "status", "label", "error", "n_labels"]


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """`items` is the table of `item_status`, and `assignments` that of `assign` for the open and new items.

    In a project's plan, `items` also has `task` (the one that keeps the item from being settled), `is_empty`,
    `is_retired`, `is_withdrawn` (retired as flagged or as showing a person), `is_partial` (retired on more
    classifications than the export holds), `workflow_id` and `subject_id`.
    """

    items: pd.DataFrame
    assignments: pd.DataFrame
    gold_tasks: pd.DataFrame | None = None
    is_simulated: bool = False

    @property
    def retire(self) -> pd.DataFrame:
        """The items on which to act: `action` is "retire", "reopen" or "expert", with Zooniverse's `reason`.

        Gold items are left out, as a project keeps showing them to test its workers.
        """
        missing = {name: value for name, value in _UNKNOWN.items() if name not in self.items}
        items = self.items.assign(**missing)
        status, is_retired = items["status"], items["is_retired"]
        cases = {
            "retire": (status == "settled") & ~is_retired,
            "reopen": (status == "open") & is_retired & ~items["is_withdrawn"] & ~items["is_partial"],
            "expert": status == "expert",
        }
        action = np.select(list(cases.values()), list(cases), "")
        reason = np.select([~cases["retire"], items["is_empty"]], ["other", "nothing_here"], "consensus")
        table = items.assign(reason=reason, action=action, why=items["reason"])
        return table.loc[
            action != "", [*_JUDGED, "workflow_id", "subject_id", "action", "task", "is_retired", "why"]
        ]

    def files(self) -> dict[str, pd.DataFrame]:
        """The tables that `ibcc next` writes, by name."""
        tables = {"retire": self.retire, "assignments": self.assignments, "gold_tasks": self.gold_tasks}
        return {name: table for name, table in tables.items() if table is not None} | {"status": self.items}

    def summary(self) -> str:
        """The plan in a few sentences."""
        items = self.items
        counts = items["status"].value_counts()
        errors = items["error"][items["status"] == "settled"].dropna()
        expected = (
            f" The model expects {percent(errors.mean())} of the settled to be wrong." if len(errors) else ""
        )
        lines = [
            f"Items: {counts['settled']:,} settled, {counts['expert']:,} for an expert, "
            f"{counts['open']:,} open, {counts['gold']:,} gold.{expected}"
        ]
        if "task" in items and len(blocking := items["task"][items["status"] == "open"].value_counts()):
            tasks = ", ".join(f"{task} ({size:,})" for task, size in blocking.items())
            lines.append(f"Open because of: {tasks}.")
        if "is_retired" in items and items["is_retired"].any():
            lines += self._already_retired()
        asked = self.assignments
        lines.append(
            f"Labels to ask for: {len(asked):,} (items: {asked['item'].nunique():,}; "
            f"workers: {asked['worker'].nunique():,})."
        )
        return "\n".join(lines)

    def _already_retired(self) -> list[str]:
        items, actions = self.items, self.retire["action"]
        lines = [
            f"Zooniverse has already retired {items['is_retired'].sum():,}. That leaves "
            f"{(actions == 'retire').sum():,} to retire, and {(actions == 'reopen').sum():,} that are not "
            "settled to reopen."
        ]
        if n_partial := (items["is_partial"] & (items["status"] == "open")).sum():
            lines.append(
                f"The export lacks some of the classifications of {count(n_partial, 'retired subject')} that "
                "would be open. None of those is reopened: give a full export to judge them."
            )
        return lines

    def __repr__(self) -> str:
        return f"<Plan: {self.summary()}>"

    def require_sendable(self) -> None:
        """Raise unless `send` has all that it needs."""
        if "subject_id" not in self.items or self.items[["workflow_id", "subject_id"]].isna().any(axis=None):
            raise InputError(
                "Nothing was sent, because the items are not the subject ids of a Zooniverse workflow. "
                "Fit a classification export, without --item."
            )
        if self.is_simulated:
            raise InputError("Nothing was sent, because these labels are simulated.")
        require("panoptes_client", "zooniverse")
        if not all(map(os.environ.get, _LOGIN)):
            raise InputError(f"Nothing was sent. Put your Zooniverse login in {' and '.join(_LOGIN)}.")

    def send(self) -> str:
        """Retire and reopen the subjects of `retire` on Zooniverse, and return what was done in a sentence.

        Those for an expert are retired too. The login of an owner or collaborator is taken from
        PANOPTES_USERNAME and PANOPTES_PASSWORD. Sending a plan twice does no harm.
        """
        self.require_sendable()
        panoptes = require("panoptes_client", "zooniverse")
        rows = self.retire
        rows = rows[~rows["is_retired"] | (rows["action"] == "reopen")]
        try:
            with panoptes.Panoptes():
                for workflow_id, own in rows.groupby("workflow_id"):
                    workflow = panoptes.Workflow.find(int(workflow_id))
                    for (action, reason), ids in own.groupby(["action", "reason"])["subject_id"]:
                        if action == "reopen":
                            workflow.unretire_subjects(ids.tolist())
                        else:
                            workflow.retire_subjects(ids.tolist(), reason=reason)
        except (panoptes.panoptes.PanoptesAPIException, OSError, KeyError) as error:
            raise InputError(
                f"Zooniverse did not take the whole plan ({error}). It is safe to send it again."
            ) from None
        n_reopened = int((rows["action"] == "reopen").sum())
        return f"Asked Zooniverse to retire {count(len(rows) - n_reopened, 'subject')} and to reopen {n_reopened:,}."


def plan_next(
    model: Any,
    *,
    error_rate: float | None = None,
    costs: Any = None,
    min_labels: int = RetirementRule.min_labels,
    max_labels: int | None = None,
    cap: int = DEFAULT_CAP,
    per_item: int = 1,
    workers: Any = None,
    new_items: Any = None,
) -> Plan:
    """Decide what to retire and whom to ask, from a fitted model or the path of a saved one.

    The first four settings are those of `RetirementRule`, and the next three those of `assign`.
    `new_items` are ids that have no labels yet; any that the model knows are ignored.
    `Project.next` does the same for a whole project, with its cut and what the platform has retired.
    """
    rule = RetirementRule(error_rate, costs, min_labels, max_labels)
    if isinstance(model, str | os.PathLike):
        from ibcc import load

        model = load(model)
    view = probable_view(model)
    warn_if_uncalibrated(model)
    roster = Roster(view.labels, workers, cap, per_item)
    items = status_table(view, rule, roster.exhausted())
    waiting = view.labels.items[(items["status"] == "open").to_numpy()]
    return Plan(items, roster.route(waiting.append(unseen(new_items, view.labels.items)), view))
