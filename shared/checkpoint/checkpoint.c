/* Writes and reads checkpoints: a header, named fields, and a hash of them.
 * docs/reference/executor.md has the format. */
#include "checkpoint/checkpoint.h"

#include "base/file.h"
#include "checkpoint/version1.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION = 2, PATH_BYTES = GT_TEXT_MAX + 64 };
static const char MAGIC[8] = "GTCKPT\r\n";

typedef struct header {
    char magic[8];
    uint32_t version, endpoint;
    uint64_t fingerprint, step;
} header;

void gt_checkpoints_init(gt_checkpoints *checkpoints, gt_checkpoint_setup setup, gt_pool *pool) {
    *checkpoints = (gt_checkpoints){.setup = setup};
    if (setup.folder || setup.device->holds_values)
        checkpoints->staging = gt_pool_host(pool, GT_CHECKPOINT_STAGING_BYTES, 1);
}

void gt_checkpoints_free(gt_checkpoints *checkpoints) {
    gt_state_free(&checkpoints->state);
}

static const char *path_of(const gt_checkpoints *checkpoints, int64_t step, int endpoint,
                           char path[PATH_BYTES]) {
    snprintf(path, PATH_BYTES, "%s/step-%09" PRId64 ".rank-%d.ckpt", checkpoints->setup.folder,
             step, endpoint);
    return path;
}

static gt_checkpoint_stream stream_of(const gt_checkpoints *checkpoints, FILE *file, bool saving) {
    return (gt_checkpoint_stream){.file = file,
                                  .saving = saving,
                                  .device = checkpoints->setup.device,
                                  .staging = checkpoints->staging};
}

static bool stream_header(gt_checkpoint_stream *stream, header *head) {
    return gt_stream_bytes(stream, head->magic, sizeof head->magic) &&
           gt_stream_bytes(stream, &head->version, sizeof head->version) &&
           gt_stream_bytes(stream, &head->endpoint, sizeof head->endpoint) &&
           gt_stream_bytes(stream, &head->fingerprint, sizeof head->fingerprint) &&
           gt_stream_bytes(stream, &head->step, sizeof head->step);
}

/* A field's name, type and count. To read them, give a zeroed field. */
static bool stream_description(gt_checkpoint_stream *stream, gt_state_field *field) {
    uint8_t length = (uint8_t)strlen(field->name), type = (uint8_t)field->type;
    uint64_t count = field->count;
    if (!gt_stream_bytes(stream, &length, sizeof length) || length >= GT_STATE_NAME_MAX ||
        !gt_stream_bytes(stream, field->name, length) ||
        !gt_stream_bytes(stream, &type, sizeof type) || type >= GT_STATE_TYPES ||
        !gt_stream_bytes(stream, &count, sizeof count))
        return false;
    field->type = (gt_state_type)type;
    field->count = count;
    return true;
}

/* The commit reports a failed write. */
static void write_fields(const gt_state *state, uint64_t count, gt_checkpoint_stream *stream) {
    gt_stream_bytes(stream, &count, sizeof count);
    for (gt_state_field *field = state->fields; field < state->fields + count; field++) {
        stream_description(stream, field);
        gt_stream_values(stream, field);
    }
    gt_stream_hash(stream);
}

/* Fields may come in any order, and those that this job does not have are passed over. A
 * stand-in has the common ones alone. */
static bool read_fields(const gt_checkpoints *checkpoints, gt_checkpoint_stream *stream) {
    const gt_state *state = &checkpoints->state;
    uint64_t count, filled = 0, wanted = checkpoints->common_fields;
    const gt_state_field *previous = NULL;
    if (!gt_stream_bytes(stream, &count, sizeof count))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        gt_state_field stored = {0};
        if (!stream_description(stream, &stored))
            return false;
        const gt_state_field *own = gt_state_find(state, stored.name, previous);
        bool fits = own && own->type == stored.type && own->count == stored.count;
        if (!gt_stream_values(stream, fits ? own : &stored))
            return false;
        filled += fits && !own->is_optional;
        previous = own ? own : previous;
        if (own && own >= state->fields + checkpoints->common_fields)
            wanted = state->count;
    }
    for (size_t i = 0; i < wanted; i++)
        filled += state->fields[i].is_optional;
    return gt_stream_hash(stream) && wanted > 0 && filled == wanted;
}

static bool read_body(const gt_checkpoints *checkpoints, gt_checkpoint_stream *stream,
                      uint32_t version) {
    if (version == VERSION)
        return read_fields(checkpoints, stream);
    stream->hash = 0; /* version 1's leaves the header out */
    return gt_version1_read_checkpoint(&checkpoints->state, stream);
}

