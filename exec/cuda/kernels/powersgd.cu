/* powersgd, with every sum in the CPU's order: ranks must agree on P to the bit, and Gram-Schmidt
 * magnifies any difference. Row blockIdx.y of a grid works on one tensor of a group. */
#include "exec/cuda/kernels/team.cuh"
#include "exec/cuda/kernels/wire.cuh"

extern "C" {
#include "codec/powersgd_format.h"
}

namespace gt {
namespace {

constexpr unsigned GROUP = 24;
/* A thread keeps the sums of this many ranks for a few rows, so a matrix is read once for them. */
constexpr unsigned RANKS_AT_ONCE = 4, ROWS_AT_ONCE = 4;

struct Group {
    gt_powersgd_tensor tensors[GROUP];
    unsigned count;
    float *state;
    size_t most_rows, most_patches; /* among the matrices */
    size_t most_sent, rank;         /* the first in either round */

    GT_DEVICE const gt_powersgd_tensor &own() const {
        return tensors[blockIdx.y];
    }
    GT_DEVICE float *q() const {
        return state + own().state_at;
    }
    GT_DEVICE float *p() const {
        return q() + own().full_rank * own().columns;
    }
};

/* The columns of a slab that one block takes, a thread for each. */
struct Patch {
    size_t slab, top, end, column; /* `top` is `end` for a thread that has none */
};

__host__ GT_DEVICE size_t slabs_of(const gt_powersgd_tensor &t) {
    return gt_divide_up(t.rows, gt_powersgd_slab_rows(t.rank));
}

GT_DEVICE Patch own_patch(const gt_powersgd_tensor &t) {
    if (!t.rank)
        return {};
    unsigned across = (unsigned)gt_divide_up(t.columns, THREADS);
    size_t slab = blockIdx.x / across, rows = gt_powersgd_slab_rows(t.rank), top = slab * rows,
           column = blockIdx.x % across * THREADS + threadIdx.x;
    bool exists = top < t.rows && column < t.columns;
    return {slab, top, exists ? gt_min_size(top + rows, t.rows) : top, column};
}

/* In these, a thread touches only its own items of a vector. */
GT_DEVICE double team_square(const float *vector, size_t n) {
    return team_sum<double>(n, [=](size_t i) { return (double)vector[i] * vector[i]; });
}

GT_DEVICE double team_normalise(float *vector, size_t n) {
    double length = sqrt(team_square(vector, n));
    for (size_t i = threadIdx.x; length != 0 && i < n; i += MAX_TEAM)
        vector[i] = (float)(vector[i] / length);
    return length;
}

GT_DEVICE void team_clear(float *vector, size_t n) {
    for (size_t i = threadIdx.x; i < n; i += MAX_TEAM)
        vector[i] = 0;
}

__global__ void powersgd_open(gt_wire_header header, const float *values, float *memory,
                              uint8_t *payload) {
    store_header(payload, header);
    size_t first = 4 * thread_in_grid();
    unsigned n = quad_length(first, header.count);
    if (memory && n > 0)
        store_quad(memory + first, n, load_wanted(values, memory, first, n));
}

/* A team for each column of Q: one that is all zero starts from noise. */
__global__ void __launch_bounds__(MAX_TEAM, 2)
    powersgd_seed(const __grid_constant__ Group group, uint64_t shared_key) {
    const gt_powersgd_tensor &t = group.own();
    float *column = group.q() + blockIdx.x * t.columns;
    if (blockIdx.x >= t.rank || team_square(column, t.columns) != 0)
        return;
    uint64_t key = gt_combine64(shared_key, t.state_at + blockIdx.x * t.columns);
    for (size_t i = threadIdx.x; i < t.columns; i += MAX_TEAM)
        column[i] = (float)(int32_t)gt_random_word(key, (uint32_t)i);
    team_normalise(column, t.columns);
}

/* A warp for each few rows. Rows and ranks past the last repeat it, and are not stored. */
__global__ void __launch_bounds__(THREADS, 8)
    powersgd_make_p(const __grid_constant__ Group group, const float *__restrict__ values,
                    uint8_t *body) {
    const gt_powersgd_tensor &t = group.own();
    uint32_t rows = (uint32_t)t.rows, columns = (uint32_t)t.columns, rank = (uint32_t)t.rank;
    uint32_t top = (uint32_t)(thread_in_grid() / LANES) * ROWS_AT_ONCE;
    const float *matrix = values + t.value_at, *q = group.q();
    for (uint32_t first = 0; top < rows && first < rank; first += RANKS_AT_ONCE) {
        float sums[ROWS_AT_ONCE][RANKS_AT_ONCE] = {};
#pragma unroll 2
        for (uint32_t i = lane(); i < columns; i += LANES) {
#pragma unroll
            for (unsigned r = 0; r < ROWS_AT_ONCE; r++) {
#pragma unroll
                for (unsigned j = 0; j < RANKS_AT_ONCE; j++)
                    sums[r][j] += matrix[min(top + r, rows - 1) * columns + i] *
                                  q[min(first + j, rank - 1) * columns + i];
            }
        }
#pragma unroll
        for (unsigned item = 0; item < ROWS_AT_ONCE * RANKS_AT_ONCE; item++) {
            unsigned r = item / RANKS_AT_ONCE, j = item % RANKS_AT_ONCE;
            float sum = (float)warp_sum((double)sums[r][j]);
            if (lane() == 0 && top + r < rows && first + j < rank)
                store_float(body, t.body_at[0] + (first + j) * t.rows + top + r, sum);
        }
    }
}

/* Where a tensor's slabs leave their sums: [slabs][rank][columns]. One alone needs no adding up. */
GT_DEVICE uint8_t *slab_sums(const gt_powersgd_tensor &t, float *scratch, uint8_t *body) {
    return slabs_of(t) > 1 ? reinterpret_cast<uint8_t *>(scratch + t.value_at / 4)
                           : body + 4 * t.body_at[1];
}

__global__ void __launch_bounds__(THREADS, 8)
    powersgd_sum_slabs(const __grid_constant__ Group group, const float *__restrict__ values,
                       float *scratch, uint8_t *body) {
    const gt_powersgd_tensor &t = group.own();
    Patch at = own_patch(t);
    uint32_t rows = (uint32_t)t.rows, columns = (uint32_t)t.columns, rank = (uint32_t)t.rank;
    const float *column = values + t.value_at + at.column, *p = group.p();
    for (uint32_t first = 0; at.top < at.end && first < rank; first += RANKS_AT_ONCE) {
        float sums[RANKS_AT_ONCE] = {};
#pragma unroll 8
        for (uint32_t row = (uint32_t)at.top; row < (uint32_t)at.end; row++) {
#pragma unroll
            for (unsigned j = 0; j < RANKS_AT_ONCE; j++)
                sums[j] += column[row * columns] * p[min(first + j, rank - 1) * rows + row];
        }
#pragma unroll
        for (unsigned j = 0; j < RANKS_AT_ONCE; j++)
            if (first + j < rank)
                store_float(slab_sums(t, scratch, body),
                            (at.slab * rank + first + j) * columns + at.column, sums[j]);
    }
}

/* Adds up the slabs' sums, and sends the tensors that go whole. */
__global__ void powersgd_make_q(const __grid_constant__ Group group, const float *values,
                                const float *scratch, float *memory, uint8_t *body) {
    const gt_powersgd_tensor &t = group.own();
    size_t n = (t.rank ? t.rank : t.rows) * t.columns, slabs = t.rank ? slabs_of(t) : 1;
    const float *terms = t.rank ? scratch + t.value_at / 4 : values + t.value_at;
    for (size_t i = thread_in_grid(); (!t.rank || slabs > 1) && i < n; i += threads_in_grid()) {
        float sum = terms[i];
#pragma unroll 8
        for (size_t slab = 1; slab < slabs; slab++)
            sum += terms[slab * n + i];
        store_float(body, t.body_at[1] + i, sum);
        if (memory && !t.rank)
            memory[t.value_at + i] = 0;
    }
}

/* Calls put(i, item i of P Q') for the thread's column of its patch. */
template <class Put> GT_DEVICE void multiply_patch(const Group &group, const uint8_t *q, Put put) {
    constexpr unsigned ROWS = 2 * ROWS_AT_ONCE;
    const gt_powersgd_tensor &t = group.own();
    Patch at = own_patch(t);
    uint32_t end = (uint32_t)at.end;
    for (uint32_t top = (uint32_t)at.top; top < end; top += ROWS) {
        float sums[ROWS];
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++)
            sums[r] = -0.0f;
#pragma unroll 1
        for (size_t j = 0; j < t.rank; j++) {
            float factor = load_float(q, j * t.columns + at.column);
            const float *p = group.p() + j * t.rows;
#pragma unroll
            for (unsigned r = 0; r < ROWS; r++)
                sums[r] += factor * p[min(top + r, end - 1)];
        }
#pragma unroll
        for (unsigned r = 0; r < ROWS; r++)
            if (top + r < end)
                put(t.value_at + (top + r) * t.columns + at.column, sums[r]);
    }
}

/* Leaves in the memory what the factors lack. */
__global__ void __launch_bounds__(THREADS, 8)
    powersgd_settle(const __grid_constant__ Group group, const uint8_t *body, float *memory) {
    multiply_patch(group, body + 4 * group.own().body_at[1],
                   [=](size_t i, float sent) { memory[i] = gt_finite_or_zero(memory[i] - sent); });
}

__global__ void powersgd_sum(const __grid_constant__ Batch batch,
                             const __grid_constant__ Group group, int round, float *values) {
    const gt_powersgd_tensor &t = group.own();
    if (*batch.damaged || (round == 0 && !t.rank))
        return;
    float *sums = round == 0 ? group.p() : t.rank ? group.q() : values + t.value_at;
    size_t n = round == 0 ? t.rank * t.rows : (t.rank ? t.rank : t.rows) * t.columns;
    for (size_t i = thread_in_grid(); i < n; i += threads_in_grid()) {
        float sum = batch.so_far(sums + i);
        for (unsigned p = 0; p < batch.count; p++)
            sum += load_float(batch.body(p), t.body_at[round] + i);
        sums[i] = round == 0 ? sum : sum * batch.scale;
    }
}

/* One team for each tensor. Twice over, since once loses orthogonality among similar columns. */
__global__ void __launch_bounds__(MAX_TEAM, 2)
    powersgd_orthonormalise(const __grid_constant__ Group group, const uint32_t *damaged) {
    size_t rows = group.own().rows;
    for (size_t j = 0; !*damaged && j < group.own().rank; j++) {
        float *p = group.p(), *column = p + j * rows;
        team_normalise(column, rows);
        for (int pass = 0; pass < 2 && j > 0; pass++) {
            for (const float *earlier = p; earlier < column; earlier += rows) {
                float along =
                    -(float)team_sum<float>(rows, [=](size_t i) { return earlier[i] * column[i]; });
                for (size_t i = threadIdx.x; i < rows; i += MAX_TEAM)
                    column[i] += earlier[i] * along;
            }
            if (team_normalise(column, rows) < GT_POWERSGD_DEPENDENT_LENGTH)
                team_clear(column, rows);
        }
    }
}

__global__ void __launch_bounds__(THREADS, 8)
    powersgd_multiply(const __grid_constant__ Group group, const uint32_t *damaged, float *values) {
    if (!*damaged)
        multiply_patch(group, reinterpret_cast<const uint8_t *>(group.q()),
                       [=](size_t i, float value) { values[i] = value; });
}

/* A team for each column leaves the state finite, and Q at unit length. */
__global__ void __launch_bounds__(MAX_TEAM, 2)
    powersgd_keep(const __grid_constant__ Group group, const uint32_t *damaged) {
    const gt_powersgd_tensor &t = group.own();
    if (*damaged || blockIdx.x >= t.rank)
        return;
    float *p = group.p() + blockIdx.x * t.rows, *q = group.q() + blockIdx.x * t.columns;
    for (size_t i = threadIdx.x; i < t.rows; i += MAX_TEAM)
        p[i] = gt_finite_or_zero(p[i]);
    if (!(team_normalise(q, t.columns) < (double)INFINITY))
        team_clear(q, t.columns);
}

size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

struct PowerSgd : Codec {
    using Codec::Codec;

