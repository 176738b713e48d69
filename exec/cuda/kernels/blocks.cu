/* fp8, fp4, qsgd, terngrad and rangefloat: a warp reads a block once, and finds its scale, its
 * codes and its error feedback in shared memory. */
#include "exec/cuda/kernels/wire.cuh"

#include <float.h>

extern "C" {
#include "codec/blocks.h"
}

namespace gt {
namespace {

constexpr size_t PREFIX_BYTES = 4;

struct Format {
    gt_wire_id id;
    unsigned length;
    int bits, mantissa;
    int min_bits, max_bits, max_mantissa; /* that a header may name */
    bool l2_norm;
    float eps;
    uint64_t key;

    GT_DEVICE size_t bytes_before(size_t block) const {
        return block * gt_block_bytes(PREFIX_BYTES, bits, length);
    }

    GT_DEVICE Format as_sent(uint8_t form, uint32_t detail) const {
        Format sent = *this;
        sent.bits = form;
        sent.mantissa = (int)(detail >> 16);
        return sent;
    }

    GT_DEVICE bool operator()(gt_wire_header header, size_t bytes) const {
        Format sent = as_sent(header.form, header.detail);
        return (header.detail & 0xffff) == length && sent.bits >= min_bits &&
               sent.bits <= max_bits && sent.mantissa <= max_mantissa &&
               bytes == GT_WIRE_HEADER_BYTES + sent.bytes_before(header.count / length) +
                            gt_block_bytes(PREFIX_BYTES, sent.bits, header.count % length);
    }

    /* The block's first word: a scale, or the base of a range. The whole warp calls it. */
    GT_DEVICE uint32_t prefix(const float *block, unsigned n) const {
        uint32_t largest = 0;
        for (unsigned i = lane(); i < n; i += LANES)
            largest = max(largest, gt_magnitude(block[i]));
        largest = warp_max(largest);
        if (largest >= GT_INFINITY_BITS)
            return id == GT_WIRE_RANGEFLOAT ? GT_RANGE_BASE_NOT_FINITE : GT_NAN_BITS;
        if (id == GT_WIRE_RANGEFLOAT)
            return eps > 0 ? max(gt_bits(eps) >> (23 - mantissa), 1u)
                           : gt_range_reaching(largest, bits, mantissa).base;
        return l2_norm ? gt_bits((float)fmin(sqrt(warp_sum_squares(block, n)), (double)FLT_MAX))
                       : largest;
    }

    GT_DEVICE uint32_t encode(float value, uint32_t word, uint32_t position) const {
        if (id == GT_WIRE_RANGEFLOAT)
            return word == GT_RANGE_BASE_NOT_FINITE
                       ? 0
                       : gt_range_encode(value, {bits, mantissa, word});
        if (word == 0 || word == GT_NAN_BITS)
            return 0;
        if (id == GT_WIRE_FP8)
            return gt_fp8_encode(value, gt_float(word));
        if (id == GT_WIRE_FP4)
            return gt_fp4_encode(value, gt_float(word));
        return gt_stochastic_encode(value, gt_float(word), bits, gt_random_word(key, position));
    }

    GT_DEVICE float decode(uint32_t code, uint32_t word) const {
        if (id == GT_WIRE_RANGEFLOAT)
            return word == GT_RANGE_BASE_NOT_FINITE ? gt_float(GT_NAN_BITS)
                                                    : gt_range_decode(code, {bits, mantissa, word});
        if (id == GT_WIRE_FP8)
            return gt_fp8_decode((uint8_t)code, gt_float(word));
        if (id == GT_WIRE_FP4)
            return gt_range_decode(code, gt_fp4_range()) * gt_float(word);
        return gt_stochastic_decode(code, gt_float(word), bits);
    }
};

__global__ void __launch_bounds__(THREADS)
    blocks_encode(Format format, uint32_t count, const float *values, float *memory,
                  uint8_t *payload) {
    uint8_t *body = store_header(payload, {format.id, (uint8_t)format.bits, count,
                                           format.length | (uint32_t)format.mantissa << 16});
    Tile tile = own_tile(count, format.length);
    if (tile.n == 0)
        return;
    float *block = load_tile(values, memory, tile);
    uint32_t prefix = format.prefix(block, tile.n);
    for (unsigned i = lane(); i < tile.n; i += LANES) {
        uint32_t code = format.encode(block[i], prefix, (uint32_t)tile.first + i);
        if (memory)
            memory[tile.first + i] = gt_finite_or_zero(block[i] - format.decode(code, prefix));
        block[i] = gt_float(code);
    }
    __syncwarp();
    uint8_t *to = body + format.bytes_before(tile.index);
    if (lane() == 0)
        store_word(to, prefix);
    store_codes(to + PREFIX_BYTES, tile.n, format.bits, lane(), LANES,
                [=](size_t i) { return gt_bits(block[i]); });
}

__global__ void __launch_bounds__(THREADS)
    blocks_decode(const __grid_constant__ Batch batch, Format format, size_t count, float *values) {
    Tile tile = own_tile(count, format.length);
    if (tile.n == 0 || *batch.damaged)
        return;
    float *sum = begin_sum(batch, values, tile, -0.0f);
    for (unsigned p = 0; p < batch.count; p++) {
        Format sent = format.as_sent(batch.form(p), batch.detail(p));
        const uint8_t *from = batch.body(p) + sent.bytes_before(tile.index);
        uint32_t prefix = load_word(from);
        for (unsigned i = lane(); i < tile.n; i += LANES)
            sum[i] += sent.decode(load_code(from + PREFIX_BYTES, i, sent.bits), prefix);
    }
    end_sum(batch, sum, tile, values);
}

struct Blocks : Codec {
    Blocks(Stream &on, const gt_codec_spec &settings, size_t most, gt_wire_id id)
        : Codec(on, settings, most), blocks_of(id == GT_WIRE_FP8        ? gt_fp8_blocks
                                               : id == GT_WIRE_FP4      ? gt_fp4_blocks
                                               : id == GT_WIRE_QSGD     ? gt_qsgd_blocks
                                               : id == GT_WIRE_TERNGRAD ? gt_terngrad_blocks
                                                                        : gt_rangefloat_blocks),
          l2_norm(id == GT_WIRE_QSGD && setting("norm") != 0),
          eps(id == GT_WIRE_RANGEFLOAT ? (float)setting("eps") : 0) {
    }

    Format format_for(const gt_codec_call &call) const {
        gt_blocks blocks = blocks_of(spec.config, &call);
        const gt_block_format *row = blocks.format;
        return {row->id,
                (unsigned)blocks.length,
                blocks.bits,
                blocks.mantissa,
                row->min_bits,
                row->max_bits,
                row->max_mantissa,
                l2_norm,
                eps,
                blocks.key};
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *) override {
        Format format = format_for(call);
        stream.launch(blocks_encode, blocks_for(call.count, WARPS * format.length), THREADS, format,
                      (uint32_t)call.count, values, call.memory, payload);
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        Format format = format_for(call);
        check_headers(stream, batch, format.id, call.count, format);
        stream.launch(blocks_decode, blocks_for(call.count, WARPS * format.length), THREADS, batch,
                      format, call.count, values);
        return GT_OK;
    }

    gt_blocks_for_call *const blocks_of;
    const bool l2_norm;
    const float eps;
};

} // namespace

Codec *make_blocks(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id id) {
    return new (std::nothrow) Blocks(stream, spec, max_count, id);
}

} // namespace gt
