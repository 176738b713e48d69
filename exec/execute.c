/* One process's run, from joining MPI to the result. */
#include "exec/mpi/process.h"

#include "base/warn.h"
#include "exec/gpu_choice.h"
#include "exec/launcher.h"
#include "exec/mpi/recovery.h"
#include "learn/blas.h"
#include "result/summary.h"

#include <malloc.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

static const double EXPLAINING_S = 2; /* to print an error and end the job */

static void warn_of_gaps(const gt_scenario *scenario, const gt_gpu_choice *choice,
                         const gt_world *world, json_t *warnings) {
    const gt_conditions *conditions = &scenario->conditions;
    bool shaped = getenv(GT_LAB_CLOCK_VARIABLE);
    const char *sentences[] = {
        choice->warning[0] ? choice->warning : NULL,
        choice->module && scenario->strategy.algorithm != GT_ALGORITHM_AUTO
            ? "NCCL chose its own algorithm, whatever strategy.algorithm says; NCCL_ALGO sets it."
            : NULL,
        gt_exec_launched_here() && !shaped && scenario->cluster.all_nodes > 1
            ? "All ranks ran on this machine, so the scenario's link speeds and latency did not "
              "apply; --lab builds them."
            : NULL,
        !shaped && gt_conditions_have(conditions, GT_EVENT_BANDWIDTH)
            ? "Bandwidth events were not applied."
            : NULL,
        !shaped && gt_conditions_have(conditions, GT_EVENT_LATENCY)
            ? "Latency events were not applied."
            : NULL,
        gt_commits_rounds(scenario) && !world->outlives_deaths
            ? "This MPI cannot go on after a death, so failures were only acted out. That needs "
              "ULFM: Open MPI 5, and mpirun --with-ft ulfm."
            : NULL,
        scenario->workload.stands_in
            ? "The run sent the small model's bytes; only its compute time followed timed_as."
            : NULL};
    for (size_t i = 0; i < sizeof sentences / sizeof sentences[0]; i++)
        if (sentences[i])
            gt_warn(warnings, "%s", sentences[i]);
}

static gt_status join(const gt_scenario *scenario, gt_backend backend, gt_gpu_choice *choice,
                      gt_error *error) {
    GT_TRY(gt_exec_check_joinable(error));
    gt_gpu_choice_prepare(choice, scenario, backend);
    if (gt_exec_launched_here())
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_TIMERSLACK, 1000); /* nanoseconds: modelled compute is slept through */
    /* Messages come and go at every step, and fresh pages would cost more than the copy. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    if (scenario->workload.trains)
        gt_blas_gemm();              /* while there is one thread */
    if (gt_commits_rounds(scenario)) /* or MPI_Finalize may wait for the dead */
        setenv("OMPI_MCA_async_mpi_finalize", "1", 0);
    int provided, size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    GT_TRY(gt_exec_check_joined(size, error));
    if (provided < MPI_THREAD_MULTIPLE)
        return GT_FAIL(error, GT_ERR_UNSUPPORTED, "this MPI does not provide MPI_THREAD_MULTIPLE");
    const gt_cluster *cluster = &scenario->cluster;
    if (size != cluster->endpoints)
        return GT_FAIL_IN(error, gt_yaml_get(scenario->document.root, "cluster")->key_at,
                          "the scenario needs %d processes (%d ranks and %d servers), but the "
                          "launcher started %d",
                          cluster->endpoints, cluster->ranks, cluster->endpoints - cluster->ranks,
                          size);
    return gt_gpu_choice_agree(choice, backend, error);
}

static gt_status open_engine(gt_process *process, const gt_gpu_choice *choice) {
    GT_TRY(gt_process_open(process));
    return choice->module ? choice->module->engine_open(process, choice->ordinal) : GT_OK;
}

static gt_status close_engine(gt_process *process, const gt_gpu_choice *choice, gt_status status) {
    if (choice->module)
        status = choice->module->engine_close(process, status);
    gt_process_close(process);
    return status;
}

static gt_status run_and_gather(gt_process *process, const gt_gpu_choice *choice,
                                gt_recorder *recorder) {
    GT_TRY(open_engine(process, choice));
    GT_TRY(gt_run_job(process->scenario, &process->options->job, &process->engine));
    return process->failed ? GT_ERR_RUN : gt_records_gather(process, recorder);
}

