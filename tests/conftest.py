import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from autoprior.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture
def full_precision(monkeypatch):
    """A GPU convolves with 10-bit mantissas by default, so its steps drift from the CPU's."""
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AUTOPRIOR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def shared():
    """The directory of real data and yardsticks, where there is one."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.exists():
        pytest.skip("the shared data is not here")
    return path


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty directory. Returns its standard error, or its error message."""
    monkeypatch.chdir(tmp_path)

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run_command(*arguments, fails=False):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        monkeypatch.setattr(sys, "argv", ["autoprior", *(word.strip("'") for word in words)])
        files_before = read_files()
        with pytest.raises(SystemExit) as exit_info:
            main()
        exit_code = exit_info.value.code
        if not fails:
            assert not exit_code
            return capsys.readouterr().err
        assert read_files() == files_before
        assert isinstance(exit_code, str) and "\n" not in exit_code
        return exit_code

    return run_command


@pytest.fixture
def python():
    """Runs source code in a new interpreter."""

    def run_code(code, **options):
        command = [sys.executable, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, check=True, **options)

    return run_code
