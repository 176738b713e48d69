/* How long a compressor takes on a GPU, from what its kernels read and write. The counts follow
 * exec/cuda/kernels, and docs/internals/gpu.md lists them. */
#ifndef GT_CODEC_PASSES_H
#define GT_CODEC_PASSES_H

#include "gradtwin/codec.h"

/* A pass is one reading or one writing of the whole tensor in GPU memory; a copy makes two. */
typedef struct gt_passes {
    double encode, feedback; /* error feedback adds the second to the first */
    double payload, finish;  /* decoding: for each payload, and once */
} gt_passes;

/* A pass through shared memory, whose bandwidth is about ten times as high. */
#define GT_ON_CHIP 0.1
/* A lone value costs the whole 32-byte sector that it lies in. */
#define GT_SECTOR_VALUES 8

static inline gt_codec_cost gt_passes_speed(const gt_codec_call *call, gt_passes passes) {
    bool feedback = call->memory || call->assume_feedback;
    return (gt_codec_cost){2 / (passes.encode + feedback * passes.feedback), 2 / passes.payload,
                           2 / passes.finish};
}

/* The passes of a selection that compacts the share `kept` of a tensor, after `readings` of it. */
static inline gt_passes gt_sparse_passes(double readings, double kept) {
    return (gt_passes){.encode = readings * (1 + 2 * GT_ON_CHIP) + 8 * kept,
                       .feedback = 2,
                       .payload = 4 * kept + 1.0 / 1024,
                       .finish = 1 + 4 * GT_ON_CHIP};
}

#endif
