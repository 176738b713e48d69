/* Values do not wait for the clock: a rank's passes are all done at its first backward operation,
 * and an island steps as soon as the last of its ranks has been there. No rank can tell, since its
 * program makes it wait for all that it uses. */
#include "runtime/virtual_values.h"

#include "base/hash.h"

gt_commons *gt_virtual_values_init(gt_loop *loop, const gt_reduce_setup *setup) {
    const gt_scenario *scenario = loop->scenario;
    const gt_layout *layout = &scenario->layout;
    gt_virtual_replicas *all = loop->options->replicas;
    int rank = loop->engine->first_rank;
    bool shares = gt_can_share(setup), local = layout->has_outer_steps;
    float *own =
        shares ? NULL : gt_pool_device(&loop->pool, loop->buckets.whole.values, sizeof(float));
    loop->replica = (gt_replica){.scenario = scenario,
                                 .engine = loop->engine,
                                 .buckets = &loop->buckets.whole,
                                 .trains = true,
                                 .gradient = shares ? all->gradient : own,
                                 .output = shares ? all->mean : own,
                                 .weights = all->weights,
                                 .host_gradient = all->gradient,
                                 .host_weights = all->weights,
                                 .result = all->weights,
                                 .user_model = scenario->workload.user_model,
                                 .copy = local ? gt_island_of(layout, rank) : 0,
                                 .loss = NAN};
    return shares ? &all->commons[local ? rank % layout->dp : 0] : NULL;
}

gt_status gt_virtual_passes(gt_loop *loop, const gt_op_call *call) {
    const gt_layout *layout = &loop->scenario->layout;
    gt_replica *replica = &loop->replica;
    const gt_user_model *model = replica->user_model;
    bool local = layout->has_outer_steps;
    gt_user_pass pass = {.step = call->step,
                         .samples = replica->batch * loop->scenario->strategy.accumulate,
                         .copy = replica->copy,
                         .shard = replica->shard,
                         .weight = local ? 1.0f / (float)layout->dp : replica->weight,
                         .leads =
                             local ? loop->engine->first_rank % layout->dp == 0 : gt_leads(loop)};
    GT_TRY(gt_user_model_status(
        model->differentiate(&pass, local ? NULL : replica->gradient, &replica->loss),
        loop->engine->error));
    if (!local)
        return gt_reducer_take_input(&loop->reducer, call->device, 0);
    if (++loop->options->replicas->passes[replica->copy] == layout->dp) {
        loop->options->replicas->passes[replica->copy] = 0;
        model->update(replica->copy, call->step, NULL, 1);
    }
    return GT_OK;
}

void gt_virtual_share_part(gt_loop *loop, gt_range part) {
    if (!loop->scenario->layout.has_outer_steps)
        gt_replica_download(&loop->replica, loop->options->replicas->mean, loop->replica.output,
                            part);
}

double gt_virtual_update(gt_loop *loop, int64_t step, float scale) {
    gt_virtual_replicas *all = loop->options->replicas;
    if (!loop->scenario->layout.has_outer_steps && gt_is_first(&all->updated, step))
        all->applied_share = loop->replica.user_model->update(
            0, step, gt_zero_stage(&loop->scenario->strategy) ? all->mean : loop->replica.output,
            scale);
    return all->applied_share;
}

uint64_t gt_virtual_finish(gt_loop *loop) {
    gt_virtual_replicas *all = loop->options->replicas;
    const gt_user_model *model = loop->replica.user_model;
    size_t values = loop->buckets.whole.values;
    if (all->hash)
        return all->hash;
    if (all->anchor)
        model->write_weights(0, 0, values, all->anchor);
    model->read_weights(0, 0, values, all->weights);
    return all->hash = gt_hash_bytes(0, all->weights, values * sizeof(float));
}
