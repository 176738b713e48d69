/* none: float32 values as they are. */
#include "codec/blocks.h"

static void encode_block(UNUSED const gt_blocks *blocks, UNUSED const gt_kernels *kernels,
                         const float *values, UNUSED size_t first, size_t n, uint8_t *block) {
    memcpy(block, values, n * sizeof *values);
}

static void decode_block(UNUSED const gt_blocks *blocks, UNUSED const gt_kernels *kernels,
                         const uint8_t *block, size_t n, float *values) {
    memcpy(values, block, n * sizeof *values);
}

static const gt_block_format FORMAT = {GT_WIRE_NONE, 0, 32, 32, 0, encode_block, decode_block};

static gt_blocks blocks_for(UNUSED const void *config, UNUSED const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, GT_TILE, 32};
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_none = {
    .name = "none",
    .help = "Sends float32 values unchanged.",
    .lossless = true,
    .summable = GT_FLOAT32,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