    template <class Visit> gt_status for_each_group(const gt_codec_call &call, Visit visit) {
        if (gt_powersgd_totals(&config, &call).value_at != call.count)
            return GT_ERR_INPUT;
        gt_powersgd_tensor t = {};
        for (bool more = gt_powersgd_next(&config, &call, &t); more;) {
            Group group = {};
            group.state = call.state;
            for (; more && group.count < GROUP; more = gt_powersgd_next(&config, &call, &t)) {
                group.tensors[group.count++] = t;
                group.most_rows = larger(group.most_rows, t.rank ? t.rows : 0);
                group.most_patches =
                    larger(group.most_patches,
                           t.rank ? slabs_of(t) * gt_divide_up(t.columns, THREADS) : 0);
                group.most_sent =
                    larger(group.most_sent,
                           t.rank ? t.rank * larger(t.rows, t.columns) : t.rows * t.columns);
                group.rank = larger(group.rank, t.rank);
            }
            visit(group);
        }
        return GT_OK;
    }

    dim3 sweep(const Group &group) const {
        return dim3(
            (unsigned)gt_min_size(blocks_for(group.most_sent, THREADS), stream.resident_blocks),
            group.count);
    }

    static dim3 patches(const Group &group) {
        return dim3(blocks_for(group.most_patches, 1), group.count);
    }

