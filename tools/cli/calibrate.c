/* gradtwin calibrate: fits a transport to nccl-tests logs or to a measurement, and scores it. */
#include "calibrate_measure.h"
#include "calibrate_operators.h"
#include "calibrate_report.h"
#include "calibrate_stack.h"
#include "ranks.h"
#include "scenario_args.h"

#include "calibrate/health.h"
#include "calibrate/nccl_log.h"
#include "calibrate/prior.h"
#include "formats/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct request {
    gt_log_hints hints;
    gt_fit fit;
    gt_samples fitted, checked;
} request;

static gt_status read_flags(const cli_args *args, request *asked, gt_error *error) {
    double nodes = 0, gpus = 0, nics = 1, nic_rate = 0, domain = 0;
    GT_TRY(cli_choice(args, "--collective", GT_BENCHMARKS, &asked->hints.benchmark, error));
    GT_TRY(cli_choice(args, "--transport", "rdma|tcp", &asked->fit.measured.transport_kind, error));
    GT_TRY(cli_quantity(args, "--nodes", GT_OPTION_INTEGER, 1, GT_MAX_RANKS, &nodes, error));
    GT_TRY(cli_quantity(args, "--gpus", GT_OPTION_INTEGER, 1, 1024, &gpus, error));
    GT_TRY(cli_quantity(args, "--nics", GT_OPTION_INTEGER, 1, 1024, &nics, error));
    GT_TRY(cli_quantity(args, "--nic", GT_OPTION_RATE, 1, 1e15, &nic_rate, error));
    GT_TRY(cli_quantity(args, "--nvlink-domain", GT_OPTION_INTEGER, 1, 1024, &domain, error));
    asked->fit.measured.nvlink_domain = (int64_t)domain;
    asked->hints.nodes = (int)nodes;
    asked->hints.gpus = (int)gpus;
    asked->fit.measured.line_rate = nic_rate * nics;
    if (nic_rate == 0 && cli_value(args, "--nics"))
        return GT_FAIL(error, GT_ERR_INPUT, "--nics goes with --nic");
    return GT_OK;
}

static gt_status refuse_idle_flags(const cli_args *args, gt_error *error) {
    if (args->input_count > 0)
        GT_TRY(cli_refuse(args, "--lab|--backend", "with logs, as nothing is measured", error));
    else if (!cli_value(args, "--check"))
        GT_TRY(cli_refuse(args, "--collective", "without logs", error));
    if (!cli_value(args, "--lab"))
        return cli_refuse(args, "--set", "without --lab SCENARIO", error);
    if (gt_exec_given_rank() >= 0)
        return GT_FAIL(error, GT_ERR_INPUT, "--lab starts its own ranks, so it takes no launcher");
    return cli_refuse(args, "--check|--nodes|--gpus|--transport|--nic|--nvlink-domain",
                      "with --lab, which measures the scenario's cluster", error);
}

static gt_status check_output(const cli_args *args, gt_error *error) {
    const char *path = cli_value(args, "-o");
    for (int i = 0; i < args->input_count; i++)
        GT_TRY(cli_spare(path, args->inputs[i], error));
    for (int i = 0; i < args->flag_count; i++)
        if (gt_word_in("--check|--lab", args->names[i]))
            GT_TRY(cli_spare(path, args->values[i], error));
    return gt_exec_given_rank() > 0 ? GT_OK : cli_check_writable(path, error);
}

static gt_status read_logs(const cli_args *args, request *asked, gt_error *error) {
    char *source = asked->fit.measured.source;
    snprintf(source, GT_TEXT_MAX, "nccl-tests:");
    for (int i = 0; i < args->input_count; i++) {
        const char *path = args->inputs[i], *slash = strrchr(path, '/');
        snprintf(source + strlen(source), GT_TEXT_MAX - strlen(source), " %s",
                 slash ? slash + 1 : path);
    }
    GT_TRY(gt_nccl_logs_read(args->inputs, args->input_count, asked->hints, &asked->fitted, error));
    asked->fit.measured.stack = asked->fitted.saw_mpi ? GT_STACK_MPI : GT_STACK_NCCL;
    return GT_OK;
}

static gt_status read_checks(const cli_args *args, request *asked, gt_error *error) {
    const char **paths = calloc((size_t)args->flag_count + 1, sizeof *paths);
    if (!paths)
        return GT_FAIL_MEMORY(error);
    int count = 0;
    for (int i = 0; i < args->flag_count; i++)
        if (strcmp(args->names[i], "--check") == 0)
            paths[count++] = args->values[i];
    gt_status status = gt_nccl_logs_read(paths, count, asked->hints, &asked->checked, error);
    free(paths);
    gt_samples_merge(&asked->checked);
    return status;
}

static void join_by_nvlink(gt_samples *samples, int64_t domain) {
    for (gt_sample *row = samples->items; row < samples->items + samples->count; row++)
        row->nvlink_domain = domain > row->gpus ? (int)domain : 0;
}

