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

/* A CRC-64, for telling whether two maps hold the same bytes. A CRC is constant over data that
 * ends in that same CRC, so this one is a variant that no common file format uses: the Jones
 * polynomial, highest bit first. The CRC-64 of nothing is 0. */
uint64_t crc64_update(uint64_t sum, const void *bytes, size_t size);
/* Gives the CRC-64 of two ranges, one after the other, without their bytes. */
uint64_t crc64_join(uint64_t first, uint64_t second, uint64_t second_size);
uint64_t crc64_add_zeros(uint64_t sum, uint64_t size);
