/* Layouts of whole replicas that share the batch by their speed and their memory. */
#ifndef GT_SEARCH_SHARES_H
#define GT_SEARCH_SHARES_H

#include "search/inner_parts.h"

/* Adds those that are quick enough to `s->kept`. They are what gradtwin.attach can run: no axis
 * but data parallelism, sharded over all the ranks or not at all. */
void gt_try_shares(gt_searcher *s);

#endif
