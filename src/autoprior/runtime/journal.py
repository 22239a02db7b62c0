"""A study directory, which stores finished work so that a repeated run skips it.

Format version 1:

- `study.json` holds `format`, `version` and `inputs`, the fingerprint of each input in order.
  Without `table_schemas`, it is from a release that modelled ids, flags and merged series.
- `journal.jsonl` has a line per entry, with its `key`, its `value` and their digest, `check`.
- `estimates/KEY.npz` holds arrays, in order.

Entries and estimates only cache what the seed determines, so damaged ones are computed again.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import compute_digest
from ..errors import InputError
from .atomic_write import TEMPORARY_SUFFIX, write_atomically

FORMAT = "autoprior-study"
VERSION = 1


class Journal:
    """The study in `directory`. It is usable inside `open_locked`.

    Attributes
    ----------
    entries : dict
        The values that earlier runs wrote, by key.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.entries: dict[str, Any] = {}
        self._entries_path = directory / "journal.jsonl"
        self._header_path = directory / "study.json"
        self._lock_path = directory / "lock"
        self._estimates_directory = directory / "estimates"
        self._input_fingerprints: list[str] = []
        self._input_count = 0
        self._has_table_schemas = True

    @contextmanager
    def open_locked(self) -> Iterator[None]:
        """Lock the directory, creating it if necessary, and read it.

        Raises
        ------
        InputError
            If another run holds the lock, or the directory has other files under a study's names.
        """
        from filelock import FileLock, Timeout  # Slow to import.

        self._check_ownership()
        # Estimates hold the user's signals, so other users cannot read them.
        self._estimates_directory.mkdir(0o700, parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock_path).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is using the study {self.directory}") from None
        with lock:
            self._input_fingerprints = self._read_header()
            self.entries = self._read_entries()
            for path in self._estimates_directory.glob(f".{'?' * 16}{TEMPORARY_SUFFIX}"):
                path.unlink()
            yield

    def register_input(self, fingerprint: str, depends_on_schema: bool = False) -> None:
        """Record the run's next input, or raise `InputError` if an earlier run had another.

        If `fingerprint` `depends_on_schema`, it is not comparable with one in a study without
        table schemas. Accepting it is safe, because the keys of entries are digests of their data.
        """
        is_comparable = self._has_table_schemas or not depends_on_schema
        if self._input_count == len(self._input_fingerprints):
            self._input_fingerprints.append(fingerprint)
            header = {
                "format": FORMAT,
                "version": VERSION,
                "inputs": self._input_fingerprints,
                "table_schemas": self._has_table_schemas,
            }
            write_atomically({self._header_path: json.dumps(header).encode()})
        elif is_comparable and self._input_fingerprints[self._input_count] != fingerprint:
            raise InputError(
                f"the study {self.directory} was started with other input or options;"
                " use a new directory"
            )
        self._input_count += 1

    def write_entry(self, key: str, value: Any) -> None:
        """Append a JSON-serializable `value`. NumPy scalars are stored as plain numbers."""
        value = json.loads(json.dumps(value, default=np.generic.item))
        line = json.dumps({"key": key, "value": value, "check": compute_digest(key, value)})
        with self._entries_path.open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")  # The previous line may be truncated.

    def has_estimates(self, key: str) -> bool:
        """Return whether a file of estimates exists for `key`. It may still be damaged."""
        return self._get_estimates_path(key).exists()

    def load_estimates(self, key: str) -> list[ndarray]:
        """Return the arrays stored under `key`, or none if they are absent or damaged."""
        with (
            suppress(OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile),
            self._get_estimates_path(key).open("rb") as file,
            np.lib.npyio.NpzFile(file) as archive,
        ):
            return list(archive.values())
        return []

    def save_estimates(self, key: str, estimates: Sequence[ndarray]) -> None:
        """Store arrays under `key`."""
        buffer = io.BytesIO()
        np.savez(buffer, *estimates)
        write_atomically({self._get_estimates_path(key): buffer.getvalue()})

    def delete_estimates(self, key: str) -> None:
        """Delete the arrays stored under `key`, if any."""
        self._get_estimates_path(key).unlink(missing_ok=True)

    def _get_estimates_path(self, key: str) -> Path:
        return self._estimates_directory / f"{key}.npz"

    def _check_ownership(self) -> None:
        if self._read_header() or self._read_entries():
            return
        for path in (self._entries_path, self._lock_path):
            if path.exists() and path.stat().st_size:
                raise InputError(f"{path} is not part of a study; give the study a new directory")

    def _read_header(self) -> list[str]:
        if not self._header_path.exists():
            return []
        try:
            header = json.loads(self._header_path.read_bytes())
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it is {header['format']} version {header['version']}")
            self._has_table_schemas = bool(header.get("table_schemas"))
            return list(header["inputs"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._header_path} cannot be used ({error}); give the study a new directory"
            ) from None

    def _read_entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        if not self._entries_path.exists():
            return entries
        for line in self._entries_path.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                if entry["check"] == compute_digest(entry["key"], entry["value"]):
                    entries[entry["key"]] = entry["value"]
        return entries
