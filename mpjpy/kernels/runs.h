/* Loops over the runs of a plane, specialised on their width. This is a template: the file that
   includes it first defines TARGET (function attributes) and the type `conversion`, and then
   defines the two functions declared below. */
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline)) TARGET
#define OUTLINE static __attribute__((noinline)) TARGET
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static inline
#define OUTLINE static
#define PREFETCH(address) ((void)0)
#endif

INLINE conversion conversion_for(size_t unit);
/* Moves `size` bytes, a constant power of two up to 32. Mode 0 is a plain copy. */
INLINE void move(char *to, const char *from, size_t size, int mode, conversion how);

/* How a run is copied: by one, two or many moves of one size, by memcpy, or byte by byte. */
enum cover { ONE, TWO, MANY, LIBC, BYTES };

enum { STREAM_AHEAD = 4096 };

INLINE void convert_bytes(char *to, const char *from, size_t width, size_t unit) {
    if (!unit) {
        for (size_t i = 0; i < width; i++) to[i] = from[i] != 0;
        return;
    }
    for (size_t i = 0; i < width; i += unit)
        for (size_t j = 0; j < unit; j++) to[i + j] = from[i + unit - 1 - j];
}

/* The constants of one specialisation. */
typedef struct {
    enum cover cover;
    size_t size;
    int mode;
} variant;

/* The last move overlaps the one before it, so that no byte outside the run is touched. */
INLINE void copy_run(char *memory, char *stream, size_t width, size_t unit, conversion how,
                     variant r, bool unpack) {
    char *to = unpack ? memory : stream;
    const char *from = unpack ? stream : memory;
    if (r.cover == LIBC) {
        /* On AMD's Zen, memcpy is 20 times slower if `to` leads `from` by 1-31 bytes of a page. */
        size_t done = 0;
        if (((uintptr_t)to - (uintptr_t)from - 1) % 4096 < 31)
            for (; done + 32 <= width; done += 32) move(to + done, from + done, 32, 0, how);
        memcpy(to + done, from + done, width - done);
    } else if (r.cover == BYTES) {
        convert_bytes(to, from, width, unit);
    } else {
        move(to, from, r.size, r.mode, how);
        if (r.cover == MANY)
            for (size_t i = r.size; i < width - r.size; i += r.size)
                move(to + i, from + i, r.size, r.mode, how);
        if (r.cover != ONE) move(to + width - r.size, from + width - r.size, r.size, r.mode, how);
    }
}

INLINE void prefetch_run(const char *run, size_t width, variant r) {
    PREFETCH(run);
    if (r.cover == MANY)
        for (size_t i = MPJ_CACHE_LINE; i < mpj_least(width, MPJ_LONG_RUN); i += MPJ_CACHE_LINE)
            PREFETCH(run + i);
    if (r.cover != ONE) PREFETCH(run + width - 1);
}

/* A stream that is unpacked often lies in another core's cache, and the processor looks too few
   short runs ahead to hide that. This asks for the lines of four runs that come much later. */
INLINE void prefetch_stream(char *stream, variant r, bool unpack) {
    if (!unpack) return;
    PREFETCH(mpj_shifted(stream, STREAM_AHEAD));
    if (r.size >= 16) PREFETCH(mpj_shifted(stream, STREAM_AHEAD + MPJ_CACHE_LINE));
    if (r.size >= 32) PREFETCH(mpj_shifted(stream, STREAM_AHEAD + 2 * MPJ_CACHE_LINE));
}

#define COPY_RUN(memory) \
    (copy_run(memory, stream, width, unit, how, r, unpack), stream += columns.step)

#define INDEXED(i) (memory + columns.indexes[i] * stride)

#define EACH_ROW(body)                                \
    for (size_t row = 0; row < rows.extent; row++) {  \
        char *memory = base + mpj_offset(&rows, row); \
        char *stream = packed + row * rows.step;      \
        body                                          \
    }

