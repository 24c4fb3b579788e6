# cython: binding=True
"""The communicator."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX

cimport mpjpy.collectives._collectives as openers
from mpjpy.codec._codec cimport (
    NEEDS_FULL_DECODER, PLAIN_FRAME_BYTES, Outgoing, encode, overlap, prepare, write_short,
)
from mpjpy.collectives._collectives cimport Collectives, Opener, begin, run_call, start_call
from mpjpy.engine._engine cimport (
    ANY_RANK, BUFFERED, EVERY_TAG, NO_RANK, PIPELINED_COPY, REVOCABLE, ZERO_COPY, Context, Operation,
    Request, SendMode, check_destination, checked_timeout, complete_call, complete_sendrecv, iprobe,
    new_request, probe, raise_failures, receive_short, record_call, return_request, send_short,
    start_receive, start_send,
)
from mpjpy.wire._headers cimport AS_STORED, wire_order

import importlib
import operator

from mpjpy.codec import pickling
from mpjpy.comm import argument_errors, sharing, splitting, state
from mpjpy.comm.numba_hook import numba_type
from mpjpy.engine import ANY_SOURCE, ANY_TAG, Status, wait_for_compiled_calls
from mpjpy.vocabulary import no_such_attribute

cdef enum:
    ALWAYS_BUFFERED_BYTES = 1 << 16  # up to here, copying is cheaper than looking for an overlap

include "arguments.pxi"


cdef class Comm:
    """A group of ranks that exchange messages.

    Get one from `world`, `Comm.from_mpi` or `run_threads`. Every rank must make the same collective
    calls in the same order. A timeout, interrupt or deadlock in one breaks the communicator.
    The end of a `with` block closes it.
    """

    def __init__(self, *_):
        raise TypeError("a Comm comes from mpjpy.world(), Comm.from_mpi(mpi_comm) or run_threads")

    @staticmethod
    def from_mpi(mpi_comm):
        """Return a Comm over the ranks of an mpi4py communicator. All of them must call it."""
        return importlib.import_module("mpjpy_mpi").from_mpi(mpi_comm)

    @staticmethod
    def of(mpi_comm):
        """Return the one Comm of an mpi4py communicator. Collective the first time.

        It lasts until it is closed or that communicator is freed. A Comm is returned as it is.
        """
        return mpi_comm if type(mpi_comm) is Comm else importlib.import_module("mpjpy_mpi").of(mpi_comm)

    @property
    def mpi(self):
        """An mpi4py communicator over the same ranks, for your own calls; None without MPI."""
        return self._members.mpi

    def __cinit__(self):
        self.order = AS_STORED

    def __del__(self):
        if self._context is not None:
            self._context.defer_close()

    @property
    def rank(self):
        """This rank's number, from 0."""
        return self._context.rank

    @property
    def size(self):
        """The number of ranks."""
        return self._context.size

    @property
    def byteorder(self):
        """The default for this rank's sends, collectives and plans. None: as it lies in memory."""
        return self.order_name

    @byteorder.setter
    def byteorder(self, byteorder):
        self.order = wire_order(byteorder)
        self.order_name = byteorder

    @property
    def pickle(self):
        """Whether this rank pickles what cannot travel otherwise, and unpickles what it receives."""
        return self._context.pickle

    @pickle.setter
    def pickle(self, enabled):
        self._context.pickle = pickling.checked_pickle_flag(enabled)

    def send(self, payload, dest, tag=0, *, byteorder=None, sync=False, timeout=None):
        """Send `payload` to rank `dest`, and return once it may be changed again.

        With `sync`, also wait until a receive has matched it. Past `timeout` seconds it raises
        TimeoutError, whose `.request` is the send, still pending.
        """
        _recording = record_call(self._context.engine, "send")
        cdef double limit = checked_timeout(timeout)
        cdef int target = rank_of(self, dest, "dest", False), send_tag = tag_of(tag, False)
        if not sync and byteorder is None and try_short_send(self, payload, target, send_tag, limit):
            return
        cdef Outgoing frame = frame_of(self, payload, byteorder)
        cdef SendMode mode = REVOCABLE if limit < 0 else PIPELINED_COPY
        raise_failures(self._context)
        complete_call(start_send(self._context, frame, target, send_tag, mode, sync), None, limit)

    def isend(self, payload, dest, tag=0, *, copy=True, byteorder=None, sync=False):
        """Start to send the values that `payload` has now, and return the Request.

        With `copy=False` it may be sent from where it lies, and must stay unchanged until the
        request ends.
        """
        _recording = record_call(self._context.engine, "isend")
        cdef int target = rank_of(self, dest, "dest", False), send_tag = tag_of(tag, False)
        cdef Outgoing frame = frame_of(self, payload, byteorder)
        cdef Request request = new_request(self._context)
        start_send(self._context, frame, target, send_tag, BUFFERED if copy else ZERO_COPY, sync, request)
        return return_request(request, self, None)

    def recv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None, timeout=None):
        """Receive the oldest message that matches, into `out` if that is given, and return it.

        `status`, a Status, is filled in. A receive that times out has taken no message.
        """
        _recording = record_call(self._context.engine, "recv")
        cdef double limit = checked_timeout(timeout)
        cdef int origin = rank_of(self, source, "source", True), receive_tag = tag_of(tag, True)
        check_status(status)
        prepared = prepare(out)
        raise_failures(self._context)
        check_destination(self._context.engine, origin, prepared)
        if status is None and limit < 0:
            value = receive_short(self._context, origin, receive_tag, prepared)
            if value is not NEEDS_FULL_DECODER:
                return value
        cdef Operation receive = start_receive(self._context, origin, receive_tag, prepared, status)
        return complete_call(receive, receive, limit)

    def irecv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None):
        """Start a receive of any size, and return its Request."""
        _recording = record_call(self._context.engine, "irecv")
        cdef int origin = rank_of(self, source, "source", True), receive_tag = tag_of(tag, True)
        check_status(status)
        cdef Request request = new_request(self._context)
        prepared = prepare(out)
        check_destination(self._context.engine, origin, prepared)
        receive = start_receive(self._context, origin, receive_tag, prepared, status, request)
        return return_request(request, self, receive)

    def sendrecv(
        self, payload, dest, source=ANY_SOURCE, *, sendtag=0, recvtag=ANY_TAG, out=None,
        status=None, byteorder=None, timeout=None,
    ):
        """Send and receive at once, and return what was received. `out` may overlap `payload`."""
        _recording = record_call(self._context.engine, "sendrecv")
        cdef double limit = checked_timeout(timeout)
        cdef int target = rank_of(self, dest, "dest", False), send_tag = tag_of(sendtag, False)
        cdef int origin = rank_of(self, source, "source", True), receive_tag = tag_of(recvtag, True)
        prepared = prepare(out)
        check_status(status)
        raise_failures(self._context)
        check_destination(self._context.engine, origin, prepared)
        if byteorder is None and limit < 0 and try_short_send(self, payload, target, send_tag, limit):
            if status is None:
                value = receive_short(self._context, origin, receive_tag, prepared)
                if value is not NEEDS_FULL_DECODER:
                    return value
            return complete_sendrecv(self._context, None, origin, receive_tag, prepared, status, limit)
        cdef Outgoing frame = frame_of(self, payload, byteorder)
        cdef SendMode mode = REVOCABLE if limit < 0 else PIPELINED_COPY
        if out is not None and (frame.remaining <= ALWAYS_BUFFERED_BYTES or overlap(payload, out)):
            mode = BUFFERED
        cdef Operation send = start_send(self._context, frame, target, send_tag, mode, False)
        return complete_sendrecv(self._context, send, origin, receive_tag, prepared, status, limit)

    def probe(self, source=ANY_SOURCE, tag=ANY_TAG, *, timeout=None):
        """Wait until a matching message has arrived, and return its Status without taking it."""
        _recording = record_call(self._context.engine, "probe")
        cdef int origin = rank_of(self, source, "source", True)
        return probe(self._context, origin, tag_of(tag, True), checked_timeout(timeout))

    def iprobe(self, source=ANY_SOURCE, tag=ANY_TAG):
        """Return the Status of a matching message that has arrived, or else None.

        Once none can come any more it returns None one last time, and then raises PeerError.
        """
        _recording = record_call(self._context.engine, "iprobe")
        return iprobe(self._context, rank_of(self, source, "source", True), tag_of(tag, True))

    def barrier(self, *, timeout=None):
        """Return once every rank has called it."""
        return blocking(self, "barrier", openers.barrier, None, None, None, None, timeout)

    def bcast(self, payload=None, root=0, *, out=None, timeout=None):
        """Return the root's `payload` on every rank. Without `out`, the root keeps its object."""
        return blocking(self, "bcast", openers.bcast, payload, root, None, out, timeout)

    def scatter(self, parts=None, root=0, *, axis=None, out=None, timeout=None):
        """Return this rank's item of the root's `parts`.

        With `axis`, `parts` is one array, cut as `np.array_split` cuts; only the root needs it.
        """
        return blocking(self, "scatter", openers.scatter, parts, root, axis, out, timeout)

    def gather(self, part, root=0, *, axis=None, out=None, timeout=None):
        """Return the list of every rank's `part` on the root, and None elsewhere.

        With `axis`, return them as `np.concatenate` joins them.
        """
        return blocking(self, "gather", openers.gather, part, root, axis, out, timeout)

    def allgather(self, part, *, axis=None, out=None, timeout=None):
        """Like `gather`, with the result on every rank."""
        return blocking(self, "allgather", openers.allgather, part, None, axis, out, timeout)

    def alltoall(self, parts, *, out=None, timeout=None):
        """Send `parts[r]` to each rank r, and return the list of what each rank sent here."""
        return blocking(self, "alltoall", openers.alltoall, parts, None, None, out, timeout)

    def exchange(self, payloads, *, timeout=None):
        """Send `payloads[r]` to each rank r that it names. Return what was sent here, by rank.

        No rank says from whom it expects anything, and one with nothing to send passes `{}`. The
        result is in rank order. It takes log P rounds, and one message for each long payload.
        """
        return blocking(self, "exchange", openers.exchange, payloads, None, None, None, timeout)

    def redistribute(self, array, split_axis, concat_axis, *, out=None, timeout=None):
        """Turn an array that is spread along `concat_axis` into one spread along `split_axis`.

        The new blocks are cut as `np.array_split` cuts. They stream from `array` into `out`,
        with no whole copy unless the two overlap.
        """
        return blocking(
            self, "redistribute", openers.redistribute, array, split_axis, concat_axis, out, timeout
        )

    def allreduce(self, array, op="sum", *, out=None, timeout=None):
        """Combine every rank's array or scalar, element by element. All ranks get the same bits.

        `op` is "sum", "mean", "prod", "min", "max", "land", "lor", "lxor", "band", "bor" or "bxor";
        "minloc" or "maxloc", which give (values, ranks); or a NumPy ufunc. With those, lists,
        tuples and dicts are combined leaf by leaf, in the messages of one call. The dtype is kept,
        but a sum counts booleans in int64, and a mean of integers is a float64. Integers that leave
        their dtype raise OverflowError. NaN wins in min and max, and a tie goes to the lowest rank.

        Any other function gets two whole payloads of any type, in rank order, and returns one. An
        op such as `MPI.SUM` is its name on numbers, arrays and dicts. On a list, tuple, set,
        Counter or text it gives what mpi4py's `allreduce` gives. `out` may be `array`.
        """
        return blocking(self, "allreduce", openers.allreduce, array, op, None, out, timeout)

    def reduce(self, array, op="sum", root=0, *, out=None, timeout=None):
        """Like `allreduce`, with the result on the root and None elsewhere."""
        return blocking(self, "reduce", openers.reduce, array, op, root, out, timeout)

    def reduce_scatter(self, array, op="sum", *, out=None, timeout=None):
        """Return this rank's part of the `allreduce`, cut along axis 0 as `np.array_split` cuts."""
        return blocking(self, "reduce_scatter", openers.reduce_scatter, array, op, None, out, timeout)

    def scan(self, array, op="sum", *, out=None, timeout=None):
        """Return the reduction over ranks 0 to this one."""
        return blocking(self, "scan", openers.scan, array, op, None, out, timeout)

    def exscan(self, array, op="sum", *, out=None, timeout=None):
        """Return the reduction over the ranks before this one; None on rank 0."""
        return blocking(self, "exscan", openers.exscan, array, op, None, out, timeout)

    def exact_sum(self, array, *, timeout=None):
        """Return the sum of all elements on all ranks, rounded once, as `math.fsum` would.

        The bits depend on neither the number of ranks, the cut, the layout nor the processor.
        The result is a Python float, complex or int. Parts may differ in shape, but not in dtype
        unless they are empty or Python numbers. NaN and infinities add as in IEEE arithmetic.
        A list, tuple or dict gives one of the same form, with a sum for each of its leaves.
        """
        return blocking(self, "exact_sum", openers.exact_sum, array, None, None, None, timeout)

    def ibarrier(self):
        """Start `barrier`, and return its Request.

        Each non-blocking collective takes the arguments of its blocking form, less `timeout`, and
        the request's `wait` gives the same result or error. The input may change as soon as the
        call returns, but `out` must stay untouched until the request ends. All ranks start their
        collectives in one order, and may wait for them in any.
        """
        return nonblocking(self, "ibarrier", openers.barrier, None, None, None, None)

    def ibcast(self, payload=None, root=0, *, out=None):
        """Start `bcast`, and return its Request."""
        return nonblocking(self, "ibcast", openers.bcast, payload, root, None, out)

    def iscatter(self, parts=None, root=0, *, axis=None, out=None):
        """Start `scatter`, and return its Request."""
        return nonblocking(self, "iscatter", openers.scatter, parts, root, axis, out)

    def igather(self, part, root=0, *, axis=None, out=None):
        """Start `gather`, and return its Request."""
        return nonblocking(self, "igather", openers.gather, part, root, axis, out)

    def iallgather(self, part, *, axis=None, out=None):
        """Start `allgather`, and return its Request."""
        return nonblocking(self, "iallgather", openers.allgather, part, None, axis, out)

    def ialltoall(self, parts, *, out=None):
        """Start `alltoall`, and return its Request."""
        return nonblocking(self, "ialltoall", openers.alltoall, parts, None, None, out)

    def iallreduce(self, array, op="sum", *, out=None):
        """Start `allreduce`, and return its Request."""
        return nonblocking(self, "iallreduce", openers.allreduce, array, op, None, out)

    def ireduce(self, array, op="sum", root=0, *, out=None):
        """Start `reduce`, and return its Request."""
        return nonblocking(self, "ireduce", openers.reduce, array, op, root, out)

    def iexact_sum(self, array):
        """Start `exact_sum`, and return its Request."""
        return nonblocking(self, "iexact_sum", openers.exact_sum, array, None, None, None)

    def share(self, array=None, root=0, *, timeout=None):
        """Return the root's `array`, read-only, in memory that the ranks of a node share.

        That lives as long as any view of it. Where /dev/shm has no room, each rank gets a copy.
        """
        _recording = record_call(self._context.engine, "share")
        return sharing.share(lambda: collective(self, "share", timeout), self.rank, self.size, array, root)

    def dup(self, *, timeout=None):
        """Return a communicator over the same ranks whose messages never meet this one's."""
        _recording = record_call(self._context.engine, "dup")
        return split_comm(self, "dup", 0, 0, timeout)

    def split(self, color, key=0, *, timeout=None):
        """Return a communicator of the ranks with this `color`, ordered by `key`.

        The color None, or `MPI.UNDEFINED`, gives None.
        """
        _recording = record_call(self._context.engine, "split")
        return split_comm(self, "split", color, key, timeout)

    def stats(self):
        """Return the messages, bytes and waiting time for each rank that this one has talked to."""
        return state.peer_stats(self._context)

    def close(self):
        """Leave the communicator, without waiting for the others. What was sent still arrives.

        It raises the error of any request that has failed unseen.
        """
        try:
            wait_for_compiled_calls()
        finally:
            state.close(self._context, self._members)

    @property
    def _numba_type_(self):
        return numba_type("Comm")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __getattr__(self, name):
        raise no_such_attribute("Comm", name)

    def __repr__(self):
        return f"<Comm: rank {self.rank} of {self.size}{', closed' * self._context.closed}>"


