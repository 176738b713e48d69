/* bitmap: lossless. Each chunk of a tile's length sends its non-zero words with a list or a bitmap
 * of their positions, or all its words, whichever is smallest. */
#include "codec/common.h"

static size_t chunk_count(size_t count) {
    return gt_divide_up(count, GT_TILE);
}

static size_t bound(UNUSED const void *config, const gt_codec_call *call) {
    return GT_WIRE_HEADER_BYTES + 4 * (chunk_count(call->count) + call->count);
}

/* The length of a chunk that has the mean number of non-zero words. */
static double expected_words(size_t n, double density) {
    double kept = (double)n * density;
    double list_words = kept / 2 + fmin(kept / 2, 0.25); /* an odd list is padded */
    return fmin((double)n, kept + fmin(list_words, (double)gt_divide_up(n, 32)));
}

static size_t expected_bytes(UNUSED const void *config, const gt_codec_call *call, double density) {
    size_t full = call->count / GT_TILE;
    double words = (double)full * expected_words(GT_TILE, density) +
                   expected_words(call->count % GT_TILE, density);
    return GT_WIRE_HEADER_BYTES + 4 * (chunk_count(call->count) + (size_t)(words + 0.5));
}

static gt_codec_cost cost(UNUSED const void *config, const gt_codec_call *call, double density) {
    double sent = density + 1.0 / 32;
    return gt_passes_speed(call, (gt_passes){2 + sent + 5 * GT_ON_CHIP, 0, sent, 1});
}

/* Returns the chunk's length in words. */
static size_t write_chunk(const gt_kernels *kernels, const float *values, size_t n,
                          gt_wire_u32 *words) {
    GT_ALIGNED float kept[GT_TILE + GT_KERNEL_SLACK];
    GT_ALIGNED uint8_t bitmap[GT_TILE / 8] = {0};
    gt_chunk made = gt_chunk_keeping(n, kernels->squeeze(values, n, bitmap, kept));
    if (made.layout == GT_CHUNK_BITMAP)
        memcpy(words, bitmap, 4 * made.position_words);
    if (made.layout == GT_CHUNK_LIST) {
        uint32_t positions[GT_TILE / 16 + 1] = {0};
        gt_bitmap_positions(bitmap, sizeof bitmap, positions);
        for (size_t i = 0; i < made.position_words; i++)
            words[i] = positions[2 * i] | positions[2 * i + 1] << 16;
    }
    memcpy(words + made.position_words, made.layout == GT_CHUNK_DENSE ? values : kept,
           4 * made.kept);
    return made.position_words + made.kept;
}

static void read_chunk(const void *count, const gt_kernels *kernels, gt_payload payload,
                       size_t first, size_t n, float *values) {
    const gt_wire_u32 *ends = (const gt_wire_u32 *)gt_wire_body(payload);
    size_t index = first / GT_TILE, start = index ? ends[index - 1] : 0;
    const gt_wire_u32 *words = ends + chunk_count(*(const size_t *)count) + start;
    gt_chunk sent = gt_chunk_of_length(n, ends[index] - start);
    const gt_wire_f32 *kept = (const gt_wire_f32 *)words + sent.position_words;
    if (sent.layout == GT_CHUNK_DENSE) {
        memcpy(values, kept, n * sizeof *values);
    } else if (sent.layout == GT_CHUNK_BITMAP) {
        kernels->expand((const uint8_t *)words, kept, sent.kept, n, values);
    } else {
        memset(values, 0, n * sizeof *values);
        for (size_t i = 0; i < sent.kept; i++)
            values[((const gt_wire_u16 *)words)[i]] = kept[i];
    }
}

static bool chunk_valid(const gt_kernels *kernels, const gt_wire_u32 *words, size_t length,
                        size_t n) {
    gt_chunk sent = gt_chunk_of_length(n, length);
    if (sent.position_words + sent.kept != length)
        return false;
    if (sent.layout == GT_CHUNK_BITMAP)
        return gt_wire_bitmap_valid(kernels, (const uint8_t *)words, n, sent.kept);
    const gt_wire_u16 *positions = (const gt_wire_u16 *)words;
    for (size_t i = 0; sent.layout == GT_CHUNK_LIST && i < sent.kept; i++)
        if (positions[i] >= n || (i > 0 && positions[i] <= positions[i - 1]))
            return false;
    return true;
}

