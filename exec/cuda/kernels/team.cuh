/* What all the threads of a block do together. Every thread must make the same calls. */
#ifndef GT_CUDA_TEAM_CUH
#define GT_CUDA_TEAM_CUH

#include "exec/cuda/kernels/warp.cuh"

namespace gt {

constexpr unsigned MAX_TEAM = 512;

/* Gives every thread each warp's word, until the next call. */
GT_DEVICE const uint32_t *team_share(uint32_t word) {
    __shared__ uint32_t words[MAX_TEAM / LANES];
    __syncthreads();
    if (lane() == 0)
        words[warp_in_block()] = word;
    __syncthreads();
    return words;
}

GT_DEVICE uint32_t team_max(uint32_t value) {
    const uint32_t *words = team_share(warp_max(value));
    for (unsigned warp = 0; warp < blockDim.x / LANES; warp++)
        value = max(value, words[warp]);
    return value;
}

/* Each warp has an unbroken stretch of some items, so that it can number them by ballot. */
struct Stretch {
    uint32_t first, end;
};

GT_DEVICE Stretch own_stretch(uint32_t n) {
    uint32_t each = (n + blockDim.x - 1) / blockDim.x * LANES, first = warp_in_block() * each;
    return {first, min(first + each, n)};
}

struct Counted {
    uint32_t before, total; /* of the warps before this one, and of all */
};

template <class Test> GT_DEVICE Counted team_count(uint32_t n, Test test) {
    Stretch own = own_stretch(n);
    uint32_t count = 0;
    for (uint32_t i = own.first + lane(); i < own.end; i += LANES)
        count += test(i);
    const uint32_t *counts = team_share(warp_sum(count));
    Counted counted = {0, 0};
    for (unsigned warp = 0; warp < blockDim.x / LANES; warp++) {
        counted.before += warp < warp_in_block() ? counts[warp] : 0;
        counted.total += counts[warp];
    }
    return counted;
}

/* The sum of term(0) to term(n - 1) in the CPU's order: in 32 lanes, which are then folded. All
 * the threads fetch the terms, so only the additions are one after another. */
template <class T, class Term> GT_DEVICE double team_sum(size_t n, Term term) {
    constexpr unsigned STAGED = 2048;
    __shared__ T terms[STAGED];
    __shared__ double total;
    T sum = 0;
    for (size_t first = 0; first < n; first += STAGED) {
        unsigned count = (unsigned)gt_min_size(STAGED, n - first);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
            terms[i] = term(first + i);
        __syncthreads();
        for (unsigned i = threadIdx.x; threadIdx.x < LANES && i < count; i += LANES)
            sum += terms[i];
    }
    double folded = warp_in_block() == 0 ? warp_sum((double)sum) : 0;
    if (threadIdx.x == 0 && n > 0)
        total = folded;
    __syncthreads();
    return n > 0 ? total : 0;
}

/* Keys above `key` are among the largest, and so are the first `ties` that equal it. */
struct Cut {
    uint32_t key, ties;
};

/* A radix selection of the `wanted` largest of key(0) to key(n - 1), a byte at a time. */
template <class Key> GT_DEVICE Cut team_find_cut(uint32_t n, uint32_t wanted, Key key) {
    constexpr unsigned BINS = 256;
    __shared__ uint32_t histogram[BINS];
    Cut cut = {0, wanted};
    for (int shift = 24; shift >= 0; shift -= 8) {
        for (unsigned bin = threadIdx.x; bin < BINS; bin += blockDim.x)
            histogram[bin] = 0;
        __syncthreads();
        for (uint32_t i = threadIdx.x; i < n; i += blockDim.x) {
            uint32_t bin = (key(i) >> shift) - (cut.key >> shift);
            if (bin < BINS)
                atomicAdd(&histogram[bin], 1u);
        }
        __syncthreads();
        Digit found = warp_find_digit(histogram, BINS, cut.ties);
        cut = {cut.key | found.digit << shift, cut.ties - found.above};
        __syncthreads();
    }
    return cut;
}

/* Chooses those largest; ties go to the lower item. Each warp calls take(i, place, votes) for 32
 * items at a time: lane l's is chosen if bit l of the votes is set, as number `place` in order. */
template <class Key, class Take>
GT_DEVICE void team_take_largest(uint32_t n, uint32_t wanted, Key key, Take take) {
    Cut cut = team_find_cut(n, wanted, key);
    uint32_t ties = team_count(n, [=](uint32_t i) { return key(i) == cut.key; }).before;
    uint32_t taken =
        team_count(n, [=](uint32_t i) { return key(i) > cut.key; }).before + min(ties, cut.ties);
    Stretch own = own_stretch(n);
    for (uint32_t first = own.first; first < own.end; first += LANES) {
        uint32_t i = first + lane(), own_key = i < own.end ? key(i) : 0;
        uint32_t tied = ballot(i < own.end && own_key == cut.key);
        uint32_t votes =
            ballot(own_key > cut.key || (has_voted(tied) && ties + votes_before(tied) < cut.ties));
        take(i, taken + votes_before(votes), votes);
        ties += __popc(tied);
        taken += __popc(votes);
    }
}

} // namespace gt
#endif
