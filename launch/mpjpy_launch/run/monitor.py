"""The parent of each rank under `mpjpy run`, which makes the launchers behave alike.

It restores arguments that a launcher would misread, gives the rank its share of the cores, passes
output on in whole lines, delivers signals, and ends the job when its rank fails. It starts no MPI,
and imports nothing slow.
"""

import contextlib
import fcntl
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from threading import Thread
from urllib.parse import quote, unquote_to_bytes

import mpjpy_system
from mpjpy_launch.run import machine, output, stack_dumps
from mpjpy_launch.run.host_file import HostFile
from mpjpy_launch.run.rank import MAIN_FILE, reports
from mpjpy_launch.run.rank.diagnostics import DEBUG_VARIABLE, STACKS_VARIABLE
from mpjpy_launch.run.shares import Shares, local_rank_and_size

SOCKET_VARIABLE = "_MPJPY_RUN_SOCKET"
HIDDEN_PREFIX = "_MPJPY_RUN_HIDES_"
"""The prefix for a variable that the launcher must not see. The monitor restores its name."""
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID")
_ANSWER_SECONDS = 5
_WARNING_SECONDS = 20
_EXIT_SECONDS, _EXIT_BYTES = 5, 1 << 20  # a thread that only logs writes less in that time
_WITHOUT_MPI, _SAID_STUCK, _WARNED = b"e", b"s", b"w"  # the marks in the host's file
_GRACE_SECONDS = {
    reports.FAILED: 0.5,  # for ranks that fail together to print why
    reports.FAILED_AND_SAID_SO: 0.15,  # less than the next rank waits in mpjpy_mpi.aborts
    reports.FAILED_AFTER_PEER: 2.0,  # for the peer to end the job with its own status
}


def monitor_command(
    python: str, program: Sequence[str], first_rank: int, label: bool, stdin: str, shares: Shares
) -> list[str]:
    """Return the command for a launcher to start, so that each rank runs `python *program`.

    Rank 0's `stdin` comes from the "launcher", or from the "supervisor", or there is "none".
    """
    words = ["labelled" if label else "plain", stdin, str(first_rank), str(shares)]
    return [python, "-P", "-m", __name__, *words, *map(_escape, [python, *program])]


def _escape(word: str) -> str:
    # Launchers act on ":" and on options such as --mca even after the program's name.
    if re.fullmatch(r"[\w/.][\w/.,=+-]*", word, re.ASCII):
        return word
    return "+" + quote(os.fsencode(word), safe="/,=+")


def _ask_launcher(request: str) -> None:
    """Send a request of the PMI-1 protocol to MPICH's launcher, for a rank that has ended.

    If the rank has ended its use of PMI, the launcher has closed the socket and nothing happens.
    """
    with contextlib.suppress(KeyError, OSError):
        launcher = int(os.environ["PMI_FD"])
        os.write(launcher, f"cmd={request}\n".encode())
        # If this process ended first, the launcher would print a report and use its own status.
        select.select([launcher], [], [], _ANSWER_SECONDS)


