#include "tests/unit/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/shuffle/file.h"
#include "fs/shuffle/view.h"

const struct owner scratch_owner = {.mode = 0755};

struct scratch *scratch_new(const char *config, bool encrypted)
{
    struct scratch *scratch = malloc(sizeof *scratch);
    REQUIRE(scratch);
    *scratch = (struct scratch){
        .folder = "/dev/shm/shufflefs-XXXXXX",
        .options = {.path = scratch->store, .create = true, .config = config, .reserve = 0}};
    REQUIRE(mkdtemp(scratch->folder));
    snprintf(scratch->store, sizeof scratch->store, "%s/store", scratch->folder);
    snprintf(scratch->key_file, sizeof scratch->key_file, "%s/key", scratch->folder);
    REQUIRE(mkdir(scratch->store, 0700) == 0);
    if (encrypted) {
        AUTO_CLOSE int file = open(scratch->key_file, O_WRONLY | O_CREAT, 0600);
        REQUIRE(write_all(file, "0123456789abcdefghijklmnopqrstuv", KEY_SIZE) == 0);
        scratch->options.key_file = scratch->key_file;
    }
    REQUIRE(catalog_open(&scratch->options, &scratch->catalog) == 0);
    return scratch;
}

static struct scratch *shared;

static void free_shared(void)
{
    scratch_free(shared);
}

struct scratch *scratch_shared(void)
{
    if (!shared) {
        shared = scratch_new(NULL, false);
        REQUIRE(atexit(free_shared) == 0);
    }
    return shared;
}

void scratch_reopen(struct scratch *scratch)
{
    catalog_close(scratch->catalog);
    REQUIRE(catalog_open(&scratch->options, &scratch->catalog) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void scratch_free(struct scratch *scratch)
{
    catalog_close(scratch->catalog);
    REQUIRE(nftw(scratch->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    free(scratch);
}

static struct folder *find_or_make(struct folder *parent, enum object_kind kind, const char *name)
{
    struct folder *folder = folder_find(parent, kind, name);
    REQUIRE(folder || folder_make(parent, kind, name, scratch_owner, &folder) == 0);
    return folder;
}

struct folder *scratch_shuffle(struct scratch *scratch)
{
    AUTO_DROP struct folder *app = find_or_make(scratch->catalog->root, OBJECT_APP, "app");
    return find_or_make(app, OBJECT_SHUFFLE, "s");
}

struct attempt *scratch_attempt(struct folder *shuffle, const char *name)
{
    struct attempt *attempt = (struct attempt *)object_named(&shuffle->attempts, name);
    if (attempt)
        return object_hold(attempt);
    REQUIRE(attempt_begin(shuffle, name, scratch_owner, &attempt) == 0);
    return attempt;
}

void scratch_release(struct folder *shuffle)
{
    REQUIRE(folder_release(shuffle, &(struct caller){0}, false) == 0);
}

void scratch_write(struct attempt *attempt, const char *name, uint64_t offset, const void *bytes,
                   size_t size)
{
    HOLD(&attempt->lock);
    AUTO_DROP struct file *made = NULL;
    if (!file_named(attempt, name))
        REQUIRE(file_create(attempt, name, scratch_owner, &made) == 0);
    REQUIRE(file_write(file_named(attempt, name), offset, bytes, size) == 0);
}

void scratch_print(struct attempt *attempt, const char *name, const char *text)
{
    scratch_write(attempt, name, 0, text, strlen(text));
}

int scratch_reduce(struct folder *shuffle, uint32_t first, uint32_t last, uint64_t maps_from,
                   uint64_t maps_to, struct buffer *into)
{
    struct map_range range = {maps_from, maps_to};
    struct view_request request = {.kind = VIEW_JOINED,
                                   .first = first,
                                   .last = last,
                                   .ranges = {.data = (char *)&range, .size = sizeof range}};
    struct view *view;
    int error = view_open(shuffle, &request, &(struct caller){0}, &view);
    if (error)
        return error;
    char *room = buffer_extend(into, view_size(view));
    REQUIRE(room);
    ssize_t got = view_read(view, 0, view_size(view), room);
    REQUIRE(got < 0 || (uint64_t)got == view_size(view));
    view_close(view);
    return MIN(got, 0);
}

size_t random_below(size_t limit)
{
    static uint64_t count;
    count++;
    return XXH3_64bits(&count, sizeof count) % limit;
}

void random_fill(char *bytes, size_t size)
{
    bool repeats = random_below(2);
    for (size_t i = 0; i < size; i++)
        bytes[i] = repeats && i >= 16 ? bytes[i - 16] : (char)random_below(256);
}

struct datafile *scratch_datafile(struct scratch *scratch, enum compression compression)
{
    struct catalog *catalog = scratch->catalog;
    return datafile_new((struct datafile_options){.context = &catalog->data,
                                                  .volume = catalog->volume,
                                                  .id = datafile_new_id(&catalog->data),
                                                  .compression = compression});
}
