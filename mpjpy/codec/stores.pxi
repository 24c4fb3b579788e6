# The last step of a message that NumPy or a device must store.


@cython.final
cdef class Store:
    """Calls what `find(*arguments)` returns, and takes effect once, however often Ctrl-C stops it.

    It is compiled so that no signal handler runs between a write and the note of it.
    """

    cdef object find, write
    cdef tuple arguments

    def __init__(self, find, *arguments):
        self.find, self.arguments = find, arguments

    def run(self):
        if self.find is None:
            return
        with np.errstate(all="ignore"):  # an exception would leave the array half written
            if self.write is None:
                self.write = self.find(*self.arguments)
            self.write()
            self.find = self.write = self.arguments = None
