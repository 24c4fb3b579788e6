"""Opens the shared window of a node, if every rank there wants it and /dev/shm has room."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

from mpi4py import MPI

from mpjpy import settings
from mpjpy_mpi._transport import ALIGNMENT, Window

_SMALLEST, _USUAL, _LARGEST, _FOR_A_NODE = 1 << 18, 1 << 25, 1 << 30, 1 << 30
_SHARE_OF_FREE_SPACE = 4  # MPI itself and other programs need /dev/shm too


def open_window(comm: MPI.Intracomm) -> tuple[Window | None, bool, int]:
    """Collective. Return the window or None, if cores are shared, and the node's first rank."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    assert isinstance(node, MPI.Intracomm)
    try:
        ranks, sizes, cores = zip(
            *node.allgather((comm.rank, _wanted_size(node.size), _cores())), strict=True
        )
        crowded = node.size > len(frozenset().union(*cores))
        size = min(sizes)
        if node.size == 1 or size < _SMALLEST:
            return None, crowded, ranks[0]
        win = _allocate(node, size)
        if not all(node.allgather(win is not None)) or win is None:
            return None, crowded, ranks[0]
        window = Window(win, {rank: at for at, rank in enumerate(ranks)}, comm.rank, size)
        return window, crowded, ranks[0]
    finally:
        node.Free()


def _wanted_size(ranks: int) -> int:
    size = settings.WINDOW_SIZE
    if size is None:
        size = min(_USUAL, _FOR_A_NODE // ranks)
    size = min(size, _LARGEST) if settings.WINDOW else 0
    with contextlib.suppress(FileNotFoundError):
        size = min(size, shutil.disk_usage("/dev/shm").free // (_SHARE_OF_FREE_SPACE * ranks))
    return 1 << size.bit_length() >> 1


def _cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def _allocate(node: MPI.Intracomm, size: int) -> MPI.Win | None:
    info = MPI.Info.Create()
    info.Set("alloc_shared_noncontig", "true")  # each segment on its own rank's NUMA node
    try:
        with _without_ucx_noise():
            win = MPI.Win.Allocate_shared(size + ALIGNMENT, 1, info, node)
    except MPI.Exception:
        return None
    finally:
        info.Free()
    # Only the unified model lets plain loads and stores, ordered by fences, stand in for MPI calls.
    if win.Get_attr(MPI.WIN_MODEL) == MPI.WIN_UNIFIED:
        return win
    win.Free()
    return None


@contextlib.contextmanager
def _without_ucx_noise() -> Iterator[None]:
    """Drop the harmless "Error" that Open MPI prints for each window where UCX has no device."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if MPI.get_vendor()[0] == "Open MPI":
                log = stack.enter_context(tempfile.TemporaryFile())
                stderr = os.dup(2)
                stack.callback(_replay, log, stderr)
                os.dup2(log.fileno(), 2)
        yield


def _replay(log: IO[bytes], stderr: int) -> None:
    os.dup2(stderr, 2)
    os.close(stderr)
    log.seek(0)
    os.write(2, re.sub(rb".*OSC UCX component priority set inside.*\s*", b"", log.read()))
