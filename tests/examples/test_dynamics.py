"""The molecular dynamics example, against one rank, all pairs in NumPy, and its mpi4py form."""

import importlib
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jobs import run_job
from mpjpy import run_threads

FOLDER = Path(__file__).parents[2] / "examples/dynamics"
SIDE, STEPS = 6, 40


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("dynamics_mpjpy")


def final_state(example, size):
    """Return the positions, velocities and forces by id, and the ranks' numbers of atoms."""

    def rank(comm):
        atoms = example.Atoms(comm, SIDE)
        for step in range(1, STEPS + 1):
            atoms.step(balances=step % 20 == 0)
        return atoms.ids, atoms.x, atoms.v, atoms.f

    parts = run_threads(rank, size)
    ids, *arrays = map(np.concatenate, zip(*parts, strict=True))
    assert sorted(ids) == list(range(SIDE**3))
    return [array[ids.argsort()] for array in arrays], [len(part[0]) for part in parts]


def test_the_forces_are_those_of_all_pairs(example):
    (x, _, f), _ = final_state(example, 1)
    lengths = example.lj.box_lengths(SIDE)
    apart = x[:, None] - x
    apart -= lengths * np.round(apart / lengths)
    r = np.linalg.norm(apart, axis=2, keepdims=True)
    r[(r == 0) | (r >= 2.5)] = np.inf
    assert_allclose(f, (apart * (48 * r**-14 - 24 * r**-8)).sum(axis=1), atol=1e-9)


@pytest.mark.parametrize("size", [2, 3, 7])
def test_balanced_slabs_give_the_atoms_of_one_rank(example, size):
    (alone, _), (spread, counts) = final_state(example, 1), final_state(example, size)
    assert_allclose(spread, alone, atol=1e-9)
    assert max(counts) < 1.6 * SIDE**3 / size  # equal slabs would give half the ranks all


@pytest.mark.job
def test_both_forms_print_the_energies_of_one_rank_and_conserve_the_total():
    def energies(library, ranks):
        options = "--side", SIDE, "--steps", STEPS, "--report-every", 10
        job = run_job(ranks, "-m", "mpi4py", FOLDER / f"dynamics_{library}.py", *options)
        assert job.returncode == 0, job.stderr
        return np.array([line.split()[3:6:2] for line in job.stdout.splitlines()], float)

    alone = energies("mpjpy", None)
    assert_allclose([energies("mpjpy", 3), energies("mpi4py", 3)], [alone, alone], atol=2e-6)
    potential, total = np.ptp(alone, axis=0)
    assert total < potential / 20


@pytest.mark.parametrize("name", ["atoms.mpjf", "atoms.nc"])
def test_stopping_on_three_ranks_and_resuming_on_two_prints_the_same(
    example, tmp_path, capsys, name
):
    if name.endswith(".nc"):
        pytest.importorskip("h5netcdf")

    def energies(ranks, **given):
        options = {"side": SIDE, "steps": STEPS, "checkpoint": None, "resume": None} | given
        run_threads(lambda comm: example.main(comm, Namespace(report_every=10, **options)), ranks)
        return [[*map(float, line.split()[1:6:2])] for line in capsys.readouterr().out.splitlines()]

    first = energies(3, steps=15, checkpoint=tmp_path / name)
    rest = energies(2, side=SIDE + 1, resume=tmp_path / name)  # the file has the box
    assert_allclose(first + rest, energies(1), atol=2e-6)


@pytest.mark.job
def test_the_timing_reports_both_forms():
    job = run_job(2, FOLDER / "time_dynamics.py", "--side", SIDE, "--steps", 1)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("mpi4py") == job.stdout.count("mpjpy") == 1
