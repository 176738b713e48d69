/* A software stack: what a training framework fuses, overlaps and keeps, and its overheads. */
#ifndef GT_MODEL_STACK_H
#define GT_MODEL_STACK_H

#include "gradtwin/option.h"

#include <stdio.h>

enum { GT_STACK_VERSION = 1 };

/* `probed_on` starts with this where the probe had no GPU. */
#define GT_PROBED_CPU "CPU"

/* Those that `export` writes for, after a name for none of them. */
#define GT_FRAMEWORKS "torchtitan|megatron|deepspeed|transformers"
typedef enum gt_framework {
    GT_NO_FRAMEWORK,
    GT_TORCHTITAN,
    GT_MEGATRON,
    GT_DEEPSPEED,
    GT_TRANSFORMERS,
    GT_FRAMEWORK_COUNT
} gt_framework;

#define GT_LOSS_KINDS "fused|float32|float32-fused|eager"
typedef enum gt_loss_kind {
    GT_LOSS_FUSED,         /* one kernel each way, which keeps the logits as they are */
    GT_LOSS_FLOAT32,       /* a float32 copy of the logits becomes the softmax, in place */
    GT_LOSS_FLOAT32_FUSED, /* the same in fewer kernels */
    GT_LOSS_EAGER          /* PyTorch's cross_entropy on a float32 copy */
} gt_loss_kind;

/* What tells a job from those that a stack was calibrated on. */
typedef enum gt_trait {
    GT_TRAIT_PARAMETERS,
    GT_TRAIT_SEQUENCE,
    GT_TRAIT_BATCH,
    GT_TRAIT_BITS,
    GT_TRAIT_GPUS,
    GT_TRAIT_TP,
    GT_TRAIT_PP,
    GT_TRAIT_CP,
    GT_TRAIT_EP,
    GT_TRAIT_SHARD,
    GT_TRAIT_COUNT
} gt_trait;

/* What a probe measured, over what the operators come to without these factors. */
typedef struct gt_probe_factors {
    double forward, backward;
} gt_probe_factors;

/* The two option tables describe each field. */
typedef struct gt_software_stack {
    char name[GT_TEXT_MAX], source[GT_TEXT_MAX];
    int framework; /* a gt_framework */

    double master_bytes, gradient_bytes, reduce_bytes, optimizer_bytes, optimizer_scratch_bytes;
    double fp8_weight_bytes;
    double workspace_bytes, runtime_bytes, reserved_share, fragmentation;
    bool autocast, dropout, dummy_gradients, bf16_gradient_copies, fp16_gradients, fp8_parameters;
    bool float32_adapters, wide_embedding_moments, dense_masks;
    int64_t vocab_multiple;

    int loss; /* a gt_loss_kind */
    bool parallel_loss;
    bool fused_projections, fused_norm, fused_rotary, fused_activation, fused_softmax;
    bool fused_accumulation, grouped_experts, fused_unpermute, recompute_stops_early, regather,
        fp8_gather;

    bool fsdp, fsdp_root, gathers_modules, scatter_gradients, ring_attention;
    bool overlap_gradients, overlap_gathers, overlap_sends, tp_overlap, scatter_sends;
    bool overlap_unsharded, overlap_update_gathers, overlap_offload;

    double product_rate, attention_rate, memory_rate, newer_product_rate, newer_attention_rate;
    double blackwell_rate, blackwell_attention_rate, expert_rate, fp8_gain, launch_s, micro_batch_s,
        step_s;
    double collective_rate, socket_rate, collective_s, send_s, rank_spread;
    double expert_fp8_gain, expert_launch_s, routing_s, routing_spread;
    double dequantize_rate, module_s;

    char probed_on[GT_TEXT_MAX];
    /* gt_is_probed_factor takes these, from the first to the last. */
    gt_probe_factors embedding, layer, head;
    double update_factor, layer_activations, head_activations;

    double error, far_error;
    double least[GT_TRAIT_COUNT], most[GT_TRAIT_COUNT];
    char known_generations[GT_TEXT_MAX];
} gt_software_stack;

/* What the stack does. No row has a default of its own: a file's `base` gives those. */
extern const gt_option gt_stack_options[];
/* Whether that row is one of the factors that `probe` measures. Each fills a double. */
bool gt_is_probed_factor(const gt_option *row);
/* What `calibrate` may fit. Every row fills a double, and is positive within its bounds. */
extern const gt_option gt_stack_constants[];

/* Also the name of its own stack. GT_NO_FRAMEWORK has that of plain PyTorch. */
const char *gt_framework_name(gt_framework framework);

/* `source` is a built-in name or a path. */
gt_status gt_stack_load(const char *source, gt_software_stack *stack, gt_error *error);
bool gt_stack_is_builtin(const char *name);
/* The name of built-in stack number `index`; false past the last. */
bool gt_stack_builtin_at(size_t index, char name[64]);

/* Names it as one that measurements have changed. */
void gt_stack_name_calibrated(gt_software_stack *stack);

/* Writes every key, so that the file keeps its meaning when a built-in stack changes. */
void gt_stack_write(const gt_software_stack *stack, FILE *stream);

#endif
