/* Checkpoints: a file for each endpoint and step, which appears whole or not at all. */
#ifndef GT_CHECKPOINT_CHECKPOINT_H
#define GT_CHECKPOINT_CHECKPOINT_H

#include "base/state.h"
#include "device/pool.h"

typedef struct gt_checkpoint_setup {
    const char *folder; /* NULL for no checkpoints */
    int64_t every, last_step;
    uint64_t fingerprint; /* of the scenario */
    int endpoint, endpoints;
    gt_device *device;
    gt_error *error;
} gt_checkpoint_setup;

typedef struct gt_checkpoints {
    gt_checkpoint_setup setup;
    gt_state state;       /* the endpoint adds its fields, before it resumes */
    size_t common_fields; /* the first so many of them are the same at every endpoint */
    char *staging;
    int64_t kept_steps[2]; /* the newest two that this endpoint has; 0 for none */
} gt_checkpoints;

void gt_checkpoints_init(gt_checkpoints *checkpoints, gt_checkpoint_setup setup, gt_pool *pool);
void gt_checkpoints_free(gt_checkpoints *checkpoints);

/* Loads the newest step that every endpoint has saved, if there is one. */
gt_status gt_checkpoints_resume(gt_checkpoints *checkpoints);
/* Saves if a checkpoint falls due as the count of finished steps goes from `before` to `after`.
 * Every endpoint must have finished step `before`. */
gt_status gt_checkpoints_save(gt_checkpoints *checkpoints, int64_t before, int64_t after);
/* Before that, one endpoint does this for each that is absent. Its file has the common fields
 * alone, which must tell it on resuming that it has no state of its own. */
gt_status gt_checkpoints_stand_in(gt_checkpoints *checkpoints, int endpoint, int64_t before,
                                  int64_t after);

#endif
