/* Ends a round: the members agree on what happened, the leader records it, the policies decide. */
#include "runtime/observe.h"

#include "runtime/losses.h"
#include "runtime/membership.h"
#include "runtime/replay.h"

#include <math.h>

void gt_observations_init(gt_loop *loop, bool kept) {
    size_t ranks = (size_t)loop->scenario->cluster.ranks;
    loop->reports = gt_pool_host(&loop->pool, ranks, sizeof *loop->reports);
    loop->observed = gt_pool_host(&loop->pool, ranks, sizeof *loop->observed);
    if (kept && gt_worker_count(&loop->scenario->layout) <= GT_MAX_OBSERVED_RANKS)
        loop->observation_record = gt_pool_host(
            &loop->pool, 1, sizeof(gt_observation_record) + ranks * sizeof(gt_observed_rank));
}

/* The first rank of the member island that is next to this one, going round in either direction. */
static int neighbour_of(const gt_loop *loop, int island, int direction) {
    int islands = loop->controller.setup.ranks;
    do
        island = (island + islands + direction) % islands;
    while (!loop->controller.decision.member[island]);
    return gt_first_rank_of_island(&loop->scenario->layout, island);
}

static gt_status probe_islands(gt_loop *loop) {
    for (int island = 0; island < loop->controller.setup.ranks; island++) {
        int rank = gt_first_rank_of_island(&loop->scenario->layout, island);
        double rate;
        if (!gt_hosts(loop->engine, rank) || !gt_takes_part(loop, rank) ||
            neighbour_of(loop, island, 1) == rank)
            continue;
        GT_TRY(loop->engine->time_link(loop->engine, rank, neighbour_of(loop, island, 1), &rate));
        loop->reports[rank].link_rate = (float)rate;
    }
    return GT_OK;
}

/* Each node's first member times a transfer to the next node's. */
static gt_status probe_links(gt_loop *loop) {
    const gt_group *group = &loop->group;
    for (int n = 0; group->nodes > 1 && n < group->nodes; n++) {
        int rank = group->ranks[group->node_start[n]];
        int peer = group->ranks[group->node_start[(n + 1) % group->nodes]];
        double rate;
        if (!gt_hosts(loop->engine, rank))
            continue;
        GT_TRY(loop->engine->time_link(loop->engine, rank, peer, &rate));
        loop->reports[rank].link_rate = (float)rate;
    }
    return GT_OK;
}

/* A transfer is as slow as the slower of its two nodes, so a node is as fast as the faster of the
 * two transfers that it took part in. */
static double link_rate_of(const gt_loop *loop, int rank) {
    const gt_group *group = &loop->group;
    int member = gt_member_of(group, rank);
    if (member < 0)
        return loop->reports[rank].link_rate;
    const gt_layout *layout = &loop->scenario->layout;
    if (gt_probes_by_island(layout)) {
        int island = gt_island_of(layout, rank);
        return fmaxf(loop->reports[gt_first_rank_of_island(layout, island)].link_rate,
                     loop->reports[neighbour_of(loop, island, -1)].link_rate);
    }
    int node = group->node_index[member];
    int before = (node + group->nodes - 1) % group->nodes;
    return fmaxf(loop->reports[group->ranks[group->node_start[node]]].link_rate,
                 loop->reports[group->ranks[group->node_start[before]]].link_rate);
}

/* Whether the policies go without this step, so that the ranks need not agree on it. They do where
 * they must act together: to evaluate, to save, to end, and to notice a node's failure. */
static bool is_quiet(const gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    int64_t step = loop->progress.step, saved_every = loop->options->checkpoint_every;
    return scenario->policy_count > 0 && !scenario->layout.has_outer_steps &&
           !gt_controller_wants(&loop->controller, step) && step + 1 != scenario->steps &&
           !(loop->replica.trains && gt_evaluation_due(&loop->replica, step, step + 1)) &&
           !(loop->options->checkpoint_folder && (step + 1) % saved_every == 0) &&
           !gt_conditions_have(&scenario->conditions, GT_EVENT_FAILURE);
}