static gt_status fit_and_show(const cli_args *args, request *asked, json_t *document,
                              gt_error *error) {
    json_t *findings = json_object_get(document, "health");
    gt_calibration *measured = &asked->fit.measured;
    GT_TRY(gt_identify_hardware(&asked->fitted, measured, error));
    join_by_nvlink(&asked->fitted, measured->nvlink_domain);
    join_by_nvlink(&asked->checked, measured->nvlink_domain);
    GT_TRY(gt_health_of_hosts(&asked->fitted, findings, error));
    gt_samples_merge(&asked->fitted);
    GT_TRY(gt_fit_samples(&asked->fitted, &asked->fit, error));
    GT_TRY(gt_health_of_fit(&asked->fitted, &asked->fit.measured, findings, error));
    GT_TRY(cli_describe_fit(&asked->fit, &asked->fitted, &asked->checked, document, error));
    if (cli_value(args, "-o"))
        GT_TRY(gt_calibration_save(cli_value(args, "-o"), &asked->fit.measured, error));
    cli_show_fit(args, document);
    return GT_OK;
}

static gt_status measure_lab(const cli_args *args, json_t **report, gt_error *error) {
    gt_scenario *scenario;
    gt_lab *lab;
    GT_TRY(cli_load_scenario(args, cli_value(args, "--lab"), &scenario, error));
    gt_status status = gt_lab_enter(scenario, &lab, error);
    if (status == GT_OK)
        status = cli_calibrate_cluster(args, &scenario->cluster, lab, cli_value(args, "-o"), report,
                                       error);
    gt_lab_close(lab);
    gt_scenario_destroy(scenario);
    return status;
}

/* Without a launcher, the ranks are this machine's: two, unless the flags say more. */
static gt_status start_ranks(const cli_args *args, gt_log_hints hints, gt_error *error) {
    double ranks = fmax(2, fmax(hints.nodes, 1) * fmax(hints.gpus, 1));
    json_t *report = NULL;
    gt_status status = cli_value(args, "--lab")
                           ? measure_lab(args, &report, error)
                           : cli_launch_again(args, (gt_launch){(int)fmin(ranks, GT_MAX_RANKS)},
                                              NULL, &report, error);
    if (status == GT_OK)
        cli_show_fit(args, report);
    json_decref(report);
    return status;
}

static gt_status calibrate(const cli_args *args, request *asked, json_t *document,
                           gt_error *error) {
    GT_TRY(read_flags(args, asked, error));
    GT_TRY(refuse_idle_flags(args, error));
    GT_TRY(check_output(args, error));
    GT_TRY(read_checks(args, asked, error));
    if (args->input_count > 0) {
        GT_TRY(read_logs(args, asked, error));
        return fit_and_show(args, asked, document, error);
    }
    if (gt_exec_given_rank() < 0)
        return start_ranks(args, asked->hints, error);
    GT_TRY(cli_measure_network(args, asked->hints.nodes, asked->hints.gpus, &asked->fitted,
                               &asked->fit.measured, error));
    return gt_exec_given_rank() == 0 ? fit_and_show(args, asked, document, error) : GT_OK;
}

static gt_status run(const cli_args *args, gt_error *error) {
    if (cli_value(args, "--operators"))
        return cli_calibrate_operators(args, error);
    if (cli_calibrates_stack(args))
        return cli_calibrate_stack(args, error);
    json_t *warnings = json_array();
    json_t *document = json_pack("{si so s[]}", "schema", 1, "warnings", warnings, "health");
    if (!document)
        return GT_FAIL_MEMORY(error);
    request asked = {.hints.benchmark = -1,
                     .fit.measured.transport_kind = -1,
                     .fitted.warnings = warnings,
                     .checked.warnings = warnings};
    gt_status status = calibrate(args, &asked, document, error);
    gt_samples_free(&asked.fitted);
    gt_samples_free(&asked.checked);
    json_decref(document);
    return cli_end_rank(status, error);
}

static const cli_flag FLAGS[] = {
    {"-o", "FILE", "write the calibration"},
    {"--check", "LOG", "also score the fit on a log that it does not see; repeatable"},
    {"--collective", "NAME", "what the logs ran, such as all_reduce, when they do not show it"},
    {"--nodes", "N", "nodes, for a table without its list of ranks, or to measure on"},
    {"--gpus", "N", "ranks on a node, likewise"},
    {"--transport", "rdma|tcp", "the network, when the logs do not show it"},
    {"--nic", "RATE", "line rate of one NIC, to check the fit against and carry it to other links"},
    {"--nics", "N", "NICs in a node; goes with --nic"},
    {"--nvlink-domain", "N", "GPUs that NVLink joins across nodes, when the logs do not show it"},
    {"--lab", "SCENARIO", "without logs: measure that scenario's cluster, built on this machine"},
    {"--operators", "SCENARIO",
     "time that scenario's operators on this machine's GPU, for a stack"},
    CLI_SET_FLAG,
    CLI_BACKEND_FLAG,
    {0}};

const cli_command cli_calibrate = {
    "calibrate",
    "[LOG... | RUN.yaml...] -o FILE",
    "Fit the network to nccl-tests logs or a measurement, or a stack to your runs.",
    "  gradtwin calibrate 2-nodes.log 8-nodes.log -o fit.yaml\n"
    "  gradtwin calibrate 2-nodes.log 8-nodes.log --check 64-nodes.log\n"
    "  gradtwin calibrate run-1.yaml run-2.yaml -o stack.yaml\n"
    "  gradtwin calibrate --operators job.yaml -o stack.yaml\n"
    "  mpirun -n 16 gradtwin calibrate -o fit.yaml\n",
    FLAGS,
    0,
    100000,
    run};
