/* The rules of membership. */
#include "runtime/view.h"

#define EACH_SEAT(seat, view)                                                                      \
    for (__typeof__ (&(view)->seats[0])(seat) = (view)->seats;                                     \
         (seat) < (view)->seats + (view)->seat_count; (seat)++)

int gt_seat_of(const gt_view *view, int32_t token) {
    EACH_SEAT(seat, view) {
        if (seat->token == token)
            return (int)(seat - view->seats);
    }
    return -1;
}

/* Of the seats with this role or a later one. */
static int count_from(const gt_view *view, gt_seat_role role) {
    int count = 0;
    EACH_SEAT(seat, view) {
        count += seat->role >= (int)role;
    }
    return count;
}

/* Members pass on their state only at the commit that let a worker in. So one that the next commit
 * has not confirmed must wait for another. */
static void open_epoch(gt_view *view) {
    view->epoch++;
    EACH_SEAT(seat, view) {
        if (seat->role == GT_SEAT_JOINING)
            seat->role = GT_SEAT_APPLICANT;
    }
}

static bool take_seat(gt_view *view, const gt_voter *mover, const gt_motion *motion,
                      gt_seat_role role) {
    bool is_free = motion->seat >= 0 && motion->seat < view->seat_count &&
                   view->seats[motion->seat].role == GT_SEAT_EMPTY;
    int seat = is_free ? motion->seat : gt_seat_of(view, 0);
    if (gt_seat_of(view, mover->token) >= 0 || (seat < 0 && view->seat_count >= motion->seats))
        return false;
    view->seats[seat < 0 ? view->seat_count++ : seat] = (gt_seat){mover->token, (int16_t)role};
    return true;
}

static bool found(gt_view *view, const gt_voter *mover, const gt_motion *motion) {
    if (view->phase == GT_VIEW_RUNNING)
        return false;
    if (view->phase != GT_VIEW_GATHERING) {
        if (mover->run > 0)
            return false;
        *view = (gt_view){view->run + 1,     view->epoch,   0,
                          GT_VIEW_GATHERING, motion->least, motion->seats};
        EACH_SEAT(seat, view) {
            *seat = (gt_seat){0};
        }
    }
    if (!take_seat(view, mover, motion, GT_SEAT_MEMBER))
        return false;
    if (count_from(view, GT_SEAT_MEMBER) == view->seat_count) {
        view->phase = GT_VIEW_RUNNING;
        open_epoch(view);
    }
    return true;
}

/* Those whom a policy has left out are let in too, where members are short. */
static void commit(gt_view *view, gt_motion_kind kind) {
    bool reunites = kind >= GT_MOTION_REUNITE, admits = false;
    bool is_short = count_from(view, GT_SEAT_JOINING) < view->least;
    view->commits++;
    EACH_SEAT(seat, view) {
        bool is_wanted = seat->role == GT_SEAT_APPLICANT || is_short;
        if (gt_seat_takes_part(seat)) {
            seat->role = GT_SEAT_MEMBER;
        } else if (seat->role != GT_SEAT_EMPTY &&
                   (reunites ||
                    (kind == GT_MOTION_COMMIT_AND_ADMIT && is_wanted && !seat->finished))) {
            *seat = (gt_seat){seat->token, GT_SEAT_JOINING, reunites};
            admits = true;
        }
    }
    view->epoch += admits;
    if (!reunites || admits)
        return;
    EACH_SEAT(seat, view) {
        seat->finished = false;
    }
    if (kind == GT_MOTION_CLOSE)
        view->phase = GT_VIEW_CLOSED;
}

static bool choose(gt_view *view, const bool *chosen) {
    bool changes = false, one_stays = false;
    EACH_SEAT(seat, view) {
        bool is_chosen = chosen[seat - view->seats];
        one_stays |= is_chosen && seat->role == GT_SEAT_MEMBER;
        changes |= is_chosen ? seat->role == GT_SEAT_STANDBY && !seat->finished
                             : seat->role == GT_SEAT_MEMBER;
    }
    if (!changes || !one_stays)
        return false;
    open_epoch(view);
    EACH_SEAT(seat, view) {
        if (chosen[seat - view->seats] && seat->role == GT_SEAT_STANDBY && !seat->finished)
            seat->role = GT_SEAT_JOINING;
        else if (!chosen[seat - view->seats] && seat->role == GT_SEAT_MEMBER)
            seat->role = GT_SEAT_STANDBY;
    }
    return true;
}

