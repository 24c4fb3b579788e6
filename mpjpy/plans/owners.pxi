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
        """Return the ranks of whole-numbered `cells`, whose last axis has their coordinates."""
        cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(
            cells, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        cdef cnp.ndarray ranks = cnp.PyArray_ZEROS(given.ndim - 1, given.shape, cnp.NPY_INTP, 0)
        cdef Py_ssize_t* found = <Py_ssize_t*>cnp.PyArray_DATA(ranks)
        cdef Py_ssize_t ndim = len(self.edges), number, i, parts, first, count, half
        cdef int64_t* axis
        cdef int64_t* edges
        cdef int64_t* coordinates = <int64_t*>cnp.PyArray_DATA(given)
        cdef int64_t at
        for number in range(ndim):
            axis = <int64_t*>cnp.PyArray_DATA(self.axes) + 3 * number
            edges, parts = <int64_t*>cnp.PyArray_DATA(self.edges[number]), len(self.edges[number]) + 1
            for i in range(cnp.PyArray_SIZE(ranks)):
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
                found[i] += first * axis[2]
        return ranks if ranks.ndim else found[0]
