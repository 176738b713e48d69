/* DeepSpeed's JSON configuration. */
#include "export/frameworks.h"

#include "base/warn.h"

static gt_missing_setting lacks(const gt_scenario *scenario, const gt_job_shape *shape,
                                int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    int precision = scenario->workload.precision;
    (void)micro_batches;
    GT_LACKS_IF(precision == GT_FP8 || precision == GT_TF32, "workload.precision",
                "this precision");
    GT_LACKS_IF(shape->recompute == GT_RECOMPUTE_SELECTIVE, "workload.recompute",
                "recomputing the attention core alone");
    GT_LACKS_IF(shape->recompute_layers != 0, "workload.recompute_layers",
                "recomputing only the first layers");
    GT_LACKS_IF(layout->cp > 1, "parallel.cp", "context parallelism in a ring");
    GT_LACKS_IF(layout->ep > 1, "parallel.ep",
                "expert parallelism, which the model's own code sets up");
    GT_LACKS_IF(layout->sequence_parallel, "parallel.sequence_parallel", "sequence parallelism");
    GT_LACKS_IF(layout->tp > 1 && (layout->zero == 3 || layout->pp > 1), "parallel.tp",
                "tp beside ZeRO 3 or a pipeline");
    GT_LACKS_IF(layout->schedule != GT_1F1B, "parallel.schedule", "this schedule; it has 1f1b");
    GT_LACKS_IF(layout->pp > 1 && layout->zero > 1, "parallel.zero", "ZeRO 2 or 3 in a pipeline");
    GT_LACKS_IF(!gt_splits_evenly(scenario, layout), "parallel.pp", "stages of unequal length");
    GT_LACKS_IF(layout->shard < layout->dp, "parallel.shard", "hybrid sharding");
    return (gt_missing_setting){0};
}

static void write(const gt_scenario *scenario, FILE *stream, json_t *notes) {
    const gt_layout *layout = &scenario->layout;
    const gt_workload *workload = &scenario->workload;
    bool recomputes = workload->language.recompute == GT_RECOMPUTE_FULL;
    json_t *zero = json_pack("{sI sb}", "stage", (json_int_t)layout->zero, "overlap_comm",
                             scenario->strategy.overlap);
    json_t *config = json_pack(
        "{sI sI sI s{sb} s{sb} so}", "train_batch_size", (json_int_t)gt_step_samples(scenario),
        "train_micro_batch_size_per_gpu", (json_int_t)workload->batch,
        "gradient_accumulation_steps", (json_int_t)scenario->strategy.accumulate, "bf16", "enabled",
        workload->precision == GT_BF16, "fp16", "enabled", workload->precision == GT_FP16,
        "zero_optimization", zero);
    if (layout->tp > 1)
        json_object_set_new(config, "tensor_parallel",
                            json_pack("{sI}", "autotp_size", (json_int_t)layout->tp));
    if (layout->pp > 1) {
        json_object_set_new(config, "pipeline",
                            json_pack("{sI ss si}", "stages", (json_int_t)layout->pp, "partition",
                                      "uniform", "activation_checkpoint_interval", recomputes));
        gt_warn(notes, "Build the model as a PipelineModule of %lld stages.",
                (long long)layout->pp);
    }
    if (recomputes) {
        json_object_set_new(
            config, "activation_checkpointing",
            json_pack("{sI}", "number_checkpoints",
                      (json_int_t)(workload->language.architecture.layers / layout->pp)));
        gt_warn(notes, "DeepSpeed recomputes only what the model checkpoints, so checkpoint each "
                       "layer, as gradient_checkpointing_enable() does.");
    }
    gt_warn(notes,
            "Start %d ranks. Your own code has the model, its %s attention and its sequences of "
            "%lld tokens.",
            scenario->cluster.ranks,
            workload->language.attention == GT_ATTENTION_FLASH ? "flash" : "plain",
            (long long)workload->sequence);
    json_dumpf(config, stream, JSON_INDENT(2));
    fputc('\n', stream);
    json_decref(config);
}

const gt_exporter gt_export_deepspeed = {.name = "deepspeed", .lacks = lacks, .write = write};
