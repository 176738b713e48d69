/* Scores weights on held-out data. */
#include "runtime/evaluator.h"

#include "base/hash.h"

/* A loss this many times the untrained model's does not come back. */
static const double DIVERGED_RATIO = 1e4;

void gt_evaluator_init(gt_evaluator *evaluator, gt_replica *replica, gt_pool *pool) {
    *evaluator = (gt_evaluator){replica};
    if (replica->model)
        evaluator->snapshots =
            gt_pool_host(pool, GT_SNAPSHOTS * replica->buckets->values, sizeof(float));
}

bool gt_evaluation_due(const gt_replica *replica, int64_t before, int64_t after) {
    int64_t every = replica->scenario->workload.evaluate_every;
    return replica->trains && after / every > before / every;
}

static void record_score(gt_evaluator *evaluator, int64_t steps, double time_s,
                         gt_evaluation score) {
    gt_engine *engine = evaluator->replica->engine;
    const gt_target *target = &evaluator->replica->scenario->target;
    gt_evaluation_record record = {time_s, score.loss, score.accuracy, score.baseline_loss};
    engine->publish(engine, &(gt_record){GT_RECORD_EVALUATION, steps, &record, sizeof record});
    double level = gt_level_of(target, score.loss, score.accuracy);
    evaluator->stop |=
        target->stop &&
        (level <= gt_target_level(target) ||
         (target->gives_up && target->gives_up(target->context, steps, time_s, level)));
}

/* A streaming island's copy holds the shared weights for the while. */
static gt_status score_user_model(gt_evaluator *evaluator, int64_t steps, double time_s) {
    gt_replica *replica = evaluator->replica;
    const gt_user_model *model = replica->user_model;
    gt_evaluation score = {.accuracy = NAN, .baseline_loss = NAN};
    bool borrows = replica->result != replica->host_weights;
    if (borrows) {
        gt_replica_read_weights(replica, gt_all_values(replica));
        model->write_weights(replica->copy, 0, replica->buckets->values, replica->result);
    }
    GT_TRY(
        gt_user_model_status(model->evaluate(replica->copy, &score.loss), replica->engine->error));
    if (borrows)
        gt_replica_write_weights(replica, gt_all_values(replica));
    record_score(evaluator, steps, time_s, score);
    return GT_OK;
}

gt_status gt_evaluator_take(gt_evaluator *evaluator, int64_t steps, double time_s) {
    const gt_replica *replica = evaluator->replica;
    size_t values = replica->buckets->values;
    if (replica->user_model)
        return score_user_model(evaluator, steps, time_s);
    memcpy(evaluator->snapshots + (size_t)evaluator->count * values, replica->result,
           values * sizeof(float));
    evaluator->steps[evaluator->count] = steps;
    evaluator->times_s[evaluator->count++] = time_s;
    if (evaluator->count == GT_SNAPSHOTS || replica->scenario->target.stop)
        gt_evaluator_flush(evaluator);
    return GT_OK;
}

void gt_evaluator_flush(gt_evaluator *evaluator) {
    const gt_replica *replica = evaluator->replica;
    for (int i = 0; i < evaluator->count; i++)
        record_score(evaluator, evaluator->steps[i], evaluator->times_s[i],
                     gt_model_evaluate(replica->model, evaluator->snapshots +
                                                           (size_t)i * replica->buckets->values));
    evaluator->count = 0;
}

uint64_t gt_weights_hash(const gt_replica *replica) {
    return gt_hash_bytes(0, replica->result, replica->buckets->values * sizeof(float));
}

bool gt_diverged(double loss, double *first_loss) {
    if (*first_loss == 0)
        *first_loss = loss;
    return !isfinite(loss) || loss > DIVERGED_RATIO * fabs(*first_loss);
}
