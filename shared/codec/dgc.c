/* dgc: deep gradient compression (Lin et al. 2018), which is top-k of a local momentum. */
#include "codec/sparse.h"

#define WARMUP_FIRST_KEEP 0.25

typedef struct settings {
    double keep, momentum, clip;
    int64_t warmup;
} settings;

static const gt_option OPTIONS[] = {
    {"keep", GT_OPTION_SHARE, offsetof(settings, keep), 1e-9, 1, "0.1%", NULL,
     "Share of the values that is sent."},
    {"momentum", GT_OPTION_NUMBER, offsetof(settings, momentum), 0, 0.9999, "0.9", NULL,
     "Momentum applied before choosing; it takes the place of the optimiser's."},
    {"clip", GT_OPTION_NUMBER, offsetof(settings, clip), 0, 1e38, "0", NULL,
     "Largest L2 norm of one rank's gradient in a bucket; 0 does not clip."},
    {"warmup", GT_OPTION_INTEGER, offsetof(settings, warmup), 0, 1e9, "0", NULL,
     "Steps over which the share sent falls exponentially from 25% to keep."},
    {0}};

static double level(const void *config) {
    return ((const settings *)config)->keep;
}

static double keep_now(const settings *config, const gt_codec_call *call) {
    double keep = gt_call_level(call, config->keep);
    if (call->step >= (uint64_t)config->warmup || keep >= WARMUP_FIRST_KEEP)
        return keep;
    return WARMUP_FIRST_KEEP *
           pow(keep / WARMUP_FIRST_KEEP, (double)call->step / (double)config->warmup);
}

size_t gt_dgc_kept_count(const void *config, const gt_codec_call *call) {
    return gt_kept_count(call->count, keep_now(config, call));
}

static size_t state_count(UNUSED const void *config, const gt_codec_call *call) {
    return call->count;
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return gt_sparse_bytes(call->count, gt_dgc_kept_count(config, call));
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    gt_passes passes = gt_sparse_passes(2, keep_now(config, call));
    passes.encode += 3; /* the momentum */
    return gt_passes_speed(call, passes);
}

static float clip_factor(const settings *config, const gt_codec_call *call, const float *values) {
    if (config->clip == 0)
        return 1;
    double norm = sqrt(call->workers->kernels->sum_squares(values, call->count));
    return isfinite(norm) && norm > config->clip ? (float)(config->clip / norm) : 1;
}

typedef struct update {
    const gt_codec_call *call;
    const float *values;
    float momentum, clip_factor;
} update;

static void update_velocity(void *context, gt_part part) {
    const update *job = context;
    for (size_t first = part.begin * GT_TILE; first < part.end * GT_TILE; first += GT_TILE) {
        size_t n = gt_min_size(GT_TILE, job->call->count - first);
        float *velocity = job->call->state + first;
        part.kernels->scale(velocity, job->momentum, n, velocity);
        part.kernels->add_scaled(job->values + first, job->clip_factor, n, velocity);
    }
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    if (!call->state && call->count > 0)
        return GT_ERR_INPUT;
    update job = {call, values, (float)((const settings *)config)->momentum,
                  clip_factor(config, call, values)};
    gt_workers_run(call->workers, gt_divide_up(call->count, GT_TILE), GT_TILE, update_velocity,
                   &job);
    gt_select_largest(call, call->state, gt_dgc_kept_count(config, call), scratch);
    gt_selection_forget(call, scratch, call->state); /* momentum masking */
    *bytes = gt_sparse_write(GT_WIRE_DGC, call->count, scratch, payload);
    return GT_OK;
}

static gt_status decode(UNUSED const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    return gt_sparse_decode(GT_WIRE_DGC, call, payloads, payload_count, scale, values);
}

const gt_compressor gt_compressor_dgc = {
    .name = "dgc",
    .help = "Top-k with momentum correction and masking, local clipping and warm-up.",
    .options = OPTIONS,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .state_per_value = true,
    .level = level,
    .state_count = state_count,
    .bound = gt_sparse_bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .create = gt_selection_create,
    .destroy = gt_selection_destroy,
    .encode = encode,
    .decode = decode,
};
