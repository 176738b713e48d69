/* What a scenario asks of the reducer and of checkpoints. */
#include "runtime/step_setup.h"

double gt_codec_signature(const gt_reduce_setup *setup, int64_t step) {
    gt_codec_call call = {.count = 1 << 30, .level = setup->level, .step = (uint64_t)step};
    return (double)gt_codec_expected_bytes(&setup->compression->spec, &call, 1);
}

gt_reducer_options gt_reducer_options_of(const gt_scenario *scenario, const gt_engine *engine,
                                         int members) {
    return (gt_reducer_options){.rank = engine->first_rank,
                                .seed = (uint64_t)scenario->seed,
                                .least_members = gt_moves_members(scenario) ? 1 : members,
                                .devices = engine->device,
                                .error = engine->error};
}

gt_checkpoint_setup gt_checkpoint_setup_of(const gt_scenario *scenario,
                                           const gt_job_options *options, const gt_engine *engine) {
    return (gt_checkpoint_setup){
        .folder = options->checkpoint_folder,
        .every = options->checkpoint_every,
        .last_step = scenario->steps,
        .fingerprint = options->checkpoint_folder ? gt_scenario_fingerprint(scenario) : 0,
        .endpoint = engine->first_rank,
        .endpoints = scenario->cluster.endpoints,
        .device = engine->device[GT_STREAM_COMPUTE],
        .error = engine->error};
}
