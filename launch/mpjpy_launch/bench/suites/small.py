"""Messages so small that the cost of the call is all there is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py.util import pkl5

from mpjpy_launch.bench.pingpong import InPlace, into_out, ping_pong, raw, sample
from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial


class _NewValue:
    """A payload that arrives as a new object."""

    sources = ()

    def __init__(self, make: Callable[[int], Any]) -> None:
        self._make = make
        self.payload = make(0)

    def fill(self, seed: int) -> None:
        self.payload = self._make(seed)

    def arrived(self, seed: int, received: Any) -> bool:
        try:
            np.testing.assert_equal(received, self._make(seed))
        except AssertionError:
            return False
        return True


def _allocating(pair: Pair, data: _NewValue, comm: Any) -> Method:
    peer = pair.peer
    return ping_pong(
        pair, data, lambda: comm.send(data.payload, peer), lambda: comm.recv(source=peer)
    )


def _into_out(pair: Pair) -> Trial:
    source, out = np.zeros(1), np.zeros(1)
    data = InPlace([(source, ...)], [(out, ...)])
    return Trial(8, {OURS: into_out(pair, data, source, out), "raw": raw(pair, 8)})


def _new_array(pair: Pair) -> Trial:
    data = _NewValue(lambda seed: sample(seed, (1,)).astype("f8"))
    comms = {OURS: pair.comm, "pickle": pair.mpi}
    return Trial(8, {name: _allocating(pair, data, comm) for name, comm in comms.items()})


def _state(seed: int) -> dict[str, Any]:
    dtypes = ["f8", "f4", "i8", "i4", "f8"] * 2
    arrays = {f"field{n}": sample((seed, n), (16,)).astype(t) for n, t in enumerate(dtypes)}
    return {**arrays, "step": seed, "time": seed + 0.25, "name": f"run {seed}", "done": False}


def _new_dict(pair: Pair) -> Trial:
    data = _NewValue(_state)
    nbytes = sum(getattr(value, "nbytes", 0) for value in data.payload.values())
    comms = {OURS: pair.comm, "pickle": pair.mpi, "pkl5": pkl5.Intracomm(pair.mpi)}
    return Trial(nbytes, {name: _allocating(pair, data, comm) for name, comm in comms.items()})


SUITE = Suite(
    "an 8-byte array, and a dict of 10 small arrays and 4 scalars",
    {"into-out": _into_out, "allocating": _new_array, "dict": _new_dict},
)
