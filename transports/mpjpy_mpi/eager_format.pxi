# How an eager message travels by MPI, when there is no eager queue or the queue is full.
#
# The message follows a transport header. If both are longer than one fragment, they go as several
# MPI messages: the first with FIRST_FRAGMENT_TAG and the others, in order, with LATER_FRAGMENT_TAG.
#
# Uses: no other file

cdef enum:
    FIRST_FRAGMENT_TAG = 0
    LATER_FRAGMENT_TAG = 1
    EAGER_BUFFER_BYTES = 1 << 18  # a pre-posted receive's; only a very long description exceeds it
    LONGEST_FRAGMENT = 1 << 30  # MPI 3.1 has 32-bit counts


cdef struct TransportHeader:
    uint64_t size  # of this header and the message
    uint32_t sequence_number
    uint32_t eager_queue  # 1 + the offset of the queue in the sender's segment, or 0 if there is none


cdef inline size_t next_fragment(size_t size, size_t offset, size_t fragment_bytes) noexcept:
    """Return the length of the fragment at `offset` in a message of `size` bytes.

    MPI buffers short fragments at the receiver, and the engine's credits cover only the first
    EAGER_BUFFER_BYTES. The rest goes in long fragments, which MPI holds back until they are received.
    """
    return min(size - offset, fragment_bytes if offset < EAGER_BUFFER_BYTES else <size_t>LONGEST_FRAGMENT)
