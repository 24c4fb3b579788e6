"""Records one rank's calls: exact totals for each source line, and the latest events.

Only what runs at every call is here; records.py turns it into a rank's record. The `note_` methods
rely on the GIL and run no Python code, so the engine may call them under its lock.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from mpjpy.engine._engine cimport (
    Endpoint, OperationGroup, LinkedList, ListNode, Operation, Receive, Recorder, Send, Task,
    list_add, list_remove, now,
)

from mpjpy.engine import is_library

cdef extern from *:
    """
    static _Thread_local void *mpj_current_call;
    """
    void* current_call "mpj_current_call"  # the RecordedCall that this thread is in, or NULL
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    PyObject* PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    void Py_DECREF(PyObject*)
    int PyFrame_GetLasti(PyFrameObject*)

cdef enum:
    KEPT_CALLS = 1 << 15
    KEPT_EVENTS = 2 * KEPT_CALLS
    KEPT_SITES = 10_000  # a program that compiles code as it runs could have any number

# The seconds that a message may need for its way, which are not the peer's fault.
cdef double LATENCY_ON_NODE = 20e-6, LATENCY_OFF_NODE = 100e-6

# These two rows have the layouts of CALL and EVENT in records.py.
cdef struct CallRow:
    double start, end, waiting, site, thread, sent, received, late_peer

cdef struct EventRow:
    double time, peer, serial, thread, kind


cpdef enum EventKind:
    SENT
    RECEIVED
    # The rest are mpi4py's. Its messages between two ranks are numbered as they start, and at the
    # receiver as they end.
    MPI_SENT
    MPI_RECEIVED
    MPI_SEND_ENDED  # in a later call
    MPI_PROBED
    MPI_ENTERED  # a collective, whose `serial` is the same on all ranks
    MPI_LEFT  # in a later call


@cython.final
cdef class CallSite:
    """The totals of one public call at one place in the program."""

    cdef object code
    cdef int instruction, number
    cdef bint is_in_library
    cdef readonly str file, name
    cdef readonly int line
    cdef readonly uint64_t calls, sent, received
    cdef readonly double seconds, waiting
    cdef readonly dict waited_for  # seconds by the peer's number
    cdef CallRow first
    cdef readonly double second_start, last_end

    @property
    def first_call(self):
        return (<char*>&self.first)[:sizeof(CallRow)]


@cython.final
cdef class PeerTraffic:
    """The bytes sent to one peer, and the number by which events name that peer."""

    cdef int number
    cdef readonly uint64_t bytes_sent
    cdef uint64_t mpi_sent, mpi_received


@cython.final
@cython.internal
@cython.no_gc
cdef class RecordedCall(ListNode):
    """A public call that is under way. It ends when the method that holds it returns or raises."""

    cdef CallRecorder recorder
    cdef CallSite site
    cdef Endpoint late_peer
    cdef double start, waiting, thread
    cdef double late_since  # 0 unless it now waits for a late peer
    cdef uint64_t sent, received
    cdef double longest_wait
    cdef PeerTraffic latest_peer  # the peer of that wait
    cdef PeerTraffic destination  # of its mpi4py message

    def __dealloc__(self):
        global current_call
        current_call = NULL
        list_remove(self)
        self.add_to_totals(now())

    cdef void add_to_totals(self, double clock) noexcept:
        """Record the call up to `clock`, and count anew from there."""
        cdef CallSite site = self.site
        self.end_lateness(clock)
        site.calls += 1
        site.sent += self.sent
        site.received += self.received
        site.seconds += clock - self.start
        site.waiting += self.waiting
        cdef CallRow row = CallRow(
            self.start, clock, self.waiting, site.number, self.thread, self.sent, self.received,
            -1 if self.latest_peer is None else self.latest_peer.number,
        )
        if site.calls == 1:
            site.first = row
        elif site.calls == 2:
            site.second_start = self.start
        site.last_end = clock
        self.recorder.calls[self.recorder.call_count % KEPT_CALLS] = row
        self.recorder.call_count += 1
        self.start, self.waiting, self.sent, self.received, self.longest_wait = clock, 0, 0, 0, 0

    cdef void end_lateness(self, double clock) noexcept:
        if not self.late_since:
            return
        cdef Endpoint peer = self.late_peer
        cdef double latency = LATENCY_OFF_NODE if peer is not None and peer.is_off_node else LATENCY_ON_NODE
        cdef double seconds = clock - self.late_since - latency
        self.late_since, self.late_peer = 0, None
        if seconds <= 0:
            return
        self.waiting += seconds
        if peer is None:
            return
        cdef PeerTraffic late = self.recorder.traffic_with(peer)
        self.site.waited_for[late.number] = self.site.waited_for.get(late.number, 0) + seconds
        if seconds > self.longest_wait:
            self.longest_wait, self.latest_peer = seconds, late


@cython.final
cdef class CallRecorder(Recorder):
    """One rank's recorder. The latest calls and message events lie in two circular buffers."""

    cdef CallRow* calls
    cdef EventRow* events
    cdef uint64_t call_count, event_count
    cdef LinkedList open_calls
    cdef dict sites_by_place
    cdef readonly list sites
    cdef readonly dict traffic  # by endpoint, in the order of the peers' numbers
    cdef readonly double start

    def __cinit__(self):
        self.calls = <CallRow*>calloc(KEPT_CALLS, sizeof(CallRow))
        self.events = <EventRow*>calloc(KEPT_EVENTS, sizeof(EventRow))
        if not (self.calls and self.events):
            raise MemoryError()
        self.sites_by_place, self.sites, self.traffic, self.start = {}, [], {}, now()
        self.open_calls.is_weak = True

    def __dealloc__(self):
        free(self.calls)
        free(self.events)

    def snapshot(self, size_t most):
        """Return the time, and the rows of the latest `most` calls and of twice as many events.

        A call that is still under way counts up to now.
        """
        cdef double clock = now()
        cdef RecordedCall call
        while self.open_calls.first:
            call = <RecordedCall>self.open_calls.first
            list_remove(call)
            call.add_to_totals(clock)
        return (
            clock,
            latest_rows(<char*>self.calls, sizeof(CallRow), KEPT_CALLS, self.call_count, most),
            latest_rows(<char*>self.events, sizeof(EventRow), KEPT_EVENTS, self.event_count, 2 * most),
        )

    def record(self, str name, frame not None, call):
        _recording = self.start_call_from(name, <PyFrameObject*>frame)
        return call()

    def start_mpi_call(self, str name, frame not None):
        """Like `start_call`, for a call of mpi4py's that `frame` has made."""
        return self.start_call_from(name, <PyFrameObject*>frame)

    def note_mpi_message(self, int kind, Endpoint endpoint not None, uint64_t serial, uint64_t nbytes):
        """Return the message's serial number, which only MPI_SEND_ENDED must give."""
        cdef PeerTraffic peer = self.traffic_with(endpoint)
        if kind == MPI_SENT:
            serial = peer.mpi_sent = peer.mpi_sent + 1
            if current_call:
                (<RecordedCall>current_call).destination = peer
            self.note_mpi_bytes(nbytes, 0)
        elif kind != MPI_SEND_ENDED:
            serial = peer.mpi_received + 1
            peer.mpi_received += kind == MPI_RECEIVED
            self.note_mpi_bytes(0, nbytes)
        self.add_event(kind, peer.number, serial)
        return serial

    def note_mpi_collective(self, int kind, uint64_t serial):
        self.add_event(kind, -1, serial)

    cpdef void note_mpi_bytes(self, uint64_t sent, uint64_t received) noexcept:
        if not current_call:
            return
        cdef RecordedCall call = <RecordedCall>current_call
        call.sent += sent
        call.received += received
        if call.destination is not None:
            call.destination.bytes_sent += sent

    cdef object start_call(self, str name):
        return self.start_call_from(name, PyEval_GetFrame())

    cdef RecordedCall start_call_from(self, str name, PyFrameObject* frame):
        """A call that mpjpy makes itself is not recorded: it is part of the program's own call."""
        global current_call
        if current_call or not frame:
            return None
        cdef CallSite site = self.site_of(name, frame)
        if site.is_in_library:
            return None
        cdef RecordedCall call = RecordedCall.__new__(RecordedCall)
        call.recorder, call.site, call.thread, call.start = self, site, this_thread(), now()
        list_add(&self.open_calls, call)
        current_call = <void*>call
        return call

    cdef CallSite site_of(self, str name, PyFrameObject* frame):
        """Sites are found by instruction, since finding a frame's line costs more than a small send."""
        cdef PyObject* code = PyFrame_GetCode(frame)
        Py_DECREF(code)  # the frame keeps it alive
        cdef int instruction = PyFrame_GetLasti(frame)
        cdef size_t key = <size_t>code + 0x10001 * <size_t>instruction
        cdef CallSite site = self.sites_by_place.get(key)
        while site is not None:
            if <PyObject*>site.code == code and site.instruction == instruction and site.name is name:
                return site
            key += 1
            site = self.sites_by_place.get(key)
        if len(self.sites) >= KEPT_SITES:
            return self.sites_by_place.get(name) or self.new_site(name, name, "(other lines)")
        caller = <object><PyObject*>frame
        cdef bint is_in_library = is_library(str(caller.f_globals.get("__name__")))
        site = self.new_site(key, name, caller.f_code.co_filename)
        site.code, site.instruction, site.line = <object>code, instruction, caller.f_lineno or 0
        site.is_in_library = is_in_library
        return site

    cdef CallSite new_site(self, key, str name, str file):
        cdef CallSite site = CallSite.__new__(CallSite)
        site.name, site.file, site.number, site.waited_for = name, file, len(self.sites), {}
        self.sites.append(site)
        self.sites_by_place[key] = site
        return site

    cdef void note_send(self, Endpoint endpoint, uint64_t serial, uint64_t nbytes) noexcept:
        cdef PeerTraffic peer = self.traffic_with(endpoint)
        self.add_event(SENT, peer.number, serial)
        peer.bytes_sent += nbytes
        if current_call:
            (<RecordedCall>current_call).sent += nbytes

    cdef void note_receive(self, Endpoint endpoint, uint64_t serial, uint64_t nbytes) noexcept:
        self.add_event(RECEIVED, self.traffic_with(endpoint).number, serial)
        if current_call:
            (<RecordedCall>current_call).received += nbytes

    cdef PeerTraffic traffic_with(self, Endpoint endpoint):
        cdef PeerTraffic peer = self.traffic.get(endpoint)
        if peer is None:
            peer = PeerTraffic.__new__(PeerTraffic)
            peer.number = len(self.traffic)
            self.traffic[endpoint] = peer
        return peer

    cdef void add_event(self, int kind, int peer, uint64_t serial) noexcept:
        self.events[self.event_count % KEPT_EVENTS] = EventRow(now(), peer, serial, this_thread(), kind)
        self.event_count += 1

    cdef void note_waiting(self, Operation operation) noexcept:
        if not current_call:
            return
        cdef RecordedCall call = <RecordedCall>current_call
        if operation is None:
            call.end_lateness(now())
            return
        operation = first_unfinished(operation)
        cdef bint is_late = peer_is_late(operation)
        if call.late_since and call.late_peer is None:  # a wait for any rank learns whose message it was
            call.late_peer = operation.endpoint
        if call.late_since and not (is_late and call.late_peer is operation.endpoint):
            call.end_lateness(now())
        if is_late and not call.late_since:
            call.late_since, call.late_peer = now(), operation.endpoint


