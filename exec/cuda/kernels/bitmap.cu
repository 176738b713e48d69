/* bitmap: one pass sizes the chunks, a prefix sum places them, and a second pass writes them. */
#include "exec/cuda/kernels/wire.cuh"

namespace gt {
namespace {

/* Where one chunk of a payload lies, in words from the end of the table. */
struct Placed {
    uint32_t start, end;
    const uint8_t *words;
};

GT_DEVICE Placed find_chunk(const uint8_t *body, size_t count, Tile tile) {
    uint32_t start = tile.index ? load_word(body + 4 * (tile.index - 1)) : 0;
    return {start, load_word(body + 4 * tile.index), body + 4 * gt_divide_up(count, TILE)};
}

GT_DEVICE uint32_t listed_position(const uint8_t *words, size_t j) {
    return load_word(words + 2 * j, 2);
}

/* Adds a checked chunk to a tile, the zeros that it leaves out included. */
GT_DEVICE void add_chunk(const uint8_t *body, size_t count, Tile tile, float *sum) {
    __shared__ uint32_t bitmaps[WARPS][LANES];
    Placed at = find_chunk(body, count, tile);
    gt_chunk chunk = gt_chunk_of_length(tile.n, at.end - at.start);
    const uint8_t *words = at.words + 4 * (size_t)at.start,
                  *kept = words + 4 * chunk.position_words;
    uint32_t own_word =
        chunk.layout == GT_CHUNK_BITMAP ? load_bitmap_word(words, lane(), tile.n) : ALL_LANES;
    if (chunk.layout == GT_CHUNK_LIST) {
        uint32_t *bitmap = bitmaps[warp_in_block()];
        bitmap[lane()] = 0;
        __syncwarp();
        for (unsigned j = lane(); j < chunk.kept; j += LANES)
            atomicOr(&bitmap[listed_position(words, j) / 32], 1u << listed_position(words, j) % 32);
        __syncwarp();
        own_word = bitmap[lane()];
    }
    for (unsigned first = 0, before = 0; first < tile.n; first += LANES) {
        uint32_t word = __shfl_sync(ALL_LANES, own_word, first / LANES);
        unsigned i = first + lane();
        if (i < tile.n)
            sum[i] = add_keeping_nan(
                sum[i], word >> lane() & 1 ? load_float(kept, before + votes_before(word)) : 0);
        before += __popc(word);
    }
}

struct Rule {
    GT_DEVICE bool operator()(gt_wire_header header, size_t bytes) const {
        size_t chunks = gt_divide_up(header.count, TILE);
        return header.form == 0 && (chunks > 0 || header.detail == 0) &&
               bytes == GT_WIRE_HEADER_BYTES + 4 * (chunks + header.detail);
    }
};

GT_DEVICE bool chunk_valid(const uint8_t *words, size_t length, unsigned n) {
    gt_chunk chunk = gt_chunk_of_length(n, length);
    if (chunk.position_words + chunk.kept != length)
        return false;
    if (chunk.layout == GT_CHUNK_BITMAP)
        return warp_sum(__popc(load_bitmap_word(words, lane(), n))) == (int)chunk.kept &&
               spare_bits_clear(words, n);
    bool rising = true;
    for (size_t j = lane(); chunk.layout == GT_CHUNK_LIST && j < chunk.kept; j += LANES)
        rising = rising && listed_position(words, j) <
                               (j + 1 < chunk.kept ? listed_position(words, j + 1) : n);
    return rising;
}

__global__ void bitmap_check(const __grid_constant__ Batch batch, size_t count) {
    Tile tile = own_tile(count);
    if (tile.n == 0 || batch.warp_sees_damage())
        return;
    Placed at = find_chunk(batch.body(blockIdx.y), count, tile);
    uint32_t total = batch.detail(blockIdx.y);
    batch.require(at.start <= at.end &&
                  (tile.first + tile.n == count ? at.end == total : at.end <= total) &&
                  chunk_valid(at.words + 4 * (size_t)at.start, at.end - at.start, tile.n));
}

__global__ void __launch_bounds__(THREADS)
    bitmap_decode(const __grid_constant__ Batch batch, size_t count, float *values) {
    Tile tile = own_tile(count);
    if (tile.n == 0 || *batch.damaged)
        return;
    float *sum = begin_sum(batch, values, tile, -0.0f);
    for (unsigned p = 0; p < batch.count; p++)
        add_chunk(batch.body(p), count, tile, sum);
    end_sum(batch, sum, tile, values);
}

/* What is encoded: the values, plus a payload's body unless that is NULL or damaged. */
struct Addends {
    size_t count;
    const float *values;
    const uint8_t *incoming;
    const uint32_t *damaged;

