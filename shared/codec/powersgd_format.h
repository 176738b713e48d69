/* Where the factors of each tensor lie in a powersgd payload and in its state. */
#ifndef GT_CODEC_POWERSGD_FORMAT_H
#define GT_CODEC_POWERSGD_FORMAT_H

#include "codec/common.h"

/* A unit column shorter than this after projection held only rounding error. */
#define GT_POWERSGD_DEPENDENT_LENGTH 1e-5

typedef struct gt_powersgd_settings {
    int64_t rank;
} gt_powersgd_settings;

/* One tensor of a call, and where its parts lie. Factors are stored column after column. */
typedef struct gt_powersgd_tensor {
    size_t rows, columns, rank; /* rank is 0 for a tensor that is sent whole, in round 1 */
    size_t value_at, state_at, body_at[2];
    size_t full_rank, index;
} gt_powersgd_tensor;

static inline size_t gt_powersgd_rank(const gt_powersgd_settings *config,
                                      const gt_codec_call *call) {
    return gt_kept_count((size_t)config->rank, gt_call_level(call, 1));
}

/* Steps from a zeroed tensor through a call's. After the last, the offsets are the totals. */
static inline bool gt_powersgd_next(const gt_powersgd_settings *config, const gt_codec_call *call,
                                    gt_powersgd_tensor *t) {
    t->value_at += t->rows * t->columns;
    t->state_at += t->full_rank * (t->rows + t->columns);
    t->body_at[0] += t->rank * t->rows;
    t->body_at[1] += t->rank ? t->rank * t->columns : t->rows * t->columns;
    if (t->index == (call->shapes ? call->shape_count : 1))
        return false;
    gt_shape shape = call->shapes ? call->shapes[t->index] : (gt_shape){call->count, 1};
    bool smaller = (size_t)config->rank * (shape.rows + shape.columns) < shape.rows * shape.columns;
    t->index++;
    t->rows = shape.rows;
    t->columns = shape.columns;
    t->full_rank = smaller ? (size_t)config->rank : 0;
    t->rank = smaller ? gt_powersgd_rank(config, call) : 0;
    return true;
}

static inline gt_powersgd_tensor gt_powersgd_totals(const gt_powersgd_settings *config,
                                                    const gt_codec_call *call) {
    gt_powersgd_tensor t = {0};
    while (gt_powersgd_next(config, call, &t))
        continue;
    return t;
}

/* Q = M' P is summed over slabs of this many rows, and then over the slabs, so that a GPU can take
 * them side by side. Several slabs' sums are at most a quarter of the matrix's size. */
GT_ELEMENTWISE size_t gt_powersgd_slab_rows(size_t rank) {
    return rank > 16 ? 8 * rank : 128;
}

#endif
