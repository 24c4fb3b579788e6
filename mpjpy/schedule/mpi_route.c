/* A direct route between nodes.

   The writer packs into slots in its own memory, and starts a send for each. The reader has one slot,
   and a persistent receive that is as long as that.

   MPI never reads or writes the program's memory. It cannot be stopped, so it would go on with that after
   a timeout or Ctrl-C. */
#include "routes.h"

/* So many packets apart, a send is synchronous. That bounds MPI's queue of unexpected messages. */
enum { SYNCHRONOUS_EVERY = 64 };

#define CALL(route, name, ...)                                                               \
    do {                                                                                     \
        const int error = (route)->mpi->name((route)->mpi, __VA_ARGS__);                     \
        if (error) return (route)->error = error, MPJ_MPI_FAILED;                            \
    } while (0)

static mpj_result test(mpj_route *route, mpj_request *request) {
    bool done = true;
    if (request->is_active) CALL(route, test, &request->handle, &done);
    request->is_active = !done;
    return done ? MPJ_DONE : MPJ_BLOCKED;
}

/* Tests the sends of the packets before number `count`. */
mpj_result mpj_mpi_test_sends(mpj_route *route, uint32_t count) {
    for (; (int32_t)(count - route->finished) > 0; route->finished++) {
        const uint32_t behind = route->count - route->finished;
        const uint32_t index = (route->index + route->slots - behind) % route->slots;
        const mpj_result status = test(route, &route->requests[index]);
        if (status != MPJ_DONE) return status;
    }
    return MPJ_DONE;
}

mpj_result mpj_mpi_send(mpj_route *route, size_t size) {
    mpj_request *each = &route->requests[route->index];
    const bool synchronous = (route->count + 1) % SYNCHRONOUS_EVERY == 0;
    ((mpj_header *)route->slot)->size = (uint32_t)size;
    CALL(route, isend, route->slot, (int)(sizeof(mpj_header) + size), route->rank,
         route->tag, synchronous, &each->handle);
    each->is_active = true;
    mpj_next_slot(route);
    return MPJ_DONE;
}

/* The closing packet is synchronous, so its completion proves that the reader has come that far. */
mpj_result mpj_mpi_close(mpj_route *route) {
    mpj_request *last = &route->requests[route->slots];
    *(mpj_header *)route->memory = (mpj_header){.flags = mpj_le16(MPJ_CLOSE)};
    CALL(route, isend, route->memory, sizeof(mpj_header), route->rank, route->tag, true, &last->handle);
    last->is_active = true;
    return MPJ_DONE;
}

mpj_result mpj_mpi_test_close(mpj_route *route) {
    mpj_request *last = &route->requests[route->slots];
    const mpj_result status = mpj_mpi_test_sends(route, route->count);
    return status == MPJ_DONE ? test(route, last) : status;
}

static uint16_t flags_of(const mpj_route *route) { return mpj_le16(((mpj_header *)route->slot)->flags); }

/* The receive is started only when a step waits for it, which keeps MPI's posted queue short. */
mpj_result mpj_mpi_receive(mpj_route *route) {
    mpj_request *own = route->requests;
    if (!route->has_arrived) {
        if (!route->count)
            CALL(route, recv_init, route->slot, (int)route->stride, route->rank, route->tag, &own->handle);
        route->count = 1;
        if (!own->is_active) CALL(route, start, &own->handle);
        own->is_active = true;
        const mpj_result status = test(route, own);
        if (status != MPJ_DONE) return status;
        route->has_arrived = true;
    }
    return flags_of(route) & MPJ_CLOSE ? MPJ_CLOSED : MPJ_DONE;
}

/* Drops the packets that have arrived. Returns MPJ_CLOSED at the end of the route. */
mpj_result mpj_mpi_discard(mpj_route *route) {
    mpj_result status;
    while ((status = mpj_mpi_receive(route)) == MPJ_DONE) mpj_release_slot(route);
    return status;
}

/* Ends the reader's request. */
mpj_result mpj_mpi_cancel(mpj_route *route) {
    mpj_request *own = route->requests;
    bool cancelled;
    if (own->is_active) CALL(route, cancel, &own->handle, &cancelled);
    own->is_active = false;
    if (route->count) CALL(route, request_free, &own->handle);
    route->count = 0;
    return MPJ_DONE;
}
