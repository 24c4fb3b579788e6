#include "combine.h"

#include <math.h>

#include "loops.h"

#if defined(__GNUC__) && !defined(__clang__)
/* A fused multiply-add, or the x87's wider registers, would round differently. */
#pragma GCC optimize("tree-vectorize", "vect-cost-model=cheap", "fp-contract=off")
#ifdef __i386__
#pragma GCC target("sse2,fpmath=sse")
#endif
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#pragma STDC FP_CONTRACT OFF
#define INDEPENDENT
#endif

#define UNALIGNED(name, type) typedef type __attribute__((aligned(1), may_alias)) name
UNALIGNED(i1, int8_t);
UNALIGNED(i2, int16_t);
UNALIGNED(i4, int32_t);
UNALIGNED(i8, int64_t);
UNALIGNED(u1, uint8_t);
UNALIGNED(u2, uint16_t);
UNALIGNED(u4, uint32_t);
UNALIGNED(u8, uint64_t);
UNALIGNED(f4, float);
UNALIGNED(f8, double);

/* Runs of `width` bytes, which lie along `rows` in the target and in `lower`. Only a checked
   sum returns true, if it has wrapped. */
typedef bool loop(char *target, const char *lower, const char *higher, size_t width,
                  const mpj_axis *rows);

#define EACH_RUN(type, width, ...)                         \
    const mpj_axis axis = *rows;                           \
    const size_t n = (width) / sizeof(type);               \
    const type *y = (const type *)higher;                  \
    for (size_t row = 0; row < axis.extent; row++, y += n) { \
        const ptrdiff_t at = mpj_offset(&axis, row);       \
        type *to = (type *)(target + at);                  \
        const type *x = (const type *)(lower + at);        \
        __VA_ARGS__                                            \
    }

#define EACH_ELEMENT(type, expression, width)                                                  \
    {                                                                                          \
        EACH_RUN(type, width, INDEPENDENT for (size_t i = 0; i < n; i++) {                     \
            const type a = x[i], b = y[i];                                                     \
            to[i] = expression;                                                                \
        })                                                                                     \
    }

/* Rows of a few elements, such as vectors in space, are too short for a general loop. */
#define LOOP(name, type, expression)                                                           \
    static bool name(char *target, const char *lower, const char *higher, size_t width,        \
                     const mpj_axis *rows) {                                                   \
        if (width == sizeof(type)) EACH_ELEMENT(type, expression, sizeof(type))                \
        else if (width == 2 * sizeof(type)) EACH_ELEMENT(type, expression, 2 * sizeof(type))   \
        else if (width == 3 * sizeof(type)) EACH_ELEMENT(type, expression, 3 * sizeof(type))   \
        else EACH_ELEMENT(type, expression, width)                                             \
        return false;                                                                          \
    }

/* The top bit of `wraps` tells whether the sum s of a and b has wrapped. */
#define CHECKED_SUM(name, type, wraps)                                                         \
    static bool name(char *target, const char *lower, const char *higher, size_t width,        \
                     const mpj_axis *rows) {                                                   \
        type any = 0;                                                                          \
        if (width == sizeof(type)) {                                                           \
            EACH_RUN(type, width, const type a = *x, b = *y, s = a + b; *to = s, any |= wraps;) \
        } else {                                                                               \
            EACH_RUN(type, width, INDEPENDENT for (size_t i = 0; i < n; i++) {                 \
                const type a = x[i], b = y[i], s = a + b;                                      \
                to[i] = s, any |= wraps;                                                       \
            })                                                                                 \
        }                                                                                      \
        return any >> (8 * sizeof(type) - 1);                                                  \
    }

