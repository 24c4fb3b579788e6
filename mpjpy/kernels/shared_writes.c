#include "shared_writes.h"

#include "clock.h"
#include "loops.h"

enum {
    BOUNCE_BYTES = 1 << 13,
    /* A trial has four stages of this many bytes, which is at least one lap of a route or a FIFO. Each
       kind of store first brings the cache lines into the state that it leaves, and is then timed. */
    STAGE_BYTES = 1 << 20,
    STAGES = 4,
    STAGES_BETWEEN_TRIALS = 128,
};

/* Non-temporal stores are fast only in whole cache lines, so short runs meet in a bounce buffer. */
static void write_stream(mpj_take_bytes take, void *stream, char *target, size_t count, bool non_temporal) {
    _Alignas(MPJ_CACHE_LINE) char bounce[BOUNCE_BYTES];
    for (size_t size; count; target += size, count -= size) {
        size = non_temporal ? mpj_least(count, BOUNCE_BYTES - (uintptr_t)target % MPJ_CACHE_LINE) : count;
        const char *bytes = take(stream, non_temporal ? bounce : target, &size);
        if (bytes != target) mpj_chosen_loops->copy_bytes(target, bytes, size, non_temporal);
    }
    if (non_temporal && mpj_chosen_loops->flush) mpj_chosen_loops->flush();
}

static void end_trial(mpj_store_choice *choice) {
    const double *seconds = choice->seconds;
    const uint64_t *bytes = choice->timed_bytes;
    const bool is_faster = seconds[1] * (double)bytes[0] < seconds[0] * (double)bytes[1];
    *choice = (mpj_store_choice){.position = choice->position, .is_non_temporal = is_faster};
}

void mpj_pack_for_other_core(mpj_store_choice *choice, mpj_take_bytes take, void *stream, char *target,
                             size_t count) {
    const uint64_t stage = choice->position / STAGE_BYTES;
    const bool non_temporal = choice->is_non_temporal != (stage / 2 == 1);
    const bool is_timed = stage < STAGES && stage % 2;
    const double start = is_timed ? mpj_now() : 0;
    write_stream(take, stream, target, count, non_temporal);
    if (is_timed) choice->seconds[non_temporal] += mpj_now() - start, choice->timed_bytes[non_temporal] += count;
    choice->position += mpj_least(count, STAGE_BYTES);
    if (stage < STAGES && choice->position >= STAGES * STAGE_BYTES) end_trial(choice);
    if (choice->position >= STAGES_BETWEEN_TRIALS * STAGE_BYTES) choice->position = 0;
}
