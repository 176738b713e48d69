/* Puts the MPI engine together, and takes it apart. */
#include "exec/mpi/process.h"

#include "collective/plan.h"

#include <sched.h>
#include <stdlib.h>

static gt_status detach(gt_engine *engine, int rank,
                        gt_status (*alone)(gt_engine *engine, void *context), void *context) {
    (void)rank;
    return alone(engine, context);
}

static gt_status attach(gt_engine *engine, int rank) {
    (void)engine, (void)rank;
    return GT_OK;
}

/* MPI touches a buffer only inside a call, so stopping the threads makes the buffers safe. */
static void settle(gt_engine *engine, gt_status status) {
    gt_process *process = gt_process_of(engine);
    if (status == GT_OK)
        return;
    gt_fail(process);
    gt_streams_close(process);
    gt_mpi_messages_close(process);
}

static bool is_crowded(const gt_process *process) {
    cpu_set_t cores;
    const char *local = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    long processes = gt_exec_launched_here() || !local ? process->scenario->cluster.endpoints
                                                       : strtol(local, NULL, 10);
    return sched_getaffinity(0, sizeof cores, &cores) != 0 || processes > CPU_COUNT(&cores);
}

gt_status gt_process_open(gt_process *process) {
    gt_engine *engine = &process->engine;
    size_t ranks = (size_t)process->scenario->cluster.ranks;
    engine->first_rank = process->world->rank;
    engine->hosted = 1;
    engine->snapshots = process->world->outlives_deaths ? &process->world->snapshots : NULL;
    process->mesh = gt_mesh_of(&process->scenario->layout);
    for (int stream = GT_STREAM_COMPUTE; stream <= GT_STREAM_CODEC; stream++) {
        process->devices[stream] = gt_host_device();
        engine->device[stream] = &process->devices[stream];
    }
    process->pool.device = process->devices;
    process->backend.communicate = gt_mpi_communicate;
    engine->agree = gt_mpi_agree;
    engine->detach = detach;
    engine->attach = attach;
    engine->publish = gt_records_keep;
    engine->settle = settle;
    gt_compute_install(process);
    gt_streams_install(process);
    process->crowded = is_crowded(process);
    process->step = -1;
    gt_traced traced = gt_traced_ranks(process->scenario);
    for (int i = 0; process->options->folder && i < traced.count; i++)
        process->on_timeline |= traced.ranks[i] == engine->first_rank;
    pthread_mutex_init(&process->lock, NULL);
    pthread_cond_init(&process->changed, NULL);
    process->bundle = gt_pool_host(&process->pool, ranks, sizeof(gt_report));
    for (int index = 0; index < process->mesh.stream_count; index++) {
        gt_stream *stream = &process->streams[index];
        *stream = (gt_stream){.process = process, .index = index, .tag = GT_TAG_COLLECTIVE};
        stream->requests =
            gt_pool_host(&process->pool, 2 * ranks + GT_MAX_TRANSFERS, sizeof(MPI_Request));
        stream->statuses =
            gt_pool_host(&process->pool, 2 * ranks + GT_MAX_TRANSFERS, sizeof(MPI_Status));
        gt_group_init(&stream->group, &process->scenario->cluster, &process->pool);
    }
    if (process->pool.status != GT_OK)
        return GT_FAIL_MEMORY(engine->error);
    return gt_job_sends_messages(process->scenario) ? gt_mpi_messages_open(process) : GT_OK;
}

void gt_process_close(gt_process *process) {
    gt_streams_close(process);
    gt_mpi_messages_close(process);
    for (int index = 0; index < process->mesh.stream_count; index++)
        free(process->streams[index].scratch);
    gt_pool_free(&process->pool);
    pthread_cond_destroy(&process->changed);
    pthread_mutex_destroy(&process->lock);
}
