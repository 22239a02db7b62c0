"""Limits BLAS to one thread while any run is active, because the executor owns the cores."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  Its BLAS must be loaded before its threads can be limited.
from threadpoolctl import OpenBLASController, threadpool_limits


class _SharedLimit:
    """The limit is process-wide, so the first run sets it and the last restores the original.

    threadpoolctl ignores other threads while the thread that set a limit is alive. The last run may
    be on any thread, so that ownership is released after each change.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder_threads: list[int] = []
        self._limits: threadpool_limits | None = None

    @contextmanager
    def hold(self) -> Iterator[None]:
        thread_id = threading.get_ident()
        with self._lock:
            self._limits = self._limits or threadpool_limits(1, "blas")
            OpenBLASController.clear_controlling_thread()
            self._holder_threads.append(thread_id)
        try:
            yield
        finally:
            with self._lock:
                self._holder_threads.remove(thread_id)
                self._restore_if_unused()

    def reset_after_fork(self) -> None:
        """Forget the runs of the threads that the child does not inherit."""
        self._lock = threading.Lock()
        self._holder_threads = [i for i in self._holder_threads if i == threading.get_ident()]
        self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        if self._limits and not self._holder_threads:
            self._limits.restore_original_limits()
            OpenBLASController.clear_controlling_thread()
            self._limits = None


_shared_limit = _SharedLimit()
limit_blas_threads = _shared_limit.hold

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.reset_after_fork)
