/* What the waiting loop and the shared rings need from the processor and the system. */
#ifndef MPJ_PLATFORM_H
#define MPJ_PLATFORM_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* Counters are 32 bits wide, which every processor updates without a lock, and they wrap. */
static inline uint32_t mpj_acquire(const char *word) {
    return atomic_load_explicit((_Atomic uint32_t *)word, memory_order_acquire);
}

static inline void mpj_release(char *word, uint32_t value) {
    atomic_store_explicit((_Atomic uint32_t *)word, value, memory_order_release);
}

static inline void mpj_fence(void) { atomic_thread_fence(memory_order_seq_cst); }

static inline double mpj_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
