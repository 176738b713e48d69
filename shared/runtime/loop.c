/* The synchronous step loop, which every engine runs. */
#include "runtime/loop.h"

#include "runtime/losses.h"
#include "runtime/membership.h"
#include "runtime/observe.h"
#include "runtime/policy_setup.h"
#include "runtime/resume.h"
#include "runtime/round.h"
#include "runtime/saved_state.h"
#include "runtime/values.h"
#include "runtime/verify.h"
#include "runtime/virtual_values.h"
#include "runtime/whole_job.h"

#include <math.h>

/* The replica, and the reducer of its dense buckets. */
static gt_status init_values(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    gt_programs *programs = &loop->programs;
    gt_engine *engine = loop->engine;
    gt_pool *pool = &loop->pool;
    bool trains = scenario->workload.trains && pool->device->holds_values;
    int stage = gt_role_of(&programs->partition.mesh, engine->first_rank);
    gt_reduced_weights dense = gt_reduced_weights_of(&programs->setup, stage, GT_DENSE_WEIGHTS);
    gt_reducer_options reducing = gt_reducer_options_of(scenario, engine, dense.setup.members);
    reducing.may_feed_back = !trains;
    reducing.trains = trains;
    loop->buckets = programs->partition.buckets[stage][GT_DENSE_WEIGHTS];
    if (loop->options->replicas)
        reducing.commons = gt_virtual_values_init(loop, &dense.setup);
    else
        GT_TRY(gt_replica_init(&loop->replica, scenario, engine,
                               trains ? &loop->buckets.whole : dense.buckets, pool));
    gt_reducer_init(&loop->reducer, &dense.setup, dense.buckets, &reducing, pool);
    if (reducing.commons)
        GT_TRY(gt_pool_check(reducing.commons->pool, engine->error));
    GT_TRY(gt_pool_check(pool, engine->error));
    gt_reducer_attach(&loop->reducer, loop->replica.gradient, loop->replica.output);
    return pool->device->holds_values ? gt_values_init(loop) : GT_OK;
}

static gt_status init(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    gt_engine *engine = loop->engine;
    gt_pool *pool = &loop->pool;
    gt_policy_setup setup;
    GT_TRY(gt_policy_setup_of(scenario, pool, &setup, engine->error));
    GT_TRY(gt_controller_init(&loop->controller, scenario->policies, scenario->policy_count, &setup,
                              gt_publish_action, loop, engine->error));
    GT_TRY(gt_programs_init(&loop->programs, scenario, engine->first_rank,
                            pool->device->holds_values, pool, engine->error));
    if (gt_moves_members(scenario))
        GT_TRY(gt_programs_build_alone(&loop->programs, engine->error));
    GT_TRY(init_values(loop));
    if (gt_policy_that_needs_loss(scenario) && !loop->replica.trains)
        return GT_FAIL(engine->error, GT_ERR_INPUT,
                       "policy %s needs the loss, and nothing is trained here; give workload.train "
                       "and, to simulate, --numeric",
                       gt_policy_that_needs_loss(scenario));
    loop->round =
        gt_pool_host(pool, 2 * (size_t)scenario->strategy.fragments + 1, sizeof *loop->round);
    gt_evaluator_init(&loop->evaluator, &loop->replica, pool);
    gt_checkpoints_init(&loop->checkpoints, gt_checkpoint_setup_of(scenario, loop->options, engine),
                        pool);
    loop->commits = gt_commits_rounds(scenario);
    loop->outlives_leader = engine->snapshots;
    gt_membership_init(loop);
    gt_observations_init(loop, loop->options->keeps_observations && scenario->policy_count > 0);
    GT_TRY(gt_pool_check(pool, engine->error));
    gt_group_assign(&loop->group, NULL);
    if (loop->options->checkpoint_folder || engine->snapshots)
        gt_describe_loop_state(loop, &loop->checkpoints.state);
    return gt_state_check(&loop->checkpoints.state, engine->error);
}

