/* The loops for any processor. */
#include "loops.h"

#define TARGET
typedef int conversion; /* not needed here, where the mode is the unit */
#include "runs.h"

enum { BOOLEANS = 1 };

INLINE conversion conversion_for(size_t unit) { return (conversion)unit; }

/* Compilers turn these into the processor's own instruction. */
INLINE uint16_t reverse16(uint16_t x) { return (uint16_t)(x << 8 | x >> 8); }
INLINE uint32_t reverse32(uint32_t x) { return (uint32_t)reverse16(x) << 16 | reverse16(x >> 16); }
INLINE uint64_t reverse64(uint64_t x) { return (uint64_t)reverse32(x) << 32 | reverse32(x >> 32); }

/* Going through a local array allows any alignment, and lets the compiler vectorise. */
#define MOVE_WORDS(type, expression)                                            \
    do {                                                                        \
        type words[16 / sizeof(type)];                                          \
        memcpy(words, from, size);                                              \
        for (size_t i = 0; i < size / sizeof(type); i++) words[i] = expression; \
        memcpy(to, words, size);                                                \
    } while (0)

INLINE void move_reversed64(char *to, const char *from) {
    uint64_t word;
    memcpy(&word, from, 8);
    word = reverse64(word);
    memcpy(to, &word, 8);
}

INLINE void move(char *to, const char *from, size_t size, int mode, conversion how) {
    (void)how;
    if (mode == BOOLEANS) MOVE_WORDS(uint8_t, words[i] != 0);
    else if (mode == 2) MOVE_WORDS(uint16_t, reverse16(words[i]));
    else if (mode == 4) MOVE_WORDS(uint32_t, reverse32(words[i]));
    else if (!mode) memcpy(to, from, size);
    else
        for (size_t i = 0; i < size; i += 8) move_reversed64(to + i, from + (i ^ (mode - 8)));
}

#define DEFINE_CONVERSION(name, mode)                  \
    DEFINE_LOOP(name##_one, ONE, mode, mode)           \
    DEFINE_LOOP(name##_few, MANY, mode, mode)          \
    DEFINE_LOOP(name##_many, MANY, 16, mode)           \
    INLINE void name(const mpj_plane *plane) {         \
        if (plane->width == mode) name##_one(plane);   \
        else if (plane->width < 16) name##_few(plane); \
        else name##_many(plane);                       \
    }

DEFINE_CONVERSION(booleans, BOOLEANS)
DEFINE_CONVERSION(swap2, 2)
DEFINE_CONVERSION(swap4, 4)
DEFINE_CONVERSION(swap8, 8)
DEFINE_CONVERSION(swap16, 16)

static void copy_plain(const mpj_plane *plane) {
    (plane->width < MPJ_LONG_RUN ? copy_short : copy_long)(plane);
}

static void copy(const mpj_plane *plane) {
    switch (plane->unit) {
    case 0: booleans(plane); break;
    case 1: copy_plain(plane); break;
    case 2: swap2(plane); break;
    case 4: swap4(plane); break;
    case 8: swap8(plane); break;
    case 16: swap16(plane); break;
    default: convert_any(plane);
    }
}

static void copy_bytes(char *to, const char *from, size_t count, bool non_temporal) {
    (void)non_temporal;
    memcpy(to, from, count);
}

const mpj_loops mpj_portable_loops = {copy, NULL, copy_bytes, NULL};
