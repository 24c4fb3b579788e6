"""Conjugate gradients on a sparse matrix whose rows are spread over the ranks.

Its dot products are exact sums, so the solution has the same bits on any number of ranks.
Run it with `mpiexec -n 4 python examples/conjugate_gradients.py`.
"""

import numpy as np

import mpjpy

ENTRY = np.dtype([("row", np.int64), ("column", np.int64), ("value", float)])


class Matrix:
    """The rows of a matrix whose ids are `owned`, in ascending order."""

    def __init__(self, comm: mpjpy.Comm, owned: np.ndarray, entries: np.ndarray) -> None:
        # The product needs these elements of the vector: its own, then ghosts of other ranks'.
        ghosts = np.setdiff1d(entries["column"], owned)
        self.plan = mpjpy.Exchange.from_ids(comm, owned, ghosts)
        ids = np.concatenate([owned, ghosts])
        order = ids.argsort()
        self.columns = order[ids.searchsorted(entries["column"], sorter=order)]
        self.rows, self.values = owned.searchsorted(entries["row"]), entries["value"]
        self.vector = np.zeros(len(ids))

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        self.vector[: len(x)] = x
        self.plan.run(self.vector)
        # Each row adds its terms in the order of its entries, whichever rank owns their columns.
        return np.bincount(self.rows, self.values * self.vector[self.columns], len(x))


def solve(comm: mpjpy.Comm, owned: np.ndarray, entries: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the `owned` rows of x in A x = b, given those rows of A and of b."""
    matrix = Matrix(comm, owned, entries)
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    square = comm.exact_sum(residual * residual)
    goal = 1e-24 * square
    while square > goal:
        product = matrix @ direction
        step = square / comm.exact_sum(direction * product)
        x += step * direction
        residual -= step * product
        previous, square = square, comm.exact_sum(residual * residual)
        direction = residual + square / previous * direction
    return x


def network(nodes: int = 300) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of a random graph's Laplacian plus the identity, and a right-hand side."""
    random = np.random.default_rng(0)
    entries = [(node, node, 1.0) for node in range(nodes)]
    for i, j in random.integers(nodes, size=(2 * nodes, 2)):
        entries += [(i, i, 1.0), (j, j, 1.0), (i, j, -1.0), (j, i, -1.0)]
    return np.array(entries, ENTRY), random.normal(size=nodes)


def main(comm: mpjpy.Comm) -> None:
    entries, b = network()
    owned = np.arange(comm.rank, len(b), comm.size)
    x = solve(comm, owned, entries[np.isin(entries["row"], owned)], b[owned])
    norm = np.sqrt(comm.exact_sum(x * x))
    if comm.rank == 0:
        print(f"norm of the solution: {norm}")


if __name__ == "__main__":
    main(mpjpy.world())
