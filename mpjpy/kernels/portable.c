/* The loops for any processor. */
#include "loops.h"

#define TARGET
typedef int conversion; /* unused: the mode is the unit, known at compile time */
#include "runs.h"

enum { BOOLEANS = 1 };

INLINE conversion conversion_for(size_t unit) { return (conversion)unit; }

/* Compilers turn these into the processor's own instruction. */
INLINE uint16_t reverse16(uint16_t x) { return (uint16_t)(x << 8 | x >> 8); }
INLINE uint32_t reverse32(uint32_t x) { return (uint32_t)reverse16(x) << 16 | reverse16(x >> 16); }
INLINE uint64_t reverse64(uint64_t x) { return (uint64_t)reverse32(x) << 32 | reverse32(x >> 32); }

#define MOVE_REVERSED(bits, to, from)  \
    do {                               \
        uint##bits##_t word;           \
        memcpy(&word, from, bits / 8); \
        word = reverse##bits(word);    \
        memcpy(to, &word, bits / 8);   \
    } while (0)

INLINE void move(char *to, const char *from, size_t size, int mode, conversion how) {
    (void)how;
    if (mode == 2) {
        MOVE_REVERSED(16, to, from);
    } else if (mode == 4) {
        MOVE_REVERSED(32, to, from);
    } else if (mode == 8) {
        MOVE_REVERSED(64, to, from);
    } else if (mode == 16) {
        MOVE_REVERSED(64, to, from + 8);
        MOVE_REVERSED(64, to + 8, from);
    } else if (mode == BOOLEANS) {
        char bytes[32];
        memcpy(bytes, from, size);
        for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] != 0;
        memcpy(to, bytes, size);
    } else {
        memcpy(to, from, size);
    }
}

#define DEFINE_SWAP(unit)                               \
    DEFINE_LOOP(swap##unit##_one, ONE, unit, unit)      \
    DEFINE_LOOP(swap##unit##_many, MANY, unit, unit)    \
    INLINE void swap##unit(const mpj_plane *plane) {    \
        if (plane->width == unit) swap##unit##_one(plane); \
        else swap##unit##_many(plane);                  \
    }

DEFINE_SWAP(2)
DEFINE_SWAP(4)
DEFINE_SWAP(8)
DEFINE_SWAP(16)
DEFINE_LOOP(booleans_many, MANY, 16, BOOLEANS)

static void copy(const mpj_plane *plane) {
    switch (plane->unit) {
    case 0: plane->width >= 16 ? booleans_many(plane) : convert_any(plane); break;
    case 1: copy_plain(plane); break;
    case 2: swap2(plane); break;
    case 4: swap4(plane); break;
    case 8: swap8(plane); break;
    case 16: swap16(plane); break;
    default: convert_any(plane);
    }
}

const mpj_loops mpj_portable_loops = {copy, NULL};
