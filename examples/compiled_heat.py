"""The heat equation on a periodic plate, whose whole time loop is one numba function.

Run it with `mpjpy run -n 4 examples/compiled_heat.py`. It needs the extra `numba`.
"""

import numba
import numpy as np

import mpjpy


@numba.njit(nogil=True, cache=True)
def diffuse(u: np.ndarray, new: np.ndarray) -> float:
    """Take one step from `u` into `new`, and return the sum of the squared changes."""
    squares = 0.0
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            change = 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
            new[i, j] = u[i, j] + change
            squares += change * change
    return squares


@numba.njit(nogil=True, cache=True)
def settle(
    comm: mpjpy.Comm, grid: mpjpy.Grid, u: np.ndarray, tolerance: float, most_steps: int
) -> tuple[np.ndarray, int]:
    """Step until the norm of the change is below `tolerance`. Return the field and the steps."""
    new, steps, norm = u.copy(), 0, np.inf
    while norm >= tolerance and steps < most_steps:
        grid.exchange(u)
        norm = np.sqrt(comm.allreduce(diffuse(u, new)))
        u, new, steps = new, u, steps + 1
    return u, steps


def hot_square(size: int = 32) -> np.ndarray:
    return np.pad(np.ones((size // 2, size // 2)), size // 4)


def main(comm: mpjpy.Comm) -> None:
    start = hot_square()
    grid = mpjpy.Grid(comm, start.shape, periodic=True, halo=1)
    u, steps = settle(comm, grid, np.pad(start[grid.slices], 1), 1e-3, 10_000)
    hottest = comm.allreduce(u[grid.interior].max(), "max")
    if comm.rank == 0:
        print(f"after {steps} steps, the highest temperature is {hottest:.12f}")


if __name__ == "__main__":
    main(mpjpy.world())
