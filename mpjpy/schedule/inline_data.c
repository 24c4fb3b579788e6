#include "inline_data.h"

/* From this size on, a rank drops the blocks that it has passed on. */
enum { MANY_BYTES = 1 << 20 };

static mpj_result measure_vector(mpj_inline *self, const mpj_step *step, size_t *size) {
    *size = ((mpj_vector *)self)->size;
    return MPJ_DONE;
}

static mpj_result write_vector(mpj_inline *self, const mpj_step *step, char *target) {
    const mpj_vector *vector = (mpj_vector *)self;
    memcpy(target, vector->values, vector->size);
    return MPJ_DONE;
}

static mpj_result read_vector(mpj_inline *self, const mpj_step *step, const char *theirs, size_t size) {
    mpj_vector *vector = (mpj_vector *)self;
    const char *own = vector->values;
    if (size != vector->size) return MPJ_GARBLED;
    vector->values = vector->totals;
    if (step->origin == MPJ_FROM_ALL) return memcpy(vector->totals, theirs, size), MPJ_DONE;
    const bool is_lower = step->origin == MPJ_FROM_LOWER;
    const char *lower = is_lower ? theirs : own, *higher = is_lower ? own : theirs;
    return mpj_reduce(vector->reduction, vector->totals, lower, higher, size);
}

const mpj_inline mpj_vector_methods = {measure_vector, write_vector, read_vector, false};

#define EACH_BLOCK(block, start, length)                                \
    for (char *label = (start), *const end = label + (length);          \
         label < end && (block = mpj_block_at(label), true); label += MPJ_LABEL_BYTES + block.size)

/* A block for everyone goes to each peer but the one from whose side it has come. */
static bool goes_to(const mpj_blocks *blocks, mpj_block block, int peer) {
    return block.dest == MPJ_EVERYONE ? blocks->via[block.source] != peer : blocks->via[block.dest] == peer;
}

static mpj_result measure_blocks(mpj_inline *self, const mpj_step *step, size_t *size) {
    const mpj_blocks *blocks = (mpj_blocks *)self;
    mpj_block block;
    size_t total = 0;
    EACH_BLOCK(block, blocks->data, blocks->size)
        if (goes_to(blocks, block, step->channel->peer)) total += MPJ_LABEL_BYTES + block.size;
    *size = total;
    return MPJ_DONE;
}

static mpj_result write_blocks(mpj_inline *self, const mpj_step *step, char *target) {
    mpj_blocks *blocks = (mpj_blocks *)self;
    const bool drops = blocks->size > MANY_BYTES;
    size_t kept = 0;
    mpj_block block;
    EACH_BLOCK(block, blocks->data, blocks->size) {
        const size_t size = MPJ_LABEL_BYTES + block.size;
        const bool goes = goes_to(blocks, block, step->channel->peer);
        if (goes) memcpy(target, label, size), target += size;
        if (drops && (!goes || block.dest == MPJ_EVERYONE))
            memmove(blocks->data + kept, label, size), kept += size;
    }
    if (drops) blocks->size = kept;
    return MPJ_DONE;
}

/* The labels are checked in this rank's copy, which the peer cannot change afterwards. */
static mpj_result read_blocks(mpj_inline *self, const mpj_step *step, const char *source, size_t size) {
    mpj_blocks *blocks = (mpj_blocks *)self;
    if (!size) return MPJ_DONE;
    char *label = mpj_blocks_room(blocks, size);
    if (!label) return MPJ_NO_MEMORY;
    memcpy(label, source, size);
    for (const char *end = label + size; label < end;) {
        if (end - label < MPJ_LABEL_BYTES) return MPJ_GARBLED;
        const mpj_block block = mpj_block_at(label);
        if (block.size > (size_t)(end - block.data) || block.source == blocks->rank || block.source < 0 ||
            block.source >= blocks->ranks || block.dest < MPJ_EVERYONE || block.dest >= blocks->ranks)
            return MPJ_GARBLED;
        label = block.data + block.size;
    }
    blocks->size += size;
    return MPJ_DONE;
}

const mpj_inline mpj_blocks_methods = {measure_blocks, write_blocks, read_blocks, false};
