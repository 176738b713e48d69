/* What a search for layouts hands on to be simulated. */
#ifndef GT_SEARCH_LAYOUT_LIST_H
#define GT_SEARCH_LAYOUT_LIST_H

#include "search/inner_parts.h"

/* The "candidates" of gt_search_layouts, from those that were kept. */
json_t *gt_list_candidates(gt_searcher *s);

#endif
