/* gradtwin validate: measures, simulates, runs for real, and compares. */
#include "validation.h"

#include "steal.h"

#include "base/file.h"
#include "base/warn.h"
#include "record/fields.h"
#include "report/report.h"
#include "scenario/variant.h"
#include "sim/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const double DEFAULT_TOLERANCE = 0.1, MOST_STOLEN = 0.02;

static void announce(const validation *v, const char *what) {
    if (!v->args->quiet && isatty(STDERR_FILENO))
        fprintf(stderr, "%s\n", what);
}

/* The folder under -o for one engine's result files, or NULL. */
static const char *result_folder(const validation *v, const char *name,
                                 char path[GT_TEXT_MAX + 8]) {
    if (!cli_value(v->args, "-o"))
        return NULL;
    snprintf(path, GT_TEXT_MAX + 8, "%.1000s/%s", cli_value(v->args, "-o"), name);
    return path;
}

static gt_status simulate(const validation *v, json_t **summary, gt_error *error) {
    gt_scenario *scenario;
    gt_status status =
        gt_scenario_load(&(gt_scenario_source){.path = v->args->inputs[0], .sets = v->sim_sets},
                         NULL, &scenario, error);
    char path[GT_TEXT_MAX + 8];
    /* A real model's payloads, policies and stopping depend on its values. */
    gt_sim_options options = {v->scenario->workload.trains && !cli_value(v->args, "--against"),
                              result_folder(v, "sim", path)};
    if (v->timed_compute) /* the scenario can only say that the times were given */
        options.fields = json_pack("{s{ss ss}}", "compute", "source", "measured", "note",
                                   "as the real model took when validate timed it");
    gt_result result = {0};
    if (status == GT_OK)
        status = gt_simulate(scenario, &options, &result, error);
    if (status == GT_OK)
        *summary = gt_result_json(&result);
    gt_result_free(&result);
    json_decref(options.fields);
    gt_scenario_destroy(scenario);
    return status;
}

/* A result that `gradtwin run` wrote, or its folder. It needs only step_time_s.mean. */
static gt_status read_result(const validation *v, json_t **result, gt_error *error) {
    char path[GT_TEXT_MAX + 16];
    const char *given = cli_value(v->args, "--against");
    struct stat info;
    bool folder = stat(given, &info) == 0 && S_ISDIR(info.st_mode);
    snprintf(path, sizeof path, folder ? "%.1000s/summary.json" : "%.1000s", given);
    GT_TRY(gt_result_read(path, result, error));
    if (!(gt_field(*result, "step_time_s.mean") > 0))
        return GT_FAIL_AT(
            error, path, 1, 1,
            "expected a result with step_time_s.mean, as `gradtwin run --json` writes");
    double ranks = gt_field(*result, "ranks");
    if (ranks > 0 && ranks != v->scenario->cluster.ranks)
        return GT_FAIL_AT(error, path, 1, 1, "the result is of %.0f ranks, and the scenario has %d",
                          ranks, v->scenario->cluster.ranks);
    if (strcmp(gt_field_text(*result, "engine"), "sim") == 0)
        gt_warn(v->warnings, "%s is a simulation too, so this says nothing of real clusters.",
                path);
    return GT_OK;
}

static gt_status make_folder(validation *v, gt_error *error) {
    const char *kept = cli_value(v->args, "-o");
    if (kept) {
        GT_TRY(gt_folder_create(kept, error));
        return gt_path_resolve("", kept, v->folder, error);
    }
    /* The lab's own folder goes with the lab, also after Ctrl-C. */
    return gt_scratch_folder_create(getenv("GRADTWIN_LAB"), v->folder, error);
}

