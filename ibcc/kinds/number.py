"""A slider or a measurement: the number that most gave, or else the robust mean."""

from typing import Any, ClassVar

import pandas as pd
import polars as pl

from ibcc.data.spelling import parse_numbers
from ibcc.kinds.text import Typed


class Number(Typed):
    """A result is settled when two give it and nobody differs, or most of three or more are near it."""

    details = ("spread", "agreement")
    consensus_settings: ClassVar[dict[str, Any]] = {"average": "majority"}

    def is_settled(self, found: pd.DataFrame) -> pd.Series:
        n = found["n_labels"]
        return ((n > 1) & (found["spread"] == 0)) | ((n > 2) & (found["agreement"] > 0.5))

    @property
    def usual_spread(self) -> float:
        """How far answers lie from their result, on the median item that has several."""
        found = self.model.items_
        spreads = found["spread"][found["n_labels"] > 1]
        return float(spreads.median()) if len(spreads) else 0.0

    def as_results(self, answers: pd.Series) -> pd.Series:
        numbers = parse_numbers(pl.Series(answers.astype(str).tolist(), dtype=pl.String))[0]
        return pd.Series(numbers, answers.index)
