/* The executor: one process for each endpoint of the scenario. */
#ifndef GT_EXEC_EXEC_H
#define GT_EXEC_EXEC_H

#include "record/recorder.h"
#include "runtime/job.h"

enum { GT_MAX_LOCAL_PROCESSES = 256 };
/* Ranks of gt_exec_launch add this to their exit status once they have printed the cause. */
enum { GT_EXIT_EXPLAINED = 100 };

/* The first takes GPUs if every process can have one. */
typedef enum gt_backend { GT_BACKEND_AUTO, GT_BACKEND_MPI, GT_BACKEND_NCCL } gt_backend;

typedef struct gt_exec_options {
    const char *folder; /* for the result files; may be NULL */
    double timeout_s;   /* the longest that a rank waits for another */
    gt_job_options job;
    gt_progress_hook progress;
    gt_backend backend;
    bool products; /* a GPU really runs the model's matrix products */
} gt_exec_options;

/* This process's rank if mpirun or srun started it, and otherwise -1. */
int gt_exec_given_rank(void);
/* How many processes that launcher started, or 0 if it does not say. */
int gt_exec_given_size(void);
/* Whether gt_exec_launch started this process. */
bool gt_exec_launched_here(void);

typedef struct gt_launch {
    int processes;
    bool outlives_deaths; /* if this MPI can */
} gt_launch;

/* Starts `argv` several times on this machine, as one MPI job. `*output` is their standard
 * output, for the caller to free. If they explained their own failure, the error has no message. */
gt_status gt_exec_launch(gt_launch launch, char *const *argv, char **output, gt_error *error);

/* Runs this process's part. The first living rank gets the summary, a new reference, and the others
 * NULL. */
gt_status gt_execute(const gt_scenario *scenario, const gt_exec_options *options, json_t **summary,
                     gt_error *error);

/* Runs `body` on this process's engine, in place of the scenario's job. */
gt_status gt_exec_borrow(const gt_scenario *scenario, const gt_exec_options *options,
                         gt_status (*body)(gt_engine *engine, void *context), void *context,
                         gt_error *error);

/* After a failure: ends every process of the job with this exit status. */
void gt_exec_abort(int exit_status);

#endif
