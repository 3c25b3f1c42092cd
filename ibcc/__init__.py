"""Turn noisy crowd labels into answers that scientists can trust."""

from typing import TYPE_CHECKING

from ibcc import forks  # noqa: F401  (it must hear of a fork that comes before any reading)
from ibcc._lazy import exports

__version__ = "0.1.0"

if TYPE_CHECKING:
    from . import crowd as crowd
    from . import datasets as datasets
    from . import fusion as fusion
    from . import median as median
    from . import metrics as metrics
    from . import report as report
    from .crowd.communities import find_communities as find_communities
    from .crowd.plan import plan_next as plan_next
    from .crowd.skills import worker_table as worker_table
    from .data.export_writer import write_zooniverse_export as write_zooniverse_export
    from .data.labels import Labels as Labels
    from .data.simulate import Simulation as Simulation
    from .data.simulate import WorkerType as WorkerType
    from .data.simulate import simulate as simulate
    from .data.simulate import supernova_search as supernova_search
    from .errors import ConvergenceWarning as ConvergenceWarning
    from .errors import InputError as InputError
    from .errors import Notice as Notice
    from .evaluation.compare import compare as compare
    from .evaluation.comparison import Comparison as Comparison
    from .evaluation.cut import choose_cut as choose_cut
    from .evaluation.replay import replay as replay
    from .models.base import Aggregator as Aggregator
    from .models.dawid_skene import DawidSkene as DawidSkene
    from .models.estimator import IBCC as IBCC
    from .models.estimator import load as load
    from .models.methods import METHODS as METHODS
    from .models.methods import make_method as make_method
    from .readers.reading import inspect_labels as inspect_labels
    from .readers.reading import read_gold as read_gold
    from .readers.reading import read_labels as read_labels
    from .readers.reading import read_questions as read_questions
else:
    __getattr__, __dir__, __all__ = exports(__name__, __file__)