    gt_wire_header header(const gt_codec_call &call) const {
        return {GT_WIRE_POWERSGD, (uint8_t)call.round, (uint32_t)call.count,
                (uint32_t)gt_powersgd_rank(&config, &call)};
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *) override {
        float *added_to = call.round == 0 ? call.memory : nullptr;
        stream.launch(powersgd_open, blocks_for(added_to ? call.count : 0, 4 * THREADS), THREADS,
                      header(call), values, added_to, payload);
        const float *wanted = call.memory ? call.memory : values;
        uint8_t *body = payload + GT_WIRE_HEADER_BYTES;
        return for_each_group(call, [&](const Group &group) {
            if (call.round == 0) {
                stream.launch(powersgd_seed, dim3(blocks_for(group.rank, 1), group.count), MAX_TEAM,
                              group, gt_shared_key(&call));
                stream.launch(powersgd_make_p,
                              dim3(blocks_for(group.most_rows, WARPS * ROWS_AT_ONCE), group.count),
                              THREADS, group, wanted, body);
                return;
            }
            stream.launch(powersgd_sum_slabs, patches(group), THREADS, group, wanted, slab_scratch,
                          body);
            stream.launch(powersgd_make_q, sweep(group), THREADS, group, wanted, slab_scratch,
                          call.memory, body);
            if (call.memory)
                stream.launch(powersgd_settle, patches(group), THREADS, group, body, call.memory);
        });
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        check_headers(stream, batch, GT_WIRE_POWERSGD, call.count,
                      Exactly{header(call), gt_codec_expected_bytes(&spec, &call, 1)});
        return for_each_group(call, [&](const Group &group) {
            stream.launch(powersgd_sum, sweep(group), THREADS, batch, group, call.round, values);
            if (batch.last && call.round == 0)
                stream.launch(powersgd_orthonormalise, dim3(1, group.count), MAX_TEAM, group,
                              stream.damaged);
            if (batch.last && call.round == 1) {
                stream.launch(powersgd_multiply, patches(group), THREADS, group, stream.damaged,
                              values);
                stream.launch(powersgd_keep, dim3(blocks_for(group.rank, 1), group.count), MAX_TEAM,
                              group, stream.damaged);
            }
        });
    }

    const gt_powersgd_settings config = {(int64_t)setting("rank")};
    float *const slab_scratch = allocate<float>(max_count / 4);
};

} // namespace

Codec *make_powersgd(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id) {
    return new (std::nothrow) PowerSgd(stream, spec, max_count);
}

} // namespace gt
