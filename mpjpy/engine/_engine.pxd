# The engine's data types, and the functions that other extensions may call. A field that has no
# comment here is explained in its class's docstring, in the file that the heading names.
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from mpjpy.arena._arena cimport Block
from mpjpy.codec._codec cimport Incoming, Outgoing
from mpjpy.kernels._kernels cimport Cursor, StoreChoice

cdef extern from "mpjpy/engine/platform.h" nogil:
    ctypedef struct EventCount "mpj_eventcount":
        uint32_t count
    ctypedef unsigned long pthread_t
    uint32_t acquire "mpj_acquire"(const char* word)
    void release "mpj_release"(char* word, uint32_t value)
    void fence "mpj_fence"()
    double now "mpj_now"()
    uint16_t le16 "mpj_le16"(uint16_t value)
    uint32_t le32 "mpj_le32"(uint32_t value)
    uint64_t le64 "mpj_le64"(uint64_t value)
    void eventcount_init "mpj_eventcount_init"(EventCount* eventcount)
    void eventcount_signal "mpj_eventcount_signal"(EventCount* eventcount)
    void eventcount_wait "mpj_eventcount_wait"(EventCount* eventcount, uint32_t seen, double seconds)

cdef extern from "mpjpy/engine/mpi_calls.h" nogil:
    ctypedef bint c_bool "bool"
    ctypedef union mpj_handle:
        int integer
        void* pointer
    ctypedef struct mpj_mpi:
        int (*isend)(const mpj_mpi*, const void*, int, int, int, c_bool, mpj_handle*) noexcept nogil
        int (*irecv)(const mpj_mpi*, void*, int, int, int, mpj_handle*) noexcept nogil
        int (*recv_init)(const mpj_mpi*, void*, int, int, int, mpj_handle*) noexcept nogil
        int (*start)(const mpj_mpi*, mpj_handle*) noexcept nogil
        int (*test)(const mpj_mpi*, mpj_handle*, c_bool*) noexcept nogil
        int (*cancel)(const mpj_mpi*, mpj_handle*, c_bool*) noexcept nogil
        int (*request_free)(const mpj_mpi*, mpj_handle*) noexcept nogil
        int (*iprobe)(const mpj_mpi*, int, int, int*, int*) noexcept nogil
        mpj_handle comm

cdef enum:
    # Not -1 and -2, which the MPIs use in opposite senses and which `rank - 1` gives by mistake.
    ANY_RANK = -101
    NO_RANK = -102
    EVERY_TAG = -1
    COLLECTIVE_TAG = -2  # plans take the tags below it, and the program has those from 0 up
    FOREVER = -1
    ANNOUNCED_BYTES = 1 << 17  # in a profile, a receiver tells the sender when it opens such a payload
    NOTIFY_ALL_RANKS = 9  # on a communicator of up to so many ranks, all get every close notice
    COUNTER_BYTES = 256
    FIFO_BYTES = 1 << 20
    LARGEST_FIFO = 1 << 30

cdef enum SendMode:
    # When a rendezvous payload is read from the program's memory. It is not one of MPI's send modes.
    PIPELINED  # pack piece by piece as the receiver takes it, or let MPI read contiguous data
    REVOCABLE  # `send`: the same, but after Ctrl-C what MPI has read is sent again, from a copy
    PIPELINED_COPY  # `send` with a timeout: always pack piece by piece, since MPI cannot be stopped
    ZERO_COPY  # `isend(copy=False)`: pack everything at once, or let MPI read contiguous data
    BUFFERED  # `isend`: pack everything at once


# Intrusive lists: adding or removing a member takes constant time and allocates nothing.

cdef struct LinkedList:
    PyObject* first
    PyObject* last
    Py_ssize_t length
    bint is_weak  # it does not keep its members alive


cdef class ListNode:
    cdef LinkedList* in_list
    cdef PyObject* before
    cdef PyObject* after


