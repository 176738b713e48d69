/* The table of built-in policies, and of those that the host program defines. */
#include "policy/policies.h"

#include "base/suggest.h"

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

enum { MOST_DEFINED = 256 };
static const gt_policy *defined[MOST_DEFINED + 1];

gt_status gt_policy_define(const gt_policy *policy, gt_error *error) {
    for (size_t i = 0; gt_policy_at(i); i++)
        if (gt_same_name(gt_policy_at(i)->name, policy->name))
            return GT_FAIL(error, GT_ERR_INPUT, "%s is built in; give your policy another name",
                           gt_policy_at(i)->name);
    size_t place = 0;
    while (defined[place] && !gt_same_name(defined[place]->name, policy->name))
        place++;
    if (place == MOST_DEFINED)
        return GT_FAIL(error, GT_ERR_INPUT, "over the limit of %d policies of your own",
                       MOST_DEFINED);
    defined[place] = policy;
    return GT_OK;
}

const gt_policy *gt_known_policy_at(size_t index) {
    size_t built_in = sizeof POLICIES / sizeof POLICIES[0];
    return index < built_in ? POLICIES[index] : defined[index - built_in];
}
