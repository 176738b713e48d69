/* The `membership` section: a job that goes on when it loses workers. */
#include "scenario/sections.h"

#include "policy/policies.h"

#define MEMBERSHIP(field) offsetof(gt_membership, field)
const gt_option gt_membership_options[] = {
    {"min_workers", GT_OPTION_INTEGER, MEMBERSHIP(least_workers), 1, 1e9, "auto", "auto",
     "With fewer left, the job stops. `auto` is that of `partial-allreduce`, or else half."},
    {"deadline", GT_OPTION_TIME, MEMBERSHIP(deadline_s), 0.1, 1e6, NULL, NULL,
     "How long a worker may be silent. By default that is learnt from the job's steps."},
    {"regroup", GT_OPTION_TIME, MEMBERSHIP(regroup_s), 1e-6, 1e6, NULL, NULL,
     "For the simulator: how long the workers take to connect anew. By default it is Gloo's time, "
     "or with a named GPU a guess at NCCL's."},
    {0}};

static int least_by_default(const gt_scenario *scenario) {
    gt_policy_setup setup = gt_scenario_policy_setup(scenario);
    for (const gt_policy_spec *spec = scenario->policies;
         spec < scenario->policies + scenario->policy_count; spec++)
        if (spec->policy == &gt_policy_partial_allreduce)
            return gt_fewest_members(spec->config, &setup);
    return (setup.ranks + 1) / 2;
}

gt_status gt_load_membership(gt_scenario *scenario, gt_yaml_node *map, gt_error *error) {
    gt_membership *membership = &scenario->membership;
    int workers = gt_worker_count(&scenario->layout);
    *membership = (gt_membership){-1, .is_given = map};
    if (map) {
        gt_section section = {"membership", {{gt_membership_options, membership}}};
        GT_TRY(gt_read_section(&scenario->document, map, &section, error));
        gt_error cause;
        if (gt_check_controls(scenario, "membership", GT_CONTROLS_MEMBERS, &cause) != GT_OK)
            return GT_FAIL_IN(error, map->key_at, "%s", cause.message);
        scenario->controls |= GT_CONTROLS_MEMBERS;
    }
    if (membership->least_workers < 0)
        membership->least_workers = least_by_default(scenario);
    if (map && membership->least_workers > workers)
        return GT_FAIL_IN(error, gt_place_of(map, "min_workers"),
                          "min_workers is more than the job's %d workers", workers);
    return GT_OK;
}
