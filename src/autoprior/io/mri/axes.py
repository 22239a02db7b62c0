"""Transposes an array from a file to the axis order ([slices,] coils, readout, phase)."""

from pathlib import Path

import numpy as np
from numpy import ndarray

from ...errors import InputError
from ..arrays import BART_SUFFIXES

AXIS_ORDER = "scrp"
"""Slices, coils, readout and phase."""
MAX_COILS = 128
"""A longer axis is never inferred to be the coil axis."""
MAX_AMBIGUOUS_SIZE = 32
"""In a NumPy file, a longer axis among the last two is spatial, even if there are more coils."""


def arrange_axes(path: Path, values: ndarray, axes: str | None) -> ndarray:
    """Return `values` with the axes ([slices,] coils, readout, phase).

    A BART volume has the axes (volumes, coils, readout, phase, second phase) instead.

    Parameters
    ----------
    path : Path
        The source file, whose format determines the default order.
    values : ndarray
    axes : str, optional
        One letter of `AXIS_ORDER` for each axis. It is inferred if omitted.

    Raises
    ------
    InputError
        If `axes` is invalid, or is omitted and the shape is ambiguous.
    """
    suffix = path.suffix.lower()
    if axes:
        if len(axes) != values.ndim:
            values = values.squeeze()
        order = axes.lower()
    elif suffix in BART_SUFFIXES:
        return _arrange_bart_axes(values)
    else:
        if suffix != ".npy" or values.ndim > len(AXIS_ORDER):
            values = values.squeeze()
        order = _infer_axes(path, values.shape)
    letters = set(order)
    if not len(letters) == len(order) == values.ndim or not set("rp") <= letters <= set(AXIS_ORDER):
        raise InputError(
            f"--axes must name each axis of shape {values.shape} once, with r for readout, p for"
            f" phase, and optionally c for coils and s for slices, got {axes!r}"
        )
    values = values.transpose([order.index(axis) for axis in AXIS_ORDER if axis in order])
    return values if "c" in order else np.expand_dims(values, -3)


def _arrange_bart_axes(values: ndarray) -> ndarray:
    # Axes 0 to 2 are spatial and 3 is coils. Later ones, such as slices and map sets, are merged.
    values = values.T.reshape(-1, *values.shape[3::-1]).transpose(0, 1, 4, 3, 2)
    spatial_shape = values.shape[2:]
    if 1 not in spatial_shape:
        return values
    values = values.squeeze(2 + spatial_shape.index(1))
    return values if len(values) > 1 else values[0]


def _infer_axes(path: Path, shape: tuple[int, ...]) -> str:
    """Return the documented NumPy order if it is plausible, or else find a short coil axis."""
    if len(shape) == 2:
        return "rp"
    if path.suffix.lower() == ".npy" and len(shape) in (3, 4):
        coil_count = shape[-3]
        spatial_size = min(shape[-2:])
        is_plausible = coil_count <= spatial_size or spatial_size > MAX_AMBIGUOUS_SIZE
        if coil_count <= MAX_COILS and is_plausible:
            return AXIS_ORDER[-len(shape) :]
    if len(shape) == 3:
        smallest, second_smallest, _ = sorted(shape)
        if 2 * smallest <= second_smallest and smallest <= MAX_COILS:
            return ("crp", "rcp", "rpc")[shape.index(smallest)]
    raise InputError(
        f"the axes of {path}, of shape {shape}, are ambiguous; name them with --axes, such as"
        " --axes rpcs for readout, phase, coils and slices"
    )
