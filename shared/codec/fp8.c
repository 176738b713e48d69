/* fp8: E4M3 values, scaled so that each block's largest magnitude is the format's largest. */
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
    if (gt_block_put_scale(blocks, largest, n, block))
        kernels->fp8_encode(values, n, largest, block + 4);
}

static void decode_block(UNUSED const gt_blocks *blocks, const gt_kernels *kernels,
                         const uint8_t *block, size_t n, float *values) {
    kernels->fp8_decode(block + 4, n, *(const gt_wire_f32 *)block, values);
}

static const gt_block_format FORMAT = {GT_WIRE_FP8, 4, 8, 8, 0, encode_block, decode_block};

static gt_blocks blocks_for(const settings *config, UNUSED const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, (size_t)config->block, 8};
}

gt_blocks gt_fp8_blocks(const void *config, const gt_codec_call *call) {
    return blocks_for(config, call);
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_fp8 = {
    .name = "fp8",
    .help = "Rounds to 8-bit E4M3 floats, with a scale for each block.",
    .options = OPTIONS,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
