/* A direct route between nodes.

   The writer packs into slots in its own memory, and starts a send for each. The reader has one slot,
   and a persistent receive that is as long as that. Contiguous data may follow its header as a bulk
   message, which MPI reads and writes in the program's memory. */
#include <stdlib.h>

#include "routes.h"

/* So many packets apart, a send is synchronous. That bounds MPI's queue of unexpected messages. */
enum { SYNCHRONOUS_EVERY = 64 };

#define CALL(route, name, ...)                                                               \
    do {                                                                                     \
        const int error = (route)->mpi->name((route)->mpi, __VA_ARGS__);                     \
        if (error) return (route)->error = error, MPJ_MPI_FAILED;                            \
    } while (0)

static mpj_result test(mpj_route *route, mpj_handle *request, bool *is_active) {
    bool done = true;
    if (*is_active) CALL(route, test, request, &done);
    *is_active = !done;
    return done ? MPJ_DONE : MPJ_BLOCKED;
}

/* Tests the sends of the packets before number `count`. */
mpj_result mpj_mpi_test_sends(mpj_route *route, uint32_t count) {
    for (; (int32_t)(count - route->finished) > 0; route->finished++) {
        const uint32_t behind = route->count - route->finished;
        mpj_requests *each = &route->requests[(route->index + route->slots - behind) % route->slots];
        mpj_result status = test(route, &each->packet, &each->has_packet);
        if (status == MPJ_DONE) status = test(route, &each->bulk, &each->has_bulk);
        if (status != MPJ_DONE) return status;
    }
    return MPJ_DONE;
}

mpj_result mpj_mpi_send(mpj_route *route, size_t size, const char *bulk) {
    mpj_requests *each = &route->requests[route->index];
    const bool synchronous = (route->count + 1) % SYNCHRONOUS_EVERY == 0;
    ((mpj_header *)route->slot)->size = (uint32_t)size;
    CALL(route, isend, route->slot, (int)(sizeof(mpj_header) + (bulk ? 0 : size)), route->rank,
         route->tag, synchronous, &each->packet);
    each->has_packet = true;
    mpj_next_slot(route);
    if (bulk) {
        CALL(route, isend, bulk, (int)size, route->rank, route->tag, false, &each->bulk);
        each->has_bulk = true;
    }
    return MPJ_DONE;
}

/* The closing packet is synchronous, so its completion proves that the reader has come that far. */
mpj_result mpj_mpi_close(mpj_route *route) {
    mpj_requests *last = &route->requests[route->slots];
    *(mpj_header *)route->memory = (mpj_header){.flags = mpj_le16(MPJ_CLOSE)};
    CALL(route, isend, route->memory, sizeof(mpj_header), route->rank, route->tag, true, &last->packet);
    last->has_packet = true;
    return MPJ_DONE;
}

mpj_result mpj_mpi_test_close(mpj_route *route) {
    mpj_requests *last = &route->requests[route->slots];
    const mpj_result status = mpj_mpi_test_sends(route, route->count);
    return status == MPJ_DONE ? test(route, &last->packet, &last->has_packet) : status;
}

static uint16_t flags_of(const mpj_route *route) { return mpj_le16(((mpj_header *)route->slot)->flags); }

/* The receive is started only when a step waits for it, which keeps MPI's posted queue short. */
mpj_result mpj_mpi_receive(mpj_route *route) {
    mpj_requests *own = route->requests;
    if (!route->has_arrived) {
        if (!route->count)
            CALL(route, recv_init, route->slot, (int)route->stride, route->rank, route->tag, &own->packet);
        route->count = 1;
        if (!own->has_packet) CALL(route, start, &own->packet);
        own->has_packet = true;
        const mpj_result status = test(route, &own->packet, &own->has_packet);
        if (status != MPJ_DONE) return status;
        route->has_arrived = true;
    }
    return flags_of(route) & MPJ_CLOSE ? MPJ_CLOSED : MPJ_DONE;
}

mpj_result mpj_mpi_receive_bulk(mpj_route *route, char *target) {
    mpj_requests *own = route->requests;
    if (!route->bulk) {
        const uint32_t size = ((mpj_header *)route->slot)->size;
        if (size > MPJ_BULK_BYTES) return MPJ_GARBLED;
        if (!target && !route->staging && !(route->staging = malloc(MPJ_BULK_BYTES))) return MPJ_NO_MEMORY;
        target = target ? target : route->staging;
        CALL(route, irecv, target, (int)size, route->rank, route->tag, &own->bulk);
        route->bulk = target, own->has_bulk = true;
    }
    return test(route, &own->bulk, &own->has_bulk);
}

/* Drops the packets that have arrived. Returns MPJ_CLOSED at the end of the route. */
mpj_result mpj_mpi_discard(mpj_route *route) {
    for (mpj_result status;; mpj_release_slot(route)) {
        if ((status = mpj_mpi_receive(route)) != MPJ_DONE) return status;
        if (flags_of(route) & MPJ_BULK && (status = mpj_mpi_receive_bulk(route, NULL)) != MPJ_DONE)
            return status;
    }
}

/* Ends the reader's requests. */
mpj_result mpj_mpi_cancel(mpj_route *route) {
    mpj_requests *own = route->requests;
    bool cancelled;
    if (own->has_bulk) CALL(route, cancel, &own->bulk, &cancelled);
    if (own->has_packet) CALL(route, cancel, &own->packet, &cancelled);
    own->has_packet = own->has_bulk = false;
    if (route->count) CALL(route, request_free, &own->packet);
    route->count = 0;
    return MPJ_DONE;
}
