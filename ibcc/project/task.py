"""All that a project remembers of one task: its options, labels and gold, and the file that holds them."""

import os
import shlex
import tempfile
import zlib
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.gold import ORIGIN, as_gold, fold_gold, origin_codes, with_origins
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.question import Question
from ibcc.errors import InputError, collect_notices, listing
from ibcc.kinds.base import ByTask, Context, Gold, Key, QuestionModel, Update, model_of
from ibcc.kinds.settings import NAMING_ANSWERS, Settings
from ibcc.kinds.tree import Tree, narrowed, without_gold
from ibcc.models import storage
from ibcc.project.anonymise import NAMING, pseudonyms, renamed
from ibcc.readers.options import Options

READING = {one.name: one.default for one in fields(Options)}
FITTING = {one.name: one.default for one in fields(Settings)}
OUTPUT = ("format", "anonymise", "report")
"""The options that hold for all of a project's tasks alike."""
ATTACHED = ("workflows", "scores")
"""These name a file, which a project must still have when the file has moved or the results are elsewhere."""
COUNTED = ("choice", "ticks", "survey")
"""The kinds whose gold is classes, and has an origin."""
SAVED_AS_THEY_ARE = ("question", "takes_gold", "failure", "audits", "is_shared")
WITHHELD = "(withheld)"
"""What an anonymous project saves of an option that names people."""


class Attachment(os.PathLike[str]):
    """A file's name and contents, which readers open as they would the file."""

    def __init__(self, name: str, packed: np.ndarray) -> None:
        self.name, self.packed = name, packed

    @cached_property
    def _copy(self) -> tempfile.TemporaryDirectory[str]:
        folder = tempfile.TemporaryDirectory(prefix="ibcc-")
        Path(folder.name, Path(self.name).name).write_bytes(zlib.decompress(self.packed.tobytes()))
        return folder

    def __fspath__(self) -> str:
        return str(Path(self._copy.name, Path(self.name).name))

    def __str__(self) -> str:
        return self.name


