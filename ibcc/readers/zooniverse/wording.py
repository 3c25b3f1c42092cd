"""Answers' and questions' wording: its plain text, and how it changes from one version to the next."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher

from ibcc.data.sightings import without_vowels
from ibcc.data.spelling import fold
from ibcc.errors import listing, notify
from ibcc.readers.options import flag
from ibcc.readers.zooniverse.versions import Version, span

_ADDRESS = r"\((?:[^()]|\([^()]*\))*\)"
_IMAGE = re.compile(rf"!\[([^\[\]]*)\]{_ADDRESS}")
_LINK = re.compile(rf"\[([^\[\]]*)\]{_ADDRESS}")
_TAG = re.compile(r"</?(?:a|b|br|center|div|em|font|h\d|i|img|p|small|span|strong|sub|sup|u)\b[^<>]*>")
_EMPHASIS = re.compile(r"(?<!\w)(\*{1,3}|_{1,3}|`|~~)(?=[^\s*_])(.+?)(?<=[^\s*_])\1(?!\w)|\*\*(\w+)\*\*")
_HEADING = re.compile(r"^#{1,6} +")
_LONGEST_MARKDOWN = 2000
_MOST_COMPARED = 200
# An answer's absence from some versions counts as evidence once this many uses were to be expected there.
_EXPECTED_USES = 8


def plain_text(markdown: str) -> str:
    """The text without images, links, emphasis and line breaks. An image alone leaves its description."""
    tidy = " ".join(markdown.split())
    if len(tidy) > _LONGEST_MARKDOWN:
        return tidy
    for picture in (" ", r"\1"):
        text = _TAG.sub(" ", _LINK.sub(r"\1", _IMAGE.sub(picture, tidy)))
        for _ in range(2):
            text = _EMPHASIS.sub(lambda found: found[2] or found[3], text)
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), _HEADING.sub("", text.strip()))
        if text := " ".join(text.split()):
            return text
    return tidy


def without_markdown(answers: Iterable[str]) -> dict[str, str]:
    """Each answer's plain text. Answers that only their Markdown tells apart keep it."""
    tidy = {answer: " ".join(answer.split()) for answer in answers}
    plain = {text: plain_text(text) for text in tidy.values()}
    sharing = defaultdict(set)
    for text, stripped in plain.items():
        sharing[fold(stripped)].add(fold(text))
    return {
        answer: plain[text] if len(sharing[fold(plain[text])]) == 1 else text for answer, text in tidy.items()
    }


def are_alike(old: str, new: str) -> bool:
    """Whether one text could be a correction of the other."""
    first, second = (fold(plain_text(text))[:200] for text in (old, new))
    has_same_digits = re.findall(r"\d+", first) == re.findall(r"\d+", second)
    return has_same_digits and SequenceMatcher(None, first, second).ratio() >= 0.75


def with_vowels_back(
    task: str, uses: Mapping[str, Counter[Version]], settled: Collection[str]
) -> dict[str, str]:
    """Each survey id's newest form. Older ids have no vowels, so GRFF becomes GIRAFFE if that followed it."""
    fuller = defaultdict(list)
    for choice in uses:
        fuller[without_vowels(choice)].append(choice)
    heirs = {
        old: new[0]
        for old in sorted(uses.keys() & fuller.keys() - set(settled))
        if len(new := [one for one in fuller[old] if one != old]) == 1 and max(uses[old]) < min(uses[new[0]])
    }
    if heirs:
        pairs = listing([f"{old} -> {new}" for old, new in heirs.items()])
        notify(
            f"Task {task}: choices whose ids gained their vowels between versions were merged: {pairs}. "
            "To keep one apart, pass --map OLD=OLD."
        )
    return {choice: heirs.get(choice, choice) for choice in uses}


def with_case_changes_merged(
    task: str, names: dict[str, str], uses: dict[str, Counter[Version]]
) -> dict[str, str]:
    """Merge answers whose case was changed. Two that one version offers side by side are different."""
    groups = defaultdict(list)
    for answer in sorted(names, key=lambda answer: max(uses[answer])):
        groups[fold(names[answer])].append(answer)
    merged = dict(names)
    for group in groups.values():
        versions = [version for answer in group for version in uses[answer]]
        if len(group) > 1 and len(set(versions)) == len(versions):
            merged |= dict.fromkeys(group, names[group[-1]])
            notify(
                f"Task {task}: the wordings {listing(group)} differ only in case between versions, and were "
                f"merged. Pass {flag('keep_case', True)} to keep them apart."
            )
    return merged


def note_rewording(task: str, uses: Mapping[str, Counter[Version]], settled: Collection[str]) -> None:
    """Warn of answers that stop where another starts, unless the user has `settled` them with a map."""
    rows = sum(uses.values(), Counter[Version]())
    if len(rows) < 2 or len(uses) > _MOST_COMPARED:
        return

    def is_missed(answer: str, elsewhere: Counter[Version]) -> bool:
        share = uses[answer].total() / sum(rows[version] for version in uses[answer])
        return share * sum(rows[version] for version in elsewhere) >= _EXPECTED_USES

    changes = []
    for old, before in sorted(uses.items()):
        later = [
            new for new, after in sorted(uses.items()) if max(before) < min(after) and new not in settled
        ]
        alike = [new for new in later if are_alike(old, new)]
        sure = [new for new in later if is_missed(old, uses[new]) and is_missed(new, before)]
        if old not in settled and (successors := alike or sure):
            changes.append(
                f"{old!r} ({span(before)}) gives way to {successors[0]!r} ({span(uses[successors[0]])})"
            )
    if changes:
        notify(
            f"Task {task}: answers change between versions: {'; '.join(changes[:6])}. If they mean the same, "
            f"merge them with --map OLD=NEW or {flag('workflows')}; if not, choose --versions."
        )


def note_new_question(task: str, prompts: Mapping[str, set[Version]]) -> None:
    """Warn where one task key has asked different things."""
    asked = sorted(prompts, key=lambda prompt: min(prompts[prompt]))[:_MOST_COMPARED]
    if any(not are_alike(asked[0], prompt) for prompt in asked[1:]):
        shown = "; ".join(f"{plain_text(prompt)[:60]!r} ({span(prompts[prompt])})" for prompt in asked[:5])
        notify(
            f"Task {task}: the question changes between versions: {shown}. "
            f"If these are different questions, choose one with {flag('versions')}."
        )
