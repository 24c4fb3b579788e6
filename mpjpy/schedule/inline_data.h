/* Two kinds of data that travel in a handshake without the GIL. */
#ifndef MPJ_INLINE_DATA_H
#define MPJ_INLINE_DATA_H

#include <stdlib.h>

#include "executor.h"

/* The elements of a reduction. `values` is this rank's input at first, and then `totals`. */
typedef struct {
    mpj_inline base;
    const mpj_reduction *reduction;
    const char *values;
    char *totals;
    size_t size;
} mpj_vector;

enum { MPJ_LABEL_BYTES = 16, MPJ_EVERYONE = -1 };

/* A payload on its way from one rank to another, or to all. */
typedef struct {
    char *data;
    size_t size;
    int source, dest;
    bool is_whole; /* otherwise the data follows the handshake */
} mpj_block;

/* The blocks that a rank holds, one after another, each behind a label of its other fields.

   A block reaches its rank by way of others. `via` has for each rank the peer that is nearer to it. */
typedef struct {
    mpj_inline base;
    char *data;
    size_t size, capacity;
    const int32_t *via;
    int rank, ranks;
} mpj_blocks;

extern const mpj_inline mpj_vector_methods, mpj_blocks_methods;

static inline uint32_t mpj_label_word(const char *label, int index) {
    uint32_t word;
    memcpy(&word, label + 4 * index, 4);
    return mpj_le32(word);
}

static inline mpj_block mpj_block_at(const char *label) {
    return (mpj_block){(char *)label + MPJ_LABEL_BYTES, mpj_label_word(label, 2),
                       (int32_t)mpj_label_word(label, 0), (int32_t)mpj_label_word(label, 1),
                       mpj_label_word(label, 3) != 0};
}

/* Returns room for `size` more bytes, or NULL. The blocks may have moved. */
static inline char *mpj_blocks_room(mpj_blocks *blocks, size_t size) {
    if (blocks->size + size >= blocks->capacity) {
        const size_t capacity = 2 * (blocks->size + size) + 256;
        char *larger = realloc(blocks->data, capacity);
        if (!larger) return NULL;
        blocks->data = larger, blocks->capacity = capacity;
    }
    return blocks->data + blocks->size;
}

/* Adds this rank's block, whose bytes stand in the room behind its label. */
static inline void mpj_add_block(mpj_blocks *blocks, int dest, size_t size, bool is_whole) {
    const uint32_t label[] = {mpj_le32((uint32_t)blocks->rank), mpj_le32((uint32_t)dest),
                              mpj_le32((uint32_t)size), mpj_le32((uint32_t)is_whole)};
    memcpy(blocks->data + blocks->size, label, MPJ_LABEL_BYTES);
    blocks->size += MPJ_LABEL_BYTES + size;
}

#endif
