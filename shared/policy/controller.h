/* Runs a job's policies in order over one shared decision. */
#ifndef GT_POLICY_CONTROLLER_H
#define GT_POLICY_CONTROLLER_H

#include "base/state.h"
#include "gradtwin/policy.h"

enum { GT_MAX_POLICIES = 8 };

typedef struct gt_policy_spec {
    const gt_policy *policy;
    double config[GT_CONFIG_MAX / sizeof(double)];
} gt_policy_spec;

typedef void gt_action_sink(void *context, const char *policy, const gt_action *action);

typedef struct gt_controller {
    gt_decision decision; /* first, so that `explain` finds the controller */
    gt_policy_setup setup;
    const gt_policy_spec *specs;
    int spec_count, current;
    gt_action_sink *sink;
    void *context;
    /* One flat block holds the decision and every policy's state, to copy to a returning rank. */
    char *memory;
    size_t memory_bytes;
    void *states[GT_MAX_POLICIES];
    bool *was_member; /* [ranks] before the last decision; in `memory` too */
} gt_controller;

gt_status gt_controller_init(gt_controller *controller, const gt_policy_spec *specs, int spec_count,
                             const gt_policy_setup *setup, gt_action_sink *sink, void *context,
                             gt_error *error);
void gt_controller_free(gt_controller *controller);

/* Makes the decision for the first step. */
gt_status gt_controller_start(gt_controller *controller, gt_error *error);
/* Makes the decision for the next step. A policy that breaks the rules of gt_decision is an error.
 */
gt_status gt_controller_decide(gt_controller *controller, const gt_observation *seen,
                               gt_error *error);
/* Puts a change that membership has made, and no policy, in the decision and on record. */
void gt_controller_set_member(gt_controller *controller, int rank, bool member, const char *reason);
/* Whether the policies want to observe this step. */
bool gt_controller_wants(const gt_controller *controller, int64_t step);
/* Adds the fields that `memory` holds. */
void gt_controller_describe(gt_controller *controller, gt_state *state);
/* Call after overwriting `memory`, or those fields. */
void gt_controller_restore(gt_controller *controller);

#endif