gt_status gt_exchange_reports(gt_loop *loop, double payload_bytes, gt_usage *usage) {
    const gt_scenario *scenario = loop->scenario;
    gt_engine *engine = loop->engine;
    bool quiet = is_quiet(loop), has_policies = scenario->policy_count > 0 && !quiet;
    gt_report own = {.payload_bytes = payload_bytes,
                     .value = loop->replica.loss,
                     .link_rate = NAN,
                     .flags = GT_REPORTED | (loop->evaluator.stop ? GT_WANTS_STOP : 0)};

    for (int rank = engine->first_rank; gt_hosts(engine, rank); rank++)
        loop->reports[rank] = own;
    if (has_policies && gt_probes_links(loop))
        GT_TRY(gt_probes_by_island(&scenario->layout) ? probe_islands(loop) : probe_links(loop));
    engine->take_reports(engine, &loop->reports[engine->first_rank], usage);
    if (quiet && !loop->commits &&
        !engine->is_simulated) { /* the record of this step has the leader's view */
        for (int m = 0; m < loop->group.count; m++)
            loop->reports[loop->group.ranks[m]] = loop->reports[engine->first_rank];
        return GT_OK;
    }
    if (!quiet && loop->probes && gt_leads(loop) && loop->group.count < scenario->cluster.ranks)
        GT_TRY(gt_collect_probes(loop));
    return engine->agree(engine, &loop->group, loop->reports, has_policies || loop->commits);
}

typedef struct round_totals {
    gt_step_record step; /* for the whole round */
    double delay_s;      /* of the gradients' collectives alone */
    int senders;         /* of payloads */
    bool wants_stop;
} round_totals;

/* Ranks wait for the busiest, and the network has what is left of the round. A CPU's streams can
 * be busy at once, so each part is cut to what remains. */
static void split_duration(const gt_loop *loop, double busiest_s, gt_step_record *sum) {
    sum->compute_s = fmin(sum->compute_s, sum->duration_s);
    sum->compression_s = fmin(sum->compression_s, sum->duration_s - sum->compute_s);
    busiest_s = fmin(busiest_s, sum->duration_s);
    sum->waiting_s = fmax(0, busiest_s - sum->compute_s - sum->compression_s);
    double left_s = sum->duration_s - busiest_s;
    sum->input_s = fmin(sum->input_s, left_s);
    sum->waiting_s += sum->input_s;
    left_s -= sum->input_s;
    double host_s = fmin(sum->idle_s[GT_IDLE_HOST], left_s);
    sum->waiting_s += host_s;
    left_s -= host_s;
    sum->aside_s = fmin(loop->aside_s, left_s);
    /* A lone rank has no network: its time between the passes goes to waking other threads. */
    double own_s = loop->scenario->cluster.ranks == 1 ? left_s : sum->aside_s;
    sum->compute_s += own_s;
    sum->fastest_compute_s += own_s;
    sum->exposed_s = left_s - own_s;
    if (loop->scenario->layout.pp == 1)
        return;
    double network_s = 0; /* the rest is the pipeline's bubble, in which a stage waits for others */
    for (int kind = GT_IDLE_DATA; kind <= GT_IDLE_EXPERT; kind++)
        network_s += sum->idle_s[kind];
    sum->waiting_s += fmax(0, sum->exposed_s - network_s);
    sum->exposed_s = fmin(sum->exposed_s, network_s);
}

