"""The one way in which this package compiles a loop."""

import functools
import hashlib
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

# Multiplications and additions may be fused; NaN, infinity and the order of sums are kept.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_UNCOUNTED: dict[str, Any] = {"_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial loop that releases the GIL, cached on disk wherever a cache can be written.

    Kernels run in parallel under our own threads: numba's `parallel=True` survives neither
    a fork nor calls from several threads.
    """
    return _cached(function)


def tight_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates no array, and so can slice arrays without counting references to them.

    The counting is atomic, and would cost a sweep several times its arithmetic.
    """
    # Left unsaid, forceinline is inherited from a helper that calls this kernel, and bloats each of its callers.
    return _cached(function, forceinline=False, **_UNCOUNTED)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small helper, which allocates no array, into each kernel that calls it."""
    return numba.njit(forceinline=True, **_OPTIONS, **_UNCOUNTED)(function)


def instruction(definition: Callable[..., Any]) -> Any:
    """Define an operation for kernels by the LLVM code that it emits."""
    return intrinsic(definition)


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    # numba watches only a kernel's own file, so it would keep the old code of a helper inlined from another.
    # It names the cache after the function, and so a new name makes a new cache.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return numba.njit(**_OPTIONS, **options)(function)


@functools.cache
def _fingerprint(module: str) -> str:
    """A digest of a module's source, and of all that it imports from this package."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = (name.decode() for name in re.findall(rb"^from (ibcc[\w.]*) import", source, re.MULTILINE))
    return hashlib.sha256(source + "".join(map(_fingerprint, imported)).encode()).hexdigest()[:12]


class _FirstCompilation(event.Listener):
    """Explains the wait, once. It is logged, and no `Notice`, as it says nothing about a result."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("ibcc."):
            self.announced = True
            logging.getLogger("ibcc").warning(
                "Compiling for this machine. Later runs of the same kind skip this wait."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
