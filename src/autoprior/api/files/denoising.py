"""The file adapter of image denoising, which selects the output dtype and writes the error map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from ...errors import InputError
from ...io.source import Source
from ...pipeline.result import Result
from ...preprocessing.rounding import check_dtype_range, parse_dtype
from ..image_denoising import ImageDenoisingAdapter, StatedNoise
from .signal_files import SignalFileAdapter
from .task import FileOutput


class ImageDenoisingFileAdapter(SignalFileAdapter):
    """Denoises the frames of `source`. The keywords are those of `denoise_files`.

    Raises
    ------
    InputError
        If `dtype` cannot hold the values, or an output's format cannot hold its content.
    """

    def __init__(
        self,
        source: Source,
        output_path: Path,
        reference: Sequence[ndarray] | None,
        *,
        noise: StatedNoise,
        dtype: DTypeLike | None,
        error_map_path: Path | None,
    ) -> None:
        self._dtypes = [parse_dtype(dtype, frame.dtype) for frame in source.frames]
        for frame, output_dtype in zip(source.frames, self._dtypes, strict=True):
            if output_dtype is not None:
                check_dtype_range(frame, output_dtype)
        for output_dtype in {each for each in self._dtypes if each is not None}:
            source.check_converted_output(output_path, output_dtype)
        if dtype is None:
            source.check_output(output_path)
        self._frame_adapters = [
            ImageDenoisingAdapter(
                frame,
                noise,
                properties.bounds,
                properties.invalid,
                estimates_error=bool(error_map_path),
            )
            for frame, properties in zip(source.frames, source.list_frame_properties(), strict=True)
        ]
        super().__init__(
            source, output_path, self._frame_adapters, reference, error_map_path=error_map_path
        )

    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the encoded output, with notes on its gaps and its dtype."""
        notes = []
        if gap_count := sum(adapter.gap_count for adapter in self._frame_adapters):
            notes.append(f"Filled {gap_count:,} NaN or infinite values.")
        frames = self._source.frames
        dtypes = [
            frame.dtype if dtype is None else dtype
            for frame, dtype in zip(frames, self._dtypes, strict=True)
        ]
        if (float_dtype := self._select_float_dtype(results)) is not None:
            dtypes = [float_dtype for _ in frames]
            notes.append(
                f"The output is {float_dtype}, because rounding to {frames[0].dtype} would change"
                " its totals. --dtype input keeps the type."
            )
        conversions = [
            adapter.convert_result(result, dtype)
            for adapter, result, dtype in zip(self._frame_adapters, results, dtypes, strict=True)
        ]
        if any(is_diffused for _, is_diffused in conversions):
            notes.append(
                "Rounded by error diffusion, which keeps the totals. A .tif or .npy output with"
                " --dtype float32 is more accurate."
            )
        output = super().encode_results([result for result, _ in conversions])
        return replace(output, notes=[*notes, *output.notes])

    def _select_float_dtype(self, results: Sequence[Result]) -> np.dtype | None:
        """Return the floating-point dtype to write, if one is needed and the format can hold it."""
        pairs = zip(results, self._frame_adapters, strict=True)
        if self._dtypes[0] is not None or not any(
            adapter.requires_float(result) for result, adapter in pairs
        ):
            return None
        dtype = np.result_type(np.float32, *{frame.dtype for frame in self._source.frames})
        try:
            self._source.check_converted_output(self._output_path, dtype)
        except InputError:
            return None
        return dtype
