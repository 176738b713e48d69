/* Megatron-LM at d98e8a6: what it can launch. */
#include "frameworks/megatron_launch.h"

#include <string.h>

static gt_missing_setting lacks_job(const gt_scenario *scenario) {
    const gt_workload *workload = &scenario->workload;
    const gt_architecture *a = &workload->language.architecture;
    GT_LACKS_IF(workload->precision == GT_TF32, "workload.precision", "tf32");
    GT_LACKS_IF(workload->precision == GT_FP32 &&
                    workload->language.recipe.attention == GT_ATTENTION_FLASH,
                "workload.precision", "flash attention in fp32");
    GT_LACKS_IF(gt_has_gpu_before(scenario, GT_AMPERE), "cluster.nodes",
                "Transformer Engine on GPUs before Ampere");
    GT_LACKS_IF(a->parallel_block || a->norms != GT_NORMS_BEFORE || a->embedding_norm ||
                    !a->final_norm || a->norm > GT_NORM_LAYER,
                "workload", "this model's arrangement of norms");
    GT_LACKS_IF(a->bidirectional || a->token_types > 0 || a->head_transform ||
                    a->embedding_dim != a->hidden || a->head_bias || a->logit_cap,
                "workload", "this model's embedding or head");
    GT_LACKS_IF(a->chunked || a->first_window_layer > 0 || a->qk_norm > GT_QK_NORM_HEAD ||
                    strpbrk(a->mixers, "aw") || a->global_head_dim || a->global_kv_heads ||
                    a->keys_as_values || a->value_norm,
                "workload", "this model's attention");
    GT_LACKS_IF(a->expert_norms || a->layer_embedding_dim, "workload", "this model's layers");
    GT_LACKS_IF(gt_megatron_is_hybrid(a) && (a->window > 0 || a->mla || a->mtp_layers > 0),
                "workload", "windows, latent attention or MTP in this pattern of layers");
    GT_LACKS_IF(a->recurrence == GT_MAMBA2 && a->conv_width != 4, "workload",
                "Mamba's convolution over other than 4 tokens");
    GT_LACKS_IF(a->mtp_layers > 0 && a->positions > 0, "workload", "MTP with learned positions");
    const gt_recipe *recipe = &workload->language.recipe;
    GT_LACKS_IF(recipe->document_length > 0, "workload.document_length",
                "packed documents in pre-training");
    GT_LACKS_IF(recipe->grouped_experts, "workload.grouped_experts", "one launch for all experts");
    GT_LACKS_IF(recipe->muon && recipe->moment_bits > 0 && recipe->moment_bits < 32,
                "workload.moment_bits", "narrow moments under Muon");
    GT_LACKS_IF(recipe->muon && workload->precision == GT_FP16, "workload.precision",
                "Muon in fp16");
    return (gt_missing_setting){0};
}

/* tp cuts each of these. fp8 multiplies in blocks of 16, and mxfp8 of 32. */
static bool cuts_evenly(const gt_scenario *scenario, const gt_layout *layout) {
    const gt_architecture *a = &scenario->workload.language.architecture;
    int precision = scenario->workload.precision;
    int64_t block = precision == GT_MXFP8 ? 32 : precision == GT_FP8 ? 16 : 1;
    return a->ffn % (layout->tp * block) == 0 && a->shared_ffn % (layout->tp * block) == 0 &&
           a->expert_ffn % (gt_expert_tp(layout) * block) == 0;
}

static gt_missing_setting lacks_recomputation(const gt_architecture *a, const gt_job_shape *shape) {
    bool whole = shape->recompute == GT_RECOMPUTE_FULL;
    GT_LACKS_IF(shape->recompute == GT_RECOMPUTE_PER_OP, "workload.recompute",
                "recomputing by operator; it has recompute_modules");
    GT_LACKS_IF(whole && shape->recompute_modules != 0, "workload.recompute_modules",
                "recomputing modules beside whole layers");
    GT_LACKS_IF(whole && shape->layout.ep_overlap, "parallel.ep_overlap",
                "overlap beside full recomputation");
    GT_LACKS_IF(whole && shape->cuda_graphs, "workload.cuda_graphs",
                "CUDA graphs beside full recomputation");
    GT_LACKS_IF(shape->cuda_graphs && (a->attention_dropout || a->hidden_dropout) &&
                    (shape->recompute_modules != 0 || shape->recompute != GT_RECOMPUTE_NONE),
                "workload.cuda_graphs", "recomputing dropout in a CUDA graph");
    /* It counts each half of such a layer as a layer. */
    GT_LACKS_IF(gt_megatron_is_hybrid(a) && shape->recompute_layers != 0,
                "workload.recompute_layers", "recomputing only the first of this model's layers");
    return (gt_missing_setting){0};
}

