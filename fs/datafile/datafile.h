/* A log: the append-only bytes of one attempt, which become its map's data file without a copy.
 *
 * Callers address plain bytes. On the disk these are cut into frames, each with a CRC-32C in the
 * frame table. Raw frames are 4 KiB and lie at their own address. Compressed or encrypted
 * ("coded") frames hold 16 KiB and lie wherever the table says. The table stays in memory until
 * the seal appends it to the file.
 *
 * Until it is sealed a log belongs to one thread at a time. Afterwards any number may read it. */
#pragma once

#include "fs/datafile/cache.h"
#include "fs/volume/volume.h"

/* A point at which a log was cut or sealed. */
struct datafile_mark {
    uint64_t size;   /* plain bytes */
    uint64_t stored; /* bytes that their frames take on the disk */
};

struct datafile {
    struct volume_file file;
    struct volume *disk;
    _Atomic int references;
    _Atomic bool discarded;
    _Atomic uint32_t company; /* how many logs are read in turn with it, and so share the cache */
    struct cache_entry_list windows;
    enum compression compression;
    bool coded, sealed;
    bool durable; /* will be synced, so the disk may as well start on it early */
    struct datafile_mark written;
    struct buffer table, tail; /* until the seal; `tail` is what follows `written` */
    uint64_t flushed;
    uint32_t table_checksum; /* once sealed */
};

/* The file is made by the first bytes that leave memory. NULL if out of memory. */
struct datafile *datafile_new(struct volume *disk, uint64_t id, enum compression compression);
/* Makes a new log stand for a file that exists: one that was sealed at `mark`, or any. */
void datafile_adopt_sealed(struct datafile *log, struct datafile_mark mark,
                           uint32_t table_checksum);
void datafile_adopt(struct datafile *log);

struct datafile *datafile_hold(struct datafile *log);
void datafile_drop(struct datafile *log);
/* Drops it, and has its file deleted when the last holder lets go. */
void datafile_discard(struct datafile *log);

static inline uint64_t datafile_size(const struct datafile *log)
{
    return log->written.size + log->tail.size;
}

/* What it takes on the disk, or will. */
uint64_t datafile_footprint(const struct datafile *log);

/* What a range of a compressed log takes on the disk, counting frames in proportion. It must have
 * been finished, and not yet sealed. */
double datafile_share(const struct datafile *log, uint64_t at, uint64_t size);

/* After a failure of any of these, only datafile_reset makes the log usable again. */
int datafile_append(struct datafile *log, const void *bytes, size_t size);
/* Ends the current frame early, so that everything appended is in the file. */
int datafile_cut(struct datafile *log);
/* The same for the last frame; only the seal may follow. */
int datafile_finish(struct datafile *log);
int datafile_seal(struct datafile *log);
int datafile_sync(struct datafile *log);

/* The part of the frame table that has been added since `mark`, for a checkpoint to keep. */
const void *datafile_table_since(const struct datafile *log, struct datafile_mark mark,
                                 size_t *size);
/* Going back to a checkpoint: reset, restore each part of the table in turn, then trim. A part that
 * does not fit its mark gives -EUCLEAN. */
void datafile_reset(struct datafile *log);
int datafile_restore(struct datafile *log, struct datafile_mark mark, const void *table,
                     size_t size);
/* Gives back the disk space after the first `stored` bytes. */
int datafile_trim(struct datafile *log, uint64_t stored);

/* Verified bytes, or -EIO. */
int datafile_read(struct datafile *log, uint64_t at, size_t size, void *into);
/* The same, for bytes that will be wanted again. */
int datafile_read_index(struct datafile *log, uint64_t at, size_t size, void *into);
/* Has the disk start on the last `size` bytes of a sealed log, if few, and on its frame table. */
void datafile_prefetch_end(struct datafile *log, uint64_t size);
/* Reads it all from the file itself, and says how far it is sound. Gives -EUCLEAN if bytes are
 * wrong or missing, and other errors if they could not be read. */
int datafile_verify(struct datafile *log, uint64_t *sound_size);

/* Reads a log in small steps that mostly go forward. Set `log`, and zero the rest. */
struct datafile_cursor {
    struct datafile *log;
    uint64_t start;
    struct buffer bytes;
};

#define AUTO_CURSOR __attribute__((cleanup(datafile_cursor_free))) struct datafile_cursor

/* Points at the bytes at `at`, and returns how many of the next `size` are there. */
ssize_t datafile_cursor_peek(struct datafile_cursor *cursor, uint64_t at, uint64_t size,
                             const char **bytes);
void datafile_cursor_free(struct datafile_cursor *cursor);
