"""The file adapter of denoising, inpainting and recovery, which writes through a `Source`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy import ndarray

from ...io.source import FrameProperties, Source
from ...pipeline.result import Result
from ...preprocessing.nodata import fill_by_reflection
from ..adapter import Adapter
from .summary import describe_frames
from .task import FileAdapter, FileOutput, select_main_result


class SignalFileAdapter(FileAdapter):
    """Writes one result for each frame of `source` to `output_path`.

    Each of `adapters` must give an `x` with a channel axis and the output's dtype. `recovered` is
    as for `Source.encode`, and `notes` are further lines for the user. The frames' error maps are
    written to `error_map_path`.

    Raises
    ------
    InputError
        If the format of `error_map_path` cannot hold the frames.
    """

    def __init__(
        self,
        source: Source,
        output_path: Path,
        adapters: Sequence[Adapter[Result]],
        reference: Sequence[ndarray] | None,
        *,
        recovered: Sequence[ndarray] | None = None,
        notes: Sequence[str] = (),
        error_map_path: Path | None = None,
    ) -> None:
        super().__init__(adapters, reference)
        self._source = source
        self._output_path = output_path
        self._recovered = recovered
        self._notes = notes
        self._error_map_path = error_map_path
        if error_map_path:
            source.remove_metadata().check_converted_output(error_map_path, np.dtype(np.float32))

    def encode_results(self, results: Sequence[Result]) -> FileOutput:
        """Return the encoded output, with notes on which metadata it has."""
        path = self._output_path
        frames = [result.x for result in results]
        contents = {path: self._source.encode(path, frames, self._recovered)}
        notes = [*self._notes, *self._source.describe_output(path, frames, self._recovered)]
        if len(results) > 1:
            notes += describe_frames(results)
        if map_path := self._error_map_path:
            error_maps = list(map(_get_error_map, results))
            contents[map_path] = self._source.remove_metadata().encode(map_path, error_maps)
            if absent_count := sum(result.error_map is None for result in results):
                notes.append(
                    f"{map_path} is NaN in {absent_count:,} of {len(results):,} frames,"
                    " which have no error estimate."
                )
        return FileOutput(
            contents=contents,
            frames=frames,
            result=select_main_result(results),
            notes=notes,
            column_names=self._source.names if self._source.kind == "series" else (),
        )


def _get_error_map(result: Result) -> ndarray:
    if result.error_map is None:
        return np.full(result.x.shape, np.nan, np.float32)
    return result.error_map.reshape(result.x.shape).astype(np.float32, copy=False)


def list_valid_frames(source: Source) -> list[tuple[ndarray, FrameProperties]]:
    """Return each frame and its properties, with invalid samples replaced by valid ones.

    `Source.encode` restores the invalid samples.
    """
    frames = []
    for frame, properties in zip(source.frames, source.list_frame_properties(), strict=True):
        if properties.invalid is not None:
            frame = fill_by_reflection(frame, properties.invalid)
        frames.append((frame, properties))
    return frames
