#include "local_copies.h"

#include <string.h>

#include "loops.h"

enum { CACHED_RUN = 1 << 20 };

static const mpj_axis ONCE = {1, 0, NULL, 0};

/* On AMD's Zen, a long memmove is 20 times slower if `to` leads `from` by 1-31 bytes of a page. */
void mpj_move_bytes(char *to, const char *from, size_t count) {
    const size_t lead = (uintptr_t)to - (uintptr_t)from;
    if (count >= MPJ_LONG_RUN && (lead - 1) % 4096 < 31 && mpj_least(lead, -lead) >= count)
        mpj_copy_bytes(to, from, count);
    else memmove(to, from, count);
}

bool mpj_copy_part(char *base, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides,
                   const mpj_element *element, char *stream, uint64_t start, size_t count, bool unpack) {
    const mpj_piece *piece = element->pieces;
    if (ndim == 1 && element->count == 1 && strides[0] == (ptrdiff_t)piece->length) {
        char *run = base + piece->offset + start;
        if (piece->unit == 1) mpj_move_bytes(unpack ? run : stream, unpack ? stream : run, count);
        else mpj_chosen_loops->copy(&(mpj_plane){run, stream, ONCE, ONCE, count, piece->unit, unpack,
                                                 false, false, count <= CACHED_RUN});
        return true;
    }
    mpj_layout layout;
    if (!mpj_layout_init(&layout, base, ndim, shape, strides, element, -1, NULL)) return false;
    if (unpack) mpj_unpack(&layout, 0, stream, start, count);
    else mpj_pack(&layout, 0, stream, start, count);
    mpj_layout_free(&layout);
    return true;
}

void mpj_copy_indexed(char *base, ptrdiff_t stride, const ptrdiff_t *indexes, size_t count,
                      const mpj_element *element, char *stream, bool unpack, bool uncached) {
    const mpj_piece *piece = element->pieces;
    if (element->count == 1) {
        const mpj_axis listed = {count, stride, indexes, piece->length};
        mpj_chosen_loops->copy(&(mpj_plane){base + piece->offset, stream, ONCE, listed, piece->length,
                                            piece->unit, unpack, uncached, false, false});
        return;
    }
    const ptrdiff_t extent = count;
    mpj_layout layout; /* of one axis, so it allocates nothing */
    mpj_layout_init(&layout, base, 1, &extent, &stride, element, 0, indexes);
    if (unpack) mpj_unpack(&layout, 0, stream, 0, layout.nbytes);
    else mpj_pack(&layout, 0, stream, 0, layout.nbytes);
}
