/* A program: what the ranks of one role do in a step, as a list of operations on streams.
 *
 * A stream runs its operations in order, each once those that it waits for are done. An operation
 * waits only for earlier ones, so the list itself is one order in which they can run. */
#ifndef GT_PROGRAM_PROGRAM_H
#define GT_PROGRAM_PROGRAM_H

#include "collective/collective.h"
#include "program/mesh.h"

typedef enum gt_op_kind {
    GT_OP_COMPUTE, /* a pass: it follows the rank's speed, jitter, slowdowns and batch */
    GT_OP_UPDATE,  /* follows its speed and slowdowns */
    GT_OP_ENCODE,
    GT_OP_DECODE,
    GT_OP_INPUT, /* the wait for data */
    GT_OP_HOST,  /* moves values, and takes no modelled time */
    GT_OP_COLLECTIVE,
    GT_OP_SEND,
    GT_OP_RECEIVE
} gt_op_kind;

/* What an operation does to the model, which is what its bindings go by. */
typedef enum gt_task {
    GT_TASK_NONE,
    GT_TASK_FORWARD,
    GT_TASK_BACKWARD,
    GT_TASK_INPUT_GRADIENT,  /* the part of a backward pass that the stage before waits for */
    GT_TASK_WEIGHT_GRADIENT, /* and the rest */
    GT_TASK_EXCHANGE,   /* of activations or their gradients, within a layer or between stages */
    GT_TASK_GATHER,     /* of a bucket's weights */
    GT_TASK_REDUCE,     /* a part of the reduction of a bucket's gradient */
    GT_TASK_SUM,        /* of gradients on an axis that no compressor works on */
    GT_TASK_ACCUMULATE, /* a micro-batch's reduced gradient joins the step's */
    GT_TASK_NORM,       /* of a sharded gradient, for clipping */
    GT_TASK_UPDATE,
    GT_TASK_OUTER_GRADIENT, /* how far the weights moved in the local steps */
    GT_TASK_OUTER_UPDATE,
    GT_TASK_OUTER_COPY,   /* of the mean outer gradient, to an island's other blocks */
    GT_TASK_OUTER_GATHER, /* of the new weights, from the ranks that each updated a part */
    GT_TASK_REJOIN,       /* a part of bringing an island up to date */
    GT_TASK_PUSH          /* a part of sending a gradient to a parameter server */
} gt_task;

/* Each axis has a stream for its collectives or sends, and the pipeline's have one more to receive
 * on. */
enum {
    GT_STREAM_COMPUTE,
    GT_STREAM_CODEC, /* coding between two collectives, which takes the GPU from the passes */
    GT_STREAM_FIRST_AXIS,
    GT_STREAM_FIRST_RECEIVE = GT_STREAM_FIRST_AXIS + GT_AXES,
    GT_STREAMS = GT_STREAM_FIRST_RECEIVE + 2
};

typedef enum gt_memory_part {
    GT_MEMORY_WEIGHTS,
    GT_MEMORY_GRADIENTS,
    GT_MEMORY_OPTIMIZER,
    GT_MEMORY_ACTIVATIONS,
    GT_MEMORY_BUFFERS,
    GT_MEMORY_PARTS
} gt_memory_part;

/* It lives from the first operation that uses it to the last, unless a flag says more. */
typedef struct gt_buffer {
    const char *label;
    double bytes;
    gt_memory_part part;
    bool persistent; /* through the whole step */
    bool kept;       /* to the end of the step */
} gt_buffer;

typedef struct gt_use {
    unsigned buffer : 31, writes : 1;
} gt_use;

enum { GT_MAX_WAITS = 6, GT_MAX_USES = 8, GT_MAX_OPS = 1 << 22, GT_NO_OP = -1, GT_NO_BUFFER = -1 };

