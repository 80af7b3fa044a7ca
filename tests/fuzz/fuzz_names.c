/* Names of maps, attempts, partitions and views. */
#include "fs/engine/model/extension.h"
#include "fs/namespace/folders/view_name.h"
#include "tests/fuzz/fuzz.h"

static void check_view(const char *name)
{
    struct view_request request = {0};
    char extension[EXTENSION_LENGTH_MAX + 1];
    if (!view_name_parse(name, &request, extension)) {
        REQUIRE(request.first == strtoull(name, NULL, 10) && request.first <= request.last);
        REQUIRE(request.last <= PARTITION_MAX && name_is_extension(extension));
        uint64_t lowest = 0;
        VECTOR_FOREACH(range, &request.maps) {
            REQUIRE(lowest <= range->first && range->first <= range->last &&
                    range->last <= MAP_MAX);
            lowest = range->last + 1;
        }
    }
    vector_free(&request.maps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *name = strndup((const char *)data, size);
    char *rest;
    uint64_t expected = strtoull(name, &rest, 10), number;
    const char *suffix;
    if (name_is_map(name, &number))
        REQUIRE(number == expected && number <= MAP_MAX && !*rest);
    if (name_is_attempt(name, &number, &suffix))
        REQUIRE(number == expected && suffix == (*rest ? rest + 1 : NULL));
    if (name_is_partition(name, &number, &suffix)) {
        REQUIRE(number == expected && suffix == rest && strlen(suffix) <= EXTENSION_LENGTH_MAX);
        struct buffer header = {.data = (char *)data, .size = size};
        bool can_have_header = format_check_header(suffix, &header, &(struct text_scan){0}) == 0;
        enum format format = format_of(suffix);
        REQUIRE(can_have_header || (format != FORMAT_BYTES && format != FORMAT_LINES));
    }
    check_view(name);
    free(name);
    return 0;
}
