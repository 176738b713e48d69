/* fft: the strongest frequencies of each block, as range-based floats (Wang et al., HPDC 2020).
 * Receivers add spectra, so any number of payloads takes one inverse transform. */
#include "codec/fft_format.h"
#include "codec/select.h"

#include <float.h>
#include <stdlib.h>

typedef struct settings {
    double keep;
    int64_t bits;
    int block;
} settings;

static const gt_option OPTIONS[] = {
    {"keep", GT_OPTION_SHARE, offsetof(settings, keep), 1e-9, 1, "15%", NULL,
     "Share of the frequencies that is sent."},
    {"bits", GT_OPTION_INTEGER, offsetof(settings, bits), GT_FFT_MIN_BITS, GT_FFT_MAX_BITS, "10",
     NULL, "Bits of each real and each imaginary part."},
    {"block", GT_OPTION_CHOICE, offsetof(settings, block), 0, 0, "1024",
     "whole|64|128|256|512|1024|2048|4096|8192|16384|32768|65536", "Values in one transform."},
    {0}};

enum { PREFETCH_DOSE_LINES = 10 };

static double level(const void *config) {
    return ((const settings *)config)->keep;
}

gt_fft_format gt_fft_format_for(const void *stored, const gt_codec_call *call) {
    const settings *config = stored;
    uint32_t keep = (uint32_t)ceil(gt_call_level(call, config->keep) * GT_FFT_KEEP_ONE);
    return (gt_fft_format){(int)config->bits, config->block, keep};
}

static size_t bound(const void *config, const gt_codec_call *call) {
    gt_fft_format format = gt_fft_format_for(config, call);
    format.keep = GT_FFT_KEEP_ONE;
    gt_fft_layout at = gt_fft_layout_for(format, call->count);
    return at.bytes + at.full_count * gt_divide_up(at.full.coefficients, 8) +
           gt_divide_up(at.last.coefficients, 8);
}

static size_t expected_bytes(const void *config, const gt_codec_call *call, UNUSED double density) {
    return gt_fft_layout_for(gt_fft_format_for(config, call), call->count).bytes;
}

static gt_codec_cost cost(const void *config, const gt_codec_call *call, UNUSED double density) {
    double sent = gt_call_level(call, level(config)) / 3 + 1.0 / 64;
    gt_passes in_blocks = {5 + sent + 12 * GT_ON_CHIP, 8, 2 * sent, 5};
    /* A whole spectrum has one multiprocessor of about a hundred, for all but the transform. */
    gt_passes whole = {500, 250, 50, 150};
    return gt_passes_speed(call, ((const settings *)config)->block ? in_blocks : whole);
}

/* One thread's arrays, each as long as the largest transform. */
typedef struct room {
    float *signal, *spectrum, *parts, *wanted;
    uint32_t *codes;
    gt_selection *selection;
} room;

static gt_transform_arrays arrays_of(const room *in) {
    return (gt_transform_arrays){in->signal, in->spectrum, in->parts};
}

typedef struct workspace {
    gt_transform *transform;
    size_t largest_size;
    room rooms[GT_CODEC_MAX_THREADS];
} workspace;

static void destroy(void *scratch) {
    workspace *space = scratch;
    for (int i = 0; i < GT_CODEC_MAX_THREADS; i++) {
        free(space->rooms[i].signal);
        gt_selection_destroy(space->rooms[i].selection);
    }
    gt_transform_destroy(space->transform);
    free(space);
}

static gt_status create(const void *config, size_t max_count, void **scratch) {
    workspace *space = *scratch = calloc(1, sizeof *space);
    if (!space)
        return GT_ERR_MEMORY;
    size_t block = gt_fft_block_values(gt_fft_format_for(config, &(gt_codec_call){0}), max_count);
    space->largest_size = gt_transform_size(gt_min_size(block, max_count));
    return gt_transform_create(space->largest_size, &space->transform);
}

static gt_status add_threads(void *scratch, int threads) {
    workspace *space = scratch;
    size_t length = (space->largest_size / 16 + 2) * 16;
    for (int i = 0; i < threads; i++) {
        void *selection;
        GT_TRY(gt_selection_create(NULL, space->largest_size / 2, &selection));
        space->rooms[i].selection = selection;
        float *all = gt_allocate_aligned(5 * length * sizeof *all);
        if (!all)
            return GT_ERR_MEMORY;
        space->rooms[i] = (room){all,
                                 all + length,
                                 all + 2 * length,
                                 all + 3 * length,
                                 (uint32_t *)(all + 4 * length),
                                 selection};
    }
    return GT_OK;
}

