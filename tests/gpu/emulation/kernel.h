/* The CUDA C++ language on a CPU: each thread of a block is a fiber. */
#ifndef GT_EMULATION_KERNEL_H
#define GT_EMULATION_KERNEL_H

#include "emulation/machine.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

/* NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names */
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static /* one block runs at a time, and finds what the last one left */

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned wide = 1, unsigned high = 1, unsigned deep = 1) : x(wide), y(high), z(deep) {
    }
};

struct alignas(16) float4 {
    float x, y, z, w;
};

struct alignas(8) uint2 {
    unsigned x, y;
};

inline float2 make_float2(float x, float y) {
    return {x, y};
}

inline float4 make_float4(float x, float y, float z, float w) {
    return {x, y, z, w};
}

inline uint2 make_uint2(unsigned x, unsigned y) {
    return {x, y};
}

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    cudaStream_t stream;
};

namespace emulation {

enum class Meeting { NONE, BLOCK, WARP, BALLOT, SHUFFLE, EXIT };

/* Waits for the others, who must come for the same reason. Returns the word of lane `from`, or for
 * a ballot, all the lanes' votes. */
uint64_t meet(Meeting reason, unsigned mask, uint64_t word, unsigned from);
void launch(const cudaLaunchConfig_t &config, const std::vector<Span> &pointers,
            const std::function<void()> &thread);

template <class T> T shuffle(unsigned mask, T value, unsigned from) {
    uint64_t word = 0;
    memcpy(&word, &value, sizeof value);
    word = meet(Meeting::SHUFFLE, mask, word, from % 32);
    memcpy(&value, &word, sizeof value);
    return value;
}

template <class T> void note_pointer(std::vector<Span> &pointers, T argument) {
    if constexpr (std::is_pointer_v<T>)
        if (argument)
            pointers.push_back({argument, 0});
}

} // namespace emulation

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
    static_assert(sizeof(std::tuple<Parameters...>) <= 4096,
                  "a kernel's parameters are limited to 4 KiB");
    std::vector<emulation::Span> pointers;
    (emulation::note_pointer(pointers, arguments), ...);
    emulation::launch(*config, pointers, [=] { kernel(arguments...); });
    return cudaSuccess;
}

inline void __syncthreads() {
    emulation::meet(emulation::Meeting::BLOCK, ~0u, 0, 0);
}

inline void __syncwarp() {
    emulation::meet(emulation::Meeting::WARP, ~0u, 0, 0);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    return (unsigned)emulation::meet(emulation::Meeting::BALLOT, mask, vote, 0);
}

template <class T> T __shfl_sync(unsigned mask, T value, unsigned from) {
    return emulation::shuffle(mask, value, from);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
    return emulation::shuffle(mask, value, threadIdx.x ^ flipped);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by) {
    return emulation::shuffle(mask, value, threadIdx.x % 32 >= by ? threadIdx.x - by : threadIdx.x);
}

inline int __popc(unsigned word) {
    return __builtin_popcount(word);
}

inline int __ffs(unsigned word) {
    return __builtin_ffs((int)word);
}

/* Every NaN that a GPU computes is 0x7fffffff. */
inline float __fadd_rn(float a, float b) {
    return std::isnan(a + b) ? __builtin_nanf("0x3fffff") : a + b;
}

/* Only for a kernel of one thread. */
void __nanosleep(unsigned ns);
/* NOLINTEND(bugprone-reserved-identifier) */

unsigned long long globaltimer();

inline unsigned atomicAdd(unsigned *word, unsigned added) {
    return (*word += added) - added;
}

inline void atomicOr(unsigned *word, unsigned bits) {
    *word |= bits;
}

inline unsigned min(unsigned a, unsigned b) {
    return a < b ? a : b;
}

inline unsigned max(unsigned a, unsigned b) {
    return a > b ? a : b;
}

#endif
