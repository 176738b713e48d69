/* What every built-in compressor uses: tiles, levels, random keys and the speed model. */
#ifndef GT_CODEC_COMMON_H
#define GT_CODEC_COMMON_H

#include "base/random.h"
#include "codec/layout.h"
#include "codec/passes.h"
#include "codec/wire.h"
#include "codec/workers.h"

/* Work that takes several passes does them a tile at a time, in the first-level cache. */
enum { GT_TILE = 1024 };
#define GT_ALIGNED _Alignas(64)
#define UNUSED __attribute__((unused))

static inline double gt_call_level(const gt_codec_call *call, double configured) {
    return call->level > 0 ? fmin(call->level, 1) : configured;
}

static inline int gt_call_bits(const gt_codec_call *call, int64_t configured, int least, int most) {
    double bits = floor(32 * gt_call_level(call, (double)configured / 32) + 0.5);
    return (int)fmin(fmax(bits, least), most);
}

/* The error feedback from value `first` on, or NULL if there is none. */
static inline float *gt_memory_at(const gt_codec_call *call, size_t first) {
    return call->memory ? call->memory + first : NULL;
}

/* The share `keep` of `count`, to the nearest value; at least one unless there is none. */
static inline size_t gt_kept_count(size_t count, double keep) {
    return gt_min_size(count, (size_t)fmax(1, floor((double)count * keep + 0.5)));
}

/* The values that share a mean in sign: choice 0 is the whole tensor, and c is 4^(c - 1) tiles. */
static inline size_t gt_sign_block_values(int choice, size_t count) {
    return choice ? (size_t)GT_TILE << 2 * (choice - 1) : (count / GT_TILE + 1) * GT_TILE;
}

/* The key of gt_random_word that all ranks share, and the one that is this rank's own. */
static inline uint64_t gt_shared_key(const gt_codec_call *call) {
    return gt_random_stream(call->seed, 0xc0dec, call->stream, call->step).state;
}

static inline uint64_t gt_own_key(const gt_codec_call *call) {
    return gt_combine64(gt_shared_key(call), call->rank);
}

/* Writes `n` values that a payload stands for. */
typedef void gt_tile_reader(const void *context, const gt_kernels *kernels, gt_payload payload,
                            size_t first, size_t n, float *values);

/* values = scale * the sum of checked payloads, read `tile` values (at most GT_TILE) at a time. */
void gt_decode_tiles(const gt_codec_call *call, size_t tile, gt_tile_reader *read,
                     const void *context, const gt_payload *payloads, size_t payload_count,
                     float scale, float *values);

static inline void gt_zero_unless_finite(float *values, size_t n) {
    for (size_t i = 0; i < n; i++)
        values[i] = gt_finite_or_zero(values[i]);
}

/* Makes the bitmap of `count` rising positions. */
void gt_bitmap_mark(const uint32_t *positions, size_t count, uint8_t *bitmap, size_t bytes);

/* Writes the positions of a bitmap's set bits, in order. */
void gt_bitmap_positions(const uint8_t *bitmap, size_t bytes, uint32_t *positions);

/* Memory on a cache line's boundary, for free(); never NULL for want of a size. */
void *gt_allocate_aligned(size_t bytes);

#endif
