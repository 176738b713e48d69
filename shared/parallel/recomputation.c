/* Gives each layer the kind that its place in its chunk calls for. */
#include "parallel/recomputation.h"

void gt_recompute_first_layers(gt_layered_model *model, const gt_layout *layout, int64_t count) {
    int *kind = model->kind_of + 1; /* after the embedding */
    for (int chunk = 0; chunk < layout->pp * layout->vpp; chunk++) {
        int layers = gt_layers_of_chunk(layout, model->count - 2, true, chunk);
        int64_t own =
            layout->recomputed ? layout->recomputed[gt_stage_of_chunk(layout, chunk)] : count;
        for (int place = 0; place < layers; place++, kind++)
            *kind = *kind % GT_KEPT + (place < own ? 0 : GT_KEPT);
    }
}
