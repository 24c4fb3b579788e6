/* The loops for x86 processors with AVX2. */
#include "loops.h"

#ifdef MPJ_HAVE_AVX2
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,prfchw")))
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

/* A long run. Prefetching both ends hides the time to get lines that another core holds. */
INLINE void copy_lines(char *to, const char *from, size_t width, conversion how, bool bypass) {
    enum { LINE = MPJ_CACHE_LINE, AHEAD = 32 * LINE };
    size_t i = 0;
    if (bypass && (uintptr_t)to % LINE) {
        move(to, from, 32, 1, how);
        move(to + 32, from + 32, 32, 1, how);
        i = -(uintptr_t)to % LINE;
    }
    for (size_t next = LINE; next < AHEAD; next += LINE) {
        __builtin_prefetch(from + next);
        if (!bypass) __builtin_prefetch(to + next, 1);
    }
    for (; i + LINE <= width; i += LINE) {
        if (i + AHEAD < width) {
            __builtin_prefetch(from + i + AHEAD);
            if (!bypass) __builtin_prefetch(to + i + AHEAD, 1);
        }
        for (size_t at = i; at < i + LINE; at += 32)
            if (bypass) _mm256_stream_si256((__m256i *)(to + at), convert(load(from + at), how));
            else move(to + at, from + at, 32, 1, how);
    }
    for (; i < width; i += 32) {
        size_t at = mpj_least(i, width - 32);
        move(to + at, from + at, 32, 1, how);
    }
}

OUTLINE void copy_long_runs(const mpj_plane *plane) {
    const mpj_axis rows = plane->rows, columns = plane->columns;
    const size_t width = plane->width, unit = plane->unit ? plane->unit : 1;
    char *const base = plane->memory, *const packed = plane->stream;
    const conversion how = conversion_for(plane->unit);
    EACH_ROW(for (size_t i = 0; i < columns.extent; i++, stream += columns.step) {
        char *run = memory + mpj_offset(&columns, i);
        /* Bypassing stores start on a line, which must not lie inside a unit. */
        if (plane->non_temporal && (uintptr_t)run % unit == 0) copy_lines(run, stream, width, how, true);
        else copy_lines(plane->unpack ? run : stream, plane->unpack ? stream : run, width, how, false);
    })
}

static TARGET void copy_bytes(char *to, const char *from, size_t count, bool non_temporal) {
    enum { LINE = MPJ_CACHE_LINE, AHEAD = 32 * LINE };
    const size_t head = mpj_least(count, -(uintptr_t)to % LINE);
    size_t i = head;
    memcpy(to, from, head);
    for (; non_temporal && i + LINE <= count; i += LINE) {
        _mm256_stream_si256((__m256i *)(to + i), load(from + i));
        _mm256_stream_si256((__m256i *)(to + i + 32), load(from + i + 32));
    }
    for (; i + LINE <= count; i += LINE) {
        if (i + AHEAD < count) __builtin_prefetch(from + i + AHEAD), __builtin_prefetch(to + i + AHEAD, 1);
        store(to + i, load(from + i));
        store(to + i + 32, load(from + i + 32));
    }
    memcpy(to + i, from + i, count - i);
}

OUTLINE void copy_plain_runs(const mpj_plane *plane) {
    const mpj_axis rows = plane->rows, columns = plane->columns;
    char *const base = plane->memory, *const packed = plane->stream;
    EACH_ROW(for (size_t i = 0; i < columns.extent; i++, stream += columns.step) {
        char *run = memory + mpj_offset(&columns, i);
        copy_bytes(plane->unpack ? run : stream, plane->unpack ? stream : run, plane->width, plane->non_temporal);
    })
}

/* From this width on, memcpy takes evenly spaced runs from memory faster than a prefetching loop. */
enum { MEDIUM_RUN = 512 };

static TARGET void copy(const mpj_plane *plane) {
    const mpj_axis *columns = &plane->columns;
    size_t width = plane->width;
    if (!divides_a_lane(plane->unit)) convert_any(plane);
    else if (columns->stride == -(ptrdiff_t)width && columns->step == width && !columns->indexes &&
             divides_a_lane(width) && columns->extent * width >= 32)
        copy_reversed(plane);
    else if (width >= MPJ_LONG_RUN && plane->unit == 1) copy_plain_runs(plane);
    else if (width >= MPJ_LONG_RUN && !plane->in_own_cache) copy_long_runs(plane);
    else if (plane->unit == 1 && width >= MEDIUM_RUN && plane->uncached && !columns->indexes)
        copy_long(plane);
    else if (plane->unit == 1) copy_short(plane);
    else if (plane->unit == width && width <= 8) mpj_portable_loops.copy(plane); /* a scalar swap */
    else copy_converted(plane);
}

