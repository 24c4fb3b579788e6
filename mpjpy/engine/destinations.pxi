# Keeps a receive out of memory that a pending request will fill, where one message would be lost.
#
# When a request starts, it only joins a list. Its memory is added to the interval trees when a later
# receive has an `out`. What the trees cannot rule out, overlaps.py decides exactly.
#
# Uses: transport.pxi, engine.pxi, context.pxi, operations.pxi, deferred_work.pxi, regions.pxi


@cython.final
cdef class Destinations:
    """The memory of one rank's pending requests: `receives` receives and `steps` steps of plans.

    `filled` has what a receive fills entirely, `indexed` the arrays of `Indexed` destinations, and
    `fields` those of plans' steps. `spare_counts` are zeros whenever `indexed` is empty.
    """

    cdef LinkedList not_in_trees
    cdef Py_ssize_t receives, steps
    cdef readonly RegionTree filled, indexed, fields
    cdef cnp.ndarray spare_counts
    cdef object check_receive_exactly, check_step_exactly  # from overlaps.py

    def __cinit__(self, check_receive_exactly, check_step_exactly):
        self.check_receive_exactly, self.check_step_exactly = check_receive_exactly, check_step_exactly
        self.filled, self.indexed, self.fields = RegionTree(), RegionTree(), RegionTree()
        self.not_in_trees.is_weak = True

    cpdef list indexed_near(self, target):
        """Return the regions of `indexed` that `target` may conflict with."""
        if not isinstance(target, Indexed):
            return self.indexed.find(target)
        array, indexes, axis = parts_of(target)
        combines = target.op is not None
        return [
            region for region in self.indexed.find(array)
            if not (combines and (<Positions>region.detail).combines)
            and (not is_same_axis(region, array, axis) or (<Positions>region.detail).has_any(indexes))
        ]


@cython.final
@cython.internal
cdef class Positions:
    """For each position on the `axis` of one array, the number of pending receives that select it.

    Receives whose `Indexed` has an `op` are counted in a separate object, in which `combines` is set.
    """

    cdef readonly cnp.ndarray counts
    cdef readonly int axis
    cdef bint combines

    cdef bint has_any(self, cnp.ndarray indexes) noexcept:
        cdef Py_ssize_t i
        for i in range(indexes.shape[0]):
            if count_at(self.counts, indexes, i)[0]:
                return True
        return False


cdef inline int32_t* count_at(cnp.ndarray counts, cnp.ndarray indexes, Py_ssize_t i) noexcept:
    return <int32_t*>cnp.PyArray_DATA(counts) + (<Py_ssize_t*>cnp.PyArray_GETPTR1(indexes, i))[0]


cdef bint is_same_axis(Region region, cnp.ndarray array, int axis) except -1:
    cdef cnp.ndarray other = region.target
    return (<Positions>region.detail).axis == axis and array.data == other.data and (
        cnp.PyArray_SAMESHAPE(array, other) and array.descr == other.descr
        and not memcmp(array.strides, other.strides, array.ndim * sizeof(cnp.npy_intp))
    )


@cython.final
@cython.internal
@cython.no_gc
cdef class Destination(ListNode):
    """The memory of one request: a receive's prepared `out`, or the fields of a plan's `step`.

    `entries` has its Region, or a list of its Regions and CountedIndexes.
    """

    cdef Destinations pending
    cdef object out, entries
    cdef PyObject* step  # which owns this

    def __dealloc__(self):
        list_remove(self)
        if self.step:
            self.pending.steps -= 1
        else:
            self.pending.receives -= 1
        # A traceback may keep a region alive.
        if type(self.entries) is Region:
            (<Region>self.entries).remove()
        elif self.entries is not None:
            for entry in <list>self.entries:
                if type(entry) is Region:
                    (<Region>entry).remove()


@cython.final
@cython.internal
@cython.no_gc
cdef class CountedIndexes:
    """The indexes of one `Indexed`, which count in the Positions of its array until this is freed."""

    cdef Region region
    cdef cnp.ndarray indexes

    cdef void add(self, int change) noexcept:
        cdef cnp.ndarray counts = (<Positions>self.region.detail).counts
        cdef Py_ssize_t i
        for i in range(self.indexes.shape[0]):
            count_at(counts, self.indexes, i)[0] += change

    def __dealloc__(self):
        if self.region is not None:
            self.add(-1)


