"""The program of the doctor's trial job, which does on each rank what real programs do.

Rank 0 prints a line of JSON before each step and one at the end, so that after a crash or a hang
the last line names the step. The argument is a path for the checkpoint, or empty for none.
"""

import json
import sys
from collections.abc import Callable

import numpy as np

import mpjpy

MARK = "mpjpy-doctor:"
CHECKPOINT_STEP = "a checkpoint"


def _messages(comm: mpjpy.Comm) -> bool:
    other = (comm.rank + 1) % comm.size
    mine, theirs = (np.arange(500_000.0) + rank for rank in (comm.rank, other))
    # MPI itself copies the first array, and the second goes through mpjpy's shared memory.
    requests = [comm.isend(mine[::step], other, copy=False) for step in (1, 2)]
    got = [comm.recv(other) for _ in requests]
    mpjpy.wait_all(requests)
    return all(map(np.array_equal, got, [theirs, theirs[::2]]))


def _split(comm: mpjpy.Comm) -> bool:
    backwards = comm.split(0, -comm.rank)
    assert backwards is not None
    with backwards, backwards.dup() as copy:
        assert copy.mpi is not None
        ranks = copy.allgather(comm.rank), copy.mpi.allgather(comm.rank)
    return all(each == list(range(comm.size))[::-1] for each in ranks)


def _collective(comm: mpjpy.Comm) -> bool:
    small, large = np.arange(3.0), np.arange(100_000.0)
    sums = comm.allreduce(small), comm.allreduce(large)
    return all(map(np.array_equal, sums, [small * comm.size, large * comm.size]))


def _grid(comm: mpjpy.Comm) -> tuple[mpjpy.Grid, np.typing.NDArray[np.float64]]:
    """Return a grid whose blocks share pages of a file, and its global array."""
    grid = mpjpy.Grid(comm, (100, 101), dims=(1, comm.size), periodic=True, halo=1)
    return grid, np.arange(100 * 101.0).reshape(grid.shape)


def _plan(comm: mpjpy.Comm) -> bool:
    grid, whole = _grid(comm)
    field = grid.scatter(whole)
    grid.exchange(field)
    columns = grid.slices[1]
    return np.array_equal(field, np.pad(whole, 1, "wrap")[:, columns.start : columns.stop + 2])


def _checkpoint(comm: mpjpy.Comm, path: str) -> bool:
    grid, whole = _grid(comm)
    grid.dump(path, {"u": grid.scatter(whole)})
    return np.array_equal(grid.load(path)["u"][grid.interior], whole[grid.slices])


def main(path: str) -> None:
    """Run the steps until one gives wrong values or the checkpoint cannot be written."""
    comm = mpjpy.world()
    from mpi4py import MPI  # after world(), which prepares the environment for MPI

    levels = "SINGLE", "FUNNELED", "SERIALIZED", "MULTIPLE"
    level = next(name for name in levels if MPI.Query_thread() == getattr(MPI, f"THREAD_{name}"))

    def report(step: str, fault: str = "") -> None:
        if comm.rank == 0:
            state = {"size": comm.size, "level": level, "step": step, "fault": fault}
            print(MARK, json.dumps(state), flush=True)

    steps: dict[str, Callable[[mpjpy.Comm], bool]] = {
        "messages": _messages,
        "a split": _split,
        "a collective": _collective,
        "a halo exchange": _plan,
    }
    if path:
        steps[CHECKPOINT_STEP] = lambda comm: _checkpoint(comm, path)
    for name, step in steps.items():
        report(name)
        try:
            right = step(comm)
        except (OSError, mpjpy.FormatError) as error:
            if name != CHECKPOINT_STEP:
                raise
            return report(name, f"{type(error).__name__}: {error}")
        if not all(comm.allgather(right)):
            return report(name, "wrong values")
    report("its end")


if __name__ == "__main__":
    main(sys.argv[1])
