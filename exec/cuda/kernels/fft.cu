/* fft: cuFFT transforms all the blocks at once, and one team of threads codes each spectrum. */
#include "exec/cuda/kernels/team.cuh"
#include "exec/cuda/kernels/transform.cuh"
#include "exec/cuda/kernels/wire.cuh"

#include <float.h>

extern "C" {
#include "codec/fft_format.h"
}

namespace gt {
namespace {

/* Blocks of one length: the full ones, or the last. Team blockIdx.x has one of them. */
struct Run {
    size_t first_block, blocks, n, size;
    size_t full_n, full_size;
    float *signals;
    float2 *spectra;
    uint32_t *largest; /* [blocks] magnitudes */

    GT_DEVICE size_t first_value() const {
        return (first_block + blockIdx.x) * full_n;
    }
    GT_DEVICE float *signal() const {
        return signals + blockIdx.x * size;
    }
    GT_DEVICE float2 *spectrum() const {
        return spectra + blockIdx.x * (size / 2 + 1);
    }
    GT_DEVICE gt_fft_block block(gt_fft_format format) const {
        return gt_fft_block_padded(format, n, size);
    }
    GT_DEVICE size_t offset(gt_fft_format format) const {
        return (first_block + blockIdx.x) * gt_fft_block_padded(format, full_n, full_size).bytes;
    }
    unsigned team() const {
        return size <= 2048 ? LANES : size <= 16384 ? THREADS : MAX_TEAM;
    }
};

/* A power of two that brings values near 1, so that no sum or square overflows or vanishes. */
GT_DEVICE float factor_for(uint32_t largest) {
    return gt_float((254 - min(largest >> 23, 253u)) << 23);
}

GT_DEVICE bool has_spectrum(uint32_t largest) {
    return largest > 0 && largest < GT_INFINITY_BITS;
}

__global__ void __launch_bounds__(MAX_TEAM)
    fft_prepare(Run run, const float *values, float *memory) {
    size_t first = run.first_value();
    uint32_t largest = 0;
    for (size_t i = 4 * threadIdx.x; i < run.n; i += 4 * blockDim.x) {
        Quad quad = load_wanted(values, memory, first + i, quad_length(i, run.n));
        if (memory)
            store_quad(memory + first + i, quad_length(i, run.n), quad);
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            largest = max(largest, gt_magnitude(quad.at[j]));
    }
    largest = team_max(largest);
    const float *wanted = (memory ? memory : values) + first;
    for (size_t i = threadIdx.x; i < run.size; i += blockDim.x)
        run.signal()[i] = i < run.n && has_spectrum(largest) ? wanted[i] * factor_for(largest) : 0;
    if (threadIdx.x == 0)
        run.largest[blockIdx.x] = largest;
}

/* Coefficient 0 is the two real frequencies. */
GT_DEVICE float2 coefficient(const float2 *spectrum, size_t coefficients, size_t i) {
    return i ? spectrum[i] : make_float2(spectrum[0].x, spectrum[coefficients].x);
}

__global__ void __launch_bounds__(MAX_TEAM) fft_code(Run run, gt_fft_format format, uint8_t *body) {
    gt_fft_block block = run.block(format);
    const float2 *spectrum = run.spectrum();
    uint32_t *indices = reinterpret_cast<uint32_t *>(run.signal()); /* the signal is spent */
    uint8_t *scale = body + run.offset(format), *positions = scale + 4;
    auto power = [=](size_t i) {
        float2 c = coefficient(spectrum, block.coefficients, i);
        return gt_bits((c.x * c.x + c.y * c.y) *
                       (i ? 1 : 0.5f)); /* the others have mirror images */
    };
    uint32_t top = 0;
    team_take_largest((uint32_t)block.coefficients, (uint32_t)block.kept, power,
                      [&](uint32_t i, uint32_t place, uint32_t votes) {
                          if (has_voted(votes)) {
                              float2 c = coefficient(spectrum, block.coefficients, i);
                              top = max(top, max(gt_magnitude(c.x), gt_magnitude(c.y)));
                              indices[place] = i;
                          }
                          if (lane() == 0 && block.position_bytes && !block.index_bits)
                              store_bitmap_word(positions, i / 32, block.coefficients, votes);
                      });
    top = team_max(top);
    uint32_t largest = run.largest[blockIdx.x];
    if (threadIdx.x == 0)
        store_float(scale, 0,
                    has_spectrum(largest) ? (float)fmin((double)gt_float(top) /
                                                            factor_for(largest) / (double)run.size,
                                                        (double)FLT_MAX)
                                          : gt_float(largest ? GT_NAN_BITS : 0));
    if (block.index_bits)
        store_codes(positions, block.kept, block.index_bits, threadIdx.x, blockDim.x,
                    [=](size_t j) { return indices[j]; });
    gt_float_range range = gt_fft_range(format);
    float unit = 1 / gt_float(top);
    store_codes(positions + block.position_bytes, 2 * block.kept, range.bits, threadIdx.x,
                blockDim.x, [=](size_t j) {
                    float2 c = coefficient(spectrum, block.coefficients, indices[j / 2]);
                    return has_spectrum(largest)
                               ? gt_range_encode((j % 2 ? c.y : c.x) * unit, range)
                               : 0;
                });
}

/* Calls visit(j, i) for the j-th coefficient sent, which is number i. Returns how many there are.
 */
template <class Visit>
GT_DEVICE size_t for_each_sent(gt_fft_block block, const uint8_t *positions, Visit visit) {
    if (block.index_bits || !block.position_bytes) {
        for (size_t j = threadIdx.x; j < block.kept; j += blockDim.x)
            visit(j, block.index_bits ? load_code(positions, j, block.index_bits) : j);
        return block.kept;
    }
    auto is_sent = [=](uint32_t i) { return positions[i / 8] >> i % 8 & 1; };
    Counted sent = team_count((uint32_t)block.coefficients, is_sent);
    Stretch own = own_stretch((uint32_t)block.coefficients);
    for (uint32_t first = own.first; first < own.end; first += LANES) {
        uint32_t votes = ballot(first + lane() < own.end && is_sent(first + lane()));
        if (has_voted(votes))
            visit(sent.before + votes_before(votes), first + lane());
        sent.before += __popc(votes);
    }
    return sent.total;
}

GT_DEVICE gt_fft_format format_in(const Batch &batch, unsigned p) {
    return gt_fft_format_of({GT_WIRE_FFT, batch.form(p), 0, batch.detail(p)});
}

struct Rule {
    int block_code;
    Run full, last;

