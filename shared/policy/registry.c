/* The table of built-in policies. */
#include "policy/policies.h"

#include <string.h>

static const gt_policy *const POLICIES[] = {&gt_policy_dc2, &gt_policy_partial_allreduce,
                                            &gt_policy_schedule, &gt_policy_rebalance};

const gt_policy *gt_policy_at(size_t index) {
    return index < sizeof POLICIES / sizeof POLICIES[0] ? POLICIES[index] : NULL;
}

const gt_policy *gt_policy_find(const char *name) {
    for (size_t i = 0; gt_policy_at(i); i++)
        if (strcmp(gt_policy_at(i)->name, name) == 0)
            return gt_policy_at(i);
    return NULL;
}
