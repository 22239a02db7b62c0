"""Validation of upscaling, on the same task one scale down."""

from dataclasses import replace

from ...operators import Downsample
from ..criterion import Criterion, CriterionId, ValidationCase
from .local_holdout import LocalHoldout


class Downscaling(LocalHoldout):
    """Photos are statistically similar across scales, so the measurements serve as a target."""

    description = "the same upscaling at a lower resolution"

    def build_criterion(self) -> Criterion:
        """Return cases that recover each tile's measurements from a downsampled copy."""
        problem = self.problem
        factor = problem.operator.stride or 1
        cases = []
        for window in self.windows:
            y = problem.crop(window).y
            shift_count = 2 if min(y.shape[:-1]) > 2 * factor else 1
            for shift in range(shift_count):
                target = y[(slice(shift, None),) * problem.ndim]
                operator = Downsample(target.shape[:-1], factor, problem.channels)
                downscaled = replace(problem, operator=operator, y=operator.forward(target))
                cases.append(ValidationCase.from_signal(downscaled, target, self.scale))
        return Criterion(CriterionId.DOWNSCALING, cases)
