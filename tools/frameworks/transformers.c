/* transformers' Trainer under accelerate: what it can launch, and its settings. */
#include "frameworks/hugging_face_launch.h"

#include <math.h>

static gt_missing_setting lacks_job(const gt_scenario *scenario) {
    const gt_recipe *recipe = &scenario->workload.language.recipe;
    int precision = scenario->workload.precision;
    GT_LACKS_IF(recipe->moment_bits == 16 && !recipe->lacks_master, "workload.moment_bits",
                "moments of 16 bits beside master weights; set master_weights: false");
    GT_LACKS_IF(recipe->lacks_master && precision == GT_BF16 &&
                    (recipe->moment_bits == 0 || recipe->moment_bits == 32),
                "workload.master_weights", "moments wider than the weights; set moment_bits: 16");
    GT_LACKS_IF(precision == GT_FP16 && (recipe->lacks_master || recipe->optimizer_in_backward),
                "workload.precision",
                "fp16 without master weights, or with an optimiser inside backward");
    GT_LACKS_IF(!scenario->strategy.overlap, "strategy.overlap", "turning overlap off");
    return gt_hugging_face_lacks_job(scenario);
}

static gt_missing_setting lacks_layers(const gt_scenario *scenario, const gt_job_shape *shape) {
    GT_LACKS_IF(shape->layout.tp > 1, "parallel.tp", "tp beside its other savings");
    return gt_hugging_face_lacks_layers(scenario, shape);
}

static gt_missing_setting lacks_shape(const gt_scenario *scenario, const gt_job_shape *shape,
                                      int64_t micro_batches) {
    const gt_layout *layout = &shape->layout;
    const gt_recipe *recipe = &scenario->workload.language.recipe;
    int state = layout->offload & GT_OFFLOAD_STATE;
    (void)micro_batches;
    GT_LACKS_IF(layout->pp > 1, "parallel.pp", "a pipeline");
    GT_LACKS_IF(layout->zero == 1, "parallel.zero", "ZeRO 1; it has FSDP's 2 and 3");
    GT_LACKS_IF(layout->zero > 0 && layout->dp == 1, "parallel.zero", "FSDP on one GPU");
    GT_LACKS_IF(layout->shard < layout->dp, "parallel.shard", "hybrid sharding");
    GT_LACKS_IF(state && (state != GT_OFFLOAD_STATE || layout->zero != 3), "workload.offload",
                "offloading state other than [optimizer, weights] at zero: 3; DeepSpeed has more");
    GT_LACKS_IF(layout->zero > 0 && (recipe->moment_bits == 8 || recipe->frozen_bits == 8 ||
                                     recipe->scale_bits > 0),
                "parallel.zero", "sharding 8-bit tensors, or a model that was saved quantised");
    GT_LACKS_IF(recipe->optimizer_in_backward && layout->dp > 1, "workload.optimizer_in_backward",
                "an optimiser inside backward on several GPUs");
    return (gt_missing_setting){0};
}

static json_t *trainer_settings(const gt_launch *launch) {
    const gt_scenario *scenario = launch->scenario;
    const gt_workload *workload = &scenario->workload;
    const gt_recipe *recipe = &workload->language.recipe;
    bool autocasts = !recipe->lacks_master;
    json_t *settings =
        json_pack("{sI sI sI sb sb ss sf sf si ss sb sb}", "per_device_train_batch_size",
                  (json_int_t)workload->batch, "gradient_accumulation_steps",
                  (json_int_t)scenario->strategy.accumulate, "max_steps", (json_int_t)launch->steps,
                  "bf16", autocasts && workload->precision == GT_BF16, "fp16",
                  autocasts && workload->precision == GT_FP16, "optim",
                  recipe->moment_bits == 8 ? "adamw_bnb_8bit" : "adamw_torch_fused",
                  "learning_rate", recipe->lora_rank > 0 ? 2e-4 : 2e-5, "max_grad_norm",
                  recipe->optimizer_in_backward ? 0.0 : 1.0, "logging_steps", 1, "save_strategy",
                  launch->checkpoint_steps > 0 ? "steps" : "no", "remove_unused_columns", false,
                  "ddp_find_unused_parameters", false);
    if (launch->checkpoint_steps > 0)
        json_object_set_new(settings, "save_steps", json_integer(launch->checkpoint_steps));
    if (scenario->layout.zero == 0 && scenario->layout.dp > 1)
        json_object_set_new(
            settings, "ddp_bucket_cap_mb",
            json_integer((json_int_t)ceil(scenario->strategy.bucket_bytes / (1 << 20))));
    return settings;
}

