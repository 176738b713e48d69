/* Every member receives every payload and decodes them all, so cost grows with the group. */
#include "reduce/scheme.h"

enum { ENCODE, GATHER, DECODE };

static void start(gt_emitter *e) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    e->payload_bytes = gt_payload_bytes(&model, 0);
    gt_emit_payloads(e, e->payload_bytes * e->setup->members);
    gt_emit_codec(e, GT_OP_ENCODE, GT_STREAM_COMPUTE, ENCODE, 0,
                  gt_encode_s(&model, e->bucket->timed.count));
    gt_emit_collective(e, GT_GATHER_PAYLOADS, GATHER, 0, e->payload_bytes);
}

static void finish(gt_emitter *e) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    gt_emit_codec(e, GT_OP_DECODE, GT_STREAM_COMPUTE, DECODE, 0,
                  gt_decode_s(&model, e->bucket->timed.count, e->setup->members));
}

static gt_scheme_needs needs(const gt_bucket_values *v, int members) {
    return (gt_scheme_needs){.incoming_bytes =
                                 (size_t)members * gt_slot_bytes(gt_spec_of(v), &v->bucket->real),
                             .state_count = gt_codec_state_count(gt_spec_of(v), &v->bucket->real)};
}

static gt_status run(gt_bucket_values *v, gt_op_call *call) {
    gt_device *device = call->device;
    gt_codec_call codec_call = gt_bucket_call(v);
    size_t own = (size_t)v->context->member;
    double scale = gt_payload_scale(gt_spec_of(v), v->bucket, codec_call.level, 0);
    if (call->op->part == DECODE)
        return device->decode(device, gt_codec_of(v, call), &codec_call,
                              gt_incoming_payloads(v, GT_STREAM_COMPUTE),
                              (size_t)v->context->setup.members, gt_mean_scale(v), v->output);
    if (call->op->part == ENCODE) {
        v->stride = gt_slot_bytes(gt_spec_of(v), &codec_call);
        return device->encode(device, gt_codec_of(v, call), &codec_call, v->input,
                              gt_bytes_at(v->incoming, own * v->stride), &v->incoming_sizes[own]);
    }
    v->payload_bytes = (double)v->incoming_sizes[own] * scale;
    call->collective.stride = v->stride;
    call->collective.data = v->incoming;
    call->collective.sizes = v->incoming_sizes;
    call->collective.scale = scale;
    return GT_OK;
}

const gt_scheme gt_scheme_gathered = {.start = start,
                                      .finish = finish,
                                      .needs = needs,
                                      .run = run,
                                      .gathers = true,
                                      .final_part = DECODE};
