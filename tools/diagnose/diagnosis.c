/* Values each suspect by replaying the job without it, and says what was found. */
#include "diagnose/diagnosis.h"

#include "base/units.h"
#include "diagnose/causes.h"
#include "diagnose/faults.h"
#include "diagnose/pictures.h"
#include "record/fields.h"

#include <math.h>

/* A suspect that costs less than this share of a step is no fault: healthy jobs show as much. */
static const double LEAST_FAULT = 0.04, LEAST_COST = 0.01;
static const double POOR_REPLAY = 0.05;

typedef struct judge {
    gt_graph graph;
    gt_faults faults;
    float *us; /* [nodes] */
    double replayed_us, healthy_us;
} judge;

/* `repaired` has a bit for each fault. */
static double replay_without(judge *j, uint32_t repaired) {
    memcpy(j->us, j->graph.measured_us, (size_t)j->graph.count * sizeof *j->us);
    for (int f = 0; f < j->faults.count; f++)
        for (int node = 0; repaired >> f & 1 && node < j->graph.count; node++)
            j->us[node] -= j->faults.items[f].saved_us[node];
    return gt_replay_us(&j->graph, j->us);
}

/* Two slow ranks hide each other, so a suspect is a fault if it costs much alone or as the last one
 * left. Gives a bit for each fault. */
static uint32_t convict(judge *j) {
    uint32_t all = (1U << j->faults.count) - 1, guilty = 0;
    double best_us = replay_without(j, all), least_us = LEAST_FAULT * j->replayed_us;
    for (int f = 0; f < j->faults.count; f++) {
        gt_fault *fault = &j->faults.items[f];
        bool is_alone = j->faults.count == 1; /* then both replays have been made */
        fault->cost_us =
            fmax(0, j->replayed_us - (is_alone ? best_us : replay_without(j, 1U << f)));
        fault->last_us =
            (is_alone ? j->replayed_us : replay_without(j, all & ~(1U << f))) - best_us;
        guilty |= (uint32_t)(fault->cost_us >= least_us || fault->last_us >= least_us) << f;
    }
    return guilty;
}

static json_t *cause_json(const char *kind, bool is_fault, double cost_us, const char *evidence) {
    return json_pack("{ss sb sf ss ss}", "kind", kind, "fault", is_fault, "cost_s", cost_us / 1e6,
                     "evidence", evidence, "advice", gt_words_for(kind)->advice);
}

static double weight_of(const json_t *cause) {
    double last_s = gt_field(cause, "cost_when_last_s");
    return gt_field(cause, "cost_s") + (last_s > 0 ? 1e-9 * last_s : 0);
}

static void insert(json_t *causes, json_t *cause) {
    size_t place = 0;
    while (place < json_array_size(causes) &&
           weight_of(json_array_get(causes, place)) >= weight_of(cause))
        place++;
    json_array_insert_new(causes, place, cause);
}

static void add_faults(const judge *j, uint32_t guilty, json_t *causes) {
    for (int f = 0; f < j->faults.count; f++) {
        const gt_fault *fault = &j->faults.items[f];
        if (!(guilty >> f & 1))
            continue;
        json_t *cause = cause_json(fault->kind, true, fault->cost_us, fault->evidence);
        json_object_update_new(
            cause, json_pack("{sf so* so*}", "cost_when_last_s", fmax(0, fault->last_us) / 1e6,
                             "rank", fault->rank >= 0 ? json_integer(fault->rank) : NULL, "stage",
                             fault->stage >= 0 ? json_integer(fault->stage) : NULL));
        insert(causes, cause);
    }
}

static void describe_traffic(const gt_recording *recording, char *text, size_t size) {
    double us = 0, bytes = 0, sized_us = 0,
           count = (double)recording->lanes.count * recording->steps;
    GT_EACH(member, recording->members) {
        const gt_call *call = gt_call_of(recording, member);
        int members = call->members > member->count ? call->members : member->count;
        double own_bytes = gt_call_wire_bytes(call, members > 1 ? members : recording->ranks);
        us += call->transfer_us;
        bytes += call->transfer_us > 0 ? own_bytes : 0;
        sized_us += own_bytes > 0 ? call->transfer_us : 0;
    }
    int length = snprintf(text, size, "A rank's transfers take %s of a step",
                          gt_show_time(us / count / 1e6).text);
    snprintf(text + length, size - (size_t)length, sized_us > 0 ? ", at %s." : ".",
             gt_show_rate(1e6 * bytes / sized_us).text);
}

