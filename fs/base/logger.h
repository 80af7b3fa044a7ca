/* The daemon's log: standard error until told otherwise. Levels are syslog's. */
#pragma once

#include <syslog.h>

/* Call these before any thread starts. */
int logger_set_level(const char *name);
int logger_use_file(const char *path);
void logger_use_syslog(void);
/* After the log file has been moved away, starts a new one. */
void logger_reopen(void);

/* Writes one line, with users' names made printable. */
__attribute__((format(printf, 2, 3))) void logger_write(int level, const char *format, ...);
int logger_level(void);

enum { TIMESTAMP_SIZE = 32 };
/* The present time as 2027-01-31T23:59:59Z. */
void logger_timestamp(char text[TIMESTAMP_SIZE]);
