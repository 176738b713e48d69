/* Makes a lane of each rank's rows, and adds the waits that its timers missed. */
#include "diagnose/timers.h"

#include "base/hash.h"
#include "diagnose/meetings.h"

#include <math.h>

/* Ranks that go on within this share of a step, after a gap, were waiting for each other. */
static const double TOGETHER = 4e-4, NOTABLE_GAP = 0.01;

typedef struct maker {
    gt_timers *timers;
    gt_recording *recording;
    GT_LIST(gt_lane_step) steps; /* on the job's clock, if the steps are apart */
    int replicas;                /* lanes in each stage */
    int *lane_at;                /* [stages][replicas] */
    int *replica_of;             /* [lanes] */
    int chunks;
    bool has_pairs;
} maker;

static int by_rank(const void *a, const void *b) {
    const gt_timer_row *left = a, *right = b;
    int order =
        left->rank != right->rank ? left->rank - right->rank : gt_compare(left->step, right->step);
    order = order ? order : gt_compare(left->start_us, right->start_us);
    return order ? order : gt_compare(left->end_us, right->end_us);
}

static int by_number(const void *a, const void *b) {
    return gt_compare(((const gt_lane_step *)a)->number, ((const gt_lane_step *)b)->number);
}

static void widen(gt_lane_step *step, double start_us, double end_us) {
    step->start_us = fmin(step->start_us, start_us);
    step->end_us = fmax(step->end_us, end_us);
}

/* From each step's first start on any rank to its last end. */
static bool list_steps(maker *m) {
    GT_EACH(row, m->timers->rows) {
        if (row > m->timers->rows.items && row->step == row[-1].step)
            widen(&m->steps.items[m->steps.count - 1], row->start_us, row->end_us);
        else if (!GT_APPEND(m->steps, ((gt_lane_step){row->step, row->start_us, row->end_us})))
            return false;
    }
    GT_SORT(m->steps, by_number);
    size_t count = 0;
    GT_EACH(part, m->steps) {
        if (count > 0 && part->number == m->steps.items[count - 1].number)
            widen(&m->steps.items[count - 1], part->start_us, part->end_us);
        else
            m->steps.items[count++] = *part;
    }
    m->steps.count = count;
    return true;
}

static gt_lane_step *step_of(const maker *m, const gt_timer_row *row) {
    return bsearch(&(gt_lane_step){row->step}, m->steps.items, m->steps.count, sizeof(gt_lane_step),
                   by_number);
}

/* Steps are apart if some are missing, or if the clock starts anew with each. */
static bool are_apart(const maker *m) {
    for (size_t s = 1; s < m->steps.count; s++) {
        const gt_lane_step *step = &m->steps.items[s], *last = step - 1;
        if (step->number != last->number + 1 ||
            step->start_us < last->start_us + (last->end_us - last->start_us) / 100)
            return true;
    }
    /* A stage's first row is not its step's start, and with so few steps that would count. */
    return m->steps.count > 0 && m->steps.count < 3 && m->timers->rows.items->stage >= 0;
}

/* Puts the steps end to end, so that all ranks start each together. */
static bool join_steps(maker *m) {
    double *shifts_us = malloc(m->steps.count * sizeof *shifts_us), end_us = 0;
    if (!shifts_us)
        return false;
    GT_EACH(step, m->steps) {
        double shift_us = shifts_us[step - m->steps.items] = end_us - step->start_us;
        step->start_us += shift_us;
        end_us = step->end_us += shift_us;
    }
    GT_EACH(row, m->timers->rows) {
        double shift_us = shifts_us[step_of(m, row) - m->steps.items];
        row->start_us += shift_us, row->end_us += shift_us;
    }
    free(shifts_us);
    return true;
}

static gt_timer_row wait_before(const gt_timer_row *row, double from_us, gt_call_kind kind) {
    gt_timer_row wait = *row;
    wait.start_us = fmin(from_us, row->start_us);
    wait.end_us = row->start_us;
    wait.activity = GT_WAITING;
    wait.kind = (int8_t)kind;
    wait.bytes = 0;
    return wait;
}

static int by_end(const void *a, const void *b) {
    const gt_timer_row *left = a, *right = b;
    return left->name != right->name ? (left->name < right->name ? -1 : 1)
                                     : gt_compare(left->end_us, right->end_us);
}

/* The rank that they all waited for may have gone straight into another gap. Of the gaps from
 * `later` on, this is the last to begin while they waited, or NULL. */
static const gt_timer_row *find_latecomer(const gt_timers *gaps, const gt_timer_row *later,
                                          double arrived_us) {
    const gt_timer_row *last = later - 1, *found = NULL;
    for (const gt_timer_row *gap = later; gap < gaps->rows.items + gaps->rows.count &&
                                          gap->name == last->name && gap->step == last->step;
         gap++)
        if (gap->start_us > arrived_us && gap->start_us <= last->end_us)
            found = gap, arrived_us = gap->start_us;
    return found;
}