/* A job that resumed at its end leaves the files of the run that got there. */
static gt_status conclude(const gt_scenario *scenario, gt_recorder *recorder, json_t **summary,
                          gt_error *error) {
    gt_result result = gt_recorder_result(recorder);
    bool has_run = gt_field(result.notes, "steps") > 0;
    gt_status status = has_run ? gt_job_conclude(scenario, recorder, NAN, &result, error) : GT_OK;
    if (status == GT_OK)
        *summary = has_run ? gt_result_json(&result)
                           : json_pack("{si sO sO sb sO*}", "schema", GT_RESULT_SCHEMA, "engine",
                                       gt_field_at(result.notes, "engine"), "name",
                                       gt_field_at(result.notes, "name"), "complete", true, "final",
                                       gt_field_at(result.notes, "final"));
    gt_result_free(&result);
    return status;
}

/* Runs until the job ends or a process fails, and then takes the engine apart. */
static gt_status attempt(gt_process *process, const gt_gpu_choice *choice, json_t **summary) {
    const gt_scenario *scenario = process->scenario;
    gt_error *error = process->engine.error;
    gt_recorder *recorder = NULL;
    if (process->world->rank == process->world->ranks[0]) {
        gt_job_facts facts =
            gt_job_facts_of(scenario, choice->module ? "nccl" : "mpi", false, true);
        warn_of_gaps(scenario, choice, process->world, facts.warnings);
        GT_TRY(gt_recorder_create(&facts, process->options->folder, &recorder, error));
    }
    gt_status status = close_engine(process, choice, run_and_gather(process, choice, recorder));
    if (status == GT_OK && recorder)
        status = conclude(scenario, recorder, summary, error);
    gt_recorder_destroy(recorder);
    return status;
}

/* The first to return prints its error and ends the job. So the first living rank goes first, then
 * any other that knows a cause. */
static gt_status explain_in_turn(const gt_world *world, gt_error *error) {
    bool knows_cause = error->status != GT_OK;
    gt_nap(EXPLAINING_S * (knows_cause ? world->rank != world->ranks[0] : 3));
    return knows_cause ? error->status
                       : GT_FAIL(error, GT_ERR_RUN, "another rank has failed or stopped answering");
}

static gt_status run_through_deaths(gt_process fresh, const gt_gpu_choice *choice,
                                    json_t **summary) {
    gt_world *world = fresh.world;
    gt_error *error = fresh.engine.error;
    for (;;) {
        gt_process process = fresh;
        *error = (gt_error){0};
        gt_status status = attempt(&process, choice, summary);
        if (!world->outlives_deaths || world->timed_out)
            return status;
        if (status != GT_OK)
            gt_world_revoke(world);
        int64_t step = 0;
        gt_verdict verdict =
            gt_world_confer(world, *summary != NULL, fresh.options->timeout_s, &step, error);
        if (verdict == GT_JOB_IS_DONE)
            return GT_OK;
        if (verdict == GT_JOB_FAILED)
            return explain_in_turn(world, error);
        gt_records_rewind(world, step);
    }
}

gt_status gt_execute(const gt_scenario *scenario, const gt_exec_options *options, json_t **summary,
                     gt_error *error) {
    *summary = NULL;
    gt_gpu_choice choice;
    gt_world world;
    GT_TRY(join(scenario, options->backend, &choice, error));
    bool outlives_deaths = gt_commits_rounds(scenario) && gt_has_ulfm();
    gt_status status = gt_world_open(&world, scenario->cluster.endpoints, outlives_deaths, error);
    if (status == GT_OK)
        status = run_through_deaths((gt_process){{.error = error}, scenario, options, &world},
                                    &choice, summary);
    gt_world_close(&world);
    if (status == GT_OK)
        MPI_Finalize();
    return status;
}

gt_status gt_exec_borrow(const gt_scenario *scenario, const gt_exec_options *options,
                         gt_status (*body)(gt_engine *engine, void *context), void *context,
                         gt_error *error) {
    gt_gpu_choice choice;
    gt_world world;
    GT_TRY(join(scenario, options->backend, &choice, error));
    gt_process process = {{.error = error}, scenario, options, &world};
    gt_status status = gt_world_open(&world, scenario->cluster.endpoints, false, error);
    if (status == GT_OK) {
        status = open_engine(&process, &choice);
        if (status == GT_OK)
            status = body(&process.engine, context);
        status = close_engine(&process, &choice, status);
    }
    gt_world_close(&world);
    if (status == GT_OK)
        MPI_Finalize();
    return status;
}

void gt_exec_abort(int exit_status) {
    int joined;
    MPI_Initialized(&joined);
    exit_status += gt_exec_launched_here() ? GT_EXIT_EXPLAINED : 0;
    if (joined)
        MPI_Abort(MPI_COMM_WORLD, exit_status);
    _Exit(exit_status);
}
