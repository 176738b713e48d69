/* Divides a model's tensors into the buckets that the scenario's strategy reduces. */
#include "bridge.h"

#include "model/profile_layers.h"
#include "reduce/schemes.h"

#include <string.h>

/* Tensors go in buckets as the builder puts them there. Shards are not matrices: a unit of FSDP is
 * a bucket whatever its size, and an island's bucket is a rank's share of the scenario's. */
static gt_status form_buckets(gt_bridge *bridge) {
    gt_scenario *scenario = &bridge->scenario;
    gt_workload *workload = &scenario->workload;
    gt_programs *programs = &bridge->loop.programs;
    gt_error *error = bridge->engine.error;
    gt_profiled_model whole = {.profile = &workload->profile, .times.backward = 1};
    GT_TRY(gt_layers_of_tensors(&workload->model, &whole, error));
    gt_scenario plain = *scenario;
    bool sharded = gt_zero_stage(&scenario->strategy) > 0;
    double share = !sharded                           ? 1
                   : scenario->layout.has_outer_steps ? 1.0 / gt_bridge_shards(scenario)
                                                      : 0;
    plain.strategy.first_bucket_bytes *= share;
    plain.strategy.bucket_bytes *= share;
    plain.layout.has_outer_steps = false;
    GT_TRY(gt_programs_init(programs, &plain, 0, false, &bridge->layout, error));
    gt_buckets *buckets = &programs->partition.buckets[0][GT_DENSE_WEIGHTS].whole;
    for (gt_bucket *b = buckets->items; sharded && b < buckets->items + buckets->count; b++)
        b->real = b->timed = (gt_codec_call){.count = b->range.count};
    bridge->loop.buckets = (gt_stage_buckets){.whole = *buckets, .reduced = *buckets};
    /* The host runs the step, so only the setup of its reduction is kept. */
    *programs = (gt_programs){.setup.reduce = programs->setup.reduce};
    programs->setup.reduce.compression = &scenario->compression;
    programs->setup.reduce.workload = workload;
    return GT_OK;
}

/* An island's ranks that hold the same values each exchange a part of them. */
static gt_status take_own_parts(gt_bridge *bridge, gt_stage_buckets *own) {
    const gt_buckets *buckets = &own->whole;
    const gt_scenario *scenario = &bridge->scenario;
    int shards = gt_bridge_shards(scenario), island = (int)scenario->layout.dp,
        copies = island / shards;
    for (int b = 0; b < buckets->count; b++)
        if (buckets->items[b].range.count < (size_t)copies)
            return GT_FAIL(bridge->engine.error, GT_ERR_INPUT,
                           "a bucket of %zu values cannot be divided among %d ranks; use a larger "
                           "strategy.bucket",
                           buckets->items[b].range.count, copies);
    own->cut = gt_buckets_fragment(buckets, (int)scenario->strategy.fragments, (size_t)copies,
                                   &bridge->layout);
    own->reduced = gt_buckets_shard(&own->cut, copies, bridge->engine.first_rank % island / shards,
                                    &bridge->layout);
    gt_buckets_compact(&own->reduced); /* error feedback is kept for no other rank's part */
    return GT_OK;
}

/* A plug-in makes no promise about its sizes. */
static bool has_fixed_sizes(const gt_compressor *compressor) {
    if (compressor != gt_compressor_find(compressor->name))
        return false;
    gt_codec_spec spec;
    gt_codec_spec_init(&spec, compressor);
    gt_codec_call call = {.count = 1 << 20};
    return gt_codec_expected_bytes(&spec, &call, 0) == gt_codec_expected_bytes(&spec, &call, 1);
}

static gt_status make_reducer(gt_bridge *bridge) {
    gt_loop *loop = &bridge->loop;
    const gt_scenario *scenario = &bridge->scenario;
    int stride = gt_bridge_peer_stride(scenario);
    gt_reduce_setup *setup = &loop->programs.setup.reduce;
    setup->members = scenario->cluster.ranks / stride;
    setup->scatters =
        scenario->strategy.kind == GT_SHARDED && scenario->layout.shard == scenario->layout.dp;
    gt_reducer_options reducing = gt_reducer_options_of(scenario, &bridge->engine, setup->members);
    reducing.trains = true;
    gt_reducer_init(&loop->reducer, setup, &loop->buckets.reduced, &reducing, &bridge->layout);
    bridge->fixed_sizes = has_fixed_sizes(scenario->compression.spec.compressor);
    memset(loop->built_for, 0, sizeof loop->built_for);
    return gt_pool_check(&bridge->layout, bridge->engine.error);
}

gt_status gt_bridge_lay_out(gt_bridge *bridge, const gt_shape *shapes, size_t count,
                            int *bucket_of) {
    gt_loop *loop = &bridge->loop;
    const gt_scenario *scenario = &bridge->scenario;
    gt_pool_free(&bridge->layout);
    bridge->layout = (gt_pool){.device = loop->pool.device};
    gt_profile *profile = &bridge->scenario.workload.profile;
    gt_profile_free(profile);
    GT_TRY(gt_profile_with_tensors(&bridge->written->workload.profile, shapes, count, profile,
                                   bridge->engine.error));
    GT_TRY(form_buckets(bridge));
    size_t tensor = 0;
    for (int b = 0; b < loop->buckets.whole.count; b++)
        while (tensor < loop->buckets.whole.items[b].ready)
            bucket_of[tensor++] = b;
    if (scenario->layout.has_outer_steps)
        GT_TRY(take_own_parts(bridge, &loop->buckets));
    GT_TRY(make_reducer(bridge));
    return gt_bridge_list_state(bridge);
}

bool gt_bridge_piece(const gt_bridge *bridge, int bucket, gt_piece *piece) {
    if (bucket >= bridge->loop.buckets.cut.count)
        return false;
    const gt_bucket *whole = &bridge->loop.buckets.cut.items[bucket];
    *piece = (gt_piece){
        .offset = whole->range.offset, .count = whole->range.count, .fragment = whole->fragment};
    return true;
}
