"""Hyperparameter search. It sees only dataclass candidates and `evaluate(candidates, steps)`."""

from .greedy import fine_tune
from .halving import compute_rungs, run_successive_halving
from .plan import Plan
from .space import Axis, Evaluate, Space

__all__ = [
    "Axis",
    "Evaluate",
    "Plan",
    "Space",
    "compute_rungs",
    "fine_tune",
    "run_successive_halving",
]
