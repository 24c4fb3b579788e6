"""The transports of this process, from their start to the end of the job.

Making a transport is collective, and so is checking that all its messages have arrived. So it
stays until the process ends, and serves every communicator whose ranks it covers.
"""

import atexit
import ctypes
import itertools
import time
import traceback
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from mpi4py import MPI

from mpjpy.arena import set_limits
from mpjpy.comm import connect
from mpjpy.diagnostics import tracing, with_diagnostics
from mpjpy.engine import (
    Context,
    Endpoint,
    Engine,
    LocalTransport,
    add_transport,
    create_engine,
    leave,
    report_at_exit,
    stop_engine,
    wait_until,
)
from mpjpy.schedule import close_routes
from mpjpy_mpi._transport import MpiTransport
from mpjpy_mpi.forks import is_forked
from mpjpy_mpi.mpi4py_runner import watch_for_abort, will_abort
from mpjpy_mpi.shared_segments import open_segments

_SECONDS_BEFORE_ABORT = 1.0


class Network:
    """An MpiTransport, with the private duplicates of the MPI communicator that it talks on.

    It reaches all ranks of that communicator, including those on this rank's node.
    """

    def __init__(self, comm: MPI.Intracomm, engine: Engine) -> None:
        self.engine, self.rank = engine, comm.rank
        self.eager_comm = private_copy(comm)
        payload_comm, self.route_comm, self.parent = (
            MPI.Intracomm(self.eager_comm.Dup()) for _ in range(3)
        )
        self._dropping: list[MPI.Request] = []
        # MPICH before 5 crashes in Create_group unless the group comes from that communicator.
        self.group = self.parent.Get_group()
        segments, oversubscribed, node = open_segments(self.eager_comm)
        self.shares_memory = segments is not None
        tags = MPI.COMM_WORLD.Get_attr(MPI.TAG_UB)
        assert isinstance(tags, int)
        self.tags = tags
        bootstrap = Context(engine)
        bootstrap.purpose = "from_mpi"
        own = [*engine.local.identity, bootstrap.number, node]
        table = np.empty((comm.size, len(own)), np.int64)
        self.eager_comm.Allgather(np.array(own, np.int64), table)
        identities, numbers, self.nodes = table[:, :2], table[:, 2].tolist(), table[:, 3].tolist()
        self.transport = MpiTransport(
            self.eager_comm,
            payload_comm,
            self.route_comm,
            segments,
            identities,
            tags,
            oversubscribed,
        )
        add_transport(engine, self.transport, MPI.Query_thread() < MPI.THREAD_MULTIPLE)
        self.bootstrap = connect(bootstrap, self, comm.rank, numbers)

    def barrier_among(self, ranks: Sequence[int]) -> None:
        """Return once all of `ranks` are here. Unlike MPI's barrier, it can find a deadlock."""
        index, tag = ranks.index(self.eager_comm.rank), hash(tuple(ranks)) % 2**31
        for level in range((len(ranks) - 1).bit_length()):
            ahead, behind = (ranks[(index + (step << level)) % len(ranks)] for step in (1, -1))
            self.bootstrap.sendrecv(None, ahead, behind, sendtag=tag, recvtag=tag)

    def communicator(self, ranks: Sequence[int], number: int) -> MPI.Intracomm:
        """Return a new communicator of `ranks`, which are all known to call this with `number`."""
        group = self.group.Incl(list(ranks))
        try:
            return MPI.Intracomm(self.parent.Create_group(group, number % self.tags))
        finally:
            group.Free()

    def endpoint(self, rank: int) -> Endpoint:
        if rank == self.rank:
            return self.engine.local.endpoint(self.engine.local)
        return self.transport.endpoint(rank)

    def poll_delivery(self) -> Iterator[bool]:
        """Collective, after this rank's last send. Yield whether all eager messages have come."""
        missing = np.ones(1, np.int64)
        keep_for_ever(missing)
        while missing[0]:
            missing[0] = self.transport.eager_balance
            request = self.eager_comm.Iallreduce(MPI.IN_PLACE, missing)
            while not request.Test():
                yield False
        yield from itertools.repeat(True)

    def drop_packets(self) -> bool:
        """Receive what direct routes bring to a rank that has left. Tell whether that is done."""
        status = MPI.Status()
        for rank in self.transport.ranks_off_node:
            # On MPICH over UCX, an Irecv after a plain probe with a wildcard never completed.
            while message := self.route_comm.Improbe(rank, MPI.ANY_TAG, status):
                self._dropping.append(message.Irecv(bytearray(status.Get_count(MPI.BYTE))))
        self._dropping = [request for request in self._dropping if not request.Test()]
        return not self._dropping

    def ranks_of(self, comm: MPI.Intracomm) -> Sequence[int] | None:
        """Return the rank here of each rank of `comm`, or None if one is missing."""
        group = comm.Get_group()
        ranks = MPI.Group.Translate_ranks(group, list(range(comm.size)), self.group)
        group.Free()
        return None if MPI.UNDEFINED in ranks else ranks


