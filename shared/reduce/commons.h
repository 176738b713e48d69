/* What peers share when their reducers are all in one process and run one at a time, so that a rank
 * costs only the memory that is its alone: its error feedback and its own payload.
 *
 * They have one array for their input, which each encodes whole as soon as it has filled it, and
 * one for the mean, which only the first to get there decodes. */
#ifndef GT_REDUCE_COMMONS_H
#define GT_REDUCE_COMMONS_H

#include "device/pool.h"

typedef struct gt_common_bucket {
    void *incoming;          /* where every member would receive the same */
    int64_t summed, decoded; /* for gt_is_first */
} gt_common_bucket;

/* Start as {pool}. The first reducer that is given it fills in the rest. */
typedef struct gt_commons {
    gt_pool *pool;
    void *codec, *sum_codec;
    gt_common_bucket *buckets;
} gt_commons;

/* True for only the first caller at each step. `*mark` is 0 at the start. */
static inline bool gt_is_first(int64_t *mark, int64_t step) {
    bool first = *mark != step + 1;
    *mark = step + 1;
    return first;
}

#endif
