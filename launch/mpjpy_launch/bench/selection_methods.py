"""Four ways to move selections of arrays into the same selections on the other rank.

An index is a tuple of slices and integers, or row numbers of a C-ordered array. Everything that
can be prepared is prepared once, for mpjpy and for its peers alike.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5
from numpy.typing import NDArray

from mpjpy import Indexed
from mpjpy_launch.bench.pingpong import InPlace, into_out, ping_pong, raw
from mpjpy_launch.bench.trials import OURS, Method, Pair, Selection, Trial


def _is_rows(index: Any) -> bool:
    return isinstance(index, np.ndarray)


def _view(array: NDArray[Any], index: Any) -> NDArray[Any]:
    """Select for a peer, with the axes in the order that they have in memory."""
    view: NDArray[Any] = array[index]
    return view if array.flags.c_contiguous else view.T


def _element(dtype: np.dtype[Any]) -> MPI.Datatype:
    if dtype.kind == "S":
        return MPI.BYTE.Create_contiguous(dtype.itemsize)
    return dtlib.from_numpy_dtype(dtype)


def _ours(pair: Pair, data: InPlace) -> Method:
    parts = [Indexed(a, index) if _is_rows(index) else a[index] for a, index in data.sources]
    payload = parts if len(parts) > 1 else parts[0]
    return into_out(pair, data, payload, payload)


def _describe(array: NDArray[Any], index: Any, types: ExitStack) -> tuple[int, MPI.Datatype]:
    """Return the address of a selection and its datatype, with adjacent axes merged."""

    def kept(datatype: MPI.Datatype) -> MPI.Datatype:
        types.callback(datatype.Free)
        return datatype

    datatype = kept(_element(array.dtype))
    if _is_rows(index):
        row = math.prod(array.shape[1:])
        rows = datatype.Create_indexed_block(row, (index * row).tolist())
        return MPI.Get_address(array), kept(rows)

    view = _view(array, index)
    loops = [(1, view.itemsize)]
    for count, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        inner_count, inner_stride = loops[-1]
        if stride == inner_count * inner_stride:
            loops[-1] = (count * inner_count, inner_stride)
        else:
            loops.append((count, stride))
    run = loops[0][0]
    for count, stride in loops[1:] or [(1, 0)]:
        datatype, run = kept(datatype.Create_hvector(count, run, stride)), 1
    return MPI.Get_address(array) + view.ctypes.data - array.ctypes.data, datatype


def _datatype(pair: Pair, data: InPlace, types: ExitStack) -> Method:
    addresses, parts = zip(*(_describe(*each, types) for each in data.sources), strict=True)
    whole = MPI.Datatype.Create_struct([1] * len(parts), addresses, parts).Commit()
    types.callback(whole.Free)
    mpi, peer, message = pair.mpi, pair.peer, (MPI.BOTTOM, 1, whole)
    return ping_pong(pair, data, lambda: mpi.Send(message, peer), lambda: mpi.Recv(message, peer))


def _copy(pair: Pair, data: InPlace, nbytes: int) -> Method:
    staging = np.empty(nbytes, np.uint8)
    packs: list[partial[Any]] = []
    unpacks: list[partial[Any]] = []
    offset = 0
    for array, index in data.sources:
        view = _view(array, index)
        stage = np.ndarray(view.shape, view.dtype, staging.data, offset)
        offset += stage.nbytes
        if _is_rows(index):
            # In its default mode, `take` goes through a temporary.
            packs.append(partial(array.take, index, 0, stage, "clip"))
            unpacks.append(partial(array.__setitem__, index, stage))
        else:
            packs.append(partial(np.copyto, stage, view))
            unpacks.append(partial(np.copyto, view, stage))
    mpi, peer, message = pair.mpi, pair.peer, (staging, MPI.BYTE)

    def send() -> None:
        for pack in packs:
            pack()
        mpi.Send(message, peer)

    def receive() -> None:
        mpi.Recv(message, peer)
        for unpack in unpacks:
            unpack()

    return ping_pong(pair, data, send, receive)


def _pkl5(pair: Pair, data: InPlace) -> Method:
    comm, peer = pkl5.Intracomm(pair.mpi), pair.peer
    places = [
        (a, index) if _is_rows(index) else (_view(a, index), ...) for a, index in data.sources
    ]

    def send() -> None:
        # A strided view would be pickled in band, which costs more than this copy.
        parts = [
            np.ascontiguousarray(a) if index is ... else a.take(index, 0) for a, index in places
        ]
        comm.send(parts, peer)

    def receive() -> None:
        for (array, index), values in zip(places, comm.recv(source=peer), strict=True):
            array[index] = values

    return ping_pong(pair, data, send, receive)


def trial(pair: Pair, selections: Sequence[Selection], *, baseline: bool = False) -> Trial:
    """Set up every method for these selections of zeroed arrays, in C or Fortran order."""
    data = InPlace(selections, selections)
    nbytes = sum(array[index].nbytes for array, index in selections)
    types = ExitStack()
    methods = {
        OURS: _ours(pair, data),
        "datatype": _datatype(pair, data, types),
        "copy": _copy(pair, data, nbytes),
        "pkl5": _pkl5(pair, data),
    }
    if baseline:
        methods["contiguous"] = raw(pair, nbytes, is_peer=False)
    return Trial(nbytes, methods, types)
