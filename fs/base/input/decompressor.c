#include "fs/base/input/decompressor.h"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "fs/base/cleanup.h"

static void advance(struct flow *flow, size_t in_left, size_t out_left)
{
    flow->in += flow->in_size - in_left;
    flow->out += flow->out_size - out_left;
    flow->in_size = in_left;
    flow->out_size = out_left;
}

/* isal_inflate() loses its place in a header that arrives in parts, so that is read separately. */
struct gzip_state {
    struct inflate_state stream;
    struct isal_gzip_header header;
    bool past_header;
};

static enum flow_state gzip_start(void *state, size_t memory_max)
{
    (void)memory_max;
    struct gzip_state *gzip = state;
    isal_inflate_init(&gzip->stream);
    isal_gzip_header_init(&gzip->header);
    gzip->stream.crc_flag = ISAL_GZIP_NO_HDR_VER;
    gzip->past_header = false;
    return FLOW_GOING;
}

static enum flow_state gzip_step(void *state, struct flow *flow)
{
    struct gzip_state *gzip = state;
    struct inflate_state *stream = &gzip->stream;
    stream->next_in = (uint8_t *)flow->in;
    stream->avail_in = flow->in_size;
    stream->next_out = (uint8_t *)flow->out;
    stream->avail_out = flow->out_size;
    int result =
        gzip->past_header ? isal_inflate(stream) : isal_read_gzip_header(stream, &gzip->header);
    advance(flow, stream->avail_in, stream->avail_out);
    gzip->past_header |= result == ISAL_DECOMP_OK;
    if (result != ISAL_DECOMP_OK && result != ISAL_END_INPUT)
        return FLOW_DAMAGED;
    return stream->block_state == ISAL_BLOCK_FINISH ? FLOW_ENDED : FLOW_GOING;
}

enum { ZSTD_HEADER_SIZE_MAX = 18 };

struct zstd_state {
    ZSTD_DCtx *context;
    unsigned char header[ZSTD_HEADER_SIZE_MAX]; /* of the frame, for the size of its window */
    size_t header_size;
};

/* Reads the window's size as RFC 8878 lays it out, and rounds it up to a power of two. */
static uint64_t zstd_window_size(const struct zstd_state *zstd)
{
    const unsigned char descriptor = zstd->header[4], window = zstd->header[5];
    if (!(descriptor & 0x20))
        return UINT64_C(1) << (10 + (window >> 3) + ((window & 7) != 0));
    uint64_t size = 1, content_size = ZSTD_getFrameContentSize(zstd->header, zstd->header_size);
    while (size < content_size && size < UINT64_C(1) << 62)
        size *= 2;
    return size;
}

static enum flow_state zstd_start(void *state, size_t memory_max)
{
    struct zstd_state *zstd = state;
    zstd->header_size = 0;
    if (!zstd->context)
        zstd->context = ZSTD_createDCtx();
    if (!zstd->context)
        return FLOW_NO_MEMORY;
    ZSTD_bounds bounds = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax);
    int log = bounds.upperBound;
    while (log > bounds.lowerBound && (size_t)1 << log > memory_max)
        log--;
    ZSTD_DCtx_setParameter(zstd->context, ZSTD_d_windowLogMax, log);
    return FLOW_GOING;
}

static enum flow_state zstd_step(void *state, struct flow *flow)
{
    struct zstd_state *zstd = state;
    size_t header_part = MIN(flow->in_size, sizeof zstd->header - zstd->header_size);
    memcpy(zstd->header + zstd->header_size, flow->in, header_part);
    zstd->header_size += header_part;
    ZSTD_inBuffer in = {.src = flow->in, .size = flow->in_size};
    ZSTD_outBuffer out = {.dst = flow->out, .size = flow->out_size};
    size_t result = ZSTD_decompressStream(zstd->context, &out, &in);
    advance(flow, in.size - in.pos, out.size - out.pos);
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error:
        return result ? FLOW_GOING : FLOW_ENDED;
    case ZSTD_error_frameParameter_windowTooLarge:
        flow->memory_needed = zstd_window_size(zstd);
        return FLOW_TOO_LARGE;
    case ZSTD_error_memory_allocation:
        return FLOW_NO_MEMORY;
    default:
        return FLOW_DAMAGED;
    }
}

static void zstd_finish(void *state)
{
    ZSTD_freeDCtx(((struct zstd_state *)state)->context);
}

static enum flow_state xz_start(void *state, size_t memory_max)
{
    return lzma_stream_decoder(state, memory_max, 0) == LZMA_OK ? FLOW_GOING : FLOW_NO_MEMORY;
}

