/* Recomputation of only some layers, as Megatron's `--recompute-method block` does it. */
#ifndef GT_PARALLEL_RECOMPUTATION_H
#define GT_PARALLEL_RECOMPUTATION_H

#include "model/layer.h"
#include "parallel/layout.h"

/* Leaves the first `count` layers of each chunk recomputed, or as many as the layout has for its
 * stage, and makes the rest keep their activations. The model's setup must have had
 * `keeps_some_layers`. */
void gt_recompute_first_layers(gt_layered_model *model, const gt_layout *layout, int64_t count);

#endif