cdef inline void list_add(LinkedList* members, ListNode member, bint in_front=False) noexcept:
    if not members.is_weak:
        Py_INCREF(member)
    list_remove(member)
    member.in_list = members
    member.before = NULL if in_front else members.last
    member.after = members.first if in_front else NULL
    if member.before:
        (<ListNode>member.before).after = <PyObject*>member
    else:
        members.first = <PyObject*>member
    if member.after:
        (<ListNode>member.after).before = <PyObject*>member
    else:
        members.last = <PyObject*>member
    members.length += 1


cdef inline void list_remove(ListNode member) noexcept:
    cdef LinkedList* members = member.in_list
    if not members:
        return
    if member.before:
        (<ListNode>member.before).after = member.after
    else:
        members.first = member.after
    if member.after:
        (<ListNode>member.after).before = member.before
    else:
        members.last = member.before
    members.length -= 1
    member.in_list = NULL
    if not members.is_weak:
        Py_XDECREF(<PyObject*>member)


# transport.pxi and payload_cursors.pxi

cdef struct RendezvousDescriptor:
    # What the receiving endpoint needs to find a payload. Each transport defines the `words`.
    uint64_t size
    uint64_t words[3]


cdef class Endpoint


cdef class Transfer(ListNode):
    cdef RendezvousDescriptor descriptor
    cdef Cursor cursor
    cdef bint done, failed
    cdef bint is_zero_copy, needs_polling
    cdef object owner
    cdef Transfer successor

    cdef bint advance(self) except -1
    cdef void cancel_send(self) noexcept
    cdef int keep_copy(self) except -1
    cdef bint buffer_rest(self, Endpoint endpoint) except -1


cdef class Endpoint(ListNode):
    cdef readonly object identity
    cdef readonly str lost
    cdef bint wakes_receiver, is_off_node, can_peek
    cdef size_t eager_limit, max_credit_cost
    cdef readonly uint64_t sent, received  # counts of messages, which are also their serial numbers
    cdef uint64_t last_started  # for profiles: the last large message that the peer has opened
    cdef bint stalled  # it is congested, and waiting for it did not help
    cdef bint is_at_limit  # the peer holds credits back, because it is at its buffering limit
    cdef Py_ssize_t credit_limit, credits_used  # of this rank as the sender
    cdef Py_ssize_t credits_granted, credits_to_return  # of this rank as the receiver
    cdef dict awaiting_ack  # sends, by serial number
    cdef Py_ssize_t direct_route_bytes
    cdef const mpj_mpi* mpi
    cdef int mpi_rank, tags_left
    cdef size_t fragment_bytes
    cdef StoreChoice eager_stores, fifo_stores

    cdef bint is_congested(self, size_t size) noexcept
    cdef char* reserve(self, size_t size, bint control) except NULL
    cdef Transfer commit(self)
    cdef const char* peek(self, size_t* size) noexcept
    cdef void consume(self, size_t size) noexcept
    cdef Transfer send_payload(self, Cursor cursor, SendMode mode, bint swapped, size_t credit)
    cdef Transfer receive_payload(self, RendezvousDescriptor descriptor, Cursor cursor, bint allow_zero_copy)
    cdef Block share_memory(self, Py_ssize_t size, uint64_t* place)
    cdef object find_memory(self, uint64_t place, uint64_t size, char** address)
    cdef void wake_peer(self) noexcept


cdef class MessageHandler:
    cdef int deliver(self, Endpoint endpoint, const char* data, size_t size) except -1
    cdef int endpoint_lost(self, Endpoint endpoint) except -1


cdef class Transport:
    cdef readonly bint oversubscribed

    cdef bint poll(self, MessageHandler handler, Endpoint awaited, bint thorough) except -1
    cpdef Endpoint find(self, identity)


cdef inline bint is_pipelined(SendMode mode) noexcept:
    return mode == PIPELINED or mode == REVOCABLE or mode == PIPELINED_COPY

cdef int detach(Cursor cursor) except -1
cdef Cursor whole_of(Cursor cursor)
cdef void rewind(Cursor cursor, uint64_t remaining) noexcept
cdef void set_initial_credits(Endpoint endpoint, Py_ssize_t ranks) noexcept


# fifo.pxi and local_transport.pxi

