/* The `parallel` section: how the model and the batch are divided among the ranks. */
#include "scenario/parallel.h"

#include "base/warn.h"
#include "formats/reader.h"
#include "model/nearest.h"
#include "parallel/placement.h"
#include "scenario/islands.h"
#include "scenario/unequal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LAYOUT(field) offsetof(gt_layout, field)
const gt_option gt_parallel_options[] = {
    {"tp", GT_OPTION_INTEGER, LAYOUT(tp), 1, 1024, "1", NULL,
     "Tensor parallelism: ranks that divide each layer."},
    {"pp", GT_OPTION_INTEGER, LAYOUT(pp), 1, GT_MAX_CHUNKS, "1", NULL,
     "Pipeline parallelism: stages that divide the layers."},
    {"cp", GT_OPTION_INTEGER, LAYOUT(cp), 1, 4096, "1", NULL,
     "Context parallelism: ranks that divide each sequence."},
    {"ep", GT_OPTION_INTEGER, LAYOUT(ep), 1, 4096, "1", NULL,
     "Expert parallelism: ranks that divide the experts."},
    {"expert_tp", GT_OPTION_INTEGER, LAYOUT(expert_tp), 1, 1024, NULL, NULL,
     "Ranks that share one routed expert; `tp` by default. Times `ep`, it divides a stage's "
     "ranks."},
    {"dispatcher", GT_OPTION_CHOICE, LAYOUT(dispatcher), 0, 0, "all-to-all", GT_DISPATCHERS,
     "With `ep`: what takes tokens to their experts. The last two send a token once to each node "
     "and GPU."},
    {"ep_overlap", GT_OPTION_BOOL, LAYOUT(ep_overlap), 0, 0, NULL, NULL,
     "With `ep`: one micro-batch's tokens travel while another computes. True by default under "
     "`dualpipe` and `dualpipev`."},
    {"cp_kind", GT_OPTION_CHOICE, LAYOUT(cp_kind), 0, 0, "ring", GT_CP_KINDS,
     "With `cp`: pass keys and values round, or trade tokens for heads in all-to-alls."},
    {"zero", GT_OPTION_INTEGER, LAYOUT(zero), 0, 3, "0", NULL,
     "Shard nothing (0), optimiser state (1), gradients too (2), or weights too (3)."},
    {"shard", GT_OPTION_INTEGER, LAYOUT(shard), 1, GT_MAX_RANKS, NULL, NULL,
     "With `zero`: ranks that share one copy (HSDP); dp times cp by default."},
    {"schedule", GT_OPTION_CHOICE, LAYOUT(schedule), 0, 0, "1f1b", GT_SCHEDULES,
     "The order of a pipeline's passes."},
    {"vpp", GT_OPTION_INTEGER, LAYOUT(vpp), 1, GT_MAX_CHUNKS, NULL, NULL,
     "interleaved: chunks of the model on each stage; 2 by default."},
    {"sequence_parallel", GT_OPTION_BOOL, LAYOUT(sequence_parallel), 0, 0, "false", NULL,
     "With `tp`: divide norms and dropout along the sequence."},
    {"tp_overlap", GT_OPTION_BOOL, LAYOUT(tp_overlap), 0, 0, NULL, NULL,
     "With `sequence_parallel`: cut collectives up to run beside their products; the stack's habit "
     "by default."},
    {"expert_imbalance", GT_OPTION_NUMBER, LAYOUT(expert_imbalance), 0, 4095, "0", NULL,
     "With `ep`: the tokens that your busiest rank gets beyond an even load, as a share of that. "
     "With 0, `workload.routing` decides."},
    {0}};

static const char *parallel_unused(const void *config, const gt_yaml_node *map, const char *key) {
    const gt_layout *layout = config;
    if (strcmp(key, "vpp") == 0 && gt_yaml_get(map, "schedule") &&
        gt_schedule_of(layout)->chunks > 0 && layout->vpp != gt_schedule_of(layout)->chunks)
        return "it belongs to schedule: interleaved";
    if (gt_word_in("expert_imbalance|dispatcher", key) && layout->ep == 1)
        return "one rank has all the experts; set 'ep'";
    if (strcmp(key, "cp_kind") == 0 && layout->cp == 1)
        return "one rank has the whole sequence; set 'cp'";
    return NULL;
}

