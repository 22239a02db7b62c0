"""WAV, MATLAB and NumPy files keep their other content, and are refused when truncated."""

import struct
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import soundfile
from file_helpers import GRAY, list_dropped, rewrite_file

from autoprior import InputError
from autoprior.io import input_checks
from autoprior.io.examples import read_examples
from autoprior.io.signals import read_source
from autoprior.io.tables.reading import Dialect

pytestmark = pytest.mark.usefixtures("cli")  # For its empty working directory.
TONE = np.sin(np.arange(401) / 9) / 2
CUE_CHUNK = b"cue " + struct.pack("<IIII4sIII", 28, 1, 1, 100, b"data", 0, 0, 100)


def write_wav_with_cue_point(subtype):
    soundfile.write("in.wav", TONE, 8000, subtype)
    content = bytearray(Path("in.wav").read_bytes() + CUE_CHUNK)
    struct.pack_into("<I", content, 4, len(content) - 8)
    Path("in.wav").write_bytes(content)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "ULAW"])
def test_wav_changes_only_in_its_samples(subtype):
    write_wav_with_cue_point(subtype)
    assert "cue chunk" in rewrite_file("in.wav", "out.wav")
    assert Path("out.wav").read_bytes() == Path("in.wav").read_bytes()
    source = read_source(Path("in.wav"))
    Path("out.wav").write_bytes(source.encode(Path("out.wav"), [-source.frames[0]]))
    assert np.array_equal(soundfile.read("out.wav")[0], -soundfile.read("in.wav")[0])
    assert Path("out.wav").read_bytes().endswith(CUE_CHUNK)


def test_upsampled_wav_keeps_its_duration_and_drops_cue_points():
    write_wav_with_cue_point("PCM_16")
    assert list_dropped(rewrite_file("in.wav", "out.wav", scale=2)) == ["cue chunk"]
    assert soundfile.info("out.wav").samplerate == 16000
    assert "sample rate" in list_dropped(rewrite_file("in.wav", "out.npy"))


def test_wav_with_unknown_data_size_is_read():
    soundfile.write("in.wav", TONE, 8000)
    content = bytearray(Path("in.wav").read_bytes())
    content[4:8] = content[40:44] = b"\xff\xff\xff\xff"
    Path("in.wav").write_bytes(content)
    assert len(read_source(Path("in.wav")).frames[0]) == len(TONE)


def test_other_matlab_variables_are_named():
    scipy.io.savemat("in.mat", {"image": GRAY, "gain": 2.0})
    assert rewrite_file("in.mat", "out.mat") == "Copied to out.mat: variable gain."
    assert list_dropped(rewrite_file("in.mat", "out.npy")) == ["variable gain"]


@pytest.mark.parametrize("name", ["riff.wav", "rifx.wav", "rf64.wav", "4.mat", "5.mat", "a.npy"])
def test_truncated_file_is_refused(name):
    soundfile.write("riff.wav", TONE, 8000)
    soundfile.write("rifx.wav", TONE, 8000, endian="BIG")
    soundfile.write("rf64.wav", TONE, 8000, format="RF64")
    for version in "45":
        scipy.io.savemat(f"{version}.mat", {"x": TONE}, format=version)
    np.save("a.npy", TONE)
    path = Path(name)
    content = path.read_bytes()
    assert len(read_source(path).frames[0]) == len(TONE)
    for length in (0, 10, 42, len(content) // 2, len(content) - 2):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_source(path)


def test_archive_limit_counts_values_and_not_bytes(monkeypatch):
    np.savez_compressed("in.npz", np.zeros((10, 20), np.uint8))
    monkeypatch.setattr(input_checks, "MAX_VALUES", 199)
    with pytest.raises(InputError, match="200 values in arr_0, and the limit is 199"):
        read_examples([Path("in.npz")], None, Dialect())