cdef class Fifo(Transfer):
    cdef Endpoint endpoint
    cdef Block counter_memory, data_memory
    cdef char* counters
    cdef char* data
    cdef size_t capacity, position, piece
    cdef uint32_t moved  # the bytes that this end has written or read, modulo 2**32

    cdef void attach(self, Cursor cursor, char* counters, char* data, size_t capacity) noexcept


cdef class FifoWriter(Fifo):
    cdef bint drained(self) noexcept


cdef class FifoReader(Fifo):
    cdef bint allow_zero_copy


cdef uint64_t fifo_capacity(Cursor cursor, SendMode mode) noexcept
cdef FifoWriter fifo_writer(Endpoint endpoint, Cursor cursor, Block counters, Block data)


cdef class LocalTransport(Transport):
    cdef readonly object identity
    cdef public list ends
    cdef dict endpoints
    cdef object messages
    cdef EventCount wakeups
    cdef bint was_woken
    cdef int sleepers

    cpdef Endpoint endpoint(self, LocalTransport other)
    cpdef void wake(self) noexcept
    cdef void sleep(self, double timeout) noexcept


# matching.pxi

cdef class Context
cdef class Engine
cdef class Operation


cdef struct BinNode:
    # An entry's place in the circular list of the entries that have its key.
    uint64_t key
    BinNode* before
    BinNode* after
    BinNode* next_bin  # in the same bucket; only the first node of a bin has it
    PyObject* entry


cdef class QueueEntry(ListNode):
    cdef readonly int peer, tag
    cdef uint64_t number
    cdef BinNode node


cdef class Message(QueueEntry):
    cdef BinNode wildcard_nodes[3]
    cdef readonly Endpoint endpoint
    cdef readonly uint64_t serial
    cdef uint64_t size
    cdef int flags
    cdef RendezvousDescriptor description, payload
    cdef bytes prefix, longer_prefix
    cdef Block buffer
    cdef int open_transfers
    cdef Py_ssize_t buffered_bytes
    cdef Operation receive


cdef class MatchQueue:
    cdef BinNode* first_buckets[8]
    cdef BinNode** buckets  # 2**bits of them
    cdef int bits
    cdef Py_ssize_t bins, length, wildcards
    cdef uint64_t last_number

    cpdef list entries(self)


# recorder.pxi and engine.pxi

cdef class Recorder:
    cdef object start_call(self, str name)
    cdef void note_send(self, Endpoint endpoint, uint64_t serial, uint64_t nbytes) noexcept
    cdef void note_receive(self, Endpoint endpoint, uint64_t serial, uint64_t nbytes) noexcept
    cdef void note_waiting(self, Operation operation) noexcept


cdef struct ProgressThread:
    pthread_t handle
    EventCount wakeups
    bint started, stopped, is_in_turn, is_active, polls_when_idle
    double pause


