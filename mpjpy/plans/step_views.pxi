# What one step of a plan does on one rank, as views of its arrays. The plan's `_describe` fills this in.
#
# Uses: no other file

cdef extern from "numpy/arrayobject.h":
    object PyArray_View(cnp.ndarray array, void* dtype, void* subclass)


@cython.final
cdef class StepViews:
    """The local `copies`, the `sends` and `receives`, and the `stores` of one step, in that order.

    A store writes or combines a staging array into a field, once all messages have arrived.

    operands     the `fields`, followed by the staging arrays, which may be those of an earlier run
    given        the numbers of the fields that are sent, and `taken` those of the fields that are filled
    origins      by the id of each view, the index of its operand
    staging      by peer, the views of the staging arrays that its message fills
    collides     a receive writes cells that a send reads
    may_collide  that happens if two fields share memory
    nbytes       of the staging arrays and the index lists
    """

    cdef readonly object step, given, taken
    cdef readonly tuple fields
    cdef public bint collides, may_collide
    cdef list operands, copies, sends, receives, stores, begun
    cdef dict origins, staging
    cdef Py_ssize_t next_staging
    cdef uint64_t nbytes

    def boxes(self, list boxes not None, numbers):
        """Return the views of `boxes` in each of the fields that `numbers` lists."""
        return [self.noted(self.fields[number][box], number) for number in numbers for box in boxes]

    cpdef object rows(self, Py_ssize_t number, rows):
        """Return rows of operand `number`, by a slice or by indexes that the caller has checked."""
        if type(rows) is slice:
            return self.noted(self.operands[number][rows], number)
        self.nbytes += cnp.PyArray_NBYTES(<cnp.ndarray?>rows)
        whole = self.whole(number)
        if type(whole) is not cnp.ndarray:
            return already_checked(whole, rows, 0)
        cdef CheckedSelection selection = CheckedSelection.__new__(INDEXED)
        selection._parts = whole, rows, 0
        return selection

    cdef object whole(self, Py_ssize_t number):
        array = self.operands[number]
        return self.noted(PyArray_View(array, NULL, NULL) if type(array) is cnp.ndarray else array[:], number)

    cpdef object noted(self, view, number):
        """Return `view`, which must be a new view of operand `number`."""
        self.origins[<uintptr_t><void*>view] = number
        return view

    def copy(self, list sources not None, list targets not None):
        self.copies.append((sources, targets))

    def send(self, peer, list parts not None):
        self.sends.append((peer, message_of(parts, self.step.keys)))

    def receive(self, peer, list parts not None):
        self.receives.append((peer, message_of(parts, self.step.keys)))

    def staged(self, peer, list parts not None):
        """Return staging arrays, which are stored into `parts` at the end of the step."""
        cdef list arrays = []
        for part in parts:
            if self.next_staging == len(self.operands):
                self.operands.append(staging_for(part))
            array = self.whole(self.next_staging)
            arrays.append(array)
            self.stores.append((array, part))
            self.nbytes += cnp.PyArray_NBYTES(array)
            self.next_staging += 1
        self.staging[peer] = arrays
        return arrays

    cdef int store(self) except -1:
        """Do the `stores` by NumPy. After a KeyboardInterrupt, a second call resumes them."""
        refusal = None
        if self.begun is None:
            self.begun = list(stores_for([(target, values, self.step.op) for values, target in self.stores]))
        for each in self.begun:
            try:
                each.run()
            except Error as error:  # from a device
                refusal = refusal or error
        if refusal is not None:
            refusal.payload = self.staging
            raise refusal
        return 0


cdef cnp.ndarray staging_for(part):
    """Return a new array with the shape of `part`, and its dtype in this processor's byte order."""
    array, indexes, axis = parts_of(part)
    if axis == 0 and type(array) is cnp.ndarray and (
        cnp.PyArray_ISNUMBER(array) and cnp.PyArray_ISNOTSWAPPED(array)
    ):
        return new_rows(array, len(indexes))
    return EMPTY(part.shape, part.dtype if part.dtype.isnative else part.dtype.newbyteorder("="))


cdef inline tuple parts_of(part):
    """Return the array, the indexes and the axis of an Indexed or of any other view."""
    return (<CheckedSelection>part)._parts if isinstance(part, CheckedSelection) else (part, None, -1)


cdef StepViews new_views(step, tuple operands, tuple fields, Py_ssize_t reads):
    cdef StepViews views = StepViews.__new__(StepViews)
    views.step, views.fields, views.operands, views.next_staging = step, fields, list(operands), len(fields)
    views.copies, views.sends, views.receives, views.stores = [], [], [], []
    views.origins, views.staging = {}, {}
    views.given, views.taken = range(reads or len(fields)), range(reads, len(fields))
    return views


cdef inline object message_of(list parts, tuple keys):
    """Return the payload for `parts`, of which each field has equally many."""
    if keys is None:
        return parts[0] if len(parts) == 1 else parts  # a single array is faster than a list of one
    cdef Py_ssize_t each = len(parts) // len(keys), i
    return {key: message_of(parts[i * each:(i + 1) * each], None) for i, key in enumerate(keys)}
