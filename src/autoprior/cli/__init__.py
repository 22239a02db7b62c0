"""The `autoprior` command. Each module parses one command's options and calls the API.

A command imports the API only when it runs, so that `--help` loads no numerical library.
"""

import atexit
import gc
import sys

from ..errors import USER_ERRORS, format_error, sanitize_text
from .app import app
from .terminal import reopen_closed_stderr

GC_THRESHOLD = 50_000
"""Importing SciPy creates many permanent objects, and collecting among them only costs time."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    reopen_closed_stderr()
    try:
        app(prog_name="autoprior")
    except USER_ERRORS as error:
        sys.exit(f"autoprior: {sanitize_text(format_error(error))}")
