"""The measurement file's schemas, and its compatibility with stored files."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from samples import OPERATORS, SCANS

from autoprior import InputError, Noise, Problem
from autoprior.io.measurements import OPERATOR_SCHEMAS, encode_measurements, read_measurements
from autoprior.operators import BUILTIN_OPERATORS, Blur, Identity, Mask, Subset

STORED_FILES = sorted(Path(__file__).with_name("stored").glob("*measurements-1*.npz"))
FACTORIES = OPERATORS | SCANS
FACTORIES["NumPy scalar"] = lambda shape, channels: Blur(shape, np.float32(1), channels)
FACTORIES["Composition"] = lambda shape, channels: (
    Mask.random(shape, 0.3, channels, seed=1)
    @ OPERATORS["Subset"](shape, channels)
    @ Mask.random(shape, 0.3, channels, seed=2)
)


def test_every_builtin_operator_has_schema():
    assert OPERATOR_SCHEMAS.keys() == BUILTIN_OPERATORS.keys() <= FACTORIES.keys()


@pytest.mark.parametrize("name", FACTORIES)
def test_problem_round_trips(name, tmp_path):
    operator = FACTORIES[name]((5, 6), 2)
    x = np.random.default_rng(0).normal(size=operator.signal_shape)
    problem = Problem(operator, operator.forward(x), Noise(0.5))
    path = tmp_path / "y.npz"
    path.write_bytes(encode_measurements(problem, np.dtype("uint8")))
    loaded, dtype = read_measurements(path)
    assert type(loaded.operator) is type(operator)
    assert (dtype, loaded.bounds, loaded.noise.std) == ("uint8", (0, 255), 0.5)
    np.testing.assert_array_equal(loaded.y, problem.y)
    np.testing.assert_array_equal(loaded.operator.forward(x), problem.y)


@pytest.mark.parametrize("path", STORED_FILES, ids=lambda path: path.stem)
def test_version_1_file_is_rewritten_with_same_entries(path):
    content = encode_measurements(*read_measurements(path))
    with np.load(path) as expected, np.load(io.BytesIO(content)) as actual:
        assert actual.files == expected.files
        for name in expected.files:
            np.testing.assert_array_equal(actual[name], expected[name], strict=True)


def test_custom_operator_is_refused_by_name():
    class Custom(Identity):
        pass

    for operator in (Custom((4,)), Subset(Custom((4,)), True), Blur((4,), 1) @ Custom((4,))):
        with pytest.raises(InputError, match="custom operator Custom"):
            encode_measurements(Problem(operator, np.ones(4)), np.dtype(float))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"operator": "Unknown"}, "Unknown"),
        ({"arguments": {"shape": [4], "channels": 1}}, "std"),
        ({"arguments": {"shape": [10**12], "std": 1, "channels": 1}}, "limit"),
    ],
)
def test_invalid_header_is_refused(changes, message, tmp_path):
    content = encode_measurements(Problem(Blur((4,), 1), np.ones(4)), np.dtype(float))
    with np.load(io.BytesIO(content)) as archive:
        header = json.loads(str(archive["header"])) | changes
        np.savez(tmp_path / "y.npz", header=json.dumps(header), y=archive["y"])
    with pytest.raises(InputError, match=message):
        read_measurements(tmp_path / "y.npz")
