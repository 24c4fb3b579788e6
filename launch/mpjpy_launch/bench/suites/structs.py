"""A million pointer-free structs, against the same memory sent as NumPy records."""

import ctypes
from functools import partial
from typing import Annotated, Any

import numpy as np

from mpjpy import register
from mpjpy.memory import Struct, size_t
from mpjpy_launch.bench.pingpong import InPlace, into_out, ping_pong
from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial

COUNT = 1_000_000


class _Dense(Struct):
    key: size_t
    position: Annotated[Any, ctypes.c_double * 3]


class _Padded(Struct):
    kind: np.int32
    mass: np.float64
    charge: np.float32


class _Registered(_Padded):
    pass


register(_Registered, "bench.particle")


def _fields(source: Any, out: Any) -> InPlace:
    names = source.dtype.names
    return InPlace([(source[n], ...) for n in names], [(out[n], ...) for n in names])


def _into_out(struct: type[Struct], pair: Pair) -> Trial:
    source, out = struct.create(COUNT), struct.create(COUNT)
    data = _fields(source, out)
    methods = {
        OURS: into_out(pair, data, source, out),
        "records": into_out(pair, data, np.asarray(source), np.asarray(out)),
    }
    return Trial(COUNT * struct.SIZEOF, methods)


class _NewArray:
    """Structs that arrive as a new array."""

    def __init__(self, source: Any) -> None:
        self.sources = _fields(source, source).sources

    def fill(self, seed: int) -> None:
        InPlace(self.sources, []).fill(seed)

    def arrived(self, seed: int, received: Any) -> bool:
        return _fields(received, received).arrived(seed, received)


def _allocating(pair: Pair) -> Trial:
    source, comm, peer = _Registered.create(COUNT), pair.comm, pair.peer

    def method(payload: Any) -> Method:
        send, receive = partial(comm.send, payload, peer), partial(comm.recv, peer)
        return ping_pong(pair, _NewArray(source), send, receive)

    methods = {OURS: method(source), "records": method(np.asarray(source))}
    return Trial(COUNT * _Registered.SIZEOF, methods)


SUITE = Suite(
    "a million pointer-free structs, against the same NumPy records",
    {
        "dense": partial(_into_out, _Dense),
        "padded": partial(_into_out, _Padded),
        "registered": partial(_into_out, _Registered),
        "allocating": _allocating,
    },
)
