"""The inputs of the suite `wide`, as the global names of its statements."""

import ctypes
import datetime
import math
import pickle
import struct
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import mpjpy
from mpjpy.memory import Pointer, Struct, memcpy
from mpjpy_launch.bench.statements import Names
from mpjpy_launch.bench.trials import Pair


@mpjpy.register
@dataclass
class Station:
    """A registered class."""

    name: str
    depth: float
    number: int


@dataclass
class Sample:
    """A class that only pickle can send."""

    label: str
    value: float


class Particle(Struct):
    """A C struct."""

    x: ctypes.c_double
    key: ctypes.c_int32


class CParticle(ctypes.Structure):
    """The same struct in ctypes."""

    _fields_ = (("x", ctypes.c_double), ("key", ctypes.c_int32))


def _start(message: mpjpy.Buffer) -> mpjpy.Buffer:
    message.clear()
    message.put_section_header(mpjpy.Type.DOUBLE)
    return message


def _opened(message: mpjpy.Buffer) -> mpjpy.Buffer:
    message.commit()
    message.get_section_header()
    return message


def _swap_halos(mpi: MPI.Comm, field: NDArray[Any]) -> None:
    peer = 1 - mpi.rank
    mpi.Sendrecv(field[1:2], peer, 0, field[-1:], peer)
    mpi.Sendrecv(field[-2:-1], peer, 0, field[:1], peer)


def _shared_by_window(mpi: MPI.Intracomm, array: NDArray[Any]) -> float:
    node = mpi.Split_type(MPI.COMM_TYPE_SHARED)
    assert isinstance(node, MPI.Intracomm)
    window = MPI.Win.Allocate_shared(array.nbytes * (node.rank == 0), comm=node)
    shared = np.asarray(window.Shared_query(0)[0])[: array.nbytes].view(array.dtype)
    if node.size < mpi.size:
        mpi.Bcast(array.copy() if mpi.rank == 0 else shared)
    if mpi.rank == 0:
        shared[:] = array
    window.Fence()
    last = float(shared[-1])
    window.Free()
    node.Free()
    return last


def _common(pair: Pair) -> dict[str, Any]:
    modules = {"np": np, "MPI": MPI, "math": math, "pickle": pickle}
    ranks = {"rank": pair.mpi.rank, "peer": pair.peer, "size": pair.mpi.size}
    public = {name: getattr(mpjpy, name) for name in mpjpy.__all__}
    return public | modules | ranks | {"comm": pair.comm, "mpi": pair.mpi}


def _arrays(n: int, pair: Pair, _: ExitStack) -> dict[str, Any]:
    random = np.random.default_rng(pair.mpi.rank)
    ints, big = random.integers(0, 1000, n), random.integers(0, 1000, 2 * n).astype(float)
    a, parts, same, raw = ints / 4, big.reshape(2, n) / 2, ints / 8, big[:n] + 1
    out, outs = np.arange(n) + 0.5 + pair.mpi.rank, np.zeros((2, n))
    nio = mpjpy.NIOBuffer(raw.nbytes, raw)
    return _common(pair) | {
        "n": n,
        "a": a,
        "big": big,
        "ints": ints,
        "parts": parts,
        "same": same,
        "ragged": a[pair.mpi.rank :],
        "swapped": a.astype(a.dtype.newbyteorder()),
        "records": ints.astype("f8,i4"),
        "at": random.integers(0, 2 * n, n),
        "order": random.permutation(n),
        "located": np.dtype([("value", "f8"), ("rank", "i4")], align=True),
        "out": out,
        "outs": outs,
        "work": np.empty(n),
        "raw": raw,
        "nio": nio,
        "start": partial(_start, mpjpy.Buffer()),
        "opened": _opened,
        "line": mpjpy.Grid(pair.comm, (2 * n,)),
        "Waitall": MPI.Request.Waitall,
        "shared_by_window": _shared_by_window,
        "written": [out, outs, same, raw],
        "sources": [(array, ...) for array in (a, big, ints, parts, same)],
        "nbytes": a.nbytes,
    }


def _native_memory(source: NDArray[Any], out: NDArray[Any]) -> dict[str, Any]:
    doubles = ctypes.POINTER(ctypes.c_double)
    return {
        "ctypes": ctypes,
        "memcpy": memcpy,
        "Pointer": Pointer,
        "DOUBLES": doubles,
        "pointer": Pointer.to(out),
        "c_pointer": out.ctypes.data_as(doubles),
        "source": Pointer.to(source),
        "c_source": source.ctypes.data_as(doubles),
        "Particle": Particle,
        "CParticle": CParticle,
        "particle": Particle(x=0.5),
        "c_particle": CParticle(x=0.5),
        "particles": Particle.create(10),
        "c_particles": (CParticle * 10)(),
    }


def _once(pair: Pair, resources: ExitStack) -> dict[str, Any]:
    forms = [np.full((10, 1 + width), pair.mpi.rank + 0.5) for width in range(200)]
    names = _arrays(10, pair, resources)
    names |= _native_memory(names["a"], names["out"])
    return names | {
        "floats": [0.5 * i for i in range(1000)],
        "forms": forms[:40],
        "more_forms": forms,
        "ring": mpjpy.Grid(pair.comm, (16,), halo=1, periodic=True),
        "swap_halos": _swap_halos,
        "room": bytearray(8000),
        "INT": struct.Struct("=i"),
    }


_NEW_YEAR = datetime.datetime(2020, 1, 1)
_KINDS: dict[str, Callable[[range], Any]] = {
    "ints": lambda numbers: [i * i for i in numbers],
    "floats": lambda numbers: [i / 7 for i in numbers],
    "words": lambda numbers: [f"cell {i}" for i in numbers],
    "repeats": lambda numbers: [("ocean", "land", "sea ice")[i % 3] for i in numbers],
    "tuples": lambda numbers: [(i, i / 7, "u") for i in numbers],
    "dicts": lambda numbers: [{"step": i, "dt": 0.25, "done": False} for i in numbers],
    "tuple-keys": lambda numbers: {(i, i + 1): i / 7 for i in numbers},
    "sets": lambda numbers: [frozenset((i, i + 1, i + 5)) for i in numbers],
    "dates": lambda numbers: [_NEW_YEAR + datetime.timedelta(hours=i) for i in numbers],
    "arrays": lambda numbers: [np.arange(i % 7 + 1.0) for i in numbers],
    "registered": lambda numbers: [Station(f"s{i}", i / 7, i) for i in numbers],
    "pickled": lambda numbers: [Sample(f"s{i}", i / 7) for i in numbers],
}


def _values(kind: str, n: int, pair: Pair, resources: ExitStack) -> dict[str, Any]:
    pair.comm.pickle = kind == "pickled"
    resources.callback(setattr, pair.comm, "pickle", False)
    value = _KINDS[kind](range(pair.mpi.rank, pair.mpi.rank + n))
    return _common(pair) | {"value": value, "written": [], "sources": [], "nbytes": 0}


ARRAYS: dict[str, Names] = {f"-{n}": partial(_arrays, n) for n in (10, 3000, 300_000)}
VALUES: dict[str, Names] = {
    f"-{kind}-{n}": partial(_values, kind, n) for kind in _KINDS for n in (4, 300, 10_000)
}
ONCE: dict[str, Names] = {"": _once}
