#include "fs/cli/store/mount_options.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/error.h"
#include "fs/base/logger.h"
#include "fs/shuffle/config.h"

/* fstab and mount(8) add these for their own use, or they could change nothing: a store has no
 * devices, setuid files, symbolic links, access times or mandatory locks. */
static bool has_no_effect(const char *name)
{
    static const char *const names[] = {
        "defaults",   "auto",        "noauto",        "nofail",   "_netdev",    "user",
        "users",      "nouser",      "nousers",       "owner",    "noowner",    "group",
        "nogroup",    "comment",     "silent",        "loud",     "dev",        "suid",
        "symfollow",  "nosymfollow", "atime",         "diratime", "nodiratime", "relatime",
        "norelatime", "strictatime", "nostrictatime", "lazytime", "nolazytime", "iversion",
        "noiversion", "mand",        "nomand"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return !*name || !strncasecmp(name, "x-", 2);
}

static int add_setting(struct mount_options *options, const char *name, const char *value)
{
    json_auto_t *checked = json_object();
    AUTO_BUFFER line = {0};
    if (!(config_scopes(name) & SCOPE_APP))
        return refuse(EINVAL, "%s cannot be a mount option; set it in an attempt's .config", name);
    if (strpbrk(name, "\r\n") || strpbrk(value, "\r\n"))
        return refuse(EINVAL, "the option %s holds a line end; take it out", name);
    if (!checked || buffer_printf(&line, "%s=%s", name, value))
        return out_of_memory();
    int error = config_set_line(checked, line.data);
    if (!error)
        error = config_format(checked, ~0U, &options->config);
    options->store.config = options->config.data;
    return error;
}

static int add_option(struct mount_options *options, char *name)
{
    char *equals = strchr(name, '=');
    const char *value = equals ? equals + 1 : "";
    int64_t size;
    if (equals)
        *equals = '\0';
    if (has_no_effect(name))
        return 0;
    if (!strcmp(name, "ro") || !strcmp(name, "rw")) {
        options->store.read_only = !strcmp(name, "ro");
    } else if (!strcmp(name, "key_file")) {
        options->store.key_file = value;
    } else if (!strcmp(name, "log_file")) {
        options->log_file = value;
    } else if (!strcmp(name, "log_level")) {
        return logger_set_level(value);
    } else if (!strcmp(name, "reserve")) {
        if (!config_parse_size(value, &size))
            return refuse(EINVAL, "reserve cannot be '%s'; give a size such as 500M", value);
        options->store.reserve = size;
    } else if (config_scopes(name)) {
        return add_setting(options, name, value);
    } else if (!strcmp(name, "subtype")) {
        return refuse(EINVAL, "%s cannot be changed: the commands know a mount by it", name);
    } else {
        if (!strcmp(name, "max_read"))
            options->max_read = strtoul(value, NULL, 10);
        options->is_shared |= !strcmp(name, "allow_other") || !strcmp(name, "allow_root");
        return buffer_printf(&options->fuse, "%s%s%s%s", options->fuse.size ? "," : "", name,
                             equals ? "=" : "", value);
    }
    return 0;
}

int mount_options_add(struct mount_options *options, char *list)
{
    int error = 0;
    for (bool is_last = false; !is_last && !error; list++) {
        char *option = list, *end = list;
        for (; *list && *list != ','; list++) {
            list += list[0] == '\\' && list[1] == ',';
            *end++ = *list;
        }
        is_last = !*list;
        *end = '\0';
        error = add_option(options, option);
    }
    return error;
}

void mount_options_free(struct mount_options *options)
{
    buffer_free(&options->config);
    buffer_free(&options->fuse);
}
