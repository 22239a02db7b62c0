"""Inpainting and denoising of files: `inpaint_files` and `denoise_files`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Unpack

from numpy import ndarray
from numpy.typing import DTypeLike

from ...core import Noise
from ...core.arguments import validate_optional_path
from ...core.arrays import Kind, SignalLayout
from ...errors import InputError
from ...io.examples import list_input_files
from ...io.image_source import ImageSource
from ...io.images.formats import TIFF_SUFFIXES
from ...io.signals import TableSource, read_mask, read_source
from ...io.source import Source
from ...runtime.atomic_write import check_suffix
from ..image_denoising import StatedNoise
from ..restoration import DenoisingAdapter, InpaintingAdapter, binarize_mask, check_has_holes
from .batch import FileResult, process_files
from .denoising import ImageDenoisingFileAdapter
from .options import FileOptions, FilePath, FileSettings, check_no_table_options
from .signal_files import SignalFileAdapter, list_valid_frames
from .tables import TableDenoisingFileAdapter
from .task import FileAdapter, FileTask, read_reference_frames

ERROR_MAP_SUFFIXES = {".npy", *TIFF_SUFFIXES}


def inpaint_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    mask: FilePath | None = None,
    grow: int = 0,
    error_map: FilePath | None = None,
    **options: Unpack[FileOptions],
) -> list[FileResult]:
    """Replace the masked, NaN and nodata pixels of image files, as `autoprior inpaint` does.

    Parameters
    ----------
    paths : str, Path or sequence of them
        Image or array files, or directories of them.
    output : str or Path
        The output file, or a directory if there are several inputs.
    mask : str or Path, optional
        An image that is white where pixels are to be replaced. In a directory of masks, each
        input takes the one with its file name, or else the only one with its stem.
    grow : int
        Radius by which the holes are dilated first, from 0 to 100 pixels.
    error_map : str or Path, optional
        A `.tif` or `.npy` file for each sample's expected RMS error, in the image's units.
    **options
        Those of `solve`, and `recipe`, `save_recipe`, `reference`, `report` and `variable`.

    Returns
    -------
    list of FileResult
        One for each input file.

    Raises
    ------
    InputError
        If a file, mask, output or option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    check_no_table_options(options)
    task = _InpaintingTask(
        validate_optional_path("mask", mask), grow, validate_optional_path("error_map", error_map)
    )
    return process_files(task, paths, output, options)


def denoise_files(
    paths: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    noise: float | Noise | None = None,
    gain: float | None = None,
    offset: float | None = None,
    dtype: DTypeLike | None = None,
    error_map: FilePath | None = None,
    kind: Kind | None = None,
    **options: Unpack[FileOptions],
) -> list[FileResult]:
    """Remove noise from files, as `autoprior denoise` does.

    Parameters
    ----------
    paths : str, Path or sequence of them
        Image, table, WAV or array files, or directories of them.
    output : str or Path
        The output file, or a directory if there are several inputs.
    noise, gain, offset, dtype, kind
        As for `denoise`, in the units of the file's samples. If the output's format cannot hold
        floating point, totals of photon counts are kept by error diffusion.
    error_map : str or Path, optional
        A `.tif` or `.npy` file for each sample's expected RMS error, in the image's units. It is
        NaN where there is no estimate.
    **options
        Those of `solve`; `recipe`, `save_recipe`, `reference` and `report`; and those of
        `inspect`, for reading and for overriding a table's schema.

    Returns
    -------
    list of FileResult
        One for each input file.

    Raises
    ------
    InputError
        If a file, output or option is invalid.
    FitError
        If every candidate diverges or needs too much memory.
    """
    error_map_path = validate_optional_path("error_map", error_map)
    if error_map_path:
        check_suffix(error_map_path, ERROR_MAP_SUFFIXES)
    stated_noise = StatedNoise.from_arguments(noise, gain, offset)
    task = _DenoisingTask(stated_noise, kind, dtype, error_map_path)
    return process_files(task, paths, output, options)


