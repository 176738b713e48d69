/* Describes each run of ranks that have the same GPU, stage and batch. */
#include "result/assignment.h"

#include "cluster/selection.h"
#include "record/fields.h"
#include "scenario/parts.h"
#include "scenario/used_nodes.h"

static bool is_even(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    const gt_cluster *cluster = &scenario->cluster;
    bool even = !layout->chunk_layers && !layout->recomputed && !layout->batches &&
                !scenario->listed.groups && !(cluster->network.fabric.wide && layout->pp > 1);
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count; g++)
        even &= g->gpu_kind == 0 && g->speed == cluster->groups->speed;
    return even;
}

typedef struct stage_work {
    int layers, recomputed;
    double passes_s; /* of a micro-batch */
} stage_work;

static stage_work work_of(const gt_scenario *scenario, const gt_job_part *part) {
    const gt_layered_model *model = &scenario->workload.model,
                           *own = gt_layers_on(model, part->group->gpu_kind);
    const gt_layout *layout = &scenario->layout;
    int chunks = (int)(layout->pp * layout->vpp), ends = model->has_ends;
    stage_work work = {0};
    for (int chunk = 0, first = 0, end; chunk < chunks; chunk++, first = end) {
        end = gt_chunk_end(layout, model->count, ends, chunk, first);
        for (int layer = first; layer < end && gt_stage_of_chunk(layout, chunk) == part->role;
             layer++) {
            bool is_end = ends && (layer == 0 || layer == model->count - 1);
            work.layers += !is_end;
            work.recomputed += !is_end && model->kind_of[layer] < GT_KEPT;
            work.passes_s += gt_layer_passes_s(&own->kinds[model->kind_of[layer]]);
        }
    }
    work.passes_s += (double)layout->vpp * (own->pass_idle_s[0] + own->pass_idle_s[1]);
    work.passes_s *= own == model ? model->gpus[part->group->gpu_kind].passes : 1;
    return work;
}

static json_t *describe_part(const gt_scenario *scenario, const gt_job_part *part) {
    const gt_cluster *cluster = &scenario->cluster;
    const gt_node_group *group = part->group;
    int node = cluster->node_of[part->first_rank];
    json_t *nodes = json_array();
    gt_append_node_range(
        nodes,
        (gt_node_range){.first = gt_listed_node(cluster, node),
                        .count = cluster->node_of[part->first_rank + part->ranks - 1] - node + 1});
    stage_work work = work_of(scenario, part);
    double compute_s =
        work.passes_s * (double)scenario->strategy.accumulate / group->speed *
        gt_batch_factor(scenario, &(gt_op){.kind = GT_OP_COMPUTE}, part->first_rank, part->batch);
    bool has_layers = !scenario->workload.model.by_tensor,
         recomputes = scenario->workload.language.recipe.recompute == GT_RECOMPUTE_FULL;
    bool has_sites = gt_listed_cluster(scenario)->network.fabric.wide;
    json_t *described = json_pack(
        "{sO so so so* si si si so* so* si so}", "nodes", json_array_get(nodes, 0), "group",
        gt_json_text(gt_group_label(group)), "gpu", gt_json_text(group->gpu.name), "site",
        has_sites ? gt_json_text(gt_site_name(group)) : NULL, "first_rank", part->first_rank,
        "ranks", part->ranks, "stage", part->role, "layers",
        has_layers ? json_integer(work.layers) : NULL, "recomputed_layers",
        has_layers && recomputes ? json_integer(work.recomputed) : NULL, "batch", part->batch,
        "compute_s", gt_json_number(compute_s));
    json_decref(nodes);
    return described;
}

void gt_add_assignment(const gt_scenario *scenario, const gt_memory_need *need, gt_result *result) {
    bool follows_policy = scenario->controls & GT_CONTROLS_BATCH && !scenario->layout.batches;
    if (is_even(scenario) || scenario->program.roles || follows_policy)
        return;
    gt_mesh mesh = gt_mesh_of(&scenario->layout);
    json_t *parts = json_array();
    for (gt_job_part part = {0}; gt_next_part(scenario, &mesh, &part);) {
        size_t number = json_array_size(parts);
        if (number == GT_LISTED_PARTS) {
            json_decref(parts);
            return;
        }
        json_t *described = describe_part(scenario, &part);
        if (!isnan(result->memory.needed_bytes))
            json_object_update_new(described,
                                   json_pack("{sf sf}", "needed_bytes", need->of_parts[number],
                                             "capacity_bytes", part.group->gpu.memory_bytes));
        json_array_append_new(parts, described);
    }
    json_object_set_new(result->notes, "assignment", parts);
}
