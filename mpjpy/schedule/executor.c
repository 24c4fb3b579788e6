#include <sched.h>

#include "packets.h"

enum {
    /* A message is cut into about so many packets, so that the reader starts before the writer ends. */
    PACKETS = 4,
    SMALLEST_PACKET = 1 << 15,
    LARGEST_PACKET = 1 << 18,
    STREAMING_BYTES = 1 << 19, /* a route of this size keeps both ends of any message busy */
    SPINS_PER_CLOCK = 64,
};

static const double LONGEST_DRIVE = 5e-3;

/* Sending */

static bool peer_keeps(const mpj_channel *channel, uint64_t digest) {
    for (unsigned age = 1; age <= MPJ_KEPT_DESCRIPTIONS; age++)
        if (channel->digests[(channel->described - age) % MPJ_KEPT_DESCRIPTIONS] == digest) return true;
    return false;
}

static inline bool must_describe(const mpj_channel *channel, const mpj_operand *source) {
    return source->description && !(source->digest && peer_keeps(channel, source->digest));
}

/* Keeping a description costs the peer a call of its host, and reading past one costs nothing. So once
   the peer's table is full, only a random sixteenth replace an entry. A loop over more forms than fit
   then runs without the host, and a form that stays in use is soon kept. */
static bool should_keep(const mpj_channel *channel) {
    return channel->described < MPJ_KEPT_DESCRIPTIONS || (uint32_t)(channel->sent.count * 0x9E3779B9u) >> 28 == 0;
}

static size_t packet_size(const mpj_channel *channel, const mpj_operand *source) {
    if (!channel->out || channel->out->mpi) return LARGEST_PACKET;
    size_t size = SMALLEST_PACKET;
    while (size < LARGEST_PACKET && (size * PACKETS < source->size || size < source->grain)) size *= 2;
    return size;
}

static __attribute__((noinline)) mpj_result send_packet(mpj_run *run, mpj_channel *channel, mpj_progress *at) {
    const mpj_operand *source = at->operand;
    const bool is_first = at->phase == MPJ_WAITING;
    const bool describes = is_first && must_describe(channel, source);
    const size_t head = describes ? 8 + source->description_size : 0, element = run->reduction.element;
    const uint64_t left = source->size - at->moved;
    mpj_room room = {
        .least = head + mpj_smaller(left, element),
        .size = head + (left > SMALLEST_PACKET ? mpj_smaller(left, packet_size(channel, source)) : left),
        .need = run->is_buffered ? source->size : mpj_smaller(source->size, STREAMING_BYTES),
        .may_wait = !run->is_buffered,
    };
    TRY(reserve(run, channel, &room));
    size_t size = room.size - head;
    if (size < left) size -= size % (source->grain && source->grain <= size ? source->grain : element);
    char *data = room.packet + sizeof(mpj_header);
    if (describes) {
        const uint64_t length = mpj_le64(source->description_size);
        memcpy(data, &length, 8);
        memcpy(data + 8, source->description, source->description_size);
    }
    mpj_position position = at->position;
    if (size >= MPJ_LONG_WRITE && !source->grain && channel->out)
        mpj_pack_into_slot(&position, run->bases, data + head, size, &channel->out->stores);
    else
        mpj_pack_stream(&position, run->bases, data + head, size);
    const bool is_kept = describes && source->digest && should_keep(channel);
    const unsigned flags = is_first * MPJ_FIRST | describes * MPJ_DESCRIBED | is_kept * MPJ_KEEP;
    write_header(run, room.packet, flags, source->digest, source->size);
    if (is_first) count(run, channel, true, source->size);
    TRY(publish(run, channel, head + size, is_first));
    if (is_kept) channel->digests[channel->described++ % MPJ_KEPT_DESCRIPTIONS] = source->digest;
    at->position = position, at->moved += size;
    if (is_first) at->phase = MPJ_MOVING;
    return MPJ_DONE;
}

