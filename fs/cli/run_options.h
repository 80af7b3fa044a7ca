#pragma once

#include "fs/job/options.h"

/* Returns false if the command ends here with *status, having printed its help or an error. */
bool run_options_parse(int argc, char **argv, struct job_options *options, int *status);
