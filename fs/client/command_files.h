/* Finds the files that a command line may read, without running it. */
#pragma once

#include <stdbool.h>

/* `is_argument` is false for a name from inside a script. The file need not exist. */
typedef void command_file_visitor(void *context, const char *path, bool is_argument);

/* Visits the program as PATH finds it, each word, what follows a word's first `=`, and the same for
 * the words of a shell's `-c` script. There, quotes, variables and wildcards are expanded, and the
 * targets of `>` are left out. `variables` are as in struct child_options. */
int command_files(char *const *words, const char *const *variables, command_file_visitor *visit,
                  void *context);
