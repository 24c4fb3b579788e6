/* The innermost loops, of which each instruction set has its own. */
#ifndef MPJ_LOOPS_H
#define MPJ_LOOPS_H

#include "layout.h"

#if defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
#define MPJ_HAVE_AVX2 1
#endif

enum { MPJ_CACHE_LINE = 64, MPJ_LONG_RUN = 2048 };
/* The side of a tile, along whichever axis is contiguous. */
enum { MPJ_TILE_BYTES = 512 };

static inline size_t mpj_least(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t mpj_magnitude(ptrdiff_t n) { return n < 0 ? -(size_t)n : (size_t)n; }

static inline ptrdiff_t mpj_offset(const mpj_axis *axis, size_t i) {
    return (axis->indexes ? axis->indexes[i] : (ptrdiff_t)i) * axis->stride;
}

/* Rows of runs, each `width` bytes that are converted by `unit` as in mpj_piece. */
typedef struct {
    char *memory, *stream;
    mpj_axis rows, columns;
    size_t width, unit;
    bool unpack;
    bool uncached;     /* prefetch; that slows a copy whose data is already in the cache */
    bool non_temporal; /* the destination will not be read from this cache, so stores may bypass it */
    bool in_own_cache; /* both ends probably lie in this core's cache, where prefetching only costs */
} mpj_plane;

typedef struct {
    /* Copies the runs in stream order. */
    void (*copy)(const mpj_plane *plane);
    /* Copies a plane whose rows are neighbours in memory, in any order. Returns false, with
       nothing done, if it has no loop for the plane. May be NULL. */
    bool (*transpose)(const mpj_plane *plane);
    /* Copies any number of bytes, to or from memory that another core uses. */
    void (*copy_bytes)(char *to, const char *from, size_t count, bool non_temporal);
    /* Orders the stores that bypassed the cache before all later ones. NULL if none ever do. */
    void (*flush)(void);
} mpj_loops;

extern const mpj_loops mpj_portable_loops, mpj_avx2_loops, *mpj_chosen_loops;

#endif
