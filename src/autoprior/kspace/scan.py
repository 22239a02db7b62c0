"""K-space in memory, with its sampling pattern and geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..core.arrays import to_numpy
from ..errors import InputError
from ..operators import Fourier, Sense
from ..operators.fourier import as_complex, as_pairs, centred_fft
from .calibration_source import Calibration, select_calibrations
from .espirit import estimate_coil_maps
from .geometry import Geometry
from .magnitude import compute_root_sum_of_squares
from .map_normalization import normalize_maps
from .partial_fourier import Coverage, find_partial_fourier
from .sampling import find_measured_samples, find_unpadded_region
from .trajectory import check_cartesian
from .whitening import mix_coils

AXIS_NAMES = ("the slices", "the readout", "the phase axis")


def convert_volumes_to_slices(kspace: ndarray, kept: slice = np.s_[:]) -> ndarray:
    """Transform 3D k-space along its fully sampled readout axis, which becomes the slice axis.

    Parameters
    ----------
    kspace : ndarray, complex, shape (volumes, coils, readout, phase, second phase)
    kept : slice
        The positions along the readout that are returned.

    Returns
    -------
    ndarray, complex, shape (volumes * positions, coils, phase, second phase)
    """
    slices = centred_fft(kspace, inverse=True, axes=(2,))[:, :, kept].swapaxes(1, 2)
    return slices.reshape(-1, *slices.shape[2:])


@dataclass(frozen=True, eq=False)
class Scan:
    """A Cartesian MRI acquisition.

    Attributes
    ----------
    kspace : ndarray, complex, shape (slices, coils, readout, phase)
        Centered k-space. The slices of each frame of `geometry` are consecutive.
    has_slice_axis : bool
        Whether the output images keep an axis of slices.
    mask : ndarray of bool, optional
        The stated sampling mask, which broadcasts to (readout, phase).
    encoding_limits : ndarray of bool, optional
        False in the stated zero padding. It broadcasts to (readout, phase).
    geometry : Geometry
    calibration_scans : sequence of ndarray or None, optional
        For each slice, any separate scan for the coil maps, of shape (coils, readout, phase).
    whitening : ndarray, complex, shape (coils, coils), optional
        The matrix that whitens the noise, from a noise scan. It has not been applied.
    slice_coverage : Coverage, optional
        The asymmetric echo of a 3D scan, whose readout has become the slice axis.
    """

    kspace: ndarray
    has_slice_axis: bool = False
    mask: ndarray | None = None
    encoding_limits: ndarray | None = None
    geometry: Geometry = field(default_factory=Geometry)
    calibration_scans: Sequence[ndarray | None] | None = None
    whitening: ndarray | None = None
    slice_coverage: Coverage | None = None

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Wrap a complex array or tensor of shape ([[slices,] coils,] readout, phase).

        A `Scan` is returned unchanged. Any other dtype or shape raises `InputError`.
        """
        if isinstance(data, cls):
            return data
        kspace = to_numpy(data, complex_only=True)
        if not 2 <= kspace.ndim <= 4:
            raise InputError(
                f"kspace must have shape ([[slices,] coils,] readout, phase), got {kspace.shape}"
            )
        return cls(np.array(kspace, copy=None, ndmin=4), has_slice_axis=kspace.ndim == 4)

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """Return the single slice that a problem with a `Fourier` operator holds."""
        return cls.from_data(as_complex(problem.y)).apply_mask(problem.operator.measured[..., 0])

    @property
    def slice_count(self) -> int:
        """The number of slices of all frames together."""
        return len(self.kspace)

    @property
    def position_count(self) -> int:
        """The number of slices of one frame."""
        return self.slice_count // self.geometry.frame_count

    @property
    def coil_count(self) -> int:
        """The length of the coil axis."""
        return self.kspace.shape[1]

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The (readout, phase) size of k-space."""
        return self.kspace.shape[2:]

    @cached_property
    def sampling_masks(self) -> list[ndarray]:
        """`find_sampling_mask` of each slice."""
        return [self.find_sampling_mask(index) for index in range(self.slice_count)]

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """The source of the coil maps of each slice."""
        scans = self.calibration_scans or [None for _ in self.kspace]
        by_position = []
        for position in range(self.position_count):
            frames = slice(position, None, self.position_count)
            by_position.append(
                select_calibrations(
                    self.kspace[frames],
                    self.sampling_masks[frames],
                    scans[frames],
                    self.geometry.contrast_count,
                )
            )
        return [each for frame in zip(*by_position, strict=True) for each in frame]

    @cached_property
    def peak_index(self) -> tuple[int, ...]:
        """The (readout, phase) index of the measured sample with the largest magnitude."""
        magnitudes = np.zeros(self.grid_shape)
        for kspace, mask in zip(self.kspace, self.sampling_masks, strict=True):
            magnitudes += np.where(mask, np.abs(kspace).sum(0), 0)
        return tuple(map(int, np.unravel_index(magnitudes.argmax(), self.grid_shape)))

    def check_cartesian(self) -> None:
        """Raise `InputError` if the middle slice consists of spokes or spiral interleaves."""
        check_cartesian(self.kspace[self.slice_count // 2])

    def select_middle_slice(self) -> Self:
        """Return a scan of the middle slice alone, without calibration data or interpolation."""
        return type(self)(
            self.kspace[[self.slice_count // 2]],
            mask=self.mask,
            encoding_limits=self.encoding_limits,
            geometry=self.geometry.remove_interpolation(self.grid_shape),
        )

    def whiten_coils(self) -> Self:
        """Return the scan with `whitening` applied to its k-space and its calibration scans."""
        if self.whitening is None:
            return self
        scans = [
            None if scan is None else mix_coils(self.whitening, scan)
            for scan in self.calibration_scans or ()
        ]
        kspace = mix_coils(self.whitening, self.kspace)
        return replace(self, kspace=kspace, calibration_scans=scans or None, whitening=None)

    def apply_mask(self, sampled: Any) -> Self:
        """Keep only the samples where `sampled`, of shape (phase,) or (readout, phase), is nonzero.

        A mask of another shape raises `InputError`.
        """
        mask = np.atleast_2d(np.squeeze(to_numpy(sampled))) != 0
        line_count = self.grid_shape[1]
        if mask.shape not in (self.grid_shape, (1, line_count)):
            raise InputError(
                f"the sampling mask must have shape ({line_count},) or {self.grid_shape},"
                f" got {np.shape(sampled)}"
            )
        return replace(self, mask=mask if self.mask is None else mask & self.mask)

    def find_sampling_mask(self, index: int) -> ndarray:
        """Return the (readout, phase) mask of the measured samples of slice `index`.

        Zeros and non-finite values are unmeasured even where `mask` is true, except for scattered
        zeros that chance explains.
        """
        sampled = find_measured_samples(self.kspace[index])
        if self.mask is not None:
            sampled = sampled & self.mask
        if self.encoding_limits is not None:
            sampled = sampled & self.encoding_limits
        return sampled

    def find_acquisition_region(self, sampled: ndarray) -> ndarray:
        """Return the mask of the samples that a scan without undersampling would have measured.

        It excludes zero padding, and the side that partial Fourier omits.
        """
        unpadded = find_unpadded_region(sampled)
        if self.encoding_limits is None:
            return unpadded
        stated = self.encoding_limits & find_unpadded_region(np.any(sampled, 1)[:, None])
        # Some headers state the limits of the whole matrix for a partial Fourier scan.
        inferred = stated & unpadded
        inferred_axes = self._find_coverages(sampled, inferred).keys()
        return inferred if inferred_axes - self._find_coverages(sampled, stated).keys() else stated

    def find_partial_fourier(self, sampled: ndarray) -> dict[int, Coverage]:
        """Return the acquired range of each partial Fourier axis: -2 (readout) or -1 (phase)."""
        if not sampled.any():
            return {}
        return self._find_coverages(sampled, self.find_acquisition_region(sampled))

    def _find_coverages(self, sampled: ndarray, region: ndarray) -> dict[int, Coverage]:
        coverages = find_partial_fourier(sampled, region, self.encoding_limits)
        # Data that is symmetric about its own peak was padded on one side.
        return {
            axis: coverage
            for axis, coverage in coverages.items()
            if not coverage.is_centered_on(self.peak_index[axis])
        }

    def find_recoverable_region(self, sampled: ndarray) -> ndarray:
        """Return the acquisition region, with the side that partial Fourier omits."""
        region = self.find_acquisition_region(sampled)
        lines = {-2: region.any(1), -1: region.any(0)}
        for axis, coverage in self.find_partial_fourier(sampled).items():
            lines[axis] = coverage.build_symmetric_mask()
        return np.outer(lines[-2], lines[-1])

    def is_fully_sampled(self, sampled: ndarray) -> bool:
        """Return whether a slice with this mask has no gaps in its acquisition region."""
        return not sampled.any() or bool(sampled[self.find_acquisition_region(sampled)].all())

    def get_measured_kspace(self, index: int) -> ndarray:
        """Return slice `index` as (coils, readout, phase), with zeros where it was not sampled."""
        return np.where(self.find_sampling_mask(index), self.kspace[index], 0)

    def build_problem(self, index: int, maps: ndarray | None = None) -> Problem:
        """Return the inverse problem of slice `index`.

        With `maps` of shape (sets, coils, readout, phase), or with calibration data from outside
        the slice, the signal is the coil-combined image. Otherwise it is one image for each coil.
        """
        sampled = self.find_sampling_mask(index)
        kspace = np.where(sampled, self.kspace[index], 0)
        if maps is None and (data := self.calibrations[index].extract_data()) is not None:
            maps = estimate_coil_maps(data, self.grid_shape)
        if maps is None:
            return Problem(Fourier(sampled, self.coil_count), as_pairs(kspace))
        return Problem(Sense(sampled, normalize_maps(maps, kspace, sampled)), as_pairs(kspace))

    def reconstruct_zero_filled(self, index: int) -> ndarray:
        """Return the uncropped magnitude image of slice `index`, with zeros for missing samples."""
        kspace = self.geometry.interpolate_kspace(self.get_measured_kspace(index))
        return compute_root_sum_of_squares(kspace)

    def assemble_images(self, images: Any) -> ndarray:
        """Crop the image of each slice, and stack them in single precision.

        The result has shape ([frame axes, ...][slices,] height, width). An axis of one slice is
        kept only if `has_slice_axis` is true and there are no frame axes.
        """
        cropped = [self.geometry.crop_images(image) for image in images]
        stack = np.array(cropped, np.complex64 if np.iscomplexobj(cropped[0]) else np.float32)
        leading_shape = list(self.geometry.frame_axes.values())
        if self.position_count > 1 or (self.has_slice_axis and not leading_shape):
            leading_shape.append(self.position_count)
        return stack.reshape(*leading_shape, *stack.shape[1:])

    def describe_acquisition(self, has_maps: bool = False) -> list[str]:
        """Return a few lines of text on the geometry, sampling and calibration.

        The last two are those of the middle one of the slices that have samples. `has_maps`
        states that the user supplies the coil maps.
        """
        indices = [index for index, mask in enumerate(self.sampling_masks) if mask.any()]
        if not indices:
            return ["Nothing was measured."]
        index = indices[len(indices) // 2]
        mask = self.sampling_masks[index]
        sampled_fraction = mask.sum() / self.find_acquisition_region(mask).sum()
        readout_size, line_count = self.grid_shape
        calibration = "the given maps" if has_maps else self.calibrations[index].describe_source()
        if all(map(self.is_fully_sampled, self.sampling_masks)):
            calibration = "not needed"
        if self.whitening is not None:
            calibration += "; coils prewhitened by the noise scan"
        return [
            f"Slices: {self.position_count}; coils: {self.coil_count};"
            f" grid: {readout_size} by {line_count}; sampled: {sampled_fraction:.1%}",
            f"Geometry: {self.geometry.describe_images(self.grid_shape)}",
            f"Sampling: {self._describe_sampling(mask)}",
            f"Calibration: {calibration}",
        ]

    def _describe_sampling(self, sampled: ndarray) -> str:
        parts = ["Cartesian"]
        coverages = self.find_partial_fourier(sampled)
        if self.slice_coverage:
            coverages[-3] = self.slice_coverage
        for axis, coverage in coverages.items():
            parts.append(
                f"partial Fourier ({coverage.acquired_fraction:.0%}) along {AXIS_NAMES[axis]}"
            )
        padding_fraction = 1 - self.find_recoverable_region(sampled).mean()
        if padding_fraction:
            parts.append(f"{padding_fraction:.1%} of the grid is zero padding")
        return "; ".join(parts)
