# Checks an `out` argument before any message is taken, and makes the *prepared* form of it.
#
# Uses: constants.pxi, value_kinds.pxi, key_paths.pxi, tree_walk.pxi, leaves.pxi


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
    if not is_container(out):
        return prepare_leaf(out, NULL)
    cdef PreparingWalk walk = PreparingWalk.__new__(PreparingWalk)
    walk.copying = ALWAYS
    prepared = walk.run(out, None, "out")
    return StagedOut(given(prepared)) if walk.needs_staging else prepared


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


@cython.final
@cython.internal
cdef class PreparingWalk(TreeWalk):
    """The walk that prepares each leaf of an `out`."""

    cdef bint needs_staging

    cdef object visit_leaf(self, leaf, const PathStep* path):
        if leaf is None or is_ready(leaf):
            return leaf
        prepared = prepare_leaf(leaf, path)
        self.needs_staging |= type(prepared) is StagedOut
        return prepared


cdef object prepare_leaf(out, const PathStep* path):
    cdef OutTarget target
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


@cython.final
@cython.internal
cdef class GivenWalk(TreeWalk):
    """The walk that undoes a PreparingWalk."""

    cdef object visit_leaf(self, leaf, const PathStep* path):
        return given(leaf)


cdef object given(object prepared):
    """Return the user's objects that `prepared` was made from."""
    if is_container(prepared):
        return (<GivenWalk>GivenWalk.__new__(GivenWalk)).run(prepared, None, None)
    if type(prepared) is StagedOut:
        return (<StagedOut>prepared).given
    return (<OutTarget>prepared).given if type(prepared) is OutTarget else prepared


cpdef list targets_of(prepared):
    """Return what a receive into `prepared` writes: host arrays, Indexed, Buffers and device arrays."""
    if type(prepared) is StagedOut:
        return [staged_target(leaf) for leaf in leaves_of(given(prepared), None) if leaf is not None]
    return [target_of(leaf) for leaf in leaves_of(prepared, None) if leaf is not None]


cdef object target_of(leaf):
    if type(leaf) is not OutTarget:
        return leaf
    is_direct = (<OutTarget>leaf).axis < 0 and (<OutTarget>leaf).deferred is None
    return (<OutTarget>leaf).array if is_direct else (<OutTarget>leaf).given


cdef object staged_target(out):
    prepared = prepare(out)
    if type(prepared) is not StagedOut:
        return target_of(prepared)
    selected = structs_in(out, "out")
    return out if selected is None else selected.whole


cdef bint scatters(object prepared) except -1:
    """Tell whether `prepared` holds an Indexed, from which a message cannot be read back."""
    if type(prepared) is StagedOut:
        return False
    return any([isinstance(target, INDEXED) for target in targets_of(prepared)])
