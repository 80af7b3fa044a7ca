/* In TSV a quote is text, but pandas and spreadsheets quote the few cells that hold a tab, a
 * newline or a quote. Such a cell may come anywhere in a file, and read as text it would tear its
 * record apart or change its key. */
#pragma once

#include "fs/records/scan/scanner.h"

/* Returns the first quote from `at`, the start of a line, that opens a field; or `limit`. */
const char *tsv_find_opening_quote(const char *at, const char *limit, char delimiter);
/* Refuses the line at `start` if it has such a cell. Returns SCAN_UNFINISHED if one may close past
 * `limit`, and `may_go_on` says that there is more to see. */
int tsv_check_quotes(const struct dialect *dialect, const char *start, const char *limit,
                     bool may_go_on);
