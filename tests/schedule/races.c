/* Runs the executor on ranks that are threads, for ThreadSanitizer.

   Within a scenario, the ranks share nothing but the slots of their routes. So if the protocol lacks an
   acquire or a release, nothing else orders the accesses, and they are reported on any processor. */
#include <sched.h>

#include "fixtures.h"

enum { MOST_RANKS = 4, SLOTS = 4, STRIDE = 4096, RUNS = 60, LONGEST = 20000 };

/* Counts of int64: none, in the header's cache line, a full slot, one more, and many full routes. */
static const size_t COUNTS[] = {0, 1, (STRIDE - sizeof(mpj_header)) / 8, (STRIDE - sizeof(mpj_header)) / 8 + 1,
                                LONGEST};

static int ranks;
static char *memory[MOST_RANKS][MOST_RANKS]; /* by writer and reader */
static void (*scenario)(void);

static _Thread_local int rank, left, right;
static _Thread_local mpj_channel channels[MOST_RANKS];
static _Thread_local int64_t mine[2 * LONGEST], theirs[2 * LONGEST];

static int64_t value(int sender, uint32_t number, size_t index) {
    return ((int64_t)number * LONGEST + (int64_t)index) * MOST_RANKS + sender;
}

static int64_t total(uint32_t number, size_t index) {
    return ranks * value(0, number, index) + ranks * (ranks - 1) / 2;
}

static void fill(uint32_t number, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++) mine[i * step] = value(rank, number, i);
}

static const char DESCRIPTION[] = "the start of a frame";

static mpj_result keep_description(mpj_channel *channel, uint64_t digest, const char *data, size_t size) {
    CHECK(size == sizeof DESCRIPTION && !memcmp(data, DESCRIPTION, size));
    return MPJ_DONE;
}

static const mpj_host HOST = {.keep_description = keep_description};

static mpj_result drive(mpj_run *run, const mpj_host *host) {
    mpj_result result;
    while ((result = mpj_drive(run, host, 1e-3, true)) == MPJ_BLOCKED) continue;
    return result;
}

/* Each rank sends to the right. Every other run is strided, and more forms take turns than are kept. */
static void ring(void) {
    const mpj_step steps[] = {step_of(MPJ_SEND, &channels[right], 0, -1, false),
                              step_of(MPJ_RECEIVE, &channels[left], -1, 1, true)};
    const mpj_element element = {.pieces = &(mpj_piece){.length = 8, .unit = 1}, .count = 1, .nbytes = 8, .span = 8};
    for (uint32_t number = 1; number <= RUNS; number++) {
        const size_t count = COUNTS[number % LENGTH(COUNTS)], step = count > 1 ? 1 + number % 2 : 1;
        mpj_operand operands[2];
        mpj_layout layout;
        CHECK(mpj_layout_init(&layout, NULL, 1, &(ptrdiff_t){count}, &(ptrdiff_t){8 * step}, &element, -1, NULL));
        for (int i = 0; i < 2; i++) {
            set_operand(&operands[i], i ? theirs : mine, 8 * count);
            operands[i].digest = 1 + number / 3 % (MPJ_KEPT_DESCRIPTIONS + 1);
            if (step > 1) operands[i].only.layout = &layout;
        }
        operands[0].description = DESCRIPTION, operands[0].description_size = sizeof DESCRIPTION;
        fill(number, count, step);
        mpj_run run = run_of(steps, 2, operands, number);
        CHECK(drive(&run, &HOST) == MPJ_DONE);
        for (size_t i = 0; i < count; i++) CHECK(theirs[i * step] == value(left, number, i));
        mpj_layout_free(&layout);
    }
}

static mpj_run one_way(const mpj_step *step, mpj_operand *operand, uint32_t number) {
    fill(number, 1, 1);
    set_operand(operand, step->kind == MPJ_SEND ? mine : theirs, 8);
    return run_of(step, 1, operand, number);
}

/* Rank 0 finds each route full before its reader starts. No reply orders its later use of a slot. Then
   it closes the route, and frees the memory once the reader has left, as routes.pxi does. */
static void ahead_and_closing(void) {
    static _Atomic int last_full; /* relaxed, so it orders nothing */
    mpj_operand operand;
    for (int reader = 1; reader < ranks && rank == 0; reader++) {
        const mpj_step step = step_of(MPJ_SEND, &channels[reader], 0, -1, true);
        for (uint32_t number = 1; number <= RUNS; number++) {
            mpj_run run = one_way(&step, &operand, number);
            if (number == SLOTS + 1) {
                CHECK(mpj_advance(&run, NULL) == MPJ_BLOCKED);
                atomic_store_explicit(&last_full, ranks * MOST_RANKS + reader, memory_order_relaxed);
            }
            CHECK(drive(&run, NULL) == MPJ_DONE);
        }
        mpj_release(memory[0][reader] + MPJ_WRITER_LEFT, 1);
        while (!mpj_acquire(memory[0][reader] + MPJ_READER_LEFT)) sched_yield();
        memset(memory[0][reader], 0, MPJ_FIRST_SLOT + SLOTS * STRIDE);
    }
    if (rank == 0) return;
    while (atomic_load_explicit(&last_full, memory_order_relaxed) != ranks * MOST_RANKS + rank) sched_yield();
    const mpj_step step = step_of(MPJ_RECEIVE, &channels[0], -1, 0, true);
    for (uint32_t number = 1; number <= RUNS + 1; number++) {
        mpj_run run = one_way(&step, &operand, number);
        /* Only after the last packet does the executor ask the engine for more. */
        CHECK(drive(&run, NULL) == (number <= RUNS ? MPJ_DONE : MPJ_NEEDS_HOST));
        CHECK(number > RUNS || theirs[0] == value(0, number, 0));
    }
    mpj_release(memory[0][rank] + MPJ_READER_LEFT, 1);
}

