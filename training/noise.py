"""The noise simulator, in batched PyTorch on the device of its input.

Each `add_*` function takes clean images (batch, channels, size, size), draws noise parameters for
each image from the global generator, and returns a `Batch`. The literals are the parameters of
those distributions, in units where a photo spans [0, 1].
"""

import io
import math
from functools import cache
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

GRAY_LEVEL = 1 / 255
JPEG_BLOCK_SIZE = 8
RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
YCBCR_TO_RGB = ((1, 0, 1.402), (1, -0.344136, -0.714136), (1, 1.772, 0))


class Batch(NamedTuple):
    """Noisy images, their targets, and the noise's std where it is independent between pixels."""

    noisy: Tensor
    target: Tensor
    std: Tensor | None = None


def draw_uniform(images, low, high, channel_count=1):
    """Draw a uniform value for each of `images`, shaped to broadcast against them."""
    return low + (high - low) * torch.rand(len(images), channel_count, 1, 1, device=images.device)


def draw_log_uniform(images, low, high):
    """Draw a log-uniform value for each of `images`."""
    return draw_uniform(images, math.log(low), math.log(high)).exp()


def draw_mask(images, probability):
    """Draw a Boolean for each of `images`."""
    return draw_uniform(images, 0, 1) < probability


def _make_blur_matrices(size, std):
    positions = torch.arange(size, device=std.device)
    weights = torch.exp(-0.5 * ((positions[:, None] - positions) / (std + 1e-3)) ** 2)
    return weights / weights.sum(-1, keepdim=True)


def blur_images(images, std, horizontal_std=None):
    """Return a Gaussian blur of `images`, with one `std` (batch, 1, 1, 1) for each."""
    size = images.shape[-1]
    vertical = _make_blur_matrices(size, std)
    horizontal = vertical if horizontal_std is None else _make_blur_matrices(size, horizontal_std)
    return vertical @ images @ horizontal.mT


def _compute_rms(images):
    return images.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-12


def _mix_channels(matrix, images):
    return (matrix @ images.flatten(2)).unflatten(2, images.shape[2:])


@cache
def _get_constant(values, device):
    return torch.tensor(values, dtype=torch.float32, device=device)


def convert_to_gray(images):
    """Return the luma of RGB `images`."""
    return _mix_channels(_get_constant(RGB_TO_YCBCR[:1], images.device), images)


def _draw_channel_gains(images, probability):
    exponents = draw_uniform(images, -0.5, 0.5, images.shape[1])
    return (exponents * draw_mask(images, probability)).exp()


def _draw_level(images, wide_probability=0.25):
    """Draw a std: mostly that of noisy photos, otherwise from a range of 300 to 1."""
    is_wide = draw_mask(images, wide_probability)
    levels = torch.where(is_wide, draw_log_uniform(images, 0.6, 180), draw_uniform(images, 5, 58))
    return levels * GRAY_LEVEL


def _draw_smooth_field(images):
    coarse = torch.randn(len(images), 1, 4, 4, device=images.device)
    return functional.interpolate(coarse, images.shape[2:], mode="bilinear", align_corners=True)


def _digitize_images(noisy, clean, clip_probability):
    """Round some of `noisy` to 8-bit steps, and clip some to the range of `clean` or to [0, 1]."""
    is_rounded = draw_mask(noisy, 0.3) & (_compute_rms(noisy - clean) > GRAY_LEVEL)
    noisy = torch.where(is_rounded, (noisy / GRAY_LEVEL).round() * GRAY_LEVEL, noisy)
    upper_bound = clean.amax((1, 2, 3), keepdim=True).clamp(min=1)
    is_clipped = draw_mask(noisy, clip_probability)
    return torch.where(is_clipped, noisy.clamp(min=0).minimum(upper_bound), noisy)


