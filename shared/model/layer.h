/* A model: each layer's time, exchanges and memory, for one micro-batch on one rank. Architectures,
 * profiles, workloads by hand and the small real networks all become one. The embedding and the
 * head count as layers here. */
#ifndef GT_MODEL_LAYER_H
#define GT_MODEL_LAYER_H

#include "device/pool.h"
#include "model/optimizer.h"
#include "model/transformer.h"

enum { GT_SEGMENT_EXCHANGES = 3, GT_PASS_SEGMENTS = 192, GT_ZERO_STAGES = 4 };

/* Compute and exchanges that start together. The next segment waits for them all. */
typedef struct gt_segment {
    double seconds, flops, traffic_bytes; /* of each repeat */
    int repeats, exchange_count;
    gt_exchange exchanges[GT_SEGMENT_EXCHANGES];
} gt_segment;

typedef struct gt_segments {
    int count;
    gt_segment *items;
} gt_segments;

/* A zero-bubble schedule splits the backward pass into the last two. */
typedef enum gt_pass_kind {
    GT_PASS_FORWARD,
    GT_PASS_BACKWARD,
    GT_PASS_INPUT_GRADIENT,
    GT_PASS_WEIGHT_GRADIENT,
    GT_PASSES
} gt_pass_kind;

/* It has no segments in a model that cannot be divided. */
typedef struct gt_layer_pass {
    gt_segments in_order;
    gt_segments fused;     /* the same work, with like segments merged */
    double seconds, flops; /* of compute */
    bool dispatches;       /* some segment does */
    double scratch_bytes;  /* the most that it needs beyond the layer's saved activations */
} gt_layer_pass;

/* Routed experts are divided among ranks that share the rest, so they have groups of their own. */
typedef enum gt_weight_group {
    GT_DENSE_WEIGHTS,
    GT_EXPERT_WEIGHTS,
    GT_WEIGHT_GROUPS
} gt_weight_group;

typedef struct gt_weight_totals {
    gt_state_bytes bytes;
    double values;            /* that train */
    double orthogonalising_s; /* of an update of them all by Muon */
} gt_weight_totals;

typedef struct gt_layer {
    gt_layer_pass passes[GT_PASSES];
    double saved_bytes;    /* from its forward pass until its backward pass */
    double cached_bytes;   /* weights that autocast keeps to the end of the forward pass, besides */
    double deferred_bytes; /* from its input's gradient until its weights' */
    /* The weights' gradients as the backward pass makes them, unless it adds them in place; and
     * that pass's scratch space when it keeps them all to its end. */
    double made_gradient_bytes, keeping_scratch_bytes;
    double accumulate_s; /* to add those to earlier ones */
    gt_weight_totals weights[GT_WEIGHT_GROUPS];
    gt_weight_totals tied; /* the head's use of the embedding's weight */
    double tied_gradient_bytes;
    gt_shape *shapes[GT_WEIGHT_GROUPS]; /* of the weights that train */
    int shape_counts[GT_WEIGHT_GROUPS];
} gt_layer;

/* Where only some layers are recomputed, the others have their block's kind plus GT_KEPT. */
enum { GT_KEPT = GT_BLOCK_KINDS, GT_MODEL_KINDS = GT_KEPT + GT_LAYER_KINDS };

/* What a kind of GPU takes, beside the first. These are factors on the first's times. */
typedef struct gt_gpu_pace {
    struct gt_layered_model *layers; /* the same ones, timed operator by operator; or NULL */
    double passes;                   /* without those */
    double update, coding;
} gt_gpu_pace;