/* Most messages are short, and find a free slot. Nothing has to be decided for them. */
static inline mpj_result send_in_one_slot(mpj_run *run, mpj_channel *channel, const mpj_operand *source) {
    mpj_position position = {source->parts, 0};
    mpj_pack_stream(&position, run->bases, channel->out->slot + sizeof(mpj_header), source->size);
    write_header(run, channel->out->slot, MPJ_FIRST, source->digest, source->size);
    count(run, channel, true, source->size);
    return publish(run, channel, source->size, true);
}

static inline mpj_result send(mpj_run *run, const mpj_step *step, mpj_progress *at) {
    mpj_channel *channel = step->channel;
    if (at->phase == MPJ_WAITING) {
        const mpj_operand *source = at->operand = &run->operands[step->source];
        if (source->size < MPJ_LONG_WRITE && has_room(channel, source->size) &&
            !must_describe(channel, source))
            return send_in_one_slot(run, channel, source);
        at->position = (mpj_position){at->operand->parts, 0}, at->moved = 0;
    }
    const uint64_t total = at->operand->size;
    do TRY(send_packet(run, channel, at));
    while (run->is_buffered && at->moved < total);
    return at->moved < total ? MPJ_BLOCKED : MPJ_DONE; /* between two packets, the other steps get a turn */
}

/* Receiving */

static mpj_result combine(mpj_run *run, const mpj_step *step, uint64_t offset, const char *other,
                          size_t size) {
    char *target = mpj_address(run->operands[step->target].parts, run->bases) + offset;
    const char *own = mpj_address(run->operands[step->source].parts, run->bases) + offset;
    const bool is_lower = step->origin == MPJ_FROM_LOWER;
    return mpj_reduce(&run->reduction, target, is_lower ? other : own, is_lower ? own : other, size);
}

static mpj_result take_description(mpj_run *run, mpj_channel *channel, packet *found) {
    uint64_t length;
    if (found->size < 8) return MPJ_GARBLED;
    memcpy(&length, found->data, 8);
    if ((length = mpj_le64(length)) > found->size - 8) return MPJ_GARBLED;
    found->description = found->data + 8, found->description_size = length;
    if (found->header.flags & MPJ_KEEP)
        TRY(HOST(run, keep_description, channel, found->header.digest, found->description, length));
    found->data += 8 + length, found->size -= 8 + length;
    return MPJ_DONE;
}

/* Chooses the operand for the message that `found` starts. */
static mpj_result open_message(mpj_run *run, const mpj_step *step, mpj_progress *at, const packet *found) {
    const mpj_header *header = &found->header;
    const mpj_operand *target = &run->operands[step->target];
    while (target && (target->binding != MPJ_BOUND || target->digest != header->digest))
        target = target->alternative;
    if (!target || (header->code ^ run->code) & ~MPJ_ON_ANOTHER_THREAD)
        TRY(HOST(run, bind, run, (int)(step - run->steps), header,
                 header->flags & MPJ_DESCRIBED ? found->description : NULL,
                 header->flags & MPJ_DESCRIBED ? found->description_size : 0, &target));
    if (target->size != header->total) return MPJ_GARBLED;
    at->operand = target, at->position = (mpj_position){target->parts, 0};
    at->moved = 0, at->code = header->code, at->phase = MPJ_MOVING;
    return MPJ_DONE;
}

