/* Makes a bridge from a scenario and a model's tensors, and lays its state open. */
#include "bridge.h"

#include "checkpoint/version1.h"
#include "runtime/observe.h"
#include "runtime/policy_setup.h"
#include "runtime/round.h"
#include "runtime/saved_state.h"
#include "scenario/load.h"
#include "scenario/pytorch_job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gt_status gt_bridge_load(const char *path, const char *const *sets, int set_count,
                         const gt_policy *const *policies, gt_error *error, gt_bridge **bridge) {
    *bridge = calloc(1, sizeof **bridge);
    if (!*bridge)
        return GT_FAIL_MEMORY(error);
    (*bridge)->engine.error = error;
    gt_scenario_source source = {.path = path, .sets = json_array(), .policies = policies};
    for (int i = 0; i < set_count; i++)
        gt_add_set(source.sets, "%s", sets[i]);
    gt_status status = gt_scenario_load(&source, NULL, &(*bridge)->written, error);
    json_decref(source.sets);
    GT_TRY(status);
    return gt_check_pytorch_job((*bridge)->written, error);
}

const char *gt_bridge_text(gt_bridge *bridge, json_t *document) {
    free(bridge->text);
    bridge->text = json_dumps(document, JSON_REAL_PRECISION(12));
    json_decref(document);
    return bridge->text;
}

/* Whether ranks will hold error feedback, or state of the compressor's. */
static bool keeps_memory(const gt_compression *compression) {
    static const gt_shape MATRIX = {.rows = 1024, .columns = 1024};
    gt_codec_call call = {
        .count = MATRIX.rows * MATRIX.columns, .shapes = &MATRIX, .shape_count = 1};
    return compression->error_feedback || gt_codec_state_count(&compression->spec, &call) > 0;
}

static bool leaves_out(const gt_scenario *scenario) {
    unsigned controls = 0;
    for (int p = 0; p < scenario->policy_count; p++)
        controls |= scenario->policies[p].policy->controls;
    return controls & GT_CONTROLS_MEMBERS;
}

static json_t *describe_outer_step(const gt_scenario *scenario) {
    const gt_strategy *strategy = &scenario->strategy;
    if (!scenario->layout.has_outer_steps)
        return json_null();
    return json_pack("{si si si si sf sf sf}", "island", (int)scenario->layout.dp, "local_steps",
                     (int)strategy->local_steps, "fragments", (int)strategy->fragments, "delay",
                     (int)strategy->delay, "mixing", strategy->mixing, "learning_rate",
                     strategy->outer_learning_rate, "momentum", strategy->outer_momentum);
}

const char *gt_bridge_describe(gt_bridge *bridge) {
    const gt_scenario *scenario = bridge->written;
    const gt_strategy *strategy = &scenario->strategy;
    json_t *facts = json_pack(
        "{so so si si si si si sI sf sf si si sf}", "scenario",
        gt_yaml_to_json(scenario->document.root), "outer", describe_outer_step(scenario), "ranks",
        scenario->cluster.ranks, "zero", gt_zero_stage(strategy), "shards",
        gt_bridge_shards(scenario), "batch", (int)scenario->workload.batch, "accumulate",
        (int)strategy->accumulate, "parameters", (json_int_t)scenario->workload.profile.parameters,
        "bucket_bytes", strategy->bucket_bytes, "first_bucket_bytes", strategy->first_bucket_bytes,
        "workers", gt_worker_count(&scenario->layout), "least_workers",
        (int)scenario->membership.least_workers, "deadline_s", scenario->membership.deadline_s);
    const struct {
        const char *name;
        bool holds;
    } flags[] = {
        {"overlap", strategy->overlap},
        {"reduces_each_pass", gt_reduces_each_micro_batch(strategy)},
        {"moves_ranks", gt_moves_members(scenario)},
        {"leaves_out", leaves_out(scenario)},
        {"has_owners", scenario->compression.has_owners},
        {"moves_batches", scenario->controls & GT_CONTROLS_BATCH && !scenario->layout.batches},
        {"unequal_batches", scenario->layout.batches},
        {"keeps_memory", keeps_memory(&scenario->compression)},
        {"state_is_gradient", scenario->compression.spec.compressor->state_per_value}};
    json_object_set_new(facts, "needs_loss", json_pack("s?", gt_policy_that_needs_loss(scenario)));
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
        json_object_set_new(facts, flags[i].name, json_boolean(flags[i].holds));
    return gt_bridge_text(bridge, facts);
}

/* The policies plan by the scenario's steps, but the job ends when its owner says. */
static gt_status init_policies(gt_bridge *bridge, size_t values) {
    gt_scenario *scenario = &bridge->scenario;
    gt_error *error = bridge->engine.error;
    gt_policy_setup setup;
    GT_TRY(gt_policy_setup_of(scenario, &bridge->loop.pool, &setup, error));
    double dense_bytes = (double)(values * sizeof(float));
    setup.rejoin_bytes *= dense_bytes / setup.dense_bytes;
    setup.dense_bytes = dense_bytes;
    scenario->steps = INT64_MAX;
    for (const gt_policy_spec *spec = scenario->policies;
         spec < scenario->policies + scenario->policy_count; spec++)
        if (spec->policy->check)
            GT_TRY(spec->policy->check(spec->config, &setup, error));
    return gt_controller_init(&bridge->loop.controller, scenario->policies, scenario->policy_count,
                              &setup, gt_bridge_tell_action, bridge, error);
}

