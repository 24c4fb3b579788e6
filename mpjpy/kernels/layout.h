/* Selections of memory as loop nests, and copies between them and their packed streams. */
#ifndef MPJ_LAYOUT_H
#define MPJ_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MPJ_MAX_AXES = 64, MPJ_FEW_AXES = 4, MPJ_TABLE = 16 };

/* A run of bytes in an element. Unit 0 holds booleans; unit n reverses every n bytes. */
typedef struct {
    ptrdiff_t offset;
    size_t length, unit;
} mpj_piece;

typedef struct {
    mpj_piece *pieces;
    size_t count;
    size_t nbytes; /* packed */
    size_t span;   /* from the lowest byte of any piece to the highest */
} mpj_element;

/* Position i lies at (indexes ? indexes[i] : i) * stride in memory, and i * step in the stream. */
typedef struct {
    size_t extent;
    ptrdiff_t stride;
    const ptrdiff_t *indexes;
    uint64_t step;
} mpj_axis;

/* A nest of the fewest loops (axes) that reach every item. An item is an element, or a contiguous
   run of elements. The layout's stream is the packed bytes of all its items, in order.
   A layout points into itself, so it must not be moved. */
typedef struct {
    char *base;
    char *contiguous; /* the memory's address if it equals the stream, or NULL */
    uint64_t nbytes;
    uint64_t grain; /* the bytes of the stream in one band of tiles, or 0 if there are no tiles */
    mpj_element item;
    mpj_axis *axes;
    int ndim;
    int tiled;     /* the outer axis that is copied in tiles with the innermost, or -1 */
    bool disjoint; /* items are known not to overlap partly, so unpacking may reorder them */
    mpj_piece run;
    mpj_axis few[MPJ_FEW_AXES];
    ptrdiff_t table[MPJ_TABLE];
} mpj_layout;

/* `element` and `indexes` must outlive the layout. Returns false when out of memory. */
bool mpj_layout_init(mpj_layout *layout, char *base, int ndim, const ptrdiff_t *shape,
                     const ptrdiff_t *strides, const mpj_element *element, int axis,
                     const ptrdiff_t *indexes);
void mpj_layout_free(mpj_layout *layout);
/* The step of mpj_layout_init that merges axes. `base`, `item` and room for `axes` must be set. */
void mpj_nest(mpj_layout *layout, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides,
              int axis, const ptrdiff_t *indexes);

/* Both move bytes [start, start + count) of the stream, which must lie inside it. The memory is
   `shift` bytes from where the layout was made, so one layout serves all arrays with the same
   dtype, shape and strides. */
void mpj_pack(const mpj_layout *layout, ptrdiff_t shift, char *target, uint64_t start, size_t count);
void mpj_unpack(const mpj_layout *layout, ptrdiff_t shift, const char *source, uint64_t start,
                size_t count);

static inline char *mpj_shifted(char *address, ptrdiff_t shift) {
    return (char *)((uintptr_t)address + (uintptr_t)shift);
}

/* Like memcpy, but faster for long runs that another core has written or will read. */
void mpj_copy_bytes(char *to, const char *from, size_t count);

/* Copies one stream onto the other with no buffer between. Returns false, with nothing done,
   unless their loops are alike. The two must share no byte. */
bool mpj_copy(const mpj_layout *target, ptrdiff_t target_shift, const mpj_layout *source,
              ptrdiff_t source_shift);

/* Chooses the loops for the whole process. Returns whether they are AVX2. */
bool mpj_use_simd(bool wanted);

#endif
