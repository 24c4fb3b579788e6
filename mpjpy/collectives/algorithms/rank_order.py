"""Reductions by a function of the program's, which may not be associative.

A chain applies it strictly from left to right. mpi4py's predefined ops on objects take a binomial
tree towards rank 0, since that is how mpi4py's own lower-case `reduce` groups them.

Each function returns the ranks whose values this rank combines with its own, and the rank that gets
the outcome.
"""

from mpjpy.collectives.algorithms.butterfly import bits_below


def chain(rank: int, size: int) -> tuple[list[int], list[int]]:
    return [rank - 1] * (rank > 0), [rank + 1] * (rank + 1 < size)


def binomial_tree(rank: int, size: int) -> tuple[list[int], list[int]]:
    reaches = bits_below(rank & -rank or size)
    return [rank + reach for reach in reaches if rank + reach < size], [rank & rank - 1] * (
        rank > 0
    )
