/* Seeded jobs that drive the membership protocol as a real worker does, one small action at a time
 * and in a random order, while workers die, freeze, are cut off and arrive. */
#include "base/random.h"
#include "runtime/deadline.h"
#include "runtime/view.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_SEATS = 8, MOST_WORKERS = 16, MOST_EPOCHS = 512, MOST_COMMITS = 1024 };
/* Faults strike in the first ticks, and the workers' loops end after the second. */
enum { TROUBLED_TICKS = 600, CALM_TICKS = 1200, LAST_TICKS = 1500, FOR_EVER = 1 << 20 };
static const double TICK_S = 0.01;

typedef enum bug {
    NO_BUG,
    COMMITS_IN_ANY_EPOCH,
    APPLIES_ANY_COMMIT,
    APPLIES_UNCOMMITTED,
    KEEPS_JOINERS,
    BLAMES_OLD_CLOSURES,
    NEVER_EVICTS,
    BUGS
} bug;

typedef struct held_view {
    _Alignas(gt_view) char room[sizeof(gt_view) + MOST_SEATS * sizeof(gt_seat)];
} held_view;

#define VIEW(held) ((gt_view *)(void *)(held).room)

/* The first four are collectives. */
typedef enum activity { CONNECTING, FETCHING, REDUCING, VOTING, LOOKING, COMPUTING, GONE } activity;

typedef struct worker {
    gt_voter voter;
    gt_deadline deadline;
    gt_listening listening;
    activity doing;
    held_view seen; /* what it connected with, or last read */
    uint64_t weights, result;
    int64_t closed_epoch; /* up to which it has closed its connections */
    int until, away_until, disturbed_until, step_began, listens_for;
    int beats;
    bool has_state, has_gradient, serves, chooses, reunites;
} worker;

typedef struct epoch {
    unsigned arrived[LOOKING]; /* bits of workers, at each collective of the commit in hand */
    unsigned served;
    int64_t commits;
    uint64_t state;
} epoch;

typedef struct job {
    gt_random random;
    bug bug;
    int tick, worker_count, founders;
    held_view store;
    worker workers[MOST_WORKERS];
    epoch epochs[MOST_EPOCHS][2]; /* by the commit's parity */
    uint64_t committed[MOST_COMMITS];
    const char *fault;
} job;

static bool chance(job *j, double probability) {
    return gt_random_uniform(&j->random) < probability;
}

static void require(job *j, bool holds, const char *fault) {
    j->fault = holds || j->fault ? j->fault : fault;
}

static unsigned bit_of(int32_t token) {
    return 1U << (token - 1);
}

static unsigned those_in(const gt_view *view) {
    unsigned bits = 0;
    for (int seat = 0; seat < view->seat_count; seat++)
        bits |= gt_seat_takes_part(&view->seats[seat]) ? bit_of(view->seats[seat].token) : 0;
    return bits;
}

static bool is_reachable(const job *j, const worker *w) {
    return w->doing != GONE && j->tick >= w->away_until;
}

/* One compare-and-set that succeeds. Those that fail change nothing, and are tried again. */
static void move(job *j, worker *w, gt_motion motion) {
    gt_view *view = VIEW(j->store);
    held_view before = j->store;
    gt_voter mover = w->voter;
    if ((j->bug == COMMITS_IN_ANY_EPOCH && motion.kind == GT_MOTION_COMMIT_AND_ADMIT) ||
        (j->bug == BLAMES_OLD_CLOSURES && motion.kind == GT_MOTION_BREAK))
        mover.epoch = view->epoch;
    gt_view_amend(view, &mover, &motion);
    for (int seat = 0; seat < VIEW(before)->seat_count; seat++) {
        gt_seat was = VIEW(before)->seats[seat];
        if (j->bug == KEEPS_JOINERS && was.role == GT_SEAT_JOINING && view->seats[seat].token)
            view->seats[seat].role = GT_SEAT_MEMBER;
        if (was.token && !view->seats[seat].token)
            require(j, j->tick < j->workers[was.token - 1].disturbed_until,
                    "a healthy worker was dropped");
    }
    if (view->commits > VIEW(before)->commits)
        j->committed[view->commits] = w->result;
    if (gt_seat_of(view, w->voter.token) >= 0)
        w->voter.run = view->run;
}

static epoch *epoch_of(job *j, const worker *w) {
    epoch *e = &j->epochs[w->voter.epoch][w->doing == CONNECTING ? 0 : w->voter.commits % 2];
    if (w->doing >= REDUCING && e->commits < w->voter.commits)
        e->commits = w->voter.commits, e->arrived[REDUCING] = e->arrived[VOTING] = 0;
    return e;
}

