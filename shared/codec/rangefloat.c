/* rangefloat: the range-based N-bit float of Wang et al. (HPDC 2020), with a range for each block.
 */
#include "codec/blocks.h"

enum { MIN_BITS = 2, MAX_BITS = 32, MAX_MANTISSA = 23 };

typedef struct settings {
    int64_t bits, mantissa, block;
    double eps;
} settings;

static const gt_option OPTIONS[] = {
    {"bits", GT_OPTION_INTEGER, offsetof(settings, bits), MIN_BITS, MAX_BITS, "10", NULL,
     "Bits of each value, its sign included."},
    {"mantissa", GT_OPTION_INTEGER, offsetof(settings, mantissa), 0, MAX_MANTISSA, "auto", "auto",
     "Bits of precision, at most bits - 1; the spacing doubles every 2^mantissa codes."},
    {"block", GT_OPTION_INTEGER, offsetof(settings, block), 8, GT_TILE, "1024", NULL,
     "Values that share a range."},
    {"eps", GT_OPTION_NUMBER, offsetof(settings, eps), 0, 1e38, "0", NULL,
     "Fixes the smallest magnitude and clips what the codes do not reach; 0 fits each block."},
    {0}};

static void encode_block(const gt_blocks *blocks, const gt_kernels *kernels, const float *values,
                         UNUSED size_t first, size_t n, uint8_t *block) {
    GT_ALIGNED uint32_t codes[GT_TILE];
    uint32_t largest = kernels->max_magnitude(values, n);
    gt_float_range range = gt_range_reaching(largest, blocks->bits, blocks->mantissa);
    float eps = (float)((const settings *)blocks->config)->eps;
    if (eps > 0) {
        uint32_t base = gt_bits(eps) >> (MAX_MANTISSA - range.mantissa);
        range.base = base ? base : 1;
    }
    if (largest < GT_INFINITY_BITS) {
        kernels->range_encode(values, n, range, codes);
    } else {
        range.base = GT_RANGE_BASE_NOT_FINITE;
        memset(codes, 0, n * sizeof *codes);
    }
    *(gt_wire_u32 *)block = range.base;
    kernels->pack(codes, n, range.bits, block + 4);
}

static void decode_block(const gt_blocks *blocks, const gt_kernels *kernels, const uint8_t *block,
                         size_t n, float *values) {
    GT_ALIGNED uint32_t codes[GT_TILE];
    gt_float_range range = {blocks->bits, blocks->mantissa, *(const gt_wire_u32 *)block};
    kernels->unpack(block + 4, n, range.bits, codes);
    kernels->range_decode(codes, n, range, values);
    for (size_t i = 0; range.base == GT_RANGE_BASE_NOT_FINITE && i < n; i++)
        values[i] = gt_float(GT_NAN_BITS);
}

static const gt_block_format FORMAT = {
    GT_WIRE_RANGEFLOAT, 4, MIN_BITS, MAX_BITS, MAX_MANTISSA, encode_block, decode_block};

static gt_blocks blocks_for(const settings *config, const gt_codec_call *call) {
    int bits = gt_call_bits(call, config->bits, MIN_BITS, MAX_BITS);
    int mantissa = config->mantissa < 0 ? gt_range_mantissa(bits) : (int)config->mantissa;
    return (gt_blocks){&FORMAT, (size_t)config->block, bits, mantissa < bits ? mantissa : bits - 1,
                       config};
}

static double level(const void *config) {
    return (double)((const settings *)config)->bits / 32;
}

gt_blocks gt_rangefloat_blocks(const void *config, const gt_codec_call *call) {
    return blocks_for(config, call);
}

#include "codec/block_row.h"

const gt_compressor gt_compressor_rangefloat = {
    .name = "rangefloat",
    .help = "Rounds to a short float that covers only the magnitudes in each block.",
    .options = OPTIONS,
    .fuses_feedback = true,
    .level = level,
    .bound = bound,
    .expected_bytes = expected_bytes,
    .cost = cost,
    .encode = encode,
    .decode = decode,
};
