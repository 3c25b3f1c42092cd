"""Scores, ROC curves, intervals, folds and cut points, on bare arrays."""

from typing import TYPE_CHECKING

from ibcc._lazy import exports

if TYPE_CHECKING:
    from .cuts import Cut as Cut
    from .cuts import CutRule as CutRule
    from .cuts import Rates as Rates
    from .cuts import best_cut as best_cut
    from .cuts import cut_table as cut_table
    from .folds import stratified_folds as stratified_folds
    from .intervals import Estimate as Estimate
    from .intervals import wilson as wilson
    from .ranking import Curve as Curve
    from .ranking import Ranking as Ranking
    from .ranking import auc as auc
    from .ranking import average_precision as average_precision
    from .ranking import roc_curve as roc_curve
    from .scores import accuracy as accuracy
    from .scores import brier as brier
    from .scores import calibration_error as calibration_error
    from .scores import calibration_table as calibration_table
    from .scores import log_loss as log_loss
else:
    __getattr__, __dir__, __all__ = exports(__name__, __file__)
