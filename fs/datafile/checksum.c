#include "fs/datafile/checksum.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <sys/param.h>
#include <zlib.h>

enum { CRC32C_STEP = 1 << 30 }; /* ISA-L takes this length as an int */

enum { ADLER_MODULUS = 65521 };
#define CRC32C_POLYNOMIAL 0x82f63b78U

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