/* Real payloads are counted only where every rank has the same buckets. */
static double payload_bytes_of(const gt_loop *loop) {
    if (loop->pool.device->holds_values && !gt_has_axes(&loop->scenario->layout))
        return gt_reducer_payload_bytes(&loop->reducer);
    return gt_round_payload_bytes(&loop->programs);
}

/* Makes the programs and the reducers follow the policies' decision. */
static gt_status prepare_round(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    int64_t first = loop->progress.step, left = scenario->steps - first,
            steps = scenario->layout.has_outer_steps ? scenario->strategy.local_steps : 1;
    loop->round_steps = left > 0 && left < steps ? left : steps;
    bool changed = gt_follow_decision(loop, first + loop->round_steps - 1);
    if (loop->pool.device->holds_values)
        gt_tell_reducers(loop, gt_chosen_ranks(loop));
    return changed ? gt_programs_build(&loop->programs, loop->round_steps, loop->engine->error)
                   : GT_OK;
}

static gt_status train(gt_loop *loop) {
    gt_submission step = gt_submission_of(loop, loop->programs.step, loop->progress.step);
    step.bindings = gt_member_bindings(loop);
    return gt_submit(loop->engine, &step, 1);
}

/* The place, among the member islands, of the first that has the shared weights. */
static int first_to_have_stayed(const gt_controller *controller) {
    int place = 0;
    for (int i = 0; !controller->decision.member[i] || !controller->was_member[i]; i++)
        place += controller->decision.member[i];
    return place;
}

/* Each fragment's turn is some local steps and then its exchange, which takes the rest of them. */
static gt_status train_islands(gt_loop *loop) {
    const gt_strategy *strategy = &loop->scenario->strategy;
    gt_programs *programs = &loop->programs;
    int64_t first = loop->progress.step;
    gt_submission *next = loop->round, common = gt_submission_of(loop, NULL, first);
    common.bindings = gt_member_bindings(loop);
    if (loop->rejoin_due) {
        GT_TRY(gt_build_rejoin(&programs->rejoin, &programs->setup,
                               first_to_have_stayed(&loop->controller), loop->engine->error));
        *next++ = gt_submission_like(common, &programs->rejoin, first, 1);
        loop->rejoin_due = false;
    }
    for (int f = 0; f < strategy->fragments; f++) {
        gt_fragment_turn turn = gt_turn_of(strategy, loop->round_steps, f);
        int64_t start = first + turn.first, alone = turn.steps - turn.delay;
        if (alone > 0)
            *next++ = gt_submission_like(common, programs->step, start, alone);
        /* An exchange without steps of its own is the end of the step before. */
        *next++ = gt_submission_like(common, &programs->exchanges[f],
                                     start + alone - (turn.delay == 0 && start + alone > first), 1);
    }
    return gt_submit(loop->engine, loop->round, (int)(next - loop->round));
}

static gt_status evaluate(gt_loop *loop) {
    gt_progress *progress = &loop->progress;
    double start_s = loop->engine->now(loop->engine);
    progress->evaluated_step = progress->step;
    GT_TRY(gt_complete_weights(loop));
    if (gt_keeps_records(loop))
        GT_TRY(gt_evaluator_take(&loop->evaluator, progress->step, progress->time_s));
    loop->aside_s += loop->engine->now(loop->engine) - start_s;
    return GT_OK;
}

static void skip_ahead(gt_loop *loop) {
    gt_progress *progress = &loop->progress;
    gt_rounds round = {.steps = loop->round_steps,
                       .seconds = progress->step_s * (double)loop->round_steps,
                       .samples = loop->round_samples};
    gt_rounds skipped = gt_whole_job_add(loop->options->whole_job, round);
    progress->step += skipped.steps;
    progress->time_s += skipped.seconds;
    loop->engine->skip(loop->engine, skipped.seconds);
}

