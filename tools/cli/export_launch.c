/* Simulates a scenario on a framework's stack, and writes the files that launch it there. */
#include "export_launch.h"

#include "scenario_args.h"

#include "base/file.h"
#include "base/warn.h"
#include "frameworks/rules.h"
#include "runtime/memory.h"
#include "sim/sim.h"

#include <string.h>
#include <sys/stat.h>

/* With the framework's stack in place of another. */
static gt_status load_for(const cli_args *args, gt_framework framework, gt_scenario **scenario,
                          json_t *notes, gt_error *error) {
    const char *stack;
    GT_TRY(cli_load_scenario(args, args->inputs[1], scenario, error));
    GT_TRY(gt_stack_for(*scenario, framework, &stack, error));
    if (!stack)
        return GT_OK;
    gt_warn(notes,
            "The scenario is simulated on the %s stack. For the time and memory of this launch, "
            "set workload.stack: %s.",
            (*scenario)->workload.language.stack.name, stack);
    return cli_reload_with_stack(args, args->inputs[1], stack, scenario, error);
}

static gt_status stage_file(const cli_args *args, const gt_launch *launch, int index,
                            gt_output *output, gt_error *error) {
    const gt_launch_file *file = &launch->files[index];
    char path[GT_TEXT_MAX + 32];
    snprintf(path, sizeof path, "%.1000s/%s", cli_value(args, "-o"), file->name);
    GT_TRY(cli_spare_scenario(path, launch->scenario, error));
    GT_TRY(gt_output_open(output, path, error));
    fwrite(file->text, 1, file->bytes, output->stream);
    struct stat info;
    if (strncmp(file->text, "#!", 2) == 0 && fstat(fileno(output->stream), &info) == 0)
        fchmod(fileno(output->stream), info.st_mode | (info.st_mode & 0444) >> 2);
    return gt_output_flush(output, error);
}

static gt_status write_folder(const cli_args *args, const gt_launch *launch, gt_error *error) {
    gt_output outputs[GT_LAUNCH_FILES] = {0};
    gt_status status = gt_folder_create(cli_value(args, "-o"), error);
    for (int i = 0; status == GT_OK && i < launch->file_count; i++)
        status = stage_file(args, launch, i, &outputs[i], error);
    for (int i = 0; status == GT_OK && i < launch->file_count; i++) {
        status = gt_output_commit(&outputs[i], error);
        if (status == GT_OK)
            cli_say_written(args, outputs[i].path);
    }
    for (int i = 0; i < launch->file_count; i++)
        gt_output_discard(&outputs[i]);
    return status;
}

static gt_status deliver(const cli_args *args, const gt_launch *launch, json_t *notes,
                         gt_error *error) {
    if (cli_value(args, "-o")) {
        GT_TRY(write_folder(args, launch, error));
    } else {
        fputs(launch->files[0].text, stdout);
        fflush(stdout);
    }
    if (!cli_value(args, "-o") && launch->file_count > 1)
        gt_warn(notes, "This is %s. With -o DIR, the files that start it are written too.",
                launch->files[0].name);
    else
        json_array_extend(notes, launch->notes);
    cli_print_warnings(notes);
    return GT_OK;
}

static gt_status export_scenario(const cli_args *args, gt_framework framework,
                                 const gt_scenario *scenario, json_t *notes, gt_error *error) {
    gt_memory_need need;
    GT_TRY(gt_check_launch(scenario, framework, error));
    GT_TRY(gt_find_memory_need(scenario, &need, error));
    if (!gt_fits(&need))
        gt_warn(notes, "This job does not fit in memory; `gradtwin sim` says what would.");
    gt_result result = gt_blank_result(); /* which turns the time between checkpoints into steps */
    gt_launch launch = {0};
    gt_status status = scenario->budget.samples > 0
                           ? gt_simulate(scenario, &(gt_sim_options){0}, &result, error)
                           : GT_OK;
    if (status == GT_OK)
        status = gt_write_launch(&launch, framework, scenario, &result, error);
    if (status == GT_OK)
        status = deliver(args, &launch, notes, error);
    gt_launch_free(&launch);
    gt_result_free(&result);
    return status;
}

gt_status cli_export_launch(const cli_args *args, gt_framework framework, gt_error *error) {
    gt_scenario *scenario;
    json_t *notes = json_array();
    gt_status status = load_for(args, framework, &scenario, notes, error);
    if (status == GT_OK)
        status = export_scenario(args, framework, scenario, notes, error);
    json_decref(notes);
    gt_scenario_destroy(scenario);
    return status;
}
