/* The exchange of reports: a binomial gather to the first member, and a broadcast from it. */
#include "exec/mpi/process.h"

static gt_status pass(gt_process *process, bool sends, int peer, gt_report *reports, int count) {
    MPI_Request request;
    gt_post(process, sends, peer, GT_TAG_AGREEMENT, reports, (size_t)count * sizeof *reports,
            &request);
    return gt_await(process, 1, &request, MPI_STATUSES_IGNORE, peer);
}

/* The members from `first` on that a subtree of this span covers. */
static int covered(const gt_group *group, int first, int span) {
    return first + span <= group->count ? span : group->count - first;
}

gt_status gt_mpi_agree(gt_engine *engine, const gt_group *group, gt_report *reports, bool timed) {
    (void)timed;
    gt_process *process = gt_process_of(engine);
    gt_report *bundle = process->bundle;
    int own = gt_member_of(group, engine->first_rank), ranks = group->cluster->ranks, span = 1;
    double start_s = gt_process_now(process);
    bundle[own] = reports[engine->first_rank];
    for (; span < group->count && !(own & span); span *= 2)
        if (own + span < group->count)
            GT_TRY(pass(process, false, group->ranks[own + span], &bundle[own + span],
                        covered(group, own + span, span)));
    if (own == 0) {
        for (int m = 0; m < group->count; m++)
            reports[group->ranks[m]] = bundle[m];
    } else {
        int parent = group->ranks[own - span];
        GT_TRY(pass(process, true, parent, &bundle[own], covered(group, own, span)));
        GT_TRY(pass(process, false, parent, reports, ranks));
    }
    while ((span /= 2) > 0)
        if (own + span < group->count)
            GT_TRY(pass(process, true, group->ranks[own + span], reports, ranks));

    gt_add_span(process, GT_STREAM_GRADIENTS, "agree", -1, start_s, gt_process_now(process));
    return GT_OK;
}
