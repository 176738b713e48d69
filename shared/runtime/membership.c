/* Leaving ranks out and taking them back. The members never wait for an excluded rank: it times
 * itself on probe steps and mails the results to the leader, the lowest member. */
#include "runtime/membership.h"

#include "runtime/losses.h"
#include "runtime/values.h"

#include <math.h>
#include <string.h>

/* numbers[0] is the step that the sender has reached. */
enum { PROBE, NEW_LEADER, RECALL, DISMISS };
/* An idle rank with no compute to time would otherwise probe without end. */
static const double SHORTEST_PROBE_S = 1e-4;

typedef struct region {
    void *data;
    size_t bytes;
} region;

enum { REGIONS = 5 };

static size_t recall_regions(gt_loop *loop, region regions[REGIONS]) {
    regions[0] = (region){&loop->progress, sizeof loop->progress};
    regions[1] = (region){loop->controller.memory, loop->controller.memory_bytes};
    regions[2] =
        (region){loop->positions, (size_t)loop->scenario->cluster.ranks * sizeof(uint64_t)};
    regions[3] = (region){loop->view, gt_view_bytes(loop->controller.setup.ranks)};
    regions[4] = (region){loop->checkpoints.kept_steps, sizeof loop->checkpoints.kept_steps};
    size_t bytes = 0;
    for (int i = 0; i < REGIONS; i++)
        bytes += regions[i].bytes;
    return bytes;
}

size_t gt_pack_common_state(gt_loop *loop) {
    region regions[REGIONS];
    size_t bytes = recall_regions(loop, regions);
    char *at = loop->recall;
    for (int i = 0; i < REGIONS; at += regions[i++].bytes)
        memcpy(at, regions[i].data, regions[i].bytes);
    return bytes;
}

void gt_unpack_common_state(gt_loop *loop, const char *packed) {
    region regions[REGIONS];
    recall_regions(loop, regions);
    for (int i = 0; i < REGIONS; packed += regions[i++].bytes)
        memcpy(regions[i].data, packed, regions[i].bytes);
    gt_controller_restore(&loop->controller);
}

void gt_membership_init(gt_loop *loop) {
    gt_group_init(&loop->group, &loop->scenario->cluster, &loop->pool);
    loop->positions =
        gt_pool_host(&loop->pool, (size_t)loop->scenario->cluster.ranks, sizeof *loop->positions);
    if (loop->scenario->policy_count == 0 && loop->scenario->controls == 0)
        return;
    if (gt_worker_count(&loop->scenario->layout) < loop->scenario->cluster.ranks) {
        loop->rank_members =
            gt_pool_host(&loop->pool, (size_t)loop->scenario->cluster.ranks, sizeof(bool));
        loop->rank_batches =
            gt_pool_host(&loop->pool, (size_t)loop->scenario->cluster.ranks, sizeof(int));
    }
    if (!gt_moves_members(loop->scenario))
        return;
    region regions[REGIONS];
    gt_losses_init(loop);
    loop->recall = gt_pool_host(&loop->pool, recall_regions(loop, regions), 1);
    loop->scratch_members =
        gt_pool_host(&loop->pool, (size_t)loop->scenario->cluster.ranks, sizeof(bool));
    loop->probes =
        gt_pool_host(&loop->pool, (size_t)loop->scenario->cluster.ranks, sizeof(gt_report));
    gt_group_init(&loop->transfer_group, &loop->scenario->cluster, &loop->pool);
}

typedef struct standby {
    gt_loop *loop;
    gt_engine *engine;
    int leader;
    int64_t leader_step, probes;
    bool times_link, over;
} standby;

static gt_status step_alone(standby *s) {
    gt_loop *loop = s->loop;
    gt_submission step = {.program = &loop->programs.alone,
                          .first_step = -++s->probes,
                          .steps = 1,
                          .checked_s = s->engine->now(s->engine),
                          .own_speed = loop->replica.trains && loop->scenario->workload.own_speed,
                          .bindings = gt_standby_bindings(loop)};
    return gt_submit(s->engine, &step, 1);
}

static gt_status probe(standby *s) {
    gt_engine *engine = s->engine;
    gt_message message = {.peer = s->leader,
                          .kind = PROBE,
                          .numbers = {s->leader_step},
                          .report = {.link_rate = NAN, .flags = GT_REPORTED},
                          .scale = 1};
    gt_usage usage;
    engine->take_reports(engine, &message.report, &usage);
    GT_TRY(step_alone(s));
    engine->take_reports(engine, &message.report, &usage);
    const gt_scenario *scenario = s->loop->scenario;
    const gt_layout *layout = &scenario->layout;
    if (layout->has_outer_steps) /* the members report on a whole round */
        message.report.compute_s *= (double)scenario->strategy.local_steps;
    double rate = NAN;
    if (s->times_link &&
        (!gt_probes_by_island(layout) ||
         engine->first_rank ==
             gt_first_rank_of_island(layout, gt_island_of(layout, engine->first_rank))))
        GT_TRY(engine->time_link(engine, engine->first_rank, s->leader, &rate));
    message.report.link_rate = (float)rate;
    return engine->send(engine, &message);
}

