"""The `Source` of an image file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..runtime.atomic_write import check_suffix
from .images import formats
from .images.raster import ImageFile, Raster
from .images.tiff.storage import MIN_IS_WHITE
from .source import ArraySource, FrameProperties, Source


def _split_planes(samples: ndarray) -> list[ndarray]:
    """Return views of the planes of (*stack, height, width, channels), in C order."""
    return [samples[index] for index in np.ndindex(samples.shape[:-3])]


@dataclass(frozen=True, eq=False)
class ImageSource(Source):
    """The planes of all images in a file."""

    file: ImageFile

    @cached_property
    def frames(self) -> Sequence[ndarray]:
        """Each plane, with shape (height, width, channels) and without alpha."""
        return [plane for raster in self.file.rasters for plane in _split_planes(raster.pixels)]

    def list_frame_properties(self) -> list[FrameProperties]:
        """Return each plane's range, and its nodata and transparent samples if it has any."""
        properties = []
        for raster in self.file.rasters:
            invalid = raster.get_invalid()
            for index in np.ndindex(raster.pixels.shape[:-3]):
                if invalid[index].any():
                    nodata = None if raster.nodata is None else raster.nodata[index]
                    properties.append(FrameProperties(raster.bounds, nodata, invalid[index]))
                else:
                    properties.append(FrameProperties(raster.bounds))
        return properties

    def get_brightness(self) -> ndarray:
        """Return the first plane as a viewer shows it over black, in arbitrary units."""
        raster = self.file.rasters[0]
        brightness = self.frames[0].astype(np.float32)
        if raster.color_model == "CMYK":
            transmission = 1 - brightness / raster.max_value
            brightness = transmission[..., :3] * transmission[..., 3:4]
        elif raster.color_model in ("Lab", "YCbCr"):
            brightness = brightness[..., :1]
        elif MIN_IS_WHITE in self.file.labels and raster.pixels.dtype.kind not in "bu":
            brightness = np.nanmax(brightness) - brightness  # Only unsigned ones are read inverted.
        if raster.alpha is not None:
            brightness = brightness * _split_planes(raster.alpha)[0]
        return brightness

    def check_output(self, path: Path) -> None:
        """Raise `InputError` if the format of `path` cannot hold the images."""
        check_suffix(path, {".npy", ".mat", *formats.SUFFIXES})
        if path.suffix.lower() in formats.SUFFIXES:
            formats.check_image_output(self.file, path)
        elif len({(raster.pixels.shape, raster.pixels.dtype) for raster in self.file.rasters}) > 1:
            raise InputError(f"{path} cannot hold images of different shapes or types; write .tif")

    def check_converted_output(self, path: Path, dtype: np.dtype) -> None:
        """Raise `InputError` if the images cannot be written to `path` with samples of `dtype`."""
        rasters = []
        for raster in self.file.rasters:
            if raster.pixels.dtype != dtype:
                is_plain = raster.color_model == "gray or RGB" and not raster.palette
                if not is_plain or raster.alpha is not None or MIN_IS_WHITE in self.file.labels:
                    raise InputError(
                        f"dtype {dtype} needs a gray or RGB image without alpha, a palette or"
                        f" {MIN_IS_WHITE}, whose meaning depends on the type"
                    )
                pixels = np.broadcast_to(dtype.type(0), raster.pixels.shape)
                raster = replace(raster, pixels=pixels, packed_bits=None, is_converted=True)
            rasters.append(raster)
        ImageSource(replace(self.file, rasters=rasters)).check_output(path)

    def remove_metadata(self) -> Source:
        """Return a source with the same planes, but no alpha, palette, nodata or tags."""
        return ImageSource(ImageFile([Raster(raster.pixels) for raster in self.file.rasters]))

    def encode(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> bytes:
        """Return the content of `path`. The `frames` may be upscaled by an integer factor."""
        output = self._replace_frames(frames, recovered)
        if path.suffix.lower() in formats.SUFFIXES:
            return formats.encode_image_file(output, path)
        stack_shape = output.rasters[0].pixels.shape[:-3]
        if len(output.rasters) > 1:
            stack_shape = (len(output.rasters), *stack_shape)
        planes = ImageSource(output).frames
        return ArraySource(planes, stack_shape).encode(path, planes)

    def describe_output(
        self, path: Path, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None = None
    ) -> list[str]:
        """Return messages that name the metadata that `encode` copies to `path` or drops."""
        return formats.describe_image_output(
            self.file, self._replace_frames(frames, recovered), path
        )

    def _replace_frames(
        self, frames: Sequence[ndarray], recovered: Sequence[ndarray] | None
    ) -> ImageFile:
        scale = len(frames[0]) // len(self.frames[0])
        rasters = []
        start = 0
        for raster in self.file.rasters:
            planes = slice(start, start + raster.plane_count)
            raster_recovered = None if recovered is None else recovered[planes]
            rasters.append(
                raster.upsample_pixels(scale).replace_planes(frames[planes], raster_recovered)
            )
            start = planes.stop
        return replace(self.file, rasters=rasters, scale=scale)
