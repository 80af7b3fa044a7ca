/* Looks at the start of an input for signs that it is not what the options say. Such an input would
 * often scan without an error, into the wrong keys. Each check returns 0 or -EINVAL. */
#pragma once

#include <stddef.h>

#include "fs/records/format.h"

/* They look no further than this, so that their verdict does not depend on how the input arrives.
 */
enum { SNIFF_SIZE = 64 << 10 };

/* From the first byte: UTF-16, compressed files, workbooks, lines that end in a bare CR. */
int sniff_encoding(const struct record_options *options, const char *bytes, size_t size);
/* From the first line that counts, in TSV or CSV: another separator, or another format. */
int sniff_layout(const struct record_options *options, const char *bytes, size_t size);
