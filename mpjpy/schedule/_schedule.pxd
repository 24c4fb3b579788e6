# The types and functions that plans and collectives use. The .pxi files explain them.
from libc.stdint cimport uint64_t, uintptr_t

from mpjpy.arena._arena cimport Block
from mpjpy.engine._engine cimport Context, Endpoint, Engine, Peer, Receive, Task, TaskQueue, Transfer
from mpjpy.kernels._kernels cimport Cursor, Layout
from mpjpy.schedule.executor cimport (
    MPJ_BOUND, mpj_channel, mpj_header, mpj_inline, mpj_operand, mpj_part, mpj_result, mpj_route, mpj_run,
    mpj_step,
)

cdef enum:
    LONG_SCHEDULE = 1 << 16  # from so many bytes on, a run releases the GIL at once


cdef class Stream:
    cdef mpj_operand c
    cdef object keeps


cdef Stream stream_of(Cursor cursor, bint with_constants)
cdef Stream dropped_stream(uint64_t size)
cdef int describe(Stream stream, bytes description, bint is_kept) except -1
cdef int set_types(Stream target, Stream source, bytes types) except -1
cdef bint make_relative(Stream stream, tuple arrays, dict origins) except -1


cdef inline void set_bytes(mpj_operand* operand, const char* data, uint64_t size) noexcept:
    """Make `operand` stand for contiguous memory."""
    operand.only = mpj_part(NULL, <uintptr_t>data, size, 0, 0, False)
    operand.parts, operand.size, operand.binding = &operand.only, size, MPJ_BOUND
    operand.digest = operand.grain = 0
    operand.description, operand.alternative = NULL, NULL


cdef inline void set_layout(mpj_operand* operand, Layout layout) noexcept:
    """Make `operand` stand for one array. The caller keeps `layout` alive."""
    set_bytes(operand, layout.contiguous, layout.nbytes)
    if not layout.contiguous:
        operand.only.layout, operand.grain = &layout.c, layout.grain


cdef class Route(Transfer):
    cdef mpj_route c
    cdef object memory
    cdef Py_ssize_t nbytes
    cdef bint is_writer, is_closed, is_released
    cdef dict departed
    cdef int peer


cdef class Channel:
    cdef mpj_channel c
    cdef readonly Context context
    cdef readonly int tag
    cdef Peer other_end
    cdef Route out, incoming, previous_out
    cdef unsigned retry_at
    cdef Block outbox
    cdef list sends
    cdef object backlog
    cdef bint may_buffer
    cdef Receive receive
    cdef bytes packet
    cdef dict descriptions


cdef struct OperandName:
    int buffer, rank, low, high, parts


cdef class Schedule:
    cdef mpj_step* steps
    cdef OperandName* names
    cdef int step_count, operand_count
    cdef list channels
    cdef bint is_off_node


cdef class RunQueue(TaskQueue):
    cdef Context context
    cdef int tag
    cdef dict channels
    cdef unsigned long holder
    cdef object closing_error

    cdef Schedule compile(self, builder)
    cdef int check_not_held(self) except -1


cdef class Run(Task):
    cdef mpj_run c
    cdef RunQueue queue
    cdef Schedule schedule
    cdef int progress_capacity
    cdef bint is_long, used_engine
    cdef double idle_since

    cdef void attach(self, RunQueue queue) noexcept
    cdef int start(self, Schedule schedule, const mpj_operand* operands) except -1
    cdef bint wait(self, double timeout) except -1
    cdef bint spin_with_gil(self) noexcept
    cdef bint spin(self) except -1
    cdef int send_buffered(self) except -1
    cdef int enqueue(self) except -1
    cdef int withdraw(self) except -1
    cdef int end(self, object error) except -1
    cdef bint run_locally(self, Schedule schedule, const mpj_operand* operands) except -1

    # For subclasses.
    cdef const mpj_operand* bind(self, int step, const mpj_header* header, bytes description) except NULL
    cdef int on_schedule_end(self) except -1
    cdef int on_idle(self, double seconds) except -1
    cdef int on_error(self, object error) except -1
    cdef int abandon_step(self, int step) except -1


cdef object garbled(int sender)
cdef mpj_inline vector_methods() noexcept
cdef mpj_inline blocks_methods() noexcept
cdef int copy_stream(Stream target, Stream source, const uintptr_t* bases) except -1
