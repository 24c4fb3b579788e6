"""The monitor's side of a rank that fails: it learns the status early, and bounds the exit."""

import contextlib
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mpjpy_launch.run.host_lock import HostLock
from mpjpy_launch.run.rank_main import ANNOUNCED, CAUSED_BY_PEER, END_JOB, OWN

_EXIT_SECONDS = 5
_SAVING_BYTES = 1 << 20  # more than a thread that only logs would write in that time
_GRACE_SECONDS = {
    OWN: 0.5,  # for ranks that fail together to print why
    ANNOUNCED: 0.15,  # less than the next rank's turn to speak, in mpjpy_mpi.guards
    CAUSED_BY_PEER: 2.0,  # for the peer to end the job with its own status
}


class FailureWatch:
    """`rank_end` is the socket for rank_main.py."""

    def __init__(self) -> None:
        self._line, self.rank_end = socket.socketpair()
        self.rank_end.set_inheritable(True)
        self._kind, self.status, self.cut_short = OWN, 0, False
        self._exiting = HostLock("stat")

    def wait_for_others(self) -> None:
        """After the rank's end, let the ranks that have failed with it finish their own exits."""
        self._exiting.release()
        time.sleep(_GRACE_SECONDS[self._kind])
        self._exiting.hold_alone()
        self._exiting.release()

    def start(
        self,
        rank: subprocess.Popen[bytes],
        stopping: Callable[[], bool],
        report: Callable[[int], None],
    ) -> None:
        """Call `report` with the status as soon as the rank has failed by itself."""
        self.rank_end.close()
        threading.Thread(target=self._watch, args=(rank, stopping, report), daemon=True).start()

    def _watch(
        self,
        rank: subprocess.Popen[bytes],
        stopping: Callable[[], bool],
        report: Callable[[int], None],
    ) -> None:
        with contextlib.suppress(OSError), self._line:
            message = self._line.recv(2)
            # After a signal, the other ranks may still be saving their work.
            if not message or (stopping() and message[0] != ANNOUNCED):
                return
            self._kind, self.status = message
            if self._kind != CAUSED_BY_PEER:
                report(self.status)
            self._exiting.share()
            self._line.send(END_JOB)
        while True:
            before = _bytes_written(rank.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                rank.wait(_EXIT_SECONDS)
                return
            if _bytes_written(rank.pid) - before < _SAVING_BYTES:
                self.cut_short = True
                return rank.kill()


def _bytes_written(process: int) -> int:
    with contextlib.suppress(OSError):
        return int(re.findall(r"wchar: (\d+)", Path(f"/proc/{process}/io").read_text())[0])
    return 0
