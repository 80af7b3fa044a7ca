/* Samples the keys of files ahead of a job, by reading a few records at each of many places. */
#pragma once

#include "fs/job/entries/sample.h"
#include "fs/job/plan/inputs.h"

/* The inputs get probes by their weights, whose sum is not 0. Sets *is_blind if too much of the
 * input can only be read from its start, so that the sample is of no use. */
int probe_inputs(struct sample *sample, const struct record_options *records,
                 const struct inputs *inputs, bool *is_blind);