gt_status gt_imply_sharding(gt_yaml *yaml, gt_yaml_node *strategy, bool *implied, gt_error *error) {
    gt_yaml_node *parallel = gt_yaml_get(yaml->root, "parallel");
    const gt_yaml_node *zero = gt_yaml_get(parallel, "zero"), *kind = gt_yaml_get(strategy, "kind");
    gt_layout layout = {0};
    *implied = zero && zero->kind == GT_YAML_SCALAR &&
               gt_options_set(gt_parallel_options, "zero", zero->text, &layout, NULL) == GT_OK &&
               layout.zero > 0 && (!kind || gt_word_in("allreduce|multi-worker", kind->text));
    if (*implied)
        GT_TRY(gt_write_default(yaml, strategy, "kind", "sharded", error));
    kind = gt_yaml_get(strategy, "kind");
    bool lacks_stage = layout.zero > 0 && kind && strcmp(kind->text, "sharded") == 0 &&
                       !gt_yaml_get(strategy, "stage");
    return lacks_stage ? gt_write_default(yaml, strategy, "stage", zero->text, error) : GT_OK;
}

static gt_status check_strategy(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    const gt_strategy *strategy = &scenario->strategy;
    gt_layout *layout = &scenario->layout;
    bool local = strategy->kind == GT_LOCAL_SGD;
    if (!local && gt_yaml_get(map, "zero") && layout->zero != gt_zero_stage(strategy))
        return GT_FAIL_IN(error, gt_place_of(map, "zero"),
                          "'zero' means strategy.kind: sharded at that stage, and the strategy "
                          "says otherwise; keep one of them");
    layout->zero = local ? layout->zero : gt_zero_stage(strategy);
    if (layout->shard > 0 && layout->zero == 0) {
        gt_ignore_key(&scenario->document, gt_yaml_get(scenario->document.root, "parallel"),
                      "shard", "nothing is sharded without 'zero'");
        layout->shard = 0;
    }
    if (strategy->kind == GT_PARAMETER_SERVER &&
        gt_replica_ranks(layout) * gt_expert_ranks(layout) > 1)
        return GT_FAIL_IN(error, map->key_at,
                          "each worker of a parameter-server holds the whole model");
    return GT_OK;
}

int64_t gt_highest_zero(const gt_workload *workload, const gt_layout *layout) {
    bool in_pipeline = layout->pp > 1 || layout->ep_overlap; /* only its runtime pairs passes */
    return in_pipeline && workload->language.stack.fsdp && !workload->trains ? 1 : 3;
}

void gt_set_zero(gt_scenario *scenario, int64_t zero) {
    gt_strategy *strategy = &scenario->strategy;
    scenario->layout.zero = zero;
    if (strategy->kind == GT_LOCAL_SGD) {
        strategy->island_zero = gt_has_wide_islands(&scenario->layout) ? (int)zero : 0;
    } else {
        strategy->kind = zero > 0 ? GT_SHARDED : GT_ALLREDUCE;
        strategy->stage = zero;
    }
}

/* A sweep may pass through 1 on an axis, so the keys that belong to it only earn a warning. */
static void settle_schedule(gt_scenario *scenario, const gt_yaml_node *map) {
    gt_layout *layout = &scenario->layout;
    if (layout->vpp > 1 && !gt_yaml_get(map, "schedule"))
        layout->schedule = GT_INTERLEAVED;
    if (layout->pp == 1 && layout->schedule != GT_1F1B)
        gt_warn(scenario->warnings, "parallel.schedule has no effect: there is one stage.");
    if (layout->pp == 1 || (layout->schedule == GT_INTERLEAVED && layout->vpp == 1))
        layout->schedule = GT_1F1B;
    int chunks = gt_schedule_of(layout)->chunks;
    layout->vpp = chunks > 0 ? chunks : layout->vpp > 0 ? layout->vpp : 2;
    if (layout->tp == 1 && layout->sequence_parallel)
        gt_warn(scenario->warnings, "parallel.sequence_parallel has no effect: tp is 1.");
    layout->sequence_parallel &= layout->tp > 1;
    if (layout->tp_overlap && !layout->sequence_parallel)
        gt_warn(scenario->warnings,
                "parallel.tp_overlap has no effect: it needs tp with sequence_parallel.");
}

