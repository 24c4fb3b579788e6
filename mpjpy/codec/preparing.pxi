# Checks an `out` argument before any message is taken, and makes the *prepared* form of it.
#
# Uses: constants.pxi, value_kinds.pxi, key_paths.pxi

cdef Py_ssize_t ITEMS_BEFORE_A_CHECK = repeats.ITEMS_BEFORE_A_CHECK


cdef struct ItemCount:
    # How many items of the containers in `out` have been visited.
    PyObject* out
    Py_ssize_t items


@cython.final
@cython.internal
@cython.freelist(16)
cdef class OutTarget:
    """The destination of one array, where the user has given something other than a plain array.

    If `deferred` is not None, the data arrives in new memory and is stored to that selection in a
    last step. `array` then only says which dtype and shape fit.
    """

    cdef object given
    cdef cnp.ndarray array
    cdef object indexes
    cdef int axis
    cdef object deferred


@cython.final
@cython.internal
cdef class StagedOut:
    """A wrapper for an `out` that cannot be written in place. See staging.py."""

    cdef object given

    def __init__(self, given):
        self.given = given


cpdef object prepare(object out):
    """Return a copy of `out` that holds only None, arrays, OutTargets, Buffers and containers.

    If a struct in it cannot take its data in place, return all of `out` as one StagedOut.
    """
    if out is None or is_ready(out):
        return out
    cdef ItemCount count = ItemCount(<PyObject*>out, 0)
    return prepare_value(out, NULL, 0, &count)


cdef inline bint is_ready(out) noexcept:
    return type(out) is cnp.ndarray and is_writable(out) and (
        not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(out))
    )


cdef bint is_writable(cnp.ndarray array) noexcept:
    cdef int i
    for i in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, i) == 0 and cnp.PyArray_DIM(array, i) > 1:
            return False
    return cnp.PyArray_ISWRITEABLE(array)


cdef object prepare_value(out, const PathStep* path, int depth, ItemCount* count):
    cdef OutTarget target
    if out is None or is_ready(out):
        return out
    if depth > MAX_DEPTH:
        raise frame_errors.out_too_deep()
    if isinstance(out, (list, tuple)):
        items = [prepare_item(index, item, path, depth, count) for index, item in enumerate(out)]
        return staged_if_any(items if isinstance(out, list) else tuple(items), items)
    if isinstance(out, dict):
        entries = {key: prepare_item(key, item, path, depth, count) for key, item in out.items()}
        return staged_if_any(entries, entries.values())
    target = OutTarget.__new__(OutTarget)
    target.given, target.axis = out, -1
    if type(out) is INDEXED:
        target.array, target.indexes, target.axis = PARTS_OF(out)
        target.deferred = None if out.op is None else out
        if not is_writable(target.array):
            check_writable(target.array, path_text("out", path))
    elif is_buffer(out):
        out._check_room(0)
        return out
    else:
        found = foreign_values.as_out(out, path_text("out", path))
        if found is None:
            return StagedOut(out)
        target.array, target.indexes, target.axis, target.deferred = found
    return target


cdef object staged_if_any(container, items):
    for item in items:
        if type(item) is StagedOut:
            return StagedOut(given(container))
    return container


cdef object prepare_item(key, out, const PathStep* path, int depth, ItemCount* count):
    cdef PathStep step = PathStep(path, <PyObject*>key, 0)
    count.items += 1
    if count.items == ITEMS_BEFORE_A_CHECK:
        repeats.check_repeats(<object>count.out, "out")
    return prepare_value(out, &step, depth + 1, count)


cdef object given(object prepared):
    """Return the user's objects that `prepared` was made from."""
    if type(prepared) in (list, tuple):
        return type(prepared)([given(item) for item in prepared])
    if type(prepared) is dict:
        return {key: given(item) for key, item in prepared.items()}
    if type(prepared) is StagedOut:
        return (<StagedOut>prepared).given
    return (<OutTarget>prepared).given if type(prepared) is OutTarget else prepared


cpdef list targets_of(prepared):
    """Return what a receive into `prepared` writes: host arrays, Indexed, Buffers and device arrays."""
    if type(prepared) is StagedOut:
        out = (<StagedOut>prepared).given
        if trees.child_keys(out) is None:
            selected = None if isinstance(out, INDEXED) else structs_in(out, "out")
            return [out if selected is None else selected.whole]
        prepared = trees.map_leaves(prepare, out)
    if type(prepared) in (list, tuple, dict):
        items = prepared.values() if type(prepared) is dict else prepared
        return [target for item in items for target in targets_of(item)]
    if type(prepared) is not OutTarget:
        return [] if prepared is None else [prepared]
    is_direct = (<OutTarget>prepared).axis < 0 and (<OutTarget>prepared).deferred is None
    return [(<OutTarget>prepared).array if is_direct else (<OutTarget>prepared).given]


cdef bint scatters(object prepared) except -1:
    """Tell whether `prepared` holds an Indexed, from which a message cannot be read back."""
    if type(prepared) is StagedOut:
        return False
    return any([isinstance(target, INDEXED) for target in targets_of(prepared)])