static void enter(job *j, worker *w, activity collective) {
    w->doing = collective;
    epoch_of(j, w)->arrived[collective] |= bit_of(w->voter.token);
}

/* Moves to regroup if a peer has closed its connection, which a live one does only once the epoch
 * is over. Before all have connected, that says nothing of who is lost. */
static bool finds_closure(job *j, worker *w) {
    int32_t lost[MOST_WORKERS];
    int count = 0;
    for (const worker *peer = j->workers; peer < j->workers + j->worker_count; peer++)
        if (those_in(VIEW(w->seen)) & bit_of(peer->voter.token) && peer != w &&
            j->tick >= peer->away_until &&
            (peer->doing == GONE || peer->closed_epoch >= w->voter.epoch))
            lost[count++] = peer->voter.token;
    if (count > 0 && w->doing != CONNECTING)
        move(j, w, (gt_motion){GT_MOTION_BREAK, .lost = lost, .lost_count = count});
    return count > 0 && w->doing != CONNECTING;
}

static void compute(job *j, worker *w) {
    if (w->step_began > 0)
        gt_deadline_learn(&w->deadline, (j->tick - w->step_began) * TICK_S);
    w->doing = COMPUTING;
    w->step_began = j->tick;
    /* Now and then it evaluates, for longer than the deadline. */
    w->until = j->tick + (j->tick < TROUBLED_TICKS && chance(j, 0.004) ? 150 : 4);
}

static void end_collective(job *j, worker *w) {
    epoch *first = &j->epochs[w->voter.epoch][0];
    activity ended = w->doing;
    w->doing = LOOKING;
    if (ended == CONNECTING && !w->has_state) {
        w->doing = FETCHING;
    } else if (ended == CONNECTING && w->serves) {
        first->state = w->weights, first->served = true;
    } else if (ended == FETCHING) {
        w->weights = first->state;
        w->voter.commits = VIEW(w->seen)->commits;
        w->has_state = true, w->has_gradient = false;
    } else if (ended == REDUCING) {
        w->result = gt_combine64(w->weights, (uint64_t)w->voter.epoch);
        w->voter.has_voted = true;
        enter(j, w, VOTING);
    } else if (ended == VOTING) {
        move(j, w, (gt_motion){w->reunites ? GT_MOTION_CLOSE : GT_MOTION_COMMIT_AND_ADMIT});
        w->chooses = true;
    }
}

/* A collective may end on some members and fail on others. */
static void go_on_with_collective(job *j, worker *w) {
    unsigned all = those_in(VIEW(w->seen));
    bool is_complete = w->doing == FETCHING ? j->epochs[w->voter.epoch][0].served
                                            : (epoch_of(j, w)->arrived[w->doing] & all) == all;
    if (is_complete && chance(j, 0.7))
        end_collective(j, w);
    else if (w->closed_epoch >= w->voter.epoch || finds_closure(j, w))
        w->doing = LOOKING, w->closed_epoch = w->voter.epoch;
}

static gt_move next_move(const job *j, const worker *w) {
    const gt_view *view = VIEW(j->store);
    if (w->voter.has_voted && (j->bug == APPLIES_UNCOMMITTED ||
                               (j->bug == APPLIES_ANY_COMMIT && view->commits > w->voter.commits)))
        return GT_MOVE_TAKE_RESULT;
    return gt_next_move(view, &w->voter);
}

static void take_result(job *j, worker *w) {
    require(j, w->has_state && w->weights == j->committed[w->voter.commits],
            "a step was applied to other weights than it was made for");
    w->weights = w->result;
    w->voter.commits++;
    require(j, w->weights == j->committed[w->voter.commits], "two groups applied the same step");
    w->has_gradient = false;
    w->serves = true;
    if (!w->chooses || w->reunites)
        return;
    bool chosen[MOST_SEATS]; /* a policy that every member runs alike */
    for (uint64_t seat = 0; seat < MOST_SEATS; seat++)
        chosen[seat] = j->tick > TROUBLED_TICKS || gt_combine64(w->weights, seat) % 30 > 0;
    move(j, w, (gt_motion){GT_MOTION_CHOOSE, .chosen = chosen});
}

