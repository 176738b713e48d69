/* randomk: the values at positions that every rank draws alike, so that payloads can be summed. */
#include "codec/common.h"

typedef struct settings {
    double keep;
} settings;

static const gt_option OPTIONS[] = {{"keep", GT_OPTION_SHARE, offsetof(settings, keep), 1e-9, 1,
                                     "1%", NULL, "Share of the values that is sent."},
                                    {0}};

static double level(const void *config) {
    return ((const settings *)config)->keep;
}

static size_t kept_count(const void *config, const gt_codec_call *call) {
    return gt_kept_count(call->count, gt_call_level(call, level(config)));
}

static size_t bound(UNUSED const void *config, const gt_codec_call *call) {
    return GT_WIRE_HEADER_BYTES + 4 * call->count;
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return GT_WIRE_HEADER_BYTES + 4 * kept_count(config, call);
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    double kept = gt_call_level(call, level(config)), touched = fmin(GT_SECTOR_VALUES * kept, 1);
    return gt_passes_speed(call, (gt_passes){1 + touched + kept, 2, 2 * touched + kept, 3});
}

typedef struct encoding {
    const gt_codec_call *call;
    const float *values;
    uint32_t kept;
    gt_wire_f32 *body;
    bool overflowed[GT_CODEC_MAX_THREADS];
} encoding;

/* An overflow must reach the output wherever it lies, so every value is looked at. */
static void scan_tiles(void *context, gt_part part) {
    encoding *job = context;
    for (size_t first = part.begin * GT_TILE; first < part.end * GT_TILE; first += GT_TILE) {
        size_t n = gt_min_size(GT_TILE, job->call->count - first);
        float *memory = job->call->memory ? job->call->memory + first : NULL;
        if (memory)
            part.kernels->add(job->values + first, memory, n, memory);
        if (part.kernels->max_magnitude(memory ? memory : job->values + first, n) >=
            GT_INFINITY_BITS)
            job->overflowed[part.index] = true;
    }
}

static void gather(void *context, gt_part part) {
    const encoding *job = context;
    uint64_t key = gt_shared_key(job->call);
    float *memory = job->call->memory;
    uint32_t kept = job->kept, count = (uint32_t)job->call->count;
    for (size_t i = part.begin; i < part.end; i++) {
        uint32_t at = gt_random_position(key, (uint32_t)i, kept, count);
        job->body[i] = memory ? memory[at] : job->values[at];
        if (memory)
            memory[at] = 0;
    }
}

static gt_status encode(const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    uint32_t kept = (uint32_t)kept_count(config, call);
    gt_wire_header header = {GT_WIRE_RANDOMK, (uint8_t)gt_shared_key(call), (uint32_t)call->count,
                             kept};
    encoding job = {call, values, kept, (gt_wire_f32 *)gt_wire_write(payload, header)};
    gt_workers_run(call->workers, gt_divide_up(call->count, GT_TILE), GT_TILE, scan_tiles, &job);
    gt_workers_run(call->workers, kept, 16, gather, &job);
    if (memchr(job.overflowed, true, sizeof job.overflowed)) {
        job.body[0] = gt_float(GT_NAN_BITS);
        if (call->memory)
            gt_zero_unless_finite(call->memory, call->count);
    }
    *bytes = expected_bytes(config, call, 1);
    return GT_OK;
}

static gt_status decode(UNUSED const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    uint64_t key = gt_shared_key(call);
    for (size_t p = 0; p < payload_count; p++) {
        gt_wire_header header;
        GT_TRY(gt_wire_check(payloads[p], GT_WIRE_RANDOMK, call->count, &header));
        if (header.form != (uint8_t)key || header.detail > call->count ||
            payloads[p].bytes != GT_WIRE_HEADER_BYTES + 4 * (size_t)header.detail)
            return GT_ERR_CORRUPT;
    }
    if (call->count == 0)
        return GT_OK;
    memset(values, 0, call->count * sizeof *values);
    float factor = payload_count == 1 ? scale : 1; /* one payload needs no pass to scale it */
    for (size_t p = 0; p < payload_count; p++) {
        const gt_wire_f32 *body = (const gt_wire_f32 *)gt_wire_body(payloads[p]);
        uint32_t kept = gt_wire_read(payloads[p]).detail;
        for (uint32_t i = 0; i < kept; i++)
            values[gt_random_position(key, i, kept, (uint32_t)call->count)] += factor * body[i];
    }
    if (factor != scale)
        call->workers->kernels->scale(values, scale, call->count, values);
    return GT_OK;
}

const gt_compressor gt_compressor_randomk = {
    .name = "randomk",
    .help = "Sends the values at random positions that all ranks share.",
    .options = OPTIONS,
    .summable = GT_FLOAT32,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .level = level,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
