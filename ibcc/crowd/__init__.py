"""Knowing the crowd, and deciding what to ask of it next."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
