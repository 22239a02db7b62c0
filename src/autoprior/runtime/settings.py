"""The options that every job takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, get_args

from ..core import Effort, StoredRecord
from ..core.arguments import validate_integer, validate_optional_path, validate_positive
from ..errors import InputError

Progress = Callable[[str, int, int], None]
"""Called with a label of the current work, the number of finished fits and their total."""


@dataclass(frozen=True)
class Panom:
    """The settings of PANOM, which adapts a prior's weight during the fit.

    Parameters
    ----------
    alpha : float, optional
        If given, use the poster's update, with this mix of its two gammas, in [0, 1]. Otherwise
        match the balance of prior and data terms that the examples have at their best weight.
    references : {"clean", "best"}
        Whether the poster's gammas compare with the clean examples or their best reconstructions.
    start : float, optional
        The initial weight. By default it comes from the calibration.
    steps : int
        The total number of optimizer steps.
    inner : int
        The number of steps between two updates of the weight.
    rate : float
        The step size of those updates.
    count : int
        The number of examples used for calibration.

    Raises
    ------
    InputError
        If a value is out of range.
    """

    alpha: float | None = None
    references: Literal["clean", "best"] = "clean"
    start: float | None = None
    steps: int = 100
    inner: int = 2
    rate: float = 0.15
    count: int = 32

    def __post_init__(self) -> None:
        alpha = self.alpha
        if alpha is not None and not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
            raise InputError(f"alpha must be between 0 and 1, got {alpha!r}")
        if self.references not in ("clean", "best"):
            raise InputError(f"references must be clean or best, got {self.references!r}")
        for name in ("steps", "inner", "count"):
            _check_count(name, getattr(self, name))
        validate_positive("rate", self.rate)
        if self.start is not None:
            validate_positive("start", self.start)

    @classmethod
    def poster(
        cls, alpha: float = 0.5, references: Literal["clean", "best"] = "clean", steps: int = 300
    ) -> Self:
        """Return the settings of the poster's algorithm, with about 150 updates in `steps`."""
        _check_count("steps", steps)
        inner = max(steps // 150, 1)
        return cls(alpha, references, start=0.1, steps=steps, inner=inner, rate=0.5, count=100)

    @property
    def stored_record(self) -> StoredRecord:
        """The fields under their names in study format version 1."""
        return StoredRecord(
            "Panom",
            alpha=self.alpha,
            references=self.references,
            start=self.start,
            steps=self.steps,
            inner=self.inner,
            rate=self.rate,
            count=self.count,
        )


class SearchOptions(TypedDict, total=False):
    """The fields of `Settings` that apply to a search, as keyword arguments."""

    prior: str | Sequence[str] | None
    effort: Effort
    seed: int
    jobs: int | None
    device: str
    time_limit: float | None
    progress: Progress | None
    study: str | Path | None
    scheduler: str | None


class Options(SearchOptions, total=False):
    """All fields of `Settings`, as keyword arguments."""

    flow: Any
    examples: Any
    beta: float | Panom | None


@dataclass(frozen=True)
class Settings:
    """The validated options of a run.

    Parameters
    ----------
    prior : str or sequence of str, optional
        Search only these priors. A string may list several, with commas.
    effort : {"quick", "normal", "thorough"}
        How many candidates and validation folds are used.
    seed : int
        One seed gives one result, for any `jobs`.
    jobs : int, optional
        The number of cores to use. By default, all.
    device : str
        The PyTorch device on which networks and flows run.
    time_limit : float, optional
        Seconds after which the best result so far is returned.
    progress : callable, optional
        Called with (label, finished count, total count).
    study : str or Path, optional
        A directory that stores finished fits, so that a repeated run resumes.
    scheduler : str, optional
        The address of a Dask scheduler that runs the fits.
    flow : Flow, str or Path, optional
        A flow prior, or its file.
    examples : sequence of arrays, optional
        Clean signals, from which PANOM adapts the weight of one sparse `prior`.
    beta : float or Panom, optional
        A fixed weight for the flow, or the settings by which it is adapted.

    Raises
    ------
    InputError
        If a value is invalid, or `device` is unavailable.
    """

    prior: str | Sequence[str] | None = None
    effort: Effort = "normal"
    seed: int = 0
    jobs: int | None = None
    device: str = "cpu"
    time_limit: float | None = None
    progress: Progress | None = None
    study: str | Path | None = None
    scheduler: str | None = None
    flow: Any = None
    examples: Any = None
    beta: float | Panom | None = None

    def __post_init__(self) -> None:
        if self.effort not in get_args(Effort):
            raise InputError(f"effort must be quick, normal or thorough, got {self.effort!r}")
        object.__setattr__(self, "seed", validate_integer("seed", self.seed))
        validate_optional_path("study", self.study)
        if self.jobs is not None:
            _check_count("jobs", self.jobs)
        if self.time_limit is not None:
            validate_positive("time_limit", self.time_limit)
        if self.progress is not None and not callable(self.progress):
            raise InputError(f"progress must be a function, got {self.progress!r}")
        self._check_beta()
        if self.device != "cpu" and not self.scheduler:
            _check_device(self.device)

    @property
    def uses_panom(self) -> bool:
        """Whether one prior is fitted under a fixed or adaptive weight, in place of a search."""
        return self.flow is not None or self.examples is not None

    def _check_beta(self) -> None:
        beta = self.beta
        if beta is not None and not self.uses_panom:
            raise InputError("beta is the weight of a flow, so it needs a flow")
        if isinstance(beta, Panom | None):
            return
        if not (isinstance(beta, Real) and math.isfinite(beta) and float(beta) >= 0):
            raise InputError(f"beta must be a finite number >= 0, got {beta!r}")


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be an integer >= 1, got {value!r}")


def _check_device(device: str) -> None:
    import torch  # Importing PyTorch takes a second.

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"cannot use the device {device!r}: {reason}") from None