cdef class Engine:
    cdef public int rank  # in the whole job, for reports
    cdef readonly LocalTransport local
    cdef public list transports
    cdef public MessageHandler dispatcher
    cdef public bint oversubscribed
    cdef bint ranks_are_threads
    cdef readonly dict contexts  # by number
    cdef Context recent_context
    cdef uint32_t last_context
    cdef unsigned forks  # the fork count of the process that made it
    # An error of MPI's, which every later step raises: a request that has failed passes its next test.
    cdef object transport_error
    cdef readonly uint64_t events  # counts all that may have ended a wait
    cdef readonly uint64_t task_moves, controls_sent

    # The lock.
    cdef uint32_t next_ticket, now_serving
    cdef unsigned long lock_holder
    cdef public unsigned long only_thread  # 0, or the one thread that may communicate

    # Work in progress.
    cdef LinkedList transfers
    cdef LinkedList to_open  # matched receives that rendezvous.pxi has yet to bind to their `out`
    cdef LinkedList to_buffer  # unexpected messages whose senders still wait
    cdef LinkedList discarded  # messages for closed contexts, whose payloads must be drained
    cdef Py_ssize_t posted_receives, opening
    cdef LinkedList task_queues  # those that have tasks
    cdef public object direct_routes  # mpjpy/schedule's account of them

    # Flow control.
    cdef readonly Py_ssize_t buffered_bytes
    cdef Py_ssize_t raised_credits  # what all senders together have got above their initial credits
    cdef set credits_due  # endpoints
    cdef list buffered_sends  # they have ended, but their receivers may not have the data yet

    # Requests.
    cdef public object destinations  # the memory that pending requests will fill
    cdef LinkedList completed, completed_for_any  # not yet reported; `wait_any` has scanned the latter
    cdef uint64_t completions_for_any

    # Work that cannot be done under the lock, or in a destructor.
    cdef bint has_deferred_work
    cdef list callbacks
    cdef LinkedList dropped_operations, dropped_contexts

    # Closing.
    cdef public object departures
    cdef public bint has_departures  # a rank has left some context
    cdef readonly Py_ssize_t lost_endpoints
    cdef public bint is_leaving
    cdef public bint silent  # it sends no more control messages
    cdef public list late_messages, failures  # for the report at exit

    # Waiting.
    cdef ProgressThread progress_thread
    cdef int waiters
    cdef unsigned waits_ended
    cdef public object wait_hook  # called now and then in every wait, which it may end by raising

    # The observers of observers.py, and their notes: the control messages that have come for them.
    cdef public Recorder recorder
    cdef public object detector, collector
    cdef readonly object detector_notes, collector_notes, checker_notes
    cdef public double deadlock_after  # seconds of waiting before the detector hears of it; 0: never
    cdef double polling_since  # when the program began to call `test` or `iprobe` without any event
    cdef uint64_t events_at_poll  # 1 + the count of events at that time
    cdef double last_test  # when such a call last polled everything

    cdef int lock(self) except -1
    cdef void unlock(self) noexcept


cdef struct JaxWatch:
    Py_ssize_t modules_seen  # the length of sys.modules when it last lacked jax
    PyObject* modules

cdef JaxWatch jax_watch
cdef int check_jax(str name) except -1
cdef void set_in_xla(bint is_inside) noexcept


cdef inline object record_call(Engine engine, str name):
    # A public method starts with `_recording = record_call(...)`. The recorded call ends when that
    # variable is released, which Cython does as the method returns or raises.
    if len(<dict>jax_watch.modules) != jax_watch.modules_seen:
        check_jax(name)
    return None if engine.recorder is None else engine.recorder.start_call(name)


# context.pxi

cdef class Peer:
    cdef readonly Endpoint endpoint
    cdef readonly uint32_t context
    cdef public bint asked_for_notice, asked_for_counts
    cdef readonly uint64_t messages_sent, bytes_sent, messages_received, bytes_received
    cdef readonly double wait_seconds


cdef class Context(ListNode):
    cdef readonly Engine engine
    cdef readonly uint32_t number
    cdef readonly int rank, size  # the size is 0 until `attach`
    cdef readonly object connect
    cdef readonly list peers  # None for a rank that has not been used yet
    cdef readonly dict connected_peers  # the endpoint of each rank that either side has addressed
    cdef readonly MatchQueue posted, unexpected
    cdef readonly list interrupted  # receives that keep a message for the next one
    cdef bint pickle
    cdef public object purpose  # for reports, if it belongs to no Comm of the program's
    cdef public object call  # the name of the collective under way, or None
    cdef readonly uint64_t collectives  # how many have ended
    cdef readonly object task_queues  # a WeakSet of all that it has

    # Dropped requests.
    cdef bint has_dropped_requests
    cdef public list failures  # their errors, which the next call that waits raises
    cdef readonly dict dropped_steps  # the tag of each plan with one, and whether it was cut short

    # This rank's end.
    cdef readonly bint closed
    cdef readonly object broken  # None, or why
    cdef readonly dict received_at_close  # each connected endpoint's count of messages
    cdef readonly set wanting_counts  # the ranks whose close notice is to include the counts

    # The other ranks' ends, as departures.py keeps them.
    cdef readonly dict departed  # the CloseNotice of each rank that is known to have left
    cdef public object first_departure, first_break  # each None or an Absence
    cdef public bint break_has_spread
    cdef public int successors_asked, successors_gone
    cdef public Py_ssize_t known_losses
    cdef set failed_probes  # each (source, tag) for which `iprobe` has returned its last None

    cpdef Peer peer(self, int rank)
    cdef int check_usable(self) except -1
    cdef void defer_close(self) noexcept


