/* Every member has the same reports, and so amends its own copy of the view alike. A worker's token
 * is its number plus one. */
#include "runtime/losses.h"

#include <math.h>
#include <string.h>

/* Gloo took about this long to regroup three ranks on loopback. NCCL has not been timed. */
static const double GLOO_REGROUP_S = 0.015, NCCL_REGROUP_S = 3;
/* The round trips of regrouping: to the store, to connect and to agree on the state, and two more
 * for each peer's address. */
static const double REGROUP_TRIPS = 10, TRIPS_A_PEER = 2;
enum { MOST_STEPS_LEARNT = 16 }; /* of a round, after which more change nothing */

void gt_losses_init(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    int workers = gt_worker_count(&scenario->layout);
    loop->view = gt_pool_host(&loop->pool, gt_view_bytes(workers), 1);
    loop->trial_view = gt_pool_host(&loop->pool, gt_view_bytes(workers), 1);
    loop->lost_tokens = gt_pool_host(&loop->pool, (size_t)scenario->cluster.ranks, sizeof(int32_t));
    loop->progress.deadline.fixed_s = scenario->membership.deadline_s;
    if (!loop->view)
        return;
    *loop->view = (gt_view){.run = 1,
                            .epoch = 1,
                            .phase = GT_VIEW_RUNNING,
                            .least = (int32_t)scenario->membership.least_workers,
                            .seat_count = workers};
    for (int worker = 0; worker < workers; worker++)
        loop->view->seats[worker] = (gt_seat){worker + 1, GT_SEAT_MEMBER};
}

/* The first who takes part speaks for all. */
static bool carry(gt_view *view, gt_motion motion) {
    const gt_seat *first = view->seats;
    while (!gt_seat_takes_part(first))
        first++;
    return gt_view_amend(view, &(gt_voter){view->run, view->epoch, view->commits, first->token},
                         &motion);
}

static void follow_view(gt_loop *loop, const char *reason) {
    for (int worker = 0; worker < loop->view->seat_count; worker++)
        gt_controller_set_member(&loop->controller, worker,
                                 gt_seat_takes_part(&loop->view->seats[worker]), reason);
}

bool gt_evict_workers(gt_loop *loop, const bool *alive) {
    size_t bytes = gt_view_bytes(loop->view->seat_count);
    int count = 0;
    for (int rank = 0; rank < loop->scenario->cluster.ranks; rank++)
        if (!alive[rank] && !gt_is_lost(loop, rank))
            loop->lost_tokens[count++] = gt_worker_of(&loop->scenario->layout, rank) + 1;
    memcpy(loop->trial_view, loop->view, bytes);
    carry(loop->trial_view,
          (gt_motion){GT_MOTION_EVICT, .lost = loop->lost_tokens, .lost_count = count});
    if (loop->trial_view->phase == GT_VIEW_STOPPED)
        return false;
    memcpy(loop->view, loop->trial_view, bytes);
    return true;
}

void gt_exclude_lost(gt_loop *loop, const char *reason) {
    for (int worker = 0; loop->view && worker < loop->view->seat_count; worker++)
        if (loop->view->seats[worker].role == GT_SEAT_EMPTY)
            gt_controller_set_member(&loop->controller, worker, false, reason);
}

static double regroup_s(const gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    if (scenario->membership.regroup_s > 0)
        return scenario->membership.regroup_s;
    return (gt_names_gpu(&scenario->cluster) ? NCCL_REGROUP_S : GLOO_REGROUP_S) +
           2 * gt_longest_latency_s(scenario) * (REGROUP_TRIPS + TRIPS_A_PEER * loop->group.count);
}

double gt_notice_failures(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    const gt_group *group = &loop->group;
    gt_progress *progress = &loop->progress;
    if (!loop->view || !gt_conditions_have(&scenario->conditions, GT_EVENT_FAILURE))
        return 0;
    double now_s = 0, noticed_s = -INFINITY;
    for (int m = 0; m < group->count; m++)
        now_s = fmax(now_s, loop->reports[group->ranks[m]].time_s);
    bool *alive = loop->scratch_members;
    memset(alive, true, (size_t)scenario->cluster.ranks);
    for (const int *rank = group->ranks; rank < group->ranks + group->count; rank++) {
        const gt_event *failure = gt_conditions_failure(
            &scenario->conditions, scenario->cluster.node_of[*rank], progress->time_s, now_s);
        alive[*rank] = !failure;
        if (failure)
            noticed_s = fmax(noticed_s, failure->from_s +
                                            failure->silent * gt_deadline_s(&progress->deadline));
    }
    /* With too few left the job waits for the node, as any other does. */
    if (isinf(noticed_s) || !gt_evict_workers(loop, alive))
        return 0;
    for (const int *rank = group->ranks; rank < group->ranks + group->count; rank++)
        if (gt_is_lost(loop, *rank))
            loop->reports[*rank].flags = GT_IS_LOST;
    return fmax(0, noticed_s - now_s) + regroup_s(loop);
}

/* A worker that was lost applies once all its ranks are up. They show that by a probe, unless they
 * have come back within the round that they were lost in. */
static bool take_applications(gt_loop *loop) {
    const gt_scenario *scenario = loop->scenario;
    bool *applies = loop->scratch_members, any = false;
    for (int worker = 0; worker < loop->view->seat_count; worker++)
        applies[worker] = loop->view->seats[worker].role == GT_SEAT_EMPTY;
    for (int rank = 0; rank < scenario->cluster.ranks; rank++) {
        bool *own = &applies[gt_worker_of(&scenario->layout, rank)];
        *own = *own && (loop->reports[rank].flags & (GT_REPORTED | GT_IS_LOST)) &&
               !gt_conditions_down(&scenario->conditions, scenario->cluster.node_of[rank],
                                   loop->progress.time_s);
    }
    for (int worker = 0; worker < loop->view->seat_count; worker++)
        any |= applies[worker] && gt_view_amend(loop->view, &(gt_voter){.token = worker + 1},
                                                &(gt_motion){GT_MOTION_APPLY, .seat = worker});
    return any;
}

double gt_commit_round(gt_loop *loop) {
    if (!loop->view)
        return 0;
    gt_progress *progress = &loop->progress;
    for (int64_t step = 0; step < loop->round_steps && step < MOST_STEPS_LEARNT; step++)
        gt_deadline_learn(&progress->deadline, progress->step_s);
    carry(loop->view, (gt_motion){GT_MOTION_CHOOSE, .chosen = loop->controller.decision.member});
    bool admits = loop->commits && take_applications(loop);
    carry(loop->view, (gt_motion){GT_MOTION_COMMIT_AND_ADMIT});
    follow_view(loop, admits ? "it has joined" : "too few others take part");
    /* The engine passes the state on before anything else can happen, which confirms them. */
    carry(loop->view, (gt_motion){GT_MOTION_COMMIT});
    bool asks_store = loop->commits && loop->engine->is_simulated;
    return asks_store * 2 * gt_longest_latency_s(loop->scenario) + admits * regroup_s(loop);
}
