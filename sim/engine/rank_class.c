/* Each stream starts its next operation once those that it waits for have ended.
 *
 * The GPU is shared. Coding on its own stream takes all of it, a collective takes the transport's
 * share, and a copy takes none. */
#include "sim/engine/rank_class.h"

#include <math.h>

static void advance(gt_rank_class *ranks);

static const gt_op *op_on(const gt_rank_class *ranks, int stream) {
    return &ranks->role->ops[ranks->cursor[stream]];
}

static void publish_span(gt_rank_class *ranks, const gt_op *op, double start_job_s) {
    const gt_class_run *run = ranks->run;
    for (int i = 0; ranks->traces && i < run->traced->count; i++)
        if (ranks->traced >> i & 1)
            gt_publish_span(run->engine, ranks->timed_step, run->traced->ranks[i], op->stream,
                            ranks->role->mesh->streams[op->stream].label, op->label,
                            gt_op_bucket(op), start_job_s, run->clock->job_s);
}

/* Charges the time since the compute stream last worked to the stream that has just let it go on.
 */
static void account_idling(gt_rank_class *ranks) {
    double now_s = ranks->run->clock->simulated_s;
    ranks->outcome.done.usage.idle_s[ranks->role->mesh->streams[ranks->last_ended].idle] +=
        now_s - ranks->idle_since_s;
    ranks->idle_since_s = now_s;
}

static void end_op(gt_rank_class *ranks, int stream) {
    ranks->last_ended = stream;
    if (stream == GT_STREAM_COMPUTE)
        ranks->idle_since_s = ranks->run->clock->simulated_s;
    ranks->cursor[stream] = op_on(ranks, stream)->next;
    if (ranks->cursor[stream] == ranks->role->count)
        ranks->unfinished &= ~(1u << stream);
    else
        ranks->idle |= 1u << stream;
    advance(ranks);
}

/* Time lost to other streams is theirs, so it does not count as the operation's. */
static void account_progress(gt_rank_class *ranks) {
    const gt_op *op = op_on(ranks, GT_STREAM_COMPUTE);
    gt_work_done *done = &ranks->outcome.done;
    double seconds = (ranks->run->clock->simulated_s - ranks->since_s) * ranks->gpu_share;
    ranks->work_left_s -= seconds / ranks->slowdown;
    *(op->kind == GT_OP_COMPUTE  ? &done->pass_s
      : op->kind == GT_OP_UPDATE ? &done->update_s
      : op->kind == GT_OP_INPUT  ? &done->usage.input_s
                                 : &done->compression_s) += seconds;
}

/* Sets the timer to the operation's end, or to the next change of its speed. */
static void plan_compute(gt_rank_class *ranks) {
    const gt_scenario *scenario = ranks->run->scenario;
    gt_clock *clock = ranks->run->clock;
    gt_op_kind kind = op_on(ranks, GT_STREAM_COMPUTE)->kind;
    int node = scenario->cluster.node_of[ranks->rank];
    gt_held slowdown = {.value = 1, .until_s = INFINITY};
    if (kind <= GT_OP_UPDATE && ranks->run->slowdown_of)
        slowdown = ranks->run->slowdown_of(ranks, kind);
    else if (kind <= GT_OP_UPDATE && ranks->has_events)
        slowdown = gt_conditions_slowdown(&scenario->conditions, ranks->rank, node, clock->job_s,
                                          ranks->run->submissions->checked_s);
    ranks->since_s = clock->simulated_s;
    ranks->slowdown = slowdown.value;
    ranks->gpu_share = kind == GT_OP_INPUT ? 1 : ranks->coding ? 0 : 1 - ranks->network_share;
    double seconds = isinf(slowdown.value) || ranks->gpu_share == 0
                         ? INFINITY
                         : fmax(ranks->work_left_s, 0) * slowdown.value / ranks->gpu_share;
    if (isinf(slowdown.value) && isinf(slowdown.until_s))
        gt_clock_fail(clock, gt_fail_lost_node(node, ranks->run->engine->error),
                      ranks->run->engine->error);
    else if (slowdown.until_s < clock->job_s + seconds)
        gt_timer_at_job_time(clock, &ranks->compute_timer, slowdown.until_s);
    else if (isfinite(seconds))
        gt_timer_after(clock, &ranks->compute_timer, seconds);
    else
        gt_timer_cancel(clock, &ranks->compute_timer);
}

/* Call when another stream starts or stops using the GPU. */
static void share_gpu_again(gt_rank_class *ranks) {
    if (!ranks->computing)
        return;
    account_progress(ranks);
    plan_compute(ranks);
}

static void fire_compute(gt_timer *timer) {
    gt_rank_class *ranks = GT_OWNER(timer, gt_rank_class, compute_timer);
    account_progress(ranks);
    if (timer->in_job_time) {
        plan_compute(ranks);
        return;
    }
    ranks->computing = false;
    if (op_on(ranks, GT_STREAM_COMPUTE)->kind == GT_OP_COMPUTE)
        ranks->passes_end_s = ranks->run->clock->simulated_s;
    publish_span(ranks, op_on(ranks, GT_STREAM_COMPUTE), ranks->started_job_s);
    end_op(ranks, GT_STREAM_COMPUTE);
}

