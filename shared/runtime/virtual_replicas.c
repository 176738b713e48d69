/* Allocates what virtual replicas share. Pages that are never used take no memory. */
#include "runtime/virtual_replicas.h"

gt_status gt_virtual_replicas_init(gt_virtual_replicas *replicas, const gt_scenario *scenario,
                                   gt_error *error) {
    const gt_layout *layout = &scenario->layout;
    bool local = layout->has_outer_steps;
    size_t values = scenario->workload.trained.parameters, places = local ? (size_t)layout->dp : 1;
    int copies = local ? (int)layout->islands : 1;
    *replicas = (gt_virtual_replicas){.device = gt_host_device(), .pool.device = &replicas->device};
    gt_pool *pool = &replicas->pool;
    float **arrays[] = {&replicas->gradient, &replicas->weights, &replicas->mean, &replicas->anchor,
                        &replicas->velocity};
    for (int i = 0; i < (local ? 5 : 3); i++)
        *arrays[i] = gt_pool_device(pool, values, sizeof(float));
    replicas->commons = gt_pool_host(pool, places, sizeof *replicas->commons);
    replicas->moved = gt_pool_host(pool, places, sizeof *replicas->moved);
    replicas->passes = gt_pool_host(pool, (size_t)copies, sizeof *replicas->passes);
    GT_TRY(gt_pool_check(pool, error));
    for (size_t place = 0; place < places; place++)
        replicas->commons[place].pool = pool;
    return gt_user_model_status(scenario->workload.user_model->start(scenario->seed, copies, local),
                                error);
}

void gt_virtual_replicas_free(gt_virtual_replicas *replicas) {
    gt_pool_free(&replicas->pool);
}
