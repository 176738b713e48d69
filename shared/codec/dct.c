/* dct: the largest DCT coefficients of each chunk of each tensor, as in DeMo (arXiv 2411.19870). */
#include "codec/chunked.h"

enum { OVER_RANKS, OVER_SENDERS };

typedef struct settings {
    double keep, feedback_decay;
    int64_t chunk;
    int bits, average;
} settings;

static const gt_option OPTIONS[] = {
    {"keep", GT_OPTION_SHARE, offsetof(settings, keep), 1e-9, 1, "0.78%", NULL,
     "Share of a full chunk's coefficients that is sent; a smaller chunk sends as many."},
    {"chunk", GT_OPTION_INTEGER, offsetof(settings, chunk), 8, GT_DCT_SIDE_MAX, "64", NULL,
     "The longest side of a chunk."},
    {"bits", GT_OPTION_CHOICE, offsetof(settings, bits), 0, 0, "32", GT_CHUNK_BITS_CHOICES,
     "Bits of each coefficient that is sent."},
    {"feedback_decay", GT_OPTION_NUMBER, offsetof(settings, feedback_decay), 0, 1, "1", NULL,
     "Multiplies the error feedback before each use; 0.999 with `optimizer: demo`."},
    {"average", GT_OPTION_CHOICE, offsetof(settings, average), 0, 0, "ranks", "ranks|senders",
     "Whom a coefficient's mean counts: all ranks, or with `optimizer: demo` those that sent it."},
    {0}};

static double level(const void *config) {
    return ((const settings *)config)->keep;
}

gt_chunking gt_dct_chunking(const void *stored, const gt_codec_call *call) {
    const settings *config = stored;
    size_t full = (size_t)(config->chunk * config->chunk);
    return (gt_chunking){.id = GT_WIRE_DCT,
                         .chunk = (uint32_t)config->chunk,
                         .kept = (uint32_t)gt_kept_count(full, gt_call_level(call, config->keep)),
                         .bits = gt_chunk_bits(config->bits),
                         .feedback_decay = (float)config->feedback_decay,
                         .over_senders = config->average == OVER_SENDERS};
}

static size_t bound(const void *config, const gt_codec_call *call) {
    return gt_chunked_bound(gt_dct_chunking(config, call), call);
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return gt_chunked_bytes(gt_dct_chunking(config, call), call);
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    double sent = 1.3 * gt_call_level(call, level(config)); /* a value and its position */
    return gt_passes_speed(call, (gt_passes){1 + sent + 35 * GT_ON_CHIP, 2 + 20 * GT_ON_CHIP,
                                             2 * sent, 1 + 15 * GT_ON_CHIP});
}

static gt_status create(UNUSED const void *config, UNUSED size_t max_count, void **scratch) {
    gt_chunked *made;
    gt_status status = gt_chunked_create(GT_WIRE_DCT, &made);
    *scratch = made;
    return status;
}

static gt_status add_threads(void *scratch, int threads) {
    return gt_chunked_add_threads(scratch, threads);
}

static void destroy(void *scratch) {
    gt_chunked_destroy(scratch);
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    *bytes = gt_chunked_encode(gt_dct_chunking(config, call), scratch, call, values, payload);
    return GT_OK;
}

static gt_status decode(const void *config, void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    return gt_chunked_decode(gt_dct_chunking(config, call), scratch, call, payloads, payload_count,
                             scale, values);
}

const gt_compressor gt_compressor_dct = {
    .name = "dct",
    .help = "Sends the largest cosine coefficients of each chunk of each tensor.",
    .options = OPTIONS,
    .feedback_by_default = true,
    .fuses_feedback = true,
    .level = level,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .create = create,
    .add_threads = add_threads,
    .destroy = destroy,
    .encode = encode,
    .decode = decode,
};
