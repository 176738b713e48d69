/* The programs of a parameter server and its workers. */
#include "parallel/parameter_server.h"

#include "parallel/passes.h"
#include "program/validate.h"

void gt_pieces_init(gt_pieces *pieces, const gt_buckets *buckets, int servers, gt_pool *pool) {
    *pieces = (gt_pieces){
        .items = gt_pool_host(pool, (size_t)buckets->count + (size_t)servers, sizeof(gt_piece))};
    for (int b = 0; b < buckets->count; b++)
        pieces->timed_values += (double)buckets->items[b].timed.count;
    int bucket = 0, server = 0;
    for (size_t offset = 0; pieces->items && offset < buckets->values;) {
        gt_range of_bucket = buckets->items[bucket].range,
                 of_server = gt_range_part((gt_range){.count = buckets->values}, servers, server);
        size_t bucket_end = of_bucket.offset + of_bucket.count,
               server_end = of_server.offset + of_server.count;
        size_t end = bucket_end < server_end ? bucket_end : server_end;
        pieces->items[pieces->count++] = (gt_piece){
            .bucket = bucket, .server = server, .range = {.offset = offset, .count = end - offset}};
        bucket += end == bucket_end;
        server += end == server_end;
        offset = end;
    }
}

static bool compresses(const gt_step_setup *setup) {
    return setup->reduce.compression->spec.compressor != gt_compressor_find("none");
}

static const gt_bucket *bucket_of(const gt_step_setup *setup, const gt_piece *piece) {
    return &setup->partition->buckets[0][GT_DENSE_WEIGHTS].whole.items[piece->bucket];
}

static size_t timed_count(const gt_step_setup *setup, const gt_piece *piece) {
    return gt_bucket_part(bucket_of(setup, piece), piece->range.count).timed.count;
}

static gt_op piece_op(const gt_pieces *pieces, int index, int part, gt_op_kind kind,
                      const char *label) {
    return (gt_op){.kind = kind,
                   .task = GT_TASK_PUSH,
                   .label = label,
                   .bucket = pieces->items[index].bucket,
                   .bucket_count = 1,
                   .part = part,
                   .index = index};
}

/* The compute stream stands still for a collective of the team. */
static void emit_with_team(gt_role *role, const gt_step_setup *setup, gt_op op) {
    op.wire_bytes = gt_collective_wire_bytes(op.collective, op.bytes, setup->reduce.members);
    int collective = gt_role_add(role, op);
    gt_op_waits(role, collective, role->last[GT_STREAM_COMPUTE]);
    gt_op_waits(role, gt_role_add(role, (gt_op){.kind = GT_OP_HOST, .label = "wait"}), collective);
}

static void emit_piece(gt_role *role, const gt_step_setup *setup, const gt_pieces *pieces,
                       int index, bool pushes) {
    const gt_piece *piece = &pieces->items[index];
    const gt_bucket *bucket = bucket_of(setup, piece);
    size_t count = timed_count(setup, piece);
    if (setup->reduce.members > 1 && piece->range.offset == bucket->range.offset) {
        gt_op combine = piece_op(pieces, index, GT_PUSH_COMBINE, GT_OP_COLLECTIVE, NULL);
        combine.bytes = (double)(bucket->timed.count * sizeof(float));
        emit_with_team(role, setup, combine);
    }
    gt_op send = piece_op(pieces, index, GT_PUSH_SEND, GT_OP_HOST, "push");
    send.bytes = pushes ? (double)(count * sizeof(float)) : 0;
    if (pushes && compresses(setup)) {
        gt_codec_model model = gt_codec_model_of(&setup->reduce, bucket, 1);
        gt_op encode = piece_op(pieces, index, GT_PUSH_ENCODE, GT_OP_ENCODE, "encode");
        encode.seconds = gt_encode_s(&model, count) + setup->reduce.kernel_launch_s;
        gt_role_add(role, encode);
        send.bytes = gt_part_payload_bytes(&model, &setup->reduce.compression->spec, count);
    }
    send.wire_bytes = send.bytes;
    gt_role_add(role, send);
}

static gt_status finish(gt_program *program, const gt_step_setup *setup, gt_error *error) {
    gt_pass_time_on_each_gpu(program->roles, setup);
    GT_TRY(gt_role_finish(program->roles, error));
    return gt_program_validate(program, error);
}

/* A piece leaves once the last micro-batch's backward pass has got through its bucket. */
static void push_pieces(gt_role *role, const gt_step_setup *setup, const gt_pieces *pieces,
                        bool pushes) {
    const gt_partition *partition = setup->partition;
    gt_ops ops = gt_role_take_ops(role);
    int piece = 0;
    for (gt_op *op = ops.items; op < ops.items + ops.count; op++) {
        gt_role_keep(role, op);
        const gt_unit *unit = gt_unit_of(partition, op->layer);
        bool sends = gt_sends_early(setup) && gt_makes_gradients(op) &&
                     op->micro_batch + 1 == setup->strategy->accumulate &&
                     op->layer == unit->first_layer;
        while (sends && piece < pieces->count &&
               pieces->items[piece].bucket <= unit->buckets[GT_DENSE_WEIGHTS])
            emit_piece(role, setup, pieces, piece++, pushes);
    }
    while (piece < pieces->count)
        emit_piece(role, setup, pieces, piece++, pushes);
}

gt_status gt_build_push(gt_program *program, const gt_step_setup *setup, const gt_pieces *pieces,
                        bool pushes, gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    gt_role *role = program->roles;
    gt_add_state(role, setup);
    GT_TRY(gt_emit_schedule(role, setup, error));
    gt_pass_load_input(role, setup);
    gt_pass_reduce_gradients(role, setup);
    push_pieces(role, setup, pieces, pushes);
    return finish(program, setup, error);
}

gt_status gt_build_after_pull(gt_program *program, const gt_step_setup *setup,
                              const gt_pieces *pieces, gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    if (setup->reduce.members > 1)
        emit_with_team(program->roles, setup,
                       (gt_op){.kind = GT_OP_COLLECTIVE,
                               .task = GT_TASK_PUSH,
                               .part = GT_PUSH_PASS_WEIGHTS_ON,
                               .collective = GT_BROADCAST,
                               .bytes = sizeof(float) * pieces->timed_values});
    gt_emit_wait_for_loader(program->roles, setup);
    return finish(program, setup, error);
}

gt_status gt_build_apply(gt_program *program, const gt_step_setup *setup, const gt_pieces *pieces,
                         int server, gt_error *error) {
    GT_TRY(gt_program_begin(program, &setup->partition->mesh, error));
    gt_role *role = program->roles;
    for (int p = 0; p < pieces->count; p++) {
        const gt_piece *piece = &pieces->items[p];
        if (piece->server != server)
            continue;
        gt_op sum = piece_op(pieces, p, GT_PUSH_DECODE, GT_OP_HOST, "sum");
        if (compresses(setup)) {
            gt_codec_model model = gt_codec_model_of(&setup->reduce, bucket_of(setup, piece), 1);
            sum = piece_op(pieces, p, GT_PUSH_DECODE, GT_OP_DECODE, "decode");
            sum.seconds = gt_decode_s(&model, timed_count(setup, piece), setup->reduce.members) +
                          setup->reduce.kernel_launch_s;
        }
        gt_role_add(role, sum);
    }
    gt_op update = gt_update_op(setup);
    update.seconds /= (double)setup->strategy->servers;
    update.scratch_bytes = 0; /* a server's memory is not counted */
    gt_role_add(role, update);
    return finish(program, setup, error);
}
