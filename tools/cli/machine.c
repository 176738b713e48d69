/* Reads the flags that selftest and bench share, and writes the small scenarios that they run. */
#include "machine.h"

#include "scenario/load.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CPU_RANKS = 2 };
enum { ONLY_KERNELS, ONLY_COLLECTIVES, BOTH };
/* Making a communicator on many GPUs can take tens of seconds. */
enum { TIMEOUT_S = 120 };

static gt_status find_gpus(const cli_args *args, machine *m, gt_error *error) {
    bool wants_cpu = cli_value(args, "--kernels") || cli_value(args, "--threads");
    if (wants_cpu && m->backend == GT_BACKEND_NCCL)
        return GT_FAIL(error, GT_ERR_INPUT,
                       "--kernels and --threads are for the CPU, not for --backend nccl");
    if (m->is_rank)
        return GT_OK;
    gt_error cause = {0};
    if (wants_cpu || m->backend == GT_BACKEND_MPI ||
        gt_gpu_load(&m->gpu, &m->gpus, &cause) != GT_OK) {
        if (m->backend == GT_BACKEND_NCCL)
            return GT_FAIL(error, cause.status, "cannot use NCCL: %.700s", cause.message);
        m->gpu = NULL;
        m->gpus = 0;
    }
    m->backend = m->gpu ? GT_BACKEND_NCCL : GT_BACKEND_MPI;
    return GT_OK;
}

static gt_status refuse_idle_flags(const cli_args *args, const machine *m, gt_error *error) {
    if (!m->kernels)
        GT_TRY(cli_refuse(args, "--kernels|--threads|--density|--seed",
                          "when only the collectives run", error));
    if (!m->collectives)
        return cli_refuse(args, "--ranks", "when only the kernels run", error);
    return m->is_rank ? cli_refuse(args, "--ranks", "under a launcher", error) : GT_OK;
}

gt_status machine_read(const cli_args *args, machine *m, gt_error *error) {
    int rank = gt_exec_given_rank(), only = args->input_count > 0 ? ONLY_KERNELS : BOTH;
    GT_TRY(cli_choice(args, "--only", "kernels|collectives", &only, error));
    if (only == ONLY_COLLECTIVES && args->input_count > 0)
        return GT_FAIL(error, GT_ERR_INPUT, "--only collectives takes no compressors");
    bool is_rank = rank >= 0 && only != ONLY_KERNELS;
    *m = (machine){.kernels = only != ONLY_COLLECTIVES && !is_rank,
                   .collectives = only != ONLY_KERNELS,
                   .is_rank = is_rank,
                   .is_child = is_rank && gt_exec_launched_here(),
                   .speaks = !is_rank || rank == 0};
    GT_TRY(m->is_child ? GT_OK : refuse_idle_flags(args, m, error));
    double ranks = 0;
    GT_TRY(
        cli_quantity(args, "--ranks", GT_OPTION_INTEGER, 1, GT_MAX_LOCAL_PROCESSES, &ranks, error));
    GT_TRY(cli_backend(args, &m->backend, error));
    GT_TRY(find_gpus(args, m, error));
    m->ranks = is_rank     ? gt_exec_given_size()
               : ranks > 0 ? (int)ranks
               : m->gpu    ? m->gpus
                           : CPU_RANKS;
    if (m->ranks < 1)
        return GT_FAIL(error, GT_ERR_UNSUPPORTED,
                       "the launcher does not say how many processes it started; set PMI_SIZE");
    return GT_OK;
}

static const char *name_of(gt_backend backend) {
    return backend == GT_BACKEND_NCCL ? "nccl" : "mpi";
}

gt_status machine_launch(const cli_args *args, const machine *m, int ranks, json_t **result,
                         gt_error *error) {
    return cli_launch_again(args, (gt_launch){ranks},
                            (const char *[]){"--backend", name_of(m->backend), NULL}, result,
                            error);
}

/* The caller removes the file. */
static gt_status write_scenario(int ranks, const char *rest, char path[PATH_MAX], gt_error *error) {
    const char *folder = getenv("TMPDIR");
    snprintf(path, PATH_MAX, "%s/gradtwin-XXXXXX", folder ? folder : "/tmp");
    int file = mkstemp(path);
    if (file < 0)
        return GT_FAIL(error, GT_ERR_IO, "cannot create %.500s: %s", path, strerror(errno));
    bool written =
        dprintf(file, "cluster: {nodes: [{count: %d, nic: 10GB/s}]}\n%s", ranks, rest) > 0;
    if (close(file) == 0 && written)
        return GT_OK;
    unlink(path);
    return GT_FAIL(error, GT_ERR_IO, "cannot write %.500s", path);
}

typedef struct joining {
    const gt_scenario *scenario;
    machine_body *body;
    void *context;
} joining;

static gt_status run_body(gt_engine *engine, void *context) {
    const joining *j = context;
    gt_pool pool = {engine->device[GT_STREAM_COMPUTE]};
    gt_group group;
    gt_group_init(&group, &j->scenario->cluster, &pool);
    gt_status status = gt_pool_check(&pool, engine->error);
    if (status == GT_OK) {
        gt_group_assign(&group, NULL);
        status = j->body(engine, &group, &pool, j->context);
    }
    engine->settle(engine, status);
    gt_pool_free(&pool);
    return status;
}

gt_status machine_join(const machine *m, machine_body *body, void *context, gt_error *error) {
    char path[PATH_MAX];
    gt_scenario *scenario;
    GT_TRY(write_scenario(
        m->ranks, "workload: {gradient: 4B, layers: 1, forward: 0s, backward: 0s}\n", path, error));
    gt_status status =
        gt_scenario_load(&(gt_scenario_source){.path = path}, NULL, &scenario, error);
    unlink(path);
    GT_TRY(status);
    gt_exec_options options = {.timeout_s = TIMEOUT_S, .backend = m->backend};
    status =
        gt_exec_borrow(scenario, &options, run_body, &(joining){scenario, body, context}, error);
    gt_scenario_destroy(scenario);
    return status;
}

gt_status machine_run(gt_backend backend, int ranks, int servers, const char *rest,
                      json_t **summary, gt_error *error) {
    char path[PATH_MAX], timeout[16];
    snprintf(timeout, sizeof timeout, "%ds", TIMEOUT_S);
    GT_TRY(write_scenario(ranks, rest, path, error));
    gt_status status = cli_launch(ranks + servers,
                                  (const char *[]){"run", path, "--json", "--quiet", "--timeout",
                                                   timeout, "--backend", name_of(backend), NULL},
                                  summary, error);
    unlink(path);
    return status;
}
