/* Lets Python define a policy. The bridge and the commands each have this, and their own table. */
#include "policy/policies.h"

__attribute__((visibility("default"))) gt_status gt_python_define_policy(const gt_policy *policy,
                                                                         gt_error *error);

gt_status gt_python_define_policy(const gt_policy *policy, gt_error *error) {
    return gt_policy_define(policy, error);
}
