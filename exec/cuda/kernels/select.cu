/* A radix selection in two passes over the tensor. The first counts the magnitudes' top 11 bits.
 * The second sets aside the values from the bin of the k-th largest upwards, and the other 20 bits
 * of the cut are found among those. */
#include "exec/cuda/kernels/select.cuh"

namespace gt {

constexpr unsigned DIGITS = 3, LOW_BINS = 1024, TOP_BINS = 2048, LOW_BITS = 10;

/* Magnitudes above `cut` are chosen, and the first `ties` that equal it. During the search, `cut`
 * has only its leading digits, and `ties` counts what is wanted of the values that share them. */
struct Search {
    uint32_t cut, ties;
    uint32_t histogram[DIGITS][TOP_BINS];
};

namespace {

GT_DEVICE unsigned shift_of(unsigned digit) {
    return (DIGITS - 1 - digit) * LOW_BITS;
}

__global__ void __launch_bounds__(THREADS) select_count_top(Source source, Search *search) {
    __shared__ uint32_t histogram[TOP_BINS];
    for (unsigned bin = threadIdx.x; bin < TOP_BINS; bin += blockDim.x)
        histogram[bin] = 0;
    __syncthreads();
    uint32_t zeros = 0; /* they are common, and would queue for one counter */
    for (size_t first = 4 * thread_in_grid(); first < source.count;
         first += 4 * threads_in_grid()) {
        unsigned n = quad_length(first, source.count);
        Quad quad = load_wanted(source.values, source.memory, first, n);
        if (source.memory)
            store_quad(source.memory + first, n, quad);
#pragma unroll
        for (unsigned i = 0; i < 4; i++) {
            uint32_t bin = gt_magnitude(quad.at[i]) >> shift_of(0);
            zeros += i < n && bin == 0;
            if (i < n && bin != 0)
                atomicAdd(&histogram[bin], 1u);
        }
    }
    atomicAdd(&histogram[0], zeros);
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < TOP_BINS; bin += blockDim.x)
        if (histogram[bin])
            atomicAdd(&search->histogram[0][bin], histogram[bin]);
}

__global__ void select_count_low(size_t count, Candidates candidates, unsigned digit,
                                 Search *search) {
    __shared__ uint32_t histogram[LOW_BINS];
    for (unsigned bin = threadIdx.x; bin < LOW_BINS; bin += blockDim.x)
        histogram[bin] = 0;
    __syncthreads();
    uint32_t leading = search->cut >> shift_of(digit);
    for (size_t tile = thread_in_grid() / LANES; tile * TILE < count;
         tile += threads_in_grid() / LANES) {
        for (unsigned i = lane(), n = candidates.counts[tile]; i < n; i += LANES) {
            uint32_t bin =
                (gt_magnitude(candidates.values[tile * TILE + i]) >> shift_of(digit)) - leading;
            if (bin < LOW_BINS)
                atomicAdd(&histogram[bin], 1u);
        }
    }
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < LOW_BINS; bin += blockDim.x)
        if (histogram[bin])
            atomicAdd(&search->histogram[digit][bin], histogram[bin]);
}

/* One block, which fetches the histogram for its first warp. */
__global__ void __launch_bounds__(THREADS)
    select_digit(unsigned digit, uint32_t kept, Search *search) {
    __shared__ uint32_t histogram[TOP_BINS];
    unsigned bins = digit == 0 ? TOP_BINS : LOW_BINS;
    for (unsigned bin = threadIdx.x; bin < bins; bin += THREADS)
        histogram[bin] = search->histogram[digit][bin];
    __syncthreads();
    if (warp_in_block() > 0)
        return;
    uint32_t wanted = digit == 0 ? kept : search->ties;
    Digit found = warp_find_digit(histogram, bins, wanted);
    if (lane() == 0) {
        search->cut |= found.digit << shift_of(digit);
        search->ties = wanted - found.above;
    }
}

__global__ void select_set_cut(uint32_t cut, Search *search) {
    search->cut = cut;
    search->ties = 0;
}

/* Unless `adds`, the memory holds the sum already. */
__global__ void __launch_bounds__(THREADS)
    select_set_aside(Source source, bool adds, const Search *search, Candidates candidates) {
    Tile tile = own_tile(source.count);
    if (tile.n == 0)
        return;
    const float *wanted = adds || !source.memory ? load_tile(source.values, source.memory, tile)
                                                 : load_tile(source.memory, nullptr, tile);
    uint32_t least = search->cut + (search->ties == 0), found = 0;
    for (unsigned first = 0; first < tile.n; first += LANES) {
        unsigned i = first + lane();
        float value = i < tile.n ? wanted[i] : 0;
        bool passes = i < tile.n && gt_magnitude(value) >= least;
        uint32_t votes = ballot(passes);
        if (passes) {
            size_t place = tile.first + found + votes_before(votes);
            candidates.values[place] = value;
            candidates.positions[place] = (uint16_t)i;
        }
        found += __popc(votes);
        if (source.memory && i < tile.n && (adds || !is_finite(value)))
            source.memory[tile.first + i] = gt_finite_or_zero(value);
        if (source.velocity && !is_finite(value))
            source.velocity[tile.first + i] = gt_finite_or_zero(source.velocity[tile.first + i]);
    }
    if (lane() == 0)
        candidates.counts[tile.index] = found;
}

