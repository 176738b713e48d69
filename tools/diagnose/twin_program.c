/* Writes one step of a recording as a program. Ranks without a trace do as the usual one. */
#include "diagnose/twin_program.h"

#include "diagnose/lane_means.h"
#include "diagnose/meetings.h"
#include "diagnose/pictures.h"
#include "program/file.h"

#include <math.h>

typedef struct writer {
    const gt_recording *recording;
    gt_fitted_link link;
    int step;
    const gt_lane *usual;
    const gt_call *calls; /* the usual lane's, in the step */
    int call_count;
    json_t *streams, *groups;
} writer;

static const gt_call *calls_of(const writer *w, const gt_lane *lane, int *count) {
    const gt_call *first = NULL;
    *count = 0;
    GT_EACH(call, lane->calls) {
        if (call->step == lane->first_step + w->step && (*count)++ == 0)
            first = call;
    }
    return first;
}

/* A group is taken to be ranks at equal distances, and gets a stream of its own. */
static json_t *group_of(writer *w, const gt_call *call) {
    const gt_recording *recording = w->recording;
    const gt_member *own = &recording->members.items[call->member];
    int size = gt_members_of(recording, call), stride = recording->ranks;
    for (int m = own->first; m < own->first + own->count; m++) {
        int distance =
            abs(recording->lanes.items[recording->members.items[m].lane].rank - w->usual->rank);
        stride = distance > 0 && distance < stride ? distance : stride;
    }
    if (own->count < size || recording->ranks % ((int64_t)size * stride) != 0)
        stride = 1;
    if (recording->ranks % size != 0 || json_array_size(w->streams) == GT_MAX_STREAMS)
        size = recording->ranks, stride = 1;
    json_t *label = json_sprintf("%d ranks %d apart", size, stride);
    for (size_t g = 0; g < json_array_size(w->groups); g++)
        if (json_equal(json_object_get(json_array_get(w->groups, g), "label"), label))
            return label;
    json_array_append_new(w->streams, json_pack("{sO}", "label", label));
    json_array_append_new(w->groups, json_pack("{sO sO s{si si}}", "label", label, "stream", label,
                                               "ranks", "size", size, "stride", stride));
    return label;
}

/* One of unknown size gets the size that takes its time. */
static json_t *collective_of(writer *w, const gt_call *call, size_t after) {
    static const char *const NAMES[GT_CALL_KINDS] = {"all-reduce", "reduce-scatter", "all-gather",
                                                     "broadcast",  "all-to-all",     "all-reduce",
                                                     "all-to-all", "all-to-all"};
    int members = gt_members_of(w->recording, call);
    gt_call sized = *call;
    if (call->bytes == 0 || gt_is_pair(call)) {
        double wire_s = call->transfer_us / 1e6 - gt_call_rounds(call, members) * w->link.latency_s;
        sized.kind = gt_is_pair(call) ? GT_CALL_ALL_TO_ALL : call->kind;
        sized.bytes = 1;
        sized.bytes =
            fmax(1, wire_s * w->link.rate / fmax(gt_call_wire_bytes(&sized, members), 1e-3));
    }
    /* A program has an all-gather's whole buffer, and what an all-to-all sends to one peer. */
    bool to_each = call->kind == GT_CALL_ALL_TO_ALL || gt_is_pair(call);
    double bytes = ceil(sized.bytes * (call->kind == GT_CALL_ALL_GATHER ? members
                                       : to_each                        ? 1.0 / members
                                                                        : 1));
    return json_pack("{ss ss so sf s[I] ss*}", "kind", "collective", "collective",
                     NAMES[call->kind], "axis", group_of(w, call), "bytes", fmin(bytes, 1e17),
                     "waits", (json_int_t)after, "algorithm",
                     call->kind <= GT_CALL_ALL_GATHER ? "ring" : NULL);
}

/* Every role has the usual lane's collectives, so that they meet. */
static json_t *role_of(writer *w, const gt_lane *lane) {
    int count, launched = 0;
    const gt_call *first = calls_of(w, lane, &count);
    json_t *ops = json_array(), *places = json_object(), *waits = json_array();
    GT_EACH(piece, lane->pieces) {
        if (piece->step != lane->first_step + w->step)
            continue;
        json_array_append_new(
            ops, json_pack("{ss ss sf so}", "kind", "compute", "label",
                           piece->us[GT_DOING_BACKWARD] > piece->us[GT_DOING_FORWARD] ? "backward"
                                                                                      : "forward",
                           "time_s", fmin(gt_own_us(piece->us) / 1e6, 1e9), "waits", waits));
        waits = json_array();
        char key[16];
        snprintf(key, sizeof key, "%d", piece->call);
        if (piece->launches && launched < w->call_count &&
            lane->calls.items + piece->call >= first) {
            json_object_set_new(places, key, json_integer((json_int_t)json_array_size(ops)));
            json_array_append_new(
                ops, collective_of(w, &w->calls[launched++], json_array_size(ops) - 1));
        } else if (!piece->launches && json_object_get(places, key)) {
            json_array_append(waits, json_object_get(places, key));
        }
    }
    for (size_t last = json_array_size(ops) - 1; launched < w->call_count; launched++)
        json_array_append_new(ops, collective_of(w, &w->calls[launched], last));
    json_decref(waits);
    json_decref(places);
    return json_pack("{so}", "operations", ops);
}

char *gt_program_text_of(const gt_recording *recording, gt_fitted_link link) {
    writer w = {recording,
                link,
                gt_usual_step(recording),
                gt_usual_lane(recording),
                .streams = json_pack("[{ss} {ss} {ss}]", "label", "compute", "label", "codec",
                                     "label", "network"),
                .groups = json_array()};
    w.calls = calls_of(&w, w.usual, &w.call_count);
    bool is_listed = recording->ranks <= GT_MAX_LISTED_RANKS && recording->lanes.count > 1;
    json_t *roles = json_array(), *sections = json_array();
    for (int rank = 0, usual_role = -1; rank < (is_listed ? recording->ranks : 1); rank++) {
        const gt_lane *lane = is_listed ? gt_lane_of_rank(recording, rank) : NULL;
        bool is_usual = !lane || lane == w.usual;
        int role = is_usual && usual_role >= 0 ? usual_role : (int)json_array_size(roles);
        if ((size_t)role == json_array_size(roles))
            json_array_append_new(roles, role_of(&w, is_usual ? w.usual : lane));
        usual_role = is_usual ? role : usual_role;
        json_array_append_new(sections, json_integer(role));
    }
    json_t *file = json_pack("{si sb si s{so} so so so}", "schema", GT_PROGRAM_SCHEMA, "traced",
                             true, "ranks", recording->ranks, "roles", "sections", sections,
                             "streams", w.streams, "groups", w.groups, "programs", roles);
    if (!is_listed)
        json_object_del(file, "roles");
    char *text = json_dumps(file, JSON_REAL_PRECISION(9));
    json_decref(file);
    return text;
}
