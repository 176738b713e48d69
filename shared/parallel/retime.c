/* The passes that change only how long operations take. */
#include "parallel/passes.h"

#include <math.h>

void gt_pass_even_out_stages(gt_role *role, const gt_step_setup *setup) {
    const gt_partition *partition = setup->partition;
    double own_s = 0, all_s = 0;
    for (int layer = 0; layer < partition->model->count; layer++) {
        all_s += gt_layer_passes_s(gt_layer_at(partition->model, layer));
        own_s += gt_unit_of(partition, layer)->stage == setup->stage
                     ? gt_layer_passes_s(gt_layer_at(partition->model, layer))
                     : 0;
    }
    for (gt_op *op = role->ops; own_s > 0 && op < role->ops + role->count; op++)
        op->seconds *=
            op->kind == GT_OP_COMPUTE ? all_s / (double)partition->layout->pp / own_s : 1;
}

/* What a pass, or a piece of one, takes on the GPU that `model` is timed for. */
static double compute_s(const gt_step_setup *setup, const gt_layered_model *model,
                        const gt_op *op) {
    int kind = setup->partition->model->kind_of[op->layer];
    const gt_layer_pass *pass = &model->kinds[kind].passes[gt_pass_of_op(op)];
    double each_s = op->part == GT_WHOLE_PASS ? pass->seconds : 0;
    if (op->part > 0) {
        const gt_segment *segment =
            &(op->in_fused ? &pass->fused : &pass->in_order)->items[op->part - 1];
        each_s = segment->repeats * segment->seconds;
    }
    return (op->fused + 1) * each_s + (op->is_piece ? 0 : gt_opening_s(setup, model, op));
}

static double time_on(const gt_step_setup *setup, const gt_gpu_pace *gpu, const gt_op *op) {
    const gt_layered_model *first = setup->partition->model;
    if (op->kind == GT_OP_UPDATE) { /* no GPU shortens the host's part */
        double host_s = fmin(op->seconds, first->step_s);
        return host_s + (op->seconds - host_s) * gpu->update;
    }
    if (op->kind == GT_OP_ENCODE || op->kind == GT_OP_DECODE)
        return op->seconds * gpu->coding;
    if (op->kind != GT_OP_COMPUTE)
        return op->seconds;
    double first_s = gpu->layers ? compute_s(setup, first, op) : 0;
    return op->seconds * (first_s > 0 ? compute_s(setup, gpu->layers, op) / first_s : gpu->passes);
}

void gt_pass_time_on_each_gpu(gt_role *role, const gt_step_setup *setup) {
    const gt_layered_model *model = setup->partition->model;
    double *seconds = model->gpu_count > 1 && !setup->outline ? gt_role_add_times(role) : NULL;
    for (const gt_op *op = role->ops; seconds && op < role->ops + role->count; op++)
        for (int gpu = 1; gpu < model->gpu_count; gpu++)
            *seconds++ = time_on(setup, &model->gpus[gpu], op);
}
