/* Holds each bucket's values, and hands its operations to the scheme. */
#include "reduce/reducer.h"

#include "reduce/schemes.h"

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

bool gt_can_share(const gt_reduce_setup *setup) {
    gt_reduce_setup compressed = *setup;
    compressed.compress = true;
    return gt_scheme_of(&compressed) != &gt_scheme_sparse_ring &&
           gt_codec_rounds(&setup->compression->spec) == 1;
}

/* Slots are as long as the largest payload, and mostly stay untouched. The device's huge pages
 * would fill them, so ranks in one process do without. */
static void *allocate_payloads(gt_pool *pool, size_t bytes, const gt_commons *commons) {
    return commons ? gt_pool_host(pool, bytes, 1) : gt_pool_device(pool, bytes, 1);
}

static void allocate_slots(gt_bucket_values *values, const gt_scheme *scheme,
                           const gt_reducer_options *options, gt_pool *pool) {
    int most_members = values->context->setup.members;
    gt_scheme_needs most = {0};
    for (int members = options->least_members; members <= most_members; members++) {
        gt_scheme_needs needs = scheme->needs(values, members);
        most =
            (gt_scheme_needs){.outgoing_bytes = larger(most.outgoing_bytes, needs.outgoing_bytes),
                              .incoming_bytes = larger(most.incoming_bytes, needs.incoming_bytes),
                              .state_count = larger(most.state_count, needs.state_count)};
    }
    size_t slots = larger(2 * (size_t)most_members, 4); /* the sparse ring has the most */
    values->outgoing_sizes = gt_pool_host(pool, slots, sizeof(size_t));
    values->incoming_sizes = gt_pool_host(pool, slots, sizeof(size_t));
    gt_commons *commons = options->commons;
    values->outgoing = allocate_payloads(pool, most.outgoing_bytes, commons);
    if (commons && scheme->gathers) {
        void **common = &commons->buckets[values->index].incoming;
        *common =
            *common ? *common : allocate_payloads(commons->pool, most.incoming_bytes, commons);
        values->incoming = *common;
    } else {
        values->incoming = allocate_payloads(pool, most.incoming_bytes, commons);
    }
    values->state_count = most.state_count;
    values->state = most.state_count ? gt_pool_device(pool, most.state_count, sizeof(float)) : NULL;
}

static void create_codec(gt_reducer *reducer, const gt_scheme *scheme, gt_device *device,
                         gt_pool *pool, void **codec, void **sum_codec) {
    const gt_reduce_context *context = &reducer->context;
    size_t widest = reducer->buckets->widest;
    *codec = gt_pool_codec(pool, device, &context->setup.compression->spec, widest);
    if (scheme == &gt_scheme_owned && !context->setup.scatters)
        *sum_codec = gt_pool_codec(pool, device, &context->sum_spec, widest);
}

static void create_codecs(gt_reducer *reducer, const gt_scheme *scheme, gt_device *const *devices,
                          gt_pool *pool) {
    gt_reduce_context *context = &reducer->context;
    gt_commons *commons = reducer->commons;
    if (commons && !commons->codec)
        create_codec(reducer, scheme, *devices, commons->pool, &commons->codec,
                     &commons->sum_codec);
    for (int stream = GT_STREAM_COMPUTE; stream <= GT_STREAM_CODEC; stream++) {
        context->codecs[stream] = commons ? commons->codec : NULL;
        context->sum_codecs[stream] = commons ? commons->sum_codec : NULL;
        if (!commons)
            create_codec(reducer, scheme, devices[stream], pool, &context->codecs[stream],
                         &context->sum_codecs[stream]);
        context->payloads[stream] =
            gt_pool_host(pool, (size_t)context->setup.members, sizeof(gt_payload));
    }
}

