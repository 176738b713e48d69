/* Tells the framework by its settings, and reads those of torchtitan, DeepSpeed and the Trainer. */
#include "import/job.h"

#include "base/warn.h"
#include "import/job_megatron.h"
#include "record/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

static void add_offload(gt_imported_job *job, const char *what) {
    if (!json_object_get(job->workload, "offload"))
        json_object_set_new(job->workload, "offload", json_array());
    json_array_append_new(json_object_get(job->workload, "offload"), json_string(what));
}

/* An export's own sizes, as in {n_layers: 32, dim: 4096}. */
static void describe_sizes(gt_imported_job *job, const char *sizes) {
    static const char *const KEYS[][2] = {
        {"n_layers:", "layers"},     {" dim:", "hidden"},         {"n_heads:", "heads"},
        {"n_kv_heads:", "kv_heads"}, {"head_dim:", "head_dim"},   {" hidden_dim:", "ffn"},
        {"moe_hidden_dim:", "ffn"},  {"num_experts:", "experts"}, {"top_k:", "experts_per_token"}};
    gt_job_settings *s = job->settings;
    json_t *a = json_pack("{sb ss}", "tied_embeddings", HAS("flavor", "0.6B"), "qk_norm",
                          ON("qk_norm") ? "head" : "none");
    for (size_t i = 0; i < sizeof KEYS / sizeof KEYS[0]; i++)
        if (strstr(sizes, KEYS[i][0]))
            gt_put_count(a, KEYS[i][1],
                         strtod(strstr(sizes, KEYS[i][0]) + strlen(KEYS[i][0]), NULL));
    gt_put_count(a, "vocab", gt_setting_number(s, "vocabulary", 0));
    json_object_set_new(job->workload, "architecture", a);
}

/* "qwen3 14B", "llama3_8b" and their like are built-in names. */
static void name_flavor(gt_imported_job *job) {
    gt_job_settings *s = job->settings;
    const char *package = gt_setting(s, "model.name|package"), *flavor = gt_setting(s, "flavor"),
               *whole = gt_setting(s, "built|config");
    char name[128];
    if (HAS("sizes", "n_layers")) {
        describe_sizes(job, gt_setting(s, "sizes"));
        return;
    }
    if (package && flavor)
        snprintf(name, sizeof name, "%.60s-%.60s", package, flavor);
    else
        snprintf(name, sizeof name, "%.120s", whole ? whole : "");
    if (strstr(name, " size"))
        *strstr(name, " size") = '\0';
    for (char *c = name; *c; c++)
        *c = (char)(*c == ' ' || *c == '_' ? '-' : tolower((unsigned char)*c));
    gt_put_text(job->workload, "model",
                strcmp(name, "deepseek-v3-671b") == 0 ? "deepseek-v3"
                : name[0]                             ? name
                                                      : NULL);
}

static void describe_schedule(gt_imported_job *job, double pp) {
    static const char *const NAMES[][2] = {{"1F1B", "1f1b"},
                                           {"Interleaved1F1B", "interleaved"},
                                           {"GPipe", "gpipe"},
                                           {"ZBV", "zb-v"},
                                           {"DualPipeV", "dualpipev"}};
    for (size_t i = 0; pp > 1 && i < sizeof NAMES / sizeof NAMES[0]; i++)
        if (gt_setting_has(job->settings, "pipeline_parallel_schedule|schedule", NAMES[i][0]))
            gt_put_text(job->parallel, "schedule", NAMES[i][1]);
    if (strcmp(gt_field_text(job->parallel, "schedule"), "interleaved") == 0)
        gt_put_count(job->parallel, "vpp", fmax(2, job->settings->listed_rows / pp));
}

