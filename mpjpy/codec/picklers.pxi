# The picklers that write the streams of a message. Making one takes longer than pickling a small
# value, so they serve message after message.
#
# Uses: shared_objects.pxi

cdef enum:
    MAX_REUSED_BYTES = 4096  # a memo keeps its size, so after long pickles it would be slow to clear

cdef list idle_picklers = [None, None]  # indexed by whether the pickler names shared objects


@cython.final
@cython.internal
cdef class PicklerHooks:
    """The functions that a pickler calls for each object, which would be too slow in Python."""

    cdef SharedObjects sharing  # of the message that it is writing
    cdef object reduce_array

    def persistent_id(self, value):
        return self.sharing.persistent_id(value)

    def reducer_override(self, value):
        return self.reduce_array(value) if type(value) is cnp.ndarray else NotImplemented


@cython.final
@cython.internal
cdef class MessagePickler:
    """A pickler whose streams share a memo. It must not be used again after a failure."""

    cdef object dump, clear_memo
    cdef list chunks, buffers  # which `dump` fills
    cdef PicklerHooks hooks
    cdef size_t size  # of this message's streams

    cdef list parts_of(self, value):
        """Return the stream, its buffers, and whether it starts with an empty memo."""
        self.dump(value)
        cdef bytes stream = b"".join(self.chunks)
        cdef list parts = [stream, self.buffers[:], self.size == 0]
        self.size += len(stream)
        self.chunks.clear()
        self.buffers.clear()
        return parts

    cdef int finish(self) except -1:
        """Forget this message, and become available for the next."""
        if self.size < MAX_REUSED_BYTES:
            self.clear_memo()
            names_shared = self.hooks.sharing is not None
            self.size, self.hooks.sharing = 0, None
            idle_picklers[names_shared] = self
        return 0


cdef MessagePickler start_pickler(SharedObjects sharing):
    """`sharing` is None for a pickle that is the whole payload, which saves a call for each object."""
    cdef bint names_shared = sharing is not None
    cdef MessagePickler self = idle_picklers[names_shared]
    idle_picklers[names_shared] = None
    if self is None:
        self, stream = MessagePickler.__new__(MessagePickler), pickling.Stream()
        self.chunks, self.buffers, self.hooks = stream.chunks, stream.buffers, PicklerHooks()
        self.hooks.reduce_array = stream.reduce
        pickler = (pickling.SharingPickler if names_shared else pickling.Pickler)(stream, self.hooks)
        self.dump, self.clear_memo = pickler.dump, pickler.clear_memo
    self.hooks.sharing = sharing
    return self
