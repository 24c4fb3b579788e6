"""The mpi4py program and its port, against each other and against what the physics conserves."""

import functools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jobs import run_job

FOLDER = Path(__file__).parents[2] / "examples/shallow_water"
SHAPE, FLOATS, STEPS = (17, 13), 200, 60

pytestmark = pytest.mark.job


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @functools.cache
    def run(library, ranks, steps=STEPS):
        output = tmp_path_factory.mktemp(library) / "state.npz"
        options = "--shape", *SHAPE, "--floats", FLOATS, "--steps", steps, "--report-every", 20
        script = FOLDER / f"with_{library}.py"
        job = run_job(ranks, "-m", "mpi4py", script, *options, "--output", output)
        assert job.returncode == 0, job.stderr
        with np.load(output) as state:
            return job.stdout.splitlines(), state["water"], state["floats"]

    return run


@pytest.mark.parametrize("ranks", [4, pytest.param(3, marks=pytest.mark.heavy)])
def test_the_port_prints_and_saves_what_the_mpi4py_program_does(run, ranks):
    reports, water, floats = run("mpjpy", ranks)
    expected_reports, expected_water, expected_floats = run("mpi4py", ranks)
    assert len(reports) == 3
    assert reports == expected_reports
    assert_array_equal(water, expected_water)
    assert_array_equal(floats, expected_floats)


def test_cutting_the_channel_changes_no_bit(run):
    for cut, whole in zip(run("mpjpy", 4)[1:], run("mpi4py", None)[1:], strict=True):
        assert_array_equal(cut, whole)


def test_water_and_floats_are_conserved_while_floats_change_ranks(run):
    _, first_water, first_floats = run("mpjpy", None, steps=0)
    _, water, floats = run("mpjpy", 4)
    # Walls push only across the channel, so volume and the momentum along it stay.
    assert_allclose(water.sum((0, 1))[::2], first_water.sum((0, 1))[::2], rtol=1e-13)
    assert floats["id"].tolist() == list(range(FLOATS))
    block_before, block = (state["position"] >= (9, 7) for state in (first_floats, floats))
    assert (block != block_before).any(axis=0).all()
