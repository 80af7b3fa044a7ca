/* A map's digest, which a later commit of the same map must match once the shuffle has been
 * complete.
 *
 * It depends on the blocks alone, however they were written, except that a scattered .data must be
 * scattered alike: putting it in order would mean reading all of it again. */
#pragma once

#include "fs/engine/commit/header.h"

enum { DIGEST_FORMAT = 2 };

struct digests {
    int64_t current;
    int64_t format_1; /* This is for comparing with a map that a store of format 1 has had. */
};

int digests_compute(struct digests *digests, struct layout *layout, const struct header *header);

static inline int64_t digests_in_format(const struct digests *digests, int64_t format)
{
    return format == 1 ? digests->format_1 : digests->current;
}
