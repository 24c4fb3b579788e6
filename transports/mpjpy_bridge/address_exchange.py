"""The first rank of each job tells job 0 where its ranks listen, and learns that of all."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import msgpack
import zmq

from mpjpy import settings
from mpjpy.errors import LaunchError
from mpjpy_bridge.keys import Sockets
from mpjpy_bridge.liveness import Liveness
from mpjpy_bridge.options import Options

PROTOCOL = 2
"""Jobs must agree on it. It covers the packets of the engine and everything in this package."""

Card = tuple[str, tuple[int, int], int]
"""A rank's address, its identity, and its number for the world's context."""


def _wait(sockets: Sockets, socket: zmq.Socket[bytes], deadline: float) -> bool:
    while (left := deadline - time.monotonic()) > 0:
        ready = zmq.select([sockets.gate, socket], [], [], left)[0]
        if sockets.gate in ready:
            sockets.judge()
        if socket in ready:
            return True
    return False


def attend(sockets: Sockets, options: Options, cards: list[Card]) -> list[list[Card]]:
    """Return the cards of every job, on the first rank of a job other than 0."""
    with sockets.client(zmq.DEALER) as socket:
        socket.connect(options.address)
        with contextlib.suppress(zmq.Again):  # refused already; a plain send would never return
            socket.send(msgpack.packb([PROTOCOL, options.job, options.jobs, cards]), zmq.NOBLOCK)
        if not _wait(sockets, socket, time.monotonic() + settings.BRIDGE_TIMEOUT):
            raise LaunchError(
                f"job 0 gave no answer at {options.address} within {settings.BRIDGE_TIMEOUT:g} s: "
                "it is not running, cannot be reached, or has another key"
            )
        # Job 0 acknowledges at once, and then answers within its own time limit.
        first = socket.recv(copy=False)
        answer: Any = msgpack.unpackb(first.bytes, use_list=False)
        if answer is None:
            liveness = Liveness()
            if liveness.watch(0, first.get(zmq.SRCFD)):
                while not socket.poll(int(1000 * liveness.interval) + 1) and not liveness.look():
                    pass
            if not socket.poll(0):
                raise LaunchError(
                    f"job 0 at {options.address} was lost before all jobs had joined: its process "
                    f"has ended, or its link was silent for {settings.BRIDGE_SILENCE:g} s"
                )
            answer = msgpack.unpackb(socket.recv(), use_list=False)
    if isinstance(answer, str):
        raise LaunchError(answer)
    return list(answer)


class Desk:
    """Job 0's side. It stays open, to turn away a job that comes late with a number in use."""

    def __init__(self, sockets: Sockets, options: Options) -> None:
        self.sockets, self.options, self.socket = sockets, options, sockets.server()
        self.cards: dict[int, list[Card]] = {}
        self.guests: list[bytes] = []
        try:
            self.socket.bind(options.address)
        except zmq.ZMQError as error:
            raise LaunchError(
                f"job 0 cannot listen at {options.address} ({error.strerror}): its first rank must "
                "run on that host, and no other program or job 0 may use the port"
            ) from None

    def gather(self, cards: list[Card]) -> list[list[Card]]:
        """Return the cards of every job, once all have come."""
        self.cards[0], deadline = cards, time.monotonic() + settings.BRIDGE_TIMEOUT
        problem = None
        while len(self.cards) < self.options.jobs and not problem:
            if _wait(self.sockets, self.socket, deadline):
                problem = self.receive()
            else:
                missing = [str(job) for job in range(self.options.jobs) if job not in self.cards]
                problem = (
                    f"job {', '.join(missing)} of {self.options.jobs} did not join at "
                    f"{self.options.address} within {settings.BRIDGE_TIMEOUT:g} s; check that it "
                    "runs, with the same address and key, or raise MPJPY_BRIDGE_TIMEOUT"
                )
        table = [self.cards[job] for job in sorted(self.cards)]
        for guest in self.guests:
            self._answer(guest, problem or table)
        if problem:
            self.socket.close(linger=1000)
            raise LaunchError(problem)
        return table

    def receive(self) -> str | None:
        """Take one job's greeting, and return what is wrong with it."""
        guest, *_, greeting = self.socket.recv_multipart()
        problem = self._enter(greeting)
        if not problem:
            self.guests.append(guest)
        self._answer(guest, problem)
        return problem

    def _enter(self, greeting: bytes) -> str | None:
        try:
            protocol, *rest = msgpack.unpackb(greeting, use_list=False)
            if protocol != PROTOCOL:
                return (
                    f"a job speaks version {protocol} of the bridge, and job 0 version {PROTOCOL}; "
                    "install the same release of mpjpy for all"
                )
            job, jobs, cards = rest
        except (ValueError, TypeError):
            return "a client with the key sent job 0 something that is not a job's greeting"
        if jobs != self.options.jobs:
            return f"job {job} counts {jobs} jobs, but job 0 counts {self.options.jobs}"
        if job in self.cards:
            return f"two jobs have the number {job}; give each its own MPJPY_BRIDGE_JOB"
        self.cards[job] = cards
        return None

    def _answer(self, guest: bytes, answer: Any) -> None:
        with contextlib.suppress(zmq.ZMQError):  # it has gone; the links will not come up
            self.socket.send_multipart([guest, msgpack.packb(answer)])