static bool drop(gt_view *view, const gt_motion *motion) {
    bool regroups = motion->kind == GT_MOTION_BREAK, changes = regroups;
    for (const int32_t *token = motion->lost; token < motion->lost + motion->lost_count; token++) {
        int seat = gt_seat_of(view, *token);
        if (seat < 0)
            continue;
        changes = true;
        regroups |= gt_seat_takes_part(&view->seats[seat]);
        view->seats[seat] = (gt_seat){0};
    }
    if (!changes || view->phase != GT_VIEW_RUNNING)
        return changes;
    if (count_from(view, GT_SEAT_MEMBER) == 0 || count_from(view, GT_SEAT_APPLICANT) < view->least)
        view->phase = GT_VIEW_STOPPED;
    if (regroups || view->phase == GT_VIEW_STOPPED)
        open_epoch(view);
    return true;
}

/* The members who go on must have the state, so one that is only joining gives way itself. */
static bool go_on(gt_view *view, gt_seat *own) {
    bool any_finished = false;
    EACH_SEAT(seat, view) {
        any_finished |= gt_seat_takes_part(seat) && seat->finished;
    }
    if (!any_finished || own->finished)
        return false;
    bool has_state = own->role == GT_SEAT_MEMBER;
    open_epoch(view);
    EACH_SEAT(seat, view) {
        if (has_state && seat->role == GT_SEAT_MEMBER && seat->finished)
            seat->role = GT_SEAT_STANDBY;
    }
    return true;
}

bool gt_view_amend(gt_view *view, const gt_voter *mover, const gt_motion *motion) {
    gt_motion_kind kind = (gt_motion_kind)motion->kind;
    bool is_running = view->phase == GT_VIEW_RUNNING;
    if (mover->run > 0 && mover->run != view->run)
        return false;
    if (kind == GT_MOTION_FOUND)
        return found(view, mover, motion);
    if (kind == GT_MOTION_APPLY)
        return is_running && take_seat(view, mover, motion, GT_SEAT_APPLICANT);
    int seat = gt_seat_of(view, mover->token);
    if (seat < 0)
        return false;
    if (kind == GT_MOTION_EVICT)
        return (is_running || view->phase == GT_VIEW_GATHERING) && drop(view, motion);
    gt_seat *own = &view->seats[seat];
    if (is_running && kind == GT_MOTION_FINISH && !own->finished) {
        own->finished = true;
        return true;
    }
    /* The rest rely on what the mover has seen in its epoch. */
    if (!is_running || view->epoch != mover->epoch || !gt_seat_takes_part(own))
        return false;
    if (kind == GT_MOTION_BREAK)
        return drop(view, motion);
    if (view->commits != mover->commits || kind == GT_MOTION_FINISH)
        return false;
    if (kind == GT_MOTION_CHOOSE)
        return choose(view, motion->chosen);
    if (kind == GT_MOTION_GO_ON)
        return go_on(view, own);
    commit(view, kind);
    return true;
}

static bool all_have_finished(const gt_view *view) {
    EACH_SEAT(seat, view) {
        if (gt_seat_takes_part(seat) && !seat->finished)
            return false;
    }
    return true;
}

gt_move gt_next_move(const gt_view *view, const gt_voter *voter) {
    bool is_its_run = voter->run == 0 || voter->run == view->run;
    int seat = is_its_run ? gt_seat_of(view, voter->token) : -1;
    gt_seat own = seat >= 0 ? view->seats[seat] : (gt_seat){0};
    /* No commit can have been made without a member's vote, and a policy may since have left it
     * out. Any other worker was out before the commit. */
    if (voter->has_voted)
        return (own.role == GT_SEAT_MEMBER || own.role == GT_SEAT_STANDBY) &&
                       view->commits > voter->commits
                   ? GT_MOVE_TAKE_RESULT
                   : GT_MOVE_DROP_RESULT;
    if (!is_its_run || view->phase == GT_VIEW_STOPPED)
        return GT_MOVE_STOP;
    if (view->phase == GT_VIEW_CLOSED)
        return GT_MOVE_END;
    if (own.role == GT_SEAT_EMPTY)
        return GT_MOVE_SIT;
    if (view->phase == GT_VIEW_GATHERING || !gt_seat_takes_part(&own))
        return own.role == GT_SEAT_STANDBY && !own.finished ? GT_MOVE_PROBE : GT_MOVE_WAIT;
    if (view->epoch != voter->epoch)
        return own.role == GT_SEAT_JOINING ? GT_MOVE_JOIN : GT_MOVE_CONNECT;
    return !own.finished ? GT_MOVE_WORK : all_have_finished(view) ? GT_MOVE_REUNITE : GT_MOVE_WAIT;
}