static enum flow_state xz_step(void *state, struct flow *flow)
{
    lzma_stream *stream = state;
    stream->next_in = (uint8_t *)flow->in;
    stream->avail_in = flow->in_size;
    stream->next_out = (uint8_t *)flow->out;
    stream->avail_out = flow->out_size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    advance(flow, stream->avail_in, stream->avail_out);
    switch (result) {
    case LZMA_OK:
    case LZMA_BUF_ERROR:
        return FLOW_GOING;
    case LZMA_STREAM_END:
        return FLOW_ENDED;
    case LZMA_MEMLIMIT_ERROR:
        flow->memory_needed = lzma_memusage(stream);
        return FLOW_TOO_LARGE;
    case LZMA_MEM_ERROR:
        return FLOW_NO_MEMORY;
    default:
        return FLOW_DAMAGED;
    }
}

static void xz_finish(void *state)
{
    lzma_end(state);
}

static void bzip2_finish(void *state)
{
    BZ2_bzDecompressEnd(state);
}

static enum flow_state bzip2_start(void *state, size_t memory_max)
{
    (void)memory_max;
    bzip2_finish(state);
    return BZ2_bzDecompressInit(state, 0, 0) == BZ_OK ? FLOW_GOING : FLOW_NO_MEMORY;
}

static enum flow_state bzip2_step(void *state, struct flow *flow)
{
    bz_stream *stream = state;
    stream->next_in = flow->in;
    stream->avail_in = flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = flow->out_size;
    int result = BZ2_bzDecompress(stream);
    advance(flow, stream->avail_in, stream->avail_out);
    switch (result) {
    case BZ_OK:
        return FLOW_GOING;
    case BZ_STREAM_END:
        return FLOW_ENDED;
    case BZ_MEM_ERROR:
        return FLOW_NO_MEMORY;
    default:
        return FLOW_DAMAGED;
    }
}

static enum flow_state lz4_start(void *state, size_t memory_max)
{
    (void)memory_max;
    LZ4F_dctx **context = state;
    if (!*context && LZ4F_isError(LZ4F_createDecompressionContext(context, LZ4F_VERSION)))
        return FLOW_NO_MEMORY;
    return FLOW_GOING;
}

static enum flow_state lz4_step(void *state, struct flow *flow)
{
    size_t taken = flow->in_size, given = flow->out_size;
    size_t result =
        LZ4F_decompress(*(LZ4F_dctx **)state, flow->out, &given, flow->in, &taken, NULL);
    if (LZ4F_isError(result))
        return FLOW_DAMAGED;
    advance(flow, flow->in_size - taken, flow->out_size - given);
    return result ? FLOW_GOING : FLOW_ENDED;
}

static void lz4_finish(void *state)
{
    LZ4F_freeDecompressionContext(*(LZ4F_dctx **)state);
}

static const struct decompressor gzip = {"gzip", sizeof(struct gzip_state), gzip_start, gzip_step,
                                         NULL},
                                 zstd = {"zstd", sizeof(struct zstd_state), zstd_start, zstd_step,
                                         zstd_finish},
                                 xz = {"xz", sizeof(lzma_stream), xz_start, xz_step, xz_finish},
                                 bzip2 = {"bzip2", sizeof(bz_stream), bzip2_start, bzip2_step,
                                          bzip2_finish},
                                 lz4 = {"lz4", sizeof(LZ4F_dctx *), lz4_start, lz4_step,
                                        lz4_finish};

const struct decompressor *decompressor_for_bytes(const char *bytes, size_t size)
{
    /* A `?` stands for any byte. pzstd starts with a frame that readers pass over, and bzip2's
     * short magic is text, so that of its first block or of its end must follow. */
    static const struct {
        const char *magic;
        const struct decompressor *decompressor;
    } magics[] = {
        {"\x1f\x8b\x08", &gzip},    {"\x28\xb5\x2f\xfd", &zstd},
        {"P*M\x18", &zstd},         {"\xfd\x37zXZ", &xz},
        {"BZh?1AY&SY", &bzip2},     {"BZh?\x17\x72\x45\x38\x50\x90", &bzip2},
        {"\x04\x22\x4d\x18", &lz4},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        const char *magic = magics[i].magic;
        size_t same = 0;
        while (same < size && magic[same] && (magic[same] == '?' || magic[same] == bytes[same]))
            same++;
        if (!magic[same])
            return magics[i].decompressor;
    }
    return NULL;
}

const struct decompressor *decompressor_for_path(const char *path)
{
    static const struct {
        const char *extension;
        const struct decompressor *decompressor;
    } extensions[] = {
        {".gz", &gzip}, {".gzip", &gzip}, {".bgz", &gzip},    {".zst", &zstd}, {".zstd", &zstd},
        {".xz", &xz},   {".bz2", &bzip2}, {".bzip2", &bzip2}, {".lz4", &lz4},
    };
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < COUNT_OF(extensions); i++)
        if (!strcasecmp(dot, extensions[i].extension))
            return extensions[i].decompressor;
    return NULL;
}
