"""Parses the XML header of ISMRMRD and fastMRI files.

Only the `encoding` elements are kept, so the subject and study information reaches no output.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import h5py
import numpy as np
from numpy import ndarray

from ...errors import InputError

type Space = Literal["encodedSpace", "reconSpace"]

FIELD_OF_VIEW_TOLERANCE = 0.01
"""Fields of view or voxel sizes that differ by less than this fraction are equal."""


class AxisResampling(NamedTuple):
    """How one encoded axis becomes an axis of the output.

    Attributes
    ----------
    interpolated_size : int
        The size to which k-space is zero-padded.
    cropped_size : int
        The size to which the image is then cropped.
    voxel_size : float
        In millimeters, or 0 if the header has no field of view.
    """

    interpolated_size: int
    cropped_size: int
    voxel_size: float


@dataclass(frozen=True)
class Encoding:
    """An `encoding` element of a header.

    In its methods, axis or step 0 is the readout, 1 the phase, and 2 the second phase of a volume.
    """

    element: ElementTree.Element

    @property
    def trajectory(self) -> str:
        """The name of the trajectory, such as "cartesian" or "radial"."""
        return self.get_text("trajectory") or "cartesian"

    def get_text(self, element_path: str) -> str:
        """Return the text of a descendant such as "reconSpace/matrixSize/x", or "" if absent."""
        return self.element.findtext("{*}" + element_path.replace("/", "/{*}"), "").strip()

    def get_matrix_size(self, space: Space) -> tuple[int, ...]:
        """Return the size of each axis, with 0 where the header has none."""
        return tuple(int(self.get_text(f"{space}/matrixSize/{axis}") or 0) for axis in "xyz")

    def get_field_of_view(self, space: Space) -> tuple[float, ...]:
        """Return the millimeters along each axis, with 0 where the header has none."""
        return tuple(float(self.get_text(f"{space}/fieldOfView_mm/{axis}") or 0) for axis in "xyz")

    def get_slice_thickness(self) -> float:
        """Return the millimeters of one slice of a 2D scan, or 0 if the header has none."""
        slice_count = self.get_matrix_size("reconSpace")[2] or 1
        return self.get_field_of_view("reconSpace")[2] / slice_count

    def get_limit(self, step: int, name: str, default: int) -> int:
        """Return the "minimum", "maximum" or "center" of the counter of `step`."""
        return int(self.get_text(f"encodingLimits/kspace_encoding_step_{step}/{name}") or default)

    def matches_grid(self, other: Encoding) -> bool:
        """Return whether this is Cartesian, with the k-space sample spacing of `other`."""
        fields = [each.get_field_of_view("encodedSpace") for each in (self, other)]
        axis_count = 3 if other.get_matrix_size("encodedSpace")[2] > 1 else 2
        return self.trajectory == "cartesian" and np.allclose(
            fields[0][:axis_count], fields[1][:axis_count], rtol=FIELD_OF_VIEW_TOLERANCE
        )

    def compute_encoded_voxel_size(self, axis: int, grid_size: int) -> float:
        """Return the millimeters per voxel of a `grid_size` transform, or 0 if they are unknown."""
        if encoded_field := self.get_field_of_view("encodedSpace")[axis]:
            return encoded_field / grid_size
        matrix_size = self.get_matrix_size("reconSpace")[axis] or grid_size
        return self.get_field_of_view("reconSpace")[axis] / matrix_size

    def plan_resampling(self, axis: int, grid_size: int) -> AxisResampling:
        """Return how `grid_size` samples along `axis` map to `reconSpace`.

        The voxels of `reconSpace` are used if they are smaller than the encoded ones; larger ones
        would discard measurements. Without fields of view, the image is cropped to its matrix.
        """
        matrix_size = self.get_matrix_size("reconSpace")[axis]
        encoded_field = self.get_field_of_view("encodedSpace")[axis]
        image_field = self.get_field_of_view("reconSpace")[axis]
        if min(matrix_size, encoded_field, image_field) <= 0:
            cropped_size = min(matrix_size or grid_size, grid_size)
            voxel_size = self.compute_encoded_voxel_size(axis, grid_size)
            return AxisResampling(grid_size, cropped_size, voxel_size)
        size = round(matrix_size * encoded_field / image_field)
        if size < (1 - FIELD_OF_VIEW_TOLERANCE) * grid_size:
            matrix_size = max(round(grid_size * image_field / encoded_field), 1)
        size = max(size, grid_size)
        return AxisResampling(size, min(matrix_size, size), encoded_field / size)

    def build_limits_mask(self, step: int, line_count: int, center: int) -> ndarray:
        """Return which of `line_count` lines are within the limits, with `center` at the middle."""
        counters = np.arange(line_count) - line_count // 2 + center
        minimum = self.get_limit(step, "minimum", default=counters[0])
        maximum = self.get_limit(step, "maximum", default=counters[-1])
        return (counters >= minimum) & (counters <= maximum)


def read_encodings(dataset: h5py.Dataset) -> list[Encoding]:
    """Parse the header that `dataset` holds as one string. The images are of the first encoding.

    Raises
    ------
    ValueError
        If the XML is malformed or has no `encoding` element.
    InputError
        If the first encoding is not Cartesian, or excites several slices at once.
    """
    try:
        elements = ElementTree.fromstring(np.ravel(dataset[()])[0]).findall("{*}encoding")
    except (ElementTree.ParseError, TypeError) as error:
        raise ValueError(f"its XML header is malformed: {error}") from None
    if not elements:
        raise ValueError("its XML header has no encoding element")
    encodings = [Encoding(element) for element in elements]
    if encodings[0].trajectory != "cartesian":
        raise InputError(f"the trajectory must be cartesian, got {encodings[0].trajectory}")
    band_count = int(encodings[0].get_text("parallelImaging/multiband/multiband_factor") or 1)
    if band_count > 1:
        raise InputError(
            f"simultaneous multi-slice scans are not supported, got multiband_factor {band_count}"
        )
    return encodings
