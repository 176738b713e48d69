/* none, fp16 and bf16: one pass, four values to a thread. */
#include "exec/cuda/kernels/wire.cuh"

namespace gt {
namespace {

constexpr unsigned DENSE_THREADS = 256;

template <gt_wire_id ID> constexpr unsigned BYTES = ID == GT_WIRE_NONE ? 4 : 2;

template <gt_wire_id ID> GT_DEVICE uint32_t code_of(float value) {
    return ID == GT_WIRE_NONE   ? gt_bits(value)
           : ID == GT_WIRE_FP16 ? gt_fp16_encode(value)
                                : gt_bf16_encode(value);
}

template <gt_wire_id ID> GT_DEVICE float value_of(uint32_t code) {
    return ID == GT_WIRE_NONE   ? gt_float(code)
           : ID == GT_WIRE_FP16 ? gt_fp16_decode((uint16_t)code)
                                : gt_bf16_decode((uint16_t)code);
}

template <gt_wire_id ID>
__global__ void dense_encode(gt_wire_header header, const float *values, float *memory,
                             uint8_t *payload) {
    uint8_t *body = store_header(payload, header);
    size_t first = 4 * thread_in_grid();
    unsigned n = quad_length(first, header.count);
    if (n == 0)
        return;
    Quad quad = load_wanted(values, memory, first, n);
    uint32_t codes[4];
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        codes[i] = code_of<ID>(quad.at[i]);
    uint8_t *to = body + first * BYTES<ID>;
    if (n < 4 || !is_aligned(to, 4 * BYTES<ID>)) {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            if (i < n)
                store_word(to + i * BYTES<ID>, codes[i], BYTES<ID>);
    } else if (ID == GT_WIRE_NONE) {
        store_quad(reinterpret_cast<float *>(to), 4, quad);
    } else {
        *reinterpret_cast<uint2 *>(to) =
            make_uint2(codes[0] | codes[1] << 16, codes[2] | codes[3] << 16);
    }
    if (!memory)
        return;
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        quad.at[i] = gt_finite_or_zero(quad.at[i] - value_of<ID>(codes[i]));
    store_quad(memory + first, n, quad);
}

template <gt_wire_id ID> GT_DEVICE Quad load_sent(const uint8_t *from, unsigned n) {
    if (n < 4 || !is_aligned(from, 4 * BYTES<ID>)) {
        Quad quad;
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            quad.at[i] = i < n ? value_of<ID>(load_word(from + i * BYTES<ID>, BYTES<ID>)) : 0;
        return quad;
    }
    if (ID == GT_WIRE_NONE)
        return load_quad(reinterpret_cast<const float *>(from), 4);
    uint2 pairs = *reinterpret_cast<const uint2 *>(from);
    return {{value_of<ID>(pairs.x), value_of<ID>(pairs.x >> 16), value_of<ID>(pairs.y),
             value_of<ID>(pairs.y >> 16)}};
}

template <gt_wire_id ID>
__global__ void dense_decode(const __grid_constant__ Batch batch, size_t count, float *values) {
    sum_quads(batch, count, values, [](const uint8_t *body, size_t first, unsigned n) {
        return load_sent<ID>(body + first * BYTES<ID>, n);
    });
}

template <gt_wire_id ID> struct Dense : Codec {
    using Codec::Codec;

    static gt_wire_header header(const gt_codec_call &call) {
        return {ID, 8 * BYTES<ID>, (uint32_t)call.count, TILE};
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *) override {
        stream.launch(dense_encode<ID>, blocks_for(call.count, 4 * DENSE_THREADS), DENSE_THREADS,
                      header(call), values, call.memory, payload);
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        check_headers(stream, batch, ID, call.count,
                      Exactly{header(call), gt_codec_bound(&spec, &call)});
        stream.launch(dense_decode<ID>, blocks_for(call.count, 4 * DENSE_THREADS), DENSE_THREADS,
                      batch, call.count, values);
        return GT_OK;
    }
};

} // namespace

Codec *make_dense(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id id) {
    if (id == GT_WIRE_FP16)
        return new (std::nothrow) Dense<GT_WIRE_FP16>(stream, spec, max_count);
    if (id == GT_WIRE_BF16)
        return new (std::nothrow) Dense<GT_WIRE_BF16>(stream, spec, max_count);
    return new (std::nothrow) Dense<GT_WIRE_NONE>(stream, spec, max_count);
}

} // namespace gt
