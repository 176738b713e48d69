/* The ways to average a bucket of compressed gradients. A scheme emits the operations that do it,
 * and does the work of each on real values. */
#ifndef GT_REDUCE_SCHEME_H
#define GT_REDUCE_SCHEME_H

#include "program/bindings.h"
#include "reduce/setup.h"

/* Emits the operations of one bucket. */
typedef struct gt_emitter {
    gt_role *role;
    const gt_reduce_setup *setup;
    const gt_bucket *bucket;
    int index, weights, group, micro_batch; /* as a gt_op has them */
    bool beside_passes;                     /* all its coding goes on the codec stream */
    int payloads;                           /* a buffer */
    int last;                               /* the next operation waits for this one */
    double payload_bytes;                   /* out: of the bucket's encoded gradient */
} gt_emitter;

/* Each gives the operation's index. `part` and `index` come back to the scheme's `run`. */
int gt_emit_codec(gt_emitter *emitter, gt_op_kind kind, int stream, int part, int index,
                  double seconds);
int gt_emit_collective(gt_emitter *emitter, gt_collective_kind kind, int part, int index,
                       double bytes);
/* Gives the bucket its buffer for payloads. */
void gt_emit_payloads(gt_emitter *emitter, double bytes);

/* What all buckets share when values are real. */
typedef struct gt_reduce_context {
    gt_reduce_setup setup;
    int rank, member, bucket_count;
    uint64_t seed;
    bool feeds_back;
    gt_codec_spec sum_spec;
    void *codecs[2], *sum_codecs[2]; /* for the compute stream and the codec stream */
    gt_payload *payloads[2];         /* [members] likewise */
} gt_reduce_context;

/* One bucket's real values. */
typedef struct gt_bucket_values {
    const gt_reduce_context *context;
    const gt_bucket *bucket;
    int index;
    float *input, *output; /* they may be the same */
    float *memory, *state; /* error feedback, and the compressor's own */
    size_t state_count;
    void *outgoing, *incoming; /* slots of payloads, `stride` apart */
    size_t *outgoing_sizes, *incoming_sizes;
    size_t stride;
    double payload_bytes;
} gt_bucket_values;

typedef struct gt_scheme_needs {
    size_t outgoing_bytes, incoming_bytes, state_count;
} gt_scheme_needs;

typedef struct gt_scheme {
    /* Emits what follows the gradient at once. Its last operation brings the sum or the payloads.
     */
    void (*start)(gt_emitter *emitter);
    /* Emits what the compute stream does before it uses the mean. */
    void (*finish)(gt_emitter *emitter);
    gt_scheme_needs (*needs)(const gt_bucket_values *values, int members);
    gt_status (*run)(gt_bucket_values *values, gt_op_call *call);
    bool frees_payloads; /* they do not outlive its last collective */
    /* For a gt_commons. Part 0 is the one that encodes the input. */
    bool gathers;   /* all members' incoming slots end alike */
    int final_part; /* decodes the mean, which unless it is scattered is the same for all */
} gt_scheme;

/* Parts of GT_TASK_REDUCE that no scheme emits. The small tensors are the bucket after the last. */
enum { GT_REDUCE_PREPARE = -1, GT_REDUCE_RETURN_SMALL = -2 };

/* A call on the whole bucket, with its feedback and state. */
gt_codec_call gt_bucket_call(const gt_bucket_values *values);
/* A call on a range of the bucket, with its feedback. `part` keeps random choices apart. */
gt_codec_call gt_part_call(const gt_bucket_values *values, gt_range range, int part);
/* Lists the payloads in the incoming slots, for a stream to decode. */
const gt_payload *gt_incoming_payloads(const gt_bucket_values *values, int stream);

static inline gt_range gt_shard_of(size_t count, int members, int member) {
    return gt_range_part((gt_range){.count = count}, members, member);
}

static inline const gt_codec_spec *gt_spec_of(const gt_bucket_values *values) {
    return &values->context->setup.compression->spec;
}

static inline void *gt_codec_of(const gt_bucket_values *values, const gt_op_call *call) {
    return values->context->codecs[call->op->stream];
}

static inline float gt_mean_scale(const gt_bucket_values *values) {
    return 1.0f / (float)values->context->setup.members;
}

#endif
