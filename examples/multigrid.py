"""Multigrid for u - Δu = f on a periodic square, whose coarse levels live on fewer ranks.

Run it with `mpiexec -n 4 python examples/multigrid.py`.

A level with few cells on each rank would spend all its time on halos. So each level takes only as
many ranks as it has work for, and the blocks of the others are empty.
"""

import numpy as np

import mpjpy

SWEEPS, DAMPING = 3, 0.8


class Level:
    """The grid of n x n cells, and the `coarser` levels below it. n is a power of two."""

    def __init__(self, comm: mpjpy.Comm, n: int, cells_per_rank: int = 256) -> None:
        self.n, self.ranks = n, min(comm.size, max(1, n * n // cells_per_rank))
        self.grid = mpjpy.Grid(comm, (n, n), periodic=True, halo=1, ranks=self.ranks)
        self.coarser = Level(comm, n // 2, cells_per_rank) if n > 1 else None
        if self.coarser:
            # This level's cells, on the ranks that have their parents.
            cuts = [[2 * length for length in axis] for axis in self.coarser.grid.cuts]
            self.children = mpjpy.Grid(comm, (n, n), dims=cuts, ranks=self.coarser.ranks)

    def residual(self, u: np.ndarray, f: np.ndarray) -> np.ndarray:
        self.grid.exchange(u, corners=False)
        middle, r = u[1:-1, 1:-1], np.zeros_like(u)
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        r[1:-1, 1:-1] = f[1:-1, 1:-1] - middle + self.n**2 * (around - 4 * middle)
        return r

    def smooth(self, u: np.ndarray, f: np.ndarray) -> None:
        """Take some sweeps of the damped Jacobi method."""
        for _ in range(SWEEPS):
            u += DAMPING / (1 + 4 * self.n**2) * self.residual(u, f)

    def cycle(self, u: np.ndarray, f: np.ndarray) -> None:
        """Improve `u` by one V-cycle."""
        if self.coarser is None:
            u[...] = f  # one periodic cell has no gradient
            return
        self.smooth(u, f)
        r = self.grid.redistribute(self.residual(u, f), self.children)
        coarse_f = np.pad((r[::2, ::2] + r[1::2, ::2] + r[::2, 1::2] + r[1::2, 1::2]) / 4, 1)
        error = np.zeros_like(coarse_f)
        self.coarser.cycle(error, coarse_f)
        u += self.children.redistribute(error[1:-1, 1:-1].repeat(2, 0).repeat(2, 1), self.grid)
        self.smooth(u, f)


def solve(level: Level, source: np.ndarray, cycles: int = 15) -> np.ndarray | None:
    """Return the solution for rank 0's `source`, on rank 0."""
    f = level.grid.scatter(source)
    u = np.zeros_like(f)
    for _ in range(cycles):
        level.cycle(u, f)
    solution: np.ndarray | None = level.grid.gather(u)
    return solution


def sources(n: int = 64) -> np.ndarray:
    return np.random.default_rng(0).exponential(size=(n, n)) ** 4


def main(comm: mpjpy.Comm) -> None:
    source = sources()
    u = solve(Level(comm, len(source)), source)
    if u is not None:
        print(f"lowest {u.min():.9f}, highest {u.max():.9f}")


if __name__ == "__main__":
    main(mpjpy.world())
