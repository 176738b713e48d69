/* Spells each undoing as changes to the scenario, which keep its other parts as they are. */
#include "search/undoings.h"

#include "cluster/selection.h"
#include "scenario/used_nodes.h"
#include "search/plan_request.h"

#include <math.h>
#include <stdlib.h>

static void add(json_t *list, const char *change, json_t *set) {
    json_t *sets = json_array();
    gt_append_sets(sets, set);
    json_array_append_new(list, json_pack("{ss so}", "change", change, "sets", sets));
    json_decref(set);
}

/* The global batch moves a little if it must. Throughput is what is compared. */
static json_t *equal_batches(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    double batch = round((double)gt_turn_samples(layout, 0) / gt_replica_count(layout));
    return json_pack("{sn so* sI sI}", "parallel.batches", "workload.global_batch",
                     scenario->workload.global_batch > 0 ? json_null() : NULL, "workload.batch",
                     (json_int_t)batch, "strategy.accumulate",
                     (json_int_t)scenario->strategy.accumulate);
}

static json_t *equal_recomputation(const gt_layout *layout) {
    json_int_t most = 1;
    for (int stage = 0; stage < layout->pp; stage++)
        most = layout->recomputed[stage] > most ? layout->recomputed[stage] : most;
    return json_pack("{sn sI}", "parallel.recompute_layers", "workload.recompute_layers", most);
}

static int by_listed_node(const void *a, const void *b, void *firsts) {
    return ((const int *)firsts)[*(const int *)a] - ((const int *)firsts)[*(const int *)b];
}

/* Each stage keeps its nodes, its layers and its recomputation. NULL if the stages are in that
 * order already, or are not whole nodes of one size. */
static json_t *listed_order(const gt_scenario *scenario) {
    const gt_cluster *cluster = &scenario->cluster;
    const gt_layout *layout = &scenario->layout;
    int stages = (int)layout->pp, each = cluster->nodes / stages, firsts[stages], order[stages];
    bool is_whole = each * stages == cluster->nodes && !layout->has_outer_steps &&
                    !layout->batches && !gt_schedule_of(layout)->turns_back,
         moves = false;
    for (int g = 0; g < cluster->group_count; g++)
        is_whole &= cluster->groups[g].gpus == cluster->groups->gpus;
    for (int stage = 0; is_whole && stage < stages; stage++) {
        firsts[order[stage] = stage] = gt_listed_node(cluster, stage * each);
        moves |= stage > 0 && firsts[stage] < firsts[stage - 1];
    }
    if (!moves)
        return NULL;
    qsort_r(order, (size_t)stages, sizeof(int), by_listed_node, firsts);
    json_t *use = json_array(), *layers = layout->chunk_layers ? json_array() : NULL,
           *recomputed = layout->recomputed ? json_array() : NULL;
    for (int node = 0; node < cluster->nodes; node++)
        gt_append_node_range(
            use, (gt_node_range){gt_listed_node(cluster, order[node / each] * each + node % each),
                                 .count = 1});
    for (int chunk = 0; layers && chunk < stages * layout->vpp; chunk++)
        json_array_append_new(
            layers,
            json_integer(layout->chunk_layers[chunk - chunk % stages + order[chunk % stages]]));
    for (int stage = 0; recomputed && stage < stages; stage++)
        json_array_append_new(recomputed, json_integer(layout->recomputed[order[stage]]));
    return json_pack("{so so* so*}", "cluster.use", use, "parallel.layers", layers,
                     "parallel.recompute_layers", recomputed);
}

void gt_list_undoings(const gt_scenario *scenario, json_t *list) {
    const gt_layout *layout = &scenario->layout;
    if (layout->chunk_layers)
        add(list, "the layers split evenly", json_pack("{sn}", "parallel.layers"));
    if (layout->recomputed)
        add(list, "the same recomputation on every stage", equal_recomputation(layout));
    if (layout->batches)
        add(list, "equal batches", equal_batches(scenario));
    json_t *order = listed_order(scenario);
    if (order)
        add(list, "the stages in the order that their nodes are listed", order);
}
