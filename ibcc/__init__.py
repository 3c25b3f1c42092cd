"""Turn noisy crowd labels into answers that scientists can trust."""

import lazy_loader

from ibcc import forks  # noqa: F401  (it must hear of a fork that comes before any reading)

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
