"""Lets `breakpoint()` work on any rank, under `--debug`. Launchers give only rank 0 any input.

On the host of `mpjpy run`, the ranks take turns at its terminal. Elsewhere, and under another
launcher, a rank waits for a connection to a socket that only its user can open.
"""

import fcntl
import functools
import io
import os
import pdb
import socket
import sys
import tempfile
from typing import IO, Any


class _Debugger(pdb.Pdb):
    """A pdb that holds the `lock` while it has the prompt."""

    def __init__(self, keyboard: int, screen: int, lock: IO[str] | None) -> None:
        super().__init__(
            stdin=_Lines(keyboard),  # type: ignore[arg-type]
            stdout=io.TextIOWrapper(io.FileIO(screen, "w", False), write_through=True),
            nosigint=True,
        )
        self._lock, self.prompt = lock, f"(Pdb rank {_rank()}) "

    def interaction(self, *arguments: Any) -> None:
        sys.stdout.flush()
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            super().interaction(*arguments)
        finally:
            if self._lock:
                fcntl.flock(self._lock, fcntl.LOCK_UN)


class _Lines:
    """Reads no further than a line's end, since the next line may be for another rank."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.FileIO(descriptor, "r", False)

    def readline(self) -> str:
        return self._file.readline().decode(errors="replace")


def _rank() -> int:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        return int(mpi.COMM_WORLD.rank)
    return int(os.getenv("OMPI_COMM_WORLD_RANK") or os.getenv("PMI_RANK") or 0)


@functools.cache
def debugger(terminal: str) -> pdb.Pdb:
    """`terminal` has two descriptors and the supervisor's folder, if the monitor has got those."""
    if " " in terminal:
        keyboard, screen, folder = terminal.split(" ", 2)
        return _Debugger(int(keyboard), int(screen), open(os.path.join(folder, "pdb"), "a"))
    if _rank() == 0:
        return _Debugger(0, 1, None)
    with (
        tempfile.TemporaryDirectory(prefix="mpjpy-") as folder,
        socket.socket(socket.AF_UNIX) as server,
    ):
        server.bind(path := os.path.join(folder, "pdb"))
        server.listen(1)
        print(
            f"mpjpy --debug: rank {_rank()} is at a breakpoint. On {socket.gethostname()}, "
            f"connect with: nc -U {path}",
            file=sys.stderr,
            flush=True,
        )
        connection = server.accept()[0].detach()
    return _Debugger(connection, connection, None)
