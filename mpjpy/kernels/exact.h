/* Sums that lose no bit, in the manner of Radford Neal's superaccumulators.
   They use only integers, so neither the processor nor its rounding mode matters. */
#ifndef MPJ_EXACT_H
#define MPJ_EXACT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Digit i counts units of 2 ** (32 * (i - MPJ_UNIT_DIGIT)). They reach from the last bit of a
   binary128 to 2 ** 128 times the largest one. */
enum { MPJ_UNIT_DIGIT = 516, MPJ_DIGITS = 1036, MPJ_LARGEST_EXPONENT = 16384 };

typedef struct {
    int64_t digits[MPJ_DIGITS];
    int low, high;      /* all digits outside [low, high) are 0 */
    unsigned uncarried; /* additions since the digits last fitted in 32 bits */
    unsigned infinities;
} mpj_total;

typedef struct {
    mpj_total parts[2]; /* real and imaginary */
    uint64_t (*bins)[2];
    bool is_complex;
} mpj_sum;

typedef enum { MPJ_SIGNED, MPJ_UNSIGNED, MPJ_DOUBLE, MPJ_LONG_DOUBLE } mpj_term;

/* Makes a sum 0. Its memory holds zeros, or a sum. */
void mpj_sum_clear(mpj_sum *sum);

/* Any number of runs lie between `open` and `close`: about `count` terms in all, of one type.
   Terms are native, at any alignment, and integers have 64 bits. */
void mpj_sum_open(mpj_sum *sum, mpj_term type, bool is_complex, uint64_t count);
void mpj_sum_run(mpj_sum *sum, mpj_term type, const char *data, size_t count, ptrdiff_t stride);
void mpj_sum_close(mpj_sum *sum);

/* Adds magnitude * 2 ** exponent, or subtracts it. */
void mpj_total_add(mpj_total *total, uint64_t magnitude, int exponent, bool negative);
/* Follows `carry`. Returns the nearest double, with ties to even. An exact 0 is positive. */
double mpj_total_round(const mpj_total *total);

/* Brings the digits into 32 bits, and returns the size of the sum's packed form. */
size_t mpj_sum_carry(mpj_sum *sum);
/* Follows `carry`. The bytes are the same on every processor. */
void mpj_sum_pack(const mpj_sum *sum, char *target);
/* Bytes from another rank must pass this before they are added. */
bool mpj_is_packed_sum(const char *source, size_t size);
void mpj_sum_add_packed(mpj_sum *sum, const char *source);

#endif