static void start_compute(gt_rank_class *ranks, const gt_op *op) {
    const gt_scenario *scenario = ranks->run->scenario;
    const int *batch = ranks->submission->batch;
    const gt_node_group *machine = gt_group_of_rank(&scenario->cluster, ranks->rank);
    double seconds = gt_op_seconds(ranks->role, op, machine->gpu_kind),
           job_s = ranks->run->clock->job_s;
    if (batch)
        seconds *= gt_batch_factor(scenario, op, ranks->rank, batch[ranks->rank]);
    if (op->kind <= GT_OP_UPDATE)
        seconds *= (op->kind == GT_OP_COMPUTE ? ranks->jitter : 1) / machine->speed;
    if (op->kind == GT_OP_COMPUTE && gt_lengths_vary(&scenario->conditions))
        seconds *= gt_length_factor(scenario, ranks->rank, ranks->timed_step, op->micro_batch);
    ranks->work_left_s = op->prefetched ? seconds - (job_s - ranks->step_start_s) : seconds;
    ranks->started_job_s = job_s;
    ranks->computing = true;
    plan_compute(ranks);
}

static double side_op_s(const gt_rank_class *ranks, const gt_op *op) {
    const gt_cluster *cluster = &ranks->run->scenario->cluster;
    return gt_op_seconds(ranks->role, op, gt_group_of_rank(cluster, ranks->rank)->gpu_kind);
}

static void fire_side(gt_timer *timer) {
    struct gt_side_timer *side = GT_OWNER(timer, struct gt_side_timer, timer);
    gt_rank_class *ranks = GT_OWNER(side - side->stream, gt_rank_class, side_timers);
    const gt_op *op = op_on(ranks, side->stream);
    if (side->stream == GT_STREAM_CODEC) {
        ranks->outcome.done.compression_s += side_op_s(ranks, op);
        ranks->coding = false;
        share_gpu_again(ranks);
    }
    publish_span(ranks, op, ranks->run->clock->job_s - side_op_s(ranks, op));
    end_op(ranks, side->stream);
}

static void start_side(gt_rank_class *ranks, const gt_op *op) {
    struct gt_side_timer *side = &ranks->side_timers[op->stream];
    side->stream = op->stream;
    side->timer.fire = fire_side;
    if (op->stream == GT_STREAM_CODEC) {
        ranks->coding = true;
        share_gpu_again(ranks);
    }
    gt_timer_after(ranks->run->clock, &side->timer, side_op_s(ranks, op));
}

static gt_communicator *communicator_of(const gt_rank_class *ranks, const gt_op *op) {
    return ranks->communicators[op->group][op->kind == GT_OP_RECEIVE];
}

static void set_on_network(gt_rank_class *ranks, uint32_t streams) {
    double share = streams ? ranks->run->scenario->cluster.network.transport.interference : 0;
    for (int stream = 0; streams >> stream; stream++)
        if (streams >> stream & 1)
            share = fmax(share, ranks->role->mesh->streams[stream].gpu_share);
    bool changes = share != ranks->network_share;
    ranks->on_network = streams;
    ranks->network_share = share;
    if (changes)
        share_gpu_again(ranks);
}

static void collective_started(gt_participant *participant, int stream) {
    gt_rank_class *ranks = GT_OWNER(participant, gt_rank_class, participant);
    set_on_network(ranks, ranks->on_network | 1u << stream);
}

static void collective_ended(gt_participant *participant, int stream, double seconds,
                             double wire_bytes) {
    gt_rank_class *ranks = GT_OWNER(participant, gt_rank_class, participant);
    const gt_op *op = op_on(ranks, stream);
    set_on_network(ranks, ranks->on_network & ~(1u << stream));
    ranks->outcome.done.sent_bytes +=
        wire_bytes; /* a pair's is shared between its two, and only the sum is used */
    gt_count_delay(op, seconds, ranks->outcome.done.delay_s, &ranks->outcome.done.usage);
    publish_span(ranks, op, ranks->run->clock->job_s - seconds);
    end_op(ranks, stream);
}

/* Does the operation's work on values. False if that failed. */
static bool bind(gt_rank_class *ranks, const gt_op *op) {
    gt_engine *engine = ranks->run->engine;
    gt_bindings bindings = ranks->submission->bindings;
    gt_op_call call = {.op = op,
                       .step = ranks->step + op->step,
                       .device = engine->device[op->stream == GT_STREAM_CODEC]};
    if (gt_op_communicates(op))
        call.collective = gt_collective_of(op, &communicator_of(ranks, op)->group);
    gt_status status = bindings.run(bindings.context, &call);
    if (ranks->values)
        ranks->values[op->stream] = call.collective;
    gt_clock_fail(ranks->run->clock, status, engine->error);
    return status == GT_OK;
}

