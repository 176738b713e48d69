/* The executor of a build without MPI, which says what is missing. */
#include "exec/cuda/module.h"
#include "exec/exec.h"

#include <stdlib.h>

static gt_status refuse(gt_error *error) {
    return GT_FAIL(error, GT_ERR_UNSUPPORTED,
                   "this gradtwin was built without MPI, which its own executor needs; install "
                   "Open MPI (Debian: libopenmpi-dev) and build again");
}

gt_status gt_exec_launch(gt_launch launch, char *const *argv, char **output, gt_error *error) {
    (void)launch, (void)argv;
    *output = NULL;
    return refuse(error);
}

gt_status gt_execute(const gt_scenario *scenario, const gt_exec_options *options, json_t **summary,
                     gt_error *error) {
    (void)scenario, (void)options;
    *summary = NULL;
    return refuse(error);
}

gt_status gt_exec_borrow(const gt_scenario *scenario, const gt_exec_options *options,
                         gt_status (*body)(gt_engine *engine, void *context), void *context,
                         gt_error *error) {
    (void)scenario, (void)options, (void)body, (void)context;
    return refuse(error);
}

void gt_exec_abort(int exit_status) {
    exit(exit_status);
}

gt_status gt_gpu_load(const gt_gpu_module **module, int *gpus, gt_error *error) {
    *module = NULL;
    *gpus = 0;
    return refuse(error);
}
