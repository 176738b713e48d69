/* Each call that takes simulated time sets things in motion, and makes its actor wait until they
 * are done. */
#include "sim/engine/engine.h"

#include "base/random.h"
#include "cluster/changes.h"
#include "sim/engine/past_runs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Only the pages in use take memory, but a limit on address space counts them all. */
enum { NUMERIC_STACK_BYTES = 8 << 20, STACK_BYTES = 192 << 10 };

/* The mean of copied steps is within about 0.3% if there is an original for each square of this
 * much jitter, or so many with pauses. */
static const double JITTER_AN_ORIGINAL = 0.0125, ORIGINALS_WITH_PAUSES = 16;

typedef struct gt_sim_engine {
    gt_engine engine; /* first, so that the two convert */
    gt_actor actor;
    gt_world *world;
    struct gt_sim_engine *next, *parent; /* of the world's; the one that detached this one */
    gt_engine_body *body;
    void *context;
    gt_device device;
    gt_error error;
    gt_inbox inbox;

    gt_class_run run;
    gt_rank_fold fold;
    gt_past_runs past;
    gt_changes changes;      /* that end a past run's use; made at the first */
    gt_work_done unreported; /* of its only rank, or apart from its classes */
    bool has_run;            /* since the last report */
    double probed_until_s;

    gt_participant participant; /* in a collective between programs */
    gt_timer alarm;
    bool waits;
    int meeting_ranks; /* that it stands for there */
    double collective_s;
} sim_engine;

static sim_engine *sim_of(gt_engine *engine) {
    return (sim_engine *)engine;
}

static gt_status wait_while(sim_engine *sim, const bool *condition) {
    while (*condition && sim->world->clock.status == GT_OK)
        gt_actor_wait(&sim->actor);
    return sim->world->clock.status;
}

static void ring(gt_timer *timer) {
    sim_engine *sim = GT_OWNER(timer, sim_engine, alarm);
    sim->waits = false;
    gt_actor_wake(&sim->actor);
}

static gt_status start_clock(gt_engine *engine, double time_s) {
    (void)time_s; /* a simulation never resumes, and its rehearsal takes no time */
    sim_of(engine)->unreported = (gt_work_done){0};
    return GT_OK;
}

static double now(gt_engine *engine) {
    return sim_of(engine)->world->clock.job_s;
}

static void skip(gt_engine *engine, double seconds) {
    gt_flows_skip(&sim_of(engine)->world->network.flows, seconds);
}

static gt_status pause_for(gt_engine *engine, double seconds) {
    sim_engine *sim = sim_of(engine);
    sim->waits = true;
    gt_timer_after(&sim->world->clock, &sim->alarm, seconds);
    return wait_while(sim, &sim->waits);
}

/* Whether a timeline shows any of the run's steps, or would if one were asked for. */
static bool is_shown(const sim_engine *sim) {
    const gt_class_run *run = &sim->run;
    bool noisy = sim->fold.noise.replicas;
    if (!run->traced && !(noisy && sim->world->options.could_trace))
        return false;
    for (const gt_submission *s = run->submissions; s < run->submissions + run->submission_count;
         s++)
        for (int64_t step = s->first_step; step < s->first_step + s->steps; step++)
            if (gt_step_is_traced(run->scenario, step))
                return true;
    return false;
}

static bool may_be_copied(const sim_engine *sim) {
    const gt_world *world = sim->world;
    const gt_conditions *conditions = &world->scenario->conditions;
    const gt_noise *noise = &sim->fold.noise;
    int ops = 0;
    for (const gt_submission *s = sim->run.submissions;
         s < sim->run.submissions + sim->run.submission_count; s++) {
        if (s->bindings.run)
            return false;
        ops += (int)fmin((double)s->steps * s->program->mesh.role_count * s->program->roles->count,
                         GT_FEW_OPS + 1);
    }
    return world->network.folds && world->clock.actors == 1 &&
           !gt_carries_data(&world->network.messages) && !gt_lengths_vary(conditions) &&
           (conditions->jitter == 0 || noise->drawn.jitter) &&
           (!noise->replicas || ops > GT_FEW_OPS);
}

