/* Checking every byte of a store that no daemon is serving. */
#pragma once

#include "fs/shuffle/catalog.h"

struct check {
    bool repair; /* withdraw damaged maps, and abort attempts whose checkpoints are damaged */
    void (*on_damage)(const char *path, const char *cause);
    void (*on_progress)(uint64_t done, uint64_t total);
    uint64_t maps, blocks, bytes, damaged, repaired;
};

/* Fails only if it could not check. */
int check_store(struct catalog *catalog, struct check *check);
