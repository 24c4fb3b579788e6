"""Runs the launchers of one `mpjpy run`: passes on signals and input, and gives the status."""

import contextlib
import os
import selectors
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import mpjpy_system
from mpjpy import LaunchError
from mpjpy_launch.run.monitor import ENDING_SIGNALS, SOCKET_VARIABLE, USER_SIGNALS
from mpjpy_launch.run.rank.diagnostics import DEBUG_VARIABLE
from mpjpy_launch.run.stack_table import StackTable

_FAILURE_SECONDS = 1  # for the other bridged jobs to print their errors and end by themselves
_KILL_SECONDS = 5
_POLL_SECONDS = 0.05


@dataclass
class Job:
    """The command that starts one MPI job, and what the supervisor must know about it."""

    command: list[str]
    ranks: int
    variables: dict[str, str] = field(default_factory=dict)
    """The variables to add to the environment."""
    hidden: list[str] = field(default_factory=list)
    """The variables to remove from the environment, before those are added."""
    relays: frozenset[int] = frozenset()
    """The user signals that the launcher passes on. Any other signal would end the launcher."""
    reads_input: bool = False
    """The launcher brings the standard input to rank 0."""
    streams: list[int] = field(default_factory=list)
    """The standard streams of this process that rank 0 gets as its own, if it is on this host."""

    def environment(self) -> dict[str, str]:
        """Return the launcher's environment."""
        kept = {name: value for name, value in os.environ.items() if name not in self.hidden}
        return kept | self.variables

    def __str__(self) -> str:
        hiding = ["env", *(f"-u {name}" for name in self.hidden)] if self.hidden else []
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*hiding, *settings, shlex.join(self.command)])


def supervise(jobs: Sequence[Job]) -> int:
    """Run the jobs together, end all if one fails, and return the first failure's status."""
    with contextlib.ExitStack() as stack:
        supervisor = _Supervisor(jobs, stack)
        stack.callback(supervisor.kill)
        for number in range(len(jobs)):
            supervisor.start(number)
        return supervisor.watch()


