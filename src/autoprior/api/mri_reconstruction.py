"""Reconstructs undersampled Cartesian MRI."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy import ndarray

from ..core import Problem
from ..core.arrays import is_instance, to_numpy
from ..errors import InputError
from ..kspace.calibration_source import CalibrationSource
from ..kspace.image_formation import form_images
from ..kspace.magnitude import Magnitude
from ..kspace.sampling import has_adjacent_samples
from ..kspace.scan import Scan
from ..kspace.whitening import mix_coils
from ..pipeline.result import Result
from ..pipeline.solver import Subproblem
from ..reporting.scene import ZERO_FILLED_LABEL, Scene
from ..runtime.settings import Options, Settings
from ..selection.recipe import Recipe
from .adapter import solve_adapter

MIN_VALIDATED_CENTER_SIZE = 5
"""With fewer central lines, the missing ones hold far more energy than any that are held out."""


def mri(
    kspace: Any,
    sampled: Any = None,
    *,
    maps: Any = None,
    complex: bool = False,
    recipe: Recipe | str | Path | None = None,
    full_output: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Reconstruct the image of undersampled or partial Fourier Cartesian k-space.

    Parameters
    ----------
    kspace : array_like or torch.Tensor, complex, shape ([[slices,] coils,] readout, phase)
        Centered k-space. Zeros and NaN are unmeasured samples.
    sampled : array_like, shape (phase,) or (readout, phase), optional
        Only the samples where this mask is nonzero are used.
    maps : array_like, complex, optional
        Coil sensitivities with the shape of `kspace`, or with an axis of two sets before the coil
        axis. They are estimated by ESPIRiT if omitted.
    complex : bool
        Whether the image has a phase. It is relative to `maps`, or else to the principal virtual
        coil, and for one coil is that of its image.
    recipe : Recipe, str or Path, optional
        A recipe, or its file, to apply in place of model selection.
    full_output : bool
        Whether to return the `Result` rather than its image.
    **options
        As for `solve`.

    Returns
    -------
    ndarray, torch.Tensor or Result
        The root-sum-of-squares image, of shape ([slices,] readout, phase), in the units of
        `kspace` under an orthonormal FFT. It is a tensor if `kspace` is one.

    Raises
    ------
    InputError
        If an array has the wrong shape or dtype, nothing was measured, the data is not
        Cartesian, it cannot be calibrated without `maps`, or an option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    scan = Scan.from_data(kspace)
    if not isinstance(kspace, Scan):
        scan.check_cartesian()
    if sampled is not None:
        scan = scan.apply_mask(sampled)
    result = solve_adapter(ScanAdapter(scan, maps, complex), recipe, Settings(**options))
    if is_instance(kspace, "torch", "Tensor"):
        template = kspace if complex else kspace.real
        result = replace(result, x=template.new_tensor(result.x))
    return result if full_output else result.x


class ScanAdapter:
    """The adapter of a scan, which has one problem for each undersampled slice.

    Parameters
    ----------
    scan : Scan
    maps : array_like, optional
        As for `mri`.
    is_complex : bool
        Whether the output has a phase.

    Raises
    ------
    InputError
        If no slice has a sample, `maps` is invalid, or a slice cannot be calibrated without it.
    """

    def __init__(self, scan: Scan, maps: Any = None, is_complex: bool = False) -> None:
        self._original_scan = scan
        self._is_complex = is_complex
        self.scan = scan.whiten_coils()
        self._masks = self.scan.sampling_masks
        if not any(mask.any() for mask in self._masks):
            raise InputError("nothing was measured: the k-space is all zero, or all masked")
        self._maps = None if maps is None else _validate_maps(maps, scan)
        if self._maps is not None and scan.whitening is not None:
            self._maps = mix_coils(scan.whitening, self._maps)
        self._undersampled_indices = [
            index for index, mask in enumerate(self._masks) if not scan.is_fully_sampled(mask)
        ]
        for index in self._undersampled_indices:
            self._check_calibration(index)
        candidates = self._undersampled_indices or range(scan.slice_count)
        self._displayed_index = candidates[len(candidates) // 2]
        self._problems: dict[int, Problem] = {}

    def build_problems(self) -> list[Subproblem]:
        """Return the problems of the undersampled slices, in order."""
        for index in self._undersampled_indices:
            maps = None if self._maps is None else self._maps[index]
            self._problems[index] = self.scan.build_problem(index, maps)
        return [Subproblem(problem) for problem in self._problems.values()]

    def assemble_output(self, results: Sequence[Result]) -> Result:
        """Return all images, with the recipe and errors of the validated slice."""
        estimates = {}
        main_result = Result(np.empty(0), Recipe(()))
        for (index, problem), result in zip(self._problems.items(), results, strict=True):
            region = self.scan.find_recoverable_region(self._masks[index])
            estimates[index] = Magnitude.from_estimate(problem, result.x, region)
            if result.criterion or not main_result.recipe.members:
                main_result = self._convert_errors(result, index, estimates[index])
        for index in range(self.scan.slice_count):
            if index not in estimates:
                estimates[index] = Magnitude(self.scan.get_measured_kspace(index))
        images = form_images(
            self.scan,
            [estimates[index] for index in range(self.scan.slice_count)],
            whitening=self._original_scan.whitening,
            maps=self._maps,
            is_complex=self._is_complex,
        )
        return replace(
            main_result,
            x=self.scan.assemble_images(images),
            scene=self._build_scene(np.abs(images[self._displayed_index])),
            stopped=any(result.stopped for result in results),
        )

    def _is_self_calibrated(self, index: int) -> bool:
        source = self.scan.calibrations[index].source
        return self._maps is None and source == CalibrationSource.AUTOCALIBRATION

    def _check_calibration(self, index: int) -> None:
        """Raise `InputError` if the samples of slice `index` do not determine its coil maps."""
        if not self._is_self_calibrated(index):
            return
        if not self.scan.calibrations[index].line_count:
            reason = "the origin of k-space is not sampled"
        elif not has_adjacent_samples(self._masks[index]):
            reason = "no two sampled lines are adjacent"
        else:
            return
        raise InputError(
            f"slice {index} cannot be calibrated: {reason}, and there is no calibration scan;"
            " give the coil maps with --maps"
        )

    def _explain_unknown_error(self, index: int) -> str | None:
        """Return why held-out lines do not represent the missing ones, if they do not."""
        center_size = self.scan.calibrations[index].line_count
        if self._is_self_calibrated(index) and center_size < MIN_VALIDATED_CENTER_SIZE:
            return (
                f"the fully sampled center has only {center_size} of the"
                f" {MIN_VALIDATED_CENTER_SIZE} lines that validation needs; the coil maps may be"
                " wrong and the image aliased"
            )
        if self.scan.slice_coverage or self.scan.find_partial_fourier(self._masks[index]):
            return "no held-out line represents the side that partial Fourier omits"
        return None

    def _convert_errors(self, result: Result, index: int, magnitude: Magnitude) -> Result:
        """Convert the RMS errors of the channels of slice `index` to those of its magnitude."""
        if note := self._explain_unknown_error(index):
            return replace(result, expected_error=None, baseline_error=None, error_note=note)
        whitened_norm, original_norm = (
            np.linalg.norm(scan.get_measured_kspace(index).astype(np.complex128))
            for scan in (self.scan, self._original_scan)
        )
        errors = []
        for error in (result.expected_error, result.baseline_error):
            if error:
                energy = self._problems[index].channels * error**2
                error = magnitude.convert_coil_error(energy, self.scan.coil_count)
                error *= float(original_norm / whitened_norm)
            errors.append(error)
        return replace(result, expected_error=errors[0], baseline_error=errors[1])

    def _build_scene(self, image: ndarray) -> Scene:
        zero_filled = self._original_scan.reconstruct_zero_filled(self._displayed_index)
        images = np.array([image, zero_filled], np.float32)
        after, before = self.scan.geometry.crop_images(images)[..., None]
        return Scene(after, before, before_label=ZERO_FILLED_LABEL)


def _validate_maps(maps: Any, scan: Scan) -> ndarray:
    """Return `maps` with the shape (slices, sets, coils, readout, phase)."""
    values = np.array(to_numpy(maps, complex_only=True), copy=None, ndmin=3)
    slice_shape = scan.kspace.shape[1:]
    if values.shape[-3:] != slice_shape or values.size / scan.kspace.size not in (1, 2):
        raise InputError(
            f"the maps have shape {values.shape}, but must have that of the k-space,"
            f" {scan.kspace.shape}, or two such sets"
        )
    if not np.isfinite(values).all() or not values.any():
        raise InputError("the maps must be finite, and not all zero")
    return values.reshape(scan.slice_count, -1, *slice_shape)
