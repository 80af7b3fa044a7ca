/* What is done to one frame on its way to the disk: compress, then encrypt. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fs/base/buffer.h"

/* These numbers are stored. */
enum compression { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD };

enum {
    KEY_SIZE = 32,
    SALT_SIZE = 16,
    NONCE_SIZE = 12,
    AUTH_TAG_SIZE = 16,
    CODED_FRAME_SIZE = 16 * 1024,
    CIPHER_OVERHEAD = NONCE_SIZE + AUTH_TAG_SIZE,
    CODED_FRAME_MAX = CODED_FRAME_SIZE + CIPHER_OVERHEAD,
};

/* A store's keys, derived from the user's key and the store's salt. */
struct keys {
    EVP_CIPHER *cipher; /* NULL if the store is not encrypted */
    uint8_t frames[KEY_SIZE], digests[KEY_SIZE];
    int64_t check; /* safe to store; tells the right key from a wrong one; 0 with no key */
};

/* Reads the user's key, which is exactly KEY_SIZE bytes. */
int key_read(const char *path, uint8_t key[KEY_SIZE]);
int keys_derive(struct keys *keys, const uint8_t key[KEY_SIZE], const uint8_t salt[SALT_SIZE]);
void keys_free(struct keys *keys);
/* Makes a hash of users' bytes safe to store in the clear. The result is never 0. */
int keys_conceal(const struct keys *keys, uint64_t hash, int64_t *digest);

/* For a writer's bytes that are kept outside a log. In place; with no key they stay as they are. */
int keys_encrypt(const struct keys *keys, uint64_t owner, struct buffer *bytes);
int keys_decrypt(const struct keys *keys, uint64_t owner, struct buffer *bytes);

/* Codes a series of frames in one direction. Set the first three fields, and zero the rest. */
struct codec {
    const struct keys *keys;
    enum compression compression;
    uint64_t log;
    EVP_CIPHER_CTX *cipher;
    uint64_t nonce[2];
};

#define AUTO_CODEC __attribute__((cleanup(codec_free))) struct codec

struct coded_frame {
    uint64_t number;
    uint8_t *bytes; /* with room for CODED_FRAME_MAX when encoding */
    size_t size;
    bool compressed;
};

int codec_encode(struct codec *codec, const void *plain, size_t size, struct coded_frame *frame);
/* Fills all CODED_FRAME_SIZE bytes of `plain`, with zeros after a short frame. Overwrites the
 * frame's bytes. -EBADMSG if they are not what was encoded. */
int codec_decode(struct codec *codec, const struct coded_frame *frame, void *plain);
void codec_free(struct codec *codec);
