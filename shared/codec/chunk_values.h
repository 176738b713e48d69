/* The kept values of a chunk: as floats, or as signed codes into a table of magnitudes that suits
 * that chunk. For C and CUDA alike. */
#ifndef GT_CODEC_CHUNK_VALUES_H
#define GT_CODEC_CHUNK_VALUES_H

#include "codec/chunk_positions.h"

enum { GT_CODED_BITS_MAX = 4, GT_LEVELS_MAX = 1 << (GT_CODED_BITS_MAX - 1) };

GT_ELEMENTWISE bool gt_values_bits_valid(uint32_t bits) {
    return (bits >= 1 && bits <= GT_CODED_BITS_MAX) || bits == 16 || bits == 32;
}

/* Of the table: a bfloat16 for each level. */
GT_ELEMENTWISE uint32_t gt_levels_bytes(uint32_t bits) {
    return bits <= GT_CODED_BITS_MAX ? 1u << bits : 0;
}

GT_ELEMENTWISE uint32_t gt_values_bytes(uint32_t kept, uint32_t bits) {
    return gt_levels_bytes(bits) + (kept * bits + 7) / 8;
}

/* `means` is a binary tree from index 1. Goes down `depth` levels, to the right wherever the
 * magnitude is over the mean. */
GT_ELEMENTWISE uint32_t gt_level_node(const float *means, uint32_t depth, float value) {
    uint32_t node = 1;
    for (uint32_t i = 0; i < depth; i++)
        node = 2 * node + (gt_magnitude(value) > gt_bits(means[node]));
    return node;
}

/* Of a chunk whose largest magnitude is this. */
GT_ELEMENTWISE float gt_levels_unit(uint32_t largest) {
    largest = largest > gt_bits(0x1p-100f) ? largest : gt_bits(0x1p-100f);
    return gt_float((largest & GT_INFINITY_BITS) - (24u << 23));
}

GT_ELEMENTWISE float gt_level_mean(uint64_t units, uint32_t count, float unit) {
    return count ? (float)((double)units / count) * unit : 0;
}

/* Splits the magnitudes at their mean, and each part at its own, once for each bit under the sign.
 * A value is sent as the mean of its part, so the error is never larger than the values: error
 * feedback needs that. Magnitudes are added as whole multiples of 2^-24 of the largest one's
 * octave, which makes the sums exact in any order. */
GT_ELEMENTWISE void gt_levels_find(const float *values, uint32_t kept, uint32_t bits,
                                   float means[2 * GT_LEVELS_MAX]) {
    uint32_t largest = 0;
    for (uint32_t i = 0; i < kept; i++)
        largest = gt_magnitude(values[i]) > largest ? gt_magnitude(values[i]) : largest;
    float unit = gt_levels_unit(largest), per_unit = 1 / unit;
    /* Each part's magnitudes are those in (above, up_to], as bit patterns. */
    int32_t above[2 * GT_LEVELS_MAX] = {0, -1}, up_to[2 * GT_LEVELS_MAX] = {0, (int32_t)largest};
    for (uint32_t node = 1; node < 1u << bits; node++) {
        uint64_t sum = 0;
        uint32_t count = 0;
        for (uint32_t i = 0; i < kept; i++) {
            int32_t magnitude = (int32_t)gt_magnitude(values[i]);
            uint32_t inside = (uint32_t)((magnitude > above[node]) & (magnitude <= up_to[node]));
            sum += (uint32_t)(int32_t)(gt_float((uint32_t)magnitude) * per_unit) & (0 - inside);
            count += inside;
        }
        means[node] = gt_level_mean(sum, count, unit);
        if (2 * node >= 1u << bits)
            continue;
        int32_t mean = (int32_t)gt_bits(means[node]);
        uint32_t left = 2 * node, right = left + 1;
        above[left] = above[node];
        up_to[left] = mean < up_to[node] ? mean : up_to[node];
        above[right] = mean > above[node] ? mean : above[node];
        up_to[right] = up_to[node];
    }
}

typedef struct gt_coded_value {
    uint32_t code;
    float received;
} gt_coded_value;

/* bfloat16s are cut short and not rounded, so none becomes infinite. */
GT_ELEMENTWISE gt_coded_value gt_value_coded(const float *means, uint32_t bits, float value) {
    if (bits > GT_CODED_BITS_MAX) {
        uint32_t code = gt_bits(value) >> (32 - bits);
        gt_coded_value cut = {code, gt_float(code << (32 - bits))};
        return cut;
    }
    uint32_t node = gt_level_node(means, bits - 1, value), sign = gt_bits(value) >> 31;
    gt_coded_value coded = {(node - (1u << (bits - 1))) | sign << (bits - 1),
                            gt_float((gt_bits(means[node]) & 0xffff0000u) | sign << 31)};
    return coded;
}

/* Writes the values, and replaces each with what a receiver gets. They are all finite, or all the
 * one NaN. */
static inline void gt_values_write(float *values, uint32_t kept, uint32_t bits, uint8_t *bytes) {
    gt_bit_writer to = {bytes, 0, 0};
    uint32_t levels = gt_levels_bytes(bits) / 2;
    float means[2 * GT_LEVELS_MAX];
    for (uint32_t node = 0; node < 2 * GT_LEVELS_MAX; node++)
        means[node] = gt_float(GT_NAN_BITS);
    if (levels && gt_magnitude(values[0]) < GT_INFINITY_BITS)
        gt_levels_find(values, kept, bits, means);
    for (uint32_t level = 0; level < levels; level++)
        gt_bits_put(&to, gt_bits(means[levels + level]) >> 16, 16);
    for (uint32_t i = 0; i < kept; i++) {
        gt_coded_value coded = gt_value_coded(means, bits, values[i]);
        gt_bits_put(&to, coded.code, bits);
        values[i] = coded.received;
    }
    gt_bits_finish(&to);
}

GT_ELEMENTWISE float gt_values_read(const uint8_t *bytes, uint32_t bits, size_t index) {
    uint32_t word = 0, sign = 0;
    if (bits == 32) {
        memcpy(&word, bytes + 4 * index, sizeof word);
        return gt_float(word);
    }
    if (bits <= GT_CODED_BITS_MAX) {
        uint32_t code = gt_bits_get(bytes + gt_levels_bytes(bits), (uint32_t)index, bits);
        sign = code >> (bits - 1);
        index = code & gt_top_code((int)bits);
    }
    word = bytes[2 * index] | (uint32_t)bytes[2 * index + 1] << 8;
    return gt_float(word << 16 ^ sign << 31);
}

#endif
