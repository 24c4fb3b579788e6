"""Conjugate gradients with one reduction in each iteration, which overlaps the matrix product.

This is the pipelined method of Ghysels and Vanroose, "Hiding global synchronization latency in the
preconditioned Conjugate Gradient algorithm" (Parallel Computing, 2014), with no preconditioner. Its
extra recurrences gather more rounding errors, so its tolerance is wider than that of plain CG.
Run it with `mpiexec -n 4 python examples/pipelined_conjugate_gradients.py`.
"""

import numpy as np
from conjugate_gradients import Matrix, network

import mpjpy


def solve(comm: mpjpy.Comm, owned: np.ndarray, entries: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the `owned` rows of x in A x = b, given those rows of A and of b."""
    matrix = Matrix(comm, owned, entries)
    goal = 1e-20 * comm.allreduce(b @ b)
    # r is the residual and p the direction. The recurrences keep w = A r, s = A p and z = A s.
    r, w = b.copy(), matrix @ b
    x, p, s, z = (np.zeros_like(b) for _ in range(4))
    alpha, previous = 1.0, np.inf  # so the first beta is 0
    while True:
        request = comm.iallreduce(np.array([r @ r, w @ r]))
        q = matrix @ w  # while the two dot products are under way
        gamma, delta = request.wait()
        if gamma <= goal:
            return x
        beta, previous = gamma / previous, gamma
        alpha = gamma / (delta - beta * gamma / alpha)
        p, s, z = r + beta * p, w + beta * s, q + beta * z
        x, r, w = x + alpha * p, r - alpha * s, w - alpha * z


def main(comm: mpjpy.Comm) -> None:
    entries, b = network()
    owned = np.arange(comm.rank, len(b), comm.size)
    x = solve(comm, owned, entries[np.isin(entries["row"], owned)], b[owned])
    norm = np.sqrt(comm.allreduce(x @ x))
    if comm.rank == 0:
        print(f"norm of the solution: {norm}")


if __name__ == "__main__":
    main(mpjpy.world())