/* In round k, a rank sends its input k ranks up, and adds what comes straight from the slots. */
static void sums(void) {
    mpj_step steps[MOST_STEPS];
    int count = 0;
    for (int k = 1; k < ranks; k++) {
        steps[count++] = step_of(MPJ_SEND, &channels[(rank + k) % ranks], 0, -1, false);
        steps[count++] = step_of(MPJ_COMBINE, &channels[(rank + ranks - k) % ranks], k > 1, 1, true);
    }
    for (uint32_t number = 1; number <= RUNS; number++) {
        const size_t length = COUNTS[number % LENGTH(COUNTS)];
        mpj_operand operands[2];
        set_operand(&operands[0], mine, 8 * length), set_operand(&operands[1], theirs, 8 * length);
        fill(number, length, 1);
        mpj_run run = run_of(steps, count, operands, number);
        run.is_collective = true;
        CHECK(drive(&run, NULL) == MPJ_DONE);
        for (size_t i = 0; i < length; i++) CHECK(theirs[i] == total(number, i));
    }
}

/* All ranks meet rank 0, which returns the outcome. Tells whether they had the same signature. */
static bool handshake(mpj_run *run, mpj_inline *data, uint32_t number) {
    mpj_step steps[MOST_STEPS];
    int count = 0;
    for (int peer = 1; peer < ranks && rank == 0; peer++)
        steps[count++] = step_of(MPJ_RECEIVE_INLINE, &channels[peer], -1, -1, true);
    for (int peer = 0; peer < ranks; peer++)
        if (!peer != !rank) steps[count++] = step_of(MPJ_SEND_INLINE, &channels[peer], -1, -1, true);
    if (rank) {
        steps[count] = step_of(MPJ_RECEIVE_INLINE, &channels[0], -1, -1, true);
        steps[count++].origin = MPJ_FROM_ALL;
    }
    const bool disagrees = number % 7 == 0, any = number % 3 == 0;
    *run = run_of(steps, count, NULL, number);
    run->is_collective = true, run->inline_data = data;
    run->signature = 1 + (disagrees && rank == ranks - 1), run->any = any && rank == 1;
    CHECK(drive(run, NULL) == MPJ_DONE);
    CHECK(run->any == any && (run->signature == 0) == disagrees);
    return !disagrees;
}

static void inline_sums(void) {
    mpj_run run;
    for (uint32_t number = 1; number <= RUNS; number++) {
        const size_t count = COUNTS[number % 3];
        mpj_vector vector = {.base = mpj_vector_methods, .reduction = &run.reduction, .values = (char *)mine,
                             .totals = (char *)theirs, .size = 8 * count};
        fill(number, count, 1);
        if (handshake(&run, &vector.base, number))
            for (size_t i = 0; i < count; i++) CHECK(theirs[i] == total(number, i));
    }
}

static void inline_blocks(void) {
    int32_t via[MOST_RANKS];
    mpj_run run;
    for (int other = 0; other < ranks; other++) via[other] = rank == 0 || other == rank ? other : 0;
    mpj_blocks blocks = {.base = mpj_blocks_methods, .via = via, .rank = rank, .ranks = ranks};
    for (uint32_t number = 1; number <= RUNS; number++) {
        unsigned sources = 0;
        blocks.size = 0;
        fill(number, rank + 1, 1);
        memcpy(mpj_blocks_room(&blocks, MPJ_LABEL_BYTES + 8 * (rank + 1)) + MPJ_LABEL_BYTES, mine, 8 * (rank + 1));
        mpj_add_block(&blocks, MPJ_EVERYONE, 8 * (rank + 1), true);
        if (!handshake(&run, &blocks.base, number)) continue;
        for (const char *label = blocks.data; label < blocks.data + blocks.size;) {
            const mpj_block block = mpj_block_at(label);
            CHECK(block.size == 8u * (block.source + 1));
            memcpy(theirs, block.data, block.size);
            CHECK(theirs[block.source] == value(block.source, number, block.source));
            sources += 1u << block.source, label = block.data + block.size;
        }
        CHECK(sources == (1u << ranks) - 1);
    }
    free(blocks.data);
}

static void *rank_main(void *number) {
    mpj_route out[MOST_RANKS], in[MOST_RANKS];
    rank = (int)(intptr_t)number, left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    for (int peer = 0; peer < ranks; peer++) {
        out[peer] = route_over(memory[rank][peer], SLOTS, STRIDE);
        in[peer] = route_over(memory[peer][rank], SLOTS, STRIDE);
        channels[peer] = channel_to(peer, &out[peer], &in[peer]);
    }
    scenario();
    return NULL;
}

int main(void) {
    void (*const scenarios[])(void) = {ring, ahead_and_closing, sums, inline_sums, inline_blocks};
    pthread_t threads[MOST_RANKS];
    mpj_loops_in_use = MPJ_KERNELS;
    mpj_use_simd(true);
    for (ranks = 2; ranks <= MOST_RANKS; ranks++) {
        for (int each = 0; each < LENGTH(scenarios); each++) {
            scenario = scenarios[each];
            for (int i = 0; i < ranks * ranks; i++) memory[i / ranks][i % ranks] = route_memory(SLOTS, STRIDE);
            for (intptr_t i = 0; i < ranks; i++) CHECK(!pthread_create(&threads[i], NULL, rank_main, (void *)i));
            for (int i = 0; i < ranks; i++) pthread_join(threads[i], NULL);
            for (int i = 0; i < ranks * ranks; i++) free(memory[i / ranks][i % ranks]);
        }
    }
    puts("done");
}
