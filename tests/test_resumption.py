"""Studies resume to the same result after a kill or damage, or give a clear error."""

import errno
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import compute_rmse, make_series

import autoprior
from autoprior import InputError
from autoprior.cli import main
from autoprior.core import Deadline
from autoprior.preprocessing.preparation import PreparedProblem
from autoprior.runtime.journal import Journal
from autoprior.selection import ensemble_fit, evaluator

STORED = Path(__file__).with_name("stored")
SERIES_WITH_GAPS = np.where(np.arange(200) % 9 < 2, np.nan, make_series(200, kind="rough")[:, 0])
QUICK = {"effort": "quick", "prior": "smoothness,tv", "full_output": True}

KILL_SCRIPT = """
import os, random, signal, sys
from pathlib import Path
import autoprior, numpy
from autoprior.api.files import imputation
from autoprior.cli import main
from autoprior.runtime.journal import Journal
from autoprior.selection import ensemble_fit, evaluator

def run(name, events):
    '''In a child, which is killed outright after so many fits, records and writes.'''
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    def counting(function):
        def counted(*arguments):
            events.pop() if events else os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)
        return counted
    evaluator.advance_fit = ensemble_fit.advance_fit = counting(evaluator.advance_fit)
    Journal.write_entry = counting(Journal.write_entry)
    os.fsync = counting(os.fsync)
    options = f'--study {name} --effort quick --prior smoothness,tv --save-recipe {name}.json'
    sys.argv[1:] = f'fill in.npy -o {name}.npy {options}'.split()
    try:
        main()
    except SystemExit as end:
        Path('left').write_text(str(len(events)))
        os._exit(bool(end.code))

autoprior.fill([1, numpy.nan] * 20, study='imports', prior='smoothness', jobs=1)
assert not run('whole', [0] * 9999)
total = 9999 - int(Path('left').read_text())
points = [*random.Random(0).sample(range(total - 4), 16), *range(total - 4, total)]
for name, point in enumerate(points):
    assert run(name, [0] * point) == signal.SIGKILL and not Path(f'{name}.npy').exists()
    assert not run(name, [0] * 9999)
"""


def test_killed_run_resumes_to_same_result(python, tmp_path):
    np.save(tmp_path / "in.npy", SERIES_WITH_GAPS)
    python(KILL_SCRIPT, cwd=tmp_path)
    for suffix in ("npy", "json"):
        files = [tmp_path / f"{name}.{suffix}" for name in ["whole", *range(20)]]
        assert len({path.read_bytes() for path in files}) == 1


def test_finished_study_fits_nothing_and_damaged_study_recovers(tmp_path, monkeypatch):
    plain, first = (
        autoprior.fill(SERIES_WITH_GAPS, **QUICK),
        autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK),
    )
    with monkeypatch.context() as patched:
        patched.setattr(evaluator, "advance_fit", None)
        patched.setattr(ensemble_fit, "advance_fit", None)
        again = autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)
    journal = tmp_path / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b"1", b"7", 9)[:-40] + b"\xff\0")
    for index, path in enumerate(sorted(tmp_path.glob("estimates/*"))):
        content = path.read_bytes()
        path.write_bytes(content[:99] if index % 2 else content[:500] + b"junk" + content[504:])
    for other in (first, again, autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)):
        assert np.array_equal(other.x, plain.x) and other.trials == plain.trials
        assert other.expected_error == plain.expected_error


def test_study_refuses_other_input_concurrent_run_and_later_version(tmp_path):
    autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)
    for data, seed in ((SERIES_WITH_GAPS + 1, 0), (SERIES_WITH_GAPS, 1)):
        with pytest.raises(InputError, match="other input or options"):
            autoprior.fill(data, study=tmp_path, seed=seed, **QUICK)
    with Journal(tmp_path).open_locked(), pytest.raises(InputError, match="another run"):
        autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)
    for text in ('{"format": "autoprior-study", "version": 2}', "{"):
        (tmp_path / "study.json").write_text(text)
        with pytest.raises(InputError, match="new directory"):
            autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)