/* Reads the mail until `until_s`. */
static gt_status listen(standby *s, double until_s) {
    gt_engine *engine = s->engine;
    for (gt_message message; !s->over;) {
        GT_TRY(engine->receive(engine, fmax(0, until_s - engine->now(engine)), &message));
        if (message.peer < 0)
            break;
        if (message.kind == NEW_LEADER && message.numbers[0] > s->leader_step) {
            s->leader = (int)message.numbers[1];
            s->leader_step = message.numbers[0];
        }
        s->over = message.kind == RECALL || message.kind == DISMISS;
        if (!s->over || engine != s->loop->engine)
            continue; /* a loop that hosts other ranks too has kept up by itself */
        s->loop->left_behind = message.kind == DISMISS;
        if (message.kind == RECALL)
            gt_unpack_common_state(s->loop, message.data);
    }
    return GT_OK;
}

static int first_member(const gt_loop *loop, bool must_have_stayed) {
    int rank = 0;
    while (!gt_is_chosen(loop, rank) || (must_have_stayed && !gt_was_chosen(loop, rank)))
        rank++;
    return rank;
}

static gt_status stand_by(gt_engine *engine, void *context) {
    gt_loop *loop = context;
    const gt_scenario *scenario = loop->scenario;
    standby s = {.loop = loop,
                 .engine = engine,
                 .leader = first_member(loop, false),
                 .leader_step = loop->progress.step,
                 .times_link = gt_probes_links(loop)};
    /* Probing faster than the members step would only fill the leader's mailbox. */
    double compute_s = (double)scenario->strategy.accumulate *
                       (scenario->workload.forward_s + scenario->workload.backward_s) /
                       gt_replica_ranks(&scenario->layout);
    double round_s =
        loop->progress.step_s *
        (scenario->layout.has_outer_steps ? (double)scenario->strategy.local_steps : 1);
    double period_s = fmax(fmin(fmax(compute_s, round_s / 16), round_s), SHORTEST_PROBE_S);
    while (!s.over) {
        double start_s = engine->now(engine);
        if (!gt_conditions_down(&scenario->conditions,
                                scenario->cluster.node_of[engine->first_rank], start_s))
            GT_TRY(probe(&s));
        GT_TRY(listen(&s, start_s + period_s));
    }
    return GT_OK;
}

/* A worker's reports are kept until each of its ranks has sent one, and are then used once. */
static void forget_used_probes(gt_loop *loop) {
    const gt_layout *layout = &loop->scenario->layout;
    int ranks = loop->scenario->cluster.ranks;
    bool *complete = loop->scratch_members; /* [workers] */
    memset(complete, true, (size_t)gt_worker_count(layout) * sizeof *complete);
    for (int rank = 0; rank < ranks; rank++)
        complete[gt_worker_of(layout, rank)] &= loop->probes[rank].flags & GT_REPORTED;
    for (int rank = 0; rank < ranks; rank++)
        if (complete[gt_worker_of(layout, rank)])
            loop->probes[rank] = (gt_report){0};
}

gt_status gt_collect_probes(gt_loop *loop) {
    forget_used_probes(loop);
    for (gt_message message;;) {
        GT_TRY(loop->engine->receive(loop->engine, 0, &message));
        if (message.peer < 0)
            break;
        if (message.kind == PROBE && !gt_takes_part(loop, message.peer))
            loop->probes[message.peer] = message.report;
    }
    for (int rank = 0; rank < loop->scenario->cluster.ranks; rank++)
        if (!gt_takes_part(loop, rank))
            loop->reports[rank] = loop->probes[rank].flags & GT_REPORTED
                                      ? loop->probes[rank]
                                      : (gt_report){.link_rate = NAN};
    return GT_OK;
}

