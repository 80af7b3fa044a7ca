/* Finds characters in 64 bytes at once, as a mask whose bit N stands for byte N. */
#pragma once

#include <stdint.h>
#include <string.h>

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

static inline uint64_t window_find_lanes(struct window window, lanes wanted)
{
    return window_to_bits((struct window){(lanes)(window.a == wanted), (lanes)(window.b == wanted),
                                          (lanes)(window.c == wanted),
                                          (lanes)(window.d == wanted)});
}

static inline uint64_t window_find(struct window window, unsigned char wanted)
{
    return window_find_lanes(window, (lanes){0} + wanted);
}

static inline unsigned first_bit(uint64_t bits)
{
    return __builtin_ctzll(bits);
}
