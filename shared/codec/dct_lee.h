/* The butterflies of the DCT-II and its inverse. The includer defines `reals`: a float, or a vector
 * of them for as many lines side by side. So every back end rounds alike. */
#ifndef GT_CODEC_DCT_LEE_H
#define GT_CODEC_DCT_LEE_H

#include "codec/dct_table.h"

/* A line stays in registers only if every call is inlined and every loop unrolled. */
#ifdef __CUDACC__
#define DCT_INLINE static __device__ __forceinline__
#define DCT_UNROLL _Pragma("unroll")
#else
#define DCT_INLINE static inline __attribute__((always_inline))
#define DCT_UNROLL _Pragma("GCC unroll 64")
#endif

DCT_INLINE void dct_forward_1(const float *secants, reals *x) {
    (void)secants, (void)x;
}

DCT_INLINE void dct_inverse_1(const float *secants, reals *x) {
    (void)secants, (void)x;
}

/* Lee's algorithm (1984), without the gains: the even frequencies are the transform of the sums of
 * mirrored values, and the odd ones follow from that of their differences. Defines dct_forward_N
 * and dct_inverse_N from those of half the length. */
#define DCT_LEE(N, HALF)                                                                           \
    DCT_INLINE void dct_forward_##N(const float *secants, reals *x) {                              \
        reals even[HALF], odd[HALF];                                                               \
        DCT_UNROLL for (size_t i = 0; i < (HALF); i++) {                                           \
            even[i] = x[i] + x[(N)-1 - i];                                                         \
            odd[i] = (x[i] - x[(N)-1 - i]) * secants[(HALF) + i];                                  \
        }                                                                                          \
        dct_forward_##HALF(secants, even);                                                         \
        dct_forward_##HALF(secants, odd);                                                          \
        DCT_UNROLL for (size_t i = 0; i < (HALF); i++) {                                           \
            x[2 * i] = even[i];                                                                    \
            x[2 * i + 1] = i + 1 < (HALF) ? odd[i] + odd[(i + 1) % (HALF)] : odd[i];               \
        }                                                                                          \
    }                                                                                              \
    DCT_INLINE void dct_inverse_##N(const float *secants, reals *x) {                              \
        reals even[HALF], odd[HALF];                                                               \
        DCT_UNROLL for (size_t i = 0; i < (HALF); i++) {                                           \
            even[i] = x[2 * i];                                                                    \
            odd[i] = i ? x[2 * i + 1] + x[(2 * i - 1) % (N)] : x[1];                               \
        }                                                                                          \
        dct_inverse_##HALF(secants, even);                                                         \
        dct_inverse_##HALF(secants, odd);                                                          \
        DCT_UNROLL for (size_t i = 0; i < (HALF); i++) {                                           \
            reals difference = odd[i] * secants[(HALF) + i];                                       \
            x[i] = even[i] + difference;                                                           \
            x[(N)-1 - i] = even[i] - difference;                                                   \
        }                                                                                          \
    }

DCT_LEE(2, 1)
DCT_LEE(4, 2)
DCT_LEE(8, 4)
DCT_LEE(16, 8)

#endif
