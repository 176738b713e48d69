/* sign: the mean magnitude, and one bit for each value. */
#include "codec/common.h"

#include <stdlib.h>

typedef struct settings {
    int block;
} settings;

static const gt_option OPTIONS[] = {{"block", GT_OPTION_CHOICE, offsetof(settings, block), 0, 0,
                                     "whole", "whole|1024|4096|16384|65536",
                                     "Values that share a mean magnitude."},
                                    {0}};

/* The body is a float32 for each block, then the sign bits. */
typedef struct layout {
    size_t block_values, block_count, bytes;
} layout;

static layout layout_for(const settings *config, size_t count) {
    size_t block = gt_sign_block_values(config->block, count);
    size_t blocks = gt_divide_up(count, block);
    return (layout){block, blocks, GT_WIRE_HEADER_BYTES + 4 * blocks + gt_divide_up(count, 8)};
}

static size_t bound(const void *config, const gt_codec_call *call) {
    return layout_for(config, call->count).bytes;
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return bound(config, call);
}

static gt_codec_cost cost(UNUSED const void *config, const gt_codec_call *call,
                          UNUSED double density) {
    return gt_passes_speed(call, (gt_passes){1 + 1.0 / 32 + 2 * GT_ON_CHIP, 4, 1.0 / 32, 1});
}

static gt_status create(UNUSED const void *config, size_t max_count, void **tile_sums) {
    *tile_sums = gt_allocate_aligned(gt_divide_up(max_count, GT_TILE) * sizeof(double));
    return *tile_sums ? GT_OK : GT_ERR_MEMORY;
}

static void read_tile(const void *context, const gt_kernels *kernels, gt_payload payload,
                      size_t first, size_t n, float *values) {
    const layout *at = context;
    const uint8_t *body = gt_wire_body(payload);
    float magnitude = ((const gt_wire_f32 *)body)[first / at->block_values];
    kernels->sign_decode(body + 4 * at->block_count + first / 8, n, magnitude, values);
}

typedef struct encoding {
    const gt_codec_call *call;
    const float *values;
    layout at;
    uint8_t *payload;
    double *tile_sums;
} encoding;

static void encode_tiles(void *context, gt_part part) {
    const encoding *job = context;
    uint8_t *signs = job->payload + GT_WIRE_HEADER_BYTES + 4 * job->at.block_count;
    for (size_t first = part.begin * GT_TILE; first < part.end * GT_TILE; first += GT_TILE) {
        size_t n = gt_min_size(GT_TILE, job->call->count - first);
        const float *tile = job->values + first;
        if (job->call->memory) {
            job->tile_sums[first / GT_TILE] = part.kernels->add_sign_encode(
                tile, job->call->memory + first, n, signs + first / 8);
            continue;
        }
        part.kernels->sign_encode(tile, n, signs + first / 8);
        job->tile_sums[first / GT_TILE] = part.kernels->sum_magnitudes(tile, n);
    }
}

static void subtract_sent(void *context, gt_part part) {
    const encoding *job = context;
    const gt_wire_f32 *means = (const gt_wire_f32 *)(job->payload + GT_WIRE_HEADER_BYTES);
    for (size_t tile = part.begin; tile < part.end; tile++) {
        size_t first = tile * GT_TILE;
        part.kernels->sign_residual(means[first / job->at.block_values],
                                    gt_min_size(GT_TILE, job->call->count - first),
                                    job->call->memory + first);
    }
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    encoding job = {call, values, layout_for(config, call->count), payload, scratch};
    gt_wire_header header = {GT_WIRE_SIGN, 0, (uint32_t)call->count, (uint32_t)job.at.block_count};
    gt_wire_u32 *means = (gt_wire_u32 *)gt_wire_write(payload, header);
    size_t tiles = gt_divide_up(call->count, GT_TILE);
    gt_workers_run(call->workers, tiles, GT_TILE, encode_tiles, &job);
    for (size_t first = 0; first < call->count; first += job.at.block_values) {
        size_t n = gt_min_size(job.at.block_values, call->count - first);
        double sum = 0;
        for (size_t i = first; i < first + n; i += GT_TILE)
            sum += job.tile_sums[i / GT_TILE];
        *means++ = isfinite(sum) ? gt_bits((float)(sum / (double)n)) : GT_NAN_BITS;
    }
    if (call->memory)
        gt_workers_run(call->workers, tiles, GT_TILE, subtract_sent, &job);
    *bytes = job.at.bytes;
    return GT_OK;
}

static gt_status decode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    layout at = layout_for(config, call->count);
    for (size_t p = 0; p < payload_count; p++) {
        gt_wire_header header;
        GT_TRY(gt_wire_check(payloads[p], GT_WIRE_SIGN, call->count, &header));
        if (header.form != 0 || header.detail != at.block_count || payloads[p].bytes != at.bytes)
            return GT_ERR_CORRUPT;
    }
    gt_decode_tiles(call, GT_TILE, read_tile, &at, payloads, payload_count, scale, values);
    return GT_OK;
}

const gt_compressor gt_compressor_sign = {
    .name = "sign",
    .help = "Sends each value's sign, and the mean magnitude.",
    .options = OPTIONS,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .create = create,
    .destroy = free,
    .encode = encode,
    .decode = decode,
};
