"""The time limit of a run, and its enforcement inside long steps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

SEARCH_TIME_FRACTION = 0.6
"""The fraction of a time budget by which model selection must end."""
FIT_TIME_FRACTION = 0.95
"""The fraction of a time budget by which the final fits must end."""
GRACE_SECONDS = 1.0
"""How long after the time limit the baseline method may still replace a missing fit."""

_enforced_deadline = ContextVar["Deadline | None"]("enforced_deadline", default=None)


class DeadlineExceeded(Exception):
    """Raised inside a step of a fit whose deadline has expired. The fit is discarded."""


class Deadline:
    """Divides `time_limit`, in seconds from now, among the stages of a run.

    It uses wall-clock time, so that a copy is valid on a cluster's worker.

    Attributes
    ----------
    has_stopped_work : bool
        Whether any work has been cut short.
    """

    def __init__(self, time_limit: float | None = None) -> None:
        self.has_stopped_work = False
        self._is_cancelled = False
        self._budget_start = time.time()
        self._budget_seconds = time_limit or math.inf
        self._run_end = self._budget_start + self._budget_seconds
        self._stage_end = math.inf

    def allocate_time_budget(self, fraction: float) -> None:
        """Give the next job `fraction` of the remaining time."""
        self._budget_start = min(time.time(), self._run_end)
        self._budget_seconds = (self._run_end - self._budget_start) * max(fraction, 1e-9)

    def start_stage(self, fraction: float) -> None:
        """Let work continue until `fraction` of the current job's budget has passed."""
        self._stage_end = self._budget_start + fraction * self._budget_seconds

    def cancel(self) -> None:
        """Expire now, for all later stages too."""
        self._is_cancelled = True
        self._run_end = min(self._run_end, time.time())

    def is_expired(self) -> bool:
        """Return whether the current stage must stop, and if so set `has_stopped_work`."""
        is_expired = self._is_cancelled or time.time() > self._stage_end
        if is_expired:
            self.has_stopped_work = True
        return is_expired

    def is_overdue(self) -> bool:
        """Return whether the grace period has passed too, after which only cheap work is done."""
        return time.time() > self._run_end + GRACE_SECONDS and self.is_expired()

    @contextmanager
    def enforce(self) -> Iterator[None]:
        """Make `check_deadline` test this deadline, in the current thread."""
        token = _enforced_deadline.set(self)
        try:
            yield
        finally:
            _enforced_deadline.reset(token)


def check_deadline() -> None:
    """Abandon the current fit if its deadline has expired. Call it in a long step's loops.

    Raises
    ------
    DeadlineExceeded
        If the current thread runs a fit whose deadline has expired.
    """
    deadline = _enforced_deadline.get()
    if deadline is not None and deadline.is_expired():
        raise DeadlineExceeded
