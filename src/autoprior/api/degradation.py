"""Simulates the measurements of a clean signal."""

from dataclasses import replace
from typing import Any

from ..core import Problem
from ..core.arguments import validate_integer
from ..core.arrays import Kind, SignalLayout
from ..errors import InputError
from ..kspace.scan import Scan
from ..simulation.tasks import Task


def degrade(
    signal: Any, task: str, *, noise: float = 0.0, seed: int = 0, kind: Kind | None = None
) -> Problem:
    """Simulate the measurements of a clean signal.

    Parameters
    ----------
    signal : array_like
        A series of shape (time[, columns]) or an image of shape (height, width[, channels]). For
        an MRI task, complex k-space of shape ([coils,] readout, phase).
    task : str
        One of "random:FRACTION", "block:FRACTION", "compress:COUNT", "noise:STD", "poisson:PEAK",
        "blur:STD", "downsample:FACTOR", "mri:ACCELERATION[:CENTER]" and
        "mri-equispaced:ACCELERATION[:CENTER]".
    noise : float
        The standard deviation of additional Gaussian noise, in the units of `signal`. In k-space
        it applies to each real and imaginary part.
    seed : int
        The seed of the operator and the noise.
    kind : {"series", "image"}, optional
        How to interpret a matrix. It is inferred from the shape if omitted.

    Returns
    -------
    Problem
        The operator and its measurements, for `solve`.

    Raises
    ------
    InputError
        If an argument is invalid, `signal` is not finite, or k-space has several slices.
    """
    parsed_task = Task.parse(task)
    seed = validate_integer("seed", seed)
    if parsed_task.is_mri:
        scan = Scan.from_data(signal)
        if scan.slice_count > 1:
            raise InputError(f"degrade takes one slice of k-space, got {scan.slice_count}")
        return parsed_task.undersample_scan(scan, noise, seed).build_problem(0)
    layout = SignalLayout.from_data(signal, kind)
    values = layout.get_finite_values()
    problem = parsed_task.simulate_measurements(values, seed, noise, layout.full_scale)
    return replace(problem, bounds=layout.bounds)