/* The low half of a count is the values above the cut, and the high half those at it. */
__global__ void select_tally(size_t count, Candidates candidates, const Search *search,
                             unsigned long long *counts) {
    Tile tile = own_tile(count);
    if (tile.n == 0)
        return;
    unsigned long long own = 0;
    for (unsigned i = lane(), n = candidates.counts[tile.index]; i < n; i += LANES) {
        uint32_t magnitude = gt_magnitude(candidates.values[tile.first + i]);
        own += magnitude > search->cut ? 1 : magnitude == search->cut ? 1ull << 32 : 0;
    }
    own = warp_sum(own);
    if (lane() == 0)
        counts[tile.index] = own;
}

__global__ void select_write(gt_wire_id id, Source source, Candidates candidates,
                             const Search *search, const unsigned long long *before,
                             uint8_t *payload) {
    __shared__ uint32_t bitmaps[WARPS][LANES];
    uint32_t cut = search->cut, ties = search->ties;
    uint32_t kept = (uint32_t)before[gt_divide_up(source.count, TILE)] + ties;
    gt_sparse_form form = gt_sparse_form_for(source.count, kept);
    uint8_t *body = store_header(payload, {id, (uint8_t)form, (uint32_t)source.count, kept});
    uint8_t *positions = body + 4 * (size_t)kept;
    Tile tile = own_tile(source.count);
    if (tile.n == 0)
        return;
    uint32_t *bitmap = bitmaps[warp_in_block()];
    bitmap[lane()] = 0;
    __syncwarp();
    uint32_t ties_seen = (uint32_t)(before[tile.index] >> 32);
    uint32_t written = (uint32_t)before[tile.index] + min(ties_seen, ties);
    for (unsigned first = 0, n = candidates.counts[tile.index]; first < n; first += LANES) {
        unsigned i = first + lane();
        float value = i < n ? candidates.values[tile.first + i] : 0;
        bool tie = i < n && gt_magnitude(value) == cut;
        uint32_t tied = ballot(tie);
        bool chosen = gt_magnitude(value) > cut || (tie && ties_seen + votes_before(tied) < ties);
        uint32_t votes = ballot(chosen);
        if (chosen) {
            size_t place = written + votes_before(votes);
            unsigned position = candidates.positions[tile.first + i];
            store_float(body, place, value);
            if (form == GT_SPARSE_LIST)
                store_word(positions + 4 * place, (uint32_t)tile.first + position);
            if (form == GT_SPARSE_BITMAP)
                atomicOr(&bitmap[position / 32], 1u << position % 32);
            if (source.memory)
                source.memory[tile.first + position] = 0;
            if (source.velocity)
                source.velocity[tile.first + position] = 0;
        }
        ties_seen += __popc(tied);
        written += __popc(votes);
    }
    __syncwarp();
    if (form == GT_SPARSE_BITMAP)
        store_bitmap_word(positions + tile.first / 8, lane(), tile.n, bitmap[lane()]);
}

} // namespace

Selection::Selection(Codec &codec)
    : stream(codec.stream), candidates{codec.allocate<float>(codec.max_count),
                                       codec.allocate<uint16_t>(codec.max_count),
                                       codec.allocate<uint32_t>(
                                           gt_divide_up(codec.max_count, TILE))},
      search(codec.allocate<Search>(1)), chosen(codec, gt_divide_up(codec.max_count, TILE)) {
}

void Selection::write(gt_wire_id id, Source source, uint8_t *payload) {
    unsigned blocks = blocks_for_tiles(source.count);
    stream.launch(select_tally, blocks, THREADS, source.count, candidates, search, chosen.counts);
    chosen.run(gt_divide_up(source.count, TILE));
    stream.launch(select_write, blocks, THREADS, id, source, candidates, search, chosen.counts,
                  payload);
}

void Selection::write_largest(gt_wire_id id, Source source, size_t kept, uint8_t *payload) {
    unsigned blocks = blocks_for_tiles(source.count);
    unsigned counting = (unsigned)gt_min_size(blocks, stream.resident_blocks);
    stream.zero(search, sizeof *search);
    for (unsigned digit = 0; digit < DIGITS && kept > 0; digit++) {
        if (digit == 0)
            stream.launch(select_count_top, counting, THREADS, source, search);
        else
            stream.launch(select_count_low, counting, THREADS, source.count, candidates, digit,
                          search);
        stream.launch(select_digit, 1, THREADS, digit, (uint32_t)kept, search);
        if (digit == 0)
            stream.launch(select_set_aside, blocks, THREADS, source, false, search, candidates);
    }
    write(id, source, payload);
}

size_t Selection::write_above(gt_wire_id id, Source source, uint32_t magnitude, uint8_t *payload) {
    stream.launch(select_set_cut, 1, 1, magnitude, search);
    stream.launch(select_set_aside, blocks_for_tiles(source.count), THREADS, source, true, search,
                  candidates);
    write(id, source, payload);
    return stream.read(chosen.counts + gt_divide_up(source.count, TILE));
}

} // namespace gt
