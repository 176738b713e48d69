/* The DCT of a chunk in shared memory, rounded as the CPU's. Four threads share each line: after
 * two rounds of Lee's algorithm, each has a quarter of it, which fits its registers. */
#ifndef GT_CUDA_CHUNK_DCT_CUH
#define GT_CUDA_CHUNK_DCT_CUH

#include "exec/cuda/kernels/warp.cuh"

#include <type_traits>

typedef float reals;
#include "codec/dct_lee.h"

namespace gt {

constexpr unsigned SIDE = GT_DCT_SIDE_MAX, QUARTERS = 4, CHUNK_TEAM = QUARTERS * SIDE;
constexpr unsigned EACH = SIDE / QUARTERS; /* values of a full chunk for each thread */
constexpr unsigned PITCH = SIDE + 1; /* so that a tile's rows and columns both span the banks */

GT_DEVICE unsigned own_line() {
    return threadIdx.x % SIDE;
}

/* Bit 0 says whether it takes the odd half in the first round, and bit 1 in the second. */
GT_DEVICE unsigned own_quarter() {
    return threadIdx.x / SIDE;
}

struct Line {
    float *start;
    unsigned stride;

    GT_DEVICE float &operator[](unsigned i) const {
        return start[i * stride];
    }
};

template <unsigned Q, bool INVERSE> GT_DEVICE void lee(const float *secants, float *x) {
    if constexpr (Q == 16)
        INVERSE ? dct_inverse_16(secants, x) : dct_forward_16(secants, x);
    else if constexpr (Q == 8)
        INVERSE ? dct_inverse_8(secants, x) : dct_forward_8(secants, x);
    else if constexpr (Q == 4)
        INVERSE ? dct_inverse_4(secants, x) : dct_forward_4(secants, x);
    else if constexpr (Q == 2)
        INVERSE ? dct_inverse_2(secants, x) : dct_forward_2(secants, x);
}

/* Calls visit with Q as a constant, if the length is 4 Q for a power of two Q. */
template <class Visit> GT_DEVICE bool with_quarter_of(unsigned length, Visit visit) {
    if (length == 64)
        visit(std::integral_constant<unsigned, 16>());
    else if (length == 32)
        visit(std::integral_constant<unsigned, 8>());
    else if (length == 16)
        visit(std::integral_constant<unsigned, 4>());
    else if (length == 8)
        visit(std::integral_constant<unsigned, 2>());
    else if (length == 4)
        visit(std::integral_constant<unsigned, 1>());
    else
        return false;
    return true;
}

/* Leaves frequency 4 i + own_quarter() in x[i]. It spoils the line. */
template <unsigned Q>
GT_DEVICE void quarter_forward(const gt_dct_table *table, Line line, float x[EACH]) {
    const float *secants = table->secants;
    unsigned quarter = own_quarter();
    auto half = [=](unsigned i) {
        float a = line[i], b = line[4 * Q - 1 - i];
        return quarter & 1 ? (a - b) * secants[2 * Q + i] : a + b;
    };
#pragma unroll
    for (unsigned i = 0; i < Q; i++) {
        float a = half(i), b = half(2 * Q - 1 - i);
        x[i] = quarter & 2 ? (a - b) * secants[Q + i] : a + b;
    }
    lee<Q, false>(secants, x);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < Q; i++) {
        if (quarter & 2 && i + 1 < Q)
            x[i] += x[(i + 1) % Q];
        line[4 * i + quarter] = x[i];
    }
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < Q; i++) {
        unsigned k = 4 * i + quarter;
        if (quarter & 1 && k + 2 < 4 * Q)
            x[i] += line[k + 2];
        x[i] *= k ? table->gain[4 * Q] : table->first_gain[4 * Q];
    }
}

/* The same for any other length. */
GT_DEVICE void plain_forward(const gt_dct_table *table, unsigned n, Line line, float x[EACH]) {
    const float *basis = gt_dct_basis(table, n) + own_quarter() * n;
#pragma unroll
    for (unsigned i = 0; i < EACH; i++)
        x[i] = -0.0f;
#pragma unroll 1
    for (unsigned place = 0; place < n; place++) {
#pragma unroll
        for (unsigned i = 0; i < EACH; i++)
            if (4 * i + own_quarter() < n)
                x[i] += line[place] * basis[4 * i * n + place];
    }
    if (n == 2)
        x[0] = own_quarter() ? (line[0] - line[1]) * table->secants[1] * table->gain[2]
                             : (line[0] + line[1]) * table->first_gain[2];
}

