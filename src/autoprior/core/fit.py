"""The state of one prior being fitted to one problem, and the hardware that it runs on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import InputError
from .deadline import Deadline
from .typing import Shape


@dataclass(frozen=True)
class Hardware:
    """The resources of one fit.

    Parameters
    ----------
    device : str
        The PyTorch device for networks.
    threads : int
        Threads for compiled kernels or PyTorch. It exceeds 1 only for a fit that runs alone.
    cores : int
        Threads that `map` may use, because their cores would otherwise be idle.
    """

    device: str = "cpu"
    threads: int = 1
    cores: int = 1

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Return `function(item)` for each item, in order, computed on up to `cores` threads."""
        if self.cores == 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.cores) as pool:
            return list(pool.map(function, items))


class Fit(ABC):
    """One prior being fitted to one problem.

    Attributes
    ----------
    nbytes : int
        Bytes that the fit holds beyond a few copies of the signal. It limits the cache of fits.
    """

    nbytes = 0

    @abstractmethod
    def advance(self, steps: int) -> None:
        """Take `steps` more steps. The result must not depend on their division among calls."""

    @abstractmethod
    def estimate(self) -> ndarray:
        """Return the current estimate, of shape `problem.operator.signal_shape`."""


class Direct(Fit):
    """The fit of a prior that has a closed form, and therefore one step.

    Parameters
    ----------
    compute : callable
        Returns the estimate, of shape `problem.operator.signal_shape`. It is called once.
    """

    def __init__(self, compute: Callable[[], ndarray]) -> None:
        self._compute = compute
        self._estimate = np.empty(0)

    def advance(self, steps: int) -> None:
        """Compute the estimate, unless an earlier call did."""
        if not self._estimate.size:
            self._estimate = self._compute()

    def estimate(self) -> ndarray:
        """Return the estimate."""
        return self._estimate


class IteratorFit(Fit):
    """A fit whose steps are the items of `iterates`. After the last, it stays unchanged."""

    def __init__(self, iterates: Iterator[ndarray]) -> None:
        self._iterates = iterates
        self._estimate = np.empty(0)

    def advance(self, steps: int) -> None:
        """Consume up to `steps` iterates."""
        for _ in range(steps):
            self._estimate = next(self._iterates, self._estimate)

    def estimate(self) -> ndarray:
        """Return the latest iterate."""
        return self._estimate


def check_estimate_shape(estimate: ndarray, signal_shape: Shape) -> None:
    """Raise `InputError` if a prior's `estimate` has another shape, which might broadcast."""
    if np.shape(estimate) != signal_shape:
        raise InputError(
            f"a prior's estimate must have shape {signal_shape}, with channels last,"
            f" got {np.shape(estimate)}"
        )


def advance_fit(fit: Fit, steps: int, deadline: Deadline) -> int:
    """Take up to `steps` steps before `deadline` expires, and return how many were taken."""
    with deadline.enforce():
        for step in range(steps):
            if deadline.is_expired():
                return step
            fit.advance(1)
    return steps
