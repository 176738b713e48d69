/* A job's TOML file, for torchtitan 0.2. */
#include "export/frameworks.h"

#include "base/warn.h"
#include "model/families.h"

#include <inttypes.h>

static gt_missing_setting lacks(const gt_scenario *scenario, const gt_job_shape *shape,
                                int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    const gt_workload *workload = &scenario->workload;
    int64_t rounds = micro_batches < layout->pp ? 1 : micro_batches / layout->pp;
    GT_LACKS_IF(workload->precision == GT_FP16 || workload->precision == GT_TF32,
                "workload.precision", "this precision");
    GT_LACKS_IF(workload->language.attention == GT_ATTENTION_PLAIN, "workload.attention",
                "plain attention");
    GT_LACKS_IF(shape->recompute_layers != 0, "workload.recompute_layers",
                "recomputing only the first layers");
    GT_LACKS_IF(!scenario->strategy.overlap, "strategy.overlap", "turning overlap off");
    GT_LACKS_IF(layout->tp > 1 && !layout->sequence_parallel, "parallel.sequence_parallel",
                "tp without sequence parallelism");
    GT_LACKS_IF(layout->zero == 0 && layout->dp * layout->cp > 1 &&
                    gt_replica_ranks(layout) * layout->ep > 1,
                "parallel.zero", "unsharded replicas beside other axes");
    GT_LACKS_IF(layout->zero == 1 && layout->pp == 1, "parallel.zero",
                "ZeRO 1 outside a pipeline; it has 2 and 3");
    GT_LACKS_IF(layout->shard % layout->cp != 0 || layout->shard % layout->ep != 0,
                "parallel.shard", "shards that are not a multiple of cp and of ep");
    GT_LACKS_IF(layout->schedule == GT_ZB_1P || layout->schedule == GT_ZB_2P, "parallel.schedule",
                "this schedule; it has gpipe, 1f1b, interleaved and zb-v");
    GT_LACKS_IF(layout->vpp == 1 && micro_batches < layout->pp, "parallel.pp",
                "fewer micro-batches than stages");
    GT_LACKS_IF(layout->schedule == GT_INTERLEAVED && micro_batches % rounds != 0,
                "parallel.schedule", "interleaving unequal rounds of micro-batches");
    GT_LACKS_IF(layout->pp > 1 && workload->language.architecture.tied_embeddings, "parallel.pp",
                "a pipeline with tied embeddings");
    return (gt_missing_setting){0};
}

static bool has_sizes_of(const gt_architecture *a, const char *name) {
    gt_architecture b;
    return gt_architecture_builtin(name, &b, NULL) == GT_OK && a->layers == b.layers &&
           a->hidden == b.hidden && a->heads == b.heads && a->kv_heads == b.kv_heads &&
           a->vocab == b.vocab && a->experts == b.experts &&
           (a->experts ? a->expert_ffn == b.expert_ffn : a->ffn == b.ffn);
}

static void write_model(const gt_workload *workload, FILE *stream, json_t *notes) {
    static const char *const MODELS[][3] = {{"llama3-8b", "llama3", "8B"},
                                            {"llama3-70b", "llama3", "70B"},
                                            {"llama3-405b", "llama3", "405B"},
                                            {"llama4-scout", "llama4", "17bx16e"},
                                            {"llama4-maverick", "llama4", "17bx128e"},
                                            {"qwen3-0.6b", "qwen3", "0.6B"},
                                            {"qwen3-4b", "qwen3", "4B"},
                                            {"qwen3-8b", "qwen3", "8B"},
                                            {"qwen3-14b", "qwen3", "14B"},
                                            {"qwen3-32b", "qwen3", "32B"},
                                            {"qwen3-30b-a3b", "qwen3", "30B-A3B"},
                                            {"qwen3-235b-a22b", "qwen3", "235B-A22B"},
                                            {"deepseek-v3", "deepseek_v3", "671B"},
                                            {"gpt-oss-20b", "gpt_oss", "20b"},
                                            {"gpt-oss-120b", "gpt_oss", "120b"}};
    size_t m = 0, count = sizeof MODELS / sizeof MODELS[0];
    while (m < count && !has_sizes_of(&workload->language.architecture, MODELS[m][0]))
        m++;
    fprintf(stream, "[model]\nname = \"%s\"\nflavor = \"%s\"\n",
            m < count ? MODELS[m][1] : "your-model", m < count ? MODELS[m][2] : "your-flavor");
    if (m == count)
        gt_warn(notes, "torchtitan has no built-in model of these sizes. Register yours, and name "
                       "it under [model].");
    if (workload->precision == GT_FP8)
        fputs("converters = [\"quantize.linear.float8\"]\n\n[quantize.linear.float8]\nfilter_fqns "
              "= [\"output\"]\n",
              stream);
}

