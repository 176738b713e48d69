/* fp16: IEEE half precision, rounded to nearest; too large a value or sum becomes infinity. */
#include "codec/blocks.h"

static void encode_block(UNUSED const gt_blocks *blocks, const gt_kernels *kernels,
                         const float *values, UNUSED size_t first, size_t n, uint8_t *block) {
    kernels->fp16_encode(values, n, (gt_wire_u16 *)block);
}

static void decode_block(UNUSED const gt_blocks *blocks, const gt_kernels *kernels,
                         const uint8_t *block, size_t n, float *values) {
    kernels->fp16_decode((const gt_wire_u16 *)block, n, values);
}

static const gt_block_format FORMAT = {GT_WIRE_FP16, 0, 16, 16, 0, encode_block, decode_block};

static gt_blocks blocks_for(UNUSED const void *config, UNUSED const gt_codec_call *call) {
    return (gt_blocks){&FORMAT, GT_TILE, 16};
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_fp16 = {
    .name = "fp16",
    .help = "Rounds to half precision; a value or a sum beyond 65,504 becomes infinite.",
    .summable = GT_FLOAT16,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
