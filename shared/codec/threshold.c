/* threshold: the values whose magnitude is above a fixed one. */
#include "codec/sparse.h"

typedef struct settings {
    double above, passing;
} settings;

static const gt_option OPTIONS[] = {
    {"above", GT_OPTION_NUMBER, offsetof(settings, above), 0, 1e38, "0.001", NULL,
     "Values of a larger magnitude are sent."},
    {"passing", GT_OPTION_SHARE, offsetof(settings, passing), 0, 1, "100%", NULL,
     "Share of the non-zero values that a simulation without real gradients takes to be sent."},
    {0}};

static double sent_share(const settings *config, double density) {
    return config->passing * density;
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, double density) {
    return gt_sparse_bytes(call->count,
                           (size_t)((double)call->count * sent_share(config, density) + 0.5));
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, double density) {
    return gt_passes_speed(call, gt_sparse_passes(1, sent_share(config, density)));
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    gt_select_from(call, values, gt_magnitude((float)((const settings *)config)->above) + 1,
                   scratch);
    *bytes = gt_sparse_write(GT_WIRE_THRESHOLD, call->count, scratch, payload);
    return GT_OK;
}

static gt_status decode(UNUSED const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    return gt_sparse_decode(GT_WIRE_THRESHOLD, call, payloads, payload_count, scale, values);
}

const gt_compressor gt_compressor_threshold = {
    .name = "threshold",
    .help = "Sends the values above a fixed magnitude, with their positions.",
    .options = OPTIONS,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .bound = gt_sparse_bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .create = gt_selection_create,
    .destroy = gt_selection_destroy,
    .encode = encode,
    .decode = decode,
};