static mpj_result receive(mpj_run *run, const mpj_step *step, mpj_progress *at) {
    mpj_channel *channel = step->channel;
    packet found;
    if (run->is_cancelled && at->phase == MPJ_WAITING) return MPJ_DONE;
    TRY(peek(run, channel, &found));
    /* A plan's peer may have skipped a step, or added one. That must not shift the later steps. */
    const int32_t ahead = (int32_t)(found.header.run - run->number);
    if (ahead && run->is_collective) return MPJ_GARBLED;
    if (ahead > 0) return at->was_skipped = true, at->operand = NULL, MPJ_DONE;
    if (found.header.flags & MPJ_DESCRIBED) TRY(take_description(run, channel, &found));
    if (ahead < 0) return at->left_over = (uint32_t)-ahead, consume(run, channel), MPJ_BLOCKED;

    if (at->phase == MPJ_WAITING) {
        if (!(found.header.flags & MPJ_FIRST)) return MPJ_GARBLED;
        TRY(open_message(run, step, at, &found));
    }
    const uint64_t total = at->operand->size;
    if (found.size > total - at->moved) return MPJ_GARBLED;
    if (step->kind == MPJ_COMBINE) {
        if (found.size < total - at->moved && found.size % run->reduction.element) return MPJ_GARBLED;
        TRY(combine(run, step, at->moved, found.data, found.size));
    } else {
        mpj_unpack_stream(&at->position, run->bases, found.data, found.size);
    }
    consume(run, channel);
    if ((at->moved += found.size) < total) return MPJ_BLOCKED;
    count(run, channel, false, total);
    return MPJ_DONE;
}

/* The handshake */

static mpj_result send_inline(mpj_run *run, const mpj_step *step) {
    mpj_inline *data = run->signature ? run->inline_data : NULL;
    size_t size = 0;
    if (data && data->needs_host && !run->host) return MPJ_NEEDS_HOST;
    if (data) TRY(data->measure(data, step, &size));
    char *packet;
    if (has_room(step->channel, size)) {
        packet = step->channel->out->slot;
    } else {
        mpj_room room = {.least = size, .size = size, .need = size};
        TRY(reserve(run, step->channel, &room));
        packet = room.packet;
    }
    if (data) TRY(data->write(data, step, packet + sizeof(mpj_header)));
    write_header(run, packet, MPJ_FIRST | run->any * MPJ_ANY, run->signature, size);
    count(run, step->channel, true, size);
    return publish(run, step->channel, size, true);
}

static mpj_result receive_inline(mpj_run *run, const mpj_step *step, mpj_progress *at) {
    mpj_inline *data = run->inline_data;
    packet found;
    /* A rank must not send back what it has received in the same round. */
    if (step > run->steps && !step[-1].ends_round && at[-1].phase != MPJ_ENDED) return MPJ_BLOCKED;
    TRY(peek(run, step->channel, &found));
    if (found.header.run != run->number || found.header.flags & ~(MPJ_FIRST | MPJ_ANY)) return MPJ_GARBLED;
    if (found.header.digest != run->signature) run->signature = 0;
    if (data && run->signature) {
        if (data->needs_host && !run->host) return MPJ_NEEDS_HOST;
        TRY(data->read(data, step, found.data, found.size));
    }
    run->any |= found.header.flags & MPJ_ANY;
    consume(run, step->channel);
    count(run, step->channel, false, found.size);
    return MPJ_DONE;
}

/* Rounds */

static inline mpj_tickets *tickets_of(const mpj_step *step) {
    const bool sends = step->kind == MPJ_SEND || step->kind == MPJ_SEND_INLINE;
    return sends ? &step->channel->sends : &step->channel->receives;
}

static inline bool is_absent(const mpj_run *run, const mpj_step *step) {
    if (!run->is_collective || !run->operands) return false;
    return (step->source >= 0 && run->operands[step->source].binding == MPJ_ABSENT) ||
           (step->target >= 0 && run->operands[step->target].binding == MPJ_ABSENT);
}

static inline void begin_round(mpj_run *run) {
    const mpj_step *step;
    do {
        mpj_progress *at = &run->progress[run->end];
        step = &run->steps[run->end++];
        at->operand = NULL, at->left_over = 0, at->was_skipped = false, at->phase = MPJ_WAITING;
        if (is_absent(run, step)) at->phase = MPJ_ENDED;
        else if (step->channel) at->ticket = tickets_of(step)->issued++;
    } while (!step->ends_round);
}

