"""The monitor's dealings with the launcher, so that no rank waits for one that has gone.

MPI starts and ends only when every rank takes part, and neither launcher always notices one that
never will.
"""

import contextlib
import os
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mpjpy_launch.run.host_lock import HostLock

_ABORT_SECONDS = 5
_TOGETHER_SECONDS = 2  # within which all ranks may leave without finalizing MPI
_POLL_SECONDS = 0.1
_CHUNK = 1 << 16


class PmiLine:
    """Stands between a rank and MPICH's launcher, and speaks for the rank after its end."""

    def __init__(self) -> None:
        self._launcher = socket.socket(fileno=int(os.environ["PMI_FD"]))
        self._launcher.set_inheritable(False)
        self._rank, self._rank_end = socket.socketpair()
        self._rank_end.set_inheritable(True)
        os.environ["PMI_FD"] = str(self._rank_end.fileno())
        self._started = self._finalized = False
        self._in_mpi = HostLock("status")
        self._relay = threading.Thread(target=self._pass_on, daemon=True)
        self._relay.start()

    def _pass_on(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                source = select.select([self._rank, self._launcher], [], [])[0][0]
                if not (data := source.recv(_CHUNK)):
                    break
                if not self._started:
                    self._started = True
                    threading.Thread(target=self._in_mpi.hold_alone, daemon=True).start()
                self._finalized |= b"cmd=finalize" in data
                (self._launcher if source is self._rank else self._rank).sendall(data)
        self._rank.close()

    def fault(self) -> str | None:
        """Say why the other ranks cannot go on, now that this one has ended with 0."""
        with contextlib.suppress(OSError):
            self._rank_end.shutdown(socket.SHUT_RDWR)
        self._relay.join()
        if self._finalized or self._all_have_ended():
            return None
        step = "finalizing" if self._started else "starting"
        return f"ended without {step} MPI, so the other ranks would wait for it for ever"

    def _all_have_ended(self) -> bool:
        """Meet the other monitors in the launcher's barrier, which MPI may enter too."""
        rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
        with contextlib.suppress(OSError):
            self._ask("init pmi_version=1 pmi_subversion=1")
            store = self._ask("get_my_kvsname").get("kvsname")
            self._ask(f"put kvsname={store} key=mpjpy-ended-{rank} value=1")
            if not self._pass_barrier():
                return False
            # Unless all have ended, some rank that has is followed by one that has not.
            answer = self._ask(f"get kvsname={store} key=mpjpy-ended-{(rank + 1) % size}")
            if answer.get("rc", "0") != "0":
                return False
            self._ask("finalize")
        return True

    def _pass_barrier(self) -> bool:
        self._launcher.sendall(b"cmd=barrier_in\n")
        deadline = time.monotonic() + _TOGETHER_SECONDS
        while not select.select([self._launcher], [], [], _POLL_SECONDS)[0]:
            # Within a host, MPI starts without this barrier.
            if time.monotonic() > deadline if self._started else self._in_mpi.is_held_alone():
                return False
        self._launcher.recv(_CHUNK)
        return True

    def _ask(self, command: str) -> dict[str, str]:
        self._launcher.sendall(f"cmd={command}\n".encode())
        return dict(re.findall(r"(\w+)=(\S*)", self._launcher.recv(_CHUNK).decode()))

    def abort(self, status: int) -> None:
        """End the job, unless the rank has finalized MPI."""
        with contextlib.suppress(OSError):
            self._launcher.sendall(b"cmd=abort exitcode=%d\n" % status)
            select.select([self._launcher], [], [], _ABORT_SECONDS)


def stay_for_open_mpi(stopping: Callable[[], bool]) -> None:
    """Wait until another rank of this host is in MPI, or all of them have ended.

    The launcher reports a rank that never started MPI only if another has done so by its end.
    """
    with contextlib.suppress(KeyError, OSError):
        folder = Path(os.environ["PMIX_SERVER_TMPDIR"], f"mpjpy-{os.environ['PMIX_NAMESPACE']}")
        folder.mkdir(exist_ok=True)
        (folder / os.environ["PMIX_RANK"]).touch()
        port = int(os.environ["PMIX_SERVER_URI2"].rpartition(":")[2])
        ranks = int(os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"])
        while len(os.listdir(folder)) < ranks and not stopping():
            # A socket in state 01, established, whose far end is the launcher.
            in_mpi = f":{port:04X} 01 " in Path("/proc/net/tcp").read_text()
            time.sleep(_POLL_SECONDS)
            if in_mpi:
                return
