/* Describes the job in the most general form that reproduces its step: a pipeline by its stages, a
 * data-parallel job by a profile, and any other by a program, in which only the links can change.
 */
#include "diagnose/twin.h"

#include "base/warn.h"
#include "diagnose/faults.h"
#include "diagnose/lane_means.h"
#include "diagnose/twin_program.h"
#include "import/import.h"
#include "record/fields.h"
#include "scenario/load.h"
#include "sim/sim.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

static const double CLOSE_ENOUGH = 0.04, SLOW = 1.05;
static const double ASSUMED_RATE = 25e9; /* if no transfer has a size, only ratios to it matter */
enum { STAGE_LAYERS = 12 };              /* so that 2, 3, 4 or 6 chunks divide a stage */

typedef struct maker {
    const gt_recording *recording;
    gt_fitted_link link;
    json_t *scenario, *files;
    double step_s; /* simulated */
} maker;

/* By least squares, a transfer takes rounds × latency + bytes ÷ rate. Transfers of one size cannot
 * tell the two apart, so then the rate is the stated one, or the latency a usual one. */
static gt_fitted_link fit_link(const gt_recording *recording, double link_rate) {
    double rr = 0, rb = 0, bb = 0, rt = 0, bt = 0, rounds = 0, bytes = 0, seconds = 0;
    GT_EACH(member, recording->members) {
        const gt_call *call = gt_call_of(recording, member);
        int members = gt_members_of(recording, call);
        double r = gt_call_rounds(call, members), b = gt_call_wire_bytes(call, members),
               t = call->transfer_us / 1e6;
        if (b > 0 && t > 0) {
            rr += r * r, rb += r * b, bb += b * b, rt += r * t, bt += b * t;
            rounds += r, bytes += b, seconds += t;
        }
    }
    if (bytes == 0)
        return (gt_fitted_link){link_rate > 0 ? link_rate : ASSUMED_RATE, 0};
    double determinant = rr * bb - rb * rb,
           latency_s = fmin(gt_hop_us(recording) / 1e6, seconds / rounds / 2);
    double stated_s = link_rate > 0 ? bytes / (GT_PAYLOAD_SHARE * link_rate) : INFINITY;
    if (stated_s < seconds && seconds < 2 * (stated_s + rounds * gt_hop_us(recording) / 1e6))
        latency_s = (seconds - stated_s) / rounds;
    else if (determinant > 0.2 * rr * bb)
        latency_s = fmax(0, fmin((rt * bb - bt * rb) / determinant, 0.9 * seconds / rounds));
    return (gt_fitted_link){fmax(1, fmin(bytes / (seconds - rounds * latency_s), 1e15)),
                            fmin(latency_s, 10)};
}

static json_t *time_json(double us) {
    return json_sprintf("%.6fms", fmax(us, 0) / 1e3);
}

static json_t *bytes_json(double bytes) {
    return json_sprintf("%.0fB", fmax(4, fmin(bytes, 1e13)));
}

static json_t *node_group(const maker *m, int count) {
    return json_pack("{si so}", "count", count, "nic",
                     json_sprintf("%.4fMbps", m->link.rate * 8 / 1e6));
}

static void begin(maker *m, json_t *nodes, json_t *workload) {
    json_decref(m->scenario);
    json_object_clear(m->files);
    m->scenario = json_pack("{ss si s{so s{ss so}} so}", "name", "traced", "steps", 10, "cluster",
                            "nodes", nodes, "network", "transport", "ideal", "latency",
                            time_json(1e6 * m->link.latency_s), "workload", workload);
}

/* The file that the scenario names under `key` is read from memory. */
static gt_status simulate(maker *m, const char *key, gt_error *error) {
    const char *text =
        key ? json_string_value(json_object_iter_value(json_object_iter(m->files))) : "";
    int file = memfd_create("twin", MFD_CLOEXEC);
    gt_scenario_source source = {"scenario.yaml", json_dumps(m->scenario, 0), json_array()};
    gt_scenario *scenario = NULL;
    gt_result result = {0};
    if (key)
        gt_add_set(source.sets, "workload.%s=/proc/self/fd/%d", key, file);
    gt_error cause = {0};
    gt_status status =
        text && source.text && write(file, text, strlen(text)) == (ssize_t)strlen(text)
            ? gt_scenario_load(&source, NULL, &scenario, &cause)
            : GT_FAIL_MEMORY(&cause);
    if (status != GT_OK)
        gt_error_set(error, status, m->recording->lanes.items->path, 1, 1,
                     "these times make no scenario, so leave out -o: %.400s", cause.message);
    if (status == GT_OK)
        status = gt_simulate(scenario, &(gt_sim_options){0}, &result, error);
    m->step_s = result.step_time_s.mean;
    gt_result_free(&result);
    gt_scenario_destroy(scenario);
    json_decref(source.sets);
    free((char *)source.text);
    close(file);
    return status;
}

