"""Prepares a problem for the priors, and maps their estimate back."""

from dataclasses import dataclass, replace
from typing import Self

from numpy import ndarray

from ..core import Check, Noise, Problem, ProblemKind
from ..noise.description import NoiseDescription
from ..noise.image_analysis import MIN_IMAGE_SIZE, ImageAnalysis
from ..noise.residual_check import limit_residual
from ..noise.stabilization import StabilizedProblem
from .deblurring import preprocess_deblurring_problem


@dataclass(frozen=True, eq=False)
class PreparedProblem:
    """A problem with its noise estimated, and for denoising also made uniform.

    Attributes
    ----------
    original : Problem
        The user's problem.
    problem : Problem
        The problem that priors are fitted to.
    stabilized : StabilizedProblem, optional
        For denoising, the variance-stabilizing transform between the two.
    analysis : ImageAnalysis, optional
        For the denoising of an image, the tested noise model behind that transform.
    """

    original: Problem
    problem: Problem
    stabilized: StabilizedProblem | None = None
    analysis: ImageAnalysis | None = None

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """Prepare `problem`."""
        if problem.is_denoising and problem.is_image and min(problem.shape) >= MIN_IMAGE_SIZE:
            analysis = ImageAnalysis.from_image(problem.y, problem.noise)
            selection = analysis.selection
            repaired = (
                problem if analysis.image is problem.y else replace(problem, y=analysis.image)
            )
            stabilized = StabilizedProblem.from_models(repaired, selection.models, selection.mixing)
            return cls(problem, stabilized.problem, stabilized, analysis)
        if problem.kind is ProblemKind.DENOISING:
            stabilized = StabilizedProblem.from_problem(problem)
            return cls(problem, stabilized.problem, stabilized)
        return cls(problem, preprocess_deblurring_problem(problem))

    @property
    def noise_models(self) -> tuple[Noise, ...]:
        """For denoising, the noise that is assumed: one model, or one per channel."""
        return self.stabilized.noise if self.stabilized else ()

    @property
    def noise_descriptions(self) -> tuple[NoiseDescription, ...]:
        """For the denoising of an image, a description of each of `noise_models`."""
        return self.analysis.descriptions if self.analysis else ()

    @property
    def has_processed_noise(self) -> bool:
        """Whether the noise fits no model, so that it cannot be simulated for validation."""
        return self.analysis is not None and self.analysis.selection.is_processed

    def restore_estimate(self, x: ndarray) -> tuple[ndarray, tuple[Check, ...]]:
        """Map an estimate for `problem` to one for `original`, and return it with its checks."""
        if not self.stabilized:
            return x, ()
        x = self.stabilized.restore(x)
        checks: tuple[Check, ...] = ()
        if self.analysis:
            checks = (*self.analysis.selection.checks, *limit_residual(x, self.analysis))
        return self.original.enforce_constraints(x), checks

    def restore_error(self, error: float | None) -> float | None:
        """Map a root-mean-square error to the units of `original`."""
        if error is None or not self.stabilized:
            return error
        return error * self.stabilized.rms_std
