/* Gives each stage its layers, by its speed and its memory, and the fewest to recompute. */
#ifndef GT_SEARCH_SPLIT_H
#define GT_SEARCH_SPLIT_H

#include "search/playback.h"

/* Up to so many chunks, a layer may move between any two. Beyond, it moves between stages. */
enum { GT_FEW_CHUNKS = 8 };
enum { GT_MOST_BARRED = 4 };

/* Start from zero. For each layout of one model, fill the first fields and call gt_begin_split. */
typedef struct gt_split {
    gt_layout layout;   /* its lists point to those below */
    gt_costing costing; /* of that layout */
    /* Of each chunk: a count, 0 to leave that to the model, or below 0 for the fewest that fit. */
    int64_t asked_recomputed;
    bool recomputes_by_stage;
    double room_bytes[GT_MAX_CHUNKS]; /* for each stage's estimate of its peak */

    int64_t chunk_layers[GT_MAX_CHUNKS], recomputed[GT_MAX_CHUNKS];
    gt_step_estimate estimate;
    double fullness;                 /* the most that a stage takes of its room */
    bool is_cramped;                 /* memory, and not speed, decided where some layer went */
    uint64_t barred[GT_MOST_BARRED]; /* hashes of splits that an improvement keeps away from */
    int barred_count;

    /* A stage's time and memory, as straight lines in its count of layers. */
    struct gt_stage_load {
        double fixed_s, layer_s, recomputing_s;
        double waiting_s; /* for a slow link, beyond what every stage waits */
        double fixed_bytes, layer_bytes, spared_bytes;
        int count, least;
    } loads[GT_MAX_CHUNKS];
    double even_s; /* what each stage would take, if layers could be cut */
    /* The model's kinds of layer, as bits, and their shares. They are counted at the first use. */
    unsigned kinds;
    double shares[GT_LAYER_KINDS];
} gt_split;

/* Gives a bound on the slowest stage's time for a micro-batch, whatever the split. */
double gt_begin_split(gt_split *split);

/* A closer one, for whole layers. It spoils the rooms. */
double gt_least_period_s(gt_split *split);

/* Each of these fills the lists and the estimate. The first splits as a scenario does by default.
 */
void gt_split_evenly(gt_split *split);
void gt_split_by_speed(gt_split *split);
/* Moves layers while that shortens the played step and still fits. Gives that step. */
double gt_improve_split(gt_split *split, gt_playback *playback, double played_s);

/* For a split that proved too large. The estimate does not tell a stage's chunks apart, so the same
 * layers may fit in other chunks. False if that is not worth another try. */
bool gt_bar_split(gt_split *split);

int64_t gt_longest_chunk(const gt_layout *layout, int layers, int stage);

#endif
