/* A script that starts Megatron-LM, with the arguments for the layout and the job. */
#include "frameworks/megatron_launch.h"

#include "base/warn.h"

bool gt_megatron_keeps_fp8(const gt_scenario *scenario, const gt_layout *layout) {
    return gt_is_fp8(scenario->workload.precision) &&
           scenario->workload.language.stack.fp8_parameters && (layout->zero > 0 || layout->pp > 1);
}

static void write_dispatch(FILE *stream, const gt_layout *layout) {
    static const char *const DISPATCHERS[] = {
        [GT_ALL_TO_ALL] = "moe-token-dispatcher-type alltoall",
        [GT_DEEPEP] = "moe-token-dispatcher-type flex --moe-flex-dispatcher-backend deepep",
        [GT_HYBRIDEP] = "moe-token-dispatcher-type flex --moe-flex-dispatcher-backend hybridep"};
    number_if(stream, true, "expert-tensor-parallel-size", gt_expert_tp(layout));
    flag_if(stream, true, DISPATCHERS[layout->dispatcher]);
    flag_if(stream, layout->ep_overlap, "overlap-moe-expert-parallel-comm");
}

static void write_layout(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    /* Weights in fp8 need the distributed optimizer, and with a copy on each rank it shards
     * nothing. */
    bool distributes = layout->zero > 0 || gt_megatron_keeps_fp8(scenario, layout);
    int64_t copies = layout->dp * layout->cp / (layout->zero > 0 ? layout->shard : 1);
    number_if(stream, true, "tensor-model-parallel-size", layout->tp);
    number_if(stream, true, "pipeline-model-parallel-size", layout->pp);
    number_if(stream, true, "context-parallel-size", layout->cp);
    number_if(stream, true, "expert-model-parallel-size", layout->ep);
    flag_if(stream, layout->cp_kind == GT_CP_ULYSSES, "cp-comm-type a2a");
    if (scenario->workload.language.architecture.experts > 0)
        write_dispatch(stream, layout);
    flag_if(stream, layout->sequence_parallel, "sequence-parallel");
    flag_if(stream, layout->sequence_parallel && layout->tp_overlap, "tp-comm-overlap");
    flag_if(stream, distributes, "use-distributed-optimizer");
    number_if(stream, distributes && copies > 1, "num-distributed-optimizer-instances", copies);
    flag_if(stream, layout->zero > 1, "use-megatron-fsdp");
    flag_if(stream, layout->zero > 1,
            layout->zero == 2 ? "data-parallel-sharding-strategy optim_grads"
                              : "data-parallel-sharding-strategy optim_grads_params");
    flag_if(stream, layout->zero > 1, "ckpt-format fsdp_dtensor");
    flag_if(stream, layout->zero > 1, "init-model-with-meta-device");
    flag_if(stream, scenario->strategy.overlap, "overlap-grad-reduce");
    number_if(stream, scenario->strategy.overlap, "ddp-bucket-size", gt_ddp_bucket_size(scenario));
    flag_if(stream, scenario->strategy.overlap && layout->zero > 0, "overlap-param-gather");
}

static void write_precision(FILE *stream, const gt_scenario *scenario) {
    const gt_recipe *recipe = &scenario->workload.language.recipe;
    int precision = scenario->workload.precision;
    bool keeps_fp8 = gt_megatron_keeps_fp8(scenario, &scenario->layout);
    flag_if(stream, precision >= GT_FP16, precision == GT_FP16 ? "fp16" : "bf16");
    /* The default, delayed scaling, keeps more activations and cannot recompute every module. */
    flag_if(stream, precision == GT_FP8, "fp8-format hybrid --fp8-recipe tensorwise");
    flag_if(stream, precision == GT_MXFP8, "fp8-format e4m3 --fp8-recipe mxfp8");
    flag_if(stream, keeps_fp8, "fp8-param-gather");
    flag_if(stream, keeps_fp8 && precision == GT_MXFP8 && scenario->layout.zero < 2,
            "reuse-grad-buf-for-mxfp8-param-ag");
    flag_if(stream, recipe->muon, "optimizer muon");
    flag_if(
        stream, scenario->layout.offload,
        "use-precision-aware-optimizer --optimizer-cpu-offload --optimizer-offload-fraction 1.0");
    flag_if(stream, recipe->moment_bits == 16,
            "use-precision-aware-optimizer --exp-avg-dtype bf16 --exp-avg-sq-dtype bf16");
    flag_if(stream, recipe->moment_bits == 8,
            "use-precision-aware-optimizer --exp-avg-dtype fp8 --exp-avg-sq-dtype fp8");
}

/* Each process reads its own arguments, and no other needs to know what it recomputes. */
static void write_recomputation_by_stage(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    fputs("# The layers that each stage recomputes, in each of its chunks.\nrecomputed=(", stream);
    for (int stage = 0; stage < layout->pp; stage++)
        fprintf(stream, "%s%" PRId64, stage > 0 ? " " : "", layout->recomputed[stage]);
    fprintf(stream,
            ")\ncount=${recomputed[${NODE_RANK:-${SLURM_NODEID:-0}} / %d]}\n"
            "((count == 0)) ||\n"
            "    arguments+=(--recompute-granularity full --recompute-method block "
            "--recompute-num-layers \"$count\")\n",
            scenario->cluster.nodes / (int)layout->pp);
}

