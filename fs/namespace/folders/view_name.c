#include "fs/namespace/folders/view_name.h"

#include <string.h>

#include "fs/base/error.h"
#include "fs/base/text.h"

static bool take_range(const char **text, uint64_t max, struct map_range *range)
{
    if (!text_take_number(text, max, &range->first))
        return false;
    range->last = range->first;
    if (**text != '-')
        return true;
    ++*text;
    return text_take_number(text, max, &range->last) && range->first <= range->last;
}

static bool take_extension(const char **text, char *extension)
{
    size_t length = strcspn(*text, "@");
    if (!length)
        return true;
    if (*extension || length > EXTENSION_LENGTH_MAX)
        return false;
    memcpy(extension, *text, length);
    extension[length] = '\0';
    *text += length;
    return name_is_extension(extension);
}

static bool take_maps(const char **text, range_vector *ranges)
{
    uint64_t lowest = 0;
    for (char mark = '@'; **text == mark; mark = ',') {
        struct map_range range;
        ++*text;
        if (!take_range(text, MAP_MAX, &range) || range.first < lowest)
            return false;
        vector_push(ranges, range);
        lowest = range.last + 1;
    }
    return true;
}

int view_name_parse(const char *name, struct view_request *request,
                    char extension[EXTENSION_LENGTH_MAX + 1])
{
    struct map_range partitions;
    *extension = '\0';
    if (!take_range(&name, PARTITION_MAX, &partitions) || !take_extension(&name, extension) ||
        !take_maps(&name, &request->maps) || !take_extension(&name, extension) || *name)
        return refuse(ENOENT, "it names no partition; write P or P-Q, and to choose maps add "
                              "@3,8,10-12, all ascending");
    request->first = partitions.first;
    request->last = partitions.last;
    return vector_status(&request->maps);
}
