/* Reading meta.db into memory at mount, and putting right what a crash left half done. */
#pragma once

#include "fs/engine/core/store.h"

int recovery_run(struct store *store);
