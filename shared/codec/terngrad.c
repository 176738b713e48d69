/* terngrad: each value becomes zero or, with the chance that keeps its mean, its block's scale. */
#include "codec/stochastic.h"

typedef struct settings {
    int64_t block;
} settings;

static const gt_option OPTIONS[] = {{"block", GT_OPTION_INTEGER, offsetof(settings, block), 8,
                                     GT_TILE, "1024", NULL, "Values that share a scale."},
                                    {0}};

static void encode_block(const gt_blocks *blocks, const gt_kernels *kernels, const float *values,
                         size_t first, size_t n, uint8_t *block) {
    float largest = gt_float(kernels->max_magnitude(values, n));
    gt_stochastic_encode_block(blocks, kernels, values, first, n, largest, block);
}

static const gt_block_format FORMAT = {GT_WIRE_TERNGRAD,          4, 2, 2, 0, encode_block,
                                       gt_stochastic_decode_block};

static gt_blocks blocks_for(const settings *config, const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, (size_t)config->block, 2, 0, config, gt_own_key(call)};
}

gt_blocks gt_terngrad_blocks(const void *config, const gt_codec_call *call) {
    return blocks_for(config, call);
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_terngrad = {
    .name = "terngrad",
    .help = "Sends -1, 0 or +1 times its block's largest magnitude, at random and without bias.",
    .options = OPTIONS,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