void gt_reducer_init(gt_reducer *reducer, const gt_reduce_setup *setup, const gt_buckets *buckets,
                     const gt_reducer_options *options, gt_pool *pool) {
    const gt_compression *compression = setup->compression;
    *reducer = (gt_reducer){.context = {.setup = *setup,
                                        .rank = options->rank,
                                        .member = options->rank,
                                        .bucket_count = buckets->count,
                                        .seed = options->seed,
                                        .feeds_back = compression->error_feedback,
                                        .sum_spec = gt_spec_for_sums(&compression->spec)},
                            .buckets = buckets,
                            .small_bucket = gt_small_bucket(setup, buckets),
                            .commons = options->commons,
                            .error = options->error};
    gt_commons *commons = options->commons;
    if (commons && !commons->buckets)
        commons->buckets =
            gt_pool_host(commons->pool, (size_t)buckets->count, sizeof *commons->buckets);
    if (commons && !commons->buckets)
        return;
    reducer->context.setup.compress = true;
    const gt_scheme *scheme = gt_scheme_of(&reducer->context.setup);
    bool compresses = scheme != &gt_scheme_dense && pool->device->holds_values;
    if (compresses)
        create_codecs(reducer, scheme, options->devices, pool);
    if (compression->error_feedback ||
        (options->may_feed_back && !compression->spec.compressor->lossless))
        reducer->memory = gt_pool_device(pool, buckets->values, sizeof(float));
    if (reducer->small_bucket.range.count > 0)
        gt_small_tensors_init(&reducer->small, setup, buckets, pool);
    reducer->values = gt_pool_host(pool, (size_t)buckets->count + 1, sizeof *reducer->values);
    if (!reducer->values)
        return;
    if (options->trains)
        gt_held_back_init(&reducer->held, buckets->count + 1, pool);
    gt_held_back_add(&reducer->held, reducer->memory, buckets->values, pool);
    for (int b = 0; b < buckets->count; b++) {
        reducer->values[b] = (gt_bucket_values){
            .context = &reducer->context,
            .bucket = &buckets->items[b],
            .index = b,
            .memory = gt_floats_at(reducer->memory, buckets->items[b].range.offset)};
        if (compresses)
            allocate_slots(&reducer->values[b], scheme, options, pool);
        gt_held_back_add(&reducer->held, reducer->values[b].state, reducer->values[b].state_count,
                         pool);
    }
    reducer->values[buckets->count] = (gt_bucket_values){.context = &reducer->context,
                                                         .bucket = &reducer->small_bucket,
                                                         .index = buckets->count,
                                                         .input = reducer->small.values,
                                                         .output = reducer->small.values};
}

void gt_reducer_attach(gt_reducer *reducer, float *input, float *output) {
    for (gt_bucket_values *values = reducer->values;
         values < reducer->values + reducer->buckets->count; values++) {
        values->input = gt_floats_at(input, values->bucket->range.offset);
        values->output = gt_floats_at(output, values->bucket->range.offset);
    }
}

static void prepare(gt_reducer *reducer, gt_bucket_values *values, gt_device *device) {
    size_t count = values->bucket->range.count;
    values->payload_bytes = reducer->values[reducer->buckets->count].payload_bytes = 0;
    if (reducer->context.setup.compress && reducer->small.range_count > 0)
        gt_small_tensors_take(&reducer->small, device, values);
    if (!reducer->context.setup.compress &&
        reducer->memory_in_use) { /* send what compression had held back */
        device->add(device, values->input, 1, values->memory, count);
        device->zero(device, values->memory, count * sizeof(float));
    }
}

gt_status gt_explain_codec(gt_status status, const gt_compression *compression, int rank,
                           gt_error *error) {
    if (status == GT_OK)
        return GT_OK;
    return GT_FAIL(error, status, "rank %d: %.60s %s", rank, compression->kind,
                   status == GT_ERR_CORRUPT ? "received a damaged payload" : "failed");
}

static gt_status run_scheme(gt_reducer *reducer, gt_bucket_values *values, gt_op_call *call) {
    const gt_reduce_setup *setup = &reducer->context.setup;
    const gt_scheme *scheme =
        values->bucket == &reducer->small_bucket ? &gt_scheme_dense : gt_scheme_of(setup);
    return gt_explain_codec(scheme->run(values, call), setup->compression, reducer->context.rank,
                            reducer->error);
}

