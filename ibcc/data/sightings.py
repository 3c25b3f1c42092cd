"""A survey's answer as one text: the JSON of each species that was named, with its follow-ups' answers."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

Sightings = dict[str, dict[str, str | list[str]]]

NO_ANIMAL = "(nothing)"
"""How a result or a gold table says that a subject is empty."""

_decode = msgspec.json.Decoder(Sightings).decode
# Whole names only: a test for words would take "Blanford's fox" or "None of these" for an empty picture.
_WHAT = r"(NOTHING|NO(ANIMALS?|BIRDS?|FISH|WILDLIFE|SPECIES))"
_EMPTY = (
    rf"(THERE(IS|ARE)|ISEE)?{_WHAT}(IS|ARE)?(HERE|THERE|PRESENT|VISIBLE|SEEN|TOSEE|(IN|ON)TH(E|IS)[A-Z]+)?"
    r"|(EMPTY|BLANK)(IMAGE|PHOTO|PICTURE|FRAME)?|NONE|FALSETRIGGER"
)
_MEANS_EMPTY = re.compile(f"({_EMPTY})+")
_MEANS_EMPTY_IN_OLD_ID = re.compile(r"NTHNG(HR|THR|PRSNT)?|NNMLS?(HR|PRSNT|VSBL)?|MPT|BLNK")


def sightings_label(sightings: Mapping[str, Mapping[str, Any]] | Iterable[str]) -> str:
    """The label for these species and their follow-ups, or for species alone. Equal sightings give equal text."""
    whole = sightings if isinstance(sightings, Mapping) else {species: {} for species in sightings}
    return msgspec.json.encode(whole, order="sorted").decode()


def sightings_in(label: str) -> Sightings:
    """Undo `sightings_label`."""
    return _decode(label)


def joined_sightings(named: Iterable[tuple[str, dict[str, str | list[str]]]]) -> Sightings:
    """One classification's sightings, in which a species may come twice, as for two groups of it.

    Their ticks are joined. A question that they answer differently has no answer, as bins cannot be added.
    """
    groups: dict[str, list[dict[str, str | list[str]]]] = {}
    for species, answers in named:
        groups.setdefault(species, []).append(answers)
    return {species: own[0] if len(own) == 1 else _joined(own) for species, own in groups.items()}


def _joined(groups: list[dict[str, str | list[str]]]) -> dict[str, str | list[str]]:
    joined: dict[str, str | list[str]] = {}
    for key in {key for answers in groups for key in answers}:
        given = [answers[key] for answers in groups if key in answers]
        if all(isinstance(one, list) for one in given):
            joined[key] = sorted(set().union(*given))
        elif given.count(given[0]) == len(given):
            joined[key] = given[0]
    return joined


def means_empty(choice: str) -> bool:
    """Whether a choice's id or wording says that there is no animal. The ids of older projects have no vowels."""
    letters = re.sub(r"\W|_", "", choice.upper())
    return bool(_MEANS_EMPTY.fullmatch(letters) or _MEANS_EMPTY_IN_OLD_ID.fullmatch(letters))


def without_vowels(choice: str) -> str:
    """An id as the older editor made it."""
    return re.sub("[AEIOUY]", "", choice)


def set_name(species: Iterable[str]) -> str:
    """Species as a result names them."""
    return "; ".join(sorted(species)) or NO_ANIMAL
