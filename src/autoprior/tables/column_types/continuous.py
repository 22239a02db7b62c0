"""The codec of a continuous column, which is the base class of the other codecs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from .profile import ColumnProfile, ColumnType


@dataclass(frozen=True, eq=False)
class Estimate:
    """Imputed values on the time grid. The errors are 0 where observed, and if they are unknown.

    Attributes
    ----------
    x, error_map, half_width : ndarray of shape (steps,) or (steps, channels)
        The values, their expected RMS errors, and the half widths of their 90% intervals.
    """

    x: ndarray
    error_map: ndarray
    half_width: ndarray

    def select_channels(self, index: int | slice) -> Estimate:
        """Return views of the channels at `index`."""
        return Estimate(self.x[:, index], self.error_map[:, index], self.half_width[:, index])


@dataclass(frozen=True)
class Codec:
    """Encodes a column as channels of a problem, and decodes their estimates.

    This class is the identity. In all methods, `values` is the column on its time grid: an array of
    shape (steps,) with NaN for the missing and the faulty samples.

    Attributes
    ----------
    bounds : (float, float)
        Limits of the imputed values.
    """

    column_type: ClassVar[ColumnType] = ColumnType.CONTINUOUS
    averages_duplicates: ClassVar[bool] = True
    """Whether rows of the same time are averaged. Otherwise the last one is used."""

    bounds: tuple[float, float]

    @property
    def profile(self) -> ColumnProfile:
        """The column's type and bounds."""
        return ColumnProfile(self.column_type, self.bounds)

    @property
    def channel_bounds(self) -> list[tuple[float, float]]:
        """The bounds of each channel. A column without channels is not imputed."""
        return [self.bounds]

    @property
    def channel_suffixes(self) -> list[str]:
        """What is appended to the column's name to name each channel."""
        return [""] * len(self.channel_bounds)

    @property
    def is_one_channel(self) -> bool:
        """Whether the only channel is the column itself."""
        return self.channel_suffixes == [""]

    def encode(self, values: ndarray) -> ndarray:
        """Return the channels, of shape (steps, channels), with NaN where they are unknown."""
        return values.clip(*self.bounds)[:, None]

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the column's estimate, given that of its channels."""
        return channels.select_channels(0)

    def compute_interval(
        self, values: ndarray, indices: ndarray, x: ndarray, half_width: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Return the limits of the 90% intervals, given the estimate at the grid's `indices`."""
        return np.clip(x - half_width, *self.bounds), np.clip(x + half_width, *self.bounds)


@dataclass(frozen=True)
class UnmodelledCodec(Codec):
    """A column that is neither imputed nor used as a predictor, such as a record number."""

    @property
    def channel_bounds(self) -> list[tuple[float, float]]:
        """An empty list."""
        return []
