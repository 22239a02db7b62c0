"""Successive halving: Algorithm 1 of Sun, Zhao and Scarlett (2021)."""

from collections.abc import Sequence
from typing import Any

from .space import Evaluate


def compute_rungs(max_steps: int, rung_count: int, eta: int = 3) -> tuple[int, ...]:
    """Return `rung_count` step counts, each >= 1, that grow by a factor `eta` up to `max_steps`."""
    return tuple(max(1, max_steps // eta**exponent) for exponent in reversed(range(rung_count)))


def run_successive_halving(
    candidates: Sequence[Any], evaluate: Evaluate, rungs: Sequence[int], eta: int = 3
) -> Any:
    """Return the best candidate, after keeping the best ``1 / eta`` (at least one) at each rung.

    `rungs` holds the total step count at which each rung scores its candidates.
    """
    for steps in rungs:
        scores = evaluate(candidates, steps)
        ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
        survivor_count = max(1, len(ranked) // eta)
        candidates = [candidate for _, candidate in ranked[:survivor_count]]
    return candidates[0]
