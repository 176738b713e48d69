/* Describes a job for its summary, and completes that once the job is over. */
#include "result/summary.h"

#include "base/warn.h"
#include "model/routing.h"
#include "reduce/setup.h"
#include "result/cost.h"
#include "runtime/programs.h"
#include "scenario/language_model.h"
#include "scenario/layers.h"
#include "scenario/parallel.h"
#include "scenario/sections.h"
#include "scenario/unequal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double ideal_samples_per_s(const gt_scenario *scenario) {
    const gt_workload *workload = &scenario->workload;
    double passes = (double)scenario->strategy.accumulate, total = 0;
    /* Perfect scaling includes what a strategy saves by sharing or moving the optimiser's work. */
    int kind = scenario->strategy.kind;
    double update = kind == GT_SHARDED                   ? 1.0 / gt_replica_count(&scenario->layout)
                    : scenario->strategy.island_zero > 0 ? 1.0 / (double)scenario->layout.dp
                                                         : kind != GT_PARAMETER_SERVER;
    double passes_s = workload->forward_s + workload->backward_s, update_s = workload->optimizer_s;
    const gt_layout *layout = &scenario->layout;
    if (layout->ep > 1) { /* a rank has fewer experts to update, and more tokens for each */
        gt_step_times own = gt_layers_times(&workload->model);
        passes_s = fmin(passes_s, (double)(layout->tp * layout->cp) * (own.forward + own.backward));
        update_s = fmin(update_s, (double)layout->tp * own.update);
    }
    double step_s = passes * passes_s + update * update_s;
    for (int g = 0; g < scenario->cluster.group_count; g++) {
        const gt_node_group *group = &scenario->cluster.groups[g];
        double own_s = step_s * group->pace, input_s = passes * workload->input_s;
        total += (double)(group->count * group->gpus * workload->batch) * passes /
                 (workload->input_overlaps ? fmax(own_s, input_s) : own_s + input_s);
    }
    return total;
}

static double peak_samples_per_s(const gt_scenario *scenario) {
    const gt_workload *workload = &scenario->workload;
    double flops_per_s = 0;
    for (const gt_node_group *group = scenario->cluster.groups;
         group < scenario->cluster.groups + scenario->cluster.group_count; group++)
        flops_per_s += (double)(group->count * group->gpus) * group->speed *
                       group->gpu.tflops[workload->precision] * 1e12;
    return workload->has_architecture ? flops_per_s / workload->language.sample_flops : 0;
}

static json_t *word_of(const gt_option *table, const char *key, const void *config) {
    char word[64];
    gt_option_format(gt_option_find(table, key), config, word, sizeof word);
    return json_string(word);
}

static json_t *describe_layout(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    json_int_t mirrors = gt_mirrors(layout);
    json_t *described =
        json_pack("{sI sI sI sI sI sI sI so sI sb sI}", "dp", gt_replica_count(layout) / mirrors,
                  "tp", (json_int_t)layout->tp, "pp", layout->pp * mirrors, "cp",
                  (json_int_t)layout->cp, "ep", (json_int_t)layout->ep, "zero",
                  (json_int_t)layout->zero, "shard", (json_int_t)(layout->zero ? layout->shard : 1),
                  "schedule", word_of(gt_parallel_options, "schedule", layout), "vpp",
                  (json_int_t)layout->vpp, "sequence_parallel", layout->sequence_parallel,
                  "micro_batches", scenario->strategy.accumulate * mirrors);
    json_object_update_new(described, gt_unequal_parts_json(layout));
    if (layout->cp > 1)
        json_object_set_new(described, "cp_kind", word_of(gt_parallel_options, "cp_kind", layout));
    if (scenario->workload.language.architecture.experts > 0)
        json_object_set_new(described, "expert_tp", json_integer(gt_expert_tp(layout)));
    if (layout->ep > 1) {
        gt_training_setup setup = gt_training_setup_of(&scenario->workload, layout);
        json_object_update_new(
            described,
            json_pack("{so sb sf}", "dispatcher",
                      word_of(gt_parallel_options, "dispatcher", layout), "ep_overlap",
                      layout->ep_overlap, "expert_imbalance",
                      gt_expert_imbalance(&scenario->workload.language.architecture, &setup)));
    }
    return described;
}

/* For each group of nodes whose NVLink domain is more than a node. NULL if there is none. */
static json_t *describe_placement(const gt_cluster *cluster) {
    json_t *list = NULL;
    for (const gt_node_group *g = cluster->groups; g < cluster->groups + cluster->group_count;
         g++) {
        if (g->nvlink_domain == g->gpus)
            continue;
        list = list ? list : json_array();
        json_array_append_new(
            list,
            json_pack("{si sI sI sI}", "first_rank", g->first_rank, "domains",
                      (json_int_t)((g->count * g->gpus + g->domain_ranks - 1) / g->domain_ranks),
                      "gpus_used", (json_int_t)g->domain_ranks, "gpus",
                      (json_int_t)g->nvlink_domain));
    }
    return list;
}

