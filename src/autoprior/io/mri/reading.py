"""Reads k-space, coil maps and sampling masks from any supported file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import h5py
import numpy as np
from numpy import ndarray

from ...errors import InputError
from ...kspace.scan import Scan, convert_volumes_to_slices
from ...kspace.trajectory import check_cartesian
from ...operators import Fourier
from ...operators.fourier import centred_fft
from ..arrays import HDF5_SUFFIXES, read_variable
from ..input_checks import translate_read_errors
from ..measurements import read_measurements
from .axes import arrange_axes
from .fastmri import read_fastmri
from .ismrmrd import read_ismrmrd

MRD_SUFFIX = ".mrd"
MIN_PEAK_RATIO = 4
"""A domain is k-space if its peak holds this many times the energy fraction of the other's."""
MAX_CENTERED_OFFSET = 0.25
"""The peak of centered k-space is within this fraction of the grid from the center."""
MIN_EDGE_OFFSET = 0.45
"""A peak beyond this fraction of the grid from the center indicates a missing fftshift."""


@dataclass(frozen=True)
class Hints:
    """What a file of plain arrays does not state. Each is inferred if it is None.

    Attributes
    ----------
    variable : str, optional
        The name of the k-space array.
    axes : str, optional
        One letter for each axis: s (slices), c (coils), r (readout) or p (phase).
    domain : {"kspace", "image"}, optional
        Whether the array holds k-space or complex coil images.
    """

    variable: str | None = None
    axes: str | None = None
    domain: Literal["kspace", "image"] | None = None


def split_variable_name(specifier: Path) -> tuple[Path, str | None]:
    """Split FILE:NAME into its parts. An existing path is never split."""
    file_name, _, variable = specifier.name.rpartition(":")
    if not file_name or specifier.exists():
        return specifier, None
    return specifier.with_name(file_name), variable


def read_scan(path: Path, hints: Hints | None = None) -> Scan:
    """Read a fastMRI, ISMRMRD, BART, MATLAB, NumPy or measurement file.

    Raises
    ------
    InputError
        If the file is corrupt, truncated, too large, or ambiguous without `hints`.
    """
    hints = hints or Hints()
    suffix = path.suffix.lower()
    if suffix == ".npz":
        problem, _ = read_measurements(path)
        if not isinstance(problem.operator, Fourier):
            raise InputError(f"{path} holds no k-space; use autoprior recover")
        return Scan.from_problem(problem)
    if suffix == MRD_SUFFIX or (suffix in HDF5_SUFFIXES and not hints.axes):
        with (
            translate_read_errors(path, "HDF5", LookupError, AttributeError),
            h5py.File(path) as file,
        ):
            if "kspace" in file and hints.variable in (None, "kspace"):
                return read_fastmri(path, file)
            if group := _find_ismrmrd_group(path, file, hints.variable):
                return read_ismrmrd(path, group)
            if suffix == MRD_SUFFIX:
                raise ValueError(f"it has no ISMRMRD group {hints.variable or 'dataset'!r}")
    return _read_array_scan(path, hints)


def read_coil_maps(specifier: Path, axes: str | None) -> ndarray:
    """Read maps from FILE or FILE:NAME, as ([slices or sets,] coils, readout, phase)."""
    path, variable = split_variable_name(specifier)
    values = read_variable(path, variable, "--maps FILE:NAME", is_complex=True)
    return arrange_axes(path, values, axes)


def read_sampling_mask(specifier: Path) -> ndarray:
    """Read an array that is nonzero where k-space was sampled, from FILE or FILE:NAME."""
    path, variable = split_variable_name(specifier)
    return np.abs(read_variable(path, variable, "--sampled FILE:NAME", is_complex=False))


def _find_ismrmrd_group(path: Path, file: h5py.File, name: str | None) -> h5py.Group | None:
    """Return the ISMRMRD group `name`; by default "dataset", or else the only one."""
    groups = {
        key: group
        for key in ([name] if name else file)
        if isinstance(group := file.get(key), h5py.Group) and "xml" in group and "data" in group
    }
    if len(groups) > 1 and "dataset" not in groups:
        raise InputError(f"{path} holds {', '.join(groups)}; say which with --variable NAME")
    return groups.get("dataset", next(iter(groups.values()), None))


def _read_array_scan(path: Path, hints: Hints) -> Scan:
    values = read_variable(path, hints.variable, "--variable NAME", is_complex=True)
    if values.dtype.kind != "c":
        raise InputError(f"k-space must be complex, but {path} holds {values.dtype}")
    values = arrange_axes(path, values, hints.axes)
    if values.ndim == 5:
        check_cartesian(values[0, ..., values.shape[-1] // 2])  # A stack of stars or spirals.
        values = convert_volumes_to_slices(values)
    scan = Scan.from_data(values)
    if hints.domain != "image":
        scan.check_cartesian()

    # K-space has a much sharper peak than an image, which identifies the domain.
    middle_slice = np.nan_to_num(scan.kspace[scan.slice_count // 2], posinf=0, neginf=0)
    peak = _find_peak(middle_slice)
    fft_peak = _find_peak(centred_fft(middle_slice))
    is_image = (
        fft_peak.energy_fraction > MIN_PEAK_RATIO * peak.energy_fraction
        and fft_peak.offset < MAX_CENTERED_OFFSET
    )
    if hints.domain == "image" or (hints.domain is None and is_image):
        return replace(scan, kspace=centred_fft(scan.kspace))
    is_kspace = peak.energy_fraction > MIN_PEAK_RATIO * fft_peak.energy_fraction
    if is_kspace and peak.offset > MIN_EDGE_OFFSET:
        raise InputError(f"the k-space in {path} peaks at its edge; center it with fftshift")
    return scan


class _Peak(NamedTuple):
    energy_fraction: float
    offset: float
    """The distance from the center along the farther axis, as a fraction of that axis."""


def _find_peak(planes: ndarray) -> _Peak:
    magnitudes = np.linalg.norm(np.nan_to_num(planes.astype(complex), posinf=0, neginf=0), axis=0)
    index = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    return _Peak(
        energy_fraction=magnitudes.max() ** 2 / (np.sum(magnitudes**2) or 1),
        offset=np.abs(np.divide(index, magnitudes.shape) - 0.5).max(),
    )
