"""The denoising network: a bias-free residual U-Net that sees only differences of pixels.

No layer has a bias and the only activation is ReLU, so the network is positively homogeneous.
Every kernel that reads the image sums to zero over each channel, so the predicted noise does not
depend on a channel's offset. Together, ``f(a * x + b, a * std) = a * f(x, std) + b`` for ``a > 0``,
without any statistic of the whole image.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

# Feature channels at 1/2, 1/4 and 1/8 of the image's resolution.
LEVEL_WIDTHS = (48, 64, 128)
# Residual blocks of the encoder at each level, by image channel count. The decoder has the same
# counts above the last level. Colour has fewer, because the time limit is set on colour photos.
BLOCK_COUNTS = {1: (2, 2, 3), 3: (1, 2, 3)}
# The height and width of the input must be multiples of this.
SIZE_MULTIPLE = 2 ** len(LEVEL_WIDTHS)
# Variances are predicted for square blocks of this many pixels a side.
VARIANCE_BLOCK_SIZE = 4
VARIANCE_HEAD_WIDTH = 32
# A variance is the sum of this many squared outputs: non-negative, and homogeneous of degree 2.
VARIANCE_TERM_COUNT = 4


def get_network_name(channel_count: int, is_blind: bool) -> str:
    """Return the file stem of a network's weights, such as ``"color_blind"``."""
    return f"{'gray' if channel_count == 1 else 'color'}_{'blind' if is_blind else 'conditioned'}"


# Random initialisation on the meta device has no effect but imports SymPy, which is slow.
class _Conv2d(nn.Conv2d):
    def reset_parameters(self) -> None:
        if not self.weight.is_meta:
            super().reset_parameters()


class _ConvTranspose2d(nn.ConvTranspose2d):
    def reset_parameters(self) -> None:
        if not self.weight.is_meta:
            super().reset_parameters()


def _make_convolution(input_width: int, output_width: int, size: int = 3) -> nn.Conv2d:
    return _Conv2d(input_width, output_width, size, padding=size // 2, bias=False)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _make_convolution(width, width)
        self.second = _make_convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def _make_stage(width: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(_ResidualBlock(width) for _ in range(block_count)))


class _ZeroSumStem(nn.Module):
    """A 6x6 convolution of stride 2 with zero-sum image kernels, plus a 3x3 one of the std map."""

    def __init__(self, channel_count: int, width: int, is_blind: bool) -> None:
        super().__init__()
        self.channel_count = channel_count
        input_width = channel_count * (4 if is_blind else 5)
        self.weight = _make_convolution(input_width, width).weight

    def forward(self, image: Tensor, half_resolution_std: Tensor | None) -> Tensor:
        image_width = 4 * self.channel_count
        kernels = self.weight[:, :image_width].unflatten(1, (self.channel_count, 4))
        kernels = (kernels - kernels.mean((2, 3, 4), keepdim=True)).flatten(1, 2)
        inputs = functional.pixel_unshuffle(image, 2)
        if half_resolution_std is not None:
            kernels = torch.cat([kernels, self.weight[:, image_width:]], 1)
            inputs = torch.cat([inputs, half_resolution_std], 1)
        inputs = functional.pad(inputs, (1, 1, 1, 1), mode="replicate")
        return functional.conv2d(inputs.contiguous(memory_format=torch.channels_last), kernels)


class DenoisingNetwork(nn.Module):
    """A denoiser that also predicts the variance of the noise and of its own error.

    Parameters
    ----------
    channel_count : {1, 3}
        Grey or RGB.
    is_blind : bool
        If false, the network is conditioned on a map of the noise's standard deviation.
    """

    def __init__(self, channel_count: int, is_blind: bool) -> None:
        super().__init__()
        self.channel_count = channel_count
        self.is_blind = is_blind
        stages = list(zip(LEVEL_WIDTHS, BLOCK_COUNTS[channel_count], strict=True))
        self.stems = nn.ModuleList(
            _ZeroSumStem(channel_count, width, is_blind) for width in LEVEL_WIDTHS
        )
        self.encoders = nn.ModuleList(_make_stage(*stage) for stage in stages)
        self.decoders = nn.ModuleList(_make_stage(*stage) for stage in stages[:-1])
        self.downsamplers = nn.ModuleList(
            _Conv2d(fine, coarse, 2, stride=2, bias=False)
            for fine, coarse in pairwise(LEVEL_WIDTHS)
        )
        self.upsamplers = nn.ModuleList(
            _ConvTranspose2d(coarse, fine, 2, stride=2, bias=False)
            for fine, coarse in pairwise(LEVEL_WIDTHS)
        )
        self.noise_head = _make_convolution(LEVEL_WIDTHS[0], 4 * channel_count)
        self.variance_head = nn.Sequential(
            _make_convolution(LEVEL_WIDTHS[1], VARIANCE_HEAD_WIDTH),
            nn.ReLU(inplace=True),
            _make_convolution(VARIANCE_HEAD_WIDTH, 2 * channel_count * VARIANCE_TERM_COUNT, 1),
        )

    def forward(self, noisy: Tensor, std: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Predict the noise of a batch of images.

        Parameters
        ----------
        noisy : Tensor
            Shape (batch, channels, height, width), with sizes divisible by `SIZE_MULTIPLE`.
        std : Tensor, optional
            The noise's standard deviation, in the shape of `noisy`. None for a blind network.

        Returns
        -------
        noise : Tensor
            What to subtract from `noisy`.
        noise_variance, error_variance : Tensor
            The expected squared error of `noisy` and of ``noisy - noise``, for each channel and
            each block of `VARIANCE_BLOCK_SIZE` pixels a side.
        """
        # Centring changes nothing in exact arithmetic; it reduces the rounding error.
        image = noisy - noisy.mean((2, 3), keepdim=True)
        levels: list[Tensor] = []
        for level, (stem, encoder) in enumerate(zip(self.stems, self.encoders, strict=True)):
            std = None if std is None else functional.avg_pool2d(std, 2)
            if level == 0:
                features = stem(image, std)
            else:
                image = functional.avg_pool2d(image, 2)
                features = stem(image, std).add_(self.downsamplers[level - 1](levels[-1]))
            levels.append(encoder(features))
        for level in reversed(range(len(self.decoders))):
            features = self.upsamplers[level](levels[level + 1]).add_(levels[level])
            levels[level] = self.decoders[level](features)
        noise = functional.pixel_shuffle(self.noise_head(levels[0]), 2).to(noisy.dtype)
        terms = self.variance_head(levels[1]).to(noisy.dtype)
        variances = terms.unflatten(1, (2, self.channel_count, -1)).square().sum(3)
        return noise, variances[:, 0], variances[:, 1]
