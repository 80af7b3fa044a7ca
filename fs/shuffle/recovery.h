/* Reading meta.db into memory at mount, and putting right what a crash left half done. */
#pragma once

#include "fs/shuffle/catalog.h"

int recovery_load(struct catalog *catalog);
