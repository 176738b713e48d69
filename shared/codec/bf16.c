/* bf16: the upper half of each float32, rounded to nearest. */
#include "codec/blocks.h"

static void encode_block(UNUSED const gt_blocks *blocks, const gt_kernels *kernels,
                         const float *values, UNUSED size_t first, size_t n, uint8_t *block) {
    kernels->bf16_encode(values, n, (gt_wire_u16 *)block);
}

static void decode_block(UNUSED const gt_blocks *blocks, const gt_kernels *kernels,
                         const uint8_t *block, size_t n, float *values) {
    kernels->bf16_decode((const gt_wire_u16 *)block, n, values);
}

static const gt_block_format FORMAT = {GT_WIRE_BF16, 0, 16, 16, 0, encode_block, decode_block};

static gt_blocks blocks_for(UNUSED const void *config, UNUSED const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, GT_TILE, 16};
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_bf16 = {
    .name = "bf16",
    .help = "Rounds to bfloat16, which has the range of float32 and 8 significant bits.",
    .summable = GT_BFLOAT16,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
