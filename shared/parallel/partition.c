/* Divides a model's layers into chunks, units and buckets. */
#include "parallel/partition.h"

#include <math.h>
#include <string.h>

static void split_chunks(gt_partition *p, int chunks) {
    for (int chunk = 0; chunk < chunks; chunk++)
        p->chunk_starts[chunk + 1] = gt_chunk_end(p->layout, p->model->count, p->model->has_ends,
                                                  chunk, p->chunk_starts[chunk]);
}

static void add_to_unit(gt_partition *p, int unit, int number) {
    const gt_layer *layer = gt_layer_at(p->model, number);
    p->unit_of[number] = unit;
    p->units[unit].first_layer = number;
    for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
        gt_add_weights(&p->units[unit].weights[group], &layer->weights[group], 1);
    if (gt_copies_tied_weight(p->model, p->layout))
        gt_add_weights(&p->units[unit].weights[GT_DENSE_WEIGHTS], &layer->tied, 1);
}

static double float32_bytes(const gt_unit *unit) {
    return sizeof(float) *
           (unit->weights[GT_DENSE_WEIGHTS].values + unit->weights[GT_EXPERT_WEIGHTS].values);
}

/* A unit closes once it has reached its size, so it ends with the layer that fills it. */
static void form_units(gt_partition *p, int chunks, double first_bytes, double bytes) {
    bool by_layer = p->layout->zero == 3 && !p->model->by_tensor,
         has_root = by_layer && chunks == 1 && p->model->joins_ends;
    int head = p->model->count - 1;
    p->unit_count = 0;
    for (int chunk = chunks; chunk-- > 0;) {
        bool closed = true;
        for (int layer = p->chunk_starts[chunk + 1]; layer-- > p->chunk_starts[chunk];) {
            if (has_root && layer == head)
                continue;
            if (closed)
                p->units[p->unit_count++] = (gt_unit){.stage = gt_stage_of_chunk(p->layout, chunk)};
            int unit = p->unit_count - 1;
            if (has_root && layer == 0)
                add_to_unit(p, unit, head);
            add_to_unit(p, unit, layer);
            p->units[unit].layer_count++;
            closed = by_layer || float32_bytes(&p->units[unit]) >= (unit ? bytes : first_bytes);
        }
    }
}

static gt_weight_axes choose_axes(const gt_partition *p, gt_axis_name shards, gt_axis_name copies) {
    return (gt_weight_axes){.shards = shards,
                            .copies = copies,
                            .compressed = p->layout->has_outer_steps    ? GT_AXIS_ISLANDS
                                          : gt_axis_size(p, copies) > 1 ? copies
                                                                        : shards};
}

/* The unit's layers in backward's order, from 0 on, and then -1. */
static int layer_of_unit(const gt_partition *p, const gt_unit *unit, int place) {
    int head = p->model->count - 1, end = unit->first_layer + unit->layer_count;
    bool is_root = gt_unit_of(p, head) == unit && end <= head;
    place -= is_root;
    return place < 0 ? head : place < unit->layer_count ? end - 1 - place : -1;
}

static void list_shapes(const gt_partition *p, const gt_unit *unit, int group, gt_codec_call *call,
                        gt_pool *pool) {
    size_t most = 1, listed = 0;
    for (int place = 0, number; (number = layer_of_unit(p, unit, place)) >= 0; place++)
        most += (size_t)gt_layer_at(p->model, number)->shape_counts[group];
    gt_shape *shapes = gt_pool_host(pool, most, sizeof *shapes);
    for (int place = 0, number; shapes && (number = layer_of_unit(p, unit, place)) >= 0; place++) {
        const gt_layer *layer = gt_layer_at(p->model, number);
        for (int s = 0; s < layer->shape_counts[group]; s++) {
            shapes[call->shape_count++] = layer->shapes[group][s];
            listed += layer->shapes[group][s].rows * layer->shapes[group][s].columns;
        }
    }
    if (shapes && listed < call->count) { /* the last stage's copy of the embedding */
        const gt_layer *embedding = gt_layer_at(p->model, 0);
        size_t columns = embedding->shapes[group][embedding->shape_counts[group] - 1].columns;
        shapes[call->shape_count++] =
            (gt_shape){.rows = (call->count - listed) / columns, .columns = columns};
    }
    call->shapes = shapes;
}

static void add_bucket(gt_partition *p, gt_unit *unit, int group, double backward_s,
                       gt_pool *pool) {
    gt_buckets *buckets = &p->buckets[unit->stage][group].whole;
    gt_codec_call call = {.count = (size_t)ceil(unit->weights[group].values)};
    unit->buckets[group] = call.count > 0 ? buckets->count++ : GT_NO_BUCKET;
    if (call.count == 0)
        return;
    list_shapes(p, unit, group, &call, pool);
    gt_bucket *bucket = &buckets->items[unit->buckets[group]];
    *bucket = (gt_bucket){.range = {.offset = buckets->values, .count = call.count},
                          .real = call,
                          .timed = call,
                          .ready = (size_t)(p->model->count - unit->first_layer)};
    for (int place = 0, number; backward_s > 0 && (number = layer_of_unit(p, unit, place)) >= 0;
         place++)
        bucket->backward_share +=
            gt_layer_at(p->model, number)->passes[GT_PASS_BACKWARD].seconds / backward_s;
    buckets->values += call.count;
    buckets->widest = call.count > buckets->widest ? call.count : buckets->widest;
}