@pytest.mark.parametrize("options", ["", "--study ../study"])
def test_full_disk_keeps_old_output_and_names_the_file(cli, monkeypatch, options, tmp_path):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    np.save("in.npy", SERIES_WITH_GAPS)
    Path("out.npy").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    message = cli("fill in.npy -o out.npy --prior smoothness", options, fails=True)
    assert "No space left" in message and ("study.json" if options else "out.npy") in message


def test_directory_study_resumes_after_bad_file_is_repaired(cli, monkeypatch):
    Path("in").mkdir()
    np.save("in/a.npy", SERIES_WITH_GAPS)
    Path("in/b.npy").write_bytes(b"torn")
    command = "fill in -o out --study study --effort quick --prior smoothness"
    monkeypatch.setattr(sys, "argv", ["autoprior", *command.split()])
    with pytest.raises(SystemExit, match="1 of 2 files failed"):
        main()
    np.save("in/b.npy", SERIES_WITH_GAPS[::-1])
    cli(command)
    assert np.isfinite(np.load("out/b.npy")).all()


def test_study_does_not_reuse_scores_of_another_metric(tmp_path, monkeypatch):
    examples = [make_series(120, kind="smooth")]
    options = {"task": "random:0.5", "prior": "smoothness", "study": tmp_path}
    best = autoprior.tune(examples, metric=lambda x, truth: -compute_rmse(x, truth), **options)
    worst = autoprior.tune(examples, metric=lambda x, truth: compute_rmse(x, truth), **options)
    assert best.members[0].prior.degree == 2
    assert worst.members[0].prior.degree == 1
    monkeypatch.setattr(evaluator, "advance_fit", None)
    assert (
        autoprior.tune(examples, metric=lambda x, truth: compute_rmse(x, truth), **options) == worst
    )


@pytest.mark.parametrize("name", ["journal.jsonl", "lock"])
def test_study_refuses_directory_with_foreign_files_under_its_names(tmp_path, name):
    (tmp_path / name).write_text("user data")
    with pytest.raises(InputError, match="not part of a study"):
        autoprior.fill(SERIES_WITH_GAPS, study=tmp_path, **QUICK)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user data"]


def test_overdue_batch_stops_estimating_noise(monkeypatch):
    prepared_problems = []
    prepare_problem = PreparedProblem.from_problem

    def record_problem(problem):
        prepared_problems.append(problem)
        return prepare_problem(problem)

    monkeypatch.setattr(PreparedProblem, "from_problem", record_problem)
    monkeypatch.setattr(Deadline, "is_overdue", lambda _: len(prepared_problems) >= 2)
    problems = [autoprior.degrade(np.arange(32.0), "noise:1", seed=seed) for seed in range(6)]
    results = autoprior.solve_many(problems, autoprior.Recipe.single("smoothness"))
    assert len(prepared_problems) == 2
    assert [result.x.shape for result in results] == [(32,)] * 6


def test_study_without_table_schemas_accepts_a_table_with_a_flag(tmp_path):
    frame = pd.DataFrame({"level": SERIES_WITH_GAPS, "qc": np.arange(200) % 3})
    options = {"effort": "quick", "prior": "smoothness", "study": tmp_path}
    expected = autoprior.fill(frame, **options)
    with pytest.raises(InputError, match="other input"):
        autoprior.fill(frame[:150], **options)

    header = {"format": "autoprior-study", "version": 1, "inputs": ["flag was modelled"]}
    (tmp_path / "study.json").write_text(json.dumps(header))
    pd.testing.assert_frame_equal(autoprior.fill(frame, **options), expected)
    with pytest.raises(InputError, match="other input"):
        autoprior.fill(frame[["level"]], **options)
