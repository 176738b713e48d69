/* Builds a scenario's programs without an engine. */
#include "runtime/first_programs.h"

#include "parallel/parameter_server.h"

static void list(gt_first_programs *first, const char *title, const gt_program *program) {
    first->parts[first->count++] = (gt_titled_program){.title = title, .program = program};
}

static gt_status build_for_servers(gt_first_programs *first, const gt_scenario *scenario,
                                   gt_error *error) {
    const gt_strategy *strategy = &scenario->strategy;
    gt_partition *partition = &first->programs.partition;
    gt_step_setup *setup = &first->programs.setup;
    bool synchronous = strategy->mode == GT_SERVER_SYNC,
         combines = synchronous && strategy->combines;
    gt_pieces pieces;
    gt_pieces_init(&pieces, &partition->buckets[0][GT_DENSE_WEIGHTS].whole, (int)strategy->servers,
                   &first->pool);
    GT_TRY(gt_pool_check(&first->pool, error));
    list(first, "a worker, before it waits for new weights", &first->served[0]);
    list(first, "a worker, once they have come", &first->served[1]);
    list(first, "server 0, for each update", &first->served[2]);
    setup->reduce.members = combines ? (int)scenario->cluster.groups[0].gpus : 1;
    partition->mesh.groups[GT_AXIS_DATA].ranks.size = setup->reduce.members;
    GT_TRY(gt_build_push(&first->served[0], setup, &pieces, true, error));
    GT_TRY(gt_build_after_pull(&first->served[1], setup, &pieces, error));
    setup->reduce.members = combines      ? scenario->cluster.nodes
                            : synchronous ? scenario->cluster.ranks
                                          : 1;
    return gt_build_apply(&first->served[2], setup, &pieces, 0, error);
}

gt_status gt_first_programs_build(gt_first_programs *first, const gt_scenario *scenario,
                                  gt_extent extent, gt_error *error) {
    bool outline = extent != GT_WHOLE_PROGRAMS;
    const gt_strategy *strategy = &scenario->strategy;
    gt_programs *programs = &first->programs;
    *first = (gt_first_programs){0};
    GT_TRY(gt_programs_init(programs, scenario, 0, false, &first->pool, error));
    programs->setup.outline = outline;
    if (strategy->kind == GT_PARAMETER_SERVER)
        return build_for_servers(first, scenario, error);
    list(first, programs->exchanges ? "each local step" : "each step", programs->step);
    if (programs->exchanges) /* fragments are equal, so the first stands for all */
        list(first, strategy->fragments > 1 ? "the first fragment's outer step" : "the outer step",
             programs->exchanges);
    /* One step of delay needs as much memory as several. */
    return gt_programs_build(programs, outline ? strategy->fragments : strategy->local_steps,
                             error);
}

void gt_first_programs_free(gt_first_programs *first) {
    for (int part = 0; part < GT_MAX_STEP_PARTS; part++)
        gt_program_free(&first->served[part]);
    gt_programs_free(&first->programs);
    gt_pool_free(&first->pool);
}
