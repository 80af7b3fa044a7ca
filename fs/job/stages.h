/* The course of a job on its mount: copy, plan, map, spread, reduce, publish. */
#pragma once

#include "fs/job/tasks/state.h"

/* Does whatever is still to do. The job's application must exist. It gives -EUCLEAN if the store is
 * damaged, or has lost a map that cannot be made again as it was. */
int run_stages(struct job *job);
