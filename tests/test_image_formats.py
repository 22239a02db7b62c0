"""MATLAB, WAV and image files come back in their own format."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import SMOOTHNESS_RECIPE

from autoprior.io.signals import ArraySource, read_source

SHAPES = st.tuples(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 3]))


@pytest.fixture
def fill(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    return partial(cli, "fill --recipe lines.json")


@pytest.mark.parametrize("version", ["4", "5", "7.3"])
def test_matlab_file_keeps_orientation_and_other_variables(fill, version):
    variables = {"v": np.array([[0, 1, np.nan, 3, 4, 5.0]]), "w": np.arange(6.0)[:, None]}
    if version == "7.3":
        with h5py.File("in.mat", "w", userblock_size=512) as file:
            file.update({name: values.T for name, values in variables.items()})
        with Path("in.mat").open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    else:
        scipy.io.savemat("in.mat", variables, format=version, do_compression=True)
    assert "v, w; say which with --variable" in fill("in.mat -o out.mat", fails=True)
    fill("in.mat -o out.mat --variable v")
    if version == "7.3":
        with h5py.File("out.mat") as file:
            actual = {name: values[()].T for name, values in file.items()}
    else:
        actual = scipy.io.loadmat("out.mat")
    assert np.allclose(actual["v"], [range(6)]) and np.array_equal(actual["w"], variables["w"])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_wav_file_keeps_sample_rate_bit_depth_and_known_samples(fill, subtype):
    ramp = np.arange(1, 41)[:, None] * [1, -1] / 64
    soundfile.write("in.wav", ramp * (np.arange(40) != 9)[:, None], 11025, subtype)
    fill("in.wav -o out.wav --missing 0")
    assert (soundfile.info("out.wav").subtype, soundfile.info("out.wav").samplerate) == (
        subtype,
        11025,
    )
    assert np.allclose(soundfile.read("out.wav")[0], ramp, atol=1e-6)


@given(
    st.sampled_from(["u1", "u2"]).flatmap(lambda kind: arrays(kind, SHAPES)),
    st.sampled_from(["png", "tif"]),
)
def test_image_round_trip_is_exact(tmp_path_factory, pixels, suffix):
    path = tmp_path_factory.getbasetemp() / f"trip.{suffix}"
    path.write_bytes(ArraySource([pixels]).encode(path, [pixels]))
    (actual,) = read_source(path).frames
    assert actual.dtype == pixels.dtype and np.array_equal(actual, pixels)


def test_ome_tiff_keeps_axes_and_pixel_sizes(cli):
    SMOOTHNESS_RECIPE.save("lines.json")
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 0.25, "Channel": {"Name": ["red", "blue"]}}
    stack = np.where(np.eye(9), np.nan, np.ones((3, 2, 9, 9), np.float32))
    tifffile.imwrite("in.ome.tif", stack, metadata=metadata, photometric="minisblack")
    cli("inpaint in.ome.tif -o out.tif --recipe lines.json")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "ZCYX" and np.allclose(file.asarray(), 1)
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata and "blue" in file.ome_metadata
