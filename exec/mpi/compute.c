/* Accounts for a stream's work, and holds the compute stream for as long as the scenario says. */
#include "exec/mpi/process.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double LONGEST_NAP_S = 0.05; /* after which it looks for a failure */

void gt_mark(gt_stream *stream) {
    stream->mark_s = gt_process_now(stream->process);
    if (stream->index == GT_STREAM_COMPUTE)
        stream->process->overslept_s = 0;
}

void gt_add_span(gt_process *process, int stream, const char *label, int bucket, double start_s,
                 double end_s) {
    int64_t step = process->step;
    if (process->on_timeline && gt_step_is_traced(process->scenario, step))
        gt_publish_span(&process->engine, step, process->engine.first_rank, stream,
                        process->mesh.streams[stream].label, label, bucket, start_s, end_s);
}

static double now(gt_engine *engine) {
    return gt_process_now(gt_process_of(engine));
}

static gt_status pause_for(gt_engine *engine, double seconds) {
    gt_process *process = gt_process_of(engine);
    for (double end_s = now(engine) + seconds; !process->failed && now(engine) < end_s;)
        gt_nap(fmin(end_s - now(engine), LONGEST_NAP_S));
    return process->failed ? GT_ERR_RUN : GT_OK;
}

static void take_reports(gt_engine *engine, gt_report *report, gt_usage *usage) {
    gt_process *process = gt_process_of(engine);
    pthread_mutex_lock(&process->lock);
    process->unreported.time_s = now(engine);
    memcpy(report, &process->unreported, offsetof(gt_report, payload_bytes));
    *usage = process->usage;
    process->unreported = (gt_report){0};
    process->usage = (gt_usage){0};
    pthread_mutex_unlock(&process->lock);
}

static gt_status announce_origin(const gt_process *process) {
    const char *path = getenv(GT_LAB_CLOCK_VARIABLE);
    if (!path || process->engine.first_rank != 0)
        return GT_OK;
    int fifo = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    bool told =
        fifo >= 0 && write(fifo, &process->world->origin_s, sizeof(double)) == sizeof(double);
    if (fifo >= 0)
        close(fifo);
    return told ? GT_OK
                : GT_FAIL(process->engine.error, GT_ERR_RUN, "cannot reach the lab at %s", path);
}

static gt_status start_clock(gt_engine *engine, double time_s) {
    gt_process *process = gt_process_of(engine);
    GT_TRY(gt_barrier(process));
    GT_TRY(gt_barrier(process)); /* ranks that napped in the first leave it late */
    take_reports(engine, &(gt_report){0}, &(gt_usage){0});
    if (process->world->has_clock)
        return GT_OK;
    GT_TRY(gt_world_start_clock(process->world, process->scenario, time_s, engine->error));
    return announce_origin(process);
}

void gt_begin_step(gt_process *process, int64_t step) {
    if (step == process->step && step >= 0)
        return;
    process->step = step;
    process->step_start_s = gt_process_now(process);
    process->jitter =
        gt_conditions_jitter(&process->scenario->conditions, process->engine.first_rank, step);
}

static double take_borrowed(gt_process *process) {
    pthread_mutex_lock(&process->lock);
    double seconds = process->borrowed_s;
    process->borrowed_s = 0;
    pthread_mutex_unlock(&process->lock);
    return seconds;
}

gt_status gt_finish_time(gt_process *process, const gt_op *op, const gt_submission *submission,
                         double start_s, double seconds, double *end_s) {
    const gt_scenario *scenario = process->scenario;
    int rank = process->engine.first_rank, node = scenario->cluster.node_of[rank];
    if (submission->batch && (op->kind == GT_OP_INPUT || !submission->own_speed))
        seconds *= gt_batch_factor(scenario, op, rank, submission->batch[rank]);
    if (op->kind == GT_OP_INPUT) {
        *end_s = fmax(start_s, (op->prefetched ? process->step_start_s : start_s) + seconds);
        return GT_OK;
    }
    const gt_node_group *machine = gt_group_of_rank(&scenario->cluster, rank);
    seconds *= op->seconds > 0 ? gt_op_seconds(process->role, op, machine->gpu_kind) / op->seconds /
                                     machine->speed
                               : machine->pace;
    seconds *= op->kind == GT_OP_COMPUTE ? process->jitter : 1;
    if (op->kind == GT_OP_COMPUTE)
        seconds *= gt_length_factor(scenario, rank, process->step, op->micro_batch);
    *end_s = gt_conditions_finish(&scenario->conditions, rank, node, start_s, seconds,
                                  submission->checked_s);
    return isinf(*end_s) ? gt_fail_lost_node(node, process->engine.error) : GT_OK;
}

/* Real work has taken its time already, and is only stretched. Modelled work is slept through. */
static gt_status compute(gt_stream *stream, const gt_op *op, const gt_submission *submission) {
    gt_process *process = stream->process;
    bool real = submission->own_speed && op->kind != GT_OP_INPUT;
    double now_s = gt_process_now(process),
           start_s = real ? stream->mark_s : stream->mark_s - process->overslept_s, end_s;
    GT_TRY(gt_finish_time(process, op, submission, start_s,
                          real ? now_s - stream->mark_s : op->seconds, &end_s));
    end_s = fmax(end_s, start_s + now_s - stream->mark_s);
    gt_process_count(
        process, op->kind == GT_OP_INPUT ? &process->usage.input_s : &process->unreported.compute_s,
        end_s - start_s);
    gt_add_span(process, GT_STREAM_COMPUTE, op->label, gt_op_bucket(op), start_s, end_s);
    while (!process->failed && now_s < end_s) {
        gt_nap(fmin(end_s - now_s, LONGEST_NAP_S));
        end_s += real ? 0 : take_borrowed(process);
        now_s = gt_process_now(process);
    }
    stream->mark_s = now_s;
    process->overslept_s = now_s - end_s;
    return process->failed ? GT_ERR_RUN : GT_OK;
}

/* What an operation of the host took counts towards the next one. */
static gt_status work(gt_stream *stream, const gt_op *op, const gt_submission *submission) {
    gt_process *process = stream->process;
    if (op->kind == GT_OP_HOST || submission->untimed)
        return GT_OK;
    if (op->kind != GT_OP_ENCODE && op->kind != GT_OP_DECODE)
        return compute(stream, op, submission);
    double start_s = stream->mark_s;
    gt_mark(stream);
    gt_process_count(process, &process->unreported.compression_s, stream->mark_s - start_s);
    if (stream->index == GT_STREAM_CODEC)
        gt_process_count(process, &process->borrowed_s, stream->mark_s - start_s);
    gt_add_span(process, stream->index, op->label, gt_op_bucket(op), start_s, stream->mark_s);
    return GT_OK;
}

void gt_compute_install(gt_process *process) {
    process->engine.start_clock = start_clock;
    process->engine.now = now;
    process->engine.pause = pause_for;
    process->engine.take_reports = take_reports;
    process->backend.work = work;
}
