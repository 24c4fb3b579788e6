#include "located.h"

#include <string.h>

#define LOCATED(name, type)                                                                           \
    typedef struct __attribute__((packed, may_alias)) {                                               \
        type value;                                                                                   \
        int32_t rank;                                                                                 \
    } name##_pair;                                                                                    \
                                                                                                      \
    static void pair_up_##name(char *target, const char *values, int32_t rank, size_t count) {        \
        name##_pair *pairs = (name##_pair *)target;                                                   \
        for (size_t i = 0; i < count; i++) {                                                          \
            memcpy(&pairs[i], values + i * sizeof(type), sizeof(type));                               \
            pairs[i].rank = rank;                                                                     \
        }                                                                                             \
    }                                                                                                 \
                                                                                                      \
    static void take_apart_##name(char *values, char *ranks, const char *pairs, size_t count) {       \
        for (size_t i = 0; i < count; i++, pairs += sizeof(name##_pair)) {                            \
            memcpy(values + i * sizeof(type), pairs, sizeof(type));                                   \
            memcpy(ranks + i * sizeof(int32_t), pairs + sizeof(type), sizeof(int32_t));               \
        }                                                                                             \
    }                                                                                                 \
                                                                                                      \
    static void pick_winners_##name(mpj_op op, char *target, const char *one, const char *other,      \
                                    size_t count) {                                                   \
        for (size_t i = 0; i < count; i++) {                                                          \
            /* The winner is an index and not a branch, which random data would mispredict. */        \
            const name##_pair *both[] = {(const name##_pair *)one + i, (const name##_pair *)other + i}; \
            const type a = both[0]->value, b = both[1]->value;                                        \
            const bool a_beats = (op == MPJ_MIN ? a < b : a > b) | ((a != a) & (b == b));             \
            const bool b_beats = (op == MPJ_MIN ? b < a : b > a) | ((b != b) & (a == a));             \
            char winner[sizeof(name##_pair)];                                                         \
            memcpy(winner, both[b_beats | (!a_beats & (both[1]->rank < both[0]->rank))], sizeof winner); \
            memcpy(target + i * sizeof winner, winner, sizeof winner);                                \
        }                                                                                             \
    }

LOCATED(i1, int8_t)
LOCATED(i2, int16_t)
LOCATED(i4, int32_t)
LOCATED(i8, int64_t)
LOCATED(u1, uint8_t)
LOCATED(u2, uint16_t)
LOCATED(u4, uint32_t)
LOCATED(u8, uint64_t)
LOCATED(f4, float)
LOCATED(f8, double)

#define LOOPS(name) {pair_up_##name, take_apart_##name, pick_winners_##name}

static const mpj_located_loops BY_TYPE[MPJ_TYPES + 1] = {
    [MPJ_BOOL] = LOOPS(u1), [MPJ_F4] = LOOPS(f4), [MPJ_F8] = LOOPS(f8),
    [MPJ_I1] = LOOPS(i1), [MPJ_I2] = LOOPS(i2), [MPJ_I4] = LOOPS(i4), [MPJ_I8] = LOOPS(i8),
    [MPJ_U1] = LOOPS(u1), [MPJ_U2] = LOOPS(u2), [MPJ_U4] = LOOPS(u4), [MPJ_U8] = LOOPS(u8),
};

const mpj_located_loops *mpj_located_loops_for(mpj_type type) {
    return BY_TYPE[type].pair_up ? &BY_TYPE[type] : NULL;
}
