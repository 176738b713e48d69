/* Runs programs: a thread for each stream, which starts each operation once those that it waits for
 * have ended. */
#include "exec/mpi/process.h"

static gt_status await_ops(gt_stream *stream, const gt_op *op) {
    gt_process *process = stream->process;
    const gt_op *ops = process->role->ops;
    if (op->wait_count == 0)
        return GT_OK;
    pthread_mutex_lock(&process->lock);
    for (int w = 0; w < op->wait_count; w++) {
        int other = ops[op->waits[w]].stream;
        double since_s = gt_process_now(process);
        while (process->cursor[other] <= op->waits[w] && process->status == GT_OK)
            pthread_cond_wait(&process->changed, &process->lock);
        if (stream->index == GT_STREAM_COMPUTE)
            process->usage.idle_s[process->mesh.streams[other].idle] +=
                gt_process_now(process) - since_s;
    }
    if (stream->index == GT_STREAM_COMPUTE)
        process->borrowed_s = 0; /* the device was idle */
    gt_status status = process->status;
    pthread_mutex_unlock(&process->lock);
    gt_mark(stream);
    for (int w = 0; w < op->wait_count && process->backend.follow && status == GT_OK; w++)
        status = process->backend.follow(stream, op->waits[w]);
    return status;
}

static gt_status communicate(gt_stream *stream, gt_collective *collective, const gt_op *op) {
    gt_process *process = stream->process;
    double sent_bytes = 0;
    stream->tag = GT_TAG_COLLECTIVE + (op ? op->group : 0);
    GT_TRY(process->backend.communicate(stream, collective, op ? op->launch : -1, &sent_bytes));
    if (collective->untimed)
        return GT_OK;
    double end_s = gt_process_now(process);
    pthread_mutex_lock(&process->lock);
    process->unreported.sent_bytes += sent_bytes;
    if (op)
        gt_count_delay(op, collective->seconds, process->unreported.delay_s, &process->usage);
    pthread_mutex_unlock(&process->lock);
    gt_add_span(process, stream->index, op ? op->label : gt_collective_label(collective->kind),
                op ? gt_op_bucket(op) : -1, end_s - collective->seconds, end_s);
    return GT_OK;
}

static const gt_group *group_of(gt_stream *stream, const gt_submission *submission,
                                const gt_op *op) {
    gt_axis axis = submission->program->mesh.groups[op->group].ranks;
    int rank = stream->process->engine.first_rank;
    uint64_t wanted = submission->membership + (uint64_t)op->group;
    if (stream->group.count == 0 || stream->grouped_for != wanted)
        gt_group_assign_axis(&stream->group, axis,
                             op->kind == GT_OP_RECEIVE ? gt_axis_neighbour(axis, rank, -axis.shift)
                                                       : rank,
                             submission->member);
    stream->grouped_for = wanted;
    return &stream->group;
}

static gt_status run_op(gt_stream *stream, const gt_op *op) {
    gt_process *process = stream->process;
    const gt_submission *submission = process->submission;
    gt_op_call call = {.op = op,
                       .step = process->program_step + op->step,
                       .device = process->engine.device[stream->index == GT_STREAM_CODEC]};
    GT_TRY(await_ops(stream, op));
    if (stream->index == GT_STREAM_COMPUTE && op->step > 0)
        gt_begin_step(process, call.step);
    if (gt_op_communicates(op)) {
        call.collective = gt_collective_of(op, group_of(stream, submission, op));
        call.collective.untimed |= submission->untimed;
    }
    if (submission->bindings.run)
        GT_TRY(submission->bindings.run(submission->bindings.context, &call));
    GT_TRY(gt_op_communicates(op) ? communicate(stream, &call.collective, op)
                                  : process->backend.work(stream, op, submission));
    return op->awaited && process->backend.signal
               ? process->backend.signal(stream, (int)(op - process->role->ops))
               : GT_OK;
}