/* Start from zero. */
typedef struct gt_layered_model {
    int count;     /* with the embedding and the head */
    bool has_ends; /* it has those two */
    /* Each layer is one tensor and a kind of its own, with no exchanges or activations. Such
     * layers go in buckets as DDP's tensors do. */
    bool by_tensor;
    int *kind_of; /* [count] */
    gt_layer *kinds;
    int kind_count;
    gt_gpu_pace *gpus; /* [gpu_count] */
    int gpu_count;
    gt_pool pool;

    double activation_bytes;            /* that a rank passes from one layer to the next */
    double weight_bytes, reduced_bytes; /* of one value, as it is gathered and as it is reduced */
    double update_s, update_scratch_bytes; /* for each value */
    double host_update_bytes;              /* likewise: what an update on the host moves there */
    double workspace_bytes;
    double held_activation_bytes; /* throughout, where the layers do not say what they save */
    double pass_idle_s[2],
        step_s;               /* for which the GPU idles: forward, backward, and at the update */
    bool has_gradient_buffer; /* the gradients' memory is there from step to step */
    bool is_fsdp, all_reduces_shards;
    bool joins_ends; /* ZeRO 3 makes one unit of the embedding and the head */
    /* By the stage of ZeRO. */
    bool overlaps_gradients[GT_ZERO_STAGES], overlaps_gathers[GT_ZERO_STAGES];
    bool overlaps_sends, scatters_sends, overlaps_offload;
    bool updates_in_backward;
} gt_layered_model;

/* Empties the model. Each pass of each kind gets room for `segments`, and each group of its weights
 * for `shapes`. */
gt_status gt_layers_allocate(gt_layered_model *model, int count, int kind_count, int segments,
                             int shapes, gt_error *error);
/* Gives it paces, all 1, for so many kinds of GPU. With `have_layers`, all but the first get an
 * empty model of their own. */
gt_status gt_layers_add_gpus(gt_layered_model *model, int gpu_count, bool have_layers,
                             gt_error *error);
/* Merges the segments of `other`, the same layers on another GPU, as those of `first` are. */
void gt_layers_fuse_alike(gt_layered_model *other, const gt_layered_model *first);
void gt_layers_free(gt_layered_model *model);

static inline const gt_layer *gt_layer_at(const gt_layered_model *model, int layer) {
    return &model->kinds[model->kind_of[layer]];
}

static inline double gt_layer_passes_s(const gt_layer *layer) {
    return layer->passes[GT_PASS_FORWARD].seconds + layer->passes[GT_PASS_BACKWARD].seconds;
}

/* What one of `tp` ranks sends to the next stage for a micro-batch. */
static inline double gt_handover_bytes(const gt_layered_model *model, int64_t tp) {
    return model->activation_bytes / (model->scatters_sends ? (double)tp : 1);
}

/* The layers with the times of a kind of GPU. Only the first's `kind_of` is kept up. */
static inline const gt_layered_model *gt_layers_on(const gt_layered_model *model, int gpu) {
    return gpu > 0 && model->gpus[gpu].layers ? model->gpus[gpu].layers : model;
}

static inline double gt_update_s(const gt_layered_model *model, const gt_weight_totals *weights) {
    return weights->values * model->update_s + weights->orthogonalising_s;
}

/* Whether it takes tokens to their experts, or back. */
static inline bool gt_is_dispatch(const gt_segment *segment) {
    return segment->exchange_count > 0 && segment->exchanges[0].axis >= GT_ACROSS_EP;
}

void gt_add_weights(gt_weight_totals *sum, const gt_weight_totals *more, double times);

/* Appends a segment. Compute with no exchange joins any such segment just before it. */
void gt_pass_append(gt_layer_pass *pass, gt_segment segment);

/* Times, or factors on them. */
typedef struct gt_step_times {
    double forward, backward, update;
} gt_step_times;

/* Of one micro-batch through every layer, and of one update of them all. */
gt_step_times gt_layers_times(const gt_layered_model *model);
/* The most that one micro-batch through every layer holds. */
double gt_layers_activation_bytes(const gt_layered_model *model);
/* A rank's weights of all the layers. */
gt_weight_totals gt_layers_weights(const gt_layered_model *model);
/* On every kind of GPU. */
void gt_layers_scale(gt_layered_model *model, gt_step_times factors);

#endif
