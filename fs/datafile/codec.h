/* What is done to a coded frame on its way to the disk: it is compressed, then encrypted. */
#pragma once

#include "fs/datafile/cipher.h"

/* Codes a series of one data file's frames, in one direction. */
struct codec {
    enum compression compression;
    uint64_t file_id;
    struct cipher cipher; /* with no algorithm if the store is not encrypted */
};

#define AUTO_CODEC __attribute__((cleanup(codec_free))) struct codec

struct coded_frame {
    uint64_t number;
    uint8_t *bytes; /* with room for CODED_FRAME_MAX when encoding */
    size_t size;
    bool compressed;
};

int codec_encode(struct codec *codec, const void *plain, size_t size, struct coded_frame *frame);
/* Fills all CODED_FRAME_SIZE bytes of `plain`, with zeros after a short frame, and overwrites the
 * frame's bytes. Gives -EBADMSG if they are not what was encoded. */
int codec_decode(struct codec *codec, const struct coded_frame *frame, void *plain);
void codec_free(struct codec *codec);