static gt_status read_file(gt_checkpoints *checkpoints, FILE *file, const char *path, bool loads) {
    gt_error *error = checkpoints->setup.error;
    header found;
    gt_checkpoint_stream stream = stream_of(checkpoints, file, false);
    if (!file || !stream_header(&stream, &found) || memcmp(found.magic, MAGIC, sizeof MAGIC) != 0)
        return GT_FAIL_AT(error, path, 0, 0, "this is not a readable gradtwin checkpoint");
    if (found.version > VERSION)
        return GT_FAIL_AT(error, path, 0, 0,
                          "version %u is newer than this gradtwin, which reads version %d",
                          found.version, VERSION);
    if (found.fingerprint != checkpoints->setup.fingerprint ||
        found.endpoint != (uint32_t)checkpoints->setup.endpoint)
        return GT_FAIL_AT(
            error, path, 0, 0,
            "this checkpoint is of another seed, number of ranks, workload, strategy, "
            "compressor or policy; use another folder");
    if (loads && found.step > (uint64_t)checkpoints->setup.last_step)
        return GT_FAIL_AT(error, path, 0, 0, "this checkpoint is past the scenario's last step");
    if (loads && !read_body(checkpoints, &stream, found.version))
        return GT_FAIL_AT(error, path, 0, 0,
                          "the checkpoint is truncated or damaged; remove this "
                          "file to resume from the one before");
    return GT_OK;
}

/* The newest step that endpoints `first` to `end` - 1 have all saved, or 0. */
static int64_t newest_step(const gt_checkpoints *checkpoints, int first, int end) {
    int64_t newest = 0;
    DIR *folder = opendir(checkpoints->setup.folder);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[PATH_BYTES];
        int64_t step =
            strncmp(entry->d_name, "step-", 5) == 0 ? strtoll(entry->d_name + 5, NULL, 10) : 0;
        bool complete = step > newest;
        for (int e = first; complete && e < end; e++)
            complete = access(path_of(checkpoints, step, e, path), F_OK) == 0;
        newest = complete ? step : newest;
    }
    if (folder)
        closedir(folder);
    return newest;
}

gt_status gt_checkpoints_resume(gt_checkpoints *checkpoints) {
    if (!checkpoints->setup.folder)
        return GT_OK;
    GT_TRY(gt_state_check(&checkpoints->state, checkpoints->setup.error));
    GT_TRY(gt_folder_create(checkpoints->setup.folder, checkpoints->setup.error));
    int own = checkpoints->setup.endpoint;
    int64_t common = newest_step(checkpoints, 0, checkpoints->setup.endpoints);
    checkpoints->kept_steps[0] = common;
    /* A job with fewer ranks has left no common step either, and its files are not to be lost. */
    int64_t step = common > 0 ? common : newest_step(checkpoints, own, own + 1);
    if (step == 0)
        return GT_OK;
    char path[PATH_BYTES];
    FILE *stream = fopen(path_of(checkpoints, step, own, path), "rb");
    gt_status status = read_file(checkpoints, stream, path, common > 0);
    if (stream)
        fclose(stream);
    return status;
}

static gt_status write_file(gt_checkpoints *checkpoints, int endpoint, int64_t step,
                            size_t fields) {
    char path[PATH_BYTES];
    gt_output output;
    GT_TRY(gt_output_open(&output, path_of(checkpoints, step, endpoint, path),
                          checkpoints->setup.error));
    header head = {.version = VERSION,
                   .endpoint = (uint32_t)endpoint,
                   .fingerprint = checkpoints->setup.fingerprint,
                   .step = (uint64_t)step};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    gt_checkpoint_stream stream = stream_of(checkpoints, output.stream, true);
    stream_header(&stream, &head);
    write_fields(&checkpoints->state, fields, &stream);
    GT_TRY(gt_output_commit(&output, checkpoints->setup.error));
    /* The one before stays, since others may not have finished this one. */
    if (checkpoints->kept_steps[1] > 0)
        unlink(path_of(checkpoints, checkpoints->kept_steps[1], endpoint, path));
    return GT_OK;
}

static bool is_due(const gt_checkpoints *checkpoints, int64_t before, int64_t after) {
    const gt_checkpoint_setup *setup = &checkpoints->setup;
    return setup->folder && after / setup->every != before / setup->every;
}

gt_status gt_checkpoints_stand_in(gt_checkpoints *checkpoints, int endpoint, int64_t before,
                                  int64_t after) {
    return is_due(checkpoints, before, after)
               ? write_file(checkpoints, endpoint, after, checkpoints->common_fields)
               : GT_OK;
}

gt_status gt_checkpoints_save(gt_checkpoints *checkpoints, int64_t before, int64_t after) {
    if (!is_due(checkpoints, before, after))
        return GT_OK;
    GT_TRY(write_file(checkpoints, checkpoints->setup.endpoint, after, checkpoints->state.count));
    checkpoints->kept_steps[1] = checkpoints->kept_steps[0];
    checkpoints->kept_steps[0] = after;
    return GT_OK;
}
