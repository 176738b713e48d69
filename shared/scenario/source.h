/* A scenario as it was given, before it is checked. */
#ifndef GT_SCENARIO_SOURCE_H
#define GT_SCENARIO_SOURCE_H

#include "formats/yaml_tree.h"
#include "gradtwin/policy.h"
#include "learn/user_model.h"

typedef struct gt_scenario_source {
    const char *path; /* its file; with `text`, its name in errors and the base of its paths */
    const char *text; /* YAML or JSON; NULL to read the file */
    json_t *sets;     /* the user's changes, each "KEY.PATH=VALUE"; may be NULL */
    /* Those that the host program defines, up to a NULL; may be NULL. They outlive the scenario. */
    const gt_policy *const *policies;
    const gt_user_model *user_model; /* to train; may be NULL. It outlives the scenario too. */
} gt_scenario_source;

/* Parses it into yaml->root, and makes the user's changes and then the `variations`, which are a
 * search's own and may be NULL. A given time stays that of the scenario as it was when the time was
 * last set. */
gt_status gt_scenario_read(const gt_scenario_source *source, const json_t *variations,
                           gt_yaml *yaml, gt_error *error);

/* Appends "KEY=VALUE" to an array of changes. */
void gt_add_set(json_t *sets, const char *format, ...) GT_PRINTF(2, 3);

#endif
