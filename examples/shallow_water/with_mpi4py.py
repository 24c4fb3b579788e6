"""The channel of model.py on a grid of ranks, with mpi4py alone. with_mpjpy.py is its port.

Run it with `mpiexec -n 4 python -m mpi4py examples/shallow_water/with_mpi4py.py`.
"""

import argparse
from collections.abc import Sequence

import model
import numpy as np
from mpi4py import MPI
from mpi4py.util.dtlib import from_numpy_dtype

STAGGERS = np.array([(0, 0), (1, 0), (0, 1)])  # the extra points of each field's block


def subarray(whole: Sequence[int], part: Sequence[int], start: Sequence[int]) -> MPI.Datatype:
    """Return the datatype of a rectangle of points."""
    return MPI.DOUBLE.Create_subarray(whole, part, start).Commit()


def block_edges(length: int, blocks: int) -> np.ndarray:
    """Return where each block of an axis starts, and then the axis's length."""
    return np.cumsum([0, *map(len, np.array_split(np.arange(length), blocks))])


class Channel:
    """One rank's block of water, and the floats on it."""

    def __init__(self, comm: MPI.Intracomm, shape: tuple[int, int]) -> None:
        self.dims = MPI.Compute_dims(comm.size, 2)
        self.comm = comm.Create_cart(self.dims, periods=[False, True], reorder=False)
        self.shape = shape
        self.edges = list(map(block_edges, shape, self.dims))
        self.origin, cells = self.rectangle(comm.rank)
        self.walls = [rank == MPI.PROC_NULL for rank in self.comm.Shift(0, 1)]
        self.block = model.Water(*(np.zeros(cells + stagger + 2) for stagger in STAGGERS))
        self.floats = np.empty(0, model.FLOAT)
        self.float_type = from_numpy_dtype(model.FLOAT).Commit()
        self.types = [self.float_type]
        self.requests: list[MPI.Prequest] = []
        for tag, (field, stagger) in enumerate(zip(self.block, STAGGERS, strict=True)):
            for axis in 0, 1:
                low, high = self.comm.Shift(axis, 1)
                # Neighbours share a staggered block's first and last points, so those are skipped.
                skip, end = stagger[axis], field.shape[axis] - 1
                self.requests += [
                    self.comm.Recv_init(self.line(field, axis, 0), low, tag),
                    self.comm.Recv_init(self.line(field, axis, end), high, tag + 3),
                    self.comm.Send_init(self.line(field, axis, end - 1 - skip), high, tag),
                    self.comm.Send_init(self.line(field, axis, 1 + skip), low, tag + 3),
                ]

    def line(self, field: np.ndarray, axis: int, at: int) -> tuple[np.ndarray, int, MPI.Datatype]:
        """Return the message of one row or column of a field, without its ends."""
        part, start = [length - 2 for length in field.shape], [1, 1]
        part[axis], start[axis] = 1, at
        self.types.append(subarray(field.shape, part, start))
        return field, 1, self.types[-1]

    def free(self) -> None:
        for request in self.requests:
            request.Free()
        for datatype in self.types:
            datatype.Free()
        self.comm.Free()

    def rectangle(self, rank: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return the first cell and the shape of a rank's part of the channel."""
        row, column = self.comm.Get_coords(rank)
        top, bottom = self.edges[0][row : row + 2].tolist()
        left, right = self.edges[1][column : column + 2].tolist()
        return (top, left), (bottom - top, right - left)

    def part_types(self, stagger: np.ndarray) -> list[MPI.Datatype]:
        """Return each rank's part of a whole field. They differ, so Scatterv cannot serve."""
        rectangles = map(self.rectangle, range(self.comm.size))
        parts = [subarray(self.shape + stagger, cells + stagger, at) for at, cells in rectangles]
        self.types += parts
        return parts

    def scatter(self, water: model.Water | None, floats: np.ndarray) -> None:
        for number, (field, stagger) in enumerate(zip(self.block, STAGGERS, strict=True)):
            inner = np.empty_like(field[model.INNER])
            request = self.comm.Irecv(inner, 0)
            if water is not None:
                whole = np.pad(water[number], [(0, 0), (0, stagger[1])], "wrap")
                for rank, part in enumerate(self.part_types(stagger)):
                    self.comm.Send([whole, 1, part], rank)
            request.Wait()
            field[model.INNER] = inner
        self.floats = floats
        self.migrate()

    def gather(self) -> tuple[model.Water, np.ndarray] | None:
        wholes = []
        for field, stagger in zip(self.block, STAGGERS, strict=True):
            request = self.comm.Isend(field[model.INNER].copy(), 0)
            if self.comm.rank == 0:
                whole = np.empty(self.shape + stagger)
                for rank, part in enumerate(self.part_types(stagger)):
                    self.comm.Recv([whole, 1, part], rank)
                wholes.append(whole[:, : self.shape[1]])
            request.Wait()
        counts = self.comm.gather(len(self.floats))
        if counts is None:
            self.comm.Gatherv([self.floats, self.float_type], None)
            return None
        floats = np.empty(sum(counts), model.FLOAT)
        self.comm.Gatherv([self.floats, self.float_type], [floats, counts, self.float_type])
        return model.Water(*wholes), floats

    def fill_halo(self) -> None:
        MPI.Prequest.Startall(self.requests)
        MPI.Prequest.Waitall(self.requests)

    def migrate(self) -> None:
        row, column = (
            edges[1:-1].searchsorted(self.floats["position"][:, axis], "right")
            for axis, edges in enumerate(self.edges)
        )
        owners = row * self.dims[1] + column
        leaving = self.floats[np.argsort(owners, kind="stable")]
        send_counts = np.bincount(owners, minlength=self.comm.size)
        recv_counts = np.empty_like(send_counts)
        self.comm.Alltoall(send_counts, recv_counts)
        self.floats = np.empty(recv_counts.sum(), model.FLOAT)
        self.comm.Alltoallv(
            [leaving, send_counts, self.float_type], [self.floats, recv_counts, self.float_type]
        )

    def step(self) -> float:
        fastest = np.array(model.fastest_wave(self.block))
        self.comm.Allreduce(MPI.IN_PLACE, fastest, MPI.MAX)
        time_step = model.COURANT / float(fastest)
        self.fill_halo()
        model.drift(self.floats, self.block, self.origin, self.shape, time_step)
        model.advance(self.block, self.walls[0], self.walls[1], time_step)
        self.migrate()
        return time_step

    def report(self, time: float) -> None:
        totals = np.empty(2)
        self.comm.Reduce(model.volume_and_energy(self.block), totals)
        pair = np.dtype([("value", "f8"), ("rank", "i4")], align=True)
        crest = np.array([(self.block.depth[model.INNER].max(), self.comm.rank)], pair)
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
