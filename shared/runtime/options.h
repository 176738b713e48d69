/* How a job is to be run, beyond what its scenario says. */
#ifndef GT_RUNTIME_OPTIONS_H
#define GT_RUNTIME_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Larger jobs keep no observations: they grow with ranks times steps. */
enum { GT_MAX_OBSERVED_RANKS = 1024 };

typedef struct gt_job_options {
    bool keeps_observations;
    const char *checkpoint_folder; /* NULL for none. The job resumes from what it finds there. */
    int64_t checkpoint_every;      /* steps */
    struct gt_whole_job
        *whole_job; /* not NULL: go on until this is done, skipping ahead as it says */
    struct gt_virtual_replicas *replicas; /* where a user's model trains; otherwise NULL */
} gt_job_options;

#endif