cdef object new_destination(Engine engine, out, Operation step):
    """Return an object that marks `out` as pending until the object is freed."""
    cdef Destination destination = Destination.__new__(Destination)
    cdef Destinations pending = <Destinations>engine.destinations
    destination.pending, destination.out = pending, out
    if step is None:
        pending.receives += 1
    else:
        destination.step = <PyObject*>step
        pending.steps += 1
    list_add(&pending.not_in_trees, destination)
    return destination


cdef Destinations fill_trees(Engine engine):
    cdef Destinations pending = <Destinations>engine.destinations
    cdef Destination destination
    if engine.dropped_operations.first:  # dropped requests that have ended still hold their memory
        run_deferred_work(engine)
    while pending.not_in_trees.first:
        destination = <Destination>pending.not_in_trees.first
        if destination.step:
            step = ref(<object>destination.step)
            destination.entries = [pending.fields.add(field, step) for field in destination.out]
        elif type(destination.out) is cnp.ndarray:
            destination.entries = pending.filled.add(destination.out, None)
        else:
            destination.entries = [entry_for(pending, target) for target in targets_of(destination.out)]
        list_remove(destination)
    return pending


cdef object entry_for(Destinations pending, target):
    if not isinstance(target, Indexed):
        return pending.filled.add(target, None)
    array, indexes, axis = parts_of(target)
    if not isinstance(array, cnp.ndarray):  # on a device
        return None if target.op else pending.filled.add(target, None)
    if not array.nbytes:
        return None
    cdef CountedIndexes count = CountedIndexes.__new__(CountedIndexes)
    count.indexes = indexes
    count.region = region_of_axis(pending, array, axis, target.op is not None)
    count.add(1)
    return count


cdef Region region_of_axis(Destinations pending, cnp.ndarray array, int axis, bint combines):
    for region in pending.indexed.find(array):
        if is_same_axis(region, array, axis) and (<Positions>region.detail).combines == combines:
            return region
    # For a large mesh, fresh pages at each step would cost more than its messages.
    is_spare = pending.indexed.root == NULL and pending.spare_counts is not None
    if not is_spare or len(pending.spare_counts) != array.shape[axis]:
        pending.spare_counts = cnp.PyArray_ZEROS(1, array.shape + axis, cnp.NPY_INT32, False)
    cdef Positions positions = Positions.__new__(Positions)
    positions.counts, positions.axis, positions.combines = pending.spare_counts, axis, combines
    return pending.indexed.add(array, positions)


cdef int check_destination(Engine engine, int source, out) except -1:
    """Refuse a receive into the prepared `out` if a pending request will write there."""
    cdef Destinations pending = <Destinations>engine.destinations
    if out is None or not (pending.receives or pending.steps) or source == NO_RANK:
        return 0
    fill_trees(engine)
    if type(out) is cnp.ndarray:
        return check_target(pending, out)
    for target in targets_of(out):
        check_target(pending, target)
    return 0


cdef inline int check_target(Destinations pending, target) except -1:
    whole = parts_of(target)[0] if type(target) is Indexed else target
    if type(whole) is not cnp.ndarray or pending.filled.meets(whole) or pending.fields.meets(whole) or (
        pending.indexed.root != NULL and pending.indexed_near(target)
    ):
        pending.check_receive_exactly(pending, target)
    return 0


cdef int check_step(Engine engine, Operation step, tuple fields) except -1:
    """Refuse a plan's step if it writes where a pending receive will. Steps may share fields."""
    cdef Destinations pending = <Destinations>engine.destinations
    if pending.receives:
        fill_trees(engine)
        for field in fields:
            if pending.filled.meets(field) or pending.indexed.meets(field):
                pending.check_step_exactly(pending, step)
                break
    return 0


cdef bint has_nothing_due(Context context) noexcept:
    """Tell whether `context` is usable, and a call on it has no request to advance, check or report."""
    cdef Engine engine = context.engine
    if engine.only_thread and engine.only_thread != <unsigned long>PyThread_get_thread_ident():
        return False
    return not (
        has_work(engine) or engine.has_deferred_work or engine.recorder is not None or engine.forks != forks
        or (<Destinations>engine.destinations).receives or (<Destinations>engine.destinations).steps
        or len(context.failures) or context.closed or context.broken is not None
    )
