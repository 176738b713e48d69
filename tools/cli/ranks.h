/* For commands that run as several processes: the back end, starting the ranks, and ending one. */
#ifndef GT_CLI_RANKS_H
#define GT_CLI_RANKS_H

#include "cli.h"

#include "exec/exec.h"

#define CLI_BACKEND_FLAG                                                                           \
    {                                                                                              \
        "--backend", "auto|mpi|nccl",                                                              \
            "nccl is GPUs and mpi is CPUs; auto takes GPUs if there are enough"                    \
    }

#define CLI_PRODUCTS_FLAG                                                                          \
    { "--products", NULL, "with --backend nccl: really run the model's matrix products" }

gt_status cli_check_products(const cli_args *args, const gt_scenario *scenario, gt_error *error);
gt_status cli_backend(const cli_args *args, gt_backend *backend, gt_error *error);

/* Starts this program with `words`, which end in NULL, on local ranks. Rank 0 must print JSON. */
gt_status cli_launch(int processes, const char *const *words, json_t **result, gt_error *error);
/* The same with this command line and --json, then `more`, which may be NULL. */
gt_status cli_launch_again(const cli_args *args, gt_launch ranks, const char *const *more,
                           json_t **result, gt_error *error);

/* If this process is a rank and has failed, prints the cause and ends the whole job. */
gt_status cli_end_rank(gt_status status, const gt_error *error);

#endif
