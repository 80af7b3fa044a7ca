#include "fs/datafile/cipher.h"

#include <openssl/evp.h>
#include <sys/random.h>

static int start_cipher(struct cipher *cipher, bool encrypting)
{
    if (cipher->state)
        return 0;
    /* Nonces count up from a random start, never from an offset: a rollback reuses offsets. */
    if (encrypting && getrandom(cipher->nonce, sizeof cipher->nonce, 0) != sizeof cipher->nonce)
        return system_error("get random bytes");
    cipher->state = EVP_CIPHER_CTX_new();
    if (cipher->state &&
        EVP_CipherInit_ex(cipher->state, cipher->algorithm, NULL, cipher->key, NULL, encrypting))
        return 0;
    cipher_free(cipher);
    return crypto_failed();
}

static bool run_cipher(struct cipher *cipher, const uint8_t *place, const uint8_t *nonce,
                       const void *from, size_t size, void *to)
{
    int length;
    return EVP_CipherInit_ex(cipher->state, NULL, NULL, NULL, nonce, -1) &&
           EVP_CipherUpdate(cipher->state, NULL, &length, place, FRAME_PLACE_SIZE) &&
           EVP_CipherUpdate(cipher->state, to, &length, from, size);
}

int cipher_encrypt(struct cipher *cipher, const uint8_t place[FRAME_PLACE_SIZE], const void *plain,
                   size_t size, uint8_t *into)
{
    int length, error = start_cipher(cipher, true);
    if (error)
        return error;
    uint8_t *nonce = into + size, *tag = nonce + NONCE_SIZE;
    cipher->nonce[0]++;
    memcpy(nonce, cipher->nonce, NONCE_SIZE);
    if (!run_cipher(cipher, place, nonce, plain, size, into) ||
        !EVP_CipherFinal_ex(cipher->state, nonce, &length) ||
        !EVP_CIPHER_CTX_ctrl(cipher->state, EVP_CTRL_AEAD_GET_TAG, AUTH_TAG_SIZE, tag))
        return crypto_failed();
    return 0;
}

int cipher_decrypt(struct cipher *cipher, const uint8_t place[FRAME_PLACE_SIZE], uint8_t *bytes,
                   size_t size, void *plain)
{
    int length, error = start_cipher(cipher, false);
    if (error)
        return error;
    uint8_t *nonce = bytes + size, *tag = nonce + NONCE_SIZE;
    if (!run_cipher(cipher, place, nonce, bytes, size, plain) ||
        !EVP_CIPHER_CTX_ctrl(cipher->state, EVP_CTRL_AEAD_SET_TAG, AUTH_TAG_SIZE, tag))
        return crypto_failed();
    return EVP_CipherFinal_ex(cipher->state, nonce, &length) ? 0 : -EBADMSG;
}

void cipher_free(struct cipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher->state);
    cipher->state = NULL;
}
