/* Each member owns a shard: it receives that shard compressed from everyone, sums it in float32,
 * compresses the sum and shares it. Traffic does not grow with the group. */
#include "reduce/scheme.h"

enum { ENCODE_SHARDS, EXCHANGE, SUM_OWN, ENCODE_SUM, GATHER, DECODE_SUMS };

static void emit_sum(gt_emitter *e, int stream) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    int members = e->setup->members;
    gt_emit_codec(
        e, GT_OP_DECODE, stream, SUM_OWN, 0,
        gt_decode_s(&model, gt_shard_of(e->bucket->timed.count, members, 0).count, members));
}

static void start(gt_emitter *e) {
    const gt_codec_spec *spec = &e->setup->compression->spec;
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    size_t count = e->bucket->timed.count, members = (size_t)e->setup->members,
           longer = count % members;
    e->payload_bytes =
        (double)longer * gt_part_payload_bytes(&model, spec, count / members + 1) +
        (double)(members - longer) * gt_part_payload_bytes(&model, spec, count / members);
    gt_emit_payloads(e, 2 * e->payload_bytes);
    gt_emit_codec(e, GT_OP_ENCODE, GT_STREAM_COMPUTE, ENCODE_SHARDS, 0, gt_encode_s(&model, count));
    gt_emit_collective(e, GT_EXCHANGE_PAYLOADS, EXCHANGE, 0, e->payload_bytes / (double)members);
    if (e->setup->scatters)
        return;
    emit_sum(e, GT_STREAM_CODEC);
    gt_codec_spec sum_spec = gt_spec_for_sums(spec);
    size_t longest = count / members + (longer > 0);
    model = gt_codec_model_of(e->setup, e->bucket, e->setup->members);
    gt_emit_codec(e, GT_OP_ENCODE, GT_STREAM_CODEC, ENCODE_SUM, 0, gt_encode_s(&model, longest));
    gt_emit_collective(e, GT_GATHER_PAYLOADS, GATHER, 0,
                       gt_part_payload_bytes(&model, &sum_spec, longest));
}

static void finish(gt_emitter *e) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, e->setup->members);
    if (e->setup->scatters)
        emit_sum(e, GT_STREAM_COMPUTE);
    else
        gt_emit_codec(e, GT_OP_DECODE, GT_STREAM_COMPUTE, DECODE_SUMS, 0,
                      gt_decode_s(&model, e->bucket->timed.count, 1));
}

static gt_range shard_of(const gt_bucket_values *v, int member) {
    return gt_shard_of(v->bucket->range.count, v->context->setup.members, member);
}

/* The first shard is the longest. */
static gt_scheme_needs needs(const gt_bucket_values *v, int members) {
    gt_codec_call longest = {.count = gt_shard_of(v->bucket->range.count, members, 0).count};
    size_t first = gt_slot_bytes(gt_spec_of(v), &longest),
           second = gt_slot_bytes(&v->context->sum_spec, &longest);
    size_t bytes = (first > second ? first : second) * (size_t)members;
    return (gt_scheme_needs){.outgoing_bytes = bytes,
                             .incoming_bytes = bytes,
                             .state_count =
                                 gt_codec_state_count(gt_spec_of(v), &longest) * (size_t)members};
}

static double scale_of(const gt_bucket_values *v) {
    gt_bucket shard = gt_bucket_part(v->bucket, shard_of(v, 0).count);
    return gt_payload_scale(gt_spec_of(v), &shard, v->context->setup.level, 0);
}

static gt_status encode_shards(gt_bucket_values *v, gt_op_call *call) {
    size_t members = (size_t)v->context->setup.members;
    gt_scheme_needs all = needs(v, (int)members);
    v->stride = all.outgoing_bytes / members;
    for (size_t m = 0; m < members; m++) {
        gt_range shard = shard_of(v, (int)m);
        gt_codec_call codec_call = gt_part_call(v, shard, (int)m);
        codec_call.state = gt_floats_at(v->state, m * all.state_count / members);
        GT_TRY(call->device->encode(
            call->device, gt_codec_of(v, call), &codec_call, v->input + shard.offset,
            gt_bytes_at(v->outgoing, m * v->stride), &v->outgoing_sizes[m]));
        v->payload_bytes += (double)v->outgoing_sizes[m];
    }
    v->payload_bytes *= scale_of(v);
    return GT_OK;
}

static gt_status sum_own_shard(gt_bucket_values *v, gt_op_call *call) {
    const gt_reduce_context *context = v->context;
    gt_range shard = shard_of(v, context->member);
    gt_codec_call codec_call = gt_part_call(v, shard, context->member);
    return call->device->decode(
        call->device, gt_codec_of(v, call), &codec_call, gt_incoming_payloads(v, call->op->stream),
        (size_t)context->setup.members, context->setup.scatters ? gt_mean_scale(v) : 1,
        v->output + shard.offset);
}

/* What compressing a sum leaves out goes to the owner's error feedback for that shard. */
static gt_codec_call sum_call(const gt_bucket_values *v, int member) {
    return gt_part_call(v, shard_of(v, member), v->context->setup.members + member);
}

static gt_status encode_sum(gt_bucket_values *v, gt_op_call *call) {
    int own = v->context->member;
    gt_codec_call codec_call = sum_call(v, own);
    return call->device->encode(call->device, v->context->sum_codecs[GT_STREAM_CODEC], &codec_call,
                                v->output + shard_of(v, own).offset,
                                gt_bytes_at(v->incoming, (size_t)own * v->stride),
                                &v->incoming_sizes[own]);
}

static gt_status decode_sums(gt_bucket_values *v, gt_op_call *call) {
    const gt_payload *payloads = gt_incoming_payloads(v, GT_STREAM_COMPUTE);
    for (int m = 0; m < v->context->setup.members; m++) {
        gt_codec_call codec_call = sum_call(v, m);
        GT_TRY(call->device->decode(call->device, v->context->sum_codecs[GT_STREAM_COMPUTE],
                                    &codec_call, &payloads[m], 1, gt_mean_scale(v),
                                    v->output + shard_of(v, m).offset));
    }
    return GT_OK;
}

static gt_status bind_slots(gt_bucket_values *v, gt_op_call *call) {
    gt_collective *collective = &call->collective;
    collective->stride = v->stride;
    collective->input = v->outgoing;
    collective->data = v->incoming;
    collective->input_sizes = v->outgoing_sizes;
    collective->sizes = v->incoming_sizes;
    collective->scale = scale_of(v);
    return GT_OK;
}

static gt_status run(gt_bucket_values *v, gt_op_call *call) {
    static gt_status (*const PARTS[])(gt_bucket_values *, gt_op_call *) = {
        [ENCODE_SHARDS] = encode_shards, [EXCHANGE] = bind_slots, [SUM_OWN] = sum_own_shard,
        [ENCODE_SUM] = encode_sum,       [GATHER] = bind_slots,   [DECODE_SUMS] = decode_sums};
    return PARTS[call->op->part](v, call);
}

const gt_scheme gt_scheme_owned = {
    .start = start, .finish = finish, .needs = needs, .run = run, .final_part = DECODE_SUMS};
