/* The `plan` section of a scenario. */
#include "scenario/plan.h"

#include "scenario/sections.h"

#define PLAN(field) offsetof(gt_plan_settings, field)
const gt_option gt_plan_options[] = {
    {"deadline", GT_OPTION_TIME, PLAN(deadline_s), 1e-9, 1e12, NULL, NULL,
     "Find the cheapest plan whose `job` finishes within this time."},
    {"budget", GT_OPTION_NUMBER, PLAN(budget), 1e-9, 1e15, NULL, NULL,
     "Find the fastest plan whose `job` costs at most this."},
    {"headroom", GT_OPTION_SHARE, PLAN(headroom), 0, 0.5, "5%", NULL,
     "Leave this share of each GPU's memory free, for the error of the estimate."},
    {"framework", GT_OPTION_CHOICE, PLAN(framework), 0, 0, "any", "any|" GT_FRAMEWORKS,
     "Plan for this framework, on its stack. By default the stack names it, or each is tried."},
    {"combine", GT_OPTION_BOOL, PLAN(combines), 0, 0, "true", NULL,
     "Offers of one provider or site may be rented together, on the scenario's network."},
    {"convergence", GT_OPTION_CHOICE, PLAN(convergence), 0, 0, "exact", "exact|published|any",
     "What may join sites: nothing that changes the updates; local steps whose cost is published; "
     "or any local steps and compression, at an unknown cost."},
    {0}};

#define OFFER(field) offsetof(gt_offer, field)
const gt_option gt_offer_options[] = {{"min_count", GT_OPTION_INTEGER, OFFER(min_count), 1,
                                       GT_MAX_RANKS, "1", NULL, "The fewest nodes to rent."},
                                      {"max_count", GT_OPTION_INTEGER, OFFER(max_count), 1,
                                       GT_MAX_RANKS, NULL, NULL,
                                       "The most. `count` gives just one number."},
                                      {"node_mtbf", GT_OPTION_TIME, OFFER(node_mtbf_s), 1, 1e12,
                                       NULL, NULL, "In place of the job's."},
                                      {0}};

gt_status gt_read_offer(gt_yaml_node *map, gt_offer *offer, gt_error *error) {
    gt_node_group group = {0};
    *offer = (gt_offer){0};
    GT_TRY(gt_read_section(
        NULL, map,
        &(gt_section){"an offer", {{gt_node_options, &group}, {gt_offer_options, offer}}}, error));
    bool fixed = gt_yaml_get(map, "count");
    if (fixed == (offer->max_count > 0) || (fixed && gt_yaml_get(map, "min_count")))
        return GT_FAIL_IN(
            error, map->at,
            "an offer needs either 'count', or 'max_count' with an optional 'min_count'");
    if (fixed)
        offer->min_count = offer->max_count = group.count;
    offer->is_spot = group.interrupted_every_s > 0;
    if (offer->min_count > offer->max_count)
        return GT_FAIL_IN(error, gt_place_of(map, "min_count"), "'min_count' is above 'max_count'");
    return GT_OK;
}

gt_status gt_read_plan(gt_yaml_node *map, gt_plan_settings *settings, gt_error *error) {
    *settings = (gt_plan_settings){0};
    gt_options_default(gt_plan_options, settings);
    if (!map)
        return GT_OK;
    GT_TRY(gt_read_section(NULL, map,
                           &(gt_section){"plan", {{gt_plan_options, settings}}, "offers"}, error));
    const gt_yaml_node *offers = settings->offers = gt_yaml_get(map, "offers");
    if (offers &&
        (offers->kind != GT_YAML_LIST || offers->count < 1 || offers->count > GT_MAX_OFFERS))
        return GT_FAIL_IN(
            error, offers->key_at,
            "'offers' is a list of 1 to %d, as in - {machine: dgx-h100, price: 24, max_count: 64}",
            GT_MAX_OFFERS);
    for (gt_yaml_node *item = offers ? offers->first : NULL; item; item = item->next)
        GT_TRY(gt_read_offer(item, &(gt_offer){0}, error));
    return GT_OK;
}