/* Keeps only the past runs that this one could be a copy of. */
static gt_status review_past_runs(sim_engine *sim) {
    const gt_scenario *scenario = sim->world->scenario;
    if (!sim->changes.sources)
        GT_TRY(
            gt_changes_init(&sim->changes, &scenario->conditions, &scenario->cluster,
                            sim->fold.noise.drawn.pauses ? GT_FOLLOW_ALL_BUT_PAUSES : GT_FOLLOW_ALL,
                            sim->engine.error));
    gt_past_runs_keep(&sim->past, gt_combine64(gt_programs_key(&sim->run), sim->fold.key),
                      gt_changes_next(&sim->changes, sim->world->clock.job_s));
    return GT_OK;
}

static bool copy_run(sim_engine *sim, double drawn_s) {
    gt_rank_fold *fold = &sim->fold;
    double originals = fold->noise.drawn.pauses ? ORIGINALS_WITH_PAUSES : 1;
    originals =
        fmax(originals, pow(sim->world->scenario->conditions.jitter / JITTER_AN_ORIGINAL, 2));
    double seconds =
        gt_past_runs_copy(&sim->past, drawn_s, originals, fold->classes, fold->class_count);
    if (isnan(seconds))
        return false;
    if (fold->noise.replicas)
        gt_approximate(&sim->world->network.flows, GT_COPIED_STEPS);
    gt_clock_skip(&sim->world->clock, seconds);
    return true;
}

static gt_status simulate_run(sim_engine *sim) {
    gt_clock *clock = &sim->world->clock;
    gt_rank_class *classes = sim->fold.classes, *end = classes + sim->fold.class_count;
    sim->run.unfinished = sim->fold.class_count;
    for (gt_rank_class *ranks = classes; ranks < end; ranks++)
        gt_rank_class_start(ranks);
    while (sim->run.unfinished > 0 && clock->status == GT_OK)
        gt_actor_wait(&sim->actor);
    for (gt_rank_class *ranks = classes; ranks < end; ranks++) {
        ranks->outcome.lead_s = clock->simulated_s - ranks->end_s;
        if (ranks->role->mesh->role_count > 1) /* a stage that has finished waits for the others */
            ranks->outcome.done.usage.idle_s[GT_IDLE_PIPELINE] += ranks->outcome.lead_s;
    }
    return clock->status;
}

static gt_status copy_or_simulate(sim_engine *sim) {
    gt_clock *clock = &sim->world->clock;
    gt_rank_fold *fold = &sim->fold;
    double start_s = clock->simulated_s, drawn_s = gt_noise_draw(&fold->noise);
    bool repeats = may_be_copied(sim);
    if (gt_noise_approximates(&fold->noise))
        gt_approximate(&sim->world->network.flows, GT_SLOWEST_REPLICA);
    if (repeats)
        GT_TRY(review_past_runs(sim));
    if (repeats && !is_shown(sim) && copy_run(sim, drawn_s))
        return GT_OK;
    GT_TRY(simulate_run(sim));
    if (gt_noise_learn(&fold->noise, start_s) && repeats && clock->job_s <= sim->past.until_job_s &&
        (fold->noise.replicas || sim->past.added == 0))
        gt_past_runs_add(&sim->past,
                         (gt_past_run){.drawn_s = drawn_s, .seconds = clock->simulated_s - start_s},
                         fold->classes, fold->class_count);
    return GT_OK;
}

static void add_work(gt_work_done *sum, const gt_work_done *more, double weight) {
    sum->pass_s += weight * more->pass_s;
    sum->update_s += weight * more->update_s;
    sum->compression_s += weight * more->compression_s;
    sum->sent_bytes += weight * more->sent_bytes;
    for (int slot = 0; slot < GT_DELAY_SLOTS; slot++)
        sum->delay_s[slot] += (float)weight * more->delay_s[slot];
    gt_usage_add(&sum->usage, &more->usage, weight);
}

