/* Cuts any range of a stream into planes, which are the two innermost loops of loops.h. */
#include <string.h>

#include "loops.h"

/* Records are copied piece by piece in blocks small enough to stay in the first-level cache. */
enum { RECORD_BLOCK = 128, RECORD_BLOCK_BYTES = 8192 };
enum { TILE_ROWS = 64, TILE_COLUMNS = 16, SHORT_LOOP = 8, LIKELY_UNCACHED = 512 * 1024 };
/* An array of this size does not stay in the cache, so non-temporal stores unpack it faster. */
enum { NON_TEMPORAL = 32 << 20 };

const mpj_loops *mpj_chosen_loops = &mpj_portable_loops;
static const mpj_axis ONCE = {1, 0, NULL, 0};

bool mpj_use_simd(bool wanted) {
    mpj_chosen_loops = &mpj_portable_loops;
#ifdef MPJ_HAVE_AVX2
    if (wanted && __builtin_cpu_supports("avx2")) mpj_chosen_loops = &mpj_avx2_loops;
#endif
    (void)wanted;
    return mpj_chosen_loops != &mpj_portable_loops;
}

typedef struct {
    const mpj_layout *layout;
    bool unpack, may_reorder;
} walk;

/* Keeps at most `count` positions of an axis from `first` on, and moves *memory to match. */
static void narrow(mpj_axis *axis, char **memory, size_t first, size_t count) {
    axis->extent = mpj_least(count, axis->extent - first);
    if (axis->indexes) axis->indexes += first;
    else *memory += (ptrdiff_t)first * axis->stride;
}

/* An item that an index selects takes a cache line of its own, however short it is. */
static bool is_uncached(const mpj_layout *layout, const mpj_axis *columns) {
    if (layout->nbytes >= LIKELY_UNCACHED) return true;
    return columns->indexes &&
           layout->nbytes >= (uint64_t)layout->item.nbytes * (LIKELY_UNCACHED / MPJ_CACHE_LINE);
}

static mpj_plane plane_of(const walk *w, const mpj_axis *rows, const mpj_axis *columns,
                          char *memory, char *stream) {
    const mpj_layout *layout = w->layout;
    return (mpj_plane){memory,
                       stream,
                       *rows,
                       *columns,
                       layout->item.nbytes,
                       layout->item.pieces->unit,
                       w->unpack,
                       is_uncached(layout, columns),
                       w->unpack && layout->nbytes >= NON_TEMPORAL,
                       false};
}

static void copy_pieces(const walk *w, mpj_plane *plane) {
    const mpj_element *item = &w->layout->item;
    char *memory = plane->memory;
    for (const mpj_piece *piece = item->pieces; piece < item->pieces + item->count; piece++) {
        plane->memory = memory + piece->offset;
        plane->width = piece->length;
        plane->unit = piece->unit;
        mpj_chosen_loops->copy(plane);
        plane->stream += piece->length;
    }
}

static void copy_blocks(const walk *w, const mpj_plane *plane, size_t rows, size_t columns) {
    for (size_t row = 0; row < plane->rows.extent; row += rows)
        for (size_t column = 0; column < plane->columns.extent; column += columns) {
            mpj_plane block = *plane;
            narrow(&block.rows, &block.memory, row, rows);
            narrow(&block.columns, &block.memory, column, columns);
            block.stream += row * block.rows.step + column * block.columns.step;
            copy_pieces(w, &block);
        }
}

static void copy_plane(const walk *w, const mpj_axis *rows, const mpj_axis *columns, char *memory,
                       char *stream) {
    const mpj_element *item = &w->layout->item;
    mpj_plane plane = plane_of(w, rows, columns, memory, stream);
    if (item->count == 1) {
        mpj_chosen_loops->copy(&plane);
        return;
    }
    size_t block =
        w->may_reorder ? mpj_least(RECORD_BLOCK, RECORD_BLOCK_BYTES / item->nbytes + 1) : 1;
    copy_blocks(w, &plane, block > columns->extent ? block / columns->extent : 1, block);
}

/* Copies `rows` of the tiled axis against the innermost one, under the axes from `depth` on. */
static void copy_tiles(const walk *w, const mpj_axis *rows, int depth, char *memory, char *stream) {
    const mpj_axis *axis = &w->layout->axes[depth];
    if (depth < w->layout->ndim - 1) {
        for (size_t i = 0; i < axis->extent; i++)
            copy_tiles(w, rows, depth + 1, memory + mpj_offset(axis, i), stream + i * axis->step);
        return;
    }
    const mpj_element *item = &w->layout->item;
    mpj_plane plane = plane_of(w, rows, axis, memory, stream);
    if (item->count == 1 && mpj_chosen_loops->transpose && mpj_chosen_loops->transpose(&plane)) return;
    /* The inner loop writes neighbouring bytes, unless that would make it too short. */
    if (w->unpack ? rows->extent >= SHORT_LOOP : axis->extent < SHORT_LOOP) {
        plane.rows = *axis;
        plane.columns = *rows;
    }
    size_t height = mpj_least(plane.rows.extent, TILE_ROWS);
    size_t length = height < SHORT_LOOP ? TILE_ROWS * TILE_COLUMNS / height : TILE_COLUMNS;
    copy_blocks(w, &plane, height, length);
}

