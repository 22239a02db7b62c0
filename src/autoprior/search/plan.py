"""The search of one prior class: successive halving, fine-tuning, then a longer run of the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .greedy import fine_tune
from .halving import run_successive_halving
from .space import Evaluate, Space


@dataclass(frozen=True)
class Plan:
    """The candidates and step counts of one prior class's search.

    Attributes
    ----------
    candidates : sequence of dataclass instances
        The candidates of the first rung.
    rungs : sequence of int
        The total number of steps after which candidates are scored, for each rung of halving.
    eta : int
        The best ``1 / eta`` of the candidates pass each rung.
    space : Space
        The axes to fine-tune, at the step count of the last rung.
    rounds : int or None
        The maximum number of fine-tuning rounds. None continues down to each axis's resolution.
    max_steps : int
        The step count for the best candidate alone, if it exceeds that of the last rung.
    min_gain : float
        If finite, the step count doubles up to `max_steps` while each doubling raises the score by
        at least this much. Otherwise it goes to `max_steps` at once.
    schedule : callable or None
        Returns the step count of a candidate that follows a fixed schedule, and so is scored only
        at its end.
    finalists : int
        The number of best candidates that may join the ensemble.
    repeats : int
        The number of fits, from different seeds, that a finalist's estimate averages.
    """

    candidates: Sequence[Any]
    rungs: Sequence[int] = (1,)
    eta: int = 3
    space: Space = field(default_factory=Space)
    rounds: int | None = None
    max_steps: int = 0
    min_gain: float = -math.inf
    schedule: Callable[[Any], int] | None = None
    finalists: int = 1
    repeats: int = 1

    def run(self, evaluate: Evaluate) -> Any:
        """Run the search with the scores of `evaluate`, and return the best candidate."""
        steps = self.rungs[-1]
        best = run_successive_halving(self.candidates, evaluate, self.rungs, self.eta)
        best = fine_tune(best, self.space, evaluate, steps, self.rounds)
        (score,) = evaluate([best], steps)
        while steps < self.max_steps:
            if math.isfinite(self.min_gain):
                steps = min(2 * steps, self.max_steps)
            else:
                steps = self.max_steps
            previous_score = score
            (score,) = evaluate([best], steps)
            if score - previous_score < self.min_gain:
                break
        return best