    GT_DEVICE const float *load(Tile tile) const {
        float *sum = load_tile(values, nullptr, tile);
        if (incoming && !*damaged)
            add_chunk(incoming, count, tile, sum);
        return sum;
    }
};

GT_DEVICE gt_chunk chunk_for(const float *sum, unsigned n) {
    unsigned kept = 0;
    for (unsigned i = lane(); i < n; i += LANES)
        kept += gt_bits(sum[i]) != 0;
    return gt_chunk_keeping(n, warp_sum(kept));
}

__global__ void __launch_bounds__(THREADS)
    bitmap_size(Addends addends, unsigned long long *lengths) {
    Tile tile = own_tile(addends.count);
    if (tile.n == 0)
        return;
    gt_chunk chunk = chunk_for(addends.load(tile), tile.n);
    if (lane() == 0)
        lengths[tile.index] = chunk.position_words + chunk.kept;
}

__global__ void __launch_bounds__(THREADS)
    bitmap_write(Addends addends, const unsigned long long *starts, uint8_t *payload) {
    size_t chunks = gt_divide_up(addends.count, TILE);
    uint8_t *body = store_header(
        payload, {GT_WIRE_BITMAP, 0, (uint32_t)addends.count, (uint32_t)starts[chunks]});
    Tile tile = own_tile(addends.count);
    if (tile.n == 0)
        return;
    const float *sum = addends.load(tile);
    gt_chunk chunk = gt_chunk_of_length(tile.n, starts[tile.index + 1] - starts[tile.index]);
    uint8_t *words = body + 4 * (chunks + starts[tile.index]),
            *kept = words + 4 * chunk.position_words;
    uint32_t own_word = 0;
    for (unsigned first = 0, written = 0; first < tile.n; first += LANES) {
        unsigned i = first + lane();
        bool sent = i < tile.n && (chunk.layout == GT_CHUNK_DENSE || gt_bits(sum[i]) != 0);
        uint32_t votes = ballot(sent);
        unsigned place = written + votes_before(votes);
        if (sent)
            store_float(kept, place, sum[i]);
        if (sent && chunk.layout == GT_CHUNK_LIST) /* the last position pads an odd list */
            store_word(words + 2 * place, i, place + 1 == chunk.kept && place % 2 == 0 ? 4 : 2);
        own_word = first / LANES == lane() ? votes : own_word;
        written += __popc(votes);
    }
    if (chunk.layout == GT_CHUNK_BITMAP && lane() < chunk.position_words)
        store_word(words + 4 * lane(), own_word);
    if (lane() == 0)
        store_word(body + 4 * tile.index, (uint32_t)starts[tile.index + 1]);
}

struct Bitmap : Codec {
    using Codec::Codec;

    size_t write(Addends addends, uint8_t *payload) {
        size_t chunks = gt_divide_up(addends.count, TILE);
        stream.launch(bitmap_size, blocks_for_tiles(addends.count), THREADS, addends,
                      lengths.counts);
        lengths.run(chunks);
        stream.launch(bitmap_write, blocks_for_tiles(addends.count), THREADS, addends,
                      lengths.counts, payload);
        return GT_WIRE_HEADER_BYTES + 4 * (chunks + stream.read(lengths.counts + chunks));
    }

    void check(const Batch &batch, size_t count) {
        check_headers(stream, batch, GT_WIRE_BITMAP, count, Rule{});
        stream.launch(bitmap_check, dim3(blocks_for_tiles(count), batch.count), THREADS, batch,
                      count);
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *bytes) override {
        *bytes = write({call.count, values, nullptr, stream.damaged}, payload);
        return GT_OK;
    }

    gt_status add_encode(const gt_codec_call &call, gt_payload incoming, const float *values,
                         uint8_t *payload, size_t *bytes) override {
        check({{incoming}, 1, true, true, 1, stream.damaged}, call.count);
        *bytes = write({call.count, values, gt_wire_body(incoming), stream.damaged}, payload);
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        check(batch, call.count);
        stream.launch(bitmap_decode, blocks_for_tiles(call.count), THREADS, batch, call.count,
                      values);
        return GT_OK;
    }

    PrefixSum lengths{*this, gt_divide_up(max_count, TILE)};
};

} // namespace

Codec *make_bitmap(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id) {
    return new (std::nothrow) Bitmap(stream, spec, max_count);
}

} // namespace gt
