"""A multiscale convolutional coupling flow, for series and images with channels last.

Each level splits the signal by the Haar transform, and maps the details to a standard normal given
the coarse signal, by affine couplings (Dinh et al., 2017, "Density estimation using Real NVP").
The coarsest signal is modelled as a Gaussian. The linear parts are estimated in closed form, so
training starts from a Gaussian model and only the couplings learn.

`storage.TENSOR_NAME_PARTS` maps the attributes of these modules to their names in flow files.
"""

import math

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from ...core import Shape

MAX_COARSEST_POSITIONS = 64
"""Levels are added until the coarsest signal has at most this many positions."""
MAX_REGRESSION_INPUTS = 768
"""A level whose coarse signal has more values does not predict its details linearly."""
MAX_LOG_SCALE = 0.7
"""Bounds a coupling's log scale. A larger one lets a fit gain likelihood by flattening."""
KERNEL_SIZES = {1: 7, 2: 3}
"""By number of signal axes."""
VARIANCE_PSEUDOCOUNT = 30
"""A position's variance is shrunk toward its band's mean with the weight of this many signals."""
ROUNDING_TOLERANCE = 1e-9


def compute_level_count(shape: Shape) -> int:
    """Return how often a signal of `shape`, without its channel axis, is halved."""
    exact_count = math.log(math.prod(shape) / MAX_COARSEST_POSITIONS, 2 ** len(shape))
    level_count = max(math.ceil(exact_count - ROUNDING_TOLERANCE), 1)
    return min(level_count, int(math.log2(min(shape))))


class Coupling(nn.Module):
    """Computes a shift and a log scale for some details, from the others and the coarse signal.

    Parameters
    ----------
    mask : Tensor of shape (*shape, bands)
        1 for the details that are conditioned on, and 0 for those that are transformed.
    channels : int
        The channels of the coarse signal.
    width : int
        The hidden channels.
    """

    mask: Tensor

    def __init__(self, mask: Tensor, channels: int, width: int) -> None:
        super().__init__()
        *shape, band_count = mask.shape
        convolution = nn.Conv1d if len(shape) == 1 else nn.Conv2d
        kernel_size = KERNEL_SIZES[len(shape)]
        padding = kernel_size // 2
        self.register_buffer("mask", mask, persistent=False)
        self.input_layer = convolution(
            band_count + channels, width, kernel_size, padding=padding, bias=False
        )
        # A bias for each position suits aligned examples, such as faces.
        self.position_bias = nn.Parameter(torch.zeros(*shape, width))
        self.pointwise_layer = nn.Linear(width, width)
        self.output_layer = convolution(width, 2 * band_count, kernel_size, padding=padding)
        for parameter in self.output_layer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, details: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """Return the shift and log scale. They have the shape of `details`, and 0 in the mask."""
        inputs = torch.cat([details * self.mask, coarse], -1)
        hidden = self.input_layer(inputs.movedim(-1, 1)).movedim(1, -1) + self.position_bias
        hidden = hidden + self.pointwise_layer(hidden.relu()).relu()
        shift, log_scale = self.output_layer(hidden.movedim(-1, 1)).movedim(1, -1).chunk(2, -1)
        complement = 1 - self.mask
        return shift * complement, log_scale.contiguous().tanh() * (MAX_LOG_SCALE * complement)


