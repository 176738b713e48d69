/* A team chooses a chunk's largest values and writes their record, with the bytes that
 * gt_chunk_record_write gives. */
#ifndef GT_CUDA_CHUNK_RECORD_CUH
#define GT_CUDA_CHUNK_RECORD_CUH

#include "exec/cuda/kernels/team.cuh"
#include "exec/cuda/kernels/wire.cuh"

extern "C" {
#include "codec/chunked.h"
}

namespace gt {

constexpr unsigned LIMB_BITS = 16, LIMB_MASK = 0xffff, LIMBS = GT_CHUNK_VALUES_MAX / LIMB_BITS;
constexpr unsigned NODES = 2 * GT_LEVELS_MAX;

/* In shared memory. */
struct Chosen {
    uint16_t positions[GT_CHUNK_VALUES_MAX];
    float means[NODES];
    /* Of each node of the levels. 32 bits cannot hold a sum of units, so it has two parts. */
    uint32_t high_units[NODES], low_units[NODES], counts[NODES];
    /* The positions as one long number, or as a bitmap. A limb's carry stays in its high half. */
    uint32_t limbs[LIMBS + 1];
};

/* As gt_levels_find, with all the nodes of a depth at once. */
template <class Value>
GT_DEVICE void team_find_levels(Chosen &chosen, gt_chunk_record record, uint32_t largest,
                                Value value) {
    constexpr unsigned LOW_BITS = 12;
    float unit = gt_levels_unit(largest), per_unit = 1 / unit;
    for (uint32_t depth = 0; depth < record.bits; depth++) {
        for (unsigned j = threadIdx.x; j < record.positions.kept; j += blockDim.x) {
            uint32_t node = gt_level_node(chosen.means, depth, value(j));
            uint32_t units = (uint32_t)(gt_float(gt_magnitude(value(j))) * per_unit);
            atomicAdd(&chosen.high_units[node], units >> LOW_BITS);
            atomicAdd(&chosen.low_units[node], units % (1u << LOW_BITS));
            atomicAdd(&chosen.counts[node], 1u);
        }
        __syncthreads();
        if (unsigned node = threadIdx.x; node >> depth == 1)
            chosen.means[node] = gt_level_mean(((uint64_t)chosen.high_units[node] << LOW_BITS) +
                                                   chosen.low_units[node],
                                               chosen.counts[node], unit);
        __syncthreads();
    }
}

/* A carry is under 16, so one that is not near overflow stops all those from below it. */
GT_DEVICE uint32_t limb_with_carry(const uint32_t *limbs, unsigned index) {
    unsigned from = index ? index - 1 : 0;
    while (from > 0 && (limbs[from] & LIMB_MASK) > LIMB_MASK - 16)
        from--;
    uint32_t carry = 0;
    for (; from < index; from++)
        carry = (limbs[from] + carry) >> LIMB_BITS;
    return (limbs[index] + carry) & LIMB_MASK;
}

GT_DEVICE void team_write_positions(Chosen &chosen, gt_positions_layout at, uint8_t *bytes) {
    bool sums = at.form == GT_POSITIONS_SUM;
    for (unsigned j = threadIdx.x; at.bytes && j < at.kept; j += blockDim.x) {
        uint32_t term = (chosen.positions[j] >> at.low_bits) + GT_TERM_SPACING * j;
        uint32_t shift = sums ? term / GT_TERMS_PER_OCTAVE : chosen.positions[j];
        uint32_t digits = (sums ? gt_term_digits(term % GT_TERMS_PER_OCTAVE) : 1)
                          << shift % LIMB_BITS;
        atomicAdd(&chosen.limbs[shift / LIMB_BITS], digits & LIMB_MASK);
        atomicAdd(&chosen.limbs[shift / LIMB_BITS + 1], digits >> LIMB_BITS);
    }
    __syncthreads();
    unsigned low_bytes = sums ? at.low_bytes : 0;
    if (low_bytes)
        store_codes(bytes, at.kept, (int)at.low_bits, threadIdx.x, blockDim.x,
                    [&](size_t j) { return chosen.positions[j] % (1u << at.low_bits); });
    for (unsigned i = threadIdx.x; low_bytes + i < at.bytes; i += blockDim.x)
        bytes[low_bytes + i] = (uint8_t)(limb_with_carry(chosen.limbs, i / 2) >> 8 * (i % 2));
}

/* `values` are in shared memory. If one is not finite, the first are replaced with NaN and chosen,
 * and this returns false. What a receiver gets of each is gt_value_coded's, with `chosen.means`. */
GT_DEVICE bool team_write_record(Chosen &chosen, gt_chunk_record record, float *values,
                                 uint8_t *bytes) {
    uint32_t n = record.positions.n, kept = record.positions.kept, largest = 0;
    for (unsigned i = threadIdx.x; i <= LIMBS; i += blockDim.x)
        chosen.limbs[i] = 0;
    if (unsigned node = threadIdx.x; node < NODES) {
        chosen.high_units[node] = chosen.low_units[node] = chosen.counts[node] = 0;
        chosen.means[node] = gt_float(GT_NAN_BITS);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x)
        largest = max(largest, gt_magnitude(values[i]));
    largest = team_max(largest);
    bool finite = largest < GT_INFINITY_BITS;
    for (unsigned j = threadIdx.x; !finite && j < kept; j += blockDim.x) {
        chosen.positions[j] = (uint16_t)j;
        values[j] = gt_float(GT_NAN_BITS);
    }
    if (finite)
        team_take_largest(
            n, kept, [=](uint32_t i) { return gt_magnitude(values[i]); },
            [&](uint32_t i, uint32_t place, uint32_t votes) {
                if (has_voted(votes))
                    chosen.positions[place] = (uint16_t)i;
            });
    __syncthreads();
    auto value = [&](size_t j) { return values[chosen.positions[j]]; };
    uint32_t levels = gt_levels_bytes(record.bits) / 2;
    if (levels && finite)
        team_find_levels(chosen, record, largest, value);
    if (threadIdx.x < levels)
        store_word(bytes + 2 * threadIdx.x, gt_bits(chosen.means[levels + threadIdx.x]) >> 16, 2);
    store_codes(bytes + 2 * levels, kept, (int)record.bits, threadIdx.x, blockDim.x,
                [&](size_t j) { return gt_value_coded(chosen.means, record.bits, value(j)).code; });
    team_write_positions(chosen, record.positions, bytes + record.value_bytes);
    return finite;
}

} // namespace gt
#endif
