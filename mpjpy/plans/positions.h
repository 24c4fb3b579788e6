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

/* The rows that lie outside a rank's box. Each list has room for all rows. */
typedef struct {
    ptrdiff_t *leaving;
    ptrdiff_t *wrapped; /* those that stay only because they wrap around, by their places among all that stay */
    int32_t *dests;     /* of the leaving rows */
    ptrdiff_t leaving_count, wrapped_count;
} mpj_sorted_rows;

/* Sorts the rows of `rank`, whose own box is `box`. Returns the first row that has no owner, or -1. */
ptrdiff_t mpj_sort_rows(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                        mpj_sorted_rows *sorted);

/* Wraps `count` rows into the domain: those in the list `rows`, or without that, the last ones. */
void mpj_wrap_rows(const mpj_domain_axis *axes, const mpj_positions *x, const ptrdiff_t *rows, ptrdiff_t count);

/* Lists the rows that are not in the box `inner`, and returns their number. */
ptrdiff_t mpj_rows_outside(const mpj_positions *x, const mpj_interval *inner, ptrdiff_t *rows);

/* The coordinates on one axis that lie in `interval` once `shift` is added. */
typedef struct {
    mpj_interval interval;
    double shift;
    int axis;
    int rank_term; /* what the zone's block adds to the number of a rank */
} mpj_zone;

/* Sets the zone of a block, for positions that are shifted by `periods`. Tells whether one in `own` can lie in it. */
bool mpj_place_zone(mpj_zone *zone, const mpj_domain_axis *axis, int block, int periods, double cutoff,
                    mpj_interval own);

/* Writes a bit set for each zone, of (count + 63) / 64 words, whose bit i tells whether rows[i] is in
   the zone. The zones are in order of their axes. */
void mpj_mark_zones(const mpj_positions *x, const ptrdiff_t *rows, ptrdiff_t count, const mpj_zone *zones,
                    ptrdiff_t zone_count, uint64_t *sets);

/* Writes the intersection of two bit sets, and returns its size. */
ptrdiff_t mpj_intersect(const uint64_t *one, const uint64_t *other, ptrdiff_t words, uint64_t *both);

/* Lists those of `rows` whose bit is set. */
void mpj_marked_rows(const uint64_t *set, ptrdiff_t words, const ptrdiff_t *rows, ptrdiff_t *marked);

/* Tells whether `rank` owns a row as it is: without wrapping, though perhaps on a wall. */
bool mpj_is_own(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                ptrdiff_t row);

/* Adds `shifts`, one for each axis, to `count` rows from `first` on. */
void mpj_shift_rows(const mpj_positions *x, ptrdiff_t first, ptrdiff_t count, const double *shifts);

#endif
