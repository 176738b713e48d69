/* Frozen: the offsets here are those of version 1's structs on 64-bit Linux, and describe files
 * that already exist. Only the names that they map to may follow the code.
 *
 * A checkpoint is a series of regions, each after its size in 8 bytes, and then a hash of their
 * contents: the progress, the controller (not with a parameter server), and some arrays. */
#include "checkpoint/version1.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct member {
    const char *name;
    size_t offset;
    bool per_rank; /* its offset is within one rank's part */
} member;

/* A struct of `bytes`, and after it a part of `rank_bytes` for each rank. */
typedef struct layout {
    const char *name;
    size_t bytes, rank_bytes;
    member members[12];
} layout;

static const layout LOOP_PROGRESS = {.name = "progress",
                                     .bytes = 48,
                                     .members = {{"step", 0},
                                                 {"evaluated_step", 8},
                                                 {"time_s", 16},
                                                 {"step_s", 24},
                                                 {"first_loss", 32},
                                                 {"stopped", 40},
                                                 {"error_feedback_in_use", 41}}};
static const layout SERVER_PROGRESS = {
    .name = "progress", .bytes = 24, .members = {{"step", 0}, {"time_s", 8}, {"first_loss", 16}}};
static const layout DECISION = {
    .name = "decision",
    .bytes = 16,
    .members = {{"level", 0}, {"compress", 8}, {"probe_links", 9}, {"redistribute", 10}}};

static const layout POLICIES[] = {
    {.name = "dc2",
     .bytes = 112,
     .members = {{"samples", 0},
                 {"level", 8},
                 {"delay_s", 16},
                 {"payload_bytes", 24},
                 {"latency_s", 32},
                 {"trend", 96},
                 {"full_fan_out", 104}}},
    {.name = "partial-allreduce",
     .bytes = 8,
     .rank_bytes = 72,
     .members = {{"probed_delay_per_byte", 0},
                 {"recent_s.0", 0, true},
                 {"recent_s.1", 8, true},
                 {"recent_s.2", 16, true},
                 {"link_rate", 24, true},
                 {"step_s", 32, true},
                 {"exposed_s", 40, true},
                 {"reports", 48, true},
                 {"streak", 56, true},
                 {"fresh", 64, true}}},
    {.name = "rebalance",
     .bytes = 8,
     .rank_bytes = 16,
     .members = {{"streak", 0}, {"sample_s", 0, true}, {"proposed", 8, true}}},
    {.name = "schedule",
     .bytes = 72,
     .members = {{"peak_rate", 0},
                 {"planned_level", 8},
                 {"off", 16},
                 {"on_trial", 17},
                 {"steps_in_mode", 24},
                 {"next_trial_step", 32},
                 {"recent_s", 40},
                 {"other_s", 64}}}};
enum { POLICY_KINDS = sizeof POLICIES / sizeof *POLICIES, MOST_POLICIES = 8 };

/* The arrays that follow where a job has them, in order. Each bucket has a compressor state. */
static const char *const ARRAYS[] = {"positions", "weights", "optimizer", "error_feedback"};
static const char COMPRESSOR_STATE[] = "compressor.", OUTER_MOMENTUM[] = "outer_momentum";

static const gt_state_field *find(const gt_state *state, const char *prefix, const char *name) {
    char full[2 * GT_STATE_NAME_MAX];
    snprintf(full, sizeof full, "%s.%s", prefix, name);
    return gt_state_find(state, full, NULL);
}

/* `stride_bytes` is that of the stored values. */
static void fill(const gt_state_field *field, const char *stored, size_t stride_bytes) {
    for (size_t i = 0; i < field->count; i++)
        memcpy((char *)field->data + i * field->stride_bytes, stored + i * stride_bytes,
               gt_state_type_bytes(field->type));
}

static void read_struct(const gt_state *state, const char *prefix, const layout *from,
                        const char *stored) {
    for (const member *m = from->members; m->name; m++) {
        const gt_state_field *field = find(state, prefix, m->name);
        if (field && m->per_rank)
            fill(field, stored + from->bytes + m->offset, from->rank_bytes);
        else if (field)
            fill(field, stored + m->offset, gt_state_type_bytes(field->type));
    }
}

