/* Assertions of invariants and lock rules. They are checked in test builds, and cost nothing in
 * others. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#ifdef SHUFFLEFS_ASSERTIONS
enum { ASSERTIONS = 1 };
#else
enum { ASSERTIONS = 0 };
#endif

#define ASSERT(condition)                                                                          \
    (ASSERTIONS && !(condition) ? assertion_failed(__FILE__, __LINE__, #condition) : (void)0)

_Noreturn static inline void assertion_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}
