"""mpjpy beside the real petsc4py, which keeps the GIL while it waits in MPI."""

import os
from pathlib import Path

import pytest

from jobs import run_command

ROOT = Path(__file__).parents[2]
BIN = ROOT / "build/petsc/bin"
PROGRAM = """
import numpy as np
import mpjpy

comm = mpjpy.world()
x = PETSc.Vec().createMPI((4, None))
x.set(1)
for size in 100_000, 2 << 20, 40 << 20:
    data = np.arange(size / 8)
    if comm.rank == 0:
        request = comm.irecv(1)
        x.dot(x)
        x.dot(x)
        assert np.array_equal(request.wait(), data)
    else:
        x.dot(x)
        comm.send(data, 0)
        x.dot(x)
    assert x.dot(x) == 8
if comm.rank == 0:
    print("multiple" if MPI.Query_thread() == MPI.THREAD_MULTIPLE else "lower")
"""
IMPORTS = {
    "lower": "from petsc4py import PETSc; from mpi4py import MPI",
    "multiple": "from mpi4py import MPI; from petsc4py import PETSc",
}


@pytest.mark.skipif(not BIN.exists(), reason="needs micromamba, to install petsc4py")
@pytest.mark.parametrize("window", ["1", "0"])
@pytest.mark.parametrize("level", IMPORTS)
def test_a_receive_that_is_posted_before_a_dot_product_completes(level, window):
    path = os.pathsep.join(str(ROOT / name) for name in (".", "transports"))
    job = run_command(
        [BIN / "mpiexec", "-n", 2, BIN / "python", "-c", IMPORTS[level] + PROGRAM],
        env={"PYTHONPATH": path, "MPJPY_WINDOW": window},
    )
    assert (job.returncode, job.stdout.strip()) == (0, level), job.stderr


HANDED_OVER = """
import h5py, numpy as np
from mpi4py import MPI
comm = MPI.COMM_WORLD.Dup()
x = PETSc.Vec().createMPI((4, None), comm=comm)
x.set(1)
assert x.getComm().tompi4py().allreduce(x.dot(x)) == 16
with h5py.File("x.h5", "w", driver="mpio", comm=comm) as file:
    file.create_dataset("x", 8, "f8")[4 * comm.rank :][:4] = x.array
comm.Bcast(np.ones(3))
"""


@pytest.mark.skipif(not BIN.exists(), reason="needs micromamba, to install petsc4py")
@pytest.mark.parametrize("level", IMPORTS)
def test_debug_raises_no_alarm_over_petsc_or_parallel_hdf5(tmp_path, level):
    path = os.pathsep.join(str(ROOT / name) for name in (".", "transports", "launch"))
    program = "-m", "mpjpy.debug", "-c", IMPORTS[level] + HANDED_OVER
    command = [BIN / "mpiexec", "-n", 2, BIN / "python", *program]
    job = run_command(command, env={"PYTHONPATH": path}, cwd=tmp_path)
    assert (job.returncode, job.stderr) == (0, "")
