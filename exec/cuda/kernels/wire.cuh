/* Reads and writes payloads on the GPU, where an unaligned access is a fault. */
#ifndef GT_CUDA_WIRE_CUH
#define GT_CUDA_WIRE_CUH

#include "exec/cuda/kernels/warp.cuh"

namespace gt {

/* The low `bytes` bytes of a word. */
GT_DEVICE uint32_t load_word(const uint8_t *from, size_t bytes = 4) {
    if (bytes >= 4 && is_aligned(from, 4))
        return *reinterpret_cast<const uint32_t *>(from);
    uint32_t word = 0;
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        word |= i < bytes ? (uint32_t)from[i] << 8 * i : 0;
    return word;
}

GT_DEVICE void store_word(uint8_t *to, uint32_t word, size_t bytes = 4) {
    if (bytes >= 4 && is_aligned(to, 4)) {
        *reinterpret_cast<uint32_t *>(to) = word;
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        if (i < bytes)
            to[i] = (uint8_t)(word >> 8 * i);
}

GT_DEVICE float load_float(const uint8_t *array, size_t index) {
    return gt_float(load_word(array + 4 * index));
}

GT_DEVICE void store_float(uint8_t *array, size_t index, float value) {
    store_word(array + 4 * index, gt_bits(value));
}

/* Word `index` of a bitmap of `bits` bits. Past its last byte, nothing is touched. */
GT_DEVICE uint32_t load_bitmap_word(const uint8_t *bitmap, size_t index, size_t bits) {
    size_t bytes = gt_divide_up(bits, 8);
    return 4 * index < bytes ? load_word(bitmap + 4 * index, bytes - 4 * index) : 0;
}

GT_DEVICE void store_bitmap_word(uint8_t *bitmap, size_t index, size_t bits, uint32_t word) {
    size_t bytes = gt_divide_up(bits, 8);
    if (4 * index < bytes)
        store_word(bitmap + 4 * index, word, bytes - 4 * index);
}

GT_DEVICE bool spare_bits_clear(const uint8_t *bitmap, size_t bits) {
    return bits % 8 == 0 || bitmap[bits / 8] >> bits % 8 == 0;
}

/* Calls visit(i, j) for each marked value i of a tile, the j-th of them, in the lane that owns i.
 * Lane w brings word w of the tile's bitmap. */
template <class Visit> GT_DEVICE void for_each_marked(uint32_t own_word, unsigned n, Visit visit) {
    for (unsigned first = 0, before = 0; first < n; first += LANES) {
        uint32_t word = __shfl_sync(ALL_LANES, own_word, first / LANES);
        if (word >> lane() & 1)
            visit(first + lane(), before + votes_before(word));
        before += __popc(word);
    }
}

GT_DEVICE uint32_t load_code(const uint8_t *codes, size_t index, int bits) {
    size_t first = index * bits;
    unsigned skipped = first % 8;
    uint64_t window = 0;
#pragma unroll 1
    for (unsigned held = 0; held < skipped + bits; held += 8)
        window |= (uint64_t)codes[(first + held) / 8] << held;
    return (uint32_t)(window >> skipped) & ALL_LANES >> (32 - bits);
}

/* Packs code(0) to code(n - 1). Each of a team's threads makes whole words, so none are shared. */
template <class Code>
GT_DEVICE void store_codes(uint8_t *codes, size_t n, int bits, unsigned member, unsigned team,
                           Code code) {
    for (size_t first = 32 * member; first < n * bits; first += 32 * team) {
        uint32_t word = 0;
        for (size_t i = first / bits; i < n && i * bits < first + 32; i++)
            word |= (uint32_t)((uint64_t)code(i) << (i * bits + 32 - first) >> 32);
        store_bitmap_word(codes, first / 32, n * bits, word);
    }
}

/* Any thread may call it; the grid's first does it. Returns the body. */
GT_DEVICE uint8_t *store_header(uint8_t *payload, gt_wire_header header) {
    if (thread_in_grid() == 0 && blockIdx.y == 0) {
        uint32_t words[GT_WIRE_HEADER_WORDS];
        gt_wire_words(header, words);
#pragma unroll
        for (int i = 0; i < GT_WIRE_HEADER_WORDS; i++)
            store_word(payload + 4 * i, words[i]);
    }
    return payload + GT_WIRE_HEADER_BYTES;
}

/* Payloads go to a kernel as arguments, so no list has to be uploaded. */
constexpr unsigned BATCH = 16;

struct Batch {
    gt_payload payloads[BATCH]; /* none is shorter than a header */
    unsigned count;
    bool first, last; /* a later batch adds to what the one before left */
    float scale;      /* 1 unless it is the last */
    uint32_t *damaged;

    GT_DEVICE const uint8_t *start(unsigned p) const {
        return static_cast<const uint8_t *>(payloads[p].data);
    }
    GT_DEVICE const uint8_t *body(unsigned p) const {
        return start(p) + GT_WIRE_HEADER_BYTES;
    }
    GT_DEVICE uint8_t form(unsigned p) const {
        return start(p)[3];
    }
    GT_DEVICE uint32_t detail(unsigned p) const {
        return load_word(start(p) + 8);
    }
    /* What a sum starts from: adding -0 changes no value, not even -0. */
    GT_DEVICE float so_far(const float *sum) const {
        return first ? -0.0f : *sum;
    }
    GT_DEVICE void require(bool sound) const {
        if (!sound)
            atomicOr(damaged, 1u);
    }
    /* The same in every lane, even while other warps are finding damage. */
    GT_DEVICE bool warp_sees_damage() const {
        return ballot(*damaged != 0) != 0;
    }
};

/* A Rule says whether a header with the right id and count suits a payload of so many bytes. */
template <class Rule>
__global__ void check_headers_kernel(const __grid_constant__ Batch batch, gt_wire_id id,
                                     uint32_t count, Rule rule) {
    unsigned p = threadIdx.x;
    gt_wire_header header = {id, batch.form(p), count, batch.detail(p)};
    uint32_t words[GT_WIRE_HEADER_WORDS];
    gt_wire_words(header, words);
#pragma unroll
    for (int i = 0; i < GT_WIRE_HEADER_WORDS; i++)
        batch.require(load_word(batch.start(p) + 4 * i) == words[i]);
    batch.require(rule(header, batch.payloads[p].bytes));
}

/* Kernels that follow it must read no body if the batch is damaged. */
template <class Rule>
void check_headers(Stream &stream, const Batch &batch, gt_wire_id id, size_t count, Rule rule) {
    stream.launch(check_headers_kernel<Rule>, 1, batch.count, batch, id, (uint32_t)count, rule);
}

/* The rule for payloads whose header and size the receiver knows. */
struct Exactly {
    gt_wire_header header;
    size_t bytes;

    GT_DEVICE bool operator()(gt_wire_header sent, size_t sent_bytes) const {
        return sent.form == header.form && sent.detail == header.detail && sent_bytes == bytes;
    }
};

/* Each thread sums four values of all the payloads, as read(body, first, n) gives them. */
template <class Read>
GT_DEVICE void sum_quads(const Batch &batch, size_t count, float *values, Read read) {
    size_t first = 4 * thread_in_grid();
    unsigned n = quad_length(first, count);
    if (n == 0 || *batch.damaged)
        return;
    Quad sum = batch.first ? Quad{{-0.0f, -0.0f, -0.0f, -0.0f}} : load_quad(values + first, n);
    for (unsigned p = 0; p < batch.count; p++) {
        Quad sent = read(batch.body(p), first, n);
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            sum.at[i] += sent.at[i];
    }
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        sum.at[i] *= batch.scale;
    store_quad(values + first, n, sum);
}

/* Starts a sum in the shared tile, and ends it. */
GT_DEVICE float *begin_sum(const Batch &batch, const float *values, Tile tile, float zero) {
    float *sum = shared_tile();
    for (unsigned i = lane(); i < tile.n; i += LANES)
        sum[i] = batch.first ? zero : values[tile.first + i];
    __syncwarp();
    return sum;
}

GT_DEVICE void end_sum(const Batch &batch, const float *sum, Tile tile, float *values) {
    __syncwarp();
    for (unsigned i = lane(); i < tile.n; i += LANES)
        values[tile.first + i] = sum[i] * batch.scale;
}

} // namespace gt
#endif