/* The old leader recalls those who return, and tells those who stay out of a new leader. */
static gt_status notify_excluded(gt_loop *loop) {
    const bool *member = gt_chosen_ranks(loop);
    int leader = first_member(loop, false);
    size_t recall_bytes = gt_pack_common_state(loop);
    for (int rank = 0; rank < loop->scenario->cluster.ranks; rank++) {
        gt_message message = {.peer = rank,
                              .kind = member[rank] ? RECALL : NEW_LEADER,
                              .numbers = {loop->progress.step, leader},
                              .data = loop->recall,
                              .bytes = member[rank] ? recall_bytes : 0,
                              .scale = 1};
        if (!gt_takes_part(loop, rank) && (member[rank] || leader != loop->group.ranks[0]))
            GT_TRY(loop->engine->send(loop->engine, &message));
    }
    return GT_OK;
}

/* One rank that stayed streams the weights, then each slot of the optimiser, to all who return. In
 * a divided model each part has its own stream. They run side by side, so an engine that hosts
 * every rank times the first. */
static gt_status transfer_state(gt_loop *loop) {
    const gt_controller *controller = &loop->controller;
    const gt_layout *layout = &loop->scenario->layout;
    gt_replica *replica = &loop->replica;
    gt_group *group = &loop->transfer_group;
    int own = loop->engine->first_rank,
        part = own - gt_first_rank_of(layout, gt_replica_of(layout, own));
    int source = first_member(loop, true) + part;
    memset(loop->scratch_members, 0, (size_t)loop->scenario->cluster.ranks * sizeof(bool));
    for (int r = 0; r < controller->setup.ranks; r++)
        loop->scratch_members[gt_first_rank_of(layout, r) + part] =
            controller->decision.member[r] && !controller->was_member[r];
    loop->scratch_members[source] = true;
    gt_group_assign(group, loop->scratch_members);
    if (group->count == 1 || gt_own_member(loop->engine, group) < 0)
        return GT_OK;
    gt_range all = gt_all_values(replica);
    int arrays = (int)lround(controller->setup.rejoin_bytes / controller->setup.dense_bytes);
    for (int array = 0; array < arrays; array++) {
        float *host = array == 0
                          ? replica->host_weights
                          : gt_floats_at(replica->optimizer, (size_t)(array - 1) * all.count);
        gt_collective broadcast = {.kind = GT_BROADCAST,
                                   .group = group,
                                   .root = gt_member_of(group, source),
                                   .element = GT_FLOAT32,
                                   .count = all.count,
                                   .input = replica->output,
                                   .data = replica->output,
                                   .scale = controller->setup.dense_bytes /
                                            (double)(all.count * sizeof(float))};
        if (replica->user_model) /* those who return have its one copy already */
            broadcast.data = NULL;
        else
            gt_replica_upload(replica, replica->output, host, all);
        GT_TRY(loop->engine->collective(loop->engine, &broadcast));
        if (!replica->user_model)
            gt_replica_download(replica, host, replica->output, all);
    }
    return GT_OK;
}

gt_status gt_regroup(gt_loop *loop) {
    gt_engine *engine = loop->engine;
    const bool *member = gt_chosen_ranks(loop);
    bool changed = false;
    for (int rank = 0; loop->view && rank < loop->scenario->cluster.ranks; rank++)
        changed |= member[rank] != gt_takes_part(loop, rank);
    if (!changed)
        return GT_OK;
    if (gt_leads(loop))
        GT_TRY(notify_excluded(loop));
    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++)
        if (!member[rank] && gt_takes_part(loop, rank))
            GT_TRY(engine->detach(engine, rank, stand_by, loop));
    if (loop->left_behind)
        return GT_OK;
    /* A lone rank that was detached above is back by now, with the decision that recalled it. */
    member = gt_chosen_ranks(loop);
    bool returned = false;
    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++) {
        if (member[rank] && !gt_was_chosen(loop, rank)) {
            GT_TRY(engine->attach(engine, rank));
            returned = true;
        }
    }
    gt_group_assign(&loop->group, member);
    /* A returning rank's error feedback is stale, and state that is kept by shard no longer fits.
     */
    if (returned || loop->scenario->compression.has_owners)
        gt_reducer_forget(&loop->reducer, loop->pool.device, returned);
    if (!loop->scenario->layout.has_outer_steps)
        return transfer_state(loop);
    for (int island = 0; island < loop->controller.setup.ranks; island++)
        loop->rejoin_due |=
            loop->controller.decision.member[island] && !loop->controller.was_member[island];
    return GT_OK;
}

gt_status gt_dismiss_excluded(gt_loop *loop) {
    gt_engine *engine = loop->engine;
    for (int rank = 0; gt_leads(loop) && rank < loop->scenario->cluster.ranks; rank++)
        if (!gt_takes_part(loop, rank))
            GT_TRY(engine->send(engine,
                                &(gt_message){.peer = rank, .kind = DISMISS, .untimed = true}));
    return GT_OK;
}
