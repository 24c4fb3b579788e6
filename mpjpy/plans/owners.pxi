# Finds the rank of many cells in one pass, as particle codes do at every step.
#
# Uses: no other file


@cython.final
cdef class Owners:
    """Each axis has its inner `edges`, its length, whether it wraps, and its stride among the ranks."""

    cdef list edges
    cdef object axes

    def __init__(self, edges, axes):
        self.edges, self.axes = [np.array(each, np.int64) for each in edges], np.array(axes, np.int64)

    def find(self, cells):
        """Return the ranks of `cells`, whose last axis has their coordinates."""
        cdef Py_ssize_t ndim = len(self.edges), rank = 0
        cdef int64_t cell[MAX_AXES]
        if read_cell(cells, ndim, cell):
            self.add_ranks(cell, &rank, 1)
            return rank
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(
            checked_cells(cells, ndim), cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        cdef cnp.ndarray ranks = cnp.PyArray_ZEROS(given.ndim - 1, given.shape, cnp.NPY_INTP, 0)
        self.add_ranks(<int64_t*>given.data, <Py_ssize_t*>ranks.data, cnp.PyArray_SIZE(ranks))
        return ranks if ranks.ndim else (<Py_ssize_t*>ranks.data)[0]

    cdef int add_ranks(self, const int64_t* coordinates, Py_ssize_t* ranks, Py_ssize_t cells) except -1:
        cdef Py_ssize_t ndim = len(self.edges), number, i, parts, first, count, half
        cdef int64_t* axis
        cdef int64_t* edges
        cdef int64_t at
        for number in range(ndim):
            axis = <int64_t*>cnp.PyArray_DATA(self.axes) + 3 * number
            edges, parts = <int64_t*>cnp.PyArray_DATA(self.edges[number]), len(self.edges[number]) + 1
            for i in range(cells):
                at = coordinates[i * ndim + number]
                if not 0 <= at < axis[0]:
                    if not (axis[0] and axis[1]):
                        raise IndexError(f"index {at} is outside axis {number}, of {axis[0]} cells")
                    at %= axis[0]
                    at += axis[0] * (at < 0)
                first, count = 0, parts
                while count > 1:
                    half = count // 2
                    first += half * (edges[first + half - 1] <= at)
                    count -= half
                ranks[i] += first * axis[2]
        return 0


cdef bint read_cell(given, Py_ssize_t ndim, int64_t* cell) except -1:
    """Tell whether `given` is one cell as a tuple or list of ints, which needs no array."""
    cdef Py_ssize_t i
    cdef int overflow = 0
    if type(given) not in (tuple, list) or len(given) != ndim or ndim > MAX_AXES:
        return False
    for i in range(ndim):
        coordinate = given[i]
        if type(coordinate) is not int:
            return False
        cell[i] = PyLong_AsLongLongAndOverflow(coordinate, &overflow)
        if overflow:
            return False
    return True
