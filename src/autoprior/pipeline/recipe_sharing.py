"""Groups similar problems, so that each group needs only one model selection."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..selection.recipe import Recipe
from .signal_profile import MAX_DISTANCE, SignalProfile

BASE_GROUP_LIMIT = 5
PROBLEMS_PER_EXTRA_GROUP = 100
"""With `BASE_GROUP_LIMIT`, this bounds the number of selections: 15 for 1,000 frames."""
MAX_TYPICAL_DISTANCE = MAX_DISTANCE / 4
"""Problems this close to the median profile are equally typical, and the middle one is taken."""


@dataclass(eq=False)
class RecipeGroup:
    """The profile of the problem that a recipe is selected on, and then that recipe."""

    profile: SignalProfile
    recipe: Recipe | None = None


@dataclass(frozen=True)
class Assignment:
    """The group of one problem.

    Attributes
    ----------
    group : RecipeGroup
    is_representative : bool
        Whether the group's recipe is to be selected on this problem.
    is_suited : bool
        False if the limit on groups was reached, and this is only the nearest one.
    """

    group: RecipeGroup
    is_representative: bool = False
    is_suited: bool = True


class RecipePool:
    """The groups of one kind of problem, which persist from one batch to the next."""

    def __init__(self) -> None:
        self._groups: list[RecipeGroup] = []
        self._problem_count = 0

    def assign_groups(self, profiles: Mapping[int, SignalProfile]) -> dict[int, Assignment]:
        """Return the assignment of each index, and create groups for those that none suits."""
        # A group has no recipe if its selection raised an error.
        self._groups = [group for group in self._groups if group.recipe]
        self._problem_count += len(profiles)
        group_limit = BASE_GROUP_LIMIT + self._problem_count // PROBLEMS_PER_EXTRA_GROUP
        assignments = {}
        pending = dict(profiles)
        for group in self._groups:
            pending = _remove_suited(pending, group)
        while pending:
            index = _find_typical_index(pending)
            if len(self._groups) >= group_limit and self._list_usable_groups(pending[index]):
                break
            group = RecipeGroup(pending.pop(index))
            self._groups.append(group)
            assignments[index] = Assignment(group, is_representative=True)
            pending = _remove_suited(pending, group)
        for index in profiles.keys() - assignments.keys():
            assignments[index] = self._assign_nearest_group(profiles[index])
        return assignments

    def _list_usable_groups(self, profile: SignalProfile) -> list[RecipeGroup]:
        """The recipe of a blank signal is used only for other blank signals."""
        if not profile.structured_count:
            return self._groups
        return [group for group in self._groups if group.profile.structured_count]

    def _assign_nearest_group(self, profile: SignalProfile) -> Assignment:
        usable = self._list_usable_groups(profile) or self._groups
        suited = [group for group in usable if profile.is_suited_by(group.profile)]
        nearest = min(suited or usable, key=lambda g: profile.compute_distance(g.profile.features))
        return Assignment(nearest, is_suited=bool(suited))


def _remove_suited(
    profiles: Mapping[int, SignalProfile], group: RecipeGroup
) -> dict[int, SignalProfile]:
    return {
        index: profile
        for index, profile in profiles.items()
        if not profile.is_suited_by(group.profile)
    }


def _find_typical_index(profiles: Mapping[int, SignalProfile]) -> int:
    """Return the index nearest to the median profile. Blank signals are taken last."""
    indices = [index for index, profile in profiles.items() if profile.structured_count]
    indices = indices or list(profiles)
    features = np.ma.masked_invalid([profiles[index].features for index in indices])
    median = np.ma.median(features, 0).filled(np.nan)
    distances = np.array([profiles[index].compute_distance(median) for index in indices])
    typical = np.compress(distances <= max(distances.min(), MAX_TYPICAL_DISTANCE), indices)
    middle = list(profiles)[len(profiles) // 2]
    return int(typical[np.abs(typical - middle).argmin()])