cdef Operation first_unfinished(Operation operation):
    """Of a group that needs all its members, return the member that holds it up."""
    cdef OperationGroup group
    while isinstance(operation, OperationGroup):
        group = <OperationGroup>operation
        if not group.members or group.finished >= len(group.members) or group.needs_any:
            break
        operation = <Operation>group.members[group.finished]
    return operation


cdef bint peer_is_late(Operation operation) noexcept:
    """A peer is late until a receive has matched its message, or it has begun to take our send."""
    if operation.done:
        return False
    if isinstance(operation, Receive):
        return not (<Receive>operation).matched
    if isinstance(operation, Task):
        return not (<Task>operation).is_flowing
    if type(operation) is Send and operation.endpoint is not None:
        return operation.endpoint.last_started < (<Send>operation).serial
    return True


cdef inline double this_thread() noexcept:
    return <uint32_t>(<unsigned long>PyThread_get_thread_ident() >> 4)


cdef bytes latest_rows(char* rows, size_t width, size_t capacity, uint64_t count, size_t most):
    """Return up to `most` rows, oldest first, of a circular buffer that has had `count` rows."""
    cdef size_t kept = min(count, <uint64_t>min(most, capacity)), first = (count - kept) % capacity
    cdef size_t before_wrap = min(kept, capacity - first)
    return rows[first * width:(first + before_wrap) * width] + rows[:(kept - before_wrap) * width]
