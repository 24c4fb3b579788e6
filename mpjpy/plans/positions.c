#include "positions.h"

#include <math.h>
#include <string.h>

#include "mpjpy/kernels/float_mode.h"

/* The x87's wider registers would round differently. */
#if defined(__i386__) && !defined(__clang__)
#pragma GCC target("sse2,fpmath=sse")
#endif

#define INLINE static inline __attribute__((always_inline))

/* Calls `function` on a copy of `*x` whose type and usual numbers of axes are constants. */
#define WITH_AXES(function, x, axes, single, ...) \
    function((mpj_positions){(x)->data, (x)->count, (x)->row_stride, (x)->axis_stride, axes, single}, __VA_ARGS__)
#define WITH_TYPE(function, x, single, ...)                                \
    ((x)->ndim == 3   ? WITH_AXES(function, x, 3, single, __VA_ARGS__)     \
     : (x)->ndim == 2 ? WITH_AXES(function, x, 2, single, __VA_ARGS__)     \
                      : WITH_AXES(function, x, (x)->ndim, single, __VA_ARGS__))
#define SPECIALIZED(function, x, ...) \
    ((x)->is_single ? WITH_TYPE(function, x, true, __VA_ARGS__) : WITH_TYPE(function, x, false, __VA_ARGS__))

INLINE double load(mpj_positions x, ptrdiff_t row, int axis) {
    const char *at = x.data + row * x.row_stride + axis * x.axis_stride;
    float single;
    double value;
    if (x.is_single) return memcpy(&single, at, sizeof single), single;
    return memcpy(&value, at, sizeof value), value;
}

INLINE void store(mpj_positions x, ptrdiff_t row, int axis, double value) {
    char *at = x.data + row * x.row_stride + axis * x.axis_stride;
    const float single = (float)value;
    if (x.is_single) memcpy(at, &single, sizeof single);
    else memcpy(at, &value, sizeof value);
}

INLINE bool contains(mpj_interval interval, double value) { return (value >= interval.low) & (value < interval.high); }

INLINE bool is_inside(mpj_positions x, ptrdiff_t row, const mpj_interval *box) {
    bool inside = true;
    for (int axis = 0; axis < x.ndim; axis++) inside &= contains(box[axis], load(x, row, axis));
    return inside;
}

INLINE mpj_interval whole(const mpj_domain_axis *axis) {
    return (mpj_interval){axis->edges[0], axis->edges[axis->blocks]};
}

/* A value just below the domain can round to its upper end. That stands for the lower end, so the result
   is then the first number of the type that lies in the domain. */
static double wrapped(const mpj_domain_axis *axis, double value, bool is_single) {
    const mpj_interval domain = whole(axis);
    double rest = value - domain.low;
    if (fabs(rest) >= axis->period) rest = fmod(rest, axis->period);
    value = domain.low + (rest < 0 ? rest + axis->period : rest);
    if (!is_single) return contains(domain, value) ? value : domain.low;
    const float single = (float)value, low = (float)domain.low;
    if (contains(domain, single) && single < (float)domain.high) return single;
    return low < domain.low ? nextafterf(low, INFINITY) : low;
}

/* A position on a wall is inside. For floats, the wall's nearest float counts as the wall. */
static bool is_on_wall(double wall, double value, bool is_single) {
    return value == wall || (is_single && value == (float)wall);
}

INLINE int owner(mpj_positions x, const mpj_domain_axis *axes, ptrdiff_t row) {
    int rank = 0;
    for (int number = 0; number < x.ndim; number++) {
        const mpj_domain_axis *axis = &axes[number];
        const mpj_interval domain = whole(axis);
        double value = load(x, row, number);
        if (!contains(domain, value)) {
            if (!isfinite(value)) return -1 - number;
            if (axis->period) value = wrapped(axis, value, x.is_single);
            else if (is_on_wall(domain.low, value, x.is_single)) value = domain.low;
            else if (is_on_wall(domain.high, value, x.is_single)) value = nextafter(domain.high, -INFINITY);
            else return -1 - number;
        }
        int block = 0;
        for (int count = axis->blocks, half; count > 1; count -= half)
            half = count / 2, block += half * (axis->edges[block + half] <= value);
        rank += block * axis->stride;
    }
    return rank;
}

int mpj_owner(const mpj_domain_axis *axes, const mpj_positions *x, ptrdiff_t row) { return owner(*x, axes, row); }

INLINE ptrdiff_t find_owners(mpj_positions x, const mpj_domain_axis *axes, ptrdiff_t *owners) {
    for (ptrdiff_t row = 0; row < x.count; row++)
        if ((owners[row] = owner(x, axes, row)) < 0) return row;
    return -1;
}

