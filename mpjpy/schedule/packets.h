/* Writes and reads a channel's packets, on its direct route or else through the host. */
#ifndef MPJ_PACKETS_H
#define MPJ_PACKETS_H

#include "executor.h"

#define TRY(call)                                    \
    do {                                             \
        const mpj_result tried = (call);             \
        if (__builtin_expect(tried, 0)) return tried; \
    } while (0)

#define INLINE static inline __attribute__((always_inline))

#define HOST(run, function, ...) ((run)->host ? (run)->host->function(__VA_ARGS__) : MPJ_NEEDS_HOST)

/* Tells whether the route is known to have a free slot for a whole message of that size. */
static inline bool has_room(const mpj_channel *channel, uint64_t size) {
    const mpj_route *route = channel->out;
    return route && size <= route->capacity && route->count - route->finished < route->slots;
}

/* Sets `room->packet`, and lowers `room->size` to what fits there. */
static inline mpj_result reserve(mpj_run *run, mpj_channel *channel, mpj_room *room) {
    for (room->packet = NULL; !room->packet;) {
        mpj_route *route = channel->out;
        if (route && room->need <= route->made_for && room->least <= route->capacity) {
            const mpj_result status = mpj_reserve_slot(route);
            if (status == MPJ_DONE) {
                room->packet = route->slot;
                room->size = mpj_smaller(room->size, route->capacity);
            }
            if (status != MPJ_BLOCKED || !(run->is_buffered || run->is_stalled)) return status;
        }
        TRY(HOST(run, reserve, run, channel, room));
    }
    return MPJ_DONE;
}

/* It leaves the sequence number alone, which the reader may be polling. */
static inline void write_header(const mpj_run *run, char *packet, unsigned flags, uint64_t digest,
                                uint64_t total) {
    mpj_header *header = (mpj_header *)packet;
    header->run = mpj_le32(run->number), header->code = mpj_le16(run->code);
    header->flags = mpj_le16((uint16_t)flags);
    header->digest = mpj_le64(digest), header->total = mpj_le64(total);
}

INLINE mpj_result publish(mpj_run *run, mpj_channel *channel, size_t size, bool is_first) {
    run->must_flush |= !channel->out || channel->out->mpi;
    TRY(channel->out ? mpj_publish_slot(channel->out, size)
                     : run->host->publish(run, channel, size, is_first));
    run->moves++, channel->has_moved = true;
    return MPJ_DONE;
}

/* Tells whether all that was published has left this rank's care. */
static inline mpj_result flush(mpj_run *run, mpj_channel *channel) {
    mpj_route *route = channel->out;
    if (route && route->mpi) {
        const mpj_result status = mpj_mpi_test_sends(route, route->count);
        if (status == MPJ_BLOCKED && run->is_stalled) return HOST(run, flush, run, channel);
        TRY(status);
    }
    return channel->has_engine_sends ? HOST(run, flush, run, channel) : MPJ_DONE;
}

/* A packet that has arrived. The header is a private copy, which the peer cannot change any more. */
typedef struct {
    mpj_header header;
    const char *data;
    size_t size;
    const char *description; /* only with MPJ_DESCRIBED */
    size_t description_size;
} packet;

INLINE mpj_result peek(mpj_run *run, mpj_channel *channel, packet *found) {
    for (;;) {
        mpj_route *route = channel->in;
        const mpj_result status = route ? mpj_await_slot(route) : channel->packet ? MPJ_DONE : MPJ_CLOSED;
        if (status == MPJ_DONE) break;
        if (status != MPJ_CLOSED) return status;
        TRY(HOST(run, fetch, run, channel));
    }
    const char *start = channel->in ? channel->in->slot : channel->packet;
    mpj_header *header = &found->header;
    memcpy(header, start, sizeof *header);
    header->run = mpj_le32(header->run), header->code = mpj_le16(header->code);
    header->flags = mpj_le16(header->flags);
    header->digest = mpj_le64(header->digest), header->total = mpj_le64(header->total);
    found->data = start + sizeof *header;
    found->size = channel->in ? header->size : channel->packet_size - sizeof *header;
    return channel->in && found->size > channel->in->capacity ? MPJ_GARBLED : MPJ_DONE;
}

static inline void consume(mpj_run *run, mpj_channel *channel) {
    if (channel->in) mpj_release_slot(channel->in);
    else channel->packet = NULL;
    run->moves++, channel->has_moved = true;
}

/* Adds a message to the statistics and the trace. */
static inline void count(mpj_run *run, mpj_channel *channel, bool is_send, uint64_t nbytes) {
    mpj_counters *counters = is_send ? &channel->sent : &channel->received;
    counters->count++, ++*counters->messages, *counters->bytes += sizeof(mpj_header) + nbytes;
    if (run->is_traced) run->host->trace(run, channel, is_send, sizeof(mpj_header) + nbytes);
}

#endif
