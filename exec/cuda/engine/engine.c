/* Puts the NCCL engine together, and takes it apart. */
#include "exec/cuda/backend.h"
#include "exec/cuda/engine/network.h"
#include "exec/cuda/engine/products.h"
#include "exec/cuda/module.h"

#include <stdlib.h>
#include <unistd.h>

/* After a failure, a driver that will not let go of the GPU must not hold the process for ever. */
enum { LAST_RESORT_S = 120 };

static void give_up(gt_cuda_rank *rank) {
    alarm(LAST_RESORT_S);
    rank->host.settle(&rank->process->engine, GT_ERR_RUN);
    gt_cuda_messages_stop(rank);
    gt_cuda_network_abort(rank);
}

/* A device's failure reaches the loop as a bare status, so its cause is fetched here. */
static void settle(gt_engine *engine, gt_status status) {
    gt_cuda_rank *rank = gt_cuda_rank_of(engine);
    if (status == GT_OK) {
        gt_cuda_messages_stop(rank);
        gt_cuda_note(rank, gt_cuda_catch_up(rank));
    }
    if (status == GT_OK && !rank->process->failed)
        return;
    give_up(rank);
    gt_error cause;
    for (int stream = GT_STREAM_COMPUTE; stream <= GT_STREAM_CODEC; stream++)
        if (rank->devices[stream] &&
            gt_cuda_device_finish(rank->devices[stream], &cause) != GT_OK &&
            cause.status != GT_ERR_CORRUPT)
            gt_error_set(engine->error, cause.status, NULL, 0, 0, "rank %d, GPU %d: %.600s",
                         engine->first_rank, rank->ordinal, cause.message);
}

/* Communication has the higher priority, so that its blocks do not queue behind a compressor's. */
static gt_status open_streams(gt_cuda_rank *rank) {
    gt_engine *engine = &rank->process->engine;
    int low, high;
    GT_TRY(GT_CUDA(engine->error, cudaSetDevice, rank->ordinal));
    GT_TRY(GT_CUDA(engine->error, cudaDeviceGetAttribute, &rank->max_pitch_bytes,
                   cudaDevAttrMaxPitch, rank->ordinal));
    GT_TRY(GT_CUDA(engine->error, cudaDeviceGetStreamPriorityRange, &low, &high));
    for (int stream = 0; stream < rank->process->mesh.stream_count; stream++)
        GT_TRY(GT_CUDA(engine->error, cudaStreamCreateWithPriority, &rank->streams[stream],
                       cudaStreamNonBlocking, stream == GT_STREAM_COMPUTE ? low : high));
    for (int stream = GT_STREAM_COMPUTE; stream <= GT_STREAM_CODEC; stream++) {
        GT_TRY(gt_cuda_device_create(rank->ordinal, rank->streams[stream], &rank->devices[stream],
                                     engine->error));
        engine->device[stream] = rank->devices[stream];
    }
    return GT_OK;
}

static gt_status engine_open(gt_process *process, int ordinal) {
    const gt_scenario *scenario = process->scenario;
    gt_cuda_rank *rank = process->gpu = calloc(1, sizeof *rank);
    if (!rank)
        return GT_FAIL_MEMORY(process->engine.error);
    *rank = (gt_cuda_rank){.process = process,
                           .host = process->engine,
                           .host_backend = process->backend,
                           .ordinal = ordinal};
    GT_TRY(open_streams(rank));
    GT_TRY(gt_cuda_timelines_open(rank));
    GT_TRY(gt_cuda_dependencies_open(rank));
    process->backend.communicate = gt_cuda_communicate;
    process->engine.settle = settle;
    GT_TRY(scenario->workload.trains ? gt_cuda_gemm_open(rank) : GT_OK);
    GT_TRY(process->options->products ? gt_cuda_passes_open(rank) : GT_OK);
    GT_TRY(gt_cuda_network_open(rank));
    return scenario->strategy.kind == GT_PARAMETER_SERVER ? gt_cuda_messages_open(rank) : GT_OK;
}

static gt_status engine_close(gt_process *process, gt_status status) {
    gt_cuda_rank *rank = process->gpu;
    if (!rank)
        return status;
    if (status == GT_OK && process->failed)
        status = GT_ERR_RUN;
    if (status != GT_OK)
        give_up(rank);
    gt_cuda_messages_stop(rank);
    status = gt_cuda_network_close(rank, status);
    gt_cuda_note(rank, status);
    gt_cuda_messages_close(rank);
    gt_cuda_gemm_close(rank);
    gt_cuda_passes_close(rank);
    gt_cuda_dependencies_close(rank);
    gt_cuda_timelines_close(rank);

    gt_cuda_device_destroy(rank->devices[GT_STREAM_COMPUTE]);
    gt_cuda_device_destroy(rank->devices[GT_STREAM_CODEC]);
    for (int i = 0; i < rank->process->mesh.stream_count; i++)
        if (rank->streams[i])
            gt_cuda_note(rank, GT_CUDA(gt_cuda_error_unless_failed(rank), cudaStreamDestroy,
                                       rank->streams[i]));
    free(rank);
    process->gpu = NULL;
    if (process->world->outlives_deaths)
        alarm(0);
    return status == GT_OK && process->failed ? GT_ERR_RUN : status;
}

static gt_status locate(int ordinal, char *place, int capacity, gt_error *error) {
    return GT_CUDA(error, cudaDeviceGetPCIBusId, place, capacity, ordinal);
}

GT_CUDA_EXPORT const gt_gpu_module gt_cuda_module = {.process_bytes = sizeof(gt_process),
                                                     .count = gt_cuda_count,
                                                     .backend_open = gt_cuda_backend_open,
                                                     .backend_close = gt_cuda_backend_close,
                                                     .locate = locate,
                                                     .time_operators = gt_cuda_time_operators,
                                                     .engine_open = engine_open,
                                                     .engine_close = engine_close};
