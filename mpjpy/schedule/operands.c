#include "operands.h"

#include "mpjpy/kernels/float_mode.h"

enum { BOUNCE_BYTES = 16384 };

mpj_kernels mpj_loops_in_use;

typedef struct {
    mpj_position *at;
    const uintptr_t *bases;
} stream;

static const char *take_bytes(void *pointer, char *room, size_t *count) {
    const stream *self = pointer;
    const uint64_t left = self->at->part->size - self->at->offset;
    if (self->at->part->layout || left < MPJ_LONG_WRITE) {
        mpj_pack_stream(self->at, self->bases, room, *count);
        return room;
    }
    const char *start = mpj_address(self->at->part, self->bases) + self->at->offset;
    mpj_skip(self->at, *count = mpj_smaller(*count, left));
    return start;
}

void mpj_pack_into_slot(mpj_position *at, const uintptr_t *bases, char *target, size_t count,
                        mpj_store_choice *choice) {
    mpj_loops_in_use.pack_for_other_core(choice, take_bytes, &(stream){at, bases}, target, count);
}

void mpj_copy_operand(const mpj_operand *target, const mpj_operand *source, const uintptr_t *bases) {
    _Alignas(64) char bounce[BOUNCE_BYTES];
    mpj_position from = {source->parts, 0}, to = {target->parts, 0};
    for (uint64_t left = source->size, size; left; left -= size) {
        size = mpj_smaller(from.part->size - from.offset, to.part->size - to.offset);
        char *read = mpj_address(from.part, bases), *written = mpj_address(to.part, bases);
        if (!from.part->layout) {
            mpj_unpack_stream(&to, bases, read + from.offset, size);
            mpj_skip(&from, size);
        } else if (mpj_contiguous(to, bases, size)) {
            mpj_pack_stream(&from, bases, written + to.offset, size);
            mpj_skip(&to, size);
        } else if (to.part->layout && size == from.part->size && size == to.part->size &&
                   mpj_loops_in_use.copy(to.part->layout, (ptrdiff_t)written, from.part->layout,
                                         (ptrdiff_t)read)) {
            mpj_skip(&from, size);
            mpj_skip(&to, size);
        } else {
            size = mpj_smaller(size, BOUNCE_BYTES);
            mpj_pack_stream(&from, bases, bounce, size);
            mpj_unpack_stream(&to, bases, bounce, size);
        }
    }
}

static bool is_integer(const mpj_part *part) { return MPJ_BOOL < part->type && part->type < MPJ_F2; }

typedef enum { ALL_PARTS, INTEGERS, OTHERS } selection;

/* Returns whether a checked sum has wrapped. */
static bool combine_parts(mpj_op op, selection chosen, const mpj_operand *target,
                          const mpj_operand *source, const uintptr_t *bases) {
    const mpj_part *to = target->parts, *from = source->parts;
    bool wrapped = false;
    for (uint64_t left = target->size; left; left -= to->size, to++, from++)
        if (chosen == ALL_PARTS || is_integer(to) == (chosen == INTEGERS))
            wrapped |= mpj_loops_in_use.combine_into(op, to->type, to->layout,
                                                     (ptrdiff_t)mpj_address(to, bases),
                                                     mpj_address(from, bases));
    return wrapped;
}

bool mpj_accumulate(mpj_op op, const mpj_operand *target, const mpj_operand *source,
                    const uintptr_t *bases) {
    if (op == MPJ_SUM && combine_parts(MPJ_CHECKED_SUM, INTEGERS, target, source, bases)) {
        combine_parts(MPJ_DIFFERENCE, INTEGERS, target, source, bases);
        return false;
    }
    const mpj_float_mode mode = mpj_use_default_float_mode();
    combine_parts(op, op == MPJ_SUM ? OTHERS : ALL_PARTS, target, source, bases);
    mpj_restore_float_mode(mode);
    return true;
}
