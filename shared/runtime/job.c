/* Hands each endpoint to its strategy. */
#include "runtime/job.h"

#include "runtime/loop.h"
#include "runtime/server/server.h"
#include "runtime/server/worker.h"

bool gt_job_folds(const gt_scenario *scenario) {
    return scenario->strategy.kind != GT_PARAMETER_SERVER;
}

bool gt_job_sends_messages(const gt_scenario *scenario) {
    return !gt_job_folds(scenario) || scenario->policy_count > 0 || gt_moves_members(scenario);
}

gt_status gt_run_job(const gt_scenario *scenario, const gt_job_options *options,
                     gt_engine *engine) {
    if (gt_job_folds(scenario))
        return gt_run_loop(scenario, options, engine);
    return engine->first_rank < scenario->cluster.ranks ? gt_run_worker(scenario, options, engine)
                                                        : gt_run_server(scenario, options, engine);
}
