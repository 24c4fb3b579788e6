"""Chooses between our schedule and MPI's own collective, for long dense arrays between nodes.

MPI knows the network, and needs no copy into a slot. Yet over TCP our packets can be faster. So the
first calls of each kind and size take turns, and the later ones use what has been faster.
mpi_collectives.pxi has the ranks agree on each call, and makes it.
"""

import functools
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

LEAST_BYTES = 1 << 18
"""Of one rank's part. Agreeing on the call would slow shorter ones down."""
_TRIAL_CALLS = 6
_MOST_BYTES = 2**31 - 1  # MPI 3.1 has 32-bit counts
_PORTABLE_TYPES = "bhilqBHILQefdFD"  # their bytes mean the same on all processors, given the order
_HAS_A_PART_FOR_EACH = {  # whether the input does, and whether `out` does
    "Bcast": (False, False),
    "Scatter": (True, False),
    "Gather": (False, True),
    "Allgather": (False, True),
    "Alltoall": (True, True),
}


_Form: TypeAlias = tuple[np.dtype[Any], tuple[int, ...]] | None
"""An array's dtype and shape, or None where a rank passes no array."""


@dataclass
class Tuning:
    """The calls of one kind and about one size. Every rank counts the same calls."""

    calls: int = 0
    is_decided: bool = False
    uses_mpi: bool = False
    seconds: list[float] = field(default_factory=lambda: [math.inf, math.inf])
    """This rank's shortest time by our schedule, and by MPI."""

    def add_call(self, seconds: float) -> bool:
        """Tell whether the trial is over."""
        self.seconds[self.uses_mpi] = min(self.seconds[self.uses_mpi], seconds)
        self.calls += 1
        self.uses_mpi = not self.uses_mpi
        return self.calls == _TRIAL_CALLS

    def decide(self, ours: float, by_mpi: float) -> None:
        self.is_decided, self.uses_mpi = True, by_mpi <= ours


def slowest(lower: list[float], higher: list[float]) -> list[float]:
    return list(map(max, lower, higher))


def tuning_finder(size: int) -> Callable[[str, _Form, _Form], tuple[int, Tuning] | None]:
    """Return `_find` for one communicator. It takes a method, the input's form and `out`'s."""
    return functools.lru_cache(64)(functools.partial(_find, {}, size))


def _find(
    tunings: dict[tuple[str, int], Tuning], size: int, method: str, *forms: _Form
) -> tuple[int, Tuning] | None:
    """Return the signature of matching calls and their tuning, or None if MPI cannot serve."""
    parts = set()
    for form, has_parts in zip(forms, _HAS_A_PART_FOR_EACH[method], strict=True):
        if form is not None:
            dtype, shape = form
            if dtype.char not in _PORTABLE_TYPES or (has_parts and shape[:1] != (size,)):
                return None
            parts.add((dtype.str, shape[has_parts:]))
            nbytes = dtype.itemsize * math.prod(shape[has_parts:])
    if len(parts) != 1 or not LEAST_BYTES <= nbytes <= _MOST_BYTES // size:
        return None
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) | 1, tunings.setdefault((method, nbytes.bit_length()), Tuning())
