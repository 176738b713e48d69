/* The state of a search for layouts, and the half of it that shapes a layer's operators. */
#ifndef GT_SEARCH_INNER_PARTS_H
#define GT_SEARCH_INNER_PARTS_H

#include "base/heap.h"
#include "model/transformer_layers.h"
#include "search/fleet.h"
#include "search/split.h"

enum {
    GT_MOST_BATCHES = 256,
    GT_MOST_SAVINGS = 24,
    GT_SETTLED_LAYOUTS = 1 << 14,
    GT_MOST_FAMILIES = 6
};

/* The closed form's memory may be this much too high. */
static const double GT_MEMORY_SLACK = 1.06;

/* Each step up costs more, and is taken only for a candidate that might still be wanted. */
typedef enum gt_certainty {
    GT_CLOSED_FORM,
    GT_PLAYED,  /* with the best split that was found */
    GT_FITTING, /* its programs were built, and fit */
    GT_RULED_OUT
} gt_certainty;

typedef struct gt_layout_candidate {
    gt_job_shape shape; /* a `recompute_layers` of GT_OPEN stays so */
    const gt_arrangement *on;
    double seconds;
    double key; /* lower is better; of an inner part, it is the bound on its step */
    gt_roughness roughness;
    gt_certainty certainty;
    int64_t micro_batches;
    gt_heap_node place;
} gt_layout_candidate;

typedef struct gt_layout_candidates {
    gt_layout_candidate *items;
    size_t count, capacity;
} gt_layout_candidates;

typedef struct gt_known_layer {
    bool exists;
    double activation_bytes, least_s; /* of a micro-batch through the whole model */
    double passing_bytes;             /* of those, the most that one layer needs */
    double state_bytes;               /* the optimiser's, for one tp rank's part of the model */
    double whole_state_bytes;         /* with the weights and the gradients */
    double rank_factor;               /* the gt_slowest_rank_factor that `least_s` has */
} gt_known_layer;

/* A way to save memory inside the layers. The fields are those of a gt_job_shape. */
typedef struct gt_saving {
    int recompute, modules, loss;
    int64_t layers;
} gt_saving;

typedef struct gt_searcher {
    const gt_layout_search *asked;
    const gt_plan_request *request;
    const gt_fixed_keys *fixed;
    const gt_scenario *base;
    const gt_architecture *architecture;
    gt_fleet fleet;
    struct gt_gpu_in_search {
        gt_operator_timer timer;
        gt_stage_place best_place;
        uint64_t key; /* of all that a layer's least time depends on there */
    } * gpus;         /* [gpu_kinds] */
    int quickest_gpu;
    gt_strategy strategy; /* the scenario's, with the micro-batches of the layout in hand */
    gt_cost_memory costs;
    gt_split split;
    gt_playback playback;
    gt_transformer *transformer;
    int64_t batches[GT_MOST_BATCHES + 1]; /* the micro-batches that may be tried, and then 0 */
    gt_saving savings[GT_MOST_SAVINGS];   /* the first recomputes least, and the last most */
    int saving_count;
    int offloads;           /* the GT_OFFLOAD_ bits that some layout may have */
    double host_room_bytes; /* for each rank, less the headroom */
    double capacity_bytes;  /* less the headroom */
    double room_bytes;      /* the largest estimate of a peak that may fit in that */

    /* The inner part in hand: sharded, and as it is without. Each is built at its first use. */
    gt_layered_model models[2];
    uint64_t built[2]; /* a hash of what each is */
    /* Hashes of layouts that no recomputation can improve: they fit without, or are too slow. */
    uint64_t settled[GT_SETTLED_LAYOUTS];
    gt_layout_candidates inner, trial, kept;
    gt_goal goal;      /* by which candidates on different nodes compare */
    gt_standing best;  /* of those that fit */
    bool has_best;     /* until then `best` is only a hope */
    int best_revision; /* counts the changes of that */
    /* With `one_a_family`: the best families that fit, best first. A step of 0 is none. */
    struct gt_family_best {
        uint64_t family;
        double seconds;
    } families[GT_MOST_FAMILIES];
    double least_bytes, considered;
    bool short_of_memory;
} gt_searcher;

