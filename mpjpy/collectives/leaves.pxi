# One number or array of a container that is reduced leaf by leaf.
#
# Uses: operands.pxi, numbers.pxi

cdef enum:
    MOST_COMPARISONS = 1 << 22  # of two arrays' addresses


@cython.final
@cython.internal
cdef class Leaf:
    """`given` is a number or a plain array, and `value` becomes its result.

    `slot` is what the caller's `out` has in its place, and `out` the memory in that, or None.
    """

    cdef object path, given, slot, out, value
    cdef Number number
    cdef Py_ssize_t index
    cdef bint is_scalar, in_order


cdef int protect_inputs(list leaves) except -1:
    """Copy each input that another's result might overwrite, as with a model's tied weights.

    A leaf's `value` is where its result will be streamed, or None.
    """
    cdef Leaf leaf, other
    cdef list arrays = [leaf.value for leaf in leaves]
    arrays += [leaf.given for leaf in leaves if not is_in_place(leaf)]
    if not share_memory(tuple(arrays)):
        return 0
    for leaf in leaves:
        for other in leaves:
            if len(leaves) * <uint64_t>len(leaves) > MOST_COMPARISONS or other.value is not None and (
                arrays_overlap(leaf.given, other.value) and not (other is leaf and is_in_place(leaf))
            ):
                leaf.given = leaf.given.copy()
                break
    return 0


cdef bint is_in_place(Leaf leaf) noexcept:
    """Tell whether each element's result goes where that element lies."""
    cdef cnp.ndarray given = <cnp.ndarray>leaf.given, target = <cnp.ndarray>leaf.value
    return target is not None and given.data == target.data and (
        cnp.PyArray_SAMESHAPE(given, target)
        and cnp.PyArray_ITEMSIZE(given) == cnp.PyArray_ITEMSIZE(target)
        and not memcmp(given.strides, target.strides, given.ndim * sizeof(cnp.npy_intp))
    )