static void write_stages(const gt_scenario *scenario, FILE *stream) {
    static const char *const SCHEDULES[] = {[GT_GPIPE] = "GPipe",
                                            [GT_1F1B] = "1F1B",
                                            [GT_INTERLEAVED] = "Interleaved1F1B",
                                            [GT_ZB_V] = "ZBVZeroBubble"};
    const gt_layout *layout = &scenario->layout;
    int chunks = (int)(layout->pp * layout->vpp);
    fprintf(stream,
            "pipeline_parallel_schedule = \"%s\"\npipeline_parallel_microbatch_size = %" PRId64
            "\nmodule_fqns_per_model_part = [\n",
            SCHEDULES[layout->schedule], scenario->workload.batch);
    for (int chunk = 0, layer = 0; chunk < chunks; chunk++) {
        fputs(chunk == 0 ? "  [\"tok_embeddings\", " : "  [", stream);
        for (int left = gt_layers_of_chunk(
                 layout, (int)scenario->workload.language.architecture.layers, true, chunk);
             left > 0; left--)
            fprintf(stream, "\"layers.%d\", ", layer++);
        fputs(chunk == chunks - 1 ? "\"norm\", \"output\"],\n" : "],\n", stream);
    }
    fputs("]\n", stream);
}

static void write_notes(const gt_scenario *scenario, json_t *notes) {
    const gt_layout *layout = &scenario->layout;
    if (layout->tp > 1 && !layout->sequence_parallel)
        gt_warn(notes, "torchtitan's tp comes with sequence parallelism. Simulate that with "
                       "parallel.sequence_parallel: true.");
    if (layout->pp > 1 && layout->zero > 1)
        gt_warn(notes, "In a pipeline, torchtitan keeps whole gradients until the last "
                       "micro-batch. Check that the job also fits with zero: 1.");
    if (scenario->workload.language.recompute == GT_RECOMPUTE_SELECTIVE)
        gt_warn(notes, "torchtitan's selective recomputation covers more than the attention core, "
                       "so it is slower and smaller than simulated.");
}

static void write(const gt_scenario *scenario, FILE *stream, json_t *notes) {
    static const char *const MODES[] = {"none", "selective", "full"};
    const gt_layout *layout = &scenario->layout;
    const gt_workload *workload = &scenario->workload;
    int64_t shard = layout->zero > 0 ? layout->shard / layout->cp : 1;
    fprintf(stream, "# For torchtitan 0.2, on %d GPUs. Add your data, optimiser and checkpoints.\n",
            scenario->cluster.ranks);
    write_model(workload, stream, notes);
    fprintf(stream,
            "\n[training]\nseq_len = %" PRId64 "\nlocal_batch_size = %" PRId64
            "\nglobal_batch_size = %.0f\nmixed_precision_param = \"%s\"\n",
            workload->sequence,
            workload->batch * (layout->pp > 1 ? scenario->strategy.accumulate : 1),
            gt_step_samples(scenario), workload->precision == GT_FP32 ? "float32" : "bfloat16");
    if (scenario->budget.samples > 0)
        fprintf(stream, "steps = %.0f\n", gt_job_steps(scenario));
    fprintf(stream,
            "\n[parallelism]\ndata_parallel_replicate_degree = %" PRId64
            "\ndata_parallel_shard_degree = %" PRId64 "\n",
            layout->dp / shard, shard);
    if (layout->zero > 0)
        fprintf(stream, "fsdp_reshard_after_forward = \"%s\"\n",
                layout->zero == 3 ? "always" : "never");
    fprintf(stream,
            "tensor_parallel_degree = %" PRId64
            "\nenable_async_tensor_parallel = %s\ncontext_parallel_degree = %" PRId64
            "\nexpert_parallel_degree = %" PRId64 "\nexpert_tensor_parallel_degree = %" PRId64
            "\npipeline_parallel_degree = %" PRId64 "\n",
            layout->tp, layout->tp_overlap && layout->sequence_parallel ? "true" : "false",
            layout->cp, layout->ep, layout->ep > 1 ? layout->tp : 1, layout->pp);
    if (layout->pp > 1)
        write_stages(scenario, stream);
    fprintf(stream, "\n[activation_checkpoint]\nmode = \"%s\"\n%s\n[compile]\nenable = true\n",
            MODES[workload->language.recompute],
            workload->language.recompute == GT_RECOMPUTE_SELECTIVE
                ? "selective_ac_option = \"op\"\n"
                : "early_stop = true\n");
    write_notes(scenario, notes);
}

const gt_exporter gt_export_torchtitan = {.name = "torchtitan", .lacks = lacks, .write = write};
