#include "fs/datafile/codec.h"

#include <fcntl.h>
#include <lz4.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/random.h>
#include <zstd.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"

enum { ZSTD_LEVEL = 1 };

static int crypto_failed(void)
{
    return refuse(ENOMEM, "libcrypto failed; check the machine's free memory");
}

int key_read(const char *path, uint8_t key[KEY_SIZE])
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return system_error("open the key file %s", path);
    uint8_t bytes[KEY_SIZE + 1];
    size_t size = 0;
    ssize_t got = 0;
    while (size < sizeof bytes && (got = read(file, bytes + size, sizeof bytes - size)) > 0)
        size += got;
    if (got < 0)
        return system_error("read the key file %s", path);
    if (size == KEY_SIZE)
        memcpy(key, bytes, KEY_SIZE);
    explicit_bzero(bytes, sizeof bytes);
    if (size != KEY_SIZE)
        return refuse(EINVAL,
                      "the key file %s does not hold exactly 32 bytes; make one with "
                      "head -c 32 /dev/urandom",
                      path);
    return 0;
}

static bool derive(const uint8_t *key, const uint8_t *salt, char purpose, uint8_t *derived)
{
    uint8_t input[SALT_SIZE + 1] = {purpose};
    memcpy(input + 1, salt, SALT_SIZE);
    return HMAC(EVP_sha256(), key, KEY_SIZE, input, sizeof input, derived, NULL);
}

int keys_derive(struct keys *keys, const uint8_t key[KEY_SIZE], const uint8_t salt[SALT_SIZE])
{
    uint8_t check[KEY_SIZE];
    keys->cipher = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    if (!keys->cipher || !derive(key, salt, 'f', keys->frames) ||
        !derive(key, salt, 'd', keys->digests) || !derive(key, salt, 'c', check))
        return crypto_failed();
    memcpy(&keys->check, check, sizeof keys->check);
    keys->check |= 1;
    return 0;
}

void keys_free(struct keys *keys)
{
    EVP_CIPHER_free(keys->cipher);
    explicit_bzero(keys, sizeof *keys);
}

int keys_conceal(const struct keys *keys, uint64_t hash, int64_t *digest)
{
    if (keys->cipher) {
        uint8_t code[KEY_SIZE];
        if (!HMAC(EVP_sha256(), keys->digests, KEY_SIZE, (uint8_t *)&hash, sizeof hash, code, NULL))
            return crypto_failed();
        memcpy(&hash, code, sizeof hash);
    }
    *digest = (int64_t)(hash | 1);
    return 0;
}

/* zstd's contexts cost more to make than a frame does to code, so each thread keeps its own. */
static pthread_key_t compressor_key, decompressor_key;

static void free_compressor(void *context)
{
    ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
    ZSTD_freeDCtx(context);
}

static void *thread_context(bool compressing)
{
    pthread_key_t key = compressing ? compressor_key : decompressor_key;
    void *context = pthread_getspecific(key);
    if (!context) {
        context = compressing ? (void *)ZSTD_createCCtx() : (void *)ZSTD_createDCtx();
        pthread_setspecific(key, context);
    }
    return context;
}

__attribute__((constructor)) static void create_context_keys(void)
{
    pthread_key_create(&compressor_key, free_compressor);
    pthread_key_create(&decompressor_key, free_decompressor);
}

/* Returns the compressed size, or 0 if the frame is better stored as it is. */
static size_t compress_frame(enum compression compression, const void *plain, size_t size,
                             void *into)
{
    if (compression == COMPRESSION_LZ4)
        return LZ4_compress_default(plain, into, size, size - 1);
    ZSTD_CCtx *context = compression == COMPRESSION_ZSTD ? thread_context(true) : NULL;
    if (!context)
        return 0;
    size_t result = ZSTD_compressCCtx(context, into, size - 1, plain, size, ZSTD_LEVEL);
    return ZSTD_isError(result) ? 0 : result;
}

static ssize_t decompress_frame(enum compression compression, const void *bytes, size_t size,
                                void *plain)
{
    if (compression == COMPRESSION_LZ4) {
        int result = LZ4_decompress_safe(bytes, plain, size, CODED_FRAME_SIZE);
        return result < 0 ? -EBADMSG : result;
    }
    ZSTD_DCtx *context = thread_context(false);
    if (!context)
        return out_of_memory();
    size_t result = ZSTD_decompressDCtx(context, plain, CODED_FRAME_SIZE, bytes, size);
    return ZSTD_isError(result) ? -EBADMSG : (ssize_t)result;
}

static int start_cipher(struct codec *codec, bool encrypting)
{
    if (codec->cipher)
        return 0;
    /* Nonces count up from a random start, never from an offset: a rollback reuses offsets. */
    if (encrypting && getrandom(codec->nonce, sizeof codec->nonce, 0) != sizeof codec->nonce)
        return system_error("get random bytes");
    codec->cipher = EVP_CIPHER_CTX_new();
    if (codec->cipher && EVP_CipherInit_ex(codec->cipher, codec->keys->cipher, NULL,
                                           codec->keys->frames, NULL, encrypting))
        return 0;
    codec_free(codec);
    return crypto_failed();
}

