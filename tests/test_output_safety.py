"""Only named outputs are replaced, whole or not at all, and no more readable than their input."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import SMOOTHNESS_RECIPE

import autoprior
from autoprior.runtime.atomic_write import write_atomically

SERIES_WITH_GAP = [1, np.nan, 3]
FAST = "--effort quick --prior smoothness"


def get_mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def test_failed_write_leaves_every_output_unchanged(tmp_path):
    (tmp_path / "first").write_text("old")
    with pytest.raises(FileNotFoundError):
        write_atomically({tmp_path / "first": b"new", tmp_path / "absent" / "second": b"new"})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@given(st.sampled_from([0o600, 0o640, 0o604, 0o644, 0o444, 0o666]), st.integers(0o600, 0o677))
def test_replaced_output_is_readable_only_where_it_and_its_source_were(
    tmp_path_factory, source_mode, output_mode
):
    directory = tmp_path_factory.mktemp("modes")
    source, output = directory / "source", directory / "output"
    for path, mode in ((source, source_mode), (output, output_mode)):
        path.touch()
        path.chmod(mode)
    write_atomically({output: b"new"}, [source])
    assert get_mode(output) & 0o444 == output_mode & source_mode & 0o444
    assert not get_mode(output) & ~output_mode


@pytest.mark.parametrize(
    ("input_mode", "expected_mode"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)]
)
def test_new_outputs_follow_input_permissions(cli, default_umask, input_mode, expected_mode):
    np.save("in.npy", SERIES_WITH_GAP)
    Path("in.npy").chmod(input_mode)
    cli("fill in.npy -o out.npy --save-recipe r.json --intervals i.csv --study study")
    assert {get_mode(name) for name in ("out.npy", "r.json", "i.csv")} == {expected_mode}
    assert get_mode("study/estimates") == 0o700


def test_output_directory_of_private_directory_is_private(cli, default_umask):
    Path("in").mkdir(0o700)
    np.save("in/a.npy", SERIES_WITH_GAP)
    cli("fill in -o out")
    assert get_mode("out") == 0o700


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("hook", ["os.fsync", "os.replace"])
def test_termination_during_write_leaves_no_temporary_file(tmp_path, signal_name, hook):
    code = (
        "import os, pathlib, signal\n"
        "from autoprior.runtime.atomic_write import write_atomically\n"
        f"signal.signal(signal.{signal_name}, signal.SIG_DFL)\n"
        f"original = {hook}\n"
        f"{hook} = lambda *args: signal.raise_signal(signal.{signal_name}) or original(*args)\n"
        "write_atomically({pathlib.Path('out'): b'whole'})"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False)
    assert process.returncode == -signal.Signals[signal_name]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out": b"whole"}


@pytest.mark.parametrize("failure", ["closed", "broken pipe"])
def test_unusable_stderr_does_not_cost_the_result(tmp_path, failure):
    np.save(tmp_path / "in.npy", SERIES_WITH_GAP)
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as broken_pipe:
        process = subprocess.run(
            [sys.executable, "-m", "autoprior", "fill", "in.npy", "-o", "out.npy"],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=broken_pipe,
            preexec_fn=(lambda: os.close(2)) if failure == "closed" else None,
            check=False,
        )
    assert (process.returncode, process.stdout) == (0, b"")
    assert np.load(tmp_path / "out.npy") == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("name", ["table.csv", "settings.json"])
def test_save_recipe_does_not_replace_other_files(cli, name):
    np.save("in.npy", SERIES_WITH_GAP)
    Path(name).write_text('{"format": "other"}')
    assert name in cli("fill in.npy -o out.npy --save-recipe", name, fails=True)


def test_save_recipe_replaces_a_recipe(cli):
    np.save("in.npy", SERIES_WITH_GAP)
    autoprior.Recipe.single("tv").save("r.json")
    cli("fill in.npy -o out.npy --save-recipe r.json")
    assert autoprior.Recipe.load("r.json").members == SMOOTHNESS_RECIPE.members


def test_demo_replaces_only_its_unchanged_files(cli):
    Path("mask.png").write_text("user data")
    assert "would replace mask.png" in cli("demo -o .", FAST, fails=True)
    Path("mask.png").unlink()
    cli("demo -o .", FAST)
    cli("demo -o . --seed 1", FAST)
    Path("filled.csv").write_text("edited")
    assert "would replace filled.csv" in cli("demo -o .", FAST, fails=True)


def test_study_replaces_only_the_report_of_its_earlier_table(cli):
    np.save("examples.npy", [autoprior.gaussian_process("rough", 60, seed) for seed in range(2)])
    command = "study transfer examples.npy --task random:0.5 -o out.csv", FAST
    Path("out.html").write_text("user data")
    assert "--report" in cli(*command, fails=True)
    cli(*command, "--report out.html")
    cli(*command)
