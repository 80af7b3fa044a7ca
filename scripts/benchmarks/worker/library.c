/* What the compression and encryption libraries alone cost: every byte there and back once, in
 * memory, with contexts that are used again. */
#include <err.h>
#include <stdlib.h>

#include <lz4.h>
#include <openssl/evp.h>
#include <zstd.h>

#include "scripts/benchmarks/worker/steps.h"

/* The frame size and level of the store. */
enum { FRAME = 16 << 10, ZSTD_LEVEL = 1 };
enum { KEY_SIZE = 32, NONCE_SIZE = 12, TAG_SIZE = 16 };

static unsigned char stored[2 * FRAME], restored[FRAME];

/* Each returns whether the library reported success. */
typedef bool round_trip(const char *bytes, int size);

static bool through_lz4(const char *bytes, int size)
{
    int length = LZ4_compress_default(bytes, (char *)stored, size, sizeof(stored));
    return LZ4_decompress_safe((char *)stored, (char *)restored, length, FRAME) == size;
}

static bool through_zstd(const char *bytes, int size)
{
    static ZSTD_CCtx *packer;
    static ZSTD_DCtx *unpacker;
    if (!packer && (!(packer = ZSTD_createCCtx()) || !(unpacker = ZSTD_createDCtx())))
        return false;
    size_t length = ZSTD_compressCCtx(packer, stored, sizeof(stored), bytes, size, ZSTD_LEVEL);
    return !ZSTD_isError(length) &&
           ZSTD_decompressDCtx(unpacker, restored, FRAME, stored, length) == (size_t)size;
}

static bool through_cipher(const char *bytes, int size)
{
    /* Nothing is kept, so one key and nonce will do. */
    static const unsigned char key[KEY_SIZE], nonce[NONCE_SIZE];
    static EVP_CIPHER_CTX *cipher;
    if (!cipher && (!(cipher = EVP_CIPHER_CTX_new()) ||
                    !EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, NULL)))
        return false;
    unsigned char tag[TAG_SIZE];
    int length;
    return EVP_EncryptInit_ex(cipher, NULL, NULL, NULL, nonce) &&
           EVP_EncryptUpdate(cipher, stored, &length, (const unsigned char *)bytes, size) &&
           EVP_EncryptFinal_ex(cipher, stored + size, &length) &&
           EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) &&
           EVP_DecryptInit_ex(cipher, NULL, NULL, NULL, nonce) &&
           EVP_DecryptUpdate(cipher, restored, &length, stored, size) &&
           EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) &&
           EVP_DecryptFinal_ex(cipher, restored + size, &length) > 0;
}

static void transform_map(const struct workload *work, unsigned map, round_trip *through)
{
    for (uint64_t offset = 0; offset < map_size(work, map); offset += FRAME) {
        int size = (int)smaller(map_size(work, map) - offset, FRAME);
        if (!through(map_bytes(work, map, offset), size))
            errx(EXIT_FAILURE, "the library failed on map %u", map);
    }
}

static void lz4_map(const struct workload *work, unsigned map)
{
    transform_map(work, map, through_lz4);
}

static void zstd_map(const struct workload *work, unsigned map)
{
    transform_map(work, map, through_zstd);
}

static void cipher_map(const struct workload *work, unsigned map)
{
    transform_map(work, map, through_cipher);
}

const struct step library_steps[] = {
    {"lz4", .each_map = lz4_map},
    {"zstd", .each_map = zstd_map},
    {"cipher", .each_map = cipher_map},
    {0},
};
