"""Which class is the positive one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.errors import InputError, listing

_YES = re.compile(r"yes\b.*|y|true|t|pos(itive)?|present|real|signal|relevant|detected|\+")
_NO = re.compile(
    r"(no|not|non|none|nothing)([\W_].*)?|n|false|f|neg(ative)?|absent|bogus|noise|background|irrelevant"
    r"|empty|blank|normal|other|-"
)


def positive_code(classes: pd.Index, counts: np.ndarray, positive: Any = None) -> int | None:
    """The position of the class `positive`. Without one, the likely one of two classes, or None."""
    if positive is None:
        return likely_positive(classes.tolist(), counts) if len(classes) == 2 else None
    code = int(match([positive], classes, ignore_case=True)[0])
    if code < 0:
        raise InputError(f"The positive class is {positive!r}, but the classes are {listing(classes)}.")
    return code


def likely_positive(classes: Sequence[Any], counts: Sequence[float] | np.ndarray) -> int:
    """The position of the larger number or the one that reads as a yes; else of the rarer, or the second."""
    names = [str(name).strip().lower() for name in classes]
    try:
        leaning = [float(name) for name in names]
    except ValueError:
        leaning = [bool(_YES.fullmatch(name)) - bool(_NO.fullmatch(name)) for name in names]
    return int(leaning[1] > leaning[0] if leaning[0] != leaning[1] else counts[1] <= counts[0])
