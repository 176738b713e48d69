/* topk, threshold and dgc. Decoding sums each tile of all payloads in shared memory, so the output
 * is written once and in the CPU's order. */
#include "exec/cuda/kernels/select.cuh"
#include "exec/cuda/kernels/team.cuh"

extern "C" {
#include "codec/sparse.h"
}

namespace gt {
namespace {

__global__ void dgc_square_tiles(size_t count, const float *values, double *tile_sums) {
    Tile tile = own_tile(count);
    if (tile.n == 0)
        return;
    double sum = warp_sum_squares(values + tile.first, tile.n);
    if (lane() == 0)
        tile_sums[tile.index] = sum;
}

/* One team. */
__global__ void __launch_bounds__(MAX_TEAM)
    dgc_clip(size_t tiles, const double *tile_sums, double clip, float *factor) {
    double norm = sqrt(team_sum<double>(tiles, [=](size_t i) { return tile_sums[i]; }));
    if (threadIdx.x == 0)
        *factor = norm > clip && norm < (double)INFINITY ? (float)(clip / norm) : 1;
}

__global__ void dgc_accelerate(size_t count, const float *values, const float *factor,
                               float momentum, float *velocity) {
    size_t first = 4 * thread_in_grid();
    unsigned n = quad_length(first, count);
    if (n == 0)
        return;
    Quad pushed = load_quad(values + first, n), moving = load_quad(velocity + first, n);
    float clipped = factor ? *factor : 1;
#pragma unroll
    for (unsigned i = 0; i < 4; i++) {
        float push = is_finite(pushed.at[i]) ? pushed.at[i] * clipped : pushed.at[i];
        moving.at[i] = add_keeping_nan(push, moving.at[i] * momentum);
    }
    store_quad(velocity + first, n, moving);
}

__global__ void topk_decay(size_t count, float decay, float *memory) {
    if (thread_in_grid() < count)
        memory[thread_in_grid()] *= decay;
}

struct Rule {
    GT_DEVICE bool operator()(gt_wire_header header, size_t bytes) const {
        return header.detail <= header.count &&
               header.form == gt_sparse_form_for(header.count, header.detail) &&
               bytes == gt_sparse_bytes(header.count, header.detail);
    }
};

GT_DEVICE uint32_t indices_below(const uint8_t *indices, uint32_t kept, size_t position) {
    uint32_t low = 0;
    for (uint32_t high = kept; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (load_word(indices + 4 * (size_t)middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A thread counts what payload blockIdx.y has in one tile, and checks its share of the indices. */
__global__ void sparse_count(const __grid_constant__ Batch batch, size_t count,
                             unsigned long long *counts) {
    if (*batch.damaged)
        return;
    unsigned p = blockIdx.y;
    uint32_t kept = batch.detail(p);
    const uint8_t *positions = batch.body(p) + 4 * (size_t)kept;
    Tile tile = tile_at(thread_in_grid(), count);
    uint32_t found = batch.form(p) == GT_SPARSE_ALL ? tile.n : 0;
    if (batch.form(p) == GT_SPARSE_LIST) {
        for (size_t i = thread_in_grid(); i < kept; i += threads_in_grid())
            batch.require(load_word(positions + 4 * i) <
                          (i + 1 < kept ? load_word(positions + 4 * i + 4) : count));
        found = indices_below(positions, kept, tile.first + tile.n) -
                indices_below(positions, kept, tile.first);
    } else if (batch.form(p) == GT_SPARSE_BITMAP && tile.n > 0) {
        batch.require(spare_bits_clear(positions + tile.first / 8, tile.n));
        for (unsigned word = 0; 32 * word < tile.n; word++)
            found += __popc(load_bitmap_word(positions + tile.first / 8, word, tile.n));
    }
    if (tile.n > 0)
        counts[p * gt_divide_up(count, TILE) + tile.index] = found;
}

__global__ void sparse_check_totals(const __grid_constant__ Batch batch, size_t tiles,
                                    const unsigned long long *before) {
    unsigned p = threadIdx.x;
    batch.require(before[(p + 1) * tiles] - before[p * tiles] == batch.detail(p));
}

__global__ void __launch_bounds__(THREADS)
    sparse_decode(const __grid_constant__ Batch batch, size_t count,
                  const unsigned long long *before, float *values) {
    Tile tile = own_tile(count);
    if (tile.n == 0 || *batch.damaged)
        return;
    float *sum = begin_sum(batch, values, tile, 0);
    for (unsigned p = 0; p < batch.count; p++, before += gt_divide_up(count, TILE)) {
        size_t first = before[tile.index] - before[0],
               n = before[tile.index + 1] - before[tile.index];
        const uint8_t *sent = batch.body(p) + 4 * first;
        const uint8_t *positions = batch.body(p) + 4 * (size_t)batch.detail(p);
        if (batch.form(p) == GT_SPARSE_BITMAP) {
            for_each_marked(load_bitmap_word(positions + tile.first / 8, lane(), tile.n), tile.n,
                            [=](unsigned i, unsigned j) { sum[i] += load_float(sent, j); });
        } else {
            bool listed = batch.form(p) == GT_SPARSE_LIST;
            for (unsigned j = lane(); j < n; j += LANES)
                sum[listed ? load_word(positions + 4 * (first + j)) % TILE : j] +=
                    load_float(sent, j);
        }
        __syncwarp();
    }
    end_sum(batch, sum, tile, values);
}

struct Sparse : Codec {
    Sparse(Stream &on, const gt_codec_spec &settings, size_t most, gt_wire_id which)
        : Codec(on, settings, most), id(which) {
    }

    void accelerate(const gt_codec_call &call, const float *values) {
        double clip = setting("clip");
        if (clip > 0) {
            stream.launch(dgc_square_tiles, blocks_for_tiles(call.count), THREADS, call.count,
                          values, tile_sums);
            stream.launch(dgc_clip, 1, MAX_TEAM, gt_divide_up(call.count, TILE), tile_sums, clip,
                          clip_factor);
        }
        stream.launch(dgc_accelerate, blocks_for(call.count, 4 * THREADS), THREADS, call.count,
                      values, clip > 0 ? clip_factor : nullptr, (float)setting("momentum"),
                      call.state);
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *bytes) override {
        Source source = {call.count, values, call.memory, nullptr};
        if (id == GT_WIRE_THRESHOLD) {
            uint32_t above = gt_magnitude((float)setting("above"));
            *bytes = gt_sparse_bytes(call.count, selection.write_above(id, source, above, payload));
        } else if (id == GT_WIRE_TOPK) {
            float decay = (float)setting("feedback_decay");
            if (call.memory && decay != 1)
                stream.launch(topk_decay, blocks_for(call.count, THREADS), THREADS, call.count,
                              decay, call.memory);
            selection.write_largest(
                id, source, gt_kept_count(call.count, gt_call_level(&call, gt_codec_level(&spec))),
                payload);
        } else {
            accelerate(call, values);
            source.values = source.velocity = call.state;
            selection.write_largest(id, source, gt_dgc_kept_count(spec.config, &call), payload);
        }
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        size_t tiles = gt_divide_up(call.count, TILE);
        check_headers(stream, batch, id, call.count, Rule{});
        stream.launch(sparse_count, dim3(blocks_for(tiles, THREADS), batch.count), THREADS, batch,
                      call.count, received.counts);
        received.run(batch.count * tiles);
        stream.launch(sparse_check_totals, 1, batch.count, batch, tiles, received.counts);
        stream.launch(sparse_decode, blocks_for_tiles(call.count), THREADS, batch, call.count,
                      received.counts, values);
        return GT_OK;
    }

    const gt_wire_id id;
    Selection selection{*this};
    PrefixSum received{*this, BATCH *gt_divide_up(max_count, TILE)};
    double *const tile_sums = allocate<double>(gt_divide_up(max_count, TILE));
    float *const clip_factor = allocate<float>(1);
};

} // namespace

Codec *make_sparse(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id id) {
    return new (std::nothrow) Sparse(stream, spec, max_count, id);
}

} // namespace gt
