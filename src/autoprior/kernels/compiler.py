"""Numba decorators. Kernels are compiled once for all shapes, cached on disk, and release the GIL.

No kernel uses ``parallel=True``. It would start Numba's process-wide thread pool, which aborts
forked children (GNU OpenMP layer) or concurrent callers (workqueue layer).
"""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # "nnan" and "ninf" are omitted, so that a diverged fit still yields NaN or infinity.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and cache its machine code on disk."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # Neither the package directory nor the user's cache is writable.
        return numba.njit(function, **_OPTIONS)


def compile_routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call and that allocates nothing.

    Reference counting is disabled, so threads that share arrays do not contend for the counters.
    """
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(function, **_OPTIONS, **options)


class _CompilationListener(event.Listener):
    """Logs one message when the first kernel of this package starts to compile."""

    has_logged = False

    def on_start(self, compile_event: event.Event) -> None:
        module_name = compile_event.data["dispatcher"].__module__
        if not self.has_logged and module_name.startswith(__package__):
            self.has_logged = True
            logging.getLogger(__name__).info("Compiling kernels for this machine (first run only)")

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
