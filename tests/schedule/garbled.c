/* Gives the executor packets that no schedule sends, for ASan and UBSan.

   The packet, the target and the blocks each have an allocation of their exact size. So ASan reports
   any length or offset of the peer's that is used unchecked. */
#include "fixtures.h"

enum { CAPACITY = 96, TARGET_BYTES = 64, RANKS = 3, RUN = 5, DIGEST = 77, UNTOUCHED = 0xEE };

typedef enum { MESSAGE, SUM, VECTOR, BLOCKS, RECEIVERS } receiver;

typedef struct {
    mpj_header header;
    uint32_t words[CAPACITY / 4]; /* in this processor's byte order, like the header */
} packet;

static volatile char last_byte;

static mpj_result keep_description(mpj_channel *channel, uint64_t digest, const char *data, size_t size) {
    for (size_t i = 0; i < size; i++) last_byte = data[i];
    return MPJ_DONE;
}

static mpj_result fetch(mpj_run *run, mpj_channel *channel) { return MPJ_BLOCKED; }

/* The real host answers so for a description that it has never seen. */
static mpj_result bind(mpj_run *run, int step, const mpj_header *header, const char *description, size_t size,
                       const mpj_operand **operand) {
    for (size_t i = 0; i < size; i++) last_byte = description[i];
    return MPJ_GARBLED;
}

static const mpj_host HOST = {.fetch = fetch, .keep_description = keep_description, .bind = bind};

static void write_packet(char *memory, packet sent, uint32_t sequence, size_t size) {
    mpj_header *header = &sent.header;
    header->sequence = sequence, header->run = mpj_le32(header->run), header->flags = mpj_le16(header->flags);
    header->digest = mpj_le64(header->digest), header->total = mpj_le64(header->total);
    for (int i = 0; i < LENGTH(sent.words); i++) sent.words[i] = mpj_le32(sent.words[i]);
    memcpy(memory, &sent, sizeof *header + size);
}

/* Lets rank 0 of a collective take the packets, from a slot or from the engine, until it stops. */
static mpj_result deliver(receiver kind, bool by_slot, const packet *packets, int count) {
    static const mpj_step_kind STEP_KINDS[] = {MPJ_RECEIVE, MPJ_COMBINE, MPJ_RECEIVE_INLINE, MPJ_RECEIVE_INLINE};
    char *target = malloc(TARGET_BYTES), before[TARGET_BYTES];
    int32_t *via = calloc(RANKS, sizeof *via);
    mpj_route route = route_over(route_memory(1, sizeof(packet)), 1, sizeof(packet));
    mpj_channel channel = channel_to(1, NULL, by_slot ? &route : NULL);
    const mpj_step step = step_of(STEP_KINDS[kind], &channel, 0, 0, true);
    mpj_operand operand;
    set_operand(&operand, memset(target, UNTOUCHED, TARGET_BYTES), TARGET_BYTES);
    mpj_run run = run_of(&step, 1, &operand, RUN);
    mpj_vector vector = {.base = mpj_vector_methods, .reduction = &run.reduction, .values = target,
                         .totals = target, .size = TARGET_BYTES};
    mpj_blocks blocks = {.base = mpj_blocks_methods, .via = via, .ranks = RANKS};
    run.is_collective = true, run.signature = operand.digest = DIGEST;
    run.inline_data = kind == VECTOR ? &vector.base : &blocks.base;

    mpj_result result = MPJ_BLOCKED;
    for (int i = 0; i < count && result == MPJ_BLOCKED; i++) {
        const size_t size = mpj_smaller(packets[i].header.size, CAPACITY);
        char *from_engine = malloc(channel.packet_size = sizeof(mpj_header) + size);
        write_packet(by_slot ? route.slot : from_engine, packets[i], i + 1, size);
        channel.packet = by_slot ? NULL : from_engine;
        memcpy(before, target, TARGET_BYTES);
        result = mpj_advance(&run, &HOST);
        CHECK(result != MPJ_GARBLED || (!memcmp(before, target, TARGET_BYTES) && !blocks.size));
        free(from_engine);
    }
    if (blocks.size) { /* passing the blocks on follows their labels */
        size_t size;
        blocks.data = realloc(blocks.data, blocks.size);
        via[1] = via[2] = 1;
        CHECK(blocks.base.measure(&blocks.base, &step, &size) == MPJ_DONE);
        char *passed_on = malloc(size);
        CHECK(blocks.base.write(&blocks.base, &step, passed_on) == MPJ_DONE);
        free(passed_on);
    }
    free(target), free(via), free(route.memory), free(blocks.data);
    return result;
}

#define PACKET(flags_, size_, total_, ...) \
    {{.size = size_, .run = RUN, .flags = flags_, .digest = DIGEST, .total = total_}, {__VA_ARGS__}}
#define LABEL(size, source, dest, length) PACKET(MPJ_FIRST, size, size, source, dest, length, 1)
#define CASE(kind, result, ...) {__LINE__, kind, result, {__VA_ARGS__}}

enum { DESCRIBED = MPJ_FIRST | MPJ_DESCRIBED };

