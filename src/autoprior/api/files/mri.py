"""Reconstructs MRI files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
from numpy import ndarray

from ...core.arguments import check_type, validate_optional_path
from ...errors import InputError
from ...io.arrays import BART_SUFFIXES, SUFFIXES
from ...io.mri.magnitudes import check_output, encode_magnitude, read_reference
from ...io.mri.reading import (
    MRD_SUFFIX,
    Hints,
    read_coil_maps,
    read_sampling_mask,
    read_scan,
    split_variable_name,
)
from ...kspace.scan import Scan
from ...pipeline.result import Result
from ..mri_reconstruction import ScanAdapter
from .batch import FileResult, process_files
from .options import FileOptions, FilePath, FileSettings, check_no_table_options, to_paths
from .task import FileAdapter, FileOutput, FileTask, check_reference

INPUT_SUFFIXES = frozenset({".npz", MRD_SUFFIX, *SUFFIXES} - {".hdr"})
"""In a directory, a BART scan is listed once, by its .cfl file."""


def mri_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    sampled: FilePath | None = None,
    maps: FilePath | None = None,
    axes: str | None = None,
    domain: Literal["kspace", "image"] | None = None,
    complex: bool = False,
    **options: Unpack[FileOptions],
) -> list[FileResult]:
    """Reconstruct the images of k-space files, as `autoprior mri` does.

    Parameters
    ----------
    paths : str, Path or sequence of them
        fastMRI, ISMRMRD, BART, MATLAB or NumPy files, or directories of them.
    output : str or Path
        A `.npy`, `.h5`, `.nii`, `.nii.gz` or `.png` file, or a directory for several inputs.
    sampled : str or Path, optional
        FILE or FILE:NAME of a mask of shape (phase,) or (readout, phase). Only the samples where
        it is nonzero are used.
    maps : str or Path, optional
        FILE or FILE:NAME of coil maps with the shape of the k-space. The default estimates them.
    axes : str, optional
        One letter for each axis of a plain array: s (slices), c (coils), r (readout) or p (phase).
    domain : {"kspace", "image"}, optional
        Whether a plain array holds k-space or complex coil images. It is inferred if omitted.
    complex : bool
        Whether to write complex images, as `mri` defines them, rather than magnitudes.
    **options
        Those of `solve`; `variable`, the name of the k-space array; and the paths `recipe`,
        `save_recipe`, `report` and `reference`, a magnitude image or a fully sampled scan.

    Returns
    -------
    list of FileResult
        One for each input file.

    Raises
    ------
    InputError
        If an input, an option or the output is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    if domain not in (None, "kspace", "image"):
        raise InputError(f"domain must be 'kspace' or 'image', got {domain!r}")
    check_no_table_options(options)
    if axes is not None:
        check_type("axes", axes, str)
    paths = to_paths(paths)
    sampled = validate_optional_path("sampled", sampled)
    maps = validate_optional_path("maps", maps)
    reference = validate_optional_path("reference", options.get("reference"))
    specifiers = [path for path in (sampled, maps, reference) if path]
    task = _MriTask(
        hints=Hints(options.get("variable"), axes, domain),
        sampled=sampled,
        maps=maps,
        is_complex=complex,
        extra_inputs=_list_extra_inputs(paths, specifiers),
    )
    return process_files(task, paths, output, options)


class ScanFileAdapter(FileAdapter):
    """The adapter of one k-space file.

    Parameters
    ----------
    scan : Scan
    output_path : Path
    reference_path : Path, optional
        FILE or FILE:NAME of a magnitude image or a fully sampled scan.
    hints : Hints, optional
        How the reference is read.
    maps : ndarray, optional
        As for `mri`.
    is_complex : bool
        Whether the output has a phase. A reference is compared with its magnitude.
    """

    baseline_name = "zero filling"

    def __init__(
        self,
        scan: Scan,
        output_path: Path,
        reference_path: Path | None = None,
        hints: Hints | None = None,
        maps: ndarray | None = None,
        is_complex: bool = False,
    ) -> None:
        check_output(output_path, scan, is_complex)
        reference = None
        if reference_path:
            reference = _split_frames(read_reference(reference_path, hints or Hints()))
            full_shape = scan.geometry.interpolated_shape or scan.grid_shape
            blank_images = np.zeros((scan.slice_count, *full_shape), np.float32)
            check_reference(reference, _split_frames(scan.assemble_images(blank_images)))
        super().__init__([ScanAdapter(scan, maps, is_complex)], reference)
        self._scan = scan
        self._has_maps = maps is not None
        self._output_path = output_path

    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the images in the output's format, with a description of the scan."""
        (result,) = results
        notes = self._scan.describe_acquisition(self._has_maps)
        if self._output_path.suffix.lower() == ".png":
            notes.append(f"White in the PNG is {result.x.max():.6g} in the scan's units.")
        content = encode_magnitude(self._output_path, result.x, self._scan)
        frames = _split_frames(np.abs(result.x))
        return FileOutput({self._output_path: content}, frames, result, notes)


@dataclass
class _MriTask(FileTask):
    hints: Hints
    sampled: Path | None
    maps: Path | None
    is_complex: bool
    extra_inputs: Sequence[Path]

    input_suffixes = INPUT_SUFFIXES

    def list_extra_inputs(self) -> Sequence[Path]:
        return self.extra_inputs

    def get_output_name(self, path: Path) -> str:
        return path.name if path.suffix.lower() == ".h5" else f"{path.stem}.npy"

    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        scan = read_scan(path, self.hints)
        if self.sampled:
            scan = scan.apply_mask(read_sampling_mask(self.sampled))
        maps = read_coil_maps(self.maps, self.hints.axes) if self.maps else None
        return ScanFileAdapter(
            scan, output_path, settings.reference, self.hints, maps, self.is_complex
        )


def _list_extra_inputs(scan_paths: Sequence[Path], specifiers: Sequence[Path]) -> list[Path]:
    """Return the files of FILE[:NAME] `specifiers`, and the second file of each BART pair."""
    paths = [split_variable_name(specifier)[0] for specifier in specifiers]
    companions = [
        path.with_suffix(suffix)
        for path in (*scan_paths, *paths)
        if path.suffix.lower() in BART_SUFFIXES
        for suffix in BART_SUFFIXES - {path.suffix}
    ]
    return paths + companions


def _split_frames(images: ndarray) -> list[ndarray]:
    """Convert (..., height, width) to a list of (height, width, 1) frames."""
    return list(images.reshape(-1, *images.shape[-2:], 1))