/* Where ranks start one collective together after gaps, they met in one that has no timer. The rows
 * are by rank. */
static bool add_untimed_meetings(maker *m) {
    gt_timers gaps = {0};
    bool kept = true;
    double step_us = m->steps.items[m->steps.count - 1].end_us / (double)m->steps.count, end_us = 0;
    GT_EACH(row, m->timers->rows) {
        bool follows =
            row > m->timers->rows.items && row->rank == row[-1].rank && row->step == row[-1].step;
        if (follows && row->kind < GT_CALL_SEND && row->start_us >= end_us)
            kept = kept && GT_APPEND(gaps.rows, wait_before(row, end_us, GT_CALL_BARRIER));
        end_us = follows ? fmax(end_us, row->end_us) : row->end_us;
    }
    GT_SORT(gaps.rows, by_end);
    for (size_t first = 0, end; kept && first < gaps.rows.count; first = end) {
        gt_timer_row *rows = gaps.rows.items;
        double longest_us = 0, arrived_us = 0;
        for (end = first; end < gaps.rows.count && rows[end].name == rows[first].name &&
                          rows[end].end_us <= rows[first].end_us + TOGETHER * step_us;
             end++) {
            longest_us = fmax(longest_us, rows[end].end_us - rows[end].start_us);
            arrived_us = fmax(arrived_us, rows[end].start_us);
        }
        if (end == first + 1 || longest_us <= NOTABLE_GAP * step_us)
            continue;
        const gt_timer_row *late = rows[first].end_us - arrived_us > NOTABLE_GAP * step_us
                                       ? find_latecomer(&gaps, rows + end, arrived_us)
                                       : NULL;
        for (size_t i = first; kept && i < end + (late != NULL); i++) {
            gt_timer_row wait = i < end ? rows[i] : *late;
            wait.group = gt_combine64(wait.name, first);
            wait.end_us = fmin(wait.end_us, rows[end - 1].end_us);
            kept = GT_APPEND(m->timers->rows, wait);
        }
    }
    gt_timers_free(&gaps);
    GT_SORT(m->timers->rows, by_rank);
    return kept;
}

/* Replicas are numbered in each stage by their ranks. */
static gt_status place_lanes(maker *m, gt_error *error) {
    gt_recording *recording = m->recording;
    int counts[1024] = {0};
    GT_EACH(row, m->timers->rows) {
        gt_lane *lane;
        m->has_pairs |= row->kind == GT_CALL_SEND || row->kind == GT_CALL_RECEIVE;
        m->chunks = row->chunk < m->chunks ? m->chunks : row->chunk + 1;
        if (row > m->timers->rows.items && row->rank == row[-1].rank)
            continue;
        GT_TRY(gt_add_lane(recording, row->path, row->rank, &lane, error));
        lane->stage = row->stage;
        lane->has_global_peers = true;
        recording->stages = row->stage < recording->stages ? recording->stages : row->stage + 1;
    }
    size_t lanes = recording->lanes.count;
    m->lane_at = calloc(lanes + 1, sizeof(int));
    m->replica_of = calloc(lanes + 1, sizeof(int));
    if (!m->lane_at || !m->replica_of)
        return GT_FAIL_MEMORY(error);
    m->replicas = recording->stages > 0 ? (int)lanes / recording->stages : 0;
    for (size_t i = 0; recording->stages > 0 && i < lanes; i++) {
        const gt_lane *lane = &recording->lanes.items[i];
        if (lane->stage < 0 || (m->replica_of[i] = counts[lane->stage]++) >= m->replicas)
            return GT_FAIL_AT(error, lane->path, 1, 1,
                              "rank %d: each of the %d stages needs the same number of ranks",
                              lane->rank, recording->stages);
        m->lane_at[lane->stage * m->replicas + m->replica_of[i]] = (int)i;
    }
    return GT_OK;
}

/* The rank of the next stage, or of the one before. Chunks go round. */
static int neighbour(const maker *m, const gt_lane *lane, bool next) {
    int stages = m->recording->stages;
    if (stages < 2)
        return -1;
    int stage = (lane->stage + (next ? 1 : stages - 1)) % stages;
    int replica = m->replica_of[lane - m->recording->lanes.items];
    return m->recording->lanes.items[m->lane_at[stage * m->replicas + replica]].rank;
}

static bool add_call(const maker *m, gt_lane *lane, const gt_timer_row *row, bool blocks) {
    gt_call call = {.kind = (gt_call_kind)row->kind,
                    .step = (int)lane->steps.count - 1,
                    .peer = row->peer,
                    .sequence = -1,
                    .bytes = row->bytes,
                    .ready_us = row->start_us,
                    .end_us = row->end_us,
                    .blocked_us = blocks ? row->start_us : INFINITY,
                    .needed_us =
                        blocks ? row->end_us : lane->steps.items[lane->steps.count - 1].end_us};
    int among = row->scope == GT_OF_RANK       ? lane->rank
                : row->scope == GT_OF_PIPELINE ? m->replica_of[lane - m->recording->lanes.items]
                                               : lane->stage;
    call.group = gt_is_pair(&call)
                     ? row->goes_back
                     : gt_combine64(row->name, row->group ? row->group : (uint64_t)among);
    if (gt_is_pair(&call) && call.peer < 0)
        call.peer = neighbour(m, lane, (call.kind == GT_CALL_SEND) != row->goes_back);
    call.queue = !blocks && !gt_is_pair(&call);
    return GT_APPEND(lane->calls, call);
}

