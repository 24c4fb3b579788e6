# Opens and closes direct routes. routes.h has what they do in between.
#
# The writer makes a route, and describes it to the reader in an offer. A route that either end has
# closed is *retired*: it stays on a list until the other end, or MPI, no longer uses its memory.
#
# Uses: no other file

cdef enum:
    SLOT_ALIGNMENT = 128
    SMALLEST_ROUTE = 1 << 11
    FEWEST_SLOTS = 4
    STREAMING_SLOT = 1 << 16
    LARGEST_SLOT = 1 << 18  # a handshake's packet that is longer goes through the engine
    RETIRED_PER_SWEEP = 8


cdef struct Offer:
    uint64_t place  # of the shared memory, or the MPI tag
    uint64_t stride, slots


@cython.final
@cython.internal
cdef class RouteAccount:
    """One rank's retired routes, and the bytes that its writers take: in shared memory, and for MPI."""

    cdef Py_ssize_t nbytes[2]
    cdef list retired


cdef RouteAccount account_of(Engine engine):
    if engine.direct_routes is None:
        engine.direct_routes = account = RouteAccount()
        (<RouteAccount>account).retired = []
    return engine.direct_routes


@cython.final
cdef class Route(Transfer):
    """One end of a direct route. As a Transfer, a retired writer polls MPI until its data has left.

    A reader that is among its context's `departed` has left a route, even if it never took the offer.
    """

    def __dealloc__(self):
        PyMem_Free(self.c.requests)

    cdef bint advance(self) except -1:
        self.done = self.is_released or checked(self, mpj_mpi_test_sends(&self.c, self.c.count)) == MPJ_DONE
        return self.done


cdef mpj_result checked(Route route, mpj_result result) except MPJ_RAISED:
    if result == MPJ_MPI_FAILED:
        from mpi4py import MPI
        raise MPI.Exception(route.c.error)
    return result


cdef Route new_route(Endpoint endpoint, Offer offer, char* memory, owner, bint is_writer):
    cdef Route route = Route.__new__(Route)
    route.memory, route.is_writer, route.needs_polling = owner, is_writer, True
    route.c.memory, route.c.slot, route.c.slots = memory, memory + MPJ_FIRST_SLOT, offer.slots
    route.c.stride, route.c.capacity = offer.stride, offer.stride - sizeof(mpj_header)
    if endpoint.mpi:
        route.c.mpi, route.c.rank, route.c.tag = endpoint.mpi, endpoint.mpi_rank, offer.place
        route.c.requests = <mpj_request*>PyMem_Calloc(offer.slots + 1, sizeof(mpj_request))
        if not route.c.requests:
            raise MemoryError()
    return route


cdef Py_ssize_t route_size(mpj_room* room, Py_ssize_t most) noexcept:
    """Return the bytes of a route for such messages: a power of two, as the allocators give.

    Short messages get a slot each, and long ones stream through a few. But a send that may not wait
    needs room for two whole messages, since the reader may not have taken the last one yet.
    """
    cdef uint64_t slot = max(room.need, <uint64_t>room.least) + sizeof(mpj_header) + SLOT_ALIGNMENT
    cdef uint64_t wanted = MPJ_FIRST_SLOT + FEWEST_SLOTS * slot
    cdef Py_ssize_t size = SMALLEST_ROUTE
    if room.least < room.need > STREAMING_SLOT:
        wanted = room.need if room.may_wait else 2 * room.need + 4 * STREAMING_SLOT
        wanted = max(wanted, <uint64_t>(8 * STREAMING_SLOT))
    while <uint64_t>size < wanted and 2 * size <= most:
        size *= 2
    return size


