/* Whether a job fits in the memory of its GPUs. */
#ifndef GT_RUNTIME_MEMORY_H
#define GT_RUNTIME_MEMORY_H

#include "program/lifetimes.h"
#include "scenario/scenario.h"

enum { GT_LISTED_PARTS = 256 };

/* On the GPU with the least to spare. */
typedef struct gt_memory_need {
    gt_memory_peak peak;
    double needed_bytes; /* with what the allocator, CUDA and NCCL keep */
    const gt_gpu *gpu;
    int stage;
    double host_bytes, host_capacity_bytes; /* of the node with the least to spare */
    double of_parts[GT_LISTED_PARTS];       /* `needed_bytes` on each of the first gt_job_parts */
} gt_memory_need;

gt_status gt_find_memory_need(const gt_scenario *scenario, gt_memory_need *need, gt_error *error);
/* What a GPU must have for tensors of this size. */
double gt_needed_bytes(const gt_workload *workload, double peak_bytes);

/* Whether the share `headroom` of the GPU's memory, and of the host's, stays free. */
static inline bool gt_fits_with(const gt_memory_need *need, double headroom) {
    return need->needed_bytes <= (1 - headroom) * need->gpu->memory_bytes &&
           need->host_bytes <= (1 - headroom) * need->host_capacity_bytes;
}

static inline bool gt_fits(const gt_memory_need *need) {
    return gt_fits_with(need, 0);
}

#endif
