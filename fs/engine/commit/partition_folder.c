#include "fs/engine/commit/partition_folder.h"

#include <fnmatch.h>
#include <string.h>

#include "fs/base/names.h"
#include "fs/engine/model/extension.h"

#define DIGITS "0123456789"

/* Room is kept for the line end that may follow each file. */
enum { LINE_END_SIZE_MAX = 64 };

bool name_is_library_note(const char *name)
{
    static const char *const patterns[] = {"_SUCCESS", "_metadata", "_common_metadata", ".*.crc"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (*name == *patterns[i] && !fnmatch(patterns[i], name, FNM_PATHNAME))
            return true;
    return false;
}

static const char *own_name(const struct file *file)
{
    return strchr(file->object.name, '/') + 1;
}

const char *partition_folder_extension(const struct file *file)
{
    return extension_of_file(own_name(file));
}

/* Numbers in the names go by their value. strverscmp would put 010 before 09. */
static int compare_naturally(const void *left, const void *right)
{
    const char *left_name = own_name(*(struct file *const *)left), *one = left_name;
    const char *right_name = own_name(*(struct file *const *)right), *other = right_name;
    while (*one || *other) {
        size_t length = 1;
        if (strspn(one, DIGITS) && strspn(other, DIGITS)) {
            one += strspn(one, "0");
            other += strspn(other, "0");
            length = strspn(one, DIGITS);
            if (length != strspn(other, DIGITS))
                return COMPARE(length, strspn(other, DIGITS));
        }
        int order = memcmp(one, other, length);
        if (order)
            return order;
        one += length;
        other += length;
    }
    return strcmp(left_name, right_name);
}

/* polars counts its files in hexadecimal of a fixed width, which is in order as it stands. */
static bool are_counted_in_hex(const file_vector *files)
{
    size_t width = strcspn(own_name(files->items[0]), ".");
    VECTOR_FOREACH(file, files)
        if (strcspn(own_name(*file), ".") != width ||
            strspn(own_name(*file), DIGITS "abcdef") != width ||
            strcmp(own_name(*file) + width, own_name(files->items[0]) + width) != 0)
            return false;
    return true;
}

static int check_file_name(const struct file *file)
{
    if (*own_name(file) != '.' && name_is_extension(partition_folder_extension(file)) &&
        !strcasestr(own_name(file), ".tmp."))
        return 0;
    return refuse(EINVAL,
                  "'%.511s' is hidden or temporary, or has no usable extension; name it as "
                  "part-0.csv, or remove it",
                  file->object.name);
}

static int check_can_join(const struct file *folder, const file_vector *files)
{
    const char *extension = partition_folder_extension(files->items[0]);
    if (format_of(extension) == FORMAT_UNJOINABLE)
        return refuse(EINVAL,
                      "'%s' holds %zu files, and %s files cannot be joined; have the writer make "
                      "one for each partition: in DuckDB raise partitioned_write_max_open_files "
                      "to the number of partitions, in pyarrow and pandas raise max_open_files "
                      "and set no max_rows_per_file, in polars set no max_rows_per_file and give "
                      "approximate_bytes_per_file=None",
                      folder->object.name, files->count, extension);
    uint64_t size = 0;
    VECTOR_FOREACH(file, files)
        size += (*file)->size + LINE_END_SIZE_MAX;
    if (size <= FILE_SIZE_MAX)
        return 0;
    return refuse(EFBIG, "the files in '%s' reach 1 TiB, which is the limit; use more partitions",
                  folder->object.name);
}

int partition_folder_read(struct file *folder, file_vector *files, uint64_t *partition)
{
    FOREACH_FILE_IN(file, folder) {
        if (name_is_library_note(own_name(file)))
            continue;
        int error = files->count ? 0 : folder_parse_name(folder->object.name, partition);
        if (error || (error = check_file_name(file)) || (error = vector_push(files, file)))
            return error;
    }
    if (files->count < 2)
        return 0;
    if (!are_counted_in_hex(files))
        vector_sort(files, compare_naturally);
    return check_can_join(folder, files);
}
