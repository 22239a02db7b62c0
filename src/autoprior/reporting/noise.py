"""Describes a noise model in a camera's terms, for the terminal and for reports."""

from collections.abc import Sequence
from itertools import zip_longest

from ..core import Check, Noise
from ..noise.description import NoiseDescription, NoiseHypothesis


def describe_noise_models(
    models: Sequence[Noise], descriptions: Sequence[NoiseDescription], is_offset_known: bool = False
) -> list[str]:
    """Return one line for each of `models`. `descriptions` is parallel to it, or empty.

    One image does not separate the offset from the read noise. Unless `is_offset_known`, the text
    therefore gives only the noise at the darkest level.
    """
    return [
        _describe_model(noise, description, is_offset_known)
        for noise, description in zip_longest(models, descriptions)
    ]


def _describe_model(
    noise: Noise, description: NoiseDescription | None, is_offset_known: bool
) -> str:
    parts = []
    if noise.gain:
        parts.append(f"gain {noise.gain:.3g} counts per photon")
    if noise.speckle:
        parts.append(f"{100 * noise.speckle:.3g}% of the signal")
    if not parts:
        parts.append(f"standard deviation {noise.std:.3g}")
    elif is_offset_known:
        parts += [f"offset {noise.dark:.6g}", f"read noise {noise.std:.3g} counts"]
    else:
        parts.append(f"standard deviation {noise.std:.3g} at the dark level {noise.dark:.5g}")
    if any(noise.correlation):
        values = " and ".join(f"{(1 - noise.white) * value:.2f}" for value in noise.correlation)
        parts.append(f"neighbour correlation {values}")
    if description is None:
        return ", ".join(parts)
    if description.hypothesis is not NoiseHypothesis.NONE:
        parts.insert(0, description.hypothesis)
    else:
        parts = ["none detected"]
    if description.impulse_fraction:
        parts.append(f"{100 * description.impulse_fraction:.2g}% hot, dead or impulse pixels")
    if description.row_stripe_std:
        parts.append(f"row stripes of {description.row_stripe_std:.3g}")
    if description.column_stripe_std:
        parts.append(f"column stripes of {description.column_stripe_std:.3g}")
    return ", ".join(parts)


def format_outcome(check: Check) -> str:
    """Return "passed" or "failed"."""
    return "passed" if check.passed else "failed"
