"""Pseudonyms for workers, from which their names cannot be worked out."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError

PREFIX = "anonymous-"
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def anonymise(labels: Labels) -> Labels:
    """The same labels, with the workers called anonymous-000001, anonymous-000002 and so on.

    Workers are numbered by when they began, and then by what they said. So the numbers owe nothing to
    the names, not even their alphabetical order, and the same labels always get the same pseudonyms.
    """
    return anonymise_questions([labels])[0]


def anonymise_questions(questions: Sequence[Labels]) -> list[Labels]:
    """The same for questions read together, so that a worker has one pseudonym in all of them."""
    names = _in_neutral_order(questions[0])
    for labels in questions[1:]:
        if not labels.workers.isin(names).all():
            names = names.append(_in_neutral_order(labels)).unique()
    digits = pd.Index(np.arange(1, len(names) + 1)).astype(str)
    pseudonyms = PREFIX + digits.str.zfill(max(6, len(digits[-1])))
    disguised = []
    for labels in questions:
        used, code = np.unique(names.get_indexer(labels.workers), return_inverse=True)
        disguised.append(
            replace(
                labels,
                worker=code.astype(np.int32)[labels.worker],
                workers=pseudonyms[used],
                # A row's key may be a hash of its worker's name, against which guesses could be checked.
                row_key=None,
                repeat_keys=None,
                sources=tuple(Path(source.name) for source in labels.sources),
                notices=tuple(redact(message, questions) for message in labels.notices),
            )
        )
    return disguised


def anonymise_models(models: Sequence[Any]) -> list[Any]:
    """Fitted models, fitted again under pseudonyms."""
    questions = anonymise_questions([model.problem_.labels for model in models])
    disguised = []
    for model, labels in zip(models, questions, strict=True):
        prior: Any = getattr(model, "confusion_prior", None)
        if isinstance(prior, Mapping) or np.ndim(prior) == 3:
            raise InputError("This model has a prior for each worker, by name, so it cannot be anonymised.")
        disguised.append(
            type(model)(**model.get_params()).fit_problem(replace(model.problem_, labels=labels))
        )
    return disguised


def redact(message: str, questions: Sequence[Labels], experts: Collection[str] = ()) -> str:
    """A notice without the names of workers or experts that it quotes, or the folders of its files."""

    def hide(quoted: re.Match[str]) -> str:
        text = quoted[0][1:-1]
        is_name = text in experts or any(text in labels.workers for labels in questions)
        # A text that was cut short or escaped cannot be looked up.
        return "(a name)" if is_name or text.endswith("...") or "\\" in text else quoted[0]

    for source in questions[0].sources:
        message = message.replace(str(source), source.name)
    return _QUOTED.sub(hide, message)


def is_anonymous(labels: Labels) -> bool:
    """Whether these workers go by pseudonyms."""
    return labels.workers.inferred_type == "string" and labels.workers.str.fullmatch(PREFIX + r"\d{6,}").any()


def same_pseudonyms(old: Labels, new: Labels) -> bool:
    """Whether two anonymised sets surely give each worker the same pseudonym: `new` repeats all of `old`."""
    worker, item = match(old.workers, new.workers), match(old.items, new.items)
    if min(worker.min(), item.min()) < 0:
        return False
    answer = match(old.answers, new.answers)
    held = pd.MultiIndex.from_arrays([worker[old.worker], item[old.item], answer[old.answer]])
    return bool(held.isin(pd.MultiIndex.from_arrays([new.worker, new.item, new.answer])).all())


def _in_neutral_order(labels: Labels) -> pd.Index:
    began = np.zeros(len(labels.workers))
    counted = np.ones(len(labels), np.bool_)
    if labels.time is not None:
        began = pd.Series(labels.time).groupby(labels.worker).min().to_numpy()
        # Only first labels break ties, so that a later export of the same project keeps the numbers.
        counted = (labels.time == began[labels.worker]) | pd.isna(began)[labels.worker]
    said = np.zeros(len(labels.workers), np.uint64)
    marks = (
        _hashes(labels.items)[labels.item[counted]] * (_hashes(labels.answers) | 1)[labels.answer[counted]]
    )
    np.add.at(said, labels.worker[counted], marks)
    return labels.workers[np.lexsort((said, began))]


def _hashes(values: pd.Index) -> np.ndarray:
    return pd.util.hash_array(values.to_numpy(), categorize=False)