static json_t *if_set(int64_t number) {
    return number > 0 ? json_integer(number) : NULL;
}

/* Those that the job has. */
static json_t *describe_savings(const gt_scenario *scenario) {
    const gt_language_model *language = &scenario->workload.language;
    const gt_recipe *recipe = &language->recipe;
    int offload = scenario->layout.offload;
    json_t *lora = recipe->lora_rank == 0
                       ? NULL
                       : json_pack("{sI so sI}", "rank", (json_int_t)recipe->lora_rank, "targets",
                                   gt_choices_json(GT_LORA_TARGETS, gt_lora_targets(recipe)),
                                   "parameters", (json_int_t)scenario->workload.profile.parameters);
    return json_pack("{so* so* so* so* so* so* so* so*}", "lora", lora, "frozen_bits",
                     if_set(recipe->frozen_bits), "moment_bits", if_set(recipe->moment_bits),
                     "document_length", if_set(recipe->document_length), "master_weights",
                     recipe->lacks_master ? json_false() : NULL, "optimizer_in_backward",
                     recipe->optimizer_in_backward ? json_true() : NULL, "loss",
                     recipe->loss != GT_STACKS_LOSS ? word_of(gt_language_options, "loss", language)
                                                    : NULL,
                     "offload", offload ? gt_choices_json(GT_OFFLOADS, offload) : NULL);
}

static json_t *describe_recipe(const gt_workload *workload) {
    const gt_language_model *language = &workload->language;
    json_t *recipe =
        json_pack("{so so so sI}", "recompute", word_of(gt_language_options, "recompute", language),
                  "precision", word_of(gt_workload_options, "precision", workload), "stack",
                  gt_json_text(language->stack.name), "sequence", (json_int_t)workload->sequence);
    if (language->recompute_layers > 0)
        json_object_set_new(recipe, "recompute_layers", json_integer(language->recompute_layers));
    if (language->recipe.recompute_modules)
        json_object_set_new(recipe, "recompute_modules",
                            gt_choices_json(GT_MODULES, language->recipe.recompute_modules));
    if (language->recipe.cuda_graphs)
        json_object_set_new(recipe, "cuda_graphs", json_true());
    if (language->architecture.experts > 0)
        json_object_set_new(recipe, "routing", word_of(gt_language_options, "routing", language));
    return recipe;
}

static json_t *describe(const gt_scenario *scenario, bool own_speed, bool simulated) {
    const gt_workload *workload = &scenario->workload;
    const gt_compression *compression = &scenario->compression;
    json_t *description = json_pack(
        "{si ss sI sf so ss s{ss ss}}", "nodes", scenario->cluster.nodes, "model",
        workload->profile.name, "batch", (json_int_t)workload->batch, "gradient_bytes",
        sizeof(float) * (double)workload->profile.parameters, "strategy",
        word_of(gt_strategy_options, "kind", &scenario->strategy), "compressor", compression->kind,
        "compute", "source", own_speed ? "measured" : workload->compute_source, "note",
        own_speed ? "as the real model took in this run" : workload->compute_note);
    double parameters = workload->has_architecture ? workload->language.parameters
                                                   : (double)workload->profile.parameters;
    json_object_set_new(description, "parameters", json_integer((json_int_t)parameters));
    json_object_set_new(description, "parallel", describe_layout(scenario));
    if (scenario->layout.has_outer_steps)
        json_object_set_new(description, "outer_steps",
                            json_pack("{sI sI sI sI}", "islands",
                                      (json_int_t)scenario->layout.islands, "local_steps",
                                      (json_int_t)scenario->strategy.local_steps, "fragments",
                                      (json_int_t)scenario->strategy.fragments, "delay",
                                      (json_int_t)scenario->strategy.delay));
    json_object_set_new(description, "placement", describe_placement(&scenario->cluster));
    if (workload->has_architecture) {
        json_object_update_new(description, describe_recipe(workload));
        json_object_update_new(description, describe_savings(scenario));
    }
    if (simulated && gt_fuses_layers(scenario))
        json_object_set_new(description, "layers_fused", json_true());
    if (scenario->measured.step_s > 0)
        json_object_set_new(description, "measured_step_time_s",
                            json_real(scenario->measured.step_s));
    if (scenario->measured.peak_bytes > 0)
        json_object_set_new(description, "measured_peak_bytes",
                            json_real(scenario->measured.peak_bytes));
    if (simulated && compression->spec.compressor != gt_compressor_find("none"))
        json_object_set_new(description, "compressor_speed",
                            json_string(compression->encode_rate > 0 && compression->decode_rate > 0
                                            ? "given"
                                        : compression->measured_count > 0 ? "measured"
                                                                          : "estimated"));
    return description;
}

