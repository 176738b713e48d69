/* Builds each stage's program. */
#include "runtime/stages.h"

/* Fusing moves exchanges within a pass, and so changes a little what they contend with. It is kept
 * for steps that need it. */
enum { MOST_UNFUSED_PASSES = 512 };

bool gt_fuses_layers(const gt_scenario *scenario) {
    return scenario->workload.layered && scenario->detail == GT_DETAIL_AUTO &&
           scenario->workload.layered->count * scenario->strategy.accumulate > MOST_UNFUSED_PASSES;
}

gt_status gt_stages_init(gt_stages *stages, const gt_scenario *scenario, bool holds_values,
                         gt_pool *pool, gt_error *error) {
    stages->fuses = !holds_values && gt_fuses_layers(scenario);
    for (int which = 0; which < GT_STAGE_PROGRAMS; which++)
        stages->programs[which] =
            gt_pool_host(pool, (size_t)scenario->layout.pp, sizeof(gt_program));
    return gt_partition_init(&stages->partition, scenario->workload.layered, &scenario->layout,
                             &scenario->strategy, pool, error);
}

gt_status gt_stages_build(gt_stages *stages, gt_stage_program which, const gt_step_setup *setup,
                          gt_error *error) {
    gt_stage_setup own = {.step = setup,
                          .partition = &stages->partition,
                          .fuses = stages->fuses,
                          .outline = stages->outline,
                          .alone = which == GT_STAGE_STEP_ALONE};
    double operations = 0;
    for (; own.stage < stages->partition.layout->pp; own.stage++) {
        gt_program *program = &stages->programs[which][own.stage];
        program->expected_count = own.stage > 0 ? program[-1].count : 0;
        GT_TRY(gt_build_stage_step(program, &own, error));
        if ((operations += program->count) > GT_MAX_OPS)
            return gt_fail_too_many_ops(error);
    }
    return GT_OK;
}

void gt_stages_free(gt_stages *stages) {
    for (int which = 0; which < GT_STAGE_PROGRAMS; which++)
        for (int stage = 0; stages->programs[which] && stage < stages->partition.layout->pp;
             stage++)
            gt_program_free(&stages->programs[which][stage]);
}

double gt_stages_payload_bytes(const gt_stages *stages, gt_stage_program which) {
    double bytes = 0;
    for (int stage = 0; stage < stages->partition.layout->pp; stage++)
        bytes += stages->programs[which][stage].payload_bytes;
    return bytes / (double)stages->partition.layout->pp;
}

double gt_stages_raw_bytes(const gt_stages *stages, const gt_reduce_setup *setup) {
    const gt_partition *partition = &stages->partition;
    double bytes = 0;
    for (int group = 0; group < GT_WEIGHT_GROUPS; group++) {
        gt_reduce_setup own = gt_stage_reduce_setup(setup, partition, group);
        for (int stage = 0; own.members > 1 && stage < partition->layout->pp; stage++)
            bytes += (double)partition->buckets[stage][group].values * own.value_bytes;
    }
    return bytes / (double)partition->layout->pp;
}
