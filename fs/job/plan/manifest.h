/* A manifest says which job a work folder belongs to, so that a rerun can tell whether it may go
 * on. With the inputs that it vouches for, it fixes the plan. It is text: the job's name and seed,
 * and then a line with a digest for the version, the options, each script and each input. */
#pragma once

#include "fs/job/plan/inputs.h"
#include "fs/job/plan/scripts.h"

struct manifest {
    char name[32]; /* This is the job's application on the mount. */
    uint64_t seed;
    uint64_t options_digest;
    script_list scripts;
    const struct inputs *inputs;
};

/* Describes a new job, with a new name. Call manifest_free() whether or not this succeeds. */
int manifest_make(struct manifest *manifest, const struct job_options *options,
                  const struct inputs *inputs);
/* Takes the name and the seed from the file, if that describes the same job. Gives -ENOENT without
 * such a file. Gives -ESTALE, a clause that says what differs, and the old job's name, if it
 * describes another. */
int manifest_adopt(struct manifest *manifest, int folder, char old_name[32]);
/* Replaces the file, atomically and durably. */
int manifest_save(const struct manifest *manifest, int folder);
void manifest_free(struct manifest *manifest);
