"""Denoising of NumPy images of any size, units and channel count with the packaged networks."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from .network import SIZE_MULTIPLE, VARIANCE_BLOCK_SIZE, DenoisingNetwork, get_network_name

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
RGB_CHANNEL_COUNT = 3
# With its overlap, a tile's largest feature map stays under glibc's 32 MiB limit for reusing
# freed memory.
DEFAULT_TILE_SIZE = 704
# Context on each side of a tile, in pixels; a multiple of `SIZE_MULTIPLE`.
TILE_OVERLAP = 48
# The members of the self-ensemble: (quarter turns, is mirrored, row shift, column shift). Shifts
# change the phase of the network's strides. Each prefix of 2, 4 or 8 members is balanced.
ENSEMBLE_TRANSFORMS = (
    (0, False, 0, 0),
    (1, True, 3, 5),
    (2, False, 6, 3),
    (3, True, 1, 6),
    (1, False, 4, 2),
    (0, True, 7, 7),
    (3, False, 2, 1),
    (2, True, 5, 4),
)
MAX_ENSEMBLE_SIZE = len(ENSEMBLE_TRANSFORMS)


@dataclass(frozen=True)
class NetworkEstimate:
    """A denoised image, with the network's predictions of the noise and of the remaining error.

    Attributes
    ----------
    image : ndarray
        The estimate, of shape (height, width, channels).
    noise_variance, error_variance : ndarray
        The predicted mean squared error of the input and of a single-pass estimate, for each
        channel and each block of `VARIANCE_BLOCK_SIZE` pixels a side. Blocks start at the top left
        corner; `expand_blocks` gives a value for each pixel.
    """

    image: NDArray[np.floating]
    noise_variance: NDArray[np.float64]
    error_variance: NDArray[np.float64]

    def expand_blocks(self, block_values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return `block_values`, such as `error_variance`, repeated to the size of `image`."""
        height, width = self.image.shape[:2]
        rows, columns = np.ogrid[:height, :width]
        return block_values[rows // VARIANCE_BLOCK_SIZE, columns // VARIANCE_BLOCK_SIZE]


@cache
def load_network(channel_count: int, is_blind: bool, device: str = "cpu") -> DenoisingNetwork:
    """Return a packaged network in float32 on `device`. The instance is cached and shared."""
    path = WEIGHTS_DIRECTORY / f"{get_network_name(channel_count, is_blind)}.safetensors"
    # On the meta device, initialisation does not advance the global random generator.
    with torch.device("meta"):
        network = DenoisingNetwork(channel_count, is_blind)
    weights = {
        name: weight.to(device, torch.float32, memory_format=torch.channels_last)
        for name, weight in safetensors.torch.load_file(path).items()
    }
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)


def denoise_image(
    image: ArrayLike,
    std: ArrayLike | None = None,
    *,
    is_rgb: bool | None = None,
    ensemble_size: int = 1,
    device: str = "cpu",
    tile_size: int = DEFAULT_TILE_SIZE,
) -> NetworkEstimate:
    """Denoise an image in any units.

    Scaling `image` and `std` by a positive factor, or adding an offset to any channel of `image`,
    changes the estimate in the same way.

    Parameters
    ----------
    image : array_like
        Finite real values of shape (height, width, channels).
    std : array_like, optional
        The standard deviation of noise that is independent between pixels and channels,
        broadcastable to `image`. For signal-dependent noise, compute it from a blind estimate.
        If None, a blind network is used, which also removes correlated and camera noise.
    is_rgb : bool, optional
        Whether to denoise three channels jointly as a colour image; otherwise each channel is
        denoised alone. By default, true for three channels.
    ensemble_size : int
        The number of rotated, mirrored and shifted passes to average, from 1 to 8.
    device : str
        A PyTorch device.
    tile_size : int
        The maximum height and width of a tile without its overlap, which bounds memory use.

    Returns
    -------
    NetworkEstimate
        Its image is float32, or float64 if float32 cannot represent the input's type.

    Raises
    ------
    ValueError
        If an argument has an invalid shape or value.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 5, (64, 64, 1))
    >>> bool(denoise_image(noisy, std=5).image.std() < 1)
    True
    """
    noisy = np.asarray(image)
    if noisy.ndim != 3 or noisy.size == 0:
        raise ValueError(f"image must have a non-empty shape (H, W, C), got {noisy.shape}")
    if np.iscomplexobj(noisy) or not np.isfinite(noisy).all():
        raise ValueError("image must contain only finite real values")
    height, width, channel_count = noisy.shape
    if is_rgb is None:
        is_rgb = channel_count == RGB_CHANNEL_COUNT
    if is_rgb and channel_count != RGB_CHANNEL_COUNT:
        raise ValueError(f"is_rgb requires {RGB_CHANNEL_COUNT} channels, got {channel_count}")
    if not 1 <= ensemble_size <= MAX_ENSEMBLE_SIZE:
        raise ValueError(f"ensemble_size must be 1 to {MAX_ENSEMBLE_SIZE}, got {ensemble_size}")
    if tile_size < SIZE_MULTIPLE:
        raise ValueError(f"tile_size must be >= {SIZE_MULTIPLE}, got {tile_size}")
    std_map = None if std is None else _broadcast_std(std, noisy.shape)

    group_size = RGB_CHANNEL_COUNT if is_rgb else 1
    network = load_network(group_size, std is None, device)
    output = np.empty(noisy.shape, np.result_type(noisy.dtype, np.float32))
    variances = np.empty((2, _count_blocks(height), _count_blocks(width), channel_count))
    for (rows, row_context), (columns, column_context), first_channel in product(
        _split_axis(height, tile_size),
        _split_axis(width, tile_size),
        range(0, channel_count, group_size),
    ):
        channels = slice(first_channel, first_channel + group_size)
        context = row_context, column_context, channels
        tile, tile_variances = _denoise_tile(
            network, noisy[context], None if std_map is None else std_map[context], ensemble_size
        )
        inner_rows = slice(rows.start - row_context.start, rows.stop - row_context.start)
        inner_columns = slice(
            columns.start - column_context.start, columns.stop - column_context.start
        )
        output[rows, columns, channels] = tile[inner_rows, inner_columns]
        variances[:, _convert_to_blocks(rows), _convert_to_blocks(columns), channels] = (
            tile_variances[:, _convert_to_blocks(inner_rows), _convert_to_blocks(inner_columns)]
        )
    return NetworkEstimate(output, variances[0], variances[1])


