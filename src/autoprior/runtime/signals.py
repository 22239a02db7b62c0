"""Temporary signal handlers. A handler that the application installed is never replaced."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..core import Deadline

TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def cancel_on_interrupt(deadline: Deadline) -> Iterator[None]:
    """Make the first Ctrl-C cancel `deadline`. The second raises `KeyboardInterrupt` as usual."""
    if not _is_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def handle_interrupt(*_: object) -> None:
        deadline.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def defer_termination() -> Iterator[None]:
    """Postpone signals that would terminate the process until the block has ended."""
    if not _is_main_thread():
        yield
        return
    received: list[int] = []
    deferred = [s for s in TERMINATION_SIGNALS if signal.getsignal(s) is signal.SIG_DFL]
    for signal_number in deferred:
        signal.signal(signal_number, lambda number, _: received.append(number))
    try:
        yield
    finally:
        for signal_number in deferred:
            signal.signal(signal_number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