class _Monitor:
    """The parent of the rank `number`. Its `supervisor` is unconnected on other hosts."""

    def __init__(self, number: int) -> None:
        self.number, self.signals_seen = number, set[int]()
        for caught in (*ENDING_SIGNALS, *USER_SIGNALS):
            # Launchers signal the process group, so the rank gets these too.
            if caught != signal.SIGHUP or signal.getsignal(caught) != signal.SIG_IGN:
                signal.signal(caught, lambda received, _: self.signals_seen.add(received))
        self.status, self.failure, self.mpi_state = 0, reports.FAILED, reports.NO_MPI
        self.job_size = int(os.getenv("PMI_SIZE") or os.getenv("OMPI_COMM_WORLD_SIZE") or 1)
        self.address = os.environ.pop(SOCKET_VARIABLE, "")
        self.supervisor = socket.socket(socket.AF_UNIX)
        self.local_rank, self.local_size = local_rank_and_size()
        self.folder, self.is_connected = os.path.dirname(self.address), False
        self.host = HostFile(self.folder)

    def _take_streams(self) -> bytes:
        """Connect to the supervisor, and return the streams of it that are now this process's."""
        try:
            self.supervisor.connect(self.address)
            numbers, files, *_ = socket.recv_fds(self.supervisor, 3, 5)
        except OSError:
            return b""
        if os.getenv(DEBUG_VARIABLE) and len(files) >= 2:
            *files, keyboard, screen = files
            os.environ[DEBUG_VARIABLE] = f"{keyboard} {screen} {self.folder}"
            os.set_inheritable(keyboard, True)
            os.set_inheritable(screen, True)
        for number, file in zip(numbers, files, strict=False):
            if self.number == 0:
                os.dup(number)  # keeps the launcher's pipe open
                os.dup2(file, number)
            os.close(file)
        self.is_connected = True
        return numbers

    def start(self, stdin: str, python: bytes, *program: bytes) -> None:
        os.environ.setdefault("PYTHONUNBUFFERED", "1")
        # Decided here, since the hosts of a job may differ from the one that starts it.
        if "PMI_RANK" in os.environ and mpjpy_system.forbids_cma():
            os.environ.setdefault(machine.CMA_VARIABLE, "0")
        self.lacks_input = 0 not in self._take_streams() and stdin == "supervisor"
        if self.lacks_input:  # reading must fail, since an empty input would pass for the real one
            os.dup2(os.open(os.devnull, os.O_WRONLY), 0)
        self.to_rank, rank_end = socket.socketpair()
        self.stacks, stacks_end = os.pipe()
        os.set_inheritable(stacks_end, True)
        os.environ[STACKS_VARIABLE] = str(stacks_end)
        with rank_end:
            rank_end.set_inheritable(True)
            self.rank = subprocess.Popen(
                [python, MAIN_FILE, str(rank_end.fileno()), *program],
                stdin=subprocess.DEVNULL if stdin == "none" else None,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                close_fds=False,  # the rank inherits the sockets to this process and the launcher
            )
        os.close(stacks_end)
        Thread(target=self._deliver_signals, daemon=True).start()

    def _deliver_signals(self) -> None:
        with contextlib.suppress(OSError):
            while number := self.supervisor.recv(1):
                self.signals_seen.add(number[0])
                self.rank.send_signal(number[0])

    def _relay(self, source: int, target: int, label: bytes) -> None:
        try:
            output.relay(self.rank, source, target, label)
        except OSError:  # nobody reads the output any more
            self.signals_seen.add(signal.SIGHUP)
            self.rank.kill()

    def _pass_on_stacks(self) -> None:
        folder = stack_dumps.folder_for(self.folder, self.is_connected)
        for dump in stack_dumps.read(self.stacks):
            stack_dumps.hand_over(dump, self.number, folder)

    def _is_stopping(self) -> bool:
        return any(number in self.signals_seen for number in ENDING_SIGNALS)

    def _report(self) -> None:
        if not self._is_stopping():
            with contextlib.suppress(OSError):
                self.supervisor.send(bytes([self.status]))

    def _say(self, sentence: str) -> None:
        if not self._is_stopping():
            with contextlib.suppress(OSError):
                where = f"rank {self.number} on {socket.gethostname()}"
                os.write(2, f"mpjpy run: {where} {sentence}\n".encode())

    def _read_reports(self) -> None:
        waited = 0
        with contextlib.suppress(OSError):
            while True:
                timeout = 1 if self.mpi_state <= reports.STARTING_MPI else None
                if not select.select([self.to_rank], [], [], timeout)[0]:
                    waited = self._check_start(waited + 1)
                elif not (report := self.to_rank.recv(1)):
                    return
                elif report[0] == reports.INTERRUPTED:
                    is_in_table = self._is_stopping() and self.number > 0
                    self.to_rank.send(reports.END_JOB if is_in_table else reports.EXIT_AS_USUAL)
                elif report[0] in _GRACE_SECONDS:
                    return self._watch_exit(report[0], self.to_rank.recv(1)[0])
                else:
                    self.mpi_state, waited = report[0], 0

    def _check_start(self, waited: int) -> int:
        """Act on a rank that may wait in MPI_Init for one that has ended, which no launcher does.

        Return for how many seconds it has given cause for that.
        """
        is_starting = self.mpi_state == reports.STARTING_MPI
        if self.host.has(_WITHOUT_MPI):
            if is_starting and waited > 1:
                if not self.host.add(_SAID_STUCK):
                    self._say("would wait for ever: another rank ended without starting MPI")
                self.status = 1
                self.rank.kill()
            # A start of MPI by petsc4py or MPI.Init is not seen.
            elif waited == _WARNING_SECONDS and not self.host.add(_WARNED):
                self._say("will hang if it starts MPI: another rank ended without starting it")
        elif not is_starting:
            return 0
        elif waited == _WARNING_SECONDS and self.job_size > self.local_size and not self.local_rank:
            self._say("still waits in MPI_Init; if a host's ranks have ended, the job will hang")
        return waited

    def _watch_exit(self, failure: int, status: int) -> None:
        """Let a failed rank run its exit hooks and close its files, unless that blocks."""
        # After a signal, the other ranks may still be saving their work.
        if self._is_stopping() and failure != reports.FAILED_AND_SAID_SO:
            self.to_rank.send(reports.EXIT_AS_USUAL)
            return
        self.failure, self.status = failure, status
        if failure != reports.FAILED_AFTER_PEER:
            self._report()
        self.host.lock(fcntl.LOCK_SH)
        self.to_rank.send(reports.END_JOB)
        written = mpjpy_system.bytes_written(self.rank.pid)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.rank.wait(_EXIT_SECONDS)
                return
            before, written = written, mpjpy_system.bytes_written(self.rank.pid)
            if written - before < _EXIT_BYTES:
                self._say("failed, and was killed since a thread or an exit hook kept it running")
                self.rank.kill()

    def wait(self, label: bytes) -> int:
        """Return the rank's status as a shell would give it, or end the job with it."""
        assert self.rank.stdout and self.rank.stderr
        threads = [
            Thread(target=self._relay, args=(self.rank.stdout.fileno(), 1, label)),
            Thread(target=self._relay, args=(self.rank.stderr.fileno(), 2, label)),
            Thread(target=self._read_reports),
            Thread(target=self._pass_on_stacks),
        ]
        for thread in threads:
            thread.start()
        code = self.rank.wait()
        with contextlib.suppress(OSError):  # a forked child may still have the other end
            self.to_rank.shutdown(socket.SHUT_RD)
        for thread in threads:
            thread.join()
        if code and not self.status:
            if code < 0:
                self._say(f"was ended by signal {-code} ({signal.strsignal(-code)})")
            self.status = code if code > 0 else 128 - code
            self._report()
        elif not self.status and self.mpi_state == reports.STARTED_MPI and self.job_size > 1:
            # MPICH's launcher would kill the other ranks, and could report 0.
            self._say("ended without finalizing MPI, which ends the job")
            self.status, self.failure = 1, reports.FAILED_AFTER_PEER
        if self.status:
            self._end_job()
        elif self.mpi_state == reports.FINALIZING_MPI:
            _ask_launcher("finalize")  # MPICH leaves this to an exit hook, which os._exit skips
        elif self.mpi_state == reports.NO_MPI:
            self._note_end_without_mpi()
        return self.status

    def _note_end_without_mpi(self) -> None:
        if self.host.add(_WITHOUT_MPI) == self.local_size - 1:
            self.host.remove()

    def _end_job(self) -> None:
        if self.lacks_input:
            self._say("had no standard input, which reaches it only on the host of this command")
        self.host.lock(fcntl.LOCK_UN)
        time.sleep(_GRACE_SECONDS[self.failure])
        self.host.lock(fcntl.LOCK_EX)  # waits for the other failed ranks of this host
        self.host.lock(fcntl.LOCK_UN)
        self.host.remove()
        self._report()
        # Open MPI needs only the status, but MPICH would not notice a failure before MPI_Init.
        _ask_launcher(f"abort exitcode={self.status}")


def main(mode: str, stdin: str, first_rank: str, shares: str, *words: str) -> int:
    """Run the rank, and return its status."""
    number = next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), 0)
    for name in [name for name in os.environ if name.startswith(HIDDEN_PREFIX)]:
        os.environ[name.removeprefix(HIDDEN_PREFIX)] = os.environ.pop(name)
    Shares.parse(shares).take(number)
    monitor = _Monitor(int(first_rank) + number)
    program = [unquote_to_bytes(word.removeprefix("+")) for word in words]
    monitor.start("none" if monitor.number else stdin, *program)
    return monitor.wait(b"[%d] " % monitor.number if mode == "labelled" else b"")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
