/* Reads a program's file through option tables, so that an error has its line. */
#include "program/file.h"

#include "base/suggest.h"
#include "formats/reader.h"
#include "program/validate.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The keys of all the file's mappings. Each reads only its own. */
typedef struct row {
    char label[GT_TEXT_MAX];
    int kind, task, collective, algorithm, part, idle;
    double gpu_share;
    int64_t schema, ranks, size, stride, shift, stage, micro_batch, layer, repeats, step, root;
    double time_s, flops, memory_traffic_bytes, scratch_bytes, bytes, payload_bytes, raw_bytes;
    bool prefetched, untimed, persistent, kept, on_host, traced;
} row;

#define COUNT(key, least, most, fallback)                                                          \
    { #key, GT_OPTION_INTEGER, offsetof(row, key), least, most, fallback }
#define AMOUNT(key, most)                                                                          \
    { #key, GT_OPTION_NUMBER, offsetof(row, key), 0, most }
#define FLAG(key)                                                                                  \
    { #key, GT_OPTION_BOOL, offsetof(row, key) }
#define CHOICE(key, words, fallback)                                                               \
    { #key, GT_OPTION_CHOICE, offsetof(row, key), 0, 0, fallback, words }
#define LABEL                                                                                      \
    { "label", GT_OPTION_TEXT, offsetof(row, label) }

static const gt_option TOP[] = {
    COUNT(schema, 1, GT_PROGRAM_SCHEMA, NULL), COUNT(ranks, 1, 1 << 30, NULL), FLAG(traced), {0}};
static const gt_option AXIS[] = {COUNT(size, 1, 1 << 30, NULL),
                                 COUNT(stride, 1, 1 << 30, "1"),
                                 COUNT(shift, -GT_MAX_LISTED_RANKS, GT_MAX_LISTED_RANKS, NULL),
                                 {0}};
static const gt_option STREAM[] = {
    LABEL,
    CHOICE(idle, GT_IDLE_NAMES, "dp"),
    {"gpu_share", GT_OPTION_NUMBER, offsetof(row, gpu_share), 0, 0.99},
    {0}};
static const gt_option GROUP[] = {LABEL, {0}};
static const gt_option ROLE[] = {COUNT(stage, 0, GT_MAX_LISTED_RANKS, NULL),
                                 AMOUNT(payload_bytes, 1e18),
                                 AMOUNT(raw_bytes, 1e18),
                                 {0}};
static const gt_option BUFFER[] = {LABEL,
                                   {"bytes", GT_OPTION_NUMBER, offsetof(row, bytes), 1e-9, 1e18},
                                   CHOICE(part, GT_MEMORY_PART_NAMES, "buffers"),
                                   FLAG(persistent),
                                   FLAG(kept),
                                   FLAG(on_host),
                                   {0}};
static const gt_option OPERATION[] = {
    LABEL,
    CHOICE(kind, GT_OP_KINDS, NULL),
    CHOICE(task, GT_TASKS, NULL),
    CHOICE(collective, GT_COLLECTIVES, NULL),
    CHOICE(algorithm, GT_ALGORITHMS, NULL),
    COUNT(micro_batch, 0, 1 << 30, NULL),
    COUNT(layer, 0, 1 << 30, NULL),
    COUNT(repeats, 1, 1 << 16, "1"),
    COUNT(step, 0, 0, NULL),
    COUNT(root, 0, 1 << 30, NULL),
    AMOUNT(time_s, 1e9),
    AMOUNT(flops, 1e30),
    AMOUNT(memory_traffic_bytes, 1e30),
    {"scratch_bytes", GT_OPTION_NUMBER, offsetof(row, scratch_bytes), -1e18, 1e18},
    AMOUNT(bytes, 1e18),
    FLAG(prefetched),
    FLAG(untimed),
    {0}};

typedef struct reading {
    gt_mesh mesh;
    gt_pool *pool;
    gt_error *error;
    row row;
    void *labels; /* a tsearch tree of each different one's copy in the pool */
} reading;

static gt_status read_row(reading *r, gt_yaml_node *map, const char *title, const gt_option *table,
                          const char *children, const char *required) {
    r->row = (row){0};
    return gt_read_section(NULL, map, &(gt_section){title, {{table, &r->row}}, children, required},
                           r->error);
}

/* Gives the first item. A list that is absent is empty. */
static gt_status read_list(reading *r, const gt_yaml_node *map, const char *key, int most,
                           gt_yaml_node **first) {
    const gt_yaml_node *list = gt_yaml_get(map, key);
    *first = list ? list->first : NULL;
    if (list && (list->kind != GT_YAML_LIST || list->count > most))
        return GT_FAIL_IN(r->error, list->at, "%s: expected a list of at most %d", key, most);
    return GT_OK;
}

static gt_status read_number(reading *r, const gt_yaml_node *item, gt_option_type type, double most,
                             void *value) {
    gt_error cause;
    if (gt_option_parse(&(gt_option){"", type, .max = most}, item->text, value, &cause) != GT_OK)
        return GT_FAIL_IN(r->error, item->at, "%s", cause.message);
    return GT_OK;
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static void leave_to_pool(void *label) {
    (void)label;
}

/* The row's label, or `fallback`, in the pool. */
static const char *label_of(reading *r, const char *fallback) {
    const char *text = r->row.label[0] ? r->row.label : fallback;
    const char **known = tfind(text, &r->labels, by_text);
    if (known)
        return *known;
    char *copy = gt_pool_host(r->pool, strlen(text) + 1, 1);
    if (!copy)
        return "";
    tsearch(memcpy(copy, text, strlen(text) + 1), &r->labels, by_text);
    return copy;
}

/* Finds the stream, or with `of_group` the group, that `key` names. */
static gt_status find(reading *r, const gt_yaml_node *map, const char *key, bool of_group,
                      int *index) {
    const gt_yaml_node *name = gt_yaml_get(map, key);
    if (!name)
        return GT_FAIL_IN(r->error, map->at, "this needs the key '%s'", key);
    gt_suggest suggest = {.typed = name->text};
    for (*index = 0; *index < (of_group ? r->mesh.group_count : r->mesh.stream_count); ++*index) {
        const char *label = of_group ? r->mesh.groups[*index].label : r->mesh.streams[*index].label;
        if (strcmp(label, name->text) == 0)
            return GT_OK;
        gt_suggest_offer(&suggest, label);
    }
    return GT_FAIL_IN(r->error, name->at, "unknown %s '%.60s'; %s", of_group ? "group" : "stream",
                      name->text, gt_suggest_hint(&suggest));
}

static gt_status read_axis(reading *r, gt_yaml_node *map, gt_axis *axis) {
    gt_yaml_node *item;
    GT_TRY(read_row(r, map, "a set of ranks", AXIS, "sections", NULL));
    GT_TRY(read_list(r, map, "sections", GT_MAX_LISTED_RANKS, &item));
    int places = item ? gt_yaml_get(map, "sections")->count : (int)r->row.size;
    *axis = (gt_axis){.size = places, .stride = (int)r->row.stride, .shift = (int)r->row.shift};
    if (places == 0 || (r->row.size > 0 && r->row.size != places) ||
        r->mesh.ranks % ((int64_t)places * axis->stride) != 0)
        return GT_FAIL_IN(r->error, map->at,
                          "expected a 'size', or 'sections' for so many places, that times the "
                          "stride divides the %d ranks",
                          r->mesh.ranks);
    int *sections = item ? gt_pool_host(r->pool, (size_t)places, sizeof(int)) : NULL;
    GT_TRY(gt_pool_check(r->pool, r->error));
    r->mesh.listed |= item != NULL;
    axis->section_of = sections;
    for (int64_t section; item; item = item->next) {
        GT_TRY(read_number(r, item, GT_OPTION_INTEGER, places - 1, &section));
        *sections++ = (int)section;
    }
    return GT_OK;
}

static gt_status read_streams(reading *r, const gt_yaml_node *root) {
    gt_yaml_node *item;
    GT_TRY(read_list(r, root, "streams", GT_MAX_STREAMS, &item));
    for (int stream = 0; item; item = item->next, stream++) {
        GT_TRY(read_row(r, item, "a stream", STREAM, NULL, "label"));
        r->mesh.streams[stream] = (gt_mesh_stream){
            .label = label_of(r, ""), .idle = r->row.idle, .gpu_share = r->row.gpu_share};
        r->mesh.stream_count += stream == r->mesh.stream_count;
    }
    return GT_OK;
}

/* Whether the ranks of one role all meet the same roles in the group. */
static bool follows_roles(const gt_mesh *mesh, gt_axis ranks) {
    return mesh->role_count == 1 || mesh->roles.stride % (ranks.size * ranks.stride) == 0 ||
           ranks.stride % mesh->roles.stride == 0;
}

static gt_status read_groups(reading *r, const gt_yaml_node *root) {
    gt_yaml_node *item;
    GT_TRY(read_list(r, root, "groups", GT_MAX_GROUPS, &item));
    for (; item; item = item->next) {
        GT_TRY(read_row(r, item, "a group", GROUP, "ranks|stream|receive_stream", "label|ranks"));
        gt_mesh_group group = {.label = label_of(r, "")};
        GT_TRY(read_axis(r, gt_yaml_get(item, "ranks"), &group.ranks));
        GT_TRY(find(r, item, "stream", false, &group.stream));
        GT_TRY(find(r, item, group.ranks.shift ? "receive_stream" : "stream", false,
                    &group.receive_stream));
        r->mesh.listed |= !follows_roles(&r->mesh, group.ranks);
        gt_mesh_add_group(&r->mesh, group);
    }
    return GT_OK;
}

static gt_status check_cluster(reading *r, const gt_yaml_node *root, const gt_cluster *cluster) {
    const gt_yaml_node *gpus = gt_yaml_get(root, "gpus"), *name = gpus ? gpus->first : NULL;
    if (r->row.ranks != cluster->ranks)
        return GT_FAIL_IN(r->error, gt_place_of(root, "ranks"),
                          "the program is for %lld ranks, and the cluster has %d",
                          (long long)r->row.ranks, cluster->ranks);
    r->mesh = gt_plain_mesh(cluster->ranks);
    r->mesh.gpu_count = gpus ? cluster->gpu_kinds : 1;
    for (int g = 0, kind = 0; gpus && g < cluster->group_count; g++) {
        if (cluster->groups[g].gpu_kind != kind)
            continue;
        if (gpus->count != cluster->gpu_kinds ||
            strcmp(name->text, cluster->groups[g].gpu.name) != 0)
            return GT_FAIL_IN(r->error, gpus->at,
                              "the program's times are not for the cluster's GPUs, of which number "
                              "%d is %.60s; leave 'gpus' out to take them as they are",
                              kind + 1, cluster->groups[g].gpu.name);
        name = name->next;
        kind++;
    }
    return GT_OK;
}

/* Calls `add` with each index of a list, all of which are under `end`. */
static gt_status read_indices(reading *r, const gt_yaml_node *map, const char *key, int end,
                              gt_role *role, void (*add)(gt_role *role, int op, int index)) {
    gt_yaml_node *item;
    GT_TRY(read_list(r, map, key, GT_MAX_OPS, &item));
    for (int64_t index; item; item = item->next) {
        if (read_number(r, item, GT_OPTION_INTEGER, GT_MAX_OPS, &index) != GT_OK || index >= end)
            return GT_FAIL_IN(r->error, item->at, "%s: expected a whole number under %d", key, end);
        add(role, role->count - 1, (int)index);
    }
    if (role->status == GT_ERR_RUN)
        return GT_FAIL_IN(r->error, map->at,
                          "an operation can wait for %d streams, and use %d buffers", GT_MAX_WAITS,
                          GT_MAX_USES);
    return GT_OK;
}

static gt_status read_op(reading *r, gt_yaml_node *map, gt_role *role) {
    GT_TRY(read_row(r, map, "an operation", OPERATION,
                    "stream|axis|buckets|waits|reads|writes|other_times_s|members|wire_bytes",
                    "kind"));
    const row *own = &r->row;
    gt_op op = {.kind = own->kind,
                .task = own->task,
                .prefetched = own->prefetched,
                .label = label_of(r, gt_yaml_get(map, "kind")->text),
                .micro_batch = (int)own->micro_batch,
                .layer = (int)own->layer,
                .fused = (int)own->repeats - 1,
                .seconds = own->time_s,
                .flops = own->flops,
                .memory_traffic_bytes = own->memory_traffic_bytes,
                .scratch_bytes = own->scratch_bytes,
                .collective = own->kind >= GT_OP_SEND ? GT_SEND_RECEIVE : own->collective,
                .algorithm = own->algorithm,
                .untimed = own->untimed,
                .root = (int)own->root,
                .bytes = own->bytes};
    int index = GT_STREAM_COMPUTE;
    int64_t buckets[2] = {0, 0};
    gt_yaml_node *item;
    GT_TRY(read_list(r, map, "buckets", 2, &item));
    for (int i = 0; item; item = item->next)
        GT_TRY(read_number(r, item, GT_OPTION_INTEGER, 1 << 30, &buckets[i++]));
    op.bucket = (int)buckets[0];
    op.bucket_count = buckets[1] > buckets[0] ? (int)(buckets[1] - buckets[0]) : 0;
    if (gt_op_communicates(&op)) {
        GT_TRY(find(r, map, "axis", true, &index));
        op.group = index;
        int members = gt_op_members(&r->mesh, &op);
        op.wire_bytes =
            op.kind == GT_OP_RECEIVE ? 0
            : op.kind == GT_OP_SEND
                ? op.bytes
                : (op.fused + 1) * gt_collective_wire_bytes(op.collective, op.bytes, members);
        if (op.root >= members || (op.kind == GT_OP_COLLECTIVE && op.collective == GT_SEND_RECEIVE))
            return GT_FAIL_IN(r->error, map->at, "this is no collective of %d members", members);
    } else if (gt_yaml_get(map, "stream")) {
        GT_TRY(find(r, map, "stream", false, &index));
        op.stream = index;
    }
    if (gt_role_add(role, op) == GT_NO_OP)
        return GT_FAIL_MEMORY(r->error);
    GT_TRY(read_indices(r, map, "waits", role->count - 1, role, gt_op_waits));
    GT_TRY(read_indices(r, map, "reads", role->buffer_count, role, gt_op_reads));
    return read_indices(r, map, "writes", role->buffer_count, role, gt_op_writes);
}

/* An operation without times of its own takes as long on every GPU. */
static gt_status read_other_times(reading *r, const gt_yaml_node *map, gt_role *role) {
    int others = r->mesh.gpu_count - 1;
    double *seconds = others > 0 ? gt_role_add_times(role) : NULL;
    for (const gt_op *op = role->ops; seconds && map; op++, map = map->next) {
        gt_yaml_node *item;
        GT_TRY(read_list(r, map, "other_times_s", others, &item));
        for (int gpu = 0; gpu < others; gpu++, seconds++, item = item ? item->next : NULL) {
            *seconds = op->seconds;
            GT_TRY(item ? read_number(r, item, GT_OPTION_NUMBER, 1e9, seconds) : GT_OK);
        }
    }
    return GT_OK;
}

static gt_status read_role(reading *r, gt_yaml_node *map, gt_role *role, int number) {
    gt_yaml_node *item, *ops;
    GT_TRY(read_row(r, map, "a role", ROLE, "title|operations|buffers", "operations"));
    if (gt_yaml_get(map, "stage") && r->row.stage != number)
        return GT_FAIL_IN(r->error, gt_place_of(map, "stage"), "stage: expected %d", number);
    role->payload_bytes = r->row.payload_bytes;
    role->raw_bytes = r->row.raw_bytes;
    GT_TRY(read_list(r, map, "buffers", GT_MAX_OPS, &item));
    for (; item; item = item->next) {
        GT_TRY(read_row(r, item, "a buffer", BUFFER, NULL, "bytes"));
        gt_role_add_buffer(role, (gt_buffer){.label = label_of(r, "buffer"),
                                             .bytes = r->row.bytes,
                                             .part = r->row.part,
                                             .persistent = r->row.persistent,
                                             .kept = r->row.kept,
                                             .on_host = r->row.on_host});
    }
    GT_TRY(read_list(r, map, "operations", GT_MAX_OPS, &ops));
    for (item = ops; item; item = item->next)
        GT_TRY(read_op(r, item, role));
    GT_TRY(read_other_times(r, ops, role));
    return gt_role_finish(role, r->error);
}

/* Listed roles are numbered from 0, and each has a rank. */
static gt_status read_role_table(reading *r, gt_yaml_node *map) {
    gt_mesh *mesh = &r->mesh;
    GT_TRY(map ? read_axis(r, map, &mesh->roles) : GT_OK);
    const int *listed = mesh->roles.section_of;
    mesh->role_count = listed ? 0 : mesh->roles.size;
    for (int place = 0; listed && place < mesh->roles.size; place++) {
        if (listed[place] > mesh->role_count)
            return GT_FAIL_IN(r->error, map->at, "number the roles in the order that they appear");
        mesh->role_count += listed[place] == mesh->role_count;
    }
    return GT_OK;
}

static gt_status read_program(reading *r, gt_yaml_node *root, const gt_cluster *cluster,
                              gt_program *program) {
    const gt_yaml_node *schema = gt_yaml_get(root, "schema");
    if (schema && strtod(schema->text, NULL) > GT_PROGRAM_SCHEMA)
        return GT_FAIL_IN(r->error, schema->at,
                          "this program has schema %.20s, and this release reads up to %d",
                          schema->text, GT_PROGRAM_SCHEMA);
    GT_TRY(read_row(r, root, "a program", TOP, "gpus|roles|streams|groups|programs",
                    "schema|ranks|programs"));
    bool traced = r->row.traced;
    GT_TRY(check_cluster(r, root, cluster));
    GT_TRY(read_role_table(r, gt_yaml_get(root, "roles")));
    GT_TRY(read_streams(r, root));
    GT_TRY(read_groups(r, root));
    if (r->mesh.listed && r->mesh.ranks > GT_MAX_LISTED_RANKS)
        return GT_FAIL_IN(
            r->error, root->at,
            "with 'sections', or groups that cut across roles, a program has at most %d ranks",
            GT_MAX_LISTED_RANKS);
    const gt_yaml_node *roles = gt_yaml_get(root, "programs");
    if (roles->kind != GT_YAML_LIST || roles->count != r->mesh.role_count)
        return GT_FAIL_IN(r->error, roles->at,
                          "programs: expected a list with one for each of the %d roles",
                          r->mesh.role_count);
    GT_TRY(gt_program_begin(program, &r->mesh, r->error));
    program->traced = traced;
    int number = 0;
    for (gt_yaml_node *item = roles->first; item; item = item->next, number++)
        GT_TRY(read_role(r, item, &program->roles[number], number));
    GT_TRY(gt_pool_check(r->pool, r->error));
    gt_error cause;
    if (gt_program_validate(program, &cause) != GT_OK)
        return GT_FAIL_IN(r->error, roles->key_at, "%s", cause.message);
    return GT_OK;
}

gt_status gt_program_read(const char *path, const gt_cluster *cluster, gt_program *program,
                          gt_pool *pool, gt_error *error) {
    gt_yaml yaml = {0};
    reading r = {.pool = pool, .error = error};
    gt_status status = gt_yaml_load(&yaml, path, error);
    if (status == GT_OK)
        status = read_program(&r, yaml.root, cluster, program);
    tdestroy(r.labels, leave_to_pool);
    gt_yaml_free(&yaml);
    return status;
}
