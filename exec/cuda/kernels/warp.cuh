/* How kernels share out a tensor, and the sums, ballots and loads that a warp does together. */
#ifndef GT_CUDA_WARP_CUH
#define GT_CUDA_WARP_CUH

#include "exec/cuda/stream.cuh"

#include <new>

#define GT_DEVICE __device__ __forceinline__

namespace gt {

/* Most kernels give each warp one tile, whose value i belongs to lane i % 32: loads coalesce, a
 * ballot is a word of the tile's bitmap, and sums are in the CPU's order. */
constexpr unsigned LANES = 32, WARPS = 4, THREADS = WARPS * LANES, TILE = GT_TILE;
constexpr unsigned ALL_LANES = 0xffffffffu;

/* At least one, so that an empty tensor still gets its header. */
inline unsigned blocks_for(size_t items, size_t items_per_block) {
    return items ? (unsigned)gt_divide_up(items, items_per_block) : 1;
}

inline unsigned blocks_for_tiles(size_t count) {
    return blocks_for(count, WARPS * TILE);
}

GT_DEVICE unsigned lane() {
    return threadIdx.x % LANES;
}

GT_DEVICE unsigned warp_in_block() {
    return threadIdx.x / LANES;
}

GT_DEVICE size_t thread_in_grid() {
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

GT_DEVICE size_t threads_in_grid() {
    return (size_t)gridDim.x * blockDim.x;
}

struct Tile {
    size_t index, first;
    unsigned n; /* 0 past the end of the tensor */
};

GT_DEVICE Tile tile_at(size_t index, size_t count, size_t length = TILE) {
    size_t first = index * length;
    return {index, first, first < count ? (unsigned)gt_min_size(length, count - first) : 0};
}

GT_DEVICE Tile own_tile(size_t count, size_t length = TILE) {
    return tile_at(thread_in_grid() / LANES, count, length);
}

GT_DEVICE uint32_t ballot(bool vote) {
    return __ballot_sync(ALL_LANES, vote);
}

GT_DEVICE bool has_voted(uint32_t votes) {
    return votes >> lane() & 1;
}

/* The votes of the lanes before this one. */
GT_DEVICE unsigned votes_before(uint32_t votes) {
    return __popc(votes & ((1u << lane()) - 1));
}

template <class T> GT_DEVICE T warp_sum(T value) {
    for (int half = LANES / 2; half > 0; half /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, half);
    return value;
}

GT_DEVICE uint32_t warp_max(uint32_t value) {
    for (int half = LANES / 2; half > 0; half /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, half));
    return value;
}

/* The sum over the lanes before this one. */
GT_DEVICE uint32_t warp_prefix(uint32_t value) {
    uint32_t sum = value;
    for (unsigned reach = 1; reach < LANES; reach *= 2) {
        uint32_t earlier = __shfl_up_sync(ALL_LANES, sum, reach);
        sum += lane() >= reach ? earlier : 0;
    }
    return sum - value;
}

GT_DEVICE double warp_sum_of(const double *terms, size_t n) {
    double sum = 0;
    for (size_t i = lane(); i < n; i += LANES)
        sum += terms[i];
    return warp_sum(sum);
}

GT_DEVICE double warp_sum_squares(const float *values, size_t n) {
    double sum = 0;
    for (size_t i = lane(); i < n; i += LANES)
        sum += (double)values[i] * values[i];
    return warp_sum(sum);
}

/* One digit of a radix selection: of the `wanted` largest items, `wanted` - `above` lie in bin
 * `digit` and the rest in higher bins. */
struct Digit {
    uint32_t digit, above;
};

GT_DEVICE Digit warp_find_digit(const uint32_t *histogram, unsigned bins, uint32_t wanted) {
    unsigned each = bins / LANES, bin = bins - 1 - lane() * each;
    uint32_t own = 0;
    for (unsigned i = 0; i < each; i++)
        own += histogram[bin - i];
    uint32_t above = warp_prefix(own);
    bool holds = above < wanted && wanted <= above + own;
    for (; holds && above + histogram[bin] < wanted; bin--)
        above += histogram[bin];
    int holder = __ffs(ballot(holds)) - 1;
    return {__shfl_sync(ALL_LANES, bin, holder), __shfl_sync(ALL_LANES, above, holder)};
}

GT_DEVICE bool is_finite(float value) {
    return gt_magnitude(value) < GT_INFINITY_BITS;
}

/* A GPU's sums all give one NaN, where a CPU's pass on the NaN that they got. */
GT_DEVICE float add_keeping_nan(float value, float finite) {
    return gt_magnitude(value) > GT_INFINITY_BITS ? value : __fadd_rn(value, finite);
}

GT_DEVICE bool is_aligned(const void *address, size_t bytes) {
    return (uintptr_t)address % bytes == 0;
}

/* Four values in a row, of which the first `n` exist. They move as one vector where they can. */
struct Quad {
    float at[4];
};

GT_DEVICE unsigned quad_length(size_t first, size_t count) {
    return first < count ? (unsigned)gt_min_size(4, count - first) : 0;
}

GT_DEVICE Quad load_quad(const float *from, unsigned n) {
    if (n == 4 && is_aligned(from, sizeof(float4))) {
        float4 all = *reinterpret_cast<const float4 *>(from);
        return {{all.x, all.y, all.z, all.w}};
    }
    return {{n > 0 ? from[0] : 0, n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, n > 3 ? from[3] : 0}};
}

GT_DEVICE void store_quad(float *to, unsigned n, Quad quad) {
    if (n == 4 && is_aligned(to, sizeof(float4))) {
        *reinterpret_cast<float4 *>(to) =
            make_float4(quad.at[0], quad.at[1], quad.at[2], quad.at[3]);
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        if (i < n)
            to[i] = quad.at[i];
}

/* values + memory, where the memory may be NULL. */
GT_DEVICE Quad load_wanted(const float *values, const float *memory, size_t first, unsigned n) {
    Quad quad = load_quad(values + first, n);
    if (memory) {
        Quad held = load_quad(memory + first, n);
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            quad.at[i] = add_keeping_nan(quad.at[i], held.at[i]);
    }
    return quad;
}

/* The warp's own tile of shared memory. */
GT_DEVICE float *shared_tile() {
    __shared__ float4 tiles[WARPS][TILE / 4];
    return reinterpret_cast<float *>(tiles[warp_in_block()]);
}

/* Brings values + memory into the shared tile. */
GT_DEVICE float *load_tile(const float *values, const float *memory, Tile tile) {
    float *shared = shared_tile();
#pragma unroll 4
    for (unsigned i = 4 * lane(); i < tile.n; i += 4 * LANES)
        store_quad(shared + i, 4,
                   load_wanted(values, memory, tile.first + i, quad_length(i, tile.n)));
    __syncwarp();
    return shared;
}

/* Turns counts into the sums of the counts before them, with CUB. */
class PrefixSum {
  public:
    PrefixSum(Codec &codec, size_t max_items);
    /* `counts` has one item more than `items`, which receives the total. */
    void run(size_t items);

    unsigned long long *const counts;

  private:
    Stream &stream;
    size_t work_bytes = 0;
    void *work = nullptr;
};

} // namespace gt
#endif
