# The frames of a stack allocator, and the allocations in them.
# Uses: ranges.pxi, pointers.pxi


cdef class StackBase:
    """The compiled part of `MemoryStack`."""

    cdef readonly Block _block
    cdef readonly Py_ssize_t _used
    cdef object thread
    cdef object in_thread  # a threading.local, which is quicker to ask than current_thread()
    cdef list frames
    cdef list ended  # weak references to the ranges of the frames that have ended

    def __init__(self, size):
        self._block, self._used = take(size, False), 0
        self.thread, self.frames, self.ended = current_thread(), [], []
        self.in_thread = local()
        self.in_thread.is_own = True

    def malloc(self, nbytes, alignment=16):
        """Allocate bytes with undefined contents, until the end of the innermost frame."""
        cdef Block block = self._block
        cdef size_t padding, room
        self.check_thread()
        nbytes, alignment = size_argument(nbytes, "nbytes"), PyNumber_Index(alignment)
        if alignment < 1 or alignment & (alignment - 1):
            raise access_errors.bad_alignment(alignment)
        if not self.frames:
            raise access_errors.no_frame()
        # A view or a message that outlived its frame keeps the old block to itself.
        for reference in self.ended:
            if reference() is not None:
                block = take(block.size, False)
                break
        cdef size_t size = clamped(nbytes), mask = clamped(alignment - 1)
        padding, room = (0 - (<size_t>block.data + self._used)) & mask, block.size - self._used
        if padding > room or size > room - padding:
            raise access_errors.stack_full(nbytes, alignment, self._used, block.size)
        memory = new_range(block.data + self._used + padding, size, block, False)
        pointer = pointer_over(memory, "stack", BYTE)
        self._block, self._used = block, self._used + padding + size
        del self.ended[:]
        (<FrameBase>self.frames[-1]).allocations.append(
            (pointer._owner, PyWeakref_NewRef(memory, None))
        )
        return pointer

    cdef int check_thread(self) except -1:
        if not hasattr(self.in_thread, "is_own"):
            raise access_errors.other_thread(self.thread)
        return 0


cdef class FrameBase:
    """A frame of a stack, which is open inside a `with` block."""

    cdef readonly StackBase _stack
    cdef Py_ssize_t depth, used_before
    cdef list allocations  # the owner of each, and a weak reference to its range

    def __cinit__(self, StackBase stack not None):
        self._stack = stack

    def __enter__(self):
        cdef StackBase stack = self._stack
        stack.check_thread()
        if self.allocations is not None:
            raise access_errors.frame_reused()
        self.depth, self.used_before, self.allocations = len(stack.frames), stack._used, []
        stack.frames.append(self)
        return stack

    def __exit__(self, *exception):
        cdef StackBase stack = self._stack
        cdef FrameBase frame
        cdef Owner owner
        # Generators can leave frames out of order; the inner ones then end with the outer.
        if self.depth < len(stack.frames) and stack.frames[self.depth] is self:
            for frame in stack.frames[self.depth:]:
                for owner, reference in frame.allocations:
                    owner.memory = None
                    stack.ended.append(reference)
            del stack.frames[self.depth:]
            stack._used = self.used_before
