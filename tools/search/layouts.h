/* The layouts of one cluster that are worth simulating. */
#ifndef GT_SEARCH_LAYOUTS_H
#define GT_SEARCH_LAYOUTS_H

#include "search/layout_search.h"

/* Searches the layouts that the framework can launch. Gives:
 *   candidates   [{"set", "estimate_s"}], best first by their estimates, that fit. With
 *                `node_rules` each has "ranges" of nodes, as [first, count].
 *   considered   a count
 *   widest       the largest tp · cp that could be near the best
 *   least_bytes  the least memory that any was estimated to need, if there was any
 *   least_gpu_s  a bound on a step's time times the ranks, much the same for other counts */
gt_status gt_search_layouts(const gt_layout_search *asked, json_t **found, gt_error *error);

#endif
