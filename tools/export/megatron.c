/* Arguments for Megatron-LM's pretrain_gpt.py, one to a line, quoted for a shell. */
#include "export/frameworks.h"

#include "base/warn.h"

#include <inttypes.h>

static gt_missing_setting lacks_model(const gt_architecture *a) {
    GT_LACKS_IF(a->parallel_block || a->norms != GT_NORMS_BEFORE || a->embedding_norm ||
                    !a->final_norm,
                "workload", "this model's arrangement of norms");
    GT_LACKS_IF(a->bidirectional || a->token_types > 0 || a->head_transform ||
                    a->embedding_dim != a->hidden || a->head_bias || a->logit_cap,
                "workload", "this model's embedding or head");
    GT_LACKS_IF(a->chunked || a->first_window_layer > 0 ||
                    (a->qk_norm != GT_QK_NORM_NONE && a->qk_norm != GT_QK_NORM_HEAD),
                "workload", "this model's attention");
    return (gt_missing_setting){0};
}

static gt_missing_setting lacks(const gt_scenario *scenario, const gt_job_shape *shape,
                                int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    const gt_architecture *a = &scenario->workload.language.architecture;
    GT_LACKS_IF(scenario->workload.precision == GT_TF32, "workload.precision", "tf32");
    GT_LACKS_IF(layout->schedule != GT_1F1B && layout->schedule != GT_INTERLEAVED,
                "parallel.schedule", "this schedule; it has 1f1b and interleaved");
    GT_LACKS_IF(layout->vpp > 1 && micro_batches % layout->pp != 0, "parallel.schedule",
                "interleaving micro-batches that are not a multiple of pp");
    GT_LACKS_IF(a->experts > 0 && layout->tp > 1 && !layout->sequence_parallel,
                "parallel.sequence_parallel", "experts under tp without sequence parallelism");
    GT_LACKS_IF(scenario->workload.sequence % (2 * layout->cp) != 0 && layout->cp > 1,
                "parallel.cp", "a sequence that is not a multiple of twice cp");
    GT_LACKS_IF(layout->shard % layout->ep != 0, "parallel.shard",
                "shards that are not a multiple of ep");
    GT_LACKS_IF(layout->zero > 1 && layout->pp > 1, "parallel.zero", "ZeRO 2 or 3 in a pipeline");
    return lacks_model(a);
}

static void flag_if(FILE *stream, bool applies, const char *words) {
    if (applies)
        fprintf(stream, "--%s\n", words);
}

static void number_if(FILE *stream, bool applies, const char *name, int64_t value) {
    if (applies)
        fprintf(stream, "--%s %" PRId64 "\n", name, value);
}

/* A list with a 1 for each layer of this kind. */
static void write_pattern(FILE *stream, const char *name, const gt_architecture *a, int kind) {
    fprintf(stream, "--%s '[", name);
    for (int64_t layer = 0; layer < a->layers; layer++)
        fprintf(stream, "%s%d", layer ? "," : "", (gt_kind_of_layer(a, layer) & kind) != 0);
    fputs("]'\n", stream);
}

static void write_attention(FILE *stream, const gt_architecture *a) {
    bool grouped = a->kv_heads < a->heads && !a->mla;
    number_if(stream, true, "num-attention-heads", a->heads);
    flag_if(stream, grouped, "group-query-attention");
    number_if(stream, grouped, "num-query-groups", a->kv_heads);
    number_if(stream, !a->mla, "kv-channels", a->head_dim);
    flag_if(stream, a->qk_norm == GT_QK_NORM_HEAD || a->mla, "qk-layernorm");
    flag_if(stream, a->sinks, "softmax-type learnable");
    flag_if(stream, a->mla, "multi-latent-attention");
    number_if(stream, a->mla && a->query_rank > 0, "q-lora-rank", a->query_rank);
    number_if(stream, a->mla, "kv-lora-rank", a->kv_rank);
    number_if(stream, a->mla, "qk-head-dim", a->head_dim - a->rope_dim);
    number_if(stream, a->mla, "qk-pos-emb-head-dim", a->rope_dim);
    number_if(stream, a->mla, "v-head-dim", a->value_dim);
    if (a->window > 0) {
        fprintf(stream, "--window-size %" PRId64 ",0\n", a->window - 1);
        write_pattern(stream, "window-attn-skip-freq", a, GT_LAYER_WINDOWED);
    }
}