static gt_status run(gt_engine *engine, const gt_submission *submissions, int count) {
    sim_engine *sim = sim_of(engine);
    GT_TRY(gt_interrupted ? gt_fail_interrupted(engine->error) : sim->world->clock.status);
    sim->run.submissions = submissions;
    sim->run.submission_count = count;
    GT_TRY(gt_fold_ranks(&sim->fold, &sim->run, &sim->world->network));
    GT_TRY(copy_or_simulate(sim));
    if (engine->hosted == 1)
        add_work(&sim->unreported, &sim->fold.classes->outcome.done, 1);
    sim->has_run = engine->hosted > 1;
    return GT_OK;
}

static void fill_report(gt_report *report, const gt_work_done *done, double own_share,
                        double time_s) {
    report->time_s = time_s;
    report->compute_s = done->pass_s * own_share + done->update_s;
    report->compression_s = done->compression_s;
    report->sent_bytes = done->sent_bytes;
    memcpy(report->delay_s, done->delay_s, sizeof report->delay_s);
}

/* An engine that hosts many ranks reports once for each run. */
static void take_reports(gt_engine *engine, gt_report *reports, gt_usage *usage) {
    sim_engine *sim = sim_of(engine);
    const gt_rank_fold *fold = &sim->fold;
    gt_clock *clock = &sim->world->clock;
    if ((sim->waits = sim->probed_until_s > clock->simulated_s)) {
        gt_timer_at(clock, &sim->alarm, sim->probed_until_s);
        wait_while(sim, &sim->waits);
    }
    *usage = sim->unreported.usage;
    if (engine->hosted == 1)
        fill_report(reports, &sim->unreported, 1, clock->job_s);
    double members = 0;
    for (int rank = 0; sim->has_run && rank < engine->hosted; rank++) {
        if (fold->class_of[rank] < 0)
            continue;
        const gt_rank_class *class = &fold->classes[fold->class_of[rank]];
        fill_report(&reports[rank], &class->outcome.done, gt_noise_own_share(&fold->noise, rank),
                    clock->job_s);
        reports[rank].sent_bytes +=
            members++ == 0 ? sim->unreported.sent_bytes : 0; /* only the sum is used */
    }
    for (int c = 0; sim->has_run && c < fold->class_count; c++)
        gt_usage_add(usage, &fold->classes[c].outcome.done.usage, fold->classes[c].count / members);
    sim->unreported = (gt_work_done){0};
    sim->has_run = false;
}

static void collective_ended(gt_participant *participant, int stream, double seconds,
                             double wire_bytes) {
    sim_engine *sim = GT_OWNER(participant, sim_engine, participant);
    sim->collective_s = seconds;
    sim->unreported.sent_bytes += wire_bytes * sim->meeting_ranks;
    (void)stream;
    ring(&sim->alarm);
}

static gt_status meet(sim_engine *sim, const gt_group *group, gt_arrival arrival,
                      const char *label) {
    gt_world *world = sim->world;
    GT_TRY(world->clock.status);
    gt_communicator *communicator = gt_communicator_hold(&world->network, group);
    if (!communicator)
        return GT_FAIL_MEMORY(sim->engine.error);
    arrival.participant = &sim->participant;
    arrival.rank = sim->engine.first_rank;
    sim->meeting_ranks = arrival.ranks = sim->engine.hosted > 1 ? group->count : 1;
    sim->waits = true;
    gt_communicator_arrive(communicator, &arrival);
    gt_status status = wait_while(sim, &sim->waits);
    communicator->holders -= status == GT_OK;
    const gt_rank_class *first = sim->fold.classes;
    for (int i = 0;
         first && world->options.traces && gt_step_is_traced(world->scenario, first->timed_step) &&
         i < world->traced.count;
         i++)
        if (gt_hosts(&sim->engine, world->traced.ranks[i]) &&
            gt_member_of(group, world->traced.ranks[i]) >= 0)
            gt_publish_span(&sim->engine, first->timed_step, world->traced.ranks[i],
                            GT_STREAM_GRADIENTS, NULL, label, -1,
                            world->clock.job_s - sim->collective_s, world->clock.job_s);
    return status;
}