/* Runs the stream's operations of the step under way. It is entered and left with the lock held. */
static void run_stream(gt_stream *stream) {
    gt_process *process = stream->process;
    const gt_role *role = process->role;
    int *cursor = &process->cursor[stream->index];
    while (*cursor < role->count && process->status == GT_OK) {
        const gt_op *op = &role->ops[*cursor];
        pthread_mutex_unlock(&process->lock);
        gt_status status = process->failed ? GT_ERR_RUN : run_op(stream, op);
        if (status != GT_OK)
            process->failed = true;
        pthread_mutex_lock(&process->lock);
        process->status = process->status == GT_OK ? status : process->status;
        *cursor = op->next;
        if (op->awaited || status != GT_OK)
            pthread_cond_broadcast(&process->changed);
    }
    process->busy_streams &= ~(1u << stream->index);
    if (process->busy_streams == 0 && stream->index != GT_STREAM_COMPUTE)
        pthread_cond_broadcast(&process->changed);
}

static void *serve_stream(void *context) {
    gt_stream *stream = context;
    gt_process *process = stream->process;
    if (process->backend.enter && process->backend.enter(stream) != GT_OK)
        process->failed = true;
    pthread_mutex_lock(&process->lock);
    while (!process->closing) {
        if (process->busy_streams >> stream->index & 1) {
            gt_mark(stream);
            run_stream(stream);
        } else {
            pthread_cond_wait(&process->changed, &process->lock);
        }
    }
    pthread_mutex_unlock(&process->lock);
    return NULL;
}

static gt_status run_step(gt_process *process, const gt_submission *submission, int64_t step) {
    const gt_role *role = gt_role_for(submission->program, process->engine.first_rank);
    uint32_t streams = 1 << GT_STREAM_COMPUTE;
    for (gt_stream *stream = process->streams + 1;
         stream < process->streams + process->mesh.stream_count; stream++) {
        if (role->last[stream->index] == GT_NO_OP)
            continue;
        streams |= 1u << stream->index;
        if (!stream->has_thread && pthread_create(&stream->thread, NULL, serve_stream, stream) != 0)
            return GT_FAIL(process->engine.error, GT_ERR_RUN, "cannot start a thread");
        stream->has_thread = true;
    }
    if (process->backend.begin_step)
        GT_TRY(process->backend.begin_step(process, role));
    gt_begin_step(process, step);
    pthread_mutex_lock(&process->lock);
    process->submission = submission;
    process->role = role;
    process->program_step = step;
    for (int stream = 0; stream < process->mesh.stream_count; stream++)
        process->cursor[stream] = role->first[stream];
    process->busy_streams = streams;
    if (streams != 1 << GT_STREAM_COMPUTE)
        pthread_cond_broadcast(&process->changed);
    run_stream(&process->streams[GT_STREAM_COMPUTE]);
    while (process->busy_streams)
        pthread_cond_wait(&process->changed, &process->lock);
    gt_status status = process->status;
    pthread_mutex_unlock(&process->lock);
    return status;
}

static gt_status run(gt_engine *engine, const gt_submission *submissions, int count) {
    gt_process *process = gt_process_of(engine);
    gt_mark(&process->streams[GT_STREAM_COMPUTE]);
    for (const gt_submission *submission = submissions; submission < submissions + count;
         submission++)
        for (int64_t i = 0; i < submission->steps; i++)
            GT_TRY(run_step(process, submission, submission->first_step + i));
    return GT_OK;
}

/* No program is running, so the caller can stand in for the gradients' stream. */
static gt_status collective(gt_engine *engine, gt_collective *collective) {
    return communicate(&gt_process_of(engine)->streams[GT_STREAM_GRADIENTS], collective, NULL);
}

void gt_streams_install(gt_process *process) {
    process->engine.run = run;
    process->engine.collective = collective;
}

void gt_streams_close(gt_process *process) {
    pthread_mutex_lock(&process->lock);
    process->closing = true;
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
    for (gt_stream *stream = process->streams;
         stream < process->streams + process->mesh.stream_count; stream++) {
        if (stream->has_thread)
            pthread_join(stream->thread, NULL);
        stream->has_thread = false;
    }
}