/* Copies whole positions of `axis`, which is the axis at `depth` or a part of it. */
static void copy_box(const walk *w, const mpj_axis *axis, int depth, char *memory, char *stream) {
    const mpj_layout *layout = w->layout;
    const mpj_axis *next = &layout->axes[depth + 1];
    if (depth == layout->ndim - 1) {
        copy_plane(w, &ONCE, axis, memory, stream);
    } else if (depth == layout->tiled && w->may_reorder && axis->extent > 1) {
        size_t height = MPJ_TILE_BYTES / mpj_least(mpj_magnitude(axis->stride), 16);
        for (size_t row = 0; row < axis->extent; row += height) {
            mpj_axis rows = *axis;
            char *band = memory;
            narrow(&rows, &band, row, height);
            copy_tiles(w, &rows, depth + 1, band, stream + row * axis->step);
        }
    } else if (depth == layout->ndim - 2) {
        copy_plane(w, axis, next, memory, stream);
    } else {
        for (size_t i = 0; i < axis->extent; i++)
            copy_box(w, next, depth + 1, memory + mpj_offset(axis, i), stream + i * axis->step);
    }
}

/* Copies bytes [start, start + count) of a run that is converted by `unit`. */
static void copy_part_of_run(const walk *w, size_t unit, char *memory, char *stream, size_t start,
                             size_t count) {
    while (count) {
        size_t inside = unit > 1 ? start % unit : 0, done = 1;
        if (inside || count < unit) {
            char *byte = memory + (start - inside) + (unit - 1 - inside);
            if (w->unpack) *byte = *stream;
            else *stream = *byte;
        } else {
            done = unit > 1 ? count - count % unit : count;
            mpj_plane run = {memory + start, stream, ONCE, ONCE, done, unit,
                             w->unpack, false, w->unpack && w->layout->nbytes >= NON_TEMPORAL, false};
            mpj_chosen_loops->copy(&run);
        }
        stream += done, start += done, count -= done;
    }
}

static void copy_part_of_item(const walk *w, char *memory, char *stream, size_t start,
                              size_t count) {
    for (const mpj_piece *piece = w->layout->item.pieces; count; piece++) {
        if (start >= piece->length) {
            start -= piece->length;
            continue;
        }
        size_t part = mpj_least(count, piece->length - start);
        copy_part_of_run(w, piece->unit, memory + piece->offset, stream, start, part);
        stream += part, count -= part, start = 0;
    }
}

/* A range is the end of one position, some whole positions, and the start of another. */
static void copy_range(const walk *w, int depth, char *memory, char *stream, uint64_t start,
                       size_t count) {
    if (depth == w->layout->ndim) {
        copy_part_of_item(w, memory, stream, (size_t)start, count);
        return;
    }
    const mpj_axis *axis = &w->layout->axes[depth];
    if (count == axis->extent * axis->step) {
        copy_box(w, axis, depth, memory, stream);
        return;
    }
    size_t i = (size_t)(start / axis->step);
    uint64_t inside = start % axis->step;
    if (inside) {
        size_t head = axis->step - inside < count ? (size_t)(axis->step - inside) : count;
        copy_range(w, depth + 1, memory + mpj_offset(axis, i++), stream, inside, head);
        stream += head, count -= head;
    }
    if (count >= axis->step) {
        mpj_axis whole = *axis;
        char *first = memory;
        narrow(&whole, &first, i, (size_t)(count / axis->step));
        copy_box(w, &whole, depth, first, stream);
        i += whole.extent, stream += whole.extent * axis->step, count -= whole.extent * axis->step;
    }
    if (count) copy_range(w, depth + 1, memory + mpj_offset(axis, i), stream, 0, count);
}

void mpj_pack(const mpj_layout *layout, ptrdiff_t shift, char *target, uint64_t start, size_t count) {
    char *base = mpj_shifted(layout->base, shift);
    if (!count) return;
    if (layout->contiguous && count < MPJ_LONG_RUN) memmove(target, base + start, count);
    else copy_range(&(walk){layout, false, true}, 0, base, target, start, count);
}

void mpj_unpack(const mpj_layout *layout, ptrdiff_t shift, const char *source, uint64_t start,
                size_t count) {
    char *base = mpj_shifted(layout->base, shift);
    if (!count) return;
    if (layout->contiguous && count < MPJ_LONG_RUN) memmove(base + start, source, count);
    else copy_range(&(walk){layout, true, layout->disjoint}, 0, base, (char *)source, start, count);
    if (layout->nbytes >= NON_TEMPORAL && mpj_chosen_loops->flush) mpj_chosen_loops->flush();
}

void mpj_copy_bytes(char *to, const char *from, size_t count) {
    mpj_chosen_loops->copy_bytes(to, from, count, false);
}

static bool is_plain_copy(const mpj_layout *layout) {
    return layout->item.count == 1 && layout->item.pieces->unit == 1 && layout->tiled < 0;
}

/* The target's strides take the place of the steps of a stream. */
bool mpj_copy(const mpj_layout *target, ptrdiff_t target_shift, const mpj_layout *source,
              ptrdiff_t source_shift) {
    if (!is_plain_copy(target) || !is_plain_copy(source) || !source->ndim ||
        source->ndim > MPJ_FEW_AXES || target->ndim != source->ndim ||
        target->item.nbytes != source->item.nbytes)
        return false;
    mpj_layout both = *source;
    both.axes = both.few;
    for (int i = 0; i < both.ndim; i++) {
        if (target->axes[i].indexes || target->axes[i].extent != source->axes[i].extent) return false;
        both.axes[i] = source->axes[i];
        both.axes[i].step = (uint64_t)target->axes[i].stride;
    }
    copy_box(&(walk){&both, false, false}, both.axes, 0, mpj_shifted(both.base, source_shift),
             mpj_shifted(target->base, target_shift));
    return true;
}
