/* The record of recent refusals, which users read in .errors. */
#pragma once

#include "fs/engine/core/object.h"

/* Records a failure of the object that no request is waiting to hear of, with error_text() as its
 * cause. No memory lock may be held. */
void refusals_note_failure(any_object object, int error);
