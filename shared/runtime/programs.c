/* Gives the builder a scenario's model, layout and strategy. */
#include "runtime/programs.h"

#include "formats/reader.h"

/* Fusing moves exchanges within a pass, and so changes a little what they contend with. It is kept
 * for steps that need it. */
enum { MOST_UNFUSED_PASSES = 512 };

bool gt_fuses_layers(const gt_scenario *scenario) {
    const gt_layered_model *model = &scenario->workload.model;
    return !model->by_tensor && scenario->detail == GT_DETAIL_AUTO &&
           model->count * scenario->strategy.accumulate > MOST_UNFUSED_PASSES;
}

gt_fragment_turn gt_turn_of(const gt_strategy *strategy, int64_t round_steps, int fragment) {
    int64_t first = round_steps * fragment / strategy->fragments,
            steps = round_steps * (fragment + 1) / strategy->fragments - first;
    /* Only a last round that is cut short has less room than the delay. */
    return (gt_fragment_turn){
        .first = first, .steps = steps, .delay = strategy->delay < steps ? strategy->delay : steps};
}

static gt_status check_island_parts(const gt_programs *programs, gt_error *error) {
    const gt_scenario *scenario = programs->scenario;
    const gt_buckets *buckets = &programs->partition.buckets[0][GT_DENSE_WEIGHTS].whole;
    int parts = gt_outer_parts(&programs->partition, GT_DENSE_WEIGHTS);
    for (int b = 0; scenario->workload.model.by_tensor && b < buckets->count; b++)
        if (buckets->items[b].range.count < (size_t)parts)
            return GT_FAIL_IN(
                error, gt_place_of(gt_yaml_get(scenario->document.root, "strategy"), "island"),
                "a bucket of %zu values cannot be divided among %d ranks; use a larger 'bucket'",
                buckets->items[b].range.count, parts);
    return GT_OK;
}

gt_status gt_programs_init(gt_programs *programs, const gt_scenario *scenario, int rank,
                           bool holds_values, gt_pool *pool, gt_error *error) {
    const gt_workload *workload = &scenario->workload;
    const gt_layout *layout = &scenario->layout;
    gt_real_model real = {.rank = rank,
                          .stand_in = workload->stands_in ? &workload->trained : NULL,
                          .whole_matrices = gt_codec_uses_shapes(&scenario->compression.spec)};
    programs->scenario = scenario;
    programs->step = scenario->program.roles ? &scenario->program : &programs->built;
    programs->setup = (gt_step_setup){
        .workload = workload,
        .strategy = &scenario->strategy,
        .partition = &programs->partition,
        .fuses = !holds_values && gt_fuses_layers(scenario),
        .reduce = {.compression = &scenario->compression,
                   .workload = workload,
                   .algorithm = scenario->strategy.algorithm,
                   .kernel_launch_s = scenario->cluster.network.transport.kernel_launch_s,
                   .value_bytes = sizeof(float),
                   .members =
                       layout->has_outer_steps ? (int)layout->islands : scenario->cluster.ranks,
                   .compress = true}};
    if (scenario->program.roles && holds_values)
        return GT_FAIL_IN(
            error, gt_place_of(gt_yaml_get(scenario->document.root, "workload"), "program"),
            "a program from a file has no values, so it can only be timed, by a plain `sim`");
    GT_TRY(gt_partition_init(&programs->partition, &workload->model, layout, &scenario->strategy,
                             holds_values && workload->trains ? &real : NULL, pool, error));
    if (!layout->has_outer_steps)
        return GT_OK;
    programs->exchanges =
        gt_pool_host(pool, (size_t)scenario->strategy.fragments, sizeof(gt_program));
    GT_TRY(gt_pool_check(pool, error));
    return check_island_parts(programs, error);
}

static double count_ops(const gt_program *program) {
    double count = 0;
    for (int role = 0; role < program->mesh.role_count; role++)
        count += program->roles[role].count;
    return count;
}

gt_status gt_programs_build(gt_programs *programs, int64_t round_steps, gt_error *error) {
    const gt_strategy *strategy = &programs->scenario->strategy;
    /* No decision changes a local step. */
    if (programs->step == &programs->built && (!programs->exchanges || !programs->built.roles))
        GT_TRY(gt_build_step(&programs->built, &programs->setup, error));
    double operations = 0;
    for (int f = 0; programs->exchanges && f < strategy->fragments; f++) {
        GT_TRY(gt_build_outer_step(&programs->exchanges[f], &programs->setup, programs->step, f,
                                   (int)gt_turn_of(strategy, round_steps, f).delay, error));
        if ((operations += count_ops(&programs->exchanges[f])) > GT_MAX_OPS)
            return gt_fail_too_many_ops(error);
    }
    return GT_OK;
}

gt_status gt_programs_build_alone(gt_programs *programs, gt_error *error) {
    gt_step_setup setup = programs->setup;
    setup.alone = true;
    return gt_build_step(&programs->alone, &setup, error);
}

void gt_programs_free(gt_programs *programs) {
    gt_program_free(&programs->built);
    gt_program_free(&programs->alone);
    gt_program_free(&programs->rejoin);
    for (int f = 0; programs->exchanges && f < programs->scenario->strategy.fragments; f++)
        gt_program_free(&programs->exchanges[f]);
}

static double sum_over_round(const gt_programs *programs, double (*bytes_of)(const gt_program *)) {
    double bytes = bytes_of(programs->step);
    for (int f = 0; programs->exchanges && f < programs->scenario->strategy.fragments; f++)
        bytes += bytes_of(&programs->exchanges[f]);
    return bytes;
}

double gt_round_payload_bytes(const gt_programs *programs) {
    return sum_over_round(programs, gt_program_payload_bytes);
}

double gt_round_raw_bytes(const gt_programs *programs) {
    return sum_over_round(programs, gt_program_raw_bytes);
}