static gt_status collective(gt_engine *engine, gt_collective *collective) {
    gt_op op = {.collective = collective->kind,
                .algorithm = collective->algorithm,
                .root = collective->root,
                .bytes = (double)(collective->count * gt_element_bytes(collective->element)) *
                         collective->scale};
    gt_arrival arrival = {.op = &op,
                          .values =
                              engine->device[GT_STREAM_COMPUTE]->holds_values ? collective : NULL,
                          .untimed = collective->untimed};
    gt_status status =
        meet(sim_of(engine), collective->group, arrival, gt_collective_label(collective->kind));
    collective->seconds = sim_of(engine)->collective_s;
    return status;
}

static gt_status agree(gt_engine *engine, const gt_group *group, gt_report *reports, bool timed) {
    if (!timed && engine->hosted > 1)
        return sim_of(engine)->world->clock.status;
    return meet(sim_of(engine), group, (gt_arrival){.reports = reports, .untimed = !timed},
                "agree");
}

/* An engine that hosts many ranks sends as the first that it has not detached. */
static gt_status send(gt_engine *engine, const gt_message *message) {
    sim_engine *sim = sim_of(engine);
    int sender = engine->first_rank;
    while (gt_hosts(engine, sender + 1) &&
           (sender == message->peer || sim->world->engine_of[sender] != sim))
        sender++;
    sim->unreported.sent_bytes += message->on_device ? (double)message->bytes * message->scale : 0;
    GT_TRY(sim->world->clock.status);
    return gt_message_send(&sim->world->network.messages, sender, message, engine->error);
}

static gt_status receive(gt_engine *engine, double timeout_s, gt_message *message) {
    sim_engine *sim = sim_of(engine);
    gt_clock *clock = &sim->world->clock;
    sim->waits = timeout_s > 0 && !sim->inbox.first;
    if (sim->waits && isfinite(timeout_s))
        gt_timer_after(clock, &sim->alarm, timeout_s);
    sim->inbox.reader = &sim->actor;
    while (sim->waits && !sim->inbox.first && clock->status == GT_OK)
        gt_actor_wait(&sim->actor);
    sim->inbox.reader = NULL;
    GT_TRY(clock->status);
    gt_timer_cancel(clock, &sim->alarm);
    if (!gt_inbox_take(&sim->inbox, message))
        message->peer = -1;
    return GT_OK;
}

/* Ranks probe side by side, each from the end of its own step. The next report waits for the last.
 */
static gt_status time_link(gt_engine *engine, int rank, int peer, double *rate) {
    sim_engine *sim = sim_of(engine);
    gt_clock *clock = &sim->world->clock;
    double seconds = gt_link_probe_s(&sim->world->network.messages, rank, peer);
    double lead_s = sim->has_run ? sim->fold.classes[sim->fold.class_of[rank]].outcome.lead_s : 0;
    sim->probed_until_s = fmax(sim->probed_until_s, clock->simulated_s - lead_s + seconds);
    *rate = GT_LINK_PROBE_BYTES / seconds;
    return engine->hosted > 1 ? GT_OK : pause_for(engine, seconds);
}

static void publish(gt_engine *engine, const gt_record *record) {
    const gt_world_options *options = &sim_of(engine)->world->options;
    if (options->recorder)
        gt_recorder_add(options->recorder, record);
    gt_report_progress(&options->progress, record);
}

static sim_engine *spawn(gt_world *world, int first, int hosted, gt_engine_body *body,
                         void *context);

static gt_status detach(gt_engine *engine, int rank, gt_engine_body *alone, void *context) {
    sim_engine *sim = sim_of(engine);
    if (engine->hosted == 1)
        return alone(engine, context);
    sim_engine *child = spawn(sim->world, rank, 1, alone, context);
    if (!child)
        return GT_FAIL_MEMORY(engine->error);
    child->parent = sim;
    /* `alone` starts by reading the loop's state, which must not move on before that. */
    gt_actor_wake(&sim->actor);
    gt_actor_wait(&sim->actor);
    return GT_OK;
}