static round_totals add_up(const gt_loop *loop, int64_t steps, double raw_bytes,
                           const gt_usage *usage) {
    const gt_group *group = &loop->group;

    round_totals totals = {{.input_s = usage->input_s,
                            .fastest_compute_s = INFINITY,
                            .members = group->count,
                            .staleness = NAN}};
    gt_step_record *sum = &totals.step;
    gt_report least = loop->reports[group->ranks[0]];
    double busiest_s = -1;
    for (int m = 0; m < group->count; m++) {
        int rank = group->ranks[m];
        const gt_report *report = &loop->reports[rank];
        if (report->compute_s + report->compression_s > busiest_s) {
            busiest_s = report->compute_s + report->compression_s;
            sum->slowest_rank = rank;
        }
        sum->end_s = report->time_s > sum->end_s ? report->time_s : sum->end_s;
        if (report->compute_s < sum->fastest_compute_s)
            sum->fastest_compute_s = report->compute_s;
        sum->compute_s += report->compute_s / group->count;
        sum->compression_s += report->compression_s / group->count;
        sum->sent_bytes += report->sent_bytes;
        int batch = report->flags & GT_IS_LOST ? 0 : gt_batch_of(loop, rank);
        sum->samples += batch;
        sum->loss += report->value * batch;
        totals.wants_stop |= report->flags & GT_WANTS_STOP;
        if (!gt_exchanges(&loop->scenario->layout, rank))
            continue;
        totals.senders++;
        sum->encoded_bytes += report->payload_bytes;
        for (int slot = 0; slot < GT_DELAY_SLOTS; slot++)
            least.delay_s[slot] = report->delay_s[slot] < least.delay_s[slot]
                                      ? report->delay_s[slot]
                                      : least.delay_s[slot];
    }
    for (int slot = 0; slot < GT_DELAY_SLOTS; slot++)
        totals.delay_s += least.delay_s[slot];
    sum->communication_s = totals.delay_s + usage->other_collectives_s;
    sum->loss /= sum->samples;
    sum->samples *= (double)(steps * loop->scenario->strategy.accumulate) /
                    gt_replica_ranks(&loop->scenario->layout);
    sum->raw_bytes = totals.senders * raw_bytes;
    for (int kind = 0; kind < GT_IDLE_KINDS; kind++)
        sum->idle_s[kind] = usage->idle_s[kind];
    sum->duration_s = sum->end_s - loop->progress.time_s;
    split_duration(loop, busiest_s, sum);
    return totals;
}

/* A round of several steps counts as that many equal ones. This is the last. */
static gt_step_record last_step_of(const gt_loop *loop, gt_step_record step, int64_t steps) {
    double *parts[] = {
        &step.duration_s, &step.compute_s,       &step.compression_s,     &step.exposed_s,
        &step.waiting_s,  &step.communication_s, &step.fastest_compute_s, &step.samples,
        &step.sent_bytes, &step.raw_bytes,       &step.encoded_bytes,     &step.aside_s,
        &step.input_s};
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++)
        *parts[i] /= (double)steps;
    for (int kind = 0; kind < GT_IDLE_KINDS; kind++)
        step.idle_s[kind] /= (double)steps;
    const gt_decision *decision = &loop->controller.decision;
    double level = decision->level > 0 ? decision->level : loop->controller.setup.level;
    step.level = level == 0 ? NAN : decision->compress ? level : 1;
    return step;
}

static void publish_steps(gt_loop *loop, int64_t steps) {
    gt_step_record step = loop->last_step;
    for (int64_t i = 0; i < steps; i++) {
        step.end_s = loop->last_step.end_s - (double)(steps - 1 - i) * step.duration_s;
        loop->engine->publish(loop->engine, &(gt_record){GT_RECORD_STEP, loop->progress.step + i,
                                                         &step, sizeof step});
    }
}

/* The share of a round's compute that runs after the first bucket has left. */
static double hideable_share(const gt_loop *loop) {
    const gt_workload *workload = &loop->scenario->workload;
    const gt_strategy *strategy = &loop->scenario->strategy;
    double step_s = (double)strategy->accumulate * (workload->forward_s + workload->backward_s) +
                    workload->optimizer_s;
    if (strategy->kind == GT_LOCAL_SGD)
        return (double)(strategy->fragments * strategy->delay) / (double)strategy->local_steps;
    if (!strategy->overlap || step_s == 0)
        return 0;
    return (1 - loop->buckets.whole.items[0].backward_share) * workload->backward_s / step_s;
}

static void publish_observation(gt_loop *loop, const gt_observation *seen) {
    gt_observation_record *record = loop->observation_record;
    *record = (gt_observation_record){
        seen->time_s,     seen->communication_s, seen->compression_s,
        seen->hideable_s, seen->payload_bytes,   seen->traffic_bytes,
        seen->loss,       seen->learning_rate,   loop->controller.setup.ranks};
    for (int r = 0; r < record->rank_count; r++) {
        const gt_rank_observation *rank = &seen->rank[r];
        record->ranks[r] = (gt_observed_rank){rank->compute_s, rank->link_rate, rank->batch,
                                              rank->member, rank->down};
    }
    size_t bytes = sizeof *record + (size_t)record->rank_count * sizeof record->ranks[0];
    loop->engine->publish(loop->engine,
                          &(gt_record){GT_RECORD_OBSERVATION, seen->step, record, bytes});
}

