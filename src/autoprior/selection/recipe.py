"""A recipe, which is the outcome of model selection, and its JSON file."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ..core import Prior, StoredRecord
from ..core.arguments import check_type, validate_path
from ..core.prior import format_settings
from ..errors import InputError
from ..runtime.atomic_write import write_atomically
from .prior_schema import build_prior, build_prior_record, get_stored_settings

FORMAT = "autoprior-recipe"
VERSION = 1


@dataclass(frozen=True, eq=False)
class ChannelColumns:
    """Maps the channels of a problem to the columns of a table, which recipes describe.

    Attributes
    ----------
    indices : ndarray of int, shape (channels,)
        The column of each channel. A column may have several channels, or none.
    column_count : int
    """

    indices: ndarray
    column_count: int

    def average_channels(self, values: ArrayLike, default: float) -> ndarray:
        """Return each column's mean of its channels' `values`, or `default` if it has none."""
        sums = np.bincount(self.indices, np.asarray(values), self.column_count)
        counts = np.bincount(self.indices, minlength=self.column_count)
        return np.divide(sums, counts, out=np.full(len(sums), default), where=counts > 0)


@dataclass(frozen=True)
class Member:
    """One prior of an ensemble.

    Parameters
    ----------
    prior : Prior
        The prior, with its settings.
    steps : int
        The number of steps of each fit.
    weight : tuple of float
        Its weight in the ensemble: one value, or one per column of a table.
    repeats : int
        The number of fits, from different seeds, that are averaged.

    Raises
    ------
    InputError
        If a count is below 1, or a weight is negative or not finite.
    """

    prior: Prior
    steps: int = 1
    weight: tuple[float, ...] = (1.0,)
    repeats: int = 1

    def __post_init__(self) -> None:
        check_type("prior", self.prior, Prior)
        for name in ("steps", "repeats"):
            count = getattr(self, name)
            if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 1:
                raise InputError(f"{name} must be an integer >= 1, got {count!r}")
            object.__setattr__(self, name, int(count))
        weights = tuple(self.weight) if np.iterable(self.weight) else ()
        if not weights or not all(
            isinstance(w, Real) and 0 <= float(w) < math.inf for w in weights
        ):
            raise InputError(f"weight must be a tuple of finite numbers >= 0, got {self.weight!r}")
        object.__setattr__(self, "weight", weights)

    def __str__(self) -> str:
        details = [format_settings(self.prior)]
        if self.steps not in (1, getattr(self.prior, "rounds", 1)):
            details.append(f"{self.steps} steps")
        text = ", ".join(filter(None, details))
        return f"{np.mean(self.weight):4.0%} {self.prior.name}  {text}".rstrip()


@dataclass(frozen=True)
class Recipe:
    """A weighted ensemble of priors, which can be stored and applied to other signals.

    Parameters
    ----------
    members : tuple of Member
        The priors and their weights.
    score : float, optional
        The validation score with which it was selected. Higher is better.

    Raises
    ------
    InputError
        If `members` is not a sequence of `Member`.
    """

    members: tuple[Member, ...]
    score: float | None = None

    def __post_init__(self) -> None:
        check_type("members", self.members, Sequence)
        for member in self.members:
            check_type("each of members", member, Member)

    def __str__(self) -> str:
        return "\n".join(map(str, self.members))

    @classmethod
    def single(cls, prior: str, steps: int = 1, **settings: Any) -> Self:
        """Return the recipe of one prior with fixed settings.

        Parameters
        ----------
        prior : str
            The prior's name, such as "tv".
        steps : int
            The number of steps of its fit.
        **settings
            Its settings. Those that are omitted take their defaults.

        Raises
        ------
        InputError
            If the prior or a setting is unknown or invalid.
        """
        return cls((Member(build_prior(prior, settings), steps),))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the recipe in the JSON file at `path`.

        Raises
        ------
        InputError
            If the file is not a valid recipe, or needs a later release.
        """
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] != FORMAT:
                raise InputError(f"its format is {stored['format']!r}")
            if stored["version"] != VERSION:
                raise InputError(f"it has version {stored['version']}; upgrade autoprior")
            return cls(tuple(_decode_member(**m) for m in stored["members"]), stored.get("score"))
        except KeyError as error:
            raise InputError(f"{path} is not a usable recipe: it has no {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a usable recipe: {error}") from None

    def save(self, path: str | Path) -> None:
        """Write the recipe to `path` as JSON, atomically."""
        write_atomically({validate_path("path", path): self.to_json().encode()})

    def to_json(self) -> str:
        """Return the text of the recipe's file."""
        members = [_encode_member(member) for member in self.members]
        stored = {"format": FORMAT, "version": VERSION, "score": self.score, "members": members}
        return json.dumps(stored, indent=2, default=np.generic.item) + "\n"

    @property
    def stored_record(self) -> StoredRecord:
        """The form in which the recipe enters the fingerprint of a study's input."""
        members = tuple(
            StoredRecord(
                "Member",
                prior=build_prior_record(member.prior),
                steps=member.steps,
                weight=member.weight,
                repeats=member.repeats,
            )
            for member in self.members
        )
        return StoredRecord("Recipe", members=members, score=self.score)

    def compute_weights(self, channel_count: int) -> ndarray:
        """Return weights of shape (members, channel_count) that sum to 1 over the members.

        Raises
        ------
        InputError
            If the recipe is for another number of columns, or a column has no weight.
        """
        for member in self.members:
            if len(member.weight) not in (1, channel_count):
                raise InputError(
                    f"the recipe is for {len(member.weight)} columns,"
                    f" but the signal has {channel_count}"
                )
        weights = np.array([np.broadcast_to(m.weight, channel_count) for m in self.members])
        if not self.members or not weights.sum(0).all():
            raise InputError("the recipe gives no prior any weight")
        return weights / weights.sum(0)

    def expand_columns(self, columns: ChannelColumns) -> Self:
        """Return the recipe for a table's columns, given this one for the channels of a problem.

        A column gets the mean weight of its channels, or of all channels if it has none.
        """
        members = []
        for member in self.members:
            if len(member.weight) > 1:
                weights = columns.average_channels(member.weight, float(np.mean(member.weight)))
                member = replace(member, weight=tuple(weights.tolist()))
            members.append(member)
        return replace(self, members=tuple(members))

    def select_columns(self, columns: ChannelColumns) -> Self:
        """Return the recipe for the channels of a problem, given this one for a table's columns."""
        weights = self.compute_weights(columns.column_count)[:, columns.indices].tolist()
        members = tuple(
            replace(member, weight=tuple(member_weights))
            for member, member_weights in zip(self.members, weights, strict=True)
        )
        return replace(self, members=members)


def is_recipe_file(path: Path) -> bool:
    """Return whether the file at `path` declares the recipe format, of any version."""
    try:
        return json.loads(path.read_bytes())["format"] == FORMAT
    except ValueError, KeyError, TypeError:
        return False


def _encode_member(member: Member) -> dict[str, Any]:
    return {
        "prior": member.prior.name,
        "steps": member.steps,
        "weight": member.weight,
        "repeats": member.repeats,
        "settings": get_stored_settings(member.prior),
    }


def _decode_member(
    prior: str, settings: dict[str, Any], steps: int = 1, weight: Any = (1.0,), repeats: int = 1
) -> Member:
    return Member(build_prior(prior, settings), steps, tuple(weight), repeats)
