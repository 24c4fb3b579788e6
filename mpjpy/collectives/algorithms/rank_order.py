"""Reductions by a function of the program's, which may not be associative.

A chain applies it strictly from left to right. mpi4py's predefined ops on objects take a binomial
tree towards rank 0, since that is how mpi4py's own lower-case `reduce` groups them.

Each function returns the ranks whose values this rank combines with its own, and the rank that gets
the outcome, or -1.
"""

import functools

from mpjpy.collectives.algorithms.butterfly import bits_below


@functools.lru_cache(64)
def chain(rank: int, size: int) -> tuple[tuple[int, ...], int]:
    return (rank - 1,) * (rank > 0), rank + 1 if rank + 1 < size else -1


@functools.lru_cache(64)
def binomial_tree(rank: int, size: int) -> tuple[tuple[int, ...], int]:
    sources = (rank + reach for reach in bits_below(rank & -rank or size))
    return tuple(source for source in sources if source < size), rank & rank - 1 if rank else -1
