"""One read-only copy of an array for each node.

One rank on each node makes a file in shared memory, which the others map. Unlike an MPI window, it
needs no collective call to be freed.
"""

import contextlib
import functools
import math
import operator
import os
import shutil
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.arena import map_file
from mpjpy.codec import assign, deliver
from mpjpy.collectives import Collective, checked_root
from mpjpy.errors import UnsupportedTypeError
from mpjpy.selections import as_array, fetched
from mpjpy_system import host_identity, shared_file, shared_memory_folder

_MOST_OF_FREE_SPACE = 0.75  # MPI's own segments grow there, and die of SIGBUS if they cannot

_Address = tuple[str, int]


def share(
    begin: Callable[[], Collective], rank: int, size: int, array: Any, root: Any
) -> NDArray[Any]:
    """`begin` starts a collective call."""
    with begin() as call:
        root, forms = checked_root(root, size), []
        if rank == root:
            array = as_array(fetched(array, "the root's array"), "the root's array")
            if array.dtype.hasobject:
                raise UnsupportedTypeError(f"share needs a fixed-size dtype, not {array.dtype}")
            order = "F" if array.flags.fnc else "C"
            forms.append((assign(np.empty(0, array.dtype)), array.shape, order))
        node = _node(os.getpid(), shared_memory_folder())
        forms, leaders = call.agree(("root=", root), (forms, {node: (rank != root, rank)}), _merged)
    (sample, shape, order), leads = forms[0], leaders[node][1] == rank
    nbytes = math.prod(shape) * sample.itemsize
    with contextlib.ExitStack() as files:
        with begin() as call:
            address, writable = _create(nbytes, files) if leads else (None, None)
            readable = None if address is None else _open(address)
            address = None if readable is None else address
            address = call.agree((), {node: address} if leads else {}, operator.or_)[node]
        with begin() as call:
            if address is not None and not leads:
                readable = _open(address)
            if readable is None:
                writable = np.empty(nbytes, np.uint8)
                readable = np.frombuffer(writable.data.toreadonly(), np.uint8)
            fillers = call.agree((), [rank] * (writable is not None), operator.add)
            if writable is not None:
                target = np.ndarray(shape, sample.dtype, writable, order=order)
                if rank == root:
                    deliver(array, target)
                _spread(call, [root, *sorted(set(fillers) - {root})], rank, target)
        with begin() as call:
            call.agree()
    return np.ndarray(shape, sample.dtype, readable, order=order)


def _merged(low: Any, high: Any) -> Any:
    """Join the lists that hold the root's (dtype, shape, order), and keep each node's leader."""
    firsts = {node: min(first, low[1].get(node, first)) for node, first in high[1].items()}
    return low[0] + high[0], low[1] | firsts


@functools.lru_cache(1)
def _node(_process: int, folder: str) -> str:
    """Return a name that ranks share if they see the same processes and the same folder."""
    with contextlib.suppress(OSError):
        return f"{host_identity('pid')} {os.stat(folder).st_dev}"
    return ""


def _create(nbytes: int, files: contextlib.ExitStack) -> tuple[_Address | None, Any]:
    with contextlib.suppress(OSError):
        if 0 < nbytes <= _MOST_OF_FREE_SPACE * shutil.disk_usage(shared_memory_folder()).free:
            file, path = files.enter_context(shared_file(nbytes))
            return (path, os.fstat(file).st_ino), map_file(file, writable=True)
    return None, None


def _open(address: _Address) -> NDArray[np.uint8] | None:
    path, inode = address
    with contextlib.suppress(OSError):
        if os.stat(path).st_ino == inode:
            with open(path, "rb", buffering=0) as file:
                return map_file(file.fileno(), writable=False)
    return None


def _spread(call: Collective, ranks: list[int], rank: int, array: NDArray[Any]) -> None:
    """Fill `array` from the first of `ranks`, down a binomial tree."""
    place = ranks.index(rank)
    step = 1 << place.bit_length()
    if place:
        call.exchange([], [(ranks[place - step // 2], array)])
    while place + step < len(ranks):
        call.exchange([(ranks[place + step], array)], [])
        step *= 2