gt_status gt_reducer_take_input(gt_reducer *reducer, gt_device *device, int fragment) {
    const gt_reduce_setup *setup = &reducer->context.setup;
    for (int b = 0; reducer->commons && b < reducer->buckets->count; b++) {
        gt_bucket_values *values = &reducer->values[b];
        size_t count = values->bucket->range.count;
        if (values->bucket->fragment != fragment)
            continue;
        prepare(reducer, values, device);
        if (gt_scheme_of(setup) != &gt_scheme_dense)
            GT_TRY(run_scheme(reducer, values,
                              &(gt_op_call){.op = &(gt_op){.kind = GT_OP_ENCODE, .bucket = b},
                                            .device = device}));
        else if (gt_is_first(&reducer->commons->buckets[b].summed, setup->step))
            device->copy(device, values->output, values->input, count * sizeof(float));
        else
            device->add(device, values->output, 1, values->input, count);
    }
    return GT_OK;
}

/* What gt_reducer_take_input and the other ranks have left to do. */
static gt_status run_in_commons(gt_reducer *reducer, gt_bucket_values *values, gt_op_call *call) {
    const gt_reduce_setup *setup = &reducer->context.setup;
    const gt_scheme *scheme = gt_scheme_of(setup);
    const gt_op *op = call->op;
    bool decodes_whole =
        op->kind == GT_OP_DECODE && op->part == scheme->final_part && !setup->scatters;
    if (op->part == GT_REDUCE_PREPARE || (op->kind == GT_OP_ENCODE && op->part == 0) ||
        (decodes_whole &&
         !gt_is_first(&reducer->commons->buckets[op->bucket].decoded, setup->step)))
        return GT_OK;
    GT_TRY(run_scheme(reducer, values, call));
    if (scheme == &gt_scheme_dense)
        call->collective.data = NULL;
    return GT_OK;
}

gt_status gt_reducer_run(gt_reducer *reducer, gt_op_call *call) {
    gt_bucket_values *values = &reducer->values[call->op->bucket];
    if (reducer->commons && values->bucket != &reducer->small_bucket)
        return run_in_commons(reducer, values, call);
    if (call->op->part == GT_REDUCE_PREPARE)
        prepare(reducer, values, call->device);
    else if (call->op->part == GT_REDUCE_RETURN_SMALL)
        gt_small_tensors_return(&reducer->small, call->device, reducer->values);
    return call->op->kind == GT_OP_HOST ? GT_OK : run_scheme(reducer, values, call);
}

float gt_reducer_scale(const gt_reducer *reducer) {
    return gt_scheme_of(&reducer->context.setup) == &gt_scheme_dense
               ? gt_mean_scale(reducer->values)
               : 1;
}

float gt_reducer_finish(gt_reducer *reducer) {
    const gt_reduce_context *context = &reducer->context;
    reducer->memory_in_use = context->setup.compress && context->feeds_back;
    return gt_reducer_scale(reducer);
}

double gt_reducer_payload_bytes(const gt_reducer *reducer) {
    double bytes = 0;
    for (int b = 0; b <= reducer->buckets->count; b++)
        bytes += reducer->values[b].payload_bytes;
    return bytes;
}

void gt_reducer_keep(gt_reducer *reducer, gt_device *device) {
    reducer->memory_was_in_use = reducer->memory_in_use;
    gt_held_back_keep(&reducer->held, device);
}

void gt_reducer_settle(gt_reducer *reducer, gt_device *device, double share) {
    if (!gt_held_back_settle(&reducer->held, device, share))
        reducer->memory_in_use = reducer->memory_was_in_use;
}

void gt_reducer_forget(gt_reducer *reducer, gt_device *device, bool memory_too) {
    if (memory_too && reducer->memory)
        device->zero(device, reducer->memory, reducer->buckets->values * sizeof(float));
    for (int b = 0; b < reducer->buckets->count; b++)
        device->zero(device, reducer->values[b].state,
                     reducer->values[b].state_count * sizeof(float));
}
