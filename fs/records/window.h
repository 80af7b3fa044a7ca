/* Finds characters in 64 bytes at once, as a mask whose bit N stands for byte N. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

enum { WINDOW = 64 };

typedef unsigned char lanes __attribute__((vector_size(16)));

struct window {
    lanes a, b, c, d;
};

static inline lanes lanes_at(const char *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static inline struct window window_at(const char *bytes)
{
    return (struct window){lanes_at(bytes), lanes_at(bytes + 16), lanes_at(bytes + 32),
                           lanes_at(bytes + 48)};
}

/* Each lane is all ones or all zeros. */
static inline uint64_t lanes_to_bits(lanes matches)
{
#ifdef __SSE2__
    typedef char signed_lanes __attribute__((vector_size(16)));
    return (uint32_t)__builtin_ia32_pmovmskb128((signed_lanes)matches);
#else
    typedef uint64_t halves __attribute__((vector_size(16)));
    const lanes weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    halves sums = (halves)(matches & weights) * 0x0101010101010101 >> 56;
    return sums[0] | sums[1] << 8;
#endif
}

static inline uint64_t window_to_bits(struct window matches)
{
    return lanes_to_bits(matches.a) | lanes_to_bits(matches.b) << 16 |
           lanes_to_bits(matches.c) << 32 | lanes_to_bits(matches.d) << 48;
}

static inline uint64_t window_find(struct window window, unsigned char wanted)
{
    const lanes all = (lanes){0} + wanted;
    return window_to_bits((struct window){(lanes)(window.a == all), (lanes)(window.b == all),
                                          (lanes)(window.c == all), (lanes)(window.d == all)});
}

/* The hottest loops are compiled twice, the second time for AVX2 and with `wide` set. */
#ifdef __x86_64__
#define WIDE_FUNCTION __attribute__((target("avx2,bmi,bmi2,popcnt"), flatten))

static inline bool has_wide_lanes(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

typedef char wide_lanes __attribute__((vector_size(32)));

WIDE_FUNCTION static inline uint64_t find_in_wide_lanes(const char *bytes, char wanted)
{
    wide_lanes low, high;
    memcpy(&low, bytes, sizeof low);
    memcpy(&high, bytes + sizeof low, sizeof high);
    return (uint32_t)__builtin_ia32_pmovmskb256(low == wanted) |
           (uint64_t)__builtin_ia32_pmovmskb256(high == wanted) << 32;
}
#else
#define WIDE_FUNCTION

static inline bool has_wide_lanes(void)
{
    return false;
}
#endif

INLINE uint64_t window_find_at(const char *bytes, char wanted, bool wide)
{
#ifdef __x86_64__
    if (wide)
        return find_in_wide_lanes(bytes, wanted);
#endif
    (void)wide;
    return window_find(window_at(bytes), wanted);
}

static inline unsigned first_bit(uint64_t bits)
{
    return __builtin_ctzll(bits);
}

/* Walks over the newlines of a text. The caller knows that another is to come. */
struct newlines {
    const char *window;
    uint64_t bits;
};

INLINE struct newlines newlines_from(const char *start, bool wide)
{
    return (struct newlines){.window = start, .bits = window_find_at(start, '\n', wide)};
}

INLINE const char *newlines_next(struct newlines *newlines, bool wide)
{
    while (!newlines->bits)
        *newlines = newlines_from(newlines->window + WINDOW, wide);
    const char *newline = newlines->window + first_bit(newlines->bits);
    newlines->bits &= newlines->bits - 1;
    return newline;
}
