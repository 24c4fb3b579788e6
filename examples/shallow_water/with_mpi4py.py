"""The channel of model.py on a grid of ranks, with mpi4py alone. with_mpjpy.py is its port.

Run it with `mpiexec -n 4 python -m mpi4py examples/shallow_water/with_mpi4py.py`.
"""

import argparse
from collections.abc import Sequence

import model
import numpy as np
from mpi4py import MPI
from mpi4py.util.dtlib import from_numpy_dtype


def subarray(whole: Sequence[int], part: Sequence[int], start: Sequence[int]) -> MPI.Datatype:
    """Return the datatype of a rectangle of cells."""
    return MPI.DOUBLE.Create_subarray([*whole, 3], [*part, 3], [*start, 0]).Commit()


class Channel:
    """One rank's block of water, and the floats on it."""

    def __init__(self, comm: MPI.Intracomm, shape: tuple[int, int]) -> None:
        dims = MPI.Compute_dims(comm.size, 2)
        self.comm = comm.Create_cart(dims, periods=[False, True], reorder=False)
        self.shape = shape
        self.edges = [model.block_edges(*axis) for axis in zip(shape, dims, strict=True)]
        self.origin, (rows, columns) = self.rectangle(comm.rank)
        self.neighbors = [self.comm.Shift(axis, 1) for axis in (0, 1)]
        self.block = np.zeros((rows + 2, columns + 2, 3))
        self.cells = self.block[1:-1, 1:-1]
        self.floats = np.empty(0, model.FLOAT)

        padded = self.block.shape[:2]
        self.float_type = from_numpy_dtype(model.FLOAT).Commit()
        self.cells_type = subarray(padded, (rows, columns), (1, 1))
        # For each axis: the low halo, the first cells, the last cells and the high halo. Columns
        # include the halo rows and travel second, which fills the corners.
        self.face_types = [
            [subarray(padded, (1, columns), (row, 1)) for row in (0, 1, rows, rows + 1)],
            [subarray(padded, (rows + 2, 1), (0, at)) for at in (0, 1, columns, columns + 1)],
        ]

    def free(self) -> None:
        for datatype in self.float_type, self.cells_type, *self.face_types[0], *self.face_types[1]:
            datatype.Free()
        self.comm.Free()

    def rectangle(self, rank: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return the first cell and the shape of a rank's part of the channel."""
        row, column = self.comm.Get_coords(rank)
        top, bottom = self.edges[0][row : row + 2].tolist()
        left, right = self.edges[1][column : column + 2].tolist()
        return (top, left), (bottom - top, right - left)

    def part_types(self) -> list[MPI.Datatype]:
        """Return each rank's part of the whole channel. They differ, so Scatterv cannot serve."""
        rectangles = map(self.rectangle, range(self.comm.size))
        return [subarray(self.shape, shape, origin) for origin, shape in rectangles]

    def scatter(self, water: np.ndarray | None, floats: np.ndarray) -> None:
        request = self.comm.Irecv([self.block, 1, self.cells_type], 0)
        if water is not None:
            for rank, part in enumerate(self.part_types()):
                self.comm.Send([water, 1, part], rank)
                part.Free()
        request.Wait()
        self.floats = floats
        self.migrate()

    def gather(self) -> tuple[np.ndarray, np.ndarray] | None:
        request = self.comm.Isend([self.block, 1, self.cells_type], 0)
        counts = self.comm.gather(len(self.floats))
        if counts is None:
            self.comm.Gatherv([self.floats, self.float_type], None)
            request.Wait()
            return None
        floats = np.empty(sum(counts), model.FLOAT)
        self.comm.Gatherv([self.floats, self.float_type], [floats, counts, self.float_type])
        water = np.empty((*self.shape, 3))
        for rank, part in enumerate(self.part_types()):
            self.comm.Recv([water, 1, part], rank)
            part.Free()
        request.Wait()
        return water, floats

    def fill_halo(self) -> None:
        for (low, high), faces in zip(self.neighbors, self.face_types, strict=True):
            low_halo, first, last, high_halo = ([self.block, 1, face] for face in faces)
            self.comm.Sendrecv(first, low, recvbuf=high_halo, source=high)
            self.comm.Sendrecv(last, high, recvbuf=low_halo, source=low)
        above, below = self.neighbors[0]
        model.reflect(self.block, above == MPI.PROC_NULL, below == MPI.PROC_NULL)

    def migrate(self) -> None:
        owners = model.owners(self.floats, self.edges)
        leaving = self.floats[np.argsort(owners, kind="stable")]
        send_counts = np.bincount(owners, minlength=self.comm.size)
        recv_counts = np.empty_like(send_counts)
        self.comm.Alltoall(send_counts, recv_counts)
        self.floats = np.empty(recv_counts.sum(), model.FLOAT)
        self.comm.Alltoallv(
            [leaving, send_counts, self.float_type], [self.floats, recv_counts, self.float_type]
        )

    def step(self) -> float:
        fastest = np.array(model.fastest_wave(self.cells))
        self.comm.Allreduce(MPI.IN_PLACE, fastest, MPI.MAX)
        time_step = model.COURANT / float(fastest)
        self.fill_halo()
        model.drift(self.floats, self.block, self.origin, self.shape, time_step)
        model.advance(self.block, time_step)
        self.migrate()
        return time_step

    def report(self, time: float) -> None:
        totals = np.empty(2)
        self.comm.Reduce(model.volume_and_energy(self.cells), totals)
        pair = np.dtype([("value", "f8"), ("rank", "i4")], align=True)
        crest = np.array([(self.cells[..., model.DEPTH].max(), self.comm.rank)], pair)
        self.comm.Allreduce(MPI.IN_PLACE, [crest, MPI.DOUBLE_INT], MPI.MAXLOC)
        if self.comm.rank == 0:
            model.print_report(time, totals, *crest[0])


def main(comm: MPI.Intracomm, options: argparse.Namespace) -> None:
    channel = Channel(comm, tuple(options.shape))
    if comm.rank == 0:
        channel.scatter(*model.initial_state(channel.shape, options.floats))
    else:
        channel.scatter(None, np.empty(0, model.FLOAT))
    time = 0.0
    for step in range(1, options.steps + 1):
        time += channel.step()
        if step % options.report_every == 0:
            channel.report(time)
    if options.output and (state := channel.gather()):
        model.save(options.output, *state)
    channel.free()


if __name__ == "__main__":
    main(MPI.COMM_WORLD, model.parse_options())