static void settle_ep_overlap(gt_scenario *scenario, const gt_yaml_node *map) {
    gt_layout *layout = &scenario->layout;
    const gt_schedule *schedule = gt_schedule_of(layout);
    const char *reason = layout->ep == 1 ? "one rank has all the experts"
                         : !gt_can_pair(schedule)
                             ? "this schedule runs no forward pass beside a backward pass"
                             : NULL;
    if (layout->ep_overlap && reason)
        gt_warn(scenario->warnings, "parallel.ep_overlap has no effect: %s.", reason);
    layout->ep_overlap =
        !reason && (gt_yaml_get(map, "ep_overlap") ? layout->ep_overlap : schedule->pairs);
}

/* From here on, `pp` and `accumulate` are those of each half. */
static gt_status halve_mirrored(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    gt_layout *layout = &scenario->layout;
    if (!gt_schedule_of(layout)->mirrored)
        return GT_OK;
    if (layout->pp % 2 != 0 || layout->pp < 4)
        return GT_FAIL_IN(error, gt_place_of(map, "pp"),
                          "dualpipe needs an even pp of 4 or more; dualpipev takes any");
    const gt_yaml_node *root = scenario->document.root;
    if (scenario->strategy.accumulate % 2 != 0 &&
        !gt_yaml_get(gt_yaml_get(root, "workload"), "global_batch"))
        return GT_FAIL_IN(
            error, gt_place_of(map, "schedule"),
            "dualpipe feeds half of the micro-batches to each end, so their count must be even");
    layout->pp /= 2;
    scenario->strategy.accumulate = (scenario->strategy.accumulate + 1) / 2;
    return GT_OK;
}

static gt_status locate_replicas(gt_scenario *scenario, gt_error *error) {
    int replicas = gt_worker_count(&scenario->layout);
    if (!(scenario->replica_nodes = calloc((size_t)replicas, sizeof(int))))
        return GT_FAIL_MEMORY(error);
    for (int replica = 0; replica < replicas; replica++)
        scenario->replica_nodes[replica] =
            scenario->cluster.node_of[gt_first_rank_of_worker(&scenario->layout, replica)];
    return GT_OK;
}

static gt_status fit_to_islands(gt_scenario *scenario, const gt_yaml_node *map, gt_error *error) {
    gt_layout *layout = &scenario->layout;
    int block_ranks;
    const char *key;
    gt_error cause;
    GT_TRY(gt_find_islands(scenario, &block_ranks, error));
    if (gt_layout_finish(layout, block_ranks, &key, &cause) != GT_OK)
        return GT_FAIL_IN(error, gt_place_of(map, key), "%s%s",
                          layout->island_of     ? "in the largest block that divides every island, "
                          : layout->islands > 1 ? "in an island, "
                                                : "",
                          cause.message);
    if (layout->island_of && layout->shard < layout->dp * layout->cp)
        return GT_FAIL_IN(
            error, gt_place_of(map, "shard"),
            "islands that differ in size keep a copy in each block of %d ranks; leave "
            "'shard' out",
            block_ranks);
    if (gt_has_wide_islands(layout))
        scenario->strategy.island_zero = (int)layout->zero;
    return GT_OK;
}

gt_status gt_load_parallel(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_layout *layout = &scenario->layout;
    gt_options_default(gt_parallel_options, layout);
    if (map)
        GT_TRY(gt_read_section(
            NULL, map,
            &(gt_section){.title = "parallel",
                          .tables = {{gt_parallel_options, layout, parallel_unused}},
                          .children = GT_PARALLEL_LISTS,
                          .warnings = scenario->warnings},
            error));
    GT_TRY(check_strategy(scenario, map, error));
    settle_schedule(scenario, map);
    settle_ep_overlap(scenario, map);
    GT_TRY(halve_mirrored(scenario, map, error));

    GT_TRY(fit_to_islands(scenario, map, error));
    gt_place_job(layout, &scenario->cluster);
    const char *fault = gt_dispatcher_fault(layout, &scenario->cluster);
    if (fault)
        return GT_FAIL_IN(error, gt_place_of(map, "dispatcher"), "%s %s",
                          gt_yaml_get(map, "dispatcher")->text, fault);
    if (layout->expert_imbalance > (double)(layout->ep - 1))
        return GT_FAIL_IN(error, gt_place_of(map, "expert_imbalance"),
                          "at %" PRId64 ", one rank already has every token", layout->ep - 1);
    GT_TRY(gt_read_unequal_parts(layout, map, error));
    return locate_replicas(scenario, error);
}