static const char *yes_if(bool condition) {
    return condition ? "true" : "false";
}

static void write_accelerate(FILE *stream, const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    int precision =
        scenario->workload.language.recipe.lacks_master ? GT_FP32 : scenario->workload.precision;
    fprintf(stream,
            "compute_environment: LOCAL_MACHINE\ndistributed_type: %s\nnum_machines: "
            "%d\nnum_processes: %d\nmixed_precision: %s\n",
            layout->zero > 0 ? "FSDP"
            : layout->dp > 1 ? "MULTI_GPU"
                             : "\"NO\"",
            scenario->cluster.nodes, scenario->cluster.ranks,
            precision == GT_BF16   ? "bf16"
            : precision == GT_FP16 ? "fp16"
                                   : "\"no\"");
    if (layout->zero > 0)
        fprintf(stream,
                "fsdp_config:\n  fsdp_version: 2\n  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP\n"
                "  fsdp_state_dict_type: FULL_STATE_DICT\n  fsdp_cpu_ram_efficient_loading: true\n"
                "  fsdp_reshard_after_forward: %s\n  fsdp_offload_params: %s\n",
                yes_if(layout->zero == 3), yes_if(layout->offload & GT_OFFLOAD_STATE));
}

static void write_command(FILE *stream, const gt_cluster *cluster) {
    fputs("here=$(dirname \"$0\")\nexec accelerate launch --config_file \"$here/accelerate.yaml\" ",
          stream);
    if (cluster->nodes > 1)
        fputs("\\\n    --machine_rank \"${NODE_RANK:-${SLURM_NODEID:-0}}\" \\\n"
              "    --main_process_ip \"${MASTER_ADDR:-localhost}\" --main_process_port "
              "\"${MASTER_PORT:-29500}\" \\\n    ",
              stream);
    fputs("\"$here/train.py\" \"$@\"\n", stream);
}

gt_status gt_launch_add_trainer(gt_launch *launch, gt_error *error) {
    const gt_scenario *scenario = launch->scenario;
    FILE *stream;
    GT_TRY(gt_launch_add_json(launch, "trainer.json", trainer_settings(launch), error));
    GT_TRY(gt_launch_add_model(launch, error));
    GT_TRY(gt_launch_add_file(launch, "train.py", &stream, error));
    gt_fill_template(stream, "transformers_train.py",
                     json_pack("{sb}", "OPTIMIZER_IN_BACKWARD",
                               scenario->workload.language.recipe.optimizer_in_backward));
    return GT_OK;
}

static gt_status write(gt_launch *launch, gt_error *error) {
    FILE *stream;
    GT_TRY(gt_launch_add_trainer(launch, error));
    GT_TRY(gt_launch_add_file(launch, "accelerate.yaml", &stream, error));
    write_accelerate(stream, launch->scenario);
    GT_TRY(gt_launch_add_script(launch, "Starts train.py in transformers 5.27.", &stream, error));
    write_command(stream, &launch->scenario->cluster);
    return GT_OK;
}

const gt_framework_rules gt_transformers_rules = {.lacks_job = lacks_job,
                                                  .lacks_layers = lacks_layers,
                                                  .lacks_shape = lacks_shape,
                                                  .write = write};