/* A description's length is the first two words. Each group starts with packets that are right. */
static const struct {
    int line;
    receiver kind;
    mpj_result result;
    packet packets[2];
} CASES[] = {
    CASE(MESSAGE, MPJ_DONE, PACKET(MPJ_FIRST, 64, 64, 1)),
    CASE(MESSAGE, MPJ_DONE, PACKET(MPJ_FIRST, 40, 64, 1), PACKET(0, 24, 64, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, 65, 64, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, CAPACITY + 1, 64, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, UINT32_MAX, 64, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, 8, 8, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, 72, 72, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, 64, UINT64_MAX, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(MPJ_FIRST, 40, 64, 1), PACKET(0, 25, 65, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(0, 64, 64, 1)),
    CASE(MESSAGE, MPJ_GARBLED, {{.size = 64, .run = RUN + 1, .flags = MPJ_FIRST, .digest = DIGEST, .total = 64}}),
    CASE(MESSAGE, MPJ_GARBLED, {{.size = 64, .run = RUN, .flags = MPJ_FIRST, .digest = 1, .total = 64}}),

    CASE(MESSAGE, MPJ_DONE, PACKET(DESCRIBED, CAPACITY, 64, 24, 0)),
    CASE(MESSAGE, MPJ_DONE, PACKET(DESCRIBED | MPJ_KEEP, CAPACITY, 64, 24, 0)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED | MPJ_KEEP, CAPACITY, 64, CAPACITY - 7, 0)),
    CASE(MESSAGE, MPJ_GARBLED, {{.size = CAPACITY, .run = RUN, .flags = DESCRIBED, .digest = 1, .total = 64}, {24}}),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED, 7, 64, 0, 0)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED, CAPACITY, 64, 23, 0)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED, CAPACITY, 64, CAPACITY - 7, 0)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED, CAPACITY, 64, 24, 1)),
    CASE(MESSAGE, MPJ_GARBLED, PACKET(DESCRIBED, CAPACITY, 64, UINT32_MAX, UINT32_MAX)),

    CASE(SUM, MPJ_DONE, PACKET(MPJ_FIRST, 56, 64, 1), PACKET(0, 8, 64, 1)),
    CASE(SUM, MPJ_GARBLED, PACKET(MPJ_FIRST, 60, 64, 1)),
    CASE(SUM, MPJ_GARBLED, PACKET(MPJ_FIRST, 56, 64, 1), PACKET(0, 16, 64, 1)),

    CASE(VECTOR, MPJ_DONE, PACKET(MPJ_FIRST, 64, 64, 1)),
    CASE(VECTOR, MPJ_GARBLED, PACKET(MPJ_FIRST, 56, 64, 1)),
    CASE(VECTOR, MPJ_GARBLED, PACKET(MPJ_FIRST, 72, 64, 1)),
    CASE(VECTOR, MPJ_GARBLED, PACKET(MPJ_FIRST, UINT32_MAX, 64, 1)),
    CASE(VECTOR, MPJ_GARBLED, PACKET(DESCRIBED, 64, 64, 1)),

    CASE(BLOCKS, MPJ_DONE, LABEL(24, 1, 2, 8)),
    CASE(BLOCKS, MPJ_DONE, LABEL(CAPACITY, 2, MPJ_EVERYONE, CAPACITY - 16)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(15, 1, 2, 0)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 1, 2, 7)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 1, 2, 9)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 1, 2, UINT32_MAX)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 0, 2, 8)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, -1, 2, 8)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, RANKS, 2, 8)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 1, -2, 8)),
    CASE(BLOCKS, MPJ_GARBLED, LABEL(24, 1, RANKS, 8)),
    CASE(BLOCKS, MPJ_GARBLED, PACKET(MPJ_FIRST, 32, 32, 1, 2, 0, 1, 1, RANKS, 0, 1)),
};

static uint32_t near_a_limit(void) {
    static const uint32_t LIMITS[] = {1, RANKS, 8, MPJ_LABEL_BYTES, TARGET_BYTES, CAPACITY, 1u << 31, UINT32_MAX};
    return LIMITS[rand() % LENGTH(LIMITS)] + rand() % 3 - 1;
}

static void damage(packet *sent) {
    switch (rand() % 5) {
    case 0: sent->header.size = near_a_limit(); break;
    case 1: sent->header.total = near_a_limit(); break;
    case 2: sent->header.flags ^= 1 << rand() % 6; break;
    default: sent->words[rand() % 8] = near_a_limit();
    }
}

int main(void) {
    mpj_loops_in_use = MPJ_KERNELS;
    mpj_use_simd(true);
    for (int i = 0; i < 2 * LENGTH(CASES); i++) {
        const packet *packets = CASES[i / 2].packets;
        const mpj_result result = deliver(CASES[i / 2].kind, i % 2, packets, 1 + (packets[1].header.run != 0));
        if (result != CASES[i / 2].result)
            return fprintf(stderr, "the case of line %d has given %d\n", CASES[i / 2].line, result), 1;
    }
    /* A damaged packet may still be one that a peer could send, but never reaches other memory. */
    for (int i = 0; i < 200000; i++) {
        packet packets[2];
        memcpy(packets, CASES[rand() % LENGTH(CASES)].packets, sizeof packets);
        do damage(&packets[rand() % 2]);
        while (rand() % 2);
        const mpj_result result = deliver(rand() % RECEIVERS, i % 2, packets, 2);
        CHECK(result == MPJ_DONE || result == MPJ_BLOCKED || result == MPJ_GARBLED);
    }
    puts("done");
}
