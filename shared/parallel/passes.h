/* The passes that make one stage's role. The first emits the schedule. Each of the others rewrites
 * the role, adding what one technique needs. builder.c gives their order. */
#ifndef GT_PARALLEL_PASSES_H
#define GT_PARALLEL_PASSES_H

#include "parallel/rank_state.h"
#include "parallel/setup.h"

static inline gt_task gt_task_of_pass(gt_pass_kind pass) {
    return (gt_task)(GT_TASK_FORWARD + pass);
}

static inline gt_pass_kind gt_pass_of_op(const gt_op *op) {
    return (gt_pass_kind)(op->task - GT_TASK_FORWARD);
}

static inline bool gt_makes_gradients(const gt_op *op) {
    return op->task == GT_TASK_BACKWARD || op->task == GT_TASK_WEIGHT_GRADIENT;
}

static inline bool gt_reduces_each(const gt_step_setup *setup) {
    return gt_shards_each_gradient(setup->partition->layout, setup->strategy);
}

/* FSDP lets go of gathered weights after each backward pass that reduces. */
static inline bool gt_gathers_each(const gt_step_setup *setup) {
    return setup->partition->layout->zero == 3 ||
           (setup->partition->model->is_fsdp && gt_reduces_each(setup));
}

/* Whether a unit's gradient leaves while the backward pass goes on. */
static inline bool gt_sends_early(const gt_step_setup *setup) {
    return setup->strategy->overlap &&
           gt_overlaps_gradients(setup->partition->model, setup->partition->layout);
}

/* Weights are gathered, gradients reduced and copies made layer by layer, so those passes stay
 * apart. */
static inline bool gt_may_fuse(const gt_step_setup *setup, int micro_batch) {
    const gt_layout *layout = setup->partition->layout;
    return setup->fuses && layout->zero < 3 && !gt_reduces_each(setup) &&
           !(layout->offload & GT_OFFLOAD_LAYERS) && micro_batch > 0 &&
           micro_batch + 1 < setup->strategy->accumulate;
}

/* Whether the GPU holds the gradients until the update. Shards go to an optimiser on the host as
 * they are reduced. */
static inline bool gt_keeps_gradients(const gt_step_setup *setup) {
    const gt_layout *layout = setup->partition->layout;
    return !gt_frees_gradients(setup->partition->model, layout) &&
           !(layout->offload & GT_OFFLOAD_OPTIMIZER && gt_reduces_each(setup));
}

/* Whether the first micro-batch's backward pass allocates them. */
static inline bool gt_allocates_gradients(const gt_step_setup *setup) {
    return gt_keeps_gradients(setup) && !setup->partition->model->has_gradient_buffer &&
           setup->partition->layout->pp == 1;
}

/* The `part` of a layer's pass is one of these, or else the number of its segment plus one. */
enum { GT_WHOLE_PASS, GT_NO_SEGMENT = -1 };

/* What the operation that opens a layer's pass takes besides the layer's operators. */
static inline double gt_opening_s(const gt_step_setup *setup, const gt_layered_model *model,
                                  const gt_op *op) {
    const gt_layer *layer = &model->kinds[setup->partition->model->kind_of[op->layer]];
    bool accumulates = gt_makes_gradients(op) && (gt_reduces_each(setup) || op->micro_batch > 0);
    bool idles = op->starts_pass && op->task != GT_TASK_WEIGHT_GRADIENT;
    return (accumulates ? (op->fused + 1) * layer->accumulate_s : 0) +
           (idles ? model->pass_idle_s[op->task != GT_TASK_FORWARD] : 0);
}

/* Real values are found by their buckets. An operation on tensors says which it works on. */
static inline gt_op gt_on_buckets(gt_op op, const gt_step_setup *setup, int first, int count) {
    op.bucket = setup->partition->model->by_tensor ? first : 0;
    op.bucket_count = setup->partition->model->by_tensor ? count : 0;
    return op;
}

/* state.c: the buffers that outlive a step. */
void gt_add_state(gt_role *role, const gt_step_setup *setup);
/* state.c: the optimiser, on the stage's shard of the weights. */
gt_op gt_update_op(const gt_step_setup *setup);

/* emit_schedule.c: each layer's passes in the schedule's order, the transfers, and the update. */
gt_status gt_emit_schedule(gt_role *role, const gt_step_setup *setup, gt_error *error);

/* load_input.c: each micro-batch waits for its data, or the step for a loader beside it. */
void gt_pass_load_input(gt_role *role, const gt_step_setup *setup);
void gt_emit_wait_for_loader(gt_role *role, const gt_step_setup *setup);

/* gather_weights.c: sharded weights are all-gathered one unit ahead of their use. */
void gt_pass_gather_weights(gt_role *role, const gt_step_setup *setup);

/* reduce_gradients.c: each unit's gradients are kept, and reduced once they are complete. */
void gt_pass_reduce_gradients(gt_role *role, const gt_step_setup *setup);

/* offload.c: copies between the GPU and the host, and an update there. */
void gt_pass_offload(gt_role *role, const gt_step_setup *setup);

/* exchange_in_layers.c: each layer's pass becomes its segments, with the collectives of tensor,
 * context and expert parallelism between them or beside them. */
void gt_pass_exchange_in_layers(gt_role *role, const gt_step_setup *setup);
gt_op gt_exchange_op(const gt_exchange *exchange, const gt_axes *axes);

/* retime.c: scales the passes for gt_layout.even_stages. */
void gt_pass_even_out_stages(gt_role *role, const gt_step_setup *setup);
/* retime.c: gives each operation its time on every kind of GPU. It comes last. */
void gt_pass_time_on_each_gpu(gt_role *role, const gt_step_setup *setup);

#endif