def add_no_noise(clean):
    """Return noise-free pairs, half of them rounded to 8 bits."""
    clean = torch.where(draw_mask(clean, 0.5), (clean / GRAY_LEVEL).round() * GRAY_LEVEL, clean)
    return Batch(clean, clean)


def add_white_noise(clean):
    """Add independent Gaussian noise, whose std sometimes varies by channel or position."""
    std = _draw_level(clean) * _draw_channel_gains(clean, 0.12)
    std = std * (0.5 * draw_mask(clean, 0.08) * _draw_smooth_field(clean)).exp()
    return Batch(_digitize_images(clean + std * torch.randn_like(clean), clean, 0.12), clean, std)


def add_grain(clean):
    """Return `clean` with weak grain, which a conditioned network must treat as signal."""
    grain = torch.randn_like(clean[:, :1]) + draw_uniform(clean, 0, 0.6) * torch.randn_like(clean)
    grain = blur_images(grain, draw_uniform(clean, 0.2, 0.8))
    levels = draw_log_uniform(clean, 0.4, 4) * GRAY_LEVEL * draw_mask(clean, 0.5)
    return clean + grain * (levels / _compute_rms(grain))


def add_shot_noise(clean, estimate_pilot=None):
    """Add Poisson-Gaussian noise, down to 0.02 photons a pixel.

    With `estimate_pilot`, a function of the noisy images, the returned std map is computed from
    its estimate as at inference. A map computed from `clean` would leak the target.
    """
    clean = clean.clamp(min=0)
    mean = clean.mean((1, 2, 3), keepdim=True) + 1e-3
    mean_count = ((mean / _draw_level(clean, 0.5)) ** 2).clamp(min=0.05)
    mean_count = torch.where(draw_mask(clean, 0.12), draw_log_uniform(clean, 0.02, 5), mean_count)
    gain = mean / mean_count * _draw_channel_gains(clean, 0.3)
    read_std = (gain * mean).sqrt() * draw_log_uniform(clean, 0.05, 1.5) * draw_mask(clean, 0.7)
    black_level = clean.amin((2, 3), keepdim=True) * draw_mask(clean, 0.25)
    counts = torch.poisson((clean - black_level) / gain)
    # Photomultipliers and EMCCDs amplify each photon by a random factor.
    excess_variance = draw_uniform(clean, 0, 0.5) * draw_mask(clean, 0.3)
    spread = (excess_variance * counts * gain**2 + read_std**2).sqrt()
    noisy = black_level + gain * counts + spread * torch.randn_like(clean)
    if estimate_pilot is None:
        return Batch(noisy, clean)
    signal = (estimate_pilot(noisy) - black_level).clamp(min=0)
    return Batch(noisy, clean, ((1 + excess_variance) * gain * signal + read_std**2).sqrt())


def add_detector_noise(clean):
    """Add shot noise that is sometimes correlated along scan lines, rounded or clipped."""
    noisy, clean, _ = add_shot_noise(clean)
    noise = noisy - clean
    coupling = draw_uniform(clean, -0.1, 0.45) * draw_mask(clean, 0.3)
    noise = noise + coupling * torch.where(
        draw_mask(clean, 0.7), noise.roll(1, 3), noise.roll(1, 2)
    )
    return Batch(_digitize_images(clean + noise, clean, 0.3), clean)


def add_speckle(clean, estimate_pilot=None):
    """Multiply by gamma-distributed noise of mean 1. `estimate_pilot` is as for shot noise."""
    clean = clean.clamp(min=0) + draw_log_uniform(clean, 0.01, 0.3)
    relative_std = draw_log_uniform(clean, 0.03, 1)
    look_count = (relative_std**-2).expand_as(clean)
    noisy = clean * torch.distributions.Gamma(look_count, look_count, validate_args=False).sample()
    if estimate_pilot is None:
        return Batch(noisy, clean)
    return Batch(noisy, clean, relative_std * estimate_pilot(noisy).clamp(min=0))