static gt_status run_both(validation *v, gt_lab **lab, json_t **sim, json_t **real,
                          gt_error *error) {
    bool measures = !cli_value(v->args, "--as-written");
    if (cli_value(v->args, "--lab"))
        GT_TRY(gt_lab_enter(v->scenario, lab, error));
    GT_TRY(make_folder(v, error));
    cli_cpu_ticks start = cli_cpu_ticks_now();
    if (measures) {
        announce(v, "Measuring compute, the compressor and the network");
        if (*lab)
            GT_TRY(gt_lab_prepare_mpi(*lab, GT_LAB_ONE_NODE, error));
        GT_TRY(validation_measure_device(v, error));
        GT_TRY(validation_measure_network(v, *lab, error));
    }
    announce(v, "Simulating");
    GT_TRY(simulate(v, sim, error));
    announce(v, "Running");
    if (*lab) {
        gt_lab_warn(v->scenario, v->warnings);
        GT_TRY(gt_lab_prepare_mpi(*lab, GT_LAB_AS_SCENARIO, error));
    }
    char path[GT_TEXT_MAX + 8];
    const char *folder = result_folder(v, "run", path);
    const char *more[] = {"--products", "--quiet", folder ? "-o" : NULL, folder, NULL};
    GT_TRY(validation_launch(v, "run", v->run_sets, more + !cli_value(v->args, "--products"),
                             v->scenario->cluster.endpoints, real, error));
    json_array_extend(v->warnings, gt_field_at(*real, "warnings"));
    v->stolen = cli_stolen_since(start);
    if (v->stolen > MOST_STOLEN)
        gt_warn(v->warnings,
                "This virtual machine's host took %.0f%% of its CPU time, which disturbs the "
                "measurements and the run. Try again when it is quieter.",
                100 * v->stolen);
    return GT_OK;
}

static gt_status validate(validation *v, gt_error *error) {
    const cli_args *args = v->args;
    double tolerance = DEFAULT_TOLERANCE;
    gt_backend backend;
    GT_TRY(cli_backend(args, &backend, error));
    GT_TRY(cli_quantity(args, "--tolerance", GT_OPTION_SHARE, 0, 100, &tolerance, error));
    if (cli_value(args, "--against"))
        GT_TRY(cli_refuse(args, "--lab|--backend", "with --against, which runs nothing", error));
    json_t *sim = NULL, *real = NULL;
    gt_lab *lab = NULL;
    gt_status status = cli_value(args, "--against") ? read_result(v, &real, error)
                                                    : run_both(v, &lab, &sim, &real, error);
    if (status == GT_OK && !sim) {
        status = simulate(v, &sim, error);
        json_array_extend(v->warnings, gt_field_at(sim, "warnings"));
    }
    if (v->folder[0] && !cli_value(v->args, "-o"))
        gt_scratch_folder_remove(v->folder);
    gt_lab_close(lab);
    if (status == GT_OK)
        status = validation_compare(v, sim, real, tolerance, error);
    json_decref(sim);
    json_decref(real);
    return status;
}

/* The ranks that validate starts to time the device come here too. */
static gt_status run(const cli_args *args, gt_error *error) {
    if (gt_exec_given_rank() >= 0 && gt_exec_launched_here())
        return cli_end_rank(validation_time_device(args, error), error);
    if (gt_exec_given_rank() >= 0 && !cli_value(args, "--against"))
        return cli_end_rank(GT_FAIL(error, GT_ERR_INPUT,
                                    "validate starts its own ranks. On a cluster, launch calibrate "
                                    "and run -o DIR, then use validate --against DIR"),
                            error);
    gt_scenario *scenario;
    GT_TRY(cli_load_scenario(args, args->inputs[0], &scenario, error));
    validation v = {args, scenario, "", cli_sets(args), cli_sets(args), json_array()};
    gt_status status = validate(&v, error);
    json_decref(v.sim_sets);
    json_decref(v.run_sets);
    json_decref(v.warnings);
    gt_scenario_destroy(scenario);
    return status;
}

static const cli_flag FLAGS[] = {
    {"--lab", NULL, "build the scenario's links on this machine; needs root"},
    {"--tolerance", "SHARE", "exit 1 if step time or throughput is further off (10%)"},
    {"--against", "RESULT", "run nothing; compare with this summary.json or its folder"},
    {"--as-written", NULL, "measure nothing; simulate the scenario as it stands"},
    CLI_BACKEND_FLAG,
    CLI_PRODUCTS_FLAG,
    CLI_SET_FLAG,
    {"-o", "DIR", "keep the measurements there, and both results in sim/ and run/"},
    {0}};

const cli_command cli_validate = {
    "validate",
    "SCENARIO [FLAGS]",
    "Simulate a scenario, run it for real, and print the error of each figure.",
    "  gradtwin validate scenarios/laptop.yaml\n"
    "  sudo gradtwin validate scenarios/lab.yaml --lab --tolerance 5%\n"
    "  gradtwin validate cluster.yaml --against results/summary.json\n",
    FLAGS,
    1,
    1,
    run};
