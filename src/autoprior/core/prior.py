"""The base class of priors."""

import itertools
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from ..errors import InputError
from ..search import Space
from .fit import Fit, Hardware
from .problem import Problem

BUILTIN_PRIOR_NAMES = frozenset(
    {
        "autoregression",
        "calendar",
        "components",
        "conv-decoder",
        "deep-decoder",
        "dip",
        "gaussian-process",
        "learned",
        "patches",
        "relations",
        "smoothness",
        "spectra",
        "tv",
        "wavelet",
    }
)
"""Reserved names. They are listed here because a user's class can be defined before the built-in
priors are imported."""

_definition_counter = itertools.count()


@dataclass(frozen=True)
class Prior(ABC):
    """Base class of priors: a frozen dataclass whose fields are hyperparameters.

    An instance is one candidate of a search. A subclass that sets `name` is registered by being
    defined, and a later definition replaces an earlier one of the same name. Priors receive
    problems that are normalized so that the signal has mean about 0 and std about 1.

    Attributes
    ----------
    name : str
        The identifier in ``prior=`` options and in recipe files. Matching ignores case.
    rank : int
        Priors are searched in ascending rank, so that cheap ones finish within a time limit.
    supported_ndims : tuple of int
        The numbers of signal axes, without the channel axis, that the prior handles.
    enabled_by_default : bool
        Whether a user-defined prior joins the search when no priors are named. For the built-in
        priors, `autoprior.selection.default_candidates` decides.
    self_tuned : bool
        Whether a fit tunes itself on all measurements. The ensemble then departs from this prior
        only for a significant gain in the validation score.
    compiled : bool
        Whether its steps are long calls that release the GIL, even on a small signal.

    Raises
    ------
    InputError
        When a subclass is defined whose `name` is malformed or belongs to a built-in prior.
    """

    name: ClassVar[str]
    rank: ClassVar[int] = 0
    supported_ndims: ClassVar[tuple[int, ...]] = (1, 2)
    enabled_by_default: ClassVar[bool] = True
    self_tuned: ClassVar[bool] = False
    compiled: ClassVar[bool] = False
    _definition_index: ClassVar[int]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        name = vars(cls).get("name")
        if name is None:
            return
        if not isinstance(name, str) or not name or name != name.strip() or "," in name:
            raise InputError(
                f"{cls.__name__}.name must be a non-empty string without commas or surrounding"
                f" whitespace, got {name!r}"
            )
        if name.lower() in BUILTIN_PRIOR_NAMES and not is_builtin_prior(cls):
            raise InputError(f"{cls.__name__}.name must not be a built-in prior's, got {name!r}")
        # This registers the class. A refused one stays in `__subclasses__` until it is collected.
        cls._definition_index = next(_definition_counter)

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        """Return whether `problem.ndim` is in `supported_ndims` and `suits(problem)` holds."""
        return problem.ndim in cls.supported_ndims and cls.suits(problem)

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Return whether the prior can solve `problem`. The default accepts every problem.

        Parameters
        ----------
        problem : Problem
            A problem whose number of axes is in `supported_ndims`.

        Returns
        -------
        bool
            If False, the default search skips the prior, and naming it raises `InputError`.
        """
        return True

    @classmethod
    def space(cls, problem: Problem) -> Space:
        """Return the hyperparameter values to search. The default has no axes.

        Parameters
        ----------
        problem : Problem
            The problem, or one tile of it.

        Returns
        -------
        Space
            An `Axis` for each field to vary. A user-defined prior is searched on their full grid.
        """
        return Space()

    def canonicalize(self, problem: Problem) -> Self:
        """Return one representative of all candidates that give the same fit on `problem`."""
        return self

    def turn(self, hardware: Hardware) -> AbstractContextManager:
        """Return the context manager that is held while a fit of this prior runs.

        Parameters
        ----------
        hardware : Hardware
            The device and threads of the fit.

        Returns
        -------
        contextlib.AbstractContextManager
            A lock, if fits cannot share the device. The default does nothing.
        """
        return nullcontext()

    @abstractmethod
    def start(self, problem: Problem, seed: int, hardware: Hardware) -> Fit:
        """Create a fit that has taken no steps.

        Parameters
        ----------
        problem : Problem
            The normalized problem. Its arrays must not be modified.
        seed : int
            The seed of all random draws in the fit.
        hardware : Hardware
            The device and threads that the fit may use.

        Returns
        -------
        Fit
            Its estimate has shape ``(*problem.shape, problem.channels)``.
        """


def is_builtin_prior(prior_class: type[Prior]) -> bool:
    """Return whether `prior_class` is defined in this package."""
    return prior_class.__module__.startswith("autoprior.")


def format_settings(prior: Prior) -> str:
    """Return "name=value, ...". A field with `repr=False` appears only if it is not its default."""
    settings = []
    for field in fields(prior):
        value = getattr(prior, field.name)
        if field.repr or value != field.default:
            settings.append(f"{field.name}={value}")
    return ", ".join(settings)
