"""The result of `tune`, with the generalization bound of Sun, Zhao and Scarlett (Theorem 1)."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..core import ProblemKind
from ..core.arguments import validate_path
from ..reporting.scene import Scene
from ..runtime.atomic_write import write_atomically
from ..selection.evaluator import Trial
from ..selection.recipe import Recipe
from ..selection.selector import Selection

FAILURE_PROBABILITY = 0.05


@dataclass(frozen=True, eq=False)
class Tuning:
    """A tuned recipe, the search that selected it, and how well its score generalizes.

    Attributes
    ----------
    recipe : Recipe
        Its `score` is the mean metric on the examples.
    trials : tuple of Trial
        Each candidate's score.
    metric : str
        The metric's name.
    examples : int
        The number of examples.
    scene : Scene
        The first example before and after recovery.
    stopped : bool
        Whether the time limit or Ctrl-C cut the search short.
    """

    recipe: Recipe
    trials: tuple[Trial, ...] = field(repr=False)
    metric: str
    examples: int
    scene: Scene = field(repr=False)
    stopped: bool

    @classmethod
    def from_selection(cls, selection: Selection, metric: str, stopped: bool) -> Self:
        """Return the result of a selection on clean examples, under the metric of that name."""
        cases = selection.criterion.cases
        x, _ = selection.ensemble.combine_case(0)
        scene = Scene.from_problem(cases[0].problem, x)
        if cases[0].problem.kind is not ProblemKind.KSPACE:
            scene = replace(scene, truth=cases[0].target.reshape(x.shape))
        return cls(selection.recipe, selection.trials, metric, len(cases), scene, stopped)

    @property
    def candidates(self) -> int:
        """The number of candidates. A prior counts once for each step count that was scored."""
        return len(self.trials)

    @property
    def bound(self) -> float:
        """With probability 95%, the most by which the selection's expected loss exceeds the best.

        It holds for a loss in [0, 1].
        """
        return math.sqrt(2 / self.examples * math.log(2 * self.candidates / FAILURE_PROBABILITY))

    @property
    def gap(self) -> float | None:
        """The best training score minus the leave-one-out score, or None with one example."""
        if self.examples < 2:
            return None
        scores = np.array([trial.measures for trial in self.trials if np.isfinite(trial.score)])
        selected = (scores.sum(1, keepdims=True) - scores).argmax(0)
        return float(scores.mean(1).max() - scores[selected, range(self.examples)].mean())

    def describe_generalization(self) -> str:
        """Return `bound` and `gap` as sentences."""
        text = (
            f"With {self.examples} examples and {self.candidates:,} candidates, Theorem 1 puts the"
            f" selection's loss, on a scale of 0 to 1, within {self.bound:.2f} of the best one's,"
            f" with probability {1 - FAILURE_PROBABILITY:.0%}."
        )
        if self.bound >= 1:
            required_count = math.floor(self.examples * self.bound**2) + 1
            text += f" That bound is vacuous; it needs {required_count} examples to fall below 1."
        if self.gap is None:
            return f"{text} Validation needs a second example."
        return (
            f"{text} In leave-one-out validation, {self.metric} was {self.gap:.2g} below its"
            " training value."
        )

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report to `path`."""
        from ..reporting.results import build_tuning_page  # Matplotlib is slow to import.

        write_atomically(
            {validate_path("path", path): build_tuning_page(self).render_html().encode()}
        )