static void look(job *j, worker *w) {
    const gt_view *view = VIEW(j->store);
    gt_move next = next_move(j, w);
    bool is_over = j->tick > CALM_TICKS + 10 * w->voter.token;
    if (next == GT_MOVE_TAKE_RESULT)
        take_result(j, w);
    w->voter.has_voted = w->chooses = false;
    if (next == GT_MOVE_STOP || next == GT_MOVE_END) {
        w->doing = GONE, w->disturbed_until = FOR_EVER;
    } else if (next == GT_MOVE_SIT) {
        gt_motion_kind kind = view->phase == GT_VIEW_RUNNING ? GT_MOTION_APPLY : GT_MOTION_FOUND;
        move(j, w,
             (gt_motion){kind, -1, kind == GT_MOTION_APPLY ? MOST_SEATS : j->founders,
                         (j->founders + 1) / 2});
    } else if (next == GT_MOVE_JOIN || next == GT_MOVE_CONNECT) {
        w->closed_epoch = view->epoch - 1;
        w->has_state = next == GT_MOVE_CONNECT;
        w->voter.epoch = view->epoch;
        w->seen = j->store;
        enter(j, w, CONNECTING);
    } else if (next == GT_MOVE_REUNITE || (next == GT_MOVE_WORK && w->has_gradient)) {
        require(j, w->weights == j->committed[view->commits], "a member has other weights");
        w->reunites = next == GT_MOVE_REUNITE;
        enter(j, w, REDUCING);
    } else if (next == GT_MOVE_WORK || next == GT_MOVE_PROBE) {
        w->serves = false;
        if (is_over)
            move(j, w, (gt_motion){GT_MOTION_FINISH});
        else
            compute(j, w);
    }
}

/* Each listens for the next seat that is taken. */
static void listen(job *j, worker *w) {
    const gt_view *view = VIEW(j->store);
    int seat = gt_seat_of(view, w->voter.token);
    w->beats++;
    if (view->epoch != w->voter.epoch)
        w->closed_epoch = w->voter.epoch;
    if (seat < 0)
        return;
    if (w->doing == REDUCING && !w->reunites)
        move(j, w, (gt_motion){GT_MOTION_GO_ON});
    do
        seat = (seat + 1) % (int)view->seat_count;
    while (!view->seats[seat].token);
    int32_t token = view->seats[seat].token;
    if (token != w->listens_for)
        w->listens_for = token, w->listening = (gt_listening){.sign = -1};
    if (gt_is_silent(&w->deadline, &w->listening, j->workers[token - 1].beats, j->tick * TICK_S) &&
        j->bug != NEVER_EVICTS)
        move(j, w, (gt_motion){GT_MOTION_EVICT, .lost = &token, .lost_count = 1});
}

static void add_worker(job *j) {
    if (j->worker_count == MOST_WORKERS)
        return;
    worker *w = &j->workers[j->worker_count++];
    *w = (worker){.voter.token = j->worker_count, .doing = LOOKING};
    gt_deadline_learn(&w->deadline, 0.1);
}

/* A worker that is frozen or cut off from the store is away: it acts on nothing that others see. */
static void strike(job *j) {
    worker *w = &j->workers[gt_random_below(&j->random, (uint64_t)j->worker_count)];
    int kind = (int)gt_random_below(&j->random, 7),
        ticks = chance(j, 0.2) ? FOR_EVER : (int)gt_random_below(&j->random, 250);
    if (kind < 2) {
        add_worker(j);
        return;
    }
    for (int count = kind == 2 ? 3 : 1; count > 0 && w < j->workers + j->worker_count;
         count--, w++) {
        if (!is_reachable(j, w))
            continue;
        w->away_until = kind <= 3 ? j->tick + ticks : 0;
        if (w->disturbed_until < j->tick + ticks + 20)
            w->disturbed_until = j->tick + ticks + 20;
        if (kind == 4) /* it leaves of its own accord */
            move(j, w, (gt_motion){GT_MOTION_EVICT, .lost = &w->voter.token, .lost_count = 1});
        if (kind == 5) /* its connections fail, and it cannot tell whose fault that is */
            move(j, w, (gt_motion){GT_MOTION_BREAK});
        if (kind == 4 || kind == 6)
            w->doing = GONE, w->disturbed_until = FOR_EVER;
    }
}

