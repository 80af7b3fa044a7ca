/* AES-256-GCM, on a series of frames under one key and in one direction. */
#pragma once

#include <openssl/types.h>

#include "fs/base/error.h"
#include "fs/datafile/format.h"

/* Set the first two fields, and zero the rest. */
struct cipher {
    const EVP_CIPHER *algorithm;
    const uint8_t *key;
    EVP_CIPHER_CTX *state;
    uint64_t nonce[2];
};

#define AUTO_CIPHER __attribute__((cleanup(cipher_free))) struct cipher

/* Writes size + CIPHER_OVERHEAD bytes. `into` may be `plain`. */
int cipher_encrypt(struct cipher *cipher, const uint8_t place[FRAME_PLACE_SIZE], const void *plain,
                   size_t size, uint8_t *into);
/* Reads size + CIPHER_OVERHEAD bytes, and gives -EBADMSG if they or their place have changed.
 * `plain` may be `bytes`. */
int cipher_decrypt(struct cipher *cipher, const uint8_t place[FRAME_PLACE_SIZE], uint8_t *bytes,
                   size_t size, void *plain);
void cipher_free(struct cipher *cipher);

#define crypto_failed() refuse(ENOMEM, "libcrypto failed; check the machine's free memory")