def _soften_images(clean, probability):
    return blur_images(clean, draw_log_uniform(clean, 0.5, 2.2) * draw_mask(clean, probability))


def add_correlated_noise(clean):
    """Add blurred Gaussian noise, sometimes shared by the channels or compressed as a JPEG."""
    clean = _soften_images(clean, 0.5)
    white = torch.randn_like(clean)
    white = white + draw_log_uniform(clean, 0.3, 8) * draw_mask(clean, 0.3) * torch.randn_like(
        clean[:, :1]
    )
    std = draw_log_uniform(clean, 0.3, 1.3)
    stretch = torch.where(draw_mask(clean, 0.25), draw_log_uniform(clean, 0.4, 2), 1)
    noise = blur_images(white, std, std * stretch)
    noise = noise / _compute_rms(noise)
    noise = noise + draw_uniform(clean, 0, 0.7) * draw_mask(clean, 0.25) * torch.randn_like(clean)
    exponent = draw_uniform(clean, 0.2, 1) * draw_mask(clean, 0.35)
    noise = noise * (clean.abs() + 0.03) ** exponent
    noisy = clean + noise * (draw_log_uniform(clean, 2, 40) * GRAY_LEVEL / _compute_rms(noise))
    noisy = _digitize_images(noisy, clean, 0.2)
    is_compressed = draw_mask(clean, 0.25) & (clean.amax((1, 2, 3), keepdim=True) <= 1)
    compressed = compress_jpeg(noisy, draw_uniform(clean, 60, 98))
    return Batch(torch.where(is_compressed, compressed, noisy), clean)


def add_stripes(clean):
    """Add white noise and an offset for each row, each column or both."""
    level = draw_log_uniform(clean, 2, 35) * GRAY_LEVEL
    direction = draw_uniform(clean, 0, 1)
    rows = torch.randn_like(clean[..., :1]) * (direction < 0.6)
    columns = torch.randn_like(clean[..., :1, :]) * (direction > 0.4)
    stripes = rows + columns
    stripes = torch.where(draw_mask(clean, 0.6), stripes[:, :1], stripes)
    noise = torch.randn_like(clean) + draw_log_uniform(clean, 0.15, 2) * stripes
    return Batch(clean + level * noise, clean)


@cache
def _get_jpeg_tables(device):
    """Return the standard luma and chroma quantisation tables, which libjpeg uses at quality 50."""
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "JPEG", quality=50)
    with Image.open(buffer) as image:
        tables = [image.quantization[0], image.quantization[1]]
    return torch.tensor(tables, device=device).view(2, JPEG_BLOCK_SIZE, JPEG_BLOCK_SIZE)


