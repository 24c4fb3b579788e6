# Writes that NumPy or a device must make after the data has arrived, such as a scatter with an op.
#
# Uses: no other file


@cython.final
cdef class Store:
    """A write that takes effect exactly once, even if Ctrl-C interrupts `run` and it is called again.

    It is compiled so that no signal handler can run between the write and marking it as done.
    """

    cdef object write
    cdef tuple arguments

    def run(self):
        if self.arguments is None:
            return
        cdef FloatMode mode = use_default_float_mode()
        try:
            with np.errstate(all="ignore"):  # an exception would leave the array half written
                if self.write is None:
                    self.write = writer(*self.arguments)
                self.write()
                self.write = self.arguments = None
        finally:
            restore_float_mode(mode)


cdef Store FINISHED = Store.__new__(Store)


cpdef list stores_for(list writes):
    """Return a Store for each (destination, values, op), or raise OverflowError for a sum."""
    cdef FloatMode mode = use_default_float_mode()
    try:
        writes = with_totals(writes)
    finally:
        restore_float_mode(mode)
    cdef list stores = [Store.__new__(Store) for _ in writes]
    for store, arguments in zip(stores, writes):
        (<Store>store).arguments = arguments
    return stores
