/* A direct route carries a channel's packets in one direction, in order and without the engine.

   Within a node it is a circular array of slots in the writer's shared memory. The writer fills a
   slot and then stores its sequence number, with release order. The reader waits for that number,
   and afterwards counts the slot as read. A small message shares a cache line with its number.

   Between nodes each packet is an MPI message with a tag of the route's own (mpi_route.c).

   The writer ends a route by closing it. The reader notices that after the last packet, and then
   takes the channel's further packets from the engine. So the two ways cannot overtake each other. */
#ifndef MPJ_ROUTES_H
#define MPJ_ROUTES_H

#include <stddef.h>

#include "mpjpy/engine/mpi_calls.h"
#include "mpjpy/engine/platform.h"
#include "mpjpy/kernels/shared_writes.h"

typedef enum {
    MPJ_DONE,
    MPJ_BLOCKED,    /* it waits for a peer */
    MPJ_NEEDS_HOST, /* it must be called again with the GIL */
    MPJ_CLOSED,     /* only of a route: the writer has closed it */
    MPJ_RAISED,     /* a function of the host has raised a Python exception */
    MPJ_GARBLED,    /* a peer has sent what no schedule sends */
    MPJ_MPI_FAILED,
    MPJ_NO_MEMORY,
    MPJ_WRAPPED, /* MPJ_ACCUMULATE has changed nothing, because a sum of integers wrapped */
} mpj_result;

enum {
    MPJ_FIRST = 1,     /* the first packet of a message */
    MPJ_DESCRIBED = 2, /* the bytes start with the length of a description, and that description */
    MPJ_ANY = 4,       /* in a handshake: some rank has set `run->any` */
    MPJ_OFFER = 8,     /* through the engine: the next packets come by the route that this describes */
    MPJ_CLOSE = 16,    /* by MPI: the end of the route */
    MPJ_KEEP = 32,     /* the reader keeps the description, and later packets may have only its digest */
};

/* What starts every packet. It is little-endian. */
typedef struct {
    uint32_t sequence, size; /* set by a direct route; `size` counts the bytes that follow */
    uint32_t run;            /* the number of the plan's step or the collective call */
    uint16_t code, flags;    /* the code says which call that is */
    uint64_t digest;         /* of the description; in a handshake, the call's signature */
    uint64_t total;          /* the bytes of data in all packets of the message */
} mpj_header;

/* The words before the slots. They lie 128 bytes apart, since processors fetch lines in pairs. */
enum { MPJ_READ_COUNT = 0, MPJ_READER_LEFT = 4, MPJ_WRITER_LEFT = 128, MPJ_FIRST_SLOT = 256 };

typedef struct {
    mpj_handle handle;
    bool is_active;
} mpj_request;

/* One end of a route. */
typedef struct {
    char *memory, *slot; /* `slot` is the next one */
    size_t stride, capacity; /* of a slot: with its header, and without */
    uint32_t slots, index;
    uint32_t count;    /* the packets that this end has written or read */
    uint32_t finished; /* for the writer: those whose slots are known to be free again */
    uint64_t made_for; /* for the writer: the `need` of mpj_room beyond which it asks for a larger route */
    mpj_store_choice stores;

    /* Only between nodes. The writer has a request for each slot and for the closing packet, and the
       reader for its one slot. */
    const mpj_mpi *mpi;
    int rank, tag, error;
    mpj_request *requests;
    bool has_arrived;
} mpj_route;

mpj_result mpj_mpi_test_sends(mpj_route *route, uint32_t count);
mpj_result mpj_mpi_send(mpj_route *route, size_t size);
mpj_result mpj_mpi_close(mpj_route *route);
mpj_result mpj_mpi_test_close(mpj_route *route);
mpj_result mpj_mpi_receive(mpj_route *route);
mpj_result mpj_mpi_discard(mpj_route *route);
mpj_result mpj_mpi_cancel(mpj_route *route);

/* Asks for a cache line as for a store, so that the store itself need not wait for another core. */
static inline void mpj_prefetch_for_store(const char *address) {
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void mpj_next_slot(mpj_route *route) {
    route->slot += route->stride;
    if (++route->index == route->slots) route->index = 0, route->slot = route->memory + MPJ_FIRST_SLOT;
    route->count++;
}

/* Tells the writer whether it may fill `route->slot`. */
static inline mpj_result mpj_reserve_slot(mpj_route *route) {
    if (route->count - route->finished < route->slots) return MPJ_DONE;
    if (route->mpi) return mpj_mpi_test_sends(route, route->finished + 1);
    route->finished = mpj_acquire(route->memory + MPJ_READ_COUNT);
    return route->count - route->finished < route->slots ? MPJ_DONE : MPJ_BLOCKED;
}

static inline mpj_result mpj_publish_slot(mpj_route *route, size_t size) {
    if (route->mpi) return mpj_mpi_send(route, size);
    ((mpj_header *)route->slot)->size = (uint32_t)size;
    mpj_release(route->slot, route->count + 1);
    mpj_next_slot(route);
    /* The writer mostly waits for its peer now, and meanwhile gets ready for a like packet. */
    if (mpj_reserve_slot(route) == MPJ_DONE && size < MPJ_LONG_WRITE)
        for (const char *line = route->slot, *end = line + sizeof(mpj_header) + size; line < end; line += 64)
            mpj_prefetch_for_store(line);
    return MPJ_DONE;
}

/* Tells the reader whether `route->slot` has the next packet. */
static inline mpj_result mpj_await_slot(mpj_route *route) {
    if (route->mpi) return mpj_mpi_receive(route);
    if (mpj_acquire(route->slot) == route->count + 1) return MPJ_DONE;
    if (!mpj_acquire(route->memory + MPJ_WRITER_LEFT)) return MPJ_BLOCKED;
    return mpj_acquire(route->slot) == route->count + 1 ? MPJ_DONE : MPJ_CLOSED;
}

static inline void mpj_release_slot(mpj_route *route) {
    if (route->mpi) {
        route->has_arrived = false;
    } else {
        mpj_next_slot(route);
        mpj_release(route->memory + MPJ_READ_COUNT, route->count);
    }
}

#endif
