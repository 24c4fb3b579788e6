/* The loops for x86 processors with AVX2. */
#include "loops.h"

#ifdef MPJ_HAVE_AVX2
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
/* One shuffle and one minimum serve every unit, booleans included. */
typedef struct {
    __m256i order, ceiling;
} conversion;
#include "runs.h"

INLINE bool divides_a_lane(size_t n) { return n <= 16 && !(n & (n - 1)); }

INLINE conversion conversion_for(size_t unit) {
    __m256i bytes = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    return (conversion){_mm256_xor_si256(bytes, _mm256_set1_epi8(unit ? unit - 1 : 0)),
                        _mm256_set1_epi8(unit ? -1 : 1)};
}

INLINE __m256i convert(__m256i bytes, conversion how) {
    return _mm256_min_epu8(_mm256_shuffle_epi8(bytes, how.order), how.ceiling);
}

INLINE __m256i load(const char *from) { return _mm256_loadu_si256((const __m256i *)from); }
INLINE void store(char *to, __m256i bytes) { _mm256_storeu_si256((__m256i *)to, bytes); }

INLINE void move(char *to, const char *from, size_t size, int mode, conversion how) {
    if (size == 32) {
        store(to, mode ? convert(load(from), how) : load(from));
    } else if (!mode) {
        memcpy(to, from, size);
    } else if (size == 1) {
        *to = *from != 0;
    } else {
        uint32_t word = 0;
        if (size <= 4) memcpy(&word, from, size);
        __m128i bytes = size <= 4   ? _mm_cvtsi32_si128(word)
                        : size == 8 ? _mm_loadl_epi64((const __m128i *)from)
                                    : _mm_loadu_si128((const __m128i *)from);
        bytes = _mm_shuffle_epi8(bytes, _mm256_castsi256_si128(how.order));
        bytes = _mm_min_epu8(bytes, _mm256_castsi256_si128(how.ceiling));
        memcpy(to, &bytes, size);
    }
}

DEFINE_WIDTHS(copy_converted, 1)

/* Rows of at least 32 bytes that run backwards through memory without gaps. */
OUTLINE void copy_reversed(const mpj_plane *plane) {
    const mpj_axis rows = plane->rows;
    const size_t width = plane->width, length = plane->columns.extent * width;
    const bool unpack = plane->unpack;
    char *const base = plane->memory + width - length, *const packed = plane->stream;
    conversion how = conversion_for(plane->unit);
    how.order = _mm256_xor_si256(how.order, _mm256_set1_epi8(16 - width));
    EACH_ROW({
        char *to = unpack ? memory : stream;
        const char *from = (unpack ? stream : memory) + length - 32;
        for (size_t i = 0; i < length - 32; i += 32)
            store(to + i, _mm256_permute4x64_epi64(convert(load(from - i), how), 0x4e));
        from -= length - 32;
        store(to + length - 32, _mm256_permute4x64_epi64(convert(load(from), how), 0x4e));
    })
}

static TARGET void copy(const mpj_plane *plane) {
    const mpj_axis *columns = &plane->columns;
    size_t width = plane->width;
    if (!divides_a_lane(plane->unit)) convert_any(plane);
    else if (columns->stride == -(ptrdiff_t)width && columns->step == width && !columns->indexes &&
             divides_a_lane(width) && columns->extent * width >= 32)
        copy_reversed(plane);
    else if (plane->unit == 1) copy_plain(plane);
    else copy_converted(plane);
}

const mpj_loops mpj_avx2_loops = {copy, NULL};
#endif