static void describe_torchtitan_job(gt_imported_job *job) {
    static const gt_number_row AXES[] = {{"tp", "tp|tensor_parallel_degree", 1},
                                         {"pp", "pp|pipeline_parallel_degree", 1},
                                         {"cp", "cp|context_parallel_degree", 1},
                                         {"ep", "ep|expert_parallel_degree", 1},
                                         {0}};
    static const gt_number_row BATCHES[] = {{"sequence", "seq_len|sequence"},
                                            {"batch", "local_batch_size|micro_batch"},
                                            {"global_batch", "global_batch_size"},
                                            {0}};
    static const gt_number_row PASSES[] = {{"accumulate", "micro_batches", 1}, {0}};
    gt_job_settings *s = job->settings;
    json_t *workload = job->workload, *parallel = job->parallel;
    name_flavor(job);
    gt_copy_numbers(job, parallel, AXES);
    gt_copy_numbers(job, workload, BATCHES);
    gt_copy_numbers(job, job->strategy, PASSES);
    double tp = fmax(1, gt_field(parallel, "tp")), pp = fmax(1, gt_field(parallel, "pp")),
           cp = fmax(1, gt_field(parallel, "cp"));
    double copies = gt_setting_number(s, "dp_replicate|data_parallel_replicate_degree", 1),
           shards = gt_setting_number(s, "dp_shard|data_parallel_shard_degree", -1);
    if (shards > 0 && job->ranks == 0)
        job->ranks = copies * shards * tp * pp * cp;
    if (pp > 1 && gt_setting(s, "local_batch_size")) { /* that is a whole pipeline's */
        double batch = gt_setting_number(s, "pipeline_parallel_microbatch_size", 1);
        if (!json_object_get(workload, "global_batch"))
            gt_put_count(job->strategy, "accumulate", gt_field(workload, "batch") / batch);
        gt_put_count(workload, "batch", batch);
    }
    bool keeps = pp > 1 || gt_setting_is_off(s, "reshard_after_forward") ||
                 HAS("fsdp_reshard_after_forward", "never");
    gt_put_count(parallel, "zero",
                 shards == 1 && cp == 1  ? 0
                 : ON("defer_reduction") ? 1
                 : keeps                 ? 2
                                         : 3);
    if (copies > 1 && shards * cp > 1)
        gt_put_count(parallel, "shard", shards * cp);
    if (tp > 1 && !gt_setting_is_off(s, "sequence_parallel")) {
        gt_put_flag(parallel, "sequence_parallel", true);
        gt_put_flag(parallel, "tp_overlap", ON("async_tp|enable_async_tensor_parallel"));
    }
    if (json_object_get(parallel, "ep") && tp > 1)
        gt_put_count(parallel, "expert_tp", 1);
    describe_schedule(job, pp);
    gt_put_text(parallel, "cp_kind", ON("ulysses") ? "ulysses" : NULL);
    gt_put_text(parallel, "dispatcher",
                HAS("dispatcher", "hybrid") ? "hybridep"
                : HAS("dispatcher", "deep") ? "deepep"
                                            : NULL);
    gt_put_text(workload, "routing",
                ON("balanced_routing|moe_force_load_balance") ? "balanced" : NULL);
    gt_put_text(workload, "loss", ON("chunked_loss") ? "chunked" : NULL);
    gt_put_text(workload, "precision",
                HAS("converters", "float8")                         ? "fp8"
                : HAS("precision|mixed_precision_param", "float32") ? "fp32"
                                                                    : NULL);
    gt_put_text(workload, "recompute",
                ON("recompute") || HAS("activation_checkpoint.mode", "full") ? "full"
                : HAS("activation_checkpoint.mode", "selective")             ? "per-op"
                                                                             : NULL);
    if (HAS("training.dtype", "bfloat16"))
        gt_put_flag(workload, "master_weights", false);
    if (HAS("training.dtype", "bfloat16") || HAS("moments", "bfloat16") ||
        HAS("optimizer.implementation", "bf16"))
        gt_put_count(workload, "moment_bits", 16);
    if (ON("offload|enable_cpu_offload"))
        add_offload(job, "optimizer"), add_offload(job, "weights");
    double tokens_per_s = gt_steady_value(&s->tokens_per_s) * job->ranks;
    job->step_s = tokens_per_s > 0 ? gt_field(workload, "global_batch") *
                                         gt_field(workload, "sequence") / tokens_per_s
                                   : 0;
}