/* A table of passes alone: each waits for that of the stage before, which does not wait for it. */
static bool add_implied_pairs(const maker *m, gt_lane *lane, const gt_timer_row *pass,
                              double idle_us) {
    int chunk = pass->chunk * m->recording->stages + lane->stage;
    bool is_first = chunk == 0, is_last = chunk == m->chunks * m->recording->stages - 1;
    gt_timer_row receive = wait_before(pass, idle_us, GT_CALL_RECEIVE), send = receive;
    send.kind = GT_CALL_SEND;
    send.start_us = send.end_us = pass->end_us;
    return ((pass->goes_back ? is_last : is_first) || add_call(m, lane, &receive, true)) &&
           ((pass->goes_back ? is_first : is_last) || add_call(m, lane, &send, true));
}

/* A collective runs in the background if work starts before its middle. */
static bool blocks(const gt_timer_row *row, const gt_timer_row *end, double worked_us) {
    double middle_us = (row->start_us + row->end_us) / 2;
    for (const gt_timer_row *next = row + 1;
         next < end && next < row + 64 && next->start_us < middle_us; next++)
        if (next->activity != GT_WAITING && next->end_us > next->start_us)
            return false;
    return worked_us <= middle_us;
}

/* The rows from `first` to `end` are one step of one rank. */
static bool add_step(const maker *m, gt_lane *lane, const gt_timer_row *first,
                     const gt_timer_row *end, gt_stalls doing[GT_ACTIVITIES]) {
    gt_lane_step step = {first->step, first->start_us, first->end_us};
    if (m->recording->shares_clock)
        step = *step_of(m, first);
    else if (lane->steps.count > 0)
        step.start_us = lane->steps.items[lane->steps.count - 1].end_us;
    double last_us = step.start_us, worked_us = last_us;
    for (const gt_timer_row *row = first; row < end; row++)
        last_us = fmax(last_us, row->end_us);
    step.end_us = fmax(step.end_us, last_us);
    bool kept = GT_APPEND(lane->steps, step);
    for (const gt_timer_row *row = first; kept && row < end; row++) {
        if (row->activity == GT_WAITING) {
            kept = add_call(m, lane, row, blocks(row, end, worked_us));
            continue;
        }
        if (!m->has_pairs && m->recording->stages > 1 && row->activity <= GT_DOING_BACKWARD)
            kept = add_implied_pairs(m, lane, row, worked_us);
        kept = kept && gt_add_span(&doing[row->activity], row->start_us, row->end_us);
        worked_us = fmax(worked_us, row->end_us);
    }
    gt_timer_row barrier = {
        .start_us = last_us, .end_us = step.end_us, .group = 1, .kind = GT_CALL_BARRIER};
    return kept && (!m->recording->shares_clock || add_call(m, lane, &barrier, true));
}

static gt_status fill_lanes(const maker *m, gt_error *error) {
    const gt_timer_row *row = m->timers->rows.items, *end = row + m->timers->rows.count;
    GT_EACH(lane, m->recording->lanes) {
        gt_stalls doing[GT_ACTIVITIES] = {0};
        bool kept = true;
        for (const gt_timer_row *first = row; kept && first < end && first->rank == lane->rank;
             first = row) {
            while (row < end && row->rank == lane->rank && row->step == first->step)
                row++;
            kept = add_step(m, lane, first, row, doing);
        }
        gt_status status =
            kept ? gt_cut_lane(m->recording, lane, doing, error) : GT_FAIL_MEMORY(error);
        for (int activity = 0; activity < GT_ACTIVITIES; activity++)
            free(doing[activity].items);
        GT_TRY(status);
    }
    return GT_OK;
}

gt_status gt_timers_make_lanes(gt_timers *timers, gt_recording *recording, gt_error *error) {
    maker m = {timers, recording, .chunks = 1};
    recording->from_timers = true;
    GT_SORT(timers->rows, by_rank);
    bool kept = list_steps(&m);
    recording->shares_clock = are_apart(&m);
    kept = kept && (!recording->shares_clock || (join_steps(&m) && add_untimed_meetings(&m)));
    gt_status status = kept ? place_lanes(&m, error) : GT_FAIL_MEMORY(error);
    if (status == GT_OK)
        status = fill_lanes(&m, error);
    free(m.steps.items);
    free(m.lane_at);
    free(m.replica_of);
    return status;
}
