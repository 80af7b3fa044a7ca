/* The checksums that we keep and that writers may give, from ISA-L's vector code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* These numbers are stored. */
enum checksum { CHECKSUM_CRC32C, CHECKSUM_CRC32, CHECKSUM_ADLER32, CHECKSUM_COUNT };

extern const char *const checksum_names[CHECKSUM_COUNT];

uint32_t checksum_of_nothing(enum checksum algorithm);
uint32_t checksum_update(enum checksum algorithm, uint32_t sum, const void *bytes, size_t size);

/* CRC-32s, unlike the others, can be joined without the bytes. */
uint32_t checksum_join_crc32(uint32_t first, uint32_t second, uint64_t second_size);
/* Takes no longer for a terabyte than for a page. */
uint32_t checksum_add_zeros(enum checksum algorithm, uint32_t sum, uint64_t size);
