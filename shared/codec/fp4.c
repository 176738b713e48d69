/* fp4: E3M0 values, a sign and three bits of exponent, as shares of each block's largest magnitude.
 * Streaming DiLoCo (arXiv 2501.18512) sends these. */
#include "codec/blocks.h"

typedef struct settings {
    int64_t block;
} settings;

static const gt_option OPTIONS[] = {{"block", GT_OPTION_INTEGER, offsetof(settings, block), 8,
                                     GT_TILE, "512", NULL, "Values that share a scale."},
                                    {0}};

static void encode_block(const gt_blocks *blocks, const gt_kernels *kernels, const float *values,
                         UNUSED size_t first, size_t n, uint8_t *block) {
    float largest = gt_float(kernels->max_magnitude(values, n));
    if (!gt_block_put_scale(blocks, largest, n, block))
        return;
    GT_ALIGNED uint32_t codes[GT_TILE];
    kernels->fp4_encode(values, n, largest, codes);
    kernels->pack(codes, n, blocks->bits, block + 4);
}

static void decode_block(const gt_blocks *blocks, const gt_kernels *kernels, const uint8_t *block,
                         size_t n, float *values) {
    GT_ALIGNED uint32_t codes[GT_TILE];
    kernels->unpack(block + 4, n, blocks->bits, codes);
    kernels->range_decode(codes, n, gt_fp4_range(), values);
    kernels->scale(values, *(const gt_wire_f32 *)block, n, values);
}

static const gt_block_format FORMAT = {GT_WIRE_FP4, 4, 4, 4, 0, encode_block, decode_block};

static gt_blocks blocks_for(const settings *config, UNUSED const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, (size_t)config->block, 4};
}

gt_blocks gt_fp4_blocks(const void *config, const gt_codec_call *call) {
    return blocks_for(config, call);
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_fp4 = {
    .name = "fp4",
    .help = "Rounds to 4-bit E3M0 floats, with a scale for each block.",
    .options = OPTIONS,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
