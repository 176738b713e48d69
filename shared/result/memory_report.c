/* Describes a job's memory, and finds the smallest changes that make a language model fit. */
#include "result/memory_report.h"

#include "base/units.h"
#include "base/warn.h"
#include "runtime/memory.h"
#include "scenario/relayout.h"
#include "scenario/variant.h"

/* Each is one notch towards less memory, and is false if there is none. */
static bool smaller_batch(gt_job_shape *shape) {
    if (shape->layout.batches)
        return false;
    shape->batch = shape->batch > 8 ? shape->batch / 2 : shape->batch - 1;
    return shape->batch > 0;
}

static bool more_sharding(gt_job_shape *shape) {
    if (shape->layout.dp * shape->layout.cp == 1)
        return false;
    if (shape->layout.zero < 3 || shape->layout.shard == 0)
        return ++shape->layout.zero <= 3;
    shape->layout.shard = 0;
    return true;
}

static bool more_recomputation(gt_job_shape *shape) {
    if (shape->recompute_layers == 0 &&
        !shape->layout.recomputed) { /* few frameworks have per-op */
        shape->recompute += shape->recompute == GT_RECOMPUTE_SELECTIVE ? 2 : 1;
        return shape->recompute <= GT_RECOMPUTE_FULL;
    }
    shape->recompute_layers = 0;
    shape->layout.recomputed = NULL;
    return true;
}

static bool more_tensor_parallelism(gt_job_shape *shape) {
    shape->layout.tp *= shape->layout.tp == 1 || shape->layout.sequence_parallel ? 2 : 1;
    shape->layout.sequence_parallel = true;
    return shape->layout.tp <= 8 && /* further, it would leave a node's fast links */
           !shape->layout.batches;
}

static bool more_stages(gt_job_shape *shape) {
    shape->layout.chunk_layers = NULL;
    return (shape->layout.pp *= 2) <= 32 && !shape->layout.batches && !shape->layout.recomputed;
}

static bool chunked_loss(gt_job_shape *shape) {
    bool was_whole = shape->loss != GT_CHUNKED_LOSS;
    shape->loss = GT_CHUNKED_LOSS;
    return was_whole;
}

/* The optimiser, then the weights too, and then the activations. */
static bool more_offloading(gt_job_shape *shape) {
    shape->layout.offload |= shape->layout.offload + 1;
    return shape->layout.offload <= GT_OFFLOAD_ALL;
}

static bool (*const NOTCHES[])(gt_job_shape *shape) = {
    smaller_batch,           more_sharding, more_recomputation, chunked_loss,
    more_tensor_parallelism, more_stages,   more_offloading};
enum { NOTCH_COUNT = sizeof NOTCHES / sizeof NOTCHES[0] };

/* transformers' models are not divided, and recompute whole layers. Megatron has no chunks. */
static bool suits_stack(const gt_scenario *scenario, const gt_job_shape *shape) {
    int framework = scenario->workload.language.stack.framework;
    gt_job_shape own = gt_shape_of(scenario);
    if (framework != GT_TRANSFORMERS && framework != GT_DEEPSPEED)
        return framework != GT_MEGATRON || shape->loss == own.loss;
    return shape->layout.tp == own.layout.tp && shape->layout.pp == own.layout.pp &&
           (shape->recompute == own.recompute || shape->recompute == GT_RECOMPUTE_FULL);
}

/* Gives the peak, or 0 if no such layout exists. */
static double try_shape(const gt_scenario *scenario, const gt_job_shape *shape, bool *fits) {
    *fits = false;
    if (!suits_stack(scenario, shape))
        return 0;
    gt_scenario copy;
    gt_memory_need need;
    gt_error ignored;
    bool exists =
        gt_reshape(scenario, shape, (int64_t)gt_step_samples(scenario), &copy, &ignored) == GT_OK &&
        gt_find_memory_need(&copy, &need, &ignored) == GT_OK;
    *fits = exists && gt_fits(&need);
    gt_reshaped_free(&copy);
    return exists ? need.peak.bytes : 0;
}

/* As --set takes them. */
static json_t *changes_between(const gt_scenario *scenario, const gt_job_shape *to) {
    static const char *const RECOMPUTE[] = {"none", "selective", "per-op", "full"};
    gt_job_shape from = gt_shape_of(scenario);
    const gt_yaml_node *strategy = gt_yaml_get(scenario->document.root, "strategy");
    json_t *sets = json_array();
    if (to->batch != from.batch)
        gt_add_set(sets, "workload.batch=%lld", (long long)to->batch);
    if (to->recompute != from.recompute)
        gt_add_set(sets, "workload.recompute=%s", RECOMPUTE[to->recompute]);
    if (to->recompute_layers != from.recompute_layers)
        gt_add_set(sets, "workload.recompute_layers=null");
    if (to->layout.recomputed != from.layout.recomputed)
        gt_add_set(sets, "parallel.recompute_layers=null");
    if (to->loss != from.loss)
        gt_add_set(sets, "workload.loss=chunked");
    if (to->layout.offload != from.layout.offload) {
        char names[64];
        gt_option_format(&(gt_option){.type = GT_OPTION_CHOICES, .choices = GT_OFFLOADS},
                         &to->layout.offload, names, sizeof names);
        gt_add_set(sets, "workload.offload=%s", names);
    }
    if (to->layout.zero != from.layout.zero)
        gt_add_set(sets, "%s=%lld",
                   gt_yaml_get(strategy, "stage") ? "strategy.stage" : "parallel.zero",
                   (long long)to->layout.zero);
    if (to->layout.shard != from.layout.shard)
        gt_add_set(sets, "parallel.shard=null");
    if (to->layout.tp != from.layout.tp)
        gt_add_set(sets, "parallel.tp=%lld", (long long)to->layout.tp);
    if (to->layout.sequence_parallel != from.layout.sequence_parallel)
        gt_add_set(sets, "parallel.sequence_parallel=true");
    if (to->layout.pp != from.layout.pp)
        gt_add_set(sets, "parallel.pp=%lld", (long long)to->layout.pp * gt_mirrors(&to->layout));
    if (to->layout.chunk_layers != from.layout.chunk_layers)
        gt_add_set(sets, "parallel.layers=null");
    bool same_count =
        to->batch == from.batch && to->layout.tp * to->layout.pp == from.layout.tp * from.layout.pp;
    if (!same_count && scenario->workload.global_batch == 0) { /* the step keeps its samples */
        gt_add_set(sets, "workload.global_batch=%.0f", gt_step_samples(scenario));
        if (scenario->strategy.accumulate > 1)
            gt_add_set(sets, "strategy.accumulate=null");
    }
    return sets;
}

