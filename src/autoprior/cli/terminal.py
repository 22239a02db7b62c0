"""Messages and the progress bar, on standard error. A failure to print never stops the work."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import sanitize_text

STDERR_DESCRIPTOR = 2
PROGRESS_INTERVAL_SECONDS = 10
"""The time between two lines of progress, if standard error is not a terminal."""


def reopen_closed_stderr() -> None:
    """If standard error is closed, open the null device there, so that no output file takes it."""
    if sys.stderr is None:
        _discard_stderr()


def print_message(text: object) -> None:
    """Print `text` without its control characters."""
    try:
        print("\n".join(map(sanitize_text, str(text).split("\n"))), file=sys.stderr, flush=True)
    except OSError:
        _discard_stderr()


def _discard_stderr() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR_DESCRIPTOR)
    sys.stderr = os.fdopen(STDERR_DESCRIPTOR, "w", encoding="utf-8", closefd=False)


class _MessageHandler(logging.Handler):
    """Prints log records, except for immediate repeats, as from the frames of a stack."""

    _last_message = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() != self._last_message:
            self._last_message = record.getMessage()
            print_message(self._last_message)


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print what the library logs at level INFO and above."""
    # tifffile logs each defect of a corrupt file, which the reader then refuses in one line.
    tifffile_logger = logging.getLogger("tifffile")
    null_handler = logging.NullHandler()
    tifffile_logger.addHandler(null_handler)
    logger = logging.getLogger("autoprior")
    handler = _MessageHandler()
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        tifffile_logger.removeHandler(null_handler)
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


class ProgressDisplay:
    """A context manager that shows a bar on a terminal, and occasional lines elsewhere."""

    def __init__(self) -> None:
        self._last_print_time = time.monotonic()
        self._bar = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            label = TextColumn("{task.description}", markup=False)
            columns = label, BarColumn(), TimeElapsedColumn()
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self._task_id = self._bar.add_task("Preparing", total=None)

    def __enter__(self) -> ProgressDisplay:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update_progress(self, label: str, done_count: int, total_count: int) -> None:
        """Show that `done_count` of `total_count` fits have finished."""
        text = f"{label} {done_count}/{total_count}"
        if self._bar:
            # The bar never reaches its total, which would stop its clock.
            total = total_count + 1e-3
            self._bar.update(self._task_id, description=text, completed=done_count, total=total)
        elif time.monotonic() > self._last_print_time + PROGRESS_INTERVAL_SECONDS:
            self._last_print_time = time.monotonic()
            print_message(text)