static void write_positions(const gt_kernels *kernels, const gt_fft_block *block,
                            const uint32_t *indices, uint8_t *positions) {
    if (block->index_bits) {
        kernels->pack(indices, block->kept, block->index_bits, positions);
    } else if (block->position_bytes) {
        gt_bitmap_mark(indices, block->kept, positions, block->position_bytes);
    }
}

static void read_positions(const gt_kernels *kernels, const gt_fft_block *block,
                           const uint8_t *positions, uint32_t *indices) {
    if (block->index_bits)
        kernels->unpack(positions, block->kept, block->index_bits, indices);
    else if (block->position_bytes)
        gt_bitmap_positions(positions, block->position_bytes, indices);
    else
        for (size_t i = 0; i < block->kept; i++)
            indices[i] = (uint32_t)i;
}

static void prefetch_dose(gt_prefetcher *next) {
    gt_prefetch_lines(next, PREFETCH_DOSE_LINES);
}

/* Leaves the kept coefficients in `parts`, at most 1 in magnitude, and returns their scale. */
static float strongest(const gt_kernels *kernels, const gt_transform *transform, const room *in,
                       const gt_fft_block *block, const float *values, size_t n,
                       gt_prefetcher *next) {
    uint32_t largest = kernels->max_magnitude(values, n);
    if (largest == 0 || largest >= GT_INFINITY_BITS) {
        for (size_t i = 0; i < block->kept; i++)
            in->selection->indices[i] = (uint32_t)i;
        memset(in->parts, 0, 2 * block->kept * sizeof(float));
        return largest ? gt_float(GT_NAN_BITS) : 0;
    }
    /* A power of two brings the values near 1, so that no sum or square overflows or vanishes. */
    float factor = gt_float((254 - (uint32_t)gt_min_size(largest >> 23, 253)) << 23);
    kernels->scale(values, factor, n, in->signal);
    memset(in->signal + n, 0, (block->size - n) * sizeof(float));
    prefetch_dose(next);
    gt_transform_forward(transform, kernels, block->size, arrays_of(in));
    prefetch_dose(next);
    float *power = in->signal;
    kernels->power(in->spectrum, block->coefficients, power);
    power[0] /= 2; /* every other coefficient stands for its mirror image too */
    prefetch_dose(next);
    gt_select_among(kernels, power, block->coefficients, block->kept, in->selection);
    prefetch_dose(next);
    const uint32_t *indices = in->selection->indices;
    for (size_t i = 0; i < block->kept; i++)
        memcpy(in->parts + 2 * i, in->spectrum + 2 * (size_t)indices[i], 2 * sizeof(float));
    float top = gt_float(kernels->max_magnitude(in->parts, 2 * block->kept));
    kernels->scale(in->parts, 1 / top, 2 * block->kept, in->parts);
    return (float)fmin((double)top / factor / (double)block->size, FLT_MAX);
}

/* Adds the coefficients that `codes` and the selection's indices stand for to the spectrum. */
static void add_codes(const gt_kernels *kernels, const room *in, size_t kept, gt_float_range range,
                      float scale) {
    const uint32_t *indices = in->selection->indices;
    const float *restrict parts = in->parts;
    float *restrict spectrum = in->spectrum;
    kernels->range_decode(in->codes, 2 * kept, range, in->parts);
    for (size_t i = 0; i < kept; i++) {
        spectrum[2 * (size_t)indices[i]] += parts[2 * i] * scale;
        spectrum[2 * (size_t)indices[i] + 1] += parts[2 * i + 1] * scale;
    }
}

typedef struct encoding {
    const workspace *space;
    const gt_codec_call *call;
    gt_fft_layout at;
    const float *values;
    uint8_t *body;
} encoding;

static void encode_blocks(void *context, gt_part part) {
    const encoding *job = context;
    const gt_kernels *kernels = part.kernels;
    const room *in = &job->space->rooms[part.index];
    for (size_t b = part.begin; b < part.end; b++) {
        const gt_fft_block *block = b < job->at.full_count ? &job->at.full : &job->at.last;
        size_t first = b * job->at.block_values;
        size_t n = gt_min_size(job->at.block_values, job->call->count - first);
        uint8_t *bytes = job->body + b * job->at.full.bytes;
        float *memory = job->call->memory ? job->call->memory + first : NULL;
        gt_prefetcher next = gt_prefetcher_after(job->values + first, memory, (gt_rows){1, n, n});
        if (memory)
            kernels->add(job->values + first, memory, n, in->wanted);
        prefetch_dose(&next);
        float scale = strongest(kernels, job->space->transform, in, block,
                                memory ? in->wanted : job->values + first, n, &next);
        *(gt_wire_f32 *)bytes = scale;
        write_positions(kernels, block, in->selection->indices, bytes + 4);
        prefetch_dose(&next);
        kernels->range_encode(in->parts, 2 * block->kept, job->at.range, in->codes);
        kernels->pack(in->codes, 2 * block->kept, job->at.range.bits,
                      bytes + 4 + block->position_bytes);
        if (memory) {
            prefetch_dose(&next);
            memset(in->spectrum, 0, block->size * sizeof(float));
            add_codes(kernels, in, block->kept, job->at.range, scale);
            prefetch_dose(&next);
            gt_transform_inverse(job->space->transform, kernels, block->size, arrays_of(in));
            kernels->residual(in->wanted, in->signal, n, memory);
        }
    }
}

