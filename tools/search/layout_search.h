/* What a search for layouts is asked. */
#ifndef GT_SEARCH_LAYOUT_SEARCH_H
#define GT_SEARCH_LAYOUT_SEARCH_H

#include "base/numbering.h"
#include "search/goal.h"
#include "search/plan_request.h"

#include <stdlib.h>

/* What the searches of one framework share, so that they time each layer only once on each machine.
 * Start from zero. */
typedef struct gt_known_layers {
    gt_numbering shapes;
    struct gt_known_layer *items;
    int capacity;
} gt_known_layers;

static inline void gt_known_layers_free(gt_known_layers *known) {
    gt_numbering_clear(&known->shapes);
    free(known->items);
}

/* The closed form is rougher for a step of few micro-batches, which is mostly its start and its
 * end, and more so where a schedule fills those with weight gradients. */
typedef enum gt_roughness {
    GT_LONG_STEP,
    GT_SHORT_STEP,
    GT_SHORT_SPLIT_STEP,
    GT_ROUGHNESSES
} gt_roughness;

/* A layout up to this much slower than a cluster's best may win there, or be a runner-up. */
static const double GT_NEAR_BEST = 1.15;

/* What is asked for, and up to two kinds of advice. */
enum { GT_GOALS = 3 };

/* The standing that a candidate must beat to change the answer for one goal. */
typedef struct gt_bar {
    gt_goal goal;
    gt_standing standing;
    double margin;                 /* that the goal adds to a time */
    double leeway[GT_ROUGHNESSES]; /* by how many times an estimate may be too high */
} gt_bar;

typedef struct gt_bars {
    gt_bar of[GT_GOALS];
    int count;
} gt_bars;

/* Raises each ceiling to the longest estimate of a step that could clear some bar. */
void gt_raise_ceilings(const gt_bars *bars, gt_standing per_second,
                       double ceilings_s[GT_ROUGHNESSES]);

/* The members of a fleet are its offers, or its kinds of node. */
enum { GT_MOST_MEMBERS = 6 };

/* Which of the cluster's nodes a layout may take. */
typedef struct gt_node_rules {
    const json_t *member_of; /* for each listed node group */
    /* A member that takes part gives at least so many nodes, and at least so many members do. */
    int least_nodes[GT_MOST_MEMBERS], least_members;
} gt_node_rules;

typedef struct gt_layout_search {
    const gt_plan_request *request;
    const gt_scenario *base;
    gt_framework framework;
    gt_known_layers *known;
    const gt_node_rules *node_rules; /* NULL to take every node, in its order */
    /* A layout is kept if its step is at most this long, and this many times the best's. With
     * `node_rules`, any `bars` set the ceilings. */
    double ceilings_s[GT_ROUGHNESSES], kept;
    gt_bars bars;
    int64_t widest;    /* as an earlier search of the cluster gave it, or 0 */
    bool one_a_family; /* only the best of each tp, pp, cp and ep, for a few of those */
    bool only_shares;  /* only layouts whose replicas have unequal batches */
} gt_layout_search;

#endif
