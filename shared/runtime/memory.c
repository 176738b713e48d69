/* Finds the peak of each stage's program, and compares it with the stage's GPUs. */
#include "runtime/memory.h"

#include "runtime/step_programs.h"

double gt_needed_bytes(const gt_workload *workload, double peak_bytes) {
    const gt_software_stack *stack = &workload->language.stack;
    return peak_bytes * (1 + stack->reserved_share) + stack->runtime_bytes;
}

static const gt_gpu *smallest_gpu(const gt_cluster *cluster, gt_axis stages, int stage) {
    const gt_gpu *smallest = NULL;
    for (const gt_node_group *group = cluster->groups;
         group < cluster->groups + cluster->group_count; group++) {
        int first = group->first_rank / stages.stride;
        int last = (group->first_rank + (int)(group->count * group->gpus) - 1) / stages.stride;
        bool runs_stage =
            ((stage - first) % stages.size + stages.size) % stages.size <= last - first;
        if (runs_stage && (!smallest || group->gpu.memory_bytes < smallest->memory_bytes))
            smallest = &group->gpu;
    }
    return smallest;
}

/* Once a pipeline is full, further micro-batches repeat what it has seen. */
static int64_t enough_micro_batches(const gt_scenario *scenario) {
    const gt_layout *layout = &scenario->layout;
    int64_t all = scenario->strategy.accumulate, enough = 4 * layout->pp;
    bool grows = layout->schedule == GT_GPIPE ||
                 (layout->schedule == GT_INTERLEAVED && all % layout->pp != 0);
    return !scenario->workload.layered || grows || all < enough ? all : enough;
}

static gt_status find_fullest(const gt_scenario *scenario, const gt_step_programs *programs,
                              gt_memory_need *fullest, gt_error *error) {
    *fullest = (gt_memory_need){0};
    for (int part = 0; part < programs->count; part++) {
        for (int stage = 0; stage < programs->mesh.roles.size; stage++) {
            gt_memory_need need = {
                .stage = stage,
                .gpu = smallest_gpu(&scenario->cluster, programs->mesh.roles, stage)};
            GT_TRY(gt_program_peak(&programs->parts[part].roles[stage], &need.peak, error));
            need.needed_bytes =
                gt_needed_bytes(&scenario->workload, need.peak.bytes) +
                scenario->workload.language.stack.fragmentation * need.peak.largest_scratch_bytes;
            if (!fullest->gpu || need.needed_bytes / need.gpu->memory_bytes >
                                     fullest->needed_bytes / fullest->gpu->memory_bytes)
                *fullest = need;
        }
    }
    return GT_OK;
}

gt_status gt_find_memory_need(const gt_scenario *scenario, gt_memory_need *need, gt_error *error) {
    gt_scenario shortened = *scenario;
    shortened.strategy.accumulate = enough_micro_batches(scenario);
    shortened.detail = GT_DETAIL_AUTO;
    gt_step_programs programs;
    gt_status status = gt_step_programs_build(&programs, &shortened, true, error);
    if (status == GT_OK)
        status = find_fullest(scenario, &programs, need, error);
    gt_step_programs_free(&programs);
    return status;
}