/* What a loss costs the others shows in the next round's time. */
static gt_status end_round(gt_loop *loop) {
    gt_usage usage;
    GT_TRY(gt_exchange_reports(loop, payload_bytes_of(loop), &usage));
    double pause_s = gt_notice_failures(loop);
    GT_TRY(gt_conclude_round(loop, loop->round_steps, gt_round_raw_bytes(&loop->programs), &usage));
    if (loop->progress.stopped ||
        (loop->progress.step == loop->scenario->steps && !loop->options->whole_job))
        return GT_OK;
    pause_s += gt_commit_round(loop);
    return pause_s > 0 ? loop->engine->pause(loop->engine, pause_s) : GT_OK;
}

static gt_status run_round(gt_loop *loop) {
    gt_progress *progress = &loop->progress;
    int64_t before = progress->step;
    GT_TRY(prepare_round(loop));
    GT_TRY(loop->scenario->layout.has_outer_steps ? train_islands(loop) : train(loop));
    GT_TRY(end_round(loop));
    loop->aside_s = 0;
    if (gt_evaluation_due(&loop->replica, before, progress->step))
        GT_TRY(evaluate(loop));
    GT_TRY(gt_regroup(loop));
    progress->memory_in_use = loop->reducer.memory_in_use;
    if (loop->options->whole_job)
        skip_ahead(loop);
    return gt_keep_round(loop);
}

static bool goes_on(const gt_loop *loop) {
    if (loop->options->whole_job)
        return !gt_whole_job_done(loop->options->whole_job);
    return loop->progress.step < loop->scenario->steps && !loop->progress.stopped &&
           !loop->left_behind;
}

static gt_status conclude(gt_loop *loop) {
    gt_engine *engine = loop->engine;
    GT_TRY(gt_dismiss_excluded(loop));
    if (!loop->replica.trains)
        return loop->scenario->compression.spec.compressor->lossless ? gt_verify_reduction(loop)
                                                                     : GT_OK;
    if (loop->progress.evaluated_step != loop->progress.step)
        GT_TRY(evaluate(loop));
    gt_final_record final = {loop->options->replicas ? gt_virtual_finish(loop)
                                                     : gt_weights_hash(&loop->replica)};
    GT_TRY(gt_all_equal(loop, final.weights_hash, &final.replicas_identical));
    if (gt_keeps_records(loop))
        engine->publish(engine,
                        &(gt_record){GT_RECORD_FINAL, loop->progress.step, &final, sizeof final});
    return GT_OK;
}

static gt_status run(gt_loop *loop) {
    gt_progress *progress = &loop->progress;
    GT_TRY(init(loop));
    GT_TRY(gt_recovers(loop) ? GT_OK : gt_rehearse(loop));
    GT_TRY(gt_resume_or_start(loop));
    GT_TRY(gt_recovers(loop) ? GT_OK : gt_take_snapshot(loop));
    GT_TRY(loop->engine->start_clock(loop->engine, progress->time_s));
    int64_t first = progress->step;
    GT_TRY(gt_regroup(loop));
    if (progress->step > first) /* this rank was out from the start, and has now returned */
        GT_TRY(gt_keep_round(loop));
    while (goes_on(loop))
        GT_TRY(run_round(loop));
    if (!loop->left_behind)
        GT_TRY(conclude(loop));
    gt_evaluator_flush(&loop->evaluator);
    return GT_OK;
}

gt_status gt_run_loop(const gt_scenario *scenario, const gt_job_options *options,
                      gt_engine *engine) {
    gt_loop loop = {.scenario = scenario,
                    .options = options,
                    .engine = engine,
                    .pool = {.device = engine->device[GT_STREAM_COMPUTE]}};
    gt_status status = run(&loop);
    engine->settle(engine, status);
    if (engine->snapshots && loop.evaluator.count > 0) /* the job may yet go on */
        gt_evaluator_flush(&loop.evaluator);
    gt_programs_free(&loop.programs);
    gt_replica_free(&loop.replica);
    gt_checkpoints_free(&loop.checkpoints);
    gt_controller_free(&loop.controller);
    gt_pool_free(&loop.pool);
    return status;
}