static gt_status encode(const void *config, void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    gt_fft_format format = gt_fft_format_for(config, call);
    encoding job = {scratch, call, gt_fft_layout_for(format, call->count), values,
                    gt_wire_write(payload, gt_fft_header(format, call->count))};
    gt_workers_run(call->workers, job.at.block_count, job.at.block_values, encode_blocks, &job);
    *bytes = job.at.bytes;
    return GT_OK;
}

static bool positions_valid(const gt_kernels *kernels, const gt_fft_block *block,
                            const uint8_t *positions, uint32_t *indices) {
    if (!block->index_bits)
        return !block->position_bytes ||
               gt_wire_bitmap_valid(kernels, positions, block->coefficients, block->kept);
    read_positions(kernels, block, positions, indices);
    unsigned wrong = indices[block->kept - 1] >= block->coefficients;
    for (size_t i = 1; i < block->kept; i++)
        wrong |= indices[i] <= indices[i - 1];
    return !wrong;
}

static gt_status check(const settings *config, const workspace *space, const gt_codec_call *call,
                       gt_payload payload) {
    gt_wire_header header;
    GT_TRY(gt_wire_check(payload, GT_WIRE_FFT, call->count, &header));
    gt_fft_format format = gt_fft_format_of(header);
    if (!gt_fft_format_valid(format, config->block))
        return GT_ERR_CORRUPT;
    gt_fft_layout at = gt_fft_layout_for(format, call->count);
    if (payload.bytes != at.bytes)
        return GT_ERR_CORRUPT;
    for (size_t b = 0; b < at.block_count; b++)
        if (!positions_valid(call->workers->kernels, b < at.full_count ? &at.full : &at.last,
                             gt_wire_body(payload) + b * at.full.bytes + 4, space->rooms[0].codes))
            return GT_ERR_CORRUPT;
    return GT_OK;
}

typedef struct decoding {
    const workspace *space;
    size_t count;
    const gt_payload *payloads;
    size_t payload_count;
    float scale;
    float *values;
} decoding;

static void decode_blocks(void *context, gt_part part) {
    const decoding *job = context;
    const gt_kernels *kernels = part.kernels;
    const room *in = &job->space->rooms[part.index];
    gt_wire_header known = gt_wire_read(job->payloads[0]);
    gt_fft_layout at = gt_fft_layout_for(gt_fft_format_of(known), job->count);
    for (size_t b = part.begin; b < part.end; b++) {
        const gt_fft_block *block = b < at.full_count ? &at.full : &at.last;
        memset(in->spectrum, 0, block->size * sizeof(float));
        for (size_t p = 0; p < job->payload_count; p++) {
            gt_wire_header header = gt_wire_read(job->payloads[p]);
            if (header.form != known.form || header.detail != known.detail) {
                known = header;
                at = gt_fft_layout_for(gt_fft_format_of(known), job->count);
            }
            const uint8_t *bytes = gt_wire_body(job->payloads[p]) + b * at.full.bytes;
            read_positions(kernels, block, bytes + 4, in->selection->indices);
            kernels->unpack(bytes + 4 + block->position_bytes, 2 * block->kept, at.range.bits,
                            in->codes);
            add_codes(kernels, in, block->kept, at.range, *(const gt_wire_f32 *)bytes);
        }
        size_t first = b * at.block_values;
        gt_transform_inverse(job->space->transform, kernels, block->size, arrays_of(in));
        kernels->scale(in->signal, job->scale, gt_min_size(at.block_values, job->count - first),
                       job->values + first);
    }
}

static gt_status decode(const void *config, void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    for (size_t p = 0; p < payload_count; p++)
        GT_TRY(check(config, scratch, call, payloads[p]));
    decoding job = {scratch, call->count, payloads, payload_count, scale, values};
    gt_fft_layout at = gt_fft_layout_for(gt_fft_format_for(config, call), call->count);
    gt_workers_run(call->workers, at.block_count, at.block_values, decode_blocks, &job);
    return GT_OK;
}

const gt_compressor gt_compressor_fft = {
    .name = "fft",
    .help = "Sends the strongest frequencies of each block, as short floats.",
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
