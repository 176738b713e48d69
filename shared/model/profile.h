/* A model profile: its parameter tensors, in the order that their gradients become ready. */
#ifndef GT_MODEL_PROFILE_H
#define GT_MODEL_PROFILE_H

#include "cluster/catalog.h"
#include "gradtwin/codec.h"

enum { GT_PROFILE_VERSION = 1, GT_MAX_TENSORS = 100000 };
#define GT_MAX_PARAMETERS 1e13

typedef struct gt_tensor_work {
    double forward, backward; /* shares of each pass; they sum to 1 over the tensors */
} gt_tensor_work;

typedef struct gt_profile {
    char name[GT_TEXT_MAX], source[GT_TEXT_MAX];
    bool builtin;
    int family;
    int64_t sequence;                     /* 0 unless it is a language model */
    double forward_flops, backward_flops; /* per sample, at `sequence` */
    double attention_share;               /* of those, the part that grows with length squared */
    bool timed;                           /* it has the times below */
    int64_t batch;                        /* of those times; 0 if they hold for any */
    double forward_s, backward_s, optimizer_s, input_s;
    double peak_bytes;     /* of the job that was timed: a record, which no prediction uses */
    char gpu[GT_TEXT_MAX]; /* that they were taken on, as its driver names it */
    int precision;
    bool states_precision, input_overlaps;
    size_t tensor_count, parameters;
    gt_shape *shapes;     /* [tensor_count] */
    gt_tensor_work *work; /* [tensor_count] */
} gt_profile;

/* The name of built-in profile number `index`; false past the last. */
bool gt_profile_builtin_at(size_t index, char name[64]);
bool gt_profile_is_builtin(const char *name);

/* `source` is a built-in name or a path. */
gt_status gt_profile_load(const char *source, gt_profile *profile, gt_error *error);
/* For a profile made in code: allocate, fill the tensors, then finish. */
gt_status gt_profile_allocate(gt_profile *profile, size_t tensor_count, gt_error *error);
/* Counts the parameters, and scales each pass's shares to sum to 1. */
void gt_profile_finish(gt_profile *profile);
/* Makes a profile like another, but for its tensors. The shares of time are kept if they are for as
 * many. */
gt_status gt_profile_with_tensors(const gt_profile *like, const gt_shape *shapes, size_t count,
                                  gt_profile *made, gt_error *error);
void gt_profile_free(gt_profile *profile);

/* Floats of optimiser state for each weight: Adam is assumed for a transformer, else momentum. */
static inline int gt_profile_optimizer_slots(const gt_profile *profile) {
    return profile->family == GT_FAMILY_TRANSFORMER ? 2 : 1;
}

/* FLOPs of a sample of this length over those at the profile's own length. */
double gt_profile_length_factor(const gt_profile *profile, int64_t sequence);

#endif