static void form_buckets(gt_partition *p, gt_pool *pool) {
    double backward_s = gt_layers_times(p->model).backward;
    for (int stage = 0; stage < p->layout->pp; stage++) {
        size_t units = 0;
        for (int u = 0; u < p->unit_count; u++)
            units += p->units[u].stage == stage;
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            p->buckets[stage][group].whole.items = gt_pool_host(pool, units + 1, sizeof(gt_bucket));
    }
    for (int u = 0; pool->status == GT_OK && u < p->unit_count; u++)
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            add_bucket(p, &p->units[u], group, backward_s, pool);
}

/* Outside the ranks that share a copy, each rank looks after its own part. Where values are made
 * up, every rank takes the first, which is the longest. */
static void take_own_parts(const gt_partition *p, int group, int fragments,
                           const gt_real_model *real, gt_stage_buckets *buckets, gt_pool *pool) {
    int parts = p->layout->has_outer_steps                           ? gt_outer_parts(p, group)
                : p->axes[group].compressed == p->axes[group].shards ? 1
                                                                     : gt_shard_count(p, group);
    int own = real ? real->rank % parts : 0;
    /* ZeRO has chosen each rank's part of a bucket before any fragment is cut. */
    bool cuts_whole = fragments > 1 && p->model->by_tensor && p->layout->zero == 0;
    buckets->cut = cuts_whole ? gt_buckets_fragment(&buckets->whole, fragments, (size_t)parts, pool)
                              : buckets->whole;
    buckets->reduced = gt_buckets_shard(&buckets->cut, parts, own, pool);
    if (fragments > 1 && !cuts_whole)
        buckets->reduced = gt_buckets_fragment(&buckets->reduced, fragments, 1, pool);
    if (!p->model->by_tensor)
        gt_buckets_compact(&buckets->reduced);
}

/* An island of one rank has nobody to shard among. */
static const gt_layout *as_it_runs(const gt_layout *layout, gt_pool *pool) {
    gt_layout *copy = gt_pool_host(pool, 1, sizeof *copy);
    if (!copy)
        return layout;
    *copy = *layout;
    copy->zero = layout->has_outer_steps && !gt_has_axes(layout) ? 0 : layout->zero;
    return copy;
}

gt_status gt_partition_init(gt_partition *partition, const gt_layered_model *model,
                            const gt_layout *layout, const gt_strategy *strategy,
                            const gt_real_model *real, gt_pool *pool, gt_error *error) {
    int chunks = (int)(layout->pp * layout->vpp);
    *partition = (gt_partition){
        .model = model,
        .layout = as_it_runs(layout, pool),
        .mesh = gt_mesh_of(layout),
        .chunk_starts = gt_pool_host(pool, (size_t)chunks + 1, sizeof(int)),
        .units = gt_pool_host(pool, (size_t)model->count, sizeof(gt_unit)),
        .unit_of = gt_pool_host(pool, (size_t)model->count, sizeof(int)),
        .buckets = gt_pool_host(pool, (size_t)layout->pp, sizeof *partition->buckets)};
    GT_TRY(gt_pool_check(pool, error));
    partition->mesh.gpu_count = model->gpu_count;
    partition->axes[GT_DENSE_WEIGHTS] = choose_axes(partition, GT_AXIS_DATA, GT_AXIS_COPIES);
    partition->axes[GT_EXPERT_WEIGHTS] =
        choose_axes(partition, GT_AXIS_EXPERT_DATA, GT_AXIS_EXPERT_COPIES);
    split_chunks(partition, chunks);
    form_units(partition, chunks,
               model->by_tensor ? strategy->first_bucket_bytes : strategy->bucket_bytes,
               strategy->bucket_bytes);
    const gt_profile *small = real ? real->stand_in : NULL;
    /* A small model cannot then be cut at arbitrary places. */
    if (small && (real->whole_matrices || (size_t)partition->unit_count > small->parameters))
        form_units(partition, chunks, INFINITY, INFINITY);
    form_buckets(partition, pool);
    GT_TRY(gt_pool_check(pool, error));
    if (small)
        gt_buckets_stand_in(&partition->buckets[0][GT_DENSE_WEIGHTS].whole, small);
    for (int stage = 0; stage < layout->pp; stage++)
        for (int group = 0; group < GT_WEIGHT_GROUPS; group++)
            take_own_parts(partition, group, (int)strategy->fragments, real,
                           &partition->buckets[stage][group], pool);
    return gt_order_pipeline(layout, (int)strategy->accumulate, pool, &partition->actions, error);
}
