#include "fs/datafile/checksum.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <sys/param.h>
#include <zlib.h>

enum { CRC32C_STEP = 1 << 30 }; /* ISA-L takes this length as an int */

enum { ADLER_MODULUS = 65521 };
#define CRC32C_POLYNOMIAL 0x82f63b78U
#define CRC64_POLYNOMIAL UINT64_C(0xad93d23594c935a9)

const char *const checksum_names[CHECKSUM_COUNT] = {"crc32c", "crc32", "adler32"};

uint32_t checksum_of_nothing(enum checksum algorithm)
{
    return algorithm == CHECKSUM_ADLER32;
}

uint32_t checksum_update(enum checksum algorithm, uint32_t sum, const void *bytes, size_t size)
{
    if (algorithm == CHECKSUM_CRC32)
        return crc32_gzip_refl(sum, bytes, size);
    if (algorithm == CHECKSUM_ADLER32)
        return isal_adler32(sum, bytes, size);
    for (size_t done = 0; done < size; done += CRC32C_STEP)
        sum = ~crc32_iscsi((unsigned char *)bytes + done, MIN(size - done, CRC32C_STEP), ~sum);
    return sum;
}

uint32_t checksum_join_crc32(uint32_t first, uint32_t second, uint64_t second_size)
{
    return crc32_combine(first, second, second_size);
}

/* Multiplies two polynomials modulo CRC-32C's, with the lowest power in the highest bit. */
static uint32_t multiply(uint32_t left, uint32_t right)
{
    uint32_t product = 0;
    for (; left; left <<= 1, right = right >> 1 ^ (right & 1 ? CRC32C_POLYNOMIAL : 0))
        product ^= left >> 31 ? right : 0;
    return product;
}

uint32_t checksum_add_zeros(enum checksum algorithm, uint32_t sum, uint64_t size)
{
    if (algorithm == CHECKSUM_CRC32)
        return ~checksum_join_crc32(~sum, 0, size);
    if (algorithm == CHECKSUM_ADLER32)
        return adler32_combine(sum, (size % ADLER_MODULUS) << 16 | 1, size);
    /* No library joins CRC-32Cs. Each zero byte multiplies the register by x^8. */
    uint32_t state = ~sum;
    for (uint32_t factor = 1U << 23; size; size >>= 1, factor = multiply(factor, factor))
        state = size & 1 ? multiply(state, factor) : state;
    return ~state;
}

uint64_t crc64_update(uint64_t sum, const void *bytes, size_t size)
{
    return crc64_jones_norm(sum, bytes, size);
}

/* No library joins CRC-64s either. Here the lowest power is in the lowest bit. */
static uint64_t crc64_overflows[16];  /* [n] is n * x^64 */
static uint64_t crc64_powers[8][256]; /* [place][digit] is x^(8 * digit * 256^place) */

static void crc64_list_multiples(uint64_t factor, uint64_t multiples[16])
{
    multiples[0] = 0;
    for (int n = 1; n < 16; n *= 2, factor = factor << 1 ^ (factor >> 63) * CRC64_POLYNOMIAL)
        for (int lower = 0; lower < n; lower++)
            multiples[n + lower] = factor ^ multiples[lower];
}

static uint64_t crc64_multiply(uint64_t left, uint64_t right)
{
    uint64_t multiples[16], product = 0;
    crc64_list_multiples(right, multiples);
    for (int shift = 60; shift >= 0; shift -= 4)
        product = product << 4 ^ crc64_overflows[product >> 60] ^ multiples[left >> shift & 15];
    return product;
}

static void crc64_fill_tables(void)
{
    crc64_list_multiples(CRC64_POLYNOMIAL, crc64_overflows);
    uint64_t step = 1 << 8;
    for (int place = 0; place < 8; place++) {
        uint64_t power = 1;
        for (int digit = 0; digit < 256; digit++, power = crc64_multiply(power, step))
            crc64_powers[place][digit] = power;
        step = power;
    }
}

uint64_t crc64_join(uint64_t first, uint64_t second, uint64_t second_size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, crc64_fill_tables);
    for (int place = 0; first && second_size; place++, second_size >>= 8)
        if (second_size & 255)
            first = crc64_multiply(first, crc64_powers[place][second_size & 255]);
    return first ^ second;
}

uint64_t crc64_add_zeros(uint64_t sum, uint64_t size)
{
    return ~crc64_join(~sum, 0, size);
}
