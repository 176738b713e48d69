/* One rank's model: its passes, its optimiser and its buffers. */
#include "runtime/replica.h"

#include "runtime/synthetic.h"

#include <math.h>
#include <string.h>

enum { STAGING_VALUES = 1 << 18 };

static void fill_synthetic(gt_replica *replica, gt_pool *pool) {
    gt_device *device = pool->device;
    float *staging = gt_pool_host(pool, STAGING_VALUES, sizeof(float));
    size_t values = pool->status == GT_OK ? replica->buckets->values : 0;
    for (size_t offset = 0; offset < values; offset += STAGING_VALUES) {
        size_t count = values - offset < STAGING_VALUES ? values - offset : STAGING_VALUES;
        gt_synthesize(replica->scenario, replica->engine->first_rank, offset, count, staging);
        device->upload(device, replica->gradient + offset, staging, count * sizeof(float));
    }
}

static gt_status init_training(gt_replica *replica, gt_pool *pool) {
    const gt_scenario *scenario = replica->scenario;
    const gt_workload *workload = &scenario->workload;
    gt_error *error = replica->engine->error;
    size_t values = replica->buckets->values;
    size_t max_batch =
        (size_t)workload->batch * (scenario->controls & GT_CONTROLS_BATCH ? GT_BATCH_GROWTH : 1);
    bool shared = pool->device->is_host;
    replica->output = replica->gradient;
    replica->host_gradient = shared ? replica->gradient : gt_pool_host(pool, values, sizeof(float));
    replica->host_weights = shared ? replica->weights : gt_pool_host(pool, values, sizeof(float));
    replica->result = replica->host_weights;
    replica->slots = gt_optimizer_slots(&workload->train);
    replica->optimizer = gt_pool_host(pool, (size_t)replica->slots * values, sizeof(float));
    replica->accumulated = gt_pool_host(pool, values, sizeof(float));
    replica->samples = gt_pool_host(pool, max_batch, sizeof(uint32_t));
    GT_TRY(gt_pool_check(pool, error));
    GT_TRY(gt_model_create(&workload->train, workload->dataset, max_batch, replica->engine->gemm,
                           &replica->model, error));
    gt_model_initialize(replica->model, (uint64_t)scenario->seed, replica->host_weights);
    gt_replica_upload(replica, replica->weights, replica->host_weights, gt_all_values(replica));
    return gt_sampler_create(&workload->train, workload->dataset, scenario->cluster.ranks,
                             (uint64_t)scenario->seed, &replica->sampler, error);
}

gt_status gt_replica_init(gt_replica *replica, const gt_scenario *scenario, gt_engine *engine,
                          const gt_buckets *buckets, gt_pool *pool) {
    bool holds_values = pool->device->holds_values;
    *replica = (gt_replica){.scenario = scenario,
                            .engine = engine,
                            .buckets = buckets,
                            .trains = scenario->workload.trains && holds_values,
                            .loss = NAN,
                            .batch = (int)scenario->workload.batch,
                            .shard = engine->first_rank,
                            .weight = 1};
    replica->gradient = gt_pool_device(pool, buckets->values, sizeof(float));
    replica->weights = gt_pool_device(pool, buckets->values, sizeof(float));
    if (replica->trains)
        return init_training(replica, pool);
    replica->output = gt_pool_device(pool, buckets->values, sizeof(float));
    if (holds_values)
        fill_synthetic(replica, pool);
    return gt_pool_check(pool, engine->error);
}

void gt_replica_free(gt_replica *replica) {
    if (replica->model)
        gt_model_destroy(replica->model);
    if (replica->sampler)
        gt_sampler_destroy(replica->sampler);
}

void gt_replica_upload(gt_replica *replica, float *device, const float *host, gt_range range) {
    gt_device *compute = replica->engine->device[GT_STREAM_COMPUTE];
    if (replica->trains)
        compute->upload(compute, device + range.offset, host + range.offset,
                        range.count * sizeof(float));
}

void gt_replica_download(gt_replica *replica, float *host, const float *device, gt_range range) {
    gt_device *compute = replica->engine->device[GT_STREAM_COMPUTE];
    if (replica->trains)
        compute->download(compute, host + range.offset, device + range.offset,
                          range.count * sizeof(float));
}

void gt_replica_read_weights(gt_replica *replica, gt_range range) {
    if (replica->user_model)
        replica->user_model->read_weights(replica->copy, range.offset, range.count,
                                          replica->host_weights + range.offset);
}