static inline bool gt_allows(int64_t fixed, int64_t value) {
    return fixed == GT_OPEN || fixed == value;
}

static inline gt_job_shape gt_with_saving(gt_job_shape shape, gt_saving saving) {
    shape.recompute = saving.recompute;
    shape.recompute_modules = saving.modules;
    shape.recompute_layers = saving.layers;
    shape.loss = saving.loss;
    return shape;
}

/* Past the last, it gives a larger number. */
int64_t gt_next_divisor(int64_t number, int64_t divisor);
void gt_append_candidate(gt_searcher *s, gt_layout_candidates *list, gt_layout_candidate item);

/* Into `models[!sharded]`, unless they are there. False if the model cannot be divided so. */
bool gt_build_layers(gt_searcher *s, const gt_job_shape *shape, bool sharded);
/* Of all that shapes a layer's operators, but for its recomputation. */
uint64_t gt_hash_inner_part(const gt_job_shape *shape);
gt_known_layer gt_known_layer_on(gt_searcher *s, const gt_job_shape *shape, bool sharded, int gpu);
/* On the quickest GPU, with its recomputation in every layer, or in as few as it allows. */
gt_known_layer gt_most_recomputed(gt_searcher *s, gt_job_shape shape);
gt_known_layer gt_least_recomputed(gt_searcher *s, gt_job_shape shape);
bool gt_may_offload_activations(const gt_searcher *s, gt_job_shape shape);
bool gt_may_hold_activations(gt_searcher *s, gt_job_shape shape);
/* Fills [gpu_kinds] with what one GPU of each kind does of a step in a second, at most. */
void gt_step_rates(gt_searcher *s, gt_job_shape shape, double *rates);
/* A bound on the step of so many GPUs at those rates. */
double gt_least_step_on(const gt_searcher *s, const double *rates, const double *ranks_of_gpu,
                        int ranks);
/* A bound on the step of every layout with these layers. */
double gt_least_step_s(gt_searcher *s, const gt_job_shape *shape);

/* The longest step on these nodes that would be the best so far, and that would be kept. */
double gt_best_step_s(const gt_searcher *s, gt_rental *rental);
double gt_longest_kept_s(const gt_searcher *s, gt_rental *rental, gt_roughness roughness);
/* Layouts of one family have the same axes. */
static inline uint64_t gt_family_of(const gt_layout *layout) {
    return (uint64_t)(layout->tp << 48 | layout->pp << 32 | layout->cp << 17 | layout->ep << 1 |
                      (layout->batches != NULL));
}

/* With `one_a_family`, what a layout must beat to be listed; otherwise INFINITY. `layout` may be
 * NULL for any. */
double gt_family_bar_s(const gt_searcher *s, const gt_layout *layout);
/* Tensors may take this much of a GPU with so much memory, by the closed form. */
double gt_room_bytes(const gt_searcher *s, double memory_bytes);
/* While the host's speed is only assumed, offloading must be so much faster to be chosen. */
double gt_handicap(const gt_searcher *s, int offload);

/* Whether each of these is on wherever it can be, since neither is ever the slower. */
bool gt_suits_tp_overlap(const gt_searcher *s, const gt_layout *layout);
bool gt_wants_graphs(const gt_searcher *s);
/* Gives the shape its quickest dispatcher and kind of cp. False if it can have none. */
bool gt_choose_exchanges(gt_searcher *s, gt_job_shape *shape);

/* Fills `batches`, `savings`, and `inner` with each choice of axes and micro-batch at its quickest.
 */
void gt_list_inner_parts(gt_searcher *s);

#endif
