/* The ways to fill a pipeline's stages with a cluster's nodes: which to take, and in what order. */
#ifndef GT_SEARCH_FLEET_H
#define GT_SEARCH_FLEET_H

#include "parallel/stage_place.h"
#include "search/layout_search.h"

/* So many nodes of each member. That decides a plan's price and its failures. */
typedef struct gt_rental {
    int nodes, ranks;
    gt_standing per_second; /* of a step */
    double ceilings_s[GT_ROUGHNESSES];
    /* The search's: its best step on these nodes, and that or one as good as its best on others. */
    double own_best_s, best_s;
    int best_revision, listed;
} gt_rental;

/* Nodes in the order of their ranks. */
typedef struct gt_arrangement {
    gt_rental *rental;
    gt_node_range *ranges;
    int range_count;
    gt_stage_place *places; /* [stages] */
    double *ranks_of_gpu;   /* [gpu_kinds] as at a speed of 1; a stage has its slowest's */
    bool has_like_stages;
    /* The search's: by how many times whole layers miss a balance here, for one inner part. */
    double imbalance;
    uint64_t imbalance_of;
    struct gt_arrangement *next;
} gt_arrangement;

/* Nodes that are alike, and follow each other. Its figures are the better, the lower they are. */
typedef struct gt_node_run {
    gt_node_range nodes;
    int gpus, member, site;
    double pace, hindrance, smallness, dearness;
    uint64_t kind; /* equal for runs that can take each other's places */
} gt_node_run;

/* Runs that stay together when the order changes. The last is the weakest. */
typedef struct gt_node_unit {
    const gt_node_run *runs;
    int run_count, ranks;
} gt_node_unit;

/* Nodes in no order yet. */
typedef struct gt_selection {
    gt_rental *rental;
    int stage_ranks, stages;
    double *ranks_of_gpu; /* as an arrangement's, but each rank at its own speed */
    const gt_node_unit *units;
    int unit_count;
    bool is_arranged;
    gt_arrangement *arrangements;
    struct gt_selection *next;
} gt_selection;

enum { GT_FLEET_BUCKETS = 1024, GT_ONE_STAGE = 0 };

typedef struct gt_fleet {
    const gt_layout_search *asked;
    gt_lasting lasting;
    gt_node_run *runs;
    int run_count, most_stages;
    /* No selection does more in a second, or for its money, than this one. */
    gt_selection ideal;
    gt_pool pool;
    gt_numbering seen; /* selections and arrangements, so that none comes twice */
    struct gt_fleet_entry *entries[GT_FLEET_BUCKETS]; /* rentals, and lists of selections */
} gt_fleet;

/* Free it even after a failure. Later, a lack of memory shows in its pool. */
gt_status gt_fleet_init(gt_fleet *fleet, const gt_layout_search *asked, gt_error *error);
void gt_fleet_free(gt_fleet *fleet);

/* The first of those worth trying that fill whole stages of this size, or GT_ONE_STAGE of any. */
gt_selection *gt_selections_for(gt_fleet *fleet, int stage_ranks);

/* True only the first time for each key. */
bool gt_is_new_to(gt_fleet *fleet, uint64_t key);

#endif