/* The frame's place is authenticated too, so that frames cannot be swapped. */
static bool run_cipher(struct codec *codec, const struct coded_frame *frame, const uint8_t *nonce,
                       const void *from, size_t size, void *to)
{
    uint64_t place[] = {codec->log, frame->number, frame->compressed ? codec->compression : 0};
    int length;
    return EVP_CipherInit_ex(codec->cipher, NULL, NULL, NULL, nonce, -1) &&
           EVP_CipherUpdate(codec->cipher, NULL, &length, (uint8_t *)place, sizeof place) &&
           EVP_CipherUpdate(codec->cipher, to, &length, from, size);
}

/* `from` may be the frame's own bytes. */
static int encrypt_frame(struct codec *codec, const void *from, struct coded_frame *frame)
{
    int error = start_cipher(codec, true);
    if (error)
        return error;
    uint8_t *nonce = frame->bytes + frame->size;
    codec->nonce[0]++;
    memcpy(nonce, codec->nonce, NONCE_SIZE);
    int length;
    if (!run_cipher(codec, frame, nonce, from, frame->size, frame->bytes) ||
        !EVP_CipherFinal_ex(codec->cipher, nonce, &length) ||
        !EVP_CIPHER_CTX_ctrl(codec->cipher, EVP_CTRL_AEAD_GET_TAG, AUTH_TAG_SIZE,
                             nonce + NONCE_SIZE))
        return crypto_failed();
    frame->size += CIPHER_OVERHEAD;
    return 0;
}

static int decrypt_frame(struct codec *codec, const struct coded_frame *frame, void *into)
{
    int error = start_cipher(codec, false);
    if (error)
        return error;
    size_t size = frame->size - CIPHER_OVERHEAD;
    uint8_t *nonce = frame->bytes + size;
    int length;
    if (!run_cipher(codec, frame, nonce, frame->bytes, size, into) ||
        !EVP_CIPHER_CTX_ctrl(codec->cipher, EVP_CTRL_AEAD_SET_TAG, AUTH_TAG_SIZE,
                             nonce + NONCE_SIZE))
        return crypto_failed();
    return EVP_CipherFinal_ex(codec->cipher, nonce, &length) ? 0 : -EBADMSG;
}

int codec_encode(struct codec *codec, const void *plain, size_t size, struct coded_frame *frame)
{
    size_t compressed = compress_frame(codec->compression, plain, size, frame->bytes);
    frame->compressed = compressed;
    frame->size = compressed ? compressed : size;
    if (codec->keys->cipher)
        return encrypt_frame(codec, compressed ? frame->bytes : plain, frame);
    if (!compressed)
        memcpy(frame->bytes, plain, size);
    return 0;
}

int codec_decode(struct codec *codec, const struct coded_frame *frame, void *plain)
{
    ssize_t size = frame->size - (codec->keys->cipher ? CIPHER_OVERHEAD : 0);
    if (size < 0 || size > CODED_FRAME_SIZE)
        return -EBADMSG;
    if (codec->keys->cipher) {
        int error = decrypt_frame(codec, frame, frame->compressed ? frame->bytes : plain);
        if (error)
            return error;
    } else if (!frame->compressed) {
        memcpy(plain, frame->bytes, size);
    }
    if (frame->compressed)
        size = decompress_frame(codec->compression, frame->bytes, size, plain);
    if (size < 0)
        return size;
    memset((char *)plain + size, 0, CODED_FRAME_SIZE - size);
    return 0;
}

/* It is authenticated as frame `owner` of log 0, which no log is. */
int keys_encrypt(const struct keys *keys, uint64_t owner, struct buffer *bytes)
{
    if (!keys->cipher || !bytes->size)
        return 0;
    AUTO_CODEC codec = {.keys = keys};
    size_t size = bytes->size;
    if (!buffer_extend(bytes, CIPHER_OVERHEAD))
        return out_of_memory();
    return encrypt_frame(&codec, bytes->data,
                         &(struct coded_frame){owner, (uint8_t *)bytes->data, size, false});
}

int keys_decrypt(const struct keys *keys, uint64_t owner, struct buffer *bytes)
{
    if (!keys->cipher || !bytes->size)
        return 0;
    AUTO_CODEC codec = {.keys = keys};
    struct coded_frame frame = {owner, (uint8_t *)bytes->data, bytes->size, false};
    int error =
        frame.size < CIPHER_OVERHEAD ? -EBADMSG : decrypt_frame(&codec, &frame, bytes->data);
    if (!error)
        buffer_truncate(bytes, frame.size - CIPHER_OVERHEAD);
    return error == -EBADMSG ? refuse(EIO, "encrypted bytes in meta.db were changed; restore it")
                             : error;
}

void codec_free(struct codec *codec)
{
    EVP_CIPHER_CTX_free(codec->cipher);
    codec->cipher = NULL;
}
