"""Reads one real variable of a MATLAB file, and writes the file back with new values for it."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from numpy import ndarray

from ..core.arrays import Kind, has_series_shape
from ..errors import InputError
from .arrays import find_variable
from .input_checks import check_size

_HEADER_SIZE = 128
_SUBSYSTEM_OFFSET_INDEX = 116
"""Byte index of the header field that locates the data of MATLAB objects."""
_LITTLE_ENDIAN_MARK = b"IM"
_VERSION_4 = 0
_VERSION_7_3 = 2
_FLOAT_CLASSES = {"float32": "single", "float64": "double"}


def encode_matlab(variables: dict[str, ndarray], version: str = "5") -> bytes:
    """Return the content of a MATLAB file of `version` "4" or "5"."""
    scipy.io.savemat(buffer := io.BytesIO(), variables, format=version, oned_as="column")
    return buffer.getvalue()


@dataclass(frozen=True, eq=False)
class MatlabVariable:
    """One variable, and the file that holds it.

    Attributes
    ----------
    content : bytes
        The whole file.
    name : str
    values : ndarray
        A series has time along its first axis.
    is_transposed : bool
        Whether the file holds the transpose of `values`.
    other_names : list of str
        Names of the file's other variables.
    """

    content: bytes
    name: str
    values: ndarray
    is_transposed: bool
    other_names: list[str]

    def encode(self, values: ndarray) -> bytes:
        """Return the file, in its own version, with `values` in place of `self.values`."""
        if self.is_transposed:
            values = values.T
        stream = io.BytesIO(self.content)
        version, _ = scipy.io.matlab.matfile_version(stream)
        if version == _VERSION_7_3:
            return self._encode_hdf5(values)
        is_little_endian = self.content[:_HEADER_SIZE].endswith(_LITTLE_ENDIAN_MARK)
        if version != _VERSION_4 and is_little_endian:
            return self._splice_variable(values)
        variables = scipy.io.loadmat(stream)
        variables = {name: value for name, value in variables.items() if not name.startswith("__")}
        return encode_matlab(variables | {self.name: values}, "4" if version == _VERSION_4 else "5")

    def _encode_hdf5(self, values: ndarray) -> bytes:
        stream = io.BytesIO(self.content)
        with h5py.File(stream, "r+") as file:
            dataset = file[self.name]
            is_converted = values.dtype != self.values.dtype
            if dataset.size == values.size and not is_converted:
                dataset[...] = values.T.reshape(dataset.shape)
            else:
                attributes = dict(file.pop(self.name).attrs)
                if is_converted:
                    name = _FLOAT_CLASSES.get(values.dtype.name, values.dtype.name)
                    attributes["MATLAB_class"] = np.bytes_(name)
                file.create_dataset(self.name, data=values.T).attrs.update(attributes)
        return stream.getvalue()

    def _splice_variable(self, values: ndarray) -> bytes:
        """Copy the other variables' bytes, because SciPy cannot write objects such as tables."""
        variables = scipy.io.matlab.varmats_from_mat(io.BytesIO(self.content))
        files = {name: stream.getvalue() for name, stream in variables}
        files[self.name] = encode_matlab({self.name: values})
        content = bytearray(self.content[:_HEADER_SIZE])
        for file in files.values():
            content += file[_HEADER_SIZE:]
        (subsystem_offset,) = struct.unpack_from("<Q", content, _SUBSYSTEM_OFFSET_INDEX)
        if _HEADER_SIZE <= subsystem_offset < len(self.content):
            subsystem_offset += len(content) - len(self.content)
            struct.pack_into("<Q", content, _SUBSYSTEM_OFFSET_INDEX, subsystem_offset)
        return bytes(content)


def read_matlab_variable(path: Path, name: str | None, kind: Kind | None) -> MatlabVariable:
    """Read the variable `name`, or by default the only real array. A series is the longer axis.

    Raises
    ------
    InputError
        If the file is corrupt or too large, or the variable is ambiguous or not a real array.
    """
    name, values = find_variable(path, name, "--variable NAME", is_complex=False)
    check_size(path, values.size, quantity=f"values in {name}")
    if values.dtype.kind not in "buif":
        raise InputError(f"{name} in {path} is not an array of real numbers")
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            names = list(file)
    else:
        names = [variable_name for variable_name, _, _ in scipy.io.whosmat(path)]
        # MATLAB stores doubles that are integers in smaller types; mat_dtype restores the class.
        values = scipy.io.loadmat(path, variable_names=[name], mat_dtype=True)[name]
    is_series = kind == "series" or (kind is None and has_series_shape(values.T.shape))
    is_transposed = is_series and values.ndim == 2 and values.shape[0] < values.shape[1]
    if is_transposed:
        values = values.T
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    other_names = [other for other in names if other != name and not other.startswith(("#", "__"))]
    return MatlabVariable(path.read_bytes(), name, values, is_transposed, other_names)
