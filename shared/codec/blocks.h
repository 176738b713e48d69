/* Runs the formats that send every value: blocks of one size, each a prefix word and codes. */
#ifndef GT_CODEC_BLOCKS_H
#define GT_CODEC_BLOCKS_H

#include "codec/common.h"

typedef struct gt_blocks gt_blocks;

typedef struct gt_block_format {
    gt_wire_id id;
    size_t prefix_bytes;    /* 0, or 4 for a scale or a range */
    int min_bits, max_bits; /* that a header may name */
    int max_mantissa;
    void (*encode)(const gt_blocks *blocks, const gt_kernels *kernels, const float *values,
                   size_t first, size_t n, uint8_t *block);
    void (*decode)(const gt_blocks *blocks, const gt_kernels *kernels, const uint8_t *block,
                   size_t n, float *values);
} gt_block_format;

/* A format with the settings of one payload. */
struct gt_blocks {
    const gt_block_format *format;
    size_t length; /* values in a block, at most GT_TILE */
    int bits, mantissa;
    const void *config; /* for encoders only, as is the key */
    uint64_t key;
};

/* The blocks in which a call encodes, for the GPU's kernels. */
typedef gt_blocks gt_blocks_for_call(const void *config, const gt_codec_call *call);
gt_blocks_for_call gt_fp8_blocks, gt_fp4_blocks, gt_qsgd_blocks, gt_terngrad_blocks,
    gt_rangefloat_blocks;

size_t gt_blocks_bytes(gt_blocks blocks, size_t count);
gt_status gt_blocks_encode(gt_blocks blocks, const gt_codec_call *call, const float *values,
                           void *payload, size_t *bytes);
/* Takes the bits and the mantissa from each payload. */
gt_status gt_blocks_decode(gt_blocks blocks, const gt_codec_call *call, const gt_payload *payloads,
                           size_t payload_count, float scale, float *values);

/* Writes a block's scale. If it is zero or not finite, also writes codes of zero, which then
 * decode as zero or NaN, and returns false. */
bool gt_block_put_scale(const gt_blocks *blocks, float scale, size_t n, uint8_t *block);

#endif
