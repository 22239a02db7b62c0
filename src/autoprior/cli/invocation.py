"""Calls an API function with a command's options, showing its messages and progress."""

import shlex
import sys
import time
from collections.abc import Callable
from typing import Any

from .terminal import ProgressDisplay, print_log_messages

START_TIME = time.monotonic()
"""A time limit counts from here, before the numerical libraries load."""
MIN_TIME_LIMIT = 1e-3


def invoke_api[T](function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Return `function(*arguments, **options)`, given a progress function and the time left."""
    if (time_limit := options.get("time_limit")) and time_limit > 0:
        options["time_limit"] = max(time_limit - (time.monotonic() - START_TIME), MIN_TIME_LIMIT)
    options["command"] = shlex.join(["autoprior", *sys.argv[1:]])
    with print_log_messages(), ProgressDisplay() as display:
        return function(*arguments, progress=display.update_progress, **options)