gt_status gt_bridge_list_state(gt_bridge *bridge) {
    gt_state_free(&bridge->state);
    bridge->loop.reducer.buckets =
        &bridge->loop.buckets.reduced; /* there are none before the layout */
    gt_describe_loop_state(&bridge->loop, &bridge->state);
    return gt_state_check(&bridge->state, bridge->engine.error);
}

gt_status gt_bridge_open(gt_bridge *bridge, const gt_host *host, int rank,
                         gt_device *const *devices, size_t values, bool uses_events, bool commits) {
    gt_engine *engine = &bridge->engine;
    gt_loop *loop = &bridge->loop;
    gt_pool *pool = &loop->pool;
    bridge->host = *host;
    bridge->clock.uses_events = uses_events;
    bridge->host_device = gt_host_device();
    bridge->scenario = *bridge->written;
    bridge->scenario.workload.trains = false;
    bridge->scenario.workload.model = (gt_layered_model){0}; /* until its tensors are known */
    bridge->scenario.workload.profile.shapes = NULL;
    bridge->scenario.workload.profile.work = NULL;
    bridge->scenario.program = (gt_program){0};
    bridge->scenario.controls |= commits ? GT_CONTROLS_MEMBERS : 0;
    gt_bridge_fill_engine(bridge);
    engine->first_rank = rank;
    for (int stream = GT_STREAM_COMPUTE; stream <= GT_STREAM_CODEC; stream++)
        engine->device[stream] = devices ? devices[stream] : &bridge->host_device;
    *loop = (gt_loop){.scenario = &bridge->scenario,
                      .options = &bridge->options,
                      .engine = engine,
                      .commits = commits,
                      .outlives_leader = commits,
                      .pool = {.device = engine->device[GT_STREAM_COMPUTE]},
                      .replica.loss = NAN};
    bridge->layout = *pool;

    size_t ranks = (size_t)bridge->scenario.cluster.ranks;
    gt_observations_init(loop, true);
    loop->positions = gt_pool_host(pool, ranks, sizeof *loop->positions);
    bridge->votes = gt_pool_host(pool, ranks, sizeof *bridge->votes);
    bridge->probes_s = gt_pool_host(pool, ranks, sizeof *bridge->probes_s);
    bridge->sizes = gt_pool_host(pool, 2 * ranks, sizeof *bridge->sizes);
    bridge->is_peer = gt_pool_host(pool, ranks, sizeof *bridge->is_peer);
    gt_group_init(&loop->group, &bridge->scenario.cluster, pool);
    gt_group_init(&bridge->dealt, &bridge->scenario.cluster, pool);
    gt_group_init(&bridge->peers, &bridge->scenario.cluster, pool);
    /* A real job has its own troubles, and a policy must not take a planned failure for one. */
    bridge->scenario.conditions = (gt_conditions){0};
    GT_TRY(init_policies(bridge, values));
    GT_TRY(gt_pool_check(pool, engine->error));
    gt_group_assign(&loop->group, NULL);
    gt_group_assign(&bridge->dealt, NULL);
    GT_TRY(gt_controller_start(&loop->controller, engine->error));
    GT_TRY(bridge->late_status);
    if (!commits)
        GT_TRY(gt_bridge_select(bridge, &loop->group));
    gt_bridge_set_clock(bridge);
    return gt_bridge_list_state(bridge);
}

const gt_state_field *gt_bridge_field(gt_bridge *bridge, size_t index) {
    return index < bridge->state.count ? &bridge->state.fields[index] : NULL;
}

bool gt_bridge_read_version1(gt_bridge *bridge, const char *progress, size_t progress_bytes,
                             const char *controller, size_t controller_bytes) {
    return gt_version1_read_progress(&bridge->state, progress, progress_bytes) &&
           gt_version1_read_controller(&bridge->state, controller, controller_bytes);
}

void *gt_bridge_kept_copy(const gt_bridge *bridge, const void *data) {
    const gt_held_back *held = &bridge->loop.reducer.held;
    for (int i = 0; i < held->count; i++)
        if (held->arrays[i].now == data)
            return held->arrays[i].before;
    return NULL;
}

void gt_bridge_restore(gt_bridge *bridge, bool resumed) {
    gt_loop *loop = &bridge->loop;
    gt_controller_restore(&loop->controller);
    loop->reducer.memory_in_use = loop->progress.memory_in_use;
    if (resumed)
        bridge->first_step = loop->progress.step;
}

void gt_bridge_destroy(gt_bridge *bridge) {
    if (!bridge)
        return;
    gt_recorder_destroy(bridge->recorder);
    gt_state_free(&bridge->state);
    gt_controller_free(&bridge->loop.controller);
    gt_program_free(&bridge->reduction);
    gt_layers_free(&bridge->scenario.workload.model);
    gt_profile_free(&bridge->scenario.workload.profile);
    gt_pool_free(&bridge->layout);
    gt_pool_free(&bridge->loop.pool);
    gt_scenario_destroy(bridge->written);
    free(bridge->clock.pending);
    free(bridge->text);
    free(bridge);
}
