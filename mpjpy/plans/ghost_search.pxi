# Finds which of a rank's particles are ghosts of which ranks, and tells those ranks.
#
# 1. One pass lists the rows that are near the surface of the rank's box.
# 2. On the first axis, each block in reach keeps those of the rows that are near it. A periodic axis
#    repeats its blocks, each with a shift. The same is done with each list on the next axis, and so on.
# 3. After the last axis a list is a *run* of ghosts, for one rank and one image. Each rank in reach gets
#    a note with the length and the shifts of its runs, in the handshake of the collective.
#
# Plimpton's "Fast parallel algorithms for short-range molecular dynamics" (J. Comput. Phys., 1995) also
# selects axis by axis, but sends after each. Here every ghost goes straight to its rank, in one round.
#
# Uses: positions.pxi, ghosts.pxi

cdef double MOST_IMAGES = particle_arguments.MOST_IMAGES


@cython.final
@cython.internal
cdef class GhostSearch:
    """The state of step 2. `rows` and `notes` have a bytearray for each rank in reach."""

    cdef Boxes boxes
    cdef mpj_positions positions
    cdef Py_ssize_t room  # of each list. That of an axis follows the list that it selects from
    cdef ptrdiff_t* lists
    cdef double cutoffs[MAX_AXES]
    cdef double shifts[MAX_AXES]
    cdef dict rows, notes

    cdef int select(self, int axis, const ptrdiff_t* rows, Py_ssize_t count, int rank, bint is_own) except -1:
        """`rank` is the sum over the earlier axes, on which all blocks were this rank's if `is_own`."""
        if axis == self.boxes.ndim:
            return 0 if is_own else self.add_run(rank, rows, count)
        cdef const mpj_domain_axis* along = &self.boxes.axes[axis]
        cdef double low = self.boxes.box[axis].low, last = nextafter(self.boxes.box[axis].high, -INFINITY)
        cdef ptrdiff_t* found = self.lists + axis * self.room
        cdef mpj_interval zone
        cdef Py_ssize_t kept
        cdef int direction, block, periods
        cdef double shift
        self.shifts[axis] = 0
        self.select(axis + 1, rows, count, rank + self.boxes.coords[axis] * along.stride, is_own)
        for direction in range(-1, 2, 2):
            block, periods = self.boxes.coords[axis] + direction, 0
            while along.period or 0 <= block < along.blocks:
                if not 0 <= block < along.blocks:
                    block, periods = block - direction * along.blocks, periods - direction
                shift = self.shifts[axis] = periods * along.period
                zone.low = along.edges[block] - self.cutoffs[axis]
                zone.high = along.edges[block + 1] + self.cutoffs[axis]
                if last + shift < zone.low or low + shift >= zone.high:
                    break
                kept = mpj_rows_within(&self.positions, axis, shift, zone, rows, count, found)
                self.select(axis + 1, found, kept, rank + block * along.stride, False)
                block += direction
        return 0

    cdef int add_run(self, int rank, const ptrdiff_t* rows, Py_ssize_t count) except -1:
        """A rank in reach gets a note even without ghosts, so that the schedule stays the same."""
        cdef uint64_t bits
        cdef char* note
        cdef int axis
        if rank not in self.rows:
            self.rows[rank], self.notes[rank] = bytearray(), bytearray()
        if count:
            memcpy(grown(self.rows[rank], count * sizeof(ptrdiff_t)), rows, count * sizeof(ptrdiff_t))
            note = grown(self.notes[rank], 8 + 8 * self.boxes.ndim)
            put_uint(note, count, 8, False)
            for axis in range(self.boxes.ndim):
                memcpy(&bits, &self.shifts[axis], 8)
                put_uint(note + 8 + 8 * axis, bits, 8, False)
        return 0


cdef inline char* grown(bytearray data, Py_ssize_t size) except NULL:
    """Return `size` new bytes at the end of `data`."""
    cdef Py_ssize_t start = PyByteArray_GET_SIZE(data)
    if PyByteArray_Resize(data, start + size):
        return NULL
    return PyByteArray_AS_STRING(data) + start


