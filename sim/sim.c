/* Sets up the simulated world, runs it and writes the result. */
#include "sim/sim.h"

#include "base/units.h"
#include "base/warn.h"
#include "result/assignment.h"
#include "result/likely_range.h"
#include "result/memory_report.h"
#include "result/summary.h"
#include "runtime/programs.h"
#include "runtime/virtual_replicas.h"
#include "runtime/whole_job.h"
#include "sim/engine/engine.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

/* Gradient, weights, output, optimiser, error feedback and payloads, roughly. */
static const double COPIES_PER_RANK = 6;

/* Of the weights' size. A user's model has a gradient and two moments beside its weights. */
static double copies_needed(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    if (!scenario->workload.user_model)
        return COPIES_PER_RANK * scenario->cluster.ranks;
    double peers = (double)(layout->has_outer_steps ? layout->islands : scenario->cluster.ranks);
    return COPIES_PER_RANK +
           peers * (3 * layout->has_outer_steps + 2 * scenario->compression.error_feedback);
}

/* Past this, a job's time no longer has the digits to count its steps. */
static const double MOST_JOB_STEPS = 1e12;

gt_status gt_sim_check(const gt_scenario *scenario, bool numeric, gt_error *error) {
    const gt_workload *workload = &scenario->workload;
    int ranks = scenario->cluster.ranks;
    int limit = numeric ? GT_SIM_MAX_NUMERIC_RANKS : GT_SIM_MAX_UNFOLDED_RANKS;
    gt_yaml_node *root = scenario->document.root;
    const char *flag = workload->user_model ? "train=" : "--numeric";
    if (!gt_world_folds(scenario, numeric) && ranks > limit)
        return GT_FAIL_IN(error, gt_yaml_get(root, "cluster")->key_at,
                          "%d ranks are over the limit of %d for %s", ranks, limit,
                          numeric                  ? flag
                          : gt_job_folds(scenario) ? "detail: message"
                                                   : "a parameter server");
    if ((double)ranks * (double)scenario->steps > GT_SIM_MAX_RANK_STEPS)
        return GT_FAIL_IN(error, gt_yaml_get(root, "steps")->at,
                          "ranks times steps is over the limit of %s; simulate fewer steps",
                          gt_show_count(GT_SIM_MAX_RANK_STEPS).text);
    double values = (double)(workload->trains ? workload->trained : workload->profile).parameters;
    double needed = copies_needed(scenario) * values * sizeof(float);
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (numeric && needed > memory)
        return GT_FAIL_IN(error, gt_yaml_get(root, "workload")->key_at,
                          "%s needs about %s for these ranks, and this machine has %s", flag,
                          gt_show_bytes(needed).text, gt_show_bytes(memory).text);
    return GT_OK;
}

typedef struct job {
    const gt_scenario *scenario;
    gt_job_options options;
} job;

static gt_status run_job(gt_engine *engine, void *context) {
    const job *j = context;
    return gt_run_job(j->scenario, &j->options, engine);
}

static gt_status simulate_job(job j, gt_world_options options, uint32_t *approximations,
                              gt_error *error) {
    gt_world world;
    gt_virtual_replicas replicas = {0};
    gt_status status = gt_world_init(&world, j.scenario, options, error);
    if (status == GT_OK && options.numeric && j.scenario->workload.user_model)
        status = gt_virtual_replicas_init(j.options.replicas = &replicas, j.scenario, error);
    if (status == GT_OK)
        status = gt_world_run(&world, run_job, &j);
    *approximations |= world.network.flows.approximations;
    gt_world_free(&world);
    gt_virtual_replicas_free(&replicas);
    return status;
}

/* Only the real values say how large some compressors' payloads are, and a whole job is simulated
 * without them. */
static bool can_simulate_whole(const gt_scenario *scenario, bool numeric) {
    const gt_compressor *compressor = scenario->compression.spec.compressor;
    bool follows_values = compressor->add_encode || gt_option_find(compressor->options, "passing");
    return scenario->budget.samples > 0 && gt_job_steps(scenario) <= MOST_JOB_STEPS &&
           !(numeric && follows_values);
}

static gt_status simulate_whole_job(const gt_scenario *scenario, double *training_s,
                                    gt_result *result, gt_error *error) {
    gt_scenario whole = *scenario;
    whole.steps = (int64_t)gt_job_steps(scenario);
    whole.detail = GT_DETAIL_AUTO;
    gt_whole_job progress;
    uint32_t used = 0;
    gt_status status = gt_whole_job_init(&progress, &whole, error);
    if (status == GT_OK)
        status = simulate_job((job){.scenario = &whole, .options.whole_job = &progress},
                              (gt_world_options){0}, &used, error);
    if (status == GT_OK)
        *training_s = gt_whole_job_seconds(&progress);
    if (scenario->detail == GT_DETAIL_AUTO) /* `detail: message` speaks for its steps alone */
        result->approximations |= used | (uint32_t)progress.sampled << GT_SAMPLED_JOB;
    if (progress.sampled)
        gt_warn(gt_warnings_of(result),
                "The job never settled into a steady pace, so its time is estimated from "
                "samples of it, and may be a few percent off.");
    gt_whole_job_free(&progress);
    return status;
}

