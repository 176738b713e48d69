/* Finds the peak of each stage's program, at each batch, and compares it with the GPUs that run it.
 */
#include "runtime/memory.h"

#include "runtime/first_programs.h"
#include "scenario/parts.h"
#include "scenario/relayout.h"

double gt_needed_bytes(const gt_workload *workload, double peak_bytes) {
    const gt_software_stack *stack = &workload->language.stack;
    return peak_bytes * (1 + stack->reserved_share) + stack->runtime_bytes;
}

static void note_peak(const gt_scenario *scenario, const gt_job_part *part, int number,
                      const gt_memory_peak *peak, gt_memory_need *need) {
    const gt_node_group *group = part->group;
    double host_bytes = peak->host_bytes * (double)group->gpus,
           bytes = gt_needed_bytes(&scenario->workload, peak->bytes) +
                   scenario->workload.language.stack.fragmentation * peak->largest_scratch_bytes;
    if (number < GT_LISTED_PARTS)
        need->of_parts[number] = fmax(need->of_parts[number], bytes);
    if (!need->gpu ||
        host_bytes * need->host_capacity_bytes > need->host_bytes * group->host_memory_bytes) {
        need->host_bytes = host_bytes;
        need->host_capacity_bytes = group->host_memory_bytes;
    }
    if (need->gpu &&
        bytes / group->gpu.memory_bytes <= need->needed_bytes / need->gpu->memory_bytes)
        return;
    need->peak = *peak;
    need->needed_bytes = bytes;
    need->gpu = &group->gpu;
    need->stage = part->role;
}

/* Of the parts that have this batch. */
static gt_status note_programs(const gt_scenario *scenario, int batch, gt_first_programs *first,
                               gt_memory_need *need, gt_error *error) {
    const gt_mesh *mesh = &first->parts->program->mesh;
    gt_memory_peak *peaks = gt_pool_host(&first->pool, (size_t)mesh->role_count, sizeof *peaks);
    GT_TRY(gt_pool_check(&first->pool, error));
    for (int program = 0; program < first->count; program++) {
        for (int stage = 0; stage < mesh->role_count; stage++)
            GT_TRY(
                gt_role_peak(&first->parts[program].program->roles[stage], &peaks[stage], error));
        gt_job_part part = {0};
        for (int number = 0; gt_next_part(scenario, mesh, &part); number++)
            if (part.batch == batch)
                note_peak(scenario, &part, number, &peaks[part.role], need);
    }
    return GT_OK;
}

static gt_status note_batch(const gt_scenario *scenario, int batch, gt_memory_need *need,
                            gt_error *error) {
    gt_scenario own = *scenario;
    gt_job_shape shape = gt_shape_of(scenario);
    bool is_timed_anew = batch != shape.batch && gt_has_operators(scenario);
    shape.batch = batch;
    shape.layout.batches = NULL;
    int64_t samples = gt_turn_samples(&shape.layout, batch) * scenario->strategy.accumulate;
    gt_status status = is_timed_anew ? gt_reshape(scenario, &shape, samples, &own, error) : GT_OK;
    own.strategy.accumulate = gt_schedule_fullest(&scenario->layout, scenario->strategy.accumulate);
    own.detail = GT_DETAIL_AUTO;
    gt_first_programs first = {0};
    if (status == GT_OK)
        status = gt_first_programs_build(&first, &own, GT_OUTLINES, error);
    if (status == GT_OK)
        status = note_programs(scenario, batch, &first, need, error);
    gt_first_programs_free(&first);
    if (is_timed_anew)
        gt_reshaped_free(&own);
    return status;
}

/* The largest of the workers' batches under `batch`, or 0. */
static int next_batch(const gt_layout *layout, int batch) {
    int next = 0;
    for (int worker = 0; layout->batches && worker < gt_worker_count(layout); worker++)
        if (layout->batches[worker] < batch && layout->batches[worker] > next)
            next = layout->batches[worker];
    return next;
}

gt_status gt_find_memory_need(const gt_scenario *scenario, gt_memory_need *need, gt_error *error) {
    *need = (gt_memory_need){0};
    for (int batch = (int)scenario->workload.batch; batch > 0;
         batch = next_batch(&scenario->layout, batch))
        GT_TRY(note_batch(scenario, batch, need, error));
    return GT_OK;
}