def _broadcast_std(std: ArrayLike, shape: tuple[int, ...]) -> NDArray:
    values = np.asarray(std)
    if not (np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("std must be finite and >= 0")
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"std of shape {values.shape} does not broadcast to {shape}") from None


def _count_blocks(pixel_count: int) -> int:
    return math.ceil(pixel_count / VARIANCE_BLOCK_SIZE)


def _convert_to_blocks(pixels: slice) -> slice:
    return slice(_count_blocks(pixels.start), _count_blocks(pixels.stop))


def _split_axis(length: int, tile_size: int) -> list[tuple[slice, slice]]:
    """Return each tile's range without and with overlap, aligned to the network's strides."""
    unit_count = math.ceil(length / SIZE_MULTIPLE)
    tile_count = math.ceil(unit_count / (tile_size // SIZE_MULTIPLE))
    step = math.ceil(unit_count / tile_count) * SIZE_MULTIPLE
    return [
        (
            slice(start, min(start + step, length)),
            slice(max(start - TILE_OVERLAP, 0), min(start + step + TILE_OVERLAP, length)),
        )
        for start in range(0, length, step)
    ]


@torch.inference_mode()
def _denoise_tile(
    network: DenoisingNetwork, tile: NDArray, std: NDArray | None, ensemble_size: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the denoised `tile`, and its noise and error variances stacked on the first axis."""
    height, width = tile.shape[:2]
    device = network.noise_head.weight.device
    # Normalising in float64 keeps extreme units and offsets within the precision of float32.
    planes = tile.transpose(2, 0, 1).astype(np.float64, order="C")
    centered = planes - planes.mean((1, 2), keepdims=True)
    scale = max(np.abs(centered).max(), 0.0 if std is None else float(std.max())) or 1.0
    inputs = [centered] if std is None else [centered, std.transpose(2, 0, 1).astype(np.float64)]
    normalized = (np.stack(inputs) / scale).astype(np.float32)

    noises, variances = [], []
    for turn_count, is_mirrored, top, left in ENSEMBLE_TRANSFORMS[:ensemble_size]:
        bottom, right = -(top + height) % SIZE_MULTIPLE, -(left + width) % SIZE_MULTIPLE
        padded = np.pad(normalized, ((0, 0), (0, 0), (top, bottom), (left, right)), "reflect")
        transformed = torch.from_numpy(padded).to(device).rot90(turn_count, (2, 3))
        noise, *member_variances = network(
            *(transformed.flip(3) if is_mirrored else transformed).split(1)
        )
        noise = (noise.flip(3) if is_mirrored else noise).rot90(-turn_count, (2, 3))
        noises.append(noise[0, :, top : top + height, left : left + width])
        variances.append(torch.cat(member_variances))
    mean_noise = torch.stack(noises).mean(0).cpu().double().numpy()
    # Only the first member's blocks are aligned with the image's.
    block_variances = variances[0].cpu().double().numpy() * scale**2
    return (planes - scale * mean_noise).transpose(1, 2, 0), block_variances.transpose(0, 2, 3, 1)
