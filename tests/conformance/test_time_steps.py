"""The calls of a time step, repeated and mixed."""

import sys

import numpy as np
import pytest

import mpjpy
from simulation import Simulation


@pytest.mark.threads(sizes=(3, 5))
@pytest.mark.parametrize("seed", [1, 2])
def test_many_mixed_steps_equal_numpy(comm, seed):
    simulation = Simulation(comm, seed)
    for _ in range(200):
        simulation.step()
    simulation.finish()


@pytest.mark.threads(up_to=3)
@pytest.mark.parametrize("length", [3, 30_000])
def test_a_repeated_call_enters_no_python_function(comm, length):
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    grid = mpjpy.Grid(comm, (3 * comm.size, length), dims=(comm.size, 1), periodic=True, halo=1)
    plan = mpjpy.Exchange(comm, {right: [2, 1]}, {left: [0, 4]})
    faces, columns = grid.staggered(0), mpjpy.Grid(comm, grid.shape, dims=(1, comm.size))
    table, entered = np.ones((comm.size, length)), []
    for repeated in False, False, True:
        u, v, out = np.ones(grid.local_shape), np.ones(grid.local_shape, ">i4"), table.copy()
        w, row, cube = u.copy(), table[0].copy(), np.ones((comm.size, length, 1))
        flux, turned = np.ones(faces.local_shape), columns.empty()
        half, whole = np.ones(grid.local_shape, "f2"), np.ones(np.add(faces.shape, 2))
        comm.barrier()
        if repeated:
            sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame))
        grid.exchange(u, v)
        grid.start_exchange(v, corners=False).wait()
        grid.exchange(u, width=(1, 0))
        faces.exchange(flux, width=1)
        grid.accumulate(u, v, half)
        grid.scatter(grid.gather(v), out=v)
        faces.gather(faces.scatter(whole, halo=True), halo=True, out=whole)
        grid.redistribute(u, columns, out=turned)
        columns.redistribute(turned, grid)
        plan.run(u, v)
        plan.reverse(v, w, op="max")
        comm.allreduce(table, out=out)
        comm.allreduce(row, "mean")
        comm.allreduce({"row": row[:3], "rest": [1, 0.5, table[:, :2]]}, "mean")
        comm.reduce(v, "min")
        comm.scan(row)
        comm.exact_sum(table[:, ::2])
        comm.reduce_scatter(table)
        comm.bcast(row, out=row)
        comm.scatter(table, out=row)
        comm.gather(row, axis=0)
        comm.allgather(row, out=out)
        comm.alltoall(table, out=out)
        comm.redistribute(cube, 0, 2)
        for number in 1, 2.5, 1j, True, np.float32(1), np.int8(1):
            comm.allreduce(number)
            comm.allgather(number)
            comm.exact_sum(number)
        comm.bcast({"step": 3, "name": "ocean", "shape": (4, 5)})
        sys.setprofile(None)
    # A long wait looks for a deadlock, and the collector may run any finalizer.
    ours = [
        frame for frame in entered if frame.f_globals["__name__"].startswith(("mpjpy.", "numpy"))
    ]
    assert not [
        frame for frame in ours if not frame.f_globals["__name__"].startswith("mpjpy.engine")
    ]