/* Transforms the first `lines` lines, each of length n. `from` and `to` are this thread's. */
GT_DEVICE void team_transform_lines(const gt_dct_table *table, unsigned lines, unsigned n,
                                    Line from, Line to) {
    float x[EACH];
    __syncthreads();
    if (!with_quarter_of(n, [&](auto q) { quarter_forward<decltype(q)::value>(table, from, x); }))
        plain_forward(table, n, from, x);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < EACH; i++)
        if (own_line() < lines && 4 * i + own_quarter() < n)
            to[4 * i + own_quarter()] = x[i];
}

/* From a tile of [SIDE, PITCH] to a spectrum of [width, height] in its place. */
GT_DEVICE void team_dct(const gt_dct_table *table, unsigned height, unsigned width, float *tile) {
    Line column = {tile + own_line(), PITCH};
    team_transform_lines(table, width, height, column, column);
    team_transform_lines(table, height, width, {tile + own_line() * PITCH, 1},
                         {tile + own_line(), height});
}

/* Where the inverse transform wants a spectrum's position. */
GT_DEVICE unsigned cell_of(unsigned position, unsigned height) {
    return position % height * PITCH + position / height;
}

/* Few coefficients are not zero, so a warp sums each row from the basis. */
GT_DEVICE void team_invert_rows(const gt_dct_table *table, unsigned height, unsigned width,
                                float *tile) {
    const float *basis = gt_dct_basis(table, width) + lane();
    for (unsigned y = warp_in_block(); y < height; y += CHUNK_TEAM / LANES) {
        float *row = tile + y * PITCH, left = 0, right = 0;
        for (unsigned first = 0; first < width; first += LANES) {
            for (uint32_t sent = ballot(row[first + lane()] != 0); sent; sent &= sent - 1) {
                unsigned k = first + __ffs(sent) - 1;
                left += basis[k * width] * row[k];
                right += basis[k * width + LANES] * row[k];
            }
        }
        __syncwarp();
        row[lane()] = left;
        row[lane() + LANES] = right;
    }
}

/* Leaves the four quarters' own inverses in the line, one after another. */
template <unsigned Q> GT_DEVICE void quarter_inverse(const gt_dct_table *table, Line line) {
    unsigned quarter = own_quarter();
    float x[Q], gain = table->gain[4 * Q], first_gain = table->first_gain[4 * Q];
    auto half = [=](unsigned j) {
        if (quarter & 1)
            return j ? line[2 * j + 1] * gain + line[2 * j - 1] * gain : line[1] * gain;
        return line[2 * j] * (j ? gain : first_gain);
    };
#pragma unroll
    for (unsigned i = 0; i < Q; i++)
        x[i] = !(quarter & 2) ? half(2 * i) : i ? half(2 * i + 1) + half(2 * i - 1) : half(1);
    lee<Q, true>(table->secants, x);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < Q; i++)
        line[quarter * Q + i] = quarter & 2 ? x[i] * table->secants[Q + i] : x[i];
    __syncthreads();
}

/* The last two rounds, for one value. */
GT_DEVICE float joined_quarters(const gt_dct_table *table, unsigned n, Line line, unsigned y) {
    unsigned q = n / 4, j = min(y, n - 1 - y), i = min(j, 2 * q - 1 - j);
    float even = j == i ? line[i] + line[2 * q + i] : line[i] - line[2 * q + i];
    float odd = j == i ? line[q + i] + line[3 * q + i] : line[q + i] - line[3 * q + i];
    float difference = odd * table->secants[2 * q + j];
    return y == j ? even + difference : even - difference;
}

GT_DEVICE float plain_inverse(const gt_dct_table *table, unsigned n, Line line, unsigned y) {
    if (n == 2) {
        float even = line[0] * table->first_gain[2];
        float difference = line[1] * table->gain[2] * table->secants[1];
        return y ? even - difference : even + difference;
    }
    float sum = -0.0f;
    for (unsigned k = 0; k < n; k++)
        sum += line[k] * gt_dct_basis(table, n)[k * n + y];
    return sum;
}

/* Of a spectrum in the tile's cells, which is zero elsewhere. Calls put(y, value) for some rows of
 * the thread's own column. */
template <class Put>
GT_DEVICE void team_inverse_dct(const gt_dct_table *table, unsigned height, unsigned width,
                                float *tile, Put put) {
    Line column = {tile + own_line(), PITCH};
    __syncthreads();
    team_invert_rows(table, height, width, tile);
    __syncthreads();
    bool in_quarters = with_quarter_of(
        height, [=](auto q) { quarter_inverse<decltype(q)::value>(table, column); });
    for (unsigned y = own_quarter(); y < height; y += QUARTERS)
        put(y, in_quarters ? joined_quarters(table, height, column, y)
                           : plain_inverse(table, height, column, y));
}

} // namespace gt
#endif
