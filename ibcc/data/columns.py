"""Finding the column that plays each role, by its header."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from ibcc.errors import InputError, listing

Header = TypeVar("Header", bound=Hashable)

# Each role's tiers of headers. A header of an earlier tier wins; two of one tier are ambiguous.
_SYNONYMS = {
    "item": [
        "item",
        "itemid taskid subject subjectid subjectids object objectid questionid datapoint datapoints "
        "image imageid example exampleid sample sampleid instance instanceid document documentid docid unitid",
        "task question",
        "file filename imagename photo clip record recordid",
        "id",
    ],
    "worker": [
        "worker",
        "workerid annotator annotatorid user userid volunteer volunteerid rater raterid labeler labelerid "
        "labeller labellerid coder coderid judge judgeid observer observerid performer performerid "
        "contributor contributorid participant participantid reviewer reviewerid completedby",
        "username workername annotatorname volunteername ratername classifier agent agents",
    ],
    "label": [
        "label",
        "answer response annotation classification vote choice rating judgment judgement",
        "class category score scores value output result text transcription",
    ],
    "time": ["time", "timestamp createdat datetime submittime submittedat", "date"],
    "tainted": ["tainted"],
    "group": ["group workergroup annotatorgroup ratergroup"],
    "truth": [
        "truth gold goldlabel truelabel trueclass groundtruth goldstandard expert expertlabel",
        "label",
        "class answer category target value",
    ],
}
_SOMEONES_ID = re.compile(r".+(worker|annotator|rater)ids?")
_OPTIONAL = {"time"}


def plain_header(name: Hashable) -> str:
    """A header without case, spaces or punctuation: "Subject ID" is "subjectid"."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def candidates(names: Iterable[Header], role: str) -> list[Header]:
    """The headers among `names` that fit `role` best."""
    plain = [(name, plain_header(name)) for name in names]
    tiers = ([name for name, header in plain if header in tier] for tier in map(str.split, _SYNONYMS[role]))
    prefixed = [name for name, header in plain if role == "worker" and _SOMEONES_ID.fullmatch(header)]
    return next(filter(None, tiers), prefixed)


def is_weak(name: Hashable, role: str) -> bool:
    """Whether a header that fits `role`, such as "id" or "text", as often means something else."""
    return plain_header(name) in _SYNONYMS[role][-1].split()


def find_columns(
    names: Sequence[Header], roles: Sequence[str], **chosen: Hashable | None
) -> dict[str, Header]:
    """Map each role ("item", "worker", "label", "time", "truth") to a column. "time" may be absent.

    `chosen` names a role's column outright. All faults are reported together.
    """
    found: dict[str, Header] = {}
    faults = []
    for role in sorted(roles, key=lambda role: chosen.get(role) is None):
        free = [name for name in names if name not in found.values()]
        given = chosen.get(role)
        if given is None:
            fitting = candidates(free, role)
        else:
            fitting = [name for name in free if name == given] or [
                name for name in free if plain_header(name) == plain_header(given)
            ]
        advice = "Call it 'truth'." if role == "truth" else f"Name it with --{role} ({role}= in Python)."
        if len(fitting) == 1:
            found[role] = fitting[0]
        elif fitting:
            faults.append(f"The {role} column could be any of {listing(fitting)}. {advice}")
        elif given is not None:
            faults.append(f"There is no column {given!r} to use as the {role}.")
        elif role not in _OPTIONAL:
            faults.append(f"No column looks like the {role}. {advice}")
    if faults:
        raise InputError(f"{' '.join(faults)} The columns are {listing(names, 20)}.")
    return {role: found[role] for role in roles if role in found}


def splitting_columns(names: Iterable[Header], found: Mapping[str, Header]) -> dict[str, Header]:
    """Among the columns that were not `found` a role, those that may name a "task" or an "option"."""
    spare = {plain_header(name): name for name in names if name not in found.values()}
    roles = {"question": "task", "task": "task", "option": "option"}
    return {role: spare[header] for header, role in roles.items() if header in spare}