class Level(nn.Module):
    """Maps a signal to a coarse signal of half its size, `shape`, and standard normal details."""

    haar_matrix: Tensor
    regression_matrix: Tensor
    principal_axes: Tensor
    std: Tensor
    coarse_std: Tensor

    def __init__(self, shape: Shape, channels: int, width: int) -> None:
        super().__init__()
        self.shape = shape
        self.channels = channels
        block_size = 2 ** len(shape)
        band_count = (block_size - 1) * channels
        position_count = math.prod(shape)
        input_count = position_count * channels
        if input_count > MAX_REGRESSION_INPUTS:
            input_count = 0
        haar_matrix = np.kron(hadamard(block_size), np.eye(channels)) / block_size**0.5
        self.register_buffer("haar_matrix", torch.tensor(haar_matrix).float(), persistent=False)
        self.register_buffer(
            "regression_matrix", torch.zeros(input_count, position_count * band_count)
        )
        self.register_buffer("principal_axes", torch.eye(band_count))
        self.register_buffer("std", torch.ones(*shape, band_count))
        self.register_buffer("coarse_std", torch.ones(()))

        parity = torch.tensor(np.indices(shape).sum(0) % 2).float()
        checkerboard = parity[..., None].expand(*shape, band_count)
        empty_mask = torch.zeros(*shape, band_count)
        masks = [empty_mask, checkerboard, 1 - checkerboard]
        if channels > 1:  # The strongest principal components predict the scale of the others.
            is_strong = torch.arange(band_count) >= band_count - block_size + 1
            masks.append(empty_mask + is_strong)
        self.couplings = nn.ModuleList(Coupling(mask, channels, width) for mask in masks)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the coarse signals, the flat latents, and the log determinants of `decode`."""
        coarse, details = self._apply_haar(x)
        details = (details - self._predict_details(coarse)) @ self.principal_axes / self.std
        context = coarse / self.coarse_std
        log_det = self.std.log()
        for coupling in self.couplings:
            shift, log_scale = coupling(details, context)
            details = (details - shift) * (-log_scale).exp()
            log_det = log_det + log_scale
        return coarse, details.flatten(1), log_det.flatten(1).sum(1)

    def decode(self, coarse: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signals for `coarse` and the flat latents `z`, and the log determinants."""
        details = z.reshape(-1, *self.std.shape)
        context = coarse / self.coarse_std
        log_det = self.std.log()
        for coupling in reversed(self.couplings):
            shift, log_scale = coupling(details, context)
            details = details * log_scale.exp() + shift
            log_det = log_det + log_scale
        details = details * self.std @ self.principal_axes.T + self._predict_details(coarse)
        return self._invert_haar(coarse, details), log_det.flatten(1).sum(1)

    def fit_linear_parts(self, x: Tensor, holdout_count: int) -> Tensor:
        """Fit to `x`, whose first `holdout_count` signals validate; return the coarse signals."""
        coarse, details = self._apply_haar(x)
        self.coarse_std.copy_(coarse.std())
        if len(self.regression_matrix):
            matrix = _fit_ridge_regression(coarse.flatten(1), details.flatten(1), holdout_count)
            self.regression_matrix.copy_(matrix)
        residuals = (details - self._predict_details(coarse))[:holdout_count]
        self.principal_axes.copy_(_compute_principal_axes(residuals.flatten(0, -2)))
        squares = (residuals @ self.principal_axes) ** 2
        band_variances = squares.flatten(0, -2).mean(0)
        sums = squares.sum(0) + VARIANCE_PSEUDOCOUNT * band_variances
        self.std.copy_((sums / (holdout_count + VARIANCE_PSEUDOCOUNT)).sqrt())
        return coarse

    def _apply_haar(self, x: Tensor) -> tuple[Tensor, Tensor]:
        blocks = x.reshape(len(x), *(count for size in self.shape for count in (size, 2)), -1)
        if len(self.shape) == 2:
            blocks = blocks.transpose(2, 3)
        coefficients = blocks.reshape(len(x), *self.shape, -1) @ self.haar_matrix
        return coefficients[..., : self.channels], coefficients[..., self.channels :]

    def _invert_haar(self, coarse: Tensor, details: Tensor) -> Tensor:
        blocks = torch.cat([coarse, details], -1) @ self.haar_matrix
        if len(self.shape) == 2:
            blocks = blocks.unflatten(-1, (2, -1)).transpose(2, 3)
        return blocks.reshape(len(coarse), *(2 * size for size in self.shape), -1)

    def _predict_details(self, coarse: Tensor) -> Tensor:
        inputs = coarse.flatten(1)[:, : len(self.regression_matrix)]
        return (inputs @ self.regression_matrix).reshape(-1, *self.std.shape)