static gt_status check_split(const gt_layout *layout, const gt_yaml_node *map, int layers,
                             bool has_ends, gt_error *error) {
    int chunks = (int)(layout->pp * layout->vpp), sum = 0;
    bool empty = !gt_chunks_have_layers(layout, layers, has_ends);
    for (int chunk = 0; chunk < chunks; chunk++)
        sum += gt_layers_of_chunk(layout, layers, has_ends, chunk);
    if (sum != layers)
        return GT_FAIL_IN(error, gt_place_of(map, "layers"),
                          "layers: these add up to %d, and the model has %d", sum, layers);
    if (empty && layout->chunk_layers)
        return GT_FAIL_IN(
            error, gt_place_of(map, "layers"),
            "layers: only the first and the last, which hold the embedding and the head, may be 0");
    if (empty && layout->vpp > 1 && layout->pp <= layers && gt_schedule_of(layout)->chunks == 0)
        return GT_FAIL_IN(error, gt_place_of(map, "vpp"),
                          "vpp %" PRId64 " makes %d chunks of %d layers; use at most %" PRId64,
                          layout->vpp, chunks, layers, layers / layout->pp);
    if (empty)
        return GT_FAIL_IN(error, gt_place_of(map, "pp"),
                          "pp %" PRId64 " makes %d chunks of %d layers; use at most %" PRId64,
                          layout->pp, chunks, layers, layers / layout->vpp);
    return GT_OK;
}

static gt_status count_micro_batches(gt_scenario *scenario, gt_error *error) {
    gt_yaml_node *workload = gt_yaml_get(scenario->document.root, "workload");
    gt_yaml_node *strategy = gt_yaml_get(scenario->document.root, "strategy");
    int64_t global = scenario->workload.global_batch, batch = scenario->workload.batch;
    int64_t replicas = gt_replica_count(&scenario->layout),
            each = gt_turn_samples(&scenario->layout, batch);
    if (global % each != 0 && scenario->layout.batches)
        return GT_FAIL_IN(error, gt_place_of(workload, "global_batch"),
                          "global_batch %" PRId64 " is not a multiple of the %" PRId64
                          " that parallel.batches add up to; use %s",
                          global, each, gt_nearest_multiples(each, global).text);
    if (global % each != 0)
        return GT_FAIL_IN(error, gt_place_of(workload, "global_batch"),
                          "global_batch %" PRId64 " is not a multiple of dp %" PRId64
                          " times batch %" PRId64 "; use %s",
                          global, replicas, batch, gt_nearest_multiples(each, global).text);
    if (global / each > GT_MAX_MICRO_BATCHES)
        return GT_FAIL_IN(error, gt_place_of(workload, "global_batch"),
                          "global_batch is over the limit of %d micro-batches",
                          GT_MAX_MICRO_BATCHES);
    if (scenario->strategy.accumulate > 1 && scenario->strategy.accumulate != global / each)
        return GT_FAIL_IN(error, gt_place_of(strategy, "accumulate"),
                          "workload.global_batch makes %" PRId64
                          " micro-batches; give only one of the two",
                          global / each);
    scenario->strategy.accumulate = global / each;
    gt_yaml_remove(strategy, gt_yaml_get(strategy, "accumulate"));
    return GT_OK;
}

gt_status gt_divide_workload(gt_scenario *scenario, int layers, bool has_ends, gt_error *error) {
    GT_TRY(check_split(&scenario->layout, gt_yaml_get(scenario->document.root, "parallel"), layers,
                       has_ends, error));
    return scenario->workload.global_batch > 0 ? count_micro_batches(scenario, error) : GT_OK;
}
