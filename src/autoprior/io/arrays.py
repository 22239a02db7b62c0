"""Reads one array from a NumPy, BART, MATLAB or HDF5 file."""

import math
import re
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from numpy import ndarray

from ..errors import InputError
from ..runtime.atomic_write import check_suffix
from .input_checks import check_size, translate_read_errors
from .numpy_files import read_array

BART_SUFFIXES = {".cfl", ".hdr"}
HDF5_SUFFIXES = {".h5", ".hdf5"}
SUFFIXES = {".npy", ".mat", *BART_SUFFIXES, *HDF5_SUFFIXES}
MAX_SAMPLES = 2**29
"""Over three times a large fastMRI volume."""
MAX_PARAMETER_SIZE = 4
"""An array this small is taken for a parameter, and is selected only by name."""

_BART_AXIS_COUNT = 16


def check_sample_count(path: Path, count: int) -> None:
    """Raise `InputError` if `count` exceeds `MAX_SAMPLES`."""
    check_size(path, count, MAX_SAMPLES, "samples")


def read_dataset(path: Path, dataset: h5py.Dataset) -> ndarray:
    """Return the values of `dataset`, with `real` and `imag` fields as complex numbers."""
    check_sample_count(path, dataset.size)
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def read_variable(path: Path, name: str | None, option: str, is_complex: bool) -> ndarray:
    """Return the array that `find_variable` selects."""
    return find_variable(path, name, option, is_complex)[1]


def find_variable(
    path: Path, name: str | None, option: str, is_complex: bool
) -> tuple[str, ndarray]:
    """Return the name and the values of one array in a file.

    Parameters
    ----------
    path : Path
        File with one of `SUFFIXES`. The array of a `.npy` or BART file has the name "".
    name : str, optional
        Name of the array. By default, the only array that matches `is_complex`.
    option : str
        How the user gives `name`, for error messages.
    is_complex : bool
        Whether complex or real arrays are candidates.

    Raises
    ------
    InputError
        If the file is corrupt or too large, or there is not exactly one candidate.
    """
    check_suffix(path, SUFFIXES)
    suffix = path.suffix.lower()
    if name and suffix in {".npy", *BART_SUFFIXES}:
        raise InputError(f"{path} holds one array, which has no name")
    if suffix == ".npy":
        return "", read_array(path, MAX_SAMPLES)
    matlab_errors = (scipy.io.matlab.MatReadError, TypeError, IndexError)
    with translate_read_errors(path, "an array", *matlab_errors):
        if suffix in BART_SUFFIXES:
            return "", _read_bart(path)
        if suffix in HDF5_SUFFIXES or h5py.is_hdf5(path):
            return _read_hdf5_variable(path, name, option, is_complex)
        return _read_matlab_variable(path, name, option, is_complex)


def _read_bart(path: Path) -> ndarray:
    """Return the array of a `.cfl` and `.hdr` pair, with all of BART's axes."""
    match = re.search(r"# Dimensions\s+([\d ]+)", path.with_suffix(".hdr").read_text("latin-1"))
    if not match:
        raise ValueError("its .hdr file has no dimensions")
    shape = [int(size) for size in match[1].split()]
    check_sample_count(path, math.prod(shape))
    data_path = path.with_suffix(".cfl")
    dtype = np.dtype("<c8")
    if data_path.stat().st_size != dtype.itemsize * math.prod(shape):
        raise ValueError(f"its size is not that of the dimensions {match[1].strip()}")
    shape += [1 for _ in range(len(shape), _BART_AXIS_COUNT)]
    return np.fromfile(data_path, dtype).reshape(shape, order="F")


def _read_hdf5_variable(
    path: Path, name: str | None, option: str, is_complex: bool
) -> tuple[str, ndarray]:
    with h5py.File(path) as file:
        keys: list[str] = []
        file.visit(keys.append)
        is_candidate = {
            key: _is_candidate_dataset(file[key], is_complex)
            for key in keys
            if isinstance(file[key], h5py.Dataset)
        }
        name = _select_name(path, is_candidate, name, option)
        values = read_dataset(path, file[name])
    # MATLAB 7.3 stores arrays with their axes reversed.
    return name, values.T if path.suffix.lower() == ".mat" else values


def _is_candidate_dataset(dataset: h5py.Dataset, is_complex: bool) -> bool:
    is_text = dataset.attrs.get("MATLAB_class") == b"char"
    is_internal = dataset.name.startswith("/#")
    if is_text or is_internal or max(dataset.shape or [0]) <= MAX_PARAMETER_SIZE:
        return False
    return is_complex == (dataset.dtype.kind == "c" or dataset.dtype.names == ("real", "imag"))


def _read_matlab_variable(
    path: Path, name: str | None, option: str, is_complex: bool
) -> tuple[str, ndarray]:
    value_count = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path))
    check_size(path, value_count, MAX_SAMPLES, "values in all its variables")
    variables = scipy.io.loadmat(path)
    dtype_kinds = "c" if is_complex else "buif"
    is_candidate = {
        key: array.size > MAX_PARAMETER_SIZE and array.dtype.kind in dtype_kinds
        for key, array in variables.items()
        if isinstance(array, ndarray)
    }
    name = _select_name(path, is_candidate, name, option)
    return name, variables[name]


def _select_name(path: Path, is_candidate: dict[str, bool], name: str | None, option: str) -> str:
    """Return `name` if it is a key of `is_candidate`, or by default the only candidate."""
    if name is not None:
        if name not in is_candidate:
            names = ", ".join(is_candidate) or "none"
            raise InputError(f"{path} has no array {name!r}, only {names}")
        return name
    candidates = [key for key in is_candidate if is_candidate[key]]
    if not candidates:
        raise InputError(f"{path} holds no array of the right kind of numbers")
    if len(candidates) > 1:
        raise InputError(f"{path} holds {', '.join(candidates)}; say which with {option}")
    return candidates[0]