    GT_DEVICE bool operator()(gt_wire_header header, size_t bytes) const {
        gt_fft_format format = gt_fft_format_of(header);
        return gt_fft_format_valid(format, block_code) &&
               bytes == GT_WIRE_HEADER_BYTES + full.blocks * full.block(format).bytes +
                            last.blocks * last.block(format).bytes;
    }
};

__global__ void __launch_bounds__(MAX_TEAM, 2)
    fft_check(const __grid_constant__ Batch batch, Run run) {
    if (team_max(*batch.damaged))
        return;
    gt_fft_format format = format_in(batch, blockIdx.y);
    gt_fft_block block = run.block(format);
    const uint8_t *positions = batch.body(blockIdx.y) + run.offset(format) + 4;
    size_t sent = for_each_sent(block, positions, [&](size_t j, size_t i) {
        if (block.index_bits)
            batch.require(i < (j + 1 < block.kept ? load_code(positions, j + 1, block.index_bits)
                                                  : block.coefficients));
    });
    batch.require(sent == block.kept && (block.index_bits || !block.position_bytes ||
                                         spare_bits_clear(positions, block.coefficients)));
}

/* The imaginary parts of the two real frequencies stay zero, as the inverse transform demands. */
__global__ void __launch_bounds__(MAX_TEAM, 2)
    fft_add_spectra(const __grid_constant__ Batch batch, Run run) {
    float2 *spectrum = run.spectrum();
    for (size_t i = threadIdx.x; batch.first && i <= run.size / 2; i += blockDim.x)
        spectrum[i] = make_float2(0, 0);
    for (unsigned p = 0; p < batch.count && !*batch.damaged; p++) {
        __syncthreads();
        gt_fft_format format = format_in(batch, p);
        gt_fft_block block = run.block(format);
        gt_float_range range = gt_fft_range(format);
        const uint8_t *start = batch.body(p) + run.offset(format),
                      *codes = start + 4 + block.position_bytes;
        float scale = load_float(start, 0);
        for_each_sent(block, start + 4, [=](size_t j, size_t i) {
            spectrum[i].x += gt_range_decode(load_code(codes, 2 * j, range.bits), range) * scale;
            (i ? spectrum[i].y : spectrum[block.coefficients].x) +=
                gt_range_decode(load_code(codes, 2 * j + 1, range.bits), range) * scale;
        });
    }
}

/* values = scale * signal, or as the memory, what the signal lacks of them */
__global__ void __launch_bounds__(MAX_TEAM)
    fft_finish(const __grid_constant__ Batch batch, Run run, bool is_memory, float *values) {
    if (*batch.damaged)
        return;
    values += run.first_value();
    for (size_t i = threadIdx.x; i < run.n; i += blockDim.x)
        values[i] = is_memory ? gt_finite_or_zero(values[i] - run.signal()[i])
                              : run.signal()[i] * batch.scale;
}

__global__ void fft_open(gt_wire_header header, uint8_t *payload) {
    store_header(payload, header);
}

struct Fft : Codec {
    Fft(Stream &on, const gt_codec_spec &settings, size_t most) : Codec(on, settings, most) {
        gt_codec_call longest = {most};
        gt_fft_layout at = gt_fft_layout_for(gt_fft_format_for(spec.config, &longest), most);
        signals = allocate<float>(at.block_count * at.full.size);
        spectra = allocate<float2>(at.block_count * (at.full.coefficients + 1));
        largest = allocate<uint32_t>(at.block_count);
    }