#define ORDERED(type)                       \
    LOOP(min_##type, type, b < a ? b : a)   \
    LOOP(max_##type, type, b > a ? b : a)

#define INTEGERS(bytes)                                                   \
    LOOP(sum_u##bytes, u##bytes, a + b)                                   \
    LOOP(difference_u##bytes, u##bytes, a - b)                            \
    LOOP(prod_u##bytes, u##bytes, 1u * a * b)                             \
    CHECKED_SUM(checked_sum_i##bytes, u##bytes, (a ^ s) & (b ^ s))        \
    CHECKED_SUM(checked_sum_u##bytes, u##bytes, (a & b) | ((a | b) & ~s)) \
    ORDERED(i##bytes)                                                     \
    ORDERED(u##bytes)

/* Processors differ in which NaN comes out, so each is replaced by the one NaN. */
#define ONE_NAN(value) ((value) != (value) ? NAN : (value))
#define EXTREME(beats) (((a != a) | (b != b)) ? NAN : b beats a ? b : a)

#define FLOATS(type, complex)                                                                  \
    LOOP(sum_##type, type, ONE_NAN(a + b))                                                     \
    LOOP(prod_##type, type, ONE_NAN(a * b))                                                    \
    LOOP(min_##type, type, EXTREME(<))                                                         \
    LOOP(max_##type, type, EXTREME(>))                                                         \
    static bool prod_##complex(char *target, const char *lower, const char *higher,            \
                               size_t width, const mpj_axis *rows) {                           \
        EACH_RUN(type, width, for (size_t i = 0; i < n; i += 2) {                              \
            /* Volatile, since a vectorizer may fuse this pattern whatever it is told. */      \
            volatile type both = x[i + 1] * y[i + 1], mixed = x[i + 1] * y[i];                 \
            volatile type first = x[i] * y[i], other = x[i] * y[i + 1];                        \
            const type real = first - both, imaginary = other + mixed;                         \
            to[i] = ONE_NAN(real), to[i + 1] = ONE_NAN(imaginary);                             \
        })                                                                                     \
        return false;                                                                          \
    }

static float widened(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    const float size = exponent == 31 ? fraction ? NAN : INFINITY
                       : exponent     ? (float)(fraction + 1024) * (1 << exponent) * 0x1p-25f
                                      : fraction * 0x1p-24f;
    return half >> 15 ? -size : size;
}

/* Rounds to the nearest float16. */
static uint16_t narrowed(float value) {
    if (value != value) return 0x7e00;
    const uint16_t sign = signbit(value) ? 0x8000 : 0;
    const float size = fabsf(value);
    if (size >= 65520) return sign | 0x7c00;
    int exponent = 0;
    while (size >= (2 << exponent) * 0x1p-14f) exponent++;
    volatile float units = size * 0x1p24f / (1 << exponent) + 0x1p23f; /* drops the fraction */
    return sign | ((exponent << 10) + (int)(units - 0x1p23f));
}

static float least(float a, float b) { return EXTREME(<); }
static float greatest(float a, float b) { return EXTREME(>); }

LOOP(min_f2, u2, narrowed(least(widened(a), widened(b))))
LOOP(max_f2, u2, narrowed(greatest(widened(a), widened(b))))
INTEGERS(1)
INTEGERS(2)
INTEGERS(4)
INTEGERS(8)
FLOATS(f4, c8)
FLOATS(f8, c16)
LOOP(and_bits, u1, a & b)
LOOP(or_bits, u1, a | b)
LOOP(xor_bits, u1, a ^ b)
LOOP(and_truth, u1, (a != 0) & (b != 0))
LOOP(or_truth, u1, (a | b) != 0)
LOOP(xor_truth, u1, (a != 0) ^ (b != 0))

#define INTEGER(sign, bytes)                                                                      \
    {sum_u##bytes, prod_u##bytes, min_##sign##bytes, max_##sign##bytes, and_bits, or_bits, xor_bits, \
     checked_sum_##sign##bytes, difference_u##bytes}

static loop *const LOOPS[MPJ_TYPES][MPJ_OPS] = {
    {or_truth, and_truth, and_truth, or_truth, and_truth, or_truth, xor_truth},
    INTEGER(i, 1), INTEGER(i, 2), INTEGER(i, 4), INTEGER(i, 8),
    INTEGER(u, 1), INTEGER(u, 2), INTEGER(u, 4), INTEGER(u, 8),
    {NULL, NULL, min_f2, max_f2},
    {sum_f4, prod_f4, min_f4, max_f4},
    {sum_f8, prod_f8, min_f8, max_f8},
    {sum_f4, prod_c8},
    {sum_f8, prod_c16},
};

static const mpj_axis ONCE = {1, 0, NULL, 0};

void mpj_combine(mpj_op op, mpj_type type, char *target, const char *lower, const char *higher,
                 size_t nbytes) {
    LOOPS[type][op](target, lower, higher, nbytes, &ONCE);
}

static void reverse_units(char *data, size_t nbytes, size_t unit) {
    for (; nbytes; data += unit, nbytes -= unit)
        for (size_t low = 0, high = unit - 1; low < high; low++, high--) {
            const char byte = data[low];
            data[low] = data[high], data[high] = byte;
        }
}

static bool descend(loop *combine, const mpj_layout *layout, int depth, char *memory,
                    const char *stream) {
    const mpj_axis *axis = depth < layout->ndim ? &layout->axes[depth] : &ONCE;
    const size_t width = layout->item.nbytes, unit = layout->item.pieces->unit;
    if (unit < 2 && depth >= layout->ndim - 1) return combine(memory, memory, stream, width, axis);
    bool wrapped = false;
    if (depth == layout->ndim) {
        reverse_units(memory, width, unit);
        wrapped = combine(memory, memory, stream, width, axis);
        reverse_units(memory, width, unit);
    } else
        for (size_t i = 0; i < axis->extent; i++)
            wrapped |= descend(combine, layout, depth + 1, memory + mpj_offset(axis, i),
                               stream + i * axis->step);
    return wrapped;
}

bool mpj_combine_into(mpj_op op, mpj_type type, const mpj_layout *layout, ptrdiff_t shift,
                      const char *stream) {
    return descend(LOOPS[type][op], layout, 0, mpj_shifted(layout->base, shift), stream);
}

void mpj_add_halves(uint16_t *values, const uint16_t *terms, const ptrdiff_t *cells, float *totals,
                    size_t count) {
    for (size_t i = 0; i < count; i++) totals[cells[i]] = widened(values[i]);
    for (size_t i = 0; i < count; i++) totals[cells[i]] += widened(terms[i]);
    for (size_t i = 0; i < count; i++) values[i] = narrowed(totals[cells[i]]);
}

/* The inverse of a power of two is exact, and a product is several times as fast. */
#define DIVIDE(type)                                                            \
    do {                                                                        \
        type *x = (type *)data;                                                 \
        const type by = (type)divisor, inverse = 1 / by;                        \
        if (divisor & (divisor - 1))                                            \
            for (size_t i = 0; i < nbytes / sizeof(type); i++) x[i] /= by;      \
        else                                                                    \
            for (size_t i = 0; i < nbytes / sizeof(type); i++) x[i] *= inverse; \
    } while (0)

void mpj_divide(mpj_type type, char *data, size_t nbytes, int divisor) {
    if (type == MPJ_F4 || type == MPJ_C8) DIVIDE(f4);
    else DIVIDE(f8);
}

/* All the bits of the absolute values, in one word. */
#define BOUND(bytes)                                                                      \
    case MPJ_I##bytes:                                                                    \
    case MPJ_U##bytes: {                                                                  \
        uint##bytes##_word all = 0;                                                       \
        const u##bytes *words = (const u##bytes *)data;                                   \
        const uint##bytes##_word is_signed = type == MPJ_I##bytes;                        \
        for (size_t i = 0; i < nbytes / bytes; i++) {                                     \
            const uint##bytes##_word negative = words[i] >> (8 * bytes - 1) & is_signed;  \
            all |= (words[i] ^ -negative) + negative;                                     \
        }                                                                                 \
        return (double)all;                                                               \
    }

typedef uint8_t uint1_word;
typedef uint16_t uint2_word;
typedef uint32_t uint4_word;
typedef uint64_t uint8_word;

double mpj_bound(mpj_type type, const char *data, size_t nbytes) {
    switch (type) {
        BOUND(1)
        BOUND(2)
        BOUND(4)
        BOUND(8)
    default: return 0;
    }
}
