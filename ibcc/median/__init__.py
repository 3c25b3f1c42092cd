"""Consensus for answers that are not categories: the object nearest, in sum, to all the answers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