static inline mpj_result take_local_step(mpj_run *run, const mpj_step *step) {
    const mpj_operand *source = &run->operands[step->source], *target = &run->operands[step->target];
    if (step->kind == MPJ_COMBINE)
        return combine(run, step, 0, mpj_address(run->operands[step->other].parts, run->bases), target->size);
    if (step->kind == MPJ_ACCUMULATE)
        return mpj_accumulate(run->reduction.op, target, source, run->bases) ? MPJ_DONE : MPJ_WRAPPED;
    mpj_copy_operand(target, source, run->bases);
    return MPJ_DONE;
}

static inline mpj_result take_step(mpj_run *run, const mpj_step *step, mpj_progress *at) {
    if (step->kind == MPJ_COMBINE && run->reduction.function && !run->host) return MPJ_NEEDS_HOST;
    if (!step->channel) return take_local_step(run, step);
    mpj_tickets *tickets = tickets_of(step);
    if (tickets->serving != at->ticket) return MPJ_BLOCKED;
    switch (step->kind) {
    case MPJ_SEND: TRY(send(run, step, at)); break;
    case MPJ_SEND_INLINE: TRY(send_inline(run, step)); break;
    case MPJ_RECEIVE_INLINE: TRY(receive_inline(run, step, at)); break;
    default: TRY(receive(run, step, at));
    }
    tickets->serving++;
    return MPJ_DONE;
}

void mpj_abandon_step(mpj_run *run, int step) {
    mpj_progress *at = &run->progress[step];
    if (at->phase != MPJ_ENDED) tickets_of(&run->steps[step])->serving++;
    at->phase = MPJ_ENDED, at->operand = NULL;
}

static mpj_result flush_all(mpj_run *run) {
    for (run->awaited = 0; run->awaited < run->step_count; run->awaited++) {
        const mpj_step *step = &run->steps[run->awaited];
        if (step->kind == MPJ_SEND || step->kind == MPJ_SEND_INLINE) TRY(flush(run, step->channel));
    }
    run->must_flush = false;
    return MPJ_DONE;
}

mpj_result mpj_advance(mpj_run *run, const mpj_host *host) {
    if (run->is_traced && !host) return MPJ_NEEDS_HOST;
    run->host = host, run->awaits_engine = false;
    while (run->first < run->step_count) {
        if (run->first == run->end) begin_round(run);
        int blocked = -1;
        for (int i = run->first; i < run->end; i++) {
            mpj_progress *at = &run->progress[i];
            const mpj_result status = at->phase == MPJ_ENDED ? MPJ_DONE : take_step(run, &run->steps[i], at);
            if (status == MPJ_DONE) at->phase = MPJ_ENDED;
            else if (status != MPJ_BLOCKED) return run->awaited = i, status;
            else if (blocked < 0) blocked = i;
        }
        if (blocked >= 0) return run->awaited = run->first = blocked, MPJ_BLOCKED;
        run->first = run->end;
    }
    return run->must_flush ? flush_all(run) : MPJ_DONE;
}

mpj_result mpj_drive(mpj_run *run, const mpj_host *host, double patience, bool yields) {
    double start = 0, last_move = 0;
    uint64_t moves = run->moves;
    for (unsigned spins = 1;; spins++) {
        const uint64_t before = run->moves;
        const mpj_result status = mpj_advance(run, host);
        if (status != MPJ_BLOCKED) return status;
        const bool is_idle = run->moves == before;
        if (is_idle && (run->awaits_engine || !patience)) return MPJ_BLOCKED;
        if (is_idle && yields) sched_yield();
        else if (spins % SPINS_PER_CLOCK) continue;
        const double now = mpj_now();
        if (!start) start = last_move = now;
        if (moves != run->moves) moves = run->moves, last_move = now;
        if (now - last_move > patience || now - start > LONGEST_DRIVE) return MPJ_BLOCKED;
    }
}