static gt_missing_setting lacks_layers(const gt_scenario *scenario, const gt_job_shape *shape) {
    const gt_layout *layout = &shape->layout;
    const gt_language_model *language = &scenario->workload.language;
    const gt_architecture *a = &language->architecture;
    GT_LACKS_IF(a->experts > 0 && layout->tp > 1 && !layout->sequence_parallel,
                "parallel.sequence_parallel", "experts under tp without sequence parallelism");
    GT_LACKS_IF(a->experts > 0 && gt_expert_tp(layout) > 1 && a->mlp_bias, "parallel.tp",
                "dividing experts that have biases; set expert_tp: 1");
    GT_LACKS_IF(!cuts_evenly(scenario, layout), "parallel.tp", "cutting this model's MLP so");
    GT_LACKS_IF(
        a->recurrence != GT_NO_RECURRENCE &&
            a->state_groups % (layout->tp * (a->recurrence == GT_MAMBA2 ? 1 : layout->cp)) != 0,
        layout->tp > 1 ? "parallel.tp" : "parallel.cp",
        "ranks that do not divide the recurrence's key heads");
    GT_LACKS_IF(layout->cp > 1 && scenario->workload.sequence % (2 * layout->cp) != 0,
                "parallel.cp", "a sequence that is not a multiple of twice cp");
    GT_LACKS_IF(layout->cp > 1 &&
                    (language->recipe.attention == GT_ATTENTION_PLAIN || a->index_keys > 0),
                "parallel.cp", "dividing attention that is plain or sparse");
    GT_LACKS_IF(layout->cp > 1 && layout->cp_kind == GT_CP_RING && (a->sinks || a->window > 0),
                "parallel.cp", "a ring of attention that has sinks or windows; it has ulysses");
    GT_LACKS_IF(layout->cp_kind == GT_CP_ULYSSES &&
                    (a->mla || a->kv_heads % (layout->tp * layout->cp) != 0),
                "parallel.cp_kind", "ulysses over latent attention, or more ranks than key heads");
    GT_LACKS_IF(layout->ep_overlap && (gt_megatron_is_hybrid(a) || a->mtp_layers > 1 ||
                                       scenario->workload.precision == GT_FP32),
                "parallel.ep_overlap", "overlap with Mamba, several MTP layers or fp32");
    GT_LACKS_IF(shape->loss != GT_STACKS_LOSS, "workload.loss",
                "any loss but its own; d98e8a6 refuses Transformer Engine's");
    GT_LACKS_IF(layout->offload & GT_OFFLOAD_LAYERS, "workload.offload",
                "offloading whole layers in every layout; it has the optimiser");
    GT_LACKS_IF(layout->offload &&
                    (scenario->workload.precision != GT_BF16 || language->recipe.moment_bits > 0),
                "workload.offload",
                "an optimiser on the host in anything but bf16 with its own moments");
    return lacks_recomputation(a, shape);
}

static gt_missing_setting lacks_shape(const gt_scenario *scenario, const gt_job_shape *shape,
                                      int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    /* Each node is launched with arguments of its own. */
    const gt_cluster *cluster = &scenario->cluster;
    for (int g = 0; layout->recomputed && g < cluster->group_count; g++)
        GT_LACKS_IF(layout->tp * layout->cp * layout->dp % cluster->groups[g].gpus != 0 ||
                        cluster->groups[g].gpus != cluster->groups->gpus ||
                        gt_megatron_is_hybrid(&scenario->workload.language.architecture),
                    "parallel.recompute_layers",
                    "a count for each stage, unless stages are whole nodes of one size, and the "
                    "layers are alike");
    GT_LACKS_IF(layout->schedule != GT_1F1B && layout->schedule != GT_INTERLEAVED,
                "parallel.schedule", "this schedule; it has 1f1b and interleaved");
    GT_LACKS_IF(layout->vpp > 1 && micro_batches % layout->pp != 0, "parallel.schedule",
                "interleaving micro-batches that are not a multiple of pp");
    GT_LACKS_IF(layout->ep_overlap && layout->pp > 1 && layout->vpp == 1, "parallel.ep_overlap",
                "overlap in a pipeline that is not interleaved");
    GT_LACKS_IF(layout->shard * layout->tp % gt_expert_ranks(layout) != 0, "parallel.shard",
                "shards that are not a multiple of ep");
    GT_LACKS_IF(layout->zero == 0 && gt_megatron_keeps_fp8(scenario, layout) &&
                    gt_expert_ranks(layout) > layout->tp,
                "parallel.zero", "a pipeline of experts in fp8 without zero: 1");
    GT_LACKS_IF(layout->offload && layout->zero != 1, "workload.offload",
                "an optimiser on the host without zero: 1");
    GT_LACKS_IF(layout->zero > 1 && layout->pp > 1, "parallel.zero", "ZeRO 2 or 3 in a pipeline");
    GT_LACKS_IF(layout->zero > 1 && (shape->cuda_graphs || scenario->workload.language.recipe.muon),
                "parallel.zero", "ZeRO 2 or 3 with CUDA graphs or Muon");
    return (gt_missing_setting){0};
}

static bool overlaps_tp(const gt_scenario *scenario, const gt_layout *layout) {
    return gt_tp_stays_in_domain(scenario, layout) &&
           (gt_megatron_has_one_queue(scenario, layout) ||
            !gt_has_gpu_before(scenario, GT_BLACKWELL));
}

const gt_framework_rules gt_megatron_rules = {.lacks_job = lacks_job,
                                              .lacks_layers = lacks_layers,
                                              .lacks_shape = lacks_shape,
                                              .overlaps_tp = overlaps_tp,
                                              .write = gt_write_megatron};
