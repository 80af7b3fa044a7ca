#include "fs/shuffle/catalog.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/shuffle/janitor.h"
#include "fs/shuffle/recovery.h"

enum { LOCK_TRIES_A_SECOND = 200 };

/* A daemon that was just unmounted or killed may take a moment to let go. */
static int lock_store(struct catalog *catalog, int patience)
{
    int kind = (catalog->read_only ? LOCK_SH : LOCK_EX) | LOCK_NB;
    for (int tries = 0; flock(catalog->descriptor, kind) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            return system_error("lock the store");
        if (tries == (1 + patience) * LOCK_TRIES_A_SECOND)
            return refuse(EBUSY, "the store is in use by another shufflefs; unmount that first");
        usleep(1000000 / LOCK_TRIES_A_SECOND);
    }
    return 0;
}

int catalog_await_closed(const char *path)
{
    AUTO_CLOSE int store = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store < 0 || TEMP_FAILURE_RETRY(flock(store, LOCK_SH)) < 0)
        return system_error("wait for the store %s", path);
    return 0;
}

static int is_foreign(const struct dirent *entry)
{
    static const char *const ours[] = {".", "..", "lost+found", "data"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (!strcmp(entry->d_name, ours[i]))
            return false;
    return !meta_owns_file(entry->d_name);
}

/* Returns 1 if the folder holds something that an empty store would not. */
static int holds_foreign(int store, const char *name)
{
    int descriptor = openat(store, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder) {
        int error = errno == ENOENT ? 0 : system_error("list the store");
        cleanup_close(&descriptor);
        return error;
    }
    const struct dirent *entry;
    errno = 0;
    while ((entry = readdir(folder)) && !is_foreign(entry))
        ;
    int result = !entry && errno ? system_error("list the store") : entry != NULL;
    closedir(folder);
    return result;
}

struct opening {
    struct catalog *catalog;
    const uint8_t *key;
    struct keys keys;
    uint8_t salt[SALT_SIZE];
};

static int prepare_new_store(struct opening *opening)
{
    int store = opening->catalog->descriptor;
    if (getrandom(opening->salt, SALT_SIZE, 0) != SALT_SIZE)
        return system_error("get random bytes");
    if (fchmod(store, 0700) < 0 && errno != EPERM)
        return system_error("make the store private");
    if (mkdirat(store, "data", 0700) < 0 && errno != EEXIST)
        return system_error("make the store's data folder");
    AUTO_CLOSE int above = openat(store, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fsync(store) < 0 || (above >= 0 && fsync(above) < 0))
        return system_error("sync the new store's folder");
    return 0;
}

static int accept_store(void *context, const struct store_row *found, struct store_row *fresh)
{
    struct opening *opening = context;
    int error = found ? 0 : prepare_new_store(opening);
    if (found)
        memcpy(opening->salt, found->salt.bytes, MIN(found->salt.size, SALT_SIZE));
    if (!error && opening->key)
        error = keys_derive(&opening->keys, opening->key, opening->salt);
    if (found)
        opening->keys.last_format_1_id = found->last_format_1_id;
    if (fresh)
        *fresh = (struct store_row){.salt = {opening->salt, SALT_SIZE},
                                    .key_check = opening->keys.check};
    if (error || !found || found->key_check == opening->keys.check)
        return error;
    if (!opening->key)
        return refuse(ENOKEY, "the store is encrypted; give its key with -o key_file=PATH");
    if (!found->key_check)
        return refuse(EKEYREJECTED, "the store was made without a key; leave out key_file, or "
                                    "start a new store");
    return refuse(EKEYREJECTED, "the key is wrong for this store; give the key_file that it was "
                                "made with");
}

/* A store is made only where nothing else is, and never over data files that have lost meta.db. */
static int check_may_create(struct catalog *catalog, bool *may_create)
{
    struct stat file;
    if (fstatat(catalog->descriptor, "meta.db", &file, 0) < 0) {
        int foreign = holds_foreign(catalog->descriptor, ".");
        if (foreign)
            return foreign < 0 ? foreign
                               : refuse(EINVAL, "this is not a store: it holds other files and no "
                                                "meta.db; choose an empty folder");
    }
    int files = *may_create ? holds_foreign(catalog->descriptor, "data") : 0;
    *may_create = *may_create && !files;
    return MIN(files, 0);
}

static int open_parts(struct catalog *catalog, const struct catalog_options *options)
{
    uint8_t key[KEY_SIZE];
    struct opening opening = {.catalog = catalog, .key = options->key_file ? key : NULL};
    struct meta_opening meta = {.folder = catalog->descriptor,
                                .read_only = catalog->read_only,
                                .may_create = options->create && !catalog->read_only,
                                .accept = accept_store,
                                .context = &opening};
    int error = options->key_file ? key_read(options->key_file, key) : 0;
    if (!error)
        error = check_may_create(catalog, &meta.may_create);
    if (!error)
        error = meta_open(&meta, &catalog->meta);
    explicit_bzero(key, sizeof key);
    if (error) {
        keys_free(&opening.keys);
        return error;
    }
    struct volume_options volume = {.parent = catalog->descriptor,
                                    .read_only = catalog->read_only,
                                    .reserve = options->reserve};
    return datafile_context_init(&catalog->data, &opening.keys, DEFAULT_CACHE_SIZE)
               ?: volume_open(&volume, &catalog->volume);
}

static int open_store(struct catalog *catalog, const struct catalog_options *options)
{
    if (!(catalog->config = strdup(options->config ?: "")))
        return out_of_memory();
    catalog->path = realpath(options->path, NULL);
    if (catalog->path)
        catalog->descriptor = open(catalog->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (catalog->descriptor < 0)
        return system_error("open the store");
    int error = lock_store(catalog, options->patience);
    if (!error)
        error = open_parts(catalog, options);
    if (!error)
        error = recovery_load(catalog);
    if (!error && !catalog->read_only)
        error = janitor_start(catalog);
    return error;
}

int catalog_open(const struct catalog_options *options, struct catalog **opened)
{
    struct catalog *catalog = malloc(sizeof *catalog);
    if (!catalog)
        return out_of_memory();
    *catalog = (struct catalog){
        .descriptor = -1,
        .read_only = options->read_only,
        .registry.lock = PTHREAD_MUTEX_INITIALIZER,
        .change = PTHREAD_MUTEX_INITIALIZER,
        .claim_ended = PTHREAD_COND_INITIALIZER,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .janitor = {.lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER},
        .refusals.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&catalog->open_attempts);
    TAILQ_INIT(&catalog->attempts_to_shed);
    TAILQ_INIT(&catalog->folders_to_clear);
    TAILQ_INIT(&catalog->unsynced_maps);
    int error = open_store(catalog, options);
    if (error)
        catalog_close(catalog);
    else
        *opened = catalog;
    return error;
}

void catalog_close(struct catalog *catalog)
{
    janitor_stop(catalog);
    janitor_unload(catalog);
    volume_close(catalog->volume);
    datafile_context_free(&catalog->data);
    meta_close(catalog->meta);
    cleanup_close(&catalog->descriptor);
    for (size_t i = 0; i < REFUSALS_KEPT; i++)
        free(catalog->refusals.lines[i]);
    free(catalog->config);
    free(catalog->path);
    free(catalog);
}