    Rule runs_for(const gt_codec_call &call) const {
        gt_fft_format format = gt_fft_format_for(spec.config, &call);
        gt_fft_layout at = gt_fft_layout_for(format, call.count);
        size_t n = at.block_values, size = at.full.size, full = at.full_count,
               rest = call.count % n;
        return {format.block_code,
                {0, full, n, size, n, size, signals, spectra, largest},
                {full, at.block_count - full, rest, gt_transform_size(rest), n, size,
                 signals + full * size, spectra + full * (size / 2 + 1), largest + full}};
    }

    void receive(const Batch &batch, const Run &run, bool is_memory, float *values) {
        stream.launch(fft_add_spectra, (unsigned)run.blocks, run.team(), batch, run);
        if (!batch.last)
            return;
        transforms.inverse(run.size, run.blocks, run.spectra, run.signals);
        stream.launch(fft_finish, (unsigned)run.blocks, run.team(), batch, run, is_memory, values);
    }

    gt_status encode(const gt_codec_call &call, const float *values, uint8_t *payload,
                     size_t *bytes) override {
        gt_fft_format format = gt_fft_format_for(spec.config, &call);
        Rule runs = runs_for(call);
        stream.launch(fft_open, 1, 1, gt_fft_header(format, call.count), payload);
        for (const Run &run : {runs.full, runs.last}) {
            if (run.blocks == 0)
                continue;
            stream.launch(fft_prepare, (unsigned)run.blocks, run.team(), run, values, call.memory);
            transforms.forward(run.size, run.blocks, run.signals, run.spectra);
            stream.launch(fft_code, (unsigned)run.blocks, run.team(), run, format,
                          payload + GT_WIRE_HEADER_BYTES);
            if (call.memory)
                receive({{{payload, *bytes}}, 1, true, true, 1, stream.damaged}, run, true,
                        call.memory);
        }
        return GT_OK;
    }

    gt_status decode(const gt_codec_call &call, const Batch &batch, float *values) override {
        Rule runs = runs_for(call);
        check_headers(stream, batch, GT_WIRE_FFT, call.count, runs);
        for (const Run &run : {runs.full, runs.last})
            if (run.blocks > 0)
                stream.launch(fft_check, dim3((unsigned)run.blocks, batch.count), run.team(), batch,
                              run);
        for (const Run &run : {runs.full, runs.last})
            if (run.blocks > 0)
                receive(batch, run, false, values);
        return GT_OK;
    }

    Transforms transforms{stream};
    float *signals;
    float2 *spectra;
    uint32_t *largest;
};

} // namespace

Codec *make_fft(Stream &stream, const gt_codec_spec &spec, size_t max_count, gt_wire_id) {
    return new (std::nothrow) Fft(stream, spec, max_count);
}

} // namespace gt
