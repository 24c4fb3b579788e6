"""The MPI transport: it moves the engine's messages through shared memory, or as MPI messages.

Read the included files in their order. Each uses only files that come before it. The engine calls
this code with its lock held, where no Python code may run, so its two errors are worded here.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open as open_file
from posix.unistd cimport read

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.engine._engine cimport (
    ANY_RANK, COUNTER_BYTES, FIFO_BYTES, LARGEST_FIFO, PIPELINED, REVOCABLE, ZERO_COPY,
    Endpoint, FifoReader, FifoWriter, LinkedList, ListNode, MessageHandler, RendezvousDescriptor, SendMode,
    Transfer, Transport,
    acquire, detach, fence, fifo_capacity, fifo_writer, list_add, list_remove, release, rewind,
    set_initial_credits, is_pipelined, whole_of, c_bool, mpj_handle, mpj_mpi,
)
from mpjpy.kernels._kernels cimport Cursor

from mpi4py import MPI

from mpjpy import settings
from mpjpy.arena import message_arena
from mpjpy.errors import LimitError, WrongStateError
from mpjpy_mpi import mpi_traits
from mpjpy_mpi.initializing import function_address

cdef Arena arena = message_arena

include "mpi_calls.pxi"
include "mpi_transfer.pxi"
include "shared_segments.pxi"
include "eager_queue.pxi"
include "eager_format.pxi"
include "eager_sends.pxi"
include "eager_receives.pxi"
include "chunks.pxi"
include "mpi_endpoint.pxi"
include "mpi_transport.pxi"
