/* A model that belongs to the program which calls the simulator, such as the user's in PyTorch.
 *
 * It has a copy, with its own optimiser, for each set of ranks that keep in step: one for a
 * synchronous job, and one for each island. Flat arrays have the tensors in the order that
 * `describe` gave. Calls come one at a time, on the caller's thread. */
#ifndef GT_LEARN_USER_MODEL_H
#define GT_LEARN_USER_MODEL_H

#include "gradtwin/codec.h"

typedef struct gt_user_pass {
    int64_t step, samples;
    int copy, shard;
    float weight; /* multiplies the gradient */
    bool leads;   /* only this rank's pass may change the copy's buffers */
} gt_user_pass;

/* A call that gives false has failed, and its owner knows why. So has the next after any failure.
 */
typedef struct gt_user_model {
    /* The tensors, in the order that `attach` would put them in buckets. */
    bool (*describe)(int64_t seed, int64_t samples, bool for_islands, const gt_shape **shapes,
                     size_t *count);
    /* Makes untrained copies that are all alike. */
    bool (*start)(int64_t seed, int copies, bool for_islands);
    /* Writes the gradient of a rank's loss. Given NULL, it adds it to the one that the copy holds.
     */
    bool (*differentiate)(const gt_user_pass *pass, float *gradient, double *loss);
    /* Steps the optimiser with scale * gradient, which it spoils, or given NULL with what the copy
     * holds. Gives the share that clipping left, or 0 for a step that is skipped. */
    double (*update)(int copy, int64_t step, float *gradient, float scale);
    /* Each moves a range of the flat array. */
    void (*read_weights)(int copy, size_t offset, size_t count, float *weights);
    void (*write_weights)(int copy, size_t offset, size_t count, const float *weights);
    bool (*evaluate)(int copy, double *loss);
} gt_user_model;

static inline gt_status gt_user_model_status(bool succeeded, gt_error *error) {
    return succeeded ? GT_OK : GT_FAIL(error, GT_ERR_RUN, "the model's own code has failed");
}

#endif
