#include "indexes.h"

#include "loops.h"

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define UNROLLED
#endif

/* A check keeps several vectors of results, so that no step waits for the one before it. */
enum { LANES = 16 };

/* A position is outside if it is negative or if `last` less it is. So the loops only collect sign
   bits, which every vector unit can do. A check alone uses the narrowest `word` that it can. */
#define READ(code, type, word)                                                                     \
    case code: {                                                                                   \
        const type *given = (const type *)source;                                                  \
        if (!target) {                                                                             \
            const word most = (word)-1 >> 1, top = last < (int64_t)most ? (word)last : most;       \
            word signs = 0;                                                                        \
            for (; count % LANES; count--, given++) signs |= (word)*given | (top - (word)*given);  \
            if (!count) return signs <= most;                                                      \
            word lanes[LANES] = {0};                                                               \
            for (; count; count -= LANES, given += LANES)                                          \
                UNROLLED for (int i = 0; i < LANES; i++)                                           \
                    lanes[i] |= (word)given[i] | (top - (word)given[i]);                           \
            for (int i = 0; i < LANES; i++) signs |= lanes[i];                                     \
            return signs <= most;                                                                  \
        }                                                                                          \
        const uint64_t wrap = from_end && code < MPJ_U1 ? length : 0;                              \
        uint64_t signs = 0;                                                                        \
        UNROLLED for (size_t i = 0; i < count; i++) {                                              \
            const uint64_t at = (uint64_t)given[i] + ((int64_t)given[i] < 0 ? wrap : 0);           \
            signs |= at | ((uint64_t)last - at);                                                   \
            target[i] = (ptrdiff_t)at;                                                             \
        }                                                                                          \
        return !(signs >> 63);                                                                     \
    }

#define DEFINE_READER(name, attributes)                                                            \
    static attributes bool name(mpj_type type, const char *source, size_t count, int64_t length,   \
                                bool from_end, ptrdiff_t *restrict target) {                       \
        const int64_t last = length - 1;                                                           \
        switch (type) {                                                                            \
            READ(MPJ_I1, int8_t, uint32_t)                                                         \
            READ(MPJ_I2, int16_t, uint32_t)                                                        \
            READ(MPJ_I4, int32_t, uint32_t)                                                        \
            READ(MPJ_I8, int64_t, uint64_t)                                                        \
            READ(MPJ_U1, uint8_t, uint32_t)                                                        \
            READ(MPJ_U2, uint16_t, uint32_t)                                                       \
            READ(MPJ_U4, uint32_t, uint64_t)                                                       \
            READ(MPJ_U8, uint64_t, uint64_t)                                                       \
        default: return false;                                                                     \
        }                                                                                          \
    }

DEFINE_READER(read_portably, )
#ifdef MPJ_HAVE_AVX2
DEFINE_READER(read_with_avx2, __attribute__((target("avx2"))))
#endif

bool mpj_read_indexes(mpj_type type, const char *source, size_t count, ptrdiff_t length,
                      bool from_end, ptrdiff_t *target) {
#ifdef MPJ_HAVE_AVX2
    if (mpj_chosen_loops == &mpj_avx2_loops)
        return read_with_avx2(type, source, count, length, from_end, target);
#endif
    return read_portably(type, source, count, length, from_end, target);
}
