/* Cuts the node groups where roles or batches change. */
#include "scenario/parts.h"

bool gt_next_part(const gt_scenario *scenario, const gt_mesh *mesh, gt_job_part *part) {
    int first = part->first_rank + part->ranks, end = first;
    if (first == scenario->cluster.ranks)
        return false;
    *part = (gt_job_part){.first_rank = first,
                          .role = gt_role_of(mesh, first),
                          .batch = gt_first_batch(scenario, first),
                          .group = gt_group_of_rank(&scenario->cluster, first)};
    int limit = part->group->first_rank + (int)(part->group->count * part->group->gpus);
    int stride = scenario->layout.batches ? 1 : mesh->role_count > 1 ? mesh->roles.stride : limit;
    while (end < limit && gt_role_of(mesh, end) == part->role &&
           gt_first_batch(scenario, end) == part->batch)
        end += stride - end % stride;
    part->ranks = (end < limit ? end : limit) - first;
    return true;
}
