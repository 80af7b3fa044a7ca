#pragma once

/* Prints "shufflefs: <message>" on standard error, with users' names made printable, and returns
 * `status`. */
__attribute__((format(printf, 2, 3))) int report(int status, const char *format, ...);
