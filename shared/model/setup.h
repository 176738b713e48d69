/* How a model is trained: all that its operators depend on, besides its architecture. */
#ifndef GT_MODEL_SETUP_H
#define GT_MODEL_SETUP_H

#include "cluster/catalog.h"
#include "model/architecture.h"
#include "model/stack.h"

#define GT_ATTENTION_KINDS "flash|plain"
typedef enum gt_attention_kind { GT_ATTENTION_FLASH, GT_ATTENTION_PLAIN } gt_attention_kind;

#define GT_RECOMPUTE_KINDS "none|selective|full"
typedef enum gt_recompute {
    GT_RECOMPUTE_NONE,
    GT_RECOMPUTE_SELECTIVE,
    GT_RECOMPUTE_FULL
} gt_recompute;

typedef struct gt_training_setup {
    const gt_software_stack *stack;
    int64_t batch, sequence; /* of one micro-batch */
    gt_precision precision;  /* fp8 is for the layers' products; the rest is then bf16 */
    gt_attention_kind attention;
    gt_recompute recompute;
    bool keeps_some_layers; /* which `recompute` then leaves alone */
    int64_t lora_rank;      /* above 0, only adapters train: one on each dense matrix of a layer */
    int64_t tp, cp, ep;     /* 1 where the axis is not used */
    bool sequence_parallel;
    bool sharded;            /* ZeRO or a pipeline divides the model, which rules out autocast */
    double expert_imbalance; /* this rank's experts get this share more than an even load */
} gt_training_setup;

/* Whether the model can be divided so. An error has no position, and gives the nearest values that
 * work; `*key` then names the field at fault. */
gt_status gt_setup_check(const gt_architecture *architecture, const gt_training_setup *setup,
                         const char **key, gt_error *error);

/* Bytes of a value as products read it, before any conversion to fp8. */
static inline int gt_compute_bytes(const gt_training_setup *setup) {
    return setup->precision == GT_FP32 || setup->precision == GT_TF32 ? 4 : 2;
}

static inline bool gt_copies_gradients(const gt_training_setup *setup) {
    return setup->stack->bf16_gradient_copies && setup->precision == GT_BF16 && setup->sharded;
}

/* Weights and the residual stream are float32, and each product casts what it reads. */
bool gt_uses_autocast(const gt_training_setup *setup);

#endif