/* Turns one notch until the job fits. `shape` is left at the last layout that exists. */
static bool turn_until_it_fits(const gt_scenario *scenario, int notch, gt_job_shape *shape,
                               json_t *remedies) {
    for (gt_job_shape next = *shape; NOTCHES[notch](&next);) {
        bool fits;
        double peak_bytes = try_shape(scenario, &next, &fits);
        *shape = peak_bytes > 0 ? next : *shape;
        if (fits) {
            json_array_append_new(remedies,
                                  json_pack("{so sf}", "set", changes_between(scenario, shape),
                                            "peak_bytes", peak_bytes));
            return true;
        }
    }
    return false;
}

/* Each change that is enough alone. If none is, they are piled up, the cheapest in speed first. */
static json_t *find_remedies(const gt_scenario *scenario) {
    json_t *remedies = json_array();
    for (int notch = 0; notch < NOTCH_COUNT; notch++) {
        gt_job_shape shape = gt_shape_of(scenario);
        turn_until_it_fits(scenario, notch, &shape, remedies);
    }
    gt_job_shape shape = gt_shape_of(scenario);
    for (int notch = 0; json_array_size(remedies) == 0 && notch < NOTCH_COUNT; notch++)
        turn_until_it_fits(scenario, notch, &shape, remedies);
    return remedies;
}

static const char *advice(const gt_scenario *scenario, const gt_memory_peak *peak,
                          const json_t *remedies) {
    if (peak->parts_bytes[GT_MEMORY_BUFFERS] > peak->bytes / 2)
        return "Most of it is the compressor's; try compressor.reduction: shards, or no error "
               "feedback.";
    if (remedies)
        return json_array_size(remedies) > 0
                   ? "memory.remedies lists changes that make it fit."
                   : "No simple change makes it fit; `gradtwin plan` tries more, and LoRA.";
    return gt_zero_stage(&scenario->strategy) == 3 ? "Use more GPUs, or smaller buckets."
                                                   : "Use strategy.kind: sharded at stage 3.";
}

void gt_add_memory(const gt_scenario *scenario, const gt_memory_need *need, gt_result *result) {
    const gt_workload *workload = &scenario->workload;
    if (workload->gradient_bytes > 0 && !gt_names_gpu(&scenario->cluster))
        return;
    json_t *parts = json_object();
    for (gt_memory_part part = 0; part < GT_MEMORY_PARTS; part++)
        json_object_set_new(parts, gt_memory_part_label(part),
                            json_real(need->peak.parts_bytes[part]));
    bool counts_activations = workload->has_architecture || workload->activation_bytes > 0;
    bool searches = !gt_fits(need) && gt_has_operators(scenario);
    json_t *remedies = searches ? find_remedies(scenario) : NULL;
    result->memory.peak_bytes = need->peak.bytes;
    result->memory.host_bytes = need->host_bytes;
    result->memory.needed_bytes = need->needed_bytes;
    result->memory.capacity_bytes = need->gpu->memory_bytes;
    json_object_set_new(
        result->notes, "memory",
        json_pack("{sb so sb si so* so*}", "fits", gt_fits(need), "parts_bytes", parts,
                  "counts_activations", counts_activations, "stage", need->stage, "remedies",
                  remedies, "host_capacity_bytes",
                  need->host_bytes > 0 ? json_real(need->host_capacity_bytes) : NULL));
    if (need->host_bytes > need->host_capacity_bytes)
        gt_warn(gt_warnings_of(result),
                "What is offloaded takes %s a node, which does not fit a host_memory of %s.",
                gt_show_bytes(need->host_bytes).text,
                gt_show_bytes(need->host_capacity_bytes).text);
    if (need->needed_bytes > need->gpu->memory_bytes)
        gt_warn(gt_warnings_of(result),
                "The job needs %s of memory a GPU%s, which does not fit the %s of %s. %s",
                gt_show_bytes(need->needed_bytes).text,
                counts_activations ? "" : " before any activations",
                gt_show_bytes(need->gpu->memory_bytes).text, need->gpu->name,
                advice(scenario, &need->peak, remedies));
}
