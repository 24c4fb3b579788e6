/* The memory that a schedule's steps read and write, seen as streams of bytes. */
#ifndef MPJ_OPERANDS_H
#define MPJ_OPERANDS_H

#include <string.h>

#include "mpjpy/kernels/combine.h"

/* The loops of mpjpy/kernels, which lie in another shared library. */
extern mpj_kernels mpj_loops_in_use;

/* One array of a stream. Its address is `bases[base] + offset`, so that one part serves all arrays
   of the same dtype, shape and strides. For a layout, that address is the `shift` of layout.h. */
typedef struct {
    const mpj_layout *layout; /* NULL for contiguous bytes */
    uintptr_t offset;
    uint64_t size;
    uint32_t base;
    uint8_t type;     /* the mpj_type of its elements, if MPJ_ACCUMULATE writes it */
    bool is_constant; /* what is unpacked into it is dropped */
} mpj_part;

typedef enum {
    MPJ_BOUND,
    MPJ_UNBOUND, /* the host binds it when its message arrives */
    MPJ_ABSENT,  /* in a collective, the steps that name it are skipped */
} mpj_binding;

/* `size` bytes in a list of parts. The `description` says what they are: it is the start of a frame.
   Its `digest` stands for it on a channel whose peer keeps it. With the digest 0, the
   description is sent every time, if there is one. */
typedef struct mpj_operand {
    const mpj_part *parts;
    uint64_t size, digest;
    const struct mpj_operand *alternative; /* the same memory, for another description */
    const char *description;
    size_t description_size;
    uint64_t grain; /* as in layout.h */
    mpj_binding binding;
    mpj_part only; /* room for `parts`, if there is just one */
} mpj_operand;

typedef struct {
    const mpj_part *part;
    uint64_t offset;
} mpj_position;

static inline uint64_t mpj_smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

static inline char *mpj_address(const mpj_part *part, const uintptr_t *bases) {
    return (char *)(bases[part->base] + part->offset);
}

static inline void mpj_skip(mpj_position *at, uint64_t count) {
    if ((at->offset += count) == at->part->size) *at = (mpj_position){at->part + 1, 0};
}

static inline void mpj_move_bytes(char *to, const char *from, size_t count) {
    if (count < MPJ_LONG_WRITE) memcpy(to, from, count);
    else mpj_loops_in_use.copy_bytes(to, from, count);
}

static inline void mpj_pack_stream(mpj_position *at, const uintptr_t *bases, char *target, size_t count) {
    while (count) {
        const mpj_part *part = at->part;
        const size_t size = mpj_smaller(count, part->size - at->offset);
        char *address = mpj_address(part, bases);
        if (part->layout) mpj_loops_in_use.pack(part->layout, (ptrdiff_t)address, target, at->offset, size);
        else mpj_move_bytes(target, address + at->offset, size);
        mpj_skip(at, size);
        target += size, count -= size;
    }
}

static inline void mpj_unpack_stream(mpj_position *at, const uintptr_t *bases, const char *source,
                                     size_t count) {
    while (count) {
        const mpj_part *part = at->part;
        const size_t size = mpj_smaller(count, part->size - at->offset);
        char *address = mpj_address(part, bases);
        if (part->layout) mpj_loops_in_use.unpack(part->layout, (ptrdiff_t)address, source, at->offset, size);
        else if (!part->is_constant) mpj_move_bytes(address + at->offset, source, size);
        mpj_skip(at, size);
        source += size, count -= size;
    }
}

/* Returns the address of the next `count` bytes if they are contiguous in memory, or else NULL. */
static inline char *mpj_contiguous(mpj_position at, const uintptr_t *bases, size_t count) {
    const mpj_part *part = at.part;
    if (part->layout || part->is_constant || part->size - at.offset < count) return NULL;
    return mpj_address(part, bases) + at.offset;
}

/* Like mpj_pack_stream, by the method of shared_writes.h. */
void mpj_pack_into_slot(mpj_position *at, const uintptr_t *bases, char *target, size_t count,
                        mpj_store_choice *choice);

/* The two have the same size, and share no memory. */
void mpj_copy_operand(const mpj_operand *target, const mpj_operand *source, const uintptr_t *bases);

/* Combines each contiguous part of `source` into the same part of `target`, in order. If a sum of
   integers wraps on the way, it changes nothing and returns false. */
bool mpj_accumulate(mpj_op op, const mpj_operand *target, const mpj_operand *source,
                    const uintptr_t *bases);

#endif
