/* An engine whose streams, collectives and messages are the host's. It counts the traffic. */
#include "bridge.h"

#include "reduce/schemes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gt_status gt_bridge_select(gt_bridge *bridge, const gt_group *group) {
    if (bridge->selected == group->id)
        return GT_OK;
    int stride = gt_bridge_peer_stride(&bridge->scenario), own = bridge->engine.first_rank;
    for (int rank = 0; rank < bridge->scenario.cluster.ranks; rank++)
        bridge->is_peer[rank] = rank % stride == own % stride && gt_member_of(group, rank) >= 0;
    gt_group_assign(&bridge->peers, bridge->is_peer);
    GT_TRY(bridge->host.select(group->ranks, group->count));
    GT_TRY(bridge->host.select_peers(bridge->peers.ranks, bridge->peers.count));
    bridge->selected = group->id;
    return GT_OK;
}

/* An all-gather takes equal sizes, so every payload is padded to the longest. */
static gt_status gather_payloads(gt_bridge *bridge, const gt_collective *c, int own) {
    size_t bytes = c->sizes[own];
    for (int m = 0; m < c->group->count; m++)
        c->sizes[m] = bytes;
    /* Other schemes gather shards, which differ in length. */
    if (!bridge->fixed_sizes ||
        gt_scheme_of(&bridge->loop.programs.setup.reduce) != &gt_scheme_gathered)
        GT_TRY(bridge->host.share_sizes(&bytes, c->sizes, sizeof bytes));
    for (int m = 0; m < c->group->count; m++)
        bytes = c->sizes[m] > bytes ? c->sizes[m] : bytes;
    bridge->sent_bytes += (double)bytes * (c->group->count - 1);
    return bridge->host.gather(c->data, c->stride, bytes);
}

static gt_status ask_sizes(gt_bridge *bridge, const gt_collective *c, int own) {
    size_t count = (size_t)c->group->count, *table = malloc(count * count * sizeof *table);
    if (!table)
        return GT_FAIL_MEMORY(bridge->engine.error);
    gt_status status = bridge->host.share_sizes(c->input_sizes, table, count * sizeof *table);
    for (size_t m = 0; status == GT_OK && m < count; m++)
        c->sizes[m] = table[m * count + (size_t)own];
    free(table);
    return status;
}

static gt_status exchange_payloads(gt_bridge *bridge, const gt_collective *c, int own) {
    for (int m = 0; m < c->group->count; m++) {
        c->sizes[m] = c->input_sizes[own];
        bridge->sent_bytes += m == own ? 0 : (double)c->input_sizes[m];
    }
    if (!bridge->fixed_sizes)
        GT_TRY(ask_sizes(bridge, c, own));
    return bridge->host.swap(c->input, c->input_sizes, c->data, c->sizes, c->stride);
}

/* A swap in which all but one slot each way are empty. */
static gt_status shift_payload(gt_bridge *bridge, const gt_collective *c, int own) {
    int count = c->group->count, before = (own + count - 1) % count;
    size_t *sent = bridge->sizes, *received = sent + count;
    GT_TRY(bridge->host.share_sizes(c->input_sizes, received, sizeof *received));
    c->sizes[0] = received[before];
    memset(sent, 0, 2 * (size_t)count * sizeof *sent);
    sent[(own + 1) % count] = c->input_sizes[0];
    received[before] = c->sizes[0];
    bridge->sent_bytes += (double)c->input_sizes[0];
    return bridge->host.swap(c->input, sent, c->data, received, 0);
}

/* The bridge reduces in place. The traffic is a ring's. */
static gt_status reduce(gt_bridge *bridge, const gt_collective *c) {
    double bytes = (double)(c->count * gt_element_bytes(c->element));
    bridge->sent_bytes += gt_collective_wire_bytes(c->kind, bytes, c->group->count);
    return (c->kind == GT_ALL_REDUCE ? bridge->host.all_reduce : bridge->host.reduce_scatter)(
        c->data, c->count, (int)c->element);
}