static void describe_adapters(gt_imported_job *job) {
    static const char *const TARGETS[][2] = {{"q_proj", "q"},    {"k_proj", "k"},
                                             {"v_proj", "v"},    {"o_proj", "o"},
                                             {"up_proj", "mlp"}, {"lm_head", "head"}};
    gt_job_settings *s = job->settings;
    double rank = gt_setting_number(s, "lora_r|lora_rank|lora_dim|r", 0);
    if (rank <= 0 || gt_setting_is_off(s, "use_peft"))
        return;
    json_t *targets = json_array(), *lora = json_object();
    gt_put_count(lora, "rank", rank);
    for (size_t i = 0; i < sizeof TARGETS / sizeof TARGETS[0]; i++)
        if (HAS("target_modules|lora_target_modules|lora_target", TARGETS[i][0]))
            json_array_append_new(targets, json_string(TARGETS[i][1]));
    if (json_array_size(targets) > 0)
        json_object_set(lora, "targets", targets);
    json_decref(targets);
    if (ON("spare_casts"))
        gt_put_flag(lora, "spare_casts", true);
    json_object_set_new(job->workload, "lora", lora);
    double bits = gt_setting_number(s, "frozen_bits|quantization_bit",
                                    ON("load_in_4bit")   ? 4
                                    : ON("load_in_8bit") ? 8
                                                         : 0);
    if (bits > 0)
        gt_put_count(job->workload, "frozen_bits", bits);
}

static void describe_savings(gt_imported_job *job) {
    gt_job_settings *s = job->settings;
    json_t *workload = job->workload;
    double recomputed = gt_setting_number(s, "recomputed_layers", 0);
    bool lacks_master = gt_setting_is_off(s, "master_weights") || ON("pure_bf16");
    gt_put_text(workload, "recompute",
                ON("gradient_checkpointing") || ON("fsdp_activation_checkpointing") ||
                        recomputed > 0
                    ? "full"
                    : NULL);
    if (recomputed > 0)
        gt_put_count(workload, "recompute_layers", recomputed);
    gt_put_text(workload, "loss", ON("chunked_loss|use_liger_kernel") ? "chunked" : NULL);
    gt_put_text(workload, "attention",
                HAS("attn_implementation|attention", "eager") ? "plain" : NULL);
    if (lacks_master)
        gt_put_flag(workload, "master_weights", false);
    if (lacks_master || HAS("optim", "8bit"))
        gt_put_count(workload, "moment_bits", HAS("optim", "8bit") ? 8 : 16);
    if (ON("optimizer_in_backward"))
        gt_put_flag(workload, "optimizer_in_backward", true);
    if (HAS("experts|experts_implementation", "grouped"))
        gt_put_flag(workload, "grouped_experts", true);
    if (HAS("offload_optimizer.device|offload_optimizer_device", "cpu") ||
        ON("fsdp_offload_params|offload"))
        add_offload(job, "optimizer");
    if (HAS("offload_param.device|offload_param_device", "cpu") || ON("fsdp_offload_params"))
        add_offload(job, "weights");
    if (ON("offload_activations|activation_offloading"))
        add_offload(job, "activations");
    describe_adapters(job);
}

/* DeepSpeed logs samples a second, and the time of every few steps. Together they give the batch.
 */
static void measure_deepspeed(gt_imported_job *job, double each_rank) {
    gt_job_settings *s = job->settings;
    gt_logged_step *clock = s->clock_s.items;
    double samples_per_s = gt_steady_value(&s->samples_per_s);
    for (size_t i = 0; i + 1 < s->clock_s.count; i++)
        clock[i].value =
            (clock[i + 1].value - clock[i].value) / (clock[i + 1].number - clock[i].number);
    s->clock_s.count -= s->clock_s.count > 0;
    if (job->ranks == 0)
        job->ranks = round(gt_steady_value(&s->clock_s) * samples_per_s / each_rank);
    if (samples_per_s > 0)
        job->step_s = job->ranks * each_rank / samples_per_s;
}

