"""Brings the standard input of `mpjpy run` to rank 0.

Open MPI 5.0's launcher may never pass on the end of the input, and MPICH's fails when the rank
reads slowly. So a rank 0 on this host is handed the file itself. For one elsewhere the input goes
through the launcher, followed by a mark.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import threading
import time

_END = bytes.fromhex("00 9d51c7e2f84b6a13 b0d47e258cf1693a 5e87a2dc41f9b376")
_CHUNK = 1 << 16


def _door(address: str) -> str:
    return f"{address}-input"


class Feeder:
    """The side of `mpjpy run`. `launcher_input` is for the launcher of rank 0."""

    def __init__(self, address: str, patience: float) -> None:
        self.launcher_input, self.pipe = os.pipe()
        self.door, self.patience = socket.socket(socket.AF_UNIX), patience
        try:
            self.door.bind(_door(address))
            self.door.listen()
        except OSError:
            self.patience = 0

    def start(self) -> None:
        os.close(self.launcher_input)
        threading.Thread(target=self._feed, daemon=True).start()

    def _feed(self) -> None:
        with contextlib.suppress(OSError), open(self.pipe, "wb") as pipe:
            with self.door:
                if self.patience and select.select([self.door], [], [], self.patience)[0]:
                    with self.door.accept()[0] as keeper:
                        socket.send_fds(keeper, [b"0"], [0])
                    return
            while data := _read_input():
                pipe.write(data)
                pipe.flush()
            pipe.write(_END)


def _read_input() -> bytes:
    # A job in the background then gets an error from its terminal, and is not stopped.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    while True:
        try:
            return os.read(0, _CHUNK)
        except OSError as error:
            if not (os.isatty(0) or isinstance(error, BlockingIOError)):
                return b""
            time.sleep(0.2)


def take_input(rank: int, address: str) -> int:
    """The keeper's side. Return the standard input for its rank."""
    if rank:
        return subprocess.DEVNULL
    with contextlib.suppress(OSError, IndexError), socket.socket(socket.AF_UNIX) as line:
        line.connect(_door(address))
        file = socket.recv_fds(line, 1, 1)[1][0]
        os.set_inheritable(file, False)
        return file
    reader, writer = os.pipe()
    threading.Thread(target=_copy_to_mark, args=[writer], daemon=True).start()
    return reader


def _copy_to_mark(target: int) -> None:
    with contextlib.suppress(OSError), open(target, "wb") as pipe:
        held = b""
        while held != _END and (data := os.read(0, _CHUNK)):
            data = held + data
            start = data.rfind(_END[:1])
            held = data[start:] if start >= 0 and _END.startswith(data[start:]) else b""
            pipe.write(data[: len(data) - len(held)])
            pipe.flush()
        pipe.write(held.removesuffix(_END))
