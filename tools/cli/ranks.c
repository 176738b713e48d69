/* Starts this program again as the ranks of a job. */
#include "ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A fault that every rank meets is rank 0's to report, and it ends the others within this time. */
enum { DEFERENCE_MICROSECONDS = 500000 };

gt_status cli_backend(const cli_args *args, gt_backend *backend, gt_error *error) {
    int choice = GT_BACKEND_AUTO;
    GT_TRY(cli_choice(args, "--backend", "auto|mpi|nccl", &choice, error));
    *backend = (gt_backend)choice;
    return GT_OK;
}

gt_status cli_check_products(const cli_args *args, const gt_scenario *scenario, gt_error *error) {
    gt_backend backend;
    if (!cli_value(args, "--products"))
        return GT_OK;
    GT_TRY(cli_backend(args, &backend, error));
    if (backend != GT_BACKEND_NCCL)
        return GT_FAIL(error, GT_ERR_INPUT, "--products needs --backend nccl");
    if (!gt_has_operators(scenario))
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--products needs a model that is timed from its architecture's operators");
    if (gt_is_fp8(scenario->workload.precision))
        return GT_FAIL(error, GT_ERR_INPUT, "--products does not run fp8; use bf16");
    return GT_OK;
}

static size_t length_of(const char *const *words) {
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* The program, then the words of each list. */
static gt_status launch(gt_launch ranks, const char *const *const lists[3], json_t **result,
                        gt_error *error) {
    char program[PATH_MAX] = "", *output;
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return GT_FAIL(error, GT_ERR_RUN, "cannot find this program in /proc/self/exe");
    char **argv = calloc(length_of(lists[0]) + length_of(lists[1]) + length_of(lists[2]) + 2,
                         sizeof *argv),
         **next = argv;
    if (!argv)
        return GT_FAIL_MEMORY(error);
    *next++ = program;
    for (int list = 0; list < 3; list++)
        for (size_t i = 0; i < length_of(lists[list]); i++)
            *next++ = (char *)lists[list][i];
    if (isatty(STDERR_FILENO))
        setenv("GRADTWIN_TERMINAL", "1", 1);
    gt_status status = gt_exec_launch(ranks, argv, &output, error);
    /* NCCL_DEBUG=VERSION has NCCL print a line there first. */
    const char *json = status == GT_OK ? strchr(output, '{') : NULL;
    if (status == GT_OK && (!json || !(*result = json_loads(json, JSON_DISABLE_EOF_CHECK, NULL))))
        status = GT_FAIL(error, GT_ERR_RUN, "the ranks gave no result: %.300s", output);
    free(output);
    free(argv);
    return status;
}

gt_status cli_launch(int processes, const char *const *words, json_t **result, gt_error *error) {
    return launch((gt_launch){processes}, (const char *const *[]){words, NULL, NULL}, result,
                  error);
}

gt_status cli_launch_again(const cli_args *args, gt_launch ranks, const char *const *more,
                           json_t **result, gt_error *error) {
    return launch(ranks,
                  (const char *const *[]){(const char *[]){args->argv[1], "--json", NULL},
                                          (const char *const *)args->argv + 2, more},
                  result, error);
}

gt_status cli_end_rank(gt_status status, const gt_error *error) {
    int rank = gt_exec_given_rank();
    if (status == GT_OK || rank < 0)
        return status;
    if (rank > 0)
        usleep(DEFERENCE_MICROSECONDS);
    cli_print_error(error);
    gt_exec_abort(status == GT_ERR_INPUT ? 2 : 1);
    return status;
}