cdef GhostRoutes agree_on_ghosts(Comm comm, Boxes boxes, x, cutoff, timeout):
    cdef Call call = begin(comm.collectives, comm.order, "Domain.ghosts", timeout)
    cdef GhostSearch search = GhostSearch.__new__(GhostSearch)
    cdef GhostRoutes routes = GhostRoutes.__new__(GhostRoutes)
    cdef FloatMode mode = use_default_float_mode()
    try:
        search.boxes, search.rows, search.notes = boxes, {}, {}
        call.more = f"{boxes.signature}, cutoff={read_cutoff(search, cutoff)}"
        find_ghosts(search, as_positions(x, boxes.ndim))
        routes.own, routes.ndim = search.positions.count, boxes.ndim
        routes.sent = [(rank, FROM_BUFFER(search.rows[rank], INTP)) for rank in sorted(search.rows)]
        read_notes(routes, deliver_bytes(call, search.notes))
    except BaseException as error:
        finish_call(call, error)
        raise
    finally:
        restore_float_mode(mode)
    finish_call(call, None)
    return routes


cdef object read_cutoff(GhostSearch search, cutoff):
    """Return it as the ranks compare it."""
    cdef int axis
    if type(cutoff) is not float or not 0 < <double>cutoff <= DBL_MAX:
        cutoff = particle_arguments.checked_cutoff(cutoff, search.boxes.ndim)
    for axis in range(search.boxes.ndim):
        search.cutoffs[axis] = cutoff if type(cutoff) is float else cutoff[axis]
    return cutoff


cdef int find_ghosts(GhostSearch search, cnp.ndarray x) except -1:
    cdef Boxes boxes = search.boxes
    cdef mpj_interval inner[MAX_AXES]
    cdef const mpj_domain_axis* along
    cdef double reach, images = 1, certain = 1
    cdef bint is_empty = False
    cdef int axis, rank = 0
    for axis in range(boxes.ndim):
        along, reach, inner[axis] = &boxes.axes[axis], search.cutoffs[axis], boxes.box[axis]
        is_empty |= inner[axis].low >= inner[axis].high
        rank += boxes.coords[axis] * along.stride
        if along.period:
            images *= 1 + 2 * reach / along.period
            certain *= floor(1 + 2 * reach / along.period)
        # The zones are rounded in their own ways, so the inner box leaves a margin.
        reach += 8 * DBL_EPSILON * (reach + fabs(along.edges[0]) + fabs(along.edges[along.blocks]))
        inner[axis].low += reach if along.period or boxes.coords[axis] else 0
        inner[axis].high -= reach if along.period or boxes.coords[axis] + 1 < along.blocks else 0
    if images > MOST_IMAGES:
        raise particle_arguments.too_many_images(images)
    search.positions = positions_in(x)
    if certain > 1:
        particle_arguments.check_room_for_images(search.positions.count * (certain - 1))

    cdef cnp.ndarray near = scratch(INTP, search.positions.count)
    cdef ptrdiff_t* rows = <ptrdiff_t*>near.data
    if search.positions.count < MANY_ROWS:
        search.room = mpj_rows_outside(&search.positions, inner, rows)
    else:
        with nogil:
            search.room = mpj_rows_outside(&search.positions, inner, rows)
    cdef Py_ssize_t stray = mpj_first_stray(
        boxes.axes, &search.positions, boxes.box, -1 if is_empty else rank, rows, search.room
    )
    if stray >= 0 or is_empty and search.room:
        raise misplaced(boxes, x, max(stray, 0))
    cdef cnp.ndarray lists = scratch(INTP, boxes.ndim * search.room)
    search.lists = <ptrdiff_t*>lists.data
    return 0 if is_empty else search.select(0, rows, search.room, 0, True)


cdef int read_notes(GhostRoutes routes, dict notes) except -1:
    """Give each rank's ghosts their rows, and note those that are shifted."""
    cdef Py_ssize_t size = 8 + 8 * routes.ndim, at
    cdef double run[2 + MAX_AXES]
    cdef uint64_t count, bits, is_shifted
    cdef int axis
    cdef bytes note
    routes.total, routes.received, routes.runs = routes.own, [], bytearray()
    for source in sorted(notes):
        note, first = notes[source], routes.total
        if len(note) % size:
            raise garbled(source)
        for at in range(0, len(note), size):
            count, is_shifted = get_uint(<char*>note + at, 8, False), 0
            if count > min(<uint64_t>PY_SSIZE_T_MAX, <uint64_t>1 << 53) - routes.total:
                raise garbled(source)
            for axis in range(routes.ndim):
                bits = get_uint(<char*>note + at + 8 + 8 * axis, 8, False)
                memcpy(&run[2 + axis], &bits, 8)
                is_shifted |= bits
            if is_shifted:
                run[0], run[1] = routes.total, count
                memcpy(grown(routes.runs, size + 8), run, size + 8)
            routes.total += count
        routes.received.append((source, slice(first, routes.total)))
    return 0
