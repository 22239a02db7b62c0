"""Exceptions whose messages are written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, array or option cannot be used. The message names the cause."""


class FitError(RuntimeError):
    """No candidate gave a usable result, or the cluster that ran the fits failed."""


USER_ERRORS = (InputError, FitError, OSError, MemoryError)
"""Exception types that are reported without a traceback."""


def sanitize_text(line: str) -> str:
    """Replace control characters, which users' names and cells must not send to a terminal."""
    return "".join(character if character.isprintable() else "?" for character in line)


def format_error(error: BaseException) -> str:
    """Return the message of one of `USER_ERRORS` as a single line."""
    message = str(error) or "there is not enough memory"
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    return " ".join(message.split())


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import into an `InputError` that names the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; install autoprior with its extra: '.[{extra}]'"
        ) from None
