# The plan for the ghosts of particles. It sends rows of its own particles, and receives behind them.
#
# A particle code makes one at every step. So all those of a grid share its channels and schedules, and
# differ only in their programs.
#
# Uses: plan_state.pxi, actions.pxi, step_views.pxi, steps.pxi, positions.pxi


@cython.final
@cython.internal
cdef class GhostRoutes:
    """Which rows are ghosts where. Both lists are in rank order, and may name this rank.

    sent       (rank, indexes of own rows)
    received   (rank, slice of ghost rows)
    runs       doubles for each run of ghost rows that is shifted: its first row, its length, its shifts
    """

    cdef Py_ssize_t own, total
    cdef int ndim
    cdef list sent, received
    cdef bytearray runs


@cython.final
cdef class Ghosts(Plan):
    """The plan that `Domain.ghosts` returns. An *extended* array has own rows, then ghost rows.

    The ghosts are in order of their owners' ranks. Only neighbours talk in its steps.
    """

    cdef GhostRoutes routes
    cdef int detail

    def __init__(self, *_):
        raise TypeError("Ghosts come from domain.ghosts(x, cutoff)")

    @property
    def count(self):
        """The number of ghosts that this rank has."""
        return self.routes.total - self.routes.own

    def positions(self, x, *, out=None, timeout=None):
        """Return the extended positions, with each ghost shifted by the periods of its image.

        `x` may have moved since the plan was made. It may be the first rows of `out`.
        """
        _recording = record_call(self.context.engine, "Ghosts.positions")
        try:
            x = as_positions(x, self.routes.ndim)
            if out is not None and (type(out) is not cnp.ndarray or not cnp.PyArray_ISNOTSWAPPED(out)):
                particle_arguments.check_positions_out(out)
        except Exception as error:
            return step_and_wait(self, refused(own_action(self, POSITIONS, True), error), (), timeout)
        return extended(self, POSITIONS, x, out, timeout)

    def extend(self, q, *, out=None, timeout=None):
        """Return the extended form of any other array, or of each in a dict. Nothing is shifted."""
        _recording = record_call(self.context.engine, "Ghosts.extend")
        return extended(self, EXTENSION, q, out, timeout)

    def reverse(self, f, op="sum", *, timeout=None):
        """Combine the ghost rows of the extended `f` into their owners' rows, in place.

        Return a view of the own rows. `op` is "sum", "min" or "max", and applies in a fixed order.
        Sums round and overflow as in `Grid.accumulate`. `f` may be a dict of arrays.
        """
        _recording = record_call(self.context.engine, "Ghosts.reverse")
        cdef Action action = combining(REVERSALS, op)
        if action.refusal is None:
            action = own_action(self, action, True)
        step_on_fields(self, action, (f,), timeout)
        own = slice(self.routes.own)
        return {key: field[own] for key, field in f.items()} if isinstance(f, dict) else f[own]

    def __repr__(self):
        return f"<Ghosts: {self.count} around {self.routes.own} particles>"

    def _checked(self, step, fields):
        return particle_arguments.checked_ghost_fields(step, fields, self.routes.own, self.routes.total)

    def _peers(self, step):
        dests = [rank for rank, _ in self.routes.sent if rank != self.context.rank]
        sources = [rank for rank, _ in self.routes.received if rank != self.context.rank]
        return (sources, dests) if step.op else (dests, sources)

    def _describe(self, StepViews views not None):
        cdef bint combines = views.step.op is not None
        cdef list sources = [], targets = []
        if views.given != views.taken:
            own = slice(self.routes.own)
            sources, targets = parts_at(views, views.given, own), parts_at(views, views.taken, own)
        for rank, rows in self.routes.received if combines else self.routes.sent:
            if rank == self.context.rank:
                sources += parts_at(views, views.given, rows)
            else:
                views.send(rank, parts_at(views, views.given, rows))
        for rank, rows in self.routes.sent if combines else self.routes.received:
            parts = parts_at(views, views.taken, rows)
            if combines:
                parts = views.staged(rank, parts)
            if rank == self.context.rank:
                targets += parts
            else:
                views.receive(rank, parts)
        if sources:
            views.copy(sources, targets)

    cdef int shift(self, cnp.ndarray extended) except -1:
        cdef mpj_positions positions = positions_in(extended)
        cdef const double* run = <double*>PyByteArray_AS_STRING(self.routes.runs)
        cdef const double* end = run + PyByteArray_GET_SIZE(self.routes.runs) // sizeof(double)
        while run < end:
            mpj_shift_rows(&positions, <Py_ssize_t>run[0], <Py_ssize_t>run[1], run + 2)
            run += 2 + positions.ndim
        return 0


cdef Ghosts new_ghosts(Comm comm, StepQueue queue, GhostRoutes routes):
    cdef Ghosts ghosts = Ghosts.__new__(Ghosts)
    ghosts.open(comm, queue, (routes.total,))
    ghosts.routes, ghosts.detail = routes, 1 + queue.ghosts_made % (DETAILS - 1)
    queue.ghosts_made += 1
    return ghosts


cdef inline list parts_at(StepViews views, numbers, rows):
    return [views.rows(number, rows) for number in numbers]


cdef inline Action own_action(Ghosts ghosts, Action kind, bint is_in_place):
    """Return the action of that kind for these ghosts. Its code tells them from the grid's others."""
    key = 2 * kind.code + is_in_place
    cdef Action action = ghosts.actions.get(key)
    if action is None:
        action = ghosts.actions[key] = action_of(kind.step, kind.code | ghosts.detail << DETAIL_SHIFT)
        action.reads, action.is_shifted = not is_in_place, kind is POSITIONS
        action.source_shape, action.shape = (ghosts.routes.own,), ghosts._leading_shape
    return action


cdef inline object extended(Ghosts ghosts, Action kind, rows, out, timeout):
    if not is_start_of(rows, out, ghosts.routes.own):
        return transfer(ghosts, own_action(ghosts, kind, False), rows, out, timeout)
    step_and_wait(ghosts, own_action(ghosts, kind, True), (out,), timeout)
    return out


cdef inline bint is_start_of(rows, whole, Py_ssize_t count) noexcept:
    """Tell whether `rows` is `whole[:count]`."""
    if type(rows) is not cnp.ndarray or type(whole) is not cnp.ndarray:
        return False
    cdef View one = view_of(rows), other = view_of(whole)
    cdef size_t size = one.ndim * sizeof(Py_ssize_t)
    return one.data == other.data and one.dtype == other.dtype and 0 < one.ndim == other.ndim and (
        one.shape[0] == count and not memcmp(one.strides, other.strides, size)
        and not memcmp(one.shape + 1, other.shape + 1, size - sizeof(Py_ssize_t))
    )