/* A job may stop only for lack of workers, since none that is healthy may be dropped. */
static void check_end(job *j) {
    const gt_view *view = VIEW(j->store);
    int seated = 0, members = 0, alive = 0;
    for (int seat = 0; seat < view->seat_count; seat++) {
        const worker *w = &j->workers[view->seats[seat].token - (view->seats[seat].token > 0)];
        seated += view->seats[seat].token > 0;
        members += view->seats[seat].role == GT_SEAT_MEMBER;
        alive += view->seats[seat].token > 0 && is_reachable(j, w);
        if (view->phase == GT_VIEW_CLOSED && view->seats[seat].token && !w->voter.has_voted)
            require(j, w->weights == j->committed[view->commits], "they ended with other weights");
    }
    require(j,
            view->phase == GT_VIEW_CLOSED || alive == 0 ||
                (view->phase == GT_VIEW_STOPPED && (members == 0 || seated < view->least)),
            "the job did not go on");
}

static void run(job *j, uint64_t seed, bug planted) {
    memset(j, 0, sizeof *j);
    j->random = gt_random_stream(seed, 'M', 0, 0);
    j->bug = planted;
    j->founders = 2 + (int)gt_random_below(&j->random, 5);
    while (j->worker_count < j->founders)
        add_worker(j);
    const gt_view *view = VIEW(j->store);
    int last_strike = -FOR_EVER;
    /* Each silent worker may take a deadline, which earlier silences have lengthened. */
    for (; !j->fault && j->tick < (view->phase == GT_VIEW_RUNNING ? 4 : 1) * LAST_TICKS;
         j->tick++) {
        /* One fault often brings another, in the midst of the recovery. */
        if (view->phase == GT_VIEW_RUNNING && j->tick < TROUBLED_TICKS &&
            chance(j, j->tick - last_strike < 8 ? 0.08 : 0.006))
            strike(j), last_strike = j->tick;
        for (worker *w = j->workers; w < j->workers + j->worker_count; w++) {
            if (is_reachable(j, w) && (j->tick + w->voter.token) % 10 == 0)
                listen(j, w);
            if (!is_reachable(j, w) || chance(j, 0.3))
                continue;
            if (w->doing == COMPUTING && j->tick >= w->until)
                w->doing = LOOKING, w->has_gradient = true;
            else if (w->doing == LOOKING)
                look(j, w);
            else if (w->doing < LOOKING)
                go_on_with_collective(j, w);
        }
    }
    check_end(j);
}

static job the_job;

static void ten_thousand_jobs_keep_the_rules(void **state) {
    (void)state;
    int closed = 0;
    int64_t epochs = 0;
    for (uint64_t seed = 0; seed < 10000; seed++) {
        run(&the_job, seed, NO_BUG);
        if (the_job.fault)
            fail_msg("seed %d, tick %d: %s", (int)seed, the_job.tick, the_job.fault);
        closed += VIEW(the_job.store)->phase == GT_VIEW_CLOSED;
        epochs += VIEW(the_job.store)->epoch;
    }
    assert_in_range(closed, 5000, 9900); /* and the rest lose too many */
    assert_true(epochs > 50000);
}

static void each_planted_bug_breaks_a_rule(void **state) {
    (void)state;
    for (bug planted = NO_BUG + 1; planted < BUGS; planted++) {
        uint64_t seed = 0;
        do
            run(&the_job, seed, planted);
        while (!the_job.fault && ++seed < 10000);
        if (!the_job.fault)
            fail_msg("bug %d was not found", planted);
    }
}

static void the_deadline_follows_steps_and_silences(void **state) {
    (void)state;
    gt_deadline deadline = {0};
    assert_true(gt_deadline_s(&deadline) == 10);
    gt_deadline_learn(&deadline, 4);
    assert_true(gt_deadline_s(&deadline) == 8);
    gt_deadline_learn(&deadline, 600); /* an evaluation */
    assert_true(gt_deadline_s(&deadline) == 10);
    for (int step = 0; step < 20; step++)
        gt_deadline_learn(&deadline, 0.125);
    assert_true(gt_deadline_s(&deadline) == 1);

    gt_listening listening = {0};
    for (int look = 0; look <= 6; look++)
        assert_false(gt_is_silent(&deadline, &listening, 1, 0.125 * look));
    assert_false(gt_is_silent(&deadline, &listening, 2, 0.875));
    assert_true(gt_deadline_s(&deadline) == 3 * 0.75);
    assert_false(gt_is_silent(&deadline, &listening, 2, 3600)); /* the listener was frozen */
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ten_thousand_jobs_keep_the_rules),
                                       cmocka_unit_test(each_planted_bug_breaks_a_rule),
                                       cmocka_unit_test(the_deadline_follows_steps_and_silences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
