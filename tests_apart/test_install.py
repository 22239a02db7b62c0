"""Run by `make test-install`: a wheel and a Git URL, each in a clean environment elsewhere."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(way, tmp_path):
    def run(*words, check=True):
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=check)

    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    run("env/bin/pip", "install", "--no-compile", source)
    run("env/bin/autoprior", "demo", "--effort", "quick", "-o", ".")
    assert "Selected ensemble" in (tmp_path / "report.html").read_text()
    fill = ["env/bin/autoprior", "fill", "gaps.csv", "--effort", "quick", "-o"]
    for name in ("out.csv", "out.xlsx", "out.parquet"):
        run(*fill, name)
    assert ",," not in (tmp_path / "out.csv").read_text()
    assert (
        "[cluster]" in run(*fill, "x.csv", "--scheduler", "tcp://127.0.0.1:1", check=False).stderr
    )