static gt_status simulate_and_record(const gt_scenario *scenario, const gt_sim_options *options,
                                     const gt_memory_need *need, gt_recorder *recorder,
                                     gt_result *result, gt_error *error) {
    uint32_t used = (uint32_t)gt_fuses_layers(scenario) << GT_FUSED_LAYERS;
    GT_TRY(simulate_job(
        (job){.scenario = scenario, .options.keeps_observations = options->folder != NULL},
        (gt_world_options){.numeric = options->numeric,
                           .traces = options->folder != NULL,
                           .could_trace = !options->is_trial,
                           .recorder = recorder,
                           .progress = options->progress},
        &used, error));
    *result = gt_recorder_result(recorder);
    result->approximations = used;
    gt_add_memory(scenario, need, result);
    gt_add_assignment(scenario, need, result);
    double training_s = NAN;
    bool has_whole = can_simulate_whole(scenario, options->numeric);
    if (has_whole && gt_steps_are_typical(scenario))
        training_s =
            scenario->budget.samples / gt_step_samples(scenario) * result->step_time_s.mean;
    else if (has_whole)
        GT_TRY(simulate_whole_job(scenario, &training_s, result, error));
    if (result->approximations >> GT_SLOWEST_NODE & 1)
        gt_warn(gt_warnings_of(result),
                "So many nodes vary apart, within the time of one message, that "
                "they were timed by the slowest of them. "
                "Communication may be off by a fifth; detail: message is exact.");
    gt_add_likely_range(scenario, result);
    return gt_job_conclude(scenario, recorder, training_s, result, error);
}

static gt_status simulate(const gt_scenario *scenario, const gt_sim_options *options,
                          gt_result *result, gt_error *error) {
    gt_memory_need need;
    GT_TRY(gt_find_memory_need(scenario, &need, error));
    if (options->is_trial && !gt_fits_with(&need, options->headroom)) {
        result->memory.needed_bytes = need.needed_bytes;
        result->memory.capacity_bytes = (1 - options->headroom) * need.gpu->memory_bytes;
        return GT_OK;
    }
    gt_recorder *recorder;
    gt_job_facts facts = gt_job_facts_of(scenario, "sim", true, options->numeric);
    json_object_update(facts.description, options->fields);
    GT_TRY(gt_recorder_create(&facts, options->folder, &recorder, error));
    gt_status status = simulate_and_record(scenario, options, &need, recorder, result, error);
    gt_recorder_destroy(recorder);
    return status;
}

/* Simulates a copy of the scenario that has the file's routes. A group without `nic` gets NICs as
 * fast as the fastest link, so that they hold nothing back but events can still slow them. */
static gt_status simulate_on_routes(const gt_scenario *scenario, const gt_routes *routes,
                                    const gt_sim_options *options, gt_result *result,
                                    gt_error *error) {
    gt_scenario routed = *scenario;
    gt_cluster *cluster = &routed.cluster;
    cluster->network.fabric.routes = routes;
    cluster->groups = calloc((size_t)cluster->group_count, sizeof *cluster->groups);
    if (!cluster->groups)
        return GT_FAIL_MEMORY(error);
    double fastest = 1;
    for (int link = 0; link < routes->link_count; link++)
        fastest = fmax(fastest, routes->rate[link]);
    for (int g = 0; g < cluster->group_count; g++) {
        cluster->groups[g] = scenario->cluster.groups[g];
        if (cluster->groups[g].nic_rate == 0)
            cluster->groups[g].nic_rate = fastest;
    }
    gt_status status = simulate(&routed, options, result, error);
    free(cluster->groups);
    return status;
}

gt_status gt_simulate(const gt_scenario *scenario, const gt_sim_options *options, gt_result *result,
                      gt_error *error) {
    *result = gt_blank_result();
    GT_TRY(gt_sim_check(scenario, options->numeric, error));
    const gt_cluster *cluster = &scenario->cluster;
    if (cluster->network.topology != GT_TOPOLOGY_PLATFORM)
        return simulate(scenario, options, result, error);
    gt_routes *routes;
    gt_status status = gt_routes_load(cluster->network.fabric.platform_path, cluster->all_nodes,
                                      scenario->warnings, &routes, error);
    if (status == GT_OK)
        status = simulate_on_routes(scenario, routes, options, result, error);
    gt_routes_free(routes);
    return status;
}
