"""Joins this job to the others, and leaves them at the end of the process."""

import atexit
import contextlib
import functools
import importlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import zmq

from mpjpy import settings
from mpjpy.comm import Comm, connect, engine_and_members
from mpjpy.diagnostics import tracing
from mpjpy.engine import (
    OWN_THREADS,
    Context,
    Engine,
    add_transport,
    leave,
    report_at_exit,
    stop_engine,
    wait_until,
)
from mpjpy.errors import LaunchError
from mpjpy_bridge.address_exchange import AddressServer, RankAddress, fetch_addresses
from mpjpy_bridge.bridge_members import BridgeMembers
from mpjpy_bridge.io_thread import IoThread
from mpjpy_bridge.keys import CurveKeyPair, Sockets
from mpjpy_bridge.options import Options
from mpjpy_threads import new_engine, single_rank

_T = TypeVar("_T")


def world() -> Comm:
    """Collective. Return a Comm over the ranks of all jobs, numbered in job order."""
    return _process_world().dup()


@contextlib.contextmanager
def loopback(port: int, job: int, key_file: str) -> Iterator[Comm]:
    """Join this process, as job 0 or 1, to one other on this host, whatever the settings say."""
    options = Options("127.0.0.1", port, job, 2, CurveKeyPair.read(key_file))
    joining = _join(single_rank(new_engine()), lambda: options)
    try:
        yield joining.world
    finally:
        _shut_down(joining.engine, joining.io_thread)
        stop_engine(joining.engine)


def _own_job() -> Comm:
    if settings.under_launcher():
        job: Comm = importlib.import_module("mpjpy_mpi").world()
        return job
    return single_rank(new_engine())


def _on_all_ranks(job: Comm, step: Callable[[], _T]) -> list[_T]:
    """Return every rank's result of `step`. If it fails on one rank, raise on all."""
    problem, results = None, []
    try:
        results.append(step())
    except (LaunchError, OSError) as error:
        problem = str(error)
    outcomes = job.allgather((problem, results))
    for problem, _ in outcomes:
        if problem:
            raise LaunchError(problem)
    return [result for _, (result,) in outcomes]


class _Joining:
    """One rank's part in joining the jobs: `listen`, `exchange_addresses`, then `connect`."""

    def __init__(self, job: Comm, read_options: Callable[[], Options]) -> None:
        self.read_options = read_options
        self.job, (self.engine, self.own_job) = job, engine_and_members(job)
        self.context = Context(self.engine)
        self.address_server: AddressServer | None = None

    def listen(self) -> RankAddress:
        self.options = options = self.read_options()
        self.sockets = Sockets(options.key)
        self.server, address = self.sockets.server(), ""
        if options.job < options.jobs - 1:  # nobody connects to the last job
            host = options.own_host()
            self.server.bind(f"tcp://{host}:*")
            address = self.server.getsockopt_string(zmq.LAST_ENDPOINT)
        return address, self.engine.local.identity, self.context.number

    def exchange_addresses(self, addresses: list[RankAddress]) -> list[list[RankAddress]]:
        if self.job.rank:
            return []
        if self.options.job:
            return fetch_addresses(self.sockets, self.options, addresses)
        self.address_server = AddressServer(self.sockets, self.options)
        return self.address_server.gather(addresses)

    def connect(self, table: list[list[RankAddress]]) -> None:
        addresses = list(itertools.chain(*table))
        first = sum(map(len, table[: self.options.job]))
        own, self.engine.rank = range(first, first + self.job.size), first + self.job.rank
        listeners = {rank: address[0] for rank, address in enumerate(addresses) if rank not in own}
        self.io_thread = io_thread = IoThread(
            self.sockets,
            self.server,
            self.address_server,
            self.engine.rank,
            listeners,
            self.engine.local.wake,
        )
        endpoints = {
            rank: io_thread.transport.endpoint(rank, tuple(addresses[rank][1]))
            for rank in listeners
        }
        members = BridgeMembers(
            lambda rank: self.own_job.endpoint(rank - first) if rank in own else endpoints[rank],
            range(len(addresses)),
            [job for job, ranks in enumerate(table) for _ in ranks],
        )
        numbers = [address[2] for address in addresses]
        self.world = connect(self.context, members, self.engine.rank, numbers)
        add_transport(self.engine, io_thread.transport, False)
        tracing.enter_job(self.engine, len(addresses), members.endpoint)
        OWN_THREADS.add(io_thread)
        io_thread.start()
        wait_until(
            self.engine,
            lambda: not io_thread.unconnected or not io_thread.unconnected <= io_thread.alive,
        )
        if missing := io_thread.unconnected - io_thread.alive:
            raise LaunchError(
                f"rank {self.engine.rank} could not connect to rank {min(missing)} (it waits up to "
                f"{settings.BRIDGE_TIMEOUT:g} s); every job must still run, and each rank must "
                "be able to reach the port of every rank of the jobs before its own"
            )

    def abort(self) -> None:
        if hasattr(self, "io_thread"):
            self.io_thread.stop()
        elif hasattr(self, "sockets"):
            self.sockets.context.destroy()


def _join(job: Comm, read_options: Callable[[], Options]) -> _Joining:
    with job:
        joining = _Joining(job, read_options)
        try:
            addresses = _on_all_ranks(job, joining.listen)
            table = _on_all_ranks(job, lambda: joining.exchange_addresses(addresses))[0]
            _on_all_ranks(job, lambda: joining.connect(table))
        except BaseException:
            joining.abort()
            raise
    return joining


@functools.cache
def _process_world() -> Comm:
    joining = _join(_own_job(), Options.read)
    atexit.register(_shut_down, joining.engine, joining.io_thread)
    return joining.world


def _shut_down(engine: Engine, io_thread: IoThread) -> None:
    """Wait until the other jobs have ended too, so that every message under way arrives."""
    if engine.inherited:
        return
    failed = settings.ABORT and hasattr(sys, "last_value")
    if engine.silent:  # the program has finalized MPI, which has closed the engine
        io_thread.announce_finish()
        while io_thread.running:
            time.sleep(0.01)
    elif failed:
        tracing.after_failure()
    else:
        leave(engine)
        tracing.at_exit()
        wait_until(engine, lambda: engine.idle)
        io_thread.announce_finish()
        wait_until(engine, lambda: not (io_thread.running or io_thread.transport.incoming))
        report_at_exit(engine)
    if not settings.under_launcher():  # otherwise MPI's transport still needs it
        stop_engine(engine)
    io_thread.stop()
