# A domain's boxes and the positions of particles, as the loops of positions.h take them.
#
# Uses: no other file

cdef extern from "mpjpy/plans/positions.h" nogil:
    ctypedef struct mpj_positions:
        char* data
        Py_ssize_t count, row_stride, axis_stride
        int ndim
        bint is_single
    ctypedef struct mpj_interval:
        double low, high
    ctypedef struct mpj_domain_axis:
        const double* edges
        int blocks, stride
        double period
    ctypedef struct mpj_sorted_rows:
        ptrdiff_t* leaving
        ptrdiff_t* wrapped
        int32_t* dests
        Py_ssize_t leaving_count, wrapped_count
    ctypedef struct mpj_zone:
        mpj_interval interval
        double shift
        int axis, rank_term
    int mpj_owner(const mpj_domain_axis*, const mpj_positions*, Py_ssize_t row)
    Py_ssize_t mpj_find_owners(const mpj_domain_axis*, const mpj_positions*, ptrdiff_t* owners)
    Py_ssize_t mpj_sort_rows(
        const mpj_domain_axis*, const mpj_positions*, const mpj_interval* box, int rank, mpj_sorted_rows*
    )
    void mpj_wrap_rows(const mpj_domain_axis*, const mpj_positions*, const ptrdiff_t* rows, Py_ssize_t count)
    Py_ssize_t mpj_rows_outside(const mpj_positions*, const mpj_interval* inner, ptrdiff_t* rows)
    bint mpj_place_zone(
        mpj_zone* zone, const mpj_domain_axis* axis, int block, int periods, double cutoff, mpj_interval own
    )
    void mpj_mark_zones(
        const mpj_positions*, const ptrdiff_t* rows, Py_ssize_t count, const mpj_zone*, Py_ssize_t, uint64_t*
    )
    Py_ssize_t mpj_intersect(const uint64_t* one, const uint64_t* other, Py_ssize_t words, uint64_t* both)
    void mpj_marked_rows(const uint64_t* set, Py_ssize_t words, const ptrdiff_t* rows, ptrdiff_t* marked)
    bint mpj_is_own(const mpj_domain_axis*, const mpj_positions*, const mpj_interval*, int rank, Py_ssize_t)
    void mpj_shift_rows(const mpj_positions*, Py_ssize_t first, Py_ssize_t count, const double* shifts)

cdef enum:
    MANY_ROWS = 1 << 15  # from so many on, a pass over all of them releases the GIL


@cython.final
@cython.internal
cdef class Boxes:
    """A DomainGeometry in C. `box` and `coords` are this rank's.

    last_types   the element types and row shapes of the last `migrate`, and its `last_signature`
    """

    cdef object geometry
    cdef str signature, last_signature
    cdef list last_types
    cdef int ndim
    cdef mpj_domain_axis axes[MAX_AXES]
    cdef mpj_interval box[MAX_AXES]
    cdef int coords[MAX_AXES]

    def __init__(self, geometry):
        cdef int i
        self.geometry, self.signature, self.ndim = geometry, geometry.signature, len(geometry.edges)
        for i, edges in enumerate(geometry.edges):
            self.axes[i] = mpj_domain_axis(
                <double*>cnp.PyArray_DATA(edges), len(edges) - 1, geometry.strides[i], geometry.periods[i]
            )
            self.box[i], self.coords[i] = mpj_interval(geometry.low[i], geometry.high[i]), geometry.coords[i]


cdef inline cnp.ndarray as_positions(x, int ndim):
    if type(x) is cnp.ndarray and cnp.PyArray_NDIM(x) == 2 and cnp.PyArray_DIM(x, 1) == ndim and (
        cnp.PyArray_TYPE(x) in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT) and cnp.PyArray_ISNOTSWAPPED(x)
        and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(x))
    ):
        return x
    return particle_arguments.checked_positions(x, ndim)


cdef inline mpj_positions positions_in(cnp.ndarray x) noexcept:
    return mpj_positions(
        x.data, x.shape[0], x.strides[0], x.strides[1], x.shape[1], cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT
    )


cdef object misplaced(Boxes boxes, cnp.ndarray x, Py_ssize_t row):
    """Return the error for a row that has no owner, or that lies outside this rank's box."""
    cdef mpj_positions positions = positions_in(x)
    cdef int owner = mpj_owner(boxes.axes, &positions, row)
    if owner < 0:
        return particle_arguments.no_owner(boxes.geometry, x, row, -1 - owner)
    return particle_arguments.not_migrated(boxes.geometry, x, row)


cdef object find_owners(Boxes boxes, given):
    cdef bint is_one = (cnp.PyArray_NDIM(given) if type(given) is cnp.ndarray else np.ndim(given)) == 1
    is_one = is_one and len(given) == boxes.ndim
    cdef cnp.ndarray x = as_positions(np.asanyarray(given)[None] if is_one else given, boxes.ndim)
    cdef mpj_positions positions = positions_in(x)
    cdef cnp.ndarray owners = cnp.PyArray_SimpleNew(1, x.shape, cnp.NPY_INTP)
    cdef Py_ssize_t bad
    if positions.count < MANY_ROWS:
        bad = mpj_find_owners(boxes.axes, &positions, <ptrdiff_t*>owners.data)
    else:
        with nogil:
            bad = mpj_find_owners(boxes.axes, &positions, <ptrdiff_t*>owners.data)
    if bad >= 0:
        raise misplaced(boxes, x, bad)
    return (<ptrdiff_t*>owners.data)[0] if is_one else owners