cdef Offer slots_in(Py_ssize_t size, mpj_room* room, Endpoint endpoint) noexcept:
    cdef uint64_t longest = endpoint.fragment_bytes if endpoint.mpi else STREAMING_SLOT
    cdef uint64_t wanted = max(min(room.need + sizeof(mpj_header), longest), room.least + sizeof(mpj_header))
    cdef uint64_t slots = max(
        <uint64_t>(size - MPJ_FIRST_SLOT) // (wanted + SLOT_ALIGNMENT), <uint64_t>FEWEST_SLOTS
    )
    if wanted < longest:
        slots = FEWEST_SLOTS if slots < 2 * FEWEST_SLOTS else 2 * FEWEST_SLOTS
    cdef uint64_t stride = (size - MPJ_FIRST_SLOT) // slots
    if endpoint.mpi:
        stride = min(stride, max(wanted + SLOT_ALIGNMENT - 1, longest))
    return Offer(0, stride // SLOT_ALIGNMENT * SLOT_ALIGNMENT, slots)


cdef Route open_writer(
    Engine engine, Endpoint endpoint, mpj_room* room, Py_ssize_t peers, Route old, Offer* offer
):
    """Return a route that suits `room` better than `old`, or None if the memory allows none."""
    cdef RouteAccount account = account_of(engine)
    cdef Py_ssize_t size = route_size(room, endpoint.direct_route_bytes // (2 * peers))
    cdef Block memory = None
    cdef uint64_t slot
    sweep(account, RETIRED_PER_SWEEP)
    while memory is None:
        offer[0] = slots_in(size, room, endpoint)
        if size < SMALLEST_ROUTE or offer.stride < room.least + sizeof(mpj_header) or (
            old is not None and size <= old.nbytes and room.least <= old.c.capacity
        ):
            return None
        if account.nbytes[endpoint.mpi != NULL] + size <= endpoint.direct_route_bytes:
            memory = arena.try_take(size) if endpoint.mpi else endpoint.share_memory(size, &offer.place)
        size //= 2
    if endpoint.mpi:
        endpoint.tags_left -= 1
        offer.place = endpoint.tags_left
    memset(memory.data, 0, MPJ_FIRST_SLOT)
    for slot in range(offer.slots):
        release(memory.data + MPJ_FIRST_SLOT + slot * offer.stride, 0)
    cdef Route route = new_route(endpoint, offer[0], memory.data, memory, True)
    route.nbytes, route.c.made_for = memory.size, max(room.need, <uint64_t>route.c.capacity)
    return route


cdef Route open_reader(Endpoint endpoint, Offer offer):
    """Return the reading end of the route that a peer has offered, or None if there can be none such."""
    if not sizeof(mpj_header) < offer.stride <= 2 * LARGEST_SLOT + SLOT_ALIGNMENT or offer.stride % 8 or (
        not 0 < offer.slots < 1 << 20
    ):
        return None
    cdef Block own
    if endpoint.mpi:
        own, offer.slots = arena.take(MPJ_FIRST_SLOT + offer.stride), 1
        return new_route(endpoint, offer, own.data, own, False)
    cdef char* memory = NULL
    owner = endpoint.find_memory(offer.place, MPJ_FIRST_SLOT + offer.slots * offer.stride, &memory)
    if owner is None or <uintptr_t>memory % 8:
        return None
    return new_route(endpoint, offer, memory, owner, False)


cdef int retire(Engine engine, Route route, bint may_call_mpi) except -1:
    """Close this end. A destructor, which may run on any thread, leaves MPI's part for later."""
    cdef RouteAccount account = account_of(engine)
    if not route.c.mpi:
        release(route.c.memory + (MPJ_WRITER_LEFT if route.is_writer else MPJ_READER_LEFT), 1)
    if route.c.mpi or route.is_writer:
        account.retired.append(route)
    if route.c.mpi:
        close_by_mpi(engine, route) if may_call_mpi else call_later(engine, close_by_mpi, (engine, route))
    return 0


def close_by_mpi(Engine engine, Route route):
    if route.is_writer and not route.is_closed:
        route.is_closed = True
        checked(route, mpj_mpi_close(&route.c))
        poll_transfer(engine, route)
    elif not route.is_writer:
        release_if_unused(account_of(engine), route)


cdef bint release_if_unused(RouteAccount account, Route route) except -1:
    """Free the memory of a retired route if the other end has left it, and tell whether it has."""
    if route.is_released:
        return True
    if not route.c.mpi:
        route.is_released = acquire(route.c.memory + MPJ_READER_LEFT) or route.peer in route.departed
    elif route.is_writer:
        route.is_released = route.is_closed and checked(route, mpj_mpi_test_close(&route.c)) == MPJ_DONE
    elif checked(route, mpj_mpi_discard(&route.c)) == MPJ_CLOSED:
        route.is_released = checked(route, mpj_mpi_cancel(&route.c)) == MPJ_DONE
    if route.is_released:
        account.nbytes[route.c.mpi != NULL] -= route.nbytes
        route.memory = None
    return route.is_released


cdef int sweep(RouteAccount account, Py_ssize_t most) except -1:
    """Give up to `most` retired routes a turn, round robin."""
    cdef list routes = account.retired[:most]
    del account.retired[:most]
    account.retired += [route for route in routes if not release_if_unused(account, route)]
    return 0


def close_routes(Engine engine):
    """For a rank that has closed all its communicators: stop receiving, and tell whether all is sent.

    The caller must receive and drop the MPI messages that other ranks' routes still bring.
    """
    cdef Route route
    cdef RouteAccount account = account_of(engine)
    for route in account.retired:
        if route.c.mpi and route.is_writer:
            close_by_mpi(engine, route)
        elif route.c.mpi:
            route.is_released = checked(route, mpj_mpi_cancel(&route.c)) == MPJ_DONE
    sweep(account, len(account.retired))
    return not any([route.c.mpi != NULL for route in account.retired])
