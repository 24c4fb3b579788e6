"""A seeded mix of plans and collectives against NumPy, whose fields change form in mid-run.

All ranks draw the same calls and values. Each lays out its own arrays, on draws of its own. Some
calls are non-blocking, and stay pending during later steps until a rank's own draw waits for them.
"""

import contextlib
import functools

import numpy as np
from numpy.testing import assert_array_equal

import mpjpy
from ghosts import exchanged, local_of

DTYPES = ["f8", "f4", "i4", "c16", "u2"]
ROWS = 700


class Simulation:
    def __init__(self, comm, seed):
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.shared = np.random.default_rng(seed)
        self.own = np.random.default_rng([seed, comm.rank])
        self.grids = [
            mpjpy.Grid(comm, (11, 9), periodic=(True, False), halo=(2, 1)),
            mpjpy.Grid(
                comm, (2 * self.size, 40, 30), dims=(self.size, 1, 1), periodic=True, halo=1
            ),
        ]
        counts = self.shared.choice([0, 3, 600], (self.size, self.size))
        self.links = {
            pair: self.shared.integers(ROWS, size=(2, count))
            for pair, count in np.ndenumerate(counts)
        }
        self.plan = mpjpy.Exchange(
            comm,
            {to: rows[0] for (by, to), rows in self.links.items() if by == self.rank},
            {by: rows[1] for (by, to), rows in self.links.items() if to == self.rank},
        )
        self.dtype, self.count, self.length, self.layout = "f8", 1, 1, 0
        self.pending = []

    def step(self):
        if self.shared.random() < 0.1:
            self.dtype, self.count = self.shared.choice(DTYPES), self.shared.integers(1, 4)
            self.length = self.shared.choice([0, 1, 250, 1100, 20_000])
        if self.own.random() < 0.1:
            self.layout = self.own.integers(6)
            self.comm.byteorder = self.own.choice([None, None, "big", "little"])
        calls = self.halos, self.mesh, self.spread, self.collect, self.reduce, self.transpose
        calls += self.start_collectives, self.start_halos
        calls[self.shared.integers(len(calls))]()
        self.finish(self.own.binomial(len(self.pending), 0.2))

    def finish(self, count=None):
        """Wait for so many of the pending requests, or for all, in any order."""
        for _ in range(len(self.pending) if count is None else count):
            request, out, expected = self.pending.pop(self.own.integers(len(self.pending)))
            if self.own.random() < 0.3:
                with contextlib.suppress(TimeoutError):
                    request.wait(timeout=0)
            got = request.wait()
            assert out is None or got is None or got is out
            assert_array_equal(got if out is None else out, expected)

    def values(self, *shape):
        return self.shared.integers(100, size=shape).astype(self.dtype)

    def laid_out(self, values):
        dtype = values.dtype.newbyteorder(">" if self.layout >= 4 else "=")
        if self.layout % 4 == 2:
            return np.repeat(values.astype(dtype), 2, -1)[..., ::2]
        array = values.astype(dtype, order="CF"[self.layout % 2])
        return array[::-1].copy()[::-1] if self.layout == 3 else array

    def out_for(self, expected):
        if expected is None or self.own.random() < 0.3:
            return None
        return self.laid_out(np.zeros_like(expected))

    def check(self, call, expected):
        out = self.out_for(expected)
        got = call(out=out)
        assert out is None or got is out
        assert_array_equal(got, expected)

    def halos(self):
        grid, corners = self.grids[self.shared.integers(2)], self.shared.random() < 0.5
        wholes = [self.values(*grid.shape).astype(np.result_type(self.dtype, "i1"))] * self.count
        fields = [self.laid_out(local_of(whole, grid)) for whole in wholes]
        if self.own.random() < 0.5:
            grid.exchange(*fields, corners=corners)
        else:
            grid.start_exchange(*fields, corners=corners).wait()
        for field, whole in zip(fields, wholes, strict=True):
            assert_array_equal(field, exchanged(whole, grid, corners))

    def mesh(self):
        op = self.shared.choice(["run", "sum", "sum" if self.dtype == "c16" else "max"])
        before = self.values(self.count, self.size, ROWS, 2)
        after = before.copy()
        for (by, to), (sent, received) in self.links.items():
            if op == "run":
                for source, target in zip(sent, received, strict=True) if to == self.rank else ():
                    after[:, to, target] = before[:, by, source]
            elif by == self.rank:
                ufunc = np.add if op == "sum" else np.maximum
                ufunc.at(after[:, by], np.s_[:, sent], before[:, to][:, received])
        fields = [self.laid_out(field) for field in before[:, self.rank]]
        if op != "run":
            self.plan.reverse(*fields, op=str(op))
        else:
            self.plan.run(*fields) if self.own.random() < 0.5 else self.plan.start(*fields).wait()
        assert_array_equal(fields, after[:, self.rank])

    def spread(self):
        root, whole = self.shared.integers(self.size), self.values(self.size, self.length)
        mine = self.laid_out(whole) if self.rank == root else None
        self.check(functools.partial(self.comm.bcast, mine, root), whole)
        self.check(functools.partial(self.comm.scatter, mine, root), whole[self.rank])
        share = np.array_split(whole, self.size, 1)[self.rank]
        self.check(functools.partial(self.comm.scatter, mine, root, axis=1), share)

    def collect(self):
        root, table = (
            self.shared.integers(self.size),
            self.values(self.size, self.size, self.length),
        )
        mine = self.laid_out(table[self.rank])
        self.check(functools.partial(self.comm.alltoall, mine), table[:, self.rank])
        self.check(functools.partial(self.comm.allgather, mine[0]), table[:, 0])
        parts = np.split(
            table[0], np.sort(self.shared.integers(self.length + 1, size=self.size - 1)), 1
        )
        gather = functools.partial(self.comm.gather, self.laid_out(parts[self.rank]), root, axis=1)
        self.check(gather, table[0]) if self.rank == root else gather()

    def reduce(self):
        op = self.shared.choice(["sum", "sum" if self.dtype == "c16" else "min"])
        data, comm = self.values(self.size, self.length, 2), self.comm
        totals = (np.add if op == "sum" else np.minimum).accumulate(data, dtype=data.dtype)
        mine, root = self.laid_out(data[self.rank]), self.shared.integers(self.size)
        self.check(functools.partial(comm.allreduce, mine, op), totals[-1])
        self.check(functools.partial(comm.scan, mine, op), totals[self.rank])
        share = np.array_split(totals[-1], self.size)[self.rank]
        self.check(functools.partial(comm.reduce_scatter, mine, op), share)
        reduce = functools.partial(comm.reduce, mine, op, root)
        self.check(reduce, totals[-1]) if self.rank == root else reduce()
        assert_array_equal(comm.allreduce(mine, op, out=mine), totals[-1])
        assert comm.allreduce(self.rank + 0.5) == self.size**2 / 2

    def transpose(self):
        whole = self.values(7, 4, 1 + self.length // 8)
        split, concat = self.shared.permutation(3)[:2]
        mine = self.laid_out(np.array_split(whole, self.size, concat)[self.rank])
        expected = np.array_split(whole, self.size, split)[self.rank]
        self.check(functools.partial(self.comm.redistribute, mine, split, concat), expected)

    def start_collectives(self):
        comm, rank, root = self.comm, self.rank, self.shared.integers(self.size)
        table = self.values(self.size, self.size, self.length)
        total, is_root = table.sum(0, table.dtype), rank == root
        for choice in self.shared.integers(9, size=self.shared.integers(1, 5)):
            mine = self.laid_out(table[rank])
            call, arguments, expected = [
                (comm.ibarrier, (), None),
                (comm.iexact_sum, (mine,), table.sum(dtype=np.result_type(table, "i8"))),
                (comm.ibcast, (mine, root), table[root]),
                (comm.iscatter, (mine, root), table[root, rank]),
                (comm.igather, (mine, root), table if is_root else None),
                (comm.iallgather, (mine[0],), table[:, 0]),
                (comm.ialltoall, (mine,), table[:, rank]),
                (comm.ireduce, (mine, "sum", root), total if is_root else None),
                (comm.iallreduce, (mine,), total),
            ][choice]
            out = self.out_for(expected) if choice > 1 else None
            request = call(*arguments) if out is None else call(*arguments, out=out)
            self.pending.append((request, out, expected))
            if not (call == comm.ibcast and out is None):  # the root's result is then its input
                mine[...] = 0

    def start_halos(self):
        grid = self.grids[self.shared.integers(2)]
        whole = self.values(*grid.shape).astype(np.result_type(self.dtype, "i1"))
        field = self.laid_out(local_of(whole, grid))
        self.pending.append((grid.start_exchange(field), field, exchanged(whole, grid)))