gt_job_facts gt_job_facts_of(const gt_scenario *scenario, const char *engine, bool simulated,
                             bool numeric) {
    const gt_workload *workload = &scenario->workload;
    const gt_strategy *strategy = &scenario->strategy;
    bool own_speed = !simulated && workload->own_speed, trains = numeric && workload->trains;
    const gt_compressor *compressor = scenario->compression.spec.compressor;
    /* The passes of a 16-bit job make 16-bit gradients, so sending those loses nothing more. */
    bool as_computed = gt_sends_as_computed(&scenario->compression, workload);
    bool lossy = !(compressor->lossless || as_computed) || strategy->kind == GT_LOCAL_SGD ||
                 (strategy->kind == GT_PARAMETER_SERVER && strategy->mode != GT_SERVER_SYNC) ||
                 gt_moves_members(scenario);
    json_t *warnings = json_deep_copy(scenario->warnings);
    for (size_t i = scenario->compute_warnings.end;
         own_speed && i > scenario->compute_warnings.first; i--)
        json_array_remove(warnings, i - 1);
    if (trains && workload->stands_in)
        gt_warn(
            warnings,
            "Loss and accuracy are those of a small stand-in model; only time and bytes follow the "
            "profile.");
    if (simulated && gt_commits_rounds(scenario))
        gt_warn(warnings,
                gt_replica_ranks(&scenario->layout) * gt_expert_ranks(&scenario->layout) > 1
                    ? "The job goes on without lost workers. No framework does that, and "
                      "gradtwin.attach cannot run this layout."
                    : "The job goes on without lost workers, which needs gradtwin.attach with "
                      "optimizer=. A framework alone would stop.");
    int64_t cut_short =
        strategy->kind == GT_LOCAL_SGD ? scenario->steps % strategy->local_steps : 0;
    if (cut_short > 0 && 50 * (strategy->local_steps - cut_short) > scenario->steps)
        gt_warn(warnings,
                "The last round has %lld of its %lld local steps, so synchronising weighs too much "
                "in the step time. Make steps a multiple of local_steps.",
                (long long)cut_short, (long long)strategy->local_steps);
    if (workload->trains && !numeric)
        gt_warn(warnings,
                "Only time was simulated. `sim --numeric` trains the model, and gives its "
                "loss and accuracy.");
    if (lossy && !workload->trains)
        gt_warn(warnings, "These settings change the updates that the model gets, and their cost "
                          "in convergence is "
                          "unknown here. Measure it with simulate(train=) in Python, or with "
                          "workload.train and sim --numeric.");
    return (gt_job_facts){.engine = engine,
                          .name = scenario->name,
                          .ranks = scenario->cluster.ranks,
                          .sequence = workload->sequence,
                          .ideal_samples_per_s = own_speed ? 0 : ideal_samples_per_s(scenario),
                          .rank_samples = gt_step_samples(scenario) / scenario->cluster.ranks,
                          .peak_samples_per_s = peak_samples_per_s(scenario),
                          .target_accuracy = scenario->target.accuracy,
                          .target_loss = scenario->target.loss,
                          .description = describe(scenario, own_speed, simulated),
                          .warnings = warnings};
}

static void warn_of_late_events(const gt_scenario *scenario, const gt_result *result) {
    const gt_conditions *conditions = &scenario->conditions;
    int late = 0;
    for (const gt_event *e = conditions->events; e < conditions->events + conditions->event_count;
         e++)
        late += e->from_s > result->total_time_s;
    if (late > 0 && scenario->budget.samples == 0 &&
        !json_object_get(result->notes, "resumed_from_step"))
        gt_warn(gt_warnings_of(result),
                "%d of the events would start after the last step, and had no effect. Raise steps, "
                "or give the job's length.",
                late);
}

gt_status gt_job_conclude(const gt_scenario *scenario, gt_recorder *recorder, double training_s,
                          gt_result *result, gt_error *error) {
    warn_of_late_events(scenario, result);
    gt_add_cost(scenario, training_s, result);
    if (!gt_recorder_writes(recorder))
        return result->notes ? GT_OK : GT_FAIL_MEMORY(error);
    char *text = gt_yaml_to_text(scenario->document.root);
    gt_status status = text && result->notes ? gt_recorder_commit(recorder, result, text, error)
                                             : GT_FAIL_MEMORY(error);
    free(text);
    return status;
}
