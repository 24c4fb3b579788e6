/* The loops over the positions of particles. They compute in double precision, and wrap in the default
   floating-point mode, so that all ranks find the same owner for a position. */
#ifndef MPJ_POSITIONS_H
#define MPJ_POSITIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An array of native floats or doubles, with a row for each particle, at any alignment. */
typedef struct {
    char *data;
    ptrdiff_t count, row_stride, axis_stride;
    int ndim;
    bool is_single;
} mpj_positions;

/* The coordinates from `low` up to, but not including, `high`. */
typedef struct {
    double low, high;
} mpj_interval;

/* One axis of a domain. The ranks of adjacent blocks differ by `stride`. */
typedef struct {
    const double *edges; /* blocks + 1 of them */
    int blocks, stride;
    double period; /* 0 between walls */
} mpj_domain_axis;

/* Returns the rank that owns a row, or -1 - a if its coordinate on axis a has no owner. */
int mpj_owner(const mpj_domain_axis *axes, const mpj_positions *x, ptrdiff_t row);

/* Writes the owner of each row. Returns the first row that has none, or -1. */
ptrdiff_t mpj_find_owners(const mpj_domain_axis *axes, const mpj_positions *x, ptrdiff_t *owners);

/* Rows by their owners. Each list has room for all rows. */
typedef struct {
    ptrdiff_t *staying, *leaving;
    ptrdiff_t *wrapped; /* the places in `staying` of rows that stay only because they wrap around */
    int32_t *dests;     /* of the leaving rows */
    ptrdiff_t staying_count, leaving_count, wrapped_count;
} mpj_sorted_rows;

/* Sorts the rows of `rank`, whose own box is `box`. Returns the first row that has no owner, or -1. */
ptrdiff_t mpj_sort_rows(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                        mpj_sorted_rows *sorted);

/* Wraps `count` rows into the domain: those in the list `rows`, or without that, the last ones. */
void mpj_wrap_rows(const mpj_domain_axis *axes, const mpj_positions *x, const ptrdiff_t *rows, ptrdiff_t count);

/* Lists the rows that are not in the box `inner`, and returns their number. */
ptrdiff_t mpj_rows_outside(const mpj_positions *x, const mpj_interval *inner, ptrdiff_t *rows);

/* Returns the first of `rows` that `rank` does not own as it is, or -1. */
ptrdiff_t mpj_first_stray(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                          const ptrdiff_t *rows, ptrdiff_t count);

/* Lists those of `rows` whose coordinate on `axis`, plus `shift`, is in `zone`. Returns their number. */
ptrdiff_t mpj_rows_within(const mpj_positions *x, int axis, double shift, mpj_interval zone, const ptrdiff_t *rows,
                          ptrdiff_t count, ptrdiff_t *found);

/* Adds `shifts`, one for each axis, to `count` rows from `first` on. */
void mpj_shift_rows(const mpj_positions *x, ptrdiff_t first, ptrdiff_t count, const double *shifts);

#endif
