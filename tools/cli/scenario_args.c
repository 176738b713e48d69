/* Loads the scenario that a command line names. */
#include "scenario_args.h"

#include "scenario/variant.h"

#include <string.h>

json_t *cli_sets(const cli_args *args) {
    json_t *sets = args->flag_sets ? json_copy(args->flag_sets) : json_array();
    for (int i = 0; i < args->flag_count; i++)
        if (strcmp(args->names[i], "--set") == 0)
            gt_add_set(sets, "%s", args->values[i]);
    return sets;
}

gt_scenario_source cli_source(const cli_args *args, const char *path) {
    return (gt_scenario_source){.path = path,
                                .text = args->scenario_text,
                                .sets = cli_sets(args),
                                .policies = args->policies,
                                .user_model = args->user_model};
}

gt_status cli_load_scenario(const cli_args *args, const char *path, gt_scenario **scenario,
                            gt_error *error) {
    gt_scenario_source source = cli_source(args, path);
    gt_status status = gt_scenario_load(&source, NULL, scenario, error);
    json_decref(source.sets);
    return status;
}

gt_status cli_reload_with_stack(const cli_args *args, const char *path, const char *stack,
                                gt_scenario **scenario, gt_error *error) {
    gt_scenario_destroy(*scenario);
    gt_scenario_source source = cli_source(args, path);
    json_t *sets = json_array();
    gt_add_set(sets, "workload.stack=%s", stack);
    gt_status status = gt_scenario_load(&source, sets, scenario, error);
    json_decref(source.sets);
    json_decref(sets);
    return status;
}

gt_status cli_spare_files(const char *output, json_t *files, gt_error *error) {
    const char *path;
    json_t *key;
    json_object_foreach(files, path, key) GT_TRY(cli_spare(output, path, error));
    return GT_OK;
}

gt_status cli_spare_scenario(const char *output, const gt_scenario *scenario, gt_error *error) {
    GT_TRY(cli_spare(output, scenario->document.root->at.file, error));
    json_t *files = gt_scenario_files(scenario);
    gt_status status = cli_spare_files(output, files, error);
    json_decref(files);
    return status;
}
