"""The parent of each rank under `mpjpy run`, which makes the launchers behave alike.

It restores arguments that a launcher would misread, passes output on in whole lines, delivers
signals, and ends the job when its rank fails. It starts no MPI, and imports nothing slow.
"""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from urllib.parse import quote, unquote_to_bytes

from mpjpy_launch.run import machine
from mpjpy_launch.run.output import relay_output
from mpjpy_launch.run.standard_input import take_input

SOCKET_VARIABLE = "_MPJPY_RUN_SOCKET"
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID")
_LAST_WORDS_SECONDS = 0.5  # for ranks that fail together to print why


def monitor_words(python: str, program: Sequence[str], first_rank: int, label: bool) -> list[str]:
    """Return the command for a launcher to start, so that each rank runs `python *program`."""
    mode = "labelled" if label else "plain"
    escaped = map(_escape, [python, *program])
    return [python, "-P", "-m", "mpjpy_launch.run.monitor", mode, str(first_rank), *escaped]


def _escape(word: str) -> str:
    # Launchers act on ":" and on options such as --mca even after the program's name.
    if re.fullmatch(r"[\w/.][\w/.,=+-]*", word, re.ASCII):
        return word
    return "+" + quote(os.fsencode(word), safe="/,=+")


def _unescape(word: str) -> bytes:
    return unquote_to_bytes(word.removeprefix("+"))


def _connect(address: str) -> socket.socket | None:
    """Reach `mpjpy run`, if it is on this host."""
    line = socket.socket(socket.AF_UNIX)
    try:
        line.connect(address)
    except OSError:
        line.close()
        return None
    return line


def _deliver_signals(line: socket.socket, rank: subprocess.Popen[bytes], seen: set[int]) -> None:
    with contextlib.suppress(OSError):
        while number := line.recv(1):
            seen.add(number[0])
            rank.send_signal(number[0])


def _abort(status: int) -> None:
    """MPICH's launcher lets the others wait forever for a rank that fails before MPI_Init."""
    with contextlib.suppress(KeyError, OSError, ValueError):
        pmi = int(os.environ["PMI_FD"])
        os.write(pmi, b"cmd=abort exitcode=%d\n" % status)  # fails after MPI_Finalize
        select.select([pmi], [], [], 5)


def main(mode: str, first_rank: str, *words: str) -> int:
    """Run the rank, and return its status as a shell would give it."""
    number = int(first_rank)
    number += next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)
    address, seen = os.environ.pop(SOCKET_VARIABLE, os.devnull), set[int]()
    for caught in (*ENDING_SIGNALS, *USER_SIGNALS):
        # Launchers signal the process group, so the rank gets these too.
        if caught != signal.SIGHUP or signal.getsignal(caught) != signal.SIG_IGN:
            signal.signal(caught, lambda received, _: seen.add(received))
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    # Decided here, since the hosts of a job may differ from the one that starts it.
    if "PMI_RANK" in os.environ and machine.forbids_cma():
        os.environ.setdefault(machine.CMA_VARIABLE, "0")
    rank = subprocess.Popen(
        [_unescape(word) for word in words],
        stdin=take_input(number, address),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        close_fds=False,  # MPICH's launcher hands the rank a socket
    )
    if line := _connect(address):
        threading.Thread(target=_deliver_signals, args=(line, rank, seen), daemon=True).start()
    try:
        relay_output(rank, b"[%d] " % number if mode == "labelled" else b"")
    except OSError:  # nobody reads the output any more
        rank.send_signal(signal.SIGKILL)
        seen.add(signal.SIGHUP)
    code = rank.wait()
    status = code if code >= 0 else 128 - code
    if status:
        if seen.isdisjoint(ENDING_SIGNALS):
            with contextlib.suppress(OSError):
                if line:
                    line.send(bytes([status]))
                if code < 0:
                    cause = f"signal {-code} ({signal.strsignal(-code)})"
                    where = f"rank {number} on {socket.gethostname()}"
                    os.write(2, f"mpjpy run: {where} was ended by {cause}\n".encode())
        time.sleep(_LAST_WORDS_SECONDS)
        _abort(status)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