static bool is_close(const maker *m) {
    return fabs(1e6 * m->step_s / gt_measured_us(m->recording) - 1) <= CLOSE_ENOUGH;
}

static void add_slowdown(const maker *m, int rank, double factor) {
    if (!(factor > SLOW))
        return;
    if (!json_object_get(m->scenario, "events"))
        json_object_set_new(m->scenario, "events", json_array());
    json_array_append_new(json_object_get(m->scenario, "events"),
                          json_pack("{ss si so}", "kind", "slowdown", "rank", rank, "factor",
                                    json_real(round(1000 * fmin(factor, 1e5)) / 1000)));
}

/* A lane's calls in the mean step. */
typedef struct traffic {
    double sends, send_bytes;
    double collectives, collective_us, wire_bytes;
} traffic;

static traffic traffic_of(const gt_recording *recording, const gt_lane *lane) {
    traffic t = {0};
    double share = 1.0 / recording->steps;
    GT_EACH(call, lane->calls) {
        if (call->member < 0 || call->kind == GT_CALL_BARRIER)
            continue;
        int members = gt_members_of(recording, call);
        if (call->kind == GT_CALL_SEND) {
            t.sends += share;
            t.send_bytes = call->bytes;
        } else if (call->kind != GT_CALL_RECEIVE) {
            t.collectives += share;
            t.collective_us += share * call->transfer_us;
            t.wire_bytes += share * gt_call_wire_bytes(call, members);
        }
    }
    return t;
}

static double usual_send_us(const gt_recording *recording) {
    GT_LIST(double) times = {0};
    GT_EACH(member, recording->members) {
        const gt_call *call = gt_call_of(recording, member);
        if (call->kind == GT_CALL_RECEIVE && call->transfer_us > 0 &&
            !GT_APPEND(times, call->transfer_us))
            break;
    }
    double us = gt_median(times.items, times.count);
    free(times.items);
    return us;
}

/* With v chunks and m micro-batches, an end stage sends (2v − 1) m times, and a middle one 2 v m.
 */
static void count_passes(const gt_recording *recording, double *micro_batches, double *chunks) {
    double at_end = traffic_of(recording, gt_median_lane(recording, 0)).sends;
    double between = traffic_of(recording, gt_median_lane(recording, 1)).sends;
    *micro_batches = fmax(1, round(recording->stages > 2 ? between - at_end : at_end));
    *chunks = fmax(1, fmin(64, round((at_end / *micro_batches + 1) / 2)));
}

/* Layers are equal, and each stage's nodes have the speed that gives it its measured passes. What
 * the step has besides goes to the update, or to the passes if they have collectives inside. */