bool gt_version1_read_progress(const gt_state *state, const char *stored, size_t bytes) {
    const layout *from = find(state, "decision", "batch") ? &LOOP_PROGRESS : &SERVER_PROGRESS;
    if (bytes == from->bytes)
        read_struct(state, from->name, from, stored);
    return bytes == from->bytes;
}

static size_t padded(size_t bytes) {
    return (bytes + 15) / 16 * 16;
}

/* Gives the stored size of the policy at this position, and reads it if `room` bytes hold it. */
static size_t read_policy(const gt_state *state, int position, size_t ranks, const char *stored,
                          size_t room) {
    char prefix[GT_STATE_NAME_MAX];
    for (const layout *kind = POLICIES; kind < POLICIES + POLICY_KINDS; kind++) {
        snprintf(prefix, sizeof prefix, "policies.%d.%s", position, kind->name);
        if (!find(state, prefix, kind->members[0].name))
            continue;
        size_t bytes = kind->bytes + ranks * kind->rank_bytes;
        if (bytes <= room)
            read_struct(state, prefix, kind, stored);
        return padded(bytes);
    }
    snprintf(prefix, sizeof prefix, "policies.%d", position);
    const gt_state_field *plugin = find(state, prefix, "plugin");
    if (plugin && plugin->count <= room)
        fill(plugin, stored, 1);
    return plugin ? padded(plugin->count) : 0;
}

/* The decision's scalars; each rank's batch, then membership, then former membership; and each
 * policy's state at a multiple of 16 bytes. */
bool gt_version1_read_controller(const gt_state *state, const char *stored, size_t bytes) {
    const gt_state_field *batch = find(state, "decision", "batch");
    size_t ranks = batch->count, at = padded(DECISION.bytes + 6 * ranks);
    if (at > bytes)
        return false;
    read_struct(state, DECISION.name, &DECISION, stored);
    fill(batch, stored + DECISION.bytes, 4);
    fill(find(state, "decision", "member"), stored + DECISION.bytes + 4 * ranks, 1);
    fill(find(state, "decision", "was_member"), stored + DECISION.bytes + 5 * ranks, 1);
    for (int position = 0; position < MOST_POLICIES && at <= bytes; position++)
        at += read_policy(state, position, ranks, stored + at, bytes - at);
    return at == bytes;
}

/* The size of the next region that is not empty, or 0. The hash leaves sizes out. */
static uint64_t next_region_bytes(gt_checkpoint_stream *stream) {
    for (uint64_t bytes; fread(&bytes, sizeof bytes, 1, stream->file) == 1;)
        if (bytes > 0)
            return bytes;
    return 0;
}

static bool read_region(const gt_state *state, gt_checkpoint_stream *stream,
                        bool (*read)(const gt_state *state, const char *stored, size_t bytes)) {
    uint64_t bytes = next_region_bytes(stream);
    struct stat file;
    bool in_file = fstat(fileno(stream->file), &file) == 0 && bytes <= (uint64_t)file.st_size;
    char *stored = bytes > 0 && bytes < UINT32_MAX && in_file ? malloc(bytes) : NULL;
    bool whole = stored && gt_stream_bytes(stream, stored, bytes) && read(state, stored, bytes);
    free(stored);
    return whole;
}

static bool read_array(gt_checkpoint_stream *stream, const gt_state_field *field) {
    return !field ||
           (next_region_bytes(stream) == field->count * gt_state_type_bytes(field->type) &&
            gt_stream_values(stream, field));
}

/* Empty regions may come last too. */
static bool hash_agrees(gt_checkpoint_stream *stream) {
    return next_region_bytes(stream) == stream->hash;
}

bool gt_version1_read_checkpoint(const gt_state *state, gt_checkpoint_stream *stream) {
    bool whole = read_region(state, stream, gt_version1_read_progress);
    if (whole && find(state, "decision", "batch"))
        whole = read_region(state, stream, gt_version1_read_controller);
    for (size_t i = 0; whole && i < sizeof ARRAYS / sizeof *ARRAYS; i++)
        whole = read_array(stream, gt_state_find(state, ARRAYS[i], NULL));
    for (const gt_state_field *field = state->fields; whole && field < state->fields + state->count;
         field++)
        if (strncmp(field->name, COMPRESSOR_STATE, strlen(COMPRESSOR_STATE)) == 0)
            whole = read_array(stream, field);
    return whole && read_array(stream, gt_state_find(state, OUTER_MOMENTUM, NULL)) &&
           hash_agrees(stream);
}