void gt_replica_write_weights(gt_replica *replica, gt_range range) {
    if (replica->user_model)
        replica->user_model->write_weights(replica->copy, range.offset, range.count,
                                           replica->host_weights + range.offset);
    else
        gt_replica_upload(replica, replica->weights, replica->host_weights, range);
}

static void forward(gt_replica *replica, int micro_batch) {
    size_t batch = (size_t)replica->batch;
    gt_sampler_draw(replica->sampler, replica->shard, replica->position, batch, replica->samples);
    replica->position += batch;
    double loss = gt_model_forward(replica->model, replica->host_weights, replica->samples, batch);
    replica->loss =
        micro_batch == 0 ? loss : (replica->loss * micro_batch + loss) / (micro_batch + 1);
}

/* Adds the earlier micro-batches' sum to a range of the gradient, and keeps the result if more are
 * to come. */
static void add_up(gt_replica *replica, int micro_batch, gt_range range) {
    float *restrict gradient = replica->host_gradient + range.offset;
    float *restrict sum = replica->accumulated + range.offset;
    if (micro_batch > 0)
        for (size_t i = 0; i < range.count; i++)
            gradient[i] += sum[i];
    if (micro_batch + 1 < replica->scenario->strategy.accumulate)
        memcpy(sum, gradient, range.count * sizeof(float));
}

static void backward(gt_replica *replica, const gt_op *op) {
    const gt_strategy *strategy = &replica->scenario->strategy;
    gt_range range = gt_op_values(replica, op);
    gt_model_backward(replica->model, replica->host_weights,
                      replica->buckets->items[op->bucket + op->bucket_count - 1].ready,
                      replica->host_gradient);
    if (!gt_reduces_each_micro_batch(strategy)) {
        add_up(replica, op->micro_batch, range);
        if (op->micro_batch + 1 < strategy->accumulate)
            return;
    }
    float factor = replica->weight / (float)strategy->accumulate,
          *gradient = replica->host_gradient + range.offset;
    if (factor != 1)
        for (size_t i = 0; i < range.count; i++)
            gradient[i] *= factor;
    gt_replica_upload(replica, replica->gradient, replica->host_gradient, range);
}

void gt_replica_pass(gt_replica *replica, const gt_op *op) {
    if (replica->trains && op->task == GT_TASK_BACKWARD)
        backward(replica, op);
    else if (replica->trains &&
             op->bucket == 0) /* a real model runs whole, once it has all its weights */
        forward(replica, op->micro_batch);
}

void gt_replica_accumulate(gt_replica *replica, int micro_batch, gt_range range) {
    if (!replica->trains)
        return;
    gt_replica_download(replica, replica->host_gradient, replica->output, range);
    add_up(replica, micro_batch, range);
    gt_replica_upload(replica, replica->output, replica->host_gradient, range);
}

void gt_replica_optimize(gt_replica *replica, gt_range range, int64_t update, float scale) {
    if (!replica->trains)
        return;
    const gt_scenario *scenario = replica->scenario;
    const gt_train_config *config = &scenario->workload.train;
    /* An asynchronous server makes an update for each rank's push. */
    bool per_push =
        scenario->strategy.kind == GT_PARAMETER_SERVER && scenario->strategy.mode != GT_SERVER_SYNC;
    double rate = gt_learning_rate(config, update / (per_push ? scenario->cluster.ranks : 1),
                                   scenario->steps);
    gt_replica_download(replica, replica->host_gradient, replica->output, range);
    gt_optimizer_step(config, update, rate, scale, replica->host_gradient + range.offset,
                      replica->host_weights + range.offset,
                      replica->optimizer + (size_t)replica->slots * range.offset, range.count);
}

double gt_replica_square_norm(gt_replica *replica, gt_range range) {
    if (!replica->trains)
        return 0;
    gt_replica_download(replica, replica->host_gradient, replica->output, range);
    return gt_square_norm(replica->host_gradient + range.offset, range.count);
}

float gt_applied_share(const gt_replica *replica, double square_norm, float scale) {
    if (!isfinite(square_norm))
        return 0;
    return square_norm == 0
               ? 1
               : gt_clip_scale(&replica->scenario->workload.train, square_norm * scale * scale);
}

float gt_replica_update(gt_replica *replica, gt_range range, int64_t update, float scale) {
    float share = gt_applied_share(replica, gt_replica_square_norm(replica, range), scale);
    if (share > 0)
        gt_replica_optimize(replica, range, update, scale * share);
    return share;
}
