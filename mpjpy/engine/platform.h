/* What the engine needs from the processor and the system. */
#ifndef MPJ_PLATFORM_H
#define MPJ_PLATFORM_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#include <pthread.h>

#include "mpjpy/kernels/clock.h"

/* Conversions between this processor's byte order and little-endian. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define mpj_le16(x) __builtin_bswap16(x)
#define mpj_le32(x) __builtin_bswap32(x)
#define mpj_le64(x) __builtin_bswap64(x)
#else
#define mpj_le16(x) (x)
#define mpj_le32(x) (x)
#define mpj_le64(x) (x)
#endif

/* Counters are 32 bits wide, which every processor updates without a lock, and they wrap. */
static inline uint32_t mpj_acquire(const char *word) {
    return atomic_load_explicit((_Atomic uint32_t *)word, memory_order_acquire);
}

static inline void mpj_release(char *word, uint32_t value) {
    atomic_store_explicit((_Atomic uint32_t *)word, value, memory_order_release);
}

static inline void mpj_fence(void) { atomic_thread_fence(memory_order_seq_cst); }

/* An eventcount: a thread reads the count, checks its condition, and then sleeps
   until the count changes. Unlike Python's events, it allocates nothing and needs no GIL. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t signalled;
    uint32_t count;
} mpj_eventcount;

static inline void mpj_eventcount_init(mpj_eventcount *eventcount) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(&eventcount->signalled, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&eventcount->mutex, NULL);
    eventcount->count = 0;
}

static inline void mpj_eventcount_signal(mpj_eventcount *eventcount) {
    pthread_mutex_lock(&eventcount->mutex);
    eventcount->count++;
    pthread_mutex_unlock(&eventcount->mutex);
    pthread_cond_broadcast(&eventcount->signalled);
}

/* Waits until the time `end` of mpj_now. macOS cannot wait for a time of the monotonic clock, but
   can wait for a length of time. */
static inline int mpj_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double end) {
#ifdef __APPLE__
    if ((end -= mpj_now()) <= 0) return 1;
#endif
    const struct timespec time = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
#ifdef __APPLE__
    return pthread_cond_timedwait_relative_np(condition, mutex, &time);
#else
    return pthread_cond_timedwait(condition, mutex, &time);
#endif
}

/* Returns when the count is no longer `seen`, or after `seconds` unless that is negative. */
static inline void mpj_eventcount_wait(mpj_eventcount *eventcount, uint32_t seen, double seconds) {
    double end = mpj_now() + seconds;
    int late = 0;
    pthread_mutex_lock(&eventcount->mutex);
    while (eventcount->count == seen && !late)
        late = seconds < 0 ? pthread_cond_wait(&eventcount->signalled, &eventcount->mutex)
                           : mpj_wait_until(&eventcount->signalled, &eventcount->mutex, end);
    pthread_mutex_unlock(&eventcount->mutex);
}

#endif
