/* Copies within memory that no other core uses, such as between an array and a Buffer. They keep no
   layout, and prefetch less than those of layout.h. */
#ifndef MPJ_LOCAL_COPIES_H
#define MPJ_LOCAL_COPIES_H

#include "layout.h"

/* Like memmove, without its slow cases. */
void mpj_move_bytes(char *to, const char *from, size_t count);

/* Packs or unpacks bytes [start, start + count) of an array's stream, which are whole elements.
   Returns false when out of memory. */
bool mpj_copy_part(char *base, int ndim, const ptrdiff_t *shape, const ptrdiff_t *strides,
                   const mpj_element *element, char *stream, uint64_t start, size_t count, bool unpack);

/* Packs or unpacks the elements at `indexes[i] * stride` from `base`, in order. `uncached` says that
   the array is too large for the cache. */
void mpj_copy_indexed(char *base, ptrdiff_t stride, const ptrdiff_t *indexes, size_t count,
                      const mpj_element *element, char *stream, bool unpack, bool uncached);

#endif
