#include "fs/datafile/codec.h"

#include <lz4.h>
#include <pthread.h>
#include <sys/types.h>
#include <zstd.h>

enum { ZSTD_LEVEL = 1 };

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

static void encode_place(const struct codec *codec, const struct coded_frame *frame, uint8_t *place)
{
    frame_place_encode(place, codec->file_id, frame->number,
                       frame->compressed ? codec->compression : COMPRESSION_NONE);
}

int codec_encode(struct codec *codec, const void *plain, size_t size, struct coded_frame *frame)
{
    size_t compressed = compress_frame(codec->compression, plain, size, frame->bytes);
    frame->compressed = compressed;
    frame->size = compressed ? compressed : size;
    if (!codec->cipher.algorithm) {
        if (!compressed)
            memcpy(frame->bytes, plain, size);
        return 0;
    }
    uint8_t place[FRAME_PLACE_SIZE];
    encode_place(codec, frame, place);
    int error = cipher_encrypt(&codec->cipher, place, compressed ? frame->bytes : plain,
                               frame->size, frame->bytes);
    frame->size += CIPHER_OVERHEAD;
    return error;
}

int codec_decode(struct codec *codec, const struct coded_frame *frame, void *plain)
{
    ssize_t size = frame->size - (codec->cipher.algorithm ? CIPHER_OVERHEAD : 0);
    if (size < 0 || size > CODED_FRAME_SIZE)
        return -EBADMSG;
    if (codec->cipher.algorithm) {
        uint8_t place[FRAME_PLACE_SIZE];
        encode_place(codec, frame, place);
        int error = cipher_decrypt(&codec->cipher, place, frame->bytes, size,
                                   frame->compressed ? frame->bytes : plain);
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

void codec_free(struct codec *codec)
{
    cipher_free(&codec->cipher);
}
