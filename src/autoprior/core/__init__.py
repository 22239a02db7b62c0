"""The types that all layers share."""

from .check import Check
from .deadline import Deadline, DeadlineExceeded, check_deadline
from .fit import Direct, Fit, Hardware, IteratorFit, advance_fit
from .hashing import StoredRecord, compute_digest, derive_seed
from .holdout_score import HoldoutScore
from .noise import Noise
from .operator import Operator
from .prior import Prior
from .problem import Problem, ProblemKind
from .subclasses import iterate_subclasses
from .typing import Array, Effort, Shape, Window

__all__ = [
    "Array",
    "Check",
    "Deadline",
    "DeadlineExceeded",
    "Direct",
    "Effort",
    "Fit",
    "Hardware",
    "HoldoutScore",
    "IteratorFit",
    "Noise",
    "Operator",
    "Prior",
    "Problem",
    "ProblemKind",
    "Shape",
    "StoredRecord",
    "Window",
    "advance_fit",
    "check_deadline",
    "compute_digest",
    "derive_seed",
    "iterate_subclasses",
]