@cache
def _get_block_dct_matrix(size, device):
    indices = torch.arange(JPEG_BLOCK_SIZE)
    basis = torch.cos(math.pi * indices[:, None] * (indices + 0.5) / JPEG_BLOCK_SIZE)
    basis = basis / basis.norm(dim=1, keepdim=True)
    return torch.block_diag(*[basis] * (size // JPEG_BLOCK_SIZE)).to(device)


def _quantize_dct(planes, table, quality):
    size = planes.shape[-1]
    transform = _get_block_dct_matrix(size, planes.device)
    steps = (table * (2 - quality / 50)).round().clamp(min=1) * GRAY_LEVEL
    steps = steps.repeat(1, 1, size // JPEG_BLOCK_SIZE, size // JPEG_BLOCK_SIZE)
    coefficients = transform @ planes @ transform.T
    return (
        planes + transform.T @ ((coefficients / steps).round() * steps - coefficients) @ transform
    )


def compress_jpeg(images, quality):
    """Return `images` after JPEG coding at `quality` (50 to 100), on a randomly shifted grid.

    Colour images get 4:2:0 chroma subsampling with probability 0.6. The size must be a multiple
    of 16.
    """
    luma_table, chroma_table = _get_jpeg_tables(images.device)
    shifts = torch.randint(2 * JPEG_BLOCK_SIZE, (2,)).tolist()
    planes = images.roll(shifts, (2, 3)) - 0.5
    if images.shape[1] == 1:
        decoded = _quantize_dct(planes, luma_table, quality)
    else:
        planes = _mix_channels(_get_constant(RGB_TO_YCBCR, images.device), planes)
        luma, chroma = planes[:, :1], planes[:, 1:]
        subsampled = _quantize_dct(functional.avg_pool2d(chroma, 2), chroma_table, quality)
        chroma = torch.where(
            draw_mask(images, 0.6),
            functional.interpolate(subsampled, scale_factor=2, mode="bilinear"),
            _quantize_dct(chroma, chroma_table, quality),
        )
        planes = torch.cat([_quantize_dct(luma, luma_table, quality), chroma], 1)
        decoded = _mix_channels(_get_constant(YCBCR_TO_RGB, images.device), planes)
    decoded = decoded.roll([-shift for shift in shifts], (2, 3)) + 0.5
    return (decoded.clamp(0, 1) / GRAY_LEVEL).round() * GRAY_LEVEL


def _demosaic_noise(noise):
    """Sample RGB `noise` on a Bayer pattern and interpolate it, bilinearly or guided by green."""
    row_parity, column_parity = (
        (torch.arange(noise.shape[-1], device=noise.device) + draw_mask(noise, 0.5)) % 2
        for _ in range(2)
    )
    red = row_parity.mT * column_parity
    blue = (1 - row_parity.mT) * (1 - column_parity)
    pattern = torch.cat([red, 1 - red - blue, blue], 1)
    raw = (noise * pattern).sum(1, keepdim=True)

    def average_neighbors(planes, dim, step=1):
        return (planes.roll(step, dim) + planes.roll(-step, dim)) / 2

    guidance = draw_uniform(noise, 0, 2.5).clamp(max=1)
    horizontal, vertical = (
        average_neighbors(raw, dim) + guidance * (raw - average_neighbors(raw, dim, 2)) / 2
        for dim in (3, 2)
    )
    # Edge-directed methods interpolate along the smaller gradient, which leaves maze patterns.
    horizontal_change, vertical_change = (
        (raw.roll(1, dim) - raw.roll(-1, dim)).abs() for dim in (3, 2)
    )
    weight = torch.where(draw_mask(noise, 0.5), (horizontal_change < vertical_change).float(), 0.5)
    green = torch.where(pattern[:, 1:2] > 0, raw, vertical.lerp(horizontal, weight))
    differences = (raw - guidance * green) * pattern[:, ::2]
    for dim in (2, 3):
        differences = differences + (differences.roll(1, dim) + differences.roll(-1, dim)) / 2
    red_blue = differences + guidance * green
    return torch.cat([red_blue[:, :1], green, red_blue[:, 1:]], 1)


def _simulate_sensor_noise(clean):
    """Return raw noise after demosaicking, white balance, a colour matrix and a tone curve."""
    linear = clean**2.2
    identity = torch.eye(3, device=clean.device)
    crosstalk = (
        torch.rand(len(clean), 3, 3, device=clean.device) * draw_uniform(clean, 0.1, 0.7)[:, 0]
    )
    crosstalk = crosstalk * _get_constant(
        ((0, 1.4, 0.3), (0.5, 0, 0.7), (0.1, 1.2, 0)), clean.device
    )
    color_matrix = identity * (1 + crosstalk.sum(2, keepdim=True)) - crosstalk
    white_balance = draw_uniform(clean, 1.2, 2.8, 3)
    white_balance[:, 1] = 1
    raw_signal = linear.lerp(linear.mean(1, keepdim=True), 0.4) / white_balance
    raw_noise = (raw_signal + draw_log_uniform(clean, 3e-4, 0.05)).sqrt() * torch.randn_like(clean)
    noise = _mix_channels(color_matrix, _demosaic_noise(raw_noise * white_balance))
    # The tone curve is linearised at the clean value, so the noise has no bias.
    slope = (linear + draw_log_uniform(clean, 0.003, 0.06)) ** (1 / 2.2 - 1)
    return noise * slope * (1 - draw_uniform(clean, 0, 0.9) * clean**2)


def _reduce_noise_in_camera(noise, clean_luma):
    """Smooth YCbCr `noise` as a camera does: chroma strongly, and luma less near edges."""
    luma, chroma = noise[:, :1], noise[:, 1:]
    is_processed = draw_mask(noise, 0.85)
    edges = (clean_luma - blur_images(clean_luma, draw_uniform(noise, 1, 2))).abs()
    edges = blur_images(edges, draw_uniform(noise, 0.7, 2))
    flatness = torch.exp(-edges * draw_log_uniform(noise, 10, 150) * draw_mask(noise, 0.6))
    detail = luma - blur_images(luma, draw_log_uniform(noise, 0.6, 2.5))
    # Coring removes small detail coefficients, so the remaining noise has heavy tails.
    threshold = _compute_rms(detail) * draw_log_uniform(noise, 0.7, 6)
    removed = detail / (1 + (detail / threshold) ** 2)
    luma = luma - is_processed * draw_uniform(noise, 0.1, 1) * flatness * removed
    luma = blur_images(luma, draw_uniform(noise, 0.1, 0.9) * is_processed)
    coarse = blur_images(chroma, draw_log_uniform(noise, 1, 6))
    fine = blur_images(chroma, draw_uniform(noise, 0.5, 1.5))
    smoothed = coarse.lerp(fine, draw_uniform(noise, 0, 0.8) ** 2)
    smoothed = smoothed * (draw_log_uniform(noise, 0.2, 1.2) * _compute_rms(luma))
    smoothed = smoothed / _compute_rms(coarse.lerp(fine, 0.2))
    return torch.cat([luma, torch.where(is_processed, smoothed, chroma)], 1)


def add_camera_noise(clean):
    """Simulate a colour camera from raw shot noise to the JPEG file.

    The target is what a mean of many exposures would show: optics and sharpening included.
    """
    is_gray = clean.shape[1] == 1
    clean = _soften_images(clean.expand(-1, 3, -1, -1).clamp(0, 1) ** 2, 0.8).clamp(min=0).sqrt()
    mean = clean.mean((2, 3), keepdim=True)
    clean = mean.lerp(clean, draw_uniform(clean, 0.25, 1.5).clamp(max=1))
    to_ycbcr = _get_constant(RGB_TO_YCBCR, clean.device)
    to_rgb = _get_constant(YCBCR_TO_RGB, clean.device)
    clean_luma = convert_to_gray(clean)
    noise = _mix_channels(to_ycbcr, _simulate_sensor_noise(clean))
    noise = _reduce_noise_in_camera(noise, clean_luma)

    amount = draw_uniform(clean, 0.2, 1.5) * draw_mask(clean, 0.7)
    radius = draw_uniform(clean, 0.7, 1.8)
    noise[:, :1] += amount * (noise[:, :1] - blur_images(noise[:, :1], radius))
    clean = clean + amount * (clean_luma - blur_images(clean_luma, radius))
    if is_gray:
        clean, noise = convert_to_gray(clean), noise[:, :1]
    else:
        noise = _mix_channels(to_rgb, noise)
    clean = clean.clamp(0, 1)
    level = draw_log_uniform(clean, 1.2, 7) * draw_log_uniform(clean, 1, 3) * GRAY_LEVEL
    noisy = (clean + noise * (level / _compute_rms(noise))).clamp(0, 1)
    compressed = compress_jpeg(noisy, 100 - draw_log_uniform(clean, 1.5, 30))
    rounded = (noisy / GRAY_LEVEL).round() * GRAY_LEVEL
    return Batch(torch.where(draw_mask(clean, 0.7), compressed, rounded), clean)
