/* The built-in policies, and what they share. */
#ifndef GT_POLICY_POLICIES_H
#define GT_POLICY_POLICIES_H

#include "base/state.h"
#include "gradtwin/policy.h"

extern const gt_policy gt_policy_dc2, gt_policy_partial_allreduce, gt_policy_schedule,
    gt_policy_rebalance;

/* One member of a policy's state, under the name that checkpoints give it. A table of them ends
 * with a row that has no name. */
typedef struct gt_policy_field {
    const char *name;
    gt_state_type type;
    size_t offset;
    size_t count;      /* of its values; or GT_ONE_PER_RANK, and then: */
    size_t rank_bytes; /* from one rank's value to the next's */
    bool is_optional;  /* as a gt_state_field's */
} gt_policy_field;
#define GT_ONE_PER_RANK SIZE_MAX
/* The row of one value that version 2 of checkpoints need not have. */
#define GT_OPTIONAL_FIELD(state, member, kind)                                                     \
    {                                                                                              \
        .name = #member, .type = (kind), .offset = offsetof(state, member), .count = 1,            \
        .is_optional = true                                                                        \
    }

extern const gt_policy_field gt_dc2_fields[], gt_partial_allreduce_fields[], gt_schedule_fields[],
    gt_rebalance_fields[];

/* schedule.c: the steps from this one on for which its level stays within half a percent, and the
 * steps between its trials, or 0. */
int64_t gt_schedule_steady_steps(const void *config, const gt_policy_setup *setup, int64_t step,
                                 int64_t *trial_period);

/* partial_allreduce.c: its `min_workers`. */
int gt_fewest_members(const void *config, const gt_policy_setup *setup);

/* Fills in the action's reason and puts it on record. */
void gt_explain(gt_decision *decision, gt_action action, const char *format, ...) GT_PRINTF(3, 4);

/* The level in force. */
double gt_level_in_force(const gt_policy_setup *setup, const gt_decision *decision);
/* The action that sets this level: `set-keep`, or `set-bits` for a quantiser. */
gt_action gt_level_action(const gt_policy_setup *setup, double level);

/* The compute time of the fastest member at the scenario's batch, which no straggler changes. */
double gt_fastest_compute_s(const gt_policy_setup *setup, const gt_observation *seen);
double gt_slowest_compute_s(const gt_policy_setup *setup, const gt_observation *seen);
/* The share of a rank's compute that can hide communication. A straggler's hides more. */
double gt_hidden_share(const gt_policy_setup *setup, const gt_observation *seen);

/* What the step's traffic would be multiplied by if every rank took part. `*full_fan_out`, part of
 * the policy's state, remembers the traffic over the payload from when all did. */
double gt_growth_with_all(double *full_fan_out, const gt_policy_setup *setup,
                          const gt_observation *seen);

#endif
