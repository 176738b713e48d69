/* Which GPU does what, in a job whose GPUs or whose parts are not all alike. */
#ifndef GT_RESULT_ASSIGNMENT_H
#define GT_RESULT_ASSIGNMENT_H

#include "record/result.h"
#include "runtime/memory.h"

/* Adds the note "assignment", unless all is even, a policy moves the batches, or there are over
 * GT_LISTED_PARTS. */
void gt_add_assignment(const gt_scenario *scenario, const gt_memory_need *need, gt_result *result);

#endif
