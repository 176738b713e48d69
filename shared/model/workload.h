/* What a job trains: its tensors, its batch and the time of its passes. */
#ifndef GT_MODEL_WORKLOAD_H
#define GT_MODEL_WORKLOAD_H

#include "learn/learn.h"
#include "learn/user_model.h"
#include "model/layer.h"
#include "model/profile.h"

/* A transformer that is known by its architecture, and how it is trained. */
typedef struct gt_language_model {
    gt_architecture architecture;
    gt_software_stack stack;
    char stack_source[GT_TEXT_MAX];
    char hub_id[128]; /* Hugging Face's name for the model, where the scenario gave that */
    gt_recipe recipe;
    int64_t recompute_layers; /* of each chunk; 0 for all */
    int offload;              /* GT_OFFLOAD_ bits, as the scenario says them; the layout has them */
    bool master_weights;      /* as the scenario says it; the recipe has the opposite */
    double parameters;
    double sample_flops; /* of both passes, as MFU counts them */
} gt_language_model;

typedef struct gt_workload {
    char source[GT_TEXT_MAX], timed_as[GT_TEXT_MAX];
    int64_t batch, global_batch, sequence, layers, evaluate_every;
    int precision;
    double gradient_bytes, step_time_s, jitter, length_jitter, density, coincidence;
    double activation_bytes; /* that a micro-batch passes between two layers, where it is stated */
    /* Of one micro-batch, and of one update, on a node whose pace is 1. */
    double forward_s, backward_s, optimizer_s;
    double input_s; /* to load one micro-batch, on any node */
    bool input_overlaps;
    bool own_speed; /* a real model with no stated time: an executor takes what its passes take */
    const char *compute_source; /* "given", "measured" or "estimated" */
    char compute_note[GT_TEXT_MAX + 256];
    gt_profile profile; /* the tensors that time and bytes follow */
    bool has_architecture;
    gt_language_model language;
    gt_layered_model model;   /* what the step's programs are built from */
    gt_step_times time_scale; /* of an architecture's operators, so that they take a given time */
    char program_path[GT_TEXT_MAX];
    bool trains;
    bool stands_in; /* the model that trains is not the one that is timed */
    gt_train_config train;
    gt_dataset *dataset;
    const gt_user_model *user_model; /* trains in place of those two; or NULL */
    gt_profile trained;              /* the real model's tensors */
} gt_workload;

enum { GT_DEFAULT_BATCH = 32 }; /* as in the table of the workload's keys */

/* A language model starts from a batch of 1 in bf16. */
static inline bool gt_has_language_defaults(const gt_workload *workload) {
    return workload->has_architecture && !workload->trains;
}

static inline int64_t gt_default_batch(const gt_workload *workload) {
    return gt_has_language_defaults(workload) || workload->global_batch > 0 ? 1 : GT_DEFAULT_BATCH;
}

static inline bool gt_trains_test_bed(const gt_workload *workload) {
    return workload->trains && !workload->user_model;
}

static inline bool gt_clips(const gt_workload *workload) {
    return workload->trains && gt_clip_scale(&workload->train, 1e300) < 1;
}

#endif
