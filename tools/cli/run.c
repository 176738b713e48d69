/* `gradtwin run`: runs a scenario with real processes. */
#include "progress.h"
#include "ranks.h"
#include "scenario_args.h"

#include "lab/lab.h"

#include <stdlib.h>

static gt_status read_options(const cli_args *args, gt_exec_options *options, gt_error *error) {
    double every = 100;
    *options = (gt_exec_options){cli_value(args, "-o"), 600};
    GT_TRY(cli_backend(args, &options->backend, error));
    options->products = cli_value(args, "--products") != NULL;
    GT_TRY(cli_quantity(args, "--timeout", GT_OPTION_TIME, 1e-3, 1e9, &options->timeout_s, error));
    GT_TRY(cli_quantity(args, "--checkpoint-every", GT_OPTION_INTEGER, 1, GT_MAX_STEPS, &every,
                        error));
    options->job =
        (gt_job_options){options->folder != NULL, cli_value(args, "--checkpoint"), (int64_t)every};
    if (cli_value(args, "--checkpoint-every") && !options->job.checkpoint_folder)
        return GT_FAIL(error, GT_ERR_INPUT, "--checkpoint-every needs --checkpoint DIR");
    return cli_check_result_folder(options->folder, error);
}

static gt_status launch(const cli_args *args, const gt_scenario *scenario, json_t **summary,
                        gt_error *error) {
    gt_lab *lab = NULL;
    gt_launch ranks = {scenario->cluster.endpoints, gt_commits_rounds(scenario)};
    gt_status status = cli_value(args, "--lab") ? gt_lab_enter(scenario, &lab, error) : GT_OK;
    if (status == GT_OK && lab)
        status = gt_lab_prepare_mpi(lab, GT_LAB_AS_SCENARIO, error);
    if (status == GT_OK)
        status = cli_launch_again(args, ranks, NULL, summary, error);
    gt_lab_close(lab);
    return status;
}

static gt_status load_and_run(const cli_args *args, bool joins, gt_error *error) {
    gt_exec_options options;
    gt_scenario *scenario;
    GT_TRY(read_options(args, &options, error));
    bool in_lab = getenv("GRADTWIN_LAB");
    if (joins && cli_value(args, "--lab") && !in_lab)
        return GT_FAIL(error, GT_ERR_INPUT, "--lab starts its own ranks, so it takes no launcher");
    GT_TRY(cli_load_scenario(args, args->inputs[0], &scenario, error));
    if (cli_check_products(args, scenario, error) != GT_OK) {
        gt_scenario_destroy(scenario);
        return error->status;
    }
    if (joins && cli_value(args, "--lab"))
        gt_lab_warn(scenario, scenario->warnings);
    cli_progress progress = cli_progress_begin(args, "step", scenario->steps);
    options.progress = (gt_progress_hook){cli_progress_update, &progress};
    json_t *summary = NULL;
    gt_status status = joins ? gt_execute(scenario, &options, &summary, error)
                             : launch(args, scenario, &summary, error);
    cli_progress_end(&progress);
    if (summary)
        cli_show_summary(args, summary);
    json_decref(summary);
    gt_scenario_destroy(scenario);
    return status;
}

static gt_status run(const cli_args *args, gt_error *error) {
    return cli_end_rank(load_and_run(args, gt_exec_given_rank() >= 0, error), error);
}

static const cli_flag FLAGS[] = {
    CLI_BACKEND_FLAG,
    CLI_PRODUCTS_FLAG,
    {"--lab", NULL, "build the scenario's links on this machine; needs root"},
    {"--timeout", "TIME", "the longest that a rank waits for another (10min)"},
    {"--checkpoint", "DIR", "save checkpoints there, and resume from the latest"},
    {"--checkpoint-every", "STEPS", "how often to save (100)"},
    CLI_SET_FLAG,
    CLI_FOLDER_FLAG,
    {0}};

const cli_command cli_run = {"run",
                             "SCENARIO [FLAGS]",
                             "Run a scenario with real processes and real bytes.",
                             "  gradtwin run scenarios/laptop.yaml -o results\n"
                             "  sudo gradtwin run scenarios/lab.yaml --lab\n"
                             "  mpirun -n 4 gradtwin run scenarios/laptop.yaml\n",
                             FLAGS,
                             1,
                             1,
                             run};