static void write_model(FILE *stream, const gt_architecture *a, int64_t sequence) {
    number_if(stream, true, "num-layers", a->layers);
    number_if(stream, true, "hidden-size", a->hidden);
    number_if(stream, a->ffn > 0, "ffn-hidden-size", a->ffn);
    write_attention(stream, a);
    number_if(stream, true, "vocab-size", a->vocab);
    number_if(stream, true, "seq-length", sequence);
    number_if(stream, true, "max-position-embeddings",
              a->positions > sequence ? a->positions : sequence);
    flag_if(stream, a->positions == 0,
            a->rotary ? "position-embedding-type rope" : "position-embedding-type none");
    flag_if(stream, a->norm <= GT_NORM_RMS_FLOAT32, "normalization RMSNorm");
    flag_if(stream, a->gated_mlp, "swiglu");
    flag_if(stream, !a->tied_embeddings, "untie-embeddings-and-output-weights");
    flag_if(stream, !a->mlp_bias, "disable-bias-linear");
    flag_if(stream, !a->mlp_bias && a->qkv_bias, "add-qkv-bias");
    flag_if(stream, !a->attention_dropout, "attention-dropout 0");
    flag_if(stream, !a->hidden_dropout, "hidden-dropout 0");
    if (a->experts == 0)
        return;
    number_if(stream, true, "num-experts", a->experts);
    number_if(stream, true, "moe-router-topk", a->experts_per_token);
    number_if(stream, true, "moe-ffn-hidden-size", a->expert_ffn);
    number_if(stream, a->shared_ffn > 0, "moe-shared-expert-intermediate-size", a->shared_ffn);
    flag_if(stream, a->shared_gate, "moe-shared-expert-gate");
    if (a->dense_layers > 0 || a->expert_every > 1)
        write_pattern(stream, "moe-layer-freq", a, GT_LAYER_EXPERTS);
    flag_if(stream, true, "moe-token-dispatcher-type alltoall");
    flag_if(stream, true, "moe-grouped-gemm");
}

static void write_stages(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    if (gt_splits_evenly(scenario, layout)) {
        number_if(stream, layout->vpp > 1, "num-virtual-stages-per-pipeline-rank", layout->vpp);
        return;
    }
    fputs("--pipeline-model-parallel-layout 'E", stream);
    for (int chunk = 0; chunk < layout->pp * layout->vpp; chunk++) {
        int layers = gt_layers_of_chunk(
            layout, (int)scenario->workload.language.architecture.layers, true, chunk);
        fputs(chunk ? "|" : "", stream);
        if (layers > 0)
            fprintf(stream, layers > 1 ? "t*%d" : "t", layers);
    }
    fputs("L'\n", stream);
}

static void write_layout(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    int64_t copies = layout->dp * layout->cp / layout->shard;
    number_if(stream, true, "tensor-model-parallel-size", layout->tp);
    number_if(stream, true, "pipeline-model-parallel-size", layout->pp);
    number_if(stream, true, "context-parallel-size", layout->cp);
    number_if(stream, true, "expert-model-parallel-size", layout->ep);
    write_stages(stream, scenario);
    flag_if(stream, layout->sequence_parallel, "sequence-parallel");
    flag_if(stream, layout->sequence_parallel && layout->tp_overlap, "tp-comm-overlap");
    flag_if(stream, layout->zero > 0, "use-distributed-optimizer");
    number_if(stream, copies > 1, "num-distributed-optimizer-instances", copies);
    flag_if(stream, layout->zero > 1, "use-megatron-fsdp");
    flag_if(stream, layout->zero > 1,
            layout->zero == 2 ? "data-parallel-sharding-strategy optim_grads"
                              : "data-parallel-sharding-strategy optim_grads_params");
    flag_if(stream, layout->zero > 1, "ckpt-format fsdp_dtensor");
    flag_if(stream, scenario->strategy.overlap, "overlap-grad-reduce");
    flag_if(stream, scenario->strategy.overlap && layout->zero > 0, "overlap-param-gather");
}

static void write(const gt_scenario *scenario, FILE *stream, json_t *notes) {
    const gt_workload *workload = &scenario->workload;
    const gt_language_model *language = &workload->language;
    write_model(stream, &language->architecture, workload->sequence);
    write_layout(stream, scenario);
    number_if(stream, true, "micro-batch-size", workload->batch);
    number_if(stream, true, "global-batch-size", (int64_t)gt_step_samples(scenario));
    number_if(stream, scenario->budget.samples > 0, "train-iters", (int64_t)gt_job_steps(scenario));
    flag_if(stream, workload->precision >= GT_FP16,
            workload->precision == GT_FP16 ? "fp16" : "bf16");
    flag_if(stream, workload->precision == GT_FP8, "fp8-format hybrid");
    flag_if(stream, language->attention == GT_ATTENTION_PLAIN, "attention-backend unfused");
    flag_if(stream, language->recompute == GT_RECOMPUTE_SELECTIVE,
            "recompute-granularity selective");
    flag_if(stream, language->recompute == GT_RECOMPUTE_FULL, "recompute-granularity full");
    int64_t layers = language->recompute_layers;
    flag_if(stream, language->recompute == GT_RECOMPUTE_FULL,
            layers > 0 ? "recompute-method block" : "recompute-method uniform");
    number_if(stream, language->recompute == GT_RECOMPUTE_FULL, "recompute-num-layers",
              layers > 0 ? layers : 1);
    gt_warn(notes,
            "Start %d ranks. Add your data, tokenizer and optimiser, and constants that take no "
            "time, such as the rotary base.",
            scenario->cluster.ranks);
}

const gt_exporter gt_export_megatron = {.name = "megatron", .lacks = lacks, .write = write};