static void describe_trainer_job(gt_imported_job *job, bool has_deepspeed) {
    static const gt_number_row BATCHES[] = {
        {"sequence",
         "max_seq_len|max_seq_length|max_length|model_max_length|cutoff_len|block_size|sequence"},
        {"batch", "per_device_train_batch_size|train_micro_batch_size_per_gpu"},
        {"document_length", "document_length"},
        {0}};
    static const gt_number_row PASSES[] = {{"accumulate", "gradient_accumulation_steps", 1}, {0}},
                               AXES[] = {{"tp", "autotp_size", 1}, {0}};
    gt_job_settings *s = job->settings;
    json_t *workload = job->workload;
    gt_put_text(
        workload, "model",
        gt_setting(s, "model_name_or_path|base_model_name_or_path|base_model|model|weights"));
    gt_copy_numbers(job, workload, BATCHES);
    gt_copy_numbers(job, job->strategy, PASSES);
    gt_copy_numbers(job, job->parallel, AXES);
    bool in_bf16 = ON("bf16.enabled") || ON("bf16") || ON("pure_bf16") ||
                   HAS("mixed_precision", "bf16") || HAS("precision|dtype", "bf");
    bool in_fp16 = ON("fp16.enabled") || ON("fp16") || HAS("mixed_precision|precision|dtype", "16");
    gt_put_text(workload, "precision",
                in_bf16                                                        ? "bf16"
                : in_fp16 || (has_deepspeed && !gt_setting(s, "fp16.enabled")) ? "fp16"
                                                                               : "fp32");
    if (!in_bf16 && !in_fp16)
        gt_warn(job->assumed, "%s, since no setting names a precision (workload.precision)",
                gt_field_text(workload, "precision"));
    bool has_fsdp = HAS("distributed_type", "fsdp") || HAS("fsdp", "shard");
    bool keeps = gt_setting_is_off(s, "fsdp_reshard_after_forward") ||
                 HAS("fsdp_sharding_strategy|fsdp", "grad_op");
    gt_put_count(job->parallel, "zero",
                 gt_setting_number(s, "zero_optimization.stage|zero_stage",
                                   !has_fsdp ? 0
                                   : keeps   ? 2
                                             : 3));
    if (has_deepspeed && !gt_setting(s, "zero_optimization.stage|zero_stage"))
        gt_warn(job->assumed, "no ZeRO; give DeepSpeed's JSON file too");
    if (gt_setting_is_off(s, "overlap_comm"))
        gt_put_flag(job->strategy, "overlap", false);
    describe_savings(job);
    double each_rank = fmax(1, gt_field(workload, "batch")) *
                       fmax(1, gt_field(job->strategy, "accumulate")) /
                       fmax(1, gt_field(job->parallel, "tp"));
    /* In the Trainer's state, that key is of one rank. */
    double samples = gt_setting(s, "total_flos") ? 0 : gt_setting_number(s, "train_batch_size", 0);
    if (job->ranks == 0)
        job->ranks = floor(samples / each_rank);
    measure_deepspeed(job, each_rank);
    if (job->step_s == 0 && gt_setting_number(s, "train_steps_per_second", 0) > 0) {
        job->step_s = 1 / gt_setting_number(s, "train_steps_per_second", 0);
        gt_warn(job->assumed,
                "that warm-up and evaluations are a small part of train_steps_per_second");
    }
}

gt_status gt_describe_job(gt_imported_job *job, const char *path, gt_error *error) {
    gt_job_settings *s = job->settings;
    const char *each_node = gt_setting(s, "nproc_per_node|num_gpus");
    if (job->ranks == 0)
        job->ranks = gt_setting_number(s, "world_size|num_processes", 0);
    if (job->ranks == 0 && each_node && strcmp(each_node, "gpu") != 0)
        job->ranks = gt_setting_number(s, "nproc_per_node|num_gpus", 0) *
                     gt_setting_number(s, "nnodes|num_nodes", 1);
    if (gt_setting(s, "hidden_size") && gt_setting(s, "num_attention_heads")) {
        job->framework = "megatron";
        gt_describe_megatron_job(job);
    } else if (gt_setting(s, "dp_shard|flavor|local_batch_size|module")) {
        job->framework = "torchtitan";
        describe_torchtitan_job(job);
    } else if (gt_setting(s, "per_device_train_batch_size|train_micro_batch_size_per_gpu")) {
        bool has_deepspeed = gt_setting(s, "deepspeed|zero_stage|train_micro_batch_size_per_gpu") ||
                             HAS("distributed_type", "deepspeed");
        job->framework = has_deepspeed ? "deepspeed" : "transformers";
        describe_trainer_job(job, has_deepspeed);
    } else {
        return GT_FAIL_AT(error, path, 1, 1,
                          "no file has the job's model and batch; give its log from the start, or "
                          "its script and settings too");
    }
    gt_put_text(job->workload, "stack", job->framework);
    if (s->fault.message[0] && error)
        *error = s->fault;
    return s->fault.message[0] ? GT_ERR_INPUT : GT_OK;
}