class CouplingFlow(nn.Module):
    """The network that `train_flow` trains.

    Parameters
    ----------
    shape : tuple of int
        The signal's shape with its channel axis. The other sizes are multiples of 2**level_count.
    level_count : int
        The number of Haar levels.
    width : int
        The hidden channels of each coupling.
    """

    mean: Tensor
    principal_axes: Tensor
    std: Tensor

    def __init__(self, shape: Shape, level_count: int, width: int) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.level_count = level_count
        self.width = width
        *sizes, channels = shape
        shapes = [tuple(size >> level for size in sizes) for level in range(level_count + 1)]
        self._typed_levels = [Level(coarse_shape, channels, width) for coarse_shape in shapes[1:]]
        self.levels = nn.ModuleList(self._typed_levels)
        self.coarsest_shape = (*shapes[-1], channels)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("principal_axes", torch.eye(math.prod(self.coarsest_shape)))
        self.register_buffer("std", torch.ones(len(self.principal_axes)))

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map signals of (batch, *shape) to latents of (batch, values), and log determinants."""
        x = x - self.mean
        log_det = self.std.log().sum()
        level_latents = []
        for level in self._typed_levels:
            x, z, level_log_det = level.encode(x)
            level_latents.append(z)
            log_det = log_det + level_log_det
        coarsest_latents = x.flatten(1) @ self.principal_axes / self.std
        return torch.cat([coarsest_latents, *reversed(level_latents)], 1), -log_det

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Map latents of (batch, values) to signals of (batch, *shape), and log determinants."""
        levels = self._typed_levels[::-1]
        sizes = [len(self.std), *(level.std.numel() for level in levels)]
        coarsest_latents, *level_latents = z.split(sizes, 1)
        x = (coarsest_latents * self.std @ self.principal_axes.T).reshape(-1, *self.coarsest_shape)
        log_det = self.std.log().sum().expand(len(z))
        for level, latents in zip(levels, level_latents, strict=True):
            x, level_log_det = level.decode(x, latents)
            log_det = log_det + level_log_det
        return x + self.mean, log_det

    @torch.no_grad()
    def fit_linear_parts(self, x: Tensor, holdout_count: int) -> None:
        """Fit the Gaussian model to signals `x`, of shape (count, *shape).

        Standard deviations come from the first `holdout_count` signals, to avoid overfitting.
        """
        self.mean.copy_(x[holdout_count:].mean(0))
        x = x - self.mean
        for level in self._typed_levels:
            x = level.fit_linear_parts(x, holdout_count)
        self.principal_axes.copy_(_compute_principal_axes(x[holdout_count:].flatten(1)))
        variances = (x[:holdout_count].flatten(1) @ self.principal_axes).square().mean(0)
        self.std.copy_(variances.cummax(0).values.sqrt())


def _compute_principal_axes(rows: Tensor) -> Tensor:
    """Return the axes as columns, in ascending order of variance."""
    return torch.linalg.eigh(rows.double().T @ rows.double())[1].float()


def _fit_ridge_regression(inputs: Tensor, targets: Tensor, holdout_count: int) -> Tensor:
    """Fit to the later rows, with the penalty that best predicts the first `holdout_count`."""
    left, values, right = torch.linalg.svd(inputs[holdout_count:], full_matrices=False)
    projections = left.T @ targets[holdout_count:]
    penalties = values[0] ** 2 * torch.logspace(-8, 1, 10, device=values.device)
    matrices = (right.T * (values / (values**2 + penalty)) @ projections for penalty in penalties)

    def compute_holdout_error(matrix: Tensor) -> float:
        return float((inputs[:holdout_count] @ matrix - targets[:holdout_count]).norm())

    return min(matrices, key=compute_holdout_error)
