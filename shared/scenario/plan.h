/* The `plan` section of a scenario. */
#ifndef GT_SCENARIO_PLAN_H
#define GT_SCENARIO_PLAN_H

#include "formats/reader.h"
#include "model/stack.h"

enum { GT_MAX_OFFERS = 64 };

typedef enum gt_allowed_cost { GT_NO_COST, GT_PUBLISHED_COST, GT_ANY_COST } gt_allowed_cost;

typedef struct gt_plan_settings {
    double deadline_s, budget; /* 0 for none */
    double headroom;           /* the share of a GPU's memory to leave free */
    int framework;             /* a gt_framework */
    int convergence;           /* a gt_allowed_cost */
    bool combines;
    const gt_yaml_node *offers; /* a list of mappings; may be NULL */
} gt_plan_settings;

/* An offer has these beside the keys of a node group. */
typedef struct gt_offer {
    int64_t min_count, max_count;
    double node_mtbf_s;
    bool is_spot;
} gt_offer;

extern const gt_option gt_plan_options[], gt_offer_options[];

/* `map` may be NULL, which gives the defaults. */
gt_status gt_read_plan(gt_yaml_node *map, gt_plan_settings *settings, gt_error *error);
gt_status gt_read_offer(gt_yaml_node *map, gt_offer *offer, gt_error *error);

#endif