class _Supervisor:
    """An event loop over signals, the launchers and the connections of this host's monitors."""

    def __init__(self, jobs: Sequence[Job], stack: contextlib.ExitStack) -> None:
        self.jobs, self.stack = jobs, stack
        self.processes: list[subprocess.Popen[bytes]] = []
        self.monitors: list[list[socket.socket]] = [[] for _ in jobs]
        self.status, self.interrupted, self.signals = 0, False, list[int]()
        self.deadline: float | None = None
        self.next_signal = signal.SIGTERM
        for number in (*ENDING_SIGNALS, *USER_SIGNALS, signal.SIGTSTP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda received, _: self.signals.append(received))
        self.events = stack.enter_context(selectors.DefaultSelector())
        self.folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mpjpy-"))
        self.stacks = StackTable(self.folder, sum(job.ranks for job in jobs))
        stack.callback(self.stacks.close)

    def start(self, number: int) -> None:
        job, address = self.jobs[number], os.path.join(self.folder, str(number))

        terminal = [0, 1] if DEBUG_VARIABLE in os.environ and sys.stdin and sys.stdout else []

        def accept(listener: socket.socket) -> None:
            self.monitors[number].append(monitor := self.stack.enter_context(listener.accept()[0]))
            self.events.register(monitor, selectors.EVENT_READ, self._reported)
            with contextlib.suppress(ConnectionError):
                socket.send_fds(monitor, [bytes(job.streams).ljust(3)], job.streams + terminal)

        listener = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        # Where the path is too long for a socket, the ranks are treated as if on other hosts.
        with contextlib.suppress(OSError):
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            self.events.register(listener, selectors.EVENT_READ, accept)
        try:
            # In a session of its own, so that a terminal's signals reach the ranks only once.
            process = subprocess.Popen(
                job.command,
                stdin=None if job.reads_input else subprocess.DEVNULL,
                env={**job.environment(), SOCKET_VARIABLE: address},
                start_new_session=True,
                preexec_fn=mpjpy_system.end_with_parent,  # even after SIGKILL here
            )
        except OSError as error:
            raise LaunchError(f"cannot start {job.command[0]}: {error.strerror}") from None
        self.processes.append(process)

    def watch(self) -> int:
        while True:
            codes = [process.poll() for process in self.processes]
            for event, _ in self.events.select(_POLL_SECONDS if None in codes else 0):
                event.data(event.fileobj)
            while self.signals:
                self._signalled(self.signals.pop(0))
            self.stacks.show_if_due()
            for number, code in enumerate(codes):
                if code:
                    self._failed(number, code if code > 0 else 128 - code)
            if None not in codes:
                return self.status
            if self.deadline and time.monotonic() >= self.deadline:
                self._end(self.next_signal)

    def _failed(self, job: int, status: int) -> None:
        self.status = self.status or status
        if self.deadline is None and any(process.poll() is None for process in self.processes):
            self.deadline = time.monotonic() + _FAILURE_SECONDS
            if not self.interrupted:
                print(f"mpjpy run: job {job} failed, which ends all jobs", file=sys.stderr)

    def _reported(self, monitor: socket.socket) -> None:
        # MPICH's launcher would combine the ranks' statuses, bit by bit.
        with contextlib.suppress(ConnectionError):
            if report := monitor.recv(1):
                self.status = self.status or report[0]
        self.events.unregister(monitor)

    def _signalled(self, number: int) -> None:
        if number == signal.SIGTSTP:
            self._tell_ranks_and_reader(signal.SIGSTOP)
            signal.raise_signal(signal.SIGSTOP)
            self._tell_ranks_and_reader(signal.SIGCONT)
        elif number == signal.SIGINT and self.interrupted:
            self.status = self.status or 128 + number
            self._tell_monitors(signal.SIGKILL)
            self._end(self.next_signal)
        else:
            if number in (signal.SIGINT, signal.SIGTERM) and not self.interrupted:
                ranks_here = sum(map(len, self.monitors))
                self.stacks.expect(signal.Signals(number), ranks_here)
            self.interrupted |= number in ENDING_SIGNALS
            for job in range(len(self.jobs)):
                self._pass_on(job, number)

    def _tell_ranks_and_reader(self, number: int) -> None:
        self._tell_monitors(number)
        if self.jobs[0].reads_input:  # or it would take what the user types for the shell
            self.processes[0].send_signal(number)

    def _pass_on(self, job: int, number: int) -> None:
        if len(self.monitors[job]) == self.jobs[job].ranks:
            self._tell_monitors(number, job)
        elif number in ENDING_SIGNALS:
            # After these signals a launcher exits with a status of its own, even 0.
            self.status = self.status or 128 + number
            self.processes[job].send_signal(number if number == signal.SIGINT else signal.SIGTERM)
        elif number in self.jobs[job].relays:
            self.processes[job].send_signal(number)
        else:
            name = signal.Signals(number).name
            print(f"mpjpy run: this launcher cannot pass {name} to other hosts", file=sys.stderr)

    def _tell_monitors(self, number: int, job: int | None = None) -> None:
        for monitors in self.monitors if job is None else [self.monitors[job]]:
            for monitor in monitors:
                with contextlib.suppress(OSError):  # its rank has ended
                    monitor.send(bytes([number]))

    def _end(self, ending: signal.Signals) -> None:
        self._tell_monitors(ending)
        for process in self.processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    if ending == signal.SIGKILL:
                        os.killpg(process.pid, ending)
                    else:
                        process.terminate()
        self.deadline, self.next_signal = time.monotonic() + _KILL_SECONDS, signal.SIGKILL

    def kill(self) -> None:
        """Leave nothing running, also after an error of our own."""
        for ending in signal.SIGTERM, signal.SIGKILL:
            self._end(ending)
            for process in self.processes:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_KILL_SECONDS)
