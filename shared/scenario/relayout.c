/* Copies a scenario, and times its operators for another layout. */
#include "scenario/relayout.h"

#include "parallel/placement.h"
#include "scenario/layers.h"
#include "scenario/parallel.h"
#include "scenario/savings.h"

#include <stdlib.h>
#include <string.h>

gt_recipe gt_recipe_of_shape(gt_recipe recipe, const gt_job_shape *shape) {
    recipe.recompute = shape->recompute;
    recipe.recompute_modules = shape->recompute_modules;
    recipe.loss = shape->loss;
    recipe.cuda_graphs = shape->cuda_graphs;
    return recipe;
}

gt_job_shape gt_shape_of(const gt_scenario *scenario) {
    const gt_language_model *language = &scenario->workload.language;
    gt_job_shape shape = {.layout = scenario->layout,
                          .batch = scenario->workload.batch,
                          .recompute = language->recipe.recompute,
                          .recompute_modules = language->recipe.recompute_modules,
                          .loss = language->recipe.loss,
                          .cuda_graphs = language->recipe.cuda_graphs,
                          .recompute_layers = language->recompute_layers};
    if (shape.layout.shard == shape.layout.dp * shape.layout.cp)
        shape.layout.shard = 0;
    return shape;
}

gt_status gt_reshape(const gt_scenario *scenario, const gt_job_shape *shape, int64_t samples,
                     gt_scenario *copy, gt_error *error) {
    size_t group_bytes = (size_t)scenario->cluster.group_count * sizeof(gt_node_group);
    gt_layout *layout = &copy->layout;
    const char *key;
    *copy = *scenario;
    copy->workload.model = (gt_layered_model){0};
    if (!(copy->cluster.groups = malloc(group_bytes)))
        return GT_FAIL_MEMORY(error);
    memcpy(copy->cluster.groups, scenario->cluster.groups, group_bytes);
    *layout = shape->layout;
    GT_TRY(gt_layout_finish(layout, scenario->cluster.ranks / gt_block_count(layout), &key, error));
    gt_place_job(layout, &copy->cluster);

    int64_t each = gt_turn_samples(layout, shape->batch);
    if (samples % each != 0 ||
        !gt_chunks_have_layers(layout, (int)scenario->workload.language.architecture.layers, true))
        return GT_FAIL(error, GT_ERR_INPUT, "the batch or the layers do not divide");
    if (gt_dispatcher_fault(layout, &copy->cluster))
        return GT_FAIL(error, GT_ERR_INPUT, "the dispatcher cannot run there");
    if (layout->zero > gt_highest_zero(&scenario->workload, layout))
        return GT_FAIL(error, GT_ERR_INPUT, "this stack's pipelines do not shard so far");
    if (gt_savings_fault(&scenario->workload, layout, samples / each, &key))
        return GT_FAIL(error, GT_ERR_INPUT, "the savings do not go with that layout");
    copy->strategy.accumulate = samples / each;
    copy->workload.batch = shape->batch;
    copy->workload.language.recipe = gt_recipe_of_shape(scenario->workload.language.recipe, shape);
    copy->workload.language.recompute_layers = shape->recompute_layers;
    gt_set_zero(copy, layout->zero);
    gt_choose_reduction(copy);
    return gt_time_operators(copy, error);
}

void gt_reshaped_free(gt_scenario *copy) {
    free(copy->cluster.groups);
    gt_layers_free(&copy->workload.model);
}
