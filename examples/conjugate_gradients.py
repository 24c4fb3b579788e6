"""Conjugate gradients on a sparse matrix whose rows are spread over the ranks.

Run it with `mpiexec -n 4 python examples/conjugate_gradients.py`.
"""

import numpy as np

import mpjpy

ENTRY = np.dtype([("row", np.intp), ("column", np.intp), ("value", float)])


class Matrix:
    """This rank's rows of a matrix. Rank r owns those from `bounds[r]` up to `bounds[r + 1]`."""

    def __init__(self, comm: mpjpy.Comm, entries: np.ndarray, bounds: np.ndarray) -> None:
        first, end = bounds[comm.rank : comm.rank + 2]
        # The product needs these elements of the vector: its own, and ghosts of other ranks'.
        needed = np.union1d(np.arange(first, end), entries["column"])
        cuts = np.searchsorted(needed, bounds)
        places = [slice(cuts[rank], cuts[rank + 1]) for rank in range(comm.size)]
        asked = comm.alltoall([needed[place] for place in places])
        others = [rank for rank in range(comm.size) if rank != comm.rank]
        self.plan = mpjpy.Exchange(
            comm,
            send={r: np.searchsorted(needed, asked[r]) for r in others if len(asked[r])},
            recv={r: places[r] for r in others if cuts[r] < cuts[r + 1]},
        )
        self.vector, self.own = np.zeros(len(needed)), places[comm.rank]
        self.rows, self.values = entries["row"] - first, entries["value"]
        self.columns = np.searchsorted(needed, entries["column"])

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        self.vector[self.own] = x
        self.plan.run(self.vector)
        return np.bincount(self.rows, self.values * self.vector[self.columns], len(x))


def solve(comm: mpjpy.Comm, entries: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return this rank's part of x in A x = b, given its rows of A and of b."""
    matrix = Matrix(comm, entries, np.cumsum([0, *comm.allgather(len(b))]))
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    square = comm.allreduce(residual @ residual)
    goal = 1e-24 * square
    # allreduce gives every rank the same bits, so all of them leave the loop together.
    while square > goal:
        product = matrix @ direction
        step = square / comm.allreduce(direction @ product)
        x += step * direction
        residual -= step * product
        previous, square = square, comm.allreduce(residual @ residual)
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
    rows = np.array_split(np.arange(len(b)), comm.size)[comm.rank]
    x = solve(comm, entries[np.isin(entries["row"], rows)], b[rows])
    norm = np.sqrt(comm.allreduce(x @ x))
    if comm.rank == 0:
        print(f"norm of the solution: {norm:.9f}")


if __name__ == "__main__":
    main(mpjpy.world())
