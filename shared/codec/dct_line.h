/* The orthonormal DCT-II of one line of `reals` on the CPU, and its inverse. */
#ifndef GT_CODEC_DCT_LINE_H
#define GT_CODEC_DCT_LINE_H

#include "codec/dct_lee.h"

#include <stdbool.h>

#define DCT_FUNCTION static __attribute__((noinline))

typedef reals dct_cell __attribute__((aligned(4), may_alias));

DCT_INLINE reals dct_load(const float *from) {
    return *(const dct_cell *)from;
}

DCT_INLINE void dct_store(float *to, reals value) {
    *(dct_cell *)to = value;
}

DCT_LEE(32, 16)
DCT_LEE(64, 32)

/* Defines the two functions that add the gains. */
#define DCT_OF_LENGTH(N)                                                                           \
    DCT_FUNCTION void dct_to_frequencies_##N(const gt_dct_table *table, const float *in,           \
                                             size_t in_stride, float *out, size_t out_stride) {    \
        reals x[N];                                                                                \
        float first_gain = table->first_gain[N], gain = table->gain[N];                            \
        DCT_UNROLL for (size_t i = 0; i < (N); i++) {                                              \
            x[i] = dct_load(in + i * in_stride);                                                   \
        }                                                                                          \
        dct_forward_##N(table->secants, x);                                                        \
        DCT_UNROLL for (size_t i = 0; i < (N); i++) {                                              \
            dct_store(out + i * out_stride, x[i] * (i ? gain : first_gain));                       \
        }                                                                                          \
    }                                                                                              \
    DCT_FUNCTION void dct_to_values_##N(const gt_dct_table *table, float *line, size_t stride) {   \
        reals x[N];                                                                                \
        float first_gain = table->first_gain[N], gain = table->gain[N];                            \
        DCT_UNROLL for (size_t i = 0; i < (N); i++) {                                              \
            x[i] = dct_load(line + i * stride) * (i ? gain : first_gain);                          \
        }                                                                                          \
        dct_inverse_##N(table->secants, x);                                                        \
        DCT_UNROLL for (size_t i = 0; i < (N); i++) {                                              \
            dct_store(line + i * stride, x[i]);                                                    \
        }                                                                                          \
    }

DCT_OF_LENGTH(2)
DCT_OF_LENGTH(4)
DCT_OF_LENGTH(8)
DCT_OF_LENGTH(16)
DCT_OF_LENGTH(32)
DCT_OF_LENGTH(64)

/* Any other length, as a product with the basis. */
DCT_FUNCTION void dct_line_by_basis(const gt_dct_table *table, size_t n, bool inverse,
                                    const float *in, size_t in_stride, float *out,
                                    size_t out_stride) {
    reals x[GT_DCT_SIDE_MAX];
    for (size_t i = 0; i < n; i++)
        x[i] = dct_load(in + i * in_stride);
    const float *basis = gt_dct_basis(table, n);
    size_t across = inverse ? n : 1, down = inverse ? 1 : n;
    for (size_t k = 0; k < n; k++, basis += down) {
        reals sum = x[0] * basis[0];
        for (size_t i = 1; i < n; i++)
            sum += x[i] * basis[i * across];
        dct_store(out + k * out_stride, sum);
    }
}

/* Reads all of the line before it writes any, in rising order. Strides count floats. */
DCT_INLINE void dct_to_frequencies(const gt_dct_table *table, size_t n, const float *in,
                                   size_t in_stride, float *out, size_t out_stride) {
    if (n == 64)
        dct_to_frequencies_64(table, in, in_stride, out, out_stride);
    else if (n == 32)
        dct_to_frequencies_32(table, in, in_stride, out, out_stride);
    else if (n == 16)
        dct_to_frequencies_16(table, in, in_stride, out, out_stride);
    else if (n == 8)
        dct_to_frequencies_8(table, in, in_stride, out, out_stride);
    else if (n == 4)
        dct_to_frequencies_4(table, in, in_stride, out, out_stride);
    else if (n == 2)
        dct_to_frequencies_2(table, in, in_stride, out, out_stride);
    else
        dct_line_by_basis(table, n, false, in, in_stride, out, out_stride);
}

DCT_INLINE void dct_to_values(const gt_dct_table *table, size_t n, float *line, size_t stride) {
    if (n == 64)
        dct_to_values_64(table, line, stride);
    else if (n == 32)
        dct_to_values_32(table, line, stride);
    else if (n == 16)
        dct_to_values_16(table, line, stride);
    else if (n == 8)
        dct_to_values_8(table, line, stride);
    else if (n == 4)
        dct_to_values_4(table, line, stride);
    else if (n == 2)
        dct_to_values_2(table, line, stride);
    else
        dct_line_by_basis(table, n, true, line, stride, line, stride);
}

#endif
