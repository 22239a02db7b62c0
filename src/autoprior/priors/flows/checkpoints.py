"""Writes the checkpoints of a training without destroying a trained flow."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError
from .flow import Flow
from .storage import FlowVersionError


class CheckpointWriter:
    """Writes checkpoints to `path`, unless that would replace a trained flow by a worse one.

    A trained flow is replaced by a finished training, or by a checkpoint with a validation loss
    at least as low on the same validation data. Other checkpoints go to a new file beside it,
    which is deleted once `path` is replaced.

    Parameters
    ----------
    path : Path
    sources : sequence of Path
        The files of the examples. No checkpoint is more readable than any of them.
    is_resumed : bool
        Whether the training continues the flow at `path`, whose best weights it then retains.

    Attributes
    ----------
    written_path : Path or None
        The file that holds the latest checkpoint.
    """

    def __init__(self, path: Path, sources: Sequence[Path], is_resumed: bool) -> None:
        self.path = path
        self.written_path: Path | None = None
        self._sources = sources
        self._protected_history = None if is_resumed else _read_trained_history(path)

    def write_checkpoint(self, flow: Flow, is_finished: bool) -> None:
        """Write the validated `flow`. An untrained one is dropped if `path` has a trained one."""
        if is_finished or self._may_replace(flow):
            flow.save(self.path, self._sources)
            if self.written_path not in (None, self.path):
                self.written_path.unlink(missing_ok=True)
            self.written_path = self.path
            self._protected_history = None
        elif flow.history["step"]:
            self.written_path = self.written_path or _find_unused_path(self.path)
            flow.save(self.written_path, self._sources)

    def _may_replace(self, flow: Flow) -> bool:
        protected = self._protected_history
        if protected is None:
            return True
        return (
            flow.history["step"] > 0
            and flow.history["data_digest"] == protected.get("data_digest")
            and flow.history["bits"] <= protected.get("bits", -math.inf)
        )


def _read_trained_history(path: Path) -> Mapping[str, Any] | None:
    """Return the history of the flow at `path`, or None if there is no trained flow."""
    try:
        history = Flow.load(path).history
    except FlowVersionError, PermissionError:
        return {}
    except InputError, FileNotFoundError:
        return None
    return None if history.get("step") == 0 else history


def _find_unused_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}.unfinished-{n}") for n in itertools.count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