static void time_step(gt_rank_class *ranks, int64_t step) {
    const gt_class_run *run = ranks->run;
    ranks->has_stepped = true;
    ranks->timed_step = step;
    ranks->step_start_s = run->clock->job_s;
    ranks->jitter = run->jitter_of
                        ? run->jitter_of(ranks, step)
                        : gt_conditions_jitter(&run->scenario->conditions, ranks->rank, step);
}

/* Activations grow with the replica's own batch. */
static const gt_op *as_sent(gt_rank_class *ranks, const gt_op *op) {
    const int *batch = ranks->submission->batch;
    if (!batch || op->task != GT_TASK_EXCHANGE)
        return op;
    gt_op *own = &ranks->resized[op->stream];
    *own = *op;
    own->bytes *= gt_batch_factor(ranks->run->scenario, op, ranks->rank, batch[ranks->rank]);
    return own;
}

static void start_op(gt_rank_class *ranks, const gt_op *op) {
    bool untimed = ranks->submission->untimed || op->untimed;
    ranks->idle &= ~(1u << op->stream);
    if (op->stream == GT_STREAM_COMPUTE)
        account_idling(ranks);
    if (op->stream == GT_STREAM_COMPUTE && ranks->step + op->step > ranks->timed_step)
        time_step(ranks, ranks->step + op->step);
    if (ranks->submission->bindings.run && !bind(ranks, op))
        return;
    if (gt_op_communicates(op)) {
        gt_communicator_arrive(
            communicator_of(ranks, op),
            &(gt_arrival){.participant = &ranks->participant,
                          .stream = op->stream,
                          .rank = ranks->rank,
                          .ranks = ranks->count,
                          .op = as_sent(ranks, op),
                          .values = ranks->values ? &ranks->values[op->stream] : NULL,
                          .untimed = untimed});
    } else if (op->kind == GT_OP_HOST || untimed) {
        end_op(ranks, op->stream);
    } else if (op->stream == GT_STREAM_COMPUTE) {
        start_compute(ranks, op);
    } else {
        start_side(ranks, op);
    }
}

static bool is_ready(const gt_rank_class *ranks, const gt_op *op) {
    for (int w = 0; w < op->wait_count; w++)
        if (ranks->cursor[ranks->role->ops[op->waits[w]].stream] <= op->waits[w])
            return false;
    return true;
}

static void begin_step(gt_rank_class *ranks) {
    const gt_class_run *run = ranks->run;
    const gt_role *role = ranks->role = gt_role_for(ranks->submission->program, ranks->rank);
    /* A step may be several programs. */
    if (!ranks->has_stepped || ranks->step != ranks->timed_step || ranks->step < 0)
        time_step(ranks, ranks->step);
    ranks->traces = ranks->traced && run->traced && gt_step_is_traced(run->scenario, ranks->step);
    for (int stream = 0; stream < role->mesh->stream_count; stream++) {
        ranks->cursor[stream] = role->first[stream];
        ranks->unfinished |= (uint32_t)(role->first[stream] < role->count) << stream;
    }
    ranks->idle = ranks->unfinished;
}

/* False once the run has no more steps. */
static bool next_step(gt_rank_class *ranks) {
    gt_class_run *run = ranks->run;
    if (++ranks->step == ranks->submission->first_step + ranks->submission->steps) {
        if (++ranks->submission == run->submissions + run->submission_count)
            return false;
        ranks->step = ranks->submission->first_step;
    }
    begin_step(ranks);
    return true;
}

/* An operation that ends at once comes back here, and leaves the rest to the call that started it.
 */
static void advance(gt_rank_class *ranks) {
    gt_class_run *run = ranks->run;
    if (ranks->advancing)
        return;
    ranks->advancing = true;
    for (bool started = true; started && run->clock->status == GT_OK;) {
        started = false;
        for (uint32_t streams = ranks->idle; streams; streams &= streams - 1) {
            const gt_op *op = op_on(ranks, __builtin_ctz(streams));
            if (!is_ready(ranks, op))
                continue;
            start_op(ranks, op);
            started = true;
        }
        if (ranks->unfinished || (started = next_step(ranks)))
            continue;
        account_idling(ranks);
        ranks->end_s = run->clock->simulated_s;
        if (--run->unfinished == 0)
            gt_actor_wake(run->actor);
    }
    ranks->advancing = false;
}

void gt_rank_class_start(gt_rank_class *ranks) {
    ranks->participant = (gt_participant){.started = collective_started, .ended = collective_ended};
    ranks->compute_timer.fire = fire_compute;
    const gt_scenario *scenario = ranks->run->scenario;
    ranks->has_events =
        scenario->conditions.event_count > 0 &&
        gt_conditions_touch_compute(&scenario->conditions, scenario->cluster.node_of[ranks->rank]);
    ranks->outcome.done = (gt_work_done){0};
    ranks->idle_since_s = ranks->run->clock->simulated_s;
    ranks->submission = ranks->run->submissions;
    ranks->step = ranks->submission->first_step;
    begin_step(ranks);
    advance(ranks);
}