/* Lines of items that lie side by side. */
typedef struct {
    char *start;
    ptrdiff_t pitch;
} matrix;

#define UNROLLED _Pragma("GCC unroll 16")
#define INTERLEAVE(half, a, b, width)                 \
    (width == 1   ? _mm256_unpack##half##_epi8(a, b)  \
     : width == 2 ? _mm256_unpack##half##_epi16(a, b) \
     : width == 4 ? _mm256_unpack##half##_epi32(a, b) \
                  : _mm256_unpack##half##_epi64(a, b))

/* Turns 16 bytes of each of 2n lines into 32 bytes of each of n lines, where n = 16 / width. */
INLINE void transpose_block(matrix to, matrix from, int width, conversion how) {
    const int n = 16 / width;
    __m256i v[16], next[16];
    UNROLLED for (int i = 0; i < n; i++) v[i] =
        _mm256_loadu2_m128i((const __m128i *)(from.start + (i + n) * from.pitch),
                            (const __m128i *)(from.start + i * from.pitch));
    UNROLLED for (int round = 1; round < n; round *= 2) {
        UNROLLED for (int i = 0; i < n / 2; i++) {
            next[2 * i] = INTERLEAVE(lo, v[i], v[i + n / 2], width);
            next[2 * i + 1] = INTERLEAVE(hi, v[i], v[i + n / 2], width);
        }
        UNROLLED for (int i = 0; i < n; i++) v[i] = next[i];
    }
    UNROLLED for (int i = 0; i < n; i++) store(to.start + i * to.pitch, convert(v[i], how));
}

INLINE matrix corner(matrix m, size_t line, size_t byte) {
    return (matrix){m.start + (ptrdiff_t)line * m.pitch + byte, m.pitch};
}

/* A block at an edge overlaps its neighbour. The caller keeps one dimension to a tile's size. */
INLINE void transpose_matrix(matrix to, matrix from, size_t lines, size_t items, int width,
                             size_t unit) {
    const conversion how = conversion_for(unit);
    const size_t n = 16 / width, tile = MPJ_TILE_BYTES / width;
    for (size_t first = 0; first < items; first += tile)
        for (size_t l = 0; l < lines; l += 2 * n) {
            size_t line = mpj_least(l, lines - 2 * n), end = mpj_least(first + tile, items);
            for (size_t i = first; i < end; i += n) {
                size_t item = mpj_least(i, items - n);
                transpose_block(corner(to, item, line * width), corner(from, line, item * width),
                                width, how);
            }
        }
}

static TARGET bool transpose(const mpj_plane *plane) {
    const size_t width = plane->width, rows = plane->rows.extent, columns = plane->columns.extent;
    if (!divides_a_lane(width) || plane->columns.indexes) return false;
    matrix memory = {plane->memory, plane->columns.stride};
    matrix stream = {plane->stream, (ptrdiff_t)plane->rows.step};
    if (plane->rows.stride == -(ptrdiff_t)width) {
        memory.start -= (rows - 1) * width;
        stream = (matrix){corner(stream, rows - 1, 0).start, -stream.pitch};
    } else if (plane->rows.stride != (ptrdiff_t)width) {
        return false;
    }
    matrix to = plane->unpack ? memory : stream, from = plane->unpack ? stream : memory;
    size_t lines = plane->unpack ? rows : columns, items = plane->unpack ? columns : rows;
    if (lines * width < 32 || items * width < 16) return false;
    switch (width) {
    case 1: transpose_matrix(to, from, lines, items, 1, plane->unit); break;
    case 2: transpose_matrix(to, from, lines, items, 2, plane->unit); break;
    case 4: transpose_matrix(to, from, lines, items, 4, plane->unit); break;
    case 8: transpose_matrix(to, from, lines, items, 8, plane->unit); break;
    default: transpose_matrix(to, from, lines, items, 16, plane->unit);
    }
    return true;
}

static TARGET void flush(void) { _mm_sfence(); }

const mpj_loops mpj_avx2_loops = {copy, transpose, copy_bytes, flush};
#endif