_networks: list[Network] = []
after_all_have_left: list[Callable[[], None]] = []
"""Called at the end of the job, before the engine stops."""


def private_copy(comm: MPI.Intracomm) -> MPI.Intracomm:
    # Split, unlike Dup, does not run the callbacks of the user's attributes.
    copy = comm.Split(0, comm.rank)
    assert isinstance(copy, MPI.Intracomm)
    copy.Set_errhandler(MPI.ERRORS_RETURN)
    return copy


def process_engine() -> Engine:
    """Return the engine that all MPI communicators of this process share."""
    if _networks:
        return _networks[0].engine
    return with_diagnostics(create_engine(LocalTransport((MPI.COMM_WORLD.rank, time.time_ns()))))


def covering_network(comm: MPI.Intracomm) -> tuple[Network, Sequence[int]] | None:
    """Return a network that covers `comm`, and the rank there of each of its ranks; or None."""
    for network in _networks:
        if (ranks := network.ranks_of(comm)) is not None:
            return network, ranks
    return None


def new_network(comm: MPI.Intracomm, engine: Engine, at_exit: bool = True) -> Network:
    """Collective. Make a network over `comm`. Unless `at_exit`, the caller calls `shut_down`."""
    if not _networks:
        if at_exit:
            atexit.register(shut_down)
        watch_for_abort()
        # MPI deletes the attributes of COMM_SELF first when the user calls Finalize.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: shut_down()), True)
    _networks.append(network := Network(comm, engine))
    has_bridge = len(engine.transports) > 1 + len(_networks)
    if engine.recorder is not None and not has_bridge:
        ranks = network.ranks_of(MPI.COMM_WORLD)
        endpoint = None if ranks is None else lambda rank: network.endpoint(ranks[rank])
        tracing.enter_job(engine, MPI.COMM_WORLD.size, endpoint)
    return network


def skip_shutdown() -> None:
    """For `mpjpy run`: keep the exit of this process from waiting for the other ranks."""
    keep_for_ever(_networks[:])
    _networks.clear()


def is_running() -> bool:
    """Tell whether this process has a network, and is still to shut it down."""
    return bool(_networks) and not is_forked() and not MPI.Is_finalized()


def shut_down() -> None:
    """Send the close notices, finish the transfers, and leave no unreceived message in MPI."""
    if not is_running():
        return
    networks, engine = _networks[:], _networks[0].engine
    _networks.clear()
    keep_for_ever(networks)
    set_limits(None, None)  # the other ranks cannot end until this one has taken what they sent
    try:
        if will_abort():
            tracing.after_failure()
        leave(engine)
        tracing.at_exit()
        _drain(networks, engine)
        report_at_exit(engine)
    except (MemoryError, MPI.Exception):
        traceback.print_exc()
        MPI.COMM_WORLD.Abort(1)
    finally:
        for function in after_all_have_left:
            function()
        stop_engine(engine)


def _drain(networks: list[Network], engine: Engine) -> None:
    """Wait until all ranks have left and their messages have arrived, unless an abort is due."""
    timeout = _SECONDS_BEFORE_ABORT if will_abort() else None

    def are_routes_idle() -> bool:
        # A route's last packet is synchronous. So once all ranks have sent theirs, none is left.
        return all([close_routes(engine), *(network.drop_packets() for network in networks)])

    if not wait_until(engine, lambda: are_routes_idle() and engine.idle, timeout):
        return
    # Until all have left, a rank may still ask whether this one has.
    barriers = [network.eager_comm.Ibarrier() for network in networks]
    if not wait_until(engine, lambda: are_routes_idle() and MPI.Request.Testall(barriers), timeout):
        return
    engine.silent = True
    deliveries = [network.poll_delivery() for network in networks]

    def is_drained() -> bool:
        delivered = sum(map(next, deliveries)) == len(deliveries)
        return are_routes_idle() and delivered and engine.idle

    if wait_until(engine, is_drained, timeout) and not will_abort():
        for network in networks:
            network.transport.close()


def keep_for_ever(memory: object) -> None:
    """MPI may use the memory of an unfinished transfer after the interpreter has gone."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