# operations.pxi, receive_operation.pxi, tasks.pxi and requests.pxi

cdef class Operation(QueueEntry):
    cdef readonly Context context
    cdef readonly bint done
    cdef object error
    cdef Endpoint endpoint
    cdef Transfer transfer
    cdef uint64_t progress_count
    cdef Operation parent
    cdef PyObject* request
    cdef bint dropped, was_cut_short
    cdef object communicator, destination

    cdef bint ready(self) except -1
    cdef object value(self)


cdef class Send(Operation):
    cdef int outstanding
    cdef readonly uint64_t serial, nbytes
    cdef readonly bint sync


cdef class Receive(Operation):
    cdef object out, status, result
    cdef readonly bint matched
    cdef bint superseded, has_result, pickle, redirected, has_timeout
    cdef Cursor copy, out_cursor
    cdef Message message
    cdef Incoming incoming
    cdef bytes prefix
    cdef uint64_t nbytes, serial

    cdef bint unpack_eager(self, const char* frame, size_t size) except -1
    cdef Cursor open(self, bytes prefix)


cdef class OperationGroup(Operation):
    cdef list members
    cdef Py_ssize_t finished, outstanding


cdef class Task(Operation):
    cdef bint is_flowing  # the message that it waits for has begun to move

    cdef int spin_alone(self) except -1


cdef class TaskQueue(ListNode):
    cdef readonly list tasks
    cdef object __weakref__

    cdef bint advance(self) except -1


cdef class RequestBase(ListNode):
    cdef Engine engine
    cdef Operation operation
    cdef Py_ssize_t position, list_length


cdef class Request(RequestBase):
    cdef int state
    cdef bint reported  # a wait has given its outcome to the program
    cdef object outcome
    cdef object __weakref__


# Starting operations.
cdef Send start_send(
    Context context, Outgoing frame, int dest, int tag, SendMode mode, bint sync, RequestBase request=*,
)
cdef Operation start_receive(
    Context context, int source, int tag, object out, object status, RequestBase request=*
)
cdef int post_receive(Receive receive) except -1
cdef bint cancel_receive(Receive receive, object error) except -1
cdef bint has_credit(Endpoint endpoint, uint64_t size) noexcept
cdef object new_destination(Engine engine, object out, Operation step)
cdef int check_destination(Engine engine, int source, object out) except -1
cdef int check_step(Engine engine, Operation step, tuple fields) except -1

# Requests.
cdef Request new_request(Context context)
cdef void bind_request(RequestBase request, Operation operation) noexcept
cdef Request request_for(Operation operation)
cdef object return_request(Request request, object communicator, Operation receive)

# Waiting.
cpdef double checked_timeout(object timeout) except? -2
cdef bint wait(Engine engine, Operation operation, double timeout) except -1
cdef object complete_call(Operation operation, Operation receive, double timeout)
cdef bint send_short(
    Context context, const char* frame, size_t size, int dest, int tag, double timeout
) except -1
cdef object receive_short(Context context, int source, int tag, object out)
cdef object complete_sendrecv(
    Context context, Operation send, int source, int tag, object out, object status, double timeout
)
cdef object probe(Context context, int source, int tag, double timeout)
cdef object iprobe(Context context, int source, int tag)

# Ending operations, and work in the background.
cdef void end_operation(Operation operation, object error) noexcept
cdef int call_later(Engine engine, function, tuple arguments) except -1
cdef int poll_transfer(Engine engine, Transfer transfer) except -1
cdef void wake_progress_thread(Engine engine) noexcept
cdef bint progress_step(Engine engine, Operation awaited, bint thorough, bint may_buffer) except -1
cdef bint has_work(Engine engine) noexcept
cdef bint has_nothing_due(Context context) noexcept

# Failures.
cdef object interrupt_in(object error)
cdef int break_context(Context context, str reason, bint after_peer_error) except -1
cdef int raise_failures(Context context) except -1
cdef object timed_out(Operation operation, double timeout, Request request)