static gt_status make_pipeline(maker *m, gt_error *error) {
    const gt_recording *recording = m->recording;
    int stages = recording->stages,
        replicas = (int)fmax(1, (double)recording->lanes.count / stages);
    double micro_batches, chunks, passes_us[1024], forward_us = 0, backward_us = 0, update_us = 0,
                                                   all_us = 0;
    count_passes(recording, &micro_batches, &chunks);
    for (int stage = 0; stage < stages && stage < 1024; stage++) {
        float us[GT_ACTIVITIES];
        gt_mean_activities(recording, gt_median_lane(recording, stage), us);
        all_us += passes_us[stage] = fmax(1, gt_own_us(us) - us[GT_DOING_UPDATE]);
        forward_us += us[GT_DOING_FORWARD], backward_us += us[GT_DOING_BACKWARD],
            update_us += us[GT_DOING_UPDATE];
    }
    traffic t = traffic_of(recording, gt_median_lane(recording, stages / 2));
    double share = backward_us > 0 ? forward_us / (forward_us + backward_us) : 1.0 / 3;
    double wire_bytes = t.wire_bytes > 0 ? t.wire_bytes : t.collective_us / 1e6 * m->link.rate;
    bool talks_inside = t.collectives >= 2 * micro_batches;
    json_t *nodes = json_array(),
           *workload = json_pack(
               "{si so so}", "layers",
               stages * STAGE_LAYERS * (STAGE_LAYERS % (int)chunks ? (int)chunks : 1), "gradient",
               bytes_json(replicas > 1 && !talks_inside
                              ? stages * wire_bytes * replicas / (2 * (replicas - 1))
                              : 4096 * stages),
               "activation",
               bytes_json(t.send_bytes > 0 ? t.send_bytes
                                           : usual_send_us(recording) / 1e6 * m->link.rate));
    for (int stage = 0; stage < stages && stage < 1024; stage++) {
        json_t *group = node_group(m, replicas);
        json_object_set_new(group, "speed",
                            json_real(round(1e4 * all_us / stages / passes_us[stage]) / 1e4));
        json_array_append_new(nodes, group);
    }
    begin(m, nodes, workload);
    json_object_update_new(m->scenario,
                           json_pack("{s{si ss so*} s{si}}", "parallel", "pp", stages, "schedule",
                                     chunks > 1 ? "interleaved" : "1f1b", "vpp",
                                     chunks > 1 ? json_integer((int)chunks) : NULL, "strategy",
                                     "accumulate", (int)micro_batches));
    for (int stage = 0; stage < stages; stage++) {
        double usual_us = gt_mean_own_us(recording, gt_median_lane(recording, stage));
        int rank = stage * replicas;
        GT_EACH(lane, recording->lanes) {
            if (lane->stage == stage && rank < (stage + 1) * replicas)
                add_slowdown(m, rank++, gt_mean_own_us(recording, lane) / usual_us);
        }
    }
    double traced_us = all_us;
    for (int round = 0; round < 3; round++) {
        double rest_us = round ? gt_measured_us(recording) - 1e6 * m->step_s : 0;
        if (talks_inside || update_us + stages * rest_us < 0 ||
            rest_us > CLOSE_ENOUGH * 1e6 * m->step_s)
            all_us *= round ? gt_measured_us(recording) / (1e6 * m->step_s) : 1;
        else
            update_us += stages * rest_us;
        json_object_update_new(
            workload, json_pack("{so so so}", "forward", time_json(share * all_us / micro_batches),
                                "backward", time_json((1 - share) * all_us / micro_batches),
                                "optimizer_time", time_json(update_us)));
        GT_TRY(simulate(m, NULL, error));
    }
    if (fabs(all_us / traced_us - 1) > 2 * CLOSE_ENOUGH)
        gt_warn(recording->warnings,
                "The scenario's passes are %+.0f%% off the traced ones. They stand for what it "
                "cannot describe, such as one slow link, unequal batches or other axes.",
                100 * (all_us / traced_us - 1));
    return GT_OK;
}

static gt_status import_profile(const gt_lane *lane, gt_traced *traced) {
    gt_stream *stream;
    gt_import_options options = {.warnings = json_array()};
    gt_status status = gt_stream_open(lane->path, &stream, NULL);
    if (status == GT_OK)
        status = gt_import_pytorch(stream, &options, traced, NULL);
    gt_stream_close(stream);
    json_decref(options.warnings);
    return status;
}