static void write_recomputation(FILE *stream, const gt_scenario *scenario) {
    const gt_language_model *language = &scenario->workload.language;
    const gt_architecture *a = &language->architecture;
    bool whole = language->recipe.recompute == GT_RECOMPUTE_FULL && !scenario->layout.recomputed;
    int64_t layers = language->recompute_layers;
    int modules = language->recipe.recompute_modules;
    char names[80];
    snprintf(names, sizeof names, "%s%s%s%s%s",
             language->recipe.recompute == GT_RECOMPUTE_SELECTIVE ? " core_attn" : "",
             modules & GT_MODULE_MLP ? " mlp" : "", modules & GT_MODULE_NORM ? " layernorm" : "",
             modules & GT_MODULE_ACTIVATION && a->experts > 0 ? " moe_act" : "",
             modules & GT_MODULE_LATENT && a->mla ? " mla_up_proj" : "");
    if (names[0])
        fprintf(stream, "    --recompute-granularity selective\n    --recompute-modules%s\n",
                names);
    flag_if(stream, whole, "recompute-granularity full");
    flag_if(stream, whole, layers > 0 ? "recompute-method block" : "recompute-method uniform");
    number_if(stream, whole, "recompute-num-layers", layers > 0 ? layers : 1);
}

static void write_passes(FILE *stream, const gt_scenario *scenario) {
    const gt_language_model *language = &scenario->workload.language;
    const gt_architecture *a = &language->architecture;
    flag_if(stream, language->recipe.attention == GT_ATTENTION_PLAIN, "attention-backend unfused");
    flag_if(stream, true, "no-create-attention-mask-in-dataloader");
    flag_if(stream, true, "cross-entropy-loss-fusion");
    if (language->recipe.cuda_graphs)
        fprintf(stream,
                "    --cuda-graph-impl transformer_engine\n    --cuda-graph-modules attn%s%s\n",
                a->recurrence == GT_MAMBA2 ? " mamba" : "",
                a->experts > 0 ? " moe_router moe_preprocess" : " mlp");
    write_recomputation(stream, scenario);
}

static void write_job(FILE *stream, const gt_launch *launch) {
    const gt_scenario *scenario = launch->scenario;
    bool saves = launch->checkpoint_steps > 0;
    number_if(stream, true, "micro-batch-size", scenario->workload.batch);
    number_if(stream, true, "global-batch-size", (int64_t)gt_step_samples(scenario));
    number_if(stream, true, "train-iters", launch->steps);
    flag_if(stream, true, "eval-iters 0");
    number_if(stream, true, "eval-interval", launch->steps);
    number_if(stream, saves, "save-interval", launch->checkpoint_steps);
    flag_if(stream, saves, "save checkpoints");
    flag_if(stream, saves, "load checkpoints");
    flag_if(stream, true, "lr 0.0003");
}

bool gt_megatron_has_one_queue(const gt_scenario *scenario, const gt_layout *layout) {
    return layout->tp * layout->cp > 1 && layout->zero < 2 && !layout->ep_overlap &&
           gt_has_gpu_before(scenario, GT_BLACKWELL);
}

static void write_environment(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    bool multicasts = !gt_has_gpu_before(scenario, GT_HOPPER) &&
                      scenario->cluster.network.in_switch != GT_IN_SWITCH_OFF;
    fputs("export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n", stream);
    if (gt_megatron_has_one_queue(scenario, layout))
        fputs("export CUDA_DEVICE_MAX_CONNECTIONS=1\n", stream);
    else if (layout->ep_overlap)
        fputs("export CUDA_DEVICE_MAX_CONNECTIONS=32\n", stream);
    else if (layout->zero > 1)
        fputs("unset CUDA_DEVICE_MAX_CONNECTIONS\n", stream);
    if (scenario->workload.language.recipe.cuda_graphs)
        fputs("export NCCL_GRAPH_REGISTER=0\n", stream);
    if (layout->dispatcher == GT_HYBRIDEP)
        fprintf(stream, "export NUM_OF_HYBRID_EP_RANKS_PER_NVLINK_DOMAIN=%" PRId64 "\n",
                gt_expert_ranks(layout) / gt_ep_domains(layout));
    if (layout->dispatcher == GT_HYBRIDEP && layout->domain > scenario->cluster.groups->gpus)
        fputs("export USE_MNNVL=1\n", stream);
    if (layout->sequence_parallel && layout->tp_overlap && !multicasts)
        fputs("export UB_SKIPMC=1 # tp overlaps without the multicast of an NVSwitch\n", stream);
}

gt_status gt_write_megatron(gt_launch *launch, gt_error *error) {
    const gt_scenario *scenario = launch->scenario;
    const gt_workload *workload = &scenario->workload;
    FILE *stream;
    GT_TRY(gt_launch_add_script(launch, "Starts Megatron-LM at d98e8a6, from its folder.", &stream,
                                error));
    write_environment(stream, scenario);
    fputs("\narguments=(\n", stream);
    gt_write_megatron_model(stream, scenario);
    write_layout(stream, scenario);
    write_precision(stream, scenario);
    write_passes(stream, scenario);
    write_job(stream, launch);
    fputs(")\n", stream);
    if (scenario->layout.recomputed)
        write_recomputation_by_stage(stream, scenario);
    fputs("# Arguments of this script come last, and take the place of the mock data.\n"
          "(($#)) || set -- --mock-data --tokenizer-type NullTokenizer\n\n",
          stream);
    gt_write_torchrun(stream, &scenario->cluster);
    fprintf(stream, "pretrain_%s.py \"${arguments[@]}\" \"$@\"\n",
            gt_megatron_is_hybrid(&workload->language.architecture) ? "hybrid" : "gpt");
    gt_warn(launch->notes, "Give the script your data, tokenizer and learning rate, and constants "
                           "that take no time, such as the rotary base.");
    return GT_OK;
}