ptrdiff_t mpj_find_owners(const mpj_domain_axis *axes, const mpj_positions *x, ptrdiff_t *owners) {
    const mpj_float_mode mode = mpj_use_default_float_mode();
    const ptrdiff_t bad = SPECIALIZED(find_owners, x, axes, owners);
    mpj_restore_float_mode(mode);
    return bad;
}

INLINE ptrdiff_t sort_rows(mpj_positions x, const mpj_domain_axis *axes, const mpj_interval *box, int rank,
                           mpj_sorted_rows *sorted) {
    mpj_sorted_rows rows = *sorted;
    for (ptrdiff_t row = 0; row < x.count; row++) {
        if (!is_inside(x, row, box)) {
            const int dest = owner(x, axes, row);
            if (dest < 0) return row;
            if (dest != rank) {
                rows.dests[rows.leaving_count] = dest, rows.leaving[rows.leaving_count++] = row;
                continue;
            }
            rows.wrapped[rows.wrapped_count++] = rows.staying_count;
        }
        rows.staying[rows.staying_count++] = row;
    }
    *sorted = rows;
    return -1;
}

ptrdiff_t mpj_sort_rows(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                        mpj_sorted_rows *sorted) {
    const mpj_float_mode mode = mpj_use_default_float_mode();
    sorted->staying_count = sorted->leaving_count = sorted->wrapped_count = 0;
    const ptrdiff_t bad = SPECIALIZED(sort_rows, x, axes, box, rank, sorted);
    mpj_restore_float_mode(mode);
    return bad;
}

void mpj_wrap_rows(const mpj_domain_axis *axes, const mpj_positions *x, const ptrdiff_t *rows, ptrdiff_t count) {
    const mpj_float_mode mode = mpj_use_default_float_mode();
    for (ptrdiff_t i = 0; i < count; i++)
        for (int axis = 0; axis < x->ndim; axis++) {
            const ptrdiff_t row = rows ? rows[i] : x->count - count + i;
            const double value = load(*x, row, axis);
            if (axes[axis].period && !contains(whole(&axes[axis]), value))
                store(*x, row, axis, wrapped(&axes[axis], value, x->is_single));
        }
    mpj_restore_float_mode(mode);
}

/* These two write every row, and advance past those that they keep. A branch would often be mispredicted. */

INLINE ptrdiff_t rows_outside(mpj_positions x, const mpj_interval *inner, ptrdiff_t *rows) {
    ptrdiff_t count = 0;
    for (ptrdiff_t row = 0; row < x.count; row++) rows[count] = row, count += !is_inside(x, row, inner);
    return count;
}

INLINE ptrdiff_t rows_within(mpj_positions x, int axis, double shift, mpj_interval zone, const ptrdiff_t *rows,
                             ptrdiff_t count, ptrdiff_t *found) {
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t row = rows[i];
        found[kept] = row, kept += contains(zone, load(x, row, axis) + shift);
    }
    return kept;
}

ptrdiff_t mpj_rows_outside(const mpj_positions *x, const mpj_interval *inner, ptrdiff_t *rows) {
    return SPECIALIZED(rows_outside, x, inner, rows);
}

ptrdiff_t mpj_rows_within(const mpj_positions *x, int axis, double shift, mpj_interval zone, const ptrdiff_t *rows,
                          ptrdiff_t count, ptrdiff_t *found) {
    return x->is_single ? WITH_AXES(rows_within, x, 0, true, axis, shift, zone, rows, count, found)
                        : WITH_AXES(rows_within, x, 0, false, axis, shift, zone, rows, count, found);
}

INLINE ptrdiff_t first_stray(mpj_positions x, const mpj_domain_axis *axes, const mpj_interval *box, int rank,
                             const ptrdiff_t *rows, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        if (is_inside(x, rows[i], box)) continue;
        if (mpj_owner(axes, &x, rows[i]) != rank) return rows[i];
        for (int axis = 0; axis < x.ndim; axis++)
            if (axes[axis].period && !contains(box[axis], load(x, rows[i], axis))) return rows[i];
    }
    return -1;
}

ptrdiff_t mpj_first_stray(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                          const ptrdiff_t *rows, ptrdiff_t count) {
    return SPECIALIZED(first_stray, x, axes, box, rank, rows, count);
}

INLINE void shift_rows(mpj_positions x, ptrdiff_t first, ptrdiff_t count, int axis, double shift) {
    for (ptrdiff_t row = first; row < first + count; row++) store(x, row, axis, load(x, row, axis) + shift);
}

void mpj_shift_rows(const mpj_positions *x, ptrdiff_t first, ptrdiff_t count, const double *shifts) {
    for (int axis = 0; axis < x->ndim; axis++) {
        if (!shifts[axis]) continue;
        if (x->is_single) WITH_AXES(shift_rows, x, 0, true, first, count, axis, shifts[axis]);
        else WITH_AXES(shift_rows, x, 0, false, first, count, axis, shifts[axis]);
    }
}