INLINE void copy_rows(const mpj_plane *plane, variant r, bool unpack) {
    /* Local copies, since a store through char * could otherwise change any of them. */
    const mpj_axis rows = plane->rows, columns = plane->columns;
    const size_t width = plane->width, unit = plane->unit, n = columns.extent;
    const ptrdiff_t stride = columns.stride;
    char *const base = plane->memory, *const packed = plane->stream;
    const conversion how = conversion_for(r.mode ? unit : 1);

    /* Short runs at a fixed stride gain nothing from prefetching, however large the stride. */
    const size_t ahead = r.cover > TWO ? 4 : 16;
    if (plane->uncached && n > ahead && columns.indexes && (r.cover == MANY || rows.extent == 1)) {
        EACH_ROW(for (size_t i = 0; i < n; i++) {
            if (i + ahead < n) prefetch_run(INDEXED(i + ahead), width, r);
            if (i % 4 == 0) prefetch_stream(stream, r, unpack);
            COPY_RUN(INDEXED(i));
        })
    } else if (plane->uncached && n > ahead && r.cover == MANY) {
        EACH_ROW(for (size_t i = 0; i < n; i++, memory += stride) {
            if (i + ahead < n) prefetch_run(memory + (ptrdiff_t)ahead * stride, width, r);
            COPY_RUN(memory);
        })
    } else if (columns.indexes) {
        EACH_ROW({
            size_t i = 0;
            for (; r.cover <= TWO && i + 4 <= n; i += 4) {
                prefetch_stream(stream, r, unpack);
                COPY_RUN(INDEXED(i));
                COPY_RUN(INDEXED(i + 1));
                COPY_RUN(INDEXED(i + 2));
                COPY_RUN(INDEXED(i + 3));
            }
            for (; i < n; i++) COPY_RUN(INDEXED(i));
        })
    } else if (r.cover > TWO || n < 8) {
        EACH_ROW(for (size_t i = n; i--; memory += stride) COPY_RUN(memory);)
    } else {
        EACH_ROW({
            for (size_t i = n / 4; i--; memory += 4 * stride) {
                prefetch_stream(stream, r, unpack);
                COPY_RUN(memory);
                COPY_RUN(memory + stride);
                COPY_RUN(memory + 2 * stride);
                COPY_RUN(memory + 3 * stride);
            }
            for (size_t i = n % 4; i--; memory += stride) COPY_RUN(memory);
        })
    }
}

#define DEFINE_LOOP(name, cover, size, mode)                                    \
    OUTLINE void name(const mpj_plane *plane) {                                 \
        if (plane->unpack) copy_rows(plane, (variant){cover, size, mode}, true); \
        else copy_rows(plane, (variant){cover, size, mode}, false);              \
    }

/* Defines name(plane), which serves every width in one mode. */
#define DEFINE_WIDTHS(name, mode)                          \
    DEFINE_LOOP(name##_1, ONE, 1, mode)                    \
    DEFINE_LOOP(name##_2, ONE, 2, mode)                    \
    DEFINE_LOOP(name##_3, TWO, 2, mode)                    \
    DEFINE_LOOP(name##_4, ONE, 4, mode)                    \
    DEFINE_LOOP(name##_7, TWO, 4, mode)                    \
    DEFINE_LOOP(name##_8, ONE, 8, mode)                    \
    DEFINE_LOOP(name##_15, TWO, 8, mode)                   \
    DEFINE_LOOP(name##_16, ONE, 16, mode)                  \
    DEFINE_LOOP(name##_32, TWO, 16, mode)                  \
    DEFINE_LOOP(name##_64, TWO, 32, mode)                  \
    DEFINE_LOOP(name##_more, MANY, 32, mode)               \
    INLINE void name(const mpj_plane *plane) {             \
        size_t w = plane->width;                           \
        (w > 16  ? (w > 64   ? name##_more                 \
                    : w > 32 ? name##_64                   \
                             : name##_32)                  \
         : w > 8 ? (w == 16 ? name##_16 : name##_15)       \
         : w > 4 ? (w == 8 ? name##_8 : name##_7)          \
         : w > 2 ? (w == 4 ? name##_4 : name##_3)          \
                 : (w == 2 ? name##_2 : name##_1))(plane); \
    }

DEFINE_WIDTHS(copy_short, 0)
DEFINE_LOOP(copy_long, LIBC, 0, 0)
DEFINE_LOOP(convert_any, BYTES, 0, 0)