/* False unless gradients, and under FSDP weights, are all that the job sends. */
static bool make_profile(maker *m) {
    const gt_recording *recording = m->recording;
    const gt_lane *usual = gt_usual_lane(recording);
    gt_traced traced = {0};
    bool suits = !recording->from_timers && import_profile(usual, &traced) == GT_OK;
    double ring_bytes = 8 * gt_draft_parameters(&traced.draft) * (1 - 1.0 / recording->ranks);
    double sent = traffic_of(recording, usual).wire_bytes;
    bool halves = !traced.shards && fabs(2 * sent - ring_bytes) < 0.1 * ring_bytes;
    suits &= traced.shards ? traced.shards == recording->ranks
                           : halves || fabs(sent - ring_bytes) <= 0.1 * ring_bytes;
    char *text = NULL;
    size_t bytes;
    FILE *stream = suits ? open_memstream(&text, &bytes) : NULL;
    if (stream) {
        gt_draft_write(&traced.draft, stream);
        fclose(stream);
        begin(m, json_pack("[o]", node_group(m, recording->ranks)),
              json_pack("{ss}", "model", "profile.yaml"));
        json_object_set_new(m->files, "profile.yaml", json_string(text));
        double largest = 0,
               first = traced.bucket_bytes.count > 1 ? traced.bucket_bytes.items[0] : 0;
        GT_EACH(bucket, traced.bucket_bytes) { /* a bucket closes once it has reached its size */
            bool is_full = bucket > traced.bucket_bytes.items &&
                           bucket + 1 < traced.bucket_bytes.items + traced.bucket_bytes.count;
            largest = is_full && (largest == 0 || *bucket < largest) ? *bucket : largest;
        }
        json_object_update_new(
            m->scenario,
            json_pack("{s{ss so* so*} so* so*}", "strategy", "algorithm", "ring", "bucket",
                      largest > 0 ? bytes_json(largest) : NULL, "first_bucket",
                      first > 0 ? bytes_json(first) : NULL, "parallel",
                      traced.shards ? json_pack("{si}", "zero", 3) : NULL, "compressor",
                      halves ? json_pack("{ss}", "kind", "bf16") : NULL));
        double usual_us = gt_mean_own_us(recording, usual);
        GT_EACH(lane, recording->lanes) {
            add_slowdown(m, lane->rank, gt_mean_own_us(recording, lane) / usual_us);
        }
    }
    free(text);
    gt_traced_free(&traced);
    return stream && simulate(m, "model", NULL) == GT_OK && is_close(m);
}

static gt_status make_program(maker *m, gt_error *error) {
    char *text = gt_program_text_of(m->recording, m->link);
    if (!text)
        return GT_FAIL_MEMORY(error);
    begin(m, json_pack("[o]", node_group(m, m->recording->ranks)),
          json_pack("{ss ss so}", "program", "program.json", "gradient", "1MB", "step_time",
                    time_json(gt_mean_own_us(m->recording, gt_usual_lane(m->recording)))));
    json_object_set_new(m->files, "program.json", json_string(text));
    free(text);
    return simulate(m, "program", error);
}

static gt_status add_scenario(const maker *m, const char *form, const char *changes,
                              gt_error *error) {
    gt_yaml yaml = {0};
    json_object_set_new(m->scenario, "measured",
                        json_pack("{so}", "step_time", time_json(gt_measured_us(m->recording))));
    char *json = json_dumps(m->scenario, JSON_REAL_PRECISION(9));
    gt_status status = json ? gt_yaml_parse(&yaml, "scenario.yaml", json, &yaml.root, error)
                            : GT_FAIL_MEMORY(error);
    char *text = status == GT_OK ? gt_yaml_to_text(yaml.root) : NULL;
    if (text)
        json_object_set_new(
            m->files, "scenario.yaml",
            json_sprintf(
                "# Written by gradtwin diagnose: the job as a %s. You can change %s.\n"
                "# Each rank is a node, whose nic is the rate that its transfers reached.\n%s",
                form, changes, text));
    free(text);
    free(json);
    gt_yaml_free(&yaml);
    return status == GT_OK && !text ? GT_FAIL_MEMORY(error) : status;
}

gt_status gt_make_twin(const gt_recording *recording, double link_rate, json_t **files,
                       json_t **about, gt_error *error) {
    maker m = {recording, fit_link(recording, link_rate), .files = *files = json_object()};
    const char *form = "profile",
               *changes = "the links, replicas, sharding, compressor and policies";
    gt_status status = GT_OK;
    if (recording->stages > 1) {
        form = "pipeline", changes = "the links, replicas, micro-batches, schedule and compressor";
        status = make_pipeline(&m, error);
    } else if (!make_profile(&m)) {
        form = "program", changes = "only the links and the events";
        status = make_program(&m, error);
    }
    if (status == GT_OK)
        status = add_scenario(&m, form, changes, error);
    *about = json_pack("{ss ss so}", "form", form, "can_change", changes, "step_time_s",
                       gt_json_number(m.step_s));
    if (status == GT_OK && !is_close(&m))
        gt_warn(recording->warnings,
                "The scenario's step is %+.0f%% off the measured one, so trust only large changes "
                "in it.",
                100 * (1e6 * m.step_s / gt_measured_us(recording) - 1));
    json_decref(m.scenario);
    return status;
}
