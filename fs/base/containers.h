/* Ordered trees and lists. They are intrusive, so adding to one cannot run out of memory. */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>
#include <sys/param.h>

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* libbsd's RB_GENERATE_STATIC needs a macro that it does not define. */
#define RB_GENERATE_PRIVATE(name, type, field, compare)                                            \
    RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)
