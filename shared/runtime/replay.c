/* Feeds a job's recorded observations to the scenario's policies. */
#include "runtime/replay.h"

#include "record/formats.h"
#include "record/tally.h"
#include "runtime/policy_setup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES_PER_RANK = 128, LINE_BYTES = 4096 };

typedef struct replay {
    gt_controller controller;
    gt_observation_record *record;
    gt_rank_observation *ranks;
    char *line;
    int line_bytes;
    int64_t next_step;
    json_t *decisions;
} replay;

gt_action_record gt_action_record_of(const char *policy, const gt_action *action, double time_s) {
    gt_action_record record = {time_s, action->value, action->rank};
    snprintf(record.policy, sizeof record.policy, "%s", policy);
    snprintf(record.action, sizeof record.action, "%s", action->action ? action->action : "");
    snprintf(record.key, sizeof record.key, "%s", action->key ? action->key : "");
    snprintf(record.reason, sizeof record.reason, "%s", action->reason ? action->reason : "");
    return record;
}

static void collect(void *context, const char *policy, const gt_action *action) {
    replay *r = context;
    gt_action_record record = gt_action_record_of(policy, action, r->record->time_s);
    json_array_append_new(r->decisions, gt_action_json(r->next_step, &record));
}

static gt_status feed_line(replay *r, gt_error *error) {
    const gt_observation_record *record = r->record;
    int64_t step;
    GT_TRY(gt_observation_read(r->line, &step, r->record, error));
    for (int i = 0; i < record->rank_count; i++) {
        const gt_observed_rank *rank = &record->ranks[i];
        r->ranks[i] = (gt_rank_observation){rank->compute_s, rank->link_rate, rank->batch,
                                            rank->member, rank->down};
        r->controller.decision.member[i] = rank->member; /* membership may have changed it */
    }
    gt_observation seen = {step,
                           record->time_s,
                           record->communication_s,
                           record->compression_s,
                           record->hideable_s,
                           record->payload_bytes,
                           record->traffic_bytes,
                           record->loss,
                           record->learning_rate,
                           r->ranks};
    r->next_step = step + 1;
    return gt_controller_decide(&r->controller, &seen, error);
}

static gt_status feed(replay *r, FILE *stream, const char *path, gt_error *error) {
    GT_TRY(gt_controller_start(&r->controller, error));
    for (int line = 1; fgets(r->line, r->line_bytes, stream); line++) {
        gt_error cause;
        gt_status status = feed_line(r, &cause);
        if (status != GT_OK) {
            gt_error_set(error, status, path, line, 1, "%s", cause.message);
            return status;
        }
    }
    return GT_OK;
}

static gt_status replay_file(const gt_scenario *scenario, gt_policy_setup setup,
                             const char *observations_path, json_t **decisions, gt_error *error) {
    FILE *stream = fopen(observations_path, "r");
    if (!stream)
        return GT_FAIL_AT(error, observations_path, 1, 1,
                          "cannot open the file: %s; a job writes it when it has a policy and -o",
                          strerror(errno));
    size_t ranks = (size_t)setup.ranks;
    replay r = {.record = calloc(1, sizeof *r.record + ranks * sizeof r.record->ranks[0]),
                .ranks = calloc(ranks, sizeof *r.ranks),
                .line_bytes = LINE_BYTES + LINE_BYTES_PER_RANK * setup.ranks,
                .decisions = *decisions = json_array()};
    r.line = malloc((size_t)r.line_bytes);
    gt_status status = r.record && r.ranks && r.line
                           ? gt_controller_init(&r.controller, scenario->policies,
                                                scenario->policy_count, &setup, collect, &r, error)
                           : GT_FAIL_MEMORY(error);
    if (status == GT_OK) {
        r.record->rank_count = setup.ranks;
        status = feed(&r, stream, observations_path, error);
    }
    gt_controller_free(&r.controller);
    free(r.record);
    free(r.ranks);
    free(r.line);
    fclose(stream);
    return status;
}

gt_status gt_replay(const gt_scenario *scenario, const char *observations_path, json_t **decisions,
                    gt_error *error) {
    gt_device host = gt_host_device();
    gt_pool pool = {.device = &host};
    gt_policy_setup setup;
    gt_status status = gt_policy_setup_of(scenario, &pool, &setup, error);
    if (status == GT_OK)
        status = replay_file(scenario, setup, observations_path, decisions, error);
    gt_pool_free(&pool);
    return status;
}
