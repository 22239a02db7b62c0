"""A normalizing flow as a prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray

from ...core import Hardware, Problem
from ...core.weighted import WeightedFit, WeightedPrior
from ...preprocessing.tiling import Tiling
from .flow import Flow
from .latent_fit import LatentFit, compute_latent_norms
from .patch_grid import PatchGrid

PATCH_SIZE_PER_OVERLAP = 3


@dataclass(frozen=True)
class FlowPrior(WeightedPrior):
    """Maximum a posteriori estimation in the latent space of a flow.

    The class sets no `name`, so it is not in the registry: it has no default `flow`. Its problems
    are normalized by ``flow.example_set.normalize_problem``, and not to a standard deviation of 1.

    Parameters
    ----------
    flow : Flow
    weight : float
        The factor beta of the flow's log density.
    step_count : int
        The number of steps over which the learning rate decays to 0.
    """

    supported_ndims = (1, 2)

    flow: Flow
    weight: float = 1.0
    step_count: int = 100

    def start(self, problem: Problem, seed: int, hardware: Hardware) -> WeightedFit:
        """Create a fit from z = 0, which is deterministic."""
        problem = self.flow.example_set.apply_noise_floor(problem)
        return self.start_batch([problem], np.array([self.weight]), self.step_count, hardware)

    def start_batch(
        self, problems: Sequence[Problem], weights: ndarray, step_count: int, hardware: Hardware
    ) -> WeightedFit:
        """Create a fit that decodes all `problems` in one call of the network."""
        return LatentFit(self.flow, problems, weights, step_count, hardware.device)

    @torch.no_grad()
    def compute_norms(self, signals: ndarray, problem: Problem) -> ndarray:
        """Return the RMS of each signal's latents."""
        grid = PatchGrid(signals.shape[1:], self.flow.shape, "cpu")
        patches = grid.extract_patches(torch.from_numpy(signals))
        z, _ = self.flow.prepare_network("cpu").encode(patches)
        return compute_latent_norms(z, len(signals))

    def build_tiling(self, problem: Problem) -> Tiling:
        """Return the tiles that are fitted independently, each with its own weight.

        Under a pointwise operator, no measurement couples patches, so each patch is a tile.
        """
        if not problem.operator.pointwise:
            return Tiling.from_problem(problem)
        patch_shape = self.flow.shape[:-1]
        overlap = min(patch_shape) // PATCH_SIZE_PER_OVERLAP
        tiling = Tiling.from_patch_size(problem.shape, patch_shape, overlap)
        return tiling.drop_complete_tiles(problem)