/* A worker is as slow as its slowest rank, and down if any of them is. */
static void observe_replicas(gt_loop *loop, double end_s) {
    const gt_scenario *scenario = loop->scenario;
    const gt_decision *decision = &loop->controller.decision;
    for (int r = 0; r < loop->controller.setup.ranks; r++)
        loop->observed[r] = (gt_rank_observation){
            .compute_s = NAN,
            .link_rate = NAN,
            .batch = decision->member[r] ? decision->batch[r] : (int)scenario->workload.batch,
            .member = decision->member[r]};
    for (int rank = 0; rank < scenario->cluster.ranks; rank++) {
        gt_rank_observation *seen = &loop->observed[gt_worker_of(&scenario->layout, rank)];
        const gt_report *report = &loop->reports[rank];
        seen->compute_s =
            fmax(seen->compute_s, report->flags & GT_REPORTED ? report->compute_s : NAN);
        seen->link_rate = fmin(seen->link_rate, link_rate_of(loop, rank));
        seen->down |=
            (report->flags & GT_IS_LOST) ||
            gt_conditions_down(&scenario->conditions, scenario->cluster.node_of[rank], end_s);
    }
    /* Until all of an excluded worker's ranks have reported, the slow one may be missing. */
    for (int rank = 0; rank < scenario->cluster.ranks; rank++)
        if (!(loop->reports[rank].flags & GT_REPORTED))
            loop->observed[gt_worker_of(&scenario->layout, rank)].compute_s = NAN;
}

static gt_status decide(gt_loop *loop, const round_totals *totals) {
    const gt_scenario *scenario = loop->scenario;
    const gt_step_record *sum = &totals->step;
    double fastest_s = INFINITY;
    gt_exclude_lost(loop, "its node has failed");
    observe_replicas(loop, sum->end_s);
    for (const gt_rank_observation *r = loop->observed;
         r < loop->observed + loop->controller.setup.ranks; r++)
        if (r->member)
            fastest_s = fmin(fastest_s, r->compute_s * (int)scenario->workload.batch / r->batch);
    gt_observation seen = {
        .step = loop->progress.step - 1,
        .time_s = sum->end_s,
        .communication_s = totals->delay_s,
        .compression_s = sum->compression_s,
        .hideable_s = fastest_s * hideable_share(loop),
        .payload_bytes = sum->encoded_bytes / totals->senders,
        .traffic_bytes = sum->sent_bytes / sum->members,
        .loss = sum->loss,
        .learning_rate =
            gt_trains_test_bed(&scenario->workload)
                ? gt_learning_rate(&scenario->workload.train, loop->progress.step, scenario->steps)
                : NAN,
        .rank = loop->observed};
    if (loop->observation_record && gt_keeps_records(loop))
        publish_observation(loop, &seen);
    return gt_controller_decide(&loop->controller, &seen, loop->engine->error);
}

void gt_publish_action(void *context, const char *policy, const gt_action *action) {
    gt_loop *loop = context;
    if (!gt_keeps_records(loop))
        return;
    gt_action_record record = gt_action_record_of(policy, action, loop->progress.time_s);
    loop->engine->publish(
        loop->engine, &(gt_record){GT_RECORD_ACTION, loop->progress.step, &record, sizeof record});
}

gt_status gt_conclude_round(gt_loop *loop, int64_t steps, double raw_bytes, const gt_usage *usage) {
    gt_progress *progress = &loop->progress;
    bool quiet = is_quiet(loop);
    round_totals totals = add_up(loop, steps, raw_bytes, usage);
    loop->round_samples = totals.step.samples;
    bool diverged =
        !quiet && loop->replica.trains && gt_diverged(totals.step.loss, &progress->first_loss);
    if (diverged)
        totals.step.loss = INFINITY;
    loop->last_step = last_step_of(loop, totals.step, steps);
    if (gt_keeps_records(loop) && !loop->options->whole_job)
        publish_steps(loop, steps);
    progress->round_start = progress->step;
    progress->step += steps;
    progress->rounds++;
    progress->time_s = totals.step.end_s;
    progress->step_s = totals.step.duration_s / (double)steps;
    progress->stopped = diverged || (!quiet && totals.wants_stop);
    bool goes_on =
        !progress->stopped && (progress->step < loop->scenario->steps || loop->options->whole_job);
    bool decides = loop->scenario->policy_count > 0 || loop->view;
    return goes_on && decides && !quiet ? decide(loop, &totals) : GT_OK;
}