cdef inline object blocking(Comm comm, str name, Opener opener, first, second, third, out, timeout):
    _recording = record_call(comm._context.engine, name)
    return run_call(comm.collectives, comm.order, name, timeout, opener, first, second, third, out)


cdef inline Request nonblocking(Comm comm, str name, Opener opener, first, second, third, out):
    _recording = record_call(comm._context.engine, name)
    return start_call(comm.collectives, comm.order, name, comm, opener, first, second, third, out)


cdef Comm split_comm(Comm parent, str name, color, key, timeout):
    cdef Comm comm = splitting.split(
        parent._context, parent._members, lambda: collective(parent, name, timeout), connect, color, key
    )
    if comm is not None:
        comm.byteorder, comm.pickle = parent.byteorder, parent.pickle
    return comm


def connect(Context context not None, members, int rank, numbers):
    """Return the Comm of `context`, given the number that each rank has for it."""
    endpoint = members.endpoint  # the context outlives a dropped Comm, and must not keep its members
    context.attach(rank, len(numbers), lambda peer: (endpoint(peer), numbers[peer]))
    cdef Comm comm = Comm.__new__(Comm)
    comm._context, comm._members = context, members
    comm.collectives = Collectives(context, members.nodes, getattr(members, "private", None))
    return comm


def collective(Comm comm not None, str name, timeout=None):
    """Begin a collective that is written in Python, as a `with` block."""
    wait_for_compiled_calls()
    return begin(comm.collectives, comm.order, name, timeout)
