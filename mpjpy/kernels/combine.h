/* The arithmetic of reductions. It gives the same bits on every processor. */
#ifndef MPJ_COMBINE_H
#define MPJ_COMBINE_H

#include "shared_writes.h"

/* The last two are for integers: a sum that reports wrapping, and the difference that undoes it. */
typedef enum {
    MPJ_SUM, MPJ_PROD, MPJ_MIN, MPJ_MAX, MPJ_AND, MPJ_OR, MPJ_XOR, MPJ_CHECKED_SUM, MPJ_DIFFERENCE,
    MPJ_OPS
} mpj_op;

typedef enum {
    MPJ_BOOL, MPJ_I1, MPJ_I2, MPJ_I4, MPJ_I8, MPJ_U1, MPJ_U2, MPJ_U4, MPJ_U8,
    MPJ_F2, MPJ_F4, MPJ_F8, MPJ_C8, MPJ_C16, MPJ_TYPES
} mpj_type;

/* target[i] = lower[i] op higher[i], in `nbytes` of native elements at any alignment. The target
   may be either input. Integers wrap, and a NaN wins. The op must exist for the type. */
void mpj_combine(mpj_op op, mpj_type type, char *target, const char *lower, const char *higher,
                 size_t nbytes);

/* Combines a packed stream of native elements into a layout of such, in order.
   The layout may have the other byte order. Returns whether MPJ_CHECKED_SUM has wrapped. */
bool mpj_combine_into(mpj_op op, mpj_type type, const mpj_layout *layout, ptrdiff_t shift,
                      const char *stream);

/* Adds float16 `terms` to `values`. Those with the same number in `cells` belong to one cell, whose
   total is found in `totals` and rounded once. */
void mpj_add_halves(uint16_t *values, const uint16_t *terms, const ptrdiff_t *cells, float *totals,
                    size_t count);

/* Divides floats, or both parts of complex numbers, in place. */
void mpj_divide(mpj_type type, char *data, size_t nbytes, int divisor);

/* Returns no less than the largest absolute value of some integers, and at most twice that. */
double mpj_bound(mpj_type type, const char *data, size_t nbytes);

/* The loops that another shared library calls, through pointers. */
typedef struct {
    __typeof__(mpj_pack) *pack;
    __typeof__(mpj_unpack) *unpack;
    __typeof__(mpj_copy) *copy;
    __typeof__(mpj_copy_bytes) *copy_bytes;
    __typeof__(mpj_pack_for_other_core) *pack_for_other_core;
    __typeof__(mpj_combine) *combine;
    __typeof__(mpj_combine_into) *combine_into;
} mpj_kernels;

#define MPJ_KERNELS                                                                                   \
    ((mpj_kernels){mpj_pack, mpj_unpack, mpj_copy, mpj_copy_bytes, mpj_pack_for_other_core, mpj_combine, \
                   mpj_combine_into})

#endif
