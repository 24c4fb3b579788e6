/* Checks lists of indexes, and widens them to the type that a layout reads. */
#ifndef MPJ_INDEXES_H
#define MPJ_INDEXES_H

#include "combine.h"

/* Returns whether all `count` aligned integers at `source` are positions below `length`.
   Unless `target` is NULL it gets the positions, and with `from_end` a negative integer then
   counts from `length`. */
bool mpj_read_indexes(mpj_type type, const char *source, size_t count, ptrdiff_t length,
                      bool from_end, ptrdiff_t *target);

#endif
