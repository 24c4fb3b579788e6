/* The loops of "minloc" and "maxloc". A pair is a native value and an int32 rank, without padding. */
#ifndef MPJ_LOCATED_H
#define MPJ_LOCATED_H

#include "mpjpy/kernels/combine.h"

typedef struct {
    void (*pair_up)(char *pairs, const char *values, int32_t rank, size_t count);
    void (*take_apart)(char *values, char *ranks, const char *pairs, size_t count);
    /* A NaN wins, and a tie goes to the lower rank. The target may be either input. */
    void (*pick_winners)(mpj_op op, char *target, const char *one, const char *other, size_t count);
} mpj_located_loops;

/* Returns NULL for a type that has none. */
const mpj_located_loops *mpj_located_loops_for(mpj_type type);

#endif