static gt_status check(const gt_codec_call *call, gt_payload payload) {
    gt_wire_header header;
    GT_TRY(gt_wire_check(payload, GT_WIRE_BITMAP, call->count, &header));
    size_t chunks = chunk_count(call->count), start = 0;
    if (header.form != 0 || payload.bytes != GT_WIRE_HEADER_BYTES + 4 * (chunks + header.detail))
        return GT_ERR_CORRUPT;
    const gt_wire_u32 *ends = (const gt_wire_u32 *)gt_wire_body(payload);
    for (size_t i = 0; i < chunks; start = ends[i++]) {
        size_t n = gt_min_size(GT_TILE, call->count - i * GT_TILE);
        if (ends[i] < start || ends[i] > header.detail ||
            !chunk_valid(call->workers->kernels, ends + chunks + start, ends[i] - start, n))
            return GT_ERR_CORRUPT;
    }
    return start == header.detail ? GT_OK : GT_ERR_CORRUPT;
}

typedef struct encoding {
    size_t count;
    const gt_payload *incoming; /* added to the values, unless NULL */
    const float *values;
    gt_wire_u32 *ends;
    size_t first_chunk[GT_CODEC_MAX_THREADS + 1];
} encoding;

/* Writes a part's chunks where they would start if all before them were dense. */
static void write_chunks(void *context, gt_part part) {
    encoding *job = context;
    GT_ALIGNED float sum[GT_TILE];
    gt_wire_u32 *words = job->ends + chunk_count(job->count);
    size_t end = part.begin * GT_TILE;
    job->first_chunk[part.index] = part.begin;
    for (size_t i = part.begin; i < part.end; i++) {
        size_t first = i * GT_TILE, n = gt_min_size(GT_TILE, job->count - first);
        if (job->incoming) {
            read_chunk(&job->count, part.kernels, *job->incoming, first, n, sum);
            part.kernels->add(sum, job->values + first, n, sum);
        }
        end += write_chunk(part.kernels, job->incoming ? sum : job->values + first, n, words + end);
        job->ends[i] = (uint32_t)end;
    }
}

static size_t write_payload(const gt_codec_call *call, const gt_payload *incoming,
                            const float *values, void *payload) {
    size_t chunks = chunk_count(call->count);
    gt_wire_u32 *ends = (gt_wire_u32 *)((uint8_t *)payload + GT_WIRE_HEADER_BYTES);
    encoding job = {call->count, incoming, values, ends};
    int parts = gt_workers_run(call->workers, chunks, GT_TILE, write_chunks, &job);
    job.first_chunk[parts] = chunks;
    for (int part = 1; part < parts; part++) {
        size_t first = job.first_chunk[part], end = job.first_chunk[part + 1];
        size_t from = first * GT_TILE, to = ends[first - 1];
        memmove(ends + chunks + to, ends + chunks + from, 4 * (ends[end - 1] - from));
        for (size_t i = first; i < end; i++)
            ends[i] -= (uint32_t)(from - to);
    }
    uint32_t words = chunks ? ends[chunks - 1] : 0;
    gt_wire_write(payload, (gt_wire_header){GT_WIRE_BITMAP, 0, (uint32_t)call->count, words});
    return GT_WIRE_HEADER_BYTES + 4 * (chunks + words);
}

static gt_status encode(UNUSED const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const float *values, void *payload, size_t *bytes) {
    *bytes = write_payload(call, NULL, values, payload);
    return GT_OK;
}

static gt_status add_encode(UNUSED const void *config, UNUSED void *scratch,
                            const gt_codec_call *call, gt_payload incoming, const float *values,
                            void *payload, size_t *bytes) {
    if (incoming.data == payload)
        return GT_ERR_INPUT;
    GT_TRY(check(call, incoming));
    *bytes = write_payload(call, &incoming, values, payload);
    return GT_OK;
}

static gt_status decode(UNUSED const void *config, UNUSED void *scratch, const gt_codec_call *call,
                        const gt_payload *payloads, size_t payload_count, float scale,
                        float *values) {
    for (size_t p = 0; p < payload_count; p++)
        GT_TRY(check(call, payloads[p]));
    gt_decode_tiles(call, GT_TILE, read_chunk, &call->count, payloads, payload_count, scale,
                    values);
    return GT_OK;
}

const gt_compressor gt_compressor_bitmap = {
    .name = "bitmap",
    .help = "Leaves out the zeros, losing nothing; chunks that are too full go dense.",
    .lossless = true,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
    .add_encode = add_encode,
};