def remembered(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options in the form in which a project keeps them. An unknown one is refused."""
    if unknown := options.keys() - READING.keys() - FITTING.keys():
        name = min(unknown)
        nearest = "".join(
            f" Did you mean {near!r}?" for near in get_close_matches(name, READING | FITTING, 1)
        )
        raise InputError(f"There is no option {name!r}.{nearest} `ibcc fit --help` lists them all.")
    kept = dict(options)
    for name, value in options.items():
        if isinstance(value, str | os.PathLike) and name in ATTACHED and not isinstance(value, Attachment):
            path = Path(value).expanduser()
            kept[name] = Attachment(path.name, np.frombuffer(zlib.compress(path.read_bytes(), 1), np.uint8))
        elif name == "images" and value is not None:
            kept[name] = str(Path(value).expanduser().absolute())
        elif isinstance(value, Iterator):
            kept[name] = list(value)
    return kept


def checked(options: dict[str, Any]) -> dict[str, Any]:
    """The options, once it is sure that no mistake in them would end a long fit."""
    Options(**among(options, READING))
    settings = settings_in(options)
    settings.estimator()
    origin_codes([settings.gold_sample])
    if settings.format not in ("csv", "parquet"):
        raise InputError(f"format is {settings.format!r}. Choose 'csv' or 'parquet'.")
    if settings.anonymise and isinstance(settings.confusion_prior, Mapping):
        raise InputError("This model has a prior for each worker, by name, so it cannot be anonymised.")
    if settings.cut is not None:
        from ibcc.evaluation.cut import parse_cut

        parse_cut(settings.cut)
    return options


def settings_in(options: Mapping[str, Any]) -> Settings:
    """The options of fitting and writing, with their defaults filled in."""
    return Settings(**among(options, FITTING))


def without(options: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    """Those of the options that have none of these names."""
    return {name: value for name, value in options.items() if name not in names}


def among(options: Mapping[Any, Any], names: Iterable[Any]) -> dict[Any, Any]:
    """Those of the options that have these names."""
    return {name: options[name] for name in names if name in options}


def as_words(options: Mapping[str, Any]) -> list[str]:
    """The options as the command line takes them."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, Mapping):
            value = [
                f"{old}={','.join(map(str, new)) if isinstance(new, list) else new}"
                for old, new in value.items()
            ]
        if isinstance(value, bool):
            words.append(f"--{'no-' * (not value)}{flag}")
        elif value is not None:
            for text in map(str, value if isinstance(value, list | tuple) else [value]):
                words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return words


@dataclass(frozen=True, eq=False)
class Task:
    """A question, with all that it takes to read its next labels and fit it again."""

    question: Question
    options: Mapping[str, Any]
    gold: tuple[Gold, ...] = ()
    takes_gold: bool = True
    """Whether gold that comes with the labels counts. A gold file given to `fit` takes its place."""
    state: Mapping[str, Any] | None = None
    """The fitted model as it was saved, while that is up to date."""
    failure: str | None = None
    update: Update | None = None
    is_migrated: bool = False
    """Whether it was saved in format 1, which kept neither the reading options nor the question's wording."""
    audits: tuple[pd.DataFrame, ...] = ()
    is_shared: bool = False
    """Whether its options were given for other tasks too."""

    @property
    def labels(self) -> Labels:
        return self.question.labels

    @property
    def has_gold(self) -> bool:
        return bool(self.gold) or self.labels.gold is not None

    @property
    def asked(self) -> Question:
        """The question as it is fitted."""
        return self.question if self.takes_gold else without_gold(self.question)

    @property
    def settings(self) -> Settings:
        """The settings of fitting that bear on this task."""
        settings = settings_in(self.options)
        if self.question.kind != "choice":
            return settings.for_answers(())
        if not self.is_shared:
            return settings
        known = [name for source in self.gold for name in source.known.unique()]
        return settings.for_answers([*self.labels.answers, *known])

    @property
    def context(self) -> Context:
        settings, own = self.settings, self.asked.labels.gold
        samples = [source.sample for source in self.gold]
        if own is not None and settings.gold_sample is not None:
            samples.insert(0, pd.Series(settings.gold_sample, own.index))
        origins = reduce(merge_by_item, samples, None)
        return Context(settings, self.gold, origins=origins, audits=self.audits)

    def with_gold(self, known: Any, file: str) -> "Task":
        """The task with more gold, which uses up the option `gold_sample`: the next file may be of another kind."""
        sample = None
        if self.question.kind in COUNTED:
            earlier = [(with_origins(source.known, source.sample), None) for source in self.gold]
            sources = [*earlier, (known, self.options.get("gold_sample"))]
            folded: Any = fold_gold(sources, self.labels.items, self.audits)
            table = folded.tail(len(as_gold(known)))
            known, sample = table["truth"], table[ORIGIN].dropna()
        options = without(self.options, ["gold_sample"])
        return replace(self, gold=(*self.gold, Gold(known, sample, file)), options=options)

    def with_declared(self, origin: str | None) -> "Task":
        """The task with this origin for those items of its gold files that have none."""
        if origin is None or self.question.kind not in COUNTED:
            return self
        tables: list[Any] = [
            fold_gold([(with_origins(one.known, one.sample), origin)], self.labels.items) for one in self.gold
        ]
        gold = [replace(one, sample=table[ORIGIN]) for one, table in zip(self.gold, tables, strict=True)]
        return replace(self, gold=tuple(gold))

    def with_labels(self, labels: Labels) -> "Task":
        return replace(self, question=replace(self.question, labels=labels))

    def with_options(self, options: Mapping[str, Any]) -> "Task":
        return replace(self, options={**self.options, **options})

    def fitted(self, tree: Tree, earlier: ByTask) -> QuestionModel:
        """The task's model, restored if it has a `state`."""
        if self.failure is not None and self.state is not None:
            raise InputError(self.failure)
        context = replace(self.context, earlier=earlier)
        # A saved model keeps the items that it was fitted on, even when it is opened without its parents.
        applies = tree.applies(self.asked, context) if self.state is None else self.state.get("applies")
        state = without(self.state or {}, ["applies"])
        model = model_of(self.question.kind)(*narrowed(self.asked, context, applies))
        # What a saved model has to say was said when it was fitted.
        with collect_notices(quiet=self.state is not None) as notices:
            model = model.fit() if self.state is None else model.restore(state)
            if context.settings.by is not None:
                # A mistaken field should stop the fit, and not the writing.
                _ = model.count_tables
        model.notices, model.update = list(dict.fromkeys([*model.notices, *notices])), self.update
        return model

    def save(self, path: Path, state: Mapping[str, Any]) -> None:
        """Write the task beside its model's `state`. Whether to write a report is for each run to say."""
        attached = {name: value for name, value in self.options.items() if isinstance(value, Attachment)}
        options = without(self.options, [*attached, "report"])
        if options.get("anonymise"):
            # The labels keep the groups, under pseudonyms, and a path may name someone.
            options = without(options, ["groups", "images"])
            options |= {name: WITHHELD for name in NAMING if options.get(name)}
            attached = {
                name: Attachment(name + "".join(Path(file.name).suffixes[-2:]), file.packed)
                for name, file in attached.items()
            }
        own = {
            "options": options,
            "attached": {name: (file.name, file.packed) for name, file in attached.items()},
            "gold": [vars(source) for source in self.gold],
            **among(vars(self), SAVED_AS_THEY_ARE),
        }
        storage.write({**state, "task": own}, path)


def anonymised(tasks: Mapping[Key, Task]) -> dict[Key, Task]:
    """The tasks with one pseudonym for each worker in all of them."""
    names = pseudonyms([task.labels for task in tasks.values()])
    return {
        key: replace(
            task.with_labels(renamed(task.labels, names)),
            gold=tuple(replace(source, name="gold") for source in task.gold),
        )
        for key, task in tasks.items()
    }


def require_taken(tasks: Collection[Task], given: Mapping[str, Any]) -> None:
    """Raise if one of the `given` options names answers that none of the tasks has."""
    for name in NAMING_ANSWERS:
        if given.get(name) is not None and all(getattr(task.settings, name) is None for task in tasks):
            words = shlex.join(as_words({name: given[name]}))
            answers = [
                answer for task in tasks if task.question.kind == "choice" for answer in task.labels.answers
            ]
            raise InputError(
                f"{words} names none of the answers ({listing(answers, 20)}). "
                "Check the spelling, or say with --task which task it is for."
                if answers
                else f"{words} is for a task with one answer from a list, and there is none."
            )
