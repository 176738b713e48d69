/* The lists of `parallel`, which give stages and replicas unequal parts of the work. */
#ifndef GT_SCENARIO_UNEQUAL_H
#define GT_SCENARIO_UNEQUAL_H

#include "scenario/scenario.h"

#define GT_PARALLEL_LISTS "layers|recompute_layers|batches"

/* Into a layout that is finished. `map` may be NULL. */
gt_status gt_read_unequal_parts(gt_layout *layout, const gt_yaml_node *map, gt_error *error);
/* Makes `workload.batch` the largest of `parallel.batches`, and checks `recompute_layers`. */
gt_status gt_fit_workload_to_parts(gt_scenario *scenario, gt_yaml_node *map, bool states_batch,
                                   gt_error *error);
/* Call once the policies are known. */
gt_status gt_check_batches(gt_scenario *scenario, gt_error *error);

/* A new object of the lists that the layout has, as `parallel` spells them. */
json_t *gt_unequal_parts_json(const gt_layout *layout);

#endif
