/* qsgd: a norm for each block, and each value rounded at random to a level of it. */
#include "codec/stochastic.h"

#include <float.h>

enum { MIN_BITS = 2, MAX_BITS = 16 };
enum { NORM_MAX, NORM_L2 };

typedef struct settings {
    int64_t bits, block;
    int norm;
} settings;

static const gt_option OPTIONS[] = {
    {"bits", GT_OPTION_INTEGER, offsetof(settings, bits), MIN_BITS, MAX_BITS, "4", NULL,
     "Bits of each value, its sign included."},
    {"block", GT_OPTION_INTEGER, offsetof(settings, block), 8, GT_TILE, "512", NULL,
     "Values that share a norm."},
    {"norm", GT_OPTION_CHOICE, offsetof(settings, norm), 0, 0, "max", "max|l2",
     "The block's largest magnitude, or its length, which gives a larger error."},
    {0}};

static void encode_block(const gt_blocks *blocks, const gt_kernels *kernels, const float *values,
                         size_t first, size_t n, uint8_t *block) {
    float norm = gt_float(kernels->max_magnitude(values, n));
    if (((const settings *)blocks->config)->norm == NORM_L2 && isfinite(norm))
        norm = (float)fmin(sqrt(kernels->sum_squares(values, n)), FLT_MAX);
    gt_stochastic_encode_block(blocks, kernels, values, first, n, norm, block);
}

static const gt_block_format FORMAT = {
    GT_WIRE_QSGD, 4, MIN_BITS, MAX_BITS, 0, encode_block, gt_stochastic_decode_block};

static gt_blocks blocks_for(const settings *config, const gt_codec_call *call) {
    int bits = gt_call_bits(call, config->bits, MIN_BITS, MAX_BITS);
    return (gt_blocks){&FORMAT, (size_t)config->block, bits, 0, config, gt_own_key(call)};
}

static double level(const void *config) {
    return (double)((const settings *)config)->bits / 32;
}

gt_blocks gt_qsgd_blocks(const void *config, const gt_codec_call *call) {
    return blocks_for(config, call);
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_qsgd = {
    .name = "qsgd",
    .help = "Rounds each value at random to a few levels of its block's norm, without bias.",
    .options = OPTIONS,
    .fuses_feedback = true,
    .level = level,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
