#include "fs/base/names.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/limits.h"
#include "fs/base/text.h"

bool name_is_map(const char *name, uint64_t *map)
{
    return (name[0] != '0' || !name[1]) && text_to_number(name, MAP_MAX, map);
}

bool name_is_attempt(const char *name, uint64_t *map, const char **tag)
{
    if (!text_take_number(&name, MAP_MAX, map))
        return false;
    *tag = *name == '.' ? name + 1 : NULL;
    return !*name || *tag;
}

bool name_is_extension(const char *extension)
{
    const char *at = extension;
    while (*at == '.') {
        const char *part = ++at;
        while (isalnum((unsigned char)*at) || *at == '_' || *at == '-' || *at == '+')
            at++;
        if (at == part || (at - part == 3 && !strncasecmp(part, "tmp", 3)))
            return false;
    }
    return !*at && at - extension <= EXTENSION_LENGTH_MAX;
}

bool name_is_partition(const char *name, uint64_t *partition, const char **extension)
{
    *extension = name;
    if (!text_take_number(extension, UINT64_MAX, partition)) {
        *partition = UINT64_MAX;
        *extension += strspn(name, "0123456789");
    }
    return *extension != name && name_is_extension(*extension);
}

bool name_is_partition_folder(const char *name, uint64_t *partition)
{
    const char *end = strchrnul(name, '/'), *number = end;
    while (number > name && isdigit((unsigned char)number[-1]))
        number--;
    if (number == end || (number > name && number[-1] != '='))
        return false;
    if (!text_take_number(&number, UINT64_MAX, partition))
        *partition = UINT64_MAX;
    return true;
}

bool name_is_control_file(const char *name)
{
    static const char *const names[] = {".data", ".index", ".checksums", ".header", ".state"};
    for (size_t i = 0; name[0] == '.' && i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}
