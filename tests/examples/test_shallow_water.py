"""The mpi4py program and its port, against each other and against what the physics conserves."""

import functools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from jobs import run_job

FOLDER = Path(__file__).parents[2] / "examples/shallow_water"
SHAPE, FLOATS, STEPS = (17, 13), 200, 60

pytestmark = pytest.mark.job


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @functools.cache
    def run(library, ranks, *more, steps=STEPS):
        output = tmp_path_factory.mktemp(library) / "state.npz"
        options = "--shape", *SHAPE, "--floats", FLOATS, "--steps", steps, "--report-every", 20
        script = FOLDER / f"with_{library}.py"
        job = run_job(ranks, "-m", "mpi4py", script, *options, *more, "--output", output)
        assert job.returncode == 0, job.stderr
        with np.load(output) as state:
            return job.stdout.splitlines(), dict(state)

    return run


@pytest.mark.parametrize("ranks", [4, pytest.param(3, marks=pytest.mark.heavy)])
@pytest.mark.slow
def test_the_port_prints_and_saves_what_the_mpi4py_program_does(run, ranks):
    (reports, state), (expected_reports, expected) = run("mpjpy", ranks), run("mpi4py", ranks)
    assert len(reports) == 3
    assert reports == expected_reports
    assert_equal(state, expected)


@pytest.mark.slow
def test_cutting_the_channel_changes_no_bit(run):
    assert_equal(run("mpjpy", 4)[1], run("mpi4py", None)[1])


def test_water_and_floats_are_conserved_while_floats_change_ranks(run):
    first, last = run("mpjpy", None, steps=0)[1], run("mpjpy", 4)[1]
    assert [last[name].shape for name in ("depth", "across", "along")] == [SHAPE, (18, 13), SHAPE]
    assert_allclose(last["depth"].sum(), first["depth"].sum(), rtol=1e-13)
    assert np.ptp(last["depth"]) < np.ptp(first["depth"]) / 2
    assert not last["across"][[0, -1]].any()
    assert last["floats"]["id"].tolist() == list(range(FLOATS))
    block_before, block = (state["floats"]["position"] >= (9, 7) for state in (first, last))
    assert (block != block_before).any(axis=0).all()


def test_the_comparison_reports_both_versions():
    job = run_job(2, FOLDER / "compare.py", "--shape", *SHAPE, "--floats", 9, "--steps", 1)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("mpi4py") == job.stdout.count("mpjpy") == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["state.nc", pytest.param("state.mpjf", marks=pytest.mark.slow)])
def test_stopping_on_four_ranks_and_resuming_on_three_changes_no_bit(run, tmp_path, name):
    if name.endswith(".nc"):
        pytest.importorskip("h5netcdf")
    run("mpjpy", 4, "--checkpoint", tmp_path / name, steps=25)
    reports, state = run("mpjpy", 3, "--resume", tmp_path / name)
    assert_equal(state, run("mpjpy", 4)[1])
    assert [line[:12] for line in reports] == [line[:12] for line in run("mpjpy", 4)[0][1:]]