static void await_end(sim_engine *sim, const sim_engine *child) {
    while (!child->actor.ended)
        gt_actor_wait(&sim->actor);
}

static void destroy(sim_engine *sim) {
    gt_rank_fold_free(&sim->fold);
    gt_inbox_free(&sim->inbox);
    gt_actor_free(&sim->actor);
    gt_past_runs_keep(&sim->past, 0, 0);
    gt_changes_free(&sim->changes);
    free(sim);
}

static gt_status attach(gt_engine *engine, int rank) {
    sim_engine *sim = sim_of(engine), *child = sim->world->engine_of[rank];
    if (child == sim)
        return GT_OK;
    await_end(sim, child);
    GT_TRY(sim->world->clock.status);
    sim->world->engine_of[rank] = sim;
    sim->world->network.messages.inboxes[rank] = &sim->inbox;
    sim_engine **link = &sim->world->engines;
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    destroy(child);
    return GT_OK;
}

static void settle(gt_engine *engine, gt_status status) {
    sim_engine *sim = sim_of(engine);
    gt_clock_fail(&sim->world->clock, status, engine->error);
    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++)
        if (sim->world->engine_of[rank] != sim)
            await_end(sim, sim->world->engine_of[rank]);
}

static void live(gt_actor *actor) {
    sim_engine *sim = GT_OWNER(actor, sim_engine, actor);
    gt_clock_fail(actor->clock, sim->body(&sim->engine, sim->context), &sim->error);
    if (sim->parent)
        gt_actor_wake(&sim->parent->actor);
}

static sim_engine *spawn(gt_world *world, int first, int hosted, gt_engine_body *body,
                         void *context) {
    sim_engine *sim = malloc(sizeof *sim);
    if (!sim)
        return NULL;
    *sim = (sim_engine){.engine = {.first_rank = first,
                                   .hosted = hosted,
                                   .device = {&sim->device, &sim->device},
                                   .is_simulated = true,
                                   .error = &sim->error,
                                   .start_clock = start_clock,
                                   .now = now,
                                   .skip = skip,
                                   .pause = pause_for,
                                   .run = run,
                                   .collective = collective,
                                   .take_reports = take_reports,
                                   .agree = agree,
                                   .send = send,
                                   .receive = receive,
                                   .time_link = time_link,
                                   .detach = detach,
                                   .attach = attach,
                                   .publish = publish,
                                   .settle = settle},
                        .actor.body = live,
                        .world = world,
                        .next = world->engines,
                        .body = body,
                        .context = context,
                        .device = world->options.numeric ? gt_host_device() : gt_empty_device(),
                        .run = {.engine = &sim->engine,
                                .scenario = world->scenario,
                                .clock = &world->clock,
                                .actor = &sim->actor,
                                .traced = world->options.traces ? &world->traced : NULL},
                        .participant.ended = collective_ended,
                        .alarm.fire = ring};
    world->engines = sim;
    for (int rank = first; rank < first + hosted; rank++) {
        world->engine_of[rank] = sim;
        world->network.messages.inboxes[rank] = &sim->inbox;
    }
    gt_actor_start(&world->clock, &sim->actor,
                   world->options.numeric ? NUMERIC_STACK_BYTES : STACK_BYTES);
    return sim;
}

gt_status gt_world_run(gt_world *world, gt_engine_body *body, void *context) {
    gt_clock *clock = &world->clock;
    int endpoints = world->scenario->cluster.endpoints,
        hosted = world->network.folds ? endpoints : 1;
    for (int first = 0; first < endpoints && clock->status == GT_OK; first += hosted)
        if (!spawn(world, first, hosted, body, context))
            gt_clock_fail(clock, GT_FAIL_MEMORY(clock->error), clock->error);
    gt_clock_run(clock);
    for (sim_engine *sim; (sim = world->engines);) {
        world->engines = sim->next;
        destroy(sim);
    }
    return clock->status;
}