/* A step may have millions, so the small fields are packed. */
typedef struct gt_op {
    gt_op_kind kind : 8;
    gt_task task : 8;
    int stream : 8;
    bool starts_pass : 1; /* the first operation of a micro-batch's forward or backward pass */
    bool completes_buckets : 1; /* their gradient is ready after it; or for a reduction, has arrived
                                 */
    bool prefetched : 1;        /* GT_OP_INPUT: the loader began when the step did */
    int step;                   /* from 0, in a program that spans several */
    const char *label;
    int micro_batch;
    int bucket, bucket_count; /* the buckets that it works on, if any */
    int part, index;          /* which part of its task it is, and which repeat of that part */
    int group;                /* of weights, which its buckets belong to */
    int layer;                /* the first that it works on, in a model of layers */
    int fused; /* how many more like it it stands for; its time and wire bytes count them all */

    double seconds; /* on a rank of pace 1, at the scenario's batch */
    double flops, memory_traffic_bytes;
    double scratch_bytes; /* activations that live only while it runs */

    gt_axis_name axis : 8;
    gt_collective_kind collective : 8;
    gt_algorithm algorithm : 8;
    bool untimed; /* as a gt_collective's */
    int root;
    double bytes;      /* the whole buffer's, or for payloads one payload's */
    double wire_bytes; /* that a member sends, on average */

    int waits[GT_MAX_WAITS];
    gt_use uses[GT_MAX_USES];
    uint8_t wait_count, use_count;

    /* gt_program_finish fills these. */
    bool awaited;
    int next;   /* on its stream; past the last operation if there is none */
    int launch; /* how many operations before it communicate */
} gt_op;

/* Start from zero. Building it again reuses its memory. */
typedef struct gt_program {
    gt_op *ops;
    gt_buffer *buffers;
    int count, buffer_count;
    int first[GT_STREAMS], last[GT_STREAMS]; /* as gt_op.next; and GT_NO_OP for an empty stream */
    double payload_bytes;                    /* of the step's encoded gradient */
    uint64_t revision;                       /* counts its builds */

    int expected_count; /* optional: room for so many operations is taken at once */
    gt_status status;   /* the first failure of this build */
    int capacity, buffer_capacity;
    gt_op *previous; /* during a pass: the operations before it */
    int previous_capacity;
} gt_program;

static inline bool gt_op_communicates(const gt_op *op) {
    return op->kind >= GT_OP_COLLECTIVE;
}

/* The one bucket that it works on, or -1. */
static inline int gt_op_bucket(const gt_op *op) {
    return op->bucket_count == 1 ? op->bucket : -1;
}

/* Building: begin, add, rewrite by any passes, finish. A failure shows only at the finish. */
void gt_program_begin(gt_program *program);
gt_status gt_program_finish(gt_program *program, gt_error *error);
void gt_program_free(gt_program *program);
gt_status gt_fail_too_many_ops(gt_error *error);

/* Gives the operation's index. One that communicates goes on its axis's stream. */
int gt_program_add(gt_program *program, gt_op op);
int gt_program_add_buffer(gt_program *program, gt_buffer buffer);
/* These do nothing for GT_NO_OP and GT_NO_BUFFER. */
void gt_op_waits(gt_program *program, int op, int earlier);
void gt_op_reads(gt_program *program, int op, int buffer);
void gt_op_writes(gt_program *program, int op, int buffer);

/* A pass takes the operations out, and keeps each in turn, with its own in between. */
typedef struct gt_ops {
    gt_op *items;
    int count;
} gt_ops;
gt_ops gt_program_take_ops(gt_program *program);
/* Gives the operation's new index. */
int gt_program_keep(gt_program *program, gt_op *op);

/* Adds a finished program as step number `step` of this one. It starts once the compute stream has
 * reached it, and the compute stream goes on once it has ended. Persistent buffers are not copied.
 */
void gt_program_add_step(gt_program *program, const gt_program *added, int step);
void gt_program_add_persistent_buffers(gt_program *program, const gt_program *from);

/* Frees the room that passes work in, where many programs are held at once. */
void gt_program_trim(gt_program *program);

const char *gt_stream_label(int stream);

#endif
