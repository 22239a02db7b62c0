"""Fits a batch of problems in the latent space of a flow."""

import math
from collections.abc import Sequence

import torch
from numpy import ndarray
from torch import Tensor

from ...core import Problem
from ...core.weighted import WeightedFit
from ...solvers.optimizers import Adam
from .flow import Flow
from .likelihood import Likelihood
from .patch_grid import PatchGrid

LEARNING_RATE = 0.5
"""The initial learning rate, in standard deviations of a latent."""
ADAM_BETAS = (0.7, 0.9)


def compute_latent_norms(z: Tensor, signal_count: int) -> ndarray:
    """Return each signal's RMS latent, from `z` of shape (signal_count * patches, values)."""
    return z.reshape(signal_count, -1).square().mean(1).sqrt().cpu().numpy()


class LatentFit(WeightedFit):
    """Minimize ``-log p(y | G(z)) - beta log p(G(z))`` over z by Adam, from z = 0.

    G is the flow's decoder, so ``-log p(G(z)) = |z|^2 / 2 + log |det G'(z)|`` up to a constant.

    Parameters
    ----------
    flow : Flow
    problems : sequence of Problem
        They have equal shapes and a noise model each, in the flow's units.
    weights : ndarray of shape (len(problems),)
        Beta for each problem.
    step_count : int
        The learning rate decays linearly to 0 over this many steps.
    device : str
    """

    def __init__(
        self,
        flow: Flow,
        problems: Sequence[Problem],
        weights: ndarray,
        step_count: int,
        device: str,
    ) -> None:
        self.weights = weights
        self._network = flow.prepare_network(device)
        self._step_count = step_count
        self._likelihood = Likelihood(problems, device)
        self._grid = PatchGrid(problems[0].operator.signal_shape, flow.shape, device)
        patch_count = len(problems) * self._grid.patch_count
        self._z = torch.zeros(patch_count, math.prod(flow.shape), device=device)
        self._optimizer = Adam(self._z, ADAM_BETAS)
        self._decode()

    def advance(self, steps: int) -> None:
        """Take `steps` steps of Adam."""
        weights = self._z.new_tensor(self.weights).repeat_interleave(self._grid.patch_count)
        for _ in range(steps):
            data_gradient = self._likelihood.compute_gradient(self._x.detach())
            with torch.enable_grad():
                # This has the gradient of the data term and the determinant, though not the value.
                surrogate = (self._x * data_gradient).sum() + self._log_det @ weights
            gradient = torch.autograd.grad(surrogate, self._leaf)[0] + weights[:, None] * self._z
            remaining_fraction = 1 - self._optimizer.step_count / self._step_count
            self._optimizer.step(gradient, LEARNING_RATE * max(remaining_fraction, 0))
            self._decode()

    def estimate_batch(self) -> ndarray:
        """Return G(z)."""
        return self._x.detach().cpu().numpy()

    def compute_prior_norms(self) -> ndarray:
        """Return the RMS of each problem's latents."""
        return compute_latent_norms(self._z, len(self._x))

    def compute_residual_norms(self) -> ndarray:
        """Return the RMS residuals in multiples of the noise std."""
        return self._likelihood.compute_residual_norms(self._x.detach()).cpu().numpy()

    @torch.enable_grad()
    def _decode(self) -> None:
        """Compute G(z), and keep its graph for the next step."""
        self._leaf = self._z.clone().requires_grad_()
        patches, self._log_det = self._network.decode(self._leaf)
        self._x = self._grid.blend_patches(patches)
