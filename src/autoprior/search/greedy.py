"""Greedy fine-tuning: Algorithm 2 and section 3.2 of Sun, Zhao and Scarlett (2021)."""

import itertools
from dataclasses import replace
from typing import Any

from .space import Axis, Evaluate, Space

RESOLUTION_TOLERANCE = 1e-9
"""The relative rounding error allowed when an increment is compared with an axis's resolution."""
DECIMALS = 12
"""Proposed values are rounded, so that the same value reached in two ways is one candidate."""


def fine_tune(
    best: Any, space: Space, evaluate: Evaluate, steps: int, rounds: int | None = None
) -> Any:
    """Improve a candidate by coordinate search, with increments that halve in each round.

    Parameters
    ----------
    best : dataclass instance
        The starting candidate.
    space : Space
        The fields to vary. All values of a categorical axis are tried in the first round.
    evaluate : Evaluate
        Scores candidates.
    steps : int
        The step count at which candidates are scored.
    rounds : int, optional
        The maximum number of rounds. By default, each axis is refined down to its resolution.

    Returns
    -------
    dataclass instance
        The best candidate found. A tie keeps the earlier one.
    """
    schedules = [_compute_increments(axis, getattr(best, name)) for name, axis in space.items()]
    for increments in itertools.islice(itertools.zip_longest(*schedules), rounds):
        for (name, axis), increment in zip(space.items(), increments, strict=True):
            if increment is None:
                continue
            current = getattr(best, name)
            values = _propose_values(axis, current, increment)
            neighbors = [replace(best, **{name: value}) for value in values if value != current]
            candidates = [best, *neighbors]
            scores = list(evaluate(candidates, steps))
            best = candidates[scores.index(max(scores))]
    return best


def _compute_increments(axis: Axis, start: Any) -> list[float]:
    """Halve the distance from `start` to the nearest other value, down to `axis.resolution`."""
    if not axis.resolution:
        return [0]  # One round, which tries every category.
    increment = min((abs(value - start) for value in axis.values if value != start), default=0) / 2
    increments = []
    while increment >= axis.resolution * (1 - RESOLUTION_TOLERANCE):
        increments.append(increment)
        increment /= 2
    return increments


def _propose_values(axis: Axis, current: Any, increment: float) -> list[Any]:
    if not axis.resolution:
        return list(axis.values)
    if isinstance(current, int):
        increment = round(increment)
    return [
        round(value, DECIMALS)
        for value in (current - increment, current + increment)
        if axis.lowest <= value <= axis.highest
    ]
