/* Looks at the top of an input for signs that it is not what the options say. Such an input would
 * often scan without an error, into the wrong keys. The checks return 0 or -EINVAL. */
#pragma once

#include "fs/records/dialect.h"

/* They look no further than this. */
enum { SNIFF_SIZE = 64 << 10 };

/* These two start from the first byte. The first refuses workbooks and other binary files. */
int sniff_encoding(const struct record_options *options, const char *bytes, size_t size);
/* Sets *end_in_cr if the lines end in a carriage return alone. */
int sniff_line_ends(enum record_format format, const char *bytes, size_t size, bool *end_in_cr);

/* Whether the text starts with a JSON object, or with an array of them. */
bool sniff_is_json(const char *bytes, size_t size);

/* The rest start from the first row of TSV or CSV. This refuses another separator or format. */
int sniff_layout(const struct dialect *dialect, const char *bytes, size_t size, bool has_header);

enum tsv_quotes { QUOTES_ARE_TEXT, QUOTES_ARE_CSV, QUOTES_ARE_DOUBTFUL };
enum tsv_quotes sniff_tsv_quotes(const struct dialect *dialect, const char *bytes, size_t size);
