#include "fs/store/checksum.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <sys/param.h>
#include <zlib.h>

enum { CRC32C_STEP = 1 << 30 }; /* ISA-L takes this length as an int */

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

uint32_t checksum_crc32_of_zeros(uint64_t size)
{
    return ~checksum_join_crc32(UINT32_MAX, 0, size);
}
