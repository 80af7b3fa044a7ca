/* A data file's frames and frame table, and the decompressors behind their checksums. */
#include "fs/base/io.h"
#include "fs/datafile/format.h"
#include "tests/fuzz/fuzz.h"

static void decode(const struct datafile *log, struct blob input)
{
    static char plain[CODED_FRAME_SIZE];
    AUTO_CODEC codec = frame_codec(log);
    AUTO_BUFFER copy = {0};
    buffer_append(&copy, input.bytes, input.size);
    struct coded_frame frame = {0, (uint8_t *)copy.data, copy.size, input.size % 4 != 0};
    int error = codec_decode(&codec, &frame, plain);
    REQUIRE(!error || error == -EBADMSG);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob input = {data, size};
    struct volume *disk = &scratch_shared()->catalog->disk;
    struct datafile *log = datafile_new(disk, volume_new_id(disk), take_byte(&input) % 3);
    struct datafile_mark mark = {.stored = take_byte(&input)};
    mark.size = log->coded ? take_byte(&input) * 300 : mark.stored;
    if (log->coded)
        decode(log, input);

    int file = volume_file_pin(disk, &log->file, true);
    REQUIRE(write_all(file, input.bytes, input.size) == 0);
    volume_file_unpin(disk, &log->file);
    datafile_adopt_sealed(log, mark, 0);
    AUTO_FREE char *bytes = malloc(mark.size + 1);
    int error = datafile_read(log, 0, mark.size, bytes);
    REQUIRE(!error || error == -EIO);
    datafile_discard(log);
    return 0;
}
