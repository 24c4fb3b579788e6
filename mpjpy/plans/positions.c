#include "positions.h"

#include <math.h>
#include <string.h>

#include "mpjpy/kernels/float_mode.h"

/* The x87's wider registers would round differently. */
#if defined(__i386__) && !defined(__clang__)
#pragma GCC target("sse2,fpmath=sse")
#endif

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

/* Calls `function` on a copy of `*x` whose type and usual numbers of axes are constants. */
#define WITH_AXES(function, x, axes, single, ...) \
    function((mpj_positions){(x)->data, (x)->count, (x)->row_stride, (x)->axis_stride, axes, single}, __VA_ARGS__)
#define WITH_TYPE(function, x, single, ...)                                \
    ((x)->ndim == 3   ? WITH_AXES(function, x, 3, single, __VA_ARGS__)     \
     : (x)->ndim == 2 ? WITH_AXES(function, x, 2, single, __VA_ARGS__)     \
     : (x)->ndim == 1 ? WITH_AXES(function, x, 1, single, __VA_ARGS__)     \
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

static float first_float_from(double value) {
    const float nearest = (float)value;
    return nearest < value ? nextafterf(nearest, INFINITY) : nearest;
}

/* A value just below the domain can round to its upper end. That stands for the lower end, so the result
   is then the first number of the type that lies in the domain. */
static double wrapped(const mpj_domain_axis *axis, double value, bool is_single) {
    const mpj_interval domain = whole(axis);
    double rest = value - domain.low;
    if (fabs(rest) >= axis->period) rest = fmod(rest, axis->period);
    value = domain.low + (rest < 0 ? rest + axis->period : rest);
    if (!is_single) return contains(domain, value) ? value : domain.low;
    const float single = (float)value;
    if (contains(domain, single) && single < (float)domain.high) return single;
    return first_float_from(domain.low);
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

ptrdiff_t mpj_sort_rows(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                        mpj_sorted_rows *sorted) {
    const mpj_float_mode mode = mpj_use_default_float_mode();
    mpj_sorted_rows rows = {sorted->leaving, sorted->wrapped, sorted->dests, 0, 0};
    const ptrdiff_t count = mpj_rows_outside(x, box, rows.leaving);
    ptrdiff_t bad = -1;
    for (ptrdiff_t i = 0; i < count && bad < 0; i++) {
        const ptrdiff_t row = rows.leaving[i];
        const int dest = mpj_owner(axes, x, row);
        if (dest < 0) bad = row;
        else if (dest == rank) rows.wrapped[rows.wrapped_count++] = row - rows.leaving_count;
        else rows.dests[rows.leaving_count] = dest, rows.leaving[rows.leaving_count++] = row;
    }
    *sorted = rows;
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

enum { GROUP = 16, MOST_DENSE_AXES = 3 };

/* The bounds of consecutive values, in the values' type. */
typedef struct {
    union {
        float singles[GROUP];
        double doubles[GROUP];
    } low, high;
} group_bounds;

INLINE void set_bounds(group_bounds *bounds, int i, mpj_interval interval, bool is_single) {
    if (is_single) bounds->low.singles[i] = (float)interval.low, bounds->high.singles[i] = (float)interval.high;
    else bounds->low.doubles[i] = interval.low, bounds->high.doubles[i] = interval.high;
}

/* Value i of a group must lie within bounds i % period. Doubles get the shift first. */
typedef struct {
    const group_bounds *bounds;
    int period;
    bool is_single;
    double shift;
} group_test;

#ifdef __SSE2__
INLINE __m128 two_inside(const char *values, group_test test, int i) {
    const __m128d two = (__m128d)_mm_loadu_si128((const void *)(values + i * sizeof(double))) + test.shift;
    return (__m128)_mm_and_pd(_mm_cmpge_pd(two, _mm_loadu_pd(test.bounds->low.doubles + i % test.period)),
                              _mm_cmplt_pd(two, _mm_loadu_pd(test.bounds->high.doubles + i % test.period)));
}

INLINE __m128i four_inside(const char *values, group_test test, int i) {
    if (!test.is_single)
        return (__m128i)_mm_shuffle_ps(two_inside(values, test, i), two_inside(values, test, i + 2), 0x88);
    const __m128 four = (__m128)_mm_loadu_si128((const void *)(values + i * sizeof(float)));
    return (__m128i)_mm_and_ps(_mm_cmpge_ps(four, _mm_loadu_ps(test.bounds->low.singles + i % test.period)),
                               _mm_cmplt_ps(four, _mm_loadu_ps(test.bounds->high.singles + i % test.period)));
}
#endif

/* Returns a bit for each value of a group, which is set if the value passes the test. */
INLINE uint64_t group_inside(const char *values, group_test test) {
#ifdef __SSE2__
    const __m128i first = _mm_packs_epi32(four_inside(values, test, 0), four_inside(values, test, 4));
    const __m128i second = _mm_packs_epi32(four_inside(values, test, 8), four_inside(values, test, 12));
    return _mm_movemask_epi8(_mm_packs_epi16(first, second));
#else
    const ptrdiff_t size = test.is_single ? sizeof(float) : sizeof(double);
    const mpj_positions group = {(char *)values, GROUP, size, 0, 1, test.is_single};
    const mpj_positions bounds = {(char *)test.bounds, GROUP, size, sizeof test.bounds->low, 2, test.is_single};
    uint64_t bits = 0;
    for (int i = 0; i < GROUP; i++) {
        const mpj_interval interval = {load(bounds, i % test.period, 0), load(bounds, i % test.period, 1)};
        bits |= (uint64_t)contains(interval, load(group, i, 0) + test.shift) << i;
    }
    return bits;
#endif
}

INLINE ptrdiff_t rows_outside(mpj_positions x, const mpj_interval *inner, ptrdiff_t *rows) {
    const ptrdiff_t size = x.is_single ? sizeof(float) : sizeof(double);
    ptrdiff_t count = 0, row = 0;
    if (x.ndim <= MOST_DENSE_AXES && x.row_stride == x.ndim * size && (x.axis_stride == size || x.ndim == 1)) {
        /* A group of rows is `ndim` groups of values. */
        group_bounds bounds[MOST_DENSE_AXES];
        for (int axis = 0; axis < x.ndim; axis++) {
            mpj_interval interval = inner[axis];
            if (x.is_single) interval = (mpj_interval){first_float_from(interval.low), first_float_from(interval.high)};
            for (int i = axis; i < GROUP * x.ndim; i += x.ndim)
                set_bounds(&bounds[i / GROUP], i % GROUP, interval, x.is_single);
        }
        for (; row + GROUP <= x.count; row += GROUP) {
            uint64_t outside = ((uint64_t)1 << GROUP * x.ndim) - 1;
#pragma GCC unroll 3
            for (int i = 0; i < x.ndim; i++) {
                const group_test test = {&bounds[i], GROUP, x.is_single, -0.0}; /* adding that is no work */
                outside ^= group_inside(x.data + (row * x.ndim + i * GROUP) * size, test) << i * GROUP;
            }
            /* Each row keeps one bit, the lowest of its own. */
            outside |= (x.ndim > 1 ? outside >> 1 : 0) | (x.ndim > 2 ? outside >> 2 : 0);
            outside &= x.ndim == 3 ? 0x249249249249 : x.ndim == 2 ? 0x55555555 : 0xffff;
            for (; outside; outside &= outside - 1) rows[count++] = row + __builtin_ctzll(outside) / x.ndim;
        }
    }
    /* This writes every row, and advances past those that it keeps. A branch would often be mispredicted. */
    for (; row < x.count; row++) rows[count] = row, count += !is_inside(x, row, inner);
    return count;
}

ptrdiff_t mpj_rows_outside(const mpj_positions *x, const mpj_interval *inner, ptrdiff_t *rows) {
    return SPECIALIZED(rows_outside, x, inner, rows);
}

bool mpj_place_zone(mpj_zone *zone, const mpj_domain_axis *axis, int block, int periods, double cutoff,
                    mpj_interval own) {
    const volatile double shift = periods * axis->period; /* so that no fused multiply-add skips its rounding */
    zone->shift = shift, zone->rank_term = block * axis->stride;
    zone->interval = (mpj_interval){axis->edges[block] - cutoff, axis->edges[block + 1] + cutoff};
    return nextafter(own.high, -INFINITY) + shift >= zone->interval.low && own.low + shift < zone->interval.high;
}

INLINE void mark_zones(mpj_positions x, const ptrdiff_t *rows, ptrdiff_t count, const mpj_zone *zones,
                       ptrdiff_t zone_count, uint64_t *sets) {
    const ptrdiff_t words = (count + 63) / 64;
    double values[64];
    group_bounds bounds;
    for (ptrdiff_t word = 0; word < words; word++, rows += 64, count -= 64) {
        const int length = count < 64 ? count : 64;
        for (int i = length; i < 64; i++) values[i] = NAN;
        for (int i = 64; i < count && i < 128; i++) __builtin_prefetch(x.data + rows[i] * x.row_stride);
        for (ptrdiff_t number = 0; number < zone_count; number++) {
            const mpj_zone zone = zones[number];
            if (!number || zone.axis != zones[number - 1].axis)
                for (int i = 0; i < length; i++) values[i] = load(x, rows[i], zone.axis);
            set_bounds(&bounds, 0, zone.interval, false), set_bounds(&bounds, 1, zone.interval, false);
            uint64_t bits = 0;
#pragma GCC unroll 4
            for (int i = 0; i < 64; i += GROUP)
                bits |= group_inside((const char *)(values + i), (group_test){&bounds, 2, false, zone.shift}) << i;
            sets[number * words + word] = bits;
        }
    }
}

void mpj_mark_zones(const mpj_positions *x, const ptrdiff_t *rows, ptrdiff_t count, const mpj_zone *zones,
                    ptrdiff_t zone_count, uint64_t *sets) {
    if (x->is_single) WITH_AXES(mark_zones, x, 0, true, rows, count, zones, zone_count, sets);
    else WITH_AXES(mark_zones, x, 0, false, rows, count, zones, zone_count, sets);
}

ptrdiff_t mpj_intersect(const uint64_t *one, const uint64_t *other, ptrdiff_t words, uint64_t *both) {
    ptrdiff_t size = 0;
    for (ptrdiff_t i = 0; i < words; i++) size += __builtin_popcountll(both[i] = one[i] & other[i]);
    return size;
}

void mpj_marked_rows(const uint64_t *set, ptrdiff_t words, const ptrdiff_t *rows, ptrdiff_t *marked) {
    for (ptrdiff_t i = 0; i < words; i++, rows += 64)
        for (uint64_t bits = set[i]; bits; bits &= bits - 1) *marked++ = rows[__builtin_ctzll(bits)];
}

bool mpj_is_own(const mpj_domain_axis *axes, const mpj_positions *x, const mpj_interval *box, int rank,
                ptrdiff_t row) {
    for (int axis = 0; axis < x->ndim; axis++)
        if (axes[axis].period && !contains(box[axis], load(*x, row, axis))) return false;
    return mpj_owner(axes, x, row) == rank;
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
