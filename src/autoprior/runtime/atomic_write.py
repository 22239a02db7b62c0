"""Output files: checked before any work, then written whole or not at all."""

import os
import secrets
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..errors import InputError
from .signals import defer_termination

TEMPORARY_SUFFIX = ".part"


def check_suffix(path: Path, suffixes: Collection[str]) -> None:
    """Raise `InputError` unless the suffix of `path`, in lower case, is one of `suffixes`."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {', '.join(sorted(suffixes))}")


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise `InputError` if an output is repeated, is one of `inputs`, or cannot be written."""
    input_ids = {_get_file_id(path) for path in inputs if path and path.exists()}
    output_paths = [path for path in outputs if path]
    resolved_paths = set()
    for path in output_paths:
        if path.resolve() in resolved_paths:
            raise InputError(f"two outputs have the same path, {path}")
        resolved_paths.add(path.resolve())
    for path in output_paths:
        if path.exists() and _get_file_id(path) in input_ids:
            raise InputError(f"{path} is an input; write to another file")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
            if path.exists():
                path.open("ab").close()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(contents: Mapping[Path, bytes], sources: Iterable[Path | None] = ()) -> None:
    """Write each file under a temporary name, and rename them once all are complete.

    A termination signal takes effect afterwards, so no temporary file outlives it.

    Parameters
    ----------
    contents : mapping
        The content of each output path. A replaced file keeps its permissions.
    sources : iterable of Path
        The files that the contents derive from. No output is more readable than any of them.

    Raises
    ------
    OSError
        With the output's path as its `filename`.
    """
    source_stats = [source.stat() for source in sources if source and source.exists()]
    temporary_paths = {
        path: path.resolve().with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
        for path in contents
    }
    with defer_termination():
        try:
            for path, temporary_path in temporary_paths.items():
                _write_file(temporary_path, contents[path], path, source_stats)
            for path, temporary_path in temporary_paths.items():
                temporary_path.replace(path.resolve())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            for temporary_path in temporary_paths.values():
                temporary_path.unlink(missing_ok=True)


def _write_file(
    path: Path, content: bytes, replaced_path: Path, source_stats: Collection[os.stat_result]
) -> None:
    # Permissions are checked when a file is opened, so the file that receives the content is
    # private from its creation. An empty one first shows the default mode and group.
    path.touch(exist_ok=False)
    default_stat = path.stat()
    path.unlink()
    mode = stat.S_IMODE(default_stat.st_mode)
    if replaced_path.exists():
        replaced_stat = replaced_path.stat()
        mode = _restrict_mode(stat.S_IMODE(replaced_stat.st_mode), default_stat, replaced_stat)
    for source_stat in source_stats:
        mode = _restrict_mode(mode, default_stat, source_stat)
    path.touch(0o600, exist_ok=False)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only now.
    if stat.S_IMODE(path.stat().st_mode) != mode:  # File systems without modes refuse chmod.
        path.chmod(mode)


def _restrict_mode(mode: int, output: os.stat_result, source: os.stat_result) -> int:
    """Return `mode` without access for the classes of user who cannot read `source`."""
    is_public = bool(source.st_mode & stat.S_IROTH)
    if not is_public:
        mode &= ~stat.S_IRWXO
    is_same_group = source.st_gid == output.st_gid
    if not (source.st_mode & stat.S_IRGRP if is_same_group else is_public):
        mode &= ~stat.S_IRWXG
    return mode


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
