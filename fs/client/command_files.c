#include "fs/client/command_files.h"

#include <ctype.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"

struct search {
    const char *const *variables;
    command_file_visitor *visit;
    void *context;
};

struct script_word {
    struct buffer text;
    bool has_wildcard, has_unknown_variable;
};

static void visit_path(const struct search *search, const char *path, bool is_argument)
{
    /* These are written to, or change by themselves. */
    static const char *const no_inputs[] = {"",          "-",         "/dev/stdout", "/dev/stderr",
                                            "/dev/fd/1", "/dev/fd/2", "/proc/*",     "/sys/*"};
    for (size_t i = 0; i < COUNT_OF(no_inputs); i++)
        if (!fnmatch(no_inputs[i], path, 0))
            return;
    search->visit(search->context, path, is_argument);
}

static void visit_word(const struct search *search, const char *word, bool is_argument)
{
    visit_path(search, word, is_argument);
    const char *equals = strchr(word, '=');
    if (equals)
        visit_path(search, equals + 1, is_argument);
}

static void visit_program(const struct search *search, const char *name)
{
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    while (folders && *folders) {
        char path[PATH_MAX];
        int size = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", size, folders, size ? "/" : "", name);
        if (!access(path, X_OK)) {
            visit_path(search, path, true);
            return;
        }
        folders += size + (folders[size] == ':');
    }
}

static const char *find_variable(const char *const *variables, const char *name, size_t size)
{
    for (; variables && *variables; variables++)
        if (!strncmp(*variables, name, size) && (*variables)[size] == '=')
            return *variables + size + 1;
    return NULL;
}

/* Takes the NAME or {NAME} that follows a `$`, and returns what comes after it. */
static const char *expand_variable(const struct search *search, const char *at,
                                   struct script_word *word)
{
    bool has_braces = *at == '{';
    const char *name = at + has_braces, *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    const char *value = find_variable(search->variables, name, end - name);
    if (!value)
        value = find_variable((const char *const *)environ, name, end - name);
    if (value)
        buffer_printf(&word->text, "%s", value);
    else
        word->has_unknown_variable = true;
    return end + (has_braces && *end == '}');
}

/* Returns the character that ends the word. */
static const char *take_script_word(const struct search *search, const char *at,
                                    struct script_word *word)
{
    for (char quote = '\0'; *at && (quote || !strchr(" \t\n;|&()<>`", *at));) {
        char character = *at++;
        if (character == quote) {
            quote = '\0';
        } else if (!quote && (character == '\'' || character == '"')) {
            quote = character;
        } else if (character == '$' && quote != '\'') {
            at = expand_variable(search, at, word);
        } else if (character == '\\' && quote != '\'' && *at) {
            buffer_append(&word->text, at++, 1);
        } else {
            word->has_wildcard |= !quote && strchr("*?[{~", character);
            buffer_append(&word->text, &character, 1);
        }
    }
    return at;
}

static void visit_script_word(const struct search *search, const struct script_word *word)
{
    if (!word->has_wildcard) {
        visit_word(search, word->text.data, false);
        return;
    }
    glob_t matches = {0};
    glob(word->text.data, GLOB_BRACE | GLOB_TILDE, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        visit_path(search, matches.gl_pathv[i], false);
    globfree(&matches);
}

static int visit_script(const struct search *search, const char *at)
{
    for (bool is_output = false; *at; at += *at != '\0') {
        struct script_word word = {0};
        const char *start = at;
        at = take_script_word(search, at, &word);
        int result = buffer_status(&word.text);
        if (!result && word.text.size && !is_output && !word.has_unknown_variable)
            visit_script_word(search, &word);
        buffer_free(&word.text);
        if (result < 0)
            return result;
        is_output = *at == '>' || (is_output && at == start && *at != '(');
    }
    return 0;
}

int command_files(char *const *words, const char *const *variables, command_file_visitor *visit,
                  void *context)
{
    const struct search search = {.variables = variables, .visit = visit, .context = context};
    visit_program(&search, words[0]);
    bool has_shell = false;
    for (size_t i = 0; words[i]; i++) {
        bool is_script = has_shell && !fnmatch("-*c", words[i - 1], 0);
        visit_word(&search, words[i], true);
        if (is_script && visit_script(&search, words[i]) < 0)
            return -ENOMEM;
        has_shell |= !fnmatch("*sh", words[i], 0);
    }
    return 0;
}
