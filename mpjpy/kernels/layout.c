/* Reduces a shape and its strides to the canonical loop nest, and plans how to walk it. */
#include <stdlib.h>

#include "loops.h"

enum { MAX_GRAIN = 512 * 1024 };

/* The number of strides between the lowest position of an axis and the highest. */
static uint64_t reach(const mpj_axis *axis) {
    if (!axis->indexes) return axis->extent - 1;
    ptrdiff_t low = axis->indexes[0], high = low;
    for (size_t i = 1; i < axis->extent; i++) {
        if (axis->indexes[i] < low) low = axis->indexes[i];
        if (axis->indexes[i] > high) high = axis->indexes[i];
    }
    return (uint64_t)(high - low);
}

/* True if each stride clears all that the smaller ones span. Indexes may still repeat: every
   reordering keeps the positions of one axis in order, so the last of them wins. */
static bool is_disjoint(const mpj_layout *layout) {
    for (int i = 0; i < layout->ndim; i++) {
        size_t stride = mpj_magnitude(layout->axes[i].stride);
        uint64_t span = layout->item.span;
        for (int j = 0; j < layout->ndim; j++) {
            size_t other = mpj_magnitude(layout->axes[j].stride);
            if (j != i && other <= stride) span += other * reach(&layout->axes[j]);
        }
        if (stride < span) return false;
    }
    return true;
}

/* Tiles pay when an outer axis moves through a cache line and the innermost one jumps. */
static void plan_tiles(mpj_layout *layout) {
    const mpj_axis *inner = &layout->axes[layout->ndim - 1];
    size_t least = mpj_least(mpj_magnitude(inner->stride), MPJ_CACHE_LINE);
    for (int i = 0; i < layout->ndim - 1; i++) {
        size_t stride = mpj_magnitude(layout->axes[i].stride);
        if (stride && stride < least && !layout->axes[i].indexes) {
            least = stride;
            layout->tiled = i;
        }
    }
    if (layout->tiled < 0) return;
    const mpj_axis *axis = &layout->axes[layout->tiled];
    uint64_t rows = least <= 4 ? 64 : 32;
    if (rows > axis->extent) rows = axis->extent;
    if (rows > MAX_GRAIN / axis->step) rows = MAX_GRAIN / axis->step;
    layout->grain = rows > 1 ? rows * axis->step : 0;
}

/* The loops cover two axes a call, so short inner axes become one axis of listed offsets. */
static void list_short_axes(mpj_layout *layout) {
    while (layout->ndim > 2 && layout->tiled < layout->ndim - 2) {
        mpj_axis *outer = &layout->axes[layout->ndim - 2], *inner = outer + 1;
        size_t extent = outer->extent * inner->extent;
        if (extent > MPJ_TABLE) return;
        /* Downwards, because the inner axis may already be this table. */
        for (size_t i = extent; i--;)
            layout->table[i] =
                mpj_offset(outer, i / inner->extent) + mpj_offset(inner, i % inner->extent);
        *outer = (mpj_axis){extent, 1, layout->table, inner->step};
        layout->ndim--;
    }
}

static void append_axis(mpj_layout *layout, mpj_axis axis) {
    mpj_axis *next = &layout->axes[layout->ndim];
    if (axis.extent == 1) {
        layout->base += mpj_offset(&axis, 0);
    } else if (layout->ndim && !axis.indexes && !next[-1].indexes &&
               next[-1].stride == axis.stride * (ptrdiff_t)axis.extent) {
        next[-1].extent *= axis.extent;
        next[-1].stride = axis.stride;
    } else {
        *next = axis;
        layout->ndim++;
    }
}

/* An item of one piece starts at offset 0, and takes in a contiguous innermost axis. */
static void fold_run(mpj_layout *layout) {
    mpj_piece *run = &layout->run;
    *run = layout->item.pieces[0];
    layout->base += run->offset;
    run->offset = 0;
    if (layout->ndim) {
        const mpj_axis *inner = &layout->axes[layout->ndim - 1];
        if (!inner->indexes && inner->stride == (ptrdiff_t)run->length) {
            run->length *= inner->extent;
            layout->ndim--;
        }
    }
    layout->item = (mpj_element){run, 1, run->length, run->length};
    if (!layout->ndim && run->unit == 1) layout->contiguous = layout->base;
}

void mpj_nest(mpj_layout *layout, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides,
              int axis, const ptrdiff_t *indexes) {
    layout->ndim = 0;
    for (int i = 0; i < ndim; i++)
        append_axis(layout, (mpj_axis){shape[i], strides[i], i == axis ? indexes : NULL, 0});
    if (layout->item.count == 1) fold_run(layout);
}

bool mpj_layout_init(mpj_layout *layout, char *base, int ndim, const ptrdiff_t *shape,
                     const ptrdiff_t *strides, const mpj_element *element, int axis,
                     const ptrdiff_t *indexes) {
    layout->base = base;
    layout->item = *element;
    layout->axes = layout->few;
    layout->ndim = 0;
    layout->tiled = -1;
    layout->grain = 0;
    layout->disjoint = false;
    layout->nbytes = element->nbytes;
    for (int i = 0; i < ndim; i++) layout->nbytes *= (uint64_t)shape[i];
    layout->contiguous = layout->nbytes ? NULL : base;
    if (!layout->nbytes) return true;

    if (ndim > MPJ_FEW_AXES && !(layout->axes = malloc(ndim * sizeof(mpj_axis)))) return false;
    mpj_nest(layout, ndim, shape, strides, axis, indexes);

    uint64_t step = layout->item.nbytes;
    for (int i = layout->ndim; i--;) {
        layout->axes[i].step = step;
        step *= layout->axes[i].extent;
    }
    if (layout->ndim > 1) plan_tiles(layout);
    if (layout->tiled >= 0 || element->count > 1) layout->disjoint = is_disjoint(layout);
    list_short_axes(layout);
    return true;
}

void mpj_layout_free(mpj_layout *layout) {
    if (layout->axes != layout->few) free(layout->axes);
}
