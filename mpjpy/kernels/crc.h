/* Shortens the input of zlib's CRC-32 by carry-less multiplication, after Gopal and others, "Fast
   CRC Computation for Generic Polynomials Using PCLMULQDQ Instruction" (Intel, 2009). */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define MPJ_FOLDS __attribute__((target("pclmul")))

MPJ_FOLDS static inline __m128i mpj_fold(__m128i sum, __m128i powers, __m128i next) {
    __m128i low = _mm_clmulepi64_si128(sum, powers, 0), high = _mm_clmulepi64_si128(sum, powers, 17);
    return _mm_xor_si128(_mm_xor_si128(low, high), next);
}

/* Writes 16 bytes that have the same remainder as `blocks` of 64 bytes that follow `crc`. */
MPJ_FOLDS static void mpj_crc_fold(char *folded, const char *data, size_t blocks, uint32_t crc) {
    /* x to the powers of 512 +- 32 and of 128 +- 32, modulo the polynomial, reflected. */
    const __m128i far = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    const __m128i near = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
    const __m128i *at = (const __m128i *)data;
    __m128i a = _mm_xor_si128(_mm_loadu_si128(at), _mm_cvtsi32_si128((int)~crc));
    __m128i b = _mm_loadu_si128(at + 1), c = _mm_loadu_si128(at + 2), d = _mm_loadu_si128(at + 3);
    while (at += 4, --blocks) {
        a = mpj_fold(a, far, _mm_loadu_si128(at));
        b = mpj_fold(b, far, _mm_loadu_si128(at + 1));
        c = mpj_fold(c, far, _mm_loadu_si128(at + 2));
        d = mpj_fold(d, far, _mm_loadu_si128(at + 3));
    }
    _mm_storeu_si128((__m128i *)folded, mpj_fold(mpj_fold(mpj_fold(a, near, b), near, c), near, d));
}

static bool mpj_can_fold(void) { return __builtin_cpu_supports("pclmul"); }
#else
static void mpj_crc_fold(char *folded, const char *data, size_t blocks, uint32_t crc) {}
static bool mpj_can_fold(void) { return false; }
#endif

#if defined(__x86_64__) && (__GNUC__ >= 8 || __clang_major__ >= 8)
#define MPJ_FOLDS_WIDE __attribute__((target("avx512f,vpclmulqdq")))

MPJ_FOLDS_WIDE static inline __m512i mpj_fold_wide(__m512i sum, const char *next) {
    /* x to the powers of 2048 +- 32. */
    const __m512i powers = _mm512_broadcast_i32x4(_mm_set_epi64x(0x1322d1430, 0x11542778a));
    return _mm512_clmulepi64_epi128(sum, powers, 0) ^ _mm512_clmulepi64_epi128(sum, powers, 17) ^
           _mm512_loadu_si512(next);
}

/* Like mpj_crc_fold, but writes 256 bytes for `blocks` of 256. */
MPJ_FOLDS_WIDE static void mpj_crc_fold_wide(char *folded, const char *data, size_t blocks,
                                             uint32_t crc) {
    __m512i a = _mm512_loadu_si512(data) ^ _mm512_maskz_set1_epi32(1, (int)~crc);
    __m512i b = _mm512_loadu_si512(data + 64), c = _mm512_loadu_si512(data + 128);
    __m512i d = _mm512_loadu_si512(data + 192);
    while (data += 256, --blocks) {
        a = mpj_fold_wide(a, data);
        b = mpj_fold_wide(b, data + 64);
        c = mpj_fold_wide(c, data + 128);
        d = mpj_fold_wide(d, data + 192);
    }
    _mm512_storeu_si512(folded, a);
    _mm512_storeu_si512(folded + 64, b);
    _mm512_storeu_si512(folded + 128, c);
    _mm512_storeu_si512(folded + 192, d);
}

static bool mpj_can_fold_wide(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq");
}
#else
static void mpj_crc_fold_wide(char *folded, const char *data, size_t blocks, uint32_t crc) {}
static bool mpj_can_fold_wide(void) { return false; }
#endif
