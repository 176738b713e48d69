/* topk: the values of largest magnitude, exactly; ties go to the lower index. They are chosen from
 * the whole tensor, or from each chunk as in SparseLoCo (arXiv 2508.15706). */
#include "codec/chunked.h"
#include "codec/sparse.h"

#include <stdlib.h>

typedef struct settings {
    double keep, feedback_decay;
    int64_t chunk; /* -1 for auto */
    int bits;
} settings;

static const gt_option OPTIONS[] = {
    {"keep", GT_OPTION_SHARE, offsetof(settings, keep), 1e-9, 1, "1%", NULL,
     "Share of the values that is sent."},
    {"chunk", GT_OPTION_INTEGER, offsetof(settings, chunk), 8, GT_CHUNK_VALUES_MAX, "auto", "auto",
     "Values in a row that keep their own share; auto is the whole tensor at 32 bits, else 4096."},
    {"bits", GT_OPTION_CHOICE, offsetof(settings, bits), 0, 0, "32", GT_CHUNK_BITS_CHOICES,
     "Bits of each value that is sent."},
    {"feedback_decay", GT_OPTION_NUMBER, offsetof(settings, feedback_decay), 0, 1, "1", NULL,
     "Multiplies the error feedback before each use; SparseLoCo has 0.95."},
    {0}};

static double level(const void *config) {
    return ((const settings *)config)->keep;
}

gt_chunking gt_topk_chunking(const void *stored, const gt_codec_call *call) {
    const settings *config = stored;
    uint32_t bits = gt_chunk_bits(config->bits);
    size_t chunk = config->chunk > 0 ? (size_t)config->chunk : bits < 32 ? GT_CHUNK_VALUES_MAX : 0;
    return (gt_chunking){.id = GT_WIRE_TOPK_CHUNKS,
                         .chunk = (uint32_t)chunk,
                         .kept = (uint32_t)gt_kept_count(chunk, gt_call_level(call, config->keep)),
                         .bits = bits,
                         .feedback_decay = (float)config->feedback_decay};
}

static size_t kept_count(const void *config, const gt_codec_call *call) {
    return gt_kept_count(call->count, gt_call_level(call, level(config)));
}

static size_t bound(const void *config, const gt_codec_call *call) {
    gt_chunking how = gt_topk_chunking(config, call);
    return how.chunk ? gt_chunked_bound(how, call) : gt_sparse_bound(config, call);
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    gt_chunking how = gt_topk_chunking(config, call);
    return how.chunk ? gt_chunked_bytes(how, call)
                     : gt_sparse_bytes(call->count, kept_count(config, call));
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    double kept = gt_call_level(call, level(config));
    gt_passes in_chunks = {1 + kept + 13 * GT_ON_CHIP, 2, 2 * kept, 1 + 2 * GT_ON_CHIP};
    return gt_passes_speed(call, gt_topk_chunking(config, call).chunk ? in_chunks
                                                                      : gt_sparse_passes(2, kept));
}

/* The settings need one of the two. */
typedef struct workspace {
    void *selection;
    gt_chunked *chunked;
} workspace;

static gt_status create(const void *config, size_t max_count, void **scratch) {
    workspace *space = *scratch = calloc(1, sizeof *space);
    if (!space)
        return GT_ERR_MEMORY;
    return gt_topk_chunking(config, &(gt_codec_call){0}).chunk
               ? gt_chunked_create(GT_WIRE_TOPK_CHUNKS, &space->chunked)
               : gt_selection_create(config, max_count, &space->selection);
}

static gt_status add_threads(void *scratch, int threads) {
    workspace *space = scratch;
    return space->chunked ? gt_chunked_add_threads(space->chunked, threads) : GT_OK;
}

static void destroy(void *scratch) {
    workspace *space = scratch;
    if (space->chunked)
        gt_chunked_destroy(space->chunked);
    gt_selection_destroy(space->selection);
    free(space);
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    const workspace *space = scratch;
    gt_chunking how = gt_topk_chunking(config, call);
    if (how.chunk) {
        *bytes = gt_chunked_encode(how, space->chunked, call, values, payload);
        return GT_OK;
    }
    if (call->memory && how.feedback_decay != 1)
        call->workers->kernels->scale(call->memory, how.feedback_decay, call->count, call->memory);
    gt_select_largest(call, values, kept_count(config, call), space->selection);
    *bytes = gt_sparse_write(GT_WIRE_TOPK, call->count, space->selection, payload);
    return GT_OK;
}

static gt_status decode(const void *config, void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    const workspace *space = scratch;
    if (space->chunked)
        return gt_chunked_decode(gt_topk_chunking(config, call), space->chunked, call, payloads,
                                 payload_count, scale, values);
    return gt_sparse_decode(GT_WIRE_TOPK, call, payloads, payload_count, scale, values);
}

const gt_compressor gt_compressor_topk = {
    .name = "topk",
    .help = "Sends the values of largest magnitude, with their positions.",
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
