"""Atoms that attract and repel by the Lennard-Jones potential. Nothing here communicates.

A hot crystal fills one half of a periodic box, and evaporates into the other. Lengths, energies and
masses are in the potential's own units. An *extended* array has a rank's atoms and then its ghosts.
"""

import argparse
from pathlib import Path

import numpy as np

CUTOFF, SKIN, SPACING, TIME_STEP, TEMPERATURE = 2.5, 0.3, 1.1, 0.005, 2.0
REACH = CUTOFF + SKIN
"""A list of the pairs within this distance serves until an atom has moved by half the skin."""
CELLS = 64
"""The box is cut into slabs between so many layers."""

Pairs = tuple[np.ndarray, np.ndarray]


def parse_options(restarts: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="A Lennard-Jones crystal that evaporates.")
    parser.add_argument("--side", type=int, default=8, help="atoms along the crystal's edge")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--report-every", type=int, default=50, metavar="STEPS")
    if restarts:
        parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="write it at the end")
        parser.add_argument("--resume", type=Path, metavar="FILE", help="go on from a checkpoint")
    options = parser.parse_args()
    if options.side * SPACING < 2 * REACH:
        parser.error("--side must be 6 or more, or an atom would meet two images of another")
    return options


def box_lengths(side: int) -> np.ndarray:
    return np.array([2 * side * SPACING, side * SPACING, side * SPACING])


def crystal(side: int, rank: int, size: int) -> list[np.ndarray]:
    """Return the positions, velocities and ids of a share of the atoms, wherever they lie."""
    x = (np.indices([side] * 3).reshape(3, -1).T + 0.5) * SPACING
    v = np.random.default_rng(0).normal(0, TEMPERATURE**0.5, x.shape)
    return [array[rank::size].copy() for array in (x, v - v.mean(axis=0), np.arange(len(x)))]


def find_pairs(x: np.ndarray, ids: np.ndarray, count: int) -> Pairs:
    """Return the rows of all pairs within reach, from extended arrays with `count` own atoms.

    A pair belongs to the rank that has the atom with the lower id.
    """
    if not count:
        return np.empty(0, int), np.empty(0, int)
    bins = ((x - x.min(axis=0)) // REACH).astype(int) + 1
    shape = bins.max(axis=0) + 2
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    keys = bins @ strides
    order = keys.argsort()
    starts = keys[order].searchsorted(np.arange(shape.prod() + 1))
    # The 27 bins around an atom are 9 runs of 3 consecutive ones.
    middles = (keys[:count, None] + strides[:2] @ (np.indices((3, 3)).reshape(2, 9) - 1)).ravel()
    lengths = starts[middles + 2] - starts[middles - 1]
    first = np.repeat(np.arange(9 * count) // 9, lengths)
    second = order[
        np.arange(len(first)) + np.repeat(starts[middles + 2] - lengths.cumsum(), lengths)
    ]
    is_ours = ids[first] < ids[second]
    first, second = first[is_ours], second[is_ours]
    apart = x.take(first, 0) - x.take(second, 0)
    is_near = np.einsum("ij,ij->i", apart, apart) < REACH**2
    return first[is_near], second[is_near]


def forces(x: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, float]:
    """Return the extended forces, and the pairs' energy, which is shifted to 0 at the cutoff."""
    first, second = pairs
    apart = x.take(first, 0) - x.take(second, 0)
    squares = np.einsum("ij,ij->i", apart, apart)
    is_near = squares < CUTOFF**2
    sixths = is_near / (squares * squares * squares)
    pushes = apart.T * (24 * sixths * (2 * sixths - 1) / squares)
    f = np.empty_like(x)
    for axis, push in enumerate(pushes):
        f[:, axis] = np.bincount(first, push, len(x)) - np.bincount(second, push, len(x))
    return f, 4 * (sixths @ (sixths - 1) - (CUTOFF**-12 - CUTOFF**-6) * is_near.sum())


def has_moved_far(x: np.ndarray, listed: np.ndarray) -> bool:
    """Tell whether the pairs that were found at the positions `listed` may miss one."""
    moves = x - listed
    return bool(np.einsum("ij,ij->i", moves, moves).max(initial=0) > (SKIN / 2) ** 2)


def print_report(step: int, energies: np.ndarray, counts: list[int]) -> None:
    potential, kinetic = energies
    print(
        f"step {step}  potential {potential:.6f}  total {potential + kinetic:.6f}  atoms", *counts
    )
