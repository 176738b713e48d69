/* Brings the step loop's group, samples and policies into line with the membership's view. */
#include "bridge.h"

static const gt_seat *seat_of(const gt_view *view, int worker) {
    static const gt_seat UNUSED = {0};
    return worker < view->seat_count ? &view->seats[worker] : &UNUSED;
}

gt_status gt_bridge_take_view(gt_bridge *bridge, const gt_view *view) {
    const gt_scenario *scenario = &bridge->scenario;
    for (int rank = 0; rank < scenario->cluster.ranks; rank++)
        bridge->is_peer[rank] =
            gt_seat_takes_part(seat_of(view, gt_worker_of(&scenario->layout, rank)));
    gt_group_assign(&bridge->loop.group, bridge->is_peer);
    bridge->selected = 0;
    return gt_bridge_select(bridge, &bridge->loop.group);
}

/* A member whom the policies do not want stays so in their decision, and goes at the next commit.
 */
void gt_bridge_follow_view(gt_bridge *bridge, const gt_view *view, bool has_joined) {
    gt_loop *loop = &bridge->loop;
    gt_controller *controller = &loop->controller;
    bool one_stays = false;
    for (int worker = 0; worker < controller->setup.ranks; worker++) {
        const gt_seat *seat = seat_of(view, worker);
        if (!gt_seat_takes_part(seat))
            gt_controller_set_member(controller, worker, false,
                                     seat->role == GT_SEAT_EMPTY ? "it has left, or been lost"
                                                                 : "it is not ready to go on");
        else if (seat->role == GT_SEAT_JOINING && !seat->finished)
            gt_controller_set_member(controller, worker, true, "it has joined");
        one_stays |= controller->decision.member[worker];
    }
    for (int worker = 0; !one_stays && worker < controller->setup.ranks; worker++)
        gt_controller_set_member(controller, worker, gt_seat_takes_part(seat_of(view, worker)),
                                 "no other is left");
    if (has_joined || bridge->scenario.compression.has_owners)
        gt_reducer_forget(&loop->reducer, loop->pool.device, has_joined);
}

void gt_bridge_deal(gt_bridge *bridge, const bool *workers) {
    const gt_scenario *scenario = &bridge->scenario;
    for (int rank = 0; rank < scenario->cluster.ranks; rank++)
        bridge->is_peer[rank] = workers[gt_worker_of(&scenario->layout, rank)];
    gt_group_assign(&bridge->dealt, bridge->is_peer);
}

double gt_bridge_probe(gt_bridge *bridge) {
    gt_report report;
    gt_bridge_take_reports(&bridge->engine, &report, &(gt_usage){0});
    bridge->vote.report = (gt_report){0};
    return report.compute_s;
}

bool gt_bridge_amend(gt_view *view, const gt_voter *mover, const gt_motion *motion) {
    return gt_view_amend(view, mover, motion);
}

int gt_bridge_next_move(const gt_view *view, const gt_voter *voter) {
    return (int)gt_next_move(view, voter);
}

void gt_bridge_learn(gt_deadline *deadline, double step_s) {
    gt_deadline_learn(deadline, step_s);
}

double gt_bridge_deadline(const gt_deadline *deadline) {
    return gt_deadline_s(deadline);
}

double gt_bridge_heartbeat(const gt_deadline *deadline) {
    return gt_heartbeat_s(deadline);
}

bool gt_bridge_is_silent(gt_deadline *deadline, gt_listening *listening, int64_t sign,
                         double now_s) {
    return gt_is_silent(deadline, listening, sign, now_s);
}
