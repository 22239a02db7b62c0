"""Converts arrays, tensors, and pandas and xarray objects to NumPy, and results back."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy import ndarray

from ..errors import InputError

Kind = Literal["series", "image"]
MAX_SERIES_COLUMNS = 16
MIN_SERIES_ASPECT_RATIO = 4
"""A matrix is a series if it has few columns and over this many times as many rows."""

_CHANNEL_DIMENSIONS = ("band", "channel", "c", "rgb")


def is_instance(data: Any, module: str, *names: str) -> bool:
    """Return whether `data` is of one of the classes `names` of `module`, without importing it."""
    loaded = sys.modules.get(module)
    return bool(loaded) and isinstance(data, tuple(getattr(loaded, name) for name in names))


def to_numpy(data: Any, complex_only: bool = False) -> ndarray:
    """Return `data` as an array, with NaN where it is masked or NA.

    Raises
    ------
    InputError
        If `data` is empty or a scalar, or is not real (with `complex_only`, not complex).
    """
    try:
        if is_instance(data, "torch", "Tensor"):
            data = data.detach().cpu().resolve_conj()
            data = data.float() if data.is_floating_point() and data.itemsize < 4 else data
        elif is_instance(data, "pandas", "DataFrame", "Series"):
            data = data.to_numpy(float, na_value=np.nan)
        elif isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.result_type(data, float)), np.nan)
        values = np.asarray(data)
        values = values.astype(float) if values.dtype == object else values
    except (TypeError, ValueError) as error:
        raise InputError(f"the data is not an array of numbers: {error}") from None
    if values.dtype.kind not in ("c" if complex_only else "buif"):
        expected = "complex" if complex_only else "real"
        raise InputError(f"the data must be {expected} numbers, not {values.dtype}")
    if not values.size or not values.ndim:
        raise InputError("the data is empty")
    return values


def check_finite(values: ndarray) -> ndarray:
    """Return `values`, or raise `InputError` if any is NaN or infinite."""
    if count := np.sum(~np.isfinite(values)):
        raise InputError(f"{count} values are NaN or infinite; fill or inpaint them first")
    return values


def get_dtype_bounds(dtype: np.dtype) -> tuple[float, float] | None:
    """Return the range of an integer or boolean `dtype`, or None for any other."""
    if dtype.kind == "b":
        return 0.0, 1.0
    return (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)) if dtype.kind in "ui" else None


def cast_to_dtype(x: ndarray, dtype: np.dtype) -> ndarray:
    """Return `x` as `dtype`, rounded and clipped if that is an integer type."""
    bounds = get_dtype_bounds(dtype)
    if bounds:
        x = np.asarray(np.rint(x))
        np.clip(x, *bounds, out=x)
    return x.astype(dtype, copy=False)


def has_series_shape(shape: tuple[int, ...]) -> bool:
    """Return whether an array of `shape` is taken for a series when no kind is given."""
    if len(shape) != 2:
        return len(shape) == 1
    row_count, column_count = shape
    return column_count <= MAX_SERIES_COLUMNS and row_count > MIN_SERIES_ASPECT_RATIO * column_count


def _transpose_xarray(data: Any, kind: Kind | None) -> tuple[Any, Kind | None]:
    """Return `data` with time first or channels last, and the kind that its labels imply."""
    time_dimensions = [
        name for name in data.dims if data[name].dtype.kind in "mM" or str(name).lower() == "time"
    ]
    if time_dimensions and kind != "image" and data.ndim < 3:
        return data.transpose(time_dimensions[0], ...), "series"
    if data.ndim == 3:
        channel_dimensions = [
            name for name in data.dims if str(name).lower() in _CHANNEL_DIMENSIONS
        ]
        return data.transpose(..., *channel_dimensions), kind
    return data, kind


@dataclass(frozen=True, eq=False)
class SignalLayout:
    """A user's signal as a NumPy array, and how to give results the same form.

    Attributes
    ----------
    original : object
        The user's array, tensor, or pandas or xarray object.
    values : ndarray
        Shape (time, channels) or (height, width, channels).
    added_axis : bool
        Whether `original` lacks the channel axis.
    dimension_order : tuple
        The names of an xarray's dimensions, in the user's order.
    """

    original: Any
    values: ndarray
    added_axis: bool
    dimension_order: tuple = ()

    @classmethod
    def from_data(cls, data: Any, kind: Kind | None = None) -> Self:
        """Return the layout of `data`. By default, `kind` follows from its labels or shape.

        Raises
        ------
        InputError
            If `data` is not real, or its shape does not suit `kind`.
        """
        if kind not in (None, "series", "image"):
            raise InputError(f"kind must be 'series' or 'image', got {kind!r}")
        dimension_order = ()
        if is_instance(data, "xarray", "DataArray"):
            dimension_order = data.dims
            data, kind = _transpose_xarray(data, kind)
        values = to_numpy(data)
        if kind is None:
            is_series = has_series_shape(values.shape) or is_instance(data, "pandas", "DataFrame")
            kind = "series" if is_series else "image"
        ndim = 1 if kind == "series" else 2
        if values.ndim not in (ndim, ndim + 1):
            axes = "(time[, columns])" if kind == "series" else "(height, width[, channels])"
            raise InputError(f"the {kind} must have shape {axes}, not {values.shape}")
        if values.ndim == 3 and values.shape[2] > max(len(values), MAX_SERIES_COLUMNS):
            raise InputError(
                f"an image's channels must be its last axis, but its shape is {values.shape}"
            )
        added_axis = values.ndim == ndim
        return cls(data, values[..., None] if added_axis else values, added_axis, dimension_order)

    @property
    def _is_xarray(self) -> bool:
        return is_instance(self.original, "xarray", "DataArray")

    @property
    def times(self) -> ndarray | None:
        """The coordinate of an xarray's first axis, if it holds times."""
        if not self._is_xarray:
            return None
        coordinate = self.original[self.original.dims[0]].values
        return coordinate if coordinate.dtype.kind in "mM" else None

    @property
    def names(self) -> list[str]:
        """The labels of an xarray's channels."""
        if not self._is_xarray or self.added_axis:
            return []
        return [str(name) for name in self.original[self.original.dims[-1]].values]

    @property
    def full_scale(self) -> float:
        """The value of white: the largest of an 8- or 16-bit type, and otherwise 1."""
        dtype = self.values.dtype
        return float(np.iinfo(dtype).max) if dtype.kind == "u" and dtype.itemsize <= 2 else 1.0

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of an integer dtype, or None for floating point."""
        return get_dtype_bounds(self.values.dtype)

    def get_finite_values(self) -> ndarray:
        """Return `values`, or raise `InputError` if any is NaN or infinite."""
        return check_finite(self.values)

    def remove_added_axis(self, x: ndarray) -> ndarray:
        """Return `x`, whose leading axes match `values`, with the original's number of axes."""
        x = x.reshape(*x.shape[: self.values.ndim - 1], -1)
        return x[..., 0] if self.added_axis else x

    def wrap_array(self, x: ndarray, keeps_dtype: bool = False) -> Any:
        """Return `x` in the original's container, with its axes and labels.

        A tensor has the original's dtype or float32, or with `keeps_dtype` that of `x`.
        """
        x = self.remove_added_axis(x)
        original = self.original
        if is_instance(original, "torch", "Tensor"):
            dtype = original.dtype if x.dtype == self.values.dtype else None
            name = x.dtype.name if keeps_dtype else "float32"
            return original.new_tensor(x, dtype=dtype or getattr(sys.modules["torch"], name))
        if is_instance(original, "pandas", "DataFrame"):
            return type(original)(x, original.index, original.columns)
        if is_instance(original, "pandas", "Series"):
            return type(original)(x, original.index, name=original.name)
        if self._is_xarray:
            return original.copy(data=x).transpose(*self.dimension_order)
        return x

    def restore(self, x: ndarray, keep: ndarray | None = None) -> Any:
        """Return `x` in the original's container and dtype, with `values` where `keep` is true."""
        x = cast_to_dtype(x.reshape(self.values.shape), self.values.dtype)
        return self.wrap_array(x if keep is None else np.where(keep, self.values, x))


def build_layouts(examples: Any, kind: Kind | None = None) -> list[SignalLayout]:
    """Return a layout for each item of a sequence, or along the first axis of an array."""
    items = examples if isinstance(examples, Sequence) else to_numpy(examples)
    if not len(items):
        raise InputError("there are no examples")
    layouts = [SignalLayout.from_data(item, kind) for item in items]
    if len({(layout.values.ndim, layout.values.shape[-1]) for layout in layouts}) > 1:
        raise InputError("the examples must all be series or all images, with the same channels")
    return layouts
