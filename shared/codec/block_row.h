/* The functions of a block format's row. Include it after defining the format and `blocks_for`. */
#ifndef GT_CODEC_BLOCK_ROW_H
#define GT_CODEC_BLOCK_ROW_H

#include "codec/blocks.h"

static size_t bound(const void *config, const gt_codec_call *call) {
    gt_blocks widest = blocks_for(config, call);
    widest.bits = widest.format->max_bits;
    return gt_blocks_bytes(widest, call->count);
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return gt_blocks_bytes(blocks_for(config, call), call->count);
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    gt_blocks blocks = blocks_for(config, call);
    double sent = blocks.bits / 32.0;
    double chip = blocks.format->prefix_bytes ? GT_ON_CHIP : 0; /* to find a scale, and to pack */
    return gt_passes_speed(call,
                           (gt_passes){1 + sent + 5 * chip, 2, sent + 2 * chip, 1 + 2 * chip});
}

static gt_status encode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    return gt_blocks_encode(blocks_for(config, call), call, values, payload, bytes);
}

static gt_status decode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    return gt_blocks_decode(blocks_for(config, call), call, payloads, payload_count, scale, values);
}

#endif
