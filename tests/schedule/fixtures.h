/* What the Cython would set up for the executor: routes, channels, operands and runs. */
#include <stdio.h>

#include "mpjpy/schedule/inline_data.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define LENGTH(array) (int)(sizeof(array) / sizeof *(array))

enum { MOST_STEPS = 8 };

/* The memory of a route has no byte to spare, so that ASan sees any access past its last slot. */
static inline char *route_memory(uint32_t slots, size_t stride) {
    return calloc(1, MPJ_FIRST_SLOT + slots * stride);
}

static inline mpj_route route_over(char *memory, uint32_t slots, size_t stride) {
    return (mpj_route){.memory = memory, .slot = memory + MPJ_FIRST_SLOT, .slots = slots, .stride = stride,
                       .capacity = stride - sizeof(mpj_header), .made_for = UINT64_MAX};
}

static inline mpj_channel channel_to(int peer, mpj_route *out, mpj_route *in) {
    static _Thread_local uint64_t statistics;
    const mpj_counters counters = {.messages = &statistics, .bytes = &statistics};
    return (mpj_channel){.out = out, .in = in, .sent = counters, .received = counters, .peer = peer};
}

static inline void set_operand(mpj_operand *operand, const void *data, size_t size) {
    *operand = (mpj_operand){.parts = &operand->only, .size = size,
                             .only = {.offset = (uintptr_t)data, .size = size}};
}

static inline mpj_step step_of(mpj_step_kind kind, mpj_channel *channel, int source, int target, bool ends_round) {
    return (mpj_step){.channel = channel, .source = source, .other = -1, .target = target, .kind = kind,
                      .origin = MPJ_FROM_HIGHER, .ends_round = ends_round};
}

/* Its reduction is a sum of int64. A thread has one run at a time. */
static inline mpj_run run_of(const mpj_step *steps, int count, const mpj_operand *operands, uint32_t number) {
    static const uintptr_t no_base;
    static _Thread_local mpj_progress progress[MOST_STEPS];
    mpj_run run = {.steps = steps, .step_count = count, .operands = operands, .bases = &no_base,
                   .progress = progress, .number = number,
                   .reduction = {.op = MPJ_SUM, .type = MPJ_I8, .element = sizeof(int64_t)}};
    mpj_start(&run);
    return run;
}
