/* Payloads that can be added are all-reduced, once for each round of the compressor. */
#include "reduce/scheme.h"

enum { ENCODE, SUM, DECODE }; /* the index is the round */

static void start(gt_emitter *e) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    size_t count = e->bucket->timed.count;
    gt_emit_payloads(e, gt_payload_bytes(&model, 0));
    for (int round = 0; round < gt_codec_rounds(&e->setup->compression->spec); round++) {
        double bytes = gt_payload_bytes(&model, round) - GT_WIRE_HEADER_BYTES;
        gt_emit_codec(e, GT_OP_ENCODE, round ? GT_STREAM_CODEC : GT_STREAM_COMPUTE, ENCODE, round,
                      gt_encode_s(&model, count) + (round ? gt_decode_s(&model, count, 1) : 0));
        gt_emit_collective(e, GT_ALL_REDUCE, SUM, round, bytes);
        e->payload_bytes += bytes;
    }
}

static void finish(gt_emitter *e) {
    gt_codec_model model = gt_codec_model_of(e->setup, e->bucket, 1);
    gt_emit_codec(e, GT_OP_DECODE, GT_STREAM_COMPUTE, DECODE,
                  gt_codec_rounds(&e->setup->compression->spec) - 1,
                  gt_decode_s(&model, e->bucket->timed.count, 1));
}

static gt_scheme_needs needs(const gt_bucket_values *v, int members) {
    (void)members;
    return (gt_scheme_needs){.outgoing_bytes = gt_slot_bytes(gt_spec_of(v), &v->bucket->real),
                             .state_count = gt_codec_state_count(gt_spec_of(v), &v->bucket->real)};
}

static double scale_of(const gt_bucket_values *v, int round) {
    return gt_payload_scale(gt_spec_of(v), v->bucket, v->context->setup.level, round);
}

static gt_status decode(gt_bucket_values *v, gt_op_call *call, int round) {
    gt_codec_call codec_call = gt_bucket_call(v);
    codec_call.round = round;
    gt_payload sum = {.data = v->outgoing, .bytes = v->outgoing_sizes[0]};
    return call->device->decode(call->device, gt_codec_of(v, call), &codec_call, &sum, 1,
                                gt_mean_scale(v), v->output);
}

static gt_status encode(gt_bucket_values *v, gt_op_call *call, int round) {
    gt_device *device = call->device;
    gt_codec_call codec_call = gt_bucket_call(v);
    codec_call.round = round;
    if (round > 0)
        GT_TRY(decode(v, call, round - 1));
    else if (gt_codec_rounds(gt_spec_of(v)) >
             1) /* the last decoding reads the rank's input from its output */
        device->copy(device, v->output, v->input, v->bucket->range.count * sizeof(float));
    GT_TRY(device->encode(device, gt_codec_of(v, call), &codec_call, v->input, v->outgoing,
                          v->outgoing_sizes));
    v->payload_bytes += (double)(v->outgoing_sizes[0] - GT_WIRE_HEADER_BYTES) * scale_of(v, round);
    return GT_OK;
}

static gt_status run(gt_bucket_values *v, gt_op_call *call) {
    int round = call->op->index;
    if (call->op->part != SUM)
        return (call->op->part == ENCODE ? encode : decode)(v, call, round);
    gt_collective *sum = &call->collective;
    sum->element = gt_spec_of(v)->compressor->summable;
    sum->count = (v->outgoing_sizes[0] - GT_WIRE_HEADER_BYTES) / gt_element_bytes(sum->element);
    sum->input = sum->data = gt_bytes_at(v->outgoing, GT_WIRE_HEADER_BYTES);
    sum->scale = scale_of(v, round);
    return GT_OK;
}

const gt_scheme gt_scheme_summed = {
    .start = start, .finish = finish, .needs = needs, .run = run, .final_part = DECODE};
