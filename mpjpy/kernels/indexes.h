/* Checks lists of indexes, widens them to ptrdiff_t, and copies the elements that they select. */
#ifndef MPJ_INDEXES_H
#define MPJ_INDEXES_H

#include "combine.h"

/* Returns whether all `count` aligned integers at `source` are positions below `length`.
   Unless `target` is NULL it gets the positions, and with `from_end` a negative integer then
   counts from `length`. */
bool mpj_read_indexes(mpj_type type, const char *source, size_t count, ptrdiff_t length,
                      bool from_end, ptrdiff_t *target);

/* Packs or unpacks the elements at `indexes[i] * stride` from `base`, in order, without the cost of
   a layout. `uncached` says that the array is too large for the cache. */
void mpj_copy_indexed(char *base, ptrdiff_t stride, const ptrdiff_t *indexes, size_t count,
                      const mpj_element *element, char *stream, bool unpack, bool uncached);

#endif
