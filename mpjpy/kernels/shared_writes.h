/* Packs into memory that another core has read last and will read next, such as a slot or a FIFO.

   An ordinary store must first take its cache line from that core. That is cheap if the two cores share a
   cache. Otherwise non-temporal stores, which go straight to memory, are about twice as fast. A
   virtual machine hides which cores share a cache, and a rank that is not bound may move. So a writer
   now and then times its own packing with each kind of store, and goes on with the faster. */
#ifndef MPJ_SHARED_WRITES_H
#define MPJ_SHARED_WRITES_H

#include "layout.h"

/* Fewer bytes are simply packed in place. */
enum { MPJ_LONG_WRITE = 4096 };

/* What one writer has learnt. It starts as zeros. The arrays have ordinary stores first. */
typedef struct {
    uint64_t position; /* the bytes written since the last trial began */
    uint64_t timed_bytes[2];
    double seconds[2];
    bool is_non_temporal;
} mpj_store_choice;

/* Takes at most `*count` bytes from a stream, sets that to their number, and returns their address. That
   is `room`, into which it has packed them, unless they are contiguous where they lie. */
typedef const char *(*mpj_take_bytes)(void *stream, char *room, size_t *count);

void mpj_pack_for_other_core(mpj_store_choice *choice, mpj_take_bytes take, void *stream, char *target,
                             size_t count);

#endif
