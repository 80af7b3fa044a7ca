#include "fs/job/plan/scripts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/client/command_files.h"

#define SCRIPT_NAMES                                                                               \
    "*.@(py|pyz|awk|sh|bash|zsh|pl|pm|rb|js|mjs|cjs|ts|jq|sed|r|lua|php|jar|java|jl|tcl|sql|mlr|"  \
    "go)"
#define INTERPRETERS "@(python*|pypy*|?(ba|da|k|z)sh|perl*|ruby*|node*|Rscript|lua*|php*|source|.)"
#define PROGRAM_FILE_TAKERS "@(*awk|sed|jq|?(e|f)grep|rg|mlr)"

/* Past this size, the first bytes stand for a file together with its size and time. */
enum { DIGESTED_MAX = 1 << 20 };

struct script_search {
    script_list *scripts;
    bool takes_program_file; /* A word so far names a program whose -f gives it a script. */
    bool script_is_next, command_is_next;
};

static bool matches(const char *pattern, const char *word)
{
    return !fnmatch(pattern, word, FNM_EXTMATCH | FNM_CASEFOLD);
}

static void add_if_script(script_list *scripts, const char *path, bool must_be_script)
{
    struct stat attributes;
    if (stat(path, &attributes) < 0 || !S_ISREG(attributes.st_mode))
        return;
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *bytes = malloc(DIGESTED_MAX);
    scripts->untyped.failed |= !bytes;
    ssize_t size = bytes ? read(file, bytes, DIGESTED_MAX) : -1;
    if (size < 0)
        size = 0;
    bool is_program = size >= 4 && (!memcmp(bytes, "#!", 2) || !memcmp(bytes, "\177ELF", 4));
    if (!must_be_script && !is_program && !(attributes.st_mode & S_IXUSR) &&
        !matches(SCRIPT_NAMES, path))
        return;
    uint64_t seed = XXH3_64bits(path, strlen(path));
    if (size < attributes.st_size)
        seed = XXH3_64bits_withSeed(&attributes.st_mtim, sizeof attributes.st_mtim,
                                    seed + attributes.st_size);
    struct script script = {.digest = XXH3_64bits_withSeed(bytes, size, seed)};
    snprintf(script.name, sizeof script.name, "%s", path);
    vector_push(scripts, script);
}

static void visit_program(void *scripts, const char *path, bool is_argument)
{
    (void)is_argument;
    if (strchr(path, '/'))
        add_if_script(scripts, path, false);
}

static void visit_word(void *context, const char *word, bool is_argument)
{
    struct script_search *search = context;
    if (is_argument)
        return;
    if (search->command_is_next)
        scripts_find(word, search->scripts);
    add_if_script(search->scripts, word, search->script_is_next);
    if (!strchr(word, '/'))
        command_files((char *[]){(char *)word, NULL}, NULL, visit_program, search->scripts);

    const char *name = basename(word);
    search->command_is_next = search->script_is_next && !strcmp(word, "-c");
    search->takes_program_file |= matches(PROGRAM_FILE_TAKERS, name);
    if (*word != '-')
        search->script_is_next = matches(INTERPRETERS, name);
    else if (search->takes_program_file && matches("-@(*f|-?(from-)file*)", word))
        search->script_is_next = true;
}

int scripts_find(const char *command, script_list *scripts)
{
    struct script_search search = {.scripts = scripts};
    char *const words[] = {"bash", "-c", (char *)command, NULL};
    int result = command ? command_files(words, NULL, visit_word, &search) : 0;
    return result < 0 ? result : vector_status(scripts);
}