static gt_status collective(gt_engine *engine, gt_collective *c) {
    gt_bridge *bridge = gt_bridge_of(engine);
    int own = gt_own_member(engine, c->group);
    return c->kind == GT_ALL_REDUCE || c->kind == GT_REDUCE_SCATTER ? reduce(bridge, c)
           : c->kind == GT_GATHER_PAYLOADS   ? gather_payloads(bridge, c, own)
           : c->kind == GT_EXCHANGE_PAYLOADS ? exchange_payloads(bridge, c, own)
           : c->kind == GT_SHIFT_PAYLOAD
               ? shift_payload(bridge, c, own)
               : GT_FAIL(engine->error, GT_ERR_UNSUPPORTED, "the PyTorch bridge has no %s",
                         gt_collective_label(c->kind));
}

/* An attempt that was dropped took time too. */
static void add_attempt(gt_report *sum, const gt_report *attempt) {
    gt_report earlier = *sum;
    *sum = *attempt;
    sum->compute_s += earlier.compute_s;
    sum->compression_s += earlier.compression_s;
    sum->sent_bytes += earlier.sent_bytes;
}

static void report_on_outsiders(const gt_bridge *bridge, gt_report *reports, bool is_announced) {
    const gt_scenario *scenario = &bridge->scenario;
    double round = scenario->layout.has_outer_steps ? (double)scenario->strategy.local_steps : 1;
    for (int rank = 0; rank < scenario->cluster.ranks; rank++) {
        double probe_s =
            is_announced ? bridge->probes_s[gt_worker_of(&scenario->layout, rank)] : INFINITY;
        reports[rank] = (gt_report){.compute_s = round * probe_s,
                                    .link_rate = NAN,
                                    .flags = isinf(probe_s)   ? GT_IS_LOST
                                             : isnan(probe_s) ? 0
                                                              : GT_REPORTED};
    }
}

static gt_status agree(gt_engine *engine, const gt_group *group, gt_report *reports, bool timed) {
    gt_bridge *bridge = gt_bridge_of(engine);
    const gt_vote *votes = bridge->votes;
    add_attempt(&bridge->vote.report, &reports[engine->first_rank]);
    GT_TRY(bridge->host.share(&bridge->vote, bridge->votes, sizeof *votes));
    if (votes->announces)
        GT_TRY(bridge->host.announce(bridge->probes_s, (size_t)bridge->loop.controller.setup.ranks *
                                                           sizeof *bridge->probes_s));
    if (group->count < group->cluster->ranks)
        report_on_outsiders(bridge, reports, votes->announces);
    for (int m = 0; m < group->count; m++) {
        if (bridge->loop.commits && votes[m].step != votes->step)
            return GT_FAIL(engine->error, GT_ERR_INPUT,
                           "the ranks are at different steps, %lld and %lld; each must load its "
                           "state",
                           (long long)votes->step, (long long)votes[m].step);
        reports[group->ranks[m]] = votes[m].report;
    }
    if (timed && !bridge->clock.uses_events) /* otherwise the compute stream has gone on */
        gt_bridge_end_span(bridge, GT_STREAM_COMPUTE, GT_ACCOUNT_IDLE, "agree", -1);
    return GT_OK;
}

/* A process group moves nothing unless the peer takes part, so links go untimed. */
static gt_status time_link(gt_engine *engine, int rank, int peer, double *rate) {
    (void)engine, (void)rank, (void)peer;
    *rate = NAN;
    return GT_OK;
}

static void publish(gt_engine *engine, const gt_record *record) {
    gt_bridge *bridge = gt_bridge_of(engine);
    if (record->kind == GT_RECORD_STEP &&
        record->step < bridge->first_step + gt_bridge_warmup_steps(bridge->written))
        return;
    if (bridge->host.publish((int)record->kind, record->step, record->data, record->bytes) != GT_OK)
        bridge->late_status = GT_ERR_RUN;
}

void gt_bridge_fill_engine(gt_bridge *bridge) {
    gt_engine *engine = &bridge->engine;
    engine->hosted = 1;
    engine->now = gt_bridge_now;
    engine->take_reports = gt_bridge_take_reports;
    engine->collective = collective;
    engine->agree = agree;
    engine->time_link = time_link;
    engine->publish = publish;
}