/* What the layout costs the repaired job, whose times are in `j->us`. */
static void add_layout_costs(judge *j, json_t *causes) {
    const gt_graph *graph = &j->graph;
    const gt_recording *recording = graph->recording;
    int transfers = graph->lane_nodes[recording->lanes.count];
    double busiest_us = 0;
    char text[160];
    memset(j->us + transfers, 0, (size_t)(graph->count - transfers) * sizeof *j->us);
    double free_us = gt_replay_us(&j->graph, j->us);
    describe_traffic(recording, text, sizeof text);
    if (j->healthy_us - free_us >= LEAST_COST * j->replayed_us)
        insert(causes, cause_json("exposed_communication", false, j->healthy_us - free_us, text));
    for (size_t lane = 0; lane < recording->lanes.count; lane++) {
        double us = 0;
        for (int node = graph->lane_nodes[lane]; node < graph->lane_nodes[lane + 1]; node++)
            us += j->us[node];
        busiest_us = fmax(busiest_us, us / recording->steps);
    }
    snprintf(
        text, sizeof text,
        "With free communication, even the busiest of %d stages would idle for %.0f%% of a step.",
        recording->stages, 100 * (1 - busiest_us / free_us));
    if (recording->stages > 1 && free_us - busiest_us >= LEAST_COST * j->replayed_us)
        insert(causes, cause_json("pipeline_bubble", false, free_us - busiest_us, text));
}

static json_t *answer_of(const judge *j, const json_t *causes) {
    const gt_recording *recording = j->graph.recording;
    const json_t *first = NULL, *dearest = json_array_get(causes, 0);
    gt_label step = gt_show_time(gt_measured_us(recording) / 1e6);
    for (size_t i = json_array_size(causes); i-- > 0;)
        first = json_is_true(gt_field_at(json_array_get(causes, i), "fault"))
                    ? json_array_get(causes, i)
                    : first;
    if (first) {
        char where[40] = "";
        if (gt_field_at(first, "stage"))
            snprintf(where, sizeof where, ", number %.0f", gt_field(first, "stage"));
        else if (gt_field_at(first, "rank"))
            snprintf(where, sizeof where, " on rank %.0f", gt_field(first, "rank"));
        return json_sprintf("A step takes %s, and could take %s. The main cause is %s%s.",
                            step.text, gt_show_time(j->healthy_us / 1e6).text,
                            gt_words_for(gt_field_text(first, "kind"))->name, where);
    }
    bool is_whole = recording->from_timers || recording->lanes.count == (size_t)recording->ranks;
    const char *verdict = is_whole ? "The job is healthy" : "The traced ranks show no fault";
    if (!dearest)
        return json_sprintf("%s: a step takes %s.", verdict, step.text);
    return json_sprintf("%s: a step takes %s, of which %s is %s.", verdict, step.text,
                        gt_show_time(gt_field(dearest, "cost_s")).text,
                        gt_words_for(gt_field_text(dearest, "kind"))->name);
}

static json_t *make_document(judge *j) {
    const gt_recording *recording = j->graph.recording;
    json_t *causes = json_array(), *warnings = json_deep_copy(recording->warnings);
    double measured_us = gt_measured_us(recording);
    j->replayed_us = replay_without(j, 0);
    json_t *path = gt_critical_path(&j->graph, j->us);
    uint32_t guilty = convict(j);
    add_faults(j, guilty, causes);
    j->healthy_us = replay_without(j, guilty);
    json_t *timelines = gt_timelines(&j->graph, j->us, causes);
    add_layout_costs(j, causes);
    if (fabs(j->replayed_us / measured_us - 1) > POOR_REPLAY)
        json_array_append_new(warnings,
                              json_sprintf("The replay is %+.0f%% off the measured step, so the "
                                           "costs are rough. Trace more steps, after warm-up.",
                                           100 * (j->replayed_us / measured_us - 1)));
    gt_add_titles(causes, true);
    json_t *method = json_sprintf("From %d step%s of %zu rank%s, replayed as %s a step.",
                                  recording->steps, recording->steps > 1 ? "s" : "",
                                  recording->lanes.count, recording->lanes.count > 1 ? "s" : "",
                                  gt_show_time(j->replayed_us / 1e6).text);
    return json_pack("{si ss so so si sI si s{so so so} so so so so so}", "schema", 1, "basis",
                     recording->from_timers ? "timers" : "traces", "method", method, "answer",
                     answer_of(j, causes), "ranks", recording->ranks, "traced_ranks",
                     (json_int_t)recording->lanes.count, "steps", recording->steps, "step_time_s",
                     "measured", gt_json_number(measured_us / 1e6), "replayed",
                     gt_json_number(j->replayed_us / 1e6), "healthy",
                     gt_json_number(j->healthy_us / 1e6), "causes", causes, "by_rank",
                     gt_rank_table(recording), "critical_path", path, "timelines", timelines,
                     "warnings", warnings);
}

gt_status gt_diagnose_recording(const gt_recording *recording, double link_rate, json_t **document,
                                gt_error *error) {
    judge j = {0};
    gt_status status = gt_graph_build(&j.graph, recording, error);
    j.faults.node_count = j.graph.count;
    j.us = calloc((size_t)j.graph.count + 1, sizeof *j.us);
    bool kept = status == GT_OK && j.us && gt_find_lane_faults(&j.graph, &j.faults) &&
                gt_find_link_faults(&j.graph, link_rate, &j.faults);
    *document = kept ? make_document(&j) : NULL;
    for (int f = 0; f < j.faults.count; f++)
        free(j.faults.items[f].saved_us);
    free(j.us);
    gt_graph_free(&j.graph);
    return status != GT_OK || *document ? status : GT_FAIL_MEMORY(error);
}
