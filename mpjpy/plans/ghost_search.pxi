# Finds which of a rank's particles are ghosts of which ranks, and tells those ranks.
#
# 1. One pass lists the rows that are near the surface of the rank's box.
# 2. On each axis, every block in reach has a *zone*: its coordinates, widened by the cutoff. A periodic
#    axis repeats its blocks, each with a shift. A bit set tells which of those rows are in each zone.
# 3. One zone from each axis gives a *run* of ghosts, for one rank and one image. Each rank in reach gets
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
    """The state of one search. `rows` and `notes` have a bytearray for each rank in reach.

    zones    those of an axis start at `first_zones[axis]`, with this rank's own box
    near     the `near_count` rows of step 1
    sets     a bit set of so many `words` for each zone, and then one for each axis's intersection
    """

    cdef Boxes boxes
    cdef mpj_positions positions
    cdef double cutoffs[MAX_AXES]
    cdef double shifts[MAX_AXES]
    cdef Py_ssize_t first_zones[MAX_AXES + 1]
    cdef bytearray zones
    cdef ptrdiff_t* near
    cdef Py_ssize_t near_count, words
    cdef uint64_t* sets
    cdef dict rows, notes

    cdef int add_zones(self, int axis) except -1:
        cdef const mpj_domain_axis* along = &self.boxes.axes[axis]
        cdef mpj_interval own = self.boxes.box[axis]
        cdef mpj_zone zone
        cdef int direction, block, periods
        zone.interval = own
        zone.shift, zone.axis, zone.rank_term = 0, axis, self.boxes.coords[axis] * along.stride
        memcpy(grown(self.zones, sizeof(zone)), &zone, sizeof(zone))
        for direction in range(-1, 2, 2):
            block, periods = self.boxes.coords[axis] + direction, 0
            while along.period or 0 <= block < along.blocks:
                if not 0 <= block < along.blocks:
                    block, periods = block - direction * along.blocks, periods - direction
                if not mpj_place_zone(&zone, along, block, periods, self.cutoffs[axis], own):
                    break
                memcpy(grown(self.zones, sizeof(zone)), &zone, sizeof(zone))
                block += direction
        self.first_zones[axis + 1] = PyByteArray_GET_SIZE(self.zones) // sizeof(zone)
        return 0

    cdef inline uint64_t* set_of(self, Py_ssize_t zone) noexcept:
        return self.sets + zone * self.words

    cdef Py_ssize_t first_stray(self, int rank) noexcept:
        """Return the first row that is not this rank's, or -1. Only a wall's rows are outside its box."""
        cdef uint64_t inside
        cdef Py_ssize_t word, i
        cdef int axis
        for word in range(self.words):
            inside = ~<uint64_t>0
            for axis in range(self.boxes.ndim):
                inside &= self.set_of(self.first_zones[axis])[word]
            for i in range(64 * word, min(64 * word + 64, self.near_count) if ~inside else 0):
                if not inside >> i % 64 & 1 and not mpj_is_own(
                    self.boxes.axes, &self.positions, self.boxes.box, rank, self.near[i]
                ):
                    return self.near[i]
        return -1

    cdef int select(self, int axis, const uint64_t* chosen, Py_ssize_t count, int rank) except -1:
        """`chosen` and `rank` come from the earlier axes. It is NULL if all their blocks were this rank's."""
        if axis == self.boxes.ndim:
            return self.add_run(rank, chosen, count) if chosen else 0
        cdef const mpj_zone* zones = <mpj_zone*>PyByteArray_AS_STRING(self.zones)
        cdef uint64_t* both = self.set_of(self.first_zones[self.boxes.ndim] + axis)
        cdef Py_ssize_t own = self.first_zones[axis], zone, size
        self.shifts[axis] = 0
        self.select(axis + 1, chosen, count, rank + zones[own].rank_term)
        for zone in range(own + 1, self.first_zones[axis + 1]):
            self.shifts[axis] = zones[zone].shift
            inside = self.set_of(zone)
            size = count and mpj_intersect(chosen if chosen else inside, inside, self.words, both)
            self.select(axis + 1, both, size, rank + zones[zone].rank_term)
        return 0

    cdef int add_run(self, int rank, const uint64_t* chosen, Py_ssize_t count) except -1:
        """A rank in reach gets a note even without ghosts, so that the schedule stays the same."""
        cdef uint64_t bits
        cdef char* note
        cdef int axis
        if rank not in self.rows:
            self.rows[rank], self.notes[rank] = bytearray(), bytearray()
        if count:
            mpj_marked_rows(
                chosen, self.words, self.near, <ptrdiff_t*>grown(self.rows[rank], count * sizeof(ptrdiff_t))
            )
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
        search.boxes, search.zones, search.rows, search.notes = boxes, bytearray(), {}, {}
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
    search.near = <ptrdiff_t*>near.data
    if search.positions.count < MANY_ROWS:
        search.near_count = mpj_rows_outside(&search.positions, inner, search.near)
    else:
        with nogil:
            search.near_count = mpj_rows_outside(&search.positions, inner, search.near)
    if is_empty:
        if search.near_count:
            raise misplaced(boxes, x, 0)
        return 0

    for axis in range(boxes.ndim):
        search.add_zones(axis)
    cdef Py_ssize_t zone_count = search.first_zones[boxes.ndim]
    search.words = (search.near_count + 63) // 64
    cdef cnp.ndarray sets = scratch(UINT64, clamped(<uint64_t>(zone_count + boxes.ndim) * search.words))
    search.sets = <uint64_t*>sets.data
    mpj_mark_zones(
        &search.positions, search.near, search.near_count, <mpj_zone*>PyByteArray_AS_STRING(search.zones),
        zone_count, search.sets,
    )
    cdef Py_ssize_t stray = search.first_stray(rank)
    if stray >= 0:
        raise misplaced(boxes, x, stray)
    return search.select(0, NULL, search.near_count, 0)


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
