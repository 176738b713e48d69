/* sign: ballots make the bitmap, and each tile's sum of magnitudes goes into its block's mean. */
#include "exec/cuda/kernels/team.cuh"
#include "exec/cuda/kernels/wire.cuh"

namespace gt {
namespace {

struct Layout {
    gt_wire_header header; /* its detail is the number of blocks */
    size_t block_values;

    GT_DEVICE size_t signs_at() const {
        return 4 * (size_t)header.detail;
    }

    /* Four values from a multiple of four, which share a block and a byte. */
    GT_DEVICE Quad values(const uint8_t *body, size_t first) const {
        uint32_t mean = load_word(body + 4 * ((uint32_t)first / (uint32_t)block_values));
        uint32_t signs = body[signs_at() + first / 8] >> first % 8;
        Quad quad;
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            quad.at[i] = gt_float(mean | signs >> i << 31);
        return quad;
    }
};

__global__ void __launch_bounds__(THREADS)
    sign_mark(Layout at, const float *values, float *memory, uint8_t *payload, double *tile_sums) {
    uint8_t *body = store_header(payload, at.header);
    Tile tile = own_tile(at.header.count);
    if (tile.n == 0)
        return;
    const float *wanted = load_tile(values, memory, tile);
    double sum = 0;
    uint32_t own_word = 0;
    for (unsigned first = 0; first < tile.n; first += LANES) {
        unsigned i = first + lane();
        float value = i < tile.n ? wanted[i] : 0;
        uint32_t signs = ballot(gt_bits(value) >> 31);
        own_word = first / LANES == lane() ? signs : own_word;
        sum += gt_float(gt_magnitude(value));
        if (memory && i < tile.n)
            memory[tile.first + i] = value;
    }
    store_bitmap_word(body + at.signs_at() + tile.first / 8, lane(), tile.n, own_word);
    sum = warp_sum(sum);
    if (lane() == 0)
        tile_sums[tile.index] = sum;
}

GT_DEVICE void store_mean(uint8_t *body, Tile block, double sum) {
    float mean = (float)(sum / block.n);
    store_word(body + 4 * block.index, is_finite(mean) ? gt_bits(mean) : GT_NAN_BITS);
}

/* A warp for each block. */
__global__ void sign_average(Layout at, const double *tile_sums, uint8_t *body) {
    Tile block = own_tile(at.header.count, at.block_values);
    if (block.n == 0)
        return;
    double sum = warp_sum_of(tile_sums + block.first / TILE, gt_divide_up(block.n, TILE));
    if (lane() == 0)
        store_mean(body, block, sum);
}

/* One team, where the tensor is one block. */
__global__ void __launch_bounds__(MAX_TEAM)
    sign_average_whole(Layout at, const double *tile_sums, uint8_t *body) {
    double sum = team_sum<double>(gt_divide_up(at.header.count, TILE),
                                  [=](size_t i) { return tile_sums[i]; });
    if (threadIdx.x == 0)
        store_mean(body, {0, 0, at.header.count}, sum);
}

__global__ void sign_subtract(Layout at, const uint8_t *body, float *memory) {
    size_t first = 4 * thread_in_grid();
    unsigned n = quad_length(first, at.header.count);
    if (n == 0)
        return;
    Quad held = load_quad(memory + first, n), sent = at.values(body, first);
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        held.at[i] = gt_finite_or_zero(held.at[i] - sent.at[i]);
    store_quad(memory + first, n, held);
}

__global__ void sign_decode(const __grid_constant__ Batch batch, Layout at, float *values) {
    sum_quads(batch, at.header.count, values,
              [=](const uint8_t *body, size_t first, unsigned) { return at.values(body, first); });
}

struct Sign : Codec {
    using Codec::Codec;

    Layout layout_for(size_t count) const {
        size_t block_values = gt_sign_block_values(block_choice, count);
        return {{GT_WIRE_SIGN, 0, (uint32_t)count, (uint32_t)gt_divide_up(count, block_values)},
                block_values};
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *) override {
        Layout at = layout_for(call.count);
        uint8_t *body = payload + GT_WIRE_HEADER_BYTES;
        stream.launch(sign_mark, blocks_for_tiles(call.count), THREADS, at, values, call.memory,
                      payload, tile_sums);
        if (at.header.detail == 1)
            stream.launch(sign_average_whole, 1, MAX_TEAM, at, tile_sums, body);
        else
            stream.launch(sign_average, blocks_for(at.header.detail, WARPS), THREADS, at, tile_sums,
                          body);
        if (call.memory)
            stream.launch(sign_subtract, blocks_for(call.count, 4 * THREADS), THREADS, at, body,
                          call.memory);
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        Layout at = layout_for(call.count);
        check_headers(stream, batch, GT_WIRE_SIGN, call.count,
                      Exactly{at.header, gt_codec_bound(&spec, &call)});
        stream.launch(sign_decode, blocks_for(call.count, 4 * THREADS), THREADS, batch, at, values);
        return GT_OK;
    }

    const int block_choice = (int)setting("block");
    double *const tile_sums = allocate<double>(gt_divide_up(max_count, TILE));
};

} // namespace

Codec *make_sign(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id) {
    return new (std::nothrow) Sign(stream, spec, max_count);
}

} // namespace gt
