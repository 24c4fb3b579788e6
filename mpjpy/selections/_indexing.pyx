"""The parts of `Indexed` that run for every message: the check of its indexes, and its `op`."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS

from mpjpy.kernels._kernels cimport (
    C8, CHECKED_SUM, DIFFERENCE, MAX, MIN, NO_TYPE, SUM, FloatMode, Layout, Op, plain_element,
    combine_into, make_layout, read_indexes, restore_float_mode, use_default_float_mode,
)

from mpjpy.selections.index_checks import as_integers, check_op, no_such_axis, outside_axis

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_View(cnp.ndarray array, void* dtype, void* subclass)

cdef dict OPS = {"sum": SUM, "min": MIN, "max": MAX}


cdef cnp.ndarray dense_integers(indexes):
    """Return a list, tuple or 1-D array of integers as an array that `read_indexes` can take.

    Return None for anything else, which NumPy must convert.
    """
    if is_integer_vector(indexes):
        if cnp.PyArray_ISCARRAY_RO(indexes):
            return indexes
        return cnp.PyArray_FROM_OTF(indexes, cnp.PyArray_TYPE(indexes), cnp.NPY_ARRAY_IN_ARRAY)
    if type(indexes) is not list and type(indexes) is not tuple:
        return None
    cdef cnp.npy_intp i, count = PySequence_Fast_GET_SIZE(indexes)
    cdef cnp.ndarray integers = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_LONG)
    cdef long* target = <long*>cnp.PyArray_DATA(integers)
    cdef int overflow = 0
    if PySequence_Fast_GET_SIZE(indexes) != count:  # allocating may have run a finalizer
        return None
    items = PySequence_Fast_ITEMS(indexes)
    for i in range(count):
        if type(<object>items[i]) is not int:
            return None
        target[i] = PyLong_AsLongAndOverflow(<object>items[i], &overflow)
        if overflow:
            return None
    return integers


cdef cnp.ndarray checked_positions(indexes, Py_ssize_t length, int axis):
    """Return a read-only copy of `indexes` as intp, none negative."""
    cdef cnp.ndarray given = dense_integers(indexes)
    if given is None:
        given = dense_integers(as_integers(indexes, length, axis))
    cdef cnp.ndarray positions = cnp.PyArray_SimpleNew(1, cnp.PyArray_DIMS(given), cnp.NPY_INTP)
    if not read_indexes(
        kernel_type(given), cnp.PyArray_BYTES(given), cnp.PyArray_DIM(positions, 0), length, True,
        <Py_ssize_t*>cnp.PyArray_DATA(positions),
    ):
        raise outside_axis(given, length, axis)
    cnp.PyArray_CLEARFLAGS(positions, cnp.NPY_ARRAY_WRITEABLE)
    return positions


cdef bint has_loop(op, array) except -1:
    """Tell whether the kernels can combine values of the dtype of `array` into it by `op`."""
    if type(array) is not cnp.ndarray or type(op) is not str or op not in OPS:
        return False
    # NumPy numbers float16, times and other libraries' types from NPY_OBJECT on.
    if cnp.PyArray_TYPE(array) >= cnp.NPY_OBJECT or not cnp.PyArray_ISNOTSWAPPED(array):
        return False
    return kernel_type(array) < (NO_TYPE if op == "sum" else C8)


cdef class CheckedSelection:
    """CheckedSelection(array, indexes, axis=0, op=None)\n--\n
    The constructor of `Indexed`, which has the method `_view_of`.
    """

    def __init__(self, array, indexes, axis=0, op=None):
        # A view of our own, so that reshaping the caller's array in place cannot void the check.
        view = PyArray_View(array, NULL, NULL) if is_plain(array) else self._view_of(array)
        cdef bint on_host = type(view) is cnp.ndarray
        cdef Py_ssize_t number = saturated(axis)
        cdef Py_ssize_t ndim = cnp.PyArray_NDIM(view) if on_host else view.ndim
        if not -ndim <= number < ndim:
            raise no_such_axis(axis, view.shape)
        number += ndim * (number < 0)
        if op is not None and not has_loop(op, view):
            check_op(op, view.dtype)
        cdef Py_ssize_t length = cnp.PyArray_DIM(view, number) if on_host else view.shape[number]
        self._parts = view, checked_positions(indexes, length, number), number
        self._op = op

    @property
    def op(self):
        """How received values are combined into the array; None overwrites."""
        return self._op


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class Combination:
    """The elements of one selection, and the values that will be combined into them."""

    cdef Layout layout
    cdef cnp.ndarray values
    cdef bint is_integer

    cdef bint run(self, Op op) noexcept:
        return combine_into(op, kernel_type(self.values), self.layout, cnp.PyArray_BYTES(self.values))


cdef Combination combination_of(tuple parts, cnp.ndarray values):
    cdef Combination combination = Combination.__new__(Combination)
    cdef cnp.ndarray array = parts[0]
    combination.values, combination.is_integer = values, cnp.PyArray_ISINTEGER(values)
    combination.layout = make_layout(
        array, cnp.PyArray_BYTES(array), cnp.PyArray_NDIM(array), <Py_ssize_t*>cnp.PyArray_DIMS(values),
        <Py_ssize_t*>cnp.PyArray_STRIDES(array), plain_element(cnp.PyArray_ITEMSIZE(array)),
        parts[2], parts[1],
    )
    return combination


def combine_all(list writes):
    """Make every (destination, values, op) of `writes` by the kernels, or change nothing and return False.

    The values are C-contiguous, with their destination's shape and dtype. No Python code runs, so an
    interrupt cannot fall between two writes. An integer that wraps on the way gives False, since only
    `with_totals` can tell whether its total fits.
    """
    cdef list combinations = []
    cdef Combination each
    cdef bint wrapped = False
    name = writes[0][2]
    for target, values, other in writes:
        if other != name or not isinstance(target, CheckedSelection):
            return False
        if not has_loop(name, (<CheckedSelection>target)._parts[0]):
            return False
        combinations.append(combination_of((<CheckedSelection>target)._parts, values))
    cdef Op op = OPS[name]
    for each in combinations:
        if op == SUM and each.is_integer:
            wrapped |= each.run(CHECKED_SUM)
    cdef FloatMode mode = use_default_float_mode()
    for each in combinations:
        if op == SUM and each.is_integer:
            if wrapped:
                each.run(DIFFERENCE)
        elif not wrapped:
            each.run(op)
    restore_float_mode(mode)
    return not wrapped