@dataclass(frozen=True)
class _DenoisingTask(FileTask):
    noise: StatedNoise
    kind: Kind | None
    dtype: DTypeLike | None
    error_map_path: Path | None

    def get_extra_outputs(self) -> Mapping[str, Path | None]:
        return {"--error-map": self.error_map_path}

    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        source = read_source(path, self.kind, settings.dialect)
        if not isinstance(source, TableSource):
            settings.dialect.overrides.check_unused(str(path))
        if source.kind == "image":
            return ImageDenoisingFileAdapter(
                source,
                output_path,
                read_reference_frames(source, settings),
                noise=self.noise,
                dtype=self.dtype,
                error_map_path=self.error_map_path,
            )
        if self.dtype is not None or self.error_map_path:
            raise InputError(
                f"--dtype and --error-map apply only to images, but {path} is a series"
            )
        source.check_output(output_path)
        if isinstance(source, TableSource):
            return TableDenoisingFileAdapter(source, path, output_path, self.noise.model, settings)
        adapters = [
            DenoisingAdapter(frame, self.noise.model, source.kind, properties.bounds)
            for frame, properties in list_valid_frames(source)
        ]
        reference = read_reference_frames(source, settings)
        return SignalFileAdapter(source, output_path, adapters, reference)


def _build_frame_layout(frame: ndarray, source: Source) -> SignalLayout:
    """An image format declares its channel axis, which may be longer than the image is high."""
    if isinstance(source, ImageSource):
        return SignalLayout(frame, frame, added_axis=False)
    return SignalLayout.from_data(frame, "image")


class _InpaintingTask(FileTask):
    def __init__(self, mask_path: Path | None, grow: int, error_map_path: Path | None) -> None:
        if error_map_path:
            check_suffix(error_map_path, ERROR_MAP_SUFFIXES)
        self._mask_path = mask_path
        self._mask_files = list_input_files([mask_path]) if mask_path else []
        self._masks_by_stem: dict[str, list[Path]] = {}
        for mask_file in self._mask_files:
            self._masks_by_stem.setdefault(mask_file.stem, []).append(mask_file)
        self._grow = grow
        self._error_map_path = error_map_path
        self._read_mask = lru_cache(maxsize=1)(read_mask)

    def list_extra_inputs(self) -> Sequence[Path]:
        return self._mask_files

    def get_extra_outputs(self) -> Mapping[str, Path | None]:
        return {"--error-map": self._error_map_path}

    def open_file(self, path: Path, output_path: Path, settings: FileSettings) -> FileAdapter:
        source = read_source(path, "image", settings.dialect)
        source.check_output(output_path)
        skips_selection = settings.recipe or settings.uses_panom
        if self._error_map_path and (skips_selection or len(source.frames) > 1):
            raise InputError(
                "--error-map comes from the search, so it needs one image and no --recipe or --flow"
            )
        notes = []
        holes = None
        if mask_path := self._find_mask(path):
            for shape in {frame.shape[:2] for frame in source.frames}:  # It must fit each frame.
                holes = binarize_mask(self._read_mask(mask_path), shape)
                notes.append(f"The mask marks {holes.mean():.1%} of the image.")
        if nodata_count := source.count_nodata():
            notes.append(f"Repaired {nodata_count:,} nodata values.")
        adapters = [
            InpaintingAdapter(
                _build_frame_layout(frame, source),
                holes,
                self._grow,
                bounds=properties.bounds,
                nodata=properties.nodata,
                invalid=properties.invalid,
            )
            for frame, properties in zip(source.frames, source.list_frame_properties(), strict=True)
        ]
        check_has_holes(adapters)
        return SignalFileAdapter(
            source,
            output_path,
            adapters,
            read_reference_frames(source, settings),
            recovered=[~adapter.known for adapter in adapters],
            notes=notes,
            error_map_path=self._error_map_path,
        )

    def _find_mask(self, path: Path) -> Path | None:
        """Return the mask file for the input `path`."""
        if not self._mask_path or not self._mask_path.is_dir():
            return self._mask_path
        candidates = self._masks_by_stem.get(path.stem, [])
        candidates = [mask for mask in candidates if mask.name == path.name] or candidates
        if not candidates:
            raise InputError(f"{self._mask_path} has no mask named {path.stem}")
        if len(candidates) > 1:
            names = ", ".join(mask.name for mask in candidates)
            raise InputError(f"{self._mask_path} has several masks for {path.name}: {names}")
        return candidates[0]
